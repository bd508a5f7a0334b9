"""Triton: a half-precision matrix product on tensor-core instructions.

Triton's default driver asks PyTorch for the device and the stream, and PyTorch needs the CUDA runtime. So this program
asks cuda-core instead, and keeps its matrices in pinned memory. It runs on NVIDIA's driver as it is."""

from typing import Any

import numpy as np
import triton
import triton.language as tl
from cuda.core import Device, LegacyPinnedMemoryResource
from triton.backends.nvidia.driver import CudaDriver, CudaLauncher, CudaUtils

device = Device()
device.set_current()


class DriverWithoutTorch(CudaDriver):  # type: ignore[misc]
    def __init__(self) -> None:
        self.utils, self.launcher_cls = CudaUtils(), CudaLauncher
        self.get_current_device = lambda: device.device_id
        self.get_current_stream = lambda _: 0
        self.get_device_capability = lambda _: device.compute_capability


class Matrix:
    """What Triton needs of a tensor."""

    def __init__(self, values: Any) -> None:
        self.buffer = LegacyPinnedMemoryResource().allocate(values.nbytes)
        self.values = np.from_dlpack(self.buffer).view(values.dtype).reshape(values.shape)
        self.values[...] = values
        self.dtype = values.dtype

    def data_ptr(self) -> int:
        return int(self.buffer.handle)


@triton.jit  # type: ignore[misc]
def matmul(a: tl.tensor, b: tl.tensor, c: tl.tensor, columns: tl.tensor, depth: tl.tensor, tile: tl.constexpr) -> None:
    row = tl.program_id(0) * tile + tl.arange(0, tile)[:, None]
    column = tl.program_id(1) * tile + tl.arange(0, tile)[None, :]
    total = tl.zeros((tile, tile), tl.float32)
    for start in range(0, depth, tile):
        k = start + tl.arange(0, tile)
        total += tl.dot(tl.load(a + row * depth + k[None, :]), tl.load(b + k[:, None] * columns + column))
    tl.store(c + row * columns + column, total)


triton.runtime.driver.set_active(DriverWithoutTorch())
ROWS, COLUMNS, DEPTH, TILE = 128, 96, 160, 32
random = np.random.default_rng(0)
left = Matrix(random.integers(-8, 8, (ROWS, DEPTH)).astype(np.float16))
right = Matrix(random.integers(-8, 8, (DEPTH, COLUMNS)).astype(np.float16))
product = Matrix(np.zeros((ROWS, COLUMNS), np.float32))
compiled = matmul[ROWS // TILE, COLUMNS // TILE](left, right, product, COLUMNS, DEPTH, TILE)
device.default_stream.sync()

error = np.abs(product.values - left.values.astype(np.float32) @ right.values.astype(np.float32)).max()
print(f"largest error {error}, tensor cores {'mma' in compiled.asm['ptx']}")
