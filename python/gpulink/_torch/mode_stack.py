"""Keeps the outer mode at the bottom of PyTorch's stack of modes, and out of sight.

A program's own modes, and the one for a default device, then see each call as the program made it. Dynamo, which would
trace into every mode on the stack, finds none."""

import contextlib
from collections.abc import Iterator
from typing import Any

import torch
from torch._C import (
    _get_function_stack_at,
    _len_torch_function_stack,
    _pop_torch_function_stack,
    _push_on_torch_function_stack,
)
from torch.overrides import TorchFunctionMode
from torch.utils import _device

_mode: Any = None


def is_entered() -> bool:
    return _len_torch_function_stack() > 0 and _get_function_stack_at(0) is _mode


def replace_bottom(count: int, *modes: TorchFunctionMode) -> None:
    stack = [_pop_torch_function_stack() for _ in range(_len_torch_function_stack())][::-1]
    for mode in *modes, *stack[count:]:
        _push_on_torch_function_stack(mode)


@contextlib.contextmanager
def seeing_the_device() -> Iterator[None]:
    """For the program's own code, where PyTorch calls it in the middle of a call and so has left the mode."""
    if is_entered():
        yield
        return
    replace_bottom(0, _mode)
    try:
        yield
    finally:
        replace_bottom(1)


def install(mode: TorchFunctionMode) -> None:
    global _mode
    _mode = mode
    replace_bottom(0, mode)

    def visible_length() -> int:
        return _len_torch_function_stack() - is_entered()

    def visible_mode(index: int) -> Any:
        return _get_function_stack_at(index + is_entered())

    for module in torch._C, torch.overrides, _device:
        module._len_torch_function_stack = visible_length
    for module in torch._C, torch.overrides:
        module._get_function_stack_at = visible_mode
