"""Holds the runtime's and cuBLAS's own declarations against NVIDIA's headers and libraries."""

import re
import subprocess

import pytest

# Two functions are called alike if their arguments travel alike: pointers and enums as integers of their size.
CALLED_ALIKE = """
#include <type_traits>
template <class T> constexpr int travels_as()
{
    return sizeof(T) * 8 + (std::is_class_v<T> ? 2 : std::is_floating_point_v<T> ? 3 : 4);
}
template <class... T> using Travel = std::integer_sequence<int, travels_as<T>()...>;
template <class... A, class R, class... B> constexpr bool takes(R (*)(B...))
{
    return std::is_same_v<Travel<A...>, Travel<B...>>;
}
"""


def compile_source(root, toolkit, language, source, *flags):
    command = ["cc", f"-I{root}/src", f"-I{root}/include", f"-I{toolkit}/include", "-w", f"-x{language}", "-", *flags]
    result = subprocess.run(command, input=source, capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stderr


def exports(library):
    return set(re.findall(r" T (\w+@@\S+)", subprocess.check_output(["nm", "-D", library], text=True)))


def test_each_call_takes_what_nvidias_does(root, cuda_toolkit):
    source = f"""
#include <utility>
{CALLED_ALIKE}
#include <cuda.h>
#include <cuda_runtime_api.h>
#include <cuda_profiler_api.h>
#define RUNTIME_MAJOR 13
#define SAME(name, ...) static_assert(takes<__VA_ARGS__>(name), #name);
#define CALL(name, needs, function, ...) SAME(name, __VA_ARGS__)
#define BARE(name, needs, function) SAME(name)
#define ORDERED CALL
#define FORWARD(name, needs, function, ...) SAME(name, __VA_ARGS__) SAME(function, __VA_ARGS__)
#define FORWARD_BARE BARE
#define FORWARD_ORDERED FORWARD
#define BLOCKING(name, function, ...) SAME(name, __VA_ARGS__)
#define TRANSFER(name, function, ...) SAME(name, __VA_ARGS__) SAME(name##Async, __VA_ARGS__, CUstream)
#include "cuda/runtime/calls.def"
#define ERROR(name, value, text) static_assert(name == value, #name);
#include "cuda/runtime/errors.def"
#define FORMAT(kind, kind_value, format, format_value, ...) \\
    static_assert(cudaChannelFormatKind##kind == kind_value && CU_AD_FORMAT_##format == format_value, #format);
#include "cuda/runtime/formats.def"
"""
    # NVIDIA's Python packages have the profiler's header in a package of its own.
    profiler = 'extern "C" cudaError_t cudaProfilerStart(), cudaProfilerStop();'
    compile_source(
        root, cuda_toolkit, "c++", source.replace("#include <cuda_profiler_api.h>", profiler), "-fsyntax-only"
    )


def test_the_drivers_functions_are_declared_as_in_its_header(root, cuda_toolkit):
    headers = sorted((root / "src/cuda/runtime").glob("driver_*.h"))
    text = "".join(re.sub(r"^#include.*", "", header.read_text(), flags=re.MULTILINE) for header in headers)
    assert text.count("CUresult cu") > 60
    compile_source(root, cuda_toolkit, "c", "#include <cuda.h>\n" + text, "-fsyntax-only")


# Release 13 pads these, and the runtime never touches the padding.
PADDED = {"cudaPointerAttributes", "cudaResourceDesc", "cudaResourceViewDesc"}


def test_constants_and_structs(root, cuda_toolkit, tmp_path):
    types = (root / "src/cuda/runtime/types.h").read_text()
    facts = re.findall(r"\b(cuda\w+) = -?\w+", types)
    for name, body in re.findall(r"^typedef struct (\w+) \{(.*?)^\}", types, re.MULTILINE | re.DOTALL):
        outer = re.sub(r"^    union \{.*?^    \}", "", body, flags=re.MULTILINE | re.DOTALL)
        facts += [f"offsetof({name}, {member})" for member in re.findall(r"(\w+)(?:\[\d+\])?[,;]", outer)]
        facts += [] if name in PADDED else [f"sizeof({name})"]
    properties = re.sub(
        r"#if RUNTIME_MAJOR == 12.*?#endif", "", (root / "src/cuda/runtime/properties.def").read_text(), flags=re.DOTALL
    )
    facts += [
        f"offsetof(cudaDeviceProp, {name})"
        for name in re.findall(r"^PROPERT(?:Y\(\w+, |IES\()(\w+)", properties, re.MULTILINE)
    ]
    facts.append("sizeof(cudaDeviceProp)")
    assert len(facts) > 250

    def values(header, language):
        lines = "".join(f'printf("{fact} %ld\\n", (long)({fact}));\n' for fact in facts)
        source = f"#include <{header}>\n#include <stddef.h>\n#include <stdio.h>\nint main(void) {{\n{lines}}}"
        flags = ["-DRUNTIME_MAJOR=13", "-D_GNU_SOURCE", "-ffunction-sections", "-Wl,--gc-sections"]
        compile_source(root, cuda_toolkit, language, source, *flags, "-o", tmp_path / "print")
        return subprocess.check_output([tmp_path / "print"], text=True).splitlines()

    assert values("cuda/runtime/releases/properties.c", "c") == values("cuda_runtime_api.h", "c++")


# No header declares these, and no generated code calls them.
UNDOCUMENTED = {"__cudaGetProcAddress", "__cudaRegisterHostVar", "__cudaRegisterUnifiedTable"}


def test_every_symbol_of_nvidias_runtime_exists(build, tools):
    lacking = exports(tools.cuda_file("lib64/libcudart.so.13")) - exports(build / "lib/gpulink/libcudart.so.13")
    assert {symbol.split("@")[0] for symbol in lacking} <= UNDOCUMENTED


@pytest.mark.parametrize("release", [12, 13])
def test_the_runtime_needs_only_the_driver(build, release):
    symbols = subprocess.check_output(["nm", "-Du", build / f"lib/gpulink/libcudart.so.{release}"], text=True)
    assert " cuLaunchKernelEx" in symbols
    assert "gpulink_" not in symbols
