"""Writes random kernels of the shapes that wide code treats specially, which generator.py's hardly ever have.

They take the same arguments.
"""

from collections.abc import Callable
from dataclasses import replace

from generator import COUNTER_WORDS, INPUT_WORDS, Listing, Program

HEAD = """.version 8.0
.target sm_80
.address_size 64
.visible .entry kernel(.param .u64 input, .param .u64 output, .param .u64 counters, .param .u32 a, .param .u32 b)
{bounds}{{
    .reg .pred %p<{count}>;
    .reg .b32 %t<{count}>, %a, %b, %x, %threads, %block, %blocks;
    .reg .b64 %w<{count}>, %input, %output, %counters;
    .shared .align 16 .b8 tile[4096];
    ld.param.u64 %input, [input];
    ld.param.u64 %output, [output];
    ld.param.u64 %counters, [counters];
    ld.param.u32 %a, [a];
    ld.param.u32 %b, [b];
    mov.u32 %x, %tid.x;
    mov.u32 %threads, %ntid.x;
    mov.u32 %block, %ctaid.x;
    mov.u32 %blocks, %nctaid.x;
"""
OPERATIONS = ["add.u32", "sub.u32", "mul.lo.u32", "xor.b32", "or.b32", "min.s32", "max.u32", "shr.u32", "div.u32"]


class Text(Listing):
    def program(self, blocks: int, threads: int, scalars: tuple[int, int], output_words: int) -> Program:
        bounds = f".reqntid {threads}\n" if self.chance(0.4) else ""
        ptx = HEAD.format(bounds=bounds, count=self.names + 1) + "\n".join(self.lines) + "\n}\n"
        data = self.random.randbytes(4 * INPUT_WORDS)
        return Program(ptx, (blocks, 1, 1), (threads, 1, 1), scalars, data, output_words)


class Stream(Text):
    """Each thread does nearly the same to a few neighbouring words, once or in a loop with the grid's stride."""

    def __init__(self, seed: int) -> None:
        super().__init__(seed)
        self.width = self.random.choice([1, 1, 2, 4, 4, 8])
        self.threads, self.blocks = self.random.choice([1, 5, 32, 40, 64, 128]), self.random.choice([1, 2, 3, 9])
        self.items = self.random.randint(1, INPUT_WORDS // self.width // 2)

    def move(self, instruction: str, address: str, words: list[str], guard: str) -> None:
        for first in range(0, self.width, 4):
            part = words[first : first + 4]
            vector, data = (f".v{len(part)}", "{" + ", ".join(part) + "}") if len(part) > 1 else ("", part[0])
            operands = [data, f"[{address}+{4 * first}]"]
            self.emit(
                f"{guard}{instruction}.global{vector}.b32 {', '.join(operands[:: 1 if instruction == 'ld' else -1])}"
            )

    def address(self, base: str, item: str) -> str:
        """Sometimes through an index that wraps among the lanes of a warp."""
        size = 4 * self.width
        if self.chance(0.7):
            return self.compute(f"mad.wide.{self.random.choice('su')}32", item, size, base, kind="%w")
        shifted = self.compute("mul.wide.u32", self.compute("sub.u32", item, "%b"), size, kind="%w")
        restored = self.compute("mad.wide.u32", "%b", size, shifted, kind="%w")
        return self.compute("add.u64", base, self.compute("and.b64", restored, 2**32 - 1, kind="%w"), kind="%w")

    def load(self, item: str, guard: str) -> list[str]:
        divisor = self.random.choice([1, 3, 32, 48, 64, self.compute("min.u32", self.compute("add.u32", "%b", 1), 64)])
        item = self.random.choice([
            lambda: item,
            lambda: item,
            lambda: "%block",
            lambda: self.compute("add.u32", self.compute("not.b32", item), "%a"),
            lambda: self.compute(self.random.choice(["rem.u32", "div.u32", "xor.b32"]), item, divisor),
        ])()  # fmt: skip
        words = [self.compute("mov.u32", self.random.choice([0, 0, 0, 7])) for _ in range(self.width)]
        self.move("ld", self.address("%input", item), words, guard)
        return words[::-1] if self.chance(0.1) else words

    def combine(self, left: list[str], right: list[str]) -> list[str]:
        operation, results = self.random.choice(OPERATIONS), []
        for a, b in zip(left, right, strict=True):
            own = self.random.choice(OPERATIONS) if self.chance(0.02) else operation
            sources = [a, self.compute("or.b32", b, 1) if own == "div.u32" else b]
            results.append(self.compute(own, *sources[:: -1 if own != "div.u32" and self.chance(0.1) else 1]))
        return results

    def turn(self, item: str, guard: str, sums: list[str]) -> None:
        rows = [self.load(item, guard) for _ in range(self.random.randint(1, 3))]
        others = [["%a"] * self.width, [item] * self.width, [str(self.random.randint(0, 9)) for _ in range(self.width)]]
        others += [[self.compute("add.u32", item, i) for i in range(self.width)], sums]
        for _ in range(self.random.randint(1, 6)):
            rows.append(self.combine(rows[-1], self.random.choice(rows + others)))
        if self.chance(0.3):
            operation = self.random.choice(["div.u32", "div.s32", "rem.u32", "rem.s32"])
            divisor = self.compute("shl.b32", self.compute("sub.u32", "%b", 9), self.random.choice([0, 0, 11, 25, 31]))
            rows.append([self.compute(operation, word, divisor) for word in rows[-1]])
        self.emit(*(f"{guard}add.u32 {total}, {total}, {word}" for total, word in zip(sums, rows[-1], strict=True)))
        address = self.address("%output", item)
        self.move("st", address, rows[-1], guard)
        if self.chance(0.2):
            again = self.compute("mov.u32", 0)
            self.emit(f"{guard}ld.global.b32 {again}, [{address}+{4 * self.random.randrange(self.width)}]")
            self.move("st", address, self.combine(rows[-1], [again] * self.width), guard)

    def count(self, total: str) -> None:
        counter = self.compute("rem.u32", self.random.choice(["%x", "%x", total, "%a"]), COUNTER_WORDS)
        address = self.compute("mad.wide.u32", counter, 4, "%counters", kind="%w")
        self.emit(f"red.global.{self.random.choice(['add.u32', 'add.u32', 'max.s32', 'xor.b32'])} [{address}], {total}")

    def write(self) -> Program:
        item = self.compute("mad.lo.u32", "%block", "%threads", "%x")
        sums = [self.compute("mov.u32", 0) for _ in range(self.width)]
        has_barriers = self.chance(0.25)
        self.emit(*["bar.sync 0"] * has_barriers)
        if self.chance(0.5):
            self.turn(item, f"@{self.compute('setp.lt.s32', item, '%a', kind='%p')} ", sums)
        else:
            self.emit(f"@{self.compute('setp.ge.s32', item, '%a', kind='%p')} bra done", "again:")
            self.turn(item, "", sums)
            self.emit(f"mad.lo.u32 {item}, %blocks, %threads, {item}")
            self.emit(f"@{self.compute('setp.lt.s32', item, '%a', kind='%p')} bra again", "done:")
        self.emit(*["bar.sync 0"] * has_barriers)
        if self.chance(0.35):
            self.count(sums[0])
        return self.program(self.blocks, self.threads, (self.items, self.random.randint(0, 70)), INPUT_WORDS)


class Fragments(Text):
    """Products of integer matrices whose registers go round loops, over barriers and into each other."""

    def __init__(self, seed: int) -> None:
        super().__init__(seed)
        self.threads = self.random.choice([32, 64, 96])
        self.registers = [self.name() for _ in range(4 * self.random.randint(2, 6))]

    def pick(self, count: int) -> str:
        return "{" + ", ".join(self.random.choices(self.registers, k=count)) + "}"

    def sums(self) -> str:
        first = 4 * self.random.randrange(len(self.registers) // 4)
        return "{" + ", ".join(self.registers[first : first + 4]) + "}"

    def multiply(self) -> None:
        a, b = self.pick(2), self.pick(1)
        for _ in range(self.random.randint(1, 6)):
            result = self.sums()
            addends = result if self.chance(0.8) else self.pick(4)
            self.emit(f"mma.sync.aligned.m16n8k16.row.col.s32.s8.u8.s32 {result}, {a}, {b}, {addends}")
            b = self.pick(1)

    def statements(self, depth: int) -> None:
        for _ in range(self.random.randint(1, 5)):
            one, other = self.random.sample(self.registers, 2)
            choice, label = self.random.random(), self.name("label")
            if choice < 0.35:
                self.multiply()
            elif choice < 0.45:
                row = self.compute("add.u32", self.compute("and.b32", one, 496), self.compute("mov.u32", "tile"))
                form = self.random.choice(["", ".trans"])
                self.emit(f"ldmatrix.sync.aligned.m8n8.x4{form}.shared.b16 {self.sums()}, [{row}]")
            elif choice < 0.55:
                self.emit("bar.sync 0")
            elif choice < 0.65:
                saved = self.compute("mov.u32", one)
                self.emit(f"mov.u32 {one}, {other}", f"mov.u32 {other}, {saved}")
            elif choice < 0.75 or depth == 2:
                condition = self.compute("setp.lt.u32", "%x", self.random.choice([13, 32, 99]), kind="%p")
                self.emit(f"@{condition} {self.random.choice(OPERATIONS[:4])} {one}, {one}, {other}")
            elif choice < 0.82:
                self.emit(f"@{self.compute('setp.lt.u32', '%a', '%b', kind='%p')} bra {label}")
                self.statements(depth + 1)
                self.emit(f"{label}:")
            else:
                turns = self.compute("mov.u32", self.random.choice(["%a", "%b"]))
                self.emit(f"{label}:")
                self.statements(depth + 1)
                self.emit(f"sub.u32 {turns}, {turns}, 1")
                self.emit(f"@{self.compute('setp.gt.s32', turns, 0, kind='%p')} bra {label}")

    def write(self) -> Program:
        source, target = (self.compute("mad.wide.u32", "%x", 4, base, kind="%w") for base in ("%input", "%output"))
        self.emit(*(f"ld.global.b32 {name}, [{source}+{160 * i}]" for i, name in enumerate(self.registers)))
        own = self.compute("mad.lo.u32", "%x", 16, self.compute("mov.u32", "tile"))
        self.emit(f"st.shared.v4.b32 [{own}], {self.sums()}", "bar.sync 0")
        for _ in range(2):
            self.statements(0)
        kept = [name for name in self.registers if self.chance(0.8)]
        self.emit(*(f"st.global.b32 [{target}+{4 * self.threads * i}], {name}" for i, name in enumerate(kept)))
        scalars = (self.random.randint(1, 3), self.random.randint(1, 3))
        return self.program(1, self.threads, scalars, self.threads * len(self.registers))


class Flushing(Text):
    """Arithmetic that all has .ftz, on numbers round the least normal one. Which NaN comes out is left open.

    AMD has its own bits for the approximate forms, and for results that round up to that number."""

    FORMS = (
        *[
            (f"{name}.ftz", 2)
            for name in ("add", "sub", "mul", "mul.rn", "div.rn", "div.approx", "div.full", "min", "max")
        ],
        *[("fma.rn.ftz", 3), ("fma.rn.ftz.sat", 3), ("neg.ftz", 1), ("abs.ftz", 1), ("sqrt.rn.ftz", 1)],
        *[(f"{name}.approx.ftz", 1) for name in ("rcp", "sqrt", "rsqrt", "ex2", "lg2", "sin", "cos")],
    )
    LITERALS = (0, 0x80000000, 0x3F800000, 0xBF800000, 0x3F7FFFFF, 0x3F000000, 0x40000000, 0x00800000, 0x00400000)

    def number(self) -> int:
        exponent = self.random.choice([0, 1, 1, 2, 3, 63, 64, 126, 126, 127, 128, 253, 254])
        fraction = self.random.choice([0, 1, 2, 2**23 - 1, 2**23 - 2, self.random.getrandbits(23)])
        return self.random.getrandbits(1) << 31 | exponent << 23 | fraction

    def write(self) -> Program:
        threads, results = self.random.choice([64, 128]), 12
        source, target = (self.compute("mad.wide.u32", "%x", 4, base, kind="%w") for base in ("%input", "%output"))
        values = [self.compute("ld.global.b32", f"[{source}+{4 * threads * i}]") for i in range(6)] + ["%a"]
        for row in range(results):
            name, count = self.random.choice(self.FORMS)
            sources = self.random.choices(values, k=count)
            if count > 1 and self.chance(0.3):
                sources[self.random.randrange(count)] = f"0f{self.random.choice(self.LITERALS):08X}"
            value = self.compute(f"{name}.f32", *sources)
            if self.chance(0.2):
                is_less = self.compute("setp.lt.ftz.f32", value, self.random.choice(values), kind="%p")
                value = self.compute("selp.b32", value, self.random.choice(values), is_less)
            values.append(value)
            if self.chance(0.6):
                is_number = self.compute(
                    "setp.le.u32", self.compute("and.b32", value, 2**31 - 1), 0x7F800000, kind="%p"
                )
                self.emit(
                    f"st.global.b32 [{target}+{4 * threads * row}], {self.compute('selp.b32', value, -1, is_number)}"
                )
        program = self.program(1, threads, (self.number(), 0), threads * results)
        numbers = b"".join(self.number().to_bytes(4, "little") for _ in range(INPUT_WORDS))
        return replace(program, input=numbers, is_portable=False)


def generate_pattern(seed: int) -> Program:
    kinds: list[Callable[[int], Fragments | Stream | Flushing]] = [Fragments, Stream, Stream, Flushing]
    return kinds[seed % len(kinds)](seed).write()
