/* The PTX front end. What it accepts must print as text that it accepts too, and of a size that settles. */
#include "fuzz.h"

typedef struct Trial {
    Bytes text;
    Arena arena;
    Reporter reporter;
    Printed printed[3];
} Trial;

static gpulink_status try_text(void *context)
{
    Trial *trial = context;
    gpulink_log *log = trial->reporter.log;
    Header header;
    ptx_peek_header(trial->text, &header);
    Module *module = read_ptx(&trial->arena, &trial->reporter, trial->text);
    if (!module) {
        require(gpulink_log_count(log) > 0, "a refusal says why", log);
        return GPULINK_OK;
    }
    VECTOR_EACH (symbol, module->symbols) {
        if ((*symbol)->kind != SYMBOL_VARIABLE)
            ptx_check_support(&trial->arena, &(Reporter){0}, *symbol, PROCESSOR_AMD);
        if ((*symbol)->kind == SYMBOL_KERNEL)
            ptx_describe_kernel(&trial->arena, *symbol);
    }
    /* Old PTX may have registers outside functions. The linker moves them in before anything is printed. */
    VECTOR_EACH (symbol, module->symbols) {
        if (symbol_is_thread_variable(*symbol))
            return GPULINK_OK;
    }
    /* The first printing may rename and reorder. */
    for (size_t i = 0; i < COUNT_OF(trial->printed); i++) {
        ptx_print(&trial->arena, &module->header, &module->symbols, true, &trial->printed[i]);
        module = read_ptx(&trial->arena, &trial->reporter, buffer_bytes(&trial->printed[i].text));
        require(module, "printed PTX is valid", log);
    }
    require(trial->printed[1].text.size == trial->printed[2].text.size, "printing settles", log);
    return GPULINK_OK;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    Trial trial = {{data, size}, .reporter.log = gpulink_log_create()};
    arena_guard(&trial.arena, trial.reporter.log, try_text, &trial);
    for (size_t i = 0; i < COUNT_OF(trial.printed); i++)
        buffer_free(&trial.printed[i].text);
    arena_free(&trial.arena);
    gpulink_log_free(trial.reporter.log);
    return 0;
}
