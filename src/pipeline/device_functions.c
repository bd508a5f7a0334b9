/* The functions of the device runtime that run wholly in the kernel. */
#include "pipeline/device_runtime.h"

/* numba-cuda's grid.sync() goes this way; the one of CUDA C++ is inline. The handle is the address of the launch's
 * workspace, which only a cooperative launch has. The barrier shares its second word with that of CUDA C++: the blocks'
 * additions come to 2^31, so the top bit turns when all have arrived. */
static const char grid_barrier_ptx[] = DEVICE_RUNTIME_HEADER
    ".weak .func (.param .b64 handle) cudaCGGetIntrinsicHandle(.param .b32 scope) {\n"
    "    .reg .b32 %high, %low;\n"
    "    .reg .b64 %workspace;\n"
    "    mov.b32 %high, %envreg1;\n"
    "    mov.b32 %low, %envreg2;\n"
    "    mov.b64 %workspace, {%low, %high};\n"
    "    st.param.b64 [handle], %workspace;\n"
    "    ret;\n"
    "}\n"
    ".weak .func (.param .b32 error) cudaCGSynchronize(.param .b64 handle, .param .b32 flags) {\n"
    "    .reg .pred %p;\n"
    "    .reg .b32 %x, %y, %z, %share, %before, %now;\n"
    "    .reg .b64 %workspace;\n"
    "    ld.param.b64 %workspace, [handle];\n"
    "    setp.eq.u64 %p, %workspace, 0;\n"
    "    @%p trap; // a grid barrier needs a cooperative launch\n"
    "    bar.sync 0;\n"
    "    mov.u32 %x, %tid.x; mov.u32 %y, %tid.y; mov.u32 %z, %tid.z;\n"
    "    or.b32 %x, %x, %y; or.b32 %x, %x, %z;\n"
    "    setp.ne.u32 %p, %x, 0;\n"
    "    @%p bra done;\n"
    "    mov.u32 %x, %nctaid.x; mov.u32 %y, %nctaid.y; mov.u32 %z, %nctaid.z;\n"
    "    mul.lo.u32 %x, %x, %y; mul.lo.u32 %x, %x, %z;\n"
    "    sub.u32 %share, 0x80000001, %x;\n"
    "    mov.u32 %x, %ctaid.x; mov.u32 %y, %ctaid.y; mov.u32 %z, %ctaid.z;\n"
    "    or.b32 %x, %x, %y; or.b32 %x, %x, %z;\n"
    "    setp.eq.u32 %p, %x, 0;\n"
    "    selp.u32 %share, %share, 1, %p;\n"
    "    membar.gl;\n"
    "    atom.add.u32 %before, [%workspace + 4], %share;\n"
    "wait:\n"
    "    ld.volatile.u32 %now, [%workspace + 4];\n"
    "    xor.b32 %now, %now, %before;\n"
    "    setp.ge.s32 %p, %now, 0;\n"
    "    @%p bra wait;\n"
    "    membar.gl;\n"
    "done:\n"
    "    bar.sync 0;\n"
    "    st.param.b32 [error], 0;\n"
    "    ret;\n"
    "}\n"
    ".weak .func (.param .b32 error) cudaCGSynchronizeGrid(.param .b64 handle, .param .b32 flags) {\n"
    "    .reg .b64 %workspace;\n"
    "    .param .b64 passed;\n"
    "    .param .b32 no_flags, returned;\n"
    "    ld.param.b64 %workspace, [handle];\n"
    "    st.param.b64 [passed], %workspace;\n"
    "    st.param.b32 [no_flags], 0;\n"
    "    call (returned), cudaCGSynchronize, (passed, no_flags);\n"
    "    st.param.b32 [error], 0;\n"
    "    ret;\n"
    "}\n";

/* The handle that gpulink's cuGraphConditionalHandleCreate gives is the address of the value. */
static const char conditional_ptx[] =
    DEVICE_RUNTIME_HEADER ".weak .func cudaGraphSetConditional(.param .b64 handle, .param .b32 value) {\n"
                          "    .reg .b64 %address;\n"
                          "    .reg .b32 %value;\n"
                          "    ld.param.b64 %address, [handle];\n"
                          "    ld.param.b32 %value, [value];\n"
                          "    atom.exch.b32 %value, [%address], %value; // many threads may set it\n"
                          "    ret;\n"
                          "}\n";

/* 2 is cudaErrorMemoryAllocation. */
#define HEAP_PTX(prefix)                                                                                               \
    ".weak .func (.param .b32 error) " prefix "Malloc(.param .b64 place, .param .b64 size) {\n"                        \
    "    .reg .pred %failed;\n"                                                                                        \
    "    .reg .b32 %error;\n"                                                                                          \
    "    .reg .b64 %place, %size, %address;\n"                                                                         \
    "    .param .b64 passed, returned;\n"                                                                              \
    "    ld.param.b64 %place, [place];\n"                                                                              \
    "    ld.param.b64 %size, [size];\n"                                                                                \
    "    st.param.b64 [passed], %size;\n"                                                                              \
    "    call (returned), malloc, (passed);\n"                                                                         \
    "    ld.param.b64 %address, [returned];\n"                                                                         \
    "    st.b64 [%place], %address;\n"                                                                                 \
    "    setp.ne.u64 %failed, %size, 0;\n"                                                                             \
    "    setp.eq.and.u64 %failed, %address, 0, %failed;\n"                                                             \
    "    selp.b32 %error, 2, 0, %failed;\n"                                                                            \
    "    st.param.b32 [error], %error;\n"                                                                              \
    "    ret;\n"                                                                                                       \
    "}\n"                                                                                                              \
    ".weak .func (.param .b32 error) " prefix "Free(.param .b64 address) {\n"                                          \
    "    .reg .b64 %address;\n"                                                                                        \
    "    .param .b64 passed;\n"                                                                                        \
    "    ld.param.b64 %address, [address];\n"                                                                          \
    "    st.param.b64 [passed], %address;\n"                                                                           \
    "    call free, (passed);\n"                                                                                       \
    "    st.param.b32 [error], 0;\n"                                                                                   \
    "    ret;\n"                                                                                                       \
    "}\n"

static const char heap_ptx[] =
    DEVICE_RUNTIME_HEADER ".extern .func (.param .b64 address) malloc(.param .b64 size);\n"
                          ".extern .func free(.param .b64 address);\n" HEAP_PTX("cuda") HEAP_PTX("__cudaCDP2");

const DeviceFunctions device_functions[DEVICE_FUNCTION_MODULES] = {
    {{"CGGetIntrinsicHandle", "CGSynchronize", "CGSynchronizeGrid"}, grid_barrier_ptx},
    {{"GraphSetConditional"}, conditional_ptx, .serves_nvidia = true},
    {{"Malloc", "Free"}, heap_ptx},
};
