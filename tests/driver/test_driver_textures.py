"""Arrays, textures and surfaces. The two recordings are of an H200 with driver 580."""

import ctypes
import os
import struct
import subprocess
import sys
from pathlib import Path

import pytest
import texture_api as api
from cuda_api import INVALID_HANDLE, INVALID_VALUE, NOT_SUPPORTED, ON_NVIDIA_GPU, TESTED, gpulink_only, library_path
from cuda_api import cuda as cuda
from texture_calls import FETCH, RAMP, square
from texture_sweep import FORMS, Case

HERE = Path(__file__).parent
off_nvidia = pytest.mark.skipif(ON_NVIDIA_GPU, reason="this is how the CPU and AMD do it")


@pytest.fixture
def textures(cuda):
    return api.Textures(cuda)


def run_script(build, name, *arguments, settings):
    command = [sys.executable, HERE / name, library_path(build), *map(str, arguments)]
    result = subprocess.run(
        command, capture_output=True, text=True, env=os.environ | settings, timeout=300, check=False
    )
    assert result.returncode == 0, result.stderr
    return result.stdout.splitlines()


def check_sweep(build, settings, form=None):
    recorded = (HERE / "texture_sweep.txt").read_text().splitlines()
    end = int(recorded[-1].split()[0]) + 1
    cases = (list(FORMS).index(form), end, len(FORMS)) if form else (0, end)
    expected = [line for line in recorded if form in (None, line.split()[1])]
    assert len(expected) > 20
    assert run_script(build, "texture_sweep.py", *cases, settings=settings) == expected


def test_random_lookups_give_the_recorded_bits(build):
    check_sweep(build, {"GPULINK_DEVICE": TESTED, "GPULINK_CPU_PATH": "threads"})


@off_nvidia
@pytest.mark.parametrize("form", ["2d", "cube", "store"])
def test_wide_code_gives_them(build, form):
    check_sweep(build, {"GPULINK_CPU_PATH": "simd"}, form)


@off_nvidia
@pytest.mark.parametrize("form", ["pitched", "linear", "load"])
def test_checked_code_gives_them_and_reports_nothing(build, form):
    check_sweep(build, {"GPULINK_CHECK": "1"}, form)


@off_nvidia
@pytest.mark.parametrize(("arch", "form"), [("gfx942", "3d.level"), ("gfx1100", "gather")])
def test_amd_gives_them(build, amd_interpreter, arch, form):
    check_sweep(build, amd_interpreter(arch), form)


def test_calls_give_the_recorded_results(build):
    """A level that comes from gradients may be 2/256 off, and more where a step crosses the edge of a cube."""
    recorded = (HERE / "texture_calls.txt").read_text().splitlines()
    printed = run_script(build, "texture_calls.py", settings={"GPULINK_DEVICE": TESTED, "GPULINK_CPU_PATH": "threads"})
    for line, expected in zip(printed, recorded, strict=True):
        if line.startswith("levels"):
            errors = [abs(int(a) - int(b)) for a, b in zip(line.split()[3:], expected.split()[3:], strict=True)]
            assert sum(error > 2 for error in errors) <= line.startswith("levels cube"), line
        else:
            assert line == expected


def test_the_null_handle_and_an_unbound_reference_read_zeros(textures):
    assert textures.run(api.kernel_text(FETCH.format("T"))) == bytes(16)
    assert textures.run(api.kernel_text(FETCH.format("image"), ".global .texref image;")) == bytes(16)


@off_nvidia
def test_a_sampler_of_its_own_decides_the_modes(textures):
    variables = """.global .texref image;
        .global .samplerref how = {filter_mode = linear, addr_mode_0 = clamp_to_border, addr_mode_1 = mirror};"""
    queries = "; txq.filter_mode.b32 r1, [how]; txq.addr_mode_0.b32 r2, [how]; txq.addr_mode_1.b32 r3, [how]"
    text = api.kernel_text(FETCH.format("image, how") + queries, variables, "sm_80, texmode_independent")
    textures.call(
        "cuTexRefSetArray", textures.get("cuModuleGetTexRef", textures.module(text), b"image"), square(textures), 1
    )
    results = textures.run(text, 0, [(1.25, 1.75), (-0.25, 1.5), (5.5, 1.5)])
    assert list(struct.iter_unpack("f3i", results)) == [(value, 1, 4, 1) for value in (5.75, 1, 0)]


@off_nvidia
@pytest.mark.parametrize(
    ("queries", "expected"),
    [
        ("width height depth array_size", (7, 5, 3, 3)),
        ("channel_data_type channel_order num_mipmap_levels normalized_coords", (0x10D3, 0x10B2, 2, 1)),
    ],
)
def test_queries(textures, queries, expected):
    mipmap = textures.get("cuMipmappedArrayCreate", api.array_descriptor(7, 5, 3, api.U16, 2, api.LAYERED), 2)
    texture = textures.get("cuTexObjectCreate", api.array_resource(mipmap, is_mipmap=True), api.sampling(), None)
    text = api.kernel_text(";".join(f"txq.{query}.b32 r{i}, [T]" for i, query in enumerate(queries.split())))
    assert struct.unpack("4i", textures.run(text, texture)) == expected


@off_nvidia
def test_istypep(textures):
    pairs = [("texref", "image"), ("surfref", "image"), ("surfref", "canvas"), ("samplerref", "canvas")]
    tests = (f"mov.u64 q, {name}; istypep.{kind} p, q; selp.u32 r{i}, 1, 0, p" for i, (kind, name) in enumerate(pairs))
    text = api.kernel_text(";".join(tests), ".global .texref image; .global .surfref canvas;")
    assert struct.unpack("4i", textures.run(text)) == (1, 0, 1, 0)


def test_a_graph_copies_to_an_array(cuda, textures):
    array, source, stream = square(textures), textures.upload(RAMP[400:]), cuda.get("cuStreamCreate", 0)
    cuda.cuStreamBeginCapture_v2(stream, 0)
    sides = struct.pack("22Q", 0, 0, 0, 0, 2, 0, source, 0, 0, 8, 2, 4, 1, 0, 0, 3, 0, 0, array, 0, 0, 0)
    cuda.cuMemcpy3DAsync_v2(sides + struct.pack("3Q", 8, 2, 1), stream)
    graph = cuda.get("cuGraphInstantiateWithFlags", cuda.get_last("cuStreamEndCapture", stream), 0)
    assert textures.copy(array) == RAMP[:64]
    cuda.cuGraphLaunch(graph, stream)
    cuda.cuStreamSynchronize(stream)
    assert struct.unpack("16f", textures.copy(array))[4:12] == (4, 100, 101, 7, 8, 102, 103, 11)


@gpulink_only
def test_what_has_ended_is_refused(cuda, textures):
    module = textures.module(api.kernel_text(FETCH.format("image"), ".global .texref image;"))
    reference, array = textures.get("cuModuleGetTexRef", module, b"image"), square(textures)
    texture = textures.get("cuTexObjectCreate", api.array_resource(array), api.sampling(), None)
    cuda.cuTexRefSetArray(reference, array, 1)
    cuda.cuTexObjectDestroy(texture)
    cuda.cuArrayDestroy(array)
    cuda.cuTexRefSetFilterMode(reference, 1)
    assert cuda.result("cuTexObjectDestroy", texture) == INVALID_VALUE
    assert cuda.result("cuTexRefSetArray", reference, array, 1) == INVALID_HANDLE
    cuda.cuModuleUnload(module)
    assert cuda.result("cuTexRefSetFilterMode", reference, 0) == INVALID_HANDLE
    other = cuda.get("cuCtxCreate_v2", 0, 0)
    array = square(textures)
    cuda.cuCtxDestroy_v2(other)
    assert cuda.result("cuArrayDestroy", array) == INVALID_HANDLE


@off_nvidia
def test_compressed_formats_are_refused(textures):
    with pytest.raises(api.CallError, match=str(NOT_SUPPORTED)):
        textures.array(4, 4, kind=0x91, channels=4)


@off_nvidia
@pytest.mark.parametrize(
    ("word", "program"),
    [
        ("uninitialized", "read(api.array_resource(t.array(4, 4)))"),
        ("bounds", "read(api.pitched_resource(t.upload(bytes(32)), 4, 4, 32))"),
        (
            "race",
            "t.run(store, t.get('cuSurfObjectCreate', api.array_resource(square(t))), [(0, i) for i in range(64)])",
        ),
    ],
)
def test_the_checker_sees_texels(build, word, program):
    prologue = f"""from texture_calls import *
t = open_textures({library_path(build)!r})
store = api.kernel_text("sust.b.2d.b32.trap [T, {{c0, c0}}], c1")
def read(resource):
    texture = t.get("cuTexObjectCreate", resource, api.sampling(), None)
    t.run(api.kernel_text(FETCH.format("T") + "; setp.eq.b32 p, r0, 1; @p ret"), texture, [(1.5, 2.5)])
"""
    settings = os.environ | {"GPULINK_CHECK": "1", "PYTHONPATH": str(HERE)}
    command = [sys.executable, "-c", prologue + program]
    errors = subprocess.run(command, capture_output=True, text=True, env=settings, timeout=120, check=False).stderr
    assert any(word in line and "error:" in line for line in errors.splitlines()), errors


@off_nvidia
@pytest.mark.parametrize(
    ("instruction", "message"),
    [
        ("tex.2d.v4.f32.f32 R, [T, {c0}]", "has 1 of the 2 values"),
        ("tex.2d.v4.f32.f32 R, [T]", "its brackets must hold"),
        ("tex.level.2d.v4.f32.f32 R, [T, {c0, c1}]", "an operand is missing"),
        ("tex.cube.v4.f32.f32 R, [T, {c0, c1, c2, c2}], {c0, c0, c0, c0}", "takes no offsets"),
        ("txq.width.b32 r0, [k]", "is no texture"),
    ],
)
def test_bad_operands_are_named(gpulink, tmp_path, instruction, message):
    (tmp_path / "a.ptx").write_text(api.kernel_text(instruction))
    assert message in gpulink("link", "a.ptx", "-t", "cpu", "-o", "out", status=1).stderr


def two_kernels_of_one_reference():
    text = api.kernel_text(FETCH.format("image"), ".global .texref image; .global .texref unused;")
    return text + text[text.index(".visible") :].replace("entry k(", "entry other(")


@pytest.mark.parametrize("form", ["ptx", "image", "lazy"])
def test_kernels_share_a_reference(cuda, textures, gpulink, tmp_path, form):
    if form != "ptx" and TESTED != "cpu":
        pytest.skip("these images are linked for the CPU")
    text = two_kernels_of_one_reference()
    (tmp_path / "a.ptx").write_text(text)
    if form != "ptx":
        gpulink("link", "a.ptx", "-t", "cpu", "--cpu-path", "threads", "--emit", form, "-o", f"a.{form}")
    module = textures.modules[text] = cuda.get("cuModuleLoad", bytes(tmp_path / f"a.{form}"))
    cuda.cuTexRefSetArray(cuda.get("cuModuleGetTexRef", module, b"image"), square(textures), 1)
    for name in b"k", b"other":
        assert struct.unpack("4f", textures.run(text, 0, [(1.5, 2.5)], name)) == (9, 0, 0, 0)
    if form == "ptx" and not ON_NVIDIA_GPU:
        assert cuda.get("cuModuleGetTexRef", module, b"unused")


@off_nvidia
@pytest.mark.parametrize("path", ["threads", "simd"])
def test_each_thread_may_have_a_texture_of_its_own(textures, monkeypatch, path):
    monkeypatch.setenv("GPULINK_CPU_PATH", path)
    handles = [0]
    for number in range(1, 200, len(FORMS)):
        case = Case(number)
        case.sampling_flags &= ~api.SEAMLESS
        handles.append(textures.get("cuTexObjectCreate", case.resource(textures)[0], case.sampling(), None))
    text = api.kernel_text("mov.b64 T, {c2, c3}; tex.2d.v4.f32.f32 {r0, i, i, i}, [T, {c0, c1}]")
    rows = [(0.3 + i / 50, 0.7, *struct.unpack("2i", struct.pack("Q", handles[i % len(handles)]))) for i in range(40)]
    together = textures.run(text, 0, rows)
    assert together == b"".join(textures.run(text, 0, [row]) for row in rows)
    assert len(set(struct.iter_unpack("4i", together))) > len(handles)


@pytest.mark.parametrize(
    ("field", "value", "mistake"),
    [
        (None, 0, None),
        ("shape", 8, "its shape is unknown"),
        ("bits", 24, "no such format"),
        ("width", 0, "its size does not suit"),
        ("depth", 2, "its size does not suit"),
        ("levels", 19, "from 1 to 18 levels"),
        ("address", 0, "has no address"),
        ("address", 4098, "not aligned"),
    ],
)
def test_the_c_api_names_a_mistake(build, field, value, mistake):
    fields = {"shape": 2, "kind": 4, "bits": 32, "channels": 1, "width": 4, "height": 4, "depth": 1, "levels": 1}
    fields |= {"address": 4096, "row_bytes": 16} | ({field: value} if field else {})
    library = ctypes.CDLL(str(build / "lib/libgpulink.so"))
    library.gpulink_log_create.restype, library.gpulink_log_text.restype = ctypes.c_void_p, ctypes.c_char_p
    log, descriptor = ctypes.c_void_p(library.gpulink_log_create()), ctypes.create_string_buffer(1280)
    status = library.gpulink_texture_encode(struct.pack("8I2Q1024x", *fields.values()), log, descriptor)
    assert (status == 0, any(descriptor.raw)) == (mistake is None,) * 2
    assert (mistake or "") in library.gpulink_log_text(log).decode()
    library.gpulink_log_free(log)
