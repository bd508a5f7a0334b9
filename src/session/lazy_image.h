/* What the option "emit=lazy" gives: the inputs of a link that was checked, with their names and the options that
 * shape code. It is a valid input itself, so cuLinkComplete can return it and leave compiling to the first launch. */
#ifndef GPULINK_SESSION_LAZY_IMAGE_H
#define GPULINK_SESSION_LAZY_IMAGE_H

#include "base/common.h"

/* It holds no NUL, so strncmp can test memory of unknown size for it. */
#define LAZY_IMAGE_MAGIC "\177GPULAZY"

typedef struct LazyImageHeader {
    char magic[8];
    uint32_t version;
    uint32_t input_count;
    uint64_t size; /* of the whole image */
} LazyImageHeader;

#endif
