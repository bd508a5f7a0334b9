/* What the CUDA runtime adds to a launch and its wait: the same empty kernel through libcudart and through libcuda.
 * It makes the calls that nvcc generates for kernel<<<1, 1>>>(), so that it needs no toolkit. */
#include "cuda/runtime/driver_api.h"
#include "cuda/runtime/types.h"

#include <stdio.h>
#include <stdlib.h>
#include <time.h>

enum { SAMPLES = 1001, LAUNCHES = 100 };

/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */
void *__cudaRegisterFatBinary(const void *wrapper);
void __cudaRegisterFunction(void *binary, const void *host, const char *device, const char *name);
cudaError_t __cudaPushCallConfiguration(dim3 grid, dim3 block, size_t shared_bytes, CUstream stream);
cudaError_t __cudaPopCallConfiguration(dim3 *grid, dim3 *block, size_t *shared_bytes, CUstream *stream);
cudaError_t __cudaLaunchKernel(const void *kernel, dim3 grid, dim3 block, void **arguments, size_t shared_bytes,
                               CUstream stream);
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */
cudaError_t cudaDeviceSynchronize(void);
cudaError_t cudaGetFuncBySymbol(CUfunction *function, const void *host);
CUresult cuCtxSynchronize(void);

static const char ptx[] = ".version 8.0\n.target sm_80\n.address_size 64\n.visible .entry empty() { ret; }\n";
static CUfunction function;

static unsigned through_runtime(void)
{
    dim3 grid = {1, 1, 1}, block = {1, 1, 1};
    size_t shared_bytes;
    CUstream stream;
    return __cudaPushCallConfiguration(grid, block, 0, NULL) ||
           __cudaPopCallConfiguration(&grid, &block, &shared_bytes, &stream) ||
           __cudaLaunchKernel(ptx, grid, block, NULL, shared_bytes, stream) || cudaDeviceSynchronize();
}

static unsigned through_driver(void)
{
    return cuLaunchKernelEx(&(CUlaunchConfig){1, 1, 1, 1, 1, 1}, function, NULL, NULL) || cuCtxSynchronize();
}

static double microseconds(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec * 1e6 + (double)now.tv_nsec / 1e3;
}

static double sample(unsigned (*launch)(void))
{
    double start = microseconds();
    for (int i = 0; i < LAUNCHES; i++) {
        if (launch()) {
            fputs("a launch failed\n", stderr);
            exit(1);
        }
    }
    return (microseconds() - start) / LAUNCHES;
}

static int compare_times(const void *left, const void *right)
{
    double a = *(const double *)left, b = *(const double *)right;
    return (a > b) - (a < b);
}

static double median(double *times)
{
    qsort(times, SAMPLES, sizeof *times, compare_times);
    return times[SAMPLES / 2];
}

int main(void)
{
    static const struct {
        int magic, version;
        const void *code, *objects;
    } wrapper = {0x466243b1, 1, ptx};
    __cudaRegisterFunction(__cudaRegisterFatBinary(&wrapper), ptx, "empty", "empty");
    if (cudaGetFuncBySymbol(&function, ptx))
        return 1;
    /* They take turns, so that both meet the same load. */
    double runtime_times[SAMPLES], driver_times[SAMPLES];
    for (int i = 0; i < SAMPLES; i++) {
        runtime_times[i] = sample(through_runtime);
        driver_times[i] = sample(through_driver);
    }
    double runtime = median(runtime_times), driver = median(driver_times);
    printf("1 thread, through CUDA's APIs: the driver %.2f, the runtime %.2f, which adds %.2f\n", driver, runtime,
           runtime - driver);
    return 0;
}
