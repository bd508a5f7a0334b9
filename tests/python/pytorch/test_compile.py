"""torch.compile and PyTorch's other tracers."""

import pytest
import torch
import torch.nn.functional as F  # noqa: N812
from test_kernels import increment
from torch._inductor.utils import run_and_get_code

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning")


def assert_same_when_compiled(function, x, **options):
    results = [each(x) for each in (torch.compile(function, **{"fullgraph": True, **options}), function)]
    torch.testing.assert_close(*results)
    assert results[0].is_cuda
    if x.requires_grad:
        torch.testing.assert_close(*(torch.autograd.grad(each.float().square().sum(), x) for each in results))


def test_inductors_kernels_are_tritons():
    x = torch.randn(8, 8, device="cuda")
    result, (code,) = run_and_get_code(torch.compile(lambda x: (x.sin() * 2).sum(1)), x)
    assert "@triton.jit" in code and "type='cuda'" in code
    torch.testing.assert_close(result, (x.sin() * 2).sum(1))


def test_each_place_gets_its_own_graph():
    seen = []

    def backend(graph, inputs):
        seen.append(inputs[0].device.type)
        return graph

    step = torch.compile(lambda x: x + 1 if x.is_cuda else x - 1, backend=backend, fullgraph=True)
    for _ in range(2):
        assert [step(torch.ones(1, device=place)).item() for place in ("cuda", "cpu")] == [2, 0]
    assert seen == ["cuda", "cpu"]
    torch.compiler.reset()
    assert step(torch.ones(1, device="cuda")) == 2 and len(seen) == 3


def test_a_model_has_its_gradients():
    model, labels = torch.nn.Linear(8, 3).cuda(), torch.tensor([0, 2], device="cuda")
    x = torch.randn(2, 8, device="cuda", requires_grad=True)
    assert_same_when_compiled(lambda x: F.cross_entropy(model(x).relu(), labels), x, mode="reduce-overhead")


def indexed(x):
    y = x.clone()
    y[0], y[[1, 2], 0] = 1.5, 2
    return y[[0, 3]].contiguous() + x.new_tensor([3]) + torch.tensor([1], device="cuda") + x.cpu().cuda()[0]


def with_autocast(x):
    with torch.autocast("cuda", torch.bfloat16):
        return x @ x


def with_queries(x):
    return x * torch.cuda.get_device_properties(x.device).warp_size + torch.ones(4, device=x.device)


def with_a_stream(x):
    with torch.cuda.stream(torch.cuda.default_stream()):
        return x.cos()


@pytest.mark.parametrize("function", [indexed, with_autocast, with_queries, with_a_stream, torch.vmap(torch.sin)])
def test_tracing_keeps_the_meaning(function):
    x = torch.randn(4, 4, device="cuda", requires_grad=True)
    assert_same_when_compiled(function, x, backend="aot_eager", fullgraph=function is not with_a_stream)


def test_an_operator_made_of_a_kernel_passes_opcheck():
    @torch.library.triton_op("gpulink_tests::next", mutates_args=())
    def following(x: torch.Tensor) -> torch.Tensor:
        result = x.clone()
        torch.library.wrap_triton(increment)[(1,)](result, x.numel(), 32)
        return result

    following.register_autograd(lambda context, gradient: gradient)
    x = torch.randn(8, device="cuda", requires_grad=True)
    assert set(torch.library.opcheck(following, (x,)).values()) == {"SUCCESS"}
    assert_same_when_compiled(following, x)


def test_an_exported_module_runs():
    model, x = torch.nn.Linear(4, 4).cuda(), torch.randn(2, 4, device="cuda")
    torch.testing.assert_close(torch.export.export(model, (x,)).module()(x), model(x))
