"""A kernel starts in the interpreter, is promoted by the time that it spends, and carries its PTX in an image."""

import re

import pytest

# Each thread takes `steps` steps through a table of functions, and adds the result to a variable of the module.
COUNTING = """
.version 8.0
.target sm_80
.address_size 64
.func (.param .b32 y) once(.param .b32 x)
{
    .reg .b32 %x;
    ld.param.b32 %x, [x];
    add.u32 %x, %x, 1;
    st.param.b32 [y], %x;
    ret;
}
.func (.param .b32 y) thrice(.param .b32 x)
{
    .reg .b32 %x;
    ld.param.b32 %x, [x];
    add.u32 %x, %x, 3;
    st.param.b32 [y], %x;
    ret;
}
.global .align 8 .u64 state[3] = {once, thrice, 0};
.global .u32 blocks;
.const .u32 start = 7;
.visible .entry count(.param .u64 out, .param .u32 steps)
{
    .reg .b32 %t, %n, %x;
    .reg .b64 %at, %function, %sum;
    .reg .pred %p;
    mov.u32 %t, %tid.x;
    and.b32 %n, %t, 1;
    mov.u64 %at, state;
    mad.wide.u32 %at, %n, 8, %at;
    ld.global.u64 %function, [%at];
    ld.param.u32 %n, [steps];
    ld.const.u32 %x, [start];
    shape: .callprototype (.param .b32 _) _ (.param .b32 _);
STEP:
    call (%x), %function, (%x), shape;
    sub.u32 %n, %n, 1;
    setp.ne.u32 %p, %n, 0;
    @%p bra STEP;
    cvt.u64.u32 %sum, %x;
    red.global.add.u64 [state+16], %sum;
    bar.sync 0;
    setp.ne.u32 %p, %t, 0;
    @%p ret;
    ld.param.u64 %at, [out];
    atom.global.add.u32 %n, [blocks], 1;
    cvt.u64.u32 %sum, %n;
    red.global.max.u64 [%at], %sum;
    atom.global.add.u64 %sum, [state+16], 0;
    red.global.max.u64 [%at+8], %sum;
}
"""
WAS_PROMOTED = "kernel 'count' was promoted before"
STEPS = 200


@pytest.fixture
def count(gpulink, tmp_path):
    """Runs so many blocks, checks what they added up, and returns the notes."""
    (tmp_path / "count.ptx").write_text(COUNTING)

    def run(blocks, *flags, program="count.ptx", env=None):
        result = gpulink("run", program, "-g", blocks, "-b", 32, "--time", *flags, "u64[2]", f"u32:{STEPS}", env=env)
        assert result.stdout.split() == [str(blocks - 1), str(blocks * 32 * (7 + 2 * STEPS))]
        return result.stderr

    return run


def test_a_short_launch_is_only_interpreted(count):
    assert "kernel 'count' takes the interpreter: wide code is compiled once it has run long enough" in count(2)
    assert WAS_PROMOTED not in count(2)


@pytest.mark.parametrize("threads", ["1", "3"])
def test_wide_code_takes_over_a_launch_with_its_variables_and_functions(count, threads):
    """The compiler is stopped when the program ends, so the launch grows until it outlasts the compiler."""
    for blocks in (10_000 * 2**n for n in range(8)):
        count(blocks, env={"GPULINK_THREADS": threads})
        if WAS_PROMOTED in count(3):
            return
    pytest.fail("the kernel was never promoted")


@pytest.mark.parametrize("flags", [[], ["--in-process"]], ids=["worker", "in-process"])
def test_a_process_does_not_outlast_its_work_for_a_huge_kernels_wide_code(gpulink, tmp_path, flags):
    """That would take most of a minute to compile, and the launch is long enough to ask for it."""
    cases = range(900)
    (tmp_path / "k.ptx").write_text(
        ".version 8.0\n.target sm_80\n.address_size 64\n.entry k(.param .u64 out) { .reg .b32 %x; .reg .b64 %at;"
        f"ld.param.u64 %at, [out]; mov.u32 %x, %tid.x; T: .branchtargets {', '.join(f'C{i}' for i in cases)};"
        "brx.idx %x, T;"
        + "".join(f"C{i}: mad.lo.u32 %x, %x, {i}, 1; st.u32 [%at+{4 * i}], %x; bra E;" for i in cases)
        + "E: ret; }"
    )
    result = gpulink("run", "k.ptx", "-g", 120_000, "-b", 128, *flags, "u32[128]", timeout=20)
    assert result.stdout.split() == [str(i * i + 1) for i in range(128)]


def test_precompiling_makes_both_tiers(gpulink, count):
    gpulink("precompile", "count.ptx", "-t", "cpu")
    assert WAS_PROMOTED in count(5)


@pytest.mark.parametrize("path", ["simd", "threads"])
def test_a_forced_tier_is_kept(gpulink, count, path):
    gpulink("precompile", "count.ptx", "-t", "cpu")
    notes = count(5, "--cpu-path", path)
    assert WAS_PROMOTED not in notes
    assert ("takes the interpreter" in notes) == (path == "threads")


# ---- Images ----

OVERRUN = """
.version 8.0
.target sm_80
.address_size 64
.file 1 "overrun.cu"
.visible .entry overrun(.param .u64 out)
{
    .reg .b32 %t;
    .reg .b64 %at;
    mov.u32 %t, %tid.x;
    ld.param.u64 %at, [out];
    mad.wide.u32 %at, %t, 4, %at;
    .loc 1 42 3
    st.global.u32 [%at], %t;
}
"""


@pytest.mark.parametrize("through_objects", [False, True])
def test_an_image_is_compiled_again_for_the_checker(gpulink, count, tmp_path, through_objects):
    (tmp_path / "overrun.ptx").write_text(OVERRUN)
    inputs = ["count.ptx", "overrun.ptx"]
    if through_objects:
        gpulink("link", "count.ptx", "-t", "cpu", "--emit", "object", "-o", "count.o")
        inputs[0] = "count.o"
    gpulink("link", *inputs, "-t", "cpu", "-o", "image")
    assert "its accesses are checked" in count(2, "-k", "count", "--check", program="image")
    launch = ("run", "image", "-k", "overrun", "-b", 3, "u32[2]")
    assert gpulink(*launch).stdout.split() == ["0", "1"]
    error = gpulink(*launch, "--check", status=1).stderr
    assert "out-of-bounds" in error
    assert "overrun.cu:42" in error


def test_an_interpreted_fault_names_its_line_and_thread(gpulink, tmp_path):
    (tmp_path / "wild.ptx").write_text(OVERRUN.replace("%t, 4, %at", "%t, 0x40000000, %at"))
    error = gpulink("run", "wild.ptx", "-b", 2, "u32[1]", status=1).stderr
    assert re.search(r"wild.ptx:14:5: error: kernel 'overrun': illegal access .* thread \(1,0,0\)", error)
    assert "overrun.cu:42" in error
