"""Random kernels of plain accesses and barriers, beside a model that runs them a thread at a time.

Their addresses have the patterns that the interpreter and the checker take shortcuts for, and near misses of those."""

import random
from dataclasses import dataclass
from itertools import product

import pytest
from kernels import read_reports

BYTES = 8192
BLOCKS = [(32, 1), (64, 1), (96, 1), (33, 1), (16, 4), (8, 8), (24, 3)]
HEAD = f""".version 8.0
.target sm_80
.address_size 64
.entry k(.param .u64 data, .param .u64 sums) {{
.shared .align 16 .b8 tile[{BYTES}];
.reg .b32 %x, %y, %t, %i, %a, %sum, %v<4>; .reg .b64 %g, %w; .reg .pred %p;
mov.u32 %x, %tid.x; mov.u32 %y, %tid.y; mov.u32 %t, %ntid.x; mad.lo.u32 %t, %y, %t, %x; mov.u32 %sum, 0;
ld.param.u64 %g, [data]; mov.u32 %i, %t;
fill: mov.u32 %a, tile; mad.lo.u32 %a, %i, 4, %a; st.shared.u32 [%a], %i;
add.u32 %i, %i, THREADS; setp.lt.u32 %p, %i, {BYTES // 4}; @%p bra fill; bar.sync 0;"""
TAIL = "ld.param.u64 %w, [sums]; mad.wide.u32 %w, %t, 4, %w; st.global.u32 [%w], %sum; }"


@dataclass
class Accesses:
    """The threads from `low` up to `high` access the element (x_step * x + y_step * y) ^ flip, at each offset."""

    space: str
    writes: bool
    size: int
    x_step: int
    y_step: int
    flip: int
    offsets: list
    low: int
    high: int

    @staticmethod
    def draw(choose, width, threads, spaces):
        size, x_step = choose.choice([2, 4, 4, 4, 4, 8, 16]), choose.choice([0, 1, 1, 1, 1, 2, 3])
        y_step = choose.choice([width * x_step] * 3 + [0, 1, width + 1])
        first = choose.choice([0, 0, 0, 1, 16, 32, 64, 128])
        offsets = [size * (first + i * choose.choice([1, 1, 64])) for i in range(choose.choice([1, 1, 1, 2, 3]))]
        low, high = choose.choice([(0, threads)] * 4 + [(0, 1), (0, 5), (0, 16), (0, 32), (3, threads), (30, 33)])
        flip = choose.choice([0, 0, 0, 0, 1, 8])
        return Accesses(choose.choice(spaces), choose.random() < 0.45, size, x_step, y_step, flip, offsets, low, high)

    def addresses(self, width, threads):
        for thread, offset in product(range(self.low, min(self.high, threads)), self.offsets):
            element = (self.x_step * (thread % width) + self.y_step * (thread // width)) ^ self.flip
            yield thread, element * self.size + offset

    def ptx(self, line):
        words = [f"%v{i}" for i in range(max(self.size // 4, 1))]
        kind = {2: "u16", 4: "u32", 8: "v2.u32", 16: "v4.u32"}[self.size]
        value = words[0] if len(words) == 1 else "{" + ",".join(words) + "}"
        text = f"setp.lt.u32 %p, %t, {self.low}; setp.ge.or.u32 %p, %t, {self.high}, %p; @%p bra after{line}; "
        text += f"mul.lo.u32 %i, %x, {self.x_step}; mad.lo.u32 %i, %y, {self.y_step}, %i; xor.b32 %i, %i, {self.flip}; "
        if self.space == "shared":
            text += f"mov.u32 %a, tile; mad.lo.u32 %a, %i, {self.size}, %a; "
        else:
            text += f"mad.wide.s32 %w, %i, {self.size}, %g; "
        for i, word in enumerate(words if self.writes else []):
            text += f"mad.lo.u32 {word}, %t, 256, {0x8000 + 4 * line + i}; "
        for offset in self.offsets:
            place = f"[{'%a' if self.space == 'shared' else '%w'}+{offset}]"
            if self.writes:
                text += f"st.{self.space}.{kind} {place}, {value}; "
            else:
                text += f"ld.{self.space}.{kind} {value}, {place}; "
                text += "".join(f"mad.lo.u32 %sum, %sum, 31, {word}; " for word in words)
        return text + f"after{line}:"


class Model:
    def __init__(self, width, height):
        self.width, self.threads = width, width * height
        self.lines = HEAD.replace("THREADS", str(self.threads)).splitlines()
        iota = b"".join(word.to_bytes(4, "little") for word in range(BYTES // 4))
        self.memory = {"shared": bytearray(iota), "global": bytearray(iota)}
        self.sums, self.users, self.races = [0] * self.threads, {}, set()

    def uses(self, accesses):
        """Each half word that they touch, with who does."""
        for thread, address in accesses.addresses(self.width, self.threads):
            for half in range(address, address + accesses.size, 2):
                yield (accesses.space, half), (thread, accesses.writes, len(self.lines) + 1)

    def races_of(self, accesses, users):
        users, races = {place: set(each) for place, each in users.items()}, set()
        for place, (thread, writes, line) in self.uses(accesses):
            others = users.setdefault(place, set())
            races |= {frozenset({line, at}) for other, wrote, at in others if other != thread and (writes or wrote)}
            others.add((thread, writes, line))
        return users, races

    def add_barrier(self):
        self.lines.append("bar.sync 0;")
        self.users = {}

    def add(self, accesses):
        self.users, races = self.races_of(accesses, self.users)
        self.races |= races
        line, memory, piece = len(self.lines) + 1, self.memory[accesses.space], min(accesses.size, 4)
        self.lines.append(accesses.ptx(line))
        for thread, address in accesses.addresses(self.width, self.threads):
            for i, at in enumerate(range(address, address + accesses.size, piece)):
                if accesses.writes:
                    memory[at : at + piece] = (thread * 256 + 0x8000 + 4 * line + i).to_bytes(piece, "little")
                else:
                    found = int.from_bytes(memory[at : at + piece], "little")
                    self.sums[thread] = (self.sums[thread] * 31 + found) % 2**32


def generate(seed):
    """An odd seed ends with the first accesses that race."""
    choose = random.Random(seed)
    block, spaces = choose.choice(BLOCKS), choose.choice([["shared"], ["shared"], ["global"], ["shared", "global"]])
    model, earliest_race = Model(*block), choose.randrange(10, 30)
    while len(model.lines) < 40 and not model.races:
        accesses = Accesses.draw(choose, block[0], model.threads, spaces)
        if any(address + accesses.size > BYTES for _, address in accesses.addresses(model.width, model.threads)):
            continue
        may_race = seed % 2 and len(model.lines) > earliest_race
        if model.races_of(accesses, {})[1] and not (may_race and choose.random() < 0.1):
            continue
        if model.races_of(accesses, model.users)[1] and not may_race:
            if choose.random() < 0.7:
                continue
            model.add_barrier()
        model.add(accesses)
    return block, model


@pytest.mark.parametrize("seed", range(40))
def test_races_and_results_are_the_models(gpulink, tmp_path, seed):
    block, model = generate(seed)
    (tmp_path / "k.ptx").write_text("\n".join([*model.lines, TAIL]))
    launch = ["run", "k.ptx", "-b", "{},{}".format(*block), f"u32[{BYTES // 4}]=iota", f"out:u32[{model.threads}]"]
    settings = {"GPULINK_CHECK_REPORT": str(tmp_path / "reports")}
    checked = gpulink(*launch, "--check", status=int(bool(model.races)), env=settings)
    if model.races:
        reports = read_reports(tmp_path / "reports")
        assert reports
        assert {frozenset(each["ptx"]["line"] for each in report["accesses"]) for report in reports} <= model.races
    else:
        for result in checked, gpulink(*launch, "--cpu-path", "threads"):
            assert list(map(int, result.stdout.split())) == model.sums
