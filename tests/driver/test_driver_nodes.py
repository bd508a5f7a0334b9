"""What tests/programs cannot show of graphs and virtual memory, since a GPU differs or promises less."""

import threading
from ctypes import byref, c_size_t, c_uint, c_uint64

import pytest
from cuda_api import *

pytestmark = pytest.mark.skipif(TESTED != "cpu", reason="this is the CPU device's own behaviour")

CONDITIONAL, WHILE, PAGE = 13, 1, 2 << 20

COUNT_DOWN = (
    HEADER
    + """.extern .func cudaGraphSetConditional(.param .b64 handle, .param .b32 value);
.visible .entry k(.param .u64 handle, .param .u64 left) {
    .reg .u32 n;
    .reg .u64 h, a;
    ld.param.u64 h, [handle];
    ld.param.u64 a, [left];
    atom.add.u32 n, [a], -1;
    sub.u32 n, n, 1;
    call cudaGraphSetConditional, (h, n);
}"""
)


def loop_over(cuda, function, left):
    graph, stream = cuda.get("cuGraphCreate", 0), cuda.get("cuStreamCreate", 0)
    handle = cuda.get("cuGraphConditionalHandleCreate", graph, cuda.context, 1, 1)
    parameters = (c_uint64 * 32)(CONDITIONAL, 0, handle, WHILE | 1 << 32, 0, cuda.context)
    cuda.get("cuGraphAddNode", graph, None, 0, parameters)
    cuda.cuStreamBeginCaptureToGraph(stream, c_uint64.from_address(parameters[4]), None, None, 0, 0)
    cuda.launch(function, handle, left, stream=stream)
    cuda.cuStreamEndCapture(stream, None)
    executable = cuda.get("cuGraphInstantiateWithFlags", graph, 0)
    cuda.cuGraphDestroy(graph)
    return executable


def test_a_loop_is_launched_without_a_wait_and_outlives_its_executable(cuda):
    left, stream, gate = cuda.words(1000), cuda.get("cuStreamCreate", NON_BLOCKING), threading.Event()
    executable = loop_over(cuda, cuda.function(COUNT_DOWN), left)
    wait = HOST_FUNCTION(lambda _: gate.wait(20))
    cuda.cuLaunchHostFunc(stream, wait, None)
    cuda.cuGraphLaunch(executable, stream)
    cuda.cuGraphExecDestroy(executable)
    assert cuda.read(left) == [1000]
    gate.set()
    cuda.cuStreamSynchronize(stream)
    assert cuda.read(left) == [0]


def test_a_fault_ends_a_loop(cuda):
    cuda.cuGraphLaunch(loop_over(cuda, cuda.function(COUNT_DOWN), 8), None)
    assert cuda.result("cuCtxSynchronize") == 700


def test_a_long_graph_is_sorted_cloned_and_updated(cuda):
    graph, count = cuda.get("cuGraphCreate", 0), 30_000
    nodes = [cuda.get("cuGraphAddEmptyNode", graph, None, 0) for _ in range(count)]
    cuda.cuGraphAddDependencies(graph, (c_uint64 * count)(*nodes[1:]), (c_uint64 * count)(*nodes), count - 1)
    clone = cuda.get("cuGraphClone", graph)
    cuda.cuGraphExecUpdate_v2(cuda.get("cuGraphInstantiateWithFlags", graph, 0), clone, (c_uint64 * 3)())
    assert cuda.get_last("cuGraphGetEdges", clone, None, None) == count - 1


def test_copies_keep_to_the_access_of_a_mapping(cuda):
    """The host would otherwise crash."""
    address = cuda.get("cuMemAddressReserve", 2 * PAGE, 0, 0, 0)
    free = cuda.get("cuMemGetInfo_v2", None)
    handle = cuda.get("cuMemCreate", PAGE, (c_uint * 8)(1, 0, 1), 0)
    cuda.cuMemMap(address, PAGE, 0, handle, 0)
    cuda.cuMemRelease(handle)
    assert cuda.get("cuMemGetInfo_v2", None) == free - PAGE
    word = byref(c_size_t())
    for access, read, write in [(0, INVALID_VALUE, INVALID_VALUE), (1, 0, INVALID_VALUE), (3, 0, 0)]:
        cuda.cuMemSetAccess(address, PAGE, (c_uint * 3)(1, 0, access), 1)
        assert cuda.result("cuMemcpy", word, address, 8) == read
        assert cuda.result("cuMemcpy", address, word, 8) == cuda.result("cuMemsetD8_v2", address, 0, 8) == write
    for unmapped in (PAGE - 4, PAGE):
        assert cuda.result("cuMemcpy", address + unmapped, word, 8) == INVALID_VALUE
    cuda.cuMemUnmap(address, PAGE)
    cuda.cuMemAddressFree(address, 2 * PAGE)
    assert cuda.get("cuMemGetInfo_v2", None) == free


def test_memory_that_was_exported_is_ordinary_again_once_it_is_freed(cuda):
    def shared_mappings():
        with open("/proc/self/maps") as maps:
            return maps.read().count("gpulink exports")

    blocks = [cuda.get("cuMemAlloc_v2", size) for size in (100, 5000, 100, 300_000, 64 << 20)]
    for block in blocks:
        cuda.cuIpcGetMemHandle((c_uint64 * 8)(), block)
    assert shared_mappings() > 0
    for block in blocks:
        cuda.cuMemFree_v2(block)
    assert shared_mappings() == 0
