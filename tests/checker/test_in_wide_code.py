"""Checked wide code finds what the interpreter finds, also where a bug shows only in a late block."""

import os
import random
import re
import subprocess
import sys

import pytest
from generator import COUNTER_WORDS
from kernels import marked_lines, read_reports, source_of, with_optional_lines, without_optional_lines
from tiles import generate_tiles

IS_WIDE = "it checks global memory in inner blocks"
SEEDS = range(int(os.environ.get("CHECKED_SEEDS", "24")))

# %mine becomes the thread's word among all, and %q holds in the sixth of eight blocks of 64.
START = "mad.wide.u32 %mine, %b, 256, %mine; setp.eq.u32 %q, %b, 5;\n"
PASS_ROUND = "st.shared.u32 [%own], %t; bar.sync 0; ld.shared.u32 %y, [tile+252]; bar.sync 0;"

# Whether wide code takes the kernel, and its body.
RACES = {
    "between blocks": (True, """
        ld.global.u32 %x, [%mine]; // here
        «mov.pred %q, 0;» selp.b64 %w, -4, 0, %q; add.u64 %w, %mine, %w; and.pred %q, %q, %first;
        @%q st.global.u32 [%w], 9; // here"""),
    "a read after another block's write": (True, """
        st.global.u32 [%mine], %b; // here
        «mov.pred %q, 0;»
        @%q ld.global.u32 %x, [%mine+-256]; // here"""),
    "between warps, after a barrier": (True, f"""
        {PASS_ROUND} xor.b64 %w, %mine, 128;
        @%q ld.global.u32 %x, [%w]; // here
        «bar.sync 0;»
        st.global.u32 [%mine], %y; // here"""),
    "between lanes": (True, """
        xor.b64 %w, %mine, 4;
        st.global.u32 [%mine], %t; // here
        «bar.warp.sync -1;»
        @%q ld.global.u32 %x, [%w]; // here"""),
    "before a shuffle": (True, """
        xor.b64 %w, %mine, 4; mov.u32 %x, 0;
        @%q ld.global.u32 %x, [%w]; // here
        «shfl.sync.bfly.b32 %x, %x, 1, 31, -1;» add.u32 %x, %x, %t;
        st.global.u32 [%mine], %x; // here"""),
    "between lanes of the first block that writes": (True, """
        selp.b64 %w, 4, 0, %q; add.u64 %w, %mine, %w;
        ld.global.u32 %x, [%w]; // here
        «bar.warp.sync -1;» and.b32 %y, %t, 31; setp.ne.and.u32 %q, %y, 0, %q;
        @%q st.global.u32 [%mine], 3; // here"""),
    "a reader that writes only shared memory": (True, """
        setp.lt.u32 %p, %t, 32; mov.u32 %x, 0; and.pred %q, %q, !%p;
        @%q ld.global.u32 %x, [%mine+-128]; // here
        st.shared.u32 [%own], %x; «bar.sync 0;»
        @%p st.global.u32 [%mine], 7; // here"""),
    "shared values that differ only later": (True, """
        selp.u32 %x, %t, 7, %q; «mov.u32 %x, 7;»
        st.shared.u32 [flag], %x; // here"""),
    "shared addresses that differ only later": (False, """
        mov.u32 %z, tile; setp.eq.u32 %p, %b, 9; «mov.pred %q, %p;» selp.u32 %x, %z, %own, %q;
        st.shared.u32 [%x], %t; // here"""),
    "a barrier that a late block skips": (False, """
        st.shared.u32 [%own], %t; // here
        @!%q bar.sync 0; «@%q bar.sync 0;»
        ld.shared.u32 %x, [tile+252]; // here
        st.global.u32 [%mine], %x;"""),
    "shared accesses that only a late block makes": (False, """
        st.shared.u32 [%own], %t; // here
        «bar.sync 0;» ld.global.u32 %z, [%mine]; setp.eq.u32 %p, %z, 320;
        @%p ld.shared.u32 %x, [tile+252]; // here"""),
}  # fmt: skip


@pytest.fixture
def run(build, tmp_path):
    """Gives the exit status, the output, the findings with their lines, and the faults; and all that was said."""

    def run(source, path, arguments):
        (tmp_path / "k.ptx").write_text(source)
        reports = tmp_path / "reports"
        reports.write_text("")
        settings = {**os.environ, "GPULINK_CHECK_REPORT": str(reports), "GPULINK_THREADS": "1", "GPULINK_CACHE": "off"}
        command = [build / "bin/gpulink", "run", "k.ptx", "--check", "--cpu-path", path, "--time", *map(str, arguments)]
        result = subprocess.run(command, cwd=tmp_path, env=settings, capture_output=True, text=True, check=False)
        findings = {
            (report["kind"], frozenset(access["ptx"]["line"] for access in report["accesses"]))
            for report in read_reports(reports)
        }
        faults = re.findall(r"k.ptx:\d+.*error: kernel.*", re.sub(r"0x\w+", "", result.stderr))
        return (result.returncode, result.stdout, findings, faults), result.stderr

    return run


LAUNCH = ["-g", 8, "-b", 64, "u32[512]=iota"]


@pytest.mark.parametrize("name", RACES)
def test_the_clean_kernel_is_not_accused(run, name):
    source = source_of(START + with_optional_lines(RACES[name][1]))
    outcome, said = run(source, "simd", LAUNCH)
    assert outcome == run(source, "threads", LAUNCH)[0]
    assert (outcome[0], outcome[2]) == (0, set()), said
    assert (IS_WIDE in said) == RACES[name][0], said


@pytest.mark.parametrize("name", RACES)
def test_a_race_in_a_late_block_is_found(run, name):
    body = START + without_optional_lines(RACES[name][1])
    (status, _, findings, _), said = run(source_of(body), "simd", LAUNCH)
    assert (status, ("race", frozenset(marked_lines(body))) in findings) == (1, True), said
    assert (IS_WIDE in said) == RACES[name][0], said


def test_a_warp_that_wrote_only_in_the_first_block_is_a_spare_one_later(run):
    body = """setp.eq.u32 %p, %b, 0; selp.u32 %y, 0, %t, %p; mad.wide.s32 %w, %y, -4, %mine; ld.global.u32 %x, [%w];
        shfl.sync.idx.b32 %x, %x, 0, 31, -1; setp.lt.or.u32 %p, %t, 32, %p; add.u32 %x, %x, 1;
        @%p st.global.u32 [%mine], %x;"""
    (status, _, findings, _), said = run(source_of(START + body), "simd", LAUNCH)
    assert IS_WIDE in said and (status, findings) == (0, set())


def test_variables_of_the_module_can_be_read(run):
    body = """and.b32 %x, %t, 3; mov.u64 %w, table; mad.wide.u32 %w, %x, 4, %w;
        ld.const.u32 %x, [%w]; st.global.u32 [%mine], %x;"""
    source = source_of(START + body).replace(".entry", ".const .u32 table[4] = {5, 6, 7, 8}; .entry")
    (status, output, *_), said = run(source, "simd", LAUNCH)
    assert IS_WIDE in said and (status, output.split()) == (0, ["5", "6", "7", "8"] * 128)


@pytest.mark.parametrize("access", ["ld.global.u32 %x, [%w]", "st.global.u32 [%w], %t", "red.global.add.u32 [%w], 1"])
@pytest.mark.parametrize(("offset", "words"), [(516, "out-of-bounds"), (-1284, "out-of-bounds"), (2, "misaligned")])
def test_a_fault_in_a_late_block_names_its_thread_and_line(run, access, offset, words):
    source = source_of(f"{START} selp.b64 %w, {offset}, 0, %q; add.u64 %w, %mine, %w;\n{access};")
    outcome, said = run(source, "simd", LAUNCH)
    assert IS_WIDE in said and words in outcome[3][0] and "of block (5,0,0)" in outcome[3][0]
    assert outcome[3] == run(source, "threads", LAUNCH)[0][3]


PROGRAM = """
from cuda_api import *
cuda = Driver("libcuda.so.1")
cuda.cuInit(0)
cuda.get("cuCtxCreate_v2", 0, 0)
kernel, data = cuda.function({source!r}, "k"), cuda.get("cuMemAlloc_v2", 2048)
fresh = cuda.get("cuMemAlloc_v2", 2048)
stream, other = cuda.get("cuStreamCreate", NON_BLOCKING), cuda.get("cuStreamCreate", NON_BLOCKING)
cuda.cuMemsetD32_v2(data, 1, {words})
cuda.cuMemsetD32_v2(data + 256, (fresh - data) % 2**32, 1)
cuda.cuCtxSynchronize()
arguments = (c_void_p * 1)(ctypes.addressof(pointer := c_void_p(data)))
cuda.cuLaunchKernel(kernel, 8, 1, 1, 64, 1, 1, 0, stream, arguments, None)
{then}
cuda.cuCtxSynchronize()
"""
ADD = "ld.global.u32 %x, [%mine]; add.u32 %x, %x, 1; st.global.u32 [%mine], %x;"

# The sixth block adds the distance to another allocation, which the host has put into a word.
STRAY = """ld.global.s32 %w, [%g+256]; selp.b64 %w, %w, 0, %q; add.u64 %w, %mine, %w; ld.global.u32 %x, [%w];
    add.u32 %x, %x, 1; @%q st.global.u32 [%mine], %x;"""


@pytest.mark.parametrize(
    ("body", "words", "then", "wanted"),
    [
        (ADD, 512, "", ""),
        (ADD, 511, "", "which nothing has written"),
        ("ld.global.u32 %x, [%mine];", 511, "", ""),
        (STRAY, 512, "", "which nothing has written"),
        ("ld.global.u32 %x, [%mine];", 512, "cuda.cuMemsetD32Async(data + 2044, 0, 1, other)", "in another stream"),
    ],
)
def test_the_last_word_that_a_launch_reads_is_checked(build, body, words, then, wanted):
    text = PROGRAM.format(source=source_of(START + body), words=words, then=then)
    settings = {**os.environ, "PYTHONPATH": os.pathsep.join(sys.path), "GPULINK_CPU_PATH": "simd"}
    command = [build / "bin/gpulink", "exec", "--check", "--", sys.executable, "-c", text]
    result = subprocess.run(command, env=settings, capture_output=True, text=True, timeout=120, check=False)
    assert result.returncode == bool(wanted) and wanted in result.stderr, result.stderr
    assert wanted or not result.stderr


def test_a_timeout_ends_checked_wide_code(run):
    source = source_of(START + "again: ld.global.u32 %x, [%mine]; setp.ne.u32 %p, %x, 9999; @%p bra again;")
    (status, *_), said = run(source, "simd", ["--timeout", 0.3, *LAUNCH])
    assert status == 1 and IS_WIDE in said and "timeout: it ran for more than 0.3 s" in said


def spoil(ptx, chance):
    """Takes out a barrier, lets the kernel write over its input, or leaves it as it is."""
    barriers = [match.span() for match in re.finditer("bar.sync 0;", ptx)]
    kind = chance.randrange(3)
    if kind == 0 and barriers:
        start, end = chance.choice(barriers)
        return ptx[:start] + ptx[end:]
    return ptx.replace("%output, [output]", "%output, [input]") if kind == 1 else ptx


@pytest.mark.parametrize("seed", SEEDS)
def test_random_kernels_get_the_same_verdict_in_both_tiers(run, seed):
    program, chance = generate_tiles(seed), random.Random(seed)
    source = spoil(program.ptx, chance)
    words = program.output_words - chance.choice([0, 0, 0, 1, 70]) % program.output_words
    shapes = ["-g", ",".join(map(str, program.grid)), "-b", ",".join(map(str, program.block))]
    buffers = [f"u32[{words}]=random", f"u32[{program.output_words}]", f"u32[{COUNTER_WORDS}]"]
    arguments = [*shapes, *buffers, *(f"u32:{scalar}" for scalar in program.scalars)]
    (status, output, findings, faults), said = run(source, "simd", arguments)
    wanted_status, wanted_output, wanted_findings, wanted_faults = run(source, "threads", arguments)[0]
    assert (status, bool(findings), bool(faults)) == (wanted_status, bool(wanted_findings), bool(wanted_faults)), said
    assert faults or findings == wanted_findings
    assert findings or output == wanted_output
