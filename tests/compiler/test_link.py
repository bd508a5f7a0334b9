"""gpulink link and check: symbol resolution, archives, errors and their places, and the NVIDIA target."""

import re
import subprocess

import pytest

TARGETS = ["sm_90", "gfx1100", "cpu"]
HEADER = ".version 8.0\n.target sm_80\n.address_size 64\n"
DECLARE_F = ".extern .func (.param .b32 r) f();\n"
CALL_F = "{ .param .b32 got; call (got), f, (); ld.param.b32 %v, [got]; }"


def kernel(body, name="probe"):
    """A kernel that stores what `body` leaves in %v."""
    return f""".visible .entry {name}(.param .u64 out)
{{
    .reg .b32 %v, %w; .reg .b64 %out;
    {body}
    ld.param.u64 %out, [out];
    st.global.b32 [%out], %v;
    ret;
}}
"""


def function(linkage, name, body):
    """A function that returns what `body` leaves in %v."""
    return f"{linkage} .func (.param .b32 r) {name}() {{ .reg .b32 %v, %w; {body} st.param.b32 [r], %v; ret; }}\n"


def constant(linkage, name, value):
    return function(linkage, name, f"mov.b32 %v, {value};")


CALLER = DECLARE_F + kernel(CALL_F)


@pytest.fixture
def modules(tmp_path):
    """modules(a=text, b=text) writes a.ptx and b.ptx, and returns their names."""

    def write(**texts):
        for name, text in texts.items():
            (tmp_path / f"{name}.ptx").write_text(text if text.startswith(".version") else HEADER + text)
        return [f"{name}.ptx" for name in texts]

    return write


@pytest.fixture
def result_of(gpulink):
    return lambda *inputs: int(gpulink("run", *inputs, "--kernel", "probe", "u32[1]").stdout)


def archive(folder, name, *members):
    subprocess.run(["ar", "rcS", name, *members], cwd=folder, check=True)
    return name


READ_V = kernel("ld.global.u32 %v, [v+4];")
RESOLUTIONS = {
    "extern": (7, CALLER, constant(".visible", "f", 7)),
    "strong beats weak": (7, CALLER, constant(".weak", "f", 1), constant(".visible", "f", 7)),
    "strong beats weak at home": (7, constant(".weak", "f", 1) + kernel(CALL_F), constant(".visible", "f", 7)),
    "internal hides visible": (7, constant("", "f", 7) + kernel(CALL_F), constant(".visible", "f", 1)),
    "internal is not exported": (7, CALLER, constant("", "f", 1), constant(".visible", "f", 7)),
    "internal variables stay apart": (
        34,
        ".global .u32 x = 30;\n" + DECLARE_F + kernel(CALL_F + "ld.global.u32 %w, [x]; add.u32 %v, %v, %w;"),
        ".global .u32 x = 4;\n" + function(".visible", "f", "ld.global.u32 %v, [x];"),
    ),
    "alias": (7, CALLER, constant(".visible", "g", 7) + ".visible .func (.param .b32 r) f();\n.alias f, g;\n"),
    "unsized extern": (7, ".extern .global .u32 v[];\n" + READ_V, ".visible .global .u32 v[2] = {1, 7};\n"),
    "visible beats common": (7, ".common .global .u32 v[2];\n" + READ_V, ".visible .global .u32 v[4] = {1, 7};\n"),
    "dead code may be undefined": (7, kernel("mov.b32 %v, 7;"), DECLARE_F + function(".visible", "g", CALL_F)),
}


@pytest.mark.parametrize("case", RESOLUTIONS)
def test_resolution_does_not_depend_on_order(modules, result_of, case):
    want, *texts = RESOLUTIONS[case]
    inputs = modules(**{f"m{i}": text for i, text in enumerate(texts)})
    assert result_of(*inputs) == want
    assert result_of(*reversed(inputs)) == want


def test_first_weak_definition_wins(modules, result_of):
    a, b, c = modules(a=CALLER, b=constant(".weak", "f", 1), c=constant(".weak", "f", 2))
    assert (result_of(a, b, c), result_of(a, c, b)) == (1, 2)


def test_largest_common_wins_with_the_largest_alignment(gpulink, modules):
    inputs = modules(a=".common .global .align 16 .u32 v[2];\n" + READ_V, b=".common .global .u32 v[64];\n")
    text = gpulink("link", *inputs, "-t", "cpu", "--emit", "ptx", "-o", "-").stdout
    assert re.findall(r".*v\[\d+\];", text) == [".visible .global .align 16 .u32 v[64];"]


ERRORS = {
    "undefined": ("a.ptx:8:36: error: undefined function 'f', needed by 'probe'", CALLER),
    "twice": (
        "c.ptx:4:32: error: 'f' is defined twice: in b.ptx and in c.ptx",
        CALLER,
        constant(".visible", "f", 1),
        constant(".visible", "f", 2),
    ),
    "kind": ("'f' is a function in a.ptx, but a variable in b.ptx", CALLER, ".visible .global .u32 f;\n"),
    "space": (
        "'v' is .global in a.ptx, but .const in b.ptx",
        ".extern .global .u32 v[2];\n" + READ_V,
        ".visible .const .u32 v[2];\n",
    ),
    "size": (
        "'v' has a size of 12 bytes in b.ptx, but 8 bytes in a.ptx",
        ".weak .global .u32 v[2];\n" + READ_V,
        ".weak .global .u32 v[3];\n",
    ),
    "common too large": (
        "'v' has a size of 16 bytes in a.ptx, but 8 bytes in b.ptx",
        ".common .global .u32 v[4];\n" + READ_V,
        ".visible .global .u32 v[2];\n",
    ),
    "parameters": (
        "'f' has 0 parameters in a.ptx, but 1 parameter in b.ptx",
        CALLER,
        ".visible .func (.param .b32 r) f(.param .b32 x) { ret; }\n",
    ),
    "result": (
        "'f' has as result 1 a .param of 4 bytes in a.ptx, but a .param of 8 bytes in b.ptx",
        CALLER,
        ".visible .func (.param .b64 r) f() { ret; }\n",
    ),
    "libdevice": ("libdevice.10.bc", CALLER.replace(" f", " __nv_f")),
}


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("case", ERRORS)
def test_link_errors_are_the_same_everywhere(gpulink, modules, tmp_path, case, target):
    want, *texts = ERRORS[case]
    (tmp_path / "out").write_text("earlier")
    errors = gpulink(
        "link", *modules(**dict(zip("abc", texts, strict=False))), "-t", target, "-o", "out", status=1
    ).stderr
    assert want in errors
    assert errors.count("error:") == 1
    assert (tmp_path / "out").read_text() == "earlier"


def test_check_reports_every_problem(gpulink, modules):
    nvidia_only = kernel("addc.sat.s32 %v, %w, %w;", "saturates")
    inputs = modules(a=CALLER, b=kernel("blend.b32 %v;", "unknown"), c=nvidia_only)
    errors = gpulink("check", *inputs, "-t", "cpu", status=1).stderr
    assert sorted(re.findall(r"^(\w)\.ptx:\d+:\d+: error", errors, re.MULTILINE)) == ["a", "b", "c"]
    assert gpulink("check", "c.ptx").stderr == ""


def test_a_syntax_error_hides_nothing_in_other_inputs(gpulink, modules):
    errors = gpulink("check", *modules(a="nonsense\n", b=kernel("blend.b32 %v;")), status=1).stderr
    assert "a.ptx:4:1: error" in errors and "b.ptx:7:5: error" in errors


def test_kernel_option_drops_the_rest(gpulink, modules):
    inputs = modules(a=CALLER + kernel("mov.b32 %v, 1;", "other"))
    text = gpulink("link", *inputs, "-t", "cpu", "--kernel", "other", "--emit", "ptx", "-o", "-").stdout
    assert "other" in text and "probe" not in text
    assert "no input has a kernel called 'x'" in gpulink("check", *inputs, "--kernel", "x", status=1).stderr


def test_archive_members_are_taken_only_when_needed(gpulink, modules, result_of, tmp_path):
    calls_g = DECLARE_F.replace("f()", "g()") + function(".visible", "f", CALL_F.replace(" f,", " g,"))
    main, *members = modules(main=CALLER, g=constant(".visible", "g", 7), f=calls_g, clash=CALLER, bad="nonsense")
    library = archive(tmp_path, "lib.a", *members)
    assert result_of(library, main) == 7
    errors = gpulink("check", main, archive(tmp_path, "short.a", "f.ptx", "bad.ptx"), status=1).stderr
    assert re.search(r"short\.a\(f\.ptx\):5:\d+: error: undefined function 'g'", errors)
    assert "left out: short.a(bad.ptx)" in errors


def test_an_archive_alone_is_the_program(modules, result_of, tmp_path):
    assert result_of(archive(tmp_path, "all.a", *modules(a=CALLER, b=constant(".visible", "f", 7)))) == 7


@pytest.mark.parametrize(
    "arguments",
    [
        ["-t", "cpu"],
        ["-o", "out"],
        ["-t", "z80", "-o", "out"],
        ["-t", "cpu,cpu", "-o", "out"],
        ["-t", "cpu", "-o", "out", "--emit", "pdf"],
        ["-t", "sm_90", "-o", "out", "--emit", "llvm"],
        ["-t", "cpu", "-o", "out", "--max-registers", "many"],
        ["-t", "cpu", "-o", "out", "--nonsense"],
    ],
)
def test_wrong_usage(gpulink, modules, tmp_path, arguments):
    gpulink("link", *modules(a=kernel("")), *arguments, status=2)
    assert not (tmp_path / "out").exists()


def test_standard_input_and_unreadable_files(gpulink, tmp_path):
    assert "<stdin>:8:36: error" in gpulink("check", "-", input=HEADER + CALLER, status=1).stderr
    (tmp_path / "empty").touch()
    errors = gpulink("check", "missing", "empty", status=1).stderr
    assert "missing" in errors and "empty: error: the input is empty" in errors


@pytest.mark.parametrize("emit", ["image", "lazy", "ptx"])
def test_what_link_writes_can_be_run(gpulink, modules, result_of, emit):
    gpulink("link", *modules(a=CALLER, b=constant(".visible", "f", 7)), "-t", "cpu", "--emit", emit, "-o", "out")
    assert result_of("out") == 7


def test_a_finished_image_is_never_dropped_in_silence(gpulink, modules):
    a, b = modules(a=kernel(""), b=kernel("", "other"))
    gpulink("link", a, "-t", "cpu", "-o", "a.so")
    assert "linked already" in gpulink("link", "a.so", b, "-t", "cpu", "-o", "out", status=1).stderr
    assert "which gfx1100 cannot use" in gpulink("link", "a.so", "-t", "gfx1100", "-o", "out", status=1).stderr


@pytest.mark.parametrize("target", TARGETS)
def test_output_does_not_depend_on_threads(gpulink, modules, request, tmp_path, target):
    if target == "sm_90":
        request.getfixturevalue("nvjitlink")
    kernels = "".join(kernel("ld.global.u32 %v, [v];" + "xor.b32 %v, %v, %w;" * i, f"k{i}") for i in range(6))
    inputs = modules(a=".global .u32 v = 3;\n" + kernels)
    for threads in ("1", "3", "16"):
        gpulink("link", *inputs, "-t", target, "-o", threads, env={"GPULINK_THREADS": threads, "GPULINK_CACHE": "off"})
    assert (tmp_path / "1").read_bytes() == (tmp_path / "3").read_bytes() == (tmp_path / "16").read_bytes()


def test_time_names_the_steps(gpulink, modules):
    notes = gpulink("link", *modules(a=kernel("")), "-t", "cpu", "-o", "out", "--time").stderr
    assert all(re.search(rf"\d ms  {step}", notes) for step in ("parse", "check and resolve", "compile", "join"))


# ---- NVIDIA ----


def test_missing_nvjitlink_says_what_to_set(gpulink, modules):
    arguments = "link", *modules(a=kernel("")), "-t", "sm_90", "-o", "out"
    errors = gpulink(*arguments, env={"GPULINK_NVJITLINK": "/nowhere/lib.so"}, status=1).stderr
    assert "GPULINK_NVJITLINK" in errors and "/nowhere/lib.so" in errors
    assert "not nvJitLink 12 or 13" in gpulink(*arguments, env={"GPULINK_NVJITLINK": "libm.so.6"}, status=1).stderr


def test_targets_of_modules(gpulink, modules, nvjitlink):
    inputs = modules(a=HEADER.replace("sm_80", "sm_90a") + kernel(""))
    gpulink("link", *inputs, "-t", "sm_90", "-o", "out")
    errors = gpulink("link", *inputs, "-t", "sm_80", "-o", "out", status=1).stderr
    assert re.search(r"a\.ptx:2:\d+: error: this module is for sm_90a, which sm_80 cannot run", errors)


def test_ptxas_errors_point_into_the_users_file(gpulink, modules, nvjitlink):
    newer = HEADER.replace("8.0", "99.0") + "// a comment\n\n" + function(".visible", "f", "\nblend.b32 %v;\n")
    errors = gpulink("link", *modules(a=CALLER, b=newer), "-t", "sm_90", "-o", "out", status=1).stderr
    assert "b.ptx:7:1: error: ptxas:" in errors


def test_headers_that_cannot_merge(gpulink, modules, result_of, nvjitlink):
    old = ".version 6.0\n.target sm_50\n.address_size 64\n.extern .global .u32 v;\n"
    old += function(".visible", "f", "ld.global.u32 %w, [v]; shfl.idx.b32 %v, %w, 0, 31;")
    inputs = modules(a=".visible .global .u32 v = 7;\n" + CALLER, b=old)
    gpulink("link", *inputs, "-t", "sm_90", "-o", "out")
    assert result_of(*inputs) == 7


def test_register_cap_holds_against_maxntid(gpulink, root, tmp_path, nvjitlink):
    text = (root / "bench/kernels/nbody.ptx").read_text().replace(")\n{", ")\n.maxntid 64\n{")
    (tmp_path / "a.ptx").write_text(text)

    def registers(*options):
        notes = gpulink("link", "a.ptx", "-t", "sm_90", "-o", "out", "--ptxas", "-v", *options).stderr
        return int(re.search(r"Used (\d+) registers", notes)[1])

    assert registers("--max-registers", "24") <= 24 < registers()


@pytest.mark.parametrize("form", [["-cubin", "-arch=sm_90"], ["-fatbin", "-gencode=arch=compute_90,code=lto_90"]])
def test_native_code_beside_ptx(gpulink, modules, nvjitlink, tools, tmp_path, form):
    (tmp_path / "f.cu").write_text('extern "C" __device__ int g(); extern "C" __device__ int f() { return g() + 1; }')
    tools("nvcc", "-rdc=true", *form, "f.cu", "-o", "native")
    inputs = modules(a=CALLER, b=constant(".visible", "g", 6))
    assert gpulink("link", *inputs, "native", "-t", "sm_90", "-o", "out").stderr == ""
    assert b".text.probe" in (tmp_path / "out").read_bytes()
    assert "'g'" in gpulink("link", "a.ptx", "native", "-t", "sm_90", "-o", "out", status=1).stderr
    assert "native: error" in gpulink("link", *inputs, "native", "-t", "cpu", "-o", "out", status=1).stderr


def test_duplicates_in_cubins_are_found(gpulink, modules, nvjitlink, tools, tmp_path):
    (tmp_path / "f.cu").write_text('extern "C" __device__ int f() { return 1; }')
    tools("nvcc", "-rdc=true", "-cubin", "-arch=sm_90", "f.cu", "-o", "f.cubin")
    a, b = modules(a=CALLER, b=constant(".visible", "f", 2))
    for second in (b, "f.cubin"):
        errors = gpulink("link", a, "f.cubin", second, "-t", "sm_90", "-o", "out", status=1).stderr
        assert f"'f' is defined twice: in f.cubin and in {second}" in errors


def test_an_unknown_directive_of_a_newer_version_is_left_to_nvidia(gpulink, tmp_path):
    header = ".version 9.9\n.target sm_80\n.address_size 64\n"
    directives = ['.future_section "a" { x }', '.future_tuning "fast", 2', ".future_hint 3"]
    (tmp_path / "a.ptx").write_text(header + "{}\n.entry k()\n{}\n{{\n{};\nret;\n}}\n".format(*directives))
    text = gpulink("link", "a.ptx", "-t", "sm_90", "--emit", "ptx", "-o", "-").stdout
    assert [directive for directive in directives if directive not in text] == []
    assert "a.ptx:4:1: error: this directive" in gpulink("check", "a.ptx", "-t", "cpu", status=1).stderr
