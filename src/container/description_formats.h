/* The readers behind description_read. Each returns false if the image's description is damaged. */
#ifndef GPULINK_CONTAINER_DESCRIPTION_FORMATS_H
#define GPULINK_CONTAINER_DESCRIPTION_FORMATS_H

#include "container/description.h"
#include "container/elf.h"

/* "" if the image does not say. */
const char *description_target(Arena *arena, const ElfFile *elf);

const char *cubin_target(Arena *arena, const ElfFile *elf);
bool cubin_describe(Arena *arena, const ElfFile *elf, Description *description);

/* Completes the kernels that the description has already, and adds the others. */
bool amd_metadata_describe(Arena *arena, const ElfFile *elf, Description *description);

#endif
