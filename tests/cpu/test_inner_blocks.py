"""Inner blocks run code of their own, which must give what any other block would."""

import pytest

HEAD = """.version 8.0
.target sm_80
.address_size 64
.extern .shared .align 16 .b32 dynamic[];
.visible .entry k(.param .u64 data, .param .u32 bound) {
.shared .align 16 .b32 s[64]; .reg .b32 %t, %i, %n, %own, %x, %y; .reg .b64 %data, %mine, %w; .reg .pred %p;
ld.param.u64 %data, [data]; ld.param.u32 %n, [bound]; mov.u32 %t, %tid.x; mov.u32 %i, %ctaid.x; mov.u32 %x, %ntid.x;
mad.lo.u32 %i, %i, %x, %t; mad.wide.s32 %mine, %i, 4, %data; mov.u32 %own, s; mad.lo.u32 %own, %t, 4, %own;
"""
FUSED, UNFUSED = "inner blocks of 64 x 1 run as one warp", "inner blocks run without tests"


@pytest.fixture
def run(gpulink, tmp_path):
    """Word i starts as i."""

    def run(body, note, *flags, block=64, grid=1, words=64, bound=0, status=0):
        (tmp_path / "k.ptx").write_text(HEAD + body + "}")
        arguments = [*flags, "-b", block, "-g", grid, f"u32[{words}]=iota", f"s32:{bound}"]
        result = gpulink(
            "run", "k.ptx", "-d", "cpu", "--cpu-path", "simd", "--time", "--cache", "off", *arguments, status=status
        )
        assert note in result.stderr
        return [int(word) for word in result.stdout.split()]

    return run


@pytest.mark.parametrize("bound", [0, 63, 64, 65, 250, 256])
@pytest.mark.parametrize("block", [64, 32])
def test_a_reduction_is_right_in_whole_blocks_in_the_last_and_at_another_size(run, block, bound):
    body = """mov.u32 %x, 0; setp.lt.s32 %p, %i, %n; @%p ld.global.u32 %x, [%mine]; st.shared.u32 [%own], %x;
        mov.u32 %n, %ntid.x;
    turn: bar.sync 0; shr.u32 %n, %n, 1; setp.lt.u32 %p, %t, %n; mad.lo.u32 %y, %n, 4, %own;
        @%p ld.shared.u32 %y, [%y]; @%p add.u32 %x, %x, %y; @%p st.shared.u32 [%own], %x;
        setp.gt.u32 %p, %n, 1; @%p bra turn;
        setp.eq.u32 %p, %t, 0; @%p st.global.u32 [%mine], %x;"""
    sums = run(body, FUSED, block=block, grid=256 // block, words=256, bound=bound)[::block]
    assert sums == [sum(range(first, min(first + block, bound))) for first in range(0, 256, block)]


def test_the_highest_lane_wins_where_constant_thread_numbers_make_two_addresses_one(run):
    body = """st.shared.u32 [%own], 0; bar.sync 0; mov.u32 %own, s;
        shr.u32 %x, %t, 5; mad.lo.u32 %x, %x, 4, %own; st.shared.u32 [%x], %t;
        setp.lt.u32 %p, %t, 32; selp.u32 %y, 0, 4, %p; add.u32 %y, %y, %own; ld.shared.u32 %y, [%y];
        st.global.u32 [%mine], %y;"""
    assert run(body, FUSED) == [31] * 32 + [63] * 32


def test_the_highest_lane_wins_where_a_clamp_falls_away(run):
    body = """min.s32 %x, %i, %n; shr.u32 %x, %x, 1; mad.wide.s32 %w, %x, 4, %data; st.global.u32 [%w], %i;
        shr.u32 %x, %i, 1; mad.wide.s32 %w, %x, 4, %data; ld.global.u32 %y, [%w]; st.global.u32 [%mine+256], %y;"""
    assert run(body, UNFUSED, words=128, bound=100)[64:] == [t | 1 for t in range(64)]


def test_each_warp_does_its_atomics_before_the_next(run):
    body = """st.shared.u32 [%own], %t; bar.sync 0; red.global.add.u32 [%data], 1; setp.eq.u32 %p, %n, 0; @%p bra end;
        red.global.max.u32 [%data], 40; ld.shared.u32 %x, [s+4]; st.global.u32 [%mine+4], %x;
    end: ret;"""
    assert run(body, "SIMD path", words=65, bound=1)[0] == 72


@pytest.mark.parametrize(
    ("barrier", "note"), [("", UNFUSED), ("st.shared.u32 [%own], %t; bar.sync 0;", FUSED)], ids=["plain", "fused"]
)
def test_one_host_thread_draws_tickets_in_the_order_of_the_blocks(run, monkeypatch, barrier, note):
    monkeypatch.setenv("GPULINK_THREADS", "1")
    body = f"""{barrier} mov.u32 %y, 0; setp.gt.s32 %p, %i, 0; @%p ld.global.u32 %y, [%mine+4092];
        atom.global.add.u32 %x, [%data], 1; st.global.u32 [%mine+8192], %x; st.global.u32 [%mine+12288], %y;"""
    assert run(body, note, grid=16, words=4096)[2048:3072:64] == list(range(0, 1024, 64))


def test_gangs_take_no_turns_round_atomics_of_two_kinds(run):
    body = """turn: mad.wide.s32 %w, %i, 4, %data; ld.global.u32 %x, [%w+4]; red.global.add.u32 [%data], 1;
        red.global.max.u32 [%data], %x; add.u32 %i, %i, %n; setp.lt.u32 %p, %i, 128; @%p bra turn;"""
    total = 0
    for first in (0, 64, 32, 96):
        total = max(total + 32, first + 32)
    assert run(body, "SIMD path", words=129, bound=64)[0] == total


@pytest.mark.parametrize(("shared_bytes", "status"), [(8192, 0), (0, 1)])
def test_dynamic_shared_memory_that_the_launch_forgot_is_a_fault(run, shared_bytes, status):
    body = """st.shared.u32 [%own], %t; mov.u32 %x, dynamic; mad.lo.u32 %x, %t, 4, %x; st.shared.u32 [%x+4096], %t;
        bar.sync 0; ld.shared.u32 %y, [dynamic+4100]; st.global.u32 [%mine], %y;"""
    assert run(body, FUSED, "--shared", shared_bytes, status=status) == ([] if status else [1] * 64)
