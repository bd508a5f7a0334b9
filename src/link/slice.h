/* Cuts a linked program into slices: kernels that can be compiled apart, each with all that it reaches. */
#ifndef GPULINK_LINK_SLICE_H
#define GPULINK_LINK_SLICE_H

#include "link/link.h"

typedef enum SliceUse {
    SLICES_LOADED_APART, /* each becomes a module of its own on the device */
    SLICES_JOINED        /* LLD makes one image of their objects, and merges copies of .global variables */
} SliceUse;

typedef struct Slice {
    Nodes roots;
    /* Itself; or, for a kernel with read-only copies of variables, the slice with those variables and all their
     * kernels, which takes its place once the host asks for one of them. */
    size_t merged;
} Slice;

typedef struct Slicing {
    VECTOR(Slice) slices;
    size_t *slice_of; /* by Node.index, for kernels and for .global and .const variables */
} Slicing;

/* How much code it has. */
size_t slice_statements(Arena *arena, const Slice *slice);

/* A guess at how long compiling it takes, in no unit. */
uint64_t slice_cost(Arena *arena, const Slice *slice);

/* Makes each .global variable that has copies .weak. */
Slicing slice_program(Link *link, SliceUse use);

#endif
