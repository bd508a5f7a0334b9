"""The driver API's streams, events and graphs."""

import ctypes
import random
import threading
import time
from ctypes import byref, c_float, c_int, c_size_t, c_uint, c_uint64, c_void_p

import pytest
from cuda_api import *

CAPTURE_UNSUPPORTED, CAPTURE_INVALIDATED, CAPTURE_UNJOINED, CAPTURE_IMPLICIT, WRONG_THREAD = 900, 901, 904, 906, 908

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


def test_work_that_hops_between_streams_keeps_the_order_of_its_calls(cuda):
    """An event joins two streams only where CUDA does not order them itself."""
    function, out, event = cuda.function(APPEND), cuda.words(0), cuda.get("cuEventCreate", 0)
    blocking = [PER_THREAD, *(cuda.get("cuStreamCreate", 0) for _ in range(2))]
    streams = [LEGACY, *blocking, *(cuda.get("cuStreamCreate", NON_BLOCKING) for _ in range(2))]
    choices, stream, expected = random.Random(1), LEGACY, 0
    for _ in range(400):
        previous, stream, digit = stream, choices.choice(streams), choices.randrange(10)
        if not any({previous, stream} == {LEGACY, other} for other in blocking):
            cuda.cuEventRecord(event, previous)
            cuda.cuStreamWaitEvent(stream, event, 0)
        cuda.launch(function, out, digit, stream=stream)
        expected = c_int(expected * 10 + digit).value
        if digit < 3:
            saved = cuda.get("cuMemAllocAsync", 4, stream)
            cuda.cuMemcpyAsync(saved, out, 4, stream)
            cuda.cuMemsetD32Async(out, 0, 1, stream)
            cuda.cuMemcpyAsync(out, saved, 4, stream)
            cuda.cuMemFreeAsync(saved, stream)
        if digit == 9:
            cuda.cuMemcpyDtoHAsync_v2(byref(value := c_int()), out, 4, stream)
            cuda.cuStreamSynchronize(stream)
            assert value.value == expected


def test_ordinary_memory_may_be_reused_once_a_copy_is_queued(cuda, hold):
    out, stream, value = cuda.words(0), cuda.get("cuStreamCreate", 0), c_int(1)
    release = hold(stream)
    cuda.cuMemcpyHtoDAsync_v2(out, byref(value), 4, stream)
    value.value = 2
    release()
    assert cuda.read(out) == [1]


def test_more_is_queued_than_a_stream_holds(cuda, hold):
    count, size = 100, 1 << 20
    out, stream, host = cuda.get("cuMemAlloc_v2", count * size), cuda.get("cuStreamCreate", 0), (c_int * (size // 4))()
    release = hold(stream)
    for host[0] in range(count):
        if host[0] == 63 or ON_NVIDIA_GPU:
            release()
        cuda.cuMemcpyHtoDAsync_v2(out + host[0] * size, host, size, stream)
    assert [cuda.read(out + index * size)[0] for index in range(count)] == list(range(count))


@pytest.fixture
def write_late(cuda):
    """write_late(address) is a host function that stores 42, late enough to catch out whatever does not wait."""
    made = []

    def make(address):
        def write(_):
            time.sleep(0.05)
            c_int.from_address(address).value = 42

        made.append(HOST_FUNCTION(write))
        return made[-1]

    yield make
    cuda.cuCtxSynchronize()


def test_pinned_memory_of_another_context_is_read_in_order(cuda, write_late):
    portable = 1
    other = cuda.get("cuCtxCreate_v2", 0, 0)
    pinned = cuda.get("cuMemHostAlloc", 4, portable)
    cuda.cuCtxPopCurrent_v2(None)
    out, c_int.from_address(pinned).value = cuda.words(0), 1
    cuda.cuLaunchHostFunc(None, write_late(pinned), None)
    cuda.cuMemcpyHtoDAsync_v2(out, pinned, 4, None)
    assert cuda.read(out) == [42]
    cuda.cuCtxDestroy_v2(other)


@pytest.mark.parametrize("asker", ["context", "pointer"])
def test_a_synchronous_fill_waits_if_it_is_asked_to(cuda, write_late, asker):
    memory, value = cuda.words(0), c_int()
    if asker == "context":
        cuda.cuCtxSetFlags(0x80)
    else:
        cuda.cuPointerSetAttribute(byref(c_uint(1)), 6, memory)
    cuda.cuLaunchHostFunc(None, write_late(ctypes.addressof(value)), None)
    cuda.cuMemsetD32_v2(memory, 1, 1)
    assert value.value == 42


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


def kernel_node(function, *arguments, threads=1):
    pointers = pointers_to(arguments)
    shape = (c_uint * 7)(1, 1, 1, threads, 1, 1, 0)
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


def test_launches_of_one_graph_follow_each_other(cuda, hold):
    out, graph = cuda.words(0), cuda.get("cuGraphCreate", 0)
    function = cuda.function(APPEND)
    node = cuda.get("cuGraphAddKernelNode", graph, None, 0, kernel_node(function, out, 1))
    executable = cuda.get("cuGraphInstantiateWithFlags", graph, 0)
    first, second = (cuda.get("cuStreamCreate", NON_BLOCKING) for _ in range(2))
    release = hold(first)
    cuda.cuGraphLaunch(executable, first)
    cuda.cuGraphExecKernelNodeSetParams(executable, node, kernel_node(function, out, 2))
    cuda.cuGraphLaunch(executable, second)
    threading.Timer(0.05, release).start()
    cuda.cuStreamSynchronize(second)
    assert cuda.read(out) == [12]


def test_a_graph_reads_ordinary_memory_when_its_copy_runs(cuda, write_late):
    out, value, graph = cuda.words(0), c_int(1), cuda.get("cuGraphCreate", 0)
    address = ctypes.addressof(value)
    host = cuda.get("cuGraphAddHostNode", graph, None, 0, byref(structure(call=write_late(address), data=c_void_p())))
    cuda.get("cuGraphAddMemcpyNode", graph, byref(c_uint64(host)), 1, copy_3d(address, out, 4), cuda.context)
    cuda.cuGraphLaunch(cuda.get("cuGraphInstantiateWithFlags", graph, 0), None)
    assert cuda.read(out) == [42]


@gpulink_only
@pytest.mark.parametrize(("gone", "result"), [("module", INVALID_HANDLE), ("memory", INVALID_VALUE)])
def test_a_graph_that_outlived_what_it_uses_runs_no_node(cuda, gone, result):
    out, big, module = cuda.words(0), cuda.get("cuMemAlloc_v2", 1 << 24), cuda.load(APPEND)
    stream, function = cuda.get("cuStreamCreate", 0), cuda.get("cuModuleGetFunction", module, b"k")
    cuda.cuStreamBeginCapture_v2(stream, 0)
    cuda.cuMemsetD32Async(out, 1, 1, stream)
    cuda.launch(function, out, 2, stream=stream)
    cuda.cuMemcpyDtoDAsync_v2(big, out, 4, stream)
    executable = cuda.get("cuGraphInstantiateWithFlags", cuda.get_last("cuStreamEndCapture", stream), 0)
    if gone == "module":
        cuda.cuModuleUnload(module)
        for _ in range(20):  # one of these is likely to get the old one's address
            cuda.function(APPEND)
    else:
        cuda.cuMemFree_v2(big)
    assert cuda.result("cuGraphLaunch", executable, stream) == result
    assert cuda.read(out) == [0]


def test_a_bad_node_or_edge_is_refused_when_it_is_added(cuda):
    graph, added = cuda.get("cuGraphCreate", 0), byref(c_void_p())
    too_wide = kernel_node(cuda.function(APPEND, "count"), threads=1025)
    assert cuda.result("cuGraphAddKernelNode", added, graph, None, 0, too_wide) == INVALID_VALUE
    first = cuda.get("cuGraphAddEmptyNode", graph, None, 0)
    assert cuda.result("cuGraphAddEmptyNode", added, graph, (c_uint64 * 2)(first, first), 2) == INVALID_VALUE
    second = cuda.get("cuGraphAddEmptyNode", graph, byref(c_uint64(first)), 1)
    edge = byref(c_uint64(first)), byref(c_uint64(second))
    assert cuda.result("cuGraphAddDependencies", graph, *edge, 1) == INVALID_VALUE
    assert cuda.get_last("cuGraphGetNodes", graph, None) == 2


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


def fork(cuda, origin):
    """A new stream that takes part in the capture."""
    stream = cuda.get("cuStreamCreate", NON_BLOCKING)
    join(cuda, stream, origin)
    return stream


def join(cuda, waiting, other):
    event = cuda.get("cuEventCreate", 0)
    cuda.cuEventRecord(event, other)
    cuda.cuStreamWaitEvent(waiting, event, 0)
    cuda.cuEventDestroy_v2(event)


def dependencies(cuda, stream):
    nodes, count = ctypes.POINTER(c_uint64)(), c_size_t()
    cuda.cuStreamGetCaptureInfo_v2(stream, byref(c_int()), None, None, byref(nodes), byref(count))
    return set(nodes[: count.value])


def test_each_stream_of_a_capture_has_its_own_dependencies(cuda):
    function, origin = cuda.function(APPEND, "count"), cuda.get("cuStreamCreate", NON_BLOCKING)
    cuda.cuStreamBeginCapture_v2(origin, 0)
    other = fork(cuda, origin)
    cuda.launch(function, stream=origin)
    assert dependencies(cuda, other) == set()
    cuda.launch(function, stream=other)
    both = dependencies(cuda, origin) | dependencies(cuda, other)
    join(cuda, origin, other)
    join(cuda, origin, other)
    assert len(both) == 2
    assert dependencies(cuda, origin) == both
    assert cuda.get_last("cuGraphGetNodes", cuda.get_last("cuStreamEndCapture", origin), None) == 2


def test_a_fork_must_be_joined(cuda):
    function, origin = cuda.function(APPEND, "count"), cuda.get("cuStreamCreate", NON_BLOCKING)
    cuda.cuStreamBeginCapture_v2(origin, 0)
    cuda.launch(function, stream=fork(cuda, origin))
    assert cuda.result("cuStreamEndCapture", origin, byref(c_void_p())) == CAPTURE_UNJOINED


@pytest.mark.parametrize(("mode", "result"), [(0, WRONG_THREAD), (1, WRONG_THREAD), (2, 0)])
def test_only_a_relaxed_capture_may_end_in_another_thread(cuda, mode, result):
    stream, seen = cuda.get("cuStreamCreate", NON_BLOCKING), []
    cuda.cuStreamBeginCapture_v2(stream, mode)
    thread = threading.Thread(target=lambda: seen.append(cuda.result("cuStreamEndCapture", stream, byref(c_void_p()))))
    thread.start()
    thread.join()
    assert seen == [result]


def test_the_legacy_stream_is_unusable_while_a_blocking_one_captures(cuda):
    stream = cuda.get("cuStreamCreate", 0)
    cuda.cuStreamBeginCapture_v2(stream, 0)
    assert cuda.result("cuStreamIsCapturing", None, byref(c_int())) == CAPTURE_IMPLICIT
    cuda.get_last("cuStreamEndCapture", stream)


@pytest.mark.parametrize("call", ["cuStreamSynchronize", "cuCtxSynchronize"])
def test_waiting_spoils_a_capture(cuda, call):
    stream = cuda.get("cuStreamCreate", 0)
    cuda.cuStreamBeginCapture_v2(stream, 0)
    assert cuda.result(call, stream) == CAPTURE_UNSUPPORTED
    assert cuda.result("cuStreamEndCapture", stream, byref(c_void_p())) == CAPTURE_INVALIDATED
    cuda.cuStreamSynchronize(stream)
