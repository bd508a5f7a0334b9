"""Inputs that have broken other tools get the same answer on every target."""

from pathlib import Path

import pytest
from toolchains import FIXTURES

INPUTS = Path(__file__).parent.parent / "inputs"


@pytest.fixture(params=["sm_90", "gfx1100", "cpu"])
def target(request):
    if request.param.startswith("sm_"):
        request.getfixturevalue("nvjitlink")
    return request.param


@pytest.fixture
def link(gpulink, target, tmp_path):
    """Gives the diagnostics."""

    def run(*inputs, status=0):
        result = gpulink("link", *inputs, "-t", target, "-o", tmp_path / "image", cwd=INPUTS, status=status)
        assert (tmp_path / "image").exists() == (status == 0)
        return result.stderr

    return run


@pytest.fixture
def assert_prints(gpulink, target, amd_interpreter, tmp_path):
    """Runs what was linked; a cubin is only searched for the kernel."""

    def check(argument, printed):
        if target.startswith("sm_"):
            assert "probe" in gpulink("inspect", tmp_path / "image").stdout
        else:
            settings = amd_interpreter(target) if target.startswith("gfx") else None
            assert gpulink("run", tmp_path / "image", argument, env=settings).stdout.strip() == printed

    return check


@pytest.mark.parametrize("name", ["bom.ptx", "utf8_comment.ptx"])
def test_bytes_outside_ascii(link, assert_prints, name):
    assert link(name) == ""
    assert_prints("u32[1]", "7")


def test_a_newer_version_is_a_warning(link, assert_prints):
    assert link("version_newer.ptx").count("warning") == 1
    assert_prints("u32[1]", "7")


@pytest.mark.parametrize(("name", "entries"), [("concat.fatbin", ["sm_80", "sm_90"]), ("version2.offload", ["sm_"])])
def test_the_newest_containers(link, gpulink, name, entries):
    assert link(name) == ""
    listing = gpulink("inspect", INPUTS / name).stdout
    assert [entry for entry in entries if f"ptx for {entry}" not in listing] == []


def test_ir_with_a_byte_order_mark(link, assert_prints, tmp_path):
    text = 'target triple = "nvptx64"\ndefine ptx_kernel void @probe(ptr %p) { store i32 7, ptr %p\nret void }'
    (tmp_path / "marked.ll").write_text(text, encoding="utf-8-sig")
    assert link(tmp_path / "marked.ll") == ""
    assert_prints("u32[1]", "7")


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-le", "utf-16-be"])
def test_utf_16_is_named(link, tmp_path, encoding):
    (tmp_path / "wide.ptx").write_text((INPUTS / "helper_strong.ptx").read_text(), encoding=encoding)
    assert "wide.ptx: error: this text is in UTF-16" in link(tmp_path / "wide.ptx", status=1)


def test_lines_that_end_with_cr_alone_lose_no_kernel(gpulink, tmp_path):
    lines = [".version 8.0", ".target sm_80", ".entry first() { ret; }", "// next", ".entry second() { ret; }"]
    (tmp_path / "old.ptx").write_bytes("\r".join(lines).encode())
    assert "the lines end with CR alone" in gpulink("check", "old.ptx", status=1).stderr


@pytest.mark.parametrize(
    ("inputs", "words"),
    [
        (["interior_nul.ptx"], ["interior_nul.ptx:16:1: error", "NUL"]),
        (["calls_extern.ptx"], ["calls_extern.ptx:16:", "'helper'"]),
        (["calls_extern.ptx", "helper_is_data.ptx"], ["'helper'", "function", "variable"]),
        (["one_bad_kernel.ptx"], ["one_bad_kernel.ptx:23:", "blend"]),
        (["dotted_symbol.ptx"], ["dotted_symbol.ptx:6:", "syntax error"]),
        (["libdevice_call.ptx"], ["__nv_cbrtf", "libdevice.10.bc"]),
    ],
    ids=lambda value: value[-1],
)
def test_an_error_names_the_cause_and_the_place(link, inputs, words):
    error = link(*inputs, status=1)
    assert [word for word in words if word not in error] == []


def test_one_strong_definition_links_and_two_do_not(link, assert_prints, tmp_path):
    second = tmp_path / "second.ptx"
    second.write_text((INPUTS / "helper_strong.ptx").read_text().replace("11", "12"))
    error = link("calls_extern.ptx", "helper_strong.ptx", second, status=1)
    assert [word for word in ("'helper'", "helper_strong.ptx", "second.ptx") if word not in error] == []
    link("calls_extern.ptx", "helper_strong.ptx")
    assert_prints("u32[1]", "11")


def test_libdevice_resolves_its_functions(link, assert_prints, tools):
    link("libdevice_call.ptx", tools.cuda_file("nvvm/libdevice/libdevice.10.bc"))
    assert_prints("f32[]=27", "3")


def test_a_fatbin_for_another_gpu_lists_what_it_holds(gpulink, target):
    fatbin, other = FIXTURES / "only_sm90a.fatbin", "sm_80" if target == "sm_90" else target
    assert "it holds: cubin for sm_90a" in gpulink("link", fatbin, "-t", other, "-o", "image", status=1).stderr


def test_that_fatbin_links_for_its_own_gpu(gpulink, nvjitlink):
    gpulink("link", FIXTURES / "only_sm90a.fatbin", "-t", "sm_90a", "-o", "image")
    assert "cubin for sm_90a" in gpulink("inspect", "image").stdout


def test_a_variable_that_points_at_itself_is_explained(link):
    assert "'ring' leads back to its own address" in link("self_pointer.ll", status=1)
