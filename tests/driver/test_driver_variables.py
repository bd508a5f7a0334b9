"""A variable has one instance for each loaded module, and a module's functions and variables say what they are."""

import ctypes
import threading
from ctypes import byref, c_int, c_uint64

import pytest
from cuda_api import APPEND, HEADER, HOST_FUNCTION, INVALID_VALUE, NON_BLOCKING, NOT_FOUND, TESTED, gpulink_only
from cuda_api import cuda as cuda

PTX_VERSION, IS_MANAGED = 5, 8


def reader(name, space="global"):
    return f""".visible .entry {name}(.param .u64 out) {{
        .reg .b64 a; .reg .b32 r; ld.param.u64 a, [out]; ld.{space}.u32 r, [scale]; st.global.u32 [a], r; }}\n"""


def variable(cuda, module, name):
    return cuda.get("cuModuleGetGlobal_v2", None, module, name.encode())


@pytest.mark.skipif(TESTED == "hip", reason="the interpreter runs a host function as it is queued")
@pytest.mark.parametrize("space", ["global", "const"])
def test_a_queued_kernel_sees_a_variable_that_is_first_named_later(cuda, space):
    module = cuda.load(f"{HEADER}.{space} .u32 scale = 1;\n{reader('k', space)}{reader('other', space)}")
    kernel, out, seven = cuda.get("cuModuleGetFunction", module, b"k"), cuda.words(0), cuda.words(7)
    held, other = cuda.get("cuStreamCreate", NON_BLOCKING), cuda.get("cuStreamCreate", NON_BLOCKING)
    cuda.launch(kernel, out, stream=held)
    cuda.cuStreamSynchronize(held)
    gate = threading.Event()
    wait = HOST_FUNCTION(lambda _: gate.wait(60) and None)
    cuda.cuLaunchHostFunc(held, wait, None)
    cuda.launch(kernel, out, stream=held)
    cuda.cuMemcpyDtoDAsync_v2(variable(cuda, module, "scale"), seven, 4, other)
    cuda.cuStreamSynchronize(other)
    gate.set()
    cuda.cuStreamSynchronize(held)
    assert cuda.read(out) == [7]


@gpulink_only
@pytest.mark.parametrize("space", ["global", "const"])
def test_a_kernel_that_cannot_run_spoils_no_variable(cuda, space):
    unsupported = f".entry bad() {{ .reg .b32 r; ld.{space}.u32 r, [scale]; cvta.global.u32 r, r; }}\n"
    if TESTED == "cuda":
        pytest.skip("an NVIDIA GPU runs every instruction")
    module = cuda.load(f"{HEADER}.{space} .u32 scale = 3;\n{unsupported}{reader('k', space)}")
    out = cuda.words(0)
    assert cuda.read(variable(cuda, module, "scale")) == [3]
    cuda.launch(cuda.get("cuModuleGetFunction", module, b"k"), out)
    assert cuda.read(out) == [3]


@gpulink_only
def test_kernels_that_share_a_counter_are_compiled_one_by_one(cuda, tmp_path):
    kernels = "".join(f".entry k{i}() {{ red.global.add.u32 [counter], {i}; }}\n" for i in range(2000))
    module = cuda.load(f"{HEADER}.global .u32 counter;\n{kernels}")
    for name in (b"k5", b"k1999"):
        cuda.launch(cuda.get("cuModuleGetFunction", module, name))
    assert cuda.read(variable(cuda, module, "counter")) == [2004]
    images = [entry.read_bytes() for entry in (tmp_path / "gpulink-cache").rglob("*") if entry.is_file()]
    assert not any(b"\x7fELF" in image and b"k1234" in image for image in images)


def test_variables_hold_each_others_addresses_and_each_load_has_its_own(cuda):
    text = f"""{HEADER}.global .align 1024 .u32 numbers[300] = {{1, 2}};
        .const .u32 padding[3], constant = 40;
        .global .u64 pointers[2] = {{generic(numbers)+4, generic(constant)}};
        .entry k() {{ .reg .b64 a, b; .reg .b32 x, y;
            ld.global.u64 a, [pointers]; ld.global.u64 b, [pointers+8]; ld.u32 x, [a]; ld.u32 y, [b];
            add.u32 x, x, y; mov.u64 a, numbers+1196; st.global.u32 [a], x; }}"""
    first, second = cuda.load(text), cuda.load(text)
    cuda.launch(cuda.get("cuModuleGetFunction", first, b"k"))
    assert variable(cuda, first, "numbers") % (256 if TESTED in ("cuda", "nvidia") else 1024) == 0  # NVIDIA's limit
    assert cuda.read(variable(cuda, first, "numbers"), 300) == [1, 2, *[0] * 297, 42]
    assert cuda.read(variable(cuda, second, "numbers"), 300) == [1, 2, *[0] * 298]


def test_a_managed_variable_is_managed_memory(cuda):
    text = APPEND.replace(".global .u32 counter", ".global .attribute(.managed) .u32 counter") + ".global .u32 plain;"
    library = cuda.get("cuLibraryLoadData", text.encode(), None, None, 0, None, None, 0)
    address = cuda.get("cuLibraryGetManaged", None, library, b"counter")
    assert cuda.get("cuPointerGetAttribute", IS_MANAGED, address, kind=c_int) == 1
    cuda.launch(cuda.get("cuKernelGetFunction", cuda.get("cuLibraryGetKernel", library, b"count")))
    cuda.cuCtxSynchronize()
    assert c_int.from_address(address).value == 6
    assert cuda.result("cuLibraryGetManaged", byref(c_uint64()), None, library, b"plain") == NOT_FOUND
    cuda.cuLibraryUnload(library)


@pytest.mark.parametrize("target", [52, 75, 80])
def test_the_ptx_version_of_a_function_is_its_modules_target(cuda, target):
    function = cuda.function(APPEND.replace("sm_80", f"sm_{target}"))
    assert cuda.get("cuFuncGetAttribute", PTX_VERSION, function, kind=c_int) == target


@pytest.mark.skipif(TESTED in ("cuda", "nvidia"), reason="an NVIDIA GPU reports its own capability")
@pytest.mark.parametrize(("targets", "chosen"), [((75, 80, 90), 80), ((52, 75, 90), 75), ((86, 90), 90)])
def test_a_fatbins_ptx_is_chosen_by_the_reported_capability(cuda, gpulink, tmp_path, targets, chosen):
    for target in targets:
        (tmp_path / str(target)).write_text(APPEND.replace("sm_80", f"sm_{target}"))
    gpulink("bundle", *targets, "--format", "fatbin", "-o", "all")
    function = cuda.function((tmp_path / "all").read_bytes())
    assert cuda.get("cuFuncGetAttribute", PTX_VERSION, function, kind=c_int) == chosen


def test_an_entry_point_of_a_later_version_is_refused(cuda):
    version, address = cuda.get("cuDriverGetVersion", kind=c_int), ctypes.c_void_p()
    assert cuda.result("cuGetProcAddress_v2", b"cuInit", byref(address), version + 1000, 0, None) == INVALID_VALUE


@pytest.mark.parametrize(
    "name", ["cuGLGetDevices_v2", "cuGraphicsGLRegisterImage", "cuGraphicsEGLRegisterImage", "cuVDPAUGetDevice"]
)
def test_the_calls_for_graphics_exist(cuda, name):
    assert hasattr(cuda.library, name)
