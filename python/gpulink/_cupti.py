"""Tells gpulink's stand-in for CUPTI what it does not see in the driver: PyTorch's operators, and NVTX's ranges."""

import contextlib
import ctypes
from collections.abc import Iterator

from . import _driver
from ._installation import CUPTI

_library: ctypes.CDLL | None = None  # until a profiler is imported
is_recording = ctypes.c_int(0)


def load() -> None:
    global _library, is_recording
    _driver.library()
    _library = ctypes.CDLL(CUPTI)
    _library.gpulink_cupti_begin_operator.restype = ctypes.c_void_p
    is_recording = ctypes.c_int.in_dll(_library, "gpulink_cupti_is_recording")


@contextlib.contextmanager
def timing_operator(name: str, stream: int) -> Iterator[None]:
    assert _library
    context, stream_id = _driver.primary_context(), ctypes.c_ulonglong()
    _driver.call_in_primary("cuStreamGetId", ctypes.c_void_p(stream), ctypes.byref(stream_id))
    entered = ctypes.c_void_p(_library.gpulink_cupti_begin_operator(name.encode(), context, stream_id))
    try:
        yield
    finally:
        _library.gpulink_cupti_end_operator(entered, context)


def push_range(name: str) -> None:
    if _library:
        _library.gpulink_cupti_range(name.encode())


def pop_range() -> None:
    if _library:
        _library.gpulink_cupti_range(None)
