"""The outer mode, which sees each call of PyTorch that a program makes. PyTorch leaves it while a handler runs."""

import contextlib
import functools
import os
import re
import warnings
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch._C import DisableTorchFunction, DisableTorchFunctionSubclass
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.overrides import TorchFunctionMode
from torch.utils import _device

from . import fakes, generators, operators, places, precision, registered, streams
from .mode_stack import seeing_the_device
from .places import DEVICE, HOST

Handler = Callable[..., Any]
HANDLERS: dict[Any, Handler] = {}

CUDA_TYPE = re.compile(r"torch\.cuda\.\w+Tensor")
HOST_AUTOCAST = torch._C.DispatchKeySet(torch._C.DispatchKey.AutocastCPU)
NO_KEYS = HOST_AUTOCAST - HOST_AUTOCAST

# These only read what describes a tensor, and are called too often to be looked into.
PLAIN = frozenset(
    [getattr(Tensor, name).__get__ for name in ("dtype", "shape", "ndim", "requires_grad", "layout", "grad_fn")]
    + [Tensor.size, Tensor.stride, Tensor.dim, Tensor.numel, Tensor.element_size, Tensor.is_contiguous, Tensor.__len__]
    + [Tensor.__hash__, Tensor.untyped_storage, Tensor.data.__set__, torch._C._nn._parse_to]
)


def handles(*functions: Any) -> Callable[[Handler], Handler]:
    """The handler is given the function, and then its arguments."""

    def enter(handler: Handler) -> Handler:
        HANDLERS.update(dict.fromkeys(functions, handler))
        return handler

    return enter


def is_on_device(tensor: Tensor) -> bool:
    with DisableTorchFunctionSubclass():
        return places.is_on_device(tensor)


# ---- What a tensor says of itself ----

QUESTIONS = {
    Tensor.device.__get__: DEVICE,
    Tensor.is_cuda.__get__: True,
    Tensor.is_cpu.__get__: False,
    Tensor.get_device: 0,
    torch.get_device: 0,
    Tensor.is_shared: True,
}
for _function, _answer in QUESTIONS.items():
    HANDLERS[_function] = (
        lambda ask, tensor, answer=_answer: answer
        if is_on_device(tensor) or fakes.is_on_device(tensor)
        else ask(tensor)
    )


@handles(torch.device)
def name_device(make: Handler, *arguments: Any, **options: Any) -> Any:
    """A bare index names a device of the accelerator's, and the CPU build knows none."""
    return (
        make("cuda", *arguments) if len(arguments) == 1 and type(arguments[0]) is int else make(*arguments, **options)
    )


@handles(Tensor.data_ptr)
def data_ptr(ask: Handler, tensor: Tensor) -> Any:
    with DisableTorchFunctionSubclass():
        places.expose(tensor)
    return ask(tensor)


@handles(Tensor.numpy, Tensor.__array__)
def numpy(convert: Handler, tensor: Tensor, *arguments: Any, **options: Any) -> Any:
    __tracebackhide__ = True
    if is_on_device(tensor):
        if not options.get("force"):
            raise TypeError(
                "can't convert cuda:0 device type tensor to numpy. "
                "Use Tensor.cpu() to copy the tensor to host memory first."
            )
        tensor = move(tensor.detach(), False)
    return convert(tensor, *arguments, **options)


@handles(Tensor.tolist, Tensor.__format__, Tensor.__reduce_ex__)
def read_directly(read: Handler, tensor: Tensor, *arguments: Any) -> Any:
    if is_on_device(tensor):
        streams.note_wait("the host reads a tensor on the device")
    places.wait_for_kernels([tensor])
    if read is Tensor.__format__ and tensor.dim() and arguments == ("",):
        return describe(Tensor.__repr__, tensor)
    return read(tensor, *arguments)


@handles(Tensor.__repr__)
def describe(show: Handler, tensor: Tensor, **options: Any) -> str:
    places.wait_for_kernels([tensor])
    text: str = show(tensor, **options)
    if not is_on_device(tensor):
        return text
    return re.sub(
        r"(,\s+(size|dtype|grad_fn|requires_grad)=.*)?\)$", r", device='cuda:0'\g<0>", text, count=1, flags=re.S
    )


@handles(Tensor.grad.__get__)
def grad(ask: Handler, tensor: Tensor) -> Any:
    """PyTorch makes some gradients from nothing, as zeros, and so in no particular place."""
    gradient = ask(tensor)
    return places.mark(gradient) if gradient is not None and is_on_device(tensor) else gradient


@handles(Tensor.grad.__set__)
def set_grad(assign: Handler, tensor: Tensor, gradient: Any) -> None:
    __tracebackhide__ = True
    if isinstance(gradient, Tensor) and is_on_device(gradient) != is_on_device(tensor) and not tensor.is_meta:
        given, wanted = ("cuda", "cpu") if is_on_device(gradient) else ("cpu", "cuda")
        raise RuntimeError(
            f"attempting to assign a gradient with device type '{given}' to a tensor with device type '{wanted}'"
        )
    assign(tensor, gradient)


@handles(Tensor.__deepcopy__)
def deep_copy(copy: Handler, tensor: Tensor, memo: Any) -> Any:
    places.wait_for_kernels([tensor])
    with operators.calling(None, watch=is_on_device(tensor)):
        return copy(tensor, memo)


@handles(Tensor.share_memory_)
def share_memory(share: Handler, tensor: Tensor) -> Tensor:
    return tensor if is_on_device(tensor) else share(tensor)


@handles(Tensor.is_pinned)
def is_pinned(_: Handler, tensor: Tensor, device: Any = None) -> bool:
    residence = places.residence_of(tensor)
    return residence is not None and residence.is_pinned


@handles(Tensor.pin_memory)
def pin_memory(_: Handler, tensor: Tensor, device: Any = None) -> Tensor:
    if is_on_device(tensor):
        raise RuntimeError("cannot pin a cuda tensor: only dense CPU tensors can be pinned")
    return tensor if is_pinned(_, tensor) else places.mark(tensor.clone(), is_pinned=True)


@handles(Tensor.record_stream)
def record_stream(_: Handler, tensor: Tensor, stream: Any) -> None:
    """Freeing a storage that kernels can reach waits for all streams anyway."""


# ---- Moving ----

_to = torch.ops.aten.to


def copy_to(tensor: Tensor, to_device: bool) -> Tensor:
    unguarded = DisableTorchFunctionSubclass() if torch.nn.parameter.is_lazy(tensor) else contextlib.nullcontext()
    with operators.calling(to_device, is_place_given=True), unguarded:
        if torch._C._dispatch_keys(tensor).has(torch._C.DispatchKey.Python):  # it must move the tensors inside it
            return torch.ops.aten._to_copy.default(tensor, device=HOST)
        return tensor.clone()


class Move(torch.autograd.Function):
    """A copy to the other place, whose gradient comes back."""

    @staticmethod
    def forward(context: Any, tensor: Tensor, to_device: bool) -> Tensor:
        context.to_device = to_device
        return copy_to(tensor, to_device)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None]:
        with DisableTorchFunction():
            return move(gradient, not context.to_device), None


def move(tensor: Tensor, to_device: bool) -> Tensor:
    if tensor.requires_grad and torch.is_grad_enabled():
        return Move.apply(tensor, to_device)
    return copy_to(tensor, to_device)


def place(tensor: Tensor, to_device: bool, convert: Callable[[Tensor], Tensor]) -> Tensor:
    """Converts the tensor where it is, and then moves it if it is to be elsewhere."""
    was_on_device = is_on_device(tensor)
    with operators.calling(was_on_device, watch=was_on_device):
        result = convert(tensor)
    return result if was_on_device == to_device or result.is_meta else move(result, to_device)


@handles(Tensor.to, _to, _to.device, _to.dtype_layout, _to.other)
def to(convert: Handler, tensor: Tensor, *arguments: Any, **options: Any) -> Tensor:
    where = options.get("device", options.get("other", options.get("tensor")))
    if arguments and not isinstance(arguments[0], torch.dtype):
        where = arguments[0]
    if isinstance(where, Tensor):
        to_device = is_on_device(where)
    elif where is None:
        to_device = is_on_device(tensor)
    elif to_device := places.is_cuda(where):
        here = places.ALIAS if fakes.is_on_device(tensor) else HOST
        arguments, options = (
            (arguments, {**options, "device": here}) if "device" in options else ((here, *arguments[1:]), options)
        )
    return place(tensor, to_device, lambda each: convert(each, *arguments, **options))


@handles(torch.ops.prims.device_put.default)
def device_put(_: Handler, tensor: Tensor, device: Any, non_blocking: bool = False) -> Tensor:
    return to(Tensor.to, tensor, device, copy=True)


@handles(Tensor.cuda)
def cuda(_: Handler, tensor: Tensor, device: Any = None, non_blocking: bool = False, **options: Any) -> Tensor:
    if device is not None and not places.is_cuda(device):
        raise RuntimeError(f"Invalid device, must be cuda device: {device}")
    return place(tensor, True, lambda each: each.cpu(**options))


@handles(Tensor.cpu)
def cpu(convert: Handler, tensor: Tensor, **options: Any) -> Tensor:
    return place(tensor, False, lambda each: convert(each, **options))


@handles(Tensor.type_as)
def type_as(convert: Handler, tensor: Tensor, other: Tensor) -> Tensor:
    return place(tensor, is_on_device(other), lambda each: convert(each, other))


@handles(Tensor.type)
def legacy_type(convert: Handler, tensor: Tensor, dtype: Any = None, *arguments: Any, **options: Any) -> Any:
    if dtype is None:
        name = convert(tensor)
        return name.replace("torch.", "torch.cuda.", 1) if is_on_device(tensor) else name
    to_device = is_on_device(tensor)
    if not isinstance(dtype, torch.dtype):
        name = dtype if isinstance(dtype, str) else f"{dtype.__module__}.{dtype.__name__}"
        to_device, dtype = bool(CUDA_TYPE.fullmatch(name)), name.replace(".cuda.", ".")
    return place(tensor, to_device, lambda each: convert(each, dtype, *arguments, **options))


def as_tensor(convert: Handler, data: Any, *arguments: Any, device: Any = None, **options: Any) -> Tensor:
    """These share the memory of their argument where they can, which a move must not."""
    if device is None:
        device = DEVICE if isinstance(data, Tensor) and is_on_device(data) else _device.CURRENT_DEVICE
    to_device = places.is_cuda(device)
    converted = functools.partial(convert, device=HOST if to_device else device, **options)
    if isinstance(data, Tensor):
        return place(data, to_device, lambda each: converted(each, *arguments))
    result = converted(data, *arguments)
    return move(result.detach(), True).requires_grad_(result.requires_grad) if to_device else result


# ---- All other calls ----


@handles(Tensor.backward, torch.autograd.backward, torch.autograd.grad)
def follow_operators(function: Handler, /, *arguments: Any, **options: Any) -> Any:
    """For a call that runs many operators, each in its own place."""
    __tracebackhide__ = True
    with operators.calling(None):
        return function(*arguments, **options)


@handles(torch.nn.functional.scaled_dot_product_attention)
def attention(function: Handler, *arguments: Any, **options: Any) -> Any:
    """A program may have chosen a back end that only a GPU has. All of them compute the same."""
    __tracebackhide__ = True
    if torch.backends.cuda.math_sdp_enabled():
        return run(function, arguments, options)
    with sdpa_kernel([SDPBackend.FLASH_ATTENTION, SDPBackend.MATH]):
        return run(function, arguments, options)


@handles(*(getattr(torch.fft, name) for name in torch.fft.__all__ if name.rstrip("2n").endswith("fft")))
def fourier_transform(function: Handler, input: Tensor, *arguments: Any, **options: Any) -> Any:
    """Only a GPU transforms f16."""
    __tracebackhide__ = True
    if not is_on_device(input) or input.dtype not in (torch.half, torch.chalf):
        return run(function, (input, *arguments), options)
    with seeing_the_device():
        result = function(input.cfloat() if input.is_complex() else input.float(), *arguments, **options)
        return result.chalf() if result.is_complex() else result.half()


@handles(torch.nn.functional.one_hot)
def one_hot(function: Handler, tensor: Tensor, num_classes: int = -1) -> Any:
    """The CPU's form reads the indices on the host to check them, which a capture forbids."""
    __tracebackhide__ = True
    if streams.current_capture() and is_on_device(tensor) and num_classes >= 0:
        with seeing_the_device():
            return (tensor.unsqueeze(-1) == torch.arange(num_classes, device=DEVICE)).long()
    return run(function, (tensor, num_classes), {})


def watching(call: Handler) -> Handler:
    """For a function that does not pass through the outer mode."""

    def call_watched(*arguments: Any, **options: Any) -> Any:
        with DisableTorchFunction():
            return run(call, arguments, options)

    return call_watched


def watching_script(call: Handler) -> Handler:
    """TorchScript does not pass through the outer mode."""

    def call_script(*arguments: Any, **options: Any) -> Any:
        with DisableTorchFunction(), torch.jit.optimized_execution(False):
            return run(lambda *given: call(*arguments, **options), (*arguments, *options.values()), {})

    return call_script


@functools.cache
def count_real_gpus() -> None:
    """In a build for CUDA, the first backward pass asks NVIDIA's runtime for this, once and for all. That fails on
    gpulink's driver, which is of no consequence here, so neither may complain."""
    if count := getattr(torch._C, "_cuda_getDeviceCount", None):
        with warnings.catch_warnings(), open(os.devnull, "wb") as nowhere, os.fdopen(os.dup(2), "wb") as errors:
            warnings.simplefilter("ignore")
            os.dup2(nowhere.fileno(), 2)
            try:
                count()
            finally:
                os.dup2(errors.fileno(), 2)


class Engine:
    """Runs a backward pass within both modes, since it calls the program's own functions and hooks."""

    def __init__(self, engine: Any) -> None:
        self.engine = engine

    def __getattr__(self, name: str) -> Any:
        return getattr(self.engine, name)

    def run_backward(self, *arguments: Any, **options: Any) -> Any:
        __tracebackhide__ = True
        count_real_gpus()
        with seeing_the_device(), operators.calling(None, watch=not fakes.is_tracing(arguments)):
            return self.engine.run_backward(*arguments, **options)


def autocast_kernel(function: Handler) -> Handler | None:
    operator = getattr(function, "default", function)
    return registered.find(operator, "AutocastCUDA") if isinstance(operator, torch._ops.OpOverload) else None


def run(function: Handler, arguments: Any, options: dict[str, Any]) -> Any:
    __tracebackhide__ = True
    device = options.get("device")
    if device is None and _device.CURRENT_DEVICE and function in _device._device_constructors():
        device = _device.CURRENT_DEVICE
    with DisableTorchFunctionSubclass():
        is_fed_by_device = any(map(places.is_on_device, places.tensors_in([arguments, list(options.values())])))
    on_device = is_fed_by_device if device is None else places.is_cuda(device)
    generators.check(options.get("generator"), on_device)
    if on_device and device is not None:
        options = {**options, "device": HOST}
    if options.get("pin_memory"):
        return places.mark(run(function, arguments, {**options, "pin_memory": False}), is_pinned=not on_device)
    if not on_device and not is_fed_by_device and not operators.call.is_watched:
        return function(*arguments, **options)
    with operators.calling(on_device, is_place_given=device is not None):
        if on_device and torch.is_autocast_enabled("cuda"):
            if kernel := autocast_kernel(function):
                return registered.call_as_program(kernel, arguments, options)
            arguments, options = precision.autocast(function, arguments, options, places.is_on_device)
        with torch._C._ExcludeDispatchKeyGuard(HOST_AUTOCAST if on_device else NO_KEYS):
            result = function(*arguments, **options)
    return places.mark(result) if on_device and device is not None and isinstance(result, Tensor) else result


class CallMode(TorchFunctionMode):
    def __torch_function__(self, function: Handler, types: Any, arguments: Any = (), options: Any = None) -> Any:
        __tracebackhide__ = True
        options = options or {}
        if function in PLAIN:
            return function(*arguments, **options)
        if (
            function not in QUESTIONS
            and function is not torch.device
            and fakes.is_tracing([arguments, list(options.values())])
        ):
            return fakes.trace(function, arguments, options)
        if handler := HANDLERS.get(function):
            return handler(function, *arguments, **options)
        if isinstance(function, torch._ops.HigherOrderOperator):
            return follow_operators(function, *arguments, **options)
        return run(function, arguments, options)


def legacy_class(host_class: Any) -> type:
    """torch.cuda.FloatTensor for torch.FloatTensor, and so on."""

    class Legacy(type):
        def __call__(cls, *arguments: Any) -> Tensor:
            return host_class(*precision.convert(arguments, Tensor.cpu)).cuda()

        def __instancecheck__(cls, instance: object) -> bool:
            return isinstance(instance, host_class) and instance.is_cuda

    return Legacy(host_class.__name__, (), {"__module__": "torch.cuda", "dtype": host_class.dtype, "is_cuda": True})


def set_default_tensor_type(kind: Any) -> None:
    name = kind if isinstance(kind, str) else f"{kind.__module__}.{kind.__name__}"
    torch._C._set_default_tensor_type(getattr(torch, name.rpartition(".")[2]))
    torch.set_default_device(DEVICE if CUDA_TYPE.fullmatch(name) else None)


def install() -> None:
    torch.set_default_tensor_type = set_default_tensor_type
    torch._C._nested.nested_tensor = watching(torch._C._nested.nested_tensor)
    for kind in "BFloat16", "Bool", "Byte", "Char", "Double", "Float", "Half", "Int", "Long", "Short":
        setattr(torch.cuda, f"{kind}Tensor", legacy_class(getattr(torch, f"{kind}Tensor")))
    for script in torch._C.ScriptFunction, torch._C.ScriptMethod:
        script.__call__ = watching_script(script.__call__)
    push_hooks = torch._C._autograd._push_saved_tensors_default_hooks
    torch._C._autograd._push_saved_tensors_default_hooks = lambda *hooks: push_hooks(*map(seeing_the_device(), hooks))
    torch.autograd.Variable._execution_engine = Engine(torch.autograd.Variable._execution_engine)
