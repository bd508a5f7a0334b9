"""Fixtures that the tests share. GPULINK_BUILD names the build folder, if it is not build/."""

import os
import re
import subprocess

import pytest
from toolchains import BUILD, ROOT, Toolchains


def is_expected_skip(reason):
    lines = (ROOT / "tests/expected-skips.txt").read_text().splitlines()
    return any(re.fullmatch(pattern, reason) for pattern in lines if pattern and not pattern.startswith("#"))


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport():
    """With GPULINK_TEST_STRICT=1, as in CI, a skip fails unless each line of its reason is expected."""
    report = (yield).get_result()
    if report.skipped and os.environ.get("GPULINK_TEST_STRICT") == "1":
        reason = report.longrepr[2].removeprefix("Skipped: ")
        if not all(map(is_expected_skip, reason.splitlines())):
            report.outcome, report.longrepr = "failed", f"this skip is not in tests/expected-skips.txt: {reason}"


@pytest.fixture(scope="session")
def root():
    return ROOT


@pytest.fixture(scope="session")
def build():
    return BUILD


@pytest.fixture(autouse=True)
def private_settings(monkeypatch, tmp_path):
    """No test sees the user's cache or depends on the machine's GPU."""
    monkeypatch.setenv("GPULINK_CACHE", str(tmp_path / "gpulink-cache"))
    monkeypatch.setenv("GPULINK_DEVICE", "cpu")


@pytest.fixture
def amd_interpreter():
    """amd_interpreter("gfx942") is the environment in which gpulink runs on that GPU."""

    def settings(arch="gfx1100"):
        library = BUILD / "tests/libamdhip64.so"
        return {"GPULINK_DEVICE": "hip", "GPULINK_HIP_LIBRARY": str(library), "AMDSIM_ARCH": arch}

    return settings


@pytest.fixture
def gpulink(tmp_path):
    """Runs the command in the test's own folder and asserts its exit status."""

    def run(*arguments, status=0, env=None, **options):
        options = {"cwd": tmp_path, "timeout": 300, "text": True, **options}
        command = [BUILD / "bin/gpulink", *map(str, arguments)]
        result = subprocess.run(command, capture_output=True, env={**os.environ, **(env or {})}, check=False, **options)
        assert result.returncode == status, result.stderr
        return result

    return run


@pytest.fixture
def tools(tmp_path):
    """tools("clang", ...) runs a program of LLVM's, CUDA's or the system's in the test's own folder."""
    return Toolchains(tmp_path)


@pytest.fixture(scope="session")
def nvjitlink():
    """Skips a test where NVIDIA's compiler is not installed."""
    command = [BUILD / "bin/gpulink", "link", "-", "-t", "sm_90", "-o", "-", "--cache", "off"]
    result = subprocess.run(command, input=b".version 8.0\n.target sm_80\n", capture_output=True, check=False)
    if b"cannot open nvJitLink" in result.stderr:
        pytest.skip("nvJitLink is not installed")


@pytest.fixture
def cuda_toolkit(tools):
    """The folder of NVIDIA's toolkit, for tests that need its headers."""
    return tools.cuda_file("include/cuda.h").parent.parent
