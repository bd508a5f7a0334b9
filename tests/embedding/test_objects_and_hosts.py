"""The last mile of a compiler: objects and assembly, the options of code generation, bundles, and host modules."""

import ctypes
import json

import pytest
from toolchains import FIXTURES

LANES = """target triple = "amdgcn-amd-amdhsa"
define amdgpu_kernel void @NAME(ptr addrspace(1) %out) {
  %slot = alloca i32, addrspace(5)
  %lanes = call i32 @llvm.amdgcn.wavefrontsize()
  store i32 %lanes, ptr addrspace(5) %slot
  %again = load i32, ptr addrspace(5) %slot
  store i32 %again, ptr addrspace(1) %out
  ret void
}"""


@pytest.fixture
def images(gpulink):
    return lambda *arguments: json.loads(gpulink("inspect", "--json", *arguments).stdout)["images"]


@pytest.fixture
def compiled(tools):
    def llc(name, *flags):
        tools("llc", *flags, tools.write("source.ll", LANES.replace("NAME", name.split(".")[0])), "-o", name)
        return name

    return llc


def test_objects_name_their_target(gpulink, tools, compiled, images):
    plain = compiled("a.o", "-mcpu=gfx90a", "-filetype=obj")
    exact = compiled("b.o", "-mcpu=gfx90a", "-mattr=-xnack", "-filetype=obj")
    gpulink("link", exact, FIXTURES / "fill.ptx", "-o", "out")
    assert images("out")[0]["target"] == "gfx90a:xnack-"
    tools("ar", "rc", "liba.a", plain)
    gpulink("link", "liba.a", "-o", "out")
    assert images("out")[0]["target"] == "gfx90a"
    other = compiled("c.o", "-mcpu=gfx1100", "-filetype=obj")
    assert "this is for gfx1100, but a.o is for gfx90a" in gpulink("link", plain, other, "-o", "out", status=1).stderr
    assert "-t TARGET" in gpulink("link", FIXTURES / "fill.ptx", "-o", "out", status=2).stderr


@pytest.mark.parametrize(("gpu", "lanes"), [("gfx942", 64), ("gfx1100", 32)])
def test_amd_assembly_links_and_runs(gpulink, tools, compiled, amd_interpreter, gpu, lanes):
    text = tools.read(compiled("k.s", f"-mcpu={gpu}")).decode()
    for opening in ("", "; a comment\n", "// a comment\n", "/* a comment */"):
        gpulink("link", tools.write("opened.s", opening + text), "-o", "out")
    assert gpulink("run", "out", "u32[1]", env=amd_interpreter(gpu)).stdout.split() == [str(lanes)]
    assert "gfx1030 cannot use" in gpulink("link", "k.s", "-t", "gfx1030", "-o", "out", status=1).stderr


def test_errors_in_assembly_have_their_place(gpulink, tools):
    tools.write("secret", "s_endpgm\n")
    text = '.amdgcn_target "amdgcn-amd-amdhsa--gfx1100"\n  v_teleport v0\n.include "secret"\n'
    errors = gpulink("link", tools.write("bad.s", text), "-o", "out", status=1).stderr
    assert "bad.s:2:3: error" in errors and "bad.s:3:" in errors


def test_wave_size_and_optimisation(gpulink, tools):
    def listing(*flags, status=0):
        source = tools.write("k.ll", LANES.replace("NAME", "k"))
        return gpulink("link", source, "--emit", "asm", "-o", "-", "-t", *flags, status=status)

    assert ".wavefront_size: 32" in listing("gfx1100").stdout
    wide = listing("gfx1100", "--wave-size", "64").stdout
    assert ".wavefront_size: 64" in wide
    gpulink("link", tools.write("wide.s", wide), "-o", "wide.hsaco")
    assert "no waves of 32 lanes" in listing("gfx942", "--wave-size", "32", status=1).stderr
    assert "scratch_store" in listing("gfx1100", "--optimize", "0").stdout
    assert "scratch_store" not in listing("gfx1100", "--optimize", "1").stdout


def test_debug_information_is_kept_on_request(gpulink, tools):
    tools.need_nvjitlink()
    source = "__global__ void k(int *p) { int telltale = p[1]; *p = telltale; }"
    tools("nvcc", "-G", "-ptx", "-arch=sm_80", tools.write("k.cu", source))
    gpulink("link", "k.ptx", "-t", "sm_90", "-o", "plain")
    gpulink("link", "k.ptx", "-t", "sm_90", "--debug", "-o", "debug")
    assert b"telltale" in tools.read("debug") and b"telltale" not in tools.read("plain")
    assert ".nv_debug_info_reg_sass" in tools("llvm-readelf", "-SW", "debug")


@pytest.mark.parametrize(("target", "instruction"), [("gfx1100", "s_endpgm"), ("cpu", "ret")])
def test_inspect_disassembles(gpulink, images, target, instruction):
    gpulink("link", FIXTURES / "fill.ptx", "-t", target, "-o", "out")
    text = gpulink("inspect", "--disassemble", "out").stdout
    assert instruction in text and "no instruction" not in text
    assert images("--disassemble", "out")[0]["disassembly"] in text


def test_a_compressed_hip_bundle_is_read_by_clang(gpulink, tools, images):
    gpulink("link", FIXTURES / "fill.ptx", "-t", "gfx942", "-o", "hsaco")
    gpulink("bundle", "hsaco", "--format", "hip", "--compress", "zstd", "-o", "bundle")
    assert len(tools.read("bundle")) < len(tools.read("hsaco")) and images("bundle")[0]["target"] == "gfx942"
    wanted = "--targets=hipv4-amdgcn-amd-amdhsa--gfx942"
    tools("clang-offload-bundler", "--unbundle", "--type=o", wanted, "--input=bundle", "--output=back")
    assert tools.read("back") == tools.read("hsaco")
    assert "has no zstd" in gpulink("bundle", "hsaco", "--compress", "zstd", "-o", "out", status=2).stderr


@pytest.mark.parametrize("method", ["lz4", "zstd"])
def test_a_compressed_fatbin_is_read_by_nvjitlink(gpulink, tools, images, method):
    gpulink("bundle", FIXTURES / "fill.ptx", "--format", "fatbin", "--compress", method, "-o", "fatbin")
    assert images("fatbin")[0]["compression"] == method
    library, handle, fatbin = (
        ctypes.CDLL(tools.cuda_file("lib64/libnvJitLink.so")),
        ctypes.c_void_p(),
        tools.read("fatbin"),
    )
    options, fatbin_type = (ctypes.c_char_p * 2)(b"-arch=sm_90", b"-no-cache"), 4
    assert library.nvJitLinkCreate(ctypes.byref(handle), 2, options) == 0
    assert library.nvJitLinkAddData(handle, fatbin_type, fatbin, ctypes.c_size_t(len(fatbin)), b"fatbin") == 0
    assert library.nvJitLinkComplete(handle) == 0
    cubin = ctypes.create_string_buffer(1 << 20)
    assert library.nvJitLinkGetLinkedCubin(handle, cubin) == 0
    assert f".text.{images('fatbin')[0]['kernels'][0]['name']}".encode() in cubin.raw


@pytest.mark.parametrize(("architecture", "machine"), [("aarch64", "AArch64"), ("x86_64", "X86-64")])
def test_host_modules_of_both_architectures(gpulink, tools, images, architecture, machine):
    host = f'target triple = "{architecture}-unknown-linux-gnu"\ndefine i32 @main() {{ ret i32 0 }}'
    gpulink("link", FIXTURES / "fill.ptx", "-t", "gfx942", "-o", "hsaco")
    gpulink("embed", tools.write("host.ll", host), "hsaco", "-o", "embedded.ll")
    gpulink("wrap", "embedded.ll", "--runtime", "hip", "-o", "program.o")
    assert machine in tools("llvm-readelf", "-h", "program.o")
    assert {"main", "__hipRegisterFatBinary"} <= set(tools("llvm-nm", "-j", "program.o").split())
    assert images("program.o")[0]["target"] == "gfx942"


def test_relocatable_cubins_link_as_their_sources_do(root, gpulink, tools, images):
    tools.cuda_file("bin/ptxas")
    sources = [root / "examples/demo/kernel.ptx", root / "examples/demo/square.ptx", root / "bench/kernels/reduce.ptx"]
    for source in sources:
        gpulink("link", source, "-t", "sm_90", "--emit", "object", "-o", source.stem)
        assert images(source.stem)[0]["kind"] == "relocatable-cubin"
    gpulink("link", *(source.stem for source in sources), "-o", "joined")
    gpulink("link", *sources, "-t", "sm_90", "--inline", "off", "-o", "direct")
    joined, direct = (
        {kernel["name"]: kernel for kernel in images(name)[0]["kernels"]} for name in ("joined", "direct")
    )
    assert joined == direct and joined["reduce"]["shared_bytes"]
    assert "'weigh'" in gpulink("link", "kernel", "-o", "out", status=1).stderr
    assert (
        "ptxas: Unknown"
        in gpulink("link", sources[1], "-t", "sm_90", "--emit", "object", "--ptxas=-z", "-o", "out", status=1).stderr
    )
