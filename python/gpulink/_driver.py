"""The few calls of gpulink's libcuda.so.1 that the adapters and the pytest plugin make themselves."""

import ctypes
import functools
from ctypes import byref, c_char_p, c_int, c_size_t, c_void_p

from ._installation import DRIVER

MEMORY_IS_KNOWN = 1, 712  # what cuMemHostRegister says of an allocation, and of memory that is registered already
MEMORY_IS_NOT_REGISTERED = 713


class CudaError(RuntimeError):
    """Worded as PyTorch's own errors are, which tests match."""

    def __init__(self, result: int, details: str = "") -> None:
        text = c_char_p()
        library().cuGetErrorString(result, byref(text))
        super().__init__(f"CUDA error: {(text.value or b'unknown error').decode()}\n{details}".rstrip())
        self.result = result

    def __reduce__(self) -> tuple[type[RuntimeError], tuple[str]]:
        return RuntimeError, (str(self),)


@functools.cache
def library() -> ctypes.CDLL:
    return ctypes.CDLL(DRIVER)


def fault(*, recover: bool) -> str:
    """Waits for every context, and describes the faults of their kernels. After `recover`, they can be used again."""
    text = ctypes.create_string_buffer(1 << 16)
    library().gpulink_libcuda_faults(text, c_size_t(len(text)), recover)
    return text.value.decode(errors="replace")


def call(name: str, *arguments: object) -> None:
    __tracebackhide__ = True
    if result := getattr(library(), name)(*arguments):
        raise CudaError(result, "" if result in MEMORY_IS_KNOWN else fault(recover=False))


@functools.cache
def primary_context() -> c_void_p:
    context = c_void_p()
    call("cuInit", 0)
    call("cuDevicePrimaryCtxRetain", byref(context), 0)
    return context


def ensure_context() -> None:
    """Gives the thread the primary context unless it has one, as CUDA's runtime does."""
    primary, current = primary_context(), c_void_p()
    call("cuCtxGetCurrent", byref(current))
    if not current:
        call("cuCtxSetCurrent", primary)


def call_in_primary(name: str, *arguments: object) -> None:
    """Makes the call in the primary context, whichever the thread has."""
    __tracebackhide__ = True
    call("cuCtxPushCurrent_v2", primary_context())
    try:
        call(name, *arguments)
    finally:
        library().cuCtxPopCurrent_v2(None)


def synchronize() -> None:
    __tracebackhide__ = True
    call("cuCtxSynchronize_v2", primary_context())


def attribute(number: int) -> int:
    value = c_int()
    call("cuInit", 0)
    call("cuDeviceGetAttribute", byref(value), number, 0)
    return value.value


def device_name() -> str:
    name = ctypes.create_string_buffer(256)
    call("cuInit", 0)
    call("cuDeviceGetName", name, len(name), 0)
    return name.value.decode()


def memory_info() -> tuple[int, int]:
    """The free and the total bytes."""
    free, total = c_size_t(), c_size_t()
    call_in_primary("cuMemGetInfo_v2", byref(free), byref(total))
    return free.value, total.value


def wait_unless_capturing(stream: int) -> None:
    __tracebackhide__ = True
    is_capturing = c_int()
    call("cuStreamIsCapturing", c_void_p(stream), byref(is_capturing))
    if not is_capturing:
        call("cuStreamSynchronize", c_void_p(stream))
