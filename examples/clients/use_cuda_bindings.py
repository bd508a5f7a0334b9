"""cuda-bindings: links two PTX files with cuLink*, and runs their kernel on a stream."""

import ctypes
from pathlib import Path
from typing import Any

import numpy as np
from cuda.bindings import driver


def checked(answer: tuple[Any, ...]) -> Any:
    result, *values = answer
    if result != driver.CUresult.CUDA_SUCCESS:
        raise RuntimeError(result)
    return values[0] if len(values) == 1 else values


checked(driver.cuInit(0))
checked(driver.cuCtxCreate(None, 0, checked(driver.cuDeviceGet(0))))

state = checked(driver.cuLinkCreate(0, [], []))
for name in ("saxpy.ptx", "axpy.ptx"):
    ptx = Path(__file__).with_name(name).read_bytes() + b"\0"
    kind = driver.CUjitInputType.CU_JIT_INPUT_PTX
    checked(driver.cuLinkAddData(state, kind, ptx, len(ptx), name.encode(), 0, [], []))
image, _ = checked(driver.cuLinkComplete(state))
module = checked(driver.cuModuleLoadData(image))
checked(driver.cuLinkDestroy(state))
saxpy = checked(driver.cuModuleGetFunction(module, b"saxpy"))

numbers = np.arange(1000, dtype=np.float32)
stream = checked(driver.cuStreamCreate(0))
x, y = (checked(driver.cuMemAllocAsync(numbers.nbytes, stream)) for _ in range(2))
for buffer in (x, y):
    checked(driver.cuMemcpyHtoDAsync(buffer, numbers, numbers.nbytes, stream))
arguments = (numbers.size, 2.0, x, y), (ctypes.c_uint32, ctypes.c_float, None, None)
checked(driver.cuLaunchKernel(saxpy, 8, 1, 1, 128, 1, 1, 0, stream, arguments, 0))
checked(driver.cuMemcpyDtoHAsync(numbers, y, numbers.nbytes, stream))
checked(driver.cuStreamSynchronize(stream))
print(f"sum {numbers.sum():.0f}")
