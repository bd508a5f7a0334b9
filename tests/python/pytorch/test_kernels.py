"""Triton's kernels, and gpulink's own launches, on PyTorch's tensors."""

import subprocess
import sys

import gpulink
import numpy as np
import pytest
import torch
import triton
import triton.language as tl
from python_kernels import SCALE


@triton.jit
def increment(values, count, BLOCK: tl.constexpr):  # noqa: N803
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(values + at, tl.load(values + at, at < count) + 1, at < count)


@triton.jit
def store_through(table):
    tl.store(tl.load(table).to(tl.pointer_type(tl.float32)), 7.0)


def test_a_kernel_sees_views_and_resized_tensors():
    values = torch.zeros(100, device="cuda")
    increment[(2,)](values[50:], 50, 32)
    assert values.sum() == 50
    values.resize_(100_000).zero_()
    increment[(1,)](values[-4:], 4, 32)
    assert values.sum() == 4


@pytest.mark.skipif(not hasattr(torch.UntypedStorage, "_swap_data_ptr_"), reason="this PyTorch cannot move a storage")
def test_a_small_overrun_harms_nothing():
    tensors = [torch.zeros(4, device="cuda") for _ in range(50)]
    for tensor in tensors:
        increment[(128,)](tensor, 4096, 32)
    assert torch.stack(tensors).eq(1).all() and all(tensor.data_ptr() % 512 == 0 for tensor in tensors)
    assert tensors[0].untyped_storage().resize_(0).nbytes() == 0
    assert torch.ones(9, device="cuda", out=tensors[1].resize_(0)).sum() == 9


def test_a_kernel_refuses_a_host_tensor_unless_it_is_pinned():
    with pytest.raises(ValueError, match="cpu tensor"):
        increment[(1,)](torch.zeros(4), 4, 32)
    pinned = torch.zeros(4, pin_memory=True)
    increment[(1,)](pinned, 4, 32)
    assert pinned.sum() == 4


@pytest.mark.gpulink_may_fault
@pytest.mark.parametrize("count", [1, 5000, 2])
def test_a_fault_is_raised_at_its_launch(count):
    """Each case also gets the addresses of tensors that were freed after the fault of the one before."""
    values = torch.zeros(count, device="cuda")
    increment[(1,)](values[-1:], 1, 32)
    with pytest.raises(RuntimeError, match="CUDA error: .*\n.*store_through"):
        store_through[(1,)](torch.tensor([8], device="cuda"))


def test_a_kernel_follows_a_table_of_pointers():
    value = torch.zeros(1, device="cuda")
    store_through[(1,)](torch.tensor([value.data_ptr()], device="cuda"))
    assert value.item() == 7


@pytest.mark.parametrize(("setting", "tried"), [("first", [32, 32]), ("all", [32, 64, 32])])
def test_autotuning_runs_few_kernels(monkeypatch, setting, tried):
    monkeypatch.setenv("GPULINK_AUTOTUNE", setting)
    ran = []
    configurations = [triton.Config({"BLOCK": n}, pre_hook=lambda given: ran.append(given["BLOCK"])) for n in (32, 64)]
    values = torch.zeros(4, device="cuda")
    triton.autotune(configurations, ["count"], restore_value=["values"])(increment)[(1,)](values, 4)
    assert ran == tried and values.tolist() == [1] * 4


def test_kernels_that_replace_pytorchs_operators_run():
    def plus_one(x):
        result = x.clone()
        increment[(1,)](result, x.numel(), 32)
        return result

    def sevens(size, device=None, **options):
        return torch.full(size, 7.0, device=device)

    there, here = torch.ones(2, device="cuda"), torch.ones(2)
    with torch.library._scoped_library("aten", "IMPL") as library:
        library.impl("neg", plus_one, "CUDA")
        library.impl("ones", sevens, "CUDA")
        library.impl("square", plus_one, "CUDA")  # PyTorch makes this one of other operators
        library.impl("exp", plus_one, "AutogradCUDA")
        assert (-there).tolist() == there.square().tolist() == there.exp().tolist() == [2, 2]
        assert torch.ones(2, device="cuda").tolist() == [7, 7] and torch.ones(2, device="cuda").is_cuda
        assert (-here).tolist() == [-1, -1] and here.square().tolist() == (here - 1).exp().tolist() == [1, 1]
    assert (-there).tolist() == [-1, -1] and there.square().tolist() == [1, 1]


@pytest.mark.parametrize("make", [np.float32, torch.tensor, lambda values: torch.tensor(values, device="cuda")])
def test_the_api_takes_arrays_of_any_library(make):
    values = make([1.0, 2.0])
    gpulink.Device("cpu").load(SCALE).kernel("scale")(values, values, np.float32(3), block=2)
    assert values.tolist() == [3, 6]


def test_a_script_runs_under_exec(tmp_path):
    script = f"""
import sys
sys.path[:0] = {sys.path!r}
from test_kernels import *
values = torch.zeros(4, device="cuda")
increment[(1,)](values, 4, 32)
print(values)
"""
    command = [sys.executable, "-m", "gpulink", "exec", "--", sys.executable, "-c", script]
    assert subprocess.check_output(command, text=True) == "tensor([1., 1., 1., 1.], device='cuda:0')\n"
