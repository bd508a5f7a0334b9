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


@pytest.mark.parametrize("path", ["simd", "threads"])
@pytest.mark.parametrize("fence", ["fence.sc.gpu", "fence.sc.sys", "membar.gl"])
def test_a_fence_keeps_a_load_behind_a_store_between_cores(gpulink, path, fence):
    body = f"st.volatile.u32 [%rd], 1; {fence}; ld.volatile.u32 %r, [%rd+4]; st.u32 [%rd+8], %r;"
    module, settings = MODULE.format(functions="", body=body), {"GPULINK_CPU_PATH": path}
    listing = gpulink("link", "-", "-t", "cpu", "--emit", "asm", "-o", "-", input=module, env=settings).stdout
    assert re.search(r"\b(mfence|lock)\b", listing)
