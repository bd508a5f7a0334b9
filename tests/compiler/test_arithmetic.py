"""Checks arithmetic on many random inputs against exact models, and that matrix products take their fast forms."""

import math
import random
import struct
import subprocess
import sys
from dataclasses import dataclass
from fractions import Fraction

import pytest

PATHS = ["simd", "threads", "gfx1100"]
ROUNDINGS = ["rn", "rz", "rm", "rp"]
COUNT = 1024


@dataclass(frozen=True)
class Format:
    name: str
    letter: str  # for struct
    precision: int
    least_exponent: int  # of a normal number

    @property
    def size(self):
        return struct.calcsize(self.letter)

    @property
    def greatest(self):
        return math.ldexp(2 - 2.0 ** (1 - self.precision), 1 - self.least_exponent)

    def round(self, exact, rounding):
        """A nonzero Fraction as a number of this format."""
        size, sign = abs(exact), 1 if exact > 0 else -1
        exponent = size.numerator.bit_length() - size.denominator.bit_length()
        exponent -= size < Fraction(2) ** exponent
        step = Fraction(2) ** (max(exponent, self.least_exponent) + 1 - self.precision)
        is_outward = rounding == ("rp" if sign > 0 else "rm")
        size = step * (round if rounding == "rn" else math.ceil if is_outward else math.floor)(size / step)
        if size > self.greatest:
            size = math.inf if rounding == "rn" or is_outward else self.greatest
        return math.copysign(size, sign)

    def sample(self, generator):
        """Nonzero, and often short, tiny or huge, so that results tie, underflow and overflow."""
        least = self.least_exponent
        centre = generator.choice([0, 0, least, least // 2, -least, -least // 2, least - self.precision])
        exponent = min(max(centre + generator.randint(-3, 3) ** 3, least + 1 - self.precision), 1 - least)
        bits = generator.choice([self.precision, generator.randint(1, self.precision)])
        significand = Fraction(generator.getrandbits(bits) | 1 << (bits - 1), 1 << (bits - 1))
        return self.round(generator.choice([1, -1]) * significand * Fraction(2) ** exponent, "rz")


F32, F64 = Format("f32", "f", 24, -126), Format("f64", "d", 53, -1022)


def elementwise_kernel(form, mnemonics, arity):
    bits = 8 * form.size
    sources = ", ".join(f"%a{i}" for i in range(arity))
    loads = "".join(f"ld.global.b{bits} %a{i}, [%in+{i * form.size}];\n" for i in range(arity))
    work = "".join(
        f"{mnemonic}.{form.name} %d, {sources};\nst.global.b{bits} [%out+{i * form.size}], %d;\n"
        for i, mnemonic in enumerate(mnemonics)
    )
    return f""".version 8.0
        .target sm_80
        .address_size 64
        .visible .entry elementwise(.param .u64 in, .param .u64 out) {{
            .reg .b{bits} %a<3>, %d;
            .reg .b32 %index, %thread;
            .reg .b64 %in, %out;
            mov.u32 %index, %ctaid.x;
            mov.u32 %thread, %tid.x;
            mad.lo.u32 %index, %index, 64, %thread;
            ld.param.u64 %in, [in];
            ld.param.u64 %out, [out];
            mad.wide.u32 %in, %index, {arity * form.size}, %in;
            mad.wide.u32 %out, %index, {len(mnemonics) * form.size}, %out;
            {loads}{work}}}"""


@pytest.fixture
def compute(gpulink, amd_interpreter, tmp_path):
    """compute(path, format, mnemonics, rows) gives, for each row of sources, the result of each mnemonic."""

    def run(path, form, mnemonics, rows):
        (tmp_path / "kernel.ptx").write_text(elementwise_kernel(form, mnemonics, len(rows[0])))
        (tmp_path / "in").write_bytes(b"".join(struct.pack(form.letter * len(row), *row) for row in rows))
        settings = amd_interpreter(path) if path.startswith("gfx") else {"GPULINK_CPU_PATH": path}
        buffers = [f"{form.name}[]=@in", f"out=out:{form.name}[{len(rows) * len(mnemonics)}]"]
        gpulink("run", "kernel.ptx", "--grid", len(rows) // 64, "--block", 64, *buffers, env=settings)
        return list(struct.iter_unpack(form.letter * len(mnemonics), (tmp_path / "out").read_bytes()))

    return run


def square_root(square):
    """Exact, or else nearer to the root than any double or tie is."""
    scale = 1 << 1200
    scaled = int(square * scale * scale)
    root = math.isqrt(scaled)
    return Fraction(2 * root + (root * root != scaled), 2 * scale)


OPERATIONS = {
    "add": (2, lambda a, b: a + b),
    "mul": (2, lambda a, b: a * b),
    "div": (2, lambda a, b: a / b),
    "fma": (3, lambda a, b, c: a * b + c),
    "sqrt": (1, square_root),
}


def sample_sources(form, operation, generator):
    row = [form.sample(generator) for _ in range(OPERATIONS[operation][0])]
    if operation == "fma" and generator.random() < 0.3:  # the sum cancels
        row[2] = form.round(-Fraction(row[0]) * Fraction(row[1]), "rz") or row[2]
    return [abs(row[0])] if operation == "sqrt" else row


@pytest.mark.parametrize("form", [F32, F64], ids=lambda form: form.name)
@pytest.mark.parametrize("operation", OPERATIONS)
def test_every_rounding_is_correct(compute, operation, form):
    generator = random.Random(operation)
    rows = [sample_sources(form, operation, generator) for _ in range(COUNT)]
    exact = [OPERATIONS[operation][1](*map(Fraction, row)) for row in rows]
    want = [
        [form.round(value, rounding) if value else -0.0 if rounding == "rm" else 0.0 for rounding in ROUNDINGS]
        for value in exact
    ]
    for path in PATHS:
        got = compute(path, form, [f"{operation}.{rounding}" for rounding in ROUNDINGS], rows)
        for row, results, wanted in zip(rows, got, want, strict=True):
            assert list(map(float.hex, results)) == list(map(float.hex, wanted)), (path, list(map(float.hex, row)))


def sample_near_least_normal(operation, generator):
    """Normal sources whose result is within a few steps of 2^-126."""
    target = generator.choice([1, -1]) * Fraction(2) ** -126 * (1 + Fraction(generator.randint(-16, 4), 1 << 26))
    a = F32.round(Fraction(generator.uniform(1, 2)) / (1 << 100), "rn")
    if operation == "div":
        return [a, F32.round(Fraction(a) / target, "rn")]
    addend = [generator.choice([1, -1]) * 2.0**-125] if operation == "fma" else []
    return [a, F32.round((target - sum(map(Fraction, addend))) / Fraction(a), "rn"), *addend]


@pytest.mark.parametrize("operation", ["mul", "div", "fma"])
def test_flushing_rounds_with_no_bound_on_the_exponent(compute, operation):
    generator = random.Random(operation)
    rows = [sample_near_least_normal(operation, generator) for _ in range(COUNT)]
    unbounded = Format("f32", "f", 24, -1000)
    exact = [OPERATIONS[operation][1](*map(Fraction, row)) for row in rows]
    rounded = [[unbounded.round(value, rounding) for rounding in ROUNDINGS] for value in exact]
    want = [[(value * (abs(value) >= 2.0**-126)).hex() for value in row] for row in rounded]
    mnemonics = [f"{operation}.{rounding}.ftz" for rounding in ROUNDINGS]
    for path in PATHS:  # an instruction without .ftz keeps AMD out of its flushing mode
        got = compute(path, F32, [*mnemonics, f"{operation}.rn"], rows)
        assert [list(map(float.hex, row[:-1])) for row in got] == want, path


def ulp(value):
    return 2.0 ** (max(math.frexp(value)[1], -125) - 24)


def any_size(generator):
    return 2 ** generator.uniform(-149, 127.9)


# (mnemonic, true function, source, PTX's bound on the error for the true result)
APPROXIMATIONS = [
    ("ex2", math.exp2, lambda g: g.uniform(-150, 127.9) / g.choice([1, 100]), lambda y: 2 * ulp(y)),
    ("ex2", math.exp2, lambda g: g.randint(-149, 127), lambda y: 0),
    ("lg2", math.log2, lambda g: g.choice([g.uniform(0.5, 2), any_size(g)]), lambda y: 2**-22 * max(abs(y), 1)),
    ("sin", math.sin, lambda g: g.uniform(-2, 2) * math.pi, lambda y: 2**-20.5),
    ("cos", math.cos, lambda g: g.uniform(-2, 2) * math.pi, lambda y: 2**-20.5),
    ("sin", math.sin, lambda g: g.uniform(-100, 100) * math.pi, lambda y: 2**-14.7),
    ("tanh", math.tanh, lambda g: g.choice([1, -1]) * 2 ** g.uniform(-12, 7), lambda y: 2**-11 * abs(y)),
    ("rsqrt", lambda x: x**-0.5, any_size, lambda y: 2**-22.9 * y),
]


@pytest.mark.parametrize(("name", "function", "sample", "bound"), APPROXIMATIONS, ids=[a[0] for a in APPROXIMATIONS])
def test_approximations_keep_their_bounds(compute, name, function, sample, bound):
    generator = random.Random(name)
    rows = [struct.unpack("f", struct.pack("f", sample(generator))) for _ in range(16 * COUNT)]
    on_simd, on_threads, on_amd = (compute(path, F32, [f"{name}.approx"], rows) for path in PATHS)
    assert on_simd == on_threads
    for (source,), *results in zip(rows, on_simd, on_amd, strict=True):
        true = function(source)
        assert all(abs(result - true) <= bound(true) for (result,) in results), source


@pytest.mark.parametrize(("program", "element"), [("mma_f16", "f16[512]"), ("mma_tf32", "f32[256]")])
def test_cpu_paths_round_matrix_products_alike(gpulink, root, program, element):
    arguments = [root / f"tests/ptx/matrix/{program}.ptx", "--block", 64, f"{element}=random:1", f"{element}=random:2"]
    arguments += ["f32[256]=random:3", "out:f32[256]"]
    on_simd, on_threads = (gpulink("run", *arguments, "--cpu-path", path).stdout for path in ["simd", "threads"])
    assert on_simd == on_threads
    assert len(set(on_simd.split())) > 250


def test_a_loop_of_matrix_products_takes_the_simd_path(gpulink, root):
    result = gpulink("link", root / "bench/cpu/programs/matmul.ptx", "-t", "cpu", "-o", "matmul.so", "--time")
    assert "takes the SIMD path" in result.stderr


@pytest.mark.parametrize(("target", "instruction"), [("gfx1100", "v_wmma_"), ("gfx942", "v_mfma_")])
@pytest.mark.parametrize("program", ["mma_f16", "mma_bf16_apart", "mma_s8", "wmma", "wgmma"])
def test_amd_uses_its_matrix_cores(gpulink, root, program, target, instruction):
    result = gpulink("link", root / f"tests/ptx/matrix/{program}.ptx", "-t", target, "--emit", "asm", "-o", "-")
    assert instruction in result.stdout


@pytest.mark.parametrize(("mnemonics", "mode"), [(["add.ftz", "mul.ftz"], 0), (["add.ftz", "mul"], 3)])
def test_amd_flushes_by_mode_when_every_instruction_does(gpulink, compute, mnemonics, mode):
    tiny = 2.0**-140
    results = compute("gfx1100", F32, mnemonics, [(-tiny, 1.0)] * 32 + [(1.5 * 2**-126, -(2.0**-126))] * 32)
    assert [float.hex(value) for value in (results[0][1], results[32][0])] == [(-tiny * bool(mode)).hex(), (0.0).hex()]
    assembly = gpulink("link", "kernel.ptx", "-t", "gfx1100", "--emit", "asm", "-o", "-").stdout
    assert f".amdhsa_float_denorm_mode_32 {mode}" in assembly


def test_random_chains_give_the_same_bits_on_every_machine(root):
    command = [sys.executable, root / "tests/random/chains.py", "--count", "24"]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    assert result.stdout == "1440 chains agreed and 0 differed\n", result.stdout + result.stderr
