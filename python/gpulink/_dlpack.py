"""Reads the capsules of DLPack, by which NumPy, PyTorch and others share arrays."""

import ctypes
from ctypes import POINTER, Structure, c_char_p, c_int32, c_int64, c_uint8, c_uint16, c_uint64, c_void_p, py_object
from typing import Any, NamedTuple

HOST_DEVICE_TYPES = 1, 3, 11  # kDLCPU, kDLCUDAHost, kDLROCMHost
VERSIONED_HEADER_BYTES = 32  # the version, the manager, the deleter and the flags come before the tensor

_capsule_name = ctypes.PYFUNCTYPE(c_char_p, py_object)(("PyCapsule_GetName", ctypes.pythonapi))
_capsule_pointer = ctypes.PYFUNCTYPE(c_void_p, py_object, c_char_p)(("PyCapsule_GetPointer", ctypes.pythonapi))


class Tensor(Structure):
    _fields_ = [
        ("data", c_void_p),
        ("device_type", c_int32),
        ("device_id", c_int32),
        ("ndim", c_int32),
        ("type_code", c_uint8),
        ("bits", c_uint8),
        ("lanes", c_uint16),
        ("shape", POINTER(c_int64)),
        ("strides", POINTER(c_int64)),
        ("byte_offset", c_uint64),
    ]


class Span(NamedTuple):
    """The bytes of an array, which last as long as `owner`."""

    address: int
    size: int
    is_on_host: bool
    is_writable: bool
    owner: object


def tensor_in(capsule: object) -> Tensor:
    name = _capsule_name(capsule)
    if name not in (b"dltensor", b"dltensor_versioned"):
        raise ValueError("this is no capsule of DLPack, or it has been used already")
    return Tensor.from_address(_capsule_pointer(capsule, name) + (name != b"dltensor") * VERSIONED_HEADER_BYTES)


def span_of(array: Any) -> Span:
    """Takes an object with NumPy's array interface, DLPack or the buffer protocol. It must have no gaps."""
    if interface := getattr(array, "__array_interface__", None):
        address, is_read_only = interface["data"]
        item = int(array.itemsize)
        size = dense_size(interface["shape"], interface.get("strides"), item)
        return Span(address, size, True, not is_read_only, array)
    if hasattr(array, "__dlpack__"):
        capsule = array.__dlpack__()
        tensor = tensor_in(capsule)
        item = (tensor.bits * tensor.lanes + 7) // 8
        strides = [stride * item for stride in tensor.strides[: tensor.ndim]] if tensor.strides else None
        size = dense_size(tensor.shape[: tensor.ndim], strides, item)
        return Span(
            (tensor.data or 0) + tensor.byte_offset, size, tensor.device_type in HOST_DEVICE_TYPES, True, capsule
        )
    view = memoryview(array)
    dense_size(view.shape or (), view.strides, view.itemsize)
    kind = ctypes.c_char * view.nbytes
    buffer = kind.from_buffer_copy(view) if view.readonly else kind.from_buffer(view)
    return Span(ctypes.addressof(buffer), view.nbytes, True, not view.readonly, buffer)


def dense_size(shape: Any, strides: Any, item_size: int) -> int:
    """The size of an array in C's order. A kernel is given one address, so any other order would be misread."""
    size = item_size
    for axis in reversed(range(len(shape))):
        if strides and shape[axis] > 1 and strides[axis] != size and 0 not in shape:
            raise ValueError("the array is not contiguous in C's order; copy it first")
        size *= shape[axis]
    return size
