"""A kernel that never ends is stopped by a timeout or a signal, and tools see wide code by its name."""

import os
import re
import signal
import subprocess
import sys
from pathlib import Path

import pytest

# Warp 0 goes round for ever, or `turns` times if that is not 0. The others wait for it.
ENDLESS = """.version 8.0
.target sm_80
.address_size 64
.visible .entry endless(.param .u64 out, .param .u32 turns)
{
    .reg .b32 %t, %n;
    .reg .b64 %at;
    .reg .pred %p;
    mov.u32 %t, %tid.x;
    ld.param.u64 %at, [out];
    ld.param.u32 %n, [turns];
    setp.ge.u32 %p, %t, 32;
    @%p bra MEET;
AGAIN:
    st.volatile.global.u32 [%at], %t;
    setp.eq.u32 %p, %n, 0;
    @%p bra AGAIN;
MEET:
    bar.sync 0;
}
"""

# It prints a line once the kernel runs, and how the wait ended. Then it shows that the device can go on.
WAITING_PROGRAM = """
import ctypes, signal, sys, threading, time
from ctypes import byref, c_size_t, c_uint32, c_uint64, c_void_p

cuda = ctypes.CDLL(sys.argv[1])
context, module, kernel, cell = c_void_p(), c_void_p(), c_void_p(), c_uint64()
assert cuda.cuInit(0) == 0 and cuda.cuCtxCreate_v2(byref(context), 0, 0) == 0
assert cuda.cuModuleLoad(byref(module), b"endless.ptx") == 0
assert cuda.cuModuleGetFunction(byref(kernel), module, b"endless") == 0
assert cuda.cuMemAllocManaged(byref(cell), c_size_t(4), 1) == 0
turns = c_uint32(0)

def handler_of(number):
    action = ctypes.create_string_buffer(256)
    ctypes.CDLL(None).sigaction(number, None, action)
    return action.raw[:8]

def alarm(*_):
    raise KeyboardInterrupt

def tell_when_watched():
    while handler_of(number) == own:
        time.sleep(0.01)
    print("running", flush=True)

number = int(sys.argv[2])
signal.signal(number, alarm)
own = handler_of(number)
threading.Thread(target=tell_when_watched, daemon=True).start()
try:
    arguments = (c_void_p * 2)(ctypes.addressof(cell), ctypes.addressof(turns))
    assert cuda.cuLaunchKernel(kernel, 1, 1, 1, 64, 1, 1, 0, None, arguments, None) == 0
    cuda.cuCtxSynchronize()
    time.sleep(60)
except KeyboardInterrupt:
    print("interrupted", handler_of(number) == own)
"""


@pytest.fixture(autouse=True)
def endless(tmp_path):
    (tmp_path / "endless.ptx").write_text(ENDLESS)


def test_a_timeout_says_where_the_warps_are(gpulink):
    error = gpulink("run", "endless.ptx", "-b", 96, "--timeout", "0.1", "u32[1]", "u32:0", status=1).stderr
    assert "kernel 'endless': timeout: it ran for more than 0.1 s, in block (0,0,0); warp 0: running, line 15" in error
    assert "warps 1 to 2: not started" in error


def test_a_timeout_tells_warps_that_wait(gpulink, tmp_path):
    (tmp_path / "last.ptx").write_text(ENDLESS.replace("setp.ge.u32 %p, %t, 32", "setp.lt.u32 %p, %t, 64"))
    error = gpulink("run", "last.ptx", "-b", 96, "u32[1]", "u32:0", env={"GPULINK_TIMEOUT": ".1"}, status=1).stderr
    assert "warps 0 to 1: waiting at a barrier, line 19; warp 2: running" in error


def test_a_timeout_ends_wide_code_on_all_threads(gpulink):
    launch = ("-g", 9, "-b", 64, "--cpu-path", "simd", "--timeout", "0.1", "u32[1]", "u32:0")
    error = gpulink("run", "endless.ptx", *launch, env={"GPULINK_THREADS": "3"}, status=1).stderr
    assert "kernel 'endless': timeout: it ran for more than 0.1 s, in block (" in error


def test_a_kernel_that_ends_in_time_is_left_alone(gpulink):
    assert gpulink("run", "endless.ptx", "-b", 64, "--timeout", "200", "u32[1]", "u32:1").stdout.split() == ["31"]


@pytest.mark.parametrize("value", ["soon", "-1", "1s", "."])
def test_a_timeout_must_be_a_number(gpulink, value):
    error = gpulink("run", "endless.ptx", "u32[1]", "u32:1", env={"GPULINK_TIMEOUT": value}, status=2).stderr
    assert f"a timeout is a number of seconds, such as 2.5, not '{value}'" in error


@pytest.mark.parametrize(("number", "path"), [(signal.SIGINT, "simd"), (signal.SIGALRM, "threads")])
def test_a_signal_that_python_handles_ends_a_wait(build, tmp_path, number, path):
    command = [sys.executable, "-c", WAITING_PROGRAM, build / "lib/gpulink/libcuda.so.1", str(int(number))]
    settings = {**os.environ, "GPULINK_CPU_PATH": path}
    with subprocess.Popen(command, cwd=tmp_path, env=settings, stdout=subprocess.PIPE, text=True) as child:
        try:
            assert child.stdout.readline() == "running\n"
            child.send_signal(number)
            assert child.communicate(timeout=50)[0] == "interrupted True\n"
        finally:
            child.kill()


def test_perf_is_told_the_names_on_request(build, tmp_path):
    command = [build / "bin/gpulink", "run", "endless.ptx", "--cpu-path", "simd", "u32[1]", "u32:1"]
    for wanted in ("0", "1"):
        with subprocess.Popen(command, cwd=tmp_path, env={**os.environ, "GPULINK_PERF_MAP": wanted}) as child:
            assert child.wait() == 0
        names = Path(f"/tmp/perf-{child.pid}.map")
        text = names.read_text() if names.exists() else ""
        names.unlink(missing_ok=True)
        assert bool(re.search(r"^[0-9a-f]+ [0-9a-f]+ .*endless", text, re.MULTILINE)) == (wanted == "1")
