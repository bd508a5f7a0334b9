"""The interpreter moves many lanes and several accesses at once. A fault must still name its own line and thread, and
lanes that take no part must cause none."""

import pytest

# The window ends 1 KiB after the shared array, at the offset 4096.
HEAD = """.version 8.0
.target sm_80
.address_size 64
.entry k(.param .u64 out) {
.shared .align 16 .u32 tile[768]; .reg .b32 %t, %a, %x, %y, %z, %w; .reg .b64 %g; .reg .pred %p;
mov.u32 %t, %tid.x; mov.u32 %a, tile; ld.param.u64 %g, [out]; mad.wide.u32 %g, %t, 4, %g;
"""
FIRST_LINE = HEAD.count("\n") + 1


@pytest.fixture
def run(gpulink, tmp_path):
    def run(body, status=0):
        (tmp_path / "k.ptx").write_text(HEAD + body + "\nst.global.u32 [%g], %x; }")
        return gpulink("run", "k.ptx", "--cpu-path", "threads", "-b", 32, "u32[32]", status=status)

    return run


@pytest.mark.parametrize(("offset", "thread"), [(4096, 0), (4096 - 4 * 24, 24)])
def test_the_second_of_two_loads_with_one_base_faults_at_its_own_line(run, offset, thread):
    body = f"mad.lo.u32 %a, %t, 4, %a; ld.shared.u32 %x, [%a];\nld.shared.u32 %y, [%a+{offset}]; add.u32 %x, %x, %y;"
    error = run(body, status=1).stderr
    assert f"k.ptx:{FIRST_LINE + 1}:" in error
    assert f"thread ({thread},0,0)" in error


def test_a_misaligned_load_does_not_hide_behind_an_aligned_one(run):
    body = "mad.lo.u32 %a, %t, 4, %a; ld.shared.u32 %x, [%a];\nld.shared.u32 %y, [%a+130]; add.u32 %x, %x, %y;"
    error = run(body, status=1).stderr
    assert f"k.ptx:{FIRST_LINE + 1}:" in error
    assert "misaligned" in error


def test_vectors_whose_step_misaligns_some_lanes_fault(run):
    body = "mad.lo.u32 %a, %t, 4, %a; ld.shared.v2.u32 {%x, %y}, [%a]; add.u32 %x, %x, %y;"
    assert "thread (1,0,0)" in run(body, status=1).stderr


def test_idle_lanes_may_point_past_the_end(run):
    body = """mad.lo.u32 %a, %t, 4, %a; setp.lt.u32 %p, %t, 3; mov.u32 %x, 9; @%p st.shared.u32 [%a+4084], %t;
        bar.sync 0; @%p ld.shared.u32 %x, [%a+4084];"""
    assert run(body).stdout.split() == ["0", "1", "2"] + ["9"] * 29


def test_a_load_does_not_pass_a_store_to_join_an_earlier_one(run):
    body = """mad.lo.u32 %a, %t, 16, %a; mov.u32 %w, tile; shl.b32 %z, %t, 4; add.u32 %w, %w, %z;
        st.shared.v2.u32 [%a], {1, 2}; bar.sync 0;
        ld.shared.u32 %x, [%a]; st.shared.u32 [%w+4], %t; ld.shared.u32 %y, [%a+4]; add.u32 %x, %x, %y;"""
    assert run(body).stdout.split() == [str(thread + 1) for thread in range(32)]


def test_a_long_loop_of_scalar_operations_takes_no_stack(run):
    turn = "div.u32 %y, %x, %w; rem.s32 %z, %x, %w; brev.b32 %z, %z; brev.b32 %z, %z; mad.lo.u32 %x, %y, %w, %z;"
    body = f"""mov.u32 %x, 1000; add.u32 %w, %t, 1; mov.u32 %a, 0;
        again: {turn * 8} add.u32 %a, %a, 1; setp.lt.u32 %p, %a, 10000; @%p bra again;"""
    assert run(body).stdout.split() == ["1000"] * 32
