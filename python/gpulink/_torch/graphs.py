"""CUDA graphs: PyTorch's classes for them, and how an operator becomes a step of a capture.

A captured operator must give tensors of the right shapes, and change nothing. So it runs once, and what it wrote is
put back. Its step runs it again, and copies the results into those first tensors."""

import itertools
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from . import generators, places, precision, streams
from .capture import Capture, wait_for_device

Compute = Callable[[Any, Any], Any]  # runs an operator, given its arguments and its options

_pool_numbers = itertools.count(1)


def written_tensors(operator: Any, arguments: Any, options: Any) -> list[Tensor]:
    """A batch norm updates its running statistics, though its schema does not say so."""
    parameters = operator._schema.arguments
    given = dict(zip((each.name for each in parameters), arguments, strict=False), **options)
    written = [each.name for each in parameters if each.is_write or each.name.startswith("running_")]
    return list(places.tensors_in(given.get(name) for name in written))


def run_and_undo(operator: Any, compute: Compute, arguments: Any, options: Any) -> Any:
    __tracebackhide__ = True
    tensors = [(tensor, tensor.clone()) for tensor in written_tensors(operator, arguments, options)]
    generator = generators.among([*arguments, *options.values()])
    offset = generator.get_offset()
    result = compute(arguments, options)
    generator.set_offset(offset)
    for tensor, before in tensors:
        if tensor.shape == before.shape:
            tensor.copy_(before)
    return result


def freeze(tensor: Tensor) -> Tensor:
    """A graph keeps the address and the shape of what a GPU can reach, and the value of the rest."""
    return tensor.detach() if places.residence_of(tensor) else tensor.clone()


def capture_operator(capture: Capture, operator: Any, compute: Compute, arguments: Any, options: Any) -> Any:
    __tracebackhide__ = True
    result = run_and_undo(operator, compute, arguments, options)
    kept_arguments, kept_options = precision.convert((arguments, options), freeze)
    outputs = [tensor.detach() for tensor in places.tensors_in([result])]

    def run_again() -> None:
        __tracebackhide__ = True
        for output, new in zip(outputs, places.tensors_in([compute(kept_arguments, kept_options)]), strict=True):
            if places.storage_of(output) is not places.storage_of(new):
                output.copy_(new)

    capture.add(run_again)
    return result


def graph_pool_handle() -> tuple[int, int]:
    """Graphs share no memory here, so a pool is only a name."""
    return 0, next(_pool_numbers)


class CUDAGraph:
    def __init__(self, keep_graph: bool = False, **options: Any) -> None:
        self.reset()

    def reset(self) -> None:
        self._capture: Capture | None = None
        self._is_complete = False
        self._pool = graph_pool_handle()

    def capture_begin(self, pool: Any = None, capture_error_mode: str = "global", **options: Any) -> None:
        if self._capture:
            raise RuntimeError("This CUDAGraph instance already owns a captured graph. Create a new one, or reset it.")
        if streams.current.stream == streams.DEFAULT_STREAM:
            raise RuntimeError("CUDA graphs must be captured on a non-default stream.")
        wait_for_device()
        self._capture, self._pool = Capture(streams.current.stream.cuda_stream), pool or self._pool

    def capture_end(self) -> None:
        __tracebackhide__ = True
        if not self._capture or self._capture.streams[:1] != [streams.current.stream.cuda_stream]:
            raise RuntimeError("Capture must end on the same stream it began on.")
        self._capture.end()
        self._is_complete = True

    def instantiate(self) -> None:
        if not self._is_complete:
            raise RuntimeError("Called CUDAGraph::replay without a preceding successful capture.")

    def replay(self) -> None:
        __tracebackhide__ = True
        self.instantiate()
        assert self._capture
        if outer := streams.current_capture():
            outer.add(self._run_steps)
        else:
            wait_for_device()
            self._run_steps()

    def _run_steps(self) -> None:
        __tracebackhide__ = True
        assert self._capture
        with (
            torch._C.DisableTorchFunction(),
            torch._C._DisableTorchDispatch(),
            torch._C._AutoDispatchBelowADInplaceOrView(),
            torch._C._DisableAutocast(),
        ):
            for step in self._capture.steps:
                step()

    def pool(self) -> Any:
        return self._pool

    def register_generator_state(self, generator: Any) -> None:
        """Each replay draws new numbers from any generator."""

    def _refuse(self, *arguments: Any, **options: Any) -> None:
        raise NotImplementedError("under gpulink a CUDAGraph is no graph of the driver's: it holds steps in Python too")

    raw_cuda_graph = raw_cuda_graph_exec = debug_dump = enable_debug_mode = get_graph_data = _refuse


class Capturing:
    """torch.cuda.graph"""

    def __init__(self, cuda_graph: CUDAGraph, pool: Any = None, stream: Any = None, *more: Any, **options: Any) -> None:
        self.cuda_graph, self.pool, self.capture_stream = cuda_graph, pool, stream or streams.Stream()

    def __enter__(self) -> None:
        with self.capture_stream:
            self.cuda_graph.capture_begin(self.pool)
        self.capture_stream.__enter__()

    def __exit__(self, *exception: object) -> None:
        __tracebackhide__ = True
        try:
            self.cuda_graph.capture_end()
        finally:
            self.capture_stream.__exit__()
