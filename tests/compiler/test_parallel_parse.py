"""A large module is parsed on several threads. Neither its result nor any diagnostic may show that."""

import lzma

import pytest

HEADER = ".version 8.0\n.target sm_80\n.address_size 64\n"
STEPS = "add.s32 %r1, %r1, 1; // }\n" * 600


def kernel(name, body=""):
    return f".visible .entry {name}(.param .u64 p) {{\n.reg .b32 %r<4>; .reg .b64 %d;\n{body}\n{STEPS}ret;\n}}\n"


def module(before="", first="", middle="", last="", after=""):
    kernels = [kernel(f"k{i}") for i in range(30)]
    return HEADER + before + kernel("first", first) + "".join(kernels) + middle + kernel("last", last) + after


def link(gpulink, threads, status):
    options = "-t", "sm_90", "--emit", "ptx", "--line-info", "-o", "-", "--cache", "off", "--threads", threads
    result = gpulink("link", "a.ptx", *options, status=status)
    return result.stdout, result.stderr


USE = "ld.global.u32 %r0, [v];"
CASES = {
    "globals and calls": (0, {"before": ".global .u32 v; .func f() { ret; }", "first": USE, "last": USE + "call f;"}),
    "a local hides a global": (0, {"before": ".global .u32 v;", "first": USE, "last": ".reg .b32 v; mov.b32 v, 1;"}),
    "braces in text": (0, {"first": '/* } */ .pragma "}"; { bra out; } out:', "last": "#line 3 }"}),
    "a body declares a global": (0, {"first": ".extern .shared .b8 s[];", "last": "ld.shared.u32 %r0, [s];"}),
    "a body names a file": (0, {"first": '.file 1 "a.cu"\n.loc 1 2 3'}),
    "a body raises the target": (0, {"first": ".target sm_90", "last": "barrier.cluster.arrive;"}),
    "a definition changes the type": (
        0,
        {"before": ".extern .global .u8 v[8];", "first": "mov.u64 %d, v[1];", "middle": ".global .u32 v[2];"},
    ),
    "a use before the declaration": (1, {"first": USE, "middle": ".global .u32 v;", "last": USE}),
    "the first use of what is undefined": (1, {"before": ".extern .global .u32 v;", "first": USE, "last": USE}),
    "a bad call": (1, {"before": ".func f(.param .b32 a) { ret; }", "last": "call f;"}),
    "bad instructions": (1, {"first": "blend.b32 %r0;", "last": "add.s32 %r0, %d, 1;"}),
    "errors of every kind": (1, {"first": "bra nowhere; add %r0 %r1;", "middle": ".global;", "last": "blend;"}),
    "an open body": (1, {"last": "{"}),
}


@pytest.mark.parametrize("case", CASES)
def test_threads_change_nothing(gpulink, tmp_path, case):
    status, parts = CASES[case]
    (tmp_path / "a.ptx").write_text(module(**parts))
    assert link(gpulink, 3, status) == link(gpulink, 1, status)


# With a few kernels wanted, these are compiled before the rest has been parsed.
FILLER = "".join(kernel(f"filler{i}") for i in range(40))
TABLE = ".func f() { trap; } .global .u64 table[1] = {f};"
CALL_THROUGH = "ld.param.u64 %d, [p]; shape: .callprototype _ (); call %d, (), shape;"
AHEAD = {
    "calls and variables": (0, {"before": ".global .u32 v; .func f() { trap; }", "first": USE + "call f;"}),
    "a function that only the host names": (0, {"before": TABLE, "first": CALL_THROUGH}),
    "a warning elsewhere": (0, {"last": '.pragma "unheard of";'}),
    "an error elsewhere": (1, {"last": "blend.b32 %r0;"}),
    "an error in the wanted kernel": (1, {"first": "blend.b32 %r0;", "last": "bra nowhere;"}),
    "an error of the compiler": (1, {"first": ".shared .b8 s[400000]; st.volatile.shared.u32 [s+399996], %r0;"}),
}


@pytest.mark.parametrize("target", ["sm_90", "gfx1100"])
@pytest.mark.parametrize("case", AHEAD)
def test_a_head_start_changes_nothing(gpulink, request, tmp_path, case, target):
    if target == "sm_90":
        request.getfixturevalue("nvjitlink")
    status, parts = AHEAD[case]
    (tmp_path / "a.ptx").write_text(module(**parts, after=FILLER))
    options = "-t", target, "--kernel", "first", "--cache", "off"
    logs = [gpulink("link", "a.ptx", *options, "--threads", n, "-o", n, status=status).stderr for n in (1, 3)]
    assert logs[0] == logs[1]
    assert status or (tmp_path / "1").read_bytes() == (tmp_path / "3").read_bytes()
    if case == "calls and variables":
        assert (
            "started before the parser" in gpulink("link", "a.ptx", *options, "--threads", 3, "--time", "-o", 3).stderr
        )


def test_nor_for_a_compilers_module(gpulink, root, tmp_path):
    (tmp_path / "a.ptx").write_bytes(lzma.decompress((root / "bench/big.ptx.xz").read_bytes()))
    assert link(gpulink, 8, 0) == link(gpulink, 1, 0)
