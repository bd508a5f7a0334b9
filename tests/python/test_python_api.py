"""The Python API, on the package that the build tree holds."""

import ctypes
import pickle
import re
import sys
from array import array

import pytest
from python_kernels import HEADER, SCALE, TRAP
from toolchains import BUILD, ROOT

sys.path.insert(0, str(BUILD / "lib/gpulink/python"))
import gpulink as api  # noqa: E402
from gpulink import _native  # noqa: E402


@pytest.fixture
def device():
    with api.Device("cpu") as opened:
        yield opened


def test_a_link_gives_an_image_that_describes_itself_and_loads(device):
    demo = ROOT / "examples/demo"
    image = api.link(demo / "kernel.ptx", (demo / "square.ptx").read_text(), target="cpu")
    assert bytes(image).startswith(b"\x7fELF")
    assert device.load(image).kernel_names == [kernel.name for kernel in image.kernels] == ["total"]


def test_inspect_lists_a_bundle():
    entries = api.inspect(api.link(SCALE, target="gfx1100,gfx942"))
    assert [(entry.kind, entry.target) for entry in entries] == [("hsaco", "gfx1100"), ("hsaco", "gfx942")]
    assert entries[0].image.kernels[0].parameters == ((0, 8), (8, 8), (16, 4))


def test_diagnostics_are_an_exception_with_their_places():
    api.check(SCALE)
    with pytest.raises(api.Error, match=r"bad\.ptx:5:5: error") as caught:
        api.check(api.Source("bad.ptx", HEADER + ".entry k() {\n    frobnicate;\n}\n"))
    error = pickle.loads(pickle.dumps(caught.value))
    assert error.status == api.Status.INVALID_CODE
    assert [(each.file, each.line, each.column) for each in error.diagnostics] == [("bad.ptx", 5, 5)]


def test_options_reach_the_linker():
    assert b".entry scale" in bytes(api.link(SCALE, target="cpu", emit="ptx"))
    with pytest.raises(api.Error, match="nonsense"):
        api.link(SCALE, target="cpu", nonsense=True)
    with pytest.raises(TypeError, match="pathlib.Path"):
        api.check(str(ROOT / "examples/demo/kernel.ptx"))


def test_host_arrays_go_there_and_back(device):
    module = device.load(SCALE)
    module.variable("offset").write(array("f", [0.5]))
    values, results = array("f", [1, 2, 3]), array("f", [0] * 3)
    module.kernel("scale")(values, results, 2.0, block=3)
    assert results.tolist() == [2.5, 4.5, 6.5]


def test_arrays_that_overlap_do_so_on_the_device_too(device):
    scale, values = device.load(SCALE).kernel("scale"), array("f", [1, 2, 3, 4])
    scale(values, values, 2.0, block=4)
    scale(values, memoryview(values)[2:], ctypes.c_float(10), block=2)
    assert values.tolist() == [2, 4, 20, 40]


def test_an_array_stays_on_the_device(device):
    scale, held = device.load(SCALE).kernel("scale"), device.upload(array("f", [1, 2]))
    for _ in range(3):
        scale(held, held, 2.0, block=2)
    assert held.read(array("f", [0, 0])).tolist() == [8, 16]


def test_wrong_arguments_are_named(device):
    scale, values = device.load(SCALE).kernel("scale"), array("f", [1] * 4)
    with pytest.raises(TypeError, match="takes 3 arguments, not 2"):
        scale(values, values)
    with pytest.raises(TypeError, match="argument 3 of scale: it has 8 bytes, and the parameter has 4"):
        scale(values, values, ctypes.c_double(1))
    with pytest.raises(ValueError, match="argument 1 of scale: the array is not contiguous"):
        scale(memoryview(values)[::2], values, 1.0)
    with pytest.raises(ValueError, match="one to three sizes"):
        scale(values, values, 1.0, grid=0)
    device.close()
    with pytest.raises(ValueError, match="closed"):
        scale(values, values, 1.0)


def test_the_device_goes_on_after_a_fault(device):
    held = device.upload(array("f", [3]))
    with pytest.raises(api.KernelFault, match="stop") as caught:
        device.load(TRAP).kernel("stop")()
    assert caught.value.status == api.Status.FAULT_TRAP
    device.load(SCALE).kernel("scale")(held, held, 2.0)
    assert array("f", bytes(held))[0] == 6


def test_checking_knows_the_bounds_of_a_host_array():
    values = array("f", [1, 2])
    with api.Device("cpu", check=True) as device, pytest.raises(api.KernelFault, match="allocation of 8 bytes"):
        device.load(SCALE).kernel("scale")(values, values, 2.0, block=3)
    assert values.tolist() == [1, 2]


def test_a_launch_on_amd(amd_interpreter, monkeypatch):
    for name, value in amd_interpreter().items():
        monkeypatch.setenv(name, value)
    values = array("f", [1, 2])
    with api.Device() as device:
        device.load(SCALE).kernel("scale")(values, values, 3.0, block=2)
        assert (device.info.kind, values.tolist()) == ("hip", [3, 6])


def test_the_declarations_are_those_of_the_headers(tools, tmp_path):
    header = (ROOT / "include/gpulink/gpulink.h").read_text()
    statuses = re.findall(r"GPULINK_(?:ERROR_)?(\w+) = (\d+)", header.split("} gpulink_status;")[0])[1:]
    assert {name: int(value) for name, value in statuses} == {status.name: status.value for status in api.Status}
    lines = ["#include <gpulink/device.h>", "#include <gpulink/offload.h>"]
    lines.append(f'_Static_assert(sizeof(gpulink_launch) == {ctypes.sizeof(_native.Launch)}, "");')
    for name in "Diagnostic", "Input", "Parameter", "KernelInfo", "Entry", "DeviceInfo", "Launch":
        struct, c_name = getattr(_native, name), "gpulink" + re.sub("([A-Z])", r"_\1", name).lower()
        for field, _ in struct._fields_:
            lines.append(f'_Static_assert(offsetof({c_name}, {field}) == {getattr(struct, field).offset}, "");')
    (tmp_path / "layout.c").write_text("\n".join(lines))
    tools("cc", "-fsyntax-only", "-I", ROOT / "include", "layout.c")
