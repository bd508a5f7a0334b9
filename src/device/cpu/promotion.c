#include "device/cpu/promotion.h"

#include "base/parallel.h"
#include "device/cpu/pool.h"
#include "device/profile.h"
#include "pipeline/program.h"
#include "target/abi/cpu_bytecode.h"
#include "target/abi/cpu_simd.h"

#include <stdlib.h>
#include <time.h>
#include <utlist.h>

/* In nanoseconds. The first two are about what wide code takes to compile; see docs/cpu.md. */
enum {
    COST_OF_A_KERNEL = 15 * 1000 * 1000,
    COST_OF_AN_OPERATION = 300 * 1000,
    LEAST_TIME_WORTH_COUNTING = 500 * 1000, /* less says little of the blocks to come, and makes threads contend */
    NAP = 500 * 1000
};

static struct {
    pthread_mutex_t lock;
    TieredKernel *kernels; /* those with a compiler */
    bool is_closed;        /* the process or the library is ending */
} compilers = {PTHREAD_MUTEX_INITIALIZER};

/* ---- Getting wide code ---- */

/* A kernel that wide code declines has an image without it. */
static void load_wide_code(TieredKernel *kernel)
{
    const char *name = program_description(kernel->program)->kernels.items[kernel->index].name;
    if (loader_load_beside(kernel->image, buffer_bytes(&kernel->wide_bytes), &kernel->wide_image))
        kernel->wide_image = (LoadedImage){0};
    else
        kernel->wide = loader_export(&kernel->wide_image, CPU_KERNEL_PREFIX, name, sizeof(CpuKernel));
}

static void promote_at_once(TieredKernel *kernel, gpulink_log *log)
{
    if (!program_make_wide_image(kernel->program, kernel->index, NULL, NULL, log, &kernel->wide_bytes))
        load_wide_code(kernel);
}

void promotion_offer(TieredKernel *kernel, Program *program, size_t index, gpulink_log *log)
{
    const BytecodeEntry *entry = (const BytecodeEntry *)kernel->first->entry;
    kernel->program = program;
    kernel->index = index;
    kernel->cost =
        COST_OF_A_KERNEL + (uint64_t)COST_OF_AN_OPERATION * entry->code->functions[entry->function].operation_count;
    if (program_find_wide_image(program, index, log, &kernel->wide_bytes))
        load_wide_code(kernel);
    else if (program_promotes_at_once(program))
        promote_at_once(kernel, log);
    else
        kernel->promotion = PROMOTION_POSSIBLE;
}

/* If this fails, the kernel simply stays where it is. */
static void *compile(void *context)
{
    TieredKernel *kernel = context;
    uint64_t start = profile_clock();
    if (!program_make_wide_image(kernel->program, kernel->index, kernel->block_size, &kernel->is_cancelled, NULL,
                                 &kernel->wide_bytes))
        load_wide_code(kernel);
    if (profile_is_on)
        profile_compile(program_description(kernel->program)->kernels.items[kernel->index].name,
                        (Span){start, profile_clock()}, true);
    kernel->promotion = PROMOTION_NONE;
    return NULL;
}

/* Under the lock. */
static void join_compiler(TieredKernel *kernel)
{
    kernel->is_cancelled = true;
    pthread_join(kernel->compiler, NULL);
    kernel->has_compiler = false;
    LL_DELETE2(compilers.kernels, kernel, next_with_compiler);
}

static void stop_compilers(void)
{
    pthread_mutex_lock(&compilers.lock);
    compilers.is_closed = true;
    while (compilers.kernels)
        join_compiler(compilers.kernels);
    pthread_mutex_unlock(&compilers.lock);
}

static void leave_compilers_to_parent(void)
{
    for (TieredKernel *kernel = compilers.kernels; kernel; kernel = kernel->next_with_compiler)
        kernel->has_compiler = false;
    compilers.kernels = NULL;
    compilers.lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
}

/* This is done late, so that compilers stop before anything that they use is taken down. */
static void watch_process(void)
{
    pthread_atfork(NULL, NULL, leave_compilers_to_parent);
    atexit(stop_compilers);
}

static void start_compiler(TieredKernel *kernel, const uint32_t block_size[3])
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    Promotion possible = PROMOTION_POSSIBLE;
    if (!atomic_compare_exchange_strong(&kernel->promotion, &possible, PROMOTION_UNDER_WAY))
        return;
    memcpy(kernel->block_size, block_size, sizeof kernel->block_size);
    kernel->overdue_at = pool_nanoseconds() + MAX(kernel->longest_cluster, 2 * kernel->cost);
    pthread_once(&once, watch_process);
    pthread_mutex_lock(&compilers.lock);
    for (TieredKernel *other = compilers.kernels, *next; other; other = next) {
        next = other->next_with_compiler;
        if (other->promotion == PROMOTION_NONE)
            join_compiler(other);
    }
    kernel->has_compiler = !compilers.is_closed && thread_start(&kernel->compiler, compile, kernel);
    if (kernel->has_compiler)
        LL_PREPEND2(compilers.kernels, kernel, next_with_compiler);
    else
        kernel->promotion = PROMOTION_NONE;
    pthread_mutex_unlock(&compilers.lock);
}

void promotion_end(TieredKernel *kernel)
{
    pthread_mutex_lock(&compilers.lock);
    if (kernel->has_compiler)
        join_compiler(kernel);
    pthread_mutex_unlock(&compilers.lock);
    if (kernel->wide_image.heap)
        loader_unload(&kernel->wide_image);
    buffer_free(&kernel->wide_bytes);
}

/* ---- Launches ---- */

static const CpuKernel *fitting(const CpuKernel *code, const uint32_t block_size[3])
{
    if (code && code->flags & CPU_KERNEL_TAKES_HALF_WARPS)
        return block_size[0] % CPU_WARP_LANES == 0 || rows_are_half_warps(block_size) ? code : code->fallback;
    return code && code->flags & CPU_KERNEL_NEEDS_WHOLE_ROWS && warps_span_rows(block_size) ? code->fallback : code;
}

const CpuKernel *promotion_best(const TieredKernel *kernel, const uint32_t block_size[3])
{
    const CpuKernel *wide = fitting(kernel->wide, block_size);
    return wide ? wide : fitting(kernel->first, block_size);
}

/* A cluster cannot change its tier, so one that would take longer than the compiler waits for that instead. The
 * compiler may take much longer than expected, so the wait ends once it has cost as much as that cluster. */
bool promotion_is_ready(ClusterRunner *runner)
{
    HostThread *host_thread = runner->host_thread;
    const Grid *grid = host_thread->grid;
    const TieredKernel *kernel = grid->kernel;
    while (kernel->promotion == PROMOTION_UNDER_WAY && kernel->longest_cluster > 2 * kernel->cost &&
           host_thread->runner_count == 1 && !grid->status && !grid->watch.is_stopping &&
           pool_nanoseconds() < kernel->overdue_at)
        nanosleep(&(struct timespec){.tv_nsec = NAP}, NULL);
    if (kernel->promotion != PROMOTION_NONE) {
        if (!host_thread->counted_until)
            host_thread->counted_until = pool_nanoseconds();
        runner->cluster_started_at = host_thread->counted_until + host_thread->uncounted;
    }
    return fitting(kernel->wide, grid->launch.block_size);
}

void promotion_count_time(ClusterRunner *runner, bool cluster_has_ended)
{
    HostThread *host_thread = runner->host_thread;
    const Grid *grid = host_thread->grid;
    TieredKernel *kernel = grid->kernel;
    if (kernel->promotion == PROMOTION_NONE || !host_thread->counted_until)
        return;
    uint64_t now = pool_nanoseconds(), age = now - runner->cluster_started_at;
    if (age > kernel->longest_cluster)
        kernel->longest_cluster = age;
    host_thread->uncounted = now - host_thread->counted_until;
    bool is_last =
        cluster_has_ended && host_thread->next_cluster >= host_thread->end_cluster && !grid_clusters_left(host_thread);
    if (host_thread->uncounted < LEAST_TIME_WORTH_COUNTING && !is_last)
        return;
    uint64_t left = grid_clusters_left(host_thread);
    uint64_t spent = kernel->spent += host_thread->uncounted;
    host_thread->counted += host_thread->uncounted;
    host_thread->counted_until = now;
    host_thread->uncounted = 0;
    double to_come = (double)host_thread->counted / (double)host_thread->clusters_started * (double)left;
    if ((double)spent + to_come >= (double)kernel->cost)
        start_compiler(kernel, grid->launch.block_size);
}
