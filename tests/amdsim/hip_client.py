"""A plain HIP program over the interpreter, for its own tests and for the AMD benchmark."""

import ctypes
import os
import shutil
import subprocess
from array import array
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from toolchains import LLVM

CLANG = LLVM / "clang"
LANES = {"gfx1030": 32, "gfx1100": 32, "gfx1200": 32, "gfx90a": 64, "gfx942": 64}
COPY_ANY_DIRECTION = 4


class HipError(Exception):
    """Its argument is HIP's name for the error."""


def compile_hip(source: Path, arch: str, output: Path, *flags: str) -> bytes:
    """Compiles HIP C with clang, which needs no ROCm for this, and returns the code object."""
    hip = ["-x", "hip", "--offload-device-only", "--no-gpu-bundle-output", "-nogpuinc", "-nogpulib"]
    subprocess.run([CLANG, *hip, f"--offload-arch={arch}", "-O3", *flags, source, "-o", output], check=True)
    return output.read_bytes()


class Interpreter:
    """One GPU. A loaded library plays only one, so each has its own copy of the file, in `folder`."""

    def __init__(self, library: Path, arch: str, folder: Path) -> None:
        self.arch = arch
        self.lanes = LANES[arch]
        self.library = ctypes.CDLL(str(shutil.copy(library, folder / f"lib{arch}.so")))
        self.library.hipGetErrorName.restype = ctypes.c_char_p
        self.library.amdsimInstructionsExecuted.restype = ctypes.c_uint64
        os.environ["AMDSIM_ARCH"] = arch
        self.call("hipSetDevice", 0)
        del os.environ["AMDSIM_ARCH"]

    def call(self, name: str, *arguments: Any) -> None:
        if error := getattr(self.library, name)(*arguments):
            raise HipError(self.library.hipGetErrorName(error).decode())

    def load(self, image: bytes) -> ctypes.c_void_p:
        module = ctypes.c_void_p()
        self.call("hipModuleLoadData", ctypes.byref(module), image)
        return module

    def run(
        self,
        module: ctypes.c_void_p,
        kernel: str,
        grid: Sequence[int],
        block: Sequence[int],
        *arguments: "array[Any] | int | float",
        shared: int = 0,
    ) -> int:
        """Arrays are copied to the device and back; numbers have 32 bits. Returns the instructions executed."""
        function = ctypes.c_void_p()
        self.call("hipModuleGetFunction", ctypes.byref(function), module, kernel.encode())
        values: list[Any] = []
        buffers = []
        for argument in arguments:
            if isinstance(argument, array):
                host, device = ctypes.c_void_p(argument.buffer_info()[0]), ctypes.c_void_p()
                size = ctypes.c_size_t(len(argument) * argument.itemsize)
                self.call("hipMalloc", ctypes.byref(device), size)
                self.call("hipMemcpy", device, host, size, COPY_ANY_DIRECTION)
                buffers.append((host, device, size))
                values.append(device)
            else:
                values.append(ctypes.c_float(argument) if isinstance(argument, float) else ctypes.c_int(argument))
        pointers = (ctypes.c_void_p * len(values))(*map(ctypes.addressof, values))
        shape = [*(*grid, 1, 1)[:3], *(*block, 1, 1)[:3]]
        before = self.library.amdsimInstructionsExecuted()
        try:
            self.call("hipModuleLaunchKernel", function, *shape, shared, None, pointers, None)
            self.call("hipDeviceSynchronize")
        finally:
            for host, device, size in buffers:
                self.call("hipMemcpy", host, device, size, COPY_ANY_DIRECTION)
                self.call("hipFree", device)
        return int(self.library.amdsimInstructionsExecuted() - before)
