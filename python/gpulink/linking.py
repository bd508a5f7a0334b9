"""Linking, checking and inspecting, none of which needs a device."""

import ctypes
import os
from collections.abc import Mapping, Sequence
from ctypes import byref, c_char_p, c_size_t, c_void_p
from dataclasses import dataclass, field
from typing import TypeAlias

from . import _native
from ._installation import nvjitlink_of_extra
from ._native import c_string, library, text
from .errors import logged


@dataclass(frozen=True)
class KernelInfo:
    name: str
    parameters: tuple[tuple[int, int], ...]  # the offset and the size of each
    shared_bytes: int
    local_bytes: int
    registers: int
    max_threads: int
    required_block: tuple[int, ...]  # zeros without .reqntid


@dataclass(frozen=True)
class Image:
    """What a link gives. It can be an input again."""

    data: bytes = field(repr=False)
    kernels: tuple[KernelInfo, ...]

    def __bytes__(self) -> bytes:
        return self.data


@dataclass(frozen=True)
class Entry:
    source: str
    kind: str
    target: str
    image: Image


@dataclass(frozen=True)
class Source:
    """Code in memory, with a name for diagnostics."""

    name: str
    code: str | bytes


# A str is code, and a path names a file.
Input: TypeAlias = "str | bytes | bytearray | memoryview | os.PathLike[str] | Source | Image"
Option: TypeAlias = "bool | int | str | os.PathLike[str] | Sequence[str] | None"


def native_input(given: Input, number: int) -> _native.Input:
    if isinstance(given, os.PathLike):
        return _native.Input(None, 0, c_string(os.fspath(given)))
    name, code = (given.name, given.code) if isinstance(given, Source) else (f"<input {number}>", given)
    if isinstance(code, str) and "\n" not in code and os.path.isfile(code):
        raise TypeError(f"a str is taken as code; give pathlib.Path({code!r}) for the file")
    data = code.encode() if isinstance(code, str) else code.data if isinstance(code, Image) else bytes(memoryview(code))
    return _native.Input(data, len(data), c_string(name))


def native_inputs(inputs: Sequence[Input]) -> "ctypes.Array[_native.Input]":
    return (_native.Input * len(inputs))(*(native_input(given, number) for number, given in enumerate(inputs, 1)))


def native_options(options: Mapping[str, Option]) -> "ctypes.Array[c_char_p]":
    """True gives the bare name, False and None nothing, and a list repeats the option."""
    settings = []
    for name, value in options.items():
        if value is True:
            settings.append(name)
        elif value is not False and value is not None:
            settings += [f"{name}={item}" for item in (value if isinstance(value, (list, tuple)) else [value])]
    return (c_char_p * (len(settings) + 1))(*map(c_string, settings))


def link_options(options: Mapping[str, Option]) -> "ctypes.Array[c_char_p]":
    return native_options({"nvjitlink": nvjitlink_of_extra(), **options})


def kernel_info(info: _native.KernelInfo) -> KernelInfo:
    parameters = tuple((each.offset, each.size) for each in info.parameters[: info.parameter_count])
    sizes = info.shared_bytes, info.local_bytes, info.registers, info.max_threads
    return KernelInfo(text(info.name), parameters, *sizes, tuple(info.required_block))


def take_image(handle: c_void_p) -> Image:
    try:
        data = (ctypes.c_char * library.gpulink_image_size(handle)).from_address(library.gpulink_image_data(handle))
        count = library.gpulink_image_kernel_count(handle)
        kernels = [library.gpulink_image_kernel(handle, c_size_t(index))[0] for index in range(count)]
        return Image(data.raw, tuple(map(kernel_info, kernels)))
    finally:
        library.gpulink_image_free(handle)


def version() -> str:
    return text(library.gpulink_version())


def link(*inputs: Input, target: str, **options: Option) -> Image:
    """Links for "sm_90", "gfx1100", "cpu" and so on. The options are those of the C API."""
    image = c_void_p()
    with logged() as log:
        arguments = native_inputs(inputs), c_size_t(len(inputs)), c_string(target), link_options(options)
        log.check(library.gpulink_link(*arguments, log, byref(image)))
        return take_image(image)


def check(*inputs: Input, target: str | None = None, **options: Option) -> None:
    """Raises an Error with every problem of the inputs, and generates no code."""
    linker = c_void_p()
    with logged() as log:
        name = None if target is None else c_string(target)
        log.check(library.gpulink_linker_create(name, link_options(options), log, byref(linker)))
        try:
            for each in native_inputs(inputs):
                library.gpulink_linker_add(linker, byref(each))  # a failure is given again below
            log.check(library.gpulink_linker_check(linker))
        finally:
            library.gpulink_linker_free(linker)


def inspect(given: Input) -> list[Entry]:
    """The device code in an image, a bundle, a fatbin, an object, an executable, a library or an archive."""
    contents, entries = c_void_p(), []
    with logged() as log:
        log.check(library.gpulink_contents_open(native_inputs([given]), None, log, byref(contents)))
        try:
            for index in map(c_size_t, range(library.gpulink_contents_count(contents))):
                entry, image = library.gpulink_contents_entry(contents, index)[0], c_void_p()
                log.check(library.gpulink_contents_extract(contents, index, log, byref(image)))
                entries.append(Entry(text(entry.source), text(entry.kind), text(entry.target), take_image(image)))
        finally:
            library.gpulink_contents_free(contents)
    return entries
