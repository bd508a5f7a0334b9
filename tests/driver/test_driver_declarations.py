"""Holds src/cuda/driver's own declarations against NVIDIA's headers."""

import ctypes
import re
import subprocess

import pytest


def read_all(root, pattern):
    return "".join(path.read_text() for path in sorted((root / "src/cuda/driver").rglob(pattern)))


def rows(root):
    """(name, symbol, version, twin) for each row."""
    text = read_all(root, "*.def")
    found = re.findall(r"^[A-Z_]+\((cu\w+), (\w*), (\d+)(?:, (_pt\w+))?", text, re.MULTILINE)
    return [(name, name + suffix, version, twin) for name, suffix, version, twin in found]


def compile_c(root, toolkit, source, *flags):
    command = ["cc", f"-I{root}/src", f"-I{root}/include", f"-I{toolkit}/include", "-w", "-xc", "-", *flags]
    result = subprocess.run(command, input=source, capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stderr


def test_each_call_has_the_type_of_its_version(root, cuda_toolkit):
    source = """
#define __CUDA_API_VERSION_INTERNAL
#include <cudaTypedefs.h>
#include <cudaProfilerTypedefs.h>
#define SAME(type, ...) _Static_assert(__builtin_types_compatible_p(type, CUresult (*)(__VA_ARGS__)), #type);
#define CALL(name, suffix, version, needs, function, ...) SAME(PFN_##name##_v##version, __VA_ARGS__)
#define BARE(name, suffix, version, needs, function) SAME(PFN_##name##_v##version, void)
#define ORDERED(name, suffix, version, twin, needs, function, ...) SAME(PFN_##name##_v##version, __VA_ARGS__)
#define MISSING(...)
#define MISSING_ORDERED(...)
#include "cuda/driver/calls.def"
"""
    compile_c(root, cuda_toolkit, source, "-fsyntax-only")


def facts_of_types(root):
    """Each constant, size and offset of types.h and the tables, as a C expression."""
    types = read_all(root, "types.h") + read_all(root, "types/*.h")
    facts = re.findall(r"\b(CU\w+) = (?:0x)?\w+", types) + re.findall(r"#define (CU_\w+)", types)
    facts += re.findall(r"^RESULT\((CUDA\w+)", (root / "src/cuda/driver/results.def").read_text(), re.MULTILINE)
    for body, name in re.findall(r"^typedef struct \w+ \{(.*?)^\} (\w+)", types, re.MULTILINE | re.DOTALL):
        members = re.findall(r"(\w+)(?:\[\d+\])?[,;]", re.sub(r"union \{.*?\}", "", body, flags=re.DOTALL))
        facts += [f"sizeof({name})", *(f"offsetof({name}, {member})" for member in members)]
    return facts


def test_constants_and_structs(root, cuda_toolkit, tmp_path):
    facts = facts_of_types(root)
    assert len(facts) > 300

    def values(header):
        lines = "".join(f'printf("{fact} %ld\\n", (long)({fact}));\n' for fact in facts)
        source = f"#include <{header}>\n#include <stddef.h>\n#include <stdio.h>\nint main(void) {{\n{lines}}}"
        compile_c(root, cuda_toolkit, source, "-o", tmp_path / "print")
        return subprocess.check_output([tmp_path / "print"], text=True).splitlines()

    assert values("cuda/driver/calls.h") == values("cuda.h")


def test_device_attributes(root, cuda_toolkit):
    source = """
#include <cuda.h>
#define ATTRIBUTE(name, number, value) _Static_assert(CU_DEVICE_ATTRIBUTE_##name == number, #name);
#include "cuda/driver/attributes.def"
"""
    compile_c(root, cuda_toolkit, source, "-fsyntax-only")


def exports(library):
    return set(re.findall(r" T (cu[A-Z]\w+)", subprocess.check_output(["nm", "-D", library], text=True)))


def test_every_call_of_nvidias_stub_library_exists(build, cuda_toolkit):
    stub = cuda_toolkit / "lib64/stubs/libcuda.so"
    if not stub.exists():
        pytest.skip("the toolkit has no stub of libcuda")
    assert exports(stub) - exports(build / "lib/gpulink/libcuda.so.1") == set()


def test_each_symbol_is_found_by_its_name_and_version(root, build):
    library = ctypes.CDLL(str(build / "lib/gpulink/libcuda.so"))
    for name, symbol, version, twin in rows(root):
        for flags, wanted in ((0, symbol), (2, symbol + twin)):
            address = ctypes.c_void_p()
            assert library.cuGetProcAddress(name.encode(), ctypes.byref(address), int(version), flags) == 0
            assert address.value == ctypes.cast(library[wanted], ctypes.c_void_p).value, wanted
