"""Random lookups in random textures, and random accesses to surfaces. Case N is always the same.

`python texture_sweep.py LIBCUDA FIRST END [STEP]` prints a line for most cases: its number, its form and a checksum of
every bit of its results. texture_sweep.txt is what that printed with NVIDIA's driver."""

import math
import random
import struct
import sys
import zlib

import texture_api as api
from cuda_api import Driver
from texture_api import CUBEMAP, FLOAT, LAYERED

THREADS = 64

# name: the instruction, the array's dimensions and flags, and a letter for each input: x, y and z are coordinates, d is
# part of a direction, i an integer coordinate, a a layer, o an offset, l a level, n an integer level, v any value.
FORMS = {
    "1d": ("tex.1d.v4.f32.f32 R, [T, {c0}], {c1}", 1, 0, "xo"),
    "2d": ("tex.2d.v4.f32.f32 R, [T, {c0, c1}]", 2, 0, "xy"),
    "pitched": ("tex.2d.v4.f32.f32 R, [T, {c0, c1}]", 2, 0, "xy"),
    "halves": ("tex.2d.v2.f16x2.f32 {r0, r1}|p, [T, {c0, c1}], {c2, c3}; selp.u32 r2, 1, 0, p", 2, 0, "xyoo"),
    "3d": ("tex.3d.v4.f32.f32 R, [T, {c0, c1, c2, c2}]", 3, 0, "xyz"),
    "3d.level": ("tex.level.3d.v4.f32.f32 R, [T, {c0, c1, c2, c2}], c3, {c4, c5, c6, c6}", 3, 0, "xyzlooo"),
    "a1d.level": ("tex.level.a1d.v4.f32.f32 R, [T, {c0, c1}], c2", 1, LAYERED, "axl"),
    "a2d.level": ("tex.level.a2d.v4.f32.f32 R, [T, {c0, c1, c2, c2}], c3", 2, LAYERED, "axyl"),
    "cube": ("tex.cube.v4.f32.f32 {r0, r1, i, i}, [T, {c0, c1, c2, c2}]", 2, CUBEMAP, "ddd"),
    "acube.level": ("tex.level.acube.v4.f32.f32 R, [T, {c0, c1, c2, c3}], c4", 2, CUBEMAP | LAYERED, "adddl"),
    "linear": ("tex.1d.v4.f32.s32 R, [T, {c0}]", 1, 0, "i"),
    "3d.fetch": ("tex.3d.v4.f32.s32 R, [T, {c0, c1, c2, c2}]", 3, 0, "iii"),
    "a2d.fetch": ("tex.level.a2d.v4.f32.s32 R, [T, {c0, c1, c2, c2}], c3", 2, LAYERED, "aiin"),
    "gather": ("tld4.r.2d.v4.f32.f32 R, [T, {c0, c1}], {c2, c3}", 2, 0, "xyoo"),
    "a2d.gather": ("tld4.a.a2d.v4.f32.f32 R, [T, {c0, c1, c2, c2}]", 2, LAYERED, "axy"),
    "cube.gather": ("tld4.g.cube.v4.f32.f32 R, [T, {c0, c1, c2, c2}]", 2, CUBEMAP, "ddd"),
    "load": ("shl.b32 c0, c0, 2; suld.b.3d.v2.b16.clamp {r0, r1}, [T, {c0, c1, c2, c2}]", 3, api.SURFACE, "iii"),
    "load.wide": ("shl.b32 c1, c1, 4; suld.b.a1d.v4.b32.zero R, [T, {c0, c1}]", 1, api.SURFACE | LAYERED, "ai"),
    "store": ("mov.u32 c4, %tid.x; sust.p.1d.v4.b32.zero [T, {c4}], {c0, c1, c2, c3}", 1, api.SURFACE, "vvvv"),
    "reduce": ("shl.b32 c0, c0, 2; sured.b.max.2d.s32.clamp [T, {c0, c1}], c2", 2, api.SURFACE, "iiv"),
}
KINDS = [FLOAT, FLOAT, FLOAT, api.HALF, api.HALF, api.U8, api.U8, api.U8, api.S8, api.U16, api.S16, api.U32, api.S32]
FORMATS = [(kind, channels) for kind in KINDS for channels in (1, 2, 4, 4)]
FORMATS += [(api.UNORM8X4, 4), (api.SNORM16X2, 2), (api.UNORM_1010102, 4), (api.UNORM_1010102, 4)]
ODD_NUMBERS = [0.0, -0.0, 1.0, -1.0, 1e-40, -1e-40, -1e-30, 1000.3, -1000.3, 3e9, -1e30, math.inf, -math.inf, math.nan]
LONG_SIDES = [100, 1000, 8192, 8193, 12345, 16383, 16384]
MODERATE_EXPONENTS = bytes(byte & 0x80 | 0x3C + byte % 7 for byte in range(256))


class Case:
    """Only random() and getrandbits() give the same numbers in every version of Python."""

    def __init__(self, number):
        self.random = random.Random(number)
        self.form = list(FORMS)[number % len(FORMS)]
        self.instruction, dimensions, self.flags, self.letters = FORMS[self.form]
        self.kind, self.channels = self.pick(FORMATS)
        self.size = [self.pick([1, 2, 3, 4, 5, 8, 13]) if axis < dimensions else 0 for axis in range(3)]
        if self.flags & CUBEMAP:
            self.size = [self.size[0], self.size[0], 6]
        elif self.form == "store":
            self.size[0] = THREADS - 1
        elif self.chance(0.2) and "i" not in self.letters:
            axis = self.below(dimensions)
            self.size[axis] = self.pick(LONG_SIDES + [32769, 65536, 65537, 99999] * (self.form == "2d" and not axis))
        if self.flags & LAYERED:
            self.size[2] = (self.size[2] or 1) * self.pick([1, 2, 3])
        self.level_count = self.pick([0, 2, 4, 20]) if "l" in self.letters or "n" in self.letters else 0
        self.sampling_flags = sum(
            flag
            for flag, chance in ((api.AS_INTEGER, 0.15), (api.NORMALIZED, 0.6), (api.SRGB, 0.3), (api.SEAMLESS, 0.5))
            if self.chance(chance)
        )

    def is_valid(self):
        """NVIDIA's driver refuses the others."""
        if self.form in ("linear", "pitched") and self.kind in (api.UNORM8X4, api.SNORM16X2):
            return False
        return self.flags & (CUBEMAP | api.SURFACE) or not self.sampling_flags & api.SEAMLESS

    def is_defined(self):
        """Whether the result follows from the manual and from what gpulink models. Call it after `results`."""
        if self.form == "1d":  # ptxas lets the sign of an offset in a register reach y, where a border shows it
            return struct.unpack_from("2I", self.description)[1] != api.BORDER
        return not (self.form == "cube.gather" and self.sampling_flags & api.SEAMLESS and self.is_integer())

    def is_integer(self):
        return self.kind in (api.U32, api.S32) or (self.kind < api.HALF and self.sampling_flags & api.AS_INTEGER)

    def chance(self, probability):
        return self.random.random() < probability

    def between(self, low, high):
        return low + (high - low) * self.random.random()

    def below(self, end):
        return int(self.between(0, end))

    def pick(self, choices):
        return choices[self.below(len(choices))]

    def texels(self, size):
        data = bytearray(self.random.getrandbits(8 * size).to_bytes(size, "little"))
        if self.kind == FLOAT and self.chance(0.9):
            data[3::4] = data[3::4].translate(MODERATE_EXPONENTS)
        return bytes(data)

    def coordinate(self, size):
        """Anywhere near the texture, or within a hair of where a texel or a weight changes."""
        unit = size if self.sampling_flags & api.NORMALIZED or self.level_count else 1
        if self.chance(0.04):
            return self.pick(ODD_NUMBERS)
        texels = self.between(-1.5 * size, 2.5 * size) if self.chance(0.3) else self.between(0, size)
        if self.chance(0.3):
            step = self.pick([1, 512])
            return round(texels * step) / step / unit + self.between(-1e-6, 1e-6)
        return texels / unit

    def direction(self):
        """The longest part is a power of two, since the hardware's reciprocal of any other number is approximate."""
        parts = [self.between(-1, 1), self.pick([-1.0, 0.0, 1.0]) if self.chance(0.1) else self.between(-1, 1)]
        parts.insert(self.below(3), self.pick([-1.0, 1.0]))
        scale = self.pick([0.25, 1, 64])
        return [part * scale for part in parts]

    def value(self):
        return self.pick([self.between(-1.2, 1.2), self.between(0, 1), self.below(700) - 300, self.pick(ODD_NUMBERS)])

    def row(self):
        direction = iter(self.direction())
        makers = {
            "x": lambda: self.coordinate(self.size[0]),
            "y": lambda: self.coordinate(self.size[1]),
            "z": lambda: self.coordinate(self.size[2]),
            "d": lambda: next(direction),
            "i": lambda: self.below(self.pick([2, 4, 16])) - self.chance(0.1),
            "a": lambda: self.below(4) - self.chance(0.1),
            "o": lambda: self.below(16) - 8 if self.chance(0.4) else 0,
            "l": lambda: self.between(-0.5, 4) if self.chance(0.95) else self.pick(ODD_NUMBERS),
            "n": lambda: self.below(4) - self.chance(0.1),
            "v": self.value,
        }
        return [makers[letter]() for letter in self.letters]

    def sampling(self):
        levels = (self.between(-1, 1), self.between(0, 1), self.between(0.5, 5)) if self.chance(0.3) else (0, 0, 20)
        border = [self.between(-1.2, 1.2) for _ in range(4)]
        if self.kind == api.UNORM_1010102:
            border = [round(value) for value in border]  # the hardware keeps more bits of any other than a texel has
        linear, blend = (self.chance(p) and not self.is_integer() for p in (0.8, 0.7))  # as the manual requires
        modes = [self.below(4) for _ in range(3)]
        return api.sampling(modes, linear, self.sampling_flags, blend, levels, struct.pack("4f", *border))

    def resource(self, textures):
        """Also gives the call that frees it, and that call's argument."""
        width, height, _ = self.size
        row_bytes = width * api.texel_bytes(self.kind, self.channels)
        if self.form == "linear":
            address = textures.upload(self.texels(row_bytes))
            return api.linear_resource(address, row_bytes, self.kind, self.channels), "cuMemFree_v2", address
        if self.form == "pitched":
            pitch = row_bytes // 32 * 32 + 32
            address = textures.upload(self.texels(pitch * height))
            resource = api.pitched_resource(address, width, height, pitch, self.kind, self.channels)
            return resource, "cuMemFree_v2", address
        descriptor = api.array_descriptor(*self.size, self.kind, self.channels, self.flags)
        if not self.level_count:
            array = textures.get("cuArray3DCreate_v2", descriptor)
            textures.copy(array, self.texels(math.prod(textures.box(array))))
            return api.array_resource(array), "cuArrayDestroy", array
        longest = max(self.size[:2] if self.flags else self.size)
        count = min(self.level_count, longest.bit_length())
        mipmap = textures.get("cuMipmappedArrayCreate", descriptor, count)
        for level in range(count):
            array = textures.get("cuMipmappedArrayGetLevel", mipmap, level)
            textures.copy(array, self.texels(math.prod(textures.box(array))))
        return api.array_resource(mipmap, is_mipmap=True), "cuMipmappedArrayDestroy", mipmap

    def results(self, textures):
        """Those of the threads, and for a surface, all its bytes after them."""
        resource, free, memory = self.resource(textures)
        self.rows = [self.row() for _ in range(THREADS)]
        text = api.kernel_text(self.instruction)
        if self.flags & api.SURFACE:
            surface = textures.get("cuSurfObjectCreate", resource)
            results = textures.run(text, surface, self.rows) + textures.copy(memory)
            textures.call("cuSurfObjectDestroy", surface)
        else:
            self.description = self.sampling()
            texture = textures.get("cuTexObjectCreate", resource, self.description, None)
            results = textures.run(text, texture, self.rows)
            textures.call("cuTexObjectDestroy", texture)
        textures.call(free, memory)
        return results


def open_textures(library):
    driver = Driver(library)
    driver.cuInit(0)
    driver.get("cuCtxCreate_v2", 0, 0)
    return api.Textures(driver)


if __name__ == "__main__":
    opened = open_textures(sys.argv[1])
    for index in range(*map(int, sys.argv[2:])):
        case = Case(index)
        if case.is_valid():
            checksum = zlib.crc32(case.results(opened))
            if case.is_defined():
                print(index, case.form, f"{checksum:08x}")
