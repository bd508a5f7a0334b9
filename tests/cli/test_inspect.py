"""inspect and extract, on what nvcc, clang and gpulink write, and on names that are not what they seem."""

import json
import struct

import pytest
from toolchains import FIXTURES

FILL = FIXTURES / "fill.ptx"

CUDA = """
struct Wide { double a; int b[3]; };
extern "C" __global__ void __launch_bounds__(128) k(char c, Wide wide, float *out) {
    __shared__ float tile[100];
    tile[threadIdx.x] = out[c];
    __syncthreads();
    *out = tile[wide.b[1]];
}"""
PARAMETERS = [{"offset": 0, "size": 1}, {"offset": 8, "size": 24}, {"offset": 32, "size": 8}]


@pytest.fixture
def inspect(gpulink):
    return lambda *paths: json.loads(gpulink("inspect", "--json", *paths).stdout)["images"]


def offload_binary(arch, image):
    strings = b"arch\0" + arch + b"\0"
    start = 32 + 40 + 16 + len(strings)
    header = struct.pack("<4sIQQQ", b"\x10\xff\x10\xad", 1, start + len(image), 32, 40)
    return (
        header
        + struct.pack("<HHIQQQQ", 0, 1, 0, 72, 1, start, len(image))
        + struct.pack("<QQ", 88, 93)
        + strings
        + image
    )


@pytest.mark.parametrize(("mode", "compression"), [("none", ""), ("speed", "lz4"), ("size", "zstd")])
def test_nvccs_fatbins(tools, inspect, mode, compression):
    tools("nvcc", "-fatbin", "-arch=sm_90", f"--compress-mode={mode}", tools.write("k.cu", CUDA), "-o", "k.fatbin")
    cubin, ptx = inspect("k.fatbin")
    assert [(image["kind"], image["target"]) for image in (cubin, ptx)] == [("cubin", "sm_90"), ("ptx", "sm_90")]
    assert ptx["compression"] == compression
    for [kernel] in (cubin["kernels"], ptx["kernels"]):
        assert (kernel["name"], kernel["parameters"], kernel["max_threads"]) == ("k", PARAMETERS, 128)
    assert cubin["kernels"][0]["shared_bytes"] == 400 and cubin["kernels"][0]["registers"] > 0


def test_objects_archives_libraries_and_executables(tools, inspect):
    tools(
        "nvcc", "-c", "-arch=sm_80", "-Xcompiler=-fPIC", tools.write("k.cu", CUDA), "-o", "a_rather_long_member_name.o"
    )
    tools("cc", "-c", tools.write("main.c", "int main(void) { return 0; }"))
    objects = ["main.o", "a_rather_long_member_name.o"]
    tools("cc", "-shared", *objects, "-o", "libk.so")
    tools("c++", *objects, tools.cuda_file("lib64/libcudart.so"), "-o", "program")
    for form in ("gnu", "bsd"):
        tools("llvm-ar", "rc", f"--format={form}", f"{form}.a", *objects)
    for path in (objects[1], "libk.so", "program", "gnu.a", "bsd.a"):
        source = f"{path}({objects[1]})" if path.endswith(".a") else path
        assert [(image["source"], image["kind"]) for image in inspect(path)] == [(source, "cubin"), (source, "ptx")]
    assert inspect("main.o") == []


@pytest.mark.parametrize(
    ("flags", "kind"),
    [
        ([], "hsaco"),
        (["--offload-compress"], "hsaco"),
        (["-fgpu-rdc", "--no-offload-new-driver"], "bitcode"),
        (["-fgpu-rdc", "--offload-new-driver"], "bitcode"),
    ],
)
def test_clangs_hip_objects(tools, inspect, flags, kind):
    source = """
struct dim3 { unsigned x, y, z; };
extern "C" int hipLaunchKernel(const void *, dim3, dim3, void **, unsigned long, void *);
struct Wide { double a; int b[3]; };
extern "C" __attribute__((global)) void k(char c, Wide wide, float *out) { *out = c + wide.a; }"""
    arches = ["--offload-arch=gfx90a", "--offload-arch=gfx1100"]
    tools("clang", "-c", "-O1", "-nogpulib", "-nogpuinc", *arches, *flags, tools.write("k.hip", source), "-o", "k.o")
    images = inspect("k.o")
    assert sorted((image["kind"], image["target"]) for image in images) == [(kind, "gfx1100"), (kind, "gfx90a")]
    assert all(image["kernels"][0]["parameters"] == PARAMETERS for image in images)


def test_table_and_extracted_files(gpulink, tools):
    gpulink("link", FILL, "-t", "gfx1100,cpu:x86-64", "-o", "bundle")
    table = gpulink("inspect", "bundle").stdout
    assert "bundle: image 0: hsaco for gfx1100" in table and table.count("fill(8, 4)") == 2
    assert gpulink("extract", "bundle", "-t", "cpu", "-o", "parts").stdout == "parts/1.cpu_x86-64.so\n"
    gpulink("link", FILL, "-t", "cpu:x86-64", "-o", "alone")
    assert tools.read("parts/1.cpu_x86-64.so") == tools.read("alone")
    assert "no device code for sm_90" in gpulink("extract", "bundle", "-t", "sm_90", "-o", "parts", status=1).stderr


def test_names_from_an_input_stay_text(gpulink, tools, inspect):
    tools.write("odd", offload_binary(b'../../"up\\\n\x1b[2J\xff\xc3\xa9', b"\x01\x02"))
    assert inspect("odd")[0]["target"] == '../../"up\\\n\x1b[2J\xffé'
    assert "\\x0a\\x1b[2J\\xffé" in gpulink("inspect", "odd").stdout
    [path] = gpulink("extract", "odd", "-o", "parts").stdout.split()
    assert (tools.folder / path).resolve().parent == tools.folder / "parts"


def test_extract_does_not_follow_a_link_out_of_its_folder(gpulink, tools):
    (tools.folder / "parts").mkdir()
    (tools.folder / "parts/0.sm_80.ptx").symlink_to(tools.folder / tools.write("precious", "kept"))
    gpulink("extract", FILL, "-o", "parts")
    assert (tools.read("precious"), tools.read("parts/0.sm_80.ptx")) == (b"kept", FILL.read_bytes())


def test_a_damaged_image_leaves_no_files(gpulink, tools):
    gpulink("link", FILL, "-t", "gfx1100", "-o", "whole")
    tools.write(
        "bundle", offload_binary(b"sm_80", FILL.read_bytes()) + offload_binary(b"gfx1100", tools.read("whole")[:-9])
    )
    assert "bundle: error: " in gpulink("extract", "bundle", "-o", "parts", status=1).stderr
    assert not (tools.folder / "parts").exists()
    assert "ptx for sm_80" in gpulink("inspect", "bundle", status=1).stdout


def test_concatenated_compressed_bundles(gpulink, inspect):
    assert [image["target"] for image in inspect(FIXTURES / "two_ccob.hipfb")] == ["gfx90a", "gfx1100"]
    gpulink("link", FIXTURES / "two_ccob.hipfb", "-t", "gfx1100", "-o", "chosen")
    assert [image["target"] for image in inspect("chosen")] == ["gfx1100"]


def test_a_fatbin_for_one_gpu_says_what_it_holds(gpulink, tools, inspect):
    for target in ("sm_80", "gfx1100", "cpu"):
        errors = gpulink("link", FIXTURES / "only_sm90a.fatbin", "-t", target, "-o", "out", status=1).stderr
        assert "it holds: cubin for sm_90a" in errors
    tools.need_nvjitlink()
    gpulink("link", FIXTURES / "only_sm90a.fatbin", "-t", "sm_90a", "-o", "out")
    assert inspect("out")[0]["kernels"][0]["name"] == "probe"
