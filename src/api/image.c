/* The image functions of gpulink.h. */
#include "pipeline/image.h"

#include "base/bounds.h"
#include "pipeline/lazy_image.h"

#include "base/log.h"
#include "container/container.h"

#include <stdlib.h>

gpulink_status gpulink_image_open(const void *data, size_t size, gpulink_log *log, gpulink_image **image)
{
    if (!data || !image)
        return log_error(log, GPULINK_ERROR_USAGE, "gpulink_image_open needs data and a place for the image");
    *image = NULL;
    if (size > LIMIT_INPUT_BYTES)
        return log_error(log, GPULINK_ERROR_LIMIT, "an image may have at most %llu MiB", LIMIT_INPUT_BYTES >> 20);
    Bytes bytes = {data, size};
    Content content = container_identify(bytes);
    Header header;
    if (!lazy_image_is(bytes) &&
        (content == CONTENT_UNKNOWN || (content == CONTENT_PTX && !ptx_peek_header(bytes, &header))))
        return log_error(log, GPULINK_ERROR_FORMAT, "these bytes are no kind of image that gpulink knows");
    Buffer copy = {0};
    buffer_append(&copy, data, size);
    return image_adopt(&copy, log, image);
}

void gpulink_image_free(gpulink_image *image)
{
    if (!image)
        return;
    buffer_free(&image->bytes);
    arena_free(&image->arena);
    free(image);
}

const void *gpulink_image_data(const gpulink_image *image)
{
    return image ? image->bytes.data : NULL;
}

size_t gpulink_image_size(const gpulink_image *image)
{
    return image ? image->bytes.size : 0;
}

size_t gpulink_image_kernel_count(const gpulink_image *image)
{
    return image ? image->description.kernels.count : 0;
}

const gpulink_kernel_info *gpulink_image_kernel(const gpulink_image *image, size_t index)
{
    return index < gpulink_image_kernel_count(image) ? &image->description.kernels.items[index] : NULL;
}

const char *gpulink_input_kind(const void *data, size_t size)
{
    Bytes bytes = {data, data ? size : 0};
    return lazy_image_is(bytes) ? "lazy-image" : content_name(container_identify(bytes));
}

gpulink_input gpulink_input_measure(const void *image)
{
    Bytes bytes = image ? container_measure(image) : (Bytes){0};
    return (gpulink_input){bytes.data, bytes.size};
}
