"""The C API, as ctypes needs it. The structs follow include/gpulink, and tests hold them against it."""

import ctypes
from ctypes import POINTER, Structure, c_char_p, c_int, c_size_t, c_uint32, c_uint64, c_void_p

from ._installation import LIBRARY


class Diagnostic(Structure):
    _fields_ = [
        ("severity", c_int),
        ("file", c_char_p),
        ("line", c_uint32),
        ("column", c_uint32),
        ("message", c_char_p),
        ("text", c_char_p),
    ]


class Input(Structure):
    _fields_ = [("data", c_char_p), ("size", c_size_t), ("name", c_char_p)]


class Parameter(Structure):
    _fields_ = [("offset", c_uint32), ("size", c_uint32)]


class KernelInfo(Structure):
    _fields_ = [
        ("name", c_char_p),
        ("parameters", POINTER(Parameter)),
        ("parameter_count", c_uint32),
        ("parameter_bytes", c_uint32),
        ("shared_bytes", c_uint32),
        ("local_bytes", c_uint32),
        ("registers", c_uint32),
        ("max_threads", c_uint32),
        ("required_block", c_uint32 * 3),
        ("required_cluster", c_uint32 * 3),
    ]


class Entry(Structure):
    _fields_ = [("source", c_char_p), ("kind", c_char_p), ("target", c_char_p)]


class DeviceInfo(Structure):
    _fields_ = [
        ("kind", c_char_p),
        ("name", c_char_p),
        ("target", c_char_p),
        ("memory_bytes", c_uint64),
        ("processors", c_uint32),
        ("max_threads", c_uint32),
        ("max_shared_bytes", c_uint32),
    ]


class Launch(Structure):
    _fields_ = [
        ("grid", c_uint32 * 3),
        ("block", c_uint32 * 3),
        ("cluster", c_uint32 * 3),
        ("shared_bytes", c_uint32),
        ("flags", c_uint32),
        ("stream", c_void_p),
        ("arguments", c_void_p),
        ("packed", c_char_p),
        ("packed_size", c_size_t),
        ("reserved", c_uint64 * 4),
    ]


# No argument types are declared, so a handle is always passed as a c_void_p and a size as a c_size_t.
library = ctypes.CDLL(LIBRARY)
for _name, _result in {
    "version": c_char_p,
    "status_text": c_char_p,
    "log_create": c_void_p,
    "log_count": c_size_t,
    "log_get": POINTER(Diagnostic),
    "image_data": c_void_p,
    "image_size": c_size_t,
    "image_kernel_count": c_size_t,
    "image_kernel": POINTER(KernelInfo),
    "contents_count": c_size_t,
    "contents_entry": POINTER(Entry),
    "device_describe": POINTER(DeviceInfo),
    "module_kernel_name": c_char_p,
    "kernel_describe": POINTER(KernelInfo),
}.items():
    getattr(library, f"gpulink_{_name}").restype = _result


def text(value: bytes | None) -> str:
    return (value or b"").decode(errors="replace")


def c_string(value: str) -> bytes:
    if "\0" in value:
        raise ValueError(f"{value!r} holds a NUL")
    return value.encode(errors="surrogateescape")
