"""The driver API's contexts, memory, modules and launches."""

import ctypes
import os
import re
import subprocess
import sys
import threading
from ctypes import byref, c_char_p, c_int, c_size_t, c_uint, c_uint64, c_void_p

import pytest
from cuda_api import *

SOURCE_X, SOURCE_Y, SOURCE_Z, SOURCE_LEVEL = range(4)  # in CUDA_MEMCPY3D


# ---- Entry points ----


def proc_address(cuda, name, version, flags=0):
    address, outcome = c_void_p(), c_int()
    cuda.cuGetProcAddress_v2(name.encode(), byref(address), version, flags, byref(outcome))
    return address.value, outcome.value


@pytest.mark.parametrize(
    ("name", "version", "flags", "symbol"),
    [
        ("cuCtxGetDevice", 2000, 0, "cuCtxGetDevice"),
        ("cuCtxGetDevice", 13000, 0, "cuCtxGetDevice_v2"),
        ("cuCtxCreate", 11030, 0, "cuCtxCreate_v2"),
        ("cuCtxCreate", 12050, 0, "cuCtxCreate_v4"),
        ("cuMemcpyHtoD", 12000, 1, "cuMemcpyHtoD_v2"),
        ("cuMemcpyHtoD", 12000, 2, "cuMemcpyHtoD_v2_ptds"),
        ("cuTexObjectCreate", 12000, 0, "cuTexObjectCreate"),
    ],
)
@gpulink_only
def test_the_version_picks_the_symbol(cuda, name, version, flags, symbol):
    assert proc_address(cuda, name, version, flags) == (ctypes.cast(cuda.library[symbol], c_void_p).value, 0)


def test_names_that_are_not_found(cuda):
    assert proc_address(cuda, "cuNothing", 12000) == (None, 1)
    assert proc_address(cuda, "cuLibraryLoadData", 11000) == (None, 2)


def test_words_for_results(cuda):
    assert cuda.get_last("cuGetErrorName", 700, kind=c_char_p) == b"CUDA_ERROR_ILLEGAL_ADDRESS"
    assert cuda.get_last("cuGetErrorString", 2, kind=c_char_p) == b"out of memory"
    assert cuda.result("cuGetErrorName", 12345, byref(c_char_p())) == INVALID_VALUE


@gpulink_only
def test_other_calls_exist(cuda):
    assert cuda.result("cuGraphicsUnregisterResource", None) == NOT_SUPPORTED


# ---- Devices and contexts ----


def test_the_device(cuda):
    assert cuda.get("cuDeviceGetCount") == 1
    assert cuda.result("cuDeviceGet", byref(c_int()), 1) == INVALID_DEVICE
    attributes = {number: cuda.get("cuDeviceGetAttribute", number, 0, kind=c_int) for number in range(1, 148)}
    assert (attributes[1], attributes[10]) == (1024, 32)
    assert (attributes[75], attributes[76]) == ((9, 0) if ON_NVIDIA_GPU else (8, 0))
    assert cuda.result("cuDeviceGetAttribute", byref(c_int()), 9999, 0) == INVALID_VALUE


def test_each_thread_has_a_stack_of_contexts(cuda):
    second = cuda.get("cuCtxCreate_v2", 0, 0)
    seen = []
    thread = threading.Thread(target=lambda: seen.append(cuda.result("cuCtxGetDevice", byref(c_int()))))
    thread.start()
    thread.join()
    assert seen == [INVALID_CONTEXT]
    assert cuda.get("cuCtxPopCurrent_v2") == second
    assert cuda.get("cuCtxGetCurrent") == cuda.context
    cuda.cuCtxPushCurrent_v2(second)
    cuda.cuCtxDestroy_v2(second)
    assert cuda.get("cuCtxGetCurrent") == cuda.context


def test_the_primary_context_is_counted(cuda):
    def is_active():
        return cuda.get_last("cuDevicePrimaryCtxGetState", 0, byref(c_uint()), kind=c_int)

    assert cuda.get("cuDevicePrimaryCtxRetain", 0) == cuda.get("cuDevicePrimaryCtxRetain", 0)
    cuda.cuDevicePrimaryCtxRelease_v2(0)
    assert is_active()
    cuda.cuDevicePrimaryCtxRelease_v2(0)
    assert not is_active()
    assert cuda.result("cuDevicePrimaryCtxRelease_v2", 0) == INVALID_CONTEXT


def test_limits_read_back(cuda):
    for limit, value in enumerate([4096, 2 << 20, 16 << 20]):
        cuda.cuCtxSetLimit(limit, value)
        assert cuda.get("cuCtxGetLimit", limit) == value


@gpulink_only
def test_what_a_context_held_ends_with_it(cuda):
    module, stream, memory = cuda.load(APPEND), cuda.get("cuStreamCreate", 0), cuda.words(1)
    event = cuda.get("cuEventCreate", 0)
    cuda.cuCtxDestroy_v2(cuda.context)
    assert cuda.result("cuModuleUnload", module) == INVALID_HANDLE
    assert cuda.result("cuStreamDestroy_v2", stream) == INVALID_HANDLE
    assert cuda.result("cuEventQuery", event) == INVALID_HANDLE
    assert cuda.result("cuMemFree_v2", memory) == INVALID_VALUE


FAULTS = {
    "wild store": (".reg .u64 a; mov.u64 a, 16; st.global.u32 [a], 1;", 700),
    "trap": ("trap;", 719),
    "endless recursion": ("call deeper;", 700),
}
RECURSION = """.func deeper() {
    .local .u32 frame[64];
    .reg .u64 a;
    cvta.local.u64 a, frame;
    st.volatile.u32 [a], 1;
    call deeper;
    st.volatile.u32 [a], 2;
    ret;
}
"""


@pytest.mark.skipif(TESTED == "hip", reason="HIP ends the process after some faults")
@pytest.mark.parametrize("name", FAULTS)
def test_a_fault_lasts_as_long_as_its_context(build, name):
    """In a process of its own, as NVIDIA's driver may want no less."""
    body, result = FAULTS[name]
    ptx = f"{HEADER}{RECURSION}.visible .entry faulty() {{ {body} ret; }}"
    program = f"""
cuda.launch(cuda.function({ptx!r}, "faulty"))
print(cuda.result("cuCtxSynchronize"), cuda.result("cuMemAlloc_v2", byref(c_void_p()), 4), flush=True)
cuda.cuCtxDestroy_v2(context)
if not ON_NVIDIA_GPU:
    cuda.get("cuCtxCreate_v2", 0, 0)
    assert cuda.read(cuda.words(3)) == [3]
"""
    run = output_of(build, program)
    assert run.stdout.split() == [str(result)] * 2
    assert ON_NVIDIA_GPU or run.stderr.count("kernel 'faulty'") == 1


@pytest.mark.skipif(TESTED not in ("cpu", "nvidia"), reason="only the CPU device knows of a fault before a wait")
def test_after_a_fault_callbacks_are_told_and_host_functions_do_not_run(build):
    program = """
import threading
gate, seen = threading.Event(), []
wait, function = HOST_FUNCTION(lambda _: gate.wait(20)), HOST_FUNCTION(seen.append)
callback = ctypes.CFUNCTYPE(None, c_void_p, c_int, c_void_p)(lambda stream, result, _: seen.append(result))
faulty = cuda.function(HEADER + ".visible .entry k() { trap; }")
cuda.cuLaunchHostFunc(None, wait, None)
cuda.launch(faulty)
cuda.cuLaunchHostFunc(None, function, 1)
cuda.cuStreamAddCallback(None, callback, None, 0)
gate.set()
cuda.cuCtxDestroy_v2(context)
print(seen)
"""
    assert output_of(build, program).stdout == "[719]\n"


@pytest.mark.skipif(TESTED == "hip", reason="the interpreter's streams run their work at once")
def test_a_process_forks_and_ends_while_a_kernel_runs(build):
    program = """
cuda.launch(cuda.function(HEADER + ".visible .entry k() { again: nanosleep.u32 1000; bra again; }"), grid=(4, 1, 1))
if os.fork() == 0:
    sys.exit(cuda.result("cuCtxSynchronize"))
print(os.waitstatus_to_exitcode(os.wait()[1]))
"""
    assert output_of(build, program).stdout == f"{NOT_INITIALIZED}\n"


# ---- Memory ----


def test_sizes_and_addresses_are_checked(cuda):
    out, memory, host = byref(c_void_p()), cuda.words(1, 2), (c_int * 4)()
    assert cuda.result("cuMemAlloc_v2", out, 0) == INVALID_VALUE
    assert cuda.result("cuMemAlloc_v2", out, 1 << 60) == OUT_OF_MEMORY
    assert cuda.result("cuMemcpyDtoH_v2", host, memory + 4, 8) == INVALID_VALUE
    assert cuda.result("cuMemcpyHtoD_v2", 4096, host, 4) == INVALID_VALUE
    assert cuda.result("cuMemsetD32_v2", memory + 2, 0, 1) == INVALID_VALUE
    assert cuda.result("cuMemFree_v2", memory + 4) == INVALID_VALUE
    assert [cuda.result("cuMemFree_v2", address) for address in (0, memory, memory)] == [0, 0, INVALID_VALUE]


def test_fills(cuda):
    memory = cuda.words(*[0] * 6)
    cuda.cuMemsetD2D32_v2(memory, 12, 9, 2, 2)
    cuda.cuMemsetD16_v2(memory + 8, 0x0102, 2)
    cuda.cuMemsetD8Async(memory + 20, 3, 1, None)
    assert cuda.read(memory, 6) == [9, 9, 0x01020102, 9, 9, 3]


def test_a_rectangle_is_copied_between_corners(cuda):
    host, device, plane = 1, 2, (c_int * 12)(*range(12))
    out = cuda.words(*[0] * 9)
    source, destination = (8, 1, host, ctypes.addressof(plane), 0, 0, 16), (4, 1, device, 0, out, 0, 12)
    cuda.cuMemcpy2D_v2((c_size_t * 16)(*source, *destination, 8, 2))
    assert cuda.read(out, 9) == [0, 0, 0, 0, 6, 7, 0, 10, 11]


def test_a_box_is_copied_out_of_a_volume(cuda):
    volume, box = cuda.words(*range(27)), cuda.words(*[0] * 8)
    cuda.cuMemcpy3D_v2(copy_3d(volume + 4, box, 8, 2, 2, (12, 3), (8, 2)))
    assert cuda.read(box, 8) == [1, 2, 4, 5, 10, 11, 13, 14]


@pytest.mark.parametrize(
    ("field", "value"),
    [(SOURCE_X, 8), (SOURCE_X, 2**64 - 4), (SOURCE_Y, 2), (SOURCE_Z, 2**62), (SOURCE_LEVEL, 1)],
    ids=["past the pitch", "before the row", "past the height", "wraps round", "level of detail"],
)
def test_a_box_lies_within_its_volume(cuda, field, value):
    volume, box = cuda.words(*range(81)), cuda.words(*[0] * 8)
    copy = copy_3d(volume + 4, box, 8, 2, 2, (12, 3), (8, 2))
    copy[field] = value
    assert cuda.result("cuMemcpy3D_v2", copy) == INVALID_VALUE


@gpulink_only
def test_rows_without_bytes_are_no_work(cuda):
    memory = cuda.words(7)
    cuda.cuMemsetD2D8_v2(memory, 4, 0, 0, 2**62)
    cuda.cuMemcpy3D_v2(copy_3d(memory, memory, 0, 1, 2**62))
    assert cuda.read(memory) == [7]


@pytest.mark.parametrize(("call", "flags", "memory_type"), [("cuMemHostAlloc", 2, 1), ("cuMemAllocManaged", 1, 2)])
def test_memory_that_both_sides_reach(cuda, call, flags, memory_type):
    address = cuda.get(call, 4, flags)
    c_int.from_address(address).value = 4
    cuda.launch(cuda.function(APPEND), address, 2)
    cuda.cuCtxSynchronize()
    assert c_int.from_address(address).value == 42
    assert cuda.get("cuPointerGetAttribute", 2, address + 1) == memory_type
    assert cuda.get("cuPointerGetAttribute", 8, address) == (call == "cuMemAllocManaged")


def test_a_copy_between_contexts(cuda):
    first = cuda.words(4)
    cuda.launch(cuda.function(APPEND), first, 2)
    other = cuda.get("cuCtxCreate_v2", 0, 0)
    second = cuda.words(0)
    cuda.cuMemcpyPeer(second, other, first, cuda.context, 4)
    assert cuda.read(second) == [42]
    cuda.cuCtxDestroy_v2(other)


def test_registered_memory(cuda):
    host = (c_int * 4096)(4)
    cuda.cuMemHostRegister_v2(host, ctypes.sizeof(host), 2)
    assert cuda.result("cuMemHostRegister_v2", host, 4, 0) == 712
    cuda.launch(cuda.function(APPEND), cuda.get("cuMemHostGetDevicePointer_v2", host, 0), 2)
    cuda.cuCtxSynchronize()
    assert host[0] == 42
    assert [cuda.result("cuMemHostUnregister", host) for _ in range(2)] == [0, 713]


def test_what_a_pointer_tells(cuda):
    memory, size = cuda.words(1, 2, 3), c_size_t()
    assert cuda.get("cuMemGetAddressRange_v2", byref(size), memory + 5) == memory
    assert size.value == 12
    assert cuda.get("cuPointerGetAttribute", 1, memory) == cuda.context
    assert cuda.result("cuPointerGetAttribute", byref(size), 2, byref(size)) == INVALID_VALUE
    cuda.cuPointerGetAttributes(1, byref(c_int(2)), pointers_to([memory_type := c_uint(9)]), byref(size))
    assert memory_type.value == 0


def test_a_pool_counts_its_memory(cuda):
    used = 7
    pool, stream = cuda.get("cuMemPoolCreate", (c_int * 22)(1, 0, 1, 0)), cuda.get("cuStreamCreate", 0)
    memory = cuda.get("cuMemAllocFromPoolAsync", 4096, pool, stream)
    cuda.cuMemsetD32Async(memory, 4, 1, stream)
    cuda.launch(cuda.function(APPEND), memory, 2, stream=stream)
    assert cuda.get_last("cuMemPoolGetAttribute", pool, used) == 4096
    assert cuda.read(memory) == [42]
    cuda.cuMemFreeAsync(memory, stream)
    cuda.cuStreamSynchronize(stream)
    assert cuda.get_last("cuMemPoolGetAttribute", pool, used) == 0
    cuda.cuMemPoolDestroy(pool)
    assert cuda.result("cuMemPoolDestroy", cuda.get("cuDeviceGetDefaultMemPool", 0)) == INVALID_VALUE


@gpulink_only
def test_the_pool_of_managed_memory(cuda):
    pool = cuda.get("cuMemGetMemPool", (c_int * 2)(1, 0), 2)
    assert pool != cuda.get("cuDeviceGetMemPool", 0)
    assert cuda.get("cuPointerGetAttribute", 8, cuda.get("cuMemAllocFromPoolAsync", 4, pool, None)) == 1


# ---- Modules, libraries and launches ----


def test_each_module_has_its_own_variables(cuda):
    modules = cuda.load(APPEND), cuda.load(APPEND)
    cuda.launch(cuda.get("cuModuleGetFunction", modules[0], b"count"), block=(3, 1, 1))
    assert [cuda.read(cuda.get("cuModuleGetGlobal_v2", None, module, b"counter")) for module in modules] == [[8], [5]]


def test_a_library_is_loaded_in_each_context(cuda):
    library = cuda.get("cuLibraryLoadData", APPEND.encode(), None, None, 0, None, None, 0)
    kernel = cuda.get("cuLibraryGetKernel", library, b"count")
    assert cuda.get("cuKernelGetName", kernel, kind=c_char_p) == b"count"
    cuda.launch(kernel)
    second = cuda.get("cuCtxCreate_v2", 0, 0)
    cuda.launch(cuda.get("cuKernelGetFunction", kernel), block=(2, 1, 1))
    assert cuda.read(cuda.get("cuLibraryGetGlobal", None, library, b"counter")) == [7]
    cuda.cuCtxDestroy_v2(second)
    assert cuda.read(cuda.get("cuLibraryGetGlobal", None, library, b"counter")) == [6]
    cuda.cuLibraryUnload(library)


def test_a_kernels_setting_holds_in_each_context_unless_the_function_has_its_own(cuda):
    dynamic_shared = 8
    library = cuda.get("cuLibraryLoadData", APPEND.encode(), None, None, 0, None, None, 0)
    kernel = cuda.get("cuLibraryGetKernel", library, b"count")
    first = cuda.get("cuKernelGetFunction", kernel)
    context = cuda.get("cuCtxCreate_v2", 0, 0)
    second = cuda.get("cuKernelGetFunction", kernel)
    cuda.cuFuncSetAttribute(second, dynamic_shared, 2000)
    cuda.cuKernelSetAttribute(dynamic_shared, 1000, kernel, 0)
    assert cuda.get("cuKernelGetAttribute", dynamic_shared, kernel, 0) == 1000
    assert cuda.get("cuFuncGetAttribute", dynamic_shared, second) == 2000
    cuda.cuCtxDestroy_v2(context)
    assert cuda.get("cuFuncGetAttribute", dynamic_shared, first) == 1000
    cuda.cuLibraryUnload(library)


def test_a_library_and_a_context_that_uses_it_may_end_at_once(cuda):
    for _ in range(2 if TESTED == "hip" else 30):
        context = cuda.get("cuCtxCreate_v2", 0, 0)
        library = cuda.get("cuLibraryLoadData", APPEND.encode(), None, None, 0, None, None, 0)
        cuda.launch(cuda.get("cuLibraryGetKernel", library, b"count"), grid=(200, 1, 1))
        thread = threading.Thread(target=cuda.cuLibraryUnload, args=[library])
        thread.start()
        cuda.cuCtxDestroy_v2(context)
        thread.join()


def test_arguments_in_one_buffer(cuda):
    function, out = cuda.function(APPEND), cuda.words(4)
    packed, size = structure(out=c_uint64(out), digit=c_uint(2)), c_size_t(12)
    extra = (c_void_p * 5)(1, ctypes.addressof(packed), 2, ctypes.addressof(size), 0)
    shape = 1, 1, 1, 1, 1, 1, 0, None
    cuda.cuLaunchKernel(function, *shape, None, extra)
    assert cuda.read(out) == [42]
    assert cuda.result("cuLaunchKernel", function, *shape, pointers_to([out, 1]), extra) == INVALID_VALUE
    assert cuda.result("cuLaunchKernel", function, *shape, None, None) == INVALID_VALUE
    offset = c_size_t()
    assert (cuda.get_last("cuFuncGetParamInfo", function, 1, byref(offset)), offset.value) == (4, 8)


@pytest.mark.parametrize(
    "shape",
    [
        {"grid": (0, 1, 1)},
        {"grid": (1, 65536, 1)},
        {"block": (1025, 1, 1)},
        {"block": (1, 1, 65)},
        {"block": (64, 32, 1)},
        {"shared": 49153},
    ],
    ids=str,
)
def test_a_bad_launch_harms_nothing(cuda, shape):
    function = cuda.function(APPEND, "count")
    assert cuda.try_launch(function, **shape) == INVALID_VALUE
    cuda.launch(function)
    cuda.cuCtxSynchronize()


def test_each_launch_has_one_gridid_of_its_own(cuda):
    body = """.reg .b32 %block; .reg .b64 %at, %id; ld.param.u64 %at, [out]; mov.u32 %block, %ctaid.x;
              mad.wide.u32 %at, %block, 4, %at; mov.u64 %id, %gridid; st.global.u32 [%at], %id;"""
    function, out = cuda.function(HEADER + f".visible .entry k(.param .u64 out) {{ {body} }}"), cuda.words(0, 0, 0)
    ids = []
    for _ in range(2):
        cuda.launch(function, out, grid=(3, 1, 1))
        ids += set(cuda.read(out, 3))
    assert len(ids) == 2
    assert ids[0] != ids[1]


def test_launch_bounds_and_shared_memory(cuda):
    function = cuda.function(HEADER + ".visible .entry k() .maxntid 64 { ret; }")
    assert cuda.get("cuFuncGetAttribute", 0, function) == 64
    assert cuda.try_launch(function, block=(65, 1, 1)) == INVALID_VALUE
    cuda.cuFuncSetAttribute(function, 8, 60000)
    cuda.launch(function, block=(64, 1, 1), shared=60000)
    assert cuda.result("cuFuncSetAttribute", function, 8, 1 << 20) == INVALID_VALUE


def test_a_cooperative_launch_is_bounded_by_occupancy(cuda):
    module = cuda.load(APPEND)
    function = cuda.get("cuModuleGetFunction", module, b"count")
    processors = cuda.get("cuDeviceGetAttribute", 16, 0)
    blocks = processors * cuda.get("cuOccupancyMaxActiveBlocksPerMultiprocessor", function, 64, 0)
    assert cuda.result("cuLaunchCooperativeKernel", function, blocks + 1, 1, 1, 64, 1, 1, 0, None, None) == 720
    cuda.cuLaunchCooperativeKernel(function, blocks, 1, 1, 64, 1, 1, 0, None, None)
    assert cuda.read(cuda.get("cuModuleGetGlobal_v2", None, module, b"counter")) == [5 + blocks * 64]


def test_threads_share_a_context(cuda):
    module = cuda.load(APPEND)

    def work():
        cuda.cuCtxSetCurrent(cuda.context)
        function = cuda.get("cuModuleGetFunction", module, b"count")
        for stream in [None, PER_THREAD, cuda.get("cuStreamCreate", 0)] * 20:
            cuda.launch(function, stream=stream)

    threads = [threading.Thread(target=work) for _ in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert cuda.read(cuda.get("cuModuleGetGlobal_v2", None, module, b"counter")) == [5 + 4 * 60]


# ---- The other device ----


@pytest.mark.skipif(TESTED != "cpu", reason="this runs the others again")
def test_all_of_this_on_the_amd_interpreter(amd_interpreter):
    settings = {**os.environ, **amd_interpreter(), "GPULINK_TEST_DRIVER": "hip"}
    command = [
        sys.executable,
        "-m",
        "pytest",
        "-qrs",
        "-p",
        "no:cacheprovider",
        __file__,
        __file__.replace("_work", "_streams"),
        __file__.replace("_work", "_sharing"),
    ]
    run = subprocess.run(command, env=settings, capture_output=True, text=True, timeout=600, check=False)
    assert run.returncode == 0, run.stdout
    if reasons := re.findall(r"^SKIPPED \[\d+\] \S+ (.*)", run.stdout, re.MULTILINE):
        pytest.skip("\n".join(dict.fromkeys(reasons)))
