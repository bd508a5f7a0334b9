"""Code for AMD GPUs: their metadata and limits, plain HIP programs, and tangled control flow."""

import random
import re
import struct
import subprocess
from array import array
from pathlib import Path

import pytest
from hip_client import LANES, HipError, Interpreter
from toolchains import LLVM

TESTS = Path(__file__).resolve().parent.parent

HEADER = ".version 8.0\n.target sm_80\n.address_size 64\n"


def metadata(image):
    return subprocess.run([LLVM / "llvm-readelf", "--notes", image], capture_output=True, text=True, check=True).stdout


def values(notes, key):
    return re.findall(rf"^ {{2}}[ -] \.{key}: +(\S+)", notes, re.MULTILINE)


@pytest.mark.parametrize("arch", LANES)
def test_no_kernel_asks_for_hips_services(gpulink, tmp_path, arch):
    programs = sorted(TESTS.glob("ptx/runtime/*.ptx")) + sorted(TESTS.glob("ptx/call/*indirect*.ptx"))
    for program in (file for file in programs if "// skip hip:" not in file.read_text()):
        gpulink("link", program, "-t", arch, "-o", "out.hsaco")
        notes = metadata(tmp_path / "out.hsaco")
        assert values(notes, "symbol") and "hidden_hostcall_buffer" not in notes and "hidden_heap" not in notes


@pytest.mark.parametrize("target", ["gfx1030", "gfx1100", "gfx1200", "gfx90a:xnack-", "gfx942:sramecc+:xnack-"])
def test_metadata_has_cudas_layout_and_the_kernels_bounds(gpulink, tmp_path, target):
    (tmp_path / "k.ptx").write_text(
        HEADER
        + """.entry k(.param .u8 a, .param .u64 b, .param .u16 c, .param .align 16 .b8 d[20], .param .f32 e) .maxntid 96
             { .shared .align 4 .b8 cells[400]; st.volatile.shared.u32 [cells], 1; }"""
    )
    gpulink("link", "k.ptx", "-t", target, "-o", "k.hsaco")
    notes = metadata(tmp_path / "k.hsaco")
    arguments = re.findall(r"\.offset: +(\d+)\s+\.size: +(\d+)\s+\.value_kind: +by_value", notes)
    assert [(int(offset), int(size)) for offset, size in arguments] == [(0, 1), (8, 8), (16, 2), (32, 20), (52, 4)]
    assert values(notes, "group_segment_fixed_size") == ["400"]
    assert values(notes, "max_flat_workgroup_size") == ["96"]
    assert f"amdgcn-amd-amdhsa--{target}" in notes


def test_too_much_shared_memory_is_refused(gpulink, tmp_path):
    body = "{ .shared .b8 cells[65537]; st.volatile.shared.u8 [cells], 1; }"
    (tmp_path / "k.ptx").write_text(f"{HEADER}.entry k() {body}")
    errors = gpulink("link", "k.ptx", "-t", "gfx1100", "-o", "k.hsaco", status=1).stderr
    assert "k.ptx:4:" in errors and "shared memory" in errors and "65536" in errors


@pytest.mark.parametrize("space", ["global", "const"])
def test_a_variable_is_aligned_to_a_page_or_refused(gpulink, amd_interpreter, tmp_path, space):
    def program(alignment, is_inside):
        variable = f".{space} .align {alignment} .b8 wide[8];"
        return f"""{HEADER}.{space} .b8 narrow[3]; {variable * (not is_inside)}
            .entry k(.param .u64 out) {{ .reg .b64 %at, %out; {variable * is_inside} ld.param.u64 %out, [out];
            cvta.{space}.u64 %at, narrow; st.u64 [%out], %at; cvta.{space}.u64 %at, wide; st.u64 [%out+8], %at; }}"""

    (tmp_path / "k.ptx").write_text(program(4096, False))
    gpulink("run", "k.ptx", "out=addresses:u64[2]", env=amd_interpreter("gfx1100"))
    assert struct.unpack("2Q", (tmp_path / "addresses").read_bytes())[1] % 4096 == 0
    for is_inside in False, True:
        (tmp_path / "k.ptx").write_text(program(8192, is_inside))
        errors = gpulink("link", "k.ptx", "-t", "gfx1100", "-o", "k.hsaco", status=1).stderr
        assert f"k.ptx:{4 + is_inside}:" in errors and "'wide' cannot be aligned to 8192" in errors


@pytest.mark.parametrize("name", ["stop", "%stop"])
def test_a_trap_names_its_kernel(gpulink, amd_interpreter, tmp_path, name):
    (tmp_path / "k.ptx").write_text(f"{HEADER}.func inner() {{ trap; }} .entry {name}() {{ call inner; }}")
    errors = gpulink("run", "k.ptx", env=amd_interpreter("gfx1100"), status=1).stderr
    assert f"trap in kernel '{name}'" in errors


DYNAMIC_STACK = """target triple = "amdgcn-amd-amdhsa"
define amdgpu_kernel void @k(ptr %out, i32 %rounds) {
entry:
  %thread = call i32 @llvm.amdgcn.workitem.id.x()
  %count = add i32 %thread, 2
  %kept = alloca i32, i32 %count, addrspace(5)
  %last = getelementptr i32, ptr addrspace(5) %kept, i32 %thread
  store volatile i32 %thread, ptr addrspace(5) %last
  br label %again
again:
  %round = phi i32 [0, %entry], [%next, %again]
  %top = call ptr addrspace(5) @llvm.stacksave()
  %passing = alloca i64, i32 %count, addrspace(5)
  store volatile i64 -1, ptr addrspace(5) %passing
  call void @llvm.stackrestore(ptr addrspace(5) %top)
  %next = add i32 %round, 1
  %more = icmp ult i32 %next, %rounds
  br i1 %more, label %again, label %done
done:
  %value = load volatile i32, ptr addrspace(5) %last
  %at = getelementptr i32, ptr %out, i32 %thread
  store i32 %value, ptr %at
  ret void
}"""


@pytest.mark.parametrize("arch", LANES)
def test_llvm_ir_has_a_dynamic_stack(gpulink, amd_interpreter, tmp_path, arch):
    (tmp_path / "k.ll").write_text(DYNAMIC_STACK)
    gpulink("run", "k.ll", "--block", 40, "out=values:u32[40]", "u32:100", env=amd_interpreter(arch))
    assert struct.unpack("40I", (tmp_path / "values").read_bytes()) == tuple(range(40))


# ---- Matrix cores ----


@pytest.mark.parametrize(("arch", "instruction"), [("gfx1200", "v_wmma_"), ("gfx90a", "v_mfma_")])
@pytest.mark.parametrize("program", ["mma_f16", "mma_bf16_apart", "mma_s8", "mma_mixed_bytes"])
def test_matrix_cores_are_used(gpulink, program, arch, instruction):
    assembly = gpulink("link", TESTS / f"ptx/matrix/{program}.ptx", "-t", arch, "--emit", "asm", "-o", "-").stdout
    assert instruction in assembly


def bf16(value):
    return struct.pack("f", value)[2:]


def factors(kind, is_a, generator, count):
    """Values and their bytes. A's floats are subnormal, and every sum of products is exact in f32."""
    if kind in ("s8", "u8"):
        numbers = generator.choices(range(-128, 128) if kind == "s8" else range(256), k=count)
        return numbers, bytes(number % 256 for number in numbers)
    scale = {"f16": 2.0**-24, "bf16": 2.0**-133}[kind] if is_a else 1
    numbers = [generator.randrange(-100, 100) * scale for _ in range(count)]
    return numbers, b"".join(struct.pack("e", number) if kind == "f16" else bf16(number) for number in numbers)


@pytest.mark.parametrize("arch", LANES)
@pytest.mark.parametrize("kinds", ["f16.f16", "bf16.bf16", "s8.s8", "s8.u8", "u8.s8", "u8.u8"])
def test_products_of_subnormals_and_of_all_bytes(gpulink, amd_interpreter, tmp_path, arch, kinds):
    """Three warps, so that on CDNA one wave is full and one is not."""
    a_kind, b_kind = kinds.split(".")
    depth, sums, code, zero = (16, "f32", "f", "0.0") if "f" in kinds else (32, "s32", "i", "0")
    (tmp_path / "k.ptx").write_text(f"""{HEADER}.entry k(.param .u64 a, .param .u64 b, .param .u64 d) {{
        .reg .b32 %t, %row, %word, %a<4>, %b<2>; .reg .{sums} %d<4>; .reg .b64 %at;
        mov.u32 %t, %tid.x; shr.u32 %row, %t, 2; and.b32 %word, %t, 3;
        ld.param.u64 %at, [a]; mad.wide.u32 %at, %row, 64, %at; mad.wide.u32 %at, %word, 4, %at;
        ld.b32 %a0, [%at]; ld.b32 %a1, [%at+32]; ld.b32 %a2, [%at+16]; ld.b32 %a3, [%at+48];
        ld.param.u64 %at, [b]; mad.wide.u32 %at, %row, 32, %at; mad.wide.u32 %at, %word, 4, %at;
        ld.b32 %b0, [%at]; ld.b32 %b1, [%at+16];
        mma.sync.aligned.m16n8k{depth}.row.col.{sums}.{kinds}.{sums} {{%d0, %d1, %d2, %d3}}, {{%a0, %a1, %a2, %a3}},
            {{%b0, %b1}}, {{{zero}, {zero}, {zero}, {zero}}};
        ld.param.u64 %at, [d]; mad.wide.u32 %at, %t, 16, %at; st.v4.{sums} [%at], {{%d0, %d1, %d2, %d3}}; }}""")
    generator = random.Random(kinds)
    a, a_bytes = factors(a_kind, True, generator, 48 * depth)
    b, b_bytes = factors(b_kind, False, generator, 24 * depth)
    (tmp_path / "a").write_bytes(a_bytes)
    (tmp_path / "b").write_bytes(b_bytes)
    gpulink("run", "k.ptx", "--block", 96, "u8[]=@a", "u8[]=@b", "out=d:u32[384]", env=amd_interpreter(arch))
    pairs = [(t // 4 * 2 + i // 2, t // 32 * 8 + t % 4 * 2 + i % 2) for t in range(96) for i in range(4)]
    want = [sum(a[row * depth + k] * b[column * depth + k] for k in range(depth)) for row, column in pairs]
    assert list(array(code, (tmp_path / "d").read_bytes())) == want


# ---- Plain HIP programs ----


@pytest.mark.parametrize("arch", LANES)
def test_an_image_runs_in_a_plain_hip_program(gpulink, root, build, tmp_path, arch):
    gpu = Interpreter(build / "tests/libamdhip64.so", arch, tmp_path)
    (tmp_path / "stop.ptx").write_text(HEADER + ".entry stop() { trap; }")
    gpulink("link", root / "bench/kernels/saxpy.ptx", "stop.ptx", "-t", arch, "-o", "k.hsaco")
    module = gpu.load((tmp_path / "k.hsaco").read_bytes())
    y = array("f", [10, 20, 30])
    gpu.run(module, "saxpy", [1], [64], array("f", [1, 2, 3]), y, 2.0, 3)
    assert list(y) == [12, 24, 36]
    with pytest.raises(HipError, match="LaunchFailure"):
        gpu.run(module, "stop", [1], [1])


# ---- Random graphs of branches, most of them irreducible ----

STEPS, THREADS = 30, 70


def chain_of_calls(depth):
    """Each level holds a value across its call."""
    functions = [".func (.reg .b32 y) f0(.reg .b32 x) { mov.b32 y, x; }"]
    functions += [
        f".func (.reg .b32 y) f{i}(.reg .b32 x) {{ .reg .b32 %held; mad.lo.u32 %held, x, x, {i};"
        f"call (y), f{i - 1}, (%held); mad.lo.u32 y, y, 3, %held; }}"
        for i in range(1, depth + 1)
    ]

    def model(x, level=depth):
        held = (x * x + level) % 2**32
        return (3 * model(held, level - 1) + held) % 2**32 if level else x

    return "\n".join(functions), f"call (%x), f{depth}, (%x);", model


def jump_table(cases):
    body = f"T: .branchtargets {', '.join(f'C{i}' for i in range(cases))}; mul.lo.u32 %y, %x, 5; brx.idx %y, T;"
    body += "".join(f"C{i}: mad.lo.u32 %x, %x, {i + 3}, {i * i}; st.u32 [%at], %x; bra E;" for i in range(cases))
    return "", body + "E:", lambda x: x * (5 * x + 3) + 25 * x * x


def many_live_values(count):
    body = f".reg .b32 %v<{count + 1}>; mov.b32 %v0, %x;"
    body += "".join(f"mad.lo.u32 %v{i + 1}, %v{i}, %v{i}, {i};" for i in range(count))
    body += "".join(f"mad.lo.u32 %x, %x, 3, %v{i};" for i in range(count, 0, -1))

    def model(x):
        held = [x]
        for i in range(count):
            held.append((held[-1] ** 2 + i) % 2**32)
        for value in reversed(held[1:]):
            x = (3 * x + value) % 2**32
        return x

    return "", body, model


def many_selects(count):
    step = "shr.u32 %y, %x, 3; xor.b32 %y, %y, %x; mad.lo.u32 %x, %x, 5, {}; selp.b32 %x, %y, %x, %p;"
    body = ".reg .pred %p; setp.lt.u32 %p, %x, 21;" + "".join(map(step.format, range(count)))

    def model(x):
        is_low = x < 21
        for i in range(count):
            x = x ^ x >> 3 if is_low else (5 * x + i) % 2**32
        return x

    return "", body, model


LARGE = [(chain_of_calls, 200), (jump_table, 320), (many_live_values, 280), (many_selects, 1900)]


@pytest.mark.parametrize(("shape", "size", "arch"), [(*each, "gfx1100") for each in LARGE] + [(*LARGE[0], "gfx942")])
def test_kernels_so_large_that_steps_are_left_out(gpulink, amd_interpreter, tmp_path, shape, size, arch):
    functions, body, model = shape(size)
    start = (
        ".reg .b32 %x, %y; .reg .b64 %at; mov.u32 %x, %tid.x; ld.param.u64 %at, [out]; mad.wide.u32 %at, %x, 4, %at;"
    )
    kernel = f".entry k(.param .u64 out) {{ {start} {body} st.u32 [%at], %x; }}"
    (tmp_path / "k.ptx").write_text(f"{HEADER}\n{functions}\n{kernel}")
    result = gpulink("run", "k.ptx", "--block", 64, "u32[64]", env=amd_interpreter(arch), timeout=60)
    assert list(map(int, result.stdout.split())) == [model(thread) for thread in range(64)]


def graph_ptx(nodes):
    lines = [HEADER, ".entry walk(.param .u64 out) { .reg .pred %p; .reg .b32 %x, %left, %way; .reg .b64 %at;"]
    lines += ["mov.u32 %x, %tid.x; ld.param.u64 %at, [out]; mad.wide.u32 %at, %x, 4, %at;", f"mov.u32 %left, {STEPS};"]
    for i, (factor, targets) in enumerate(nodes):
        lines += [f"node{i}: mad.lo.u32 %x, %x, {factor}, %left; shr.u32 %way, %x, 30;"]
        lines += ["sub.u32 %left, %left, 1; setp.eq.u32 %p, %left, 0; @%p bra done;"]
        lines += [f"setp.eq.u32 %p, %way, {way}; @%p bra node{target};" for way, target in enumerate(targets)]
    return "\n".join([*lines, "done: st.u32 [%at], %x; }"])


def walk(nodes, x):
    at = 0
    for left in range(STEPS, 0, -1):
        if at == len(nodes):
            break
        factor, targets = nodes[at]
        x = (x * factor + left) % 2**32
        at = targets[x >> 30] if x >> 30 < len(targets) else at + 1
    return x


@pytest.mark.parametrize("seed", range(16))
def test_tangled_branches(gpulink, amd_interpreter, tmp_path, seed):
    generator = random.Random(seed)
    count = generator.randint(6, 16)
    nodes = [(generator.getrandbits(31) | 1, generator.choices(range(count), k=2)) for _ in range(count)]
    (tmp_path / "k.ptx").write_text(graph_ptx(nodes))
    settings = amd_interpreter(list(LANES)[seed % len(LANES)])
    gpulink("run", "k.ptx", "--block", THREADS, f"out=values:u32[{THREADS}]", env=settings, timeout=60)
    got = struct.unpack(f"{THREADS}I", (tmp_path / "values").read_bytes())
    assert list(got) == [walk(nodes, thread) for thread in range(THREADS)]
