"""Loading code on a device, and running it."""

import contextlib
import ctypes
import struct
import sys
import weakref
from collections.abc import Iterator, Sequence
from ctypes import byref, c_size_t, c_void_p
from dataclasses import dataclass
from typing import Any, TypeVar

from . import _native
from ._dlpack import Span, span_of
from ._native import c_string, library, text
from .errors import logged
from .linking import Input, KernelInfo, Option, kernel_info, link_options, native_inputs, native_options

MEMORY_DEVICE = 0
LAUNCH_COOPERATIVE = 1
ALIGNMENT = 256

Shape = int | Sequence[int]
HostArray = TypeVar("HostArray")


@dataclass(frozen=True)
class DeviceInfo:
    kind: str  # "cpu", "hip" or "cuda"
    name: str
    target: str
    memory_bytes: int
    processors: int
    max_threads: int
    max_shared_bytes: int


class Device:
    """ "cpu", "hip", "cuda" or "cuda:1". Without a name: GPULINK_DEVICE, or else a GPU if there is one."""

    def __init__(self, name: str | None = None, **options: Option) -> None:
        self._handle = c_void_p()
        with logged() as log:
            chosen = None if name is None else c_string(name)
            log.check(library.gpulink_device_open(chosen, native_options(options), log, byref(self._handle)))
        self._free = weakref.finalize(self, library.gpulink_device_free, self._handle)
        info = library.gpulink_device_describe(self._handle)[0]
        limits = info.memory_bytes, info.processors, info.max_threads, info.max_shared_bytes
        self.info = DeviceInfo(text(info.kind), text(info.name), text(info.target), *limits)

    def __enter__(self) -> "Device":
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        """Frees the device with its modules and arrays."""
        self._free()

    def load(self, *inputs: Input, **options: Option) -> "Module":
        """Takes what `link` takes. A kernel is compiled when it is first asked for."""
        handle = c_void_p()
        with logged() as log:
            arguments = native_inputs(inputs), c_size_t(len(inputs)), link_options(options)
            log.check(library.gpulink_module_load(self._open(), *arguments, log, byref(handle)))
        return Module(self, handle)

    def allocate(self, size: int) -> "Array":
        """Bytes on the device, which hold no particular value."""
        if not 0 <= size < 2**63:
            raise ValueError(f"cannot allocate {size} bytes")
        address = c_void_p()
        with logged() as log:
            log.check(
                library.gpulink_memory_allocate(self._open(), MEMORY_DEVICE, c_size_t(size or 1), log, byref(address))
            )
        array = Array(self, address.value or 0, size)
        self._free_with(array, library.gpulink_memory_free, self._handle, address, None)
        return array

    def upload(self, source: object) -> "Array":
        """A copy on the device of a NumPy array, or of anything with DLPack or the buffer protocol."""
        array = self.allocate(span_of(source).size)
        array.write(source)
        return array

    def _open(self) -> c_void_p:
        if not self._free.alive:
            raise ValueError("the device has been closed")
        return self._handle

    def _free_with(self, owner: object, free: Any, *arguments: object) -> None:
        weakref.finalize(owner, lambda: self._free.alive and free(*arguments))

    def _copy(self, destination: int, source: int, size: int) -> None:
        with logged() as log:
            places = c_void_p(destination), c_void_p(source)
            log.check(library.gpulink_memory_copy(self._open(), None, *places, c_size_t(size), log))
            log.check(library.gpulink_device_wait(self._handle, log))


class Array:
    """Bytes on a device, which stay there between launches."""

    def __init__(self, device: Device, address: int, size: int, owner: object = None) -> None:
        self.device, self.address, self.size, self._owner = device, address, size, owner

    def write(self, source: object) -> None:
        span = self._matching(source)
        self.device._copy(self.address, span.address, self.size)

    def read(self, into: HostArray) -> HostArray:
        span = self._matching(into)
        if not span.is_writable:
            raise ValueError("the array is read-only")
        self.device._copy(span.address, self.address, self.size)
        return into

    def __bytes__(self) -> bytes:
        return bytes(self.read(bytearray(self.size)))

    def _matching(self, other: object) -> Span:
        span = span_of(other)
        if span.size != self.size:
            raise ValueError(f"the array has {span.size} bytes, and the device's has {self.size}")
        return span


class Module:
    def __init__(self, device: Device, handle: c_void_p) -> None:
        self.device, self._handle = device, handle
        self.kernel_names: list[str] = []
        device._free_with(self, library.gpulink_module_free, handle)
        while name := library.gpulink_module_kernel_name(handle, c_size_t(len(self.kernel_names))):
            self.kernel_names.append(text(name))

    def kernel(self, name: str) -> "Kernel":
        handle = c_void_p()
        self.device._open()
        with logged() as log:
            log.check(library.gpulink_module_kernel(self._handle, c_string(name), log, byref(handle)))
        return Kernel(self, handle)

    def variable(self, name: str) -> Array:
        address, size = c_void_p(), c_size_t()
        self.device._open()
        with logged() as log:
            log.check(library.gpulink_module_variable(self._handle, c_string(name), log, byref(address), byref(size)))
        return Array(self.device, address.value or 0, size.value, owner=self)


def dimensions(shape: Shape) -> "ctypes.Array[ctypes.c_uint32]":
    sizes = list(shape) if isinstance(shape, Sequence) else [shape]
    if not 1 <= len(sizes) <= 3 or not all(0 < size < 2**32 for size in sizes):
        raise ValueError(f"{shape} is not one to three sizes from 1 to 2**32 - 1")
    return (ctypes.c_uint32 * 3)(*sizes, *[1] * (3 - len(sizes)))


def value_bytes(value: object, size: int) -> bytes | None:
    """None for an array. Python's numbers take the size of the parameter, and all else must have it."""
    if isinstance(value, Array):
        return value.address.to_bytes(8, "little")
    if type(value) is float:
        formats = {2: "e", 4: "f", 8: "d"}
        return struct.pack(formats.get(size, "d"), value)
    if value is None or isinstance(value, int):
        return (value or 0).to_bytes(size, "little", signed=(value or 0) < 0)
    if isinstance(value, (bytes, ctypes._SimpleCData, ctypes.Structure, ctypes.Union)):
        return bytes(value)
    is_numpy_scalar = any(kind.__name__ == "generic" and kind.__module__ == "numpy" for kind in type(value).__mro__)
    return value.tobytes() if is_numpy_scalar else None  # type: ignore[attr-defined]


@contextlib.contextmanager
def lent(device: Device, spans: Sequence[Span]) -> Iterator[list[int]]:
    """Copies the host's arrays to the device, and back unless the launch fails. Gives the address of each there.

    Arrays that overlap share one copy, and each keeps its alignment, so the kernel sees what it would in place."""
    groups: list[list[Span]] = []
    end = 0
    for span in sorted((span for span in spans if span.is_on_host and span.size), key=lambda span: span.address):
        if span.address >= end:
            groups.append([])
        groups[-1].append(span)
        end = max(end, span.address + span.size)
    copies, moved = [], {}
    for group in groups:
        start = group[0].address
        padding = start % ALIGNMENT if len({span.address for span in group}) > 1 else 0
        size = max(span.address + span.size for span in group) - start
        copies.append(device.allocate(padding + size))
        device._copy(copies[-1].address + padding, start, size)
        moved.update({span.address: copies[-1].address + padding + span.address - start for span in group})
    yield [moved.get(span.address, 0) if span.is_on_host else span.address for span in spans]
    for span in spans:
        if span.is_on_host and span.is_writable and span.size:
            device._copy(span.address, moved[span.address], span.size)


class Kernel:
    def __init__(self, module: Module, handle: c_void_p) -> None:
        self.module, self._handle = module, handle
        info = library.gpulink_kernel_describe(handle)[0]
        self.info: KernelInfo = kernel_info(info)
        self._parameter_bytes: int = info.parameter_bytes

    def __call__(
        self,
        *arguments: object,
        grid: Shape = 1,
        block: Shape = 1,
        cluster: Shape | None = None,
        shared_bytes: int = 0,
        cooperative: bool = False,
    ) -> None:
        """Runs the kernel and waits for it. After a KernelFault the CPU device can be used again."""
        __tracebackhide__ = True
        device = self.module.device
        if not 0 <= shared_bytes < 2**32:
            raise ValueError(f"a block cannot have {shared_bytes} bytes of shared memory")
        launch = _native.Launch(dimensions(grid), dimensions(block), shared_bytes=shared_bytes)
        launch.flags = LAUNCH_COOPERATIVE if cooperative else 0
        if cluster is not None:
            launch.cluster = dimensions(cluster)
        packed, arrays = self._pack(arguments)
        with lent(device, list(arrays.values())) as addresses, logged() as log:
            for offset, address in zip(arrays, addresses, strict=True):
                struct.pack_into("Q", packed, offset, address)
            launch.packed, launch.packed_size = bytes(packed), len(packed)
            handle = device._open()
            status = library.gpulink_kernel_launch(self._handle, byref(launch), log)
            if status := status or library.gpulink_device_wait(handle, log):
                library.gpulink_device_recover(handle, None)
            log.check(status)

    def _pack(self, arguments: Sequence[object]) -> tuple[bytearray, dict[int, Span]]:
        """The parameter buffer, and by their offsets the arrays whose addresses it still lacks."""
        name, parameters = self.info.name, self.info.parameters
        if len(arguments) != len(parameters):
            raise TypeError(f"{name} takes {len(parameters)} arguments, not {len(arguments)}")
        packed, arrays = bytearray(self._parameter_bytes), {}
        for number, (argument, (offset, size)) in enumerate(zip(arguments, parameters, strict=True), 1):
            try:
                if isinstance(argument, Array) and argument.device is not self.module.device:
                    raise ValueError("the array is on another device")
                value = value_bytes(argument, size)
                if value is None:
                    arrays[offset], value = self._reachable(span_of(argument)), bytes(8)
                if len(value) != size:
                    raise TypeError(f"it has {len(value)} bytes, and the parameter has {size}")
            except (OverflowError, TypeError, ValueError) as error:
                raise type(error)(f"argument {number} of {name}: {error}") from None
            packed[offset : offset + size] = value
        return packed, arrays

    def _reachable(self, span: Span) -> Span:
        """On the CPU device, a tensor that says "cuda" is one of those that the PyTorch adapter keeps on the host."""
        if span.is_on_host or self.module.device.info.kind != "cpu":
            return span
        if "gpulink._torch" not in sys.modules:
            raise ValueError("the array is on a GPU, and the kernel on the CPU")
        return span._replace(is_on_host=True)
