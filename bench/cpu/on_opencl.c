/* Runs a workload's source on the OpenCL runtime that OCL_ICD_VENDORS names, in the workload's own buffers. */
#include "bench.h"

#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>
#include <stdio.h>
#include <stdlib.h>

struct OpenclRun {
    cl_context context;
    cl_command_queue queue;
    cl_program program;
    cl_kernel kernel;
    cl_mem buffers[MAX_ARGUMENTS];
    size_t global[2], local[2];
};

static void check(cl_int status, const char *what)
{
    if (status != CL_SUCCESS)
        fail("OpenCL could not %s: error %d", what, status);
}

static void load(OpenclRun *run, const Workload *workload)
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
    char source[256];
    snprintf(source, sizeof source, "#include \"%s.cu\"\n", workload->file);
    run->program = clCreateProgramWithSource(run->context, 1, (const char *[]){source}, NULL, &status);
    check(status, "take the source");
    check(clBuildProgram(run->program, 1, &device, "-I .", NULL, NULL), "compile");
    run->kernel = clCreateKernel(run->program, workload->name, &status);
    check(status, "find the kernel");
}

static void pass_argument(OpenclRun *run, const Argument *argument, cl_uint index)
{
    if (!argument->bytes) {
        check(clSetKernelArg(run->kernel, index, sizeof argument->scalar, &argument->scalar), "take a scalar");
        return;
    }
    cl_int status;
    run->buffers[index] = clCreateBuffer(run->context, CL_MEM_USE_HOST_PTR, argument->bytes, argument->buffer, &status);
    check(status, "create a buffer");
    check(clSetKernelArg(run->kernel, index, sizeof(cl_mem), (const void *)&run->buffers[index]), "take a buffer");
}

OpenclRun *on_opencl_start(const Workload *workload)
{
    if (!getenv("OCL_ICD_VENDORS"))
        return NULL;
    OpenclRun *run = allocate_or_fail(sizeof *run);
    *run = (OpenclRun){0};
    load(run, workload);
    for (cl_uint i = 0; i < MAX_ARGUMENTS && workload->arguments[i].content != CONTENT_NONE; i++)
        pass_argument(run, &workload->arguments[i], i);
    for (int axis = 0; axis < 2; axis++) {
        run->local[axis] = workload->block[axis];
        run->global[axis] = run->local[axis] * workload->grid[axis];
    }
    return run;
}

void on_opencl_launch(OpenclRun *run)
{
    check(clEnqueueNDRangeKernel(run->queue, run->kernel, 2, NULL, run->global, run->local, 0, NULL, NULL), "launch");
    check(clFinish(run->queue), "finish");
}

void on_opencl_stop(OpenclRun *run)
{
    for (int i = 0; i < MAX_ARGUMENTS; i++)
        if (run->buffers[i])
            clReleaseMemObject(run->buffers[i]);
    clReleaseKernel(run->kernel);
    clReleaseProgram(run->program);
    clReleaseCommandQueue(run->queue);
    clReleaseContext(run->context);
    free(run);
}
