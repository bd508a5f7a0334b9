/* Launches: holds one against the limits of the kernel and the device, packs its arguments and queues it; and says
 * where in the user's files a kernel faulted. */
#include "device/profile.h"
#include "device/state.h"

#include <inttypes.h>
#include <stdalign.h>

enum { MAX_PARAMETER_BYTES = 32764 };

/* CUDA's, on every device, so that what runs on one runs on all. */
static const uint32_t max_grid[3] = {INT32_MAX, 65535, 65535};
static const uint32_t max_block[3] = {1024, 1024, 64};

#define REFUSE(log, launch, format, ...)                                                                               \
    log_error(log, GPULINK_ERROR_LAUNCH_RESOURCES, "cannot launch '%s': " format, (launch)->info->name, __VA_ARGS__)

static uint64_t volume(const uint32_t size[3])
{
    return (uint64_t)size[0] * size[1] * size[2];
}

static bool is_given(const uint32_t size[3])
{
    return size[0] || size[1] || size[2];
}

static void copy_shape(uint32_t shape[3], const uint32_t given[3])
{
    for (int axis = 0; axis < 3; axis++)
        shape[axis] = MAX(given[axis], 1);
}

static gpulink_status check_required(const BackendLaunch *launch, const char *what, const uint32_t shape[3],
                                     const uint32_t required[3], gpulink_log *log)
{
    uint32_t wanted[3];
    copy_shape(wanted, required);
    if (is_given(required) && memcmp(shape, wanted, sizeof wanted) != 0)
        return REFUSE(log, launch, "it requires a %s of %u,%u,%u, not %u,%u,%u", what, wanted[0], wanted[1], wanted[2],
                      shape[0], shape[1], shape[2]);
    return GPULINK_OK;
}

static gpulink_status check_shape(const gpulink_device *device, const BackendLaunch *launch, gpulink_log *log)
{
    for (int axis = 0; axis < 3; axis++) {
        if (launch->grid[axis] > max_grid[axis])
            return REFUSE(log, launch, "a grid has at most %u blocks along %c, not %u", max_grid[axis], "xyz"[axis],
                          launch->grid[axis]);
        if (launch->block[axis] > max_block[axis])
            return REFUSE(log, launch, "a block has at most %u threads along %c, not %u", max_block[axis], "xyz"[axis],
                          launch->block[axis]);
        if (launch->grid[axis] % launch->cluster[axis])
            return REFUSE(log, launch, "clusters of %u blocks do not divide the grid's %u along %c",
                          launch->cluster[axis], launch->grid[axis], "xyz"[axis]);
    }
    if (volume(launch->block) > launch->info->max_threads)
        return REFUSE(log, launch, "its blocks have at most %u threads, not %" PRIu64, launch->info->max_threads,
                      volume(launch->block));
    if (volume(launch->cluster) > device->info.max_cluster_blocks)
        return REFUSE(log, launch, "a cluster of %" PRIu64 " blocks is more than this device's %u",
                      volume(launch->cluster), device->info.max_cluster_blocks);
    gpulink_status status = check_required(launch, "block", launch->block, launch->info->required_block, log);
    return status ? status : check_required(launch, "cluster", launch->cluster, launch->info->required_cluster, log);
}

static gpulink_status check_resources(gpulink_device *device, const BackendLaunch *launch, gpulink_log *log)
{
    uint64_t shared_bytes = (uint64_t)launch->info->shared_bytes + launch->shared_bytes;
    if (shared_bytes > device->info.max_shared_bytes)
        return REFUSE(log, launch, "%" PRIu64 " bytes of shared memory are more than this device's %u", shared_bytes,
                      device->info.max_shared_bytes);
    if (launch->info->parameter_bytes > MAX_PARAMETER_BYTES)
        return REFUSE(log, launch, "%u bytes of parameters are more than %d", launch->info->parameter_bytes,
                      MAX_PARAMETER_BYTES);
    if (!launch->cooperative)
        return GPULINK_OK;
    if (!device->info.cooperative_launch)
        return log_error(log, GPULINK_ERROR_UNSUPPORTED, "cannot launch '%s': %s has no cooperative launch",
                         launch->info->name, device->info.name);
    uint32_t blocks;
    gpulink_status status = device->backend->occupancy(device->handle, launch->kernel, (uint32_t)volume(launch->block),
                                                       launch->shared_bytes, log, &blocks);
    if (!status && volume(launch->grid) > (uint64_t)blocks * device->info.processors)
        return REFUSE(log, launch, "%" PRIu64 " blocks cannot run at once; this device holds %" PRIu64,
                      volume(launch->grid), (uint64_t)blocks * device->info.processors);
    return status;
}

/* NULL if the launch lacks it. */
static const void *find_argument(const gpulink_kernel_info *info, const gpulink_launch *launch, uint32_t index)
{
    gpulink_parameter parameter = info->parameters[index];
    if (launch->arguments)
        return launch->arguments[index];
    bool is_there = launch->packed && (uint64_t)parameter.offset + parameter.size <= launch->packed_size;
    return is_there ? (const uint8_t *)launch->packed + parameter.offset : NULL;
}

static gpulink_status check_arguments(const gpulink_kernel_info *info, const gpulink_launch *launch, gpulink_log *log)
{
    if (launch->arguments && launch->packed)
        return log_error(log, GPULINK_ERROR_USAGE, "a launch of '%s' has both a list of arguments and packed ones",
                         info->name);
    for (uint32_t i = 0; i < info->parameter_count; i++) {
        if (!find_argument(info, launch, i))
            return log_error(log, GPULINK_ERROR_USAGE, "a launch of '%s' lacks argument %u of %u", info->name, i + 1,
                             info->parameter_count);
    }
    return GPULINK_OK;
}

static BackendLaunch shape_of(const gpulink_kernel_info *info, const gpulink_launch *launch)
{
    const uint32_t *cluster = is_given(launch->cluster) ? launch->cluster : info->required_cluster;
    BackendLaunch shape = {.info = info,
                           .has_cluster = is_given(cluster),
                           .cooperative = launch->flags & GPULINK_LAUNCH_COOPERATIVE,
                           .shared_bytes = launch->shared_bytes};
    copy_shape(shape.grid, launch->grid);
    copy_shape(shape.block, launch->block);
    copy_shape(shape.cluster, cluster);
    return shape;
}

bool launch_has_valid_shape(gpulink_device *device, const gpulink_kernel_info *info, const gpulink_launch *launch)
{
    gpulink_kernel_info bounded = *info;
    if (!bounded.max_threads || bounded.max_threads > device->info.max_threads)
        bounded.max_threads = device->info.max_threads;
    BackendLaunch shape = shape_of(&bounded, launch);
    return !check_shape(device, &shape, NULL) && !check_resources(device, &shape, NULL);
}

/* Fills all of `checked` but its parameters. */
static gpulink_status check_launch(gpulink_device *device, const LoadedKernel *loaded, const gpulink_launch *launch,
                                   gpulink_log *log, BackendLaunch *checked)
{
    static const uint64_t unused[COUNT_OF(launch->reserved)];
    *checked = shape_of(&loaded->info, launch);
    checked->kernel = loaded->handle;
    if ((launch->flags & ~GPULINK_LAUNCH_COOPERATIVE) || memcmp(launch->reserved, unused, sizeof unused) != 0)
        return log_error(log, GPULINK_ERROR_USAGE, "the launch has a flag or a field that this release does not know");
    gpulink_status status;
    if ((status = check_shape(device, checked, log)) || (status = check_resources(device, checked, log)))
        return status;
    return check_arguments(checked->info, launch, log);
}

gpulink_status gpulink_kernel_check_launch(gpulink_kernel *kernel, const gpulink_launch *launch, gpulink_log *log)
{
    REFUSE_NULL(kernel);
    REFUSE_NULL(launch);
    BackendLaunch checked;
    return check_launch(kernel->module->device, kernel->loaded, launch, log, &checked);
}

static gpulink_status queue_launch(gpulink_device *device, BackendStream *stream, BackendLaunch checked,
                                   const gpulink_launch *launch, gpulink_log *log)
{
    const gpulink_kernel_info *info = checked.info;
    alignas(16) uint8_t packed[info->parameter_bytes + 1];
    memset(packed, 0, info->parameter_bytes);
    for (uint32_t i = 0; i < info->parameter_count; i++)
        memcpy(packed + info->parameters[i].offset, find_argument(info, launch, i), info->parameters[i].size);
    checked.parameters = packed;
    bool is_timed = profile_is_on && !device->backend->run;
    struct TimedLaunch *timed = is_timed ? profile_begin_launch(device, launch->stream, &checked) : NULL;
    gpulink_status status = device->queues->launch(device->queue_owner, stream, &checked, log);
    profile_end_launch(timed, !status);
    return device_queued(device, status, log);
}

gpulink_status launch_prepare(gpulink_kernel *kernel, const gpulink_launch *launch, gpulink_log *log,
                              BackendLaunch *checked)
{
    const LoadedKernel *loaded;
    gpulink_status status = kernel_resolve(kernel, log, &loaded);
    return status ? status : check_launch(kernel->module->device, loaded, launch, log, checked);
}

gpulink_status gpulink_kernel_launch(gpulink_kernel *kernel, const gpulink_launch *launch, gpulink_log *log)
{
    REFUSE_NULL(kernel);
    REFUSE_NULL(launch);
    gpulink_device *device = kernel->module->device;
    BackendStream *stream;
    BackendLaunch checked;
    gpulink_status status;
    if ((status = stream_resolve(device, launch->stream, log, &stream)) ||
        (status = launch_prepare(kernel, launch, log, &checked)))
        return status;
    checked.order = order_launch(device, launch->stream);
    return queue_launch(device, stream, checked, launch, log);
}

gpulink_status gpulink_kernel_occupancy(gpulink_kernel *kernel, uint32_t block_threads, uint32_t shared_bytes,
                                        gpulink_log *log, uint32_t *blocks)
{
    REFUSE_NULL(kernel);
    REFUSE_NULL(blocks);
    gpulink_device *device = kernel->module->device;
    const LoadedKernel *loaded = kernel->loaded;
    if (block_threads == 0)
        return log_error(log, GPULINK_ERROR_USAGE, "a block has at least one thread");
    if (block_threads > loaded->info.max_threads ||
        (uint64_t)shared_bytes + loaded->info.shared_bytes > device->info.max_shared_bytes) {
        *blocks = 0;
        return GPULINK_OK;
    }
    return device->backend->occupancy(device->handle, loaded->handle, block_threads, shared_bytes, log, blocks);
}

Origin kernel_origin(const gpulink_kernel_info *kernel, uint32_t line)
{
    const LoadedKernel *loaded = (const LoadedKernel *)kernel;
    return loaded && line ? program_origin(loaded->program, loaded->slice, line) : (Origin){0};
}

void launch_run(gpulink_device *device, const BackendLaunch *launch)
{
    BackendFault fault;
    fault.line = 0;
    fault.message[0] = '\0';
    gpulink_status status = device->backend->run(device->handle, launch, &fault);
    if (!status)
        return;
    Origin origin = kernel_origin(launch->info, fault.line);
    gpulink_log *explanation = gpulink_log_create();
    log_add(explanation, GPULINK_ERROR, origin.ptx, "kernel '%s': %s", launch->info->name,
            *fault.message ? fault.message : gpulink_status_text(status));
    origin_add_notes(&origin, explanation);
    device_set_fault(device, status, explanation);
    gpulink_log_free(explanation);
}
