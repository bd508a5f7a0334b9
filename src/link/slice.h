/* Cuts a linked program into slices: kernels that can be compiled apart, each with all that it reaches. */
#ifndef GPULINK_LINK_SLICE_H
#define GPULINK_LINK_SLICE_H

#include "link/link.h"

typedef enum SliceUse {
    SLICES_LOADED_APART, /* each becomes a module of its own on the device */
    SLICES_JOINED        /* LLD makes one image of their objects, and merges copies of .global variables */
} SliceUse;

typedef struct Slice {
    LiveSymbols roots; /* its kernels, and the variables whose one instance it holds */
} Slice;

typedef struct Slicing {
    VECTOR(Slice) slices;
    size_t *slice_of; /* by LiveSymbol.index, for kernels and for .global and .const variables */
} Slicing;

/* A guess at how long compiling it takes, in no unit. */
uint64_t slice_cost(Arena *arena, const Slice *slice);

/* For SLICES_JOINED, it makes each .global variable that has copies .weak. A kernel that the processor cannot run gets
 * a slice of its own, so that it does not take others down with it. */
Slicing slice_program(Link *link, SliceUse use, Processor processor);

#endif
