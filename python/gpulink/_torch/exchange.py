"""Shares memory on the device with other libraries, such as Numba, by DLPack and by the CUDA array interface."""

from types import SimpleNamespace
from typing import Any

import torch
from torch import Tensor

from .. import _dlpack, _driver
from . import calls, places
from .calls import Handler, handles, is_on_device

DLPACK_CPU, DLPACK_CUDA = 1, 2


@handles(Tensor.__cuda_array_interface__.__get__)
def cuda_array_interface(ask: Handler, tensor: Tensor) -> Any:
    if not is_on_device(tensor):
        return ask(tensor)
    if tensor.requires_grad:
        raise RuntimeError("Can't get __cuda_array_interface__ on Variable that requires grad. Use var.detach().")
    _driver.ensure_context()
    places.expose(tensor)
    size = tensor.element_size()
    return {
        "typestr": "<V2" if tensor.dtype == torch.bfloat16 else torch.empty(0, dtype=tensor.dtype).numpy().dtype.str,
        "shape": tuple(tensor.shape),
        "strides": None if tensor.is_contiguous() else tuple(stride * size for stride in tensor.stride()),
        "data": (tensor.data_ptr() if tensor.numel() else 0, False),
        "version": 2,
    }


@handles(Tensor.__dlpack_device__)
def dlpack_device(ask: Handler, tensor: Tensor) -> Any:
    return (DLPACK_CUDA, 0) if is_on_device(tensor) else ask(tensor)


@handles(Tensor.__dlpack__)
def dlpack(export: Handler, tensor: Tensor, **options: Any) -> Any:
    if not is_on_device(tensor):
        return export(tensor, **options)
    places.expose(tensor)
    places.wait_for_kernels([tensor])
    capsule = export(tensor, **{name: options[name] for name in ["max_version"] if name in options})
    _dlpack.tensor_in(capsule).device_type = DLPACK_CUDA
    return capsule


def borrowed(tensor: Tensor) -> Tensor:
    """The CPU device's memory is the host's too, so PyTorch can use another library's in place."""
    with torch._C.DisableTorchFunction():
        places.expose(places.mark(tensor))
    return tensor


@handles(torch.as_tensor, torch.asarray, torch.tensor)
def from_array_interface(convert: Handler, data: Any, *arguments: Any, **options: Any) -> Tensor:
    __tracebackhide__ = True
    if not isinstance(data, Tensor) and hasattr(data, "__cuda_array_interface__"):
        import numpy

        interface = {**data.__cuda_array_interface__, "version": 3}
        data = borrowed(torch.from_numpy(numpy.asarray(SimpleNamespace(__array_interface__=interface, owner=data))))
        if convert is torch.tensor:
            convert, data = torch.as_tensor, calls.copy_to(data, True)
    if convert is torch.tensor:
        if not isinstance(data, Tensor) and options.get("device") is None:  # even a list of tensors on the device
            options["device"] = torch.utils._device.CURRENT_DEVICE or places.HOST
        return calls.run(convert, (data, *arguments), options)
    return calls.as_tensor(convert, data, *arguments, **options)


def install() -> None:
    from_dlpack, to_dlpack = torch._C._from_dlpack, torch.to_dlpack

    def import_capsule(capsule: Any) -> Tensor:
        described = _dlpack.tensor_in(capsule)
        if described.device_type != DLPACK_CUDA:
            return from_dlpack(capsule)
        described.device_type = DLPACK_CPU
        return borrowed(from_dlpack(capsule))

    def export_capsule(tensor: Tensor) -> Any:
        with torch._C.DisableTorchFunction():
            return dlpack(to_dlpack, tensor)

    torch._C._from_dlpack = import_capsule
    torch.to_dlpack = torch.utils.dlpack.to_dlpack = export_capsule
