"""Inlining across modules. The PTX that nvJitLink would get is run on the CPU, and held against worked-out values."""

import pytest

HEADER = ".version 8.0\n.target sm_80\n.address_size 64\n"
SIGNATURE = "(.param .b32 r) f(.param .b32 x)"
CALL = "{ .param .b32 a, got; st.param.b32 [a], %r0; call (got), f, (a); ld.param.b32 %r0, [got]; }"

# name: (signature, callee's body, caller's body, %r0 and %r1 afterwards, calls that are left)
CASES = {
    "returns and labels": (
        SIGNATURE,
        """ld.param.b32 %r0, [x]; setp.lt.u32 %p, %r0, 5; st.param.b32 [r], 100; @%p ret;
           again: sub.u32 %r0, %r0, 7; setp.gt.u32 %p, %r0, 7; @%p bra again; st.param.b32 [r], %r0; ret;""",
        f"again: mov.b32 %r0, 3; {CALL} mov.b32 %r1, %r0; {CALL}",
        [2, 100],
        0,
    ),
    "guarded call": (
        SIGNATURE,
        "ld.param.b32 %r0, [x]; add.u32 %r0, %r0, 1; st.param.b32 [r], %r0; ret;",
        """mov.b32 %r0, 5; mov.b32 %r1, 9; setp.eq.u32 %p, %r0, 5;
           { .param .b32 a, got; st.param.b32 [a], %r0; @%p call (got), f, (a); @%p ld.param.b32 %r0, [got]; }
           { .param .b32 a, got; st.param.b32 [a], %r1; @!%p call (got), f, (a); @!%p ld.param.b32 %r1, [got]; }""",
        [6, 9],
        0,
    ),
    "narrow loads": (
        SIGNATURE,
        """.reg .b16 %h; ld.param.s8 %h, [x+1]; cvt.s32.s16 %r0, %h; ld.param.u16 %r1, [x+2];
           add.s32 %r0, %r0, %r1; st.param.b32 [r], %r0; ret;""",
        f"mov.b32 %r0, 0x0100fe33; {CALL} mov.b32 %r1, 0;",
        [254, 0],
        0,
    ),
    "structs and vectors": (
        "(.param .align 8 .b8 r[8]) f(.param .align 8 .b8 x[24])",
        """.reg .f32 %f<2>; .reg .b8 %b<2>; ld.param.v2.f32 {%f0, %f1}, [x]; ld.param.u32 %r1, [x+12];
           ld.param.v2.u8 {%b0, %b1}, [x+16]; cvt.u32.u8 %r0, %b0; add.u32 %r1, %r1, %r0;
           add.f32 %f0, %f0, %f1; cvt.rzi.u32.f32 %r0, %f0; st.param.v2.b32 [r], {%r0, %r1}; ret;""",
        """{ .param .align 8 .b8 a[24], got[8]; .reg .f32 %f; mov.f32 %f, 1.5; st.param.f32 [a], %f;
             st.param.f32 [a+4], 0f40200000; st.param.b64 [a+8], 0x700000001; mov.b32 %r0, 0x120;
             st.param.b8 [a+16], %r0; call (got), f, (a); ld.param.b32 %r0, [got]; ld.param.b32 %r1, [got+4]; }""",
        [4, 39],
        0,
    ),
    "registers as parameters": (
        "(.reg .b32 r) f(.reg .b32 x, .reg .b32 y)",
        "add.u32 x, x, y; mov.b32 r, x; ret;",
        "mov.b32 %r1, 4; call (%r0), f, (%r1, 3);",
        [7, 4],
        0,
    ),
    "branch tables": (
        SIGNATURE,
        """ld.param.b32 %r0, [x]; table: .branchtargets zero, one; brx.idx %r0, table;
           zero: st.param.b32 [r], 1; ret; one: st.param.b32 [r], 8; ret;""",
        f"mov.b32 %r0, 0; {CALL} mov.b32 %r1, %r0; {CALL}",
        [8, 1],
        0,
    ),
    "shared state stays one": (
        SIGNATURE,
        """.shared .b32 last; ld.shared.b32 %r1, [last]; ld.param.b32 %r0, [x]; st.shared.b32 [last], %r0;
           st.param.b32 [r], %r1; ret;""",
        f"mov.b32 %r0, 5; {CALL} mov.b32 %r0, 6; {CALL} mov.b32 %r1, 0;",
        [5, 0],
        2,
    ),
    "a load across two stores": (
        SIGNATURE,
        "ld.param.b32 %r0, [x]; st.param.b32 [r], %r0; ret;",
        """{ .param .b32 a, got; st.param.b16 [a], 1; st.param.b16 [a+2], 1; call (got), f, (a);
             ld.param.b32 %r0, [got]; } mov.b32 %r1, 0;""",
        [65537, 0],
        1,
    ),
    "a parameter's address": (
        SIGNATURE,
        ".reg .b64 %a; mov.u64 %a, x; ld.local.b32 %r0, [%a]; st.param.b32 [r], %r0; ret;",
        f"mov.b32 %r0, 5; {CALL} mov.b32 %r1, 0;",
        [5, 0],
        1,
    ),
    "recursion": (
        SIGNATURE,
        f"""ld.param.b32 %r1, [x]; mov.b32 %r0, 0; setp.eq.u32 %p, %r1, 0; @%p bra done; sub.u32 %r0, %r1, 1; {CALL}
            done: add.u32 %r0, %r0, %r1; st.param.b32 [r], %r0; ret;""",
        f"mov.b32 %r0, 4; {CALL} mov.b32 %r1, 0;",
        [10, 0],
        2,
    ),
    "too large": (
        SIGNATURE,
        "ld.param.b32 %r0, [x];" + "add.u32 %r0, %r0, 1;\n" * 3000 + "st.param.b32 [r], %r0; ret;",
        f"mov.b32 %r0, 0; {CALL} mov.b32 %r1, 0;",
        [3000, 0],
        1,
    ),
}


@pytest.fixture
def inlined(gpulink, tmp_path):
    def link(signature, callee, caller, *options):
        registers = ".reg .b32 %r<2>; .reg .pred %p;"
        (tmp_path / "f.ptx").write_text(f"{HEADER}.visible .func {signature} {{ {registers} {callee} }}")
        (tmp_path / "k.ptx").write_text(f"""{HEADER}.extern .func {signature};
            .visible .entry probe(.param .u64 out) {{ {registers} .reg .b64 %out; {caller}
            ld.param.u64 %out, [out]; st.global.v2.b32 [%out], {{%r0, %r1}}; ret; }}""")
        gpulink("link", "k.ptx", "f.ptx", "-t", "sm_90", "--emit", "ptx", "-o", "linked.ptx", *options)
        return (tmp_path / "linked.ptx").read_text()

    return link


@pytest.mark.parametrize("case", CASES)
def test_inlined_code_gives_the_right_result(gpulink, inlined, case):
    *program, want, calls = CASES[case]
    assert inlined(*program).count("call ") == calls
    assert [int(word) for word in gpulink("run", "linked.ptx", "u32[2]").stdout.split()] == want


@pytest.mark.parametrize("case", CASES)
def test_ptxas_takes_inlined_code(gpulink, inlined, nvjitlink, case):
    inlined(*CASES[case][:3])
    assert gpulink("link", "k.ptx", "f.ptx", "-t", "sm_90", "-o", "out").stderr == ""


def test_inlining_can_be_turned_off(inlined):
    assert inlined(*CASES["guarded call"][:3], "--inline", "off").count("call ") == 2


def test_products_are_not_fused_across_the_call(inlined):
    callee = "ld.param.b32 %r0, [x]; mul.f32 %r1, %r0, %r0; add.f32 %r0, %r1, %r0; mul.ftz.f32 %r0, %r0, %r0;"
    text = inlined(SIGNATURE, callee + "st.param.b32 [r], %r0; ret;", CALL)
    assert "mul.f32" in text and "mul.rn.ftz.f32" in text
