"""Teaches storages their place, and makes torch.save, torch.load and torch.multiprocessing keep it."""

from multiprocessing.reduction import ForkingPickler
from typing import Any

import torch
from torch import Tensor, UntypedStorage
from torch._C import DisableTorchFunction, StorageBase
from torch.multiprocessing.reductions import reduce_storage, reduce_tensor

from . import mode_stack, places
from .capture import wait_for_device
from .places import DEVICE, HOST

_clone, _resize = UntypedStorage.clone, UntypedStorage.resize_


def is_on_device(storage: Any) -> bool:
    residence = getattr(getattr(storage, "_untyped_storage", storage), "_gpulink", None)
    return residence is not None and not residence.is_pinned


def new(cls: type, *arguments: Any, **options: Any) -> Any:
    if not places.is_cuda(options.get("device")):
        return StorageBase.__new__(cls, *arguments, **options)
    return places.mark_storage(StorageBase.__new__(cls, *arguments, **{**options, "device": HOST}))


def device(storage: Any) -> torch.device:
    """Like a tensor, a storage shows its place to the program, and not to PyTorch in the middle of a call."""
    is_shown = is_on_device(storage) and mode_stack.is_entered() and torch._C._is_torch_function_mode_enabled()
    return DEVICE if is_shown else StorageBase.device.__get__(storage)


def clone(storage: Any) -> Any:
    return places.mark_storage(_clone(storage)) if is_on_device(storage) else _clone(storage)


def data_ptr(storage: Any) -> int:
    places.expose_storage(storage)
    return StorageBase.data_ptr(storage)


def resize(storage: Any, size: int) -> Any:
    if residence := getattr(storage, "_gpulink", None):
        residence.allow_resizing()
    _resize(storage, size)
    if residence:
        residence.count(size)
    return storage


def restore(storage: Any, location: str) -> Any:
    if not location.startswith("cuda") or not places.is_cuda(location):
        return None
    copy = storage.clone()
    places.mark_storage(getattr(copy, "_untyped_storage", copy))
    return copy


def rebuild_on_device(rebuild: Any, arguments: Any) -> Any:
    return places.mark_storage(rebuild(*arguments))


def share_storage(storage: Any) -> Any:
    """Another process shares a storage on the device, as with CUDA. Here its bytes move to shared memory for that."""
    if not is_on_device(storage):
        return reduce_storage(storage)
    wait_for_device()
    with DisableTorchFunction():
        return rebuild_on_device, reduce_storage(storage)


def share_tensor(tensor: Tensor) -> Any:
    with DisableTorchFunction():
        return reduce_tensor(tensor)


def install() -> None:
    UntypedStorage.__new__, UntypedStorage.device = staticmethod(new), property(device)
    UntypedStorage.clone, UntypedStorage.data_ptr, UntypedStorage.resize_ = clone, data_ptr, resize
    torch.serialization.register_package(0, lambda storage: str(DEVICE) if is_on_device(storage) else None, restore)
    ForkingPickler.register(UntypedStorage, share_storage)
    for kind in Tensor, torch.nn.Parameter:
        ForkingPickler.register(kind, share_tensor)
