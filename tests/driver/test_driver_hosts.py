"""What the driver API must not do to the process that it runs in, on the CPU and on the AMD interpreter."""

import subprocess

import pytest
from cuda_api import HEADER, TESTED, output_of

pytestmark = pytest.mark.skipif(TESTED != "cpu", reason="these choose their own devices")

STORE = HEADER + ".entry k(.param .u64 p) { .reg .b64 a; ld.param.u64 a, [p]; st.global.u32 [a], 1; }"
MEASURES = """
def mappings(): return len(open("/proc/self/maps").readlines())
def resident(): return int(open("/proc/self/statm").read().split()[1]) * 4096
def free(): return cuda.get("cuMemGetInfo_v2", None)
"""


def check(build, program):
    try:
        return output_of(build, MEASURES + program).stdout
    except subprocess.CalledProcessError as failure:
        pytest.fail(failure.stderr)


def test_device_memory_is_counted(build):
    check(
        build,
        """
total, before, held, address = cuda.get("cuDeviceTotalMem_v2", 0), free(), [], c_uint64()
while len(held) < 100 and not (result := cuda.result("cuMemAlloc_v2", byref(address), total // 16)):
    held.append(address.value)
assert result == OUT_OF_MEMORY and 0 < len(held) <= 16 and free() < total // 16
for address in held:
    cuda.cuMemFree_v2(address)
assert free() >= before
""",
    )


def test_many_allocations_and_modules_share_mappings(build):
    check(
        build,
        f"""
cuda.function({STORE!r})
before = mappings()
for _ in range(2000):
    cuda.get("cuMemAlloc_v2", 600_000)
    cuda.function({STORE!r})
assert mappings() - before < 500
""",
    )


def test_freed_blocks_go_back_to_the_system(build):
    check(
        build,
        """
before, blocks = resident(), [cuda.get("cuMemAlloc_v2", 8192) for _ in range(40_000)]
for block in blocks:
    ctypes.memset(block, 1, 8192)
assert resident() - before > 300 << 20
for index, block in enumerate(blocks):
    if index % 300:
        cuda.cuMemFree_v2(block)
assert resident() - before < 80 << 20
assert all(ctypes.string_at(block, 8192) == bytes([1]) * 8192 for block in blocks[::300])
""",
    )


@pytest.mark.parametrize(
    "change",
    [
        "faulthandler.enable()",
        "faulthandler.enable(); cuda.launch(kernel, out); cuda.cuCtxSynchronize(); faulthandler.disable()",
        "signal.signal(signal.SIGSEGV, signal.SIG_DFL)",
        "signal.signal(signal.SIGSEGV, lambda *_: None)",
    ],
)
def test_a_fault_stays_an_error_after_the_host_changes_its_handler(build, change):
    result = output_of(
        build,
        f"""
import faulthandler, signal
kernel, out = cuda.function({STORE!r}), cuda.words(0)
for _ in range(20):
    {change}
    cuda.launch(kernel, out)
    cuda.cuCtxSynchronize()
cuda.launch(kernel, 8)
print(cuda.result("cuCtxSynchronize"))
""",
    )
    assert result.stdout == "700\n" and "Fatal Python error" not in result.stderr


def test_the_hosts_own_fault_reaches_its_handler_once(build):
    with pytest.raises(subprocess.CalledProcessError) as failure:
        output_of(
            build,
            f"""
import faulthandler
faulthandler.enable()
cuda.launch(cuda.function({STORE!r}), cuda.words(0))
cuda.cuCtxSynchronize()
ctypes.string_at(8)
""",
        )
    assert failure.value.returncode == -11 and failure.value.stderr.count("Fatal Python error") == 1


def test_exec_starts_a_program_with_gccs_address_sanitizer(gpulink, tools):
    tools("gcc", "-fsanitize=address", tools.write("a.c", 'int puts(const char *); int main(void) { puts("ran"); }'))
    assert gpulink("exec", "--", "./a.out").stdout == "ran\n"


# ---- As HIP behaves ----


@pytest.fixture
def on_amd(build, amd_interpreter, monkeypatch):
    def run(program, arch="gfx1100"):
        for name, value in amd_interpreter(arch).items():
            monkeypatch.setenv(name, value)
        monkeypatch.setattr("cuda_api.TESTED", "hip")
        return check(build, f"hip = ctypes.CDLL({amd_interpreter()['GPULINK_HIP_LIBRARY']!r})\n{program}")

    return run


@pytest.mark.parametrize("arch", ["gfx90a", "gfx1030", "gfx1100"])
@pytest.mark.parametrize("allocation", ['"cuMemAllocManaged", 16, 1', '"cuMemAllocHost_v2", 16'])
def test_atomics_are_right_in_managed_and_pinned_memory(on_amd, arch, allocation):
    text = (
        HEADER
        + """.entry k(.param .u64 p) { .reg .b64 a; .reg .b32 t; ld.param.u64 a, [p]; mov.u32 t, %tid.x;
        red.global.add.f32 [a], 0f3F800000; red.global.max.u32 [a+4], t; red.global.or.b32 [a+8], t;
        red.global.inc.u32 [a+12], 1000; }"""
    )
    on_amd(
        f"""
memory = cuda.get({allocation})
ctypes.memset(memory, 0, 16)
cuda.launch(cuda.function({text!r}), memory, block=(100, 1, 1))
cuda.cuCtxSynchronize()
assert list((c_int * 4).from_address(memory)) == [0x42C80000, 99, 127, 100]
""",
        arch,
    )


def test_no_kernel_writes_after_a_trap(on_amd):
    on_amd(f"""
trap, store, out = cuda.function(HEADER + ".entry k() {{ trap; }}"), cuda.function({STORE!r}), cuda.get("cuMemAllocHost_v2", 4)
c_int.from_address(out).value = 0
cuda.launch(trap)
cuda.try_launch(store, out)
assert cuda.result("cuCtxSynchronize") == 719 and c_int.from_address(out).value == 0
""")


def test_a_query_and_a_streams_end_wait_for_no_other_work(on_amd):
    text = (
        HEADER
        + """.extern .func (.param .b32 r) vprintf(.param .b64 f, .param .b64 a);
        .global .b8 line[3] = {120, 10, 0};
        .entry k() { .reg .b64 f; .reg .b32 r; cvta.global.u64 f, line; call (r), vprintf, (f, 0); }"""
    )
    assert (
        on_amd(f"""
stream, event = cuda.get("cuStreamCreate", NON_BLOCKING), cuda.get("cuEventCreate", 0)
cuda.launch(cuda.function({text!r}), stream=stream)
cuda.cuEventRecord(event, stream)
hip.amdsimPretendBusy(1)
cuda.cuEventQuery(event)
cuda.cuStreamDestroy_v2(stream)
assert hip.amdsimPretendBusy(0) == 0
""")
        == "x\n"
    )


def test_a_gpu_without_cooperative_launch_says_so_and_lives_on(on_amd, monkeypatch):
    monkeypatch.setenv("AMDSIM_NO_COOPERATIVE_LAUNCH", "1")
    on_amd(f"""
kernel, out = cuda.function({STORE!r}), cuda.words(0)
assert cuda.get("cuDeviceGetAttribute", 95, 0, kind=c_int) == 0
assert cuda.result("cuLaunchCooperativeKernel", kernel, *[1] * 6, 0, None, pointers_to([out])) == NOT_SUPPORTED
cuda.launch(kernel, out)
assert cuda.read(out) == [1]
""")


def test_registered_memory_may_have_another_address_on_the_device(on_amd, monkeypatch):
    monkeypatch.setenv("AMDSIM_REGISTERED_APART", "1")
    on_amd(f"""
words = (c_int * 4)()
cuda.cuMemHostRegister_v2(words, 16, 2)
there = cuda.get("cuMemHostGetDevicePointer_v2", words, 0)
assert there != ctypes.addressof(words) == cuda.get("cuPointerGetAttribute", 4, there)
cuda.cuMemsetD32_v2(there, 9, 4)
cuda.launch(cuda.function({STORE!r}), there + 4)
assert cuda.read(there, 4) == list(words) == [9, 1, 9, 9]
cuda.cuMemHostUnregister(words)
assert cuda.result("cuMemsetD32_v2", there, 9, 4) == INVALID_VALUE
""")
