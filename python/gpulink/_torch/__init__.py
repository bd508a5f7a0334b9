"""Gives PyTorch a "cuda" device where there is no NVIDIA GPU.

A "cuda" tensor is a CPU tensor whose storage bears a mark (`places.py`), so PyTorch's CPU kernels compute on it and
gpulink's kernels reach it without a copy. Two of PyTorch's modes keep up the appearance. The outer one sees the calls
that a program makes (`calls.py`): it answers `device`, and turns "cuda" into "cpu" and a mark. The inner one sees the
operators that such a call or its backward pass runs (`operators.py`): it marks their results and refuses mixed places.
Between the two, PyTorch sees only CPU tensors. `cuda_module.py` answers what is asked of `torch.cuda`.

`graphs.py` records the operators for a CUDA graph. `fakes.py`, `dynamo.py` and `inductor.py` serve torch.compile."""

import threading

import torch

from . import calls, cuda_module, exchange, fakes, generators, mode_stack, places, registered, storages


def enter_in_every_thread() -> None:
    """A mode belongs to the thread that entered it."""
    bootstrap = threading.Thread._bootstrap_inner  # type: ignore[attr-defined]

    def bootstrap_in_mode(thread: threading.Thread) -> None:
        with mode_stack.seeing_the_device():
            bootstrap(thread)

    threading.Thread._bootstrap_inner = bootstrap_in_mode  # type: ignore[attr-defined]
    mode_stack.install(calls.CallMode())


def install() -> None:
    if torch.version.hip and torch.cuda.is_available():
        return
    places.install()
    storages.install()
    generators.install()
    cuda_module.install()
    calls.install()
    exchange.install()
    fakes.install()
    registered.install()
    enter_in_every_thread()
