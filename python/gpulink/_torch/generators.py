"""Random numbers. The device's generators are CPU generators, so seeds repeat but the numbers are not a GPU's."""

import contextlib
from collections.abc import Iterator
from typing import Any

import torch

from . import places

HostGenerator = torch.Generator


class AnyGenerator(type(HostGenerator)):
    def __instancecheck__(cls, instance: object) -> bool:
        return isinstance(instance, HostGenerator) if cls is Generator else bool(super().__instancecheck__(instance))


class Generator(HostGenerator, metaclass=AnyGenerator):  # type: ignore[valid-type]
    """Takes the place of torch.Generator."""

    def __new__(cls, device: Any = "cpu") -> Any:
        return HostGenerator.__new__(DeviceGenerator) if places.is_cuda(device) else HostGenerator(device)


class DeviceGenerator(Generator):
    device = places.DEVICE

    def __init__(self, device: Any = None) -> None:
        pass


default = Generator("cuda")


@contextlib.contextmanager
def drawing_on_device() -> Iterator[None]:
    """Lends the device's state to the host's generator, since many operators take no other."""
    host_state = torch.default_generator.get_state()
    torch.default_generator.set_state(default.get_state())
    try:
        yield
    finally:
        default.set_state(torch.default_generator.get_state())
        torch.default_generator.set_state(host_state)


def check(generator: Any, on_device: bool) -> None:
    if generator is not None and isinstance(generator, DeviceGenerator) != on_device:
        expected, found = ("cuda", "cpu") if on_device else ("cpu", "cuda")
        raise RuntimeError(f"Expected a '{expected}' device type for generator but found '{found}'")


def install() -> None:
    torch.Generator = Generator
