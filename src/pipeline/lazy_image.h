/* What the option "emit=lazy" gives: the inputs of a link that was checked, with their names and the options that
 * shape code. It is a valid input itself, so cuLinkComplete can return it and leave compiling to the first launch. */
#ifndef GPULINK_PIPELINE_LAZY_IMAGE_H
#define GPULINK_PIPELINE_LAZY_IMAGE_H

#include "container/lazy_header.h"
#include "pipeline/request.h"

/* Fills an empty buffer. */
void lazy_image_write(const Request *request, Buffer *image);

/* Adds an image's inputs, which point into it, and those of its options that the request does not set itself. Call it
 * under the guard of the request's arena. */
gpulink_status lazy_image_read(Request *request, const Input *image, gpulink_log *log);

#endif
