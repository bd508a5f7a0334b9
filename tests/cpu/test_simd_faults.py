"""What faults on a GPU faults in wide code too: a misaligned access, and one outside the block's shared memory."""

import pytest

HEAD = ".version 8.0\n.target sm_80\n.address_size 64\n"


def run(gpulink, tmp_path, body, number, *options, declarations="", status=0):
    """%a is the address of 1,024 words, %n the number, and %t the thread."""
    (tmp_path / "k.ptx").write_text(f"""{HEAD}{declarations}
.visible .entry k(.param .u64 data, .param .u32 number) {{
    .reg .b64 %a, %b; .reg .b32 %n, %t, %s, %v<4>; .reg .pred %p;
    ld.param.u64 %a, [data]; ld.param.u32 %n, [number]; mov.u32 %t, %tid.x;
    {body} }}""")
    arguments = ["-d", "cpu", "--cpu-path", "simd", "-b", "40", *options, "u32[1024]", f"s32:{number}"]
    return gpulink("run", "k.ptx", *arguments, status=status).stderr


MOVED = "cvt.s64.s32 %b, %n; add.s64 %b, %a, %b;"
ACCESSES = {
    "one address": (f"{MOVED} st.global.v4.u32 [%b], {{%t, %t, %t, %t}};", 16, 8),
    "after a narrower one": (f"{MOVED} st.global.u32 [%b], %t; st.global.v2.u32 [%b+8], {{%t, %t}};", 8, 4),
    "a stride": ("mad.wide.u32 %b, %t, %n, %a; st.global.u32 [%b], %t;", 8, 6),
    "a constant": ("setp.ne.u32 %p, %n, 0; @%p st.global.u32 [%a+2], %t;", 0, 1),
    "only active lanes": ("mad.wide.u32 %b, %t, 1, %a; setp.eq.u32 %p, %t, %n; @%p st.global.u32 [%b], %t;", 36, 37),
    "a later turn": (
        "mov.u32 %s, 0; again: red.global.add.u32 [%a], 1; cvt.u64.u32 %b, %n; add.u64 %a, %a, %b;"
        "add.u32 %s, %s, 1; setp.lt.u32 %p, %s, %t; @%p bra again;",
        4,
        2,
    ),
    "shared": (".shared .align 8 .b8 s[64]; mov.u32 %s, s; add.u32 %s, %s, %n; st.shared.u64 [%s], %a;", 8, 4),
}


@pytest.mark.parametrize("kind", ACCESSES)
def test_a_misaligned_access_faults(gpulink, tmp_path, kind):
    body, aligned, misaligned = ACCESSES[kind]
    run(gpulink, tmp_path, body, aligned)
    assert "misaligned access" in run(gpulink, tmp_path, body, misaligned, status=1)


@pytest.mark.parametrize(("size", "outside"), [(0, 0), (256, 2048), (256, -4096), (49152, 51200), (256, 1 << 20)])
@pytest.mark.parametrize(
    "store", ["st.shared.u32 [%s], %t;", "cvt.s64.s32 %b, %s; cvta.shared.u64 %b, %b; st.u32 [%b], %t;"]
)
def test_an_access_outside_shared_memory_faults(gpulink, tmp_path, size, outside, store):
    def attempt(offset, status):
        body, array = f"mov.u32 %s, s; add.u32 %s, %s, %n; {store}", ".extern .shared .align 4 .b8 s[];"
        return run(gpulink, tmp_path, body, offset, "--shared", str(size), declarations=array, status=status)

    if size:
        attempt(size - 4, 0)
    assert "illegal access" in attempt(outside, 1)
