"""CUDA graphs of PyTorch's operators and Triton's kernels."""

import copy
import gc

import pytest
import torch
import torch.nn.functional as F  # noqa: N812
import triton
from test_kernels import increment


def captured(function):
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        assert torch.cuda.is_current_stream_capturing()
        result = function()
    assert not torch.cuda.is_current_stream_capturing()
    return graph, result


def test_only_a_replay_does_the_work():
    values, total = torch.zeros(4, device="cuda"), torch.zeros((), device="cuda")

    def work():
        increment[(1,)](values, 4, 32)
        doubled = values * 2
        increment[(1,)](doubled[2:], 2, 32)
        total.add_(doubled.sum())
        return doubled.half().flip(0)

    graph, result = captured(work)
    gc.collect()
    assert values.sum() == total == 0
    graph.replay()
    assert result.tolist() == [3, 3, 2, 2] and total == 10 and result.is_cuda
    values.fill_(10)
    graph.replay()
    assert result.tolist() == [23, 23, 22, 22] and total == 100


def test_indices_need_be_right_only_in_a_replay():
    values, indices = torch.arange(3, device="cuda") * 10, torch.tensor([-1, 7], device="cuda")

    def work():
        indices.clamp_(max=1)
        increment[(1,)](indices, 2, 32)
        indices[:1].add_(1)
        return values.gather(0, indices - 1)

    graph, result = captured(work)
    assert indices.tolist() == [-1, 7]
    graph.replay()
    assert result.tolist() == [0, 10]


def test_streams_fork_and_join():
    values, side = torch.zeros(4, device="cuda"), torch.cuda.Stream()

    def work():
        values.add_(1)
        side.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(side):
            increment[(1,)](values, 4, 32)
            values.mul_(3)
            increment[(1,)](values, 2, 32)
        torch.cuda.current_stream().wait_event(side.record_event())
        increment[(1,)](values, 1, 32)

    graph, _ = captured(work)
    assert values.sum() == 0
    graph.replay()
    assert values.tolist() == [8, 7, 6, 6]


def test_pinned_memory_is_copied_at_each_replay():
    source, target, there = torch.zeros(2).pin_memory(), torch.zeros(2).pin_memory(), torch.zeros(2, device="cuda")
    graph, _ = captured(lambda: target.copy_(there.copy_(source, non_blocking=True) + 1, non_blocking=True))
    source.fill_(4)
    graph.replay()
    assert target.tolist() == [5, 5]


def test_each_replay_draws_the_next_random_numbers():
    torch.manual_seed(1)
    expected = [torch.rand(3, device="cuda") for _ in range(2)]
    torch.manual_seed(1)
    graph, result = captured(lambda: torch.rand(3, device="cuda"))
    for each in expected:
        graph.replay()
        assert result.equal(each)


@pytest.mark.parametrize(
    "wait", [torch.Tensor.item, torch.Tensor.cpu, torch.Tensor.tolist, torch.nonzero, lambda x: x[x > 0], bool]
)
def test_the_host_may_not_wait_in_a_capture(wait):
    values, graph = torch.ones(1, device="cuda"), torch.cuda.CUDAGraph()
    refused = pytest.raises(RuntimeError, match="not permitted when stream is capturing")
    with pytest.raises(RuntimeError, match="previous error during capture"), torch.cuda.graph(graph), refused:
        wait(values)
    with pytest.raises(RuntimeError, match="successful capture"):
        graph.replay()
    assert values.item() == 1


def test_the_device_may_not_be_waited_for_in_a_capture():
    with pytest.raises(RuntimeError, match="capture"):
        captured(torch.cuda.synchronize)
    torch.cuda.synchronize()


def test_a_whole_step_of_training_is_replayed():
    def trainer(model):
        optimizer = torch.optim.Adam(model.parameters(), 0.1, capturable=True)

        def step():
            optimizer.zero_grad()
            F.mse_loss(model(x), F.one_hot(labels, 3).float()).backward()
            optimizer.step()

        step()
        return step

    x, labels = torch.randn(8, 4, device="cuda"), torch.arange(8, device="cuda") % 3
    eager = torch.nn.Sequential(torch.nn.Linear(4, 3), torch.nn.BatchNorm1d(3)).cuda()
    graphed = copy.deepcopy(eager)
    step, (graph, _) = trainer(eager), captured(trainer(graphed))
    for _ in range(3):
        x.normal_()
        step()
        graph.replay()
    torch.testing.assert_close(graphed.state_dict(), eager.state_dict(), rtol=0, atol=0)


def test_a_graphed_module_has_gradients():
    eager, x = torch.nn.Linear(4, 3).cuda(), torch.randn(2, 4, device="cuda")
    graphed = torch.cuda.make_graphed_callables(copy.deepcopy(eager), (torch.zeros_like(x),))
    for model in eager, graphed:
        model(x).square().sum().backward()
    assert graphed.weight.grad.equal(eager.weight.grad)


def test_triton_times_a_function_for_a_graph():
    values = torch.zeros(4, device="cuda")
    assert triton.testing.do_bench_cudagraph(lambda: increment[(1,)](values, 4, 32)) > 0


@torch.inference_mode()
def test_conversions_are_captured_in_inference_mode():
    x = torch.zeros(2, 2, device="cuda")
    graph, result = captured(lambda: F.linear(x, x).half().T.contiguous())
    x.fill_(2)
    graph.replay()
    assert result.tolist() == [[8, 8]] * 2
