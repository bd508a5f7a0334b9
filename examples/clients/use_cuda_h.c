/* A plain program of the CUDA driver API: links the PTX files that it is given, and runs their kernel saxpy. */
#include <cuda.h>
#include <stdio.h>
#include <stdlib.h>

enum { COUNT = 1000, BLOCK_THREADS = 128 };

static char link_errors[4096];

static void check(CUresult result)
{
    const char *text;
    if (result == CUDA_SUCCESS)
        return;
    cuGetErrorString(result, &text);
    fprintf(stderr, "%s\n%s\n", text, link_errors);
    exit(EXIT_FAILURE);
}

static CUmodule link_files(int count, char **paths)
{
    CUjit_option options[] = {CU_JIT_ERROR_LOG_BUFFER, CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES};
    void *values[] = {link_errors, (void *)sizeof link_errors};
    CUlinkState state;
    CUmodule module;
    void *image;
    size_t size;
    check(cuLinkCreate(2, options, values, &state));
    for (int i = 0; i < count; i++)
        check(cuLinkAddFile(state, CU_JIT_INPUT_PTX, paths[i], 0, NULL, NULL));
    check(cuLinkComplete(state, &image, &size));
    check(cuModuleLoadData(&module, image));
    check(cuLinkDestroy(state));
    return module;
}

int main(int argc, char **argv)
{
    CUdevice device;
    CUcontext context;
    CUfunction saxpy;
    check(cuInit(0));
    check(cuDeviceGet(&device, 0));
    check(cuDevicePrimaryCtxRetain(&context, device));
    check(cuCtxSetCurrent(context));
    check(cuModuleGetFunction(&saxpy, link_files(argc - 1, argv + 1), "saxpy"));

    unsigned count = COUNT;
    float a = 2, numbers[COUNT];
    CUdeviceptr x, y;
    for (int i = 0; i < COUNT; i++)
        numbers[i] = (float)i;
    check(cuMemAlloc(&x, sizeof numbers));
    check(cuMemAlloc(&y, sizeof numbers));
    check(cuMemcpyHtoD(x, numbers, sizeof numbers));
    check(cuMemcpyDtoD(y, x, sizeof numbers));
    void *arguments[] = {&count, &a, &x, &y};
    unsigned blocks = (COUNT + BLOCK_THREADS - 1) / BLOCK_THREADS;
    check(cuLaunchKernel(saxpy, blocks, 1, 1, BLOCK_THREADS, 1, 1, 0, NULL, arguments, NULL));
    check(cuMemcpyDtoH(numbers, y, sizeof numbers));
    check(cuDevicePrimaryCtxRelease(device));

    double sum = 0;
    for (int i = 0; i < COUNT; i++)
        sum += numbers[i];
    printf("sum %.0f\n", sum);
    return EXIT_SUCCESS;
}
