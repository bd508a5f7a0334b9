"""The CUDA driver API through ctypes, for test_driver_*.py.

GPULINK_TEST_DRIVER says what they test: gpulink's library on the device "cpu" (the default), "hip" or "cuda"; or
"nvidia", which is NVIDIA's own driver on an H100, and shows that the expected values are that driver's."""

import ctypes
import functools
import os
import subprocess
import sys
from ctypes import byref, c_int, c_size_t, c_uint64, c_void_p

import pytest

TESTED = os.environ.get("GPULINK_TEST_DRIVER", "cpu")
ON_NVIDIA_GPU = TESTED in ("cuda", "nvidia")

INVALID_VALUE, OUT_OF_MEMORY, NOT_INITIALIZED, INVALID_DEVICE = 1, 2, 3, 101
INVALID_IMAGE, INVALID_CONTEXT, NO_BINARY, INVALID_PTX, NO_COMPILER, PTX_VERSION = 200, 201, 209, 218, 221, 222
FILE_NOT_FOUND, INVALID_HANDLE, NOT_FOUND, NOT_READY, NOT_SUPPORTED, UNKNOWN = 301, 400, 500, 600, 801, 999

HEADER = ".version 8.0\n.target sm_80\n.address_size 64\n"

# *out = *out * 10 + digit, so that a number records the order of launches.
APPEND = (
    HEADER
    + """.visible .global .u32 counter = 5;
.visible .entry k(.param .u64 out, .param .u32 digit) {
    .reg .u64 a;
    .reg .u32 old, d;
    ld.param.u64 a, [out];
    ld.param.u32 d, [digit];
    ld.u32 old, [a];
    mad.lo.u32 old, old, 10, d;
    st.u32 [a], old;
    ret;
}
.visible .entry count() { red.global.add.u32 [counter], 1; ret; }
"""
)
NON_BLOCKING, LEGACY, PER_THREAD = 1, 1, 2
HOST_FUNCTION = ctypes.CFUNCTYPE(None, c_void_p)

gpulink_only = pytest.mark.skipif(TESTED == "nvidia", reason="this is gpulink's own behaviour")


def differs(*, nvidia, gpulink):
    """A deliberate difference; docs/driver-api.md lists them."""
    return nvidia if TESTED == "nvidia" else gpulink


def library_path(build):
    return "libcuda.so.1" if TESTED == "nvidia" else str(build / "lib/gpulink/libcuda.so.1")


def as_argument(value):
    """Every integer fills a register, which suits parameters of any width."""
    return c_uint64(value % 2**64) if isinstance(value, int) else value


class Driver:
    """driver.cuX(...) asserts success; driver.result("cuX", ...) returns the result."""

    def __init__(self, path):
        self.library = ctypes.CDLL(path)

    def result(self, name, *arguments):
        return getattr(self.library, name)(*map(as_argument, arguments))

    def __getattr__(self, name):
        def call(*arguments):
            assert self.result(name, *arguments) == 0, name

        return call

    def get(self, name, *arguments, kind=c_uint64):
        """For a call whose first parameter is its output."""
        output = kind()
        getattr(self, name)(byref(output), *arguments)
        return output.value

    def get_last(self, name, *arguments, kind=c_uint64):
        output = kind()
        getattr(self, name)(*arguments, byref(output))
        return output.value

    def load(self, ptx):
        return self.get("cuModuleLoadData", ptx.encode() if isinstance(ptx, str) else ptx)

    def function(self, ptx, name="k"):
        return self.get("cuModuleGetFunction", self.load(ptx), name.encode())

    def words(self, *values):
        address = self.get("cuMemAlloc_v2", 4 * len(values))
        self.cuMemcpyHtoD_v2(address, (c_int * len(values))(*values), 4 * len(values))
        return address

    def read(self, address, count=1):
        values = (c_int * count)()
        self.cuMemcpyDtoH_v2(values, address, 4 * count)
        return list(values)

    def try_launch(self, function, *arguments, grid=(1, 1, 1), block=(1, 1, 1), shared=0, stream=None):
        return self.result("cuLaunchKernel", function, *grid, *block, shared, stream, pointers_to(arguments), None)

    def launch(self, *arguments, **options):
        assert self.try_launch(*arguments, **options) == 0


def pointers_to(arguments):
    values = [as_argument(argument) for argument in arguments]
    pointers = (c_void_p * len(values))(*map(ctypes.addressof, values))
    pointers.values = values
    return pointers


def structure(**fields):
    """structure(size=c_size_t(4), ...) is a C struct with those members."""
    members = [(name, type(value)) for name, value in fields.items()]
    return type("Structure", (ctypes.Structure,), {"_fields_": members})(*fields.values())


def copy_3d(source, destination, width, height=1, depth=1, source_shape=(0, 0), destination_shape=(0, 0)):
    """CUDA_MEMCPY3D between unified addresses; a shape is a pitch and a height."""
    unified = 4
    sides = [
        (0, 0, 0, 0, unified, 0, address, 0, 0, *shape)
        for address, shape in ((source, source_shape), (destination, destination_shape))
    ]
    return (c_size_t * 25)(*sides[0], *sides[1], width, height, depth)


@functools.cache
def start(path):
    driver = Driver(path)
    driver.cuInit(0)
    if TESTED == "cuda":  # or else each test would start the GPU anew
        driver.get("cuCtxCreate_v2", 0, 0)
        driver.cuCtxPopCurrent_v2(None)
    return driver


@pytest.fixture
def cuda(build, monkeypatch):
    """The driver, with a new context that is current."""
    monkeypatch.setenv("GPULINK_DEVICE", TESTED)
    driver = start(library_path(build))
    driver.context = driver.get("cuCtxCreate_v2", 0, 0)
    yield driver
    driver.result("cuCtxDestroy_v2", driver.context)
    while driver.result("cuCtxPopCurrent_v2", None) == 0:
        pass


def output_of(build, program):
    """Runs Python in a process of its own, in which `cuda` is the driver and `context` is current."""
    prologue = f"""from cuda_api import *
cuda = Driver({library_path(build)!r})
cuda.cuInit(0)
context = cuda.get("cuCtxCreate_v2", 0, 0)
"""
    settings = {**os.environ, "GPULINK_DEVICE": TESTED, "PYTHONPATH": os.pathsep.join(sys.path)}
    command = [sys.executable, "-c", prologue + program]
    return subprocess.run(command, capture_output=True, text=True, env=settings, timeout=120, check=True)
