"""gpulink and its peers, called through ctypes: nvJitLink, comgr and NVIDIA's driver.

Run as a program, it times one link in a new process, from opening the library to holding the image:
libraries.py gpulink|nvjitlink TARGET FILE [OPTION...]
"""

import ctypes
import os
import sys
import time
from collections.abc import Sequence
from ctypes import byref, c_char_p, c_size_t, c_uint64, c_void_p
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("GPULINK_BUILD", ROOT / "build"))


class Missing(Exception):
    """Something that a row needs is not on this machine."""


def open_first(what: str, variable: str, *names: str) -> ctypes.CDLL:
    for name in [os.environ[variable]] if variable in os.environ else names:
        try:
            return ctypes.CDLL(name)
        except OSError:
            continue
    raise Missing(f"{what} was not found; {variable} names it")


def strings(words: Sequence[str]) -> Any:
    return (c_char_p * (len(words) + 1))(*(word.encode() for word in words))


def checked(library: ctypes.CDLL, name: str, *arguments: Any) -> None:
    if status := getattr(library, name)(*arguments):
        raise RuntimeError(f"{name} failed with {status}")


class Gpulink:
    class Input(ctypes.Structure):
        _fields_ = [("data", c_char_p), ("size", c_size_t), ("name", c_char_p)]

    def __init__(self) -> None:
        self.library = ctypes.CDLL(str(BUILD / "lib/libgpulink.so"))
        self.library.gpulink_image_data.restype = c_void_p
        self.library.gpulink_image_size.restype = c_size_t

    def link(self, modules: Sequence[bytes], target: str, options: Sequence[str]) -> bytes:
        inputs = (self.Input * len(modules))(*(self.Input(module, len(module), None) for module in modules))
        image = c_void_p()
        count = c_size_t(len(modules))
        checked(self.library, "gpulink_link", inputs, count, target.encode(), strings(options), None, byref(image))
        result = ctypes.string_at(self.library.gpulink_image_data(image), self.library.gpulink_image_size(image))
        self.library.gpulink_image_free(image)
        return result


class Nvjitlink:
    PTX = 2

    def __init__(self) -> None:
        names = "libnvJitLink.so.13", "/usr/local/cuda/lib64/libnvJitLink.so.13"
        self.library = open_first("nvJitLink 13", "GPULINK_NVJITLINK", *names)

    def call(self, name: str, *arguments: Any) -> None:
        checked(self.library, f"__nvJitLink{name}_13_0", *arguments)

    def link(self, modules: Sequence[bytes], target: str, options: Sequence[str]) -> bytes:
        handle, size = c_void_p(), c_size_t()
        self.call("Create", byref(handle), len(options) + 1, strings([f"-arch={target}", *options]))
        for module in modules:
            self.call("AddData", handle, self.PTX, module, c_size_t(len(module) + 1), b"module")
        self.call("Complete", handle)
        self.call("GetLinkedCubinSize", handle, byref(size))
        cubin = ctypes.create_string_buffer(size.value)
        self.call("GetLinkedCubin", handle, cubin)
        self.call("Destroy", byref(handle))
        return cubin.raw


class Comgr:
    """The numbers are those of amd_comgr.h, version 2."""

    SOURCE, BITCODE, RELOCATABLE, EXECUTABLE = 1, 6, 7, 8
    COMPILE_SOURCE, GENERATE_CODE, LINK_EXECUTABLE = 2, 6, 9
    HIP = 4

    def __init__(self) -> None:
        self.library = open_first("comgr 2", "COMGR", "libamd_comgr.so.2", "/opt/rocm/lib/libamd_comgr.so.2")

    def call(self, name: str, *arguments: Any) -> None:
        checked(self.library, f"amd_comgr_{name}", *arguments)

    def act(self, action: int, data: bytes, kind: int, result_kind: int, target: str, options: Sequence[str]) -> bytes:
        item, inputs, outputs, info, result = (c_uint64() for _ in range(5))
        self.call("create_data", kind, byref(item))
        self.call("set_data", item, c_size_t(len(data)), data)
        self.call("set_data_name", item, {self.SOURCE: b"k.hip", self.BITCODE: b"k.bc"}.get(kind, b"k.o"))
        self.call("create_data_set", byref(inputs))
        self.call("create_data_set", byref(outputs))
        self.call("data_set_add", inputs, item)
        self.call("create_action_info", byref(info))
        self.call("action_info_set_isa_name", info, f"amdgcn-amd-amdhsa--{target}".encode())
        self.call("action_info_set_language", info, self.HIP)
        self.call("action_info_set_option_list", info, strings(options), c_size_t(len(options)))
        self.call("do_action", action, info, inputs, outputs)
        self.call("action_data_get_data", outputs, result_kind, c_size_t(0), byref(result))
        size = c_size_t()
        self.call("get_data", result, byref(size), None)
        output = ctypes.create_string_buffer(size.value)
        self.call("get_data", result, byref(size), output)
        return output.raw

    def bitcode(self, source: Path, target: str) -> bytes:
        options = ["-O3", "-nogpuinc", "-nogpulib", f"-I{source.parent}"]
        return self.act(self.COMPILE_SOURCE, source.read_bytes(), self.SOURCE, self.BITCODE, target, options)

    def hsaco(self, bitcode: bytes, target: str) -> bytes:
        code = self.act(self.GENERATE_CODE, bitcode, self.BITCODE, self.RELOCATABLE, target, ["-O3"])
        return self.act(self.LINK_EXECUTABLE, code, self.RELOCATABLE, self.EXECUTABLE, target, [])


class Cuda:
    """The first GPU, through NVIDIA's own driver."""

    COMPUTE_MAJOR, COMPUTE_MINOR = 75, 76

    def __init__(self) -> None:
        self.library = open_first("NVIDIA's driver", "GPULINK_CUDA_DRIVER", "libcuda.so.1")
        if self.library.cuInit(0):
            raise Missing("there is no NVIDIA GPU")
        context, major, minor = c_void_p(), ctypes.c_int(), ctypes.c_int()
        self.call("DevicePrimaryCtxRetain", byref(context), 0)
        self.call("CtxSetCurrent", context)
        self.call("DeviceGetAttribute", byref(major), self.COMPUTE_MAJOR, 0)
        self.call("DeviceGetAttribute", byref(minor), self.COMPUTE_MINOR, 0)
        self.target = f"sm_{major.value}{minor.value}"

    def call(self, name: str, *arguments: Any) -> None:
        checked(self.library, f"cu{name}", *arguments)

    def upload(self, data: bytes) -> c_uint64:
        address = c_uint64()
        self.call("MemAlloc_v2", byref(address), c_size_t(len(data)))
        self.call("MemcpyHtoD_v2", address, data, c_size_t(len(data)))
        return address

    def download(self, address: c_uint64, size: int) -> bytes:
        data = ctypes.create_string_buffer(size)
        self.call("MemcpyDtoH_v2", data, address, c_size_t(size))
        return data.raw

    def kernel(self, cubin: bytes, name: str) -> c_void_p:
        module, function = c_void_p(), c_void_p()
        self.call("ModuleLoadData", byref(module), cubin)
        self.call("ModuleGetFunction", byref(function), module, name.encode())
        return function

    def seconds_per_launch(self, kernel: c_void_p, blocks: int, threads: int, arguments: Sequence[Any]) -> float:
        launches = 20
        pointers = (c_void_p * len(arguments))(*map(ctypes.addressof, arguments))
        self.call("CtxSynchronize")
        start = time.perf_counter()
        for _ in range(launches):
            self.call("LaunchKernel", kernel, blocks, 1, 1, threads, 1, 1, 0, None, pointers, None)
        self.call("CtxSynchronize")
        return (time.perf_counter() - start) / launches


def main(linker: str, target: str, file: str, *options: str) -> None:
    module = Path(file).read_bytes()
    start = time.perf_counter()
    (Gpulink() if linker == "gpulink" else Nvjitlink()).link([module], target, options)
    print(time.perf_counter() - start)


if __name__ == "__main__":
    main(*sys.argv[1:])
