"""`pytest --gpulink` on tests that use the driver API. tests/python/pytorch has those that need PyTorch."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

CLIENT = """
import ctypes, os, pytest
from ctypes import byref, c_void_p
from python_kernels import *

def load(cuda, ptx, name):
    module, function = c_void_p(), c_void_p()
    assert cuda.cuModuleLoadData(byref(module), ptx.encode()) == 0
    assert cuda.cuModuleGetFunction(byref(function), module, name.encode()) == 0
    return function

def launch(cuda, function, *arguments, threads=1):
    pointers = (c_void_p * len(arguments))(*map(ctypes.addressof, arguments))
    assert cuda.cuLaunchKernel(function, 1, 1, 1, threads, 1, 1, 0, None, pointers, None) == 0

@pytest.fixture(scope="module")
def cuda():
    cuda = ctypes.CDLL("libcuda.so")
    assert ctypes.CDLL("libcuda.so.1").cuInit(0) == 0 and cuda.cuCtxCreate_v2(byref(c_void_p()), 0, 0) == 0
    return cuda

@pytest.fixture(scope="module")
def triple(cuda):
    scale, word = load(cuda, SCALE, "scale"), c_void_p()
    assert cuda.cuMemAllocManaged(byref(word), 4, 1) == 0
    def run(value, threads=1):
        ctypes.c_float.from_address(word.value).value = value
        launch(cuda, scale, word, word, ctypes.c_float(3), threads=threads)
        assert cuda.cuCtxSynchronize() == 0
        return ctypes.c_float.from_address(word.value).value
    return run

def test_before(triple):
    assert triple(1) == 3
"""
AFTER = "\ndef test_after(triple):\n    assert triple(2) == 6\n"


@pytest.fixture
def run_pytest(build, tmp_path):
    def run(source, *options):
        (tmp_path / "test_it.py").write_text(source)
        # On PYTHONPATH, this folder's sitecustomize would do a part of the plugin's work.
        start = f"import sys, pytest; sys.path.append('{build}/lib/gpulink/python'); pytest.main()"
        command = [sys.executable, "-c", start, "-p", "gpulink.pytest_plugin", "-rA", *options]
        settings = {"PYTHONPATH": str(Path(__file__).parent)}
        done = subprocess.run(command, cwd=tmp_path, env=os.environ | settings, capture_output=True, timeout=300)
        output = (done.stdout + done.stderr).decode()
        return {name: how for how, name in re.findall(r"^([A-Z]+) test_it.py::test_(\w+)", output, re.M)}, output

    return run


def test_it_does_nothing_unless_asked(run_pytest):
    source = """
import os, sys
def test_untouched():
    assert "/lib/gpulink/" not in open("/proc/self/maps").read() and "GPULINK_TIMEOUT" not in os.environ
    assert not any(type(finder).__module__.startswith("gpulink") for finder in sys.meta_path)
"""
    assert run_pytest(source)[0] == {"untouched": "PASSED"}


@pytest.mark.parametrize("workers", [[], ["-n", "1"]])
def test_a_fault_fails_its_test_alone(run_pytest, workers):
    source = """
def test_never_waits(cuda):
    launch(cuda, load(cuda, TRAP, "stop"))

def test_waits(cuda):
    launch(cuda, load(cuda, TRAP, "stop"))
    assert cuda.cuCtxSynchronize() == 0

def test_destroys_its_context(cuda):
    context = c_void_p()
    cuda.cuCtxCreate_v2(byref(context), 0, 0)
    launch(cuda, load(cuda, TRAP, "stop"))
    cuda.cuCtxDestroy_v2(context)

@pytest.mark.gpulink_may_fault
def test_expects_it(cuda):
    launch(cuda, load(cuda, TRAP, "stop"))
    assert cuda.cuCtxSynchronize() == 719
"""
    outcomes, output = run_pytest(CLIENT + source + AFTER, "--gpulink", *workers)
    failed = dict.fromkeys(["never_waits", "waits", "destroys_its_context"], "FAILED")
    assert outcomes == dict.fromkeys(["before", "expects_it", "after"], "PASSED") | failed, output
    assert re.search(r"error: .*'stop'.*\n(.*\n)*.*test_it\.py:\d+: in test_never_waits", output)


def test_options_reach_the_device_and_child_processes(run_pytest):
    source = """
def test_capability(cuda):
    import subprocess, sys
    ask = "from ctypes import *; c = CDLL('libcuda.so.1'); v = c_int(); c.cuInit(0);"
    ask += "c.cuDeviceGetAttribute(byref(v), 75, 0); print(v.value)"
    assert subprocess.check_output([sys.executable, "-c", ask]) == b"9\\n"

def test_overrun(triple):
    triple(1, threads=2)
"""
    outcomes, output = run_pytest(CLIENT + source + AFTER, "--gpulink-capability=9.0", "--gpulink-check")
    assert outcomes == {"before": "PASSED", "capability": "PASSED", "overrun": "FAILED", "after": "PASSED"}, output
    assert "offset 4 in an allocation of 4 bytes" in output


def test_a_report_of_the_checker_fails_its_test_alone(run_pytest):
    source = 'def test_race(cuda):\n    launch(cuda, load(cuda, RACE, "race"), threads=64)\n'
    outcomes, output = run_pytest(CLIENT + source + "test_again = test_race\n" + AFTER, "--gpulink-check")
    assert outcomes == {"before": "PASSED", "race": "FAILED", "again": "FAILED", "after": "PASSED"}, output
    assert re.search(r"race.*shared|shared.*race", output)


def test_a_kernel_that_never_ends_is_stopped(run_pytest):
    source = 'def test_spin(cuda):\n    launch(cuda, load(cuda, SPIN, "spin"))\n'
    outcomes, output = run_pytest(CLIENT + source + AFTER, "--gpulink-timeout=1")
    assert outcomes == {"before": "PASSED", "spin": "FAILED", "after": "PASSED"}, output


def test_it_serves_an_amd_gpu(run_pytest, amd_interpreter, monkeypatch):
    for name, value in amd_interpreter().items():
        monkeypatch.setenv(name, value)
    outcomes, output = run_pytest(CLIENT, "--gpulink")
    assert outcomes == {"before": "PASSED"} and "gpulink: device hip" in output, output


def test_a_wrong_setting_is_a_usage_error(run_pytest):
    assert "a compute capability is like 8.0, not 'nine'" in run_pytest("", "--gpulink-capability=nine")[1]


def test_exec_keeps_the_sitecustomize_that_it_hides(gpulink, build, tmp_path):
    (tmp_path / "sitecustomize.py").write_text("print('hidden')")
    script = "import sys; print('gpulink._adapters' in sys.modules)"
    assert gpulink("exec", sys.executable, "-c", script, env={"PYTHONPATH": str(tmp_path)}).stdout == "hidden\nTrue\n"
