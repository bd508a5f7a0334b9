#include "pipeline/image.h"

#include "base/log.h"
#include "container/container.h"

#include <stdlib.h>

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
