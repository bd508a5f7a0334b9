#include "device/family.h"

#include "base/parallel.h"
#include "device/cpu/promotion.h"
#include "device/host_queue.h"
#include "device/profile.h"

#include <stdlib.h>

static unsigned present_tier(const BackendLaunch *launch)
{
    uint32_t path = promotion_best((const TieredKernel *)launch->kernel, launch->block)->path;
    return path == CPU_PATH_SIMD ? TIER_WIDE : path == CPU_PATH_INTERPRETED ? TIER_INTERPRETER : TIER_THREADS;
}

static void run_profiled(const Family *family, const BackendLaunch *launch)
{
    unsigned first_tier = present_tier(launch);
    uint64_t start = profile_clock();
    launch_run(family->device, launch);
    Span span = {start, profile_clock()};
    profile_launch(launch, first_tier | present_tier(launch), family->stream, span);
}

static void join_early_thread(Family *family)
{
    if (family->has_early_thread)
        pthread_join(family->early_thread, NULL);
    family->has_early_thread = false;
}

static void run_grid(Family *family, BackendLaunch launch)
{
    launch.family = family;
    if (profile_is_on)
        run_profiled(family, &launch);
    else
        launch_run(family->device, &launch);
    join_early_thread(family);
    family->has_ordinary = false;
    family_forget_grid(family);
    STAILQ_CONCAT(&family->ordinary, &family->tails);
    STAILQ_CONCAT(&family->ordinary, &family->waiting);
    STAILQ_CONCAT(&family->waiting, &family->ordinary);
}

/* The kernel is compiled only now, so this is where one that cannot run here fails. */
static void run_child_kernel(Family *family, const Child *child)
{
    gpulink_log *log = gpulink_log_create();
    gpulink_kernel *kernel;
    BackendLaunch launch;
    if (gpulink_module_kernel(family->module, child->kernel.name, log, &kernel) ||
        launch_prepare(kernel, &child->kernel.launch, log, &launch)) {
        log_add(log, GPULINK_NOTE, (Position){0}, "'%s' was launched by a kernel", child->kernel.name);
        device_set_fault(family->device, GPULINK_FAULT_TRAP, log);
    } else {
        launch.parameters = child->parameters;
        run_grid(family, launch);
    }
    gpulink_log_free(log);
}

static void found(Family *family, gpulink_device *device, const Program *program, const void *stream)
{
    *family = (Family){device, program, stream, .lock = PTHREAD_MUTEX_INITIALIZER};
    STAILQ_INIT(&family->waiting);
    STAILQ_INIT(&family->ordinary);
    STAILQ_INIT(&family->tails);
}

static void run_to_end(Family *family)
{
    gpulink_device *device = family->device;
    for (Child *child; (child = STAILQ_FIRST(&family->waiting)); free(child)) {
        STAILQ_REMOVE_HEAD(&family->waiting, link);
        if (device->fault)
            continue;
        if (child->kind == CHILD_LAUNCH)
            run_child_kernel(family, child);
        else if (child->kind == CHILD_COPY)
            host_copy(device, &child->copy);
        else
            host_fill(device, &child->fill);
    }
    buffer_free(&family->kernels);
}

void family_run(gpulink_device *device, const void *stream, const BackendLaunch *launch)
{
    Family family;
    found(&family, device, ((const LoadedKernel *)launch->info)->program, stream);
    run_grid(&family, *launch);
    run_to_end(&family);
}

/* ---- Work that starts early ---- */

static void *run_early(void *context)
{
    Family *parent = context, family;
    found(&family, parent->device, parent->program, parent->stream);
    pthread_mutex_lock(&parent->lock);
    family.module = parent->module;
    STAILQ_CONCAT(&family.waiting, &parent->ordinary);
    parent->has_ordinary = false;
    pthread_mutex_unlock(&parent->lock);
    run_to_end(&family);
    parent->runs_early = false;
    return NULL;
}

/* If no thread can start, the grid will ask again. */
gpulink_status family_end_wait(Family *family)
{
    if (!family->has_ordinary || family->runs_early)
        return family->device->fault;
    pthread_mutex_lock(&family->lock);
    if (family->has_ordinary && !family->runs_early) {
        join_early_thread(family);
        family->runs_early = true;
        family->has_early_thread = thread_start(&family->early_thread, run_early, family);
        family->runs_early = family->has_early_thread;
    }
    pthread_mutex_unlock(&family->lock);
    return family->device->fault;
}
