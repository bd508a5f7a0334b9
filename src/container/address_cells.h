/* How a slice finds a variable that the device has allocated for it; link/detach.h explains why. Only slices have these
 * cells, and only the cache stores slices, so this may change in any release. */
#ifndef GPULINK_CONTAINER_ADDRESS_CELLS_H
#define GPULINK_CONTAINER_ADDRESS_CELLS_H

#include "base/common.h"

/* A cell is a variable of 64 bits in the slice's image. Its name is that of the variable, followed by this. */
#define ADDRESS_CELL_SUFFIX "$gpulink$address"

/* An .extern .const array of this name stands for all of a program's constant memory. */
#define CONSTANT_WINDOW_NAME "gpulink$constants"

static inline bool is_address_cell_name(const char *name)
{
    size_t length = strlen(name), suffix_length = strlen(ADDRESS_CELL_SUFFIX);
    return length > suffix_length && string_equal(name + length - suffix_length, ADDRESS_CELL_SUFFIX);
}

#endif
