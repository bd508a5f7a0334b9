"""Arrays, textures and surfaces through the driver API, for test_driver_textures.py and its recordings."""

import ctypes
import struct
from ctypes import byref, c_uint64

from cuda_api import pointers_to

U8, U16, U32, S8, S16, S32, HALF, FLOAT, UNORM_1010102, UNORM8X4, SNORM16X2 = (
    1,
    2,
    3,
    8,
    9,
    10,
    16,
    32,
    0x50,
    0xC2,
    0xCA,
)
LAYERED, SURFACE, CUBEMAP, GATHER = 1, 2, 4, 8
AS_INTEGER, NORMALIZED, SRGB, SEAMLESS = 1, 2, 0x10, 0x40
WRAP, CLAMP, MIRROR, BORDER = range(4)
INPUTS = 12  # words for each thread


class CallError(Exception):
    """Its arguments are the call and its result."""


def texel_bytes(kind, channels):
    sizes = {U8: 1, S8: 1, UNORM8X4: 1, UNORM_1010102: 1, U32: 4, S32: 4, FLOAT: 4}
    return sizes.get(kind, 2) * channels


def array_descriptor(width, height=0, depth=0, kind=FLOAT, channels=1, flags=0):
    return struct.pack("3Q3I4x", width, height, depth, kind, channels, flags)


def array_resource(array, is_mipmap=False):
    return struct.pack("I4xQ128x", is_mipmap, array)


def linear_resource(address, size, kind=FLOAT, channels=1):
    return struct.pack("I4xQIIQ112x", 2, address, kind, channels, size)


def pitched_resource(address, width, height, pitch, kind=FLOAT, channels=1):
    return struct.pack("I4xQII3Q96x", 3, address, kind, channels, width, height, pitch)


def sampling(modes=(CLAMP,) * 3, linear=0, flags=0, blend=0, levels=(0, 0, 20), border=bytes(16)):
    """`levels` is the bias, the least and the most."""
    return struct.pack("7I3f", *modes, linear, flags, 0, blend, *levels) + border + bytes(48)


def view(kind, size, levels=(0, 0), layers=(0, 0)):
    return struct.pack("I4x3Q4I64x", kind, *size, *levels, *layers)


def kernel_text(instructions, variables="", target="sm_80"):
    """Each thread has the handle in T and its inputs in c0, c1 and so on, and leaves its results in R: r0 to r3."""
    loads = "".join(f"ld.global.b32 c{i}, [in + {4 * i}];\n" for i in range(INPUTS))
    return f""".version 8.0
.target {target}
.address_size 64
{variables}
.visible .entry k(.param .u64 handle, .param .u64 inputs, .param .u64 results) {{
    .reg .b32 c<{INPUTS}>, r<4>, i; .reg .b64 T, in, out, q; .reg .pred p;
    ld.param.u64 T, [handle]; ld.param.u64 in, [inputs]; ld.param.u64 out, [results];
    mov.u32 i, %tid.x; mad.wide.u32 in, i, {4 * INPUTS}, in; mad.wide.u32 out, i, 16, out;
    mov.b32 r0, 7; mov.b32 r1, 7; mov.b32 r2, 7; mov.b32 r3, 7;
    {loads}
    {instructions.replace("R,", "{r0, r1, r2, r3},")};
    st.global.v4.b32 [out], {{r0, r1, r2, r3}};
}}
"""


class Textures:
    """A driver with a current context. A call that fails raises CallError."""

    def __init__(self, driver):
        self.driver = driver
        self.modules = {}

    def call(self, name, *arguments):
        if result := self.driver.result(name, *arguments):
            raise CallError(name, result)

    def get(self, name, *arguments):
        output = c_uint64()
        self.call(name, byref(output), *arguments)
        return output.value

    def unpack(self, layout, name, *arguments):
        output = ctypes.create_string_buffer(256)
        self.call(name, output, *arguments)
        return struct.unpack_from(layout, output)

    def array(self, *size, **details):
        return self.get("cuArray3DCreate_v2", array_descriptor(*size, **details))

    def describe(self, array):
        return self.unpack("3Q3I", "cuArray3DGetDescriptor_v2", array)

    def upload(self, data):
        address = self.get("cuMemAlloc_v2", len(data))
        self.call("cuMemcpyHtoD_v2", address, data, len(data))
        return address

    def box(self, array):
        """Bytes, rows and slices."""
        width, height, depth, kind, channels, _ = self.describe(array)
        return width * texel_bytes(kind, channels), height or 1, depth or 1

    def copy(self, array, data=None, box=None, corner=(0, 0, 0)):
        """Writes the data to the array, or without any, reads the array."""
        width, height, depth = box or self.box(array)
        host = ctypes.create_string_buffer(data or b"", width * height * depth)
        on_host = struct.pack("11Q", 0, 0, 0, 0, 1, ctypes.addressof(host), 0, 0, 0, width, height)
        in_array = struct.pack("11Q", *corner, 0, 3, 0, 0, array, 0, 0, 0)
        sides = on_host + in_array if data else in_array + on_host
        self.call("cuMemcpy3D_v2", sides + struct.pack("3Q", width, height, depth))
        return host.raw

    def module(self, text):
        if text not in self.modules:
            self.modules[text] = self.get("cuModuleLoadData", text.encode())
        return self.modules[text]

    def run(self, text, handle=0, rows=((),), name=b"k"):
        """Runs a thread for each row of floats and integers, and gives 16 bytes for each."""
        words = (value for row in rows for value in (*row, *[0] * (INPUTS - len(row))))
        inputs = self.upload(b"".join(struct.pack("f" if isinstance(word, float) else "i", word) for word in words))
        results = ctypes.create_string_buffer(16 * len(rows))
        address = self.get("cuMemAlloc_v2", len(results))
        kernel = self.get("cuModuleGetFunction", self.module(text), name)
        self.call("cuLaunchKernel", kernel, 1, 1, 1, len(rows), 1, 1, 0, 0, pointers_to((handle, inputs, address)), 0)
        self.call("cuMemcpyDtoH_v2", results, address, len(results))
        self.call("cuMemFree_v2", inputs)
        self.call("cuMemFree_v2", address)
        return results.raw
