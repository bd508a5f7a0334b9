"""Launches from kernels that are written in PTX, without NVIDIA's device runtime among the inputs."""

import pytest
from cuda_api import *

on_cpu = pytest.mark.skipif(TESTED != "cpu", reason="this is gpulink's own device runtime")

# chain(out, left) adds 1 to *out and, while any are left, tail-launches itself. It uses the calls of the PTX manual.
CHAIN = (
    HEADER
    + """.extern .func (.param .b64 buffer) cudaGetParameterBuffer(.param .b64 alignment, .param .b64 size);
.extern .func (.param .b32 error) cudaLaunchDevice(.param .b64 kernel, .param .b64 buffer,
    .param .align 4 .b8 grid[12], .param .align 4 .b8 block[12], .param .b32 shared, .param .b64 stream);
.visible .entry plain(.param .u64 out) { .reg .u64 a; ld.param.u64 a, [out]; st.u32 [a], 7; }
.visible .entry chain(.param .u64 out, .param .u32 left) {
    .reg .pred p;
    .reg .u32 n;
    .reg .u64 a, k, b;
    .param .b64 alignment, size, returned, kernel, buffer, stream;
    .param .align 4 .b8 grid[12];
    .param .align 4 .b8 block[12];
    .param .b32 shared, error;
    ld.param.u64 a, [out];
    ld.param.u32 n, [left];
    red.add.u32 [a], 1;
    setp.eq.u32 p, n, 0;
    @p ret;
    st.param.b64 [alignment], 8;
    st.param.b64 [size], 12;
    call (returned), cudaGetParameterBuffer, (alignment, size);
    ld.param.b64 b, [returned];
    sub.u32 n, n, 1;
    st.u64 [b], a;
    st.u32 [b+8], n;
    mov.u64 k, chain;
    st.param.b64 [kernel], k;
    st.param.b64 [buffer], b;
    st.param.b32 [grid], 1; st.param.b32 [grid+4], 1; st.param.b32 [grid+8], 1;
    st.param.b32 [block], 1; st.param.b32 [block+4], 1; st.param.b32 [block+8], 1;
    st.param.b32 [shared], 0;
    st.param.b64 [stream], 3;
    call (error), cudaLaunchDevice, (kernel, buffer, grid, block, shared, stream);
}
"""
)


@on_cpu
@pytest.mark.parametrize("path", ["threads", "simd"])
def test_a_long_chain_of_tail_launches_from_many_threads(cuda, monkeypatch, path):
    monkeypatch.setenv("GPULINK_CPU_PATH", path)
    out = cuda.words(0)
    cuda.launch(cuda.function(CHAIN, "chain"), out, 500, grid=(2, 1, 1), block=(40, 1, 1))
    assert cuda.read(out) == [80 * 501]


@on_cpu
def test_an_image_that_was_linked_whole_launches_too(cuda, gpulink, tmp_path):
    (tmp_path / "chain.ptx").write_text(CHAIN)
    gpulink("link", "chain.ptx", "-t", "cpu", "-o", "chain.so")
    out = cuda.words(0)
    cuda.launch(cuda.function((tmp_path / "chain.so").read_bytes(), "chain"), out, 3)
    assert cuda.read(out) == [4]


@on_cpu
def test_a_childs_fault_is_the_contexts(cuda):
    cuda.launch(cuda.function(CHAIN.replace("@p ret;", "@p trap;"), "chain"), cuda.words(0), 2)
    assert cuda.result("cuCtxSynchronize") == 719


# Each grid launches the next into its own stream, and polls until all those after it have counted themselves.
POLLING = CHAIN.replace("[stream], 3;", "[stream], 0;").replace(
    "shared, stream);\n}",
    """shared, stream);
    .reg .u32 seen, wanted;
    ld.u32 wanted, [a+4];
WAIT:
    ld.volatile.u32 seen, [a];
    setp.ne.u32 p, seen, wanted;
    @p bra WAIT;
    red.add.u32 [a+8], 1;
}""",
)


@on_cpu
@pytest.mark.parametrize("path", ["threads", "simd"])
def test_a_parent_may_poll_for_its_descendants(cuda, monkeypatch, path):
    monkeypatch.setenv("GPULINK_CPU_PATH", path)
    out = cuda.words(0, 4, 0)
    cuda.launch(cuda.function(POLLING, "chain"), out, 3)
    assert cuda.read(out, 3) == [4, 4, 3]


@on_cpu
def test_a_childs_fault_ends_the_parent_that_polls_for_it(cuda):
    cuda.launch(cuda.function(POLLING.replace("@p ret;", "@p trap;"), "chain"), cuda.words(0, 9, 0), 2)
    assert cuda.result("cuCtxSynchronize") == 719


def test_on_amd_only_the_kernel_that_launches_is_refused(gpulink, amd_interpreter, tmp_path):
    (tmp_path / "chain.ptx").write_text(CHAIN)
    refused = gpulink("link", "chain.ptx", "-t", "gfx1100", "-o", "out", status=1).stderr
    assert "chain.ptx:23:5: error: a kernel cannot call 'cudaGetParameterBuffer' on an AMD GPU" in refused
    assert "7" in gpulink("run", "chain.ptx", "-k", "plain", "-d", "hip", "u32[1]", env=amd_interpreter()).stdout


def test_a_graph_launch_in_a_kernel_is_refused_by_name(gpulink, tmp_path):
    (tmp_path / "a.ptx").write_text(
        HEADER
        + """.extern .func (.param .b32 error) cudaGraphLaunch(.param .b64 graph, .param .b64 stream);
        .entry k() { .reg .b32 r; call (r), cudaGraphLaunch, (1, 2); }"""
    )
    refused = gpulink("link", "a.ptx", "-t", "cpu", "-o", "out", status=1).stderr
    assert "a kernel cannot call 'cudaGraphLaunch' on the CPU" in refused
