"""LLVM IR, bitcode libraries and relocatable objects as inputs of a link."""

import math
import random
import struct
import subprocess

import pytest
from toolchains import FIXTURES

NVPTX = 'target triple = "nvptx64-nvidia-cuda"\n'
AMDGCN = 'target triple = "amdgcn-amd-amdhsa"\n'
HOST = 'target triple = "x86_64-unknown-linux-gnu"\n'

PROBE = """
declare i32 @helper(i32)
define {convention} void @probe(ptr %out) {{
  %value = call i32 @helper(i32 20)
  store i32 %value, ptr %out
  ret void
}}
"""
HELPER = "define {linkage} i32 @helper(i32 %x) {{\n  %sum = add i32 %x, {addend}\n  ret i32 %sum\n}}\n"
STORE_SEVEN = (
    "define amdgpu_kernel void @{name}(ptr addrspace(1) %out) {{\n store i32 7, ptr addrspace(1) %out\n ret void\n}}"
)

# What the same formulas give in CUDA C++, built by nvcc 13.0 and run on an H100.
MIXED_ON_H100 = [0x403504F3, 0x40C00000, 0x3FB504F3, 0x427CFB72, 0x3F68C7B8, 0x3ED30132]
MIXED_ON_H100 += [0x3EF57744, 0x3F53AE61, 0x403504F3, 0x41D80000, 0x3EB504F3, 0x46F70D8E]


def helper(addend=22, linkage=""):
    return HELPER.format(linkage=linkage, addend=addend)


def numbers(output):
    return [float(word) for word in output.split(":")[-1].replace(",", " ").split()]


@pytest.fixture(params=["cpu", "gfx1100", "gfx942", "cuda"])
def device(request, amd_interpreter, tools):
    if request.param == "cuda":
        tools.need_nvidia_gpu()
    return amd_interpreter(request.param) if "gfx" in request.param else {"GPULINK_DEVICE": request.param}


@pytest.fixture
def probe(gpulink):
    def run(*inputs, env=None):
        return numbers(gpulink("run", *inputs, "--kernel", "probe", "s32[1]", env=env).stdout)

    return run


@pytest.fixture
def refused(gpulink, tmp_path):
    def link(*arguments):
        errors = gpulink("link", *arguments, "-o", "refused", status=1).stderr
        assert not (tmp_path / "refused").exists()
        return errors

    return link


@pytest.fixture
def kernel(tools):
    return tools.write("kernel.ll", NVPTX + PROBE.format(convention="ptx_kernel"))


@pytest.fixture
def amd_object(tools):
    def compile_object(name, text, processor="gfx1100"):
        tools("llc", f"-mcpu={processor}", "-filetype=obj", tools.write(f"{name}.ll", AMDGCN + text), "-o", f"{name}.o")
        return f"{name}.o"

    return compile_object


def test_c_kernel_with_libdevice_and_ptx(gpulink, tools, device):
    libdevice = tools.cuda_file("nvvm/libdevice/libdevice.10.bc")
    tools("clang", "--target=nvptx64-nvidia-cuda", "-O2", "-emit-llvm", "-c", FIXTURES / "mixed.c", "-o", "mixed.bc")
    inputs = ["mixed.bc", libdevice, FIXTURES / "twice.ptx"]
    gpulink("run", *inputs, "--block", 4, "out=values:f32[12]=2,9,0.5,1000", env=device)
    xs = [2, 9, 0.5, 1000]
    model = [2 * math.sqrt(x) for x in xs] + [math.sin(x) for x in xs] + [x**1.5 for x in xs]
    assert list(struct.unpack("12f", tools.read("values"))) == pytest.approx(model, rel=2**-22)
    assert list(struct.unpack("12I", tools.read("values"))) == MIXED_ON_H100


def test_libdevice_gives_only_what_ptx_needs(gpulink, tools):
    libdevice = tools.cuda_file("nvvm/libdevice/libdevice.10.bc")
    text = (FIXTURES / "twice.ptx").read_text().replace(".visible", ".extern").split("{")[0] + ";\n"
    text += ".visible .entry k(.param .u64 p) { .reg .b64 %a, %f; ld.param.u64 %a, [p]; mov.u64 %f, twice; st.b64 [%a], %f; }"
    tools.write("user.ptx", text.replace("twice", "__nv_cbrtf"))
    ptx = gpulink("link", "user.ptx", libdevice, "-t", "sm_80", "--emit", "ptx", "-o", "-").stdout
    assert {
        word.split("(")[0].rstrip(";") for word in ptx.split() if word.startswith("__nv_") and "param" not in word
    } == {"__nv_cbrtf"}


def test_ir_modules_link_with_each_other(tools, probe, kernel, device):
    tools("llvm-as", tools.write("helper.ll", NVPTX + helper()), "-o", "helper.bc")
    assert probe(kernel, "helper.bc", env=device) == [42]


SHORT_POINTERS = 'target datalayout = "e-p3:32:32-p4:32:32-p5:32:32-i64:64-i128:128-v16:16-v32:32-n16:32:64"\n'
POINTER_IN_A_RECORD = """
@cell = internal addrspace(3) global i32 poison
@record = internal addrspace(1) global { ptr addrspace(3), i32 } { ptr addrspace(3) null, i32 20 }
declare i32 @helper(i32)
define ptx_kernel void @probe(ptr %out) {
  store volatile ptr addrspace(3) @cell, ptr addrspace(1) @record
  %field = getelementptr i8, ptr addrspace(1) @record, i64 4
  %twenty = load volatile i32, ptr addrspace(1) %field
  %cell = load volatile ptr addrspace(3), ptr addrspace(1) @record
  call void asm sideeffect "st.shared.b32 [$0], $1;", "r,r,~{memory}"(ptr addrspace(3) %cell, i32 %twenty)
  %stored = load volatile i32, ptr addrspace(3) @cell
  %value = call i32 @helper(i32 %stored)
  store i32 %value, ptr %out
  ret void
}
"""


def test_short_pointers_stay_short(tools, probe, device):
    tools.write("short.ll", SHORT_POINTERS + NVPTX + POINTER_IN_A_RECORD)
    assert probe("short.ll", tools.write("helper.ll", NVPTX + helper()), env=device) == [42]


@pytest.mark.parametrize(
    ("layout", "record", "culprit"),
    [("e-i64:64-i128:128", "{ ptr addrspace(3) }", "ptr addrspace(3)"), ("e-i64:64", "{ i8, i128 }", "{ i8, i128 }")],
)
def test_a_layout_that_would_move_data_is_refused(tools, refused, layout, record, culprit):
    tools.write("short.ll", SHORT_POINTERS + NVPTX + POINTER_IN_A_RECORD)
    variable = f"@table = global [2 x {record}] zeroinitializer\n"
    tools.write("other.ll", f'target datalayout = "{layout}"\n' + NVPTX + helper() + variable)
    assert f"other.ll: error: 'table' keeps {culprit} in memory" in refused("short.ll", "other.ll", "-t", "cpu")


def test_ptx_calls_ir(gpulink, tools, probe, kernel):
    tools("llc", "-mcpu=sm_80", kernel, "-o", "kernel.ptx")
    unused = "declare void @missing()\ndefine void @unused() {\n call void @missing()\n ret void\n}\n"
    assert probe("kernel.ptx", tools.write("helper.ll", NVPTX + helper() + unused)) == [42]


def test_a_library_yields_to_any_other_definition(tools, probe, kernel):
    tools.write("library.ll", NVPTX + helper(1, "linkonce_odr"))
    tools("llc", "-mcpu=sm_80", tools.write("own.ll", NVPTX + helper(2)), "-o", "own.ptx")
    assert probe("library.ll", kernel) == [21]
    assert probe("library.ll", kernel, "own.ll") == [22]
    assert probe("library.ll", kernel, "own.ptx") == [22]


def test_libraries_need_each_other_in_any_order(tools, probe, kernel):
    def link(name, callee):
        return f"declare i32 @{callee}(i32)\ndefine linkonce_odr i32 @{name}(i32 %x) {{\n %y = call i32 @{callee}(i32 %x)\n ret i32 %y\n}}\n"

    tools.write("a.ll", NVPTX + link("helper", "middle") + helper(5, "linkonce_odr").replace("helper", "last"))
    tools.write("b.ll", NVPTX + link("middle", "last"))
    assert probe("b.ll", "a.ll", kernel) == [25]


def test_bitcode_members_of_an_archive_are_taken_when_needed(tools, probe, kernel):
    tools("llvm-as", tools.write("needed.ll", NVPTX + helper()), "-o", "needed.bc")
    tools("llvm-as", kernel, "-o", "would_clash.bc")
    tools("llvm-ar", "rc", "libparts.a", "would_clash.bc", "needed.bc")
    assert probe(kernel, "libparts.a") == [42]


def test_duplicate_and_undefined_symbols_are_named(tools, refused, kernel):
    tools.write("a.ll", NVPTX + helper(1))
    tools("llc", "-mcpu=sm_80", tools.write("b.ll", NVPTX + helper(2)), "-o", "b.ptx")
    assert "'helper'" in refused(kernel, "-t", "cpu")
    for second in ("b.ll", "b.ptx"):
        errors = refused(kernel, "a.ll", second, "-t", "cpu")
        assert "'helper'" in errors and "a.ll" in errors and second in errors


@pytest.mark.parametrize(
    ("text", "complaint"),
    [("@helper = global i32 0", "a variable in the other"), (helper().replace("i32", "i64"), "different signatures")],
)
def test_mismatches_between_modules_are_errors(tools, refused, kernel, text, complaint):
    errors = refused(kernel, tools.write("other.ll", NVPTX + text), "-t", "cpu")
    assert "kernel.ll and other.ll" in errors and complaint in errors


def test_only_the_kernel_asked_for_is_compiled(gpulink, tools):
    text = AMDGCN + STORE_SEVEN.format(name="k") + PROBE.format(convention="amdgpu_kernel")
    gpulink("link", tools.write("two.ll", text), "--kernel", "k", "-t", "gfx1100", "-o", "k.hsaco")
    assert "probe" not in gpulink("inspect", "k.hsaco").stdout


@pytest.mark.parametrize(
    "flags", [["-O0", "-g"], ["-O2", "-g"], ["-O2", "-march=sm_52"], ["-O2", "-march=sm_90", "--cuda-feature=+ptx80"]]
)
def test_what_clang_writes(tools, probe, device, flags):
    source = """
typedef struct { int values[5]; } Five;
static int fibonacci(int n) { return n < 2 ? n : fibonacci(n - 1) + fibonacci(n - 2); }
static int last(Five five) { return five.values[4]; }
int (*volatile pick)(Five) = last;
__attribute__((device_kernel)) void probe(int *out) { *out = fibonacci(*out + 8) + pick((Five){{1, 2, 3, 4, 21}}); }"""
    tools("clang", "--target=nvptx64-nvidia-cuda", *flags, "-emit-llvm", "-c", tools.write("k.c", source))
    assert probe("k.bc", env=device) == [42]


def test_ir_may_begin_with_a_comdat(gpulink, tools):
    text = "$k = comdat any\ndefine ptx_kernel void @k() comdat {\n  ret void\n}\n"
    assert "llvm-ir" in gpulink("inspect", tools.write("k.ll", text)).stdout


def test_old_ir_with_typed_pointers_and_annotations(tools, probe):
    text = """
define void @probe(i32* %out) {
  store i32 42, i32* %out
  ret void
}
!nvvm.annotations = !{!0}
!0 = !{void (i32*)* @probe, !"kernel", i32 1}"""
    assert probe(tools.write("old.ll", NVPTX + text)) == [42]


def test_internal_names_are_respelt(tools, probe, device):
    text = """
@"0 table" = internal addrspace(1) constant [2 x i32] [i32 5, i32 40]
@0 = internal addrspace(1) global i32 1
@WARP_SZ = internal addrspace(1) global i32 2
define internal i32 @"core::get<é>.1"(i32 %i) noinline {
  %p = getelementptr i32, ptr addrspace(1) @"0 table", i32 %i
  %v = load i32, ptr addrspace(1) %p
  ret i32 %v
}
define ptx_kernel void @probe(ptr %out) {
  %i = load volatile i32, ptr addrspace(1) @0
  %j = load volatile i32, ptr addrspace(1) @WARP_SZ
  %v = call i32 @"core::get<é>.1"(i32 %i)
  %sum = add i32 %v, %j
  store i32 %sum, ptr %out
  ret void
}"""
    assert probe(tools.write("names.ll", NVPTX + text), env=device) == [42]


@pytest.mark.parametrize(
    "text",
    [
        "define ptx_kernel void @a.b() { ret void }",
        "define void @a.b() { ret void }",
        "@a.b = addrspace(1) global i32 0",
    ],
)
def test_exported_names_are_diagnosed(tools, refused, text):
    assert "exports 'a.b', which PTX cannot spell" in refused(tools.write("names.ll", NVPTX + text), "-t", "cpu")


@pytest.mark.parametrize("where", [[], ["--in-process"]])
@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        (NVPTX + "@ring = addrspace(1) global ptr addrspacecast (ptr addrspace(1) @ring to ptr)", "'ring'"),
        (NVPTX + "define void @f() {\n  frobnicate\n}", "bad.ll:3:3: error"),
        (NVPTX + "define i32 @f() {\n %a = add i32 %a, 1\n ret i32 %a\n}", "invalid LLVM IR"),
        (
            NVPTX
            + "define ptx_kernel void @k(ptr %p) {\n %t = call i32 @llvm.amdgcn.workitem.id.x()\n store i32 %t, ptr %p\n ret void\n}",
            "no instruction for the intrinsic llvm.amdgcn.workitem.id.x",
        ),
        ('target triple = "riscv64-unknown-elf"\n', "riscv64"),
        (AMDGCN + STORE_SEVEN.format(name="k"), "amdgcn IR cannot be compiled for cpu"),
    ],
)
def test_bad_ir_is_an_error(tools, refused, text, complaint, where):
    assert complaint in refused(tools.write("bad.ll", text), "-t", "cpu", *where)


def test_bitcode_from_a_newer_llvm_names_both_versions(tools, refused, kernel):
    tools("llvm-as", kernel, "-o", "kernel.bc")
    major = tools("llvm-config", "--version").split(".")[0]

    def six_bits(text):
        alphabet = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._"
        return "".join(f"{alphabet.index(character):06b}" for character in reversed(text))

    bitcode = tools.read("kernel.bc")
    bits = f"{int.from_bytes(bitcode, 'little'):b}"
    assert six_bits(f"LLVM{major}.") in bits
    bits = bits.replace(six_bits(f"LLVM{major}."), six_bits("LLVM99."))
    errors = refused(tools.write("newer.bc", int(bits, 2).to_bytes(len(bitcode), "little")), "-t", "cpu")
    assert "from LLVM 99." in errors and f"LLVM {major}." in errors


def test_check_needs_no_target(gpulink, tools):
    gpulink("check", tools.write("amd.ll", AMDGCN + STORE_SEVEN.format(name="k")))
    gpulink("check", tools.write("host.ll", HOST + helper()))
    assert (
        "'helper'"
        in gpulink("check", tools.write("k.ll", NVPTX + PROBE.format(convention="ptx_kernel")), status=1).stderr
    )


def test_nvptx_ir_links_for_nvidia(gpulink, tools, kernel):
    tools.need_nvjitlink()
    gpulink("link", kernel, tools.write("helper.ll", NVPTX + helper()), "-t", "sm_90", "-o", "out.cubin")
    assert "probe(8)" in gpulink("inspect", "out.cubin").stdout


# ---- amdgcn and host IR ----


@pytest.mark.parametrize("processor", ["gfx1100", "gfx942"])
def test_amdgcn_ir_with_a_device_library(tools, probe, amd_interpreter, processor):
    library = """
@__oclc_ISA_version = external addrspace(4) constant i32
define linkonce_odr hidden i32 @helper(i32 %x) {
  %version = load i32, ptr addrspace(4) @__oclc_ISA_version
  ret i32 %version
}"""
    inputs = [
        tools.write("k.ll", AMDGCN + PROBE.format(convention="amdgpu_kernel")),
        tools.write("l.ll", AMDGCN + library),
    ]
    assert probe(*inputs, env=amd_interpreter(processor)) == [{"gfx1100": 11000, "gfx942": 9402}[processor]]


def test_amdgcn_ir_must_be_complete_and_for_this_gpu(tools, refused):
    text = AMDGCN + PROBE.format(convention="amdgpu_kernel").replace("helper", "__ocml_thing")
    assert "add ROCm's ocml.bc" in refused(tools.write("k.ll", text), "-t", "gfx1100")
    text = AMDGCN + 'define amdgpu_kernel void @k() "target-cpu"="gfx90a" { ret void }'
    assert "compiled for gfx90a, not for gfx1100" in refused(tools.write("k.ll", text), "-t", "gfx1100")


def test_amdgcn_ir_in_other_forms(gpulink, tools):
    source = tools.write("k.ll", AMDGCN + STORE_SEVEN.format(name="k"))
    for form, mark in [("asm", "s_endpgm"), ("llvm", "amdgpu_kernel")]:
        assert mark in gpulink("link", source, "-t", "gfx1100", "--emit", form, "-o", "-").stdout
    gpulink("link", source, "-t", "gfx1100", "--emit", "object", "-o", "k.o")
    assert "amdgpu-object for gfx1100" in gpulink("inspect", "k.o").stdout


def test_host_ir_becomes_an_image_for_the_device_and_for_dlopen(gpulink, tools):
    source = "typedef struct { long a, b, c; } Big; int base = 30;\n"
    source += "void probe(int *out, signed char small, Big big) { *out = base + small + big.c; }"
    tools("clang", "-emit-llvm", "-c", tools.write("probe.c", source), "-o", "probe.bc")
    gpulink("link", "probe.bc", "-t", "cpu", "-o", "probe.so")
    assert numbers(gpulink("run", "probe.so", "s32[1]", "s8:-3", "s64:0,0,15").stdout) == [42]
    main = "typedef struct { long a, b, c; } Big; void probe(int *, signed char, Big);\n"
    main += "int main(void) { int out; probe(&out, -3, (Big){0, 0, 15}); return out != 42; }"
    tools.run(tools.link_program("main", tools.write("main.c", main), libraries=[tools.folder / "probe.so"]))


# ---- Objects ----


def test_amd_objects_join_each_other_and_ptx(gpulink, amd_object, amd_interpreter):
    objects = [amd_object(name, STORE_SEVEN.format(name=name)) for name in ("first", "second")]
    gpulink("link", *objects, FIXTURES / "fill.ptx", "-t", "gfx1100", "-o", "all.hsaco")
    for arguments, wanted in [(["first", "s32[1]"], 7), (["second", "s32[1]"], 7), (["fill", "s32[1]", "s32:9"], 9)]:
        assert numbers(gpulink("run", "all.hsaco", "-k", *arguments, env=amd_interpreter()).stdout) == [wanted]


def test_gpulinks_own_objects_link(gpulink):
    gpulink("link", FIXTURES / "fill.ptx", "-t", "cpu", "--emit", "object", "-o", "fill.o")
    assert numbers(gpulink("run", "fill.o", "s32[1]", "s32:9").stdout) == [9]


def test_errors_in_objects(tools, amd_object, refused, kernel):
    caller = amd_object("caller", PROBE.format(convention="amdgpu_kernel"))
    errors = refused(caller, "-t", "gfx1100")
    assert "undefined symbol: helper" in errors and "caller.o" in errors
    assert "for gfx1100, which gfx90a cannot use" in refused(caller, "-t", "gfx90a")
    assert "'helper' is shared with machine code" in refused(kernel, amd_object("callee", helper()), "-t", "gfx1100")


def test_calls_between_amd_objects_get_a_warning(gpulink, amd_object):
    objects = [amd_object("caller", PROBE.format(convention="amdgpu_kernel")), amd_object("callee", helper())]
    assert "calls 'helper' in callee.o" in gpulink("link", *objects, "-t", "gfx1100", "-o", "out").stderr


@pytest.mark.parametrize("original", ["k.o", "k.bc"])
def test_damaged_inputs_leave_the_caller_alive(build, tools, amd_object, original):
    amd_object("k", STORE_SEVEN.format(name="k"))
    tools("llvm-as", "k.ll", "-o", "k.bc")
    generator = random.Random(1)
    statuses = set()
    for _ in range(40):
        damaged = bytearray(tools.read(original))
        for _ in range(3):
            damaged[generator.randrange(len(damaged))] = generator.randrange(256)
        command = [build / "bin/gpulink", "link", tools.write("damaged", damaged), "-t", "gfx1100", "-o", "out"]
        result = subprocess.run(command, cwd=tools.folder, capture_output=True, timeout=120, check=False)
        assert result.returncode == 0 or (result.returncode == 1 and b"error: " in result.stderr)
        statuses.add(result.returncode)
    assert 1 in statuses


@pytest.mark.parametrize("form", [["-cubin"], ["-dlto", "-ltoir"], ["-fatbin", "-gencode=arch=compute_90,code=lto_90"]])
def test_relocatable_cubins_and_lto_ir_link_with_ptx(gpulink, tools, refused, kernel, form):
    tools.need_nvjitlink()
    source = tools.write("helper.cu", 'extern "C" __device__ int helper(int x) { return x + 22; }')
    tools("nvcc", "-rdc=true", *([] if "-fatbin" in form else ["-arch=sm_90"]), *form, source, "-o", "native")
    tools("llc", "-mcpu=sm_80", kernel, "-o", "kernel.ptx")
    gpulink("link", "kernel.ptx", "native", "-t", "sm_90", "-o", "out.cubin")
    assert "cubin for sm_90" in gpulink("inspect", "out.cubin").stdout
    assert "native" in refused("kernel.ptx", "native", "-t", "cpu")


# ---- The examples ----


def test_example_amdgpu_to_hsaco(build, tools, amd_object, probe, amd_interpreter):
    source = amd_object("k", STORE_SEVEN.format(name="probe"))
    assert tools.run(build / "examples/amdgpu_to_hsaco", "gfx1100", source, "k.hsaco") == "probe\n"
    assert probe("k.hsaco", env=amd_interpreter()) == [7]


def test_example_ptx_to_cubin(build, root, tools):
    tools.need_nvjitlink()
    output = tools.run(build / "examples/ptx_to_cubin", root / "bench/kernels/nbody.ptx", "nbody.cubin")
    assert 0 < int(output.split()[1]) <= 32
    assert tools.read("nbody.cubin").startswith(b"\x7fELF")
