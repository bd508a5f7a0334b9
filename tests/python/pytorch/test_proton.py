"""Triton's profiler, on gpulink's stand-in for CUPTI."""

import json
import time

import pytest
import torch
import triton
import triton.language as tl
import triton.profiler as proton
from test_kernels import increment


@triton.jit(launch_metadata=lambda grid, kernel, given: {"name": "waiting", "flops": 3.0}, do_not_specialize=["wait"])
def sleep(wait):
    end = tl.extra.cuda.globaltimer() + wait
    while tl.extra.cuda.globaltimer() < end:
        pass


def profile(folder, function, **options):
    """The metrics of each node of the profile, by its path."""

    def flatten(node, path):
        yield path, node["metrics"]
        for child in node["children"]:
            yield from flatten(child, (*path, child["frame"]["name"]))

    proton.start(str(folder / "profile"), **options)
    try:
        function()
    finally:
        proton.finalize()
    return dict(flatten(json.loads((folder / "profile.hatchet").read_text())[0], ()))


def test_a_kernels_time_is_its_own(tmp_path):
    def launch_twice():
        for _ in range(2):
            sleep[(1,)](20_000_000)
            time.sleep(0.02)

    start = time.time_ns()
    metrics = profile(tmp_path, launch_twice, hook="triton")[("waiting",)]
    assert 40_000_000 <= metrics["time (ns)"] <= time.time_ns() - start - 40_000_000
    assert (metrics["count"], metrics["flops"], metrics["device_type"]) == (2, 6, "CUDA")


def test_kernels_and_operators_are_found_in_their_scopes(tmp_path):
    values = torch.zeros(4, 4, device="cuda")

    def work():
        with proton.scope("outer"):
            increment[(1,)](values, 4, 32)
            with torch.cuda.nvtx.range("inner"):
                values @ values.T
                torch.ones(4, 4) @ torch.ones(4, 4)
        proton.deactivate()
        values.sum()

    counts = {path: each["count"] for path, each in profile(tmp_path, work).items() if each.get("time (ns)")}
    assert counts == {("outer", "increment"): 1, ("outer", "inner", "aten::mm"): 1}


def test_a_trace_has_operators_and_kernels_in_one_stream(tmp_path):
    proton.start(str(tmp_path / "profile"), data="trace")
    increment[(1,)](torch.zeros(4, device="cuda"), 4, 32)
    proton.finalize()
    events = json.loads((tmp_path / "profile.chrome_trace").read_text())["traceEvents"]
    first, second = (each for each in events if each.get("cat") == "kernel")
    assert (first["name"], second["name"]) == ("aten::zeros", "increment")
    assert first["tid"] == second["tid"] and first["ts"] + first["dur"] <= second["ts"]


def test_a_graph_counts_when_it_is_replayed(tmp_path):
    values, graph = torch.zeros(4, device="cuda"), torch.cuda.CUDAGraph()

    def work():
        with torch.cuda.graph(graph):
            increment[(1,)](values.neg_(), 4, 32)
        for _ in range(3):
            graph.replay()

    found = profile(tmp_path, work)
    assert found[("increment",)]["count"] == found[("aten::neg_",)]["count"] == 3


def test_sampling_says_why_it_cannot_work(tmp_path):
    with pytest.raises(NotImplementedError, match="no SASS"):
        proton.start(str(tmp_path / "profile"), mode="pcsampling")
