"""`check -t` fails where `link -t` would, and `--check` is never ignored."""

import pytest

HEADER = ".version 8.0\n.target sm_80\n.address_size 64\n"
OVERRUN = HEADER + ".entry k(.param .u64 p) { .reg .b64 a; ld.param.u64 a, [p]; st.global.u32 [a+4], 1; }"


def using(space, size):
    body = ".reg .b32 r; mov.u32 r, %tid.x; ld.volatile.global.u32 r, [g]; mov.u32 r, v; st.global.u32 [g], r;"
    return f"{HEADER}.global .u32 g;\n.{space} .align 4 .b8 v[{size}];\n.entry k() {{ {body} }}"


@pytest.mark.parametrize(
    ("target", "text", "words"),
    [
        *((target, using("const", 70000), ".const memory") for target in ("cpu", "gfx1100", "sm_90")),
        ("gfx1100", using("shared", 70000), "shared memory"),
        ("sm_90", using("shared", 50000), "shared"),
        ("sm_90", HEADER + ".entry k(.param .b8 large[5000]) { ret; }", "param"),
        ("gfx1100", HEADER + ".global .align 8192 .b8 v[4];", "aligned"),
        ("gfx803", using("const", 4), "gfx803"),
        ("sm_999", using("const", 4), "sm_999"),
        ("cpu", HEADER + ".entry k() { .reg .b32 r; ld.global.u32 r, [r]; }", "64 bits"),
    ],
    ids=lambda value: value[:12],
)
def test_check_fails_where_link_does(gpulink, request, tmp_path, target, text, words):
    if target.startswith("sm_"):
        request.getfixturevalue("nvjitlink")
    (tmp_path / "a.ptx").write_text(text)
    assert words in gpulink("link", "a.ptx", "-t", target, "-o", "out", status=1).stderr
    assert words in gpulink("check", "a.ptx", "-t", target, status=1).stderr


@pytest.mark.parametrize("form", [["-t", "cpu"], ["-t", "cpu,gfx1100"], ["-t", "cpu", "--emit", "object"]])
def test_an_image_is_checked_however_it_was_linked(gpulink, tmp_path, form):
    (tmp_path / "a.ptx").write_text(OVERRUN)
    gpulink("link", "a.ptx", *form, "-o", "plain")
    assert "out-of-bounds" in gpulink("run", "plain", "--check", "u32[1]", status=1).stderr
    gpulink("link", "plain", "--check", "-t", "cpu", "-o", "relinked")
    assert "out-of-bounds" in gpulink("run", "relinked", "--check", "u32[1]", status=1).stderr
    gpulink("link", "a.ptx", *form, "--check", "-o", "checked")
    assert "out-of-bounds" in gpulink("run", "checked", "--check", "u32[1]", status=1).stderr


def test_machine_code_without_its_ptx_cannot_be_checked(gpulink, root):
    error = gpulink("link", root / "tests/formats/cpu-1-simd", "--check", "-t", "cpu", "-o", "out", status=1).stderr
    assert "compiled without checks" in error


def test_checks_are_refused_for_a_gpu(gpulink, tmp_path):
    (tmp_path / "a.ptx").write_text(OVERRUN)
    assert "only code for the CPU" in gpulink("link", "a.ptx", "-t", "gfx1100", "--check", "-o", "out", status=2).stderr
