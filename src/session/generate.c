/* Whole images. nvJitLink gets the linked program in one piece and splits the work itself; for AMD and the CPU the
 * slices are compiled side by side and LLD joins them. Neither the output nor the log depends on the threads. */
#include "base/parallel.h"
#include "link/resources.h"
#include "session/build.h"

#include <stdlib.h>

enum { SLOWEST_SHOWN = 5 };

typedef struct Work {
    size_t slice;
    uint64_t cost;
    gpulink_log *log;
    gpulink_status status;
    double milliseconds;
} Work;

typedef struct Batch {
    Build *build;
    SliceTask *compile;
    void *context;
    gpulink_log *log;
    Arena arena;
    VECTOR(Work) works; /* in the order of the slices */
    Work **order;
} Batch;

static int compare_cost(const void *left, const void *right)
{
    const Work *a = *(Work *const *)left, *b = *(Work *const *)right;
    return (a->cost < b->cost) - (a->cost > b->cost);
}

static int compare_time(const void *left, const void *right)
{
    const Work *a = *(Work *const *)left, *b = *(Work *const *)right;
    return (a->milliseconds < b->milliseconds) - (a->milliseconds > b->milliseconds);
}

static void plan_work(Batch *batch)
{
    const Slicing *slicing = &batch->build->slicing;
    for (size_t i = 0; i < slicing->slices.count; i++) {
        Work work = {.slice = i, .cost = slice_cost(&batch->arena, &slicing->slices.items[i])};
        VECTOR_PUSH(&batch->arena, batch->works, work);
    }
    batch->order = ARENA_ARRAY(&batch->arena, Work *, batch->works.count);
    for (size_t i = 0; i < batch->works.count; i++)
        batch->order[i] = &batch->works.items[i];
    qsort(batch->order, batch->works.count, sizeof *batch->order, compare_cost);
}

static void do_work(void *context, size_t index)
{
    Batch *batch = context;
    Work *work = batch->order[index];
    double start = build_clock_ms();
    work->log = gpulink_log_create();
    work->status = work->log ? batch->compile(batch->context, work->slice, work->log) : GPULINK_ERROR_OUT_OF_MEMORY;
    work->milliseconds = build_clock_ms() - start;
    batch->build->request->slices_done++;
}

/* A function that several slices copy would say the same in each. */
static gpulink_status gather_logs(Batch *batch)
{
    gpulink_status first = GPULINK_OK;
    Map seen = {0};
    VECTOR_EACH (work, batch->works) {
        const char *text = gpulink_log_text(work->log);
        first = first == GPULINK_OK ? work->status : first;
        if (map_get_string(&seen, text))
            continue;
        map_put_string(&seen, &batch->arena, text, work);
        log_append(batch->log, work->log);
    }
    return first == GPULINK_ERROR_OUT_OF_MEMORY ? log_out_of_memory(batch->log) : first;
}

static void note_times(Batch *batch, size_t jobs_run)
{
    Build *build = batch->build;
    size_t count = batch->works.count;
    build_lap(build, batch->log,
              arena_printf(&batch->arena, "compile for %s (slices: %zu, from the cache: %zu, threads: %zu)",
                           build->target->name, count, count - MIN(jobs_run, count),
                           MIN(count, (size_t)build->request->threads)));
    qsort(batch->order, count, sizeof *batch->order, compare_time);
    for (size_t i = 0; i < MIN(count, SLOWEST_SHOWN) && count > 1; i++) {
        const Nodes *roots = &build->slicing.slices.items[batch->order[i]->slice].roots;
        log_add(batch->log, GPULINK_NOTE, (Position){0}, "%24.2f ms  %.80s%s", batch->order[i]->milliseconds,
                roots->items[0]->symbol->name, roots->count > 1 ? " and others" : "");
    }
}

static gpulink_status run_batch(void *context)
{
    Batch *batch = context;
    Build *build = batch->build;
    plan_work(batch);
    size_t jobs_before = build->jobs_run;
    build->request->slice_count += batch->works.count;
    parallel_for(batch->works.count, build->request->threads, do_work, batch);
    gpulink_status status = request_check_cancelled(build->request, batch->log);
    if (status == GPULINK_OK)
        status = gather_logs(batch);
    if (options_get(&build->request->options, "time"))
        note_times(batch, build->jobs_run - jobs_before);
    return status;
}

gpulink_status generate_slices(Build *build, SliceTask *compile, void *context, gpulink_log *log)
{
    Batch batch = {.build = build, .compile = compile, .context = context, .log = log};
    gpulink_status status = arena_guard(&batch.arena, log, run_batch, &batch);
    VECTOR_EACH (work, batch.works)
        gpulink_log_free(work->log);
    arena_free(&batch.arena);
    return status;
}

/* ---- One image from many objects ---- */

typedef struct Objects {
    Build *build;
    Buffer *buffers; /* by slice */
} Objects;

static gpulink_status cut_slices(Build *build)
{
    build->slicing = slice_program(&build->link, SLICES_JOINED, build->target->processor);
    build_lap(build, build->reporter.log, "slice");
    return GPULINK_OK;
}

static gpulink_status compile_object(void *context, size_t slice, gpulink_log *log)
{
    const Objects *objects = context;
    return compile_slice(objects->build, &objects->build->slicing.slices.items[slice].roots, "object", log,
                         &objects->buffers[slice]);
}

static gpulink_status join_slices(Build *build, gpulink_log *log, Buffer *image)
{
    size_t count = build->slicing.slices.count;
    Objects objects = {build, calloc(count + 1, sizeof(Buffer))};
    JobInput *inputs = calloc(count + build->link.units.count, sizeof *inputs);
    gpulink_status status = GPULINK_ERROR_OUT_OF_MEMORY;
    if (objects.buffers && inputs) {
        status = generate_slices(build, compile_object, &objects, log);
        for (size_t i = 0; i < count; i++)
            inputs[i].bytes = buffer_bytes(&objects.buffers[i]);
        size_t total = count;
        VECTOR_EACH (unit, build->link.units) {
            if (!(*unit)->module)
                inputs[total++] = (JobInput){(*unit)->piece.name, (*unit)->piece.bytes};
        }
        if (status == GPULINK_OK)
            status = compile_link_objects(build, inputs, total, log, image);
        build_lap(build, log, "join the objects");
        for (size_t i = 0; i < count; i++)
            buffer_free(&objects.buffers[i]);
    } else {
        log_out_of_memory(log);
    }
    free(objects.buffers);
    free(inputs);
    return status;
}

/* Only LLD joins objects, and it makes nothing but images. */
static gpulink_status emit_native_code(const Build *build, const char *emit, gpulink_log *log, Buffer *output)
{
    const Piece *piece = &build->link.units.items[0]->piece;
    if (build->link.units.count > 1 || (piece->content != CONTENT_LISTING && !string_equal(emit, "object")))
        return log_error(log, GPULINK_ERROR_UNSUPPORTED,
                         "these inputs hold machine code for %s, and cannot be linked into %s", build->target->name,
                         string_equal(emit, "object") ? "one object" : emit);
    buffer_append(output, piece->bytes.data, piece->bytes.size);
    return output->failed ? log_out_of_memory(log) : GPULINK_OK;
}

static gpulink_status rehearse_slice(void *context, size_t slice, gpulink_log *log)
{
    Build *build = context;
    Buffer nothing = {0};
    gpulink_status status = compile_slice(build, &build->slicing.slices.items[slice].roots, "nothing", log, &nothing);
    buffer_free(&nothing);
    return status;
}

static gpulink_status check_nvidia_kernels(Build *build)
{
    bool is_specific = build->target->sm_suffix == 'a';
    VECTOR_EACH (node, build->link.nodes)
        is_specific |= (*node)->symbol->module->header.sm_suffix == 'a';
    link_check_nvidia_kernels(&build->link, is_specific);
    return GPULINK_OK;
}

gpulink_status build_rehearse(Build *build, gpulink_log *log)
{
    static BuildStep *const nvidia_steps[] = {check_nvidia_kernels, NULL}, *const steps[] = {cut_slices, NULL};
    if (!build->target || build->finished)
        return GPULINK_OK;
    bool is_for_nvidia = build->target->processor == PROCESSOR_NVIDIA;
    gpulink_status status = build_run(build, is_for_nvidia ? nvidia_steps : steps, log);
    /* A check needs no compiler, and says what it can without one. */
    if (status != GPULINK_OK ||
        toolchain_open(&build->toolchain, build->target, &build->request->cache, NULL) != GPULINK_OK)
        return status;
    if (!is_for_nvidia && build->slicing.slices.count)
        return generate_slices(build, rehearse_slice, build, log);
    /* Compiling no code at all shows whether the compiler knows the target. */
    Buffer empty = {0};
    if (!build->link.has_native_code)
        status = compile_slice(build, &(Nodes){0}, is_for_nvidia ? "image" : "nothing", log, &empty);
    buffer_free(&empty);
    return status;
}

gpulink_status generate_whole(Build *build, const char *emit, gpulink_log *log, Buffer *output)
{
    static BuildStep *const steps[] = {cut_slices, NULL};
    bool uses_lld = build->target->processor != PROCESSOR_NVIDIA;
    if (uses_lld && build->link.has_native_code && !string_equal(emit, "image"))
        return emit_native_code(build, emit, log, output);
    if (uses_lld && string_equal(emit, "image") && (build->link.nodes.count || build->link.has_native_code)) {
        gpulink_status status = build_run(build, steps, log);
        return status == GPULINK_OK ? join_slices(build, log, output) : status;
    }
    build->request->slice_count++;
    gpulink_status status = compile_slice(build, &build->link.nodes, emit, log, output);
    build->request->slices_done++;
    build_lap(build, log,
              string_equal(emit, "ptx") ? "print"
              : build->jobs_run         ? "compile"
                                        : "find the linked code in the cache");
    return status;
}
