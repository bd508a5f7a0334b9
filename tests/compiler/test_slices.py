"""Kernels that are compiled apart still behave as one program, whether they are loaded lazily or linked into a file."""

from ctypes import byref, c_int, c_uint64

import pytest
from cuda_api import HEADER, ON_NVIDIA_GPU, TESTED, cuda  # noqa: F401

TARGET = "sm_90" if ON_NVIDIA_GPU else {"cpu": "cpu", "hip": "gfx1100"}[TESTED]


def kernel(name, body):
    """Stores what `body` leaves in %v."""
    return f""".visible .entry {name}(.param .u64 out) {{ .reg .b32 %v; .reg .b64 %a; {body}
        ld.param.u64 %a, [out]; st.global.b32 [%a], %v; ret; }}\n"""


PROGRAM = (
    HEADER
    + ".global .u32 counter = 10;\n.global .u32 table = 3;\n.const .u32 factor = 5;\n.global .u32 unused = 9;\n"
    + ".global .u64 chosen;\n.func (.param .b32 r) seven() { st.param.b32 [r], 7; ret; }\n"
    + kernel("add_one", "atom.global.add.u32 %v, [counter], 1;")
    + kernel("add_two", "atom.global.add.u32 %v, [counter], 2;")
    + kernel("table_a", "ld.global.u32 %v, [table];")
    + kernel("table_b", "ld.global.u32 %v, [table];")
    + kernel("factor_a", "ld.const.u32 %v, [factor];")
    + kernel("factor_b", "ld.const.u32 %v, [factor];")
    + kernel("choose", "mov.u64 %a, seven; st.global.u64 [chosen], %a; mov.b32 %v, 0;")
    + kernel(
        "call_chosen",
        """ld.global.u64 %a, [chosen]; { .param .b32 r; any: .callprototype (.param .b32 _) _ ();
           call (r), %a, (), any; ld.param.b32 %v, [r]; }""",
    )
)


class Module:
    def __init__(self, driver, image):
        self.driver, self.handle, self.out = driver, driver.load(image), driver.words(0)

    def run(self, *names):
        results = []
        for name in names:
            self.driver.launch(self.driver.get("cuModuleGetFunction", self.handle, name.encode()), self.out)
            results += self.driver.read(self.out)
        return results

    def address(self, name):
        address = c_uint64()
        self.driver.cuModuleGetGlobal_v2(byref(address), None, self.handle, name.encode())
        return address.value


@pytest.fixture(params=["lazy", "whole"])
def load(request, cuda, gpulink):  # noqa: F811
    def load_program(program):
        if request.param == "lazy":
            return Module(cuda, program)
        return Module(cuda, gpulink("link", "-", "-t", TARGET, "-o", "-", input=program.encode(), text=False).stdout)

    return load_program


@pytest.fixture
def module(load):
    return load(PROGRAM)


def test_a_written_variable_exists_once(module):
    assert module.run("add_one", "add_two", "add_one") == [10, 11, 13]
    assert module.driver.read(module.address("counter")) == [14]


@pytest.mark.parametrize(("name", "initial"), [("table", 3), ("factor", 5)])
def test_kernels_that_have_run_see_what_the_host_writes(module, name, initial):
    assert module.run(f"{name}_a", f"{name}_b") == [initial, initial]
    module.driver.cuMemcpyHtoD_v2(module.address(name), byref(c_int(42)), 4)
    assert module.run(f"{name}_a", f"{name}_b") == [42, 42]


def test_a_function_pointer_passes_between_kernels(module):
    assert module.run("choose", "call_chosen") == [0, 7]


def test_an_address_in_constant_memory_passes_between_kernels(load):
    """The second kernel has a constant of its own too, at what would be the same offset in a slice of its own."""
    program = HEADER + ".const .u32 lent = 30;\n.const .u32 own = 4;\n"
    program += kernel("lend", "mov.u32 %v, lent;")
    program += kernel(
        "borrow",
        """.reg .b32 %w; ld.param.u64 %a, [out]; ld.global.u32 %v, [%a]; cvt.u64.u32 %a, %v;
           ld.const.u32 %v, [%a]; ld.const.u32 %w, [own]; add.u32 %v, %v, %w;""",
    )
    assert load(program).run("lend", "borrow")[1] == 34


def test_the_host_finds_a_variable_that_no_kernel_uses(module):
    assert module.driver.read(module.address("unused")) == [9]
