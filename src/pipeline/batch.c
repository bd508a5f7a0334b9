#include "pipeline/batch.h"

#include "base/parallel.h"

#include <stdlib.h>

enum { SLOWEST_SHOWN = 5 };

typedef struct SliceWork {
    size_t slice;
    uint64_t cost;
    gpulink_log *log;
    gpulink_status status;
    double milliseconds;
} SliceWork;

typedef struct Batch {
    Build *build;
    SliceTask *task;
    void *context;
    gpulink_log *log;
    Arena arena;
    VECTOR(SliceWork) works; /* in the order of the slices */
    SliceWork **order;
} Batch;

static int compare_cost(const void *left, const void *right)
{
    const SliceWork *a = *(SliceWork *const *)left, *b = *(SliceWork *const *)right;
    return (a->cost < b->cost) - (a->cost > b->cost);
}

static int compare_time(const void *left, const void *right)
{
    const SliceWork *a = *(SliceWork *const *)left, *b = *(SliceWork *const *)right;
    return (a->milliseconds < b->milliseconds) - (a->milliseconds > b->milliseconds);
}

static void plan_work(Batch *batch)
{
    const Slicing *slicing = &batch->build->slicing;
    for (size_t i = 0; i < slicing->slices.count; i++) {
        SliceWork work = {.slice = i, .cost = slice_cost(&batch->arena, &slicing->slices.items[i])};
        VECTOR_PUSH(&batch->arena, batch->works, work);
    }
    batch->order = ARENA_ARRAY(&batch->arena, SliceWork *, batch->works.count);
    for (size_t i = 0; i < batch->works.count; i++)
        batch->order[i] = &batch->works.items[i];
    qsort(batch->order, batch->works.count, sizeof *batch->order, compare_cost);
}

static void do_work(void *context, size_t index)
{
    Batch *batch = context;
    SliceWork *work = batch->order[index];
    double start = build_clock_ms();
    work->log = gpulink_log_create();
    work->status = work->log ? batch->task(batch->context, work->slice, work->log) : GPULINK_ERROR_OUT_OF_MEMORY;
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
        gpulink_log_append(batch->log, work->log);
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
        const LiveSymbols *roots = &build->slicing.slices.items[batch->order[i]->slice].roots;
        log_add(batch->log, GPULINK_NOTE, (Position){0}, "%24.2f ms  %.80s%s", batch->order[i]->milliseconds,
                roots->items[0]->symbol->name, roots->count > 1 ? " and others" : "");
    }
}

static gpulink_status run_guarded(void *context)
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
    if (build->options->time)
        note_times(batch, build->jobs_run - jobs_before);
    return status;
}

gpulink_status batch_run(Build *build, SliceTask *task, void *context, gpulink_log *log)
{
    Batch batch = {.build = build, .task = task, .context = context, .log = log};
    gpulink_status status = arena_guard(&batch.arena, log, run_guarded, &batch);
    VECTOR_EACH (work, batch.works)
        gpulink_log_free(work->log);
    arena_free(&batch.arena);
    return status;
}
