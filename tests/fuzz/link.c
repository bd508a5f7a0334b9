/* The linker, its inliner and its slices. The input is cut into modules before each ".version". Whatever links must
 * give valid PTX. */
#include "fuzz.h"

#include "container/container.h"
#include "pipeline/program.h"

enum { MAX_MODULES = 6 };

static size_t cut_modules(const uint8_t *data, size_t size, gpulink_input inputs[MAX_MODULES])
{
    size_t count = 0;
    for (const uint8_t *end = data + size; data < end && count < MAX_MODULES; count++) {
        const uint8_t *next = memmem(data + 1, (size_t)(end - data - 1), "\n.version", 9);
        next = next ? next : end;
        inputs[count] = (gpulink_input){data, (size_t)(next - data), "fuzz.ptx"};
        if (container_identify((Bytes){data, inputs[count].size}) != CONTENT_PTX)
            return 0;
        data = next;
    }
    return count;
}

typedef struct Linked {
    Bytes text;
    Arena arena;
    gpulink_log *log;
} Linked;

static gpulink_status read_back(void *context)
{
    Linked *linked = context;
    require(read_ptx(&linked->arena, &(Reporter){.log = linked->log}, linked->text), "linked PTX is valid",
            linked->log);
    return GPULINK_OK;
}

static void link_to_ptx(const gpulink_input *inputs, size_t count, const char *target, gpulink_log *log)
{
    static const char *const options[] = {"emit=ptx", "cache=off", "threads=1", NULL};
    gpulink_image *image;
    gpulink_log_clear(log);
    if (gpulink_link(inputs, count, target, options, log, &image) != GPULINK_OK) {
        require(gpulink_log_count(log) > 0, "a refusal says why", log);
        return;
    }
    Linked linked = {{gpulink_image_data(image), gpulink_image_size(image)}, .log = log};
    arena_guard(&linked.arena, log, read_back, &linked);
    arena_free(&linked.arena);
    gpulink_image_free(image);
}

static void cut_slices(const gpulink_input *inputs, size_t count, gpulink_log *log)
{
    static const char *const options[] = {"cache=off", "threads=1", NULL};
    Program *program;
    if (program_open(inputs, count, "cpu", options, log, &program) != GPULINK_OK)
        return;
    const Description *description = program_description(program);
    for (size_t i = 0; i < description->variables.count; i++) {
        VariablePlace place = program_variable_place(program, i);
        require(place.region < program_regions(program)->count || place.slice < program_slice_count(program),
                "a variable has a place", log);
    }
    for (size_t i = 0; i < description->kernels.count; i++)
        require(program_kernel_slice(program, i) < program_slice_count(program), "a kernel has a slice", log);
    program_free(program);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    gpulink_input inputs[MAX_MODULES];
    size_t count = cut_modules(data, size, inputs);
    if (count == 0)
        return -1;
    setenv("GPULINK_NVJITLINK", "none", true); /* or ptxas would decide what is valid */
    gpulink_log *log = gpulink_log_create();
    link_to_ptx(inputs, count, "sm_90a", log);
    cut_slices(inputs, count, log);
    gpulink_log_free(log);
    return 0;
}
