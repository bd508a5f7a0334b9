/* What a code object's MessagePack note says about its kernels. */
#ifndef AMDSIM_METADATA_H
#define AMDSIM_METADATA_H

#include <stdbool.h>
#include <stddef.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct ArgumentMetadata {
    char *kind;
    size_t offset, size;
} ArgumentMetadata;

typedef struct KernelMetadata {
    char *name, *symbol;
    size_t kernarg_size, max_threads, vgprs;
    size_t required_block[3]; /* zeros if any will do */
    ArgumentMetadata *arguments;
    size_t argument_count;
} KernelMetadata;

typedef struct Metadata {
    KernelMetadata *kernels;
    size_t kernel_count;
} Metadata;

/* Adds the kernels of one note. Returns false if it breaks the schema. */
bool metadata_parse(Metadata *metadata, const void *note, size_t size);
void metadata_free(Metadata *metadata);

#ifdef __cplusplus
}
#endif

#endif
