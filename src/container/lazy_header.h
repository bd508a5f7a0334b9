/* How a lazy image (pipeline/lazy_image.h) begins. */
#ifndef GPULINK_CONTAINER_LAZY_HEADER_H
#define GPULINK_CONTAINER_LAZY_HEADER_H

#include "base/common.h"

/* It holds no NUL, so strncmp can test memory of unknown size for it. */
#define LAZY_IMAGE_MAGIC "\177GPULAZY"

typedef struct LazyImageHeader {
    char magic[8];
    uint32_t version;
    uint32_t input_count;
    uint64_t size; /* of the whole image */
} LazyImageHeader;

static inline bool lazy_image_is(Bytes bytes)
{
    return bytes.size >= strlen(LAZY_IMAGE_MAGIC) &&
           memcmp(bytes.data, LAZY_IMAGE_MAGIC, strlen(LAZY_IMAGE_MAGIC)) == 0;
}

#endif
