/* Takes variables out of a program that is loaded a slice at a time, so that each has one instance however many slices
 * use it. The device allocates them, and the code finds each through an address cell: a small variable of its slice,
 * which the device fills in before it loads the slice. */
#ifndef GPULINK_LINK_DETACH_H
#define GPULINK_LINK_DETACH_H

#include "container/address_cells.h"
#include "link/link.h"

#define NO_REGION SIZE_MAX

/* Some bytes of an address within a region's initial value. */
typedef struct Fixup {
    uint64_t offset;
    size_t region; /* whose address is added to `addend`, or NO_REGION */
    int64_t addend;
    uint32_t first_byte, size;
} Fixup;

/* One allocation on the device: a .global variable, or all .const variables. */
typedef struct Region {
    const char *cell; /* the name of the cells that hold its address */
    uint64_t size;
    uint32_t alignment;
    bool is_managed;
    Bytes initial; /* the first bytes; the rest are zero */
    VECTOR(Fixup) fixups;
} Region;
typedef VECTOR(Region) Regions;

typedef struct DetachedVariable {
    const char *name;
    uint64_t size;
    size_t region;
    uint64_t offset;
} DetachedVariable;

typedef struct Detached {
    Regions regions;
    VECTOR(DetachedVariable) variables;
} Detached;

/* Call it after link_find_live. It rewrites the code and the graph of live symbols. A variable stays in the program if
 * it holds the address of a function, which only its slice knows, or if code uses it in a way that a cell cannot serve.
 * So does every .const variable on NVIDIA, where each module has its own bank of them. */
Detached link_detach_variables(Link *link, Processor processor);

#endif
