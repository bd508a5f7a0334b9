"""IR as compilers write it: math intrinsics, NVVM IR's own intrinsics, constructors, and the text of newer LLVMs."""

import math
import re
import struct

import pytest

NVPTX = 'target triple = "nvptx64-nvidia-cuda"\n'
AMDGCN = 'target triple = "amdgcn-amd-amdhsa"\n'
LANE = "%lane = call i32 @llvm.nvvm.read.ptx.sreg.tid.x()\n"


def kernel(body, triple=NVPTX):
    convention = "ptx_kernel" if triple == NVPTX else "amdgpu_kernel"
    return f"{triple}define {convention} void @k(ptr %p) {{\n{body}\nret void\n}}\n"


def store(values):
    """Stores typed values, 8 bytes apart."""
    return "".join(
        f"%at{i} = getelementptr i64, ptr %p, i32 {i}\nstore {value}, ptr %at{i}\n" for i, value in enumerate(values)
    )


@pytest.fixture(params=["cpu", "gfx1100", "cuda"])
def device(request, amd_interpreter, tools):
    if request.param == "cuda":
        tools.need_nvidia_gpu()
    return amd_interpreter(request.param) if "gfx" in request.param else {"GPULINK_DEVICE": request.param}


@pytest.fixture
def run(gpulink, tools):
    def run_text(text, *arguments, env=None):
        return gpulink("run", tools.write("k.ll", text), *arguments, env=env).stdout.split()

    return run_text


@pytest.fixture
def refused(gpulink, tools):
    def link(text, *arguments):
        return gpulink("link", tools.write("k.ll", text), *arguments, "-o", "out", status=1).stderr

    return link


@pytest.fixture
def libdevice(tools):
    return tools.cuda_file("nvvm/libdevice/libdevice.10.bc")


# ---- Math ----

UNARY = "sin cos tan asin acos atan sinh cosh tanh exp exp2 exp10 log log2 log10".split()  # noqa: SIM905


@pytest.mark.parametrize(("type_", "tolerance"), [("half", 2e-3), ("float", 1e-6), ("double", 1e-14)])
def test_math_intrinsics_call_libdevice(run, libdevice, type_, tolerance):
    calls = {name: f"call {type_} @llvm.{name}({type_} %x)" for name in UNARY}
    calls |= {name: f"call {type_} @llvm.{name}({type_} %x, {type_} 3.0)" for name in ("pow", "atan2")}
    calls |= {"powi": f"call {type_} @llvm.powi({type_} %x, i32 %n)", "fmod": f"frem {type_} 1000.0, %x"}
    calls |= {
        "cosine": f"extractvalue {{{type_}, {type_}}} %both, 1",
        "lane": f"extractelement <2 x {type_}> %v, i32 1",
    }
    cast = "bitcast" if type_ == "double" else "fpext"
    body = f"%x = load volatile {type_}, ptr @x\n%n = load volatile i32, ptr @n\n"
    body += f"%both = call {{{type_}, {type_}}} @llvm.sincos({type_} %x)\n"
    body += f"%pair = insertelement <2 x {type_}> zeroinitializer, {type_} %x, i32 1\n"
    body += f"%v = call <2 x {type_}> @llvm.exp(<2 x {type_}> %pair)\n"
    body += "".join(
        f"%{name} = {call}\n%{name}.wide = {cast} {type_} %{name} to double\n" for name, call in calls.items()
    )
    text = kernel(body + store(f"double %{name}.wide" for name in calls))
    results = run(text + f"@x = global {type_} 0.375\n@n = global i32 -3", libdevice, f"f64[{len(calls)}]")
    x = 0.375
    expected = [{"exp10": lambda x: 10**x}.get(name, getattr(math, name, None))(x) for name in UNARY]
    expected += [x**3, math.atan2(x, 3), x**-3, math.fmod(1000, x), math.cos(x), math.exp(x)]
    assert list(map(float, results)) == pytest.approx(expected, rel=tolerance)


@pytest.mark.parametrize("triple", [NVPTX, AMDGCN], ids=["nvptx", "amdgcn"])
def test_rounding_intrinsics_need_no_library(run, amd_interpreter, triple):
    body = "%x = load double, ptr %p\n%pair = call {double, double} @llvm.modf(double %x)\n"
    body += "%fraction = extractvalue {double, double} %pair, 0\n%whole = extractvalue {double, double} %pair, 1\n"
    for name in ("llround", "lrint"):
        body += f"%{name}.int = call i64 @llvm.{name}(double %x)\n%{name} = sitofp i64 %{name}.int to double\n"
    text = kernel(body + store(f"double %{name}" for name in ("fraction", "whole", "llround", "lrint")), triple)
    assert run(text, "f64[]=-2.5,0,0,0", env=amd_interpreter()) == ["-0.5", "-2", "-3", "-2"]


def test_math_intrinsics_call_ocml(run, tools, amd_interpreter):
    library = (
        AMDGCN + "define linkonce_odr double @__ocml_sin_f64(double %x) {\n%y = fadd double %x, 1.0\nret double %y}"
    )
    text = kernel("%x = load double, ptr %p\n%y = call double @llvm.sin(double %x)\nstore double %y, ptr %p", AMDGCN)
    assert run(text, tools.write("ocml.ll", library), "f64[]=4", env=amd_interpreter()) == ["5"]


@pytest.mark.parametrize(("triple", "remedy"), [(NVPTX, "libdevice.10.bc"), (AMDGCN, "ocml.bc")])
def test_without_a_library_the_intrinsic_and_the_remedy_are_named(gpulink, tools, refused, triple, remedy):
    text = kernel("%x = load float, ptr %p\n%y = call FLAG float @llvm.sin(float %x)\nstore float %y, ptr %p", triple)
    errors = refused(text.replace("FLAG", ""), "-t", "gfx1100")
    assert "'k' calls llvm.sin.f32" in errors and remedy in errors
    gpulink("link", tools.write("rough.ll", text.replace("FLAG", "afn")), "-t", "gfx1100", "-o", "out")


# ---- NVVM IR ----

WARP = """
declare {i32, i1} @llvm.nvvm.shfl.sync.i32(i32, i32, i32, i32, i32)
declare {i32, i1} @llvm.nvvm.vote.sync(i32, i32, i1)
declare {i32, i1} @llvm.nvvm.match.all.sync.i32(i32, i32)
declare {i32, i1} @llvm.nvvm.match.all.sync.i64(i32, i64)
declare void @llvm.nvvm.membar(i32)
declare void @llvm.nvvm.cluster.barrier(i32)
define internal {i32, i1} @shuffle(i32 %mode, i32 %value, i32 %clamp) {
  %pair = call {i32, i1} @llvm.nvvm.shfl.sync.i32(i32 -1, i32 %mode, i32 %value, i32 3, i32 %clamp)
  ret {i32, i1} %pair
}
"""


def test_nvvms_warp_intrinsics(run, device):
    lanes, all_ones = range(32), 2**32 - 1
    cases = {
        "shuffle(i32 0, i32 %lane, i32 31)": [(3, 1) for _ in lanes],
        "shuffle(i32 1, i32 %lane, i32 0)": [(i - 3, 1) if i >= 3 else (i, 0) for i in lanes],
        "shuffle(i32 2, i32 %lane, i32 31)": [(i + 3, 1) if i < 29 else (i, 0) for i in lanes],
        "shuffle(i32 3, i32 %lane, i32 31)": [(i ^ 3, 1) for i in lanes],
        "llvm.nvvm.vote.sync(i32 -1, i32 0, i1 %odd)": [(0, 0)] * 32,
        "llvm.nvvm.vote.sync(i32 -1, i32 1, i1 %odd)": [(0, 1)] * 32,
        "llvm.nvvm.vote.sync(i32 -1, i32 2, i1 false)": [(0, 1)] * 32,
        "llvm.nvvm.vote.sync(i32 -1, i32 3, i1 %odd)": [(0xAAAAAAAA, 0)] * 32,
        "llvm.nvvm.match.all.sync.i32(i32 -1, i32 %lane)": [(0, 0)] * 32,
        "llvm.nvvm.match.all.sync.i64(i32 -1, i64 5)": [(all_ones, 1)] * 32,
    }
    body = (
        LANE + "%odd = trunc i32 %lane to i1\n" + "".join(f"call void @llvm.nvvm.membar(i32 {m})\n" for m in range(3))
    )
    for i, call in enumerate(cases):
        body += f"%r{i} = call {{i32, i1}} @{call}\n"
        body += f"%at{i} = getelementptr [32 x {{i32, i1}}], ptr %p, i32 {i}, i32 %lane\nstore {{i32, i1}} %r{i}, ptr %at{i}\n"
    words = list(map(int, run(kernel(body) + WARP, "--block", "32", f"u32[{64 * len(cases)}]", env=device)))
    assert [(value, flag & 1) for value, flag in zip(words[::2], words[1::2], strict=True)] == sum(cases.values(), [])


def test_nvvms_cluster_intrinsics(gpulink, tools, run):
    body = "call void @llvm.nvvm.membar(i32 4)\n"
    body += "".join(f"call void @llvm.nvvm.cluster.barrier(i32 {flags})\n" for flags in (0, 1, 16, 1))
    assert run(kernel(body + "store i32 1, ptr %p") + WARP, "u32[1]") == ["1"]
    ptx = gpulink("link", "k.ll", "-t", "sm_90", "--emit", "ptx", "-o", "-").stdout
    assert re.findall(r"\S*cluster[^;]*", ptx) == [
        "fence.sc.cluster",
        *(f"barrier.cluster.{step}" for step in ("arrive", "wait", "arrive.relaxed", "wait")),
    ]


def test_nvvms_matrix_intrinsics(run, device):
    name, halves, floats = "llvm.nvvm.hmma.m16n16k16", ", ".join(["i32"] * 8), ", ".join(["float"] * 8)
    a, b = ([(i * step) % 7 - 3 for i in range(256)] for step in (3, 5))
    text = "".join(
        f"@{label} = addrspace(1) global [256 x half] [{', '.join(f'half {v}.0' for v in values)}], align 32\n"
        for label, values in (("a", a), ("b", b))
    )
    text += "".join(f"declare {{{halves}}} @{name}.ld.{matrix}.p1i32(ptr addrspace(1), i32, i32)\n" for matrix in "ab")
    text += f"declare {{{floats}}} @{name}.ld.c.f32.p0f32(ptr, i32, i32)\n"
    text += f"declare {{{floats}}} @{name}.mma.f32.f32(i32, i32, {halves}, {halves}, {floats})\n"
    text += f"declare void @{name}.st.c.f32.p0float(ptr, i32, i32, {floats})\n"

    def call(label, types, callee):
        parts = "".join(f"%{label}{i} = extractvalue {{{types}}} %{label}, {i}\n" for i in range(8))
        return f"%{label} = call {{{types}}} @{name}.{callee}\n{parts}"

    def parts(label, type_):
        return ", ".join(f"{type_} %{label}{i}" for i in range(8))

    body = call("a", halves, "ld.a.p1i32(ptr addrspace(1) @a, i32 16, i32 0)")
    body += call("b", halves, "ld.b.p1i32(ptr addrspace(1) @b, i32 16, i32 1)")
    body += call("c", floats, "ld.c.f32.p0f32(ptr %p, i32 16, i32 0)")
    body += call(
        "d", floats, f"mma.f32.f32(i32 1, i32 0, {parts('a', 'i32')}, {parts('b', 'i32')}, {parts('c', 'float')})"
    )
    body += f"call void @{name}.st.c.f32.p0float(ptr %p, i32 16, i32 0, {parts('d', 'float')})"
    results = run(kernel(body) + text, "--block", "32", "f32[]=" + ",".join(map(str, range(256))), env=device)
    assert list(map(float, results)) == [
        i + sum(a[i // 16 * 16 + k] * b[i % 16 * 16 + k] for k in range(16)) for i in range(256)
    ]


@pytest.mark.parametrize(
    ("call", "complaint"),
    [
        ("void @llvm.nvvm.membar(i32 %lane)", "llvm.nvvm.membar with an argument 1 that is not a constant"),
        ("void @llvm.nvvm.membar(i32 3)", "reserved mode 3"),
        ("i32 @llvm.nvvm.vote.sync(i32 1)", "other types"),
        ("void @llvm.nvvm.teleport()", "'k' calls llvm.nvvm.teleport, which is no intrinsic"),
    ],
)
def test_a_bad_intrinsic_is_named(refused, call, complaint):
    declarations = "declare void @llvm.nvvm.membar(i32)\ndeclare void @llvm.nvvm.teleport()\n"
    declarations += "declare i32 @llvm.nvvm.vote.sync(i32)\n"
    assert complaint in refused(kernel(f"{LANE}call {call}") + declarations, "-t", "cpu")


# ---- Constructors ----


def appends_digits(list_name, entries):
    """Each function appends its digit to @g, in a way that the optimiser cannot compute."""
    items = ", ".join(
        f"{{i32, ptr, ptr}} {{i32 {priority}, ptr @append{digit}, ptr null}}" for priority, digit in entries
    )
    return f"@llvm.{list_name} = appending global [{len(entries)} x {{i32, ptr, ptr}}] [{items}]\n" + "".join(
        f"define internal void @append{digit}() {{\n%old = load volatile i32, ptr addrspace(1) @g\n"
        f"%shifted = mul i32 %old, 10\n%new = add i32 %shifted, {digit}\n"
        "store volatile i32 %new, ptr addrspace(1) @g\nret void\n}\n"
        for _, digit in entries
    )


def with_constructors(triple=NVPTX):
    text = (
        kernel("%v = load i32, ptr addrspace(1) @g\nstore i32 %v, ptr %p", triple) + "@g = addrspace(1) global i32 0\n"
    )
    return text + appends_digits("global_ctors", [(65535, 3), (101, 1), (200, 2)])


@pytest.mark.parametrize("choice", [[], ["--kernel", "k"]])
def test_constructors_run_once_and_in_order(run, device, choice):
    assert run(with_constructors(), *choice, "--grid", "3", "--block", "64", "u32[1]", env=device) == ["123"]


def test_constructors_of_amdgcn_ir_run(run, amd_interpreter):
    assert run(with_constructors(AMDGCN), "--kernel", "k", "u32[1]", env=amd_interpreter()) == ["123"]


def test_an_image_has_constructors_only_if_something_will_run_them(gpulink, refused, amd_interpreter):
    for target in ("sm_90", "gfx1100"):
        assert "constructors" in refused(with_constructors(), "-t", target)
    gpulink("link", "k.ll", "-t", "gfx1100", "--constructors", "gpulink", "-o", "k.hsaco")
    assert gpulink("run", "k.hsaco", "u32[1]", env=amd_interpreter()).stdout.split() == ["123"]
    gpulink("link", "k.ll", "-t", "cpu", "--kernel", "k", "-o", "k.so")
    assert gpulink("run", "k.so", "u32[1]").stdout.split() == ["123"]


def test_openmp_gets_the_constructors_in_its_own_form(gpulink, tools):
    tools.need_nvjitlink()
    gpulink("wrap", tools.write("k.ll", with_constructors()), "-t", "sm_90", "--runtime", "openmp", "-o", "k.o")
    assert "nvptx$device$init" in gpulink("inspect", "k.o").stdout


def test_destructors_run_when_the_module_goes(run):
    text = "@llvm.global_dtors = appending global [1 x {i32, ptr, ptr}] [{i32, ptr, ptr} {i32 1, ptr @end, ptr null}]\n"
    text += '@word = constant [6 x i8] c"gone\\0A\\00"\ndeclare i32 @vprintf(ptr, ptr)\n'
    text += "define void @end() {\ncall i32 @vprintf(ptr @word, ptr null)\nret void\n}"
    assert sorted(run(kernel("store i32 1, ptr %p") + text, "u32[1]")) == ["1", "gone"]


# ---- Newer LLVMs ----


def test_newer_literals_keep_their_bits(run):
    literals = {
        "float f0x3FB8AA3B": 0x3FB8AA3B,
        "float f0x7F800001": 0x7F800001,
        "float 1.000000e-01": struct.unpack("<I", struct.pack("<f", 0.1))[0],
        "float 1.00000005960464477539062500001": 0x3F800001,  # rounding to a double first would give 1
        "float -inf": 0xFF800000,
        "float +qnan": 0x7FC00000,
        "float -nan(0x5)": 0xFFC00005,
        "float +snan(0x2)": 0x7F800002,
        "float 0x1.8p+1": 0x40400000,
        "half 3.000490e-01": 0x34CD,
        "half f0x3C01": 0x3C01,
        "bfloat f0x3F33": 0x3F33,
        "bfloat +inf": 0x7F80,
        "double f0x3BF921FB54442D19": 0x3BF921FB54442D19,
        "double +inf": 0x7FF0000000000000,
        "<2 x float> splat (float f0x3F800001)": 0x3F8000013F800001,
    }
    text = kernel(store(literals) + "br label %f0x12345678\nf0x12345678: ; float +inf")
    assert [int(word, 0) for word in run(text, f"b64[{len(literals)}]")] == list(literals.values())


def test_the_newer_triple_and_attributes_of_amd(gpulink, tools, refused):
    text = 'target triple = "amdgpu9.42-amd-amdhsa"\n'
    text += 'define amdgpu_kernel void @k() denormal_fpenv(float: preservesign) "uniform-work-group-size" { ret void }'
    assert "compiled for gfx942, not for gfx1100" in refused(text, "-t", "gfx1100")
    assembly = gpulink("link", "k.ll", "-t", "gfx942", "--emit", "asm", "-o", "-").stdout
    assert ".amdhsa_float_denorm_mode_32 0" in assembly and ".amdhsa_float_denorm_mode_16_64 3" in assembly
    assert ".uniform_work_group_size: 1" in assembly


def test_unreadable_newer_ir_names_both_versions(tools, refused):
    own = tools("llvm-config", "--version").strip()
    errors = refused(kernel("store float +inf, ptr %p\nteleport"), "-t", "cpu")
    assert "k.ll:4:1" in errors and f"looks newer than gpulink's LLVM {own}" in errors and "LLVM 23 or later" in errors
    changed = "store float +inf, ptr %p\ncall void @llvm.nvvm.bar.warp.sync(i64 0, i64 0)"
    assert "looks newer" in refused(kernel(changed) + "declare void @llvm.nvvm.bar.warp.sync(i64, i64)", "-t", "cpu")
    assert "LLVM 31 or later" in refused(kernel("teleport") + '!0 = !{!"clang version 31.1.0"}', "-t", "cpu")


def test_the_verifiers_reason_survives_debug_information(refused):
    flags = '!llvm.module.flags = !{!0}\n!0 = !{i32 2, !"Debug Info Version", i32 3}'
    assert "Only PHI nodes may reference their own value" in refused(kernel("%a = add i32 %a, 1") + flags, "-t", "cpu")


def test_llvms_nodes_are_never_shown(refused):
    body = '%x = load double, ptr %p\n%y = call float @llvm.fptrunc.round(double %x, metadata !"round.upward")\n'
    errors = refused(kernel(body + "store float %y, ptr %p"), "-t", "cpu")
    assert (
        "no instruction for the operation fptrunc_round with a result of the type f32, in 'k'" in errors
        and "in 'k'" in errors
    )
    assert len(errors.splitlines()) == 1 and " = " not in errors
