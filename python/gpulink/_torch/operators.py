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

from . import generators, places, precision

# These take tensors of both places on a GPU too.
MIXING = frozenset(
    """copy_ _foreach_copy_ set_ is_same_size resize_as_ _ctc_loss _pack_padded_sequence is_set_to
    _has_same_storage_numel _new_zeros_with_same_feature_meta""".split()  # noqa: SIM905
)
# These take their indices, the second argument, from the host too.
INDEXING = frozenset(["index", "index_put", "index_put_", "_index_put_impl_", "_unsafe_index"])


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
    is_random: bool
    may_widen: bool
    is_widened: bool


@functools.cache
def traits_of(operator: Any) -> Traits:
    name, schema = operator.overloadpacket.__name__, operator._schema
    has_out = any(argument.is_out for argument in schema.arguments)
    may_widen = not has_out and not operator.is_view and (name.endswith("_") or not schema.is_mutable)
    is_widened = name.rstrip("_") in precision.WIDENED or "_backward" in name
    is_builtin = operator.namespace in ("aten", "prim", "prims", "profiler")
    return Traits(name, is_builtin, torch.Tag.nondeterministic_seeded in operator.tags, may_widen, is_widened)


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


def run_builtin(operator: Any, traits: Traits, tensors: list[torch.Tensor], arguments: Any, options: Any) -> Any:
    __tracebackhide__ = True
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
        if isinstance(error, NotImplementedError):
            why = f"gpulink runs PyTorch's own operators on its CPU kernels, and {operator} has none for this case"
            raise NotImplementedError(f"{why}: {error}") from None
        raise


def run_custom(operator: Any, arguments: Any, options: Any) -> Any:
    """An operator of torch.library is the program's own code, which must see the device again. Its CUDA kernel is
    taken if that is written in Python; one in C++ would need NVIDIA's runtime."""
    __tracebackhide__ = True
    from .calls import MODE

    has_cuda_kernel = f"{operator.name().replace('::', '/')}/CUDA" in torch.library._impls
    keys = DispatchKeySet(DispatchKey.CUDA if has_cuda_kernel else DispatchKey.CPU)
    was_watched, call.is_watched = call.is_watched, False  # PyTorch leaves a mode while its handler runs
    try:
        with torch._C._EnableTorchFunction(), MODE:
            return operator.redispatch(keys, *arguments, **options)
    finally:
        call.is_watched = was_watched


def run(operator: Any, arguments: Any, options: Any) -> Any:
    __tracebackhide__ = True
    traits = traits_of(operator)
    tensors = list(places.tensors_in([arguments, list(options.values())]))
    is_fed_by_device = any(map(places.is_on_device, tensors))
    follows_call = call.is_place_given or not tensors or traits.name == "lift_fresh"
    on_device = call.on_device if follows_call else is_fed_by_device
    call.last_on_device = on_device = call.last_on_device if on_device is None else on_device
    if is_fed_by_device:
        places.wait_for_kernels(tensors)
        allow_growth(traits.name, arguments, options)
    if not on_device:
        return operator(*arguments, **options)
    if not follows_call and call.on_device and traits.is_builtin and traits.name not in MIXING:
        refuse_host_tensors(traits.name, arguments, tensors)

    if not traits.is_builtin:
        return run_custom(operator, arguments, options)
    with generators.drawing_on_device() if traits.is_random else contextlib.nullcontext():
        result = run_builtin(operator, traits, tensors, arguments, options)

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
    def _should_skip_dynamo(cls) -> bool:
        """Saves importing it."""
        return False

    def __torch_dispatch__(self, operator: Any, types: Any, arguments: Any = (), options: Any = None) -> Any:
        __tracebackhide__ = True
        if not isinstance(operator, torch._ops.OpOverload):
            result = operator(*arguments, **(options or {}))  # one that takes functions, such as flex_attention
            with DisableTorchFunction():
                is_fed_by_device = any(map(places.is_on_device, places.tensors_in(arguments)))
                return precision.convert(result, places.mark) if is_fed_by_device else result
        with DisableTorchFunction():
            return run(operator, arguments, options or {})
