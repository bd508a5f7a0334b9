/* Loads a CPU image from memory. dlopen would need a file, and would give two loads of it one set of variables. */
#ifndef GPULINK_DEVICE_CPU_LOADER_H
#define GPULINK_DEVICE_CPU_LOADER_H

#include "container/elf.h"
#include "device/cpu/heap.h"

typedef struct LoadedImage {
    Heap *heap;
    HeapMemory pages;
    ElfSymbols symbols; /* these point into the image's bytes */
} LoadedImage;

/* `has_variables` says that the host may write to the image, even where its segments are not for writing. */
gpulink_status loader_load(Heap *heap, Bytes bytes, bool has_variables, gpulink_log *log, LoadedImage *image);
void loader_unload(LoadedImage *image);

/* NULL unless the symbol is defined, and lies inside the image. */
void *loader_address(const LoadedImage *image, const ElfSymbol *symbol);

#endif
