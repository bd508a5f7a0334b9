"""gpulink exec, and what its libraries say on standard error."""

import subprocess
import sys
from pathlib import Path

import pytest
from cuda_api import HEADER

# Finds the driver by name alone, as a user's program does.
START = f"""
import sys
sys.path.insert(0, {str(Path(__file__).parent)!r})
from cuda_api import *
cuda = Driver("libcuda.so.1")
cuda.cuInit(0)
cuda.get("cuCtxCreate_v2", 0, 0)
"""

NVJITLINK_PROGRAM = r"""
#include <cuda.h>
#include <nvJitLink.h>
#include <stdio.h>

int main(int argc, char **argv)
{
    static char image[1 << 16];
    const char *options[] = {"-arch=sm_80"};
    unsigned major, minor;
    nvJitLinkHandle link;
    CUcontext context;
    CUmodule module;
    CUfunction function;
    if (nvJitLinkVersion(&major, &minor) || nvJitLinkCreate(&link, 1, options))
        return 1;
    for (int i = 1; i < argc; i++)
        nvJitLinkAddFile(link, NVJITLINK_INPUT_PTX, argv[i]);
    if (nvJitLinkComplete(link))
        return nvJitLinkGetErrorLog(link, image) || fputs(image, stderr) < 0 ? 2 : 3;
    return nvJitLinkGetLinkedCubin(link, image) || nvJitLinkDestroy(&link) || cuInit(0) ||
           cuDevicePrimaryCtxRetain(&context, 0) || cuCtxSetCurrent(context) || cuModuleLoadData(&module, image) ||
           cuModuleGetFunction(&function, module, "saxpy");
}
"""


@pytest.fixture
def python(gpulink):
    return lambda program, *flags, **options: gpulink("exec", *flags, sys.executable, "-c", START + program, **options)


@pytest.fixture
def compile_c(cuda_toolkit, build, tmp_path):
    def compile_program(source, *flags):
        folders = [f"-I{cuda_toolkit}/include", f"-L{build}/lib/gpulink", f"-L{cuda_toolkit}/lib64"]
        subprocess.run(["cc", source, *folders, "-lcuda", *flags, "-o", tmp_path / "program"], check=True)
        return tmp_path / "program"

    return compile_program


@pytest.fixture
def saxpy_files(root):
    return [root / "examples/clients" / name for name in ("saxpy.ptx", "axpy.ptx")]


@pytest.mark.parametrize("device", ["cpu", "gfx1100", "gfx942"])
def test_the_c_example(gpulink, root, compile_c, saxpy_files, amd_interpreter, device):
    program = compile_c(root / "examples/clients/use_cuda_h.c")
    result = gpulink("exec", "--", program, *saxpy_files, env={} if device == "cpu" else amd_interpreter(device))
    assert (result.stdout, result.stderr) == ("sum 1498500\n", "")


def test_a_program_that_was_linked_with_nvjitlink(gpulink, compile_c, saxpy_files, tmp_path):
    (tmp_path / "main.c").write_text(NVJITLINK_PROGRAM)
    program = compile_c(tmp_path / "main.c", "-lnvJitLink")
    assert gpulink("exec", program, *saxpy_files).stderr == ""
    assert "'axpy'" in gpulink("exec", program, saxpy_files[0], status=3).stderr


def test_python_finds_no_version_of_nvjitlink(python):
    program = """print(*(hasattr(ctypes.CDLL(f"libnvJitLink.so.{major}"), name)
                         for major in (12, 13) for name in ("nvJitLinkCreate", "nvJitLinkVersion")))"""
    assert python(program).stdout == "True False True False\n"


def test_gpulink_itself_still_finds_the_real_nvjitlink(gpulink, build, saxpy_files, cuda_toolkit, tmp_path):
    command = build / "bin/gpulink", "link", *saxpy_files, "-t", "sm_90", "-o", "out"
    gpulink("exec", *command, env={"CUDA_HOME": str(cuda_toolkit)})
    assert (tmp_path / "out").read_bytes().startswith(b"\x7fELF")


def test_the_nvidia_device_never_opens_gpulinks_own_library(gpulink, build):
    settings = {"GPULINK_CUDA_DRIVER": str(build / "lib/gpulink/libcuda.so.1")}
    errors = gpulink("exec", "--device", "cuda", "true", env=settings, status=1).stderr
    assert "gpulink's own library" in errors
    assert "GPULINK_CUDA_DRIVER" in errors


def test_tritons_ptxas_hands_the_ptx_back(gpulink, tmp_path):
    (tmp_path / "a b.ptx").write_text(HEADER)
    script = '"$TRITON_PTXAS_PATH" --version && "$TRITON_PTXAS_PATH" -v --gpu-name=sm_80 "a b.ptx" -o out'
    assert "release 12.8" in gpulink("exec", "sh", "-c", script).stdout
    assert (tmp_path / "out").read_text() == HEADER


def test_the_users_settings_are_kept(gpulink):
    settings = {"LD_LIBRARY_PATH": "/mine", "DEV": "CUDA"}
    path, dev = gpulink("exec", "sh", "-c", 'echo "$LD_LIBRARY_PATH"; echo "$DEV"', env=settings).stdout.splitlines()
    assert path.endswith("/lib/gpulink:/mine")
    assert dev == "CUDA"


def test_exit_status(gpulink):
    gpulink("exec", "sh", "-c", "exit 7", status=7)
    gpulink("exec", status=2)
    gpulink("exec", "--compute-capability", "ninety", "true", status=2)
    assert "absent-program" in gpulink("exec", "absent-program", status=1).stderr
    assert "'tpu'" in gpulink("exec", "--device", "tpu", "true", status=1).stderr


@pytest.mark.parametrize(("flags", "expected"), [([], "8 0\n"), (["--compute-capability", "12.1"], "12 1\n")])
def test_compute_capability(python, flags, expected):
    assert python('print(*(cuda.get("cuDeviceGetAttribute", n, 0) for n in (75, 76)))', *flags).stdout == expected


def test_trace(python):
    trace = python('cuda.result("cuModuleGetFunction", 0x10, 0, b"k")', "--trace").stderr.splitlines()
    assert trace[0] == "gpulink: cuInit(0) = CUDA_SUCCESS"
    assert trace[-1] == 'gpulink: cuModuleGetFunction(0x10, 0, "k") = CUDA_ERROR_INVALID_HANDLE'


def test_failures_are_explained_unless_that_is_turned_off(python):
    program = 'cuda.result("cuMemcpyDtoH_v2", byref(c_uint64()), cuda.words(1), 8)'
    assert "8 bytes at offset 0 run past an allocation of 4" in python(program).stderr
    assert python(program, env={"GPULINK_TRACE": "off"}).stderr == ""


def test_looking_for_a_module_that_is_not_there_is_quiet(python):
    result = python('print(cuda.result("cuModuleLoad", byref(c_void_p()), b"not_cached_yet.ptx"))')
    assert (result.stdout, result.stderr) == ("301\n", "")


def test_an_export_table_names_the_way_out_once(python):
    result = python('print(*(cuda.result("cuGetExportTable", byref(c_void_p()), bytes(16)) for _ in range(2)))')
    assert result.stdout == "801 801\n"
    assert result.stderr.count("static CUDA runtime") == 1


def test_a_forked_child_is_told_to_spawn(python):
    result = python('if os.fork():\n    os.wait()\nelse:\n    print(cuda.result("cuCtxSynchronize"))')
    assert result.stdout == "3\n"
    assert "spawn" in result.stderr


def test_a_fault_that_the_program_never_waits_for_is_told(python):
    program = """
cuda.launch(cuda.function(HEADER + ".visible .entry k() { trap; }"))
cuda.cuCtxDestroy_v2(cuda.get("cuCtxGetCurrent"))"""
    assert "kernel 'k'" in python(program, env={"GPULINK_TRACE": "off"}).stderr


def test_a_program_may_end_while_a_kernel_runs(python):
    program = """
started = cuda.get("cuMemAllocManaged", 4, 1)
c_int.from_address(started).value = 0
body = ".reg .u64 a; ld.param.u64 a, [out]; again: st.volatile.u32 [a], 1; bra again;"
cuda.launch(cuda.function(HEADER + ".visible .entry k(.param .u64 out) {" + body + "}"), started, grid=(4, 1, 1))
while not c_int.from_address(started).value:
    os.sched_yield()"""
    assert python(program, timeout=60).stderr == ""


def test_check_names_the_thread_and_both_lines_through_a_link(python, tmp_path):
    (tmp_path / "fill.ptx").write_text(
        HEADER
        + """.file 1 "fill.cu"
.visible .entry fill(.param .u64 out) {
    .reg .u64 a;
    .reg .u32 t;
    ld.param.u64 a, [out];
    mov.u32 t, %tid.x;
    mad.wide.u32 a, t, 4, a;
    .loc 1 42 5
    st.global.u32 [a], t;
    ret;
}"""
    )
    program = """
state, image = cuda.get_last("cuLinkCreate_v2", 0, None, None), c_void_p()
cuda.cuLinkAddFile_v2(state, 1, b"fill.ptx", 0, None, None)
cuda.cuLinkComplete(state, byref(image), None)
cuda.launch(cuda.function(image, "fill"), cuda.words(0, 0, 0), block=(4, 1, 1))
print(cuda.result("cuCtxSynchronize"))"""
    result = python(program, "--check")
    assert result.stdout == "700\n"
    assert all(part in result.stderr for part in ("fill.ptx:12:", "kernel 'fill'", "thread (3", "fill.cu:42:"))
