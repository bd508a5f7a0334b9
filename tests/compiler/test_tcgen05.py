"""tcgen05 against a model of the PTX manual's layouts. No Blackwell GPU has confirmed these results."""

import random
import struct
from dataclasses import dataclass, field

import pytest
from narrow_formats import float_bits, pack, small_code, value_of, width

SHARED_BYTES, COLUMNS, LANES = 32768, 128, 128
B_START = 16384
A_COLUMN, METADATA_COLUMN, A_SCALE_COLUMN, B_SCALE_COLUMN = 64, 80, 96, 112
SWIZZLE_MODES = {16: 0, 32: 6, 64: 4, 128: 2}

# Each block fills its shared and its tensor memory from the input, does the work, and writes its tensor memory out.
KERNEL = """.version 8.8
.target sm_103a
.address_size 64
.visible .entry work(.param .u64 in, .param .u64 out) {
    .shared .align 1024 .b8 stage[32768];
    .shared .align 8 .b64 gate;
    .shared .b32 slot;
    .reg .pred %p, %first, %leads;
    .reg .b32 %t, %block, %i, %at, %base, %lanes, %r<9>;
    .reg .b64 %in, %out, %from, %w<2>;
    mov.u32 %t, %tid.x;
    mov.u32 %block, %ctaid.x;
    ld.param.u64 %in, [in];
    ld.param.u64 %out, [out];
    mad.wide.u32 %in, %block, 98304, %in;
    mad.wide.u32 %out, %block, 65536, %out;
    setp.lt.u32 %p, %t, 32;
    setp.eq.u32 %first, %t, 0;
    setp.eq.and.u32 %leads, %block, 0, %first;
    @%p tcgen05.alloc.GROUP.sync.aligned.shared::cta.b32 [slot], 128;
    @%first mbarrier.init.shared.b64 [gate], 1;
    bar.sync 0;
    ld.shared.b32 %base, [slot];
    and.b32 %lanes, %t, 96;
    mad.lo.u32 %lanes, %lanes, 65536, %base;
    mov.u32 %i, 0;
fill:
    mad.lo.u32 %at, %i, 128, %t;
    mad.wide.u32 %from, %at, 4, %in;
    ld.global.b32 %r0, [%from+32768];
    add.u32 %r1, %lanes, %i;
    tcgen05.st.sync.aligned.32x32b.x1.b32 [%r1], {%r0};
    ld.global.b32 %r0, [%from];
    mov.u32 %r1, stage;
    mad.lo.u32 %r1, %at, 4, %r1;
    setp.lt.u32 %p, %i, 64;
    @%p st.shared.b32 [%r1], %r0;
    add.u32 %i, %i, 1;
    setp.lt.u32 %p, %i, 128;
    @%p bra fill;
    tcgen05.wait::st.sync.aligned;
    fence.proxy.async;
    SYNC
    WORK
    @%leads tcgen05.commit.GROUP.mbarrier::arrive::one.shared::cluster.multicast::cluster.b64 [gate], BLOCKS;
wait:
    mbarrier.try_wait.parity.shared.b64 %p, [gate], 0;
    @!%p bra wait;
    mov.u32 %i, 0;
drain:
    add.u32 %r1, %lanes, %i;
    tcgen05.ld.sync.aligned.32x32b.x1.b32 {%r0}, [%r1];
    tcgen05.wait::ld.sync.aligned;
    mad.lo.u32 %at, %i, 128, %t;
    mad.wide.u32 %from, %at, 4, %out;
    st.global.b32 [%from], %r0;
    add.u32 %i, %i, 1;
    setp.lt.u32 %p, %i, 128;
    @%p bra drain;
    SYNC
    setp.lt.u32 %p, %t, 32;
    @%p tcgen05.dealloc.GROUP.sync.aligned.b32 %base, 128;
}"""


def kernel(work, blocks=1):
    sync = "bar.sync 0;" if blocks == 1 else "barrier.cluster.arrive; barrier.cluster.wait;"
    text = KERNEL.replace("WORK", work).replace("SYNC", sync).replace("BLOCKS", str(2**blocks - 1))
    return text.replace("GROUP", f"cta_group::{blocks}")


@dataclass
class Block:
    shared: bytearray = field(default_factory=lambda: bytearray(SHARED_BYTES))
    cells: dict = field(default_factory=dict)  # by lane and column

    def image(self):
        words = [self.cells.get((lane, column), 0) for column in range(COLUMNS) for lane in range(LANES)]
        return bytes(self.shared) + struct.pack(f"{len(words)}I", *words)

    def set_bits(self, lane, column, position, bits):
        place = lane, column + position // 32
        self.cells[place] = self.cells.get(place, 0) | bits << position % 32


@pytest.fixture
def run(gpulink, tmp_path):
    """run(work, blocks) gives the cells of each block that changed."""

    def run(work, blocks, options=("--cpu-path", "threads"), status=0, text=None):
        (tmp_path / "work.ptx").write_text(text or kernel(work, len(blocks)))
        (tmp_path / "in").write_bytes(b"".join(block.image() for block in blocks))
        shape = ["--grid", len(blocks), "--cluster", len(blocks), "--block", LANES]
        buffers = ["b32[]=@in", f"out=out:b32[{len(blocks) * LANES * COLUMNS}]"]
        errors = gpulink("run", "work.ptx", *shape, *options, *buffers, status=status).stderr
        if status:
            return errors
        places = [(lane, column) for column in range(COLUMNS) for lane in range(LANES)]
        images = struct.iter_unpack(f"{len(places)}I", (tmp_path / "out").read_bytes())
        return [
            changes(block, dict(zip(places, image, strict=True))) for block, image in zip(blocks, images, strict=False)
        ]

    return run


def changes(block, cells):
    return {place: word for place, word in cells.items() if word != block.cells.get(place, 0)}


def place_matrix(block, start, rows, bits, slot_bits, line=16, transposed=False):
    """Writes rows of elements in the manual's canonical layout for lines of that many bytes. Returns the descriptor."""
    per_unit, units, wide_atoms = 128 // slot_bits, line // 16, transposed and bits == 32
    atom_lines = 4 if wide_atoms else 8
    depth = len(rows[0])
    if transposed:
        near, far = atom_lines * line, depth * line
        leading, stride = (near, far) if line == 16 else (far, near)
    else:
        leading, stride = 128, max(8 * line, depth * slot_bits)
    for row, elements in enumerate(rows):
        for k, element in enumerate(elements):
            if transposed:
                unit, index = divmod(row, per_unit)
                at = unit % units * 16 + unit // units * far + k % atom_lines * line + k // atom_lines * near
            else:
                unit, index = divmod(k, per_unit)
                at = row % 8 * line + row // 8 * stride + unit * (leading if line == 16 else 16)
            at ^= (at >> 7 & 3) << 5 if wide_atoms else (at >> 7) % units << 4
            word = int.from_bytes(block.shared[start + at : start + at + 16], "little") | element << index * bits
            block.shared[start + at : start + at + 16] = word.to_bytes(16, "little")
    mode = 1 if wide_atoms else SWIZZLE_MODES[line]
    return start >> 4 | leading >> 4 << 16 | stride >> 4 << 32 | 1 << 46 | mode << 61


FORMAT_NUMBERS = {
    "f16": 0,
    "bf16": 1,
    "tf32": 2,
    "u8": 0,
    "s8": 1,
    "e4m3": 0,
    "e5m2": 1,
    "e2m3": 3,
    "e3m2": 4,
    "e2m1": 5,
}
PLACES = [(0, 1), (0, 2), (0, 3), (1, 2), (1, 3), (2, 3)]


@dataclass
class Product:
    kind: str
    a: str
    b: str
    m: int = 128
    n: int = 16
    blocks: int = 1
    line: int = 16
    transposed: bool = False
    a_in_columns: bool = False
    sparse: bool = False
    ws: bool = False
    span: int = 0  # of a scale
    deep: bool = False
    negates: bool = False
    first_lane: int = 0

    def __post_init__(self):
        self.random = random.Random(repr(self))
        self.slot_bits = 4 if "mxf4" in self.kind else max(width(self.a), 8)
        self.k = (384 if self.deep else 256) // self.slot_bits << self.sparse
        self.rows = self.m // self.blocks
        self.parts = LANES // self.rows if self.ws or (self.blocks == 2 and not self.sparse) else 1
        self.memory = [Block() for _ in range(self.blocks)]

    def lane(self, row, part):
        if self.rows * self.parts == LANES:
            return part * self.rows + row % self.rows
        return row % self.rows // 16 * 32 + row % 16 + self.first_lane

    def holders(self, row):
        return [(self.memory[row // self.rows], self.lane(row, part)) for part in range(self.parts)]

    def codes(self, name, rows, depth):
        return [[small_code(name, self.random) for _ in range(depth)] for _ in range(rows)]

    def place_shared(self, start, name, codes):
        share = len(codes) // self.blocks
        for rank, block in enumerate(self.memory):
            part = codes[rank * share : (rank + 1) * share]
            descriptor = place_matrix(block, start, part, width(name), self.slot_bits, self.line, self.transposed)
        return descriptor

    def place_a(self, codes):
        if not self.a_in_columns:
            return hex(self.place_shared(0, self.a, codes))
        margin = 2 if self.a == "e2m1" and self.slot_bits == 8 else 0
        for row, elements in enumerate(codes):
            for block, lane in self.holders(row):
                for k, element in enumerate(elements):
                    block.set_bits(lane, A_COLUMN, k * self.slot_bits, element << margin)
        return f"[%base+{A_COLUMN + (self.first_lane << 16)}]"

    def spread(self, row, stored):
        """Chooses metadata for a row, and returns the row with its zeros."""
        dense, group_size = [], {32: 1, 4: 4}.get(self.slot_bits, 2)
        for group in range(len(stored) // group_size):
            places = self.random.choice([(0, 1), (2, 3)] if self.a == "tf32" else PLACES)
            elements, pieces = stored[group * group_size : (group + 1) * group_size], [[0] * (group_size // 2)] * 4
            pieces[places[0]], pieces[places[1]] = elements[: group_size // 2], elements[group_size // 2 :]
            dense += (
                [elements[0] * (places[0] == 0), elements[0] * (places[0] == 2)]
                if self.a == "tf32"
                else [element for piece in pieces for element in piece]
            )
            for block, lane in self.holders(row):
                if self.slot_bits <= 8:
                    block.set_bits(lane, METADATA_COLUMN, 4 * group, pack(places, 2))
                else:
                    holder = lane // 16 * 16 + lane % 8 + group // 4 * 8
                    block.set_bits(holder, METADATA_COLUMN + 1, lane // 8 % 2 * 16 + group % 4 * 4, pack(places, 2))
        return dense

    def scales(self, count, column, holders):
        """Each row's scale for each span. `holders` gives a row's block, its number there, and the quarters."""
        spans, result = self.k // (self.span << self.sparse), []
        for row in range(count):
            exponents = [self.random.randint(-1, 1) for _ in range(spans)]
            result.append([2.0**exponent for exponent in exponents])
            for block, number, quarters in holders(row):
                for span, exponent in enumerate(exponents):
                    byte, code = span + self.scale_byte(), (7 + exponent) << 3 if self.span == 16 else 127 + exponent
                    for quarter in quarters:
                        block.set_bits(
                            32 * quarter + number % 32, column + number // 32 + byte // 4 * 4, byte % 4 * 8, code
                        )
        return result

    def scale_byte(self):
        return 0 if self.span == 16 else 2

    def descriptor(self):
        a, b = (1, 1) if self.slot_bits == 4 else (FORMAT_NUMBERS[self.a], FORMAT_NUMBERS[self.b])
        bits = self.sparse << 2 | a << 7 | b << 10 | self.negates << 13 | self.transposed * 3 << 15
        bits |= self.n >> 3 << 17 | self.m >> 4 << 24
        if self.span:
            return bits | self.scale_byte() << 4 | (self.span == 32) << 23 | self.scale_byte() << 29 | self.deep << 31
        return bits | (self.sparse and self.slot_bits > 8) | (2 if self.kind == "i8" else 1) << 4

    def prepare(self):
        """Returns the instruction, and for each block the cells that it should write."""
        a, b = self.codes(self.a, self.m, self.k >> self.sparse), self.codes(self.b, self.n, self.k)
        operands = [f"[%base+{self.first_lane << 16}]", self.place_a(a), hex(self.place_shared(B_START, self.b, b))]
        a = [[value_of(self.a, code) for code in row] for row in a]
        b = [[value_of(self.b, code) for code in column] for column in b]
        if self.sparse:
            a = [self.spread(row, stored) for row, stored in enumerate(a)]
            operands.append(f"[%base+{METADATA_COLUMN + (self.first_lane << 16)}]")
        operands.append(hex(self.descriptor()))
        per_part = self.n // self.parts
        if self.span:
            quarters = [range(4 * part // self.parts, 4 * (part + 1) // self.parts) for part in range(self.parts)]
            a_scales = self.scales(
                self.m, A_SCALE_COLUMN, lambda row: [(self.memory[row // self.rows], row % self.rows, range(4))]
            )
            b_scales = self.scales(
                self.n,
                B_SCALE_COLUMN,
                lambda n: [(block, n % per_part, quarters[n // per_part]) for block in self.memory],
            )
            a, b = (
                [
                    [x * scales[k * len(scales) // self.k] for k, x in enumerate(row)]
                    for row, scales in zip(*pair, strict=True)
                ]
                for pair in ((a, a_scales), (b, b_scales))
            )
            operands += [f"[%base+{A_SCALE_COLUMN}]", f"[%base+{B_SCALE_COLUMN}]"]
        encode = (lambda value: value % 2**32) if self.kind == "i8" else float_bits
        wanted = [{} for _ in self.memory]
        for row in range(self.m):
            for n in range(self.n):
                place, before = (self.lane(row, n // per_part), n % per_part), self.random.randint(1, 9)
                self.memory[row // self.rows].cells[place] = encode(before)
                product = sum(x * y for x, y in zip(a[row], b[n], strict=True))
                wanted[row // self.rows][place] = encode(before - product if self.negates else before + product)
        scaling = f".block_scale.block{self.span}" if self.span else ""
        mnemonic = f"tcgen05.mma{'.ws' * self.ws}{'.sp' * self.sparse}.GROUP.kind::{self.kind}{scaling}"
        return f"@%leads {mnemonic} {', '.join(operands)}, 1;", list(map(changes, self.memory, wanted))


PRODUCTS = {
    "plain": Product("f16", "f16", "f16", negates=True),
    "transposed": Product("f16", "bf16", "bf16", transposed=True),
    "transposed-swizzled": Product("f8f6f4", "e4m3", "e5m2", line=64, transposed=True),
    "transposed-tf32": Product("tf32", "tf32", "tf32", n=32, line=128, transposed=True),
    "upper-lanes": Product("i8", "s8", "u8", m=64, line=32, a_in_columns=True, first_lane=16),
    "six-bits": Product("f8f6f4", "e2m3", "e3m2", line=128),
    "four-bits-in-columns": Product("f8f6f4", "e2m1", "e2m1", a_in_columns=True),
    "weights-32": Product("f16", "f16", "f16", m=32, n=64, ws=True),
    "weights-64-sparse": Product("i8", "u8", "s8", m=64, n=64, ws=True, sparse=True),
    "sparse-halves": Product("f16", "f16", "f16", line=64, sparse=True),
    "sparse-tf32": Product("tf32", "tf32", "tf32", m=64, sparse=True),
    "pair-256": Product("f16", "f16", "f16", m=256, blocks=2, line=32),
    "pair-128": Product("f16", "f16", "f16", n=32, blocks=2, a_in_columns=True),
    "pair-128-sparse": Product("f8f6f4", "e4m3", "e4m3", blocks=2, sparse=True),
    "scaled": Product("mxf8f6f4", "e4m3", "e2m1", n=40, span=32),
    "scaled-pair": Product("mxf4", "e2m1", "e2m1", n=64, blocks=2, span=32),
    "scaled-sparse": Product("mxf4nvf4", "e2m1", "e2m1", line=64, sparse=True, span=16),
    "scaled-deep": Product("mxf4nvf4", "e2m1", "e2m1", line=128, span=16, deep=True),
}


@pytest.mark.parametrize("name", PRODUCTS)
def test_products(run, name):
    work, wanted = PRODUCTS[name].prepare()
    assert run(work, PRODUCTS[name].memory) == wanted


@pytest.mark.parametrize("options", [["--cpu-path", "simd"], ["--check"]])
def test_products_are_the_same_in_wide_and_checked_code(run, options):
    product = Product("mxf8f6f4", "e5m2", "e3m2", n=8, line=128, span=32)
    work, wanted = product.prepare()
    assert run(work, product.memory, options) == wanted


def test_idle_lanes_and_a_scaled_sum(run):
    block = Block(cells={(lane, 0): float_bits(8) for lane in range(LANES)})
    work = f"@%leads tcgen05.mma.GROUP.kind::f16 [%base], 0, 0, {8 << 24 | 1 << 17 | 1 << 4}, {{-2, -1, -1, 0x7fffffff}}, 1, 2;"
    assert run(work, [block]) == [{(0, 0): float_bits(2), (127, 0): float_bits(2)}]


def test_zeroed_and_shifted_columns(run):
    """The manual's fourth example, with its masks from the lowest bit on."""
    masks = ["1110000111000011", "1100001110000111", "0011100001110000", "0001110000111000"]
    block, one = Block(), 0x3C00
    a = place_matrix(block, 0, [[one] + [0] * 15] * 32, 16, 16)
    b = place_matrix(block, B_START, [[one + n] + [0] * 15 for n in range(72)], 16, 16)
    mask = pack([0, 1, 2, 1], 8) | 3 << 32 | 1 << 39 | 2 << 40 | 3 << 48 | 2 << 56
    work = f"@%leads tcgen05.mma.ws.GROUP.kind::f16 [%base], {a}, {b}, {2 << 24 | 8 << 17 | 1 << 4}, 0, {mask};"
    used = [(lane, column) for lane in range(LANES) for column in range(16) if masks[lane // 32][column] == "0"]
    assert run(work, [block]) == [{(lane, n): float_bits(1 + (lane // 32 * 16 + n + 2) / 1024) for lane, n in used}]


COPIES = {
    "128x256b": (8, {lane: lane for lane in range(LANES)}),
    "4x256b": (8, {32 * row: row for row in range(4)}),
    "64x128b.warpx2::02_13": (4, {lane: lane % 64 for lane in range(LANES)}),
    "64x128b.warpx2::01_23": (4, {lane: lane // 64 * 32 + lane % 32 for lane in range(LANES)}),
    "32x128b.warpx4": (4, {lane: lane % 32 for lane in range(LANES)}),
}


def test_copies(run):
    block, work, wanted = Block(), "", {}
    source = place_matrix(block, 0, [[1 + 8 * row + word for word in range(8)] for row in range(LANES)], 32, 32, 32)
    for number, (shape, (words, rows)) in enumerate(COPIES.items()):
        work += f"@%leads tcgen05.cp.GROUP.{shape} [%base+{8 * number}], {source};"
        wanted |= {(lane, 8 * number + i): 1 + 8 * row + i for lane, row in rows.items() for i in range(words)}
    assert run(work, [block]) == [wanted]


@pytest.mark.parametrize(("packing", "bits", "margin"), [("b4x16_p64", 4, 2), ("b6x16_p32", 6, 0)])
def test_copies_unpack(run, packing, bits, margin):
    block, rows = Block(), [[1 + (row + 5 * k) % (2**bits - 1) for k in range(16)] for row in range(LANES)]
    work = f"@%leads tcgen05.cp.GROUP.128x128b.b8x16.{packing} [%base], {place_matrix(block, 0, rows, bits, 8)};"
    wanted = {(lane, i): pack(rows[lane][4 * i : 4 * i + 4], 8) << margin for lane in range(LANES) for i in range(4)}
    assert run(work, [block]) == [wanted]


def numbered_cells():
    return Block(cells={(lane, column): 1 + lane << 8 | column for lane in range(LANES) for column in range(32)})


def test_shift(run):
    wanted = {(lane, column): 2 + lane << 8 | column for lane in range(32, 63) for column in range(8, 16)}
    assert run(f"@%leads tcgen05.shift.GROUP.down [%base+{32 << 16 | 8}];", [numbered_cells()]) == [wanted]


FRAGMENTS = {
    "16x64b.x8": lambda t, i: (t // 4 + t % 2 * 8, 2 * i + t // 2 % 2),
    "16x128b.x4": lambda t, i: (t // 4 + i % 2 * 8, i // 2 * 4 + t % 4),
    "16x256b.x2": lambda t, i: (t // 4 + i // 2 % 2 * 8, i // 4 * 8 + t % 4 * 2 + i % 2),
    "16x32bx2.x8": lambda t, i: (t % 16, i + t // 16 * 12),
}
EIGHT = "{" + ", ".join(f"%r{i}" for i in range(8)) + "}"


def test_shapes_of_loads(run):
    block, work, wanted = numbered_cells(), "", {}
    for number, (shape, cell_of) in enumerate(FRAGMENTS.items()):
        work += f"tcgen05.ld.sync.aligned.{shape}.b32 {EIGHT}, [%lanes+{16 << 16}]{', 12' * ('bx2' in shape)};"
        work += f"tcgen05.st.sync.aligned.32x32b.x8.b32 [%lanes+{32 + 8 * number}], {EIGHT};"
        for thread in range(LANES):
            for i in range(8):
                lane, column = cell_of(thread % 32, i)
                wanted[thread, 32 + 8 * number + i] = block.cells[thread // 32 * 32 + 16 + lane, column]
    assert run(work, [block]) == [wanted]


def test_packing_and_reduction(run):
    work = """tcgen05.ld.sync.aligned.32x32b.x1.pack::16b.b32 {%r0}, [%lanes+2];
        tcgen05.ld.red.sync.aligned.32x32b.x4.max.u32 {%r2, %r3, %r4, %r5}, %r1, [%lanes+4];
        tcgen05.st.sync.aligned.32x32b.x2.b32 [%lanes+40], {%r0, %r1};
        tcgen05.st.sync.aligned.32x32b.x1.unpack::16b.b32 [%lanes+42], {%r0};"""
    block, wanted = numbered_cells(), {}
    for lane in range(LANES):
        low, high = block.cells[lane, 2], block.cells[lane, 3]
        wanted |= {(lane, 40 + i): word for i, word in enumerate([low | high << 16, block.cells[lane, 7], low, high])}
    assert run(work, [block]) == [wanted]


@pytest.mark.parametrize(
    ("work", "message"),
    [
        ("tcgen05.mma.GROUP.kind::f16 [%base], 0, 0, 0, 0;", "shape or type"),
        (f"tcgen05.mma.GROUP.kind::f16 [%base+124], 0, 0, {8 << 24 | 1 << 17}, 0;", "has not allocated"),
    ],
)
def test_misuse_is_named(run, work, message):
    errors = run(f"@%leads {work}", [Block()], status=1)
    assert message in errors and "work.ptx:" in errors


def test_the_checker_sees_a_result_that_is_read_too_early(run):
    product = Product("f16", "f16", "f16", n=8)
    text = kernel(product.prepare()[0]).replace("@!%p bra wait;", "").replace("mbarrier.try_wait", "bar.sync 0; //")
    assert "race" in run(None, product.memory, ["--check"], status=1, text=text)
