"""Programs that count on a converged warp's lanes running together, and on a waiting warp letting others run."""

import re
import shlex
import shutil
from pathlib import Path

import pytest

PROGRAMS = Path(__file__).with_name("programs")


@pytest.mark.parametrize("path", ["simd", "threads"])
@pytest.mark.parametrize("program", sorted(PROGRAMS.glob("*.ptx")), ids=lambda file: file.stem)
def test_program(gpulink, program, path):
    head = dict(re.findall(r"^// (run|prints): (.*)", program.read_text(), re.MULTILINE))
    result = gpulink("run", program, "--cpu-path", path, "--timeout", 100, *shlex.split(head["run"]))
    assert result.stdout.split() == head["prints"].split()


def test_openmp_regions_of_gcc(gpulink, tools):
    if not shutil.which("x86_64-linux-gnu-accel-nvptx-none-gcc-12"):
        pytest.skip("gcc-12-offload-nvptx is not installed")
    offloading = ["-fopenmp", "-foffload=nvptx-none", "-foffload-options=-Wa,--no-verify"]
    tools(
        "gcc-12", "-O2", *offloading, "-fcf-protection=none", "-fno-stack-protector", PROGRAMS / "openmp.c", "-o", "omp"
    )
    assert gpulink("exec", "--", "./omp").stdout.split() == ["6", "0", "998001", str(sum(i * i for i in range(1000)))]
