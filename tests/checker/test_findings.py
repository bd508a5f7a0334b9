"""Each kernel is clean as it stands, and has a bug at the marked lines once the part in «…» is taken away."""

import re

import pytest
from kernels import marked_lines, read_reports, source_of, with_optional_lines, without_optional_lines

WAIT = "wait: mbarrier.try_wait.parity.shared.b64 %p, [bar], 0; @!%p bra wait;"
LAST_BLOCK = "atom.global.inc.u32 %x, [%g+1024], 100; setp.eq.u32 %p, %x, 3; @!%p exit;"
LOCK = "lock: atom.global.cas.b32 %x, [%g+1024], 0, 1; setp.ne.u32 %p, %x, 0; @%p bra lock;"
FRAME = ".local .align 4 .b8 depot[32]; .reg .b64 %SPL, %a, %c; mov.u64 %SPL, depot; add.u64 %a, %SPL, 0;"
MULTIPLY = """st.shared.u32 [%own], 0; st.shared.u32 [%own+256], 0; bar.sync 0; mov.u64 %w, 0;
    wgmma.fence.sync.aligned;
    wgmma.mma_async.sync.aligned.m64n8k16.f32.f16.f16 {%f0,%f1,%f2,%f3}, {%t,%t,%t,%t}, %w, 0, 1, 1, 0; // here
    wgmma.commit_group.sync.aligned; «wgmma.wait_group.sync.aligned 0;»""".replace("st.shared.u32 [%own+256], 0; ", "")

# The kind of report, the grid, the block and the body.
CASES = {
    "between warps": ("race", 1, 64, """
        st.shared.u32 [%own], %t; // here
        «bar.sync 0;»
        ld.shared.u32 %x, [tile+252]; // here
        st.global.u32 [%mine], %t;"""),
    "within a warp": ("race", 1, 32, """
        st.shared.u32 [%own], %t; // here
        «bar.warp.sync -1;»
        ld.shared.u32 %x, [tile+4]; // here"""),
    "through volatile memory": ("race", 1, 32, """
        st.volatile.shared.u32 [%own], %t; // here
        «bar.warp.sync -1;»
        ld.volatile.shared.u32 %x, [tile+4]; // here
        st.global.u32 [%mine], %x;"""),
    "a write after many reads": ("race", 1, 96, """
        @%first st.shared.u32 [flag], 1; bar.sync 0;
        ld.shared.u32 %x, [flag]; // here
        st.global.u32 [%mine], %x; bar.warp.sync -1; «bar.sync 0;» setp.eq.u32 %p, %t, 95;
        @%p st.shared.u32 [flag], 2; // here"""),
    "a barrier that leaves a warp out": ("race", 1, 96, """
        setp.ge.u32 %p, %t, 64; @%p st.shared.u32 [%own], %t; // here
        «@%p bar.arrive 1, 96; @!%p bar.sync 1, 96;» @!%p bar.sync 2, 64;
        @!%p ld.shared.u32 %x, [tile+256]; // here
        st.global.u32 [%mine], %t;"""),
    "one of many readers that a barrier leaves out": ("race", 1, 128, """
        @%first st.shared.u32 [flag], 1; bar.sync 0;
        ld.shared.u32 %x, [flag]; // here
        st.global.u32 [%mine], %x; «bar.sync 0;» shr.u32 %y, %t, 5; setp.eq.u32 %p, %y, 1; @%p exit;
        bar.sync 1, 96; setp.eq.u32 %p, %t, 127;
        @%p st.shared.u32 [flag], 2; // here"""),
    "stores of different values": ("race", 2, 64, """
        mov.u32 %x, %b; «mov.u32 %x, 7;»
        st.global.u32 [%g], %x; // here"""),
    "halves of one word": ("race", 2, 1, """
        mov.u64 %w, %g; «mad.wide.u32 %w, %b, 2, %g;»
        st.global.u16 [%w], %b; // here"""),
    "an atomic and a plain read": ("race", 1, 64, """
        red.global.add.u32 [%g], 1; // here
        «bar.sync 0;» setp.eq.u32 %p, %t, 63;
        @%p ld.global.u32 %x, [%g]; // here"""),
    "an atomic's scope": ("race", 2, 1, """
        «red.gpu.global.add.u32 [%g], 1; exit;»
        red.cta.global.add.u32 [%g], 1; // here"""),
    "no fence before the flag": ("race", 4, 1, f"""
        mad.wide.u32 %w, %b, 4, %g; st.global.u32 [%w], %b; // here
        «membar.gl;» {LAST_BLOCK} membar.gl;
        ld.global.v4.u32 {{%f0,%f1,%f2,%f3}}, [%g]; // here"""),
    "a fence for the block alone": ("race", 4, 1, f"""
        mad.wide.u32 %w, %b, 4, %g; st.global.u32 [%w], %b; // here
        membar.cta; «membar.gl;» {LAST_BLOCK} membar.gl;
        ld.global.v4.u32 {{%f0,%f1,%f2,%f3}}, [%g]; // here"""),
    "a flag that is polled": ("race", 2, 1, """
        setp.eq.u32 %p, %b, 0; @%p bra poll;
        st.global.u32 [%g], 5; // here
        membar.gl; st.volatile.global.u32 [%g+4], 1; exit;
        poll: ld.volatile.global.u32 %x, [%g+4]; setp.eq.u32 %p, %x, 0; @%p bra poll; «membar.gl;»
        ld.global.u32 %x, [%g]; // here
        st.global.u32 [%g+4], 0;"""),
    "a counter that one block clears": ("race", 2, 1, """
        setp.eq.u32 %p, %b, 0; «setp.eq.u32 %p, %b, 2;»
        @%p st.global.u32 [%g], 5; // here
        atom.global.add.u32 %x, [%g], 1; // here
        st.shared.u32 [flag], %x;"""),
    "a count that is read early": ("race", 2, 1, """
        atom.global.add.u32 %x, [%g], 1; // here
        mad.wide.u32 %w, %x, 4, %g; st.global.u32 [%w+4], 1; setp.eq.u32 %p, %b, 1; «exit;»
        @%p ld.global.u32 %y, [%g]; // here"""),
    "volatile data between warps": ("race", 1, 64, """
        st.shared.u32 [%own], 0; bar.sync 0;
        st.volatile.shared.u32 [%own], %t; // here
        bar.warp.sync -1; «bar.sync 0;»
        ld.volatile.shared.u32 %x, [tile+252]; // here
        st.global.u32 [%mine], %x;"""),
    "a lock that one lane takes for its warp": ("race", 2, 32, f"""
        @!%first bra held; {LOCK} held: bar.warp.sync -1; «membar.gl;»
        add.u32 %y, %b, 1; st.global.u32 [%mine], %y; // here
        membar.gl; bar.warp.sync -1; @%first atom.global.exch.b32 %x, [%g+1024], 0;"""),
    "a lane that waits, and tells its warp by a shuffle": ("race", 1, 64, """
        @%first st.shared.u32 [flag], 0; bar.sync 0; setp.ge.u32 %p, %t, 32; @%p bra reader; @!%first exit;
        st.shared.u32 [tile], 5; // here
        st.release.cta.shared.u32 [flag], 1; exit;
        reader: setp.ne.u32 %p, %t, 32; @%p bra told;
        poll: ld.acquire.cta.shared.u32 %x, [flag]; setp.eq.u32 %p, %x, 0; @%p bra poll;
        told: «shfl.sync.idx.b32 %x, %x, 0, 31, -1;»
        ld.shared.u32 %y, [tile]; // here
        st.global.u32 [%mine], %t;"""),
    "work in place behind a flag without fences": ("race", 2, 1, """
        setp.eq.u32 %p, %b, 1; @%p bra poll;
        ld.global.u32 %x, [%g]; // here
        «bar.sync 0;» st.volatile.global.u32 [%g+4], 1; exit;
        poll: ld.volatile.global.u32 %x, [%g+4]; setp.eq.u32 %p, %x, 0; @%p bra poll;
        st.global.u32 [%g], 5; // here"""),
    "a barrier of the program's own": ("race", 3, 1, """
        mov.u32 %y, 3; mov.u32 %z, 6; bra arrive;
        between: «setp.eq.u32 %p, %b, 0; @!%p bra arrive;»
        add.u32 %x, %b, 1; st.global.u32 [%g], %x; // here
        arrive: red.release.gpu.global.add.u32 [%g+4], 1;
        poll: ld.acquire.gpu.global.u32 %x, [%g+4]; setp.lt.u32 %p, %x, %y; @%p bra poll;
        add.u32 %y, %y, 3; setp.le.u32 %p, %y, %z; @%p bra between;"""),
    "a reader that only prints": ("race", 1, 64, f"""{FRAME}
        @%first st.shared.u32 [flag], 1; // here
        «bar.sync 0;» setp.ne.u32 %p, %t, 63; @%p exit;
        ld.shared.u32 %x, [flag]; // here
        mad.wide.u32 %a, %b, 4, %a; st.local.u32 [%a], %x;"""),
    "cp.async": ("race", 1, 32, """
        cp.async.ca.shared.global [%own], [%mine], 4; // here
        cp.async.commit_group; cp.async.commit_group; cp.async.wait_group 2; «cp.async.wait_group 1;»
        ld.shared.u32 %x, [%own]; // here"""),
    "a bulk copy's destination": ("race", 1, 1, f"""
        mbarrier.init.shared.b64 [bar], 1; mbarrier.arrive.expect_tx.shared.b64 _, [bar], 64;
        cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [tile], [%g], 64, [bar]; // here
        «{WAIT}»
        ld.shared.u32 %x, [tile+60]; // here"""),
    "a bulk copy's source": ("race", 1, 1, """
        st.shared.v4.u32 [tile], {1, 2, 3, 4};
        cp.async.bulk.global.shared::cta.bulk_group [%g], [tile], 16; // here
        cp.async.bulk.commit_group; «cp.async.bulk.wait_group.read 0;»
        st.shared.u32 [tile], 9; // here"""),
    "an mbarrier's phase": ("race", 1, 64, f"""
        @%first mbarrier.init.shared.b64 [bar], 64; bar.sync 0;
        st.shared.u32 [%own], %t; // here
        mbarrier.arrive.shared.b64 _, [bar]; «{WAIT}»
        ld.shared.u32 %x, [tile]; // here"""),
    "wgmma's accumulators": ("race", 1, 128, f"""{MULTIPLY}
        st.global.u32 [%mine], %f0; // here"""),
    "wgmma's factors": ("race", 1, 128, f"""{MULTIPLY} bar.sync 0;
        st.shared.u32 [%own], 1; // here"""),
    "a result": ("uninitialized", 1, 32, """
        «st.shared.u32 [%own], 1;»
        ld.shared.u32 %x, [%own]; // here
        add.u32 %x, %x, 1; shfl.sync.bfly.b32 %y, %x, 1, 31, -1;
        st.global.u32 [%mine], %y; // here"""),
    "a branch": ("uninitialized", 1, 1, """
        «st.shared.u32 [flag], 1;»
        ld.shared.u32 %x, [flag]; // here
        setp.eq.u32 %p, %x, 77;
        @%p exit; // here
        st.global.u32 [%g], 1;"""),
    "an address": ("uninitialized", 1, 1, """
        «st.shared.u32 [flag], 1;»
        ld.shared.u32 %x, [flag]; // here
        and.b32 %x, %x, 3; mad.wide.u32 %w, %x, 4, %g;
        ld.global.u32 %x, [%w]; // here"""),
    "a vector that is more than padding": ("uninitialized", 1, 1, """
        «st.shared.u8 [tile], 1;»
        ld.shared.v4.u32 {%f0,%f1,%f2,%f3}, [tile]; // here
        st.global.v4.u32 [%g], {%f0,%f1,%f2,%f3}; // here"""),
    "a structure that is more than padding": ("uninitialized", 1, 1, """
        «st.shared.u8 [tile], 1;»
        ld.shared.u32 %x, [tile]; st.global.u32 [%g], %x;
        ld.shared.u32 %y, [tile+4]; // here
        st.global.u32 [%g+4], %y; // here"""),
    "a local array": ("uninitialized", 1, 1, f"""{FRAME}
        mad.wide.u32 %a, %t, 4, %a; st.local.u32 [%a], 1; «st.local.u8 [%a+4], 1;»
        ld.local.u32 %x, [%a+4]; // here
        st.global.u32 [%g], %x; // here"""),
    "a value that waits in local memory": ("uninitialized", 1, 1, f"""{FRAME}
        «st.shared.u32 [flag], 1;»
        ld.shared.u32 %x, [flag]; // here
        mad.wide.u32 %a, %t, 4, %a; st.local.u32 [%a], %x; cvta.local.u64 %a, %a; ld.u32 %y, [%a];
        st.global.u32 [%g], %y; // here"""),
    "an argument and a result": ("uninitialized", 1, 32, """
        «st.shared.u32 [%own], 1;»
        ld.shared.u32 %x, [%own]; // here
        call (%y), second_if_first, (%t, %x); call (%z), second_if_first, (1, %t); st.global.u32 [%mine+128], %z;
        st.global.u32 [%mine], %y; // here"""),
    "the sums of a matrix product": ("uninitialized", 1, 32, """
        «st.shared.u32 [%own], 0;»
        ld.shared.u32 %x, [%own]; // here
        mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 {%f0,%f1,%f2,%f3}, {%b,%b}, {%b}, {%b,%x,%b,%b};
        st.global.u32 [%mine+128], %f0;
        st.global.u32 [%mine], %f1; // here"""),
    "a value that is not selected": ("uninitialized", 1, 32, """
        @%first st.shared.u32 [tile], 1;
        ld.shared.u32 %x, [%own]; // here
        mul.lo.u32 %x, %x, 3; «selp.u32 %x, %x, 0, %first;»
        st.global.u32 [%mine], %x; // here"""),
    "a counter": ("uninitialized", 1, 1, """
        «st.shared.u32 [flag], 0;»
        red.shared.add.u32 [flag], 1; // here"""),
    "a lane outside its mask": ("barrier", 1, 32, """
        mov.u32 %y, 0xffff; setp.gt.u32 %p, %t, 16; «setp.gt.u32 %p, %t, 15;» @%p exit;
        vote.sync.ballot.b32 %x, %first, %y; // here"""),
    "a lane that never shuffles": ("barrier", 1, 32, """
        setp.gt.u32 %p, %t, 15; «setp.gt.u32 %p, %t, 16;» @%p exit;
        shfl.sync.idx.b32 %x, %t, 16, 31, -1; // here
        st.global.u32 [%mine], %x; // here"""),
    "a warp that skips a barrier": ("barrier", 1, 64, """
        setp.lt.u32 %p, %t, 32; «setp.lt.u32 %p, %t, 64;»
        @%p bar.sync 0; // here
        bar.sync 0; // here"""),
    "lanes that skip a barrier": ("barrier", 1, 32, """
        setp.lt.u32 %p, %t, 16; «setp.lt.u32 %p, %t, 32;»
        @%p bar.sync 0; // here
        bar.sync 0; // here"""),
}  # fmt: skip


@pytest.fixture
def check(gpulink, tmp_path):
    def run(body, grid=1, block=1, status=0, **settings):
        (tmp_path / "k.ptx").write_text(source_of(body))
        settings = {"GPULINK_CHECK_REPORT": str(tmp_path / "reports"), **settings}
        return gpulink("run", "k.ptx", "--check", "-g", grid, "-b", block, "u32[512]", status=status, env=settings)

    return run


@pytest.mark.parametrize("name", CASES)
def test_the_clean_kernel_is_not_accused(check, name):
    _, grid, block, body = CASES[name]
    assert check(with_optional_lines(body), grid, block).stderr == ""


@pytest.mark.parametrize("name", CASES)
def test_the_bug_is_found_at_its_lines(check, tmp_path, name):
    kind, grid, block, body = CASES[name]
    body = without_optional_lines(body)
    result = check(body, grid, block, status=1)
    found = [
        (report["kind"], {access["ptx"]["line"] for access in report["accesses"]})
        for report in read_reports(tmp_path / "reports")
    ]
    assert (kind, marked_lines(body)) in found, result.stderr
    assert result.stdout, "the kernel must have run to its end"


def test_a_report_names_both_threads_and_the_variable_once_with_a_count(check):
    body = "st.shared.u32 [%own], %t;\nld.shared.u32 %x, [tile+128];"
    [error, *notes] = re.findall(
        r"(?:error|note): (.*)", check(body, grid=3, block=33, status=1, GPULINK_THREADS="1").stderr
    )
    assert re.fullmatch(
        r"race at offset 128 of the shared variable 'tile'; no barrier .* \(\d+ times in this launch\)", error
    )
    assert sorted(note.rpartition(": ")[2] for note in notes) == ["read of 4 bytes", "write of 4 bytes"]
    assert any(note.startswith("thread (32,0,0) of block (0,0,0) of 'k'") for note in notes)


def test_an_inlined_line_is_followed_to_its_callers(check, tmp_path):
    body = """.loc 1 30 1
        .loc 1 20 1, function_name f, inlined_at 1 30 1
        .loc 2 10 1, function_name g, inlined_at 1 20 1
        st.global.u32 [%g], %t; }
        .file 1 "café\tcrème.cu"
        .file 2 "intrinsics.h"
        .func unused() {"""
    assert ".cu:30:1: error: race" in check(body, block=2, status=1).stderr
    [report] = read_reports(tmp_path / "reports")
    assert [place["line"] for place in report["accesses"][0]["source"]] == [10, 20, 30]


def test_a_spare_warp_that_discards_what_it_read_is_not_accused(check):
    body = """and.b32 %x, %t, 31; mad.wide.u32 %w, %x, 4, %g; ld.global.u32 %y, [%w]; add.u32 %y, %y, 1;
        setp.lt.u32 %p, %t, 32; @%p st.global.u32 [%w], %y;"""
    assert check(body, block=64).stderr == ""


def test_the_first_guess_of_a_swap_loop_is_no_race(check):
    body = """ld.global.u32 %x, [%g]; again: add.u32 %y, %x, 1; atom.global.cas.b32 %z, [%g], %x, %y;
        setp.ne.u32 %p, %z, %x; mov.u32 %x, %z; @%p bra again;"""
    assert check(body, grid=2, block=64).stdout.startswith("128 ")


def test_an_access_that_leaves_its_variable_for_a_neighbour_is_a_fault(check):
    error = check("st.shared.u32 [%own+512], 1;", status=1).stderr
    assert "out-of-bounds shared write" in error and "offset 512 in the variable 'tile' of 512 bytes" in error


def test_the_variables_of_a_frame_have_bounds_of_their_own(check):
    body = f"{FRAME} add.u64 %c, %SPL, 12; mad.wide.u32 %a, %t, 4, %a; st.local.u32 [%a], 1; st.local.u32 [%c+16], 1;"
    assert check(body, block=3).stderr == ""
    assert "offset 12 in a variable of 12 bytes" in check(body, block=4, status=1).stderr


def test_an_intrinsic_that_is_called_takes_the_line_of_its_call(check, tmp_path):
    body = """ld.global.u32 %x, [%g]; again: add.u32 %y, %x, 1;
        call (%z), swap, (%g, %x, %y); // here
        setp.ne.u32 %p, %z, %x; mov.u32 %x, %z; @%p bra again;
        «exit;» st.global.u32 [%g], %t; // here"""
    assert check(with_optional_lines(body), block=64).stderr == ""
    check(without_optional_lines(body), block=64, status=1)
    lines = [{access["ptx"]["line"] for access in report["accesses"]} for report in read_reports(tmp_path / "reports")]
    assert marked_lines(body) in lines


@pytest.mark.parametrize(
    ("lines", "status"),
    [("race k", 0), ("\ufeff# known\r\n* k.ptx:13 \r\n", 0), ("race *.ptx", 0), ("uninitialized k\nrace other", 1)],
)
def test_known_reports_can_be_suppressed(check, tmp_path, lines, status):
    (tmp_path / "known").write_bytes(lines.encode())
    result = check("st.global.u32 [%g], %t;", block=2, status=status, GPULINK_CHECK_SUPPRESS="known")
    assert ("race" in result.stderr) == bool(status)


def test_a_mistake_in_the_suppressions_is_named(check, tmp_path):
    (tmp_path / "known").write_text("race k\nraces k\n")
    assert "known:2: error: a suppression is" in check("", status=2, GPULINK_CHECK_SUPPRESS="known").stderr
