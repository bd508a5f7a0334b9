"""Streams and events. PyTorch's own work is always over by the time a call returns, so streams matter only to the
kernels of other libraries and to captures, and to wait for one is to wait for the device."""

import functools
import threading
import time
import warnings
import weakref
from ctypes import byref, c_int, c_void_p
from typing import Any

import torch

from .. import _driver
from . import places
from .capture import Capture, captures, wait_for_device

HostStream, HostEvent = torch.Stream, torch.Event


class AnyOfItsKind(type):
    """For a class that takes the place of PyTorch's base class, and so must count all of its instances."""

    def __instancecheck__(cls, instance: object) -> bool:
        kinds: dict[Any, type] = {GenericStream: HostStream, GenericEvent: HostEvent, Stream: ExternalStream}
        return isinstance(instance, kinds[cls]) if cls in kinds else super().__instancecheck__(instance)


class GenericEvent(HostEvent, metaclass=AnyOfItsKind):  # type: ignore[valid-type]
    """torch.Event"""

    def __new__(cls, device: Any = None, **options: Any) -> Any:
        return HostEvent(device, **options) if device is not None and not places.is_cuda(device) else Event(**options)


class GenericStream(HostStream, metaclass=AnyOfItsKind):  # type: ignore[valid-type]
    """torch.Stream"""

    def __new__(cls, device: Any = None, **options: Any) -> Any:
        return HostStream(device, **options) if device is not None and not places.is_cuda(device) else Stream(**options)


class Event(HostEvent):  # type: ignore[valid-type]
    device = places.DEVICE

    def __new__(cls, *arguments: Any, **options: Any) -> Any:
        return HostEvent.__new__(cls, "cpu")

    def __init__(self, enable_timing: bool = False, *arguments: Any, **options: Any) -> None:
        self.enable_timing = enable_timing
        self.recorded_at: float | None = None
        self.captured_by: Capture | None = None

    @functools.cached_property
    def cuda_event(self) -> int:
        """For other libraries. One of the driver's events that was never recorded counts as having happened."""
        handle = c_void_p()
        _driver.call_in_primary("cuEventCreate", byref(handle), 0)
        weakref.finalize(self, _driver.library().cuEventDestroy_v2, handle).atexit = False
        return handle.value or 0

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


class ExternalStream(HostStream):  # type: ignore[valid-type]
    device, device_index, device_type = places.DEVICE, 0, 1
    stream_id = native_handle = 0  # these hide the base class's, which cannot be set

    def __new__(cls, *arguments: Any, **options: Any) -> Any:
        return HostStream.__new__(cls, "cpu")

    def __init__(self, stream_ptr: int, device: Any = None, priority: int = 0) -> None:
        self.cuda_stream = self.stream_id = self.native_handle = stream_ptr
        self.priority = priority

    def __ne__(self, other: object) -> bool:
        return not self == other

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
        note_wait("the host waits for a stream", self)
        wait_for_device()

    def query(self) -> bool:
        if capture := captures.get(self.cuda_stream):
            capture.refuse("the host asks whether the stream is idle")
        wait_for_device()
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


class Stream(ExternalStream, metaclass=AnyOfItsKind):
    """As in PyTorch, streams come in turn from a pool and are never destroyed."""

    POOL_SIZE = 32
    made = 0

    def __init__(self, device: Any = None, priority: int = 0, stream_id: int | None = None, **options: Any) -> None:
        if stream_id is None:
            Stream.made += 1
            stream_id = pooled_stream(Stream.made % Stream.POOL_SIZE)
        super().__init__(stream_id, device, priority)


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


sync_debug_mode = 0  # of torch.cuda.set_sync_debug_mode: 1 warns, and 2 raises


def set_sync_debug_mode(mode: int) -> None:
    global sync_debug_mode
    sync_debug_mode = mode


def note_wait(what: str, stream: ExternalStream | None = None) -> None:
    """Called where the host would wait for a GPU, which a capture forbids and a program may want to hear of."""
    __tracebackhide__ = True
    if capture := captures.get((stream or current.stream).cuda_stream):
        capture.refuse(what)
    if sync_debug_mode == 2:
        raise RuntimeError(f"called a synchronizing CUDA operation: {what}")
    if sync_debug_mode:
        warnings.warn(f"called a synchronizing CUDA operation: {what}", stacklevel=1)
