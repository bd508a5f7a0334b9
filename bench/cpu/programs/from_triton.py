"""The Triton kernels of the CPU benchmark. Running this file writes their PTX beside it; it needs no GPU."""

from pathlib import Path

import triton
import triton.language as tl
from triton.backends.compiler import GPUTarget


@triton.jit  # type: ignore[misc]
def matmul(a: tl.tensor, b: tl.tensor, c: tl.tensor, n: tl.tensor, TILE: tl.constexpr, DEPTH: tl.constexpr) -> None:
    """c = a @ b for row-major n x n matrices of f16, summed in f32. n is a multiple of TILE."""
    rows = tl.program_id(1) * TILE + tl.arange(0, TILE)
    columns = tl.program_id(0) * TILE + tl.arange(0, TILE)
    inner = tl.arange(0, DEPTH)
    total = tl.zeros((TILE, TILE), tl.float32)
    for k in range(0, n, DEPTH):
        left = tl.load(a + rows[:, None] * n + (k + inner)[None, :])
        right = tl.load(b + (k + inner)[:, None] * n + columns[None, :])
        total = tl.dot(left, right, total)
    tl.store(c + rows[:, None] * n + columns[None, :], total.to(tl.float16))


@triton.jit  # type: ignore[misc]
def attention(
    q: tl.tensor, k: tl.tensor, v: tl.tensor, out: tl.tensor, n: tl.tensor, TILE: tl.constexpr, DEPTH: tl.constexpr
) -> None:
    """Flash attention: out = softmax(q @ k.T / sqrt(DEPTH)) @ v, for heads of n x DEPTH f16 values."""
    head = tl.program_id(1) * n * DEPTH
    tile = head + tl.arange(0, TILE)[:, None] * DEPTH + tl.arange(0, DEPTH)[None, :]
    own = tile + tl.program_id(0) * TILE * DEPTH
    queries = tl.load(q + own)
    highest = tl.full((TILE,), float("-inf"), tl.float32)
    weight = tl.zeros((TILE,), tl.float32)
    total = tl.zeros((TILE, DEPTH), tl.float32)
    for first in range(0, n, TILE):
        scores = tl.dot(queries, tl.trans(tl.load(k + tile + first * DEPTH))) * (1.44269504 / DEPTH**0.5)
        new_highest = tl.maximum(highest, tl.max(scores, 1))
        shares = tl.exp2(scores - new_highest[:, None])
        fading = tl.exp2(highest - new_highest)
        weight = weight * fading + tl.sum(shares, 1)
        total = tl.dot(shares.to(tl.float16), tl.load(v + tile + first * DEPTH), total * fading[:, None])
        highest = new_highest
    tl.store(out + own, (total / weight[:, None]).to(tl.float16))


@triton.jit  # type: ignore[misc]
def add(x: tl.tensor, y: tl.tensor, out: tl.tensor, n: tl.tensor, TILE: tl.constexpr) -> None:
    """out = x + y."""
    at = tl.program_id(0) * TILE + tl.arange(0, TILE)
    tl.store(out + at, tl.load(x + at, at < n) + tl.load(y + at, at < n), at < n)


@triton.jit  # type: ignore[misc]
def swiglu(x: tl.tensor, y: tl.tensor, out: tl.tensor, n: tl.tensor, TILE: tl.constexpr) -> None:
    """out = x * sigmoid(x) * y."""
    at = tl.program_id(0) * TILE + tl.arange(0, TILE)
    gate = tl.load(x + at, at < n)
    tl.store(out + at, gate * tl.sigmoid(gate) * tl.load(y + at, at < n), at < n)


@triton.jit  # type: ignore[misc]
def rmsnorm(x: tl.tensor, weights: tl.tensor, out: tl.tensor, n: tl.tensor, TILE: tl.constexpr) -> None:
    """Divides each row of n by the root of its mean square, and weighs its columns."""
    columns = tl.arange(0, TILE)
    at = tl.program_id(0) * n + columns
    row = tl.load(x + at, columns < n, 0.0)
    scale = tl.rsqrt(tl.sum(row * row) / n + 1e-5)
    tl.store(out + at, row * scale * tl.load(weights + columns, columns < n), columns < n)


@triton.jit  # type: ignore[misc]
def cumsum(x: tl.tensor, out: tl.tensor, n: tl.tensor, TILE: tl.constexpr) -> None:
    """The running sums of each row of n."""
    columns = tl.arange(0, TILE)
    at = tl.program_id(0) * n + columns
    tl.store(out + at, tl.cumsum(tl.load(x + at, columns < n, 0.0)), columns < n)


def write_ptx(name: str, kernel: triton.JITFunction, element: str, sizes: int, **constants: int) -> None:
    """Compiles for sm_80 with four warps, as Triton would for aligned tensors. The last `sizes` arguments are i32."""
    arguments = [argument for argument in kernel.arg_names if argument not in constants]
    signature = dict.fromkeys(arguments, f"*{element}") | dict.fromkeys(arguments[-sizes:], "i32")
    aligned = {(index,): [["tt.divisibility", 16]] for index in range(len(arguments))}
    source = triton.compiler.ASTSource(kernel, signature | dict.fromkeys(constants, "constexpr"), constants, aligned)
    triton.knobs.compilation.disable_line_info = True
    compiled = triton.compile(source, target=GPUTarget("cuda", 80, 32), options={"num_warps": 4, "num_stages": 2})
    head = f"// By Triton {triton.__version__}. Dynamic shared memory: {compiled.metadata.shared} bytes.\n"
    Path(__file__).with_name(f"{name}.ptx").write_text(head + compiled.asm["ptx"].replace(kernel.__name__, name))


if __name__ == "__main__":
    write_ptx("matmul", matmul, "fp16", 1, TILE=128, DEPTH=32)
    write_ptx("attention", attention, "fp16", 1, TILE=64, DEPTH=64)
    for kernel in add, swiglu, rmsnorm, cumsum:
        write_ptx(kernel.__name__, kernel, "fp32", 1, TILE=1024)
