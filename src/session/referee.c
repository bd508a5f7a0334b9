/* ptxas takes more than the manual describes, in more ways than a table can hold. So before an instruction that may be
 * meant for NVIDIA is refused, ptxas reads the module as the user wrote it, in a worker. */
#include "session/build.h"

enum { OLDEST_SM_OF_EVERY_NVJITLINK = 75 };

typedef struct Question {
    Build *build;
    const Module *module;
} Question;

static uint32_t line_of_first_error(gpulink_log *log)
{
    for (size_t i = 0; i < gpulink_log_count(log); i++) {
        if (gpulink_log_get(log, i)->severity == GPULINK_ERROR)
            return gpulink_log_get(log, i)->line;
    }
    return 0;
}

/* ptxas has no option to check without compiling, but it checks as it reads. A stray word after the module stops it
 * there, and is its first complaint only if it had none before. */
static bool ptxas_accepts(void *context)
{
    const Question *question = context;
    const Header *header = &question->module->header;
    Arena *arena = &question->build->arena;
    Toolchain toolchain = {0};
    if (toolchain_open(&toolchain, &(Target){.processor = PROCESSOR_NVIDIA}, &question->build->request->cache, NULL) ||
        !*toolchain.nvjitlink_file)
        return false;
    const char *target =
        arena_printf(arena, "sm_%u%.1s", MAX(header->sm, OLDEST_SM_OF_EVERY_NVJITLINK), &header->sm_suffix);
    JobOption options[] = {{"target", target}, {"threads", "0"}};
    const char *text = question->module->source->text;
    uint32_t last_line = reporter_position(&question->build->reporter, text + strlen(text)).line;
    JobInput input = {"module", bytes_of_string(arena_printf(arena, "%s\nstray", text))};
    JobControl control = request_job_control(question->build->request);
    control.nvjitlink = toolchain.nvjitlink_file;
    control.spends_worker = true;
    gpulink_log *log = gpulink_log_create();
    Buffer cubin = {0};
    job_run(&(Job){JOB_COMPILE_PTX, options, COUNT_OF(options), &input, 1}, &control, log, &cubin);
    bool accepts = line_of_first_error(log) == last_line + 1;
    buffer_free(&cubin);
    gpulink_log_free(log);
    return accepts;
}

void referee_check(Build *build, const Module *module)
{
    Referee referee = {ptxas_accepts, &(Question){build, module}};
    bool may_be_for_nvidia = !build->target || build->target->processor == PROCESSOR_NVIDIA;
    ptx_check(&build->arena, &build->reporter, module, may_be_for_nvidia ? &referee : NULL);
}
