"""Adapts Inductor, the back end of torch.compile. It generates the Triton kernels that it would for a GPU, and they run
on gpulink. What is left out is tuning, and the faster ways to launch that only a GPU has.

Its modules import each other in no fixed order, so each function here adapts one, as soon as that is imported."""

import os
import sys
from collections.abc import Callable
from typing import Any

import torch
from torch._C._dynamo import guards

from .places import DEVICE


def imported(name: str) -> Any:
    """The module is not yet an attribute of its package."""
    return sys.modules[f"torch._inductor.{name}"]


def empty_strided(size: Any, stride: Any, dtype: torch.dtype) -> torch.Tensor:
    return torch.empty_strided(size, stride, dtype=dtype, device=DEVICE)


def empty_strided_pinned(size: Any, stride: Any, dtype: torch.dtype) -> torch.Tensor:
    return torch.empty_strided(size, stride, dtype=dtype, device="cpu", pin_memory=True)


def configure() -> None:
    guards._empty_strided_cuda, guards._empty_strided_cpu_pinned = empty_strided, empty_strided_pinned
    config = imported("config")
    config.use_static_cuda_launcher = False  # so that Triton launches, and a fault is raised there
    config.triton.autotune_pointwise = config.dynamic_scale_rblock = config.shape_padding = False
    if "TORCHINDUCTOR_COMPILE_THREADS" not in os.environ:
        config.compile_threads = 1  # a pool of processes takes longer to start than a test's kernels to compile


def shorten_benchmarks() -> None:
    def benchmark_gpu(
        function: Callable[[], object], quantiles: Any = None, return_mode: str = "mean", **_: Any
    ) -> Any:
        from .._triton import do_bench

        return do_bench(function, quantiles=quantiles, return_mode=return_mode)

    imported("runtime.benchmarking").benchmarker.benchmark_gpu = benchmark_gpu


def shorten_autotuning() -> None:
    """Takes a kernel's first configuration. With GPULINK_AUTOTUNE=all, the others run too."""
    tuner = imported("runtime.triton_heuristics").CachingAutotuner

    def prefer_first(self: Any, *arguments: Any, **options: Any) -> dict[Any, float]:
        for launcher in self.launchers if os.environ.get("GPULINK_AUTOTUNE") == "all" else ():
            self.bench(launcher, *arguments, **options)
        return {self.launchers[0]: 0}

    tuner.benchmark_all_configs = prefer_first
    tuner.coordinate_descent_tuning = lambda self, launcher, *arguments, **options: launcher


def leave_out_graphs() -> None:
    """The mode "reduce-overhead" keeps its graphs' memory in CUDA's caching allocator, which is not in use. So the
    compiled code is called each time."""
    imported("compile_fx").cudagraphify = lambda model, *arguments, **options: model
