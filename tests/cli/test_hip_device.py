"""The HIP device against AMD's own files. ROCM_PATH names a ROCm installation, if it is not /opt/rocm."""

import os
import re
import subprocess
from pathlib import Path

import pytest

ROCM = Path(os.environ.get("ROCM_PATH", "/opt/rocm"))


def exports(library):
    listing = subprocess.run(["nm", "-D", "--defined-only", library], capture_output=True, text=True, check=True)
    return set(re.findall(r" T (\w+)", listing.stdout))


def test_declarations_agree_with_hips_headers(root):
    if not (ROCM / "include/hip/hip_runtime_api.h").exists():
        pytest.skip(f"HIP's headers are not in {ROCM}/include; set ROCM_PATH")
    flags = ["-fsyntax-only", "-D__HIP_PLATFORM_AMD__", "-isystem", ROCM / "include", "-I", root / "src"]
    subprocess.run(["clang-22", *flags, root / "tests/amdsim/proof/hip_api_check.c"], check=True)


def test_the_real_runtime_has_every_call_of_the_interpreters(build):
    if not (ROCM / "lib/libamdhip64.so").exists():
        pytest.skip(f"HIP's runtime is not in {ROCM}/lib; set ROCM_PATH")
    own = exports(build / "tests/libamdhip64.so") - exports(ROCM / "lib/libamdhip64.so")
    assert own == {"amdsimInstructionsExecuted"}
