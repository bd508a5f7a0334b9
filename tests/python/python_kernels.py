"""PTX for the tests of the Python package."""

HEADER = ".version 8.0\n.target sm_80\n.address_size 64\n"

# out[thread] = in[thread] * factor + offset
SCALE = (
    HEADER
    + """
.visible .global .align 4 .f32 offset;
.visible .entry scale(.param .u64 in, .param .u64 out, .param .f32 factor) {
    .reg .u64 %a, %b, %i;
    .reg .u32 %t;
    .reg .f32 %x, %f, %o;
    ld.param.u64 %a, [in];
    ld.param.u64 %b, [out];
    ld.param.f32 %f, [factor];
    mov.u32 %t, %tid.x;
    mul.wide.u32 %i, %t, 4;
    add.u64 %a, %a, %i;
    add.u64 %b, %b, %i;
    ld.global.f32 %x, [%a];
    ld.global.f32 %o, [offset];
    fma.rn.f32 %x, %x, %f, %o;
    st.global.f32 [%b], %x;
}
"""
)

TRAP = HEADER + ".visible .entry stop() {\n    trap;\n}\n"
SPIN = HEADER + ".visible .entry spin() {\nagain:\n    bra again;\n}\n"

# Every thread of a block writes its own number to one word of shared memory.
RACE = (
    HEADER
    + """
.visible .entry race() {
    .shared .align 4 .u32 word;
    .reg .u32 %t;
    mov.u32 %t, %tid.x;
    st.shared.u32 [word], %t;
    ld.shared.u32 %t, [word];
}
"""
)
