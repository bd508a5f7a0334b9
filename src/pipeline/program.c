/* A program is what a device loads. Opening one needs only its index: the names of its kernels and variables, and the
 * slice of each. A slice's image is needed only when one of its kernels is asked for.
 *
 * Both are looked up in the cache by the bytes of the inputs, so a warm start parses nothing. The first miss runs the
 * lazy build, once, which links the inputs and cuts the slices. The slice is then compiled, and may still be found in
 * the cache by its own text. */
#include "pipeline/program.h"

#include "pipeline/batch.h"
#include "pipeline/compile.h"
#include "pipeline/precompile.h"
#include "pipeline/results.h"

#include <pthread.h>
#include <stdlib.h>

typedef struct SliceState {
    pthread_mutex_t lock;
    Buffer image; /* empty until it is first asked for */
} SliceState;

struct Program {
    Request own_request; /* unused when the program belongs to a linker */
    Arena arena;
    ProgramIndex index;
    SliceState *slices;
    pthread_mutex_t lock; /* held while the build changes */
    Build build;
    bool is_linked, has_tiers;
    Buffer scratch; /* while opening */
};

/* The caller holds the lock, or is opening the program. */
static gpulink_status link_once(Program *program, gpulink_log *log)
{
    gpulink_status status = program->is_linked ? GPULINK_OK : build_run(&program->build, log);
    program->is_linked = status == GPULINK_OK;
    return status;
}

/* ---- Opening ---- */

typedef struct Opening {
    Program *program;
    gpulink_log *log;
} Opening;

static gpulink_status find_index(Program *program, gpulink_log *log)
{
    Build *build = &program->build;
    bool found = results_find(build, (Result){RESULT_INDEX}, (CacheKey){0}, &program->scratch) &&
                 program_index_read(&program->arena, buffer_bytes(&program->scratch), &program->index);
    buffer_free(&program->scratch);
    if (found)
        return GPULINK_OK;

    program->index = (ProgramIndex){0};
    gpulink_status status = link_once(program, log);
    if (status != GPULINK_OK)
        return status;
    if (build->goal == GOAL_WHOLE)
        return program_index_of_image(&program->arena, buffer_bytes(&build->output), log, &program->index);

    program->index = program_index_of_slices(&program->arena, &build->link, &build->detached, &build->slicing);
    if (build->options != &build->request->options) /* the inputs chose them, which an index cannot say */
        return GPULINK_OK;
    program_index_write(&program->index, &program->scratch);
    if (!program->scratch.failed)
        results_store(build, (Result){RESULT_INDEX}, buffer_bytes(&program->scratch));
    buffer_free(&program->scratch);
    return GPULINK_OK;
}

static gpulink_status open_guarded(void *context)
{
    const Opening *opening = context;
    Program *program = opening->program;
    results_open(&program->build);
    gpulink_status status = find_index(program, opening->log);
    if (status != GPULINK_OK)
        return status;
    program->index.description.target = program->build.target->name;
    program->slices = ARENA_ARRAY(&program->arena, SliceState, program_slice_count(program));
    for (size_t i = 0; i < program_slice_count(program); i++)
        pthread_mutex_init(&program->slices[i].lock, NULL);
    Build *build = &program->build;
    if (build->goal == GOAL_WHOLE)
        program->slices[0].image = buffer_take(&build->output);
    else
        program->has_tiers =
            build->compiler->has_tiers && (!build->options->cpu_path || program_promotes_at_once(program));
    return GPULINK_OK;
}

static Program *create(void)
{
    Program *program = calloc(1, sizeof *program);
    if (program)
        pthread_mutex_init(&program->lock, NULL);
    return program;
}

static gpulink_status finish_opening(Program *program, gpulink_status status, gpulink_log *log, Program **result)
{
    Opening opening = {program, log};
    if (status == GPULINK_OK)
        status = arena_guard(&program->arena, log, open_guarded, &opening);
    if (status != GPULINK_OK)
        program_free(program);
    *result = status == GPULINK_OK ? program : NULL;
    return status;
}

gpulink_status program_open(const gpulink_input *inputs, size_t input_count, const char *target,
                            const char *const *options, gpulink_log *log, Program **program)
{
    Program *opened = *program = create();
    if (!opened)
        return log_out_of_memory(log);
    Request *request = &opened->own_request;
    gpulink_status status = request_start(request, target, options, log);
    if (status == GPULINK_OK && request->targets.count != 1)
        status = log_error(log, GPULINK_ERROR_USAGE, "a program is loaded for one target");
    for (size_t i = 0; i < input_count && status == GPULINK_OK; i++)
        status = request_add(request, inputs ? &inputs[i] : NULL, log);
    build_start(&opened->build, request, request->targets.items, GOAL_LAZY);
    return finish_opening(opened, status, log, program);
}

gpulink_status program_open_within(Request *request, const Target *target, const Inputs *inputs, gpulink_log *log,
                                   Program **program)
{
    Program *opened = *program = create();
    if (!opened)
        return log_out_of_memory(log);
    build_start(&opened->build, request, target, GOAL_LAZY);
    opened->build.inputs = *inputs;
    return finish_opening(opened, GPULINK_OK, log, program);
}

void program_free(Program *program)
{
    if (!program)
        return;
    for (size_t i = 0; program->slices && i < program_slice_count(program); i++) {
        pthread_mutex_destroy(&program->slices[i].lock);
        buffer_free(&program->slices[i].image);
    }
    pthread_mutex_destroy(&program->lock);
    buffer_free(&program->scratch);
    build_free(&program->build);
    arena_free(&program->arena);
    request_free(&program->own_request);
    free(program);
}

/* ---- Slices ---- */

const Description *program_description(const Program *program)
{
    return &program->index.description;
}

size_t program_slice_count(const Program *program)
{
    return program->index.slice_count;
}

size_t program_kernel_slice(const Program *program, size_t kernel)
{
    return program->index.kernel_slices.items[kernel];
}

const Regions *program_regions(const Program *program)
{
    return &program->index.regions;
}

VariablePlace program_variable_place(const Program *program, size_t variable)
{
    return program->index.variable_places.items[variable];
}

static gpulink_status ensure_linked(Program *program, gpulink_log *log)
{
    pthread_mutex_lock(&program->lock);
    gpulink_status status = link_once(program, log);
    pthread_mutex_unlock(&program->lock);
    return status;
}

/* Machine code goes by way of objects, which whole links share through the cache. Bytecode needs no linker. */
static gpulink_status compile_image(Program *program, const LiveSymbols *roots, gpulink_log *log, Buffer *image)
{
    Build *build = &program->build;
    if (program->has_tiers)
        return compile_tier(build, roots, (Tier){.is_first = true}, log, image);
    if (!build->compiler->makes_objects || (build->compiler->has_tiers && build->options->cpu_path != TIER_CHOICE_WIDE))
        return compile_slice(build, roots, EMIT_IMAGE, log, image);
    Buffer object = {0};
    gpulink_status status = compile_slice(build, roots, EMIT_OBJECT, log, &object);
    if (status == GPULINK_OK)
        status =
            compile_link_objects(build, &(JobInputs){&(JobInput){.bytes = buffer_bytes(&object)}, 1, 1}, log, image);
    buffer_free(&object);
    return status;
}

static gpulink_status identify_toolchain(Program *program, gpulink_log *log, CacheKey *identity)
{
    pthread_mutex_lock(&program->lock);
    gpulink_status status = toolchain_identify(&program->build, log, identity);
    pthread_mutex_unlock(&program->lock);
    return status;
}

static gpulink_status prepare_to_compile(Program *program, gpulink_log *log)
{
    pthread_mutex_lock(&program->lock);
    gpulink_status status = link_once(program, log);
    if (status == GPULINK_OK)
        status = toolchain_open(&program->build, log);
    pthread_mutex_unlock(&program->lock);
    return status;
}

static gpulink_status make_image(Program *program, size_t slice, gpulink_log *log, Buffer *image)
{
    Build *build = &program->build;
    CacheKey identity;
    gpulink_status status = identify_toolchain(program, log, &identity);
    if (status != GPULINK_OK)
        return status;
    if (results_find(build, (Result){RESULT_SLICE, slice}, identity, image))
        return GPULINK_OK;
    status = prepare_to_compile(program, log);
    if (status != GPULINK_OK)
        return status;
    status = compile_image(program, &build->slicing.slices.items[slice].roots, log, image);
    if (status == GPULINK_OK)
        results_store(build, (Result){RESULT_SLICE, slice}, buffer_bytes(image));
    return status;
}

gpulink_status program_slice_image(Program *program, size_t slice, gpulink_log *log, Buffer **image)
{
    SliceState *state = &program->slices[slice];
    pthread_mutex_lock(&state->lock);
    gpulink_status status = state->image.size ? GPULINK_OK : make_image(program, slice, log, &state->image);
    *image = &state->image;
    pthread_mutex_unlock(&state->lock);
    return status;
}

/* ---- The second tier ---- */

bool program_has_tiers(const Program *program)
{
    return program->has_tiers;
}

bool program_promotes_at_once(const Program *program)
{
    const Options *options = program->build.options;
    return options->check && options->cpu_path == TIER_CHOICE_WIDE;
}

bool program_find_wide_image(Program *program, size_t kernel, gpulink_log *log, Buffer *image)
{
    const Build *build = &program->build;
    CacheKey identity;
    if (identify_toolchain(program, NULL, &identity) != GPULINK_OK ||
        !results_find(build, (Result){RESULT_WIDE_KERNEL, kernel}, identity, image))
        return false;
    if (build->options->time)
        log_add(log, GPULINK_NOTE, (Position){0}, "kernel '%s' was promoted before, and the cache has the result",
                program->index.description.kernels.items[kernel].name);
    return true;
}

gpulink_status program_make_wide_image(Program *program, size_t kernel, const uint32_t *block_size,
                                       const atomic_bool *cancelled, gpulink_log *log, Buffer *image)
{
    Build *build = &program->build;
    gpulink_status status = prepare_to_compile(program, log);
    if (status != GPULINK_OK)
        return status;
    Tier tier = {.promoted = program->index.description.kernels.items[kernel].name,
                 .block_size = block_size,
                 .cancelled = cancelled};
    status = compile_tier(build, &build->slicing.slices.items[program_kernel_slice(program, kernel)].roots, tier, log,
                          image);
    if (status == GPULINK_OK)
        results_store(build, (Result){RESULT_WIDE_KERNEL, kernel}, buffer_bytes(image));
    return status;
}

/* ---- Precompiling ---- */

static gpulink_status precompile_slice(void *context, size_t slice, gpulink_log *log)
{
    Program *program = context;
    Buffer image = {0};
    gpulink_status status = make_image(program, slice, log, &image);
    for (size_t kernel = 0; program->has_tiers && kernel < program->index.kernel_slices.count; kernel++) {
        buffer_free(&image);
        if (status == GPULINK_OK && program_kernel_slice(program, kernel) == slice &&
            !program_find_wide_image(program, kernel, NULL, &image))
            status = program_make_wide_image(program, kernel, NULL, NULL, log, &image);
    }
    buffer_free(&image);
    return status;
}

gpulink_status program_precompile(Program *program, gpulink_log *log)
{
    if (!program_slice_count(program) || program->slices[0].image.size)
        return GPULINK_OK;
    gpulink_status status = ensure_linked(program, log);
    return status == GPULINK_OK ? batch_run(&program->build, precompile_slice, program, log) : status;
}

/* ---- Origins ---- */

typedef struct OriginSearch {
    const Build *build;
    const LiveSymbols *roots;
    uint32_t line;
    Arena arena;
    Printed text;
    Origin origin;
} OriginSearch;

static gpulink_status find_origin(void *context)
{
    OriginSearch *search = context;
    Symbols symbols = link_closure(&search->arena, search->roots);
    Place place = compile_find_line(&search->arena, &symbols, search->line, &search->text);
    search->origin = origin_find(&search->build->reporter, &symbols, place);
    return GPULINK_OK;
}

Origin program_origin(Program *program, size_t slice, uint32_t line)
{
    const Build *build = &program->build;
    if (ensure_linked(program, NULL) != GPULINK_OK || slice >= build->slicing.slices.count)
        return (Origin){0};
    OriginSearch search = {.build = build, .roots = &build->slicing.slices.items[slice].roots, .line = line};
    arena_guard(&search.arena, NULL, find_origin, &search);
    buffer_free(&search.text.text);
    arena_free(&search.arena);
    return search.origin;
}
