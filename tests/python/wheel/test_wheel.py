"""The wheel and the tarball as users get them. tests/python/run has installed the wheel in this environment."""

import os
import re
import subprocess
import sys
import tarfile
import zipfile
from pathlib import Path

import gpulink
import pytest

ROOT = Path(__file__).parents[3]
PACKAGES = Path(os.environ["GPULINK_BUILD"], "packages")

# What every system of the tag manylinux_2_28 has.
SYSTEM_LIBRARY = re.compile(r"lib(c|m|dl|rt|pthread|gcc_s)\.so\.\d|ld-linux.*")


def run(*command, cwd=None):
    done = subprocess.run(list(map(str, command)), cwd=cwd, capture_output=True, text=True, timeout=600)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def python_samples(page):
    return re.findall(r"^```python\n(.*?)^```$", (ROOT / page).read_text(), re.MULTILINE | re.DOTALL)


def test_the_wheel_is_small_and_installed_outside_the_checkout():
    (wheel,) = PACKAGES.glob("*.whl")
    assert "-py3-none-manylinux_2_28_" in wheel.name and wheel.stat().st_size < 100e6
    assert Path(gpulink.__file__).is_relative_to(sys.prefix) and not Path(sys.prefix).is_relative_to(ROOT)
    assert gpulink.version() in wheel.name and gpulink.version() in run("gpulink", "--version")


@pytest.mark.parametrize("pattern", ["*.whl", "*.tar.gz"])
def test_nothing_needs_more_than_glibc_2_28(pattern, tmp_path):
    (package,) = PACKAGES.glob(pattern)
    with zipfile.ZipFile(package) if pattern == "*.whl" else tarfile.open(package) as archive:
        archive.extractall(tmp_path)
    files = [path for path in tmp_path.rglob("*") if path.is_file()]
    binaries = [path for path in files if path.read_bytes().startswith(b"\x7fELF")]
    assert {"gpulink", "gpulink-worker", "libgpulink.so.0", "libcuda.so.1", "libcudart.so.13"} <= {
        path.name for path in binaries
    }
    for binary in binaries:
        facts = run("readelf", "--wide", "--dynamic", "--version-info", binary)
        for version in re.findall(r"Name: GLIBC_(\S+)", facts):
            assert re.fullmatch(r"2\.(1?\d|2[0-8])(\.\d+)?", version), (binary.name, version)
        for needed in re.findall(r"\(NEEDED\).*\[(.*)\]", facts):
            assert SYSTEM_LIBRARY.fullmatch(needed) or needed in {path.name for path in files}, (binary.name, needed)
        for folders in re.findall(r"\(R(?:UN)?PATH\).*\[(.*)\]", facts):
            assert all(folder.startswith("$ORIGIN") for folder in folders.split(":")), (binary.name, folders)
        assert "(RELR)" not in facts, binary.name


def test_the_tarball_runs_the_demo(tmp_path):
    run("tar", "-xf", *PACKAGES.glob("*.tar.gz"), "--strip-components=1", "-C", tmp_path)
    assert "add up to 333328333350000" in run(ROOT / "examples/demo/run", tmp_path / "bin/gpulink")


def test_both_names_of_the_driver_are_one_driver():
    script = "from ctypes import *; CDLL('libcuda.so.1').cuInit(0); print(CDLL('libcuda.so').cuDeviceGetCount(byref(c_int())))"  # noqa: E501
    assert run("gpulink", "exec", "--", sys.executable, "-c", script) == "0\n"


@pytest.mark.parametrize("page", ["README.md", "docs/python.md"])
def test_the_python_samples_work(page, tmp_path):
    """A sample with a test in it is run by pytest, and any other as a script."""
    assert python_samples(page)
    for number, sample in enumerate(python_samples(page)):
        (file := tmp_path / f"test_sample_{number}.py").write_text(sample)
        if "def test_" in sample:
            assert " passed" in run(sys.executable, "-m", "pytest", "--gpulink-device=cpu", file, cwd=tmp_path)
        else:
            run(sys.executable, file, cwd=tmp_path)
