"""gpulink exec --profile."""

import json
import sys
from pathlib import Path

import pytest

PROGRAM = f"""
import sys
sys.path.insert(0, {str(Path(__file__).parent)!r})
from cuda_api import *
cuda = Driver("libcuda.so.1")
cuda.cuInit(0)
cuda.get("cuCtxCreate_v2", 0, 0)
module, out, stream = cuda.load(APPEND), cuda.words(0), cuda.get("cuStreamCreate", 0)
append, count = (cuda.get("cuModuleGetFunction", module, name) for name in (b"k", b"count"))
for _ in range(3):
    cuda.launch(append, out, 1)
cuda.launch(count, grid=(2, 3, 1), stream=stream)
cuda.cuCtxSynchronize()
"""


@pytest.mark.parametrize(("device", "tier"), [("threads", "interpreter"), ("simd", "wide"), ("hip", "gpu")])
def test_the_table_and_the_trace_agree(gpulink, amd_interpreter, tmp_path, device, tier):
    settings = {**amd_interpreter(), "GPULINK_DEVICE": "hip"} if device == "hip" else {"GPULINK_CPU_PATH": device}
    table = gpulink("exec", "--profile=trace.json", sys.executable, "-c", PROGRAM, env=settings).stderr
    rows = {row[-1]: row for row in map(str.split, table.splitlines()[2:])}
    assert (rows["k"][:2], rows["count"][:2], rows["(all)"][0]) == (["3", tier], ["1", tier], "4")
    events = json.loads((tmp_path / "trace.json").read_text())
    *appends, count = (event for event in events if event.get("cat") == "kernel")
    assert count["args"] == {"tier": tier, "grid": [2, 3, 1], "block": [1, 1, 1]}
    assert len({event["tid"] for event in appends} | {count["tid"]}) == 2
    assert sum(event["dur"] for event in appends) / 1000 == pytest.approx(float(rows["k"][4]), abs=0.001)
    compiles = [event["dur"] for event in events if event.get("cat") == "compile" and event["name"] == "k"]
    assert 0 < sum(compiles) / 1000 == pytest.approx(float(rows["k"][2]), abs=0.001)


def test_the_processes_of_a_program_share_a_trace_that_starts_empty(gpulink, tmp_path):
    (tmp_path / "trace.json").write_text("left over")
    twice = '"$0" -c "$1" & "$0" -c "$1"; wait'
    errors = gpulink("exec", "--profile=trace.json", "sh", "-c", twice, sys.executable, PROGRAM).stderr
    events = json.loads((tmp_path / "trace.json").read_text())
    assert errors.count("gpulink: profile of") == len({event["pid"] for event in events}) == 2


def test_a_file_that_holds_no_trace_is_kept(gpulink, tmp_path):
    notes = tmp_path / "notes"
    notes.write_text("precious")
    errors = gpulink("exec", sys.executable, "-c", PROGRAM, env={"GPULINK_PROFILE_TRACE": str(notes)}).stderr
    assert "it holds something else than a trace" in errors
    assert notes.read_text() == "precious"
