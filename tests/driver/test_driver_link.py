"""cuLink* and cuModuleLoad*: results, logs, written-back values and lifetimes, as NVIDIA's driver 580 gives them."""

import ctypes
import struct
import subprocess
import sys
import time
from ctypes import byref, c_int, c_size_t, c_uint64, c_void_p

import pytest
from cuda_api import *

CUBIN, PTX, FATBINARY, OBJECT, LIBRARY, NVVM = range(6)
MAX_REGISTERS, THREADS_PER_BLOCK, WALL_TIME, INFO_LOG, INFO_SIZE, ERROR_LOG, ERROR_SIZE, OPTIMIZATION = range(8)
TARGET, VERBOSE = 9, 12

BODY = """.visible .entry k(.param .u64 out) {
    .reg .u64 a;
    ld.param.u64 a, [out];
    st.u32 [a], 7;
    ret;
}
"""
GOOD = HEADER + BODY
BAD_SYNTAX = HEADER + ".visible .entry broken() {\n    mov.u32\n    ret ret;\n}\n"
CALLS_F = HEADER + ".extern .func f();\n.visible .entry k() { call f; ret; }\n"
DEFINES_F = HEADER + ".visible .func f() { ret; }\n"
UNTOUCHED = 0x5A5A5A5A5A5A5A5A


class Options:
    """JIT options with both logs, whose written-back values can be read."""

    def __init__(self, more=None, log_size=4096):
        self.info, self.errors = (ctypes.create_string_buffer(b"?" * 4095) for _ in range(2))
        given = {INFO_LOG: ctypes.addressof(self.info), INFO_SIZE: log_size}
        given |= {ERROR_LOG: ctypes.addressof(self.errors), ERROR_SIZE: log_size, **(more or {})}
        self.keys = list(given)
        self.values = (c_uint64 * len(given))(*given.values())
        self.values.buffers = self.info, self.errors
        self.arguments = len(given), (c_int * len(given))(*given), self.values

    def __getitem__(self, key):
        return self.values[self.keys.index(key)]

    def milliseconds(self):
        return struct.unpack("<fI", struct.pack("<Q", self[WALL_TIME]))[0]


class Link(Options):
    def __init__(self, cuda, more=None, log_size=4096):
        super().__init__(more, log_size)
        self.cuda = cuda
        self.state = cuda.get_last("cuLinkCreate_v2", *self.arguments)
        self.image, self.size = c_uint64(UNTOUCHED), c_size_t(UNTOUCHED)

    def add(self, data, kind=PTX, size=None, name=b"a.ptx", options=(0, None, None)):
        data = data.encode() + b"\0" if isinstance(data, str) else data
        size = len(data) if size is None else size
        return self.cuda.result("cuLinkAddData_v2", self.state, kind, data, size, name, *options)

    def add_file(self, path, kind=PTX):
        return self.cuda.result("cuLinkAddFile_v2", self.state, kind, path and bytes(path), 0, None, None)

    def complete(self):
        return self.cuda.result("cuLinkComplete", self.state, byref(self.image), byref(self.size))


def try_load(cuda, data, options=None):
    module = c_uint64(UNTOUCHED)
    data = data.encode() if isinstance(data, str) else data
    result = cuda.result("cuModuleLoadDataEx", byref(module), data, *(options or Options()).arguments)
    assert (module.value == UNTOUCHED) == (result != 0)
    return result


def run_k(cuda, module):
    out = cuda.words(0)
    cuda.launch(cuda.get("cuModuleGetFunction", module, b"k"), out)
    return cuda.read(out)[0]


def refused(result):
    """An input that failed is left out by NVIDIA's driver, and fails gpulink's link."""
    return result, differs(nvidia=0, gpulink=result)


def lenient(result):
    return differs(nvidia=(result, 0, result), gpulink=(0, 0, 0))


# ---- Inputs ----

TOO_NEW = {"nvidia": (INVALID_PTX, 0, INVALID_PTX), "cuda": (0, INVALID_PTX, INVALID_PTX)}.get(TESTED, (0, 0, 0))
TEXTS = {
    "syntax error": (BAD_SYNTAX, *refused(INVALID_PTX), INVALID_PTX),
    "undefined function": (CALLS_F, 0, UNKNOWN, INVALID_PTX),
    "defined twice in one input": (GOOD + BODY, *refused(INVALID_PTX), INVALID_PTX),
    "version too new": (GOOD.replace("8.0", "9.9"), *lenient(PTX_VERSION)),
    "target newer than the GPU": (GOOD.replace("8.0", "8.7").replace("sm_80", "sm_100"), *TOO_NEW),
    "target that does not exist": (GOOD.replace("sm_80", "sm_999"), *refused(INVALID_PTX), INVALID_PTX),
    "sm_90a": (GOOD.replace("sm_80", "sm_90a"), 0, 0, 0),
    "sm_52": (GOOD.replace("sm_80", "sm_52"), 0, 0, 0),
    "CRLF": (GOOD.replace("\n", "\r\n"), 0, 0, 0),
    "leading comments": ("// one\n/* two */\n" + GOOD, 0, 0, 0),
    "header only": (HEADER, 0, 0, 0),
    "bytes after a NUL": (GOOD + "\0\x01 not PTX", 0, 0, 0),
    "byte order mark": ("\ufeff" + GOOD, *lenient(INVALID_IMAGE)),
    "empty string": ("", *refused(INVALID_IMAGE), INVALID_IMAGE),
    "not PTX": ("hello, world\n", *refused(INVALID_IMAGE), INVALID_IMAGE),
    "non-ASCII comment": (GOOD + "// caf\u00e9\n", *lenient(INVALID_PTX)),
}


@pytest.mark.parametrize("name", TEXTS)
def test_text(cuda, name, capfd):
    text, *expected = TEXTS[name]
    link = Link(cuda)
    assert [link.add(text), link.complete(), try_load(cuda, text)] == expected
    assert capfd.readouterr().err == ""


def test_logs_name_the_fault(cuda):
    link = Link(cuda)
    link.add(BAD_SYNTAX)
    assert differs(nvidia=b"line 6", gpulink=b"a.ptx:6:") in link.errors.value
    link = Link(cuda)
    link.add(CALLS_F, name=None)
    link.complete()
    assert b"'f'" in link.errors.value
    assert b"input 1" in link.errors.value.lower()
    options = Options()
    try_load(cuda, CALLS_F, options)
    assert b"'f'" in options.errors.value


def test_a_symbol_defined_in_two_inputs(cuda):
    link = Link(cuda)
    assert link.add(DEFINES_F) == 0
    assert link.add(DEFINES_F, name=b"b.ptx") == differs(nvidia=UNKNOWN, gpulink=0)
    assert link.complete() == UNKNOWN
    assert all(word in link.errors.value for word in (b"'f'", b"a.ptx", b"b.ptx"))


@pytest.mark.parametrize(
    ("data", "size", "added", "completed"),
    [
        (GOOD + "\0", len(GOOD) + 1, 0, 0),
        (GOOD + "\0", len(GOOD), 0, 0),
        (GOOD + "more text\0", len(GOOD), differs(nvidia=INVALID_PTX, gpulink=0), 0),
        (GOOD + "\0", len(GOOD) - 10, *differs(nvidia=(0, 0), gpulink=(INVALID_PTX, INVALID_PTX))),
        (GOOD + "\0", 0, *refused(INVALID_VALUE)),
        (None, 10, *refused(INVALID_VALUE)),
    ],
    ids=["with the NUL", "before the NUL", "before other text", "cut short", "zero", "null data"],
)
def test_size(cuda, data, size, added, completed):
    link = Link(cuda)
    assert (link.add(data and data.encode(), size=size), link.complete()) == (added, completed)


def test_a_null_image(cuda):
    assert try_load(cuda, None) == INVALID_VALUE


def test_no_inputs_give_an_image_without_kernels(cuda):
    link = Link(cuda)
    assert link.complete() == 0
    assert cuda.get("cuModuleGetFunctionCount", cuda.load(link.image)) == 0


@pytest.mark.parametrize(
    ("kind", "added", "completed"),
    [
        (CUBIN, INVALID_IMAGE, INVALID_IMAGE),
        (FATBINARY, 0, 0),
        (OBJECT, *refused(UNKNOWN)),
        (LIBRARY, *refused(UNKNOWN)),
        (NVVM, NO_COMPILER, NO_COMPILER),
        (99, *refused(INVALID_VALUE)),
    ],
)
def test_ptx_given_as_another_type(cuda, kind, added, completed):
    link = Link(cuda)
    assert (link.add(GOOD, kind), link.complete()) == (added, completed)


@gpulink_only
def test_llvm_ir_is_an_input(cuda):
    link = Link(cuda)
    text = """target triple = "nvptx64-nvidia-cuda"
define ptx_kernel void @k(ptr %out) {
  store i32 7, ptr %out
  ret void
}"""
    assert (link.add(text.encode(), NVVM), link.complete()) == (0, 0)
    assert run_k(cuda, cuda.load(link.image)) == 7


@pytest.fixture
def nvcc(tools):
    """nvcc(source, *flags) is what nvcc makes of CUDA C++."""

    def compile_source(source, *flags):
        tools("nvcc", *flags, tools.write("source.cu", source), "-o", "output")
        return tools.read("output")

    return compile_source


KERNEL_SOURCE = 'extern "C" __global__ void k(int *out) { *out = 7; }'


@pytest.mark.parametrize(
    ("flags", "kind", "linked", "loaded"),
    [
        (["-arch=sm_90", "-rdc=true"], CUBIN, 0, 0),
        (["-arch=sm_90", "-rdc=true"], PTX, 0, 0),
        (["-arch=sm_90"], CUBIN, NO_BINARY, 0),
        (["-arch=sm_80", "-rdc=true"], CUBIN, NO_BINARY, NO_BINARY),
    ],
    ids=["relocatable", "relocatable as PTX", "executable", "for another GPU"],
)
def test_cubins(cuda, nvcc, flags, kind, linked, loaded):
    cubin = nvcc(KERNEL_SOURCE, "-cubin", *flags)
    link = Link(cuda)
    results = link.add(cubin, kind), link.complete(), try_load(cuda, cubin)
    if ON_NVIDIA_GPU:
        is_found_late = TESTED == "cuda" and "-arch=sm_80" in flags
        assert results == (0 if is_found_late else linked, linked, loaded)
    else:
        assert results == (NO_BINARY,) * 3
        assert b"nvcc -ptx" in link.errors.value


@pytest.mark.parametrize(
    ("kind", "flags"), [(FATBINARY, ["-fatbin", "-rdc=true"]), (OBJECT, ["-dc"]), (LIBRARY, ["-lib", "-rdc=true"])]
)
def test_containers_link_with_ptx(cuda, nvcc, kind, flags):
    source = 'extern "C" __device__ void f() {}'
    link = Link(cuda)
    assert link.add(CALLS_F) == 0
    assert link.add(nvcc(source, "-arch=compute_80", *flags), kind) == 0
    assert link.complete() == 0
    cuda.launch(cuda.get("cuModuleGetFunction", cuda.load(link.image), b"k"))
    cuda.cuCtxSynchronize()


GRID_SYNC = """
.extern .func (.param .b64 handle) cudaCGGetIntrinsicHandle(.param .b32 scope);
.extern .func (.param .b32 error) cudaCGSynchronize(.param .b64 handle, .param .b32 flags);

// Each thread counts itself in out[0]; after the barrier it adds what it sees there to out[1].
.visible .entry k(.param .u64 out) {
    .reg .b64 a, grid;
    .reg .b32 seen;
    ld.param.u64 a, [out];
    red.add.u32 [a], 1;
    call (grid), cudaCGGetIntrinsicHandle, (1);
    call (seen), cudaCGSynchronize, (grid, 0);
    ld.volatile.u32 seen, [a];
    red.add.u32 [a + 4], seen;
    ret;
}
"""


def test_the_grid_barrier_of_nvidias_device_runtime(cuda, tools):
    link, out = Link(cuda), cuda.words(0, 0)
    library = tools.cuda_file("lib64/libcudadevrt.a")
    assert (link.add(HEADER + GRID_SYNC), link.add_file(library, LIBRARY), link.complete()) == (0, 0, 0)
    cuda.cuLaunchCooperativeKernel(cuda.function(link.image), 2, 2, 1, 16, 2, 1, 0, None, pointers_to([out]))
    assert cuda.read(out, 2) == [128, 128 * 128]


@pytest.mark.skipif(ON_NVIDIA_GPU, reason="an NVIDIA GPU can use LTO-IR")
def test_code_without_ptx_names_the_way_out_on_standard_error(cuda, nvcc, capfd):
    fatbin = nvcc(KERNEL_SOURCE, "-fatbin", "-dc", "-gencode=arch=compute_80,code=lto_80")
    assert cuda.result("cuModuleLoadFatBinary", byref(c_void_p()), fatbin) == NO_BINARY
    assert "nvcc -ptx" in capfd.readouterr().err


def test_files(cuda, tmp_path):
    (tmp_path / "good.ptx").write_text(GOOD)
    (tmp_path / "empty.ptx").touch()
    for name, result in {"good.ptx": 0, "missing.ptx": FILE_NOT_FOUND, "empty.ptx": INVALID_IMAGE}.items():
        link = Link(cuda)
        assert (link.add_file(tmp_path / name), link.complete()) == refused(result)
        assert cuda.result("cuModuleLoad", byref(c_void_p()), bytes(tmp_path / name)) == result
    assert Link(cuda).add_file(tmp_path) == differs(nvidia=OUT_OF_MEMORY, gpulink=FILE_NOT_FOUND)


def test_inputs_are_accepted_after_one_that_failed(cuda):
    link = Link(cuda)
    assert (link.add(BAD_SYNTAX), link.add(GOOD)) == (INVALID_PTX, 0)
    assert link.complete() == differs(nvidia=0, gpulink=INVALID_PTX)


# ---- The order of calls, and their arguments ----


def test_nothing_follows_a_link_that_is_complete(cuda):
    link = Link(cuda)
    assert (link.add(GOOD), link.complete()) == (0, 0)
    link.image.value = link.size.value = UNTOUCHED
    assert link.complete() == INVALID_HANDLE
    assert link.image.value == link.size.value == UNTOUCHED
    assert link.add(DEFINES_F) == INVALID_VALUE


def test_a_link_that_failed_cannot_be_mended(cuda):
    link = Link(cuda)
    assert (link.add(CALLS_F), link.complete()) == (0, UNKNOWN)
    assert link.image.value == link.size.value == UNTOUCHED
    assert (link.add(DEFINES_F), link.complete()) == (INVALID_VALUE, UNKNOWN)


def test_before_init(build):
    program = f"""
import ctypes
cuda, out = ctypes.CDLL({library_path(build)!r}), ctypes.byref(ctypes.c_void_p())
print(cuda.cuLinkCreate_v2(0, None, None, out), cuda.cuModuleLoadData(out, {GOOD.encode()!r}))"""
    assert subprocess.check_output([sys.executable, "-c", program], text=True).split() == [str(NOT_INITIALIZED)] * 2


def test_without_a_context(cuda):
    cuda.cuCtxSetCurrent(None)
    assert cuda.result("cuLinkCreate_v2", *Options({TARGET: 90}).arguments, byref(c_void_p())) == INVALID_CONTEXT
    assert try_load(cuda, GOOD) == INVALID_CONTEXT


def test_null_arguments(cuda):
    out = byref(c_void_p())
    assert cuda.result("cuLinkCreate_v2", 0, None, None, None) == INVALID_VALUE
    assert cuda.result("cuLinkCreate_v2", 1, None, None, out) == INVALID_VALUE
    assert cuda.result("cuLinkAddData_v2", None, PTX, GOOD.encode(), len(GOOD), None, 0, None, None) == INVALID_HANDLE
    assert cuda.result("cuLinkComplete", None, out, None) == INVALID_HANDLE
    assert cuda.result("cuLinkDestroy", None) == INVALID_HANDLE
    link = Link(cuda)
    assert cuda.result("cuLinkComplete", link.state, None, out) == INVALID_VALUE
    assert cuda.result("cuLinkComplete", link.state, out, None) == 0
    assert Link(cuda).add_file(None) == INVALID_VALUE
    assert cuda.result("cuModuleLoad", out, None) == INVALID_VALUE
    assert cuda.result("cuModuleLoadData", None, GOOD.encode()) == INVALID_VALUE


def test_an_unknown_option_writes_nothing_back(cuda):
    options = Options({999: 0})
    assert cuda.result("cuLinkCreate_v2", *options.arguments, byref(c_void_p())) == INVALID_VALUE
    assert try_load(cuda, GOOD, options) == INVALID_VALUE
    assert options[ERROR_SIZE] == 4096
    assert options.errors.value.startswith(b"?")


@pytest.mark.parametrize(("option", "value", "result"), [(MAX_REGISTERS, 32, 0), (TARGET, 90, 1), (999, 0, 1)])
def test_options_of_an_input(cuda, option, value, result):
    assert Link(cuda).add(GOOD, options=(1, byref(c_int(option)), byref(c_uint64(value)))) == result


def test_an_input_has_no_logs_of_its_own(cuda):
    assert Link(cuda).add(GOOD, options=Options({WALL_TIME: 0}).arguments) == INVALID_VALUE


@pytest.mark.parametrize("target", [80, 100])
def test_a_link_for_another_gpu(cuda, target):
    link = Link(cuda, {TARGET: target})
    assert (link.add(GOOD), link.complete()) == (0, 0)
    assert try_load(cuda, link.image) == (NO_BINARY if ON_NVIDIA_GPU else 0)


@pytest.mark.parametrize("option", [{OPTIMIZATION: 9}, {MAX_REGISTERS: 1}, {MAX_REGISTERS: 999}], ids=str)
def test_values_out_of_range_are_accepted(cuda, option):
    link = Link(cuda, option)
    assert (link.add(GOOD + f"// not in any cache: {time.time()}\n"), link.complete()) == (0, 0)
    assert (b"warning" in link.info.value) == (MAX_REGISTERS in option)
    assert run_k(cuda, cuda.load(link.image)) == 7


def test_looking_up_names(cuda):
    module, out = cuda.load(DEFINES_F + BODY), byref(c_void_p())
    for name, result in {b"k": 0, b"absent": NOT_FOUND, b"f": NOT_FOUND, b"": INVALID_VALUE, None: 1}.items():
        assert cuda.result("cuModuleGetFunction", out, module, name) == result
    assert cuda.result("cuModuleGetGlobal_v2", out, None, module, b"absent") == NOT_FOUND
    assert cuda.result("cuModuleGetFunction", None, module, b"k") == INVALID_VALUE
    assert cuda.result("cuModuleGetFunction", out, None, b"k") == INVALID_HANDLE
    assert cuda.result("cuModuleUnload", None) == INVALID_HANDLE


# ---- Values that are written back ----


def test_log_sizes(cuda):
    link = Link(cuda)
    assert (link[ERROR_SIZE], link.errors.value, link[INFO_SIZE], link.info.value) == (0, b"", 0, b"")
    link.add(BAD_SYNTAX)
    text = link.errors.value
    assert link[ERROR_SIZE] == len(text) > 16
    assert not text.endswith(b"\n")
    assert link.add(GOOD) == 0
    assert link.errors.value == text


def test_a_log_that_is_cut(cuda):
    link = Link(cuda, log_size=16)
    link.add(BAD_SYNTAX)
    assert (link[ERROR_SIZE], len(link.errors.value), link.errors[16]) == (16, 15, b"?")


def test_a_log_without_room(cuda):
    assert Link(cuda, log_size=0).errors[0] == differs(nvidia=b"\0", gpulink=b"?")


def test_wall_time_counts_the_calls_alone(cuda):
    link = Link(cuda, {WALL_TIME: UNTOUCHED})
    start = time.perf_counter()
    link.add(GOOD)
    first, pause = link.milliseconds(), time.perf_counter()
    time.sleep(0.05)
    start += time.perf_counter() - pause
    link.complete()
    assert 0 < first < link.milliseconds() <= (time.perf_counter() - start) * 1000
    assert link[WALL_TIME] >> 32 == UNTOUCHED >> 32


def test_wall_time_of_a_load_that_compiles_nothing(cuda):
    link, options = Link(cuda), Options({WALL_TIME: UNTOUCHED})
    assert (link.add(GOOD), link.complete(), try_load(cuda, link.image, options)) == (0, 0, 0)
    assert (options.milliseconds() == 0) == differs(nvidia=True, gpulink=False)


@pytest.mark.parametrize("verbose", [0, 1])
def test_the_info_log_is_quiet_unless_verbose(cuda, verbose):
    link = Link(cuda, {VERBOSE: verbose})
    assert (link.add(GOOD), link.complete()) == (0, 0)
    assert bool(link.info.value) == bool(verbose)


def test_threads_per_block_reads_back(cuda):
    options = Options({THREADS_PER_BLOCK: 128})
    assert try_load(cuda, GOOD, options) == 0
    assert options[THREADS_PER_BLOCK] == 128


# ---- Lifetimes ----


def test_a_module_outlives_its_link_and_its_inputs(cuda):
    link, text = Link(cuda), ctypes.create_string_buffer(GOOD.encode())
    assert link.add(text) == 0
    direct = cuda.load(text)
    ctypes.memset(text, ord("?"), len(text))
    assert link.complete() == 0
    linked = cuda.load(link.image)
    saved = ctypes.string_at(link.image.value, link.size.value)
    cuda.cuLinkDestroy(link.state)
    assert [run_k(cuda, module) for module in (direct, linked, cuda.load(saved))] == [7, 7, 7]


@pytest.mark.skipif(ON_NVIDIA_GPU, reason="an NVIDIA GPU has this instruction")
def test_a_kernel_that_the_device_cannot_run_fails_alone(cuda, capfd):
    nvidia_only = ".visible .entry saturates() { .reg .b32 v; addc.sat.s32 v, v, v; ret; }"
    link = Link(cuda)
    assert (link.add(GOOD + nvidia_only), link.complete()) == (0, 0)
    module = cuda.load(link.image)
    assert cuda.result("cuModuleGetFunction", byref(c_void_p()), module, b"saturates") == INVALID_PTX
    assert "a.ptx:10:" in capfd.readouterr().err
    assert run_k(cuda, module) == 7
