/* Runs a workload's source on PoCL, with as many threads as POCL_CPU_MAX_CU_COUNT says. */
#include "bench.h"

#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>
#include <stdio.h>
#include <string.h>

typedef struct Run {
    cl_context context;
    cl_command_queue queue;
    cl_program program;
    cl_kernel kernel;
    size_t global[2], local[2];
} Run;

static void check(cl_int status, const char *what)
{
    if (status != CL_SUCCESS)
        fail("PoCL could not %s: error %d", what, status);
}

static void launch(void *context)
{
    const Run *run = context;
    check(clEnqueueNDRangeKernel(run->queue, run->kernel, 2, NULL, run->global, run->local, 0, NULL, NULL), "launch");
    check(clFinish(run->queue), "finish");
}

static void load(Run *run, const Workload *workload)
{
    cl_platform_id platform;
    cl_device_id device;
    cl_int status;
    check(clGetPlatformIDs(1, &platform, NULL), "be found");
    check(clGetDeviceIDs(platform, CL_DEVICE_TYPE_CPU, 1, &device, NULL), "find the CPU");
    run->context = clCreateContext(NULL, 1, &device, NULL, NULL, &status);
    check(status, "create a context");
    run->queue = clCreateCommandQueue(run->context, device, 0, &status);
    check(status, "create a queue");
    char source[256], options[256];
    snprintf(source, sizeof source, "#include \"%s.cu\"\n", workload->name);
    snprintf(options, sizeof options, "-I %s", workload->folder);
    run->program = clCreateProgramWithSource(run->context, 1, (const char *[]){source}, NULL, &status);
    check(status, "take the source");
    check(clBuildProgram(run->program, 1, &device, options, NULL, NULL), "compile");
    run->kernel = clCreateKernel(run->program, workload->name, &status);
    check(status, "find the kernel");
}

static cl_mem pass_argument(const Run *run, const Argument *argument, cl_uint index)
{
    if (!argument->bytes) {
        check(clSetKernelArg(run->kernel, index, sizeof argument->scalar, &argument->scalar), "take a scalar");
        return NULL;
    }
    cl_int status;
    memcpy(argument->after, argument->before, argument->bytes);
    cl_mem buffer = clCreateBuffer(run->context, CL_MEM_USE_HOST_PTR, argument->bytes, argument->after, &status);
    check(status, "create a buffer");
    check(clSetKernelArg(run->kernel, index, sizeof(cl_mem), (const void *)&buffer), "take a buffer");
    return buffer;
}

double run_on_pocl(Workload *workload)
{
    Run run = {0};
    load(&run, workload);
    cl_mem buffers[MAX_ARGUMENTS] = {0};
    for (cl_uint i = 0; i < MAX_ARGUMENTS && workload->arguments[i].content != CONTENT_NONE; i++)
        buffers[i] = pass_argument(&run, &workload->arguments[i], i);
    for (int axis = 0; axis < 2; axis++) {
        run.local[axis] = workload->block[axis];
        run.global[axis] = run.local[axis] * workload->grid[axis];
    }
    launch(&run);
    if (!workload->is_right(workload)) /* on the CPU, PoCL works in the host's memory itself */
        fail("%s: PoCL's result is wrong", workload->name);
    double milliseconds = best_milliseconds(launch, &run);
    for (int i = 0; i < MAX_ARGUMENTS; i++)
        if (buffers[i])
            clReleaseMemObject(buffers[i]);
    clReleaseKernel(run.kernel);
    clReleaseProgram(run.program);
    clReleaseCommandQueue(run.queue);
    clReleaseContext(run.context);
    return milliseconds;
}
