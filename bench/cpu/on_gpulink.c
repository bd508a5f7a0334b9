/* Runs a workload on gpulink's CPU device, in one tier from the first launch. */
#include "bench.h"

#include <gpulink/device.h>
#include <stdio.h>
#include <stdlib.h>

struct GpulinkRun {
    gpulink_log *log;
    gpulink_device *device;
    gpulink_kernel *kernels[2]; /* for each tier */
    gpulink_launch launch;
    void *values[MAX_ARGUMENTS];
};

static void check(const GpulinkRun *run, gpulink_status status)
{
    if (status != GPULINK_OK)
        fail("%s%s", gpulink_log_text(run->log), gpulink_status_text(status));
}

static void load(GpulinkRun *run, const Workload *workload, Tier tier)
{
    char file[256];
    snprintf(file, sizeof file, "%s.ptx", workload->file);
    const char *options[] = {tier == TIER_SIMD ? "cpu_path=simd" : "cpu_path=threads", NULL};
    gpulink_module *module;
    check(run, gpulink_module_load(run->device, &(gpulink_input){.name = file}, 1, options, run->log, &module));
    check(run, gpulink_module_kernel(module, workload->name, run->log, &run->kernels[tier]));
}

/* The two pointers that Triton adds to a kernel's arguments stay NULL. */
GpulinkRun *on_gpulink_start(Workload *workload)
{
    GpulinkRun *run = allocate_or_fail(sizeof *run);
    *run = (GpulinkRun){gpulink_log_create()};
    check(run, gpulink_device_open("cpu", NULL, run->log, &run->device));
    load(run, workload, TIER_SIMD);
    if (workload->is_portable)
        load(run, workload, TIER_INTERPRETER);
    for (int i = 0; i < MAX_ARGUMENTS; i++) {
        Argument *argument = &workload->arguments[i];
        run->values[i] = argument->content == CONTENT_SCALAR ? (void *)&argument->scalar : (void *)&argument->buffer;
        if (argument->bytes)
            check(run, gpulink_memory_allocate(run->device, GPULINK_MEMORY_MANAGED, argument->bytes, run->log,
                                               &argument->buffer));
    }
    run->launch = (gpulink_launch){.grid = {workload->grid[0], workload->grid[1]},
                                   .block = {workload->block[0], workload->block[1]},
                                   .shared_bytes = workload->shared_bytes,
                                   .arguments = run->values};
    return run;
}

void on_gpulink_launch(GpulinkRun *run, Tier tier)
{
    check(run, gpulink_kernel_launch(run->kernels[tier], &run->launch, run->log));
    check(run, gpulink_device_wait(run->device, run->log));
}

void on_gpulink_stop(GpulinkRun *run)
{
    gpulink_device_free(run->device);
    gpulink_log_free(run->log);
    free(run);
}
