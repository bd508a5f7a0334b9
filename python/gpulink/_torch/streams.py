"""Streams and events. PyTorch's own work is always over by the time a call returns, so streams matter only to the
kernels of other libraries and to captures, and to wait for one is to wait for the device."""

import functools
import threading
import time
from ctypes import byref, c_int, c_void_p
from typing import Any

from .. import _driver
from . import places
from .capture import Capture, captures, wait_for_device


class Event:
    def __init__(self, enable_timing: bool = False, *arguments: Any, **options: Any) -> None:
        self.enable_timing = enable_timing
        self.recorded_at: float | None = None
        self.captured_by: Capture | None = None
        self.device = places.DEVICE

    def note_time(self) -> None:
        self.recorded_at = time.perf_counter()

    def record(self, stream: "ExternalStream | None" = None) -> None:
        self.captured_by = captures.get((stream or current.stream).cuda_stream)
        if self.captured_by:
            self.captured_by.add(self.note_time)
        else:
            wait_for_device()
            self.note_time()

    def wait(self, stream: "ExternalStream | None" = None) -> None:
        if self.captured_by and self.captured_by.streams:
            self.captured_by.join((stream or current.stream).cuda_stream)

    def query(self) -> bool:
        """Outside a capture, an event has happened once it is recorded."""
        self.synchronize()
        return True

    def synchronize(self) -> None:
        __tracebackhide__ = True
        if self.captured_by and self.captured_by.streams:
            self.captured_by.refuse("the host waits for a captured event")

    def elapsed_time(self, end_event: "Event") -> float:
        if not (self.enable_timing and end_event.enable_timing):
            raise ValueError("Both events must be created with argument 'enable_timing=True'.")
        if self.recorded_at is None or end_event.recorded_at is None:
            raise ValueError("Both events must be recorded before calculating elapsed time.")
        return (end_event.recorded_at - self.recorded_at) * 1000


class ExternalStream:
    def __init__(self, stream_ptr: int, device: Any = None, priority: int = 0) -> None:
        self.cuda_stream = self.stream_id = self.native_handle = stream_ptr
        self.device, self.device_index, self.priority = places.DEVICE, 0, priority

    def __eq__(self, other: object) -> bool:
        return isinstance(other, ExternalStream) and other.cuda_stream == self.cuda_stream

    def __hash__(self) -> int:
        return self.cuda_stream

    def __repr__(self) -> str:
        return f"<torch.cuda.Stream device=cuda:0 cuda_stream={self.cuda_stream:#x}>"

    def __cuda_stream__(self) -> tuple[int, int]:
        return 0, self.cuda_stream

    @property
    def _as_parameter_(self) -> c_void_p:
        return c_void_p(self.cuda_stream)

    def __enter__(self) -> "ExternalStream":
        current.outer.append(current.stream)
        current.stream = self
        return self

    def __exit__(self, *exception: object) -> None:
        current.stream = current.outer.pop()

    @staticmethod
    def priority_range() -> tuple[int, int]:
        least, greatest = c_int(), c_int()
        _driver.call_in_primary("cuCtxGetStreamPriorityRange", byref(least), byref(greatest))
        return least.value, greatest.value

    def synchronize(self) -> None:
        __tracebackhide__ = True
        if capture := captures.get(self.cuda_stream):
            capture.refuse("the host waits for the stream")
        wait_for_device()

    def query(self) -> bool:
        self.synchronize()
        return True

    def is_capturing(self) -> bool:
        return self.cuda_stream in captures

    def wait_stream(self, stream: "ExternalStream") -> None:
        self.wait_event(stream.record_event())

    def wait_event(self, event: Event) -> None:
        event.wait(self)

    def record_event(self, event: Event | None = None) -> Event:
        event = event or Event()
        event.record(self)
        return event


class AnyStream(type):
    def __instancecheck__(cls, instance: object) -> bool:
        return isinstance(instance, ExternalStream)


class Stream(ExternalStream, metaclass=AnyStream):
    """As in PyTorch, streams come in turn from a pool and are never destroyed."""

    POOL_SIZE = 32
    made = 0

    def __init__(self, device: Any = None, priority: int = 0) -> None:
        Stream.made += 1
        super().__init__(pooled_stream(Stream.made % Stream.POOL_SIZE), device, priority)


@functools.cache
def pooled_stream(number: int) -> int:
    handle = c_void_p()
    _driver.call_in_primary("cuStreamCreate", byref(handle), 1)  # CU_STREAM_NON_BLOCKING
    return handle.value or 0


DEFAULT_STREAM = ExternalStream(0)


class Current(threading.local):
    def __init__(self) -> None:
        self.stream = DEFAULT_STREAM
        self.outer: list[ExternalStream] = []


current = Current()


def current_capture() -> Capture | None:
    return captures.get(current.stream.cuda_stream) if captures else None
