/* Runs a workload on gpulink's CPU device, with as many threads as GPULINK_THREADS says. */
#include "bench.h"

#include <gpulink/device.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

typedef struct Run {
    gpulink_log *log;
    gpulink_device *device;
    gpulink_kernel *kernel;
    gpulink_launch launch;
    void *buffers[MAX_ARGUMENTS]; /* NULL for the two pointers that Triton adds */
    void *values[MAX_ARGUMENTS];
} Run;

static void check(const Run *run, gpulink_status status)
{
    if (status != GPULINK_OK)
        fail("%s%s", gpulink_log_text(run->log), gpulink_status_text(status));
}

static void launch(void *context)
{
    Run *run = context;
    check(run, gpulink_kernel_launch(run->kernel, &run->launch, run->log));
    check(run, gpulink_device_wait(run->device, run->log));
}

static void load(Run *run, const Workload *workload, const char *cpu_path)
{
    char file[256], option[32];
    snprintf(file, sizeof file, "%s/%s.ptx", workload->folder, workload->name);
    snprintf(option, sizeof option, "cpu_path=%s", cpu_path ? cpu_path : "");
    const char *options[] = {cpu_path ? option : NULL, NULL};
    gpulink_module *module;
    check(run, gpulink_device_open("cpu", NULL, run->log, &run->device));
    check(run, gpulink_module_load(run->device, &(gpulink_input){.name = file}, 1, options, run->log, &module));
    check(run, gpulink_module_kernel(module, workload->name, run->log, &run->kernel));
}

/* Makes the first launch, and checks it. */
static void start(Run *run, Workload *workload, const char *cpu_path)
{
    *run = (Run){gpulink_log_create()};
    load(run, workload, cpu_path);
    for (int i = 0; i < MAX_ARGUMENTS; i++) {
        Argument *argument = &workload->arguments[i];
        run->values[i] = argument->content == CONTENT_SCALAR ? (void *)&argument->scalar : (void *)&run->buffers[i];
        if (!argument->bytes)
            continue;
        check(run, gpulink_memory_allocate(run->device, GPULINK_MEMORY_MANAGED, argument->bytes, run->log,
                                           &run->buffers[i]));
        memcpy(run->buffers[i], argument->before, argument->bytes);
    }
    run->launch = (gpulink_launch){.grid = {workload->grid[0], workload->grid[1]},
                                   .block = {workload->block[0], workload->block[1]},
                                   .shared_bytes = workload->shared_bytes,
                                   .arguments = run->values};
    launch(run);
    for (int i = 0; i < MAX_ARGUMENTS; i++)
        if (run->buffers[i])
            memcpy(workload->arguments[i].after, run->buffers[i], workload->arguments[i].bytes);
    if (!workload->is_right(workload))
        fail("%s: gpulink's result is wrong", workload->name);
}

static void finish(const Run *run)
{
    gpulink_device_free(run->device);
    gpulink_log_free(run->log);
}

double run_on_gpulink(Workload *workload, const char *cpu_path)
{
    Run run;
    start(&run, workload, cpu_path);
    double milliseconds = best_milliseconds(launch, &run);
    finish(&run);
    return milliseconds;
}

double run_saxpy_beside_c(Workload *workload, int threads, double *c_milliseconds)
{
    Run run;
    start(&run, workload, NULL);
    double milliseconds = *c_milliseconds = INFINITY;
    for (int turn = 0; turn < 3; turn++) {
        milliseconds = fmin(milliseconds, best_milliseconds(launch, &run));
        *c_milliseconds =
            fmin(*c_milliseconds, machine_saxpy_milliseconds(threads, run.buffers[0], run.buffers[1], workload->size));
    }
    finish(&run);
    return milliseconds;
}
