"""Values that streams wait for, and events that processes share."""

import time
from ctypes import c_int, c_uint, c_uint64

import pytest
from cuda_api import *

AT_LEAST, EQUAL, AND, NOR = range(4)
INTERPROCESS_EVENT = 6


@pytest.mark.parametrize(
    ("kind", "closed", "wanted", "opened"),
    [(AT_LEAST, 0xFFFFFFF0, 2, 5), (EQUAL, 6, 5, 5), (AND, 3, 12, 8), (NOR, 0xFFFFFFFE, 1, 0xFFFFFFFC)],
)
def test_a_stream_waits_for_a_value_and_writes_one(cuda, kind, closed, wanted, opened):
    address, stream = cuda.get("cuMemAllocHost_v2", 16), cuda.get("cuStreamCreate", NON_BLOCKING)
    gate, written = c_uint.from_address(address), c_uint64.from_address(address + 8)
    gate.value, written.value = closed, 0
    cuda.cuStreamWaitValue32_v2(stream, address, wanted, kind)
    cuda.cuStreamWriteValue64_v2(stream, address + 8, 1 << 40, 0)
    time.sleep(0.02)
    early = written.value
    gate.value = opened
    cuda.cuStreamSynchronize(stream)
    assert (early, written.value) == (0, 1 << 40)


@pytest.mark.skipif(TESTED == "hip", reason="processes cannot share an allocation on AMD")
def test_another_process_waits_for_an_event_and_then_sees_the_memory(cuda, build):
    event, stream = cuda.get("cuEventCreate", INTERPROCESS_EVENT), cuda.get("cuStreamCreate", NON_BLOCKING)
    words, handles = cuda.words(0, 0), [(c_uint64 * 8)(), (c_uint64 * 8)()]
    cuda.cuIpcGetMemHandle(handles[0], words)
    cuda.cuIpcGetEventHandle(handles[1], event)
    cuda.cuStreamWaitValue32_v2(stream, words + 4, 1, EQUAL)
    cuda.cuMemsetD32Async(words, 42, 1, stream)
    cuda.cuEventRecord(event, stream)
    program = f"""
memory, event = (structure(words=(c_uint64 * 8)(*handle)) for handle in {[list(handle) for handle in handles]})
words, event = cuda.get("cuIpcOpenMemHandle_v2", memory, 1), cuda.get("cuIpcOpenEventHandle", event)
print(cuda.result("cuEventQuery", event), cuda.read(words))
cuda.cuMemsetD32_v2(words + 4, 1, 1)
cuda.cuStreamWaitEvent(None, event, 0)
print(cuda.read(words))
"""
    try:
        assert output_of(build, program).stdout == f"{NOT_READY} [0]\n[42]\n"
    finally:
        cuda.cuMemsetD32_v2(words + 4, 1, 1)


def test_a_range_has_the_hints_that_all_its_pages_have(cuda):
    part, read_mostly, preferred, set_read_mostly, set_preferred = 2 << 20, 1, 2, 1, 3
    address = cuda.get("cuMemAllocManaged", 2 * part, 1)
    cuda.cuMemAdvise(address, part, set_preferred, 0)
    cuda.cuMemAdvise(address + part, part, set_read_mostly, 0)

    def hints(start, size):
        attributes = (read_mostly, preferred)
        return [cuda.get("cuMemRangeGetAttribute", 4, each, address + start, size, kind=c_int) for each in attributes]

    assert [hints(0, part), hints(part, part), hints(0, 2 * part)] == [[0, 0], [1, -2], [0, -2]]
    assert hints(part - 1, 2) == [0, 0]  # as on an H200, the size counts from the start of the first page
