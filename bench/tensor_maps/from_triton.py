"""One Triton matmul, with pointers and with tensor maps. Running this file writes the PTX beside it; it needs no GPU."""

from pathlib import Path

import triton
import triton.language as tl
from triton.backends.compiler import GPUTarget


@triton.jit  # type: ignore[misc]
def matmul(
    a: tl.tensor, b: tl.tensor, c: tl.tensor, n: tl.tensor, TILE: tl.constexpr, DEPTH: tl.constexpr, MAPS: tl.constexpr
) -> None:
    """c = a @ b for row-major n x n matrices of f16, summed in f32. n is a multiple of TILE."""
    row, column = tl.program_id(1) * TILE, tl.program_id(0) * TILE
    total = tl.zeros((TILE, TILE), tl.float32)
    if MAPS:
        left = tl.make_tensor_descriptor(a, [n, n], [n, 1], [TILE, DEPTH])
        right = tl.make_tensor_descriptor(b, [n, n], [n, 1], [DEPTH, TILE])
        for k in range(0, n, DEPTH):
            total = tl.dot(left.load([row, k]), right.load([k, column]), total)
        tl.make_tensor_descriptor(c, [n, n], [n, 1], [TILE, TILE]).store([row, column], total.to(tl.float16))
    else:
        rows, columns, inner = row + tl.arange(0, TILE), column + tl.arange(0, TILE), tl.arange(0, DEPTH)
        for k in range(0, n, DEPTH):
            left = tl.load(a + rows[:, None] * n + (k + inner)[None, :])
            total = tl.dot(left, tl.load(b + (k + inner)[:, None] * n + columns[None, :]), total)
        tl.store(c + rows[:, None] * n + columns[None, :], total.to(tl.float16))


def write_ptx(capability: int, has_maps: bool) -> None:
    constants = {"TILE": 128, "DEPTH": 32, "MAPS": has_maps}
    signature = dict.fromkeys("abc", "*fp16") | {"n": "i32"} | dict.fromkeys(constants, "constexpr")
    aligned = {(index,): [["tt.divisibility", 16]] for index in range(4)}
    triton.knobs.compilation.disable_line_info = True
    source = triton.compiler.ASTSource(matmul, signature, constants, aligned)
    compiled = triton.compile(source, GPUTarget("cuda", capability, 32), {"num_warps": 4, "num_stages": 2})
    head = f"// By Triton {triton.__version__}. Dynamic shared memory: {compiled.metadata.shared} bytes.\n"
    name = f"sm_{capability}_{'maps' if has_maps else 'pointers'}.ptx"
    Path(__file__).with_name(name).write_text(head + compiled.asm["ptx"])


if __name__ == "__main__":
    for capability in 90, 100:
        write_ptx(capability, has_maps=False)
        write_ptx(capability, has_maps=True)
