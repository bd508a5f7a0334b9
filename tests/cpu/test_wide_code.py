"""Short cuts of wide code whose tests are too large for the simulated GPUs, and which kernels take them."""

import os
import subprocess
import sys

import pytest

HEAD = ".version 8.0\n.target sm_80\n.address_size 64\n"

# The reference divides a parameter by the root of a number that the compiler cannot tell from x.
ROOTS = """
.visible .entry roots(.param .u64 differences, .param .u32 first, .param .u32 step, .param .f32 one)
{
    .reg .pred %differs, %more;
    .reg .b32 %i, %x, %first, %step, %block, %count, %root, %wanted, %got, %one;
    .reg .b64 %differences;
    ld.param.u64 %differences, [differences];
    ld.param.u32 %first, [first];
    ld.param.u32 %step, [step];
    ld.param.f32 %one, [one];
    mov.u32 %i, %tid.x;
    mov.u32 %block, %ctaid.x;
    mad.lo.u32 %i, %block, 256, %i;
    mov.u32 %count, 0;
again:
    mad.lo.u32 %x, %i, %step, %first;
    rsqrt.approx.f32 %got, %x;
    shr.u32 %root, %step, 16;
    add.u32 %root, %root, %x;
    sqrt.rn.f32 %root, %root;
    div.rn.f32 %wanted, %one, %root;
    setp.num.f32 %differs, %root, %root;
    setp.ne.and.u32 %differs, %got, %wanted, %differs;
    @%differs add.u32 %count, %count, 1;
    add.u32 %i, %i, 16384;
    setp.lt.u32 %more, %i, 16777216;
    @%more bra again;
    red.global.add.u32 [%differences], %count;
}
"""

INCREMENT = """
.visible .entry increment(.param .u64 data, .param .u32 first)
{{
    .reg .b32 %index, %first, %v<4>;
    .reg .b64 %at;
    ld.param.u64 %at, [data];
    ld.param.u32 %first, [first];
    mov.u32 %index, %tid.x;
    add.u32 %index, %index, %first;
    mad.wide.u32 %at, %index, {size}, %at;
    ld.global{form} {registers}, [%at];
    add.u32 %v0, %v0, 1;
    {second}
    st.global{form} [%at], {registers};
}}
"""
BYTES = {"size": 1, "form": ".u8", "registers": "%v0", "second": ""}
PAIRS = {"size": 2, "form": ".v2.u8", "registers": "{%v0, %v1}", "second": "add.u32 %v1, %v1, 2;"}
UNLIKE_PAIRS = {**PAIRS, "second": "mad.lo.u32 %v1, %v1, %v1, 2; rem.u32 %v1, %v1, 1001;"}

# Each thread overwrites the vector that the next one reads, and then one that a much later thread has just stored.
SHIFT = """
.visible .entry shift(.param .u64 data)
{{
    .reg .pred %runs;
    .reg .b32 %index, %v<4>;
    .reg .b64 %at;
    ld.param.u64 %at, [data];
    mov.u32 %index, %tid.x;
    mad.wide.u32 %at, %index, 16, %at;
    {guard}
    ld.global.v4.u32 {{%v0, %v1, %v2, %v3}}, [%at+256];
    add.u32 %v0, %v0, 1; add.u32 %v1, %v1, 1; add.u32 %v2, %v2, 1; add.u32 %v3, %v3, 1;
    st.global.v4.u32 [%at+272], {{%v0, %v1, %v2, %v3}};
    st.global.v4.u32 [%at+528], {{%v3, %v3, %v3, %v3}};
}}
"""

# The first warp makes one turn more than the others. Only in the order of the warps does its large addend absorb theirs.
UNEVEN_TURNS = """
.visible .entry sum(.param .u64 total, .param .u64 addends, .param .u32 count)
{
    .reg .pred %more;
    .reg .b32 %index, %count, %stride, %blocks, %sum, %addend;
    .reg .b64 %total, %addends, %at;
    ld.param.u64 %total, [total];
    ld.param.u64 %addends, [addends];
    ld.param.u32 %count, [count];
    mov.u32 %index, %tid.x;
    mov.u32 %stride, %ntid.x;
    mov.u32 %blocks, %nctaid.x;
    mul.lo.u32 %stride, %stride, %blocks;
    setp.eq.u32 %more, %index, 0;
    selp.f32 %sum, 0f4E800000, 0f00000000, %more;
again:
    mad.wide.u32 %at, %index, 4, %addends;
    ld.global.f32 %addend, [%at];
    add.f32 %sum, %sum, %addend;
    add.u32 %index, %index, %stride;
    setp.lt.u32 %more, %index, %count;
    @%more bra again;
    red.global.add.f32 [%total], %sum;
}
"""

# Prints the last 32 of 2^32 records, the 32 beyond them, and the first 32. Only those pages of the mapping are touched.
RUN_ACROSS_THE_WRAP = """
import ctypes, mmap, sys
from ctypes import byref, c_uint32, c_void_p

MAP_NORESERVE = 0x4000
cuda, size = ctypes.CDLL(sys.argv[1]), int(sys.argv[2])
end = size << 32
memory = mmap.mmap(-1, end + mmap.PAGESIZE, mmap.MAP_PRIVATE | MAP_NORESERVE)
values = [c_void_p(ctypes.addressof(ctypes.c_char.from_buffer(memory))), c_uint32(2**32 - 5)]
context, module, kernel = c_void_p(), c_void_p(), c_void_p()
assert not cuda.cuInit(0) and not cuda.cuDevicePrimaryCtxRetain(byref(context), 0) and not cuda.cuCtxSetCurrent(context)
assert not cuda.cuModuleLoadData(byref(module), sys.stdin.buffer.read())
assert not cuda.cuModuleGetFunction(byref(kernel), module, b"increment")
assert not cuda.cuLaunchKernel(kernel, 1, 1, 1, 32, 1, 1, 0, None, (c_void_p * 2)(*map(ctypes.addressof, values)), None)
assert not cuda.cuCtxSynchronize()
sys.stdout.buffer.write(memory[end - 32 * size : end + 32 * size] + memory[: 32 * size])
"""


@pytest.mark.parametrize(
    ("first", "step"),
    [(0x3F800000, 1), (0x3F800010, 1), (0, 256)],
    ids=["from 1 to 4", "in the other lanes", "all sizes"],
)
def test_reciprocal_roots_have_the_bits_of_a_root_and_a_division(gpulink, first, step):
    launch = ["--grid", 64, "--block", 256, "out:u32[1]", f"u32:{first}", f"u32:{step}", "f32:1"]
    result = gpulink("run", "-", "--device", "cpu", "--cpu-path", "simd", *launch, input=HEAD + ROOTS)
    assert result.stdout.split() == ["0"]


@pytest.mark.parametrize(("record", "has_strands"), [(PAIRS, True), (UNLIKE_PAIRS, False)])
def test_threads_that_treat_neighbours_alike_become_several_lanes(gpulink, record, has_strands):
    link = ["link", "-", "-t", "cpu", "--cpu-path", "simd", "--cache", "off", "--time", "-o", "image"]
    notes = gpulink(*link, input=HEAD + INCREMENT.format(**record)).stderr
    assert ("each thread is 2 lanes" in notes) == has_strands


@pytest.mark.parametrize("record", [BYTES, PAIRS, UNLIKE_PAIRS], ids=["bytes", "strands", "records"])
def test_an_index_may_wrap_within_a_full_warp(build, record):
    settings = {"GPULINK_DEVICE": "cpu", "GPULINK_CPU_PATH": "simd", "GPULINK_CACHE": "off"}
    command = [sys.executable, "-c", RUN_ACROSS_THE_WRAP, build / "lib/gpulink/libcuda.so.1", str(record["size"])]
    ptx = (HEAD + INCREMENT.format(**record)).encode()
    result = subprocess.run(command, input=ptx, env={**os.environ, **settings}, capture_output=True, check=True)
    changed, unchanged = bytes([1, 2][: record["size"]]), bytes(record["size"])
    assert result.stdout == unchanged * 27 + changed * 5 + unchanged * 32 + changed * 27 + unchanged * 5


def in_both_tiers(gpulink, ptx, *launch):
    runs = [
        gpulink("run", "-", "--device", "cpu", "--cpu-path", tier, *launch, input=HEAD + ptx)
        for tier in ("threads", "simd")
    ]
    return [run.stdout.split() for run in runs]


@pytest.mark.parametrize("guard", ["", "setp.lt.u32 %runs, %index, 31; @!%runs ret;"], ids=["all lanes", "some"])
def test_a_warp_with_vector_accesses_stays_in_step(gpulink, guard):
    interpreted, wide = in_both_tiers(gpulink, SHIFT.format(guard=guard), "--block", 32, "u32[264]=iota")
    assert interpreted[68:132] == [str(number) for number in range(65, 129)]
    assert wide == interpreted


def test_warps_add_floats_in_their_order_after_a_loop_with_long_strides(gpulink):
    launch = ["--block", 256, "out:u32[1]", "f32[544]=1", "u32:544"]
    assert in_both_tiers(gpulink, UNEVEN_TURNS, *launch) == [[str(0x4E800000)]] * 2
