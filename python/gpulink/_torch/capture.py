"""Captures the work of streams as a list of steps, for a CUDA graph.

The driver captures kernels, whichever library launches them. It cannot capture PyTorch's operators, which run on the
host, so each of those is a step in Python. Before such a step the driver's capture is ended and begun again, and what
it took meanwhile becomes a step too. The steps are replayed one after another."""

import ctypes
import weakref
from collections.abc import Callable
from ctypes import byref, c_size_t, c_void_p
from typing import Any

from .. import _driver

RELAXED = 2  # CU_STREAM_CAPTURE_MODE_RELAXED

Step = Callable[[], object]


class Kernels:
    """The step for one of the driver's graphs."""

    def __init__(self, graph: c_void_p) -> None:
        self.executable = c_void_p()
        _driver.call_in_primary("cuGraphInstantiateWithFlags", byref(self.executable), graph, ctypes.c_ulonglong(0))
        weakref.finalize(self, _driver.library().cuGraphExecDestroy, self.executable).atexit = False

    def __call__(self) -> None:
        __tracebackhide__ = True
        _driver.call_in_primary("cuGraphLaunch", self.executable, None)
        _driver.call_in_primary("cuStreamSynchronize", None)


class Capture:
    def __init__(self, stream: int) -> None:
        self.steps: list[Step] = []
        self.undoing: dict[object, Step] = {}  # for each tensor that an operator has written so far
        self.storages: list[Any] = []  # whose addresses the kernels may hold
        self.streams: list[int] = []
        self.failure: Exception | None = None
        self.join(stream)

    def join(self, stream: int) -> None:
        """Makes the stream's later work follow all that was captured so far."""
        self.collect_kernels()
        if stream not in self.streams:
            _driver.call_in_primary("cuStreamBeginCapture_v2", c_void_p(stream), RELAXED)
            self.streams.append(stream)
            captures[stream] = self

    def end_stream(self, stream: int) -> None:
        graph, count = c_void_p(), c_size_t()
        try:
            _driver.call_in_primary("cuStreamEndCapture", c_void_p(stream), byref(graph))
            _driver.call("cuGraphGetNodes", graph, None, byref(count))
            if count.value:
                self.steps.append(Kernels(graph))
        except _driver.CudaError as error:
            self.failure = self.failure or error
        if graph:
            _driver.call("cuGraphDestroy", graph)

    def collect_kernels(self) -> None:
        for stream in self.streams:
            self.end_stream(stream)
            _driver.call_in_primary("cuStreamBeginCapture_v2", c_void_p(stream), RELAXED)

    def add(self, step: Step) -> None:
        self.collect_kernels()
        self.steps.append(step)

    def refuse(self, what: str) -> None:
        """As on a GPU, the capture is spoilt even if the program catches the error."""
        __tracebackhide__ = True
        error = RuntimeError(f"CUDA error: operation not permitted when stream is capturing\n{what}")
        self.failure = self.failure or error
        raise error

    def end(self) -> None:
        __tracebackhide__ = True
        for stream in self.streams:
            del captures[stream]
            self.end_stream(stream)
        self.streams = []
        if self.failure:
            raise RuntimeError(f"CUDA error: operation failed due to a previous error during capture\n{self.failure}")


captures: dict[int, Capture] = {}  # by each of their streams


def wait_for_device() -> None:
    """The wait that stands for any order between streams. During a capture it would spoil that, and is left out."""
    __tracebackhide__ = True
    if not captures:
        _driver.synchronize()
