"""What differs between the two runtimes, what a missing call says, and cuRAND's generators. None needs a toolkit."""

import pytest

PROGRAM = r"""
#include <stddef.h>
#include <stdio.h>

typedef struct { unsigned x, y, z; } dim3;
void *__cudaRegisterFatBinary(const void *);
void __cudaRegisterFunction(void *, const void *, const char *, const char *);
int cudaRuntimeGetVersion(int *), cudaGetDeviceProperties(void *, int), cudaGraphicsMapResources(void);
int cudaLaunchKernel(const void *, dim3, dim3, void **, size_t, void *), cudaGetLastError(void);

static const char ptx[] = ".version 8.0\n.target sm_80\n.address_size 64\n.visible .entry empty() { ret; }";
static const struct { int magic, version; const void *code, *objects; } wrapper = {0x466243b1, 1, ptx};

int main(void)
{
    int version, properties[300];
    dim3 one = {1, 1, 1}, none = {0, 1, 1};
    __cudaRegisterFunction(__cudaRegisterFatBinary(&wrapper), ptx, "empty", "empty");
    if (cudaRuntimeGetVersion(&version) || cudaGetDeviceProperties(properties, 0) ||
        cudaLaunchKernel(ptx, one, one, NULL, 0, NULL))
        return 1;
    cudaGraphicsMapResources();
    int last = cudaGetLastError();
    printf("%d %d %d %d\n", version, properties[PROCESSORS / 4], cudaLaunchKernel(ptx, none, one, NULL, 0, NULL), last);
}
"""


# The offset is that of cudaDeviceProp's multiProcessorCount.
@pytest.mark.parametrize(("release", "offset", "printed"), [(12, 388, "12090 3 9 801"), (13, 384, "13000 3 1 801")])
def test_each_release(gpulink, tools, build, release, offset, printed):
    runtime = build / f"lib/gpulink/libcudart.so.{release}"
    tools("cc", f"-DPROCESSORS={offset}", tools.write("main.c", PROGRAM), runtime, "-o", "main")
    result = gpulink("exec", "--", "./main", env={"GPULINK_THREADS": "3"})
    assert result.stdout.strip() == printed
    assert "cudaGraphicsMapResources = cudaErrorNotSupported" in result.stderr


# Like NVIDIA's under gpulink, it has generators only on the host.
CURAND = """
#include <stddef.h>
int curandCreateGenerator(void **generator, int type) { return 203; }
int curandCreateGeneratorHost(void **generator, int type) { return !(*generator = generator); }
int curandGenerateNormal(void *generator, float *numbers, size_t count, float mean, float spread)
{
    for (size_t i = 0; i < count; i++)
        numbers[i] = mean + i * spread;
    return 0;
}
"""

CURAND_USER = r"""
#include <stddef.h>
#include <stdio.h>
int curandCreateGenerator(void **, int), curandGenerateNormal(void *, float *, size_t, float, float);
int cudaMalloc(float **, size_t), cudaMemcpy(void *, void *, size_t, int);

int main(void)
{
    void *generator;
    float *on_device, numbers[2];
    if (cudaMalloc(&on_device, 8) || curandCreateGenerator(&generator, 100) ||
        curandGenerateNormal(generator, on_device, 2, 5, 0.5F) || cudaMemcpy(numbers, on_device, 8, 2))
        return 1;
    printf("%g %g %d\n", numbers[0], numbers[1], curandGenerateNormal(generator, on_device, 1000, 0, 1));
}
"""


def test_curands_numbers_reach_the_device_and_stay_in_bounds(gpulink, tools, build, tmp_path):
    tools("cc", "-shared", "-fPIC", tools.write("curand.c", CURAND), "-o", "libcurand.so.10")
    libraries = [tmp_path / "libcurand.so.10", build / "lib/gpulink/libcudart.so.13"]
    tools("cc", tools.write("main.c", CURAND_USER), *libraries, "-o", "main")
    assert gpulink("exec", "--", "./main").stdout == "5 5.5 201\n"
