"""The libraries on top of the driver wait where NVIDIA's only queue work. That must spoil no capture."""

import pytest

# Like NVIDIA's under gpulink, it has generators only on the host.
CURAND = """
#include <stddef.h>
int curandCreateGenerator(void **generator, int type) { return 203; }
int curandCreateGeneratorHost(void **generator, int type) { return !(*generator = generator); }
int curandSetStream(void *generator, void *stream) { return 0; }
int curandGenerateUniform(void *generator, float *numbers, size_t count)
{
    static float next;
    for (size_t i = 0; i < count; i++)
        numbers[i] = ++next;
    return 0;
}
"""

PROGRAM = r"""
#include <stdio.h>
#include <string.h>
#define CALL(name, ...) ({ int name(); int status = name(__VA_ARGS__); if (status) printf(#name " %d, ", status); })
#define SIZE(number) ((size_t)(number))

int main(int count, char **arguments)
{
    void *capturing, *stream, *graph, *executable, *handle;
    float *on_device, numbers[2] = {7, 5}, two = 2;
    CALL(cudaMalloc, &on_device, sizeof numbers);
    CALL(cudaMemcpy, on_device, numbers, sizeof numbers, 1);
    CALL(cudaStreamCreateWithFlags, &capturing, 1);
    CALL(cudaStreamCreateWithFlags, &stream, 1);
    CALL(cudaStreamBeginCapture, capturing, 0);
    if (!strcmp(arguments[1], "cublas")) {
        CALL(cublasCreate_v2, &handle);
        CALL(cublasSetVector, 1, 4, &two, 1, on_device, 1);
        CALL(cublasSetStream_v2, handle, stream);
        CALL(cublasSscal_v2, handle, 2, &two, on_device, 1);
    } else if (!strcmp(arguments[1], "batch")) {
        struct { int order, rest[5]; } during_the_call = {2};
        CALL(cudaMemcpyBatchAsync, &on_device, &(void *){&two}, &(size_t){4}, SIZE(1), &during_the_call, &(size_t){0},
             SIZE(1), stream);
    } else {
        CALL(curandCreateGenerator, &handle, 100);
        CALL(curandSetStream, handle, strcmp(arguments[1], "curand") ? capturing : stream);
        CALL(curandGenerateUniform, handle, on_device, SIZE(2));
    }
    int mode = 0;
    CALL(cudaThreadExchangeStreamCaptureMode, &mode);
    CALL(cudaStreamEndCapture, capturing, &graph);
    CALL(cudaGraphInstantiate, &executable, graph, 0ULL);
    CALL(cudaGraphDestroy, graph);
    CALL(cudaGraphLaunch, executable, stream);
    CALL(cudaGraphLaunch, executable, stream);
    CALL(cudaStreamSynchronize, stream);
    CALL(cudaMemcpy, numbers, on_device, sizeof numbers, 2);
    printf("%g %g, mode %d", numbers[0], numbers[1], mode);
}
"""


@pytest.mark.parametrize(
    ("call", "numbers"), [("cublas", "4 10"), ("batch", "2 5"), ("curand", "1 2"), ("captured-curand", "3 4")]
)
def test_a_call_during_a_capture(gpulink, tools, build, tmp_path, call, numbers):
    tools("cc", "-shared", "-fPIC", tools.write("curand.c", CURAND), "-o", "libcurand.so.10")
    libraries = [
        tmp_path / "libcurand.so.10",
        *(build / f"lib/gpulink/lib{name}.so.13" for name in ("cudart", "cublas")),
    ]
    tools("cc", "-std=gnu11", tools.write("main.c", PROGRAM), *libraries, "-o", "main")
    assert gpulink("exec", "--", "./main", call).stdout == f"{numbers}, mode 0"
