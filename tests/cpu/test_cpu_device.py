"""CPU images and levels, unloading the library, and the comparison of the paths on random kernels."""

import subprocess
import sys
from pathlib import Path

import pytest

SQUARES = """
.version 8.0
.target sm_80
.address_size 64
.visible .entry squares(.param .u64 data)
{
    .reg .b64 %cell;
    .reg .b32 %thread;
    .reg .f32 %x;
    .reg .b16 %half;
    ld.param.u64 %cell, [data];
    mov.u32 %thread, %tid.x;
    mad.wide.u32 %cell, %thread, 4, %cell;
    ld.global.f32 %x, [%cell];
    fma.rn.f32 %x, %x, %x, 0f3F400000;
    cvt.rmi.f32.f32 %x, %x;
    cvt.rn.f16.f32 %half, %x;
    cvt.f32.f16 %x, %half;
    st.global.f32 [%cell], %x;
}
"""
LAUNCH = ("--block", "3", "f32[]=1,2.5,-3")
FLAGS_OF_LEVEL = {"x86-64": "cx16", "x86-64-v2": "sse4_2", "x86-64-v3": "avx2", "x86-64-v4": "avx512vl"}

UNLOAD = """
import ctypes, os, sys, _ctypes
from ctypes import byref, c_size_t, c_void_p

def segv_handler():
    action = ctypes.create_string_buffer(256)
    ctypes.CDLL(None).sigaction(11, None, action)
    return action.raw[:8]

before = segv_handler()
library = ctypes.CDLL(sys.argv[1])
device = c_void_p()
assert library.gpulink_device_open(b"cpu", None, None, byref(device)) == 0
assert segv_handler() != before
_ctypes.dlclose(library._handle)
assert "libgpulink" not in open("/proc/self/maps").read()
assert segv_handler() == before
if os.fork() == 0:
    os._exit(0)
assert os.wait()[1] == 0
"""


@pytest.fixture
def squares(tmp_path):
    (tmp_path / "squares.ptx").write_text(SQUARES)
    return "squares.ptx"


def host_has(level):
    return FLAGS_OF_LEVEL[level] in Path("/proc/cpuinfo").read_text().split()


@pytest.mark.parametrize("path", ["simd", "threads"])
@pytest.mark.parametrize("level", FLAGS_OF_LEVEL)
def test_an_image_runs_on_its_level_and_is_refused_below(gpulink, squares, level, path):
    gpulink("link", squares, "-t", f"cpu:{level}", "--cpu-path", path, "-o", "image")
    if host_has(level):
        assert gpulink("run", "image", *LAUNCH).stdout.split()[-3:] == ["1", "7", "9"]
    else:
        assert level in gpulink("run", "image", *LAUNCH, status=1).stderr


def test_time_names_the_path_and_the_reason(gpulink, squares):
    notes = gpulink("run", squares, "--time", "--check", *LAUNCH).stderr
    assert "kernel 'squares' takes the interpreter: its accesses are checked" in notes


def test_an_image_that_needs_an_unknown_routine_is_refused(gpulink, squares, tmp_path):
    gpulink("link", squares, "-t", "cpu:x86-64", "--cpu-path", "simd", "-o", "image")
    image = tmp_path / "image"
    image.write_bytes(image.read_bytes().replace(b"floorf\0", b"system\0"))
    assert "needs 'system'" in gpulink("run", "image", *LAUNCH, status=1).stderr


def test_unloading_the_library_takes_its_handlers_away(build):
    subprocess.run([sys.executable, "-c", UNLOAD, build / "lib/libgpulink.so"], check=True, timeout=60)


@pytest.mark.parametrize(
    ("count", "flags"),
    [
        ("40", []),
        ("15", ["--races"]),
        ("60", ["--patterns", "--against", "simd"]),
        ("60", ["--tiles", "--against", "simd"]),
    ],
    ids=["without races", "with races", "patterns", "tiles"],
)
def test_random_kernels_give_the_same_results_everywhere(root, count, flags):
    command = [sys.executable, root / "tests/random/compare.py", "--first", "30", "--count", count, *flags]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stdout + result.stderr
    assert f"{count} kernels agreed" in result.stdout
    assert " 0 ran" not in result.stdout
    assert "--tiles" not in flags or " 0 of them" not in result.stdout
    assert flags or " 0 on" not in result.stdout  # the others are compared on the CPU alone
