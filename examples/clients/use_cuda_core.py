"""cuda-core: compiles two CUDA C++ sources with Program, joins them with Linker, and runs the kernel."""

import numpy as np
from cuda.core import (
    Device,
    LaunchConfig,
    LegacyPinnedMemoryResource,
    Linker,
    LinkerOptions,
    Program,
    ProgramOptions,
    launch,
)

KERNEL = """
extern __device__ int square(int x);

extern "C" __global__ void squares(int *out, int count) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < count)
        out[i] = square(i);
}
"""
LIBRARY = "__device__ int square(int x) { return x * x; }"
COUNT = 100

device = Device()
device.set_current()
stream = device.create_stream()

arch = f"sm_{device.arch}"
options = ProgramOptions(arch=arch, relocatable_device_code=True)
objects = [Program(source, "c++", options).compile("ptx") for source in (KERNEL, LIBRARY)]
kernel = Linker(*objects, options=LinkerOptions(arch=arch)).link("cubin").get_kernel("squares")

on_device = device.allocate(4 * COUNT, stream=stream)
on_host = LegacyPinnedMemoryResource().allocate(4 * COUNT)
launch(stream, LaunchConfig(grid=2, block=64), kernel, on_device, np.int32(COUNT))
on_device.copy_to(on_host, stream=stream)
stream.sync()
print(f"sum {np.from_dlpack(on_host).view(np.int32).sum()}")
