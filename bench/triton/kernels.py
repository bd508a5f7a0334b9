"""Times three Triton kernels, in whichever way the environment runs them. `run` starts it.

Usage: kernels.py DEVICE. For each kernel it prints the processor seconds of the first call and of the best later one.
Compilers run in other processes, whose time counts too."""

import contextlib
import ctypes
import os
import sys
import time
from collections.abc import Callable
from pathlib import Path

import torch
import triton
import triton.language as tl

PR_SET_CHILD_SUBREAPER = 36
DEVICE = sys.argv[1]
REPEATS = 20 if DEVICE == "cuda" else 1
WARMING_SECONDS = 3  # gpulink interprets a kernel until its wide code has been compiled in the background


@triton.jit  # type: ignore[misc]
def add(x: tl.tensor, y: tl.tensor, out: tl.tensor, count: tl.tensor, block: tl.constexpr) -> None:
    at = tl.program_id(0) * block + tl.arange(0, block)
    tl.store(out + at, tl.load(x + at, at < count) + tl.load(y + at, at < count), at < count)


@triton.jit  # type: ignore[misc]
def softmax(x: tl.tensor, out: tl.tensor, columns: tl.constexpr) -> None:
    at = tl.program_id(0) * columns + tl.arange(0, columns)
    row = tl.load(x + at)
    powers = tl.exp(row - tl.max(row))
    tl.store(out + at, powers / tl.sum(powers))


@triton.jit  # type: ignore[misc]
def matmul(
    a: tl.tensor, b: tl.tensor, out: tl.tensor, size: tl.constexpr, tile: tl.constexpr, step: tl.constexpr
) -> None:
    row = tl.program_id(0) * tile + tl.arange(0, tile)[:, None]
    column = tl.program_id(1) * tile + tl.arange(0, tile)[None, :]
    total = tl.zeros((tile, tile), tl.float32)
    for start in range(0, size, step):
        k = start + tl.arange(0, step)
        total += tl.dot(tl.load(a + row * size + k[None, :]), tl.load(b + k[:, None] * size + column))
    tl.store(out + row * size + column, total)


def seconds_of_descendants() -> float:
    children: dict[int, list[tuple[int, int]]] = {}
    for path in Path("/proc").glob("[0-9]*/stat"):
        with contextlib.suppress(OSError):
            fields = path.read_text().rpartition(")")[2].split()
            children.setdefault(int(fields[1]), []).append((int(path.parent.name), sum(map(int, fields[11:15]))))

    def ticks_below(process: int) -> int:
        return sum(ticks + ticks_below(child) for child, ticks in children.get(process, []))

    return ticks_below(os.getpid()) / os.sysconf("SC_CLK_TCK") + os.times().children_user + os.times().children_system


def processor_seconds(launch: Callable[[], object]) -> float:
    start = time.process_time()
    launch()
    return time.process_time() - start


def measure(name: str, launch: Callable[[], object], result: torch.Tensor, expected: torch.Tensor) -> None:
    before = seconds_of_descendants()
    first = processor_seconds(launch) + seconds_of_descendants() - before
    best, end = min(processor_seconds(launch) for _ in range(REPEATS)), time.monotonic() + WARMING_SECONDS
    while time.monotonic() < end:
        best = min(best, processor_seconds(launch))
    torch.testing.assert_close(result, expected, atol=1e-3, rtol=1e-3)
    print(name, first, best, sep="\t")


ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1)  # gpulink's workers would otherwise be left to init
x, y, out = (torch.randn(1024, 1024, device=DEVICE) for _ in range(3))
a, b = (torch.randn(512, 512, device=DEVICE, dtype=torch.half) for _ in range(2))
product = torch.empty(512, 512, device=DEVICE)
measure("add, 2^20 items", lambda: add[(1024,)](x, y, out, x.numel(), 1024), out, x + y)
measure("softmax, 1024 x 1024", lambda: softmax[(1024,)](x, out, 1024), out, x.softmax(1))
measure("matmul, 512^3 in f16", lambda: matmul[8, 8](a, b, product, 512, 64, 32), product, a.float() @ b.float())
