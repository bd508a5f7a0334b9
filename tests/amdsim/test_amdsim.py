"""Proves the AMD interpreter on code that clang compiles from HIP C. Nothing of gpulink's takes part."""

import ctypes
import functools
import math
import operator
import random
import re
import struct
import subprocess
from array import array
from pathlib import Path

import pytest
from hip_client import CLANG, LANES, HipError, Interpreter, compile_hip

AMDSIM = Path(__file__).resolve().parent.parent / "amdsim"

POISON = 0xFFFBFFFD
MANTISSA_BITS = {16: 10, 32: 23, 64: 52}


@pytest.fixture(scope="module")
def interpreters(build, tmp_path_factory):
    """Gives a GPU's interpreter, with `compiled(source, *flags)`, which compiles and loads each file once."""

    @functools.cache
    def start(arch):
        folder = tmp_path_factory.mktemp(arch)
        interpreter = Interpreter(build / "tests/libamdhip64.so", arch, folder)
        interpreter.compiled = functools.cache(
            lambda source, *flags: interpreter.load(compile_hip(AMDSIM / source, arch, folder / "out", *flags))
        )
        return interpreter

    return start


@pytest.fixture(params=LANES)
def gpu(request, interpreters):
    return interpreters(request.param)


def zeros(count, code="I"):
    return array(code, [0] * count)


# ---- Expressions, against the host ----


def parse_type(name):
    kind, bits, count = re.fullmatch(r"([uif])(\d+)(?:x(\d))?", name).groups()
    return kind, int(bits), int(count or 1)


def random_element(generator, kind, bits):
    """Edge values often, since that is where instructions differ."""
    if kind != "f":
        edge = (1 << generator.randrange(bits + 1)) + generator.randrange(-2, 2)
        return generator.choice([edge, -edge, generator.randrange(104), *[generator.getrandbits(bits)] * 3]) % 2**bits
    width = MANTISSA_BITS[bits]
    top = 2 ** (bits - 1 - width) - 1
    exponents = [0, 1, top - 1, top, *[generator.randrange(top)] * 4, *[top // 2 + generator.randrange(-3, 13)] * 4]
    mantissas = [0, 2**width - 1, 1 << generator.randrange(width), *[generator.getrandbits(width)] * 3]
    return generator.getrandbits(1) << bits - 1 | generator.choice(exponents) << width | generator.choice(mantissas)


@functools.cache
def random_inputs(type_name, count):
    kind, bits, elements = parse_type(type_name)
    generator = random.Random(type_name)
    words = (sum(random_element(generator, kind, bits) << bits * i for i in range(elements)) for _ in range(3 * count))
    return array("Q", words)


def without_payloads(word, type_name):
    kind, bits, elements = parse_type(type_name)
    parts = [word >> bits * i & 2**bits - 1 for i in range(elements)]
    infinity = 2 ** (bits - 1) - 2 ** MANTISSA_BITS.get(bits, 0)
    return [None if kind == "f" and part % 2 ** (bits - 1) > infinity else part for part in parts]


@pytest.fixture(scope="module")
def host_operations(tmp_path_factory):
    library = tmp_path_factory.mktemp("host") / "operations.so"
    flags = ["-x", "c++", "-O1", "-fwrapv", "-ffp-contract=off", "-shared", "-fPIC"]
    subprocess.run([CLANG, *flags, AMDSIM / "proof/operations.hip", "-lm", "-o", library], check=True)
    names = sorted(set(re.findall(r"\0host_(\w+)", library.read_text("latin-1"))))
    assert len(names) > 150
    return ctypes.CDLL(str(library)), names


def test_expressions_match_the_host(gpu, host_operations):
    module = gpu.compiled("proof/operations.hip", "-fwrapv", "-ffp-contract=off")
    library, names = host_operations
    count, wave_count = 96 * 64, 400
    wrong = []
    for name in names:
        _, result_type, input_type = name.split("__")
        inputs, want = random_inputs(input_type, count), zeros(count, "Q")
        library["host_" + name](*(ctypes.c_void_p(data.buffer_info()[0]) for data in (inputs, want)), count)
        for form, grid, block in ("lanes_", count // 96, 96), ("wave_", wave_count, 1):
            got = zeros(grid * block, "Q")
            gpu.run(module, form + name, [grid], [block], inputs, got)
            for i, (x, y) in enumerate(zip(got, want, strict=False)):
                if x != y and without_payloads(x, result_type) != without_payloads(y, result_type):
                    wrong.append(f"{form}{name}({', '.join(map(hex, inputs[3 * i : 3 * i + 3]))}) = {x:#x}, not {y:#x}")
                    break
    assert not wrong, "\n".join(wrong)


# ---- Whole kernels, against models in Python ----


@pytest.fixture(params=["-O0", "-O3"])
def run(request, gpu):
    """Unoptimised code keeps everything on the stack, and spills."""
    gpu.call("hipDeviceSetLimit", 0, ctypes.c_size_t(4096))
    flags = ["-munsafe-fp-atomics", "-mllvm", "-amdgpu-atomic-optimizer-strategy=DPP"]
    return functools.partial(gpu.run, gpu.compiled("proof/programs.hip", request.param, *flags))


def test_geometry_and_dynamic_lds(run):
    out = zeros(12 * 105)
    run("geometry", [2, 3, 2], [7, 5, 3], out, 9, shared=4 * 105)
    ids = [x | y << 4 | z << 8 | 6 << 12 | 9 << 20 for z in range(3) for y in range(5) for x in range(7)]
    assert list(out) == ids[::-1] * 12


def test_recursion_indirect_calls_and_relocations(run):
    out = zeros(70)
    run("calls", [1], [70], out)
    fibonacci = [0, 1, 1, 2, 3, 5, 8, 13, 21, 34, 55]
    assert list(out) == [40 + ((i % 11) ** 2 if i % 2 else fibonacci[i % 11]) for i in range(70)]


def test_flat_pointers_reach_three_spaces(run):
    out = zeros(96)
    run("flat_pointers", [1], [96], out)
    assert list(out) == [7 * i + (261 << i % 3) for i in range(96)]


def test_indexed_registers(run):
    out = zeros(64)
    run("indexed_registers", [1], [64], out, 20)
    assert list(out) == [21 * i + (7 if i % 32 == 20 else i * (i % 32)) for i in range(64)]


@pytest.mark.parametrize("size", [1, 2, 4, 8, 12, 16])
def test_accesses_of_each_size(run, size):
    data, out = array("B", random.Random(size).randbytes(128 * size)), zeros(128 * size, "B")
    run(f"reverse_{size}", [1], [64], data, out)
    assert list(out) == [byte for i in reversed(range(128)) for byte in data[i * size : (i + 1) * size]]


def test_half_registers(run):
    pairs, high = zeros(128, "h"), zeros(64, "h")
    run("half_registers", [1], [64], array("b", range(-32, 32)), array("h", range(-64, 64)), pairs, high)
    assert list(pairs[::2]) == list(range(-128, 128, 4))
    assert list(pairs[1::2]) == list(high) == list(range(-64, 64, 2))


@pytest.mark.parametrize(("bits", "code"), [(32, "I"), (64, "Q")])
def test_integer_atomics(run, bits, code):
    cells = array(code, [7] * 48)
    run(f"atomics_u{bits}", [1], [96], cells, 1)
    signed = [i * 1000003 - 5000000 for i in range(96)]
    values = [7, *(value % 2**bits for value in signed)]
    want = [7 + sum(signed), 7 - sum(signed), min(values), max(values), signed[0], signed[-1], 4, 0x10107]
    want += [functools.reduce(operator.xor, values), 7 * 3**96, 9, 14 + 95 * 9, (7 + 96) % 10, (7 - 96) % 10, 7, 7]
    assert list(cells) == [value % 2**bits for value in want] * 3


@pytest.mark.parametrize(("bits", "code"), [(32, "f"), (64, "d")])
def test_float_atomics(run, bits, code):
    cells = array(code, [0.5] * 48)
    run(f"atomics_f{bits}", [1], [96], cells, 1)
    assert list(cells) == [0.5 + sum(range(96)), -9, 86, *[0.5] * 13] * 3


def test_waves_that_wait_for_later_ones_finish(run, gpu):
    waves = 10 * 128 // gpu.lanes
    order = zeros(waves)
    run("relay", [10], [128], zeros(1), order, waves)
    assert list(order) == list(reversed(range(waves)))


def test_clocks_advance_during_sleep(run):
    out = zeros(2)
    run("clocks", [1], [1], out)
    assert 6400 <= out[0] < 7000
    assert 320 <= out[1] < 350


def test_the_compilers_own_scan(run, gpu):
    total, out = zeros(1), zeros(gpu.lanes)
    run("scan_by_compiler", [1], [gpu.lanes], total, out)
    added = [i * i if i % 5 else 0 for i in range(gpu.lanes)]
    assert [*out, *total] == [*(sum(added[:i]) if i % 5 else 0 for i in range(gpu.lanes)), sum(added)]


def test_cross_lane_moves(run, gpu):
    n = gpu.lanes
    out = zeros(12 * n)
    run("cross_lane", [1], [n], out)
    for lane in range(n):
        row, column = 100 + lane - lane % 16, lane % 16
        assert list(out[12 * lane : 12 * lane + 12]) == [
            100 + lane * 7 % n,
            100 + (lane - 3) % n,
            100 + (lane ^ 5),
            100 + (lane ^ 3),
            102 + lane if column < 14 else 1,
            1 if column >= 12 else 97 + lane if column >= 3 else 0,
            row + (column - 1) % 16 + lane,
            row + 15 - column if lane // 16 == 1 else 1,
            100 + lane - lane % 4 + (lane + 1) % 4,
            109,
            len(range(0, n, 3)),
            105 if lane > 4 else 0,
        ]


def random_floats(count, low=0.0, high=1.0):
    return array("f", (random.uniform(low, high) for _ in range(count)))


def product(a, b, n):
    return [sum(a[i // n * n + k] * b[k * n + i % n] for k in range(n)) for i in range(n * n)]


@pytest.mark.parametrize("kernel", ["matrix_f16", "matrix_i8", "matrix_f32"])
def test_matrix_instructions(run, gpu, kernel):
    if gpu.arch == "gfx1030" or (kernel == "matrix_f32" and gpu.lanes == 32):
        pytest.skip(f"{gpu.arch} has no such instruction")
    a, b, d = (array("f", random.Random(seed).choices(range(-100, 100), k=256)) for seed in range(3))
    want = list(map(operator.add, product(a, b, 16), d))
    run(kernel, [1], [gpu.lanes], a, b, d)
    assert list(d) == want
    if kernel != "matrix_i8":
        d = zeros(256, "f")
        run(kernel, [1], [gpu.lanes], array("f", [2.0**-20] * 256), array("f", [1] * 256), d)
        assert set(d) == {0 if (gpu.arch, kernel) == ("gfx90a", "matrix_f16") else 2.0**-16}, "denormal halves"


def test_narrow_scalar_loads(run):
    out = zeros(4, "i")
    run("narrow_scalars", [1], [1], array("b", range(-8, 0)), array("h", range(-8, 0)), out)
    assert list(out) == [-7, 2**8 - 2, -7, 2**16 - 3]


@pytest.mark.parametrize("gpu", ["gfx1200"], indirect=True)
def test_a_wave_goes_on_between_signal_and_wait(run):
    out = zeros(64)
    run("split_barrier", [1], [64], out)
    assert list(out) == [6] * 64


def test_denormal_and_rounding_modes(gpu):
    values = array("f", [2.0**-100, 2.0**-40, 9, 9, 1])
    gpu.run(gpu.compiled("proof/programs.hip", "-O3"), "modes", [1], [1], values)
    assert list(values[2:]) == [2.0**-140, 0, 1 + 2.0**-23]


# ---- The ten benchmark kernels ----


@pytest.fixture
def classic(gpu, root):
    random.seed(1)
    return lambda name, *rest: gpu.run(gpu.compiled(root / f"bench/kernels/{name}.cu"), name, *rest)


def close(values):
    return pytest.approx(values, rel=1e-4, abs=1e-4)


def test_saxpy_and_its_instruction_count(classic):
    x, y = random_floats(500), random_floats(500)
    want = [2 * a + b for a, b in zip(x, y, strict=True)]
    two_groups = classic("saxpy", [2], [256], x, y, 2.0, 500)
    assert list(y) == close(want)
    assert two_groups == 2 * classic("saxpy", [1], [256], x, y, 2.0, 500) > 100


def test_stencil_transpose_and_sgemm(classic):
    n = 64
    a, b, out = random_floats(n * n), random_floats(n * n), zeros(n * n, "f")
    classic("stencil", [2, 8], [32, 8], a, out, n, n)
    inner = [y * n + x for y in range(1, n - 1) for x in range(1, n - 1)]
    assert [out[i] for i in inner] == close([a[i] / 2 + (a[i - 1] + a[i + 1] + a[i - n] + a[i + n]) / 8 for i in inner])
    classic("transpose", [2, 2], [32, 8], a, out, n)
    assert list(out) == [a[i % n * n + i // n] for i in range(n * n)]
    classic("sgemm", [4, 4], [16, 16], a, b, out, n)
    assert list(out) == close(product(a, b, n))


def test_reduce_scan_and_histogram(classic):
    floats, sums = random_floats(700), zeros(3, "f")
    classic("reduce", [3], [256], floats, sums, 700)
    assert list(sums) == close([sum(floats[i : i + 256]) for i in (0, 256, 512)])
    words, out, bins = array("I", random.randbytes(4 * 700)), zeros(700), zeros(256)
    classic("scan", [3], [256], words, out, 700)
    assert list(out) == [sum(words[i - i % 256 : i + 1]) % 2**32 for i in range(700)]
    classic("histogram", [2], [256], words, bins, 700, 512)
    assert list(bins) == [[word % 256 for word in words].count(value) for value in range(256)]


def test_nbody(classic):
    data, out = random_floats(4 * 256), zeros(3 * 256, "f")
    classic("nbody", [1], [256], data, out, 256)
    bodies = [(data[i : i + 3], data[i + 3]) for i in range(0, len(data), 4)]
    want = [
        sum((there[axis] - here[axis]) * mass / (math.dist(here, there) ** 2 + 0.01) ** 1.5 for there, mass in bodies)
        for here, _ in bodies
        for axis in range(3)
    ]
    assert list(out) == pytest.approx(want, rel=1e-4, abs=1e-2)


def test_mandelbrot(classic):
    def escape(c):
        z, count = 0j, 0
        while count < 20 and abs(z) <= 2:
            z, count = z * z + c, count + 1
        return count

    out = zeros(64 * 64)
    classic("mandelbrot", [2, 8], [32, 8], out, 64, 20)
    assert list(out) == [escape(complex(x * 3 / 64 - 2, y * 3 / 64 - 1.5)) for y in range(64) for x in range(64)]


def test_blackscholes(classic):
    def call_price(spot, strike, years):
        spread = 0.3 * math.sqrt(years)
        d = (math.log(spot / strike) + 0.065 * years) / spread
        return (spot * math.erfc(-d / 2**0.5) - strike * math.exp(-0.02 * years) * math.erfc((spread - d) / 2**0.5)) / 2

    inputs = random_floats(256, 5, 30), random_floats(256, 1, 100), random_floats(256, 0.25, 10)
    calls = zeros(256, "f")
    classic("blackscholes", [1], [256], *inputs, calls, zeros(256, "f"), 0.02, 0.3, 256)
    assert list(calls) == close(list(map(call_price, *inputs)))


# ---- Strictness ----


def run_fault(gpu, kernel, index=0):
    data = zeros(4)
    gpu.run(gpu.compiled("proof/faults.hip"), kernel, [1], [1], data, index, shared=16)
    return list(data)


@pytest.mark.parametrize(
    ("kernel", "index", "message"),
    [
        ("global_load_early", 0, "before (s_waitcnt vmcnt|s_wait_loadcnt)"),
        ("lds_load_early", 0, "before (s_waitcnt lgkmcnt|s_wait_dscnt)"),
        ("scalar_load_early", 0, "before (s_waitcnt lgkmcnt|s_wait_kmcnt)"),
        ("scalar_load_misaligned", 0, "low bits"),
        ("global_read", 4, "read of 4 bytes at global address"),
        ("global_read", -1, "read of 4 bytes at global address"),
        ("global_write", 4, "write of 4 bytes at global address"),
        ("constant_write", 0, "read-only memory"),
        ("lds_write", 4, "LDS address 0x10 is out of bounds"),
        ("scratch_write", 4, "scratch address 0x10 is out of bounds"),
        ("misaligned_atomic", 0, "misaligned atomic"),
        ("unknown_instruction", 0, "unknown instruction"),
        ("no_instruction", 0, "unknown instruction"),
        ("unallocated_register", 0, "register beyond"),
        ("wild_jump", 0, "which is not code"),
        ("trap", 0, "trapped"),
    ],
)
def test_a_broken_rule_stops_the_run(gpu, capfd, kernel, index, message):
    with pytest.raises(HipError):
        run_fault(gpu, kernel, index)
    assert re.search(message, capfd.readouterr().err)


def check_rules(gpu, capfd, lawful, messages):
    run_fault(gpu, lawful)
    for kernel, message in messages.items():
        with pytest.raises(HipError):
            run_fault(gpu, kernel)
        assert message in capfd.readouterr().err


@pytest.mark.parametrize("gpu", ["gfx1200"], indirect=True)
def test_rules_of_split_counters_and_barriers(gpu, capfd):
    messages = {
        "stores_awaited": "before s_wait_loadcnt",
        "other_counter_awaited": "before s_wait_kmcnt",
        "load_over_load": "before s_wait_loadcnt",
        "scalar_parts_misaligned": "low bits",
        "wait_without_signal": "has not signalled",
        "signal_twice": "signalled twice",
        "signal_without_wait": "ends between",
    }
    check_rules(gpu, capfd, "both_awaited", messages)


@pytest.mark.parametrize("gpu", ["gfx1030", "gfx90a"], indirect=True)
def test_rules_of_scratch_that_the_kernel_sets_up(gpu, capfd):
    messages = {
        "other_lanes_scratch": "another lane's",
        "other_waves_scratch": "the buffer is not",
        "flat_scratch_unset": "FLAT_SCRATCH is not",
    }
    check_rules(gpu, capfd, "own_scratch", messages)


@pytest.mark.parametrize(
    "kernel", ["global_load_awaited", "lds_load_awaited", "scalar_load_awaited", "global_read", "lds_write"]
)
def test_code_just_within_the_rules_runs(gpu, capfd, kernel):
    run_fault(gpu, kernel, 3)
    assert capfd.readouterr().err == ""


def test_registers_and_lds_start_poisoned(gpu):
    assert run_fault(gpu, "unwritten")[:3] == [POISON] * 3


def test_the_loader_refuses_what_hip_refuses(gpu, root, tmp_path):
    source = root / "bench/kernels/saxpy.cu"
    for other in "gfx1101", "gfx942:xnack+":
        with pytest.raises(HipError, match="NoBinaryForGpu"):
            gpu.load(compile_hip(source, other, tmp_path / "out"))
    image = compile_hip(source, gpu.arch, tmp_path / "out")
    relocatable = image[:16] + struct.pack("<H", 1) + image[18:]
    for broken in b"not an ELF file", relocatable, image.replace(b"saxpy.kd\0", b"saxpy.xx\0"):
        with pytest.raises(HipError, match="InvalidImage"):
            gpu.load(broken)
