"""Run one case through the CUDA driver API of a given shared library."""

from __future__ import annotations

import ctypes
import struct
from contextlib import ExitStack
from ctypes import byref, c_char_p, c_int, c_size_t, c_uint64, c_void_p
from typing import Any

from .pack import Case, Pack

INPUT_TYPES = {"cubin": 0, "ptx": 1, "fatbin": 2, "object": 3, "library": 4}
JIT_ERROR_LOG_BUFFER, JIT_ERROR_LOG_BUFFER_SIZE_BYTES = 5, 6
FUNC_MAX_DYNAMIC_SHARED_SIZE_BYTES = 8
POISON = b"\xa5"
GUARD = b"\x5a" * 64


class DriverError(Exception):
    pass


class Driver:
    def __init__(self, library: str) -> None:
        self._lib = ctypes.CDLL(library)
        self._log = ctypes.create_string_buffer(4096)
        self._log_options = (c_int * 2)(JIT_ERROR_LOG_BUFFER, JIT_ERROR_LOG_BUFFER_SIZE_BYTES)
        device, context = c_int(), c_void_p()
        self.call("cuInit", 0)
        self.call("cuDeviceGet", byref(device), 0)
        self.call("cuDevicePrimaryCtxRetain", byref(context), device)
        self.call("cuCtxSetCurrent", context)
        name = ctypes.create_string_buffer(256)
        self.call("cuDeviceGetName", name, len(name), device)
        self.device_name = name.value.decode(errors="replace")

    def call(self, name: str, *args: Any) -> None:
        if status := getattr(self._lib, name)(*args):
            raise DriverError(f"{name} returned {status} {self._log.value.decode(errors='replace')}".strip())

    def run(self, case: Case, pack: Pack) -> dict[str, bytes]:
        """Return the final bytes of every buffer that the case has an expectation for."""
        self._log.value = b""
        with ExitStack() as cleanup:
            module = self._load(case["modules"], pack)
            unload = cleanup.enter_context(ExitStack())
            unload.callback(self._lib.cuModuleUnload, module)
            addresses = {}
            for name, buffer in case["buffers"].items():
                addresses[name] = self._place(buffer, module, cleanup)
            for name, buffer in case["buffers"].items():
                if "init" in buffer or "global" not in buffer:
                    data = pack.get(buffer["init"]) if "init" in buffer else POISON * buffer["size"]
                    data = with_pointers(data.ljust(buffer["size"], b"\0"), buffer, addresses)
                    self.call("cuMemcpyHtoD_v2", c_uint64(addresses[name]), data, c_size_t(buffer["size"]))
            for launch in case["launches"]:
                self._launch(launch, module, addresses)
            self.call("cuCtxSynchronize")
            for name, buffer in case["buffers"].items():
                if "global" not in buffer and self._read(addresses[name] + buffer["size"], len(GUARD)) != GUARD:
                    raise DriverError(f"WRONG {name}: written past its end")
            results = {name: self._read(addresses[name], case["buffers"][name]["size"]) for name in case["expect"]}
            unload.pop_all()
            self.call("cuModuleUnload", module)
            return results

    def _load(self, inputs: list[dict[str, str]], pack: Pack) -> c_void_p:
        module = c_void_p()
        log_values = (c_void_p * 2)(ctypes.addressof(self._log), len(self._log))
        images = [pack.get(item["data"]) + (b"\0" if item["kind"] == "ptx" else b"") for item in inputs]
        if len(images) == 1:
            self.call("cuModuleLoadDataEx", byref(module), images[0], 2, self._log_options, log_values)
            return module
        state, linked, size = c_void_p(), c_void_p(), c_size_t()
        self.call("cuLinkCreate_v2", 2, self._log_options, log_values, byref(state))
        try:
            for item, image in zip(inputs, images, strict=False):
                kind, name = INPUT_TYPES[item["kind"]], c_char_p(item["name"].encode())
                self.call("cuLinkAddData_v2", state, kind, image, c_size_t(len(image)), name, 0, None, None)
            self.call("cuLinkComplete", state, byref(linked), byref(size))
            self.call("cuModuleLoadDataEx", byref(module), linked, 0, None, None)
        finally:
            self._lib.cuLinkDestroy(state)
        return module

    def _place(self, buffer: dict[str, Any], module: c_void_p, cleanup: ExitStack) -> int:
        address = c_uint64()
        if "global" in buffer:
            self.call("cuModuleGetGlobal_v2", byref(address), None, module, buffer["global"].encode())
        else:
            self.call("cuMemAlloc_v2", byref(address), c_size_t(buffer["size"] + len(GUARD)))
            cleanup.callback(self._lib.cuMemFree_v2, address)
            self.call("cuMemcpyHtoD_v2", c_uint64(address.value + buffer["size"]), GUARD, c_size_t(len(GUARD)))
        return address.value

    def _launch(self, launch: dict[str, Any], module: c_void_p, addresses: dict[str, int]) -> None:
        function, shared = c_void_p(), launch.get("shared", 0)
        self.call("cuModuleGetFunction", byref(function), module, launch["kernel"].encode())
        if shared > 48 * 1024:
            self.call("cuFuncSetAttribute", function, FUNC_MAX_DYNAMIC_SHARED_SIZE_BYTES, shared)
        values = [ctypes.create_string_buffer(argument_bytes(arg, addresses)) for arg in launch["args"]]
        pointers = (c_void_p * len(values))(*map(ctypes.addressof, values))
        self.call("cuLaunchKernel", function, *launch["grid"], *launch["block"], shared, None, pointers, None)

    def _read(self, address: int, size: int) -> bytes:
        out = ctypes.create_string_buffer(size)
        self.call("cuMemcpyDtoH_v2", out, c_uint64(address), c_size_t(size))
        return out.raw


def argument_bytes(arg: dict[str, Any], addresses: dict[str, int]) -> bytes:
    if "buffer" in arg:
        return struct.pack("<Q", addresses[arg["buffer"]] + arg.get("offset", 0))
    return with_pointers(bytes.fromhex(arg["hex"]), arg, addresses)


def with_pointers(data: bytes, holder: dict[str, Any], addresses: dict[str, int]) -> bytes:
    patched = bytearray(data)
    for position, buffer, offset in holder.get("pointers", []):
        struct.pack_into("<Q", patched, position, addresses[buffer] + offset)
    return bytes(patched)
