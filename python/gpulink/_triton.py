"""Adapts Triton. Its own compiler, driver and launcher run; a few things around them change.

The last stage hands PTX on in place of a cubin. A launch is waited for, so that a fault is raised at the line that
caused it. And nothing is timed at length, since a time on this device says nothing of a GPU's."""

import functools
import os
import time
from collections.abc import Callable, Sequence
from typing import Any

import triton
import triton.testing
from triton._C.libtriton import nvidia
from triton.backends import backends
from triton.runtime.autotuner import Autotuner

from . import _driver

# Older releases load a back end from its files, so importing its classes would give other copies of them.
CUDABackend = backends["nvidia"].compiler
CudaLauncher = backends["nvidia"].driver.__init__.__globals__["CudaLauncher"]

NOT_TRIED = [float("inf")] * 3  # the three quantiles that the autotuner asks for


def keep_ptx() -> None:
    """The stand-in for ptxas does as much, but costs a process, and is lost where a test resets Triton's knobs."""
    if triton.__version__.startswith(("3.0.", "3.1.", "3.2.")):  # these refuse the release that the stand-in names
        os.environ.pop("TRITON_PTXAS_PATH", None)
    hash_of_backend = CUDABackend.hash
    CUDABackend.hash = lambda self: f"{hash_of_backend(self)}-gpulink"
    CUDABackend.make_cubin = lambda self, ptx, *_: ptx.encode()


def wait_for_launches() -> None:
    launch = CudaLauncher.__call__

    @functools.wraps(launch)
    def launch_and_wait(self: Any, x: int, y: int, z: int, stream: int, *arguments: Any) -> None:
        __tracebackhide__ = True
        launch(self, x, y, z, stream, *arguments)
        _driver.wait_unless_capturing(stream)

    CudaLauncher.__call__ = launch_and_wait


def time_once(function: Callable[[], object]) -> float:
    start = time.perf_counter()
    function()
    _driver.synchronize()
    return (time.perf_counter() - start) * 1000


def summarize(milliseconds: float, quantiles: Sequence[float] | None, return_mode: str = "mean") -> float | list[float]:
    if quantiles is not None and len(quantiles) > 1:
        return [milliseconds] * len(quantiles)
    return [milliseconds] if quantiles is None and return_mode == "all" else milliseconds


def do_bench(
    fn: Callable[[], object],
    warmup: float = 25,
    rep: float = 100,
    grad_to_none: Sequence[Any] | None = None,
    quantiles: Sequence[float] | None = None,
    return_mode: str = "mean",
) -> float | list[float]:
    """Calls `fn` twice, and times the second call."""
    fn()
    for tensor in grad_to_none or ():
        tensor.grad = None
    return summarize(time_once(fn), quantiles, return_mode)


def do_bench_cudagraph(fn: Callable[[], object], rep: float = 20, *others: Any, **options: Any) -> float | list[float]:
    return do_bench(fn, 0, rep, *others, **options)


def shorten_autotuning() -> None:
    """Takes the first configuration that fits the device. With GPULINK_AUTOTUNE=all, the others each run once too.

    A kernel with a timing function of its own is tuned by that."""
    bench, prune = Autotuner._bench, Autotuner.prune_configs

    def start_round(self: Any, *arguments: Any, **options: Any) -> Any:
        self.gpulink_has_choice = False
        return prune(self, *arguments, **options)

    def run_once(call: Callable[[], object], quantiles: Sequence[float]) -> list[float]:
        return [time_once(call)] * len(quantiles)

    def try_configuration(self: Any, *arguments: Any, **options: Any) -> Any:
        __tracebackhide__ = True
        if (
            getattr(self, "_do_bench", None)
            and self.num_warmups is None
            and self.num_reps is None
            and not self.use_cuda_graph
        ):
            return bench(self, *arguments, **options)
        had_choice = getattr(self, "gpulink_has_choice", False)
        if had_choice and os.environ.get("GPULINK_AUTOTUNE") != "all":
            return NOT_TRIED
        self.do_bench = run_once
        times = bench(self, *arguments, **options)
        self.gpulink_has_choice = had_choice or times != NOT_TRIED
        return NOT_TRIED if had_choice else times

    Autotuner.prune_configs, Autotuner._bench = start_round, try_configuration


class ProductsOfPyTorch:
    """Takes the place of Triton's binding of cuBLASLt, from which its tests and tutorials take reference results."""

    def __init__(self, workspace: object) -> None:
        pass

    def matmul(self, a: Any, b: Any, out: Any) -> None:
        out.copy_(a.float() @ b.float().T)

    def gemm(self, a: Any, b: Any, c: Any, out: Any, alpha: float, beta: float) -> None:
        out.copy_(c.float().addmm(a.float(), b.float().T, alpha=alpha, beta=beta))


def install() -> None:
    nvidia.cublas.CublasLt = ProductsOfPyTorch
    keep_ptx()
    wait_for_launches()
    shorten_autotuning()
    triton.testing.do_bench, triton.testing.do_bench_cudagraph = do_bench, do_bench_cudagraph
    if hasattr(triton.testing, "do_bench_proton"):
        triton.testing.do_bench_proton, triton.testing.do_bench_cudagraph_proton = do_bench, do_bench_cudagraph
