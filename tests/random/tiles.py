"""Writes random kernels that have inner blocks: they test bounds, clamp indices, and pass values round in shared memory.

They take the arguments of generator.py's, and are free of races. `a` is a bound, and `b` an offset that may wrap.
"""

from generator import INPUT_WORDS, Listing, Program
from patterns import HEAD

BLOCKS = [(32, 1), (64, 1), (128, 1), (128, 1), (256, 1), (96, 1), (16, 4), (16, 16), (8, 8), (32, 4), (64, 2), (40, 1)]
OPERATIONS = ["add.u32", "xor.b32", "sub.u32", "max.s32", "mul.lo.u32"]
TILE_BYTES = 4096


class Tiles(Listing):
    def __init__(self, seed: int) -> None:
        super().__init__(seed)
        self.width, self.height = self.random.choice(BLOCKS)
        self.threads = self.width * self.height
        rows = 1 if self.height == 1 else self.random.randint(1, 3)
        self.grid = (self.random.randint(1, min(9, INPUT_WORDS // self.threads // rows)), rows, 1)
        self.count = self.threads * self.grid[0] * rows
        self.element_bytes = self.random.choice([4, 4, 4, 8])
        self.sum = self.compute("mov.u32", 1)
        self.thread, self.item = "%x", self.compute("mad.lo.u32", "%block", "%threads", "%x")
        if self.height > 1:
            y, row = self.compute("mov.u32", "%tid.y"), self.compute("mov.u32", "%ctaid.y")
            self.thread = self.compute("mad.lo.u32", y, self.width, "%x")
            row = self.compute("mad.lo.u32", row, self.height, y)
            self.item = self.compute("mad.lo.u32", row, self.compute("mul.lo.u32", "%blocks", "%threads"), self.item)

    def test(self, comparison: str, *sources: object) -> str:
        return self.compute(f"setp.{comparison}", *sources, kind="%p")

    def mix(self, value: str, guard: str = "") -> None:
        self.emit(f"{guard}{self.random.choice(OPERATIONS)} {self.sum}, {self.sum}, {value}")

    # ---- Global memory ----

    def load(self) -> None:
        index = self.compute("add.u32", self.item, self.random.choice([0, 0, 1, -1, 3, -40, 70]))
        guard, value = "", self.compute("mov.u32", 5)
        kind = self.random.randrange(5)
        if kind == 0:
            index = self.compute("min.s32", self.compute("max.s32", index, 0), self.compute("sub.u32", "%a", 1))
        elif kind == 1:
            guard = f"@{self.test('lt.u32', index, '%a')} "
        elif kind == 2:
            outside = self.compute(
                "or.pred", self.test("lt.s32", index, 0), self.test("ge.s32", index, "%a"), kind="%p"
            )
            guard = f"@!{outside} "
        elif kind == 3:
            index, moved = self.item, self.compute("add.u32", self.item, "%b")
            guard = f"@{self.test(self.random.choice(['gt.s32', 'lt.s32', 'ge.u32']), moved, '%a')} "
        else:
            index = self.item
            guard = f"@{self.test(self.random.choice(['ne.u32', 'gt.u32', 'le.s32', 'ge.s32']), index, '%b')} "
        address = self.compute(f"mad.wide.{self.random.choice('su')}32", index, 4, "%input", kind="%w")
        self.emit(f"{guard}ld.global.u32 {value}, [{address}]")
        self.mix(value)

    def extend(self) -> None:
        """The upper half shows where the index wraps."""
        index = self.compute(self.random.choice(["add.u32", "sub.u32"]), *self.random.sample([self.item, "%b"], 2))
        index = self.compute("shl.b32", index, self.random.choice([0, 0, 1, 20]))
        wide = self.compute(f"mul.wide.{self.random.choice('su')}32", index, 12, kind="%w")
        self.mix(self.compute("cvt.u32.u64", self.compute("shr.u64", wide, 5, kind="%w")))

    # ---- Shared memory ----

    def slot(self, index: str) -> str:
        return self.compute("mad.lo.u32", index, self.element_bytes, self.compute("mov.u32", "tile"))

    def write_slot(self, index: str, guard: str = "", kind: str = "") -> None:
        value = self.sum
        if self.element_bytes == 8:
            value = self.compute("mul.wide.u32", value, 0x9E3779B1, kind="%w")
        self.emit(f"{guard}st{kind}.shared.b{8 * self.element_bytes} [{self.slot(index)}], {value}")

    def read_slot(self, index: str, guard: str = "", kind: str = "") -> None:
        is_long = self.element_bytes == 8
        value = self.compute(f"mov.b{8 * self.element_bytes}", 3, kind="%w" if is_long else "%t")
        self.emit(f"{guard}ld{kind}.shared.b{8 * self.element_bytes} {value}, [{self.slot(index)}]")
        self.mix(self.compute("cvt.u32.u64", self.compute("shr.u64", value, 20, kind="%w")) if is_long else value)

    def barrier(self) -> None:
        self.emit("bar.sync 0")

    def exchange(self, distance: str) -> None:
        """Each thread reads another's slot, and some then write their own."""
        other = self.random.choice([
            lambda: self.compute(self.random.choice(["add.u32", "sub.u32", "xor.b32"]), self.thread, distance),
            lambda: self.compute(self.random.choice(["add.u32", "sub.u32"]), self.thread, distance),
            lambda: self.compute("sub.u32", self.threads - 1, self.thread),
            lambda: self.compute("mov.u32", distance),
            lambda: self.compute("mad.lo.u32", self.thread, self.random.choice([2, 3, 17]), distance),
            lambda: self.compute("shr.u32", self.thread, self.random.choice([1, 5])),
            lambda: self.compute("and.b32", self.sum, 31),
        ])()  # fmt: skip
        self.read_slot(other, f"@{self.test('lt.u32', other, self.threads)} ")
        self.barrier()
        writes = self.random.choice([
            lambda: "",
            lambda: f"@{self.test(self.random.choice(['lt.u32', 'ge.u32', 'eq.u32']), self.thread, distance)} ",
            lambda: f"@{self.test('eq.u32', self.compute('and.b32', self.thread, distance), 0)} ",
            lambda: f"@{self.test('lt.s32', self.sum, 0)} ",
        ])()  # fmt: skip
        self.write_slot(self.thread, writes)
        self.barrier()

    def gather_from_warps(self) -> None:
        is_first = self.test("eq.u32", self.compute("and.b32", self.thread, 31), self.random.choice([0, 7]))
        self.write_slot(self.compute("shr.u32", self.thread, 5), f"@{is_first} ")
        self.barrier()
        self.read_slot(self.compute("mov.u32", self.random.randrange(4)))
        self.barrier()

    def loop(self) -> None:
        """Its distance halves or doubles, from the block's size, a constant or the bound."""
        head = self.name("turn")
        size = self.random.choice(["%threads", "%threads", 16, self.compute("and.b32", "%a", 12)])
        halves = self.chance(0.5)
        distance = self.compute("shr.u32", size, 1) if halves else self.compute("mov.u32", 1)
        self.emit(f"{head}:")
        self.exchange(distance)
        self.emit(f"{'shr.u32' if halves else 'shl.b32'} {distance}, {distance}, 1")
        self.emit(f"@{self.test('ne.u32', distance, 0) if halves else self.test('lt.u32', distance, size)} bra {head}")

    def choose(self) -> None:
        """The whole block takes one way or the other."""
        other, after = self.name("other"), self.name("after")
        bit = self.compute("and.b32", self.random.choice(["%a", "%block"]), 1)
        self.emit(f"@{self.test('eq.u32', bit, 0)} bra {other}")
        self.step()
        self.emit(f"bra {after}", f"{other}:")
        self.step()
        self.emit(f"{after}:")

    def shuffle(self) -> None:
        if self.threads % 32 == 0:
            mode, lane = self.random.choice(["down", "bfly", "idx"]), self.random.choice([1, 4, 16])
            self.mix(self.compute(f"shfl.sync.{mode}.b32", self.sum, lane, 31, -1))

    def step(self) -> None:
        distance = str(self.random.choice([1, 2, 5, 16, 32, 33, 64]))
        steps = [self.loop, self.choose, self.gather_from_warps, self.shuffle, self.load, self.extend]
        self.random.choice([*steps, lambda: self.exchange(distance), lambda: self.exchange(distance)])()

    def write(self) -> Program:
        if self.chance(0.15):
            self.emit(f"@{self.test('ge.s32', self.compute('mul.lo.u32', '%block', '%threads'), '%a')} ret")
        for _ in range(self.random.randint(1, 3)):
            self.random.choice([self.load, self.load, self.extend])()
        has_barriers = self.chance(0.75)
        if has_barriers:
            self.write_slot(self.thread)
            self.barrier()
            for _ in range(self.random.randint(1, 3)):
                self.step()
            self.read_slot(self.thread)
        guard = self.random.choice(
            [f"@{self.test('lt.s32', self.item, '%a')} ", f"@{self.test('eq.u32', '%x', 0)} ", ""]
        )
        address = self.compute("mad.wide.s32", self.item, 4, "%output", kind="%w")
        self.emit(f"{guard}st.global.u32 [{address}], {self.sum}")
        bounds = f".reqntid {self.width}, {self.height}\n" if self.chance(0.4) else ""
        head = HEAD.format(bounds=bounds, count=self.names + 1)
        head = head.replace(f"tile[{TILE_BYTES}]", f"tile[{self.threads * self.element_bytes}]")
        near = self.random.randrange(self.count)
        offset = self.random.choice([near, 3, 2**31 - near, 2**31 + near, 2**32 - 1 - near, 2**11 - near % 64])
        scalars = (self.random.choice([self.count, self.random.randint(1, self.count)]), offset)
        ptx, data = head + "\n".join(self.lines) + "\n}\n", self.random.randbytes(4 * INPUT_WORDS)
        return Program(ptx, self.grid, (self.width, self.height, 1), scalars, data, self.count)


def generate_tiles(seed: int) -> Program:
    return Tiles(seed).write()
