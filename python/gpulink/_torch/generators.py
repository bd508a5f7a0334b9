"""Random numbers. As on a GPU, a generator's state is a seed and an offset, which libraries read to seed their own
kernels. PyTorch's operators draw from a CPU generator that is seeded from the two, so the numbers are not a GPU's."""

import contextlib
import dataclasses
import hashlib
import secrets
import struct
import weakref
from collections.abc import Iterable, Iterator
from typing import Any

import torch

from . import places

HostGenerator = torch.Generator
STATE_FORMAT = "<QQ"
OFFSET_STEP = 4


class AnyGenerator(type(HostGenerator)):
    def __instancecheck__(cls, instance: object) -> bool:
        return isinstance(instance, HostGenerator) if cls is Generator else bool(super().__instancecheck__(instance))


class Generator(HostGenerator, metaclass=AnyGenerator):  # type: ignore[valid-type]
    """Takes the place of torch.Generator."""

    def __new__(cls, device: Any = "cpu") -> Any:
        return HostGenerator.__new__(DeviceGenerator) if places.is_cuda(device) else HostGenerator(device)


@dataclasses.dataclass
class State:
    seed: int = 67280421310721  # PyTorch's default
    offset: int = 0


class DeviceGenerator(Generator):
    device = places.DEVICE

    def __init__(self, device: Any = None) -> None:
        self.state = State()
        _by_address[self._cdata] = self

    def __reduce__(self) -> tuple[Any, ...]:
        return with_state, (dataclasses.replace(self.state),)

    def manual_seed(self, seed: int) -> "DeviceGenerator":
        self.state.seed, self.state.offset = HostGenerator().manual_seed(seed).initial_seed(), 0
        return self

    def seed(self) -> int:
        return self.manual_seed(secrets.randbits(53)).initial_seed()

    def initial_seed(self) -> int:
        return self.state.seed

    def get_offset(self) -> int:
        return self.state.offset

    def set_offset(self, offset: int) -> "DeviceGenerator":
        if offset % OFFSET_STEP:
            raise RuntimeError("offset must be a multiple of 4")
        self.state.offset = offset
        return self

    def get_state(self) -> torch.Tensor:
        packed = bytearray(struct.pack(STATE_FORMAT, self.state.seed, self.state.offset))
        with torch._C.DisableTorchFunction(), torch._C._DisableTorchDispatch():
            return torch.frombuffer(packed, dtype=torch.uint8).clone()

    def set_state(self, new_state: torch.Tensor) -> "DeviceGenerator":
        if new_state.dtype != torch.uint8 or new_state.is_cuda:
            raise TypeError("RNG state must be a torch.ByteTensor")
        if new_state.numel() != struct.calcsize(STATE_FORMAT):
            raise RuntimeError("RNG state is wrong size")
        with torch._C.DisableTorchFunction(), torch._C._DisableTorchDispatch():
            self.state.seed, self.state.offset = struct.unpack(STATE_FORMAT, bytes(new_state.tolist()))
        return self

    def clone_state(self) -> "DeviceGenerator":
        return with_state(dataclasses.replace(self.state))

    def graphsafe_get_state(self) -> "DeviceGenerator":
        return with_state(self.state)

    def graphsafe_set_state(self, other: "DeviceGenerator") -> "DeviceGenerator":
        self.state = other.state
        return self


def with_state(state: State) -> DeviceGenerator:
    generator: DeviceGenerator = Generator("cuda")
    generator.state = state
    return generator


# An operator may be handed a generator as a new object of the base class, which shares only the address in C++.
_by_address: weakref.WeakValueDictionary[int, DeviceGenerator] = weakref.WeakValueDictionary()
default = with_state(State())


def among(arguments: Iterable[Any]) -> DeviceGenerator:
    """The generator that an operator with these arguments draws from."""
    given = (_by_address.get(each._cdata) for each in arguments if isinstance(each, HostGenerator))
    return next(given, None) or default


@contextlib.contextmanager
def drawing_from(generator: DeviceGenerator) -> Iterator[None]:
    """Seeds what a CPU kernel will draw from: the generator's own base if it is given, or else the host's default."""
    state, host_state = generator.state, torch.default_generator.get_state()
    digest = hashlib.blake2s(struct.pack(STATE_FORMAT, state.seed, state.offset), digest_size=8).digest()
    sources = generator, torch.default_generator
    for source in sources:
        HostGenerator.manual_seed(source, int.from_bytes(digest, "little"))
    unused = torch.default_generator.get_state()
    try:
        yield
    finally:
        if not all(HostGenerator.get_state(source).equal(unused) for source in sources):
            state.offset += OFFSET_STEP
        torch.default_generator.set_state(host_state)


def check(generator: Any, on_device: bool) -> None:
    if generator is not None and isinstance(generator, DeviceGenerator) != on_device:
        expected, found = ("cuda", "cpu") if on_device else ("cpu", "cuda")
        raise RuntimeError(f"Expected a '{expected}' device type for generator but found '{found}'")


def install() -> None:
    torch.Generator = Generator
