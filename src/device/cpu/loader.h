/* Loads a CPU image from memory. dlopen would need a file, and would give two loads of it one set of variables. */
#ifndef GPULINK_DEVICE_CPU_LOADER_H
#define GPULINK_DEVICE_CPU_LOADER_H

#include "container/elf.h"
#include "device/cpu/heap.h"

typedef struct LoadedImage {
    Heap *heap;
    HeapMemory pages;
    ElfSymbols symbols;               /* these point into the image's bytes */
    const struct LoadedImage *lender; /* of its variables; mostly NULL */
    uint64_t code_start, code_end;
    struct DebuggerEntry *debugger_entry;
} LoadedImage;

/* `has_variables` says that the host may write to the image, even where its segments are not for writing. */
gpulink_status loader_load(Heap *heap, Bytes bytes, bool has_variables, gpulink_log *log, LoadedImage *image);
/* Loads wide code that uses the variables of `lender`. */
gpulink_status loader_load_beside(const LoadedImage *lender, Bytes bytes, LoadedImage *image);
void loader_unload(LoadedImage *image);

/* While its machine code may not run, a thread that is in it faults. */
void loader_let_run(const LoadedImage *image, bool may_run);

/* NULL unless the image exports that many bytes under the prefix and the name. */
void *loader_export(const LoadedImage *image, const char *prefix, const char *name, size_t size);

/* NULL unless the symbol is defined, and lies inside the image. */
void *loader_address(const LoadedImage *image, const ElfSymbol *symbol);

#endif
