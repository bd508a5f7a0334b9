"""What an earlier gpulink wrote still opens and runs."""

import json
from pathlib import Path

import pytest

SAMPLES = sorted((Path(__file__).parent.parent / "formats").glob("*-[0-9]*"))


@pytest.mark.parametrize("sample", SAMPLES, ids=lambda sample: sample.name)
def test_sample(gpulink, amd_interpreter, sample):
    images = json.loads(gpulink("inspect", "--json", sample).stdout)["images"]
    assert images
    for image in images:
        [kernel] = image["kernels"]
        assert (kernel["name"], kernel["parameters"]) == ("fill", [{"offset": 0, "size": 8}, {"offset": 8, "size": 4}])
    for device in [None] if sample.name.startswith("cpu-") else [None, amd_interpreter()]:
        assert gpulink("run", sample, "--block", 3, "s32[3]", "s32:5", env=device).stdout.split() == ["5", "6", "7"]


@pytest.mark.parametrize("name", ["cpu-1-checked", "cpu-2-checked"])
def test_checked_code_still_checks(gpulink, name):
    for _cold_and_warm in range(2):
        error = gpulink("run", Path(__file__).with_name(name), "--block", 3, "s32[2]", "s32:5", status=1).stderr
        assert "out-of-bounds global write of 4 bytes" in error
