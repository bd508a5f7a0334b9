/* A gpulink_image: bytes, and what they say of their kernels. */
#ifndef GPULINK_PIPELINE_IMAGE_H
#define GPULINK_PIPELINE_IMAGE_H

#include "base/buffer.h"
#include "container/description.h"

struct gpulink_image {
    Buffer bytes;
    Arena arena;
    Description description;
};

/* Takes over the buffer's bytes, even if it fails, and reads their description if they are machine code. */
gpulink_status image_adopt(Buffer *bytes, gpulink_log *log, gpulink_image **image);

/* The same, with the description in a record that description_write gave. */
gpulink_status image_adopt_described(Buffer *bytes, Bytes record, gpulink_log *log, gpulink_image **image);

#endif
