"""map, bundle, embed and wrap, up to programs that run; and the same files in the hands of LLVM's and NVIDIA's tools."""

import json
import sys

import pytest
from toolchains import FIXTURES, OPENMP

FILL = FIXTURES / "fill.ptx"
SCALED = "2.5 5 7.5 10\n"
FILLED = "100 107 114 121\n"


@pytest.fixture
def images(gpulink):
    def inspect(path):
        return [
            (image["kind"], image["target"])
            for image in json.loads(gpulink("inspect", "--json", path).stdout)["images"]
        ]

    return inspect


@pytest.fixture
def example(root, tools):
    """device.bc and host.bc"""
    for name in ("device", "host"):
        tools("clang", "-O1", "-g", "-emit-llvm", "-c", root / f"examples/offload/{name}.c", "-o", f"{name}.bc")


@pytest.fixture
def run_openmp(tools):
    def run(*objects):
        program = tools.link_program("program", *objects, libraries=tools.openmp_libraries())
        settings = {"OMP_TARGET_OFFLOAD": "mandatory", "CUDA_VISIBLE_DEVICES": "", "LD_LIBRARY_PATH": str(OPENMP)}
        return tools.run(program, env=settings)

    return run


# ---- OpenMP ----


def test_chain_runs_on_libomptarget(gpulink, example, run_openmp, images):
    gpulink("map", "device.bc", "-o", "mapped.bc")
    gpulink("bundle", "mapped.bc", "-o", "bundle")
    gpulink("embed", "host.bc", "bundle", "-o", "embedded.bc")
    assert images("embedded.bc") == [("bitcode", "cpu")]
    gpulink("wrap", "embedded.bc", "--handles", "kernel_", "-o", "program.o")
    assert run_openmp("program.o") == SCALED
    assert images("program") == [("cpu-image", "cpu:x86-64")]


def test_example_offload_chain(build, tools, example, run_openmp):
    tools.run(build / "examples/offload_chain", "device.bc", "host.bc", "program.o")
    assert run_openmp("program.o") == SCALED


def test_example_live_module(root, tools, example, run_openmp):
    source, llvm = root / "examples/llvm/live_module.c", tools("llvm-config", "--cflags", "--ldflags", "--libs").split()
    tools("c++", "-xc++", "-fsyntax-only", "-Wall", "-Werror", f"-I{root}/include", source, *llvm)
    tools.run(tools.link_with_gpulink("live", source, *llvm), "device.bc", "host.bc", "program.bc")
    tools("clang", "-c", "-fPIC", "program.bc")
    assert run_openmp("program.o") == SCALED


def test_chain_with_a_host_object_that_has_its_own_entries(root, gpulink, tools, example, run_openmp):
    entry = """
const char kernel_scale = 0;
__attribute__((used, retain, section("llvm_offload_entries"), aligned(8))) static struct {
    uint64_t reserved; uint16_t version, kind; uint32_t flags; const void *address; const char *name; uint64_t rest[3];
} entry = {0, 1, 1, 0, &kernel_scale, "scale"};
"""
    tools("cc", "-c", tools.write("host.c", (root / "examples/offload/host.c").read_text() + entry), "-o", "host.o")
    gpulink("map", "device.bc", "--emit", "llvm", "-o", "mapped.ll")
    gpulink("bundle", "mapped.ll", "-o", "bundle")
    gpulink("embed", "host.o", "bundle", "-o", "embedded.o")
    gpulink("wrap", "embedded.o", "-o", "registration.o")
    assert run_openmp("embedded.o", "registration.o") == SCALED


@pytest.mark.parametrize("flags", [[], ["-foffload-lto"]])
def test_wrap_stands_in_for_clangs_linker_wrapper(gpulink, tools, run_openmp, flags):
    source = """
int printf(const char *, ...);
int main(void) {
    int sum = 0;
#pragma omp target parallel for map(tofrom : sum) reduction(+ : sum)
    for (int i = 1; i <= 100; i++)
        sum += i;
    printf("%d", sum);
}"""
    tools(
        "clang",
        "-fopenmp",
        "-fopenmp-targets=x86_64-unknown-linux-gnu",
        *flags,
        "-O1",
        "-c",
        tools.write("main.c", source),
    )
    gpulink("wrap", "main.o", "-o", "registration.o")
    assert run_openmp("main.o", "registration.o") == "5050"


def test_mapped_kernel_takes_a_word_for_each_kind_of_argument(gpulink, tools):
    source = "typedef struct { long a, b, c; } Big;\n"
    kernel = "void k(double *out, signed char c, float f, double d, Big big) { big.c++; *out = c + f + d + big.c; }"
    tools("clang", "-emit-llvm", "-c", tools.write("k.c", source + kernel), "-o", "k.bc")
    gpulink("map", "k.bc", "-o", "mapped.bc")
    main = """void k(void *, double *, long, long, long, Big *);
int main(void) {
    double out; Big big = {0, 0, 100};
    k(0, &out, 0x77fd, 0x7777777740200000, 0x4024000000000000, &big);
    return !(out == -3 + 2.5 + 10 + 101 && big.c == 100);
}"""
    tools("clang", "mapped.bc", tools.write("main.c", source + main), "-o", "main")
    tools.run("./main")
    assert "mapped already" in gpulink("map", "mapped.bc", "-o", "again", status=2).stderr
    assert "no kernel called 'nope'" in gpulink("map", "k.bc", "--kernel", "nope", "-o", "again", status=1).stderr


@pytest.mark.parametrize("triple", ["nvptx64-nvidia-cuda", "amdgcn-amd-amdhsa"])
def test_mapped_gpu_kernel_runs(gpulink, tools, amd_interpreter, triple):
    source = "typedef struct { int a, b, c; } Big;\n"
    source += "__attribute__((device_kernel)) void k(int *out, short s, Big big) { *out = s + big.c; }"
    tools(
        "clang", f"--target={triple}", "-nogpulib", "-O1", "-emit-llvm", "-c", tools.write("k.c", source), "-o", "k.bc"
    )
    gpulink("map", "k.bc", "-o", "mapped.bc")
    output = gpulink(
        "run", "mapped.bc", "u64:0", "out:s32[1]", "u64:0x1fffe", "s32[]=0,0,44", env=amd_interpreter()
    ).stdout
    assert output.split()[-1] == "42"


# ---- HIP and CUDA ----


@pytest.mark.parametrize("processor", ["gfx1100", "gfx942"])
def test_hip_wrapped_object_runs_on_the_interpreter(build, gpulink, tools, amd_interpreter, images, processor):
    gpulink("link", FILL, "-t", "gfx942,gfx1100,cpu", "-o", "bundle")
    gpulink("wrap", "bundle", "--runtime", "hip", "--handles", "on_device_", "-o", "device.o")
    libraries = [build / "tests/libamdhip64.so"]
    program = tools.link_program("program", "-DHIP", FIXTURES / "launch.c", "device.o", libraries=libraries)
    assert tools.run(program, env=amd_interpreter(processor)) == FILLED
    assert images(program) == [("hsaco", "gfx942"), ("hsaco", "gfx1100")]


@pytest.mark.parametrize(("targets", "held"), [([], ("ptx", "sm_80")), (["-t", "sm_90"], ("cubin", "sm_90"))])
def test_cuda_wrapped_object_launches_through_cudart(gpulink, tools, images, targets, held):
    cudart = tools.cuda_file("lib64/libcudart.so")
    gpulink("wrap", FILL, *targets, "--handles", "on_device_", "-o", "device.o")
    program = tools.link_program("program", FIXTURES / "launch.c", "device.o", libraries=[cudart])
    assert images(program) == [held]
    tools.need_nvidia_gpu()
    assert tools.run(program) == FILLED


@pytest.mark.parametrize("inputs", [[FILL], ["sm_80.cubin", "sm_90.cubin"]])
def test_nvidias_driver_loads_a_fatbin(gpulink, tools, inputs):
    tools.need_nvidia_gpu()
    for target in ("sm_80", "sm_90"):
        gpulink("link", FILL, "-t", target, "-o", f"{target}.cubin")
    gpulink("bundle", *inputs, "--format", "fatbin", "-o", "fatbin")
    script = """
from ctypes import CDLL, byref, c_void_p
cuda, context, module, kernel = CDLL("libcuda.so.1"), c_void_p(), c_void_p(), c_void_p()
print(cuda.cuInit(0), cuda.cuDevicePrimaryCtxRetain(byref(context), 0), cuda.cuCtxSetCurrent(context),
      cuda.cuModuleLoadData(byref(module), open("fatbin", "rb").read()),
      cuda.cuModuleGetFunction(byref(kernel), module, b"fill"))"""
    assert tools.run(sys.executable, "-c", script) == "0 0 0 0 0\n"


def test_wrap_links_the_bitcode_of_several_sources(gpulink, tools):
    sources = {
        "a": "int b(void); __attribute__((device_kernel)) void a(int *p) { *p = b(); }",
        "b": "int b(void) { return 1; }",
    }
    for name, text in sources.items():
        tools("clang", "--target=amdgcn-amd-amdhsa", "-nogpulib", "-emit-llvm", "-c", tools.write(f"{name}.c", text))
        gpulink("bundle", f"{name}.bc", "-t", "gfx942", "--runtime", "hip", "-o", f"{name}.bundle")
    assert "undefined symbol 'b'" in gpulink("wrap", "a.bundle", "-o", "out.o", status=1).stderr
    gpulink("wrap", "a.bundle", "b.bundle", "-o", "out.o")
    assert "hsaco for gfx942" in gpulink("inspect", "out.o").stdout
    assert "__hipRegisterFatBinary" in tools("llvm-nm", "out.o")


def test_wrap_keeps_bundled_ir_that_names_no_processor(gpulink, tools):
    for name, arch in {"exact": "gfx942", "anywhere": "generic"}.items():
        source = tools.write(f"{name}.c", f"__attribute__((device_kernel)) void {name}(int *p) {{ *p = 1; }}")
        tools("clang", "--target=amdgcn-amd-amdhsa", "-nogpulib", "-emit-llvm", "-c", source)
        image = f"--image=file={name}.bc,triple=amdgcn-amd-amdhsa,arch={arch},kind=hip"
        tools("llvm-offload-binary", image, "-o", f"{name}.bundle")
    gpulink("wrap", "exact.bundle", "anywhere.bundle", "-o", "out.o")
    listing = gpulink("inspect", "out.o").stdout
    assert "exact" in listing
    assert "anywhere" in listing


# ---- Other tools ----


def test_llvm_offload_binary_both_ways(gpulink, tools, images):
    gpulink("link", FILL, "-t", "gfx90a,gfx1100", "-o", "ours")
    gpulink("extract", "ours", "-o", "parts")
    tools("llvm-offload-binary", "ours", "--image=file=theirs.hsaco,arch=gfx1100")
    assert tools.read("theirs.hsaco") == tools.read("parts/1.gfx1100.hsaco")
    ptx = f"--image=file={FILL},triple=nvptx64-nvidia-cuda,arch=sm_80,kind=cuda"
    tools("llvm-offload-binary", "-o", "theirs", "--image=file=theirs.hsaco,triple=amdgcn-amd-amdhsa,arch=gfx1100", ptx)
    assert images("theirs") == [("hsaco", "gfx1100"), ("ptx", "sm_80")]


@pytest.mark.parametrize("host", ["host.o", "host.bc"])
def test_llvm_finds_what_was_embedded(gpulink, tools, host):
    tools("clang", *(["-emit-llvm"] if host == "host.bc" else []), "-c", tools.write("host.c", "int x;"))
    gpulink("embed", host, FILL, "-o", "embedded")
    tools("llvm-offload-binary", "embedded", "--image=file=found.ptx,arch=sm_80")
    assert tools.read("found.ptx") == FILL.read_bytes()


@pytest.mark.parametrize("flags", [[], ["-compress"]])
def test_clang_offload_bundler_both_ways(gpulink, tools, images, flags):
    for target in ("gfx90a:xnack-", "gfx1100"):
        gpulink("link", FILL, "-t", target, "-o", target)
    gpulink("bundle", "gfx90a:xnack-", "gfx1100", "--format", "hip", "-o", "ours")
    ids = [
        "host-x86_64-unknown-linux-gnu-",
        "hipv4-amdgcn-amd-amdhsa--gfx90a:xnack-",
        "hipv4-amdgcn-amd-amdhsa--gfx1100",
    ]
    assert sorted(tools("clang-offload-bundler", "-type=o", "-list", "-input=ours").split()) == sorted(ids)
    tools("clang-offload-bundler", "-type=o", "-unbundle", "-input=ours", f"-targets={ids[2]}", "-output=back")
    assert tools.read("back") == tools.read("gfx1100")
    inputs = ["-input=/dev/null", "-input=gfx90a:xnack-", "-input=gfx1100"]
    tools("clang-offload-bundler", "-type=o", *flags, "-targets=" + ",".join(ids), *inputs, "-output=theirs")
    assert images("theirs") == [("hsaco", "gfx90a:xnack-"), ("hsaco", "gfx1100")]
    padded = tools.read("theirs") + bytes(100)
    assert images(tools.write("twice", padded * 2)) == images("theirs") * 2


def test_fatbin_equals_nvccs(gpulink, tools):
    source = tools.write("k.cu", "__global__ void k(int *p) { *p = 1; }")
    targets = ["-gencode=arch=compute_90a,code=[sm_90a,compute_90a]", "-gencode=arch=compute_100,code=sm_100"]
    tools("nvcc", "-fatbin", "--no-compress", *targets, source, "-o", "theirs")
    gpulink("bundle", *gpulink("extract", "theirs", "-o", "parts").stdout.split(), "--format", "fatbin", "-o", "ours")
    assert tools.read("ours") == tools.read("theirs")


# ---- Loading ----


def test_loading_a_bundle_picks_the_best_image(gpulink, tools, amd_interpreter):
    def variant(step):
        return tools.write(f"step{step}.ptx", FILL.read_text().replace("step = 1", f"step = {step}"))

    def step_on(env):
        return gpulink("run", "bundle", "--block", 2, "s32[2]", "s32:0", env=env).stdout.split()[-1]

    gpulink("link", variant(2), "-t", "gfx1100", "-o", "exact")
    gpulink("link", variant(3), "-t", "cpu:x86-64", "-o", "native")
    gpulink("bundle", variant(4), "exact", "native", "-o", "bundle")
    assert [step_on(amd_interpreter("gfx1100")), step_on(None), step_on(amd_interpreter("gfx942"))] == ["2", "3", "4"]
    gpulink("bundle", "exact", "native", "-o", "bundle")
    errors = gpulink("run", "bundle", "s32[2]", "s32:0", env=amd_interpreter("gfx942"), status=1).stderr
    assert "hsaco for gfx1100, cpu-image for cpu:x86-64" in errors


@pytest.mark.parametrize(
    ("arguments", "status", "complaint"),
    [
        (["bundle", FILL, "--format", "hip"], 1, "a HIP bundle holds code for AMD GPUs"),
        (["bundle", FILL, FILL, "--format", "fatbin"], 1, "ptx for sm_80 already"),
        (["bundle", FILL, "--format", "zip"], 2, "must be one of"),
        (["bundle", FILL, "-t", "gfx1100"], 2, "is for sm_80, not for gfx1100"),
        (["bundle", "open.ll"], 2, "does not name its target"),
        (["bundle", "open.ll", "-t", "sm_90"], 2, "not for sm_90"),
        (["bundle", "notes.txt"], 1, "neither PTX nor LLVM IR"),
        (["embed", FILL, FILL], 1, "neither LLVM IR nor a whole object"),
        (["embed", "open.ll", FILL], 1, "must be for x86-64"),
        (["embed", FILL], 2, "an input is missing"),
        (["map", FILL], 1, "only LLVM IR"),
        (["wrap", FILL, "--runtime", "hip"], 1, "name no target"),
        (["wrap", FILL, "--runtime", "cuda", "-t", "gfx1100"], 2, "cannot run code for 'gfx1100'"),
    ],
)
def test_refusals(gpulink, tools, arguments, status, complaint):
    tools.write("open.ll", 'target triple = "amdgcn-amd-amdhsa"')
    tools.write("notes.txt", "hello")
    assert complaint in gpulink(*arguments, "-o", "out", status=status).stderr
    assert not (tools.folder / "out").exists()
