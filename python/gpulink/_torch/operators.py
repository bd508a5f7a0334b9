"""The inner mode, which sees each operator of a call on the device, or of a backward pass.

An operator runs on the device if one of its tensors is there. One that has no tensors runs where the call does
or, in a backward pass, where the operator before it did."""

import contextlib
import functools
import math
import threading
from collections.abc import Iterator
from typing import Any, NamedTuple

import torch
from torch._C import DisableTorchFunction, DispatchKey, DispatchKeySet
from torch.utils._python_dispatch import TorchDispatchMode

from .. import _cupti
from . import flash_attention, generators, graphs, places, precision, registered, streams

# These take tensors of both places on a GPU too.
MIXING = frozenset(
    """copy_ _foreach_copy_ set_ is_same_size resize_as_ _ctc_loss _pack_padded_sequence is_set_to
    _has_same_storage_numel _has_compatible_shallow_copy_type _new_zeros_with_same_feature_meta""".split()  # noqa: SIM905
)
# These take their indices, the second argument, from the host too.
INDEXING = frozenset(["index", "index_put", "index_put_", "_index_put_impl_", "_unsafe_index"])
CPU_KEYS = DispatchKeySet(DispatchKey.CPU)


class Call(threading.local):
    """What the outer mode knows of the call that this thread is in."""

    on_device: bool | None = None  # None in a backward pass, where each operator follows its tensors
    is_place_given = False  # by a `device` argument, which then holds for every result
    is_watched = False  # the inner mode has been entered
    last_on_device = False  # of the operator before this one


call = Call()


class Traits(NamedTuple):
    name: str
    is_builtin: bool
    is_composite: bool  # it is made of others, and has no kernel of its own
    is_random: bool
    may_need_host: bool
    computes: bool  # on a GPU it would launch a kernel, and not only allocate or describe a tensor
    may_widen: bool
    is_widened: bool


@functools.cache
def traits_of(operator: Any) -> Traits:
    name, schema = operator.overloadpacket.__name__, operator._schema
    has_out = any(argument.is_out for argument in schema.arguments)
    may_widen = not has_out and not operator.is_view and (name.endswith("_") or not schema.is_mutable)
    is_widened = name.rstrip("_") in precision.WIDENED or "_backward" in name
    is_builtin = operator.namespace in ("aten", "prim", "prims", "profiler")
    is_random = torch.Tag.nondeterministic_seeded in operator.tags
    describes = operator.is_view or torch.Tag.inplace_view in operator.tags or operator.namespace == "profiler"
    has_kernel = functools.partial(torch._C._dispatch_has_kernel_for_dispatch_key, operator.name())
    is_composite = (
        torch._C._dispatch_has_kernel(operator.name())
        and has_kernel("CompositeImplicitAutograd")
        and not has_kernel("CPU")
    )
    may_need_host = not {torch.Tag.data_dependent_output, torch.Tag.dynamic_output_shape}.isdisjoint(operator.tags)
    computes = not describes and "empty" not in name
    return Traits(name, is_builtin, is_composite, is_random, may_need_host, computes, may_widen, is_widened)


def needs_host(traits: Traits, arguments: Any, options: Any) -> bool:
    """Whether the host must read a value on the device to know the operator's result, or its shape."""
    if traits.name == "index":
        return any(index.dtype in (torch.bool, torch.uint8) for index in places.tensors_in(arguments[1]))
    return traits.may_need_host and options.get("output_size") is None


@contextlib.contextmanager
def calling(on_device: bool | None, is_place_given: bool = False, *, watch: bool = True) -> Iterator[None]:
    outer = call.on_device, call.is_place_given, call.is_watched
    must_enter = watch and not call.is_watched
    call.on_device, call.is_place_given, call.is_watched = on_device, is_place_given, watch or call.is_watched
    try:
        with OperatorMode() if must_enter else contextlib.nullcontext():
            yield
    finally:
        call.on_device, call.is_place_given, call.is_watched = outer


def refuse_host_tensors(name: str, arguments: Any, tensors: list[torch.Tensor]) -> None:
    """A tensor of no dimensions on the host counts as a number."""
    __tracebackhide__ = True
    if name in INDEXING:
        if not places.is_on_device(arguments[0]) and any(map(places.is_on_device, places.tensors_in(arguments[1]))):
            raise RuntimeError("indices should be either on cpu or on the same device as the indexed tensor (cpu)")
        tensors = list(places.tensors_in([arguments[0], *arguments[2:]]))
    if any(tensor.dim() and tensor.is_cpu and not places.is_on_device(tensor) for tensor in tensors):
        raise RuntimeError(
            "Expected all tensors to be on the same device, but found at least two devices, cuda:0 and cpu! "
            f"(in the operator {name})"
        )


def allow_growth(name: str, arguments: Any, options: Any) -> None:
    """A tensor grows by being resized, or by being given empty for a result."""
    growing = [tensor for tensor in places.tensors_in(options.values()) if not tensor.numel()]
    if name in ("resize_", "resize_as_"):
        count = math.prod(arguments[1]) if name == "resize_" else arguments[1].numel()
        growing += [arguments[0]] if count > arguments[0].numel() else []
    for tensor in growing:
        if residence := places.residence_of(tensor):
            residence.allow_resizing()


def run_builtin(operator: Any, traits: Traits, arguments: Any, options: Any) -> Any:
    __tracebackhide__ = True
    if kernel := flash_attention.KERNELS.get(operator.name()):
        return kernel(*arguments, **options)
    tensors = list(places.tensors_in([arguments, list(options.values())]))
    form = operator._overloadname if traits.name in precision.PRODUCTS else ""
    if form.startswith("dtype") or (form == "out" and precision.narrow_type(tensors)):
        return precision.run_product_widened(operator, arguments, options)
    # A backward operator takes the gradient first, and may take statistics in f32 after it.
    deciding = tensors[:1] if "_backward" in traits.name else tensors
    narrow = precision.narrow_type(deciding) if traits.may_widen and options.get("dtype") is None else None
    if narrow and traits.is_widened:
        return precision.run_widened(operator, traits.name, narrow, arguments, options)
    try:
        return operator(*arguments, **options)
    except RuntimeError as error:
        if narrow and "not implemented for" in str(error):
            return precision.run_widened(operator, traits.name, narrow, arguments, options)
        if "can't allocate memory" in str(error):
            raise torch.OutOfMemoryError(f"CUDA out of memory. {error}") from None
        if isinstance(error, NotImplementedError):
            why = f"gpulink runs PyTorch's own operators on its CPU kernels, and {operator} has none for this case"
            raise NotImplementedError(f"{why}: {error}") from None
        raise


def run_kernel(kernel: registered.Kernel, arguments: Any, options: Any) -> Any:
    __tracebackhide__ = True
    was_watched, call.is_watched = call.is_watched, False  # PyTorch leaves a mode while its handler runs
    try:
        return registered.call_as_program(kernel, arguments, options)
    finally:
        call.is_watched = was_watched


def compute(operator: Any, traits: Traits, arguments: Any, options: Any) -> Any:
    """Runs PyTorch's kernel for the CPU, or an extension's: one for CUDA in C++ would need NVIDIA's runtime."""
    __tracebackhide__ = True
    is_timed = _cupti.is_recording and traits.computes and not streams.current_capture()
    with (
        _cupti.timing_operator(operator.name(), streams.current.stream.cuda_stream)
        if is_timed
        else contextlib.nullcontext()
    ):
        if not traits.is_builtin:
            return operator.redispatch(CPU_KEYS, *arguments, **options)
        if not traits.is_random:
            return run_builtin(operator, traits, arguments, options)
        with generators.drawing_from(generators.among([*arguments, *options.values()])):
            return run_builtin(operator, traits, arguments, options)


def run_on_device(operator: Any, traits: Traits, arguments: Any, options: Any) -> Any:
    __tracebackhide__ = True
    if needs_host(traits, arguments, options):
        streams.note_wait(f"{operator} makes the host wait for a value on the device")
    if not (capture := streams.current_capture()):
        return compute(operator, traits, arguments, options)
    if traits.computes:
        return graphs.capture_operator(
            capture, operator, functools.partial(compute, operator, traits), arguments, options
        )
    result = compute(operator, traits, arguments, options)
    # No kernel fills it during the capture, and yet later operators may take it for indices.
    return result.zero_() if "empty" in traits.name else result


def programs_kernel(operator: Any, traits: Traits) -> registered.Kernel | None:
    if kernel := registered.find(operator, "CUDA"):
        return kernel
    is_in_python = not traits.is_builtin and registered.is_written_in_python(operator)
    return functools.partial(operator.redispatch, CPU_KEYS) if is_in_python else None


def with_true_device(options: Any, on_device: bool | None) -> Any:
    device = options.get("device")
    return {**options, "device": places.DEVICE} if device == places.ALIAS or (on_device and device) else options


def run_in_subclass(operator: Any, types: Any, arguments: Any, options: Any) -> Any:
    """A subclass that takes over PyTorch's operators is the program's own code too."""
    __tracebackhide__ = True
    result, options = NotImplemented, with_true_device(options, call.on_device and options.get("device") == places.HOST)
    for kind in types:
        if result is NotImplemented:
            result = run_kernel(kind.__torch_dispatch__, (operator, types, arguments, options), {})
    return result


def run(operator: Any, arguments: Any, options: Any) -> Any:
    __tracebackhide__ = True
    traits = traits_of(operator)
    tensors = list(places.tensors_in([arguments, list(options.values())]))
    is_plain = traits.is_composite and all(
        tensor.layout == torch.strided and not tensor.is_nested for tensor in tensors
    )
    if is_plain and not registered.find(operator, "CUDA"):
        with OperatorMode():  # autograd takes such an operator apart, but does not run in inference mode
            return operator._op_dk(DispatchKey.CompositeImplicitAutograd, *arguments, **options)
    is_fed_by_device = any(map(places.is_on_device, tensors))
    follows_call = call.is_place_given or not tensors or traits.name == "lift_fresh"
    on_device = call.on_device if follows_call else is_fed_by_device
    call.last_on_device = on_device = call.last_on_device if on_device is None else on_device
    if is_fed_by_device:
        places.wait_for_kernels(tensors)
        allow_growth(traits.name, arguments, options)
    if not on_device:
        if is_fed_by_device and traits.computes:
            streams.note_wait("a tensor is copied to the host")
        return operator(*arguments, **options)
    if not follows_call and call.on_device and traits.is_builtin and traits.name not in MIXING:
        refuse_host_tensors(traits.name, arguments, tensors)

    if kernel := programs_kernel(operator, traits) if is_fed_by_device or not tensors else None:
        result = run_kernel(kernel, arguments, with_true_device(options, on_device))
        if not traits.is_builtin:
            return result
    else:
        result = run_on_device(operator, traits, arguments, options)

    # A host tensor that was written to stays there. In a backward pass it is one that PyTorch has just made.
    is_new = call.on_device is None or traits.name == "lift_fresh"
    old = () if is_new else [id(places.storage_of(tensor)) for tensor in tensors]
    results = [result[0]] if traits.name == "_pack_padded_sequence" else [result]  # its batch sizes are the host's
    for tensor in places.tensors_in(results):
        if id(storage := places.storage_of(tensor)) not in old:
            places.mark_storage(storage)
    return result


class OperatorMode(TorchDispatchMode):
    supports_higher_order_operators = True

    @classmethod
    def ignore_compile_internals(cls) -> bool:
        """A compiled function may be called in a backward pass."""
        return True

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        """Saves importing it."""
        return False

    def __torch_dispatch__(self, operator: Any, types: Any, arguments: Any = (), options: Any = None) -> Any:
        __tracebackhide__ = True
        if not isinstance(operator, torch._ops.OpOverload):
            # It takes functions, as flex_attention does, and its kernel is Python that calls them.
            kernel = functools.partial(operator.dispatch, DispatchKey.CompositeExplicitAutograd)
            return run_kernel(kernel, arguments, options or {})
        with DisableTorchFunction():
            if types := tuple(kind for kind in types if kind.__torch_dispatch__ is not torch.Tensor.__torch_dispatch__):
                return run_in_subclass(operator, types, arguments, options or {})
            return run(operator, arguments, options or {})
