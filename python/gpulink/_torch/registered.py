"""The kernels that a program registers in Python for CUDA's dispatch keys, by torch.library.

PyTorch's dispatcher sees CPU tensors and would never take them. That matters most to a library that replaces PyTorch's
own operators with Triton kernels, whose tests would pass without running any of them. So each is noted here, and the
modes call it where a GPU's dispatcher would."""

import functools
from collections.abc import Callable
from typing import Any

import torch
from torch._C import DisableTorchFunction, DispatchKey, DispatchKeySet

from . import places
from .mode_stack import seeing_the_device

Kernel = Callable[..., Any]

KEYS = "CUDA", "AutogradCUDA", "AutocastCUDA"

_kernels: dict[str, Kernel] = {}  # by their names in torch.library._impls, which lose them when a library ends


@functools.cache
def entry_name(operator_name: str, key: str) -> str:
    return f"{operator_name.replace('::', '/').removesuffix('.default')}/{key}"


def find(operator: Any, key: str) -> Kernel | None:
    name = entry_name(operator.name(), key)
    return _kernels[name] if name in _kernels and name in torch.library._impls else None


def is_written_in_python(operator: Any) -> bool:
    keys = "CUDA", "CPU", "CompositeExplicitAutograd"
    return any(entry_name(operator.name(), key) in torch.library._impls for key in keys)


def call_as_program(kernel: Kernel, arguments: Any, options: Any) -> Any:
    """A kernel is the program's own code, which must see the device again."""
    __tracebackhide__ = True
    with torch._C._EnableTorchFunction(), seeing_the_device():
        return kernel(*arguments, **options)


def divert_before_autograd(impl: Kernel, library: Any, name: str, kernel: Kernel) -> None:
    """For a kernel that must run earlier than the inner mode does: one that handles autograd itself, or one for an
    operator that autograd would take apart into others."""
    usual = torch.library.get_kernel(name, "AutogradCPU")

    def choose(keys: Any, *arguments: Any, **options: Any) -> Any:
        __tracebackhide__ = True
        with DisableTorchFunction():
            if not any(map(places.is_on_device, places.tensors_in([arguments, list(options.values())]))):
                return usual.call_boxed(keys, *arguments, **options)
        return call_as_program(kernel, arguments, options)

    impl(library, name.split("::")[1], choose, "AutogradCPU", with_keyset=True, allow_override=True)


def install() -> None:
    impl = torch.library.Library.impl

    @functools.wraps(impl)
    def impl_and_note(library: Any, op_name: Any, fn: Kernel, dispatch_key: str = "", **options: Any) -> None:
        impl(library, op_name, fn, dispatch_key, **options)
        key = dispatch_key or library.dispatch_key
        if key not in KEYS:
            return
        name = (op_name if isinstance(op_name, str) else op_name.name()).split("::")[-1].removesuffix(".default")
        name = f"{library.ns}::{name}"
        if options.get("with_keyset"):
            fn = functools.partial(fn, DispatchKeySet(DispatchKey.CPU))
        _kernels[entry_name(name, key)] = fn
        is_defined = torch._C._dispatch_has_kernel(name)
        is_composite = is_defined and torch._C._dispatch_has_kernel_for_dispatch_key(name, "CompositeImplicitAutograd")
        if (key == "AutogradCUDA" and is_defined) or (key == "CUDA" and is_composite):
            divert_before_autograd(impl, library, name, fn)

    torch.library.Library.impl = impl_and_note
