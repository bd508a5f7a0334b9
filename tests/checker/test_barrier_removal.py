"""Taking any one barrier out of the benchmark's kernels is found, and leaving them all in gives their usual results."""

import pytest
from toolchains import ROOT

LAUNCHES = {
    "transpose": "-g 2,2 -b 32,8 f32[4096]=random out:f32[4096] s32:64",
    "sgemm": "-g 2,2 -b 16,16 f32[1024]=random f32[1024]=random:2 out:f32[1024] s32:32",
    "reduce": "-g 2 -b 256 f32[512]=random out:f32[2] s32:512",
    "scan": "-g 2 -b 256 u32[512]=random out:u32[512] s32:512",
    "histogram": "-g 2 -b 256 u32[2048]=random out:u32[256] s32:2048 s32:512",
    "nbody": "-g 2 -b 256 f32[2048]=random out:f32[1536] s32:512",
}


def pieces_of(kernel):
    return (ROOT / f"bench/kernels/{kernel}.ptx").read_text().split("bar.sync \t0;")


@pytest.mark.parametrize("kernel", LAUNCHES)
def test_results_are_those_without_the_checker(gpulink, kernel):
    command = ["run", ROOT / f"bench/kernels/{kernel}.ptx", *LAUNCHES[kernel].split()]
    checked = gpulink(*command, "--check")
    assert (checked.stdout, checked.stderr) == (gpulink(*command).stdout, "")


@pytest.mark.parametrize(("kernel", "barrier"), [(k, n) for k in LAUNCHES for n in range(1, len(pieces_of(k)))])
def test_a_missing_barrier_is_found(gpulink, tmp_path, kernel, barrier):
    pieces = pieces_of(kernel)
    (tmp_path / "k.ptx").write_text("bar.sync 0;".join(pieces[:barrier]) + "bar.sync 0;".join(pieces[barrier:]))
    assert "error: race" in gpulink("run", "k.ptx", "--check", *LAUNCHES[kernel].split(), status=1).stderr
