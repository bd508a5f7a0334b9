/* The CPU as a device: its operations, as backend.h lists them. */
#include "base/log.h"
#include "base/parallel.h"
#include "device/cpu/capacity.h"
#include "device/cpu/check/checker.h"
#include "device/cpu/pool.h"
#include "device/cpu/promotion.h"
#include "device/cpu/shared_pages.h"
#include "device/protection.h"
#include "host/host.h"
#include "target/abi/cpu_bytecode.h"

#include <stdlib.h>

enum {
    DEFAULT_STACK_LIMIT = 1024, /* these three are CUDA's */
    MAX_STACK_LIMIT = 512 << 10,
    DEFAULT_PRINTF_LIMIT = 1 << 20,
    PROCESSOR_THREADS = 2048, /* what a processor claims to hold at once, as an H100's does */
    PROCESSOR_BLOCKS = 32,
    PARAMETER_ALIGNMENT = 256,
    CLOCK_KHZ = 1000 * 1000 /* %clock counts nanoseconds */
};

struct BackendDevice {
    CpuDevice cpu;
    atomic_size_t printf_limit; /* only kept, for nothing that is printed is dropped */
    char name[CPU_NAME_BYTES];
};

struct BackendImage {
    LoadedImage loaded;
    TieredKernel *kernels; /* that have been asked for */
};

/* ---- The device ---- */

static gpulink_status open_device(const BackendSettings *settings, gpulink_log *log, gpulink_device_info *info,
                                  BackendDevice **result)
{
    unsigned processors;
    gpulink_status status = parallel_thread_count(log, &processors);
    if (status)
        return status;
    BackendDevice *device = malloc(sizeof *device);
    if (!device)
        return log_out_of_memory(log);
    *device = (BackendDevice){{*settings, processors, DEFAULT_STACK_LIMIT, .lock = PTHREAD_MUTEX_INITIALIZER},
                              DEFAULT_PRINTF_LIMIT};
    heap_open(&device->cpu.heap, settings->check);
    device->cpu.checker = checker_create(&device->cpu.heap);
    if (!device->cpu.checker) {
        free(device);
        return log_out_of_memory(log);
    }
    cpu_host_name(device->name);
    pool_retain();
    signals_retain();
    watchdog_retain();
    *info = (gpulink_device_info){.kind = info->kind,
                                  .name = device->name,
                                  .target = cpu_level_host()->target,
                                  .memory_bytes = capacity_total(),
                                  .processors = processors,
                                  .max_threads = CPU_MAX_BLOCK_THREADS,
                                  .max_shared_bytes = CPU_MAX_SHARED_BYTES,
                                  .max_cluster_blocks = CPU_MAX_CLUSTER_BLOCKS,
                                  .clock_khz = CLOCK_KHZ,
                                  .cooperative_launch = true};
    *result = device;
    return GPULINK_OK;
}

static void close_device(BackendDevice *device)
{
    watchdog_release();
    signals_release();
    pool_release();
    grid_free_host_threads(&device->cpu);
    heap_close(&device->cpu.heap);
    checker_free(device->cpu.checker);
    free(device);
}

static atomic_size_t *find_limit(BackendDevice *device, gpulink_limit limit, gpulink_log *log)
{
    switch (limit) {
    case GPULINK_LIMIT_STACK_BYTES: return &device->cpu.stack_limit;
    case GPULINK_LIMIT_PRINTF_BYTES: return &device->printf_limit;
    case GPULINK_LIMIT_HEAP_BYTES: return &device->cpu.heap.kernel_limit;
    default: log_error(log, GPULINK_ERROR_USAGE, "there is no limit %d", (int)limit); return NULL;
    }
}

static gpulink_status get_limit(BackendDevice *device, gpulink_limit limit, gpulink_log *log, size_t *value)
{
    atomic_size_t *setting = find_limit(device, limit, log);
    if (!setting)
        return GPULINK_ERROR_USAGE;
    *value = *setting;
    return GPULINK_OK;
}

static gpulink_status set_limit(BackendDevice *device, gpulink_limit limit, size_t value, gpulink_log *log)
{
    atomic_size_t *setting = find_limit(device, limit, log);
    if (!setting)
        return GPULINK_ERROR_USAGE;
    if (limit == GPULINK_LIMIT_STACK_BYTES && value > MAX_STACK_LIMIT)
        return log_error(log, GPULINK_ERROR_USAGE, "a thread's stack may have %d bytes, not %zu", MAX_STACK_LIMIT,
                         value);
    if (limit == GPULINK_LIMIT_HEAP_BYTES && value != *setting && device->cpu.heap.has_served_kernels)
        return log_error(log, GPULINK_ERROR_USAGE, "the size of the heap cannot change once a kernel has used it");
    *setting = value;
    return GPULINK_OK;
}

/* ---- Memory ---- */

/* Under the checker, device memory starts uninitialised and the host cannot touch it. */
static HeapOwner owner_of(const BackendDevice *device, gpulink_memory_kind kind)
{
    if (kind == GPULINK_MEMORY_REGISTERED)
        return HEAP_ADOPTED;
    return kind == GPULINK_MEMORY_DEVICE && device->cpu.settings.check ? HEAP_HIDDEN : HEAP_HOST;
}

static void *allocate_for(CpuDevice *device, HeapOwner owner, size_t size)
{
    void *address = heap_allocate(&device->heap, owner, size);
    if (!address || owner != HEAP_HIDDEN)
        return address;
    protection_apply(address, size);
    if (checker_note_fresh(device->checker, address, size))
        return address;
    heap_release(&device->heap, owner, address);
    return NULL;
}

static gpulink_status allocate(BackendDevice *device, gpulink_memory_kind kind, size_t size, gpulink_log *log,
                               void **address)
{
    Heap *heap = &device->cpu.heap;
    if (kind == GPULINK_MEMORY_REGISTERED)
        return heap_adopt(heap, *address, size) ? GPULINK_OK : log_out_of_memory(log);
    *address = allocate_for(&device->cpu, owner_of(device, kind), size);
    if (*address)
        return GPULINK_OK;
    return log_error(log, GPULINK_ERROR_OUT_OF_MEMORY, "cannot allocate %zu bytes; %zu are free", size,
                     (size_t)capacity_left());
}

static void release(BackendDevice *device, gpulink_memory_kind kind, void *address, size_t size)
{
    (void)size;
    if (kind == GPULINK_MEMORY_DEVICE)
        shared_pages_withdraw((uintptr_t)address);
    heap_release(&device->cpu.heap, owner_of(device, kind), address);
}

static void note_copy(BackendDevice *device, const BackendCopy *copy)
{
    checker_note_copy(device->cpu.checker, copy);
}

static void note_free(BackendDevice *device, const void *address, LaunchOrder order)
{
    checker_note_free(device->cpu.checker, address, order);
}

static gpulink_status available(BackendDevice *device, gpulink_log *log, size_t *bytes)
{
    (void)device, (void)log;
    *bytes = capacity_left();
    return GPULINK_OK;
}

static bool reaches(BackendDevice *device, const void *address, size_t size)
{
    Range range;
    return heap_find(&device->cpu.heap, (uintptr_t)address, 1, &range) && range_holds(&range, (uintptr_t)address, size);
}

/* ---- Images ---- */

/* Tells checks where the image's variables are, or that they are gone. */
static bool announce_variables(BackendDevice *device, const LoadedImage *image, bool present)
{
    Heap *heap = &device->cpu.heap;
    for (size_t i = 0; i < image->symbols.count; i++) {
        ElfSymbol symbol = elf_symbol(&image->symbols, i);
        void *address = loader_address(image, &symbol);
        Range known;
        if (!address || !symbol.entry.st_size || string_starts_with(symbol.name, CPU_KERNEL_PREFIX))
            continue;
        if (!present)
            heap_release(heap, HEAP_ADOPTED, address);
        else if (!heap_find(heap, (uintptr_t)address, symbol.entry.st_size, &known) &&
                 !heap_adopt(heap, address, symbol.entry.st_size))
            return false;
    }
    return true;
}

static void unload(BackendDevice *device, BackendImage *image)
{
    for (TieredKernel *kernel; (kernel = image->kernels); free(kernel)) {
        image->kernels = kernel->next_of_image;
        promotion_end(kernel);
    }
    announce_variables(device, &image->loaded, false);
    loader_unload(&image->loaded);
    free(image);
}

static gpulink_status load(BackendDevice *device, Bytes bytes, const Description *description, gpulink_log *log,
                           BackendImage **result)
{
    const CpuLevel *level = cpu_level_find(description->target);
    if (!level || !cpu_level_runs_here(level))
        return log_error(log, GPULINK_ERROR_NO_CODE, "the image is for %s, and this processor can run only up to %s",
                         description->target, cpu_level_host()->target);
    BackendImage *image = calloc(1, sizeof *image);
    if (!image)
        return log_out_of_memory(log);
    gpulink_status status =
        loader_load(&device->cpu.heap, bytes, description->variables.count > 0, log, &image->loaded);
    if (status) {
        free(image);
        return status;
    }
    if (!announce_variables(device, &image->loaded, true)) {
        unload(device, image);
        return log_out_of_memory(log);
    }
    device->cpu.has_checked_code |= description->is_checked;
    *result = image;
    return GPULINK_OK;
}

static bool has_known_bytecode(const CpuKernel *code)
{
    code = code->fallback ? code->fallback : code;
    return code->path != CPU_PATH_INTERPRETED ||
           ((const BytecodeEntry *)code->entry)->code->version == BYTECODE_VERSION;
}

static gpulink_status find_kernel(BackendDevice *device, BackendImage *image, gpulink_kernel_info *info,
                                  gpulink_log *log, BackendKernel **result)
{
    (void)device;
    CpuKernel *kernel = loader_export(&image->loaded, CPU_KERNEL_PREFIX, info->name, sizeof kernel->abi_version);
    if (!kernel || (uintptr_t)kernel % _Alignof(CpuKernel))
        return log_error(log, GPULINK_ERROR_NOT_FOUND, "the image has no code for the kernel '%s'", info->name);
    if (kernel->abi_version < CPU_OLDEST_ABI_VERSION || kernel->abi_version > CPU_ABI_VERSION)
        return log_error(log, GPULINK_ERROR_UNSUPPORTED,
                         "the kernel '%s' was compiled for version %u of the CPU device, and this is version %d; link "
                         "it again",
                         info->name, kernel->abi_version, CPU_ABI_VERSION);
    if (!has_known_bytecode(kernel))
        return log_error(log, GPULINK_ERROR_UNSUPPORTED,
                         "the kernel '%s' was compiled for another version of the interpreter; link it again",
                         info->name);
    TieredKernel *tiered = malloc(sizeof *tiered);
    if (!tiered)
        return log_out_of_memory(log);
    *tiered = (TieredKernel){kernel, &image->loaded, image->kernels};
    *result = (BackendKernel *)(image->kernels = tiered);
    return GPULINK_OK;
}

static void offer_promotion(BackendKernel *kernel, struct Program *program, size_t index, gpulink_log *log)
{
    promotion_offer((TieredKernel *)kernel, program, index, log);
}

static gpulink_status find_variable(BackendDevice *device, BackendImage *image, const char *name, gpulink_log *log,
                                    void **address)
{
    (void)device;
    *address = loader_export(&image->loaded, "", name, 0);
    return *address ? GPULINK_OK : log_error(log, GPULINK_ERROR_NOT_FOUND, "the image has no variable '%s'", name);
}

/* ---- Launches ---- */

static gpulink_status occupancy(BackendDevice *device, BackendKernel *kernel, uint32_t block_threads,
                                uint32_t shared_bytes, gpulink_log *log, uint32_t *blocks)
{
    (void)device, (void)kernel, (void)log;
    bool fits = block_threads <= CPU_MAX_BLOCK_THREADS && shared_bytes <= CPU_MAX_SHARED_BYTES;
    uint32_t warps = MAX(howmany(block_threads, CPU_WARP_LANES), 1);
    *blocks = fits ? MIN(PROCESSOR_BLOCKS, PROCESSOR_THREADS / CPU_WARP_LANES / warps) : 0;
    return GPULINK_OK;
}

static gpulink_status run(BackendDevice *device, const BackendLaunch *launch, BackendFault *fault)
{
    TieredKernel *tiered = (TieredKernel *)launch->kernel;
    const CpuKernel *kernel = promotion_best(tiered, launch->block);
    uint32_t parameter_bytes = launch->info->parameter_bytes;
    uint8_t room[parameter_bytes + PARAMETER_ALIGNMENT];
    void *parameters = (void *)align_up((uintptr_t)room, PARAMETER_ALIGNMENT);
    if (parameter_bytes)
        memcpy(parameters, launch->parameters, parameter_bytes);
    Grid grid = {.device = &device->cpu,
                 .kernel = tiered,
                 .info = launch->info,
                 .launch = {.runtime = &cpu_runtime,
                            .parameters = parameters,
                            .kernel = kernel,
                            .block_threads = launch->block[0] * launch->block[1] * launch->block[2],
                            .dynamic_shared_bytes = launch->shared_bytes,
                            .explicit_cluster = launch->has_cluster,
                            .processor_count = device->cpu.processors},
                 .parameter_bytes = parameter_bytes,
                 .shared_bytes = kernel->dynamic_shared_offset + launch->shared_bytes,
                 .cooperative = launch->cooperative,
                 .fault = fault,
                 .family = launch->family};
    memcpy(grid.launch.grid_size, launch->grid, sizeof launch->grid);
    memcpy(grid.launch.block_size, launch->block, sizeof launch->block);
    memcpy(grid.launch.cluster_size, launch->cluster, sizeof launch->cluster);
    return device->cpu.has_checked_code ? checker_run(device->cpu.checker, &grid, launch) : grid_run(&grid);
}

const Backend cpu_backend = {
    .kind = "cpu",
    .loads_managed_variables = true,
    .open = open_device,
    .close = close_device,
    .get_limit = get_limit,
    .set_limit = set_limit,
    .allocate = allocate,
    .release = release,
    .available = available,
    .clear = pages_clear,
    .note_copy = note_copy,
    .note_free = note_free,
    .load = load,
    .unload = unload,
    .kernel = find_kernel,
    .offer_promotion = offer_promotion,
    .variable = find_variable,
    .occupancy = occupancy,
    .run = run,
    .reaches = reaches,
};
