/* The linking functions of gpulink.h. */
#include "container/bundle.h"
#include "pipeline/build.h"
#include "pipeline/image.h"
#include "pipeline/lazy_image.h"
#include "pipeline/own_target.h"
#include "pipeline/precompile.h"

#include <stdlib.h>

struct gpulink_linker {
    Request request;
    gpulink_log *log;
    gpulink_status input_failure;
};

gpulink_status gpulink_linker_create(const char *target, const char *const *options, gpulink_log *log,
                                     gpulink_linker **linker)
{
    if (!linker)
        return log_error(log, GPULINK_ERROR_USAGE, "gpulink_linker_create needs a place for the linker");
    *linker = calloc(1, sizeof **linker);
    if (!*linker)
        return log_out_of_memory(log);
    (*linker)->log = log;
    gpulink_status status = request_start(&(*linker)->request, target, options, log);
    if (status != GPULINK_OK) {
        gpulink_linker_free(*linker);
        *linker = NULL;
    }
    return status;
}

void gpulink_linker_free(gpulink_linker *linker)
{
    if (linker)
        request_free(&linker->request);
    free(linker);
}

gpulink_status gpulink_linker_add(gpulink_linker *linker, const gpulink_input *input)
{
    if (!linker)
        return GPULINK_ERROR_USAGE;
    gpulink_status status = request_add(&linker->request, input, linker->log);
    if (linker->input_failure == GPULINK_OK)
        linker->input_failure = status;
    return status;
}

void gpulink_linker_cancel(gpulink_linker *linker)
{
    if (linker)
        linker->request.cancelled = true;
}

void gpulink_linker_progress(const gpulink_linker *linker, size_t *done, size_t *total)
{
    *done = linker ? linker->request.slices_done : 0;
    *total = linker ? linker->request.slice_count : 0;
}

static gpulink_status begin(gpulink_linker *linker, bool needs_target)
{
    if (!linker)
        return GPULINK_ERROR_USAGE;
    if (linker->input_failure != GPULINK_OK)
        return log_error(linker->log, linker->input_failure, "an input could not be added");
    if (needs_target && !linker->request.targets.count)
        return log_error(linker->log, GPULINK_ERROR_USAGE, "a link needs a target");
    if (!linker->request.inputs.count)
        return log_error(linker->log, GPULINK_ERROR_USAGE, "there is no input");
    linker->request.slices_done = 0;
    linker->request.slice_count = 0;
    return request_check_cancelled(&linker->request, linker->log);
}

/* ---- One target at a time ---- */

typedef gpulink_status TargetTask(Request *request, const Target *target, gpulink_log *log);

/* Goes on after a target that cannot run the inputs, but not after errors that every target would repeat. */
static gpulink_status for_each_target(gpulink_linker *linker, TargetTask *task)
{
    gpulink_status first = GPULINK_OK;
    VECTOR_EACH (target, linker->request.targets) {
        gpulink_status status = task(&linker->request, target, linker->log);
        first = first == GPULINK_OK ? status : first;
        if (status != GPULINK_OK && status != GPULINK_ERROR_UNSUPPORTED && status != GPULINK_ERROR_NO_CODE)
            break;
    }
    return first;
}

static gpulink_status check_target(Request *request, const Target *target, gpulink_log *log)
{
    Build build;
    build_start(&build, request, target, GOAL_CHECK);
    gpulink_status status = build_run(&build, log);
    build_free(&build);
    return status;
}

static gpulink_status try_loading(Request *request, const Target *target, gpulink_log *log)
{
    Program *program;
    gpulink_status status = program_open_within(request, target, &request->inputs, log, &program);
    program_free(program);
    return status;
}

static gpulink_status link_target(Request *request, const Target *target, gpulink_log *log, Buffer *output)
{
    Build build;
    build_start(&build, request, target, GOAL_WHOLE);
    gpulink_status status = build_run(&build, log);
    *output = buffer_take(&build.output);
    build_free(&build);
    return status;
}

static gpulink_status link_bundle(gpulink_linker *linker, Buffer *bundle)
{
    Request *request = &linker->request;
    size_t count = request->targets.count;
    if (request->options.emit == EMIT_ASM)
        return log_error(linker->log, GPULINK_ERROR_USAGE, "a bundle cannot hold assembly; name one target");
    Buffer *images = calloc(count, sizeof *images);
    Pieces pieces = {calloc(count, sizeof(Piece)), count, count};
    gpulink_status status = images && pieces.items ? GPULINK_OK : GPULINK_ERROR_OUT_OF_MEMORY;
    if (status != GPULINK_OK)
        log_out_of_memory(linker->log);
    for (size_t i = 0; i < count && status == GPULINK_OK; i++) {
        const Target *target = &request->targets.items[i];
        status = link_target(request, target, linker->log, &images[i]);
        Bytes bytes = buffer_bytes(&images[i]);
        pieces.items[i] = (Piece){container_identify(bytes), target->name, target->name, bytes};
    }
    if (status == GPULINK_OK)
        offload_binary_write(&pieces, bundle);
    for (size_t i = 0; images && i < count; i++)
        buffer_free(&images[i]);
    free(images);
    free(pieces.items);
    return status;
}

static gpulink_status link_targets(gpulink_linker *linker, Buffer *output)
{
    Request *request = &linker->request;
    if (request->options.emit == EMIT_LAZY) {
        gpulink_status status = for_each_target(linker, try_loading);
        if (status == GPULINK_OK)
            lazy_image_write(request, output);
        return status;
    }
    if (request->targets.count > 1)
        return link_bundle(linker, output);
    return link_target(request, request->targets.items, linker->log, output);
}

/* The target is forgotten again, since more inputs may follow. */
static gpulink_status link_for_own_target(gpulink_linker *linker, Buffer *output)
{
    gpulink_status status = request_take_own_target(&linker->request, linker->log);
    if (status == GPULINK_OK)
        status = link_targets(linker, output);
    linker->request.targets.count = 0;
    return status;
}

/* ---- The work ---- */

gpulink_status gpulink_linker_check(gpulink_linker *linker)
{
    gpulink_status status = begin(linker, false);
    if (status != GPULINK_OK)
        return status;
    return linker->request.targets.count ? for_each_target(linker, check_target)
                                         : check_target(&linker->request, NULL, linker->log);
}

gpulink_status gpulink_linker_link(gpulink_linker *linker, gpulink_image **image)
{
    if (!image)
        return log_error(linker ? linker->log : NULL, GPULINK_ERROR_USAGE, "a link needs a place for the image");
    *image = NULL;
    Buffer output = {0};
    gpulink_status status = begin(linker, false);
    if (status == GPULINK_OK)
        status = linker->request.targets.count ? link_targets(linker, &output) : link_for_own_target(linker, &output);
    if (status == GPULINK_OK)
        status = request_check_cancelled(&linker->request, linker->log);
    if (status == GPULINK_OK)
        status = image_adopt(&output, linker->log, image);
    buffer_free(&output);
    return status;
}

gpulink_status gpulink_linker_precompile(gpulink_linker *linker)
{
    gpulink_status status = begin(linker, true);
    return status == GPULINK_OK ? for_each_target(linker, precompile_request) : status;
}

gpulink_status gpulink_link(const gpulink_input *inputs, size_t input_count, const char *target,
                            const char *const *options, gpulink_log *log, gpulink_image **image)
{
    if (image)
        *image = NULL;
    gpulink_linker *linker;
    gpulink_status status = gpulink_linker_create(target, options, log, &linker);
    if (status == GPULINK_OK)
        linker->request.borrows_inputs = true;
    for (size_t i = 0; i < input_count && status == GPULINK_OK; i++)
        status = gpulink_linker_add(linker, inputs ? &inputs[i] : NULL);
    if (status == GPULINK_OK)
        status = gpulink_linker_link(linker, image);
    gpulink_linker_free(linker);
    return status;
}
