"""What the lowering must do that no result of a kernel shows reliably, and what it must refuse."""

import re

import pytest

MODULE = """.version 8.3
.target sm_80
.address_size 64
{functions}
.visible .entry k(.param .u64 out)
{{
    .reg .b32 %r;
    .reg .b64 %rd;
    ld.param.u64 %rd, [out];
    {body}
}}
"""


@pytest.mark.parametrize("fence", ["fence.sc.gpu", "fence.sc.sys", "membar.gl"])
def test_a_fence_keeps_a_load_behind_a_store_between_cores(gpulink, fence):
    body = f"st.volatile.u32 [%rd], 1; {fence}; ld.volatile.u32 %r, [%rd+4]; st.u32 [%rd+8], %r;"
    module, settings = MODULE.format(functions="", body=body), {"GPULINK_CPU_PATH": "simd"}
    listing = gpulink("link", "-", "-t", "cpu", "--emit", "asm", "-o", "-", input=module, env=settings).stdout
    assert re.search(r"\b(mfence|lock)\b", listing)


@pytest.mark.parametrize("target", ["cpu", "gfx1100"])
@pytest.mark.parametrize(
    ("functions", "body", "complaint"),
    [
        ("", "ld.global.u32 %r, [%r];", "needs a register of 64 bits"),
        ("", "atom.add.u32 %r, [%r+4], 1;", "needs a register of 64 bits"),
        (".func f() {}", "mov.u32 %r, f; any: .callprototype _ (); call %r, (), any;", "needs a register of 64 bits"),
        ("", "cvta.shared.u32 %r, %r;", "cannot run on"),
        ("", "st.local.u32 [16], 1;", "no fixed addresses"),
        ("", "alloca.u64 %rd, 16, 24;", "a power of two"),
        (".func f(.reg .b64 at) { ld.param.u64 at, [at]; }", "mov.u64 %rd, out; call f, (%rd);", "only a kernel"),
        (".func f(.reg .b64 at) { cvta.to.param.u64 at, at; }", "call f, (%rd);", "only a kernel"),
    ],
)
def test_an_address_that_would_go_astray_is_refused(gpulink, target, functions, body, complaint):
    module = MODULE.format(functions=functions, body=body)
    assert complaint in gpulink("link", "-", "-t", target, "-o", "out", input=module, status=1).stderr
