"""Adapts Dynamo, the front end of torch.compile, which traces a function and guards the result by what it saw."""

import functools
import os
from typing import Any

import torch
from torch._C._dynamo.guards import RootGuardManager
from torch._dynamo import exc, guards, trace_rules
from torch._dynamo.device_interface import CudaInterface
from torch._dynamo.eval_frame import set_code_exec_strategy
from torch._dynamo.types import FrameAction, FrameExecStrategy
from torch._dynamo.variables.builder import VariableBuilder

import gpulink

from . import calls, generators, operators, streams


def guard_visible_modes(root: Any, modes: list[Any], *descriptions: Any) -> None:
    """Dynamo's own guard is C++, and would find the outer mode on the stack."""
    is_same = guards.make_torch_function_mode_stack_guard(modes)
    root.add_lambda_guard(lambda _: is_same(), *descriptions)


def guard_places() -> None:
    """Dynamo's own guard of a tensor takes both places for the CPU."""
    match = guards.GuardBuilder.TENSOR_MATCH

    @functools.wraps(match)
    def match_place_too(builder: Any, guard: Any, value: Any = None) -> None:
        match(builder, guard, value)
        tensor, is_on_device = builder.arg_ref(guard), calls.is_on_device(builder.get(guard))
        builder.add_python_lambda_leaf_guard_to_root(
            [f"___is_on_device({tensor}) == {is_on_device}"],
            [f"{tensor}.is_cuda == {is_on_device}"],
            closure_vars={**guards._get_closure_vars(), "___is_on_device": calls.is_on_device},
        )

    guards.GuardBuilder.TENSOR_MATCH = match_place_too


def break_at_stand_ins() -> None:
    """Dynamo copies these objects as their base classes in C++, which loses what they are."""
    wrap = VariableBuilder._wrap

    def wrap_unless_stand_in(builder: Any, value: Any) -> Any:
        if isinstance(value, (generators.DeviceGenerator, streams.ExternalStream, streams.Event)):
            why = "Under gpulink, the streams, events and generators of a device cannot be traced."
            exc.unimplemented(gb_type="Object of gpulink's", context=repr(value), explanation=why, hints=[])
        return wrap(builder, value)

    VariableBuilder._wrap = wrap_unless_stand_in


def install() -> None:
    trace_rules.add(gpulink)
    for handler in calls.CallMode.__torch_function__, operators.OperatorMode.__torch_dispatch__:
        set_code_exec_strategy(handler.__code__, FrameExecStrategy(FrameAction.SKIP, FrameAction.SKIP))
    RootGuardManager.add_torch_function_mode_stack_guard = guard_visible_modes
    guard_places()
    break_at_stand_ins()
    CudaInterface.get_raw_stream = staticmethod(torch._C._cuda_getCurrentRawStream)
    torch._C._cuda_cudaCachingAllocator_is_enabled = lambda: False
    # The caches of compiled graphs tell devices apart only by their names.
    torch.compiler.config.cache_key_tag += f"gpulink{os.environ.get('GPULINK_COMPUTE_CAPABILITY', '')}"
