"""Writes a random PTX kernel for a seed. Its results are defined by PTX alone: no races, no undefined values.

The kernel takes (input, output, counters, a, b). Each thread has a column of the output, which it may use as it goes
and where it leaves its registers. Atomic operations are of kinds whose order does not matter.

On request the lanes of a converged warp also race, with the results that the CPU's model of a warp gives.
"""

import random
from collections.abc import Callable
from dataclasses import dataclass, replace

INPUT_WORDS = 2048
COUNTER_WORDS = 64
VALUES = [f"%v{i}" for i in range(8)]
UNIFORMS = ["%u0", "%u1", "%u2"]
FLAGS = ["%f0", "%f1"]
SCRATCH_ROWS = 4
OUTPUT_ROWS = SCRATCH_ROWS + len(VALUES) + 3
RECORDS = 2
AREA_BYTES = 128 * 32  # one kind of record, for all threads of a block
CONTESTED_WORDS = 8  # for each warp
WARPS = 4
EDGES = [0, 1, 2, 31, 32, 255, 0xFFFF, 0x7FFFFFF0, 0x7FFFFFFF, 0x80000000, 0xFFFFFFE7, 0xFFFFFFFF]
BLOCKS = [(1, 1, 1), (7, 1, 1), (32, 1, 1), (33, 1, 1), (64, 1, 1), (80, 1, 1), (96, 1, 1), (128, 1, 1), (8, 8, 1),
          (16, 5, 1), (32, 3, 1), (5, 3, 4), (40, 2, 1), (1, 37, 1), (4, 4, 4), (64, 1, 2)]  # fmt: skip
BINARY = ["add.u32", "add.u32", "sub.u32", "mul.lo.u32", "mul.hi.u32", "xor.b32", "and.b32", "or.b32", "min.s32",
          "max.u32", "shl.b32", "shr.u32", "shr.s32"]  # fmt: skip
KINDS = {16: "%h", 32: "%t", 64: "%w"}  # of registers, by their bits
COMPARISONS = ["eq.u32", "ne.u32", "lt.u32", "ge.u32", "lt.s32", "gt.s32"]


@dataclass(frozen=True)
class Program:
    ptx: str
    grid: tuple[int, int, int]
    block: tuple[int, int, int]
    scalars: tuple[int, int]
    input: bytes
    output_words: int
    is_portable: bool = True  # whether AMD must give the same bits as the CPU


@dataclass(frozen=True)
class Place:
    """What may be done at a point of the kernel."""

    depth: int = 0
    whole_block: bool = True  # every thread that has not exited comes here
    mask: str | None = "0xffffffff"  # the lanes that come here, if that is known
    jumps: tuple[str, ...] = ()  # labels that a lane may leave for


@dataclass(frozen=True)
class Record:
    """Elements that only one thread uses, which lie among those of the others."""

    space: str
    address: str
    size: int
    count: int


Statement = Callable[[Place], None]


class Listing:
    """The lines of a kernel that is being written, and its source of chance."""

    def __init__(self, seed: int) -> None:
        self.random = random.Random(seed)
        self.lines: list[str] = []
        self.names = 0

    def chance(self, probability: float) -> bool:
        return self.random.random() < probability

    def emit(self, *instructions: str) -> None:
        self.lines += [text if text.endswith(":") else f"    {text};" for text in instructions]

    def name(self, prefix: str = "%t") -> str:
        self.names += 1
        return f"{prefix}{self.names}"

    def compute(self, operation: str, *sources: object, kind: str = "%t") -> str:
        result = self.name(kind)
        self.emit(f"{operation} {', '.join(map(str, (result, *sources)))}")
        return result


class Writer(Listing):
    def __init__(self, seed: int, has_races: bool) -> None:
        super().__init__(seed)
        self.records: list[Record] = []
        self.budget = self.random.randint(5, 30)
        self.block = self.random.choice(BLOCKS)
        self.threads = self.block[0] * self.block[1] * self.block[2]
        self.grid = self.random.choice([(1, 1, 1), (2, 1, 1), (3, 1, 1), (1, 2, 1)])
        self.columns = self.threads * self.grid[0] * self.grid[1]
        self.column_words = OUTPUT_ROWS * self.columns // 2 * 2 + 2  # even, since the areas of records follow
        # Kernels without some feature take other ways through the compiler.
        self.has_warp_operations = self.chance(0.6)
        self.has_barriers = self.chance(0.6)
        self.has_exits = self.chance(0.5)
        self.has_independent_lanes = self.chance(0.15)
        self.has_races = has_races
        self.has_independent_lanes &= not has_races
        self.contested: list[tuple[str, str]] = []
        self.reads_only_x = self.block[1:] == (1, 1) and self.chance(0.7)

    # ---- Pieces ----

    def value(self) -> str:
        return self.random.choice(VALUES)

    def literal(self) -> str:
        return str(self.random.choice(EDGES) if self.chance(0.3) else self.random.randint(0, 40))

    def register(self) -> str:
        return self.random.choice([*VALUES, *VALUES, *UNIFORMS, "%x", "%thread"])

    def source(self) -> str:
        return self.literal() if self.chance(0.3) else self.register()

    def below(self, limit: int, source: str | None = None) -> str:
        return self.compute("rem.u32", source or self.register(), limit)

    def tile_index(self, limit: int) -> str:
        """The kind of index that tiled kernels make from the thread's position: at most `limit`, with no final mask."""
        name, most = self.random.choice([("%x", self.block[0] - 1), ("%thread", self.threads - 1), ("%lane", 31)])
        for _ in range(self.random.randint(0, 3)):
            shift, small = self.random.randint(1, 5), self.random.randint(1, 40)
            uniform = self.compute("and.b32", self.random.choice(UNIFORMS), self.random.choice([3, 32, 48, 63]))
            operation, left, right, bound = self.random.choice([
                ("shr.u32", name, shift, most >> shift),
                ("shl.b32", name, shift % 3, most << shift % 3),
                ("and.b32", name, 2**shift - 1, 2**shift - 1),
                ("and.b32", name, -(2**shift), most),
                ("xor.b32", name, small, most + small),
                ("or.b32", name, small, most + small),
                ("add.u32", name, small, most + small),
                ("sub.u32", most, name, most),
                ("mul.lo.u32", name, 3, most * 3),
                (self.random.choice(["add.u32", "or.b32", "xor.b32"]), name, uniform, most + 63),
                (self.random.choice(["add.u32", "or.b32", "xor.b32"]), name, "%x", most + self.block[0]),
            ])  # fmt: skip
            if bound <= limit:
                name, most = self.compute(operation, left, right), bound
        return name

    def condition(self, uniform: bool = False) -> str:
        if not uniform and self.chance(0.15):
            return self.random.choice(FLAGS)
        if not uniform and self.chance(0.3):
            left, right = (
                self.tile_index(200),
                self.random.choice([0, 16, 31, 32, self.random.randint(0, self.threads)]),
            )
        else:
            left = self.compute("and.b32", self.random.choice(UNIFORMS) if uniform else self.register(), 7)
            right = self.random.randint(0, 7)
        return self.compute(f"setp.{self.random.choice(COMPARISONS)}", left, right, kind="%p")

    def guard(self) -> str:
        return f"@{self.condition()} " if self.chance(0.2) else ""

    def element(self, base: str, index: str, size: int = 4, sign: str = "u") -> str:
        return self.compute("add.u64", base, self.compute(f"mul.wide.{sign}32", index, size, kind="%w"), kind="%w")

    def mix_in(self, source: str) -> None:
        target = self.value()
        self.emit(f"mad.lo.u32 {target}, {target}, 33, {source}")

    def lanes_where(self, place: Place, condition: str) -> str | None:
        if not (self.has_warp_operations and place.mask):
            return None
        return self.compute("vote.sync.ballot.b32", condition, place.mask)

    # ---- Arithmetic ----

    def arithmetic(self, _: Place) -> None:
        self.emit(f"{self.guard()}{self.random.choice(BINARY)} {self.value()}, {self.register()}, {self.source()}")

    def uniform_arithmetic(self, _: Place) -> None:
        target, source = self.random.choices(UNIFORMS, k=2)
        self.emit(f"{self.random.choice(BINARY)} {target}, {source}, {self.literal()}")

    def index_arithmetic(self, _: Place) -> None:
        self.emit(f"add.u32 {self.value()}, {self.tile_index(1000)}, {self.random.choice([0, '%a', '%u2'])}")

    def choose(self, _: Place) -> None:
        if self.chance(0.5):
            self.emit(f"mov.pred {self.random.choice(FLAGS)}, {self.condition()}")
        else:
            self.emit(f"selp.u32 {self.value()}, {self.source()}, {self.source()}, {self.condition()}")

    def wide_arithmetic(self, _: Place) -> None:
        wrapped = self.compute("add.u32", self.register(), self.source())
        wide = self.compute(self.random.choice(["cvt.u64.u32", "cvt.s64.s32"]), wrapped, kind="%w")
        self.emit(f"mad.lo.u64 %sum, %sum, 3, {wide}")

    def convert(self, source: str, old_bits: int, bits: int) -> str:
        sign = self.random.choice("us")
        return self.compute(f"cvt.{sign}{bits}.{sign}{old_bits}", source, kind=KINDS[bits])

    def resized_index(self, _: Place) -> None:
        """A value with known steps passes through integers of several sizes, where it may wrap."""
        index, bits = self.tile_index(1000), 32
        for new_bits in self.random.choices(list(KINDS), k=self.random.randint(2, 6)):
            index, bits = self.convert(index, bits, new_bits), new_bits
            number = self.random.choice([*EDGES, *range(40), -1, -32, 0x7FF0, 2**40]) % 2**bits
            other = self.convert(self.random.choice([*UNIFORMS, "%x"]), 32, bits) if self.chance(0.5) else number
            operation = self.random.choice([*BINARY, "selp.b32"]).removesuffix("32") + str(bits)
            sources = [index, self.random.randint(0, bits - 1) if operation.startswith("sh") else other]
            if operation.startswith("selp"):
                comparison = self.random.choice(COMPARISONS).removesuffix("32") + str(bits)
                sources.append(self.compute(f"setp.{comparison}", *sources, kind="%p"))
                sources[1] = self.compute(f"add.u{bits}", index, 7, kind=KINDS[bits])
            index = self.compute(operation, *sources, kind=KINDS[bits])
        self.emit(f"mad.lo.u64 %sum, %sum, 3, {self.convert(index, bits, 64)}")

    def float_arithmetic(self, _: Place) -> None:
        a, b, c = (self.compute("cvt.rn.f32.s32", self.compute("and.b32", self.register(), 0xFFFFF)) for _ in range(3))
        self.mix_in(self.compute("fma.rn.f32", a, b, c))

    def call(self, _: Place) -> None:
        self.lines.append("    {")
        self.emit(".param .b32 argument", ".param .b32 result", f"st.param.b32 [argument], {self.register()}")
        self.emit("call (result), digits, (argument)", f"ld.param.b32 {self.value()}, [result]")
        self.lines.append("    }")

    # ---- Memory ----

    def load(self, _: Place) -> None:
        size, form = self.random.choice([(1, "u8"), (2, "s16"), (4, "u32"), (4, "u32"), (8, "v2.u32"), (16, "v4.u32")])
        index = self.compute("mad.lo.u32", self.register(), self.random.choice([1, 1, 2, -1, 3]), self.source())
        index = self.compute("and.b32", index, self.random.choice([15, 255, 511]))
        targets = ", ".join(self.random.sample(VALUES, max(size // 4, 1)))
        targets = f"{{{targets}}}" if size > 4 else targets
        self.emit(f"{self.guard()}ld.global.{form} {targets}, [{self.element('%input', index, size)}]")

    def access(self, verb: str, space: str, address: str, size: int) -> None:
        if size == 8:
            wide = "%sum" if verb == "st" else self.name("%w")
            self.emit(f"st{space}.u64 [{address}], {wide}" if verb == "st" else f"ld{space}.u64 {wide}, [{address}]")
            self.emit(f"mad.lo.u64 %sum, %sum, 5, {wide}")
        elif verb == "st":
            self.emit(f"st{space}.u{8 * size} [{address}], {self.register()}")
        else:
            self.mix_in(self.compute(f"ld{space}.{self.random.choice('us')}{8 * size}", f"[{address}]"))

    def tile_load(self, _: Place) -> None:
        size = self.random.choice([1, 2, 4, 4, 8])
        address = self.element("%input", self.tile_index(1000), size, self.random.choice("us"))
        for neighbour in range(self.random.randint(1, 4)):
            self.access("ld", ".global", f"{address}+{neighbour * size}", size)

    def own_record(self, _: Place) -> None:
        record, verb = self.random.choice(self.records), self.random.choice(["ld", "st"])
        fields = list(range(record.count)) if self.chance(0.6) else self.random.choices(range(record.count), k=3)
        for field in fields:
            self.access(verb, record.space, f"{record.address}+{field * record.size}", record.size)
            verb = self.random.choice(["ld", "st"]) if self.chance(0.2) else verb

    def wrapping_load(self, _: Place) -> None:
        """The index crosses 2^31 or 2^32 inside a warp; only the lanes on one side of that have valid addresses."""
        sign, start = self.random.choice("us"), self.random.choice(["%a", "%b", self.random.choice(EDGES)])
        index = self.compute("add.u32", self.random.choice(["%x", "%thread"]), start)
        anchor = self.compute("add.u32", start, self.random.randint(0, 40))
        distance = self.compute(f"mul.wide.{sign}32", anchor, -4 if sign == "s" else 4, kind="%w")
        base = self.compute("add.u64" if sign == "s" else "sub.u64", "%input", distance, kind="%w")
        address = self.element(base, index, sign=sign)
        offset = self.compute("sub.u64", address, "%input", kind="%w")
        inside = self.compute("setp.lt.u64", offset, 4 * INPUT_WORDS, kind="%p")
        self.emit(f"@{inside} ld.global.u32 {self.value()}, [{address}]")

    def own_column(self, _: Place) -> None:
        row = self.below(SCRATCH_ROWS) if self.chance(0.5) else self.compute("mov.u32", 1)
        address = self.element("%column", row, 4 * self.columns)
        store, load = f"st.global.u32 [{address}], {self.register()}", f"ld.global.u32 {self.value()}, [{address}]"
        self.emit(self.guard() + self.random.choice([store, store, load]))

    def local_array(self, _: Place) -> None:
        size = self.random.choice([1, 2, 4, 4, 8])
        index = self.below(16 // size, self.random.choice([None, *UNIFORMS]))
        space, address = ".local", self.element(self.compute("mov.u64", "array", kind="%w"), index, size)
        if self.chance(0.15):
            space, address = "", self.compute("cvta.local.u64", address, kind="%w")
        self.access(self.random.choice(["ld", "st"]), space, address, size)

    def atomic(self, _: Place) -> None:
        kind, operation = self.random.choice(list(enumerate(["add.u32", "xor.b32", "max.s32"])))
        address = self.element("%counters", self.below(16))
        self.emit(f"{self.guard()}red.global.{operation} [{address}+{64 * kind}], {self.register()}")

    # ---- The block ----

    def shared_word(self, index: str) -> str:
        return self.compute("mad.lo.u32", index, 4, self.compute("mov.u32", "board"))

    def barrier(self) -> None:
        self.emit("barrier.sync 0" if self.has_independent_lanes else "bar.sync 0")

    def exchange(self, _: Place) -> None:
        if self.chance(0.25):
            self.emit(f"red.shared.add.u32 [{self.shared_word(self.below(self.threads))}], {self.register()}")
        else:
            self.emit(f"{self.guard()}st.shared.u32 [{self.shared_word('%thread')}], {self.register()}")
        self.barrier()
        if self.chance(0.5):
            self.mix_in(self.compute("ld.shared.u32", f"[{self.shared_word(self.below(self.threads))}]"))
        else:
            neighbour = self.compute("add.u32", "%thread", self.random.randint(-40, 40))
            inside = self.compute("setp.lt.u32", neighbour, self.threads, kind="%p")
            self.emit(f"@{inside} ld.shared.u32 {self.value()}, [{self.shared_word(neighbour)}]")
        self.barrier()

    def count(self, _: Place) -> None:
        operation = "barrier" if self.has_independent_lanes else "bar"
        self.mix_in(self.compute(f"{operation}.red.popc.u32", 0, self.condition()))

    # ---- The warp ----

    def shuffle(self, place: Place) -> None:
        """A lane that is absent gives no defined value, so only those from present lanes are kept."""
        present = self.compute("vote.sync.ballot.b32", "%true", place.mask)
        mode, amount = self.random.choice(["idx", "bfly", "up", "down"]), self.random.randint(0, 31)
        operand = self.below(32, self.random.choice([None, self.tile_index(200)])) if self.chance(0.3) else amount
        origin = self.compute({"idx": "or.b32", "bfly": "xor.b32", "up": "sub.u32", "down": "add.u32"}[mode],
                              0 if mode == "idx" else "%lane", operand)  # fmt: skip
        clamp = 0 if mode == "up" else 31
        result = self.compute(f"shfl.sync.{mode}.b32", self.register(), operand, clamp, place.mask)
        is_present = self.compute("and.b32", self.compute("shr.u32", present, origin), 1)
        self.mix_in(self.compute("selp.u32", result, 5, self.compute("setp.ne.u32", is_present, 0, kind="%p")))

    def vote(self, place: Place) -> None:
        kind = self.random.choice(["ballot", "any", "all", "redux", "match"])
        if kind == "ballot":
            self.mix_in(self.compute("vote.sync.ballot.b32", self.condition(), place.mask))
        elif kind == "redux":
            self.mix_in(self.compute("redux.sync.add.u32", self.register(), place.mask))
        elif kind == "match":
            self.mix_in(self.compute("match.any.sync.b32", self.below(3), place.mask))
        else:
            self.emit(f"vote.sync.{kind}.pred {self.random.choice(FLAGS)}, {self.condition()}, {place.mask}")

    def race(self, _: Place) -> None:
        """Lanes update the same few words, some of them in a branch. All load before any stores, and the highest wins."""
        space, area = self.random.choice(self.contested)

        def word() -> str:
            return self.element(area, self.below(CONTESTED_WORDS, self.random.choice([None, None, *UNIFORMS])))

        def update() -> None:
            source = word()
            old = self.compute(f"ld{space}.u32", f"[{source}]")
            target, new = source if self.chance(0.6) else word(), self.compute("add.u32", old, self.source())
            self.emit(f"st{space}.u32 [{target}], {new}")
            self.mix_in(old)

        if self.chance(0.3):
            self.two_ways(self.condition(), update, lambda: None)
        else:
            update()
        self.emit("bar.warp.sync 0xffffffff")

    def add_contested_words(self, block: str) -> None:
        warp = self.compute("shr.u32", "%thread", 5)
        size = 4 * CONTESTED_WORDS
        shared = self.element(self.compute("mov.u64", "contested", kind="%w"), warp, size)
        after_records = self.compute("add.u64", "%output", 4 * self.words_before_contested(), kind="%w")
        in_global = self.element(after_records, self.compute("mad.lo.u32", block, WARPS, warp), size)
        self.contested = [(".shared", shared), (".volatile.shared", shared), (".global", in_global), ("", in_global)]
        self.emit(*(f"st.shared.u32 [{shared}+{offset}], 0" for offset in range(0, size, 4)), "bar.warp.sync -1")

    def words_before_contested(self) -> int:
        return self.column_words + self.columns // self.threads * RECORDS * AREA_BYTES // 4

    # ---- Control ----

    def two_ways(self, condition: str, first: Callable[[], None], second: Callable[[], None]) -> None:
        other, end = self.name("ELSE"), self.name("END")
        self.emit(f"@!{condition} bra {other}")
        first()
        self.emit(f"bra {end}", f"{other}:")
        second()
        self.emit(f"{end}:")

    def branch(self, place: Place) -> None:
        uniform = place.whole_block and self.chance(0.3)
        condition = self.condition(uniform)
        taken = other = place
        if not uniform:
            taken = replace(place, whole_block=False, mask=self.lanes_where(place, condition))
            other = replace(place, whole_block=False, mask=self.lanes_where(place, f"!{condition}"))
        self.two_ways(condition, lambda: self.body(taken), lambda: self.body(other) if self.chance(0.6) else None)

    def loop(self, place: Place) -> None:
        uniform = place.whole_block and self.chance(0.5)
        head, end = self.name("LOOP"), self.name("END")
        left = self.compute("and.b32", self.random.choice(UNIFORMS) if uniform else self.register(), 3)
        inside = place
        if not uniform:
            lanes = self.lanes_where(place, "%true") if self.chance(0.6) else None
            inside = replace(place, whole_block=False, mask=lanes, jumps=() if lanes else (*place.jumps, head, end))
        self.emit(f"{head}:")
        again = self.compute("setp.ne.u32", left, 0, kind="%p")
        if inside.mask and not uniform:
            self.emit(f"vote.sync.ballot.b32 {inside.mask}, {again}, {inside.mask}")
        self.emit(f"@!{again} bra {end}", f"sub.u32 {left}, {left}, 1")
        self.body(inside)
        self.emit(f"bra {head}", f"{end}:")
        self.mix_in(left)

    def strided_loop(self, place: Place) -> None:
        head, index = self.name("LOOP"), self.compute("mov.u32", self.tile_index(200))
        step = self.random.choice([32, 50, self.threads + 31])
        self.emit(f"{head}:")
        self.access("ld", ".global", self.element("%input", index, sign=self.random.choice("us")), 4)
        self.body(replace(place, whole_block=False, mask=None))
        self.emit(f"add.u32 {index}, {index}, {step}")
        self.emit(f"@{self.compute('setp.lt.s32', index, self.random.randint(40, 150), kind='%p')} bra {head}")
        self.mix_in(index)

    def loop_with_two_entries(self, place: Place) -> None:
        first, second = self.name("LOOP"), self.name("LOOP")
        inside = replace(place, whole_block=False, mask=None)
        left = self.compute("and.b32", self.register(), 3)
        self.emit(f"@{self.condition()} bra {second}", f"{first}:")
        self.body(inside)
        self.emit(f"{second}:")
        self.body(inside)
        self.emit(f"sub.s32 {left}, {left}, 1")
        self.emit(f"@{self.compute('setp.gt.s32', left, 0, kind='%p')} bra {first}")

    def switch(self, place: Place) -> None:
        labels, table, end = [self.name("CASE") for _ in range(3)], self.name("TABLE"), self.name("END")
        self.emit(f"{table}: .branchtargets {', '.join(labels)}")
        self.emit(f"brx.idx {self.below(len(labels))}, {table}")
        for label in labels:
            self.emit(f"{label}:")
            self.body(replace(place, whole_block=False, mask=None))
            if self.chance(0.7):
                self.emit(f"bra {end}")
        self.emit(f"{end}:")

    def jump(self, place: Place) -> None:
        self.emit(f"@{self.condition()} bra {self.random.choice(place.jumps)}")

    def leave(self, _: Place) -> None:
        both = self.compute("and.pred", self.condition(), self.condition(), kind="%p")
        self.emit(f"@{both} {self.random.choice(['bra FINISH', 'bra FINISH', 'exit'])}")

    # ---- Lanes that wait for each other across branches ----

    def meet_across_branch(self, place: Place) -> None:
        def arm() -> None:
            self.arithmetic(place)
            if at_barrier:
                self.barrier()
            else:
                self.mix_in(self.compute("vote.sync.ballot.b32", self.condition(), place.mask))

        at_barrier = place.whole_block and self.chance(0.5)
        self.two_ways(self.condition(), arm, arm)

    def lock(self, _: Place) -> None:
        retry, lock, total = self.name("LOCK"), "[%counters+192]", "[%counters+196]"
        self.emit(f"{retry}:")
        old = self.compute("atom.acquire.gpu.global.cas.b32", lock, 0, 1)
        self.emit(f"@{self.compute('setp.ne.u32', old, 0, kind='%p')} bra {retry}")
        added = self.compute("add.u32", self.compute("ld.volatile.global.u32", total), self.register())
        self.emit(f"st.volatile.global.u32 {total}, {added}", f"st.release.gpu.global.u32 {lock}, 0")

    # ---- The whole ----

    def body(self, place: Place) -> None:
        for _ in range(self.random.randint(1, 3)):
            self.statement(replace(place, depth=place.depth + 1))

    def statement(self, place: Place) -> None:
        self.budget -= 1
        may_nest = self.budget > 0 and place.depth < 4
        choices: list[tuple[bool, dict[Statement, int]]] = [
            (True, {self.arithmetic: 8, self.choose: 3, self.wide_arithmetic: 2, self.float_arithmetic: 1}),
            (True, {self.load: 4, self.wrapping_load: 2, self.own_column: 2, self.local_array: 4, self.atomic: 1}),
            (True, {self.resized_index: 4}),
            (True, {self.call: 1, self.index_arithmetic: 2, self.tile_load: 4, self.own_record: 5}),
            (place.whole_block, {self.uniform_arithmetic: 2}),
            (place.whole_block and self.has_barriers, {self.exchange: 6, self.count: 1}),
            (bool(place.mask) and self.has_warp_operations, {self.shuffle: 4, self.vote: 3}),
            (may_nest, {self.branch: 7, self.loop: 6, self.loop_with_two_entries: 1, self.switch: 1}),
            (may_nest, {self.strided_loop: 2}),
            (place.whole_block and self.has_races, {self.race: 12}),
            (bool(place.jumps), {self.jump: 6}),
            (self.has_exits, {self.leave: 2}),
            (self.has_independent_lanes and bool(place.mask), {self.meet_across_branch: 4}),
            (self.has_independent_lanes and place.depth < 2, {self.lock: 1}),
        ]
        weights = {statement: weight for allowed, group in choices if allowed for statement, weight in group.items()}
        self.random.choices(list(weights), list(weights.values()))[0](place)

    def add_record(self, block: str) -> None:
        size, count = self.random.choice([1, 2, 4, 4, 8]), self.random.choice([1, 1, 2, 3, 4])
        orders = [("add.u32", 0), ("sub.u32", 127), ("xor.b32", self.random.randint(1, 40))]
        slot = self.compute(*self.random.choice(orders), "%thread")
        offset = len(self.records) * AREA_BYTES
        if self.chance(0.5):
            space, area = ".global", self.element("%output", block, RECORDS * AREA_BYTES)
            offset += 4 * self.column_words
        elif self.chance(0.7):
            space, area = ".shared", self.compute("mov.u64", "areas", kind="%w")
        else:
            space, area = "", self.compute("cvta.shared.u64", "areas", kind="%w")
        address = self.element(self.compute("add.u64", area, offset, kind="%w"), slot, size * count)
        self.records.append(Record(space, address, size, count))
        for field in range(count):
            self.access("st", space, f"{address}+{field * size}", size)

    def begin(self) -> None:
        for name in ("input", "output", "counters"):
            self.emit(f"ld.param.u64 %{name}, [{name}]", f"cvta.to.global.u64 %{name}, %{name}")
        self.emit("ld.param.u32 %a, [a]", "ld.param.u32 %b, [b]", "mov.u32 %x, %tid.x", "mov.u32 %thread, %x")
        self.emit("mov.u32 %lane, %laneid" if self.has_warp_operations else "and.b32 %lane, %x, 31")
        if not self.reads_only_x:
            y, z, across, down = (self.compute("mov.u32", name) for name in ("%tid.y", "%tid.z", "%ntid.x", "%ntid.y"))
            self.emit(f"mad.lo.u32 %thread, {self.compute('mad.lo.u32', z, down, y)}, {across}, %x")
        block = self.compute("add.u32", self.compute("mov.u32", "%ctaid.x"), self.compute("mov.u32", "%ctaid.y"))
        column = self.compute("mad.lo.u32", block, self.threads, "%thread")
        self.emit(f"mov.u64 %column, {self.element('%output', column)}", "mov.u64 %sum, 1", "setp.eq.u32 %true, 0, 0")
        for uniform, source in zip(UNIFORMS, ("%a", "%b", block), strict=True):
            self.emit(f"add.u32 {uniform}, {source}, {self.literal()}")
        noise = self.compute("ld.global.u32", f"[{self.element('%input', column)}]")
        for value in VALUES:
            start = self.random.choice(["%x", "%thread", column, noise, noise, *UNIFORMS])
            self.emit(f"mad.lo.u32 {value}, {start}, {self.random.choice([0, 1, 1, 1, 2, 7])}, {self.literal()}")
        for flag in FLAGS:
            self.emit(f"setp.lt.u32 {flag}, {self.register()}, {self.source()}")
        self.emit("st.local.v4.u32 [array], {%v0, %v1, %v2, %v3}")
        for _ in range(RECORDS):
            self.add_record(block)
        if self.has_races:
            self.add_contested_words(block)
        if self.has_barriers:
            self.emit(f"st.shared.u32 [{self.shared_word('%thread')}], {noise}")
            self.barrier()

    def finish(self) -> None:
        self.emit("FINISH:")
        for offset in (0, 8):
            self.access("ld", ".local", f"array+{offset}", 8)
        low, high = self.name("%t"), self.name("%t")
        self.emit(f"mov.b64 {{{low}, {high}}}, %sum")
        flags = self.compute("selp.u32", self.compute("selp.u32", 3, 2, FLAGS[0]), 0, FLAGS[1])
        for row, source in enumerate([*VALUES, low, high, flags], SCRATCH_ROWS):
            self.emit(f"st.global.u32 [%column+{4 * row * self.columns}], {source}")
        self.emit("ret")

    def program(self) -> Program:
        self.begin()
        while self.budget > 0:
            self.statement(Place())
        self.finish()
        bound = self.random.choice(["", "", ".maxntid 128", ".reqntid {}, {}, {}".format(*self.block)])
        body = "\n".join(self.lines)
        ptx = TEMPLATE.format(
            bound=bound, names=self.names + 1, threads=self.threads, areas=RECORDS * AREA_BYTES, body=body
        )
        words = self.words_before_contested() + self.columns // self.threads * WARPS * CONTESTED_WORDS
        a, b = ((self.random.choice(EDGES) - self.random.randint(0, 20)) % 2**32 for _ in range(2))
        data = self.random.randbytes(4 * INPUT_WORDS)
        return Program(ptx, self.grid, self.block, (a, b), data, words)


TEMPLATE = """\
.version 8.0
.target sm_80
.address_size 64

.func (.param .b32 result) digits(.param .b32 number)
{{
    .reg .b32 %rest, %count;
    .reg .pred %more;
    ld.param.b32 %rest, [number];
    mov.u32 %count, %rest;
NEXT:
    shr.u32 %rest, %rest, 7;
    mad.lo.u32 %count, %count, 5, 1;
    setp.ne.u32 %more, %rest, 0;
    @%more bra NEXT;
    st.param.b32 [result], %count;
    ret;
}}

.visible .entry kernel(.param .u64 input, .param .u64 output, .param .u64 counters, .param .u32 a, .param .u32 b)
{bound}
{{
    .reg .b16 %h<{names}>;
    .reg .b32 %t<{names}>, %v<8>, %u<3>, %a, %b, %x, %thread, %lane;
    .reg .b64 %w<{names}>, %input, %output, %counters, %column, %sum;
    .reg .pred %p<{names}>, %f<2>, %true;
    .local .align 16 .u32 array[4];
    .shared .align 4 .u32 board[{threads}];
    .shared .align 8 .b8 areas[{areas}];
    .shared .align 4 .u32 contested[32];
{body}
}}
"""


def generate(seed: int, has_races: bool = False) -> Program:
    return Writer(seed, has_races).program()
