"""Code for AMD GPUs: those that the interpreter cannot play, plain HIP programs, and tangled control flow."""

import random
import re
import struct
import subprocess
import sys
from array import array
from pathlib import Path

import pytest

TESTS = Path(__file__).resolve().parent.parent
sys.path.insert(0, str(TESTS / "amdsim"))
from hip_client import LANES, HipError, Interpreter  # noqa: E402

PROGRAMS = [file for file in sorted(TESTS.glob("ptx/*/*.ptx")) if "// skip hip:" not in file.read_text()]
HEADER = ".version 8.0\n.target sm_80\n.address_size 64\n"


def metadata(image):
    return subprocess.run(["llvm-readelf-22", "--notes", image], capture_output=True, text=True, check=True).stdout


def values(notes, key):
    return re.findall(rf"^ {{2}}[ -] \.{key}: +(\S+)", notes, re.MULTILINE)


@pytest.mark.parametrize("program", PROGRAMS, ids=lambda file: f"{file.parent.name}/{file.stem}")
def test_each_program_compiles_for_other_gpus(gpulink, tmp_path, program):
    kernels = sorted(re.findall(r"\.entry (\w+)", program.read_text()))
    for target, lanes in ("gfx1030", "32"), ("gfx1200", "32"), ("gfx90a", "64"):
        gpulink("link", program, "-t", target, "-o", "out.hsaco")
        notes = metadata(tmp_path / "out.hsaco")
        assert f"amdgcn-amd-amdhsa--{target}\n" in notes
        assert sorted(values(notes, "symbol")) == [f"{kernel}.kd" for kernel in kernels]
        assert values(notes, "wavefront_size") == [lanes] * len(kernels)
        assert "hidden_hostcall_buffer" not in notes and "hidden_heap" not in notes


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
    settings = amd_interpreter(list(LANES)[seed % 2])
    gpulink("run", "k.ptx", "--block", THREADS, f"out=values:u32[{THREADS}]", env=settings, timeout=60)
    got = struct.unpack(f"{THREADS}I", (tmp_path / "values").read_bytes())
    assert list(got) == [walk(nodes, thread) for thread in range(THREADS)]
