/* A loaded code object: its image in device memory, its kernels and its variables. */
#ifndef AMDSIM_CODE_OBJECT_H
#define AMDSIM_CODE_OBJECT_H

#include "instruction.h"
#include "metadata.h"

#include <elf.h>

enum { LDS_SIZE = 65536 };

/* As LLVM's AMDGPU guide lays it out. */
typedef struct KernelDescriptor {
    uint32_t group_segment_size, private_segment_size, kernarg_size, reserved;
    int64_t entry_offset;
    uint8_t reserved_too[20];
    uint32_t resources3, resources1, resources2;
    uint16_t properties, kernarg_preload;
    uint32_t reserved_last;
} KernelDescriptor;

typedef struct CodeObject CodeObject;

typedef struct Kernel {
    const char *name;
    CodeObject *object;
    const KernelMetadata *metadata;
    const KernelDescriptor *descriptor;
} Kernel;

struct CodeObject {
    uint8_t *image;
    size_t image_size;
    Elf64_Phdr *segments;
    size_t segment_count;
    const uint8_t *code;
    size_t code_size;
    Instruction **decoded; /* for each word of the code, once it has been executed */
    const Elf64_Sym *symbols;
    size_t symbol_count;
    const char *symbol_names;
    Metadata metadata;
    Kernel *kernels;
};

typedef enum LoadStatus { LOAD_DONE, LOAD_INVALID, LOAD_WRONG_GPU } LoadStatus;

/* Loads an ELF file, or this GPU's entry of an offload bundle. Prints why if it cannot. Like HIP, it is
   given no size, and trusts the file's own offsets. */
LoadStatus code_object_load(const Gpu *gpu, const void *file, CodeObject **result);
void code_object_free(CodeObject *object);
Kernel *code_object_kernel(const CodeObject *object, const char *name);
void *code_object_variable(const CodeObject *object, const char *name, size_t *size);

#endif
