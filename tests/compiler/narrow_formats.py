"""The narrow formats of floats, as the PTX manual defines them."""

import math
import struct

FIELDS = {"e4m3": (4, 3), "e5m2": (5, 2), "e3m2": (3, 2), "e2m3": (2, 3), "e2m1": (2, 1)}
FIELDS |= {"f16": (5, 10), "bf16": (8, 7), "tf32": (8, 23), "f32": (8, 23)}
GREATEST = {"e4m3": 0x7E, "e5m2": 0x7B, "e3m2": 0x1F, "e2m3": 0x1F, "e2m1": 0x7, "f16": 0x7BFF, "bf16": 0x7F7F}


def width(name):
    return 8 if name in ("u8", "s8") else 1 + sum(FIELDS[name])


def value_of(name, bits):
    """Of finite values only."""
    if name in ("u8", "s8"):
        return bits - 256 * (name == "s8" and bits > 127)
    exponent_bits, fraction_bits = FIELDS[name]
    field, fraction = divmod(bits % (1 << exponent_bits + fraction_bits), 1 << fraction_bits)
    size = math.ldexp(
        fraction + (bool(field) << fraction_bits), max(field, 1) + 1 - 2 ** (exponent_bits - 1) - fraction_bits
    )
    return -size if bits >> exponent_bits + fraction_bits & 1 else size


def small_code(name, generator):
    """The bits of a random value, such that sums of a hundred products are exact in a float."""
    if name in ("u8", "s8") or width(name) < 8:
        return generator.getrandbits(width(name))
    exponent_bits, fraction_bits = FIELDS[name]
    magnitude = (2 ** (exponent_bits - 1) - 1 + generator.randint(-1, 1)) * 4 + generator.getrandbits(2)
    return magnitude << fraction_bits - 2 | generator.getrandbits(1) << exponent_bits + fraction_bits


def float_bits(value):
    return struct.unpack("I", struct.pack("f", value))[0]


def pack(fields, bits):
    return sum(field << bits * index for index, field in enumerate(fields))
