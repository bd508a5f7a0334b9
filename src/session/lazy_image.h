/* What the option "emit=lazy" gives: the inputs of a link that was checked, with their names and the options that
 * shape code. It is a valid input itself, so cuLinkComplete can return it and leave compiling to the first launch. */
#ifndef GPULINK_SESSION_LAZY_IMAGE_H
#define GPULINK_SESSION_LAZY_IMAGE_H

#include "session/request.h"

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

/* Fills an empty buffer. */
void lazy_image_write(const Request *request, Buffer *image);

/* Adds an image's inputs, which point into it, and those of its options that the request does not set itself. Call it
 * under the guard of the request's arena. */
gpulink_status lazy_image_read(Request *request, const Input *image, gpulink_log *log);

#endif
