"""Which kernels take the SIMD path."""

import pytest

HEAD = ".version 8.0\n.target sm_80\n.address_size 64\n"


def paths_in(notes):
    return [line.split(" takes the ")[1].split()[0].rstrip(":") for line in notes.splitlines() if " takes the " in line]


def test_the_hard_cases_are_really_widened(gpulink, root):
    programs = [*(root / "tests/ptx/simd").glob("*.ptx"), *(root / "bench/kernels").glob("*.ptx")]
    for program in programs:
        notes = gpulink("link", program, "-t", "cpu", "--emit", "llvm", "-o", "wide.ll", "--time").stderr
        assert set(paths_in(notes)) == {"SIMD"}, program


def test_a_declined_kernel_is_told_why(gpulink, tmp_path):
    cluster = ".visible .entry meet() { barrier.cluster.arrive; barrier.cluster.wait; }"
    (tmp_path / "meet.ptx").write_text(HEAD.replace("sm_80", "sm_90") + cluster)
    notes = gpulink("link", "meet.ptx", "-t", "cpu", "--cpu-path", "simd", "-o", "image", "--time").stderr
    assert "takes the interpreter: it has a cluster barrier" in notes


def ladder(rungs, ending):
    """Thread t jumps to rung t. A rung adds 1 to the word, and goes on with `ending`."""
    jump = "setp.eq.u32 %p, %t, {0}; @%p bra rung{0}; red.global.add.u32 [%at], 0;"
    jumps = "".join(jump.format(i) for i in reversed(range(rungs)))
    code = "".join(f"rung{i}: red.global.add.u32 [%at], 1; {ending}" for i in range(rungs))
    return f"""{HEAD}.visible .entry ladder(.param .u64 out) {{
        .reg .pred %p; .reg .b32 %t; .reg .b64 %at;
        mov.u32 %t, %tid.x; ld.param.u64 %at, [out]; {jumps} ret; {code} }}"""


@pytest.mark.parametrize(
    ("rungs", "ending", "path", "total"),
    [(40, "", "SIMD", 40 + 39 + 38), (300, "", "interpreter", 300 + 299 + 298), (300, "exit;", "SIMD", 3)],
)
def test_lanes_may_be_at_many_places(gpulink, tmp_path, rungs, ending, path, total):
    (tmp_path / "ladder.ptx").write_text(ladder(rungs, ending))
    result = gpulink("run", "ladder.ptx", "-d", "cpu", "-b", "3", "--cpu-path", "simd", "--time", "u32[1]")
    assert (paths_in(result.stderr), result.stdout.split()) == ([path], [str(total)])
