"""Where ptxas judges what the table refuses, and where nvJitLink runs in a worker."""

import ctypes
import os
import re

import pytest

HEADER = ".version 8.0\n.target sm_80\n.address_size 64\n"
REGISTERS = ".reg .b16 %h<8>; .reg .b32 %r<4>; .reg .f32 %f; .reg .b64 %out; ld.param.u64 %out, [out];"
UNLISTED_QUIRK = "abs.f32 %f, %r0+4;"
CRASHES = [
    "ld.global.v8.b16 {%h0, %h1, %h2, %h3, %h4, %h5, %h6, %h7}, [%out];",
    ".param .b32 never; ld.param.b32 %r0, [never];",
    "st.global.b32 [%laneid], %r0;",
]

pytestmark = pytest.mark.usefixtures("nvjitlink")


@pytest.fixture
def module(tmp_path):
    """The body starts on line 5 of a.ptx."""

    def write(body):
        text = f"{HEADER}.visible .entry k(.param .u64 out) {{ {REGISTERS}\n{body}\nst.global.b32 [%out], %r0; }}\n"
        (tmp_path / "a.ptx").write_text(text)
        return "a.ptx"

    return write


def test_what_ptxas_accepts_links_for_nvidia(gpulink, module, tmp_path):
    for command in (["check"], ["check", "-t", "sm_90"], ["link", "-t", "sm_90", "-o", "out"]):
        assert "a.ptx:5:13: warning: an offset can only" in gpulink(*command, module(UNLISTED_QUIRK)).stderr
    assert b".text.k" in (tmp_path / "out").read_bytes()


def test_without_ptxas_the_table_decides(gpulink, module):
    name, error = module(UNLISTED_QUIRK), "a.ptx:5:13: error: an offset can only"
    assert error in gpulink("check", name, env={"GPULINK_NVJITLINK": "none"}, status=1).stderr
    assert error in gpulink("check", name, "-t", "cpu", status=1).stderr


@pytest.mark.parametrize("fault", ["not.b32 %r0;", "stray;"])
def test_one_fault_keeps_every_error(gpulink, module, fault):
    errors = gpulink("check", module(f"{UNLISTED_QUIRK}\n{fault}"), status=1).stderr
    assert "a.ptx:5:13: error:" in errors and "a.ptx:6:1: error:" in errors


def test_a_quirk_is_not_rewritten_by_the_inliner(gpulink, module, tmp_path):
    (tmp_path / "b.ptx").write_text(HEADER + ".visible .func f(.param .b32 x) { .reg .b32 r; ld.param.b32 r, [x]; }")
    caller = module("{ .extern .func f(.param .b32 x); .param .b32 a; st.param.finite.b32 [a], %r0; call f, (a); }")
    assert "st.param.finite.b32" in gpulink("link", caller, "b.ptx", "-t", "sm_90", "--emit", "ptx", "-o", "-").stdout


def errors_of_crash(gpulink, tmp_path, *arguments):
    try:
        errors = gpulink("link", *arguments, "-t", "sm_90", "-o", "out", status=1).stderr
    except AssertionError:
        if not (tmp_path / "out").exists():
            raise
        pytest.skip("this nvJitLink compiles it")
    assert "error: the compiler was ended by signal" in errors
    return errors.partition("by signal")[2]


@pytest.mark.parametrize("body", CRASHES)
def test_a_crash_of_ptxas_is_an_error_that_names_a_place(gpulink, module, tmp_path, body):
    assert re.search(r"a\.ptx:[45]:\d+: note", errors_of_crash(gpulink, tmp_path, module(body)))


def test_the_command_survives_any_crash_of_ptxas(gpulink, module, tmp_path):
    name = module("cp.async.ca.shared.global.L2::cache_hint [%r0], [%h0], 4, %out;")
    assert "a.ptx:4:17: note: ptxas was compiling 'k'" in errors_of_crash(gpulink, tmp_path, name)


def test_an_isolated_link_gives_the_same_image_and_log(gpulink, root, tmp_path):
    def link(choice):
        inputs = root / "bench/link/kernels.ptx", root / "bench/link/operators.ptx"
        flags = "--ptxas", "--warn-on-spills", "--max-registers", 16, "--cache", "off"
        log = gpulink("link", *inputs, *flags, "-t", "sm_90", "-o", choice, env={"GPULINK_ISOLATE": choice}).stderr
        return (tmp_path / choice).read_bytes(), log

    image, log = link("off")
    assert log and (image, log) == link("on")


def test_only_the_worker_loads_nvjitlink_and_both_ways_share_the_cache(gpulink, module):
    def link(choice):
        settings = {"LD_DEBUG": "files", "GPULINK_ISOLATE": choice}
        return gpulink("link", module(""), "-t", "sm_90", "-o", "out", "--time", env=settings).stderr

    cold = link("auto")
    assert "ms  compile" in cold and not re.search(r"calling init: \S*libnvJitLink", cold)
    assert "find the whole result in the cache" in link("off")


def test_a_newer_library_that_does_not_load_is_passed_over(gpulink, tools, module, tmp_path):
    source = tools.write("broken.c", "extern int absent; int __nvJitLinkCreate_13_9(void) { return absent; }")
    tools("cc", "-shared", "-fPIC", source, "-o", "libnvJitLink.so.13")
    gpulink("link", module(""), "-t", "sm_90", "-o", "out", env={"LD_LIBRARY_PATH": str(tmp_path)})
    assert (tmp_path / "out").read_bytes().startswith(b"\x7fELF")


SETS_CONDITIONAL = f"""{HEADER}.extern .func cudaGraphSetConditional(.param .b64 handle, .param .b32 value);
.visible .entry k(.param .u64 handle) {{
.reg .b64 %handle; ld.param.u64 %handle, [handle]; call cudaGraphSetConditional, (%handle, 1); }}"""


def test_relocatable_code_gets_gpulinks_conditionals_only_for_gpulinks_devices(gpulink, tools):
    def is_defined(*flags):
        gpulink("link", "k.o", "-t", "sm_90", "-o", "out", *flags)
        return "UND" not in re.search(r".* cudaGraphSetConditional$", tools("readelf", "-sW", "out"), re.MULTILINE)[0]

    tools("ptxas", "-c", "-arch=sm_90", tools.write("k.ptx", SETS_CONDITIONAL), "-o", "k.o")
    assert is_defined("--constructors", "gpulink") and not is_defined()


def test_only_an_explicit_wish_needs_the_worker(gpulink, module):
    arguments = "link", module(""), "-t", "sm_90", "-o", "out", "--cache", "off"
    gpulink(*arguments, env={"GPULINK_PLUGIN": "/nowhere"})
    assert (
        "/nowhere" in gpulink(*arguments, env={"GPULINK_PLUGIN": "/nowhere", "GPULINK_ISOLATE": "on"}, status=1).stderr
    )


def test_an_isolated_link_keeps_its_time_limit(gpulink, module):
    slow = module("div.rn.f32 %f, %f, %f; st.volatile.f32 [%out], %f;\n" * 20000)
    arguments = "link", slow, "-t", "sm_90", "-o", "out", "--time-limit-ms", 50
    assert "time limit of 0.05 s" in gpulink(*arguments, status=1).stderr


def test_the_programs_of_exec_choose_for_themselves(gpulink):
    assert gpulink("exec", "--", "sh", "-c", "echo ${GPULINK_ISOLATE-unset}").stdout == "unset\n"


@pytest.mark.parametrize("body", ["", UNLISTED_QUIRK, *CRASHES])
def test_a_host_with_default_options_lives_on_and_has_no_child(build, module, tmp_path, body):
    path = bytes(tmp_path / module(body))
    if (host := os.fork()) == 0:
        try:
            given = (ctypes.c_char_p * 3)(None, None, path)
            library = ctypes.CDLL(build / "lib/libgpulink.so")
            library.gpulink_link(given, ctypes.c_size_t(1), b"sm_90", None, None, ctypes.byref(ctypes.c_void_p()))
            os.waitpid(-1, os.WNOHANG)
        except ChildProcessError:
            os._exit(0)
        finally:
            os._exit(1)
    assert os.waitpid(host, 0)[1] == 0
