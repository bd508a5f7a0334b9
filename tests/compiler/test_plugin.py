"""Finding the LLVM plugin, and living with it in someone else's process."""

import os
import shutil
import sys

from toolchains import FIXTURES

LINK = f"""
import ctypes, _ctypes, os, sys

class Input(ctypes.Structure):
    _fields_ = [("data", ctypes.c_char_p), ("size", ctypes.c_size_t), ("name", ctypes.c_char_p)]

def link(library, *options):
    words = (ctypes.c_char_p * 3)(b"cache=off", *options)
    image, source = ctypes.c_void_p(), Input(None, 0, {bytes(FIXTURES / "fill.ptx")!r})
    assert library.gpulink_link(ctypes.byref(source), ctypes.c_size_t(1), b"gfx1100", words, None, ctypes.byref(image)) == 0
    library.gpulink_image_data.restype = ctypes.c_void_p
    result = ctypes.string_at(library.gpulink_image_data(image), library.gpulink_image_size(image))
    library.gpulink_image_free(image)
    return result
"""


def test_a_missing_plugin_lists_every_place(build, gpulink, tools):
    for name in ("bin/gpulink", "lib/libgpulink.so.0"):
        (tools.folder / name).parent.mkdir()
        shutil.copy(build / name, tools.folder / name)
    arguments = ["link", FIXTURES / "fill.ptx", "-t", "cpu", "-o", "out"]
    errors = gpulink(*arguments, executable=tools.folder / "bin/gpulink", status=1).stderr
    assert "GPULINK_PLUGIN" in errors and errors.count(f"{tools.folder}/lib/") == 2
    assert "/nowhere/plugin.so" in gpulink(*arguments, env={"GPULINK_PLUGIN": "/nowhere/plugin.so"}, status=1).stderr
    for place in (build / "lib/gpulink", *(build / "lib/gpulink").glob("libgpulink-llvm*.so")):
        settings = {"GPULINK_PLUGIN": str(place), "GPULINK_CACHE": "off"}
        gpulink(*arguments, executable=tools.folder / "bin/gpulink", env=settings)


def test_the_plugin_exports_one_symbol_and_needs_no_llvm(build, tools):
    [plugin] = (build / "lib/gpulink").glob("libgpulink-llvm*.so")
    assert tools("llvm-nm", "-Dj", "--defined-only", plugin).split() == ["gpulink_plugin_run"]
    needed = tools("llvm-readelf", "--needed-libs", plugin)
    assert "LLVM" not in needed and "stdc++" not in needed


def test_dlclose_leaves_no_worker_and_no_descriptor(build, tools):
    script = """
before, results = os.listdir("/proc/self/fd"), set()
for options in ([], [b"in_process"], []):
    library = ctypes.CDLL(sys.argv[1])
    results.add(link(library, *options))
    _ctypes.dlclose(library._handle)
    assert os.listdir("/proc/self/fd") == before
    try:
        print("a child is left:", os.waitpid(-1, os.WNOHANG))
    except ChildProcessError:
        pass
if os.fork() == 0:
    os._exit(0)
print(len(results), os.wait()[1])
"""
    assert tools.run(sys.executable, "-c", LINK + script, build / "lib/libgpulink.so") == "1 0\n"


def test_in_process_beside_another_llvm(build, tools):
    script = """
theirs = ctypes.CDLL(sys.argv[2], os.RTLD_GLOBAL)
theirs.LLVMParseCommandLineOptions(2, (ctypes.c_char_p * 2)(b"host", b"-print-after-all"), b"")
theirs.LLVMGetFirstTarget.restype = ctypes.c_void_p
library = ctypes.CDLL(sys.argv[1], os.RTLD_GLOBAL)
os.dup2(1, 2)
print(link(library, b"in_process") == link(library), theirs.LLVMGetFirstTarget())
"""
    theirs = tools.need(tools.llvm.parent / "lib/libLLVM.so")
    output = tools.run(sys.executable, "-c", LINK + script, build / "lib/libgpulink.so", os.path.realpath(theirs))
    assert output == "True None\n"  # their option did not reach our LLVM, nor our targets theirs
