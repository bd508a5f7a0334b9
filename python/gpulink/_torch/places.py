"""Whether a tensor is on the device. That is kept on its storage, which its views share and PyTorch keeps alive.

A kernel can reach a storage only through its address, so the driver learns of one when a program first asks for that.
It never learns of a host tensor's, and so refuses those as a GPU's driver does. At that moment the bytes also move out
of the C library's heap, into a mapping with room on both sides. A GPU's allocator forgives a small overrun, and here
it would destroy the process."""

import contextlib
import mmap
import threading
import weakref
from collections.abc import Iterable, Iterator
from ctypes import c_size_t, c_void_p
from typing import Any

import torch
from torch._C import DisableTorchFunction
from torch._C._functorch import get_unwrapped, is_functorch_wrapped_tensor

from .. import _driver
from . import usage
from .capture import captures, wait_for_device

DEVICE = torch.device("cuda", 0)
HOST = torch.device("cpu")
# What C++ is told of a tensor on the device that has no memory: a fake one, or one that wraps others.
ALIAS = torch.device("cpu", 0)
DEVICE_MAP = 2  # CU_MEMHOSTREGISTER_DEVICEMAP
MARGIN_BYTES = 256 << 10
HUGE_PAGE_BYTES = 2 << 20

CAN_SWAP = hasattr(torch.UntypedStorage, "_swap_data_ptr_")  # older releases leave the bytes where they are

_untyped_storage = torch._C.TensorBase.untyped_storage
_address_of = torch.UntypedStorage.data_ptr


class Residence:
    """The mark of a storage that kernels may reach: one on the device, or a pinned one."""

    __slots__ = ("is_pinned", "is_exposed", "has_margins", "size", "registered", "storage", "__weakref__")

    def __init__(self, storage: Any, is_pinned: bool) -> None:
        self.is_pinned = is_pinned
        self.is_exposed = self.has_margins = False
        self.size = 0
        self.registered: tuple[int, int] | None = None
        self.storage = weakref.ref(storage)
        self.count(storage.nbytes())

    def __del__(self) -> None:
        with contextlib.suppress(Exception):  # the interpreter may be half gone
            self.count(0)
            self.unregister()

    def count(self, size: int) -> None:
        if not self.is_pinned:
            usage.change(self.size, -1)
            usage.change(size, 1)
            self.size = size

    def extent(self) -> tuple[int, int] | None:
        storage = self.storage()
        return None if storage is None or not storage.nbytes() else (_address_of(storage), storage.nbytes())

    def unregister(self) -> None:
        if self.registered:
            _abandoned.append(self.registered[0])
            self.registered = None
            _registered.discard(self)
            release_abandoned()

    def add_margins(self) -> None:
        """Only PyTorch's own memory can be resized, and no other library points into that of a device tensor."""
        storage = self.storage()
        if storage is None or self.is_pinned or not (storage.nbytes() and storage.resizable() and CAN_SWAP):
            return
        mapping = mmap.mmap(-1, storage.nbytes() + 2 * MARGIN_BYTES, mmap.MAP_PRIVATE)
        with contextlib.suppress(OSError):  # a kernel without huge pages refuses advice on them
            mapping.madvise(mmap.MADV_HUGEPAGE if storage.nbytes() >= HUGE_PAGE_BYTES else mmap.MADV_NOHUGEPAGE)
        with DisableTorchFunction(), torch._C._DisableTorchDispatch():
            inside = torch.frombuffer(mapping, dtype=torch.uint8, count=storage.nbytes(), offset=MARGIN_BYTES)
            storage._swap_data_ptr_(_untyped_storage(inside).copy_(storage))
        self.has_margins = True

    def allow_resizing(self) -> None:
        storage = self.storage()
        if storage is not None and self.has_margins:
            self.unregister()
            with DisableTorchFunction(), torch._C._DisableTorchDispatch():
                storage._swap_data_ptr_(torch.UntypedStorage(storage.nbytes()).copy_(storage))
            self.has_margins = False

    def register(self) -> None:
        self.is_exposed = True
        for capture in list(captures.values()):
            capture.storages.append(self.storage())
        if not self.has_margins:
            self.add_margins()
        extent = self.extent()
        if extent == self.registered:
            return
        self.unregister()
        release_abandoned()
        if extent and not self.try_to_register(extent):
            # A storage that was resized has left its old memory behind. If that is not the cause, the memory is
            # borrowed from another tensor or library, and kernels can reach it already.
            for other in list(_registered):
                if other.extent() != other.registered:
                    other.unregister()
            self.try_to_register(extent)

    def try_to_register(self, extent: tuple[int, int]) -> bool:
        __tracebackhide__ = True
        try:
            _driver.call_in_primary("cuMemHostRegister_v2", c_void_p(extent[0]), c_size_t(extent[1]), DEVICE_MAP)
        except _driver.CudaError as error:
            if error.result in _driver.MEMORY_IS_KNOWN:
                return False
            raise
        self.registered = extent
        _registered.add(self)
        return True


_registered: weakref.WeakSet[Residence] = weakref.WeakSet()
_registering = threading.RLock()
_abandoned: list[int] = []  # addresses that the driver still knows, since it takes no call between a fault and recovery


def release_abandoned() -> None:
    with _registering:
        for address in [_abandoned.pop() for _ in range(len(_abandoned))]:
            try:
                _driver.call_in_primary("cuMemHostUnregister", c_void_p(address))
            except _driver.CudaError as error:
                if error.result != _driver.MEMORY_IS_NOT_REGISTERED:
                    _abandoned.append(address)


def storage_of(tensor: torch.Tensor) -> Any:
    """None for a tensor that has none. Call this with the outer mode off."""
    try:
        return _untyped_storage(tensor)
    except NotImplementedError:
        if is_functorch_wrapped_tensor(tensor):
            return storage_of(get_unwrapped(tensor))
        if tensor.layout == torch.sparse_coo:
            with torch._C._DisableTorchDispatch():
                return storage_of(tensor._values())
        if tensor.layout in (torch.sparse_csr, torch.sparse_csc, torch.sparse_bsr, torch.sparse_bsc):
            with torch._C._DisableTorchDispatch():
                return storage_of(tensor.detach().values())
        return None


def residence_of(tensor: torch.Tensor) -> Residence | None:
    return getattr(storage_of(tensor), "_gpulink", None)


def device_in_cpp(tensor: torch.Tensor) -> torch.device:
    with DisableTorchFunction():
        return torch.Tensor.device.__get__(tensor)


def is_on_device(tensor: torch.Tensor) -> bool:
    if residence := residence_of(tensor):
        return not residence.is_pinned
    return type(tensor) is not torch.Tensor and device_in_cpp(tensor) == ALIAS


def mark_storage(storage: Any, is_pinned: bool = False) -> Any:
    if storage is not None and not hasattr(storage, "_gpulink") and storage.device == HOST:
        storage._gpulink = Residence(storage, is_pinned)
    return storage


def mark(tensor: torch.Tensor, is_pinned: bool = False) -> torch.Tensor:
    mark_storage(storage_of(tensor), is_pinned)
    return tensor


def expose_storage(storage: Any) -> None:
    """Lets kernels reach the storage, if a GPU's could."""
    if residence := getattr(storage, "_gpulink", None):
        with _registering:
            residence.register()


def expose(tensor: torch.Tensor) -> None:
    expose_storage(storage_of(tensor))


def wait_for_kernels(tensors: Iterable[torch.Tensor]) -> None:
    """PyTorch's kernels run at once, so those that other libraries have queued on these tensors must end first."""
    __tracebackhide__ = True
    if any((residence := residence_of(tensor)) and residence.is_exposed for tensor in tensors):
        wait_for_device()


def tensors_in(values: Iterable[Any]) -> Iterator[torch.Tensor]:
    for value in values:
        if isinstance(value, torch.Tensor):
            yield value
        elif isinstance(value, (list, tuple)):
            yield from tensors_in(value)


def is_cuda(device: Any) -> bool:
    """Whether anything that PyTorch takes for a device names this one."""
    if not isinstance(device, (torch.device, str, int)) or isinstance(device, bool):
        return False
    with DisableTorchFunction():
        named = torch.device("cuda", device) if isinstance(device, int) else torch.device(device)
    if named.type == "cuda" and named.index:
        raise RuntimeError(f"CUDA error: invalid device ordinal\ngpulink offers one device, and {named} is not it")
    return bool(named.type == "cuda")


def install() -> None:
    """Gives the alias to each tensor that is made on the device to wrap others."""
    make = torch.Tensor._make_wrapper_subclass

    def make_aliased(*arguments: Any, **options: Any) -> torch.Tensor:
        if is_cuda(options.get("device")):
            options["device"] = ALIAS
        return make(
            *(ALIAS if isinstance(each, torch.device) and is_cuda(each) else each for each in arguments), **options
        )

    torch.Tensor._make_wrapper_subclass = staticmethod(make_aliased)
