"""The driver API's contexts, memory, launches, streams and graphs."""

import ctypes
import os
import subprocess
import sys
import threading
from ctypes import byref, c_char_p, c_float, c_int, c_size_t, c_uint, c_uint64, c_void_p

import pytest
from cuda_api import *

# *out = *out * 10 + digit, so that a number records the order of launches.
APPEND = (
    HEADER
    + """.visible .global .u32 counter = 5;
.visible .entry k(.param .u64 out, .param .u32 digit) {
    .reg .u64 a;
    .reg .u32 old, d;
    ld.param.u64 a, [out];
    ld.param.u32 d, [digit];
    ld.u32 old, [a];
    mad.lo.u32 old, old, 10, d;
    st.u32 [a], old;
    ret;
}
.visible .entry count() { red.global.add.u32 [counter], 1; ret; }
"""
)
NON_BLOCKING, LEGACY, PER_THREAD = 1, 1, 2
HOST_FUNCTION = ctypes.CFUNCTYPE(None, c_void_p)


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
    assert cuda.result("cuArrayCreate_v2", None, None) == NOT_SUPPORTED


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
from cuda_api import *
cuda = Driver({library_path(build)!r})
cuda.cuInit(0)
context = cuda.get("cuCtxCreate_v2", 0, 0)
cuda.launch(cuda.function({ptx!r}, "faulty"))
print(cuda.result("cuCtxSynchronize"), cuda.result("cuMemAlloc_v2", byref(c_void_p()), 4), flush=True)
cuda.cuCtxDestroy_v2(context)
if not ON_NVIDIA_GPU:
    cuda.get("cuCtxCreate_v2", 0, 0)
    assert cuda.read(cuda.words(3)) == [3]
"""
    settings = {**os.environ, "GPULINK_DEVICE": TESTED, "PYTHONPATH": os.pathsep.join(sys.path)}
    run = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, env=settings, check=True)
    assert run.stdout.split() == [str(result)] * 2
    assert ON_NVIDIA_GPU or run.stderr.count("kernel 'faulty'") == 1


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


def test_a_box_is_copied_out_of_a_volume(cuda):
    volume, box = cuda.words(*range(27)), cuda.words(*[0] * 8)
    cuda.cuMemcpy3D_v2(copy_3d(volume + 4, box, 8, 2, 2, (12, 3), (8, 2)))
    assert cuda.read(box, 8) == [1, 2, 4, 5, 10, 11, 13, 14]


@pytest.mark.parametrize(("call", "flags", "memory_type"), [("cuMemHostAlloc", 2, 1), ("cuMemAllocManaged", 1, 2)])
def test_memory_that_both_sides_reach(cuda, call, flags, memory_type):
    address = cuda.get(call, 4, flags)
    c_int.from_address(address).value = 4
    cuda.launch(cuda.function(APPEND), address, 2)
    cuda.cuCtxSynchronize()
    assert c_int.from_address(address).value == 42
    assert cuda.get("cuPointerGetAttribute", 2, address + 1) == memory_type
    assert cuda.get("cuPointerGetAttribute", 8, address) == (call == "cuMemAllocManaged")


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


# ---- Streams and events ----


@pytest.fixture
def hold(cuda):
    """hold(stream) stops the stream, and returns the function that lets it go on."""
    if TESTED == "hip":
        pytest.skip("the interpreter's streams run their work at once")
    gate = threading.Event()
    wait = HOST_FUNCTION(lambda _: gate.wait(20))

    def stop(stream):
        cuda.cuLaunchHostFunc(stream, wait, None)
        return gate.set

    yield stop
    gate.set()
    cuda.cuCtxSynchronize()


def test_work_is_queued_and_events_order_it(cuda, hold):
    function, out = cuda.function(APPEND), cuda.words(0)
    first, second = (cuda.get("cuStreamCreate", NON_BLOCKING) for _ in range(2))
    start, end = (cuda.get("cuEventCreate", 0) for _ in range(2))
    cuda.launch(function, out, 0)
    cuda.cuCtxSynchronize()
    cuda.cuEventRecord(start, first)
    release = hold(first)
    cuda.launch(function, out, 1, stream=first)
    cuda.cuEventRecord(end, first)
    cuda.cuStreamWaitEvent(second, end, 0)
    cuda.launch(function, out, 2, stream=second)
    assert cuda.result("cuStreamQuery", second) == cuda.result("cuEventQuery", end) == NOT_READY
    assert cuda.result("cuEventElapsedTime", byref(c_float()), start, end) == NOT_READY
    assert cuda.read(out) == [0]
    release()
    cuda.cuStreamSynchronize(second)
    assert cuda.read(out) == [12]
    assert cuda.get("cuEventElapsedTime", start, end, kind=c_float) > 0


def test_the_legacy_stream_orders_blocking_streams(cuda, hold):
    function, out = cuda.function(APPEND), cuda.words(0)
    first, second = (cuda.get("cuStreamCreate", 0) for _ in range(2))
    cuda.launch(function, out, 0)
    release = hold(first)
    for digit, stream in enumerate([first, None, second, LEGACY, PER_THREAD], 1):
        cuda.launch(function, out, digit, stream=stream)
    cuda.cuStreamDestroy_v2(first)
    assert cuda.result("cuStreamQuery", second) == NOT_READY
    release()
    assert cuda.read(out) == [12345]


def test_ordinary_memory_may_be_reused_once_a_copy_is_queued(cuda, hold):
    out, stream, value = cuda.words(0), cuda.get("cuStreamCreate", 0), c_int(1)
    release = hold(stream)
    cuda.cuMemcpyHtoDAsync_v2(out, byref(value), 4, stream)
    value.value = 2
    release()
    assert cuda.read(out) == [1]


def test_events_that_cannot_be_timed(cuda):
    plain, untimed = cuda.get("cuEventCreate", 0), cuda.get("cuEventCreate", 2)
    cuda.cuEventSynchronize(plain)
    assert cuda.result("cuEventElapsedTime", byref(c_float()), plain, plain) == INVALID_HANDLE
    cuda.cuEventRecord(untimed, None)
    assert cuda.result("cuEventElapsedTime", byref(c_float()), untimed, untimed) == INVALID_HANDLE


def test_a_callback_gets_its_stream_and_may_not_call_cuda(cuda):
    stream, seen = cuda.get("cuStreamCreate", 0), []

    @ctypes.CFUNCTYPE(None, c_uint64, c_int, c_uint64)
    def callback(*arguments):
        seen.extend([*arguments, cuda.result("cuStreamSynchronize", stream)])

    cuda.cuStreamAddCallback(stream, callback, 77, 0)
    cuda.cuStreamSynchronize(stream)
    assert seen == [stream, 0, 77, 800]


# ---- Graphs ----


def kernel_node(function, *arguments):
    pointers = pointers_to(arguments)
    shape = (c_uint * 7)(1, 1, 1, 1, 1, 1, 0)
    node = structure(
        function=c_uint64(function), shape=shape, arguments=c_uint64(ctypes.addressof(pointers)), extra=c_void_p()
    )
    node.pointers = pointers
    return byref(node)


def test_a_graph_runs_in_the_order_of_its_edges(cuda):
    function, out, saved, graph = cuda.function(APPEND), cuda.words(0), cuda.words(0), cuda.get("cuGraphCreate", 0)
    last, first = (cuda.get("cuGraphAddKernelNode", graph, None, 0, kernel_node(function, out, n)) for n in (2, 1))
    cuda.cuGraphAddDependencies(graph, byref(c_uint64(first)), byref(c_uint64(last)), 1)
    cuda.get("cuGraphAddMemcpyNode", graph, byref(c_uint64(last)), 1, copy_3d(out, saved, 4), cuda.context)
    executable = cuda.get("cuGraphInstantiateWithFlags", graph, 0)
    cuda.cuGraphLaunch(executable, None)
    cuda.cuGraphExecKernelNodeSetParams(executable, last, kernel_node(function, out, 3))
    cuda.cuGraphDestroy(graph)
    cuda.cuGraphLaunch(executable, None)
    assert cuda.read(saved) == [1213]
    cuda.cuGraphExecDestroy(executable)


@gpulink_only
def test_a_user_object_lasts_until_its_last_launch_has_ended(cuda, hold):
    destroyed, graph, stream = [], cuda.get("cuGraphCreate", 0), cuda.get("cuStreamCreate", 0)
    destructor = HOST_FUNCTION(destroyed.append)
    cuda.cuGraphRetainUserObject(graph, cuda.get("cuUserObjectCreate", 77, destructor, 1, 1), 1, 1)
    executable = cuda.get("cuGraphInstantiateWithFlags", graph, 0)
    release = hold(stream)
    cuda.cuGraphLaunch(executable, stream)
    cuda.cuGraphDestroy(graph)
    cuda.cuGraphExecDestroy(executable)
    assert destroyed == []
    release()
    cuda.cuStreamSynchronize(stream)
    assert destroyed == [77]


def test_a_cycle_is_refused(cuda):
    graph = cuda.get("cuGraphCreate", 0)
    nodes = [cuda.get("cuGraphAddEmptyNode", graph, None, 0) for _ in range(2)]
    cuda.cuGraphAddDependencies(graph, (c_uint64 * 2)(*nodes), (c_uint64 * 2)(*reversed(nodes)), 2)
    assert cuda.result("cuGraphInstantiateWithFlags", byref(c_void_p()), graph, 0) == INVALID_VALUE


def test_capture_across_streams(cuda):
    function, out, event = cuda.function(APPEND), cuda.words(0), cuda.get("cuEventCreate", 0)
    origin, other = (cuda.get("cuStreamCreate", NON_BLOCKING) for _ in range(2))
    cuda.cuStreamBeginCapture_v2(origin, 0)
    for digit, (stream, following) in enumerate([(origin, other), (other, origin)], 1):
        cuda.launch(function, out, digit, stream=stream)
        cuda.cuEventRecord(event, stream)
        cuda.cuStreamWaitEvent(following, event, 0)
    assert cuda.get_last("cuStreamIsCapturing", other) == 1
    executable = cuda.get("cuGraphInstantiateWithFlags", cuda.get_last("cuStreamEndCapture", origin), 0)
    assert cuda.read(out) == [0]
    for _ in range(2):
        cuda.cuGraphLaunch(executable, other)
    cuda.cuStreamSynchronize(other)
    assert cuda.read(out) == [1212]


def test_waiting_spoils_a_capture(cuda):
    stream = cuda.get("cuStreamCreate", 0)
    cuda.cuStreamBeginCapture_v2(stream, 0)
    assert cuda.result("cuStreamSynchronize", stream) == 900
    assert cuda.result("cuStreamEndCapture", stream, byref(c_void_p())) == 901
    cuda.cuStreamSynchronize(stream)


# ---- The other device ----


@pytest.mark.skipif(TESTED != "cpu", reason="this runs the others again")
def test_all_of_this_on_the_amd_interpreter(amd_interpreter):
    settings = {**os.environ, **amd_interpreter(), "GPULINK_TEST_DRIVER": "hip"}
    command = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", __file__]
    run = subprocess.run(command, env=settings, capture_output=True, text=True, timeout=600, check=False)
    assert run.returncode == 0, run.stdout
