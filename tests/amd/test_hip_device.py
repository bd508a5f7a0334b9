"""The HIP device: against AMD's own files, which ROCM_PATH names if not /opt/rocm, and on the interpreter."""

import ctypes
import os
import re
import struct
import subprocess
import sys
from ctypes import byref, c_char_p, c_size_t, c_uint32, c_void_p
from pathlib import Path

import pytest
from hip_client import Interpreter
from toolchains import LLVM

ROCM = Path(os.environ.get("ROCM_PATH", "/opt/rocm"))


def exports(library):
    listing = subprocess.run(["nm", "-D", "--defined-only", library], capture_output=True, text=True, check=True)
    return set(re.findall(r" T (\w+)", listing.stdout))


def test_declarations_agree_with_hips_headers(root):
    if not (ROCM / "include/hip/hip_runtime_api.h").exists():
        pytest.skip(f"HIP's headers are not in {ROCM}/include; set ROCM_PATH")
    flags = ["-fsyntax-only", "-D__HIP_PLATFORM_AMD__", "-isystem", ROCM / "include", "-I", root / "src"]
    subprocess.run([LLVM / "clang", *flags, root / "tests/amdsim/proof/hip_api_check.c"], check=True)


def test_the_real_runtime_has_every_call_of_the_interpreters(build):
    if not (ROCM / "lib/libamdhip64.so").exists():
        pytest.skip(f"HIP's runtime is not in {ROCM}/lib; set ROCM_PATH")
    own = exports(build / "tests/libamdhip64.so") - exports(ROCM / "lib/libamdhip64.so")
    assert own == {"amdsimInstructionsExecuted", "amdsimPretendBusy"}


def test_rocms_own_reader_finds_the_kernels_of_every_slice(gpulink, root, tmp_path):
    """HIP reads metadata through comgr. An image has one note for each slice, which comgr must merge."""
    if not (ROCM / "lib/libamd_comgr.so").exists():
        pytest.skip(f"comgr is not in {ROCM}/lib; set ROCM_PATH")
    gpulink("link", *(root / f"bench/kernels/{name}.ptx" for name in ("saxpy", "scan")), "-t", "gfx1100", "-o", "k")
    script = """if True:
        import ctypes as c, sys
        comgr, image, executable = c.CDLL(sys.argv[1]), open(sys.argv[2], "rb").read(), 8
        data, top, kernels, count = (c.c_uint64() for _ in range(4))
        assert not comgr.amd_comgr_create_data(executable, c.byref(data))
        assert not comgr.amd_comgr_set_data(data, c.c_size_t(len(image)), image)
        assert not comgr.amd_comgr_get_data_metadata(data, c.byref(top))
        assert not comgr.amd_comgr_metadata_lookup(top, b"amdhsa.kernels", c.byref(kernels))
        assert not comgr.amd_comgr_get_metadata_list_size(kernels, c.byref(count))
        print(count.value)"""
    command = [sys.executable, "-c", script, ROCM / "lib/libamd_comgr.so", tmp_path / "k"]
    assert subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout == "2\n"


# ---- The device runtime, on the interpreter ----

STACK, PRINTF, HEAP = range(3)
KERNELS = b""".version 8.0
.target sm_80
.address_size 64
.extern .func (.param .b32 r) vprintf(.param .b64 format, .param .b64 arguments);
.extern .func (.param .b64 r) malloc(.param .b64 size);
.global .b8 line[3] = {120, 10, 0};
.func (.reg .b32 sum) descend(.reg .b32 n) {
    .local .b32 keep[16]; .reg .pred p; .reg .b32 m;
    st.local.u32 [keep+60], n; mov.u32 sum, 0; sub.u32 m, n, 1; setp.ne.u32 p, n, 0;
    @p call (sum), descend, (m);
    ld.local.u32 m, [keep+60]; add.u32 sum, sum, m;
}
.entry print() { .reg .b64 f; .reg .b32 r; cvta.global.u64 f, line; call (r), vprintf, (f, 0); }
.entry need_bytes(.param .u32 n) {
    .reg .b64 a; .reg .pred p; ld.param.u32 a, [n]; call (a), malloc, (a); setp.eq.u64 p, a, 0; @p trap;
}
.entry recurse(.param .u32 n) {
    .reg .b32 a; .reg .pred p; ld.param.u32 a, [n]; call (a), descend, (a); setp.ne.u32 p, a, 45150; @p trap;
}"""


class Device:
    """gpulink's C API. A method gives the log's text, or raises it."""

    def __init__(self, build):
        self.library = ctypes.CDLL(str(build / "lib/libgpulink.so"))
        self.library.gpulink_log_create.restype = c_void_p
        self.library.gpulink_log_text.restype = c_char_p
        self.log, self.handle, self.module = c_void_p(self.library.gpulink_log_create()), c_void_p(), c_void_p()
        self.call("device_open", b"hip", None, self.log, byref(self.handle))
        source = (c_size_t * 3)(ctypes.cast(KERNELS, c_void_p).value, len(KERNELS), 0)
        self.call("module_load", self.handle, source, c_size_t(1), None, self.log, byref(self.module))

    def call(self, name, *arguments):
        self.library.gpulink_log_clear(self.log)
        status = self.library[f"gpulink_{name}"](*arguments)
        text = self.library.gpulink_log_text(self.log).decode()
        if status:
            raise RuntimeError(text)
        return text

    def set_limit(self, limit, size):
        self.call("device_set_limit", self.handle, limit, c_size_t(size), self.log)

    def run(self, name, argument=0, threads=1):
        kernel, value = c_void_p(), c_uint32(argument)
        self.call("module_kernel", self.module, name.encode(), self.log, byref(kernel))
        pointers = (c_void_p * 1)(ctypes.addressof(value))
        launch = struct.pack("12x I 28x 8x Q 48x", threads, ctypes.addressof(pointers))  # block[0] and arguments
        self.call("kernel_launch", kernel, launch, self.log)
        return self.call("device_wait", self.handle, self.log)


@pytest.fixture
def device(build, amd_interpreter, monkeypatch):
    monkeypatch.setenv("GPULINK_HIP_LIBRARY", amd_interpreter()["GPULINK_HIP_LIBRARY"])
    opened = Device(build)
    yield opened
    opened.library.gpulink_device_free(opened.handle)
    opened.library.gpulink_log_free(opened.log)


def test_output_past_the_limit_is_lost_with_a_warning(device, capfd):
    assert device.run("print", threads=100) == ""
    assert capfd.readouterr().out == "x\n" * 100
    device.set_limit(PRINTF, 250)
    assert "limit of 250 bytes" in device.run("print", threads=1000)
    assert 10 <= capfd.readouterr().out.count("x\n") < 1000  # a record has 24 bytes
    assert device.run("print", threads=3) == ""
    assert capfd.readouterr().out == "x\n" * 3


def test_the_heap_has_the_size_that_was_set_before_its_first_use(device):
    device.run("print")
    device.set_limit(HEAP, 16 << 20)
    device.run("need_bytes", 9 << 20)
    with pytest.raises(RuntimeError, match="cannot change"):
        device.set_limit(HEAP, 32 << 20)
    with pytest.raises(RuntimeError, match=r"thread \(0,0,0\): trap"):
        device.run("need_bytes", 9 << 20)


def test_deep_recursion_gets_the_stack_that_was_asked_for(device):
    device.set_limit(STACK, 300 * 80)
    assert device.run("recurse", 300) == ""
    with pytest.raises(RuntimeError, match="131004"):
        device.set_limit(STACK, 1 << 20)


def test_the_largest_stack_limit_still_loads_kernels(device):
    device.set_limit(STACK, 32 << 10)
    assert device.run("recurse", 300) == ""


def test_a_stack_overflow_is_a_fault(device):
    with pytest.raises(RuntimeError, match="stack"):
        device.run("recurse", 20000)  # more than any limit that an earlier test has left with HIP


AFTER_A_TRAP = """
import ctypes, sys, threading
from ctypes import byref, c_size_t, c_uint64, c_void_p
cuda = ctypes.CDLL(sys.argv[1])
context, module, kernel, memory, seen = c_void_p(), c_void_p(), c_void_p(), c_uint64(), ctypes.c_int(7)
assert cuda.cuInit(0) == cuda.cuCtxCreate_v2(byref(context), 0, 0) == 0
assert cuda.cuModuleLoadData(byref(module), b".version 8.0 .target sm_80 .address_size 64 .entry k() { trap; }") == 0
assert cuda.cuModuleGetFunction(byref(kernel), module, b"k") == cuda.cuMemAlloc_v2(byref(memory), c_size_t(4)) == 0
gate, called = threading.Event(), []
hold, note = (ctypes.CFUNCTYPE(None, c_void_p)(each) for each in (lambda _: gate.wait(), called.append))
assert cuda.cuLaunchHostFunc(None, hold, None) == 0
assert cuda.cuLaunchKernel(kernel, 1, 1, 1, 1, 1, 1, 0, None, None, None) == cuda.cuLaunchHostFunc(None, note, None) == 0
threading.Timer(0.05, gate.set).start()
print(cuda.cuMemcpyDtoH_v2(byref(seen), memory, c_size_t(4)), seen.value, called)
"""


def test_the_host_gets_nothing_from_work_behind_a_trap(build, amd_interpreter):
    command = [sys.executable, "-c", AFTER_A_TRAP, build / "lib/gpulink/libcuda.so.1"]
    settings = {**os.environ, **amd_interpreter()}
    assert subprocess.check_output(command, env=settings, text=True, timeout=30) == "719 7 []\n"


def test_a_plain_hip_program_prints_through_hips_own_buffer(gpulink, build, root, tmp_path, capfd):
    """Each of the two kernels is an object of its own in the image."""
    text = "%5s|%-3d|%.2s|%lld|%g|%%|%s\n"
    (tmp_path / "k.ptx").write_text(f""".version 8.0\n.target sm_80\n.address_size 64
        .extern .func (.param .b32 r) vprintf(.param .b64 format, .param .b64 arguments);
        .global .b8 text[] = {{{", ".join(map(str, text.encode()))}, 0}};
        .global .b8 word[] = {{97, 98, 99, 0}};
        .func say() {{
            .local .align 8 .b8 list[48]; .reg .b64 f, w, l; .reg .b32 r;
            cvta.global.u64 w, word; st.local.u64 [list], w; st.local.s32 [list+8], -7; st.local.u64 [list+16], w;
            st.local.s64 [list+24], -5000000000; st.local.f64 [list+32], 0d3FF8000000000000; st.local.u64 [list+40], 0;
            cvta.global.u64 f, text; cvta.local.u64 l, list; call (r), vprintf, (f, l);
        }}
        .entry first() {{ call say; }}
        .entry second() {{ call say; }}""")
    gpulink("link", "k.ptx", "-t", "gfx1100", "-o", "k")
    image = (tmp_path / "k").read_bytes()
    assert image.count(b"amdhsa.printf") == 1
    hip = Interpreter(build / "tests/libamdhip64.so", "gfx1100", tmp_path)
    hip.run(hip.load(image), "second", [1], [2])
    assert capfd.readouterr().out == "  abc|-7 |ab|-5000000000|1.5|%|(null)\n" * 2


def test_a_missing_gpu_or_library_is_named(gpulink, root, build, amd_interpreter):
    def errors(**settings):
        arguments = ["run", root / "bench/kernels/saxpy.ptx", "f32[1]", "f32[1]", "f32:1", "s32:1"]
        return gpulink(*arguments, env={**amd_interpreter(), **settings}, status=1).stderr

    assert "there is no hip:1" in errors(GPULINK_DEVICE="hip:1")
    assert "HIP finds no AMD GPU" in errors(AMDSIM_ARCH="gfx803")
    assert "it lacks hipGetDeviceCount" in errors(GPULINK_HIP_LIBRARY=str(build / "lib/libgpulink.so"))
