"""Lets PyTorch's tracers work on fake "cuda" tensors: those of torch.compile, torch.export and opcheck.

A fake tensor has only a shape, and names its device itself. But autograd and indexing, which are C++, call CUDA's
runtime for whatever says "cuda". So C++ is told of an alias, the CPU with an index, and treats a fake tensor as it does
a real one. Python's code still sees "cuda", and so does a tracer where C++ hands the alias back to it."""

import functools
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch._subclasses.fake_tensor import FakeTensor, FakeTensorMode
from torch._subclasses.functional_tensor import FunctionalTensor, FunctionalTensorMode
from torch.fx.experimental.proxy_tensor import ProxyTorchDispatchMode, get_proxy_slot

from . import places, precision
from .places import ALIAS, DEVICE, device_in_cpp

ASK_DEVICE = torch.ops.prim.device.default
MADE_OF_VALUES = torch.tensor, torch.as_tensor, torch.asarray  # these would drop the alias's index


def is_tracing(arguments: Any) -> bool:
    if torch._C._get_dispatch_mode(torch._C._TorchDispatchModeKey.FAKE):
        return True
    return any(isinstance(tensor, (FakeTensor, FunctionalTensor)) for tensor in places.tensors_in(arguments))


def is_on_device(tensor: Tensor) -> bool:
    return device_in_cpp(tensor) == ALIAS


def aliased(value: Any) -> Any:
    if isinstance(value, (str, torch.device)) and str(value) == str(ALIAS):
        return places.HOST
    return ALIAS if places.is_cuda(value) else value


def new_tensor(tensor: Tensor, data: Any, dtype: Any = None, device: Any = None, **options: Any) -> Tensor:
    return torch.tensor(
        data, dtype=dtype or tensor.dtype, device=tensor.device if device is None else device, **options
    )


def trace(function: Callable[..., Any], arguments: Any, options: dict[str, Any]) -> Any:
    """Makes a call of the program's on fake tensors."""
    __tracebackhide__ = True
    if function is Tensor.cuda:
        function, arguments, options = Tensor.to, (arguments[0], DEVICE), {}
    if function is Tensor.to and len(arguments) > 1:
        arguments = arguments[0], aliased(arguments[1]), *arguments[2:]
    is_operator = isinstance(function, (torch._ops.OperatorBase, torch._ops.OpOverloadPacket))
    if "device" in options and not is_operator and function not in MADE_OF_VALUES:
        options = {**options, "device": aliased(options["device"])}
    if torch.is_autocast_enabled("cuda") and any(map(is_on_device, places.tensors_in(arguments))):
        arguments, options = precision.autocast(function, arguments, options, is_on_device)
    return function(*arguments, **options)


def forget_constants(tracer: Any, arguments: Any) -> None:
    """The tracer would copy a constant to the device at once, out of both modes' sight. Now it records the copy."""
    for tensor in places.tensors_in(arguments):
        if traced := get_proxy_slot(tensor, tracer, None):
            traced.constant = None


def translating(dispatch: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(dispatch)
    def translate(self: Any, operator: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        __tracebackhide__ = True
        if kwargs and kwargs.get("device") == ALIAS:
            kwargs = {**kwargs, "device": DEVICE}
        if isinstance(self, ProxyTorchDispatchMode) and kwargs and kwargs.get("device") == DEVICE:
            forget_constants(self.tracer, args)
        result = dispatch(self, operator, types, args, kwargs or {})
        return ALIAS if operator is ASK_DEVICE and result == DEVICE else result

    return translate


def install() -> None:
    for mode in FakeTensorMode, FunctionalTensorMode, ProxyTorchDispatchMode:
        mode.__torch_dispatch__ = translating(mode.__torch_dispatch__)
    FakeTensor.__torch_dispatch__ = classmethod(translating(FakeTensor.__torch_dispatch__.__func__))
    FakeTensorMode.avoid_device_init = True
    FunctionalTensor.device = property(lambda tensor: DEVICE if is_on_device(tensor) else device_in_cpp(tensor))
    for kind in FakeTensor, FunctionalTensor:
        kind.new_tensor = new_tensor
        kind.is_cuda = property(lambda tensor: tensor.device.type == "cuda")
        kind.is_cpu = property(lambda tensor: tensor.device.type == "cpu")
