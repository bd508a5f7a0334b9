/* Precompiles the inputs as one program; but an executable or a library holds many, which its host loads one by one. */
#include "pipeline/precompile.h"

#include <errno.h>

/* What gpulink's driver API reports unless it is told otherwise. It is what mostly loads fatbins. */
enum { USUAL_CAPABILITY = 80 };

typedef struct Precompilation {
    Request *request;
    const Target *target;
    gpulink_log *log;
    Arena arena;
} Precompilation;

static gpulink_status precompile_program(const Precompilation *call, const Inputs *inputs)
{
    Program *program;
    gpulink_status status = program_open_within(call->request, call->target, inputs, call->log, &program);
    if (status == GPULINK_OK)
        status = program_precompile(program, call->log);
    program_free(program);
    return status;
}

static gpulink_status precompile_each_piece(void *context)
{
    Precompilation *call = context;
    const Input *input = call->request->inputs.items;
    Pieces pieces = {0};
    Wish wish = {call->target->name, PURPOSE_LOAD, call->request->options.capability};
    gpulink_status first = container_select(&call->arena, input->name, input->bytes, wish, call->log, &pieces);
    if (first == GPULINK_OK && !pieces.count)
        return log_file_error(call->log, GPULINK_ERROR_NO_CODE, input->name, "the file holds no device code");
    VECTOR_EACH (piece, pieces) {
        if (content_is_finished(piece->content) || call->request->cancelled)
            continue;
        Input own = {piece->name, {arena_copy(&call->arena, piece->bytes.data, piece->bytes.size), piece->bytes.size}};
        gpulink_status status = precompile_program(call, &(Inputs){&own, 1, 1});
        first = first == GPULINK_OK ? status : first;
    }
    return first == GPULINK_OK ? request_check_cancelled(call->request, call->log) : first;
}

/* Elsewhere a cache that takes nothing costs only time; here it would make the work pointless. */
static gpulink_status check_cache(const Cache *cache, gpulink_log *log)
{
    if (!*cache->folder)
        return log_error(log, GPULINK_ERROR_USAGE, "the cache is off; set GPULINK_CACHE to a folder");
    if (!cache_can_write(cache))
        return log_error(log, GPULINK_ERROR_FILE, "cannot write to the cache %s: %s", cache->folder, strerror(errno));
    return GPULINK_OK;
}

gpulink_status precompile_request(Request *request, const Target *target, gpulink_log *log)
{
    Precompilation call = {request, target, log};
    gpulink_status status = check_cache(&request->cache, log);
    if (status != GPULINK_OK)
        return status;
    if (!request->options.capability)
        request->options.capability = USUAL_CAPABILITY;
    const Input *first = request->inputs.items;
    Content content = container_identify(first->bytes);
    Header header;
    /* Told apart from PTX with errors, so that a walk through a folder can pass over other text. */
    if (content == CONTENT_PTX && !ptx_peek_header(first->bytes, &header))
        return log_file_error(log, GPULINK_ERROR_FORMAT, first->name, "this text does not begin as PTX does");
    if (request->inputs.count != 1 || content != CONTENT_HOST_FILE)
        return precompile_program(&call, &request->inputs);
    status = arena_guard(&call.arena, log, precompile_each_piece, &call);
    arena_free(&call.arena);
    return status;
}
