"""What only a whole program shows: the order of launches, the life of memory, and the exit status."""

import os
import subprocess
import sys

import pytest
from kernels import source_of, with_optional_lines, without_optional_lines

START = f"""
from cuda_api import *
cuda = Driver("libcuda.so.1")
cuda.cuInit(0)
cuda.get("cuCtxCreate_v2", 0, 0)
add = cuda.function({source_of("ld.global.u32 %x, [%mine]; add.u32 %x, %x, 1; st.global.u32 [%mine], %x;")!r}, "k")
load = cuda.function({source_of("ld.global.u32 %x, [%mine];")!r}, "k")
data = cuda.get("cuMemAlloc_v2", 128)
first, second = cuda.get("cuStreamCreate", NON_BLOCKING), cuda.get("cuStreamCreate", NON_BLOCKING)
other = cuda.get("cuMemAlloc_v2", 256)
def launch(stream, kernel=add, threads=32):
    arguments = (c_void_p * 1)(ctypes.addressof(pointer := c_void_p(data)))
    cuda.cuLaunchKernel(kernel, 1, 1, 1, threads, 1, 1, 0, stream, arguments, None)
def follow(later, earlier):
    cuda.cuEventRecord(event := cuda.get("cuEventCreate", 0), earlier)
    cuda.cuStreamWaitEvent(later, event, 0)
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
    "an event": "follow(second, first)",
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


CAPTURE = "cuda.cuStreamBeginCapture_v2(first, 0); follow(second, first)"
REPLAY = """follow(first, second); cuda.cuStreamEndCapture(first, ctypes.byref(graph := c_void_p()))
cuda.cuGraphLaunch(cuda.get("cuGraphInstantiateWithFlags", graph, 0), first)"""

# What is said once the part in «…» is taken away, and the program.
BETWEEN_STREAMS = {
    "a copy from it is in another stream": "launch(first); «follow(second, first);» "
    "cuda.cuMemcpyDtoDAsync_v2(other, data + 124, 4, second)",
    "a copy to it is in another stream": "cuda.cuMemsetD32Async(other, 0, 1, second); "
    "cuda.cuMemcpyDtoDAsync_v2(data + 64, other, 4, second); time.sleep(0.05); launch(first, load, 17 «- 1»)",
    "a memset of it is in another stream": "launch(first, load, 9 «- 1»); time.sleep(0.05); "
    "cuda.cuMemsetD2D32Async(data + 32, 64, 0, 2, 2, second)",
    "its free is in another stream": "launch(first, load); «follow(second, first);» cuda.cuMemFreeAsync(data, second)",
    "offset 0 in a freed allocation": "«launch(first);» cuda.cuMemFreeAsync(data, first); «0 and» launch(first)",
    "in different streams": "launch(first, load); time.sleep(0.05); launch(second, load); «follow(second, first);» "
    "launch(second)",
    "branches of a graph": f"{CAPTURE}; launch(first); «follow(second, first);» launch(second); {REPLAY}",
    "offset 72 of the allocation of 128 bytes": "cuda.cuMemsetD8_v2(other + 5, 0, 68 «+ 1»); "
    "cuda.cuMemcpyDtoD_v2(data + 4, other + 5, 72); launch(None)",
}


@pytest.mark.parametrize("words", BETWEEN_STREAMS)
def test_what_streams_do_between_kernels_is_followed(program, words):
    text = f"import time; fill(32); {BETWEEN_STREAMS[words]}; cuda.cuCtxSynchronize()"
    clean, faulty = program(with_optional_lines(text)), program(without_optional_lines(text))
    assert (clean.returncode, clean.stderr) == (0, "")
    assert faulty.returncode == 1 and words in faulty.stderr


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
