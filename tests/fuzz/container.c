/* The readers of containers and images. The folder of seeds decides which format a run works on. */
#include "fuzz.h"

#include "container/container.h"
#include "container/description.h"
#include "pipeline/lazy_image.h"

enum { LARGEST_EXPANSION = 16 << 20 }; /* larger ones are allowed, and only slow the run */

typedef struct Trial {
    Bytes bytes;
    Arena arena;
    gpulink_log *log;
    Pieces pieces;
} Trial;

static gpulink_status list_and_describe(void *context)
{
    Trial *trial = context;
    gpulink_status status = container_list(&trial->arena, "fuzz", trial->bytes, trial->log, &trial->pieces);
    require(status == GPULINK_OK || gpulink_log_count(trial->log) > 0, "a refusal says why", trial->log);
    VECTOR_EACH (piece, trial->pieces) {
        if (piece->expanded_size > LARGEST_EXPANSION)
            return GPULINK_ERROR_LIMIT;
        if (container_expand(&trial->arena, piece, trial->log) != GPULINK_OK)
            continue;
        container_code_target(&trial->arena, piece->content, piece->bytes);
        description_read(&trial->arena, piece->bytes, trial->log, &(Description){0});
    }
    return status;
}

static gpulink_status select_pieces(void *context)
{
    static const char *const targets[] = {NULL, "sm_90a", "gfx1100", "gfx90a:xnack-", "cpu:x86-64-v3"};
    Trial *trial = context;
    for (size_t i = 0; i < COUNT_OF(targets); i++)
        container_select(&trial->arena, "fuzz", trial->bytes, (Wish){targets[i], (Purpose)(i % 2)}, trial->log,
                         &(Pieces){0});
    if (container_identify(trial->bytes) == CONTENT_ARCHIVE)
        archive_members(&trial->arena, "fuzz", trial->bytes, trial->log, &(Members){0});
    return GPULINK_OK;
}

/* Only a linker reads a lazy image, which it does as the input is added. */
static void add_to_linker(Trial *trial)
{
    gpulink_linker *linker;
    if (gpulink_linker_create("cpu", (const char *[]){"cache=off", NULL}, trial->log, &linker) != GPULINK_OK)
        return;
    gpulink_linker_add(linker, &(gpulink_input){trial->bytes.data, trial->bytes.size, "fuzz"});
    gpulink_linker_free(linker);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    Trial trial = {{data, size}, .log = gpulink_log_create()};
    if (lazy_image_is(trial.bytes))
        add_to_linker(&trial);
    if (arena_guard(&trial.arena, trial.log, list_and_describe, &trial) == GPULINK_OK)
        arena_guard(&trial.arena, trial.log, select_pieces, &trial);
    gpulink_image *image;
    if (size > 0 && gpulink_image_open(data, size, trial.log, &image) == GPULINK_OK)
        gpulink_image_free(image);
    arena_free(&trial.arena);
    gpulink_log_free(trial.log);
    return 0;
}
