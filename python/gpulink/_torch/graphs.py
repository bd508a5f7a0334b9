"""CUDA graphs: PyTorch's classes for them, and how an operator becomes a step of a capture.

A captured operator must give tensors of the right shapes, and change nothing. So it runs once, and what it wrote is
put back when the capture ends. Its step runs it again, and copies the results into those first tensors."""

import functools
import itertools
from collections.abc import Callable, Iterable
from typing import Any

import torch
from torch import Tensor

from . import generators, places, precision, streams
from .capture import Capture, Step, wait_for_device

Compute = Callable[[Any, Any], Any]  # runs an operator, given its arguments and its options

_pool_numbers = itertools.count(1)


def written_tensors(operator: Any, arguments: Any, options: Any) -> list[Tensor]:
    """A batch norm updates its running statistics, though its schema does not say so."""
    parameters = operator._schema.arguments
    given = dict(zip((each.name for each in parameters), arguments, strict=False), **options)
    written = [each.name for each in parameters if each.is_write or each.name.startswith("running_")]
    return list(places.tensors_in(given.get(name) for name in written))


def run_for_shapes(compute: Compute, arguments: Any, options: Any, written: list[Tensor]) -> Any:
    """A captured kernel has not run, so the indices that it will write may be out of range as yet."""
    __tracebackhide__ = True

    def zero_if_indices(tensor: Tensor) -> Tensor:
        is_indices = tensor.dtype in (torch.int32, torch.int64) and all(tensor is not each for each in written)
        return torch.zeros_like(tensor) if is_indices else tensor

    try:
        return compute(arguments, options)
    except (IndexError, RuntimeError):
        return compute(*precision.convert((arguments, options), zero_if_indices))


def run_until_undone(capture: Capture, operator: Any, compute: Compute, arguments: Any, options: Any) -> Any:
    __tracebackhide__ = True
    written = written_tensors(operator, arguments, options)
    for tensor in written:
        view = id(places.storage_of(tensor)), tensor.dtype, tensor.storage_offset(), tensor.shape, tensor.stride()
        if view not in capture.undoing:
            capture.undoing[view] = functools.partial(tensor.detach().copy_, tensor.clone())
    generator = generators.among([*arguments, *options.values()])
    offset = generator.get_offset()
    result = run_for_shapes(compute, arguments, options, written)
    generator.set_offset(offset)
    return result


def run_steps(steps: Iterable[Step]) -> None:
    """They were made inside both modes, where PyTorch's autograd and autocast had had their turn."""
    __tracebackhide__ = True
    with (
        torch._C.DisableTorchFunction(),
        torch._C._DisableTorchDispatch(),
        torch._C._AutoDispatchBelowADInplaceOrView(),
        torch._C._DisableAutocast(),
    ):
        for step in steps:
            step()


def freeze(tensor: Tensor) -> Tensor:
    """A graph keeps the address and the shape of what a GPU can reach, and the value of the rest."""
    return tensor.detach() if places.residence_of(tensor) else tensor.clone()


def capture_operator(capture: Capture, operator: Any, compute: Compute, arguments: Any, options: Any) -> Any:
    __tracebackhide__ = True
    result = run_until_undone(capture, operator, compute, arguments, options)
    kept_arguments, kept_options = precision.convert((arguments, options), freeze)
    outputs = [tensor.detach() for tensor in places.tensors_in([result])]

    def run_again() -> None:
        __tracebackhide__ = True
        for output, new in zip(outputs, places.tensors_in([compute(kept_arguments, kept_options)]), strict=True):
            if places.storage_of(output) is not places.storage_of(new) and not output._is_zerotensor():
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
        run_steps(reversed(self._capture.undoing.values()))
        self._capture.undoing.clear()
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
            for step in self._capture.steps:
                outer.add(step)
            outer.storages += self._capture.storages
        else:
            wait_for_device()
            run_steps(self._capture.steps)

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
