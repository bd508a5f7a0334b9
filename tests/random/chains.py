#!/usr/bin/env python3
"""Runs short random chains of arithmetic on each CPU level and each simulated AMD GPU in turn, and compares the bits.

LLVM fuses neighbouring operations, so instructions that are right alone can be wrong together. The reference is the
interpreter for the oldest CPU level, which has the least to fuse.

tests/random/chains.py --count 1000       # exits with 1 if any differ
"""

import argparse
import os
import random
import re
import struct
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from itertools import product
from pathlib import Path

BUILD = Path(os.environ.get("GPULINK_BUILD", Path(__file__).resolve().parents[2] / "build")).resolve()
THREADS, CHAINS = 256, 60
Chain = tuple[str, list[str]]  # the kind of its result, and its instructions

Machine = tuple[str, str]  # a target, and for the CPU a path
HOST_FLAGS = Path("/proc/cpuinfo").read_text().split()
LEVELS = {"cpu:x86-64-v2": "sse4_2", "cpu:x86-64-v3": "avx2", "cpu:x86-64-v4": "avx512vl"}
REFERENCE = ("cpu:x86-64", "threads")
MACHINES = [(gpu, "") for gpu in ("gfx1030", "gfx1100", "gfx1200", "gfx90a", "gfx942")] + [("cpu:x86-64", "simd")]
MACHINES += [(level, path) for level, flag in LEVELS.items() if flag in HOST_FLAGS for path in ("simd", "threads")]

# A letter for each kind of register: its size, and the bits of a float's mantissa. x is a pair of halves.
KINDS = {
    "h": (16, 10),
    "b": (16, 7),
    "f": (32, 23),
    "d": (64, 52),
    "x": (32, 10),
    "s": (16, 0),
    "r": (32, 0),
    "l": (64, 0),
}
FLOATS = [0.0, -0.0, 1.0, -1.0, 0.5, 2.0, 4.0, 3.0, 255.0, 65504.0, 2.0**-126, 2.0**-130, 2.0**31, float("inf")]
INTEGERS = [
    0,
    1,
    2,
    3,
    7,
    8,
    15,
    16,
    24,
    31,
    32,
    33,
    63,
    64,
    255,
    0xFF00,
    0x7FFF,
    0xFFFF,
    0xFFFFFF,
    2**31,
    -1,
    -2,
    -128,
]

# The result's kind, the instruction with its choices, and the sources' kinds; p is a predicate.
FORMS = """
f (add|sub|mul).(rn|rn|rz|rm|rp)(||.ftz)(||.sat).f32 ff
f fma.(rn|rn|rz)(||.ftz)(||.sat).f32 fff
f (div.rn|min|max|min.NaN|max.NaN)(|.ftz).f32 ff
f (neg|abs|sqrt.rn|rcp.rn)(|.ftz).f32 f
f cvt.(rni|rzi|rmi|rpi|sat|ftz).f32.f32 f
d (add|sub|mul|div).(rn|rn|rm).f64 dd
d (min|max).f64 dd
d fma.rn.f64 ddd
d (neg.f64|abs.f64|sqrt.rn.f64|cvt.rzi.f64.f64|cvt.rmi.f64.f64) d
h (add|sub|mul).rn(||.ftz)(||.sat).f16 hh
h fma.rn(|.sat|.relu).f16 hhh
h (min|max)(|.NaN).f16 hh
h (neg|abs).f16 h
x (add|sub|mul).rn(|.sat).f16x2 xx
x fma.rn(|.relu).f16x2 xxx
x (min|max).f16x2 xx
x (neg|abs).f16x2 x
x cvt.(rn|rz)(|.relu).f16x2.f32 ff
b fma.rn.bf16 bbb
b cvt.(rn|rz).bf16.f32 f
f cvt.f32.bf16 b
h cvt.(rn|rn|rz)(|.sat).f16.f32 f
h cvt.rn.f16.f64 d
f cvt.f32.f16 h
f cvt.(rn|rz).f32.f64 d
d cvt.f64.f32 f
d cvt.f64.f16 h
f cvt.(rn|rz).f32.(s32|u32|u8|s8) r
f cvt.rn.f32.(s64|u64) l
h cvt.rn.f16.(s16|u16) s
h cvt.rn.f16.(s32|u32) r
d cvt.rn.f64.(s32|u32) r
r cvt.(rzi|rni|rmi).(s32|u32).f32 f
s cvt.rzi.(s16|u16).f32 f
s cvt.rzi.(s16|u16).f16 h
l cvt.rzi.(s64|u64).f32 f
r cvt.rzi.(s32|u32).f64 d
p setp.(lt|le|eq|neu|geu|nan)(|.ftz).f32 ff
p setp.(gt|ne|ltu).f64 dd
p setp.(lt|eq|geu).f16 hh
p setp.(lt|ge|eq|ne).(s32|u32) rr
p setp.(le|gt|eq).(s16|u16) ss
p setp.(lt|ge|ne).(s64|u64) ll
p (and|or|xor).pred pp
f selp.f32 ffp
d selp.f64 ddp
h selp.b16 hhp
r selp.b32 rrp
s selp.b16 ssp
l selp.b64 llp
r (add|sub|mul.lo|mul.hi|min|max|mul24.lo|mul24.hi|shr).(s32|u32) rr
r (and.b32|or.b32|xor.b32|shl.b32|add.sat.s32|sub.sat.s32) rr
r (mad.lo.s32|mad.hi.u32|sad.u32|sad.s32|prmt.b32|shf.l.wrap.b32|shf.r.clamp.b32|dp4a.u32.s32|dp2a.lo.s32.s32) rrr
r (abs.s32|neg.s32|not.b32|clz.b32|popc.b32|brev.b32|bfind.s32|cvt.s32.s8|cvt.u32.u8|cvt.sat.u32.s32) r
s (add|sub|mul.lo|mul.hi|min|max).(s16|u16) ss
s (and|or|xor).b16 ss
s (shl.b16|shr.s16|shr.u16) sr
s cvt(|.sat).(s16|u16).s32 r
r cvt.(s32.s16|u32.u16) s
r mul.wide.(s16|u16) ss
l (add|sub|mul.lo|mul.hi|min|max).(s64|u64) ll
l (and|or|xor).b64 ll
l (shl.b64|shr.s64|shr.u64) lr
l mad.wide.(s32|u32) rrl
l cvt.(s64.s32|u64.u32) r
r (cvt.u32.u64|cvt.sat.s32.s64|clz.b64|popc.b64|bfind.u64|bfind.shiftamt.s64) l
r (div|rem).(s32|u32) rr
s (div|rem).(s16|u16) ss
l (div|rem).(s64|u64) ll
s (abs.s16|neg.s16|not.b16|cnot.b16|cvt.s16.s8|cvt.sat.u16.s16) s
l (abs.s64|neg.s64|not.b64|brev.b64|cvt.sat.u64.s64) l
r (add|min|max).(s16x2|u16x2) rr
r (bmsk.clamp.b32|szext.wrap.s32|szext.clamp.u32|max.relu.s32|cvt.pack.sat.s16.s32) rr
r set.(lt|geu).u32.f32 ff
r cvt.(rzi|rpi).(s8|u8).f32 f
l cvt.(rzi|rni).(s64|u64).f64 d
d cvt.(rn|rz).f64.(s64|u64) l
d (cvt.rni.f64.f64|cvt.sat.f64.f64|rcp.rn.f64) d
f slct.f32.s32 ffr
f set.(gt|equ).f32.f32 ff
b (add.rn|mul.rn|min|max|max.NaN).bf16 bb
b (neg|abs).bf16 b
b cvt.rn.bf16.(s32|u32) r
h cvt.(rni|rzi).f16.f16 h
h cvt.rn(.relu|.satfinite).f16.f32 f
x set.(lt|neu).f16x2.f16x2 xx
p testp.(finite|infinite|notanumber|normal|subnormal).f32 f
p testp.(finite|normal|subnormal).f64 d
"""
# What LLVM turns into permutes, dot products and narrow divisions. B is a shift by whole bytes, and M a mask.
BYTE_FORMS = """
r (shr.s32|shr.u32|shl.b32) rB
r (shr.s32|shr.u32|shl.b32) rB
r and.b32 rM
r (and|or|xor).b32 rM
r or.b32 rr
r (or.b32|xor.b32|add.s32|sub.s32) rr
r (mul.lo.s32|mul.hi.s32|mul.hi.u32|min.s32|max.s32|min.u32|max.u32|div.u32|rem.u32|div.s32) rr
r mad.lo.s32 rrr
r shf.(l|r).wrap.b32 rrB
r bfe.(s32|u32) rBB
r bfi.b32 rrBB
r prmt.b32 rrM
r cvt.(s32.s8|u32.u8|s32.s16|u32.u16) r
r (cvt.s32.s16|cvt.u32.u16) s
r mul.wide.(s16|u16) ss
r cvt.u32.u64 l
s cvt.u16.u32 r
s (shr.s16|shr.u16|shl.b16) sB
s (or.b16|and.b16|add.s16|mul.lo.s16|min.s16|max.u16) ss
l (cvt.s64.s32|cvt.u64.u32) r
l (shr.s64|shr.u64|shl.b64) lB
l (or.b64|add.s64|sub.s64|mul.lo.s64|div.u64) ll
l mad.wide.(s32|u32) rrl
f cvt.rn.f32.(u32|s32) r
"""
LITERALS = {
    "B": [8, 8, 16, 24],
    "M": [0xFF, 0xFF, 0xFF00, 0xFF0000, 0xFF000000, 0xFFFF, 0xFFFFFF, 0xFF00FF, 0x5140, 0xB4A0],
}
Rows = list[list[str]]
ROWS, BYTE_ROWS = ([line.split() for line in forms.strip().splitlines()] for forms in (FORMS, BYTE_FORMS))


def random_bits(generator: random.Random, size: int, mantissa: int) -> int:
    if not mantissa:
        return generator.choice([generator.choice(INTEGERS), generator.getrandbits(size)]) % (1 << size)
    if (size, mantissa) == KINDS["x"]:
        return random_bits(generator, 16, 10) << 16 | random_bits(generator, 16, 10)
    top = (1 << size - 1 - mantissa) - 1
    exponent = generator.choice([0, 0, 1, top, generator.randrange(top), *range(top // 2 - 2, top // 2 + 4)])
    fraction = generator.choice([0, 0, (1 << mantissa) - 1, generator.getrandbits(mantissa)])
    return generator.getrandbits(1) << size - 1 | exponent << mantissa | fraction


def constant(generator: random.Random, kind: str) -> str:
    if kind in "fd":
        return "0" + kind + struct.pack(">" + kind, generator.choice(FLOATS) * generator.choice([1, 1, -1])).hex()
    return str(
        random_bits(generator, *KINDS[kind]) if kind in "hbx" else generator.choice(INTEGERS) % 2 ** KINDS[kind][0]
    )


def write_value(generator: random.Random, rows: Rows, kind: str, depth: int, lines: list[str]) -> str:
    """Appends the instructions that compute a value, and returns its register."""
    if kind in LITERALS:
        return str(generator.choice(LITERALS[kind]))
    if kind != "p" and (depth <= 0 or generator.random() < 0.25) and lines:
        if generator.random() < 0.65:
            return f"%in_{kind}{generator.choice('001122u')}"
        instruction, sources = f"mov.{'f' if kind in 'fd' else 'b'}{KINDS[kind][0]}", [constant(generator, kind)]
    else:
        lines.append("")
        _, form, kinds = generator.choice([row for row in rows if row[0] == kind and (depth > 0 or row[2] != "pp")])
        instruction = re.sub(r"\((.*?)\)", lambda choices: generator.choice(choices[1].split("|")), form)
        sources = [write_value(generator, rows, source, depth - 1, lines) for source in kinds]
    register = f"%{kind}{len(lines)}"
    lines.append(f"{instruction} {register}, {', '.join(sources)};")
    return register


def write_kernel(chains: list[Chain]) -> str:
    """The inputs 0 to 2 of each kind are the thread's own, and u is the same for all."""
    lines = [".version 8.1\n.target sm_90\n.address_size 64\n.entry k(.param .u64 in, .param .u64 out) {"]
    lines += [".reg .b32 %t; .reg .b64 %all, %own, %out; .reg .pred %p<999>; mov.u32 %t, %tid.x;"]
    lines += ["ld.param.u64 %all, [in]; mad.wide.u32 %own, %t, 8, %all;"]
    lines += ["ld.param.u64 %out, [out]; mad.wide.u32 %out, %t, 8, %out;"]
    lines += [f".reg .b{size} %{kind}<999>;" for kind, (size, _) in KINDS.items()]
    for row, (kind, which) in enumerate(product(KINDS, "012u")):
        size, base = KINDS[kind][0], "%all" if which == "u" else "%own"
        lines += [
            f".reg .b{size} %in_{kind}{which}; ld.global.nc.b{size} %in_{kind}{which}, [{base}+{8 * THREADS * row}];"
        ]
    for row, (kind, chain) in enumerate(chains):
        lines += [*chain, f"st.global.b{KINDS[kind][0]} [%out+{8 * THREADS * row}], %{kind}{len(chain) - 1};"]
    return "\n".join([*lines, "}\n"])


def without_payloads(word: int, kind: str) -> list[int | None]:
    size, mantissa = KINDS["h" if kind == "x" else kind]
    parts = [word % 2**size, word >> size]
    return [None if mantissa and part % 2 ** (size - 1) > 2 ** (size - 1) - 2**mantissa else part for part in parts]


def run(folder: Path, target: str, path: str) -> tuple[int, ...]:
    settings = {**os.environ, "GPULINK_CACHE": "off", "GPULINK_DEVICE": "cpu", "GPULINK_CPU_PATH": path}
    if target.startswith("gfx"):
        library = str(BUILD / "tests/libamdhip64.so")
        settings |= {"GPULINK_DEVICE": "hip", "GPULINK_HIP_LIBRARY": library, "AMDSIM_ARCH": target}
    link = ["link", "k.ptx", "-t", target, "-o", "image"]
    launch = ["run", "image", "--block", str(THREADS), "u64[]=@in", f"out=out:u64[{THREADS * CHAINS}]"]
    for words in link, launch:
        subprocess.run(
            [BUILD / "bin/gpulink", *words], cwd=folder, env=settings, capture_output=True, text=True, check=True
        )
    return struct.unpack(f"{THREADS * CHAINS}Q", (folder / "out").read_bytes())


def describe(chain: list[str], inputs: list[int], thread: int) -> str:
    text = " ".join(filter(None, chain))
    for row, (kind, which) in enumerate(product(KINDS, "012u")):
        text = text.replace(f"%in_{kind}{which}", f"{kind}{which}={inputs[row * THREADS + (which != 'u') * thread]:#x}")
    return text


def differences(chains: list[Chain], inputs: list[int], machine: Machine, folder: Path) -> Iterator[str]:
    """A kernel that fails as a whole is halved, to find the chain that is to blame."""
    (folder / "k.ptx").write_text(write_kernel(chains))
    try:
        got, want = run(folder, *machine), run(folder, *REFERENCE)
    except subprocess.CalledProcessError as error:
        halves = [chains[::2], chains[1::2]] if len(chains) > 1 else []
        found = [each for half in halves for each in differences(half, inputs, machine, folder)]
        yield from found or [f"{error.stderr.splitlines()[0]}: {describe(chains[0][1], inputs, 0)}"]
        return
    for row, (kind, chain) in enumerate(chains):
        for at in range(row * THREADS, (row + 1) * THREADS):
            if got[at] != want[at] and without_payloads(got[at], kind) != without_payloads(want[at], kind):
                yield f"{got[at]:#x}, and {want[at]:#x} in the reference: {describe(chain, inputs, at % THREADS)}"
                break


def try_seed(seed: int, folder: Path) -> list[str]:
    generator = random.Random(seed)
    rows, kinds, depths = generator.choice([(ROWS, "fffhhdxbsrrl", [2, 2, 3]), (BYTE_ROWS, "rrrrslf", [3, 4])])
    chains: list[Chain] = [(generator.choice(kinds), []) for _ in range(CHAINS)]
    for kind, chain in chains:
        write_value(generator, rows, kind, generator.choice(depths), chain)
    inputs = [random_bits(generator, *KINDS[kind]) for kind in KINDS for _ in range(4 * THREADS)]
    (folder / "in").write_bytes(struct.pack(f"{len(inputs)}Q", *inputs))
    machine = MACHINES[seed % len(MACHINES)]
    return [
        f"seed {seed} ({' '.join(machine).strip()}): {each}" for each in differences(chains, inputs, machine, folder)
    ]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--count", type=int, default=20, help=f"kernels, of {CHAINS} chains each")
    options = parser.parse_args()
    failed = 0
    with tempfile.TemporaryDirectory() as folder:
        for seed in range(options.first, options.first + options.count):
            for difference in try_seed(seed, Path(folder)):
                failed += 1
                print(difference, flush=True)
    print(f"{options.count * CHAINS - failed} chains agreed and {failed} differed")
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
