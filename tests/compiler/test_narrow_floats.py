"""The conversions, warp products and matrix transfers of sm_100 and sm_120, against models of the PTX manual. No
Blackwell GPU has confirmed these results."""

import bisect
import math
import random
import struct

import pytest
from narrow_formats import GREATEST, float_bits, pack, small_code, value_of, width

PATHS = ["simd", "threads", "gfx1100"]


@pytest.fixture
def per_thread(gpulink, amd_interpreter, tmp_path):
    """Runs instructions on a row of words in %a0 and on, a row for each thread, and returns each thread's %d0 and on."""

    def run(path, work, rows, results):
        sources = len(rows[0])
        loads = "".join(f"ld.global.b32 %a{i}, [%in+{4 * i}];\n" for i in range(sources))
        stores = "".join(f"st.global.b32 [%out+{4 * i}], %d{i};\n" for i in range(results))
        (tmp_path / "work.ptx").write_text(f""".version 9.4
            .target sm_120a
            .address_size 64
            .visible .entry work(.param .u64 in, .param .u64 out) {{
                .shared .align 16 .b8 stage[512];
                .reg .b32 %a<{sources}>, %d<{results}>, %index, %lane, %row;
                .reg .b64 %in, %out, %w<3>;
                .reg .b16 %h<2>;
                .reg .b8 %byte;
                mov.u32 %index, %ctaid.x;
                mov.u32 %lane, %tid.x;
                mad.lo.u32 %index, %index, 32, %lane;
                mov.u32 %row, stage;
                mad.lo.u32 %row, %lane, 16, %row;
                ld.param.u64 %in, [in];
                ld.param.u64 %out, [out];
                mad.wide.u32 %in, %index, {4 * sources}, %in;
                mad.wide.u32 %out, %index, {4 * results}, %out;
                {loads}{work}\n{stores}}}""")
        (tmp_path / "in").write_bytes(b"".join(struct.pack(f"{sources}I", *row) for row in rows))
        settings = amd_interpreter(path) if path.startswith("gfx") else {"GPULINK_CPU_PATH": path}
        buffers = ["b32[]=@in", f"out=out:b32[{len(rows) * results}]"]
        gpulink("run", "work.ptx", "--grid", len(rows) // 32, "--block", 32, *buffers, env=settings)
        return [list(row) for row in struct.iter_unpack(f"{results}I", (tmp_path / "out").read_bytes())]

    return run


# ---- Conversions ----

SMALL = ["e2m1", "e2m3", "e3m2"]
MAGNITUDES = {name: [value_of(name, code) for code in range(GREATEST[name] + 1)] for name in GREATEST}


def narrowed(name, value, rounds_up):
    """rounds_up(code, share of the way to the next code) decides. The result stays finite."""
    magnitudes = MAGNITUDES[name]
    code = bisect.bisect(magnitudes, abs(value)) - 1
    if code < GREATEST[name]:
        code += rounds_up(code, (abs(value) - magnitudes[code]) / (magnitudes[code + 1] - magnitudes[code]))
    return code | (math.copysign(1, value) < 0) << width(name) - 1


def nearest(name, value):
    return (
        GREATEST[name] if math.isnan(value) else narrowed(name, value, lambda code, share: (share, code % 2) > (0.5, 0))
    )


def scale_code(value, rounding):
    if not math.isfinite(value):
        return 255 if math.isnan(value) else 254
    fraction, exponent = math.frexp(abs(value))
    return min(max(126 + exponent + (rounding == "rp" and fraction > 0.5), 0), 254) if value else 0


@pytest.mark.parametrize("path", PATHS)
def test_conversions_to_and_from_small_formats(per_thread, path):
    values = [sign * step / 32 for step in range(1000) for sign in (1, -1)] + [math.inf, -math.inf, math.nan, -0.0]
    values += [1.5 * 2.0**127, 2.0**-127, 1.5 * 2.0**-127, 2.0**-149] * 3
    work = ""
    for i, name in enumerate(SMALL):
        register, kind = ("%byte", "u8") if name == "e2m1" else ("%h0", "u16")
        work += f"cvt.rn.satfinite.{name}x2.f32 {register}, %a0, %a1; cvt.u32.{kind} %d{2 * i}, {register};"
        work += f"cvt.rn.relu.f16x2.{name}x2 %d{2 * i + 1}, {register};"
    for i, rounding in enumerate(["rz", "rp"]):
        work += f"cvt.{rounding}.satfinite.ue8m0x2.f32 %h0, %a0, %a1; cvt.u32.u16 %d{6 + i}, %h0;"
    work += "cvt.rn.bf16x2.ue8m0x2 %d8, %h0;"
    pairs = list(zip(values, reversed(values), strict=True))
    for pair, results in zip(
        pairs, per_thread(path, work, [list(map(float_bits, pair)) for pair in pairs], 9), strict=True
    ):
        wanted = []
        for name in SMALL:
            codes = [nearest(name, value) for value in reversed(pair)]
            halves = [nearest("f16", max(0.0, value_of(name, code))) for code in codes]
            wanted += [pack(codes, 4 if name == "e2m1" else 8), pack(halves, 16)]
        down, up = ([scale_code(value, rounding) for value in reversed(pair)] for rounding in ("rz", "rp"))
        widened = [{0: 0x40, 255: 0x7FFF}.get(code, code << 7) for code in up]
        assert results == [*wanted, pack(down, 8), pack(up, 8), pack(widened, 16)], pair


@pytest.mark.parametrize("path", PATHS)
def test_stochastic_rounding(per_thread, path):
    generator = random.Random(1)
    rows = [
        [
            generator.getrandbits(24) + (generator.randint(100, 146) << 23) | generator.getrandbits(1) << 31,
            generator.getrandbits(16),
        ]
        for _ in range(1024)
    ]
    work = """cvt.rs.satfinite.f16x2.f32 %d0, %a0, %a0, %a1; cvt.rs.satfinite.bf16x2.f32 %d1, %a0, %a0, %a1;
        cvt.rs.satfinite.e4m3x4.f32 %d2, {%a0, %a0, %a0, %a0}, %a1;"""
    for (bits, chance), results in zip(rows, per_thread(path, work, rows, 3), strict=True):
        for name, count, result in zip(["f16", "bf16", "e4m3"], [13, 16, 16], results, strict=True):
            least = 1 - chance % 2**count / 2**count
            wanted = narrowed(name, value_of("f32", bits), lambda _, share, least=least: share >= least)
            assert result % 2 ** width(name) == wanted
            assert result >> 32 - width(name) == narrowed(name, value_of("f32", bits), lambda *_: False)


@pytest.mark.parametrize("path", PATHS)
def test_packed_and_mixed_arithmetic(per_thread, path):
    work = """mov.b64 %w0, {%a0, %a1}; mov.b64 %w1, {%a1, %a0}; mov.b32 {%h0, %h1}, %a2;
        fma.rn.f32x2 %w2, %w0, %w0, %w1; mov.b64 {%d0, %d1}, %w2;
        sub.rz.ftz.f32x2 %w2, %w0, %w1; mov.b64 {%d2, %d3}, %w2;
        sub.f32.f16 %d4, %h0, %a0; fma.rn.f32.bf16 %d5, %h1, %h1, %a1;
        redux.sync.max.abs.f32 %d6, %a0, -1; min.abs.f32 %d7, %a0, %a1, 0fC0000000;"""
    rows = [[float_bits(-1.0 - lane), float_bits(0.5), pack([0x4200, 0x40A0], 16)] for lane in range(32)]
    for lane, results in enumerate(per_thread(path, work, rows, 8)):
        x = -1.0 - lane
        assert results == list(map(float_bits, [x * x + 0.5, 0.25 + x, x - 0.5, 0.5 - x, 3 - x, 25.5, 32, 0.5]))


# ---- Products ----


def registers(first, count):
    return "{" + ", ".join(f"%a{first + i}" for i in range(count)) + "}"


def fragment(name, row, per_word, word, step):
    """A register of a lane, which holds `per_word` neighbours of each step's four times as many."""
    first = (4 * step + word) * per_word
    return pack(row[first : first + per_word], 32 // per_word) << 2 * (name == "e2m1" and per_word == 4)


@pytest.mark.parametrize("path", ["threads", "gfx1100"])
@pytest.mark.parametrize(
    ("kind", "a_type", "b_type", "spans", "sparse"),
    [
        ("f8f6f4", "e2m1", "e3m2", 0, False),
        ("mxf8f6f4", "e2m3", "e5m2", 1, True),
        ("mxf4", "e2m1", "e2m1", 2, False),
        ("mxf4nvf4", "e2m1", "e2m1", 4, False),
        ("mxf4nvf4", "e2m1", "e2m1", 4, True),
    ],
)
def test_products(per_thread, path, kind, a_type, b_type, spans, sparse):
    generator, per_word = random.Random(2), 8 if "mxf4" in kind else 4
    steps = 2 << sparse
    k = 4 * per_word * steps
    a = [[small_code(a_type, generator) for _ in range(k >> sparse)] for _ in range(16)]
    b = [[small_code(b_type, generator) for _ in range(k)] for _ in range(8)]
    exponents = [[generator.randint(-1, 1) if spans else 0 for _ in range(4)] for _ in range(16 + 8)]
    scales = [pack([(7 + e) << 3 if spans == 4 else 127 + e for e in row], 8) for row in exponents]
    first_byte = (4 - spans) % 4
    rows = [
        [fragment(a_type, a[group + 8 * (i % 2)], per_word, word, i // 2) for i in range(4)]
        + [fragment(b_type, b[group], per_word, word, step % steps) for step in range(4)]
        + [float_bits(3), scales[group + 8 * (word % 2)] * (word >= 2), scales[16 + group] * (word == 1)]
        for group in range(8)
        for word in range(4)
    ]
    scaling = f".block_scale.scale_vec::{spans}X" if spans else ""
    work = f"mma{'.sp::ordered_metadata' * sparse}.sync.aligned.m16n8k{k}.row.col.kind::{kind}{scaling}"
    work += f".f32.{a_type}.{b_type}.f32" + ("" if not spans else ".ue4m3" if spans == 4 else ".ue8m0")
    work += f" {{%d0, %d1, %d2, %d3}}, {registers(0, 4)}, {registers(4, steps)}, {{%a8, %a8, %a8, %a8}}"
    work += ", 0xdddddddd, 0" * sparse + f", %a9, {{{first_byte}, 1}}, %a10, {{{first_byte}, 1}}" * bool(spans) + ";"

    def product(row, column):
        total, unit = 3, per_word // 4
        for stored, code in enumerate(a[row]):
            depth = (2 * (stored // unit) + 1) * unit + stored % unit if sparse else stored
            byte = first_byte + depth * spans // k
            scale = 2.0 ** (exponents[row][byte] + exponents[16 + column][byte])
            total += value_of(a_type, code) * value_of(b_type, b[column][depth]) * scale
        return float_bits(total)

    wanted = [[product(lane // 4 + i // 2 * 8, lane % 4 * 2 + i % 2) for i in range(4)] for lane in range(32)]
    assert per_thread(path, work, rows, 4) == wanted


@pytest.mark.parametrize("path", PATHS)
def test_transfers_of_bytes(per_thread, path):
    generator = random.Random(3)
    rows = [[generator.getrandbits(32) for _ in range(4)] for _ in range(32)]
    work = f"""st.shared.v4.b32 [%row], {registers(0, 4)}; bar.warp.sync -1;
        ldmatrix.sync.aligned.m8n16.x2.shared.b8x16.b6x16_p32 {{%d0, %d1}}, [%row];
        ldmatrix.sync.aligned.m8n16.x1.shared.s8.s4 {{%d2}}, [%row];
        ldmatrix.sync.aligned.m16n16.x1.trans.shared.b8 {{%d3, %d4}}, [%row];
        stmatrix.sync.aligned.m16n8.x4.trans.shared.b8 [%row], {registers(0, 4)};
        ld.shared.v4.b32 {{%d5, %d6, %d7, %d8}}, [%row];"""

    def element(row, column, bits):
        return pack(rows[row], 32) >> column * bits & 2**bits - 1

    for lane, results in enumerate(per_thread(path, work, rows, 9)):
        group, along = lane // 4, range(lane % 4 * 4, lane % 4 * 4 + 4)
        wanted = [pack([element(group + 8 * i, column, 6) for column in along], 8) for i in range(2)]
        wanted += [pack([((element(group, column, 4) ^ 8) - 8) % 256 for column in along], 8)]
        wanted += [pack([element(row, group + 8 * i, 8) for row in along], 8) for i in range(2)]
        stored = [
            element(column % 8 * 4 + lane % 8 // 2, lane // 8 * 4 + column // 8 * 2 + lane % 2, 8)
            for column in range(16)
        ]
        assert results == wanted + [pack(stored[4 * i : 4 * i + 4], 8) for i in range(4)]
