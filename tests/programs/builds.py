"""Real builds under `gpulink exec`, of the kinds that people have. They are slow, so `make test-programs` runs them."""

import os
import subprocess

import pytest

HELLO = r"""
#include <cstdio>
__global__ void greet(int n) { printf("hello %d\n", n); }
int main()
{
    greet<<<1, 1>>>(7);
    return cudaGetLastError(); // with no wait
}
"""


@pytest.fixture
def under_exec(gpulink, tools):
    tools.write("hello.cu", HELLO)
    path = f"{tools.cuda_file('bin/nvcc').parent}{os.pathsep}{os.environ['PATH']}"
    return lambda *command, **options: gpulink("exec", "--", *command, env={"PATH": path}, **options)


def test_the_cmake_example(under_exec, root):
    under_exec("cmake", "-S", root / "examples/cmake", "-B", "out")
    under_exec("cmake", "--build", "out")
    assert "100% tests passed" in under_exec("ctest", "--test-dir", "out").stdout


def test_a_makefile_that_names_the_toolkit_and_machine_code(under_exec, tools):
    tools.write(
        "Makefile",
        f"hello: hello.o\n\tg++ $< -L{tools.cuda}/lib64 -lcudart_static -Wl,--disable-new-dtags -o $@\n"
        f"hello.o: hello.cu\n\t{tools.cuda}/bin/nvcc -gencode arch=compute_86,code=sm_86 -c $<\n",
    )
    under_exec("make")
    assert under_exec("./hello").stdout == "hello 7\n"
    # Without gpulink it finds NVIDIA's runtime by itself.
    libraries = subprocess.check_output(["ldd", tools.folder / "hello"], text=True)
    assert f"{tools.cuda}/lib64/libcudart.so.13" in libraries
    assert "gpulink" not in libraries


def test_clang(under_exec, tools):
    tools.write("curand_mtgp32_kernel.h", "")  # clang includes this, and a toolkit without cuRAND lacks it
    flags = [f"--cuda-path={tools.cuda}", "--offload-arch=sm_80", "-Wno-unknown-cuda-version", "-I."]
    under_exec(tools.llvm / "clang++", *flags, "hello.cu", f"-L{tools.cuda}/lib64", "-lcudart_static", "-o", "hello")
    assert under_exec("./hello").stdout == "hello 7\n"


def test_separate_compilation_in_a_library_that_is_opened_twice(under_exec, tools):
    tools.write("count.cu", "__managed__ int total = 40;\n__device__ void count() { total++; }\n")
    tools.write(
        "run.cu",
        "extern __managed__ int total;\n__device__ void count();\n__global__ void kernel() { count(); }\n"
        'extern "C" int run() { total++; kernel<<<1, 1>>>(); return cudaDeviceSynchronize() ? -1 : total; }\n',
    )
    tools.write(
        "main.c",
        "#include <dlfcn.h>\n#include <stdio.h>\nint main(void) { for (int i = 0; i < 2; i++) {"
        'void *library = dlopen("./run.so", RTLD_NOW); int (*run)(void) = dlsym(library, "run");'
        'printf("%d\\n", run()); dlclose(library); } }',
    )
    under_exec("nvcc", "-rdc=true", "-arch=native", "-shared", "-Xcompiler=-fPIC", "count.cu", "run.cu", "-o", "run.so")
    tools("cc", "main.c", "-o", "main")
    assert under_exec("./main").stdout == "42\n42\n"


def test_what_was_built_without_gpulink_is_told_how_to_rebuild(under_exec, tools):
    tools("nvcc", "-gencode", "arch=compute_80,code=sm_80", "-c", "hello.cu")
    for runtime, cause in (("cudart_static", "static CUDA runtime"), ("cudart", "no code for this device")):
        tools("c++", "hello.o", f"-L{tools.cuda}/lib64", f"-l{runtime}", "-o", "hello")
        errors = under_exec("sh", "-c", "! ./hello").stderr
        assert cause in errors
        assert "again, from clean, under" in errors


def test_a_cubin_of_nvrtc_loads(under_exec, tools, build):
    tools.write(
        "main.c",
        r"""
#include <cuda.h>
#include <nvrtc.h>
#include <stdlib.h>
int main(void)
{
    const char *source = "extern \"C\" __global__ void greet() { printf(\"hello\\n\"); }", *option = "-arch=sm_80";
    nvrtcProgram program;
    size_t size;
    char *cubin;
    CUcontext context;
    CUmodule module;
    CUfunction function;
    return nvrtcCreateProgram(&program, source, "x.cu", 0, 0, 0) || nvrtcCompileProgram(program, 1, &option) ||
           nvrtcGetCUBINSize(program, &size) || nvrtcGetCUBIN(program, cubin = malloc(size)) || cuInit(0) ||
           cuDevicePrimaryCtxRetain(&context, 0) || cuCtxSetCurrent(context) || cuModuleLoadData(&module, cubin) ||
           cuModuleGetFunction(&function, module, "greet") || cuLaunchKernel(function, 1, 1, 1, 1, 1, 1, 0, 0, 0, 0) ||
           cuCtxSynchronize();
}
""",
    )
    libraries = [
        build / "lib/gpulink/libcuda.so",
        tools.cuda_file("lib64/libnvrtc.so"),
        f"-Wl,-rpath,{tools.cuda}/lib64",
    ]
    tools("cc", f"-I{tools.cuda}/include", "main.c", *libraries, "-o", "main")
    assert under_exec("./main").stdout == "hello\n"
