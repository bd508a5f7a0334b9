/* gpulink_image: bytes, and what they say of their kernels. */
#include "session/image.h"

#include "base/bounds.h"
#include "container/description.h"
#include "session/lazy_image.h"

#include <stdlib.h>

struct gpulink_image {
    Buffer bytes;
    Arena arena;
    Description description;
};

typedef struct Reading {
    gpulink_image *image;
    gpulink_log *log;
    Bytes record;
} Reading;

/* A bundle is described by its first image. */
static gpulink_status describe(void *context)
{
    const Reading *reading = context;
    gpulink_image *image = reading->image;
    if (reading->record.size)
        return description_read_records(&image->arena, reading->record, &image->description) ? GPULINK_ERROR_FORMAT
                                                                                             : GPULINK_OK;
    Bytes bytes = buffer_bytes(&image->bytes);
    Content content = container_identify(bytes);
    if (content_is_finished(content))
        return description_read(&image->arena, bytes, reading->log, &image->description);
    if (!content_is_container(content))
        return GPULINK_OK;
    Pieces pieces = {0};
    gpulink_status status = container_list(&image->arena, "image", bytes, reading->log, &pieces);
    VECTOR_EACH (piece, pieces) {
        if (status != GPULINK_OK || !content_is_finished(piece->content))
            continue;
        status = container_expand(&image->arena, piece, reading->log);
        return status == GPULINK_OK ? description_read(&image->arena, piece->bytes, reading->log, &image->description)
                                    : status;
    }
    return status;
}

gpulink_status image_adopt(Buffer *bytes, gpulink_log *log, gpulink_image **image)
{
    return image_adopt_described(bytes, (Bytes){0}, log, image);
}

gpulink_status image_adopt_described(Buffer *bytes, Bytes record, gpulink_log *log, gpulink_image **image)
{
    Reading reading = {bytes->failed ? NULL : calloc(1, sizeof(gpulink_image)), log, record};
    *image = NULL;
    if (!reading.image) {
        buffer_free(bytes);
        return log_out_of_memory(log);
    }
    reading.image->bytes = *bytes;
    *bytes = (Buffer){0};
    gpulink_status status = arena_guard(&reading.image->arena, log, describe, &reading);
    if (status == GPULINK_OK)
        *image = reading.image;
    else
        gpulink_image_free(reading.image);
    return status;
}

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
