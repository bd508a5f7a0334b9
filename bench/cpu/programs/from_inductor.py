"""The Inductor kernels of the CPU benchmark. Running this file writes their PTX beside it.

With no GPU, Inductor is asked for its Triton source on CPU tensors, and that is compiled with the tile sizes that
Inductor starts from on a GPU.
"""

import re
import runpy
import tempfile
from collections.abc import Callable
from unittest import mock

import torch
from from_triton import write_ptx
from torch._inductor import config, utils

ROWS, COLUMNS = 4096, 1024
IMPORTS = """import triton
import triton.language as tl
from torch._inductor.runtime import triton_helpers
from torch._inductor.runtime.triton_helpers import libdevice, math as tl_math
"""


def triton_source(function: Callable[..., torch.Tensor], *inputs: torch.Tensor) -> str:
    """The one kernel that Inductor fuses the function into."""
    with (
        config.patch(cpu_backend="triton", compile_threads=1, force_disable_caches=True),
        mock.patch("torch.utils._triton.triton_hash_with_backend", return_value="none"),
        mock.patch("torch._inductor.scheduler.has_triton", return_value=True),
    ):
        code = utils.get_code(torch.compile(function), *inputs)[0]
    (kernel,) = re.findall(r"(@triton\.jit\n.*?\n)\n\n", code, re.DOTALL)
    return str(kernel)


def write(name: str, source: str, sizes: int, **constants: int) -> None:
    """Triton reads a kernel's source from its file."""
    with tempfile.NamedTemporaryFile("w", suffix=".py") as file:
        file.write(IMPORTS + source)
        file.flush()
        kernel = runpy.run_path(file.name)[re.findall(r"def (\w+)", source)[0]]
        write_ptx(name, kernel, "fp32", sizes, **{k: v for k, v in constants.items() if k in kernel.arg_names})


if __name__ == "__main__":
    x, row = torch.rand(ROWS, COLUMNS), torch.rand(COLUMNS)
    write("bias_relu", triton_source(lambda a, b: torch.relu(a + b), x, row), 1, XBLOCK=1024)
    write("gelu", triton_source(torch.nn.functional.gelu, x), 1, XBLOCK=1024)
    write("row_mean", triton_source(lambda a: a.mean(1), x), 2, XBLOCK=1, R0_BLOCK=1024)
