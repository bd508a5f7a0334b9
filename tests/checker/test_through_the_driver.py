"""What only a whole program shows: the order of launches, the life of memory, and the exit status."""

import os
import subprocess
import sys

import pytest
from kernels import source_of

START = f"""
from cuda_api import *
cuda = Driver("libcuda.so.1")
cuda.cuInit(0)
cuda.get("cuCtxCreate_v2", 0, 0)
add = cuda.function({source_of("ld.global.u32 %x, [%mine]; add.u32 %x, %x, 1; st.global.u32 [%mine], %x;")!r}, "k")
data = cuda.get("cuMemAlloc_v2", 128)
first, second = cuda.get("cuStreamCreate", NON_BLOCKING), cuda.get("cuStreamCreate", NON_BLOCKING)
def launch(stream):
    arguments = (c_void_p * 1)(ctypes.addressof(pointer := c_void_p(data)))
    cuda.cuLaunchKernel(add, 1, 1, 1, 32, 1, 1, 0, stream, arguments, None)
def fill(words):
    cuda.cuMemsetD32_v2(data, 0, words)
    cuda.cuCtxSynchronize()
"""


@pytest.fixture
def program(build):
    def run(text):
        command = [build / "bin/gpulink", "exec", "--check", "--", sys.executable, "-c", START + text]
        settings = {**os.environ, "PYTHONPATH": os.pathsep.join(sys.path)}
        return subprocess.run(command, env=settings, capture_output=True, text=True, timeout=120, check=False)

    return run


ORDERS = {
    "an event": "event = cuda.get('cuEventCreate', 0); cuda.cuEventRecord(event, first); "
    "cuda.cuStreamWaitEvent(second, event, 0)",
    "the host": "cuda.cuStreamSynchronize(first)",
}


@pytest.mark.parametrize("order", ORDERS)
def test_ordered_launches_do_not_race(program, order):
    result = program(f"fill(32); launch(first); {ORDERS[order]}; launch(second); cuda.cuCtxSynchronize()")
    assert (result.returncode, result.stderr) == (0, "")


def test_launches_in_two_streams_race_even_if_one_was_long_over(program):
    result = program(
        "import time; fill(32); launch(first); time.sleep(0.2); launch(second); cuda.cuCtxSynchronize(); print('end')"
    )
    assert (result.returncode, result.stdout) == (1, "end\n")
    assert "the two launches are in different streams" in result.stderr


def test_memory_that_was_filled_in_part_is_uninitialised_in_the_rest(program):
    result = program("fill(31); launch(first); launch(first); cuda.cuCtxSynchronize()")
    assert result.returncode == 1 and result.stderr.count("error: uninitialized") == 1
    assert "offset 124 of the allocation of 128 bytes" in result.stderr


def test_freed_memory_is_not_handed_out_again_at_once(program):
    result = program("cuda.cuMemFree_v2(data); cuda.get('cuMemAlloc_v2', 128); launch(first); cuda.cuCtxSynchronize()")
    assert result.returncode == 1 and "offset 0 in a freed allocation of 128 bytes" in result.stderr


def test_the_host_cannot_touch_device_memory(program):
    with open("/proc/cpuinfo") as facts:
        if "ospke" not in facts.read():
            pytest.skip("this processor has no ospke")
    result = program("fill(32); ctypes.string_at(data, 4)")
    assert result.returncode < 0 and "host code touched device memory" in result.stderr
