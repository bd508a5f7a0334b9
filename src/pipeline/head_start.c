#include "pipeline/head_start.h"

#include "base/parallel.h"

#include <stdlib.h>
#include <sys/queue.h>
#include <time.h>

enum { SMALLEST_MODULE = 1 << 20, CANCEL_CHECK_NS = 20000000, NS_PER_SECOND = 1000000000 };

typedef struct Outcome {
    SLIST_ENTRY(Outcome) link;
    CacheKey key;
    Buffer message; /* as job_write_result gives it */
} Outcome;

struct HeadStart {
    Request request; /* shares all with the real one, but is cancelled and makes progress by itself */
    Build build;
    pthread_t thread;
    bool is_joined;
    pthread_mutex_t lock; /* for adding outcomes */
    SLIST_HEAD(, Outcome) outcomes;
};

/* ---- Starting and ending ---- */

/* A job in this process could not be stopped, if the rest of the module turned out to have an error. */
static bool gains_by_head_start(const Build *build)
{
    const Options *options = build->options;
    bool has_workers = build->compiler->is_for_nvidia ? nvjitlink_may_isolate(build) : !options->in_process;
    const Input *input = build->inputs.items;
    return !build->is_ahead && options->kernels.count && build->emit != EMIT_PTX && build->request->threads > 1 &&
           has_workers && build->inputs.count == 1 && input->bytes.size >= SMALLEST_MODULE &&
           container_identify(input->bytes) == CONTENT_PTX;
}

/* The syntax tree goes at once, while the real build is still busy. */
static void *run_ahead(void *context)
{
    Build *build = context;
    build_run(build, NULL);
    build_free(build);
    return NULL;
}

gpulink_status take_head_start(Build *build)
{
    const Request *request = build->request;
    HeadStart *ahead = gains_by_head_start(build) ? calloc(1, sizeof *ahead) : NULL;
    if (!ahead)
        return GPULINK_OK;
    ahead->request = (Request){
        .options = request->options, .inputs = build->inputs, .cache = request->cache, .threads = request->threads};
    ahead->lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    build_start(&ahead->build, &ahead->request, build->target, GOAL_WHOLE);
    ahead->build.is_ahead = true;
    ahead->build.head_start = ahead;
    if (thread_start(&ahead->thread, run_ahead, &ahead->build))
        build->head_start = ahead;
    else
        free(ahead);
    return GPULINK_OK;
}

static void join(HeadStart *ahead, const Request *request)
{
    while (!ahead->is_joined) {
        struct timespec until;
        clock_gettime(CLOCK_REALTIME, &until);
        until.tv_nsec += CANCEL_CHECK_NS;
        until.tv_sec += until.tv_nsec / NS_PER_SECOND;
        until.tv_nsec %= NS_PER_SECOND;
        if (request->cancelled)
            ahead->request.cancelled = true;
        ahead->is_joined = pthread_timedjoin_np(ahead->thread, NULL, &until) == 0;
    }
}

static gpulink_status check_all_was_parsed(const Build *build)
{
    VECTOR_EACH (node, build->link.nodes) {
        const Symbol *symbol = (*node)->symbol;
        if (symbol_is_code(symbol) && symbol->is_defined && !symbol->function->alias_of &&
            !symbol->function->body.count)
            return GPULINK_ERROR_CANCELLED;
    }
    return GPULINK_OK;
}

gpulink_status meet_head_start(Build *build)
{
    HeadStart *ahead = build->head_start;
    if (!ahead || build->is_ahead)
        return ahead ? check_all_was_parsed(build) : GPULINK_OK;
    join(ahead, build->request);
    if (ahead->build.toolchain.is_open)
        build->toolchain = ahead->build.toolchain;
    build_lap(build, build->reporter.log, "wait for the compiler, which started before the parser");
    return GPULINK_OK;
}

void head_start_end(Build *build)
{
    HeadStart *ahead = build->head_start;
    if (!ahead || build->is_ahead)
        return;
    ahead->request.cancelled = true;
    join(ahead, build->request);
    for (Outcome *outcome; (outcome = SLIST_FIRST(&ahead->outcomes)); free(outcome)) {
        SLIST_REMOVE_HEAD(&ahead->outcomes, link);
        buffer_free(&outcome->message);
    }
    free(ahead);
    build->head_start = NULL;
}

/* ---- Jobs ---- */

/* A failure is kept too, so that a job which passes its time limit does so only once. */
static gpulink_status run_and_keep(HeadStart *ahead, Compilation *compilation, CacheKey key)
{
    gpulink_status status = ahead->build.compiler->run_job(compilation);
    bool is_worth_keeping = status != GPULINK_ERROR_CANCELLED && status != GPULINK_ERROR_OUT_OF_MEMORY;
    Outcome *outcome = is_worth_keeping ? calloc(1, sizeof *outcome) : NULL;
    if (!outcome)
        return status;
    outcome->key = key;
    job_write_result(status, compilation->job_log, buffer_bytes(compilation->output), &outcome->message);
    pthread_mutex_lock(&ahead->lock);
    SLIST_INSERT_HEAD(&ahead->outcomes, outcome, link);
    pthread_mutex_unlock(&ahead->lock);
    return status;
}

gpulink_status head_start_run_job(Compilation *compilation, CacheKey key)
{
    const Build *build = compilation->build;
    if (build->is_ahead)
        return run_and_keep(build->head_start, compilation, key);
    const Outcome *outcome;
    SLIST_FOREACH(outcome, &build->head_start->outcomes, link)
    {
        if (!outcome->message.failed && memcmp(&outcome->key, &key, sizeof key) == 0)
            return compilation_take_result(compilation, buffer_bytes(&outcome->message));
    }
    return build->compiler->run_job(compilation);
}
