/* PTX and IR run on many targets, and a bundle holds code for many, so only bare code and archives are asked. */
#include "pipeline/own_target.h"

typedef struct Choice {
    Request *request;
    gpulink_log *log;
    const char *target, *namer;
} Choice;

/* Of two targets, the one that runs the code of both: gfx1100 for gfx11-generic, or gfx90a:xnack- for gfx90a. */
static gpulink_status consider(Choice *choice, const char *name, Bytes code)
{
    Content content = container_identify(code);
    if (content == CONTENT_PTX || content_is_container(content))
        return GPULINK_OK;
    const char *target = container_code_target(&choice->request->arena, content, code), *earlier = choice->target;
    if (!*target)
        return GPULINK_OK;
    bool runs_earlier = !earlier || container_code_runs_on(earlier, target);
    bool runs_on_earlier = earlier && container_code_runs_on(target, earlier);
    if (!runs_earlier && !runs_on_earlier)
        return log_file_error(choice->log, GPULINK_ERROR_NO_CODE, name, "this is for %s, but %s is for %s", target,
                              choice->namer, earlier);
    if (runs_earlier && (!runs_on_earlier || strlen(target) > strlen(earlier))) {
        choice->target = target;
        choice->namer = name;
    }
    return GPULINK_OK;
}

static gpulink_status choose(void *context)
{
    Choice *choice = context;
    Request *request = choice->request;
    Members code = {0};
    gpulink_status status = GPULINK_OK;
    VECTOR_EACH (input, request->inputs) {
        if (container_identify(input->bytes) != CONTENT_ARCHIVE)
            VECTOR_PUSH(&request->arena, code, (Member){input->name, input->bytes});
    }
    /* Members count only if archives are all there is, for then all of them are taken. */
    for (size_t i = 0, has_others = code.count; i < request->inputs.count && !has_others && status == GPULINK_OK; i++) {
        const Input *archive = &request->inputs.items[i];
        status = archive_members(&request->arena, archive->name, archive->bytes, choice->log, &code);
    }
    for (size_t i = 0; i < code.count && status == GPULINK_OK; i++)
        status = consider(choice, code.items[i].name, code.items[i].bytes);
    if (status != GPULINK_OK)
        return status;
    if (!choice->target)
        return log_error(choice->log, GPULINK_ERROR_USAGE,
                         "a link needs a target, unless an input is machine code or assembly that names one");
    Target target;
    status = target_parse(choice->target, choice->log, &target);
    if (status == GPULINK_OK)
        VECTOR_PUSH(&request->arena, request->targets, target);
    return status;
}

gpulink_status request_take_own_target(Request *request, gpulink_log *log)
{
    return arena_guard(&request->arena, log, choose, &(Choice){request, log});
}
