"""Instructions drawn from the table, modules that hold them, and seeded changes to them."""

import re
import subprocess
from dataclasses import dataclass

REGISTER_TYPES = ["pred", "b8", "b16", "b32", "b64", "b128", "u8", "u16", "u32", "u64"]
REGISTER_TYPES += ["s8", "s16", "s32", "s64", "f16", "f16x2", "f32", "f64"]
FIRST_LINE = 6
ODD_SCALARS = ["0", "1", "-1", "300", "0x100000000", "!1", "WARP_SZ", "1.5", "0f3F800000", "0d3FF0000000000000", "_"]
ODD_SCALARS += ["%tid", "%tid.x", "%laneid", "%clock64", "%pair", "%pair.x", "%b32_1.b0", "%b32_1.h1"]
ODD_SCALARS += ["!%pred_1", "-%s32_1", "%b32_1+4", "%b64_1+4", "%f32_1+4", "in_global+4", "in_global[1]"]
ODD_SCALARS += ["in_shared", "in_global", "out", "argument", "function", "probe", "label"]
ODD_OPERANDS = [*ODD_SCALARS, "%b32_1|%pred_1", "%b32_1|_", "_|%pred_1"]
ODD_OPERANDS += ["[%b64_1]", "[%b32_1]", "[8]", "[in_shared+16]", "[in_global]", "[out]"]
ODD_OPERANDS += ["{%b32_1}", "{%b32_1, _}", "{1, 2}", "{%b32_1, %b32_2, %b32_3, %b32_4}"]
ODD_OPERANDS += [f"{{%{name}_1, %{name}_2}}" for name in ("b16", "b32", "f32", "b64")]


@dataclass(frozen=True)
class Instance:
    version: int
    target: str
    runs_on: str  # all, not-amd, nvidia, or retired (all, before sm_70)
    text: str

    def suits(self, version, target):
        return self.version <= int(version.replace(".", "")) and int(self.target.rstrip("a")) <= int(target.rstrip("a"))

    @property
    def mnemonic(self):
        return re.match(r"[^ ;]+", self.text)[0]


def draw(build, per_form):
    command = [build / "tests/instruction_table", "instances", str(per_form)]
    rows = [line.split("\t") for line in subprocess.check_output(command, text=True).splitlines()]
    return [Instance(int(version), *rest) for version, *rest in rows]


def preamble(version, target):
    """Four lines."""
    variables = ".global .align 16 .b8 in_global[256]; .shared .align 16 .b8 in_shared[256];"
    return f".version {version}\n.target sm_{target}\n.address_size 64\n{variables} .func function() {{ ret; }}\n"


def kernel(name, lines):
    types = [type_name for type_name in REGISTER_TYPES if any(f"%{type_name}_" in line for line in lines)]
    registers = " ".join(f".reg .{type_name} %{type_name}_<600>;" for type_name in types)
    others = ".param .align 32 .b8 argument[32]; .reg .v2 .b32 %pair; labels: .branchtargets label;"
    return "\n".join([f".visible .entry {name}(.param .u64 out) {{ {registers} {others}", *lines, "label: ret; }\n"])


def module(lines, version="9.5", target="90a"):
    """Line FIRST_LINE + n of the result is lines[n]."""
    return preamble(version, target) + kernel("probe", lines)


def plain_kernels(lines, per_kernel=50):
    firsts = range(0, len(lines), per_kernel)
    return preamble("9.5", "120a") + "".join(kernel(f"k{first}", lines[first : first + per_kernel]) for first in firsts)


def with_live_registers(line):
    """Loads what the instruction names and stores it afterwards, so that the optimiser keeps it."""
    loads, stores = [], []
    for name, number in re.findall(r"%(pred|[busf]\d+)_(\d+)", line):
        register, place = f"%{name}_{number}", f"[base+{16 * int(number)}]"
        if name == "pred":
            loads.append(f"ld.global.b32 flag, {place}; setp.ne.b32 {register}, flag, 0;")
            stores.append(f"@{register} st.global.b32 {place}, 7;")
        else:
            loads.append(f"ld.global.b{name[1:]} {register}, {place};")
            stores.append(f"st.global.b{name[1:]} {place}, {register};")
    return " ".join([*loads, "add.u64 base, base, step;", line, *stores])


def kernels(lines, version="9.5", target="120a", per_kernel=10):
    """Small kernels in which every instruction has an effect, and each thread has other values."""
    start = ".reg .b64 base, step; .reg .b32 flag; ld.param.u64 base, [out]; mov.u32 flag, %tid.x;"
    start += " mad.wide.u32 base, flag, 16, base; ld.global.u64 step, [base];"
    groups = [lines[first : first + per_kernel] for first in range(0, len(lines), per_kernel)]
    bodies = [kernel(f"k{n}", [start, *map(with_live_registers, group)]) for n, group in enumerate(groups)]
    return preamble(version, target) + "".join(bodies)


def register_of(type_name):
    if type_name in REGISTER_TYPES:
        return f"%{type_name}_"
    bits = re.fullmatch(r"[a-z]+(\d+)(x2)?", type_name)
    return f"%b{int(bits[1]) * (2 if bits[2] else 1)}_" if bits else "%b16_"


def change_modifiers(text, vocabulary, rng):
    """Drops, adds, swaps or replaces one. Registers follow a type that is replaced, so that the result may be valid."""
    mnemonic, operands = re.match(r"([^ ;]+)(.*)", text).groups()
    opcode, *modifiers = mnemonic.split(".")
    new = rng.choice(vocabulary)
    action = rng.choice(["drop", "add", "add", "swap", "replace", "replace"]) if modifiers else "add"
    place = rng.randrange(len(modifiers)) if modifiers else 0
    if action == "drop":
        del modifiers[place]
    elif action == "add":
        modifiers.insert(place + 1, new)
    elif action == "swap":
        modifiers.insert(rng.randrange(len(modifiers)), modifiers.pop(place))
    else:
        if register_of(new)[1:-1] in REGISTER_TYPES:
            operands = re.sub(r"(?<!\[)" + register_of(modifiers[place]), register_of(new), operands)
        modifiers[place] = new
    return ".".join([opcode, *modifiers]) + operands


def change_operands(text, rng):
    mnemonic, rest = re.match(r"([^ ;]+) ?(.*);", text).groups()
    operands = re.findall(r"\{[^}]*\}[^,]*|[^, ]+", rest)
    new = rng.choice([rng.choice(ODD_OPERANDS), f"%{rng.choice(REGISTER_TYPES)}_7"])
    action = rng.choice(["drop", "add", "replace", "replace", "replace", "replace"]) if operands else "add"
    if action == "add":
        operands.append(new)
    elif action == "drop":
        del operands[rng.randrange(len(operands))]
    else:
        operands[rng.randrange(len(operands))] = new
    return f"{mnemonic} {', '.join(operands)};"


def change_item(text, rng):
    """Replaces a register wherever it stands: in a vector, an address or a pair too."""
    registers = list(re.finditer(r"%[a-z0-9]+_\d+", text))
    if not registers:
        return change_operands(text, rng)
    old, new = rng.choice(registers), rng.choice([rng.choice(ODD_SCALARS), f"%{rng.choice(REGISTER_TYPES)}_7"])
    return text[: old.start()] + new + text[old.end() :]


def changed(instances, count, rng):
    """An opcode is drawn by how many modifiers it has, and mostly borrows from its own."""
    by_opcode = {}
    for instance in instances:
        by_opcode.setdefault(instance.mnemonic.split(".")[0], []).append(instance)
    words = {
        opcode: sorted({word for instance in group for word in instance.mnemonic.split(".")[1:]})
        for opcode, group in by_opcode.items()
    }
    opcodes = sorted(by_opcode)
    weights = [len(words[opcode]) + 2 for opcode in opcodes]
    for opcode in rng.choices(opcodes, weights, k=count):
        text = rng.choice(by_opcode[opcode]).text
        vocabulary = words[opcode if rng.random() < 0.7 else rng.choice(opcodes)] or ["uni"]
        change = rng.choices([change_modifiers, change_operands, change_item], [5, 3, 2])[0]
        yield change(text, vocabulary, rng) if change is change_modifiers else change(text, rng)
