"""Calls on arrays, objects and references, good and bad, and the level that gradients choose.

`python texture_calls.py LIBCUDA` prints a line for each: its name, and its result or the call that failed.
texture_calls.txt is what that printed with NVIDIA's driver."""

import ctypes
import math
import random
import struct
import sys
from ctypes import byref, c_float

import texture_api as api
from texture_api import CUBEMAP, FLOAT, GATHER, LAYERED, SURFACE
from texture_sweep import open_textures

RAMP = struct.pack("4096f", *range(4096))
LIMITS = [*range(21, 31), 42, 43, *range(45, 50), *range(51, 75), 77]
DETAILS = ("kind", "channels", "flags")
FETCH = "tex.2d.v4.f32.f32 R, [{}, {{c0, c1}}]"


def show(name, function, *arguments):
    try:
        print(name, "->", function(*arguments))
    except api.CallError as error:
        print(name, "-> fails:", *error.args)


def first_channel(results):
    return [value for value, *_ in struct.iter_unpack("4f", results)]


def square(t, flags=SURFACE):
    array = t.array(4, 4, flags=flags)
    t.copy(array, RAMP[:64])
    return array


def arrays(t):
    show("limits", lambda: [t.unpack("i", "cuDeviceGetAttribute", number, 0)[0] for number in LIMITS])
    show("linear width", t.get, "cuDeviceGetTexture1DLinearMaxWidth", FLOAT, 4, 0)
    sizes = [(131072, 0, 0), (131073, 0, 0), (4, 65537, 0), (4, 4, 32768), (8193, 1, 16385), (0, 0, 0)]
    formats = [(FLOAT, 3), (7, 1), (api.UNORM8X4, 1), (api.UNORM8X4, 4), (api.UNORM_1010102, 1)]
    shapes = [(4, 0, 0, GATHER), (4, 4, 4, GATHER), (4, 4, 0, LAYERED), (4, 4, 2049, LAYERED), (4, 4, 12, CUBEMAP)]
    shapes += [(4, 4, 12, CUBEMAP | LAYERED), (4, 4, 0, 0x1000)]
    for descriptor in sizes + [(4, 4, 0, *f) for f in formats] + [(*s[:3], FLOAT, 1, s[3]) for s in shapes]:
        show(
            f"array {descriptor}",
            lambda d=descriptor: t.describe(t.array(*d[:3], **dict(zip(DETAILS, d[3:], strict=False)))),
        )
    for size, count in (((8, 4, 0), 0), ((8, 4, 0), 9), ((8, 4, 32), 9), ((8, 4, 32, FLOAT, 1, LAYERED), 9)):
        for level in (0, 3, 4, 6):
            show(f"level {level} of {count} {size}", describe_level, t, size, count, level)
    for name in ("cuArrayDestroy", "cuMipmappedArrayDestroy", "cuTexObjectDestroy", "cuSurfObjectDestroy"):
        show(f"{name} of null", t.call, name, 0)
    show("2D descriptor of a volume", t.unpack, "2Q2I", "cuArrayGetDescriptor_v2", t.array(4, 4, 4))


def describe_level(t, size, count, level):
    mipmap = t.get("cuMipmappedArrayCreate", api.array_descriptor(*size), count)
    return t.describe(t.get("cuMipmappedArrayGetLevel", mipmap, level))


def copies(t):
    array, row, other, memory = square(t), t.array(8), t.array(8), t.upload(RAMP)
    for offset, size in ((0, 16), (8, 8), (0, 32), (8, 16), (16, 16), (2, 4), (0, 3), (0, 80), (0, 0)):
        show(f"{size} bytes of a square from {offset}", t.unpack, "8f", "cuMemcpyAtoH_v2", array, offset, size)
    for corner, box in (
        ((4, 1, 0), (8, 2, 1)),
        ((2, 0, 0), (4, 1, 1)),
        ((0, 0, 0), (3, 1, 1)),
        ((8, 0, 0), (16, 1, 1)),
    ):
        show(f"box {box} at {corner}", lambda b=box, c=corner: t.copy(array, None, b, c).hex())
    show("box past the last row", t.copy, array, None, (4, 2, 1), (0, 3, 0))
    t.call("cuMemcpyHtoA_v2", row, 0, RAMP, 32)
    t.call("cuMemcpyDtoA_v2", other, 0, memory + 400, 32)
    t.call("cuMemcpyAtoA_v2", other, 4, row, 8, 12)
    t.call("cuMemcpyAtoD_v2", memory + 4, other, 0, 20)
    show("row to row to memory", t.unpack, "8f", "cuMemcpyDtoH_v2", memory, 32)
    show("past the end of a row", t.call, "cuMemcpyHtoA_v2", row, 8, RAMP, 32)


def objects(t):
    def create(resource, description=None):
        texture = t.get("cuTexObjectCreate", resource, description or api.sampling(), None)
        return t.unpack("7I7f", "cuTexObjectGetTextureDesc", texture)

    memory, array = (t.upload(RAMP) + 511) // 512 * 512, api.array_resource(square(t))
    for offset, size in ((0, 0), (0, 6), (16, 16), (512, 16), (0, 1 << 40)):
        show(f"linear at {offset} of {size}", create, api.linear_resource(memory + offset, size))
    show("linear at null", create, api.linear_resource(0, 16))
    for offset, *rows in ((0, 4, 4, 32), (0, 4, 4, 16), (0, 16, 4, 32), (16, 4, 4, 32), (0, 0, 4, 32), (0, 4, 0, 32)):
        show(f"pitched at {offset} {rows}", create, api.pitched_resource(memory + offset, *rows))
    for settings in ({"modes": (4, 0, 0)}, {"linear": 2}, {"flags": 0x100}, {"flags": 0x73, "levels": (0.5, 1, 3)}):
        show(f"sampling {settings}", create, array, api.sampling(**settings))
    texture = t.get("cuTexObjectCreate", array, api.sampling(), None)
    show("view of a texture without one", t.unpack, "I4x3Q4I", "cuTexObjectGetResourceViewDesc", texture)

    mipmap = t.get("cuMipmappedArrayCreate", api.array_descriptor(8, 8, 3, flags=LAYERED), 3)
    for level in range(3):
        t.copy(t.get("cuMipmappedArrayGetLevel", mipmap, level), RAMP[4000 * level :][: 768 >> 2 * level])
    text = api.kernel_text("tex.level.a2d.v4.f32.f32 R, [T, {c0, c1, c1, c1}], c2")
    rows = [(layer, 0.6, float(level)) for level in range(3) for layer in range(3)]
    for view in ((22, (8, 8, 3), (1, 2), (1, 2)), (20, (8, 8, 3)), (22, (4, 4, 3)), (22, (8, 8, 2)), (23, (8, 8, 3))):
        made = (api.array_resource(mipmap, is_mipmap=True), api.sampling(), api.view(*view))
        show(f"view {view}", lambda m=made: t.run(text, t.get("cuTexObjectCreate", *m), rows).hex())


def references(t):
    variables = ".global .texref image; .global .surfref canvas; .global .u32 plain;"
    store = "; sust.b.2d.b32.trap [canvas, {c2, c2}], r0"
    text = api.kernel_text(FETCH.format("image") + store, variables)
    module = t.module(text)
    for call, name in (("TexRef", b"plain"), ("TexRef", b"canvas"), ("SurfRef", b"image"), ("TexRef", b"absent")):
        show(f"{call} {name}", t.get, f"cuModuleGet{call}", module, name)
    image, canvas = t.get("cuModuleGetTexRef", module, b"image"), t.get("cuModuleGetSurfRef", module, b"canvas")
    show("the same again", lambda: image == t.get("cuModuleGetTexRef", module, b"image"))
    for name, *more in (("AddressMode", 0), ("FilterMode",), ("Flags",), ("MaxAnisotropy",), ("MipmapLevelBias",)):
        show(f"first {name}", t.get, f"cuTexRefGet{name}", image, *more)
    for name in ("Array", "Address_v2", "MipmappedArray"):
        show(f"unbound {name}", t.get, f"cuTexRefGet{name}", image)
    count = ctypes.c_int()
    show("first format", lambda: (t.unpack("i", "cuTexRefGetFormat", byref(count), image), count.value))
    show("unbound surface", t.get, "cuSurfRefGetArray", canvas)
    show("surface without its flag", t.call, "cuSurfRefSetArray", canvas, square(t, 0), 0)

    target, memory = square(t), (t.upload(RAMP) + 511) // 512 * 512
    t.call("cuSurfRefSetArray", canvas, target, 0)
    steps = [("Array", square(t), 1), ("FilterMode", 1), ("AddressMode", 0, api.BORDER)]
    steps += [("BorderColor", (c_float * 4)(9, 9, 9, 9)), ("AddressMode", 0, api.WRAP), ("Flags", api.NORMALIZED)]
    steps += [("Flags", 0), ("Address2D_v3", struct.pack("2Q2I", 4, 4, FLOAT, 1), memory, 64), ("FilterMode", 0)]
    steps += [("Format", api.U16, 2), ("Flags", api.AS_INTEGER), ("Array", square(t), 1), ("Format", api.U8, 4)]
    for number, (name, *arguments) in enumerate(steps):
        show(f"step {number}: {name}", t.call, f"cuTexRefSet{name}", image, *arguments)
        place = (-0.375, 0.5, 0) if number % 2 else (1.25, 1.75, 0)
        show(f"step {number} reads", lambda row=place: t.run(text, 0, [row]).hex())
    show("the surface has the last", lambda: t.copy(target)[:8].hex())

    text = api.kernel_text("mov.u64 q, row; tex.1d.v4.f32.s32 R, [q, {c0}]", ".global .texref row;")
    row = t.get("cuModuleGetTexRef", t.module(text), b"row")
    show("misaligned without an offset", t.call, "cuTexRefSetAddress_v2", None, row, memory + 24, 16)
    show("offset", t.get, "cuTexRefSetAddress_v2", row, memory + 24, 16)
    show("format after memory", t.call, "cuTexRefSetFormat", row, FLOAT, 2)
    base = struct.unpack("f", t.run(text, 0, [(0,)])[:4])[0]
    show("linear reads", lambda: [v and v - base for v in first_channel(t.run(text, 0, [(i,) for i in range(7)]))])


def gradients(t):
    """Each level holds its own number, so the result is the level. It is shown in 1/256."""
    generator = random.Random(1)
    shapes = {"1d": (64, 0, 0), "2d": (100, 37, 0), "3d": (16, 64, 8), "cube": (64, 64, 6, FLOAT, 1, CUBEMAP)}
    for geometry, size in shapes.items():
        mipmap = t.get("cuMipmappedArrayCreate", api.array_descriptor(*size), 7)
        for level in range(7):
            array = t.get("cuMipmappedArrayGetLevel", mipmap, level)
            t.copy(array, struct.pack("f", level) * (math.prod(t.box(array)) // 4))
        description = api.sampling(flags=api.NORMALIZED, blend=1, levels=(0.25, 0, 20))
        texture = t.get("cuTexObjectCreate", api.array_resource(mipmap, is_mipmap=True), description, None)
        parts = {"1d": [0], "2d": [0, 1]}.get(geometry, [0, 1, 2, 2])
        vectors = ["{" + ", ".join(f"c{first + part}" for part in parts) + "}" for first in (0, 3, 6)]
        text = api.kernel_text("tex.grad.{}.v4.f32.f32 {{r0, i, i, i}}, [T, {}], {}, {}".format(geometry, *vectors))
        rows = [[(generator.random() - 0.5) / (1 if i < 3 else 4 + n) for i in range(9)] for n in range(24)]
        print(f"levels {geometry} ->", *(round(256 * level) for level in first_channel(t.run(text, texture, rows))))


if __name__ == "__main__":
    for topic in (arrays, copies, objects, references, gradients):
        show(f"end of {topic.__name__}", topic, open_textures(sys.argv[1]))
