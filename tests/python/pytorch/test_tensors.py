"""What a program sees of "cuda" tensors. tests/python/run runs these under the plugin."""

import copy
import gc
import io
import pickle
import threading
from multiprocessing.reduction import ForkingPickler

import numpy as np
import pytest
import torch
import torch.nn.functional as F  # noqa: N812
from torch.utils.checkpoint import checkpoint

CUDA = torch.device("cuda", 0)


@pytest.mark.parametrize(
    "make",
    [
        lambda: torch.ones(3, device="cuda"),
        lambda: torch.ones(3, device=0),
        lambda: torch.empty(0, device="cuda:0"),
        lambda: torch.tensor([1, 2], device=CUDA),
        lambda: torch.as_tensor(np.ones(3), device="cuda"),
        lambda: torch.ones(3).cuda(),
        lambda: torch.ones(3).to("cuda", torch.half),
        lambda: torch.ones(3).to(dtype=torch.half, device="cuda"),
        lambda: torch.ones(3).to(torch.ones(1).cuda()),
        lambda: torch.ones(3).type_as(torch.ones(1).cuda()),
        lambda: torch.ones(3).type(torch.cuda.HalfTensor),
        lambda: torch.zeros_like(torch.ones(3), device="cuda"),
        lambda: torch.ones(3).cuda().new_zeros(2),
        lambda: torch.ones(3).cuda().new_tensor([1]),
        lambda: torch.ones(3).cuda().float().double()[1:].sum(),
        lambda: torch.ones(3).cuda()[[0, 2]],
        lambda: torch.ones(3).cuda()[torch.tensor([1])] * torch.tensor(2.0),
        lambda: torch.ones(3).cuda().sort().indices,
        lambda: torch.ones(3).cuda().to_sparse().to_dense(),
        lambda: torch.where(torch.ones(3).cuda() > 0, 1.0, 0.0),
        lambda: torch.cat([torch.ones(3).cuda()] * 2),
        lambda: F.one_hot(torch.arange(3, device="cuda")),
        lambda: copy.deepcopy(torch.ones(3).cuda()),
        lambda: torch.vmap(torch.sin)(torch.ones(3, 2).cuda()),
        lambda: torch.from_dlpack(torch.ones(3).cuda()),
        lambda: torch.cuda.FloatTensor([1, 2]),
        lambda: torch.nn.Linear(2, 2).to(device="cuda").weight,
        lambda: torch.nn.LazyLinear(2).cuda()(torch.ones(2, 2).cuda()),
        lambda: pickle.loads(pickle.dumps(torch.ones(3).cuda())),
        lambda: torch.ones(3).to(torch.device(0)),
        lambda: torch.ops.aten.to(torch.ones(3), CUDA, torch.half),
        lambda: torch.from_dlpack(torch.to_dlpack(torch.ones(3).cuda())),
        lambda: torch.fft.irfft(torch.fft.rfft(torch.ones(4).cuda().half())),
        lambda: torch.nested.nested_tensor([torch.ones(3).cuda()])[0],
        lambda: torch.nested.nested_tensor([torch.ones(3).cuda()], layout=torch.jagged).sin().values(),
        lambda: torch.nn.LSTM(2, 2).cuda()(torch.ones(1, 2).cuda())[0],
        lambda: torch.nn.DataParallel(torch.nn.Linear(2, 2))(torch.ones(1, 2)),
        lambda: torch.inference_mode()(lambda: torch.nn.Linear(2, 2).cuda().weight.half())(),
    ],
)
def test_the_result_is_on_the_device(make):
    tensor = make()
    assert (tensor.device, tensor.is_cuda, tensor.is_cpu) == (CUDA, True, False)
    assert tensor.cpu().device.type == torch.zeros_like(tensor, device="cpu").device.type == "cpu"


@pytest.mark.skipif(not hasattr(torch.jit, "script"), reason="this PyTorch has no TorchScript")
def test_torchscript_keeps_the_place():
    assert torch.jit.script(torch.nn.Linear(2, 2).cuda())(torch.ones(2).cuda()).is_cuda


def test_moving_copies():
    values = np.zeros(3)
    there = torch.as_tensor(values, device="cuda")
    back = there.cpu()
    there += 1
    assert values.sum() == back.sum() == 0 and there.cuda() is there and back.cpu() is back
    assert not back.copy_(there).is_cuda and back.sum() == 3
    assert repr(there) == "tensor([1., 1., 1.], device='cuda:0', dtype=torch.float64)"


def test_what_a_gpu_refuses_is_refused():
    there, here = torch.ones(3, device="cuda"), torch.ones(3)
    for mixed in lambda: there + here, lambda: here.add_(there), lambda: torch.cat([there, here]), lambda: here @ there:
        with pytest.raises(RuntimeError, match="same device"):
            mixed()
    with pytest.raises(RuntimeError, match="indices should be"):
        here[there.long()]
    with pytest.raises(TypeError, match="Tensor.cpu"):
        there.numpy()
    with pytest.raises(RuntimeError, match="generator"):
        torch.rand(3, device="cuda", generator=torch.Generator())
    with pytest.raises(RuntimeError, match="assign a gradient"):
        there.grad = here
    with pytest.raises(torch.cuda.OutOfMemoryError):
        torch.empty(1 << 58, device="cuda")
    with pytest.raises(RuntimeError, match="invalid device ordinal"):
        torch.ones(1, device="cuda:7")


def test_gradients_are_where_their_tensors_are():
    seen = []

    class Double(torch.autograd.Function):
        @staticmethod
        def forward(context, x):
            return x * 2

        @staticmethod
        def backward(context, gradient):
            seen.append(gradient.device)
            return gradient * torch.full((3,), 2.0, device="cuda")

    here, there = torch.ones(3, requires_grad=True), torch.ones(3, device="cuda", requires_grad=True)
    Double.apply(here.cuda() * there)[1:].cpu().sum().backward()
    assert seen == [CUDA] and not here.grad.is_cuda and there.grad.is_cuda
    assert here.grad.tolist() == there.grad.tolist() == [0, 2, 2]
    (first,) = torch.autograd.grad((there**3).sum(), there, create_graph=True)
    assert first.is_cuda and torch.autograd.grad(first.sum(), there)[0].is_cuda


def test_gradients_that_pytorch_makes_up_are_on_the_device():
    class Both(torch.autograd.Function):
        @staticmethod
        def forward(context, x):
            return x + 1, x + 2

        @staticmethod
        def backward(context, ones, zeros):
            assert ones.is_cuda and zeros.is_cuda
            return ones + zeros

    x = torch.ones(2, device="cuda", requires_grad=True)
    Both.apply(x)[0].sum().backward()
    assert x.grad.tolist() == [1, 1]


@pytest.mark.parametrize("options", [{}, {"foreach": True}, {"fused": True}])
def test_a_module_trains_with_autocast(options):
    model = torch.nn.Sequential(torch.nn.Linear(4, 8), torch.nn.TransformerEncoderLayer(8, 2, 8, 0.0)).cuda()
    optimizer, scaler = torch.optim.AdamW(model.parameters(), 0.05, **options), torch.amp.GradScaler(init_scale=8)
    x, losses = torch.randn(5, 4, device="cuda"), []
    for _ in range(8):
        optimizer.zero_grad()
        with torch.autocast("cuda"):
            assert model[0](x).dtype == torch.half and model[0](x).softmax(0).dtype == torch.float
            assert (torch.ones(2, 2) @ torch.ones(2, 2)).dtype == torch.float
            losses.append(checkpoint(model, x, use_reentrant=False).square().mean())
        scaler.scale(losses[-1]).backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 100)
        scaler.step(optimizer)
        scaler.update()
    assert losses[-1] < losses[0] and all(each.is_cuda and each.grad.is_cuda for each in model.parameters())


def test_saving_keeps_the_place():
    file = io.BytesIO()
    torch.save([torch.ones(2).cuda(), torch.ones(2)], file)
    for where, expected in (None, [True, False]), ("cpu", [False] * 2), ("cuda", [True] * 2):
        assert [each.is_cuda for each in torch.load(io.BytesIO(file.getvalue()), map_location=where)] == expected


def test_a_storage_knows_its_place():
    storage = torch.ones(2).untyped_storage().cuda()
    assert storage.device == storage.clone().device == torch.UntypedStorage(4, device="cuda").device == CUDA
    assert not storage.cpu().is_cuda and torch.empty(0, device="cuda").set_(storage).tolist() == [1, 1]


def test_a_tensor_that_is_sent_to_a_process_is_shared():
    sent = torch.zeros(2, device="cuda")
    received = pickle.loads(ForkingPickler.dumps(sent))
    received += 1
    assert received.is_cuda and sent.tolist() == [1, 1]


@pytest.mark.filterwarnings("ignore:.*fork")
@pytest.mark.parametrize("workers", [0, 1])
def test_a_loader_pins_its_batches(workers):
    (batch,) = torch.utils.data.DataLoader(torch.arange(4), 4, pin_memory=True, num_workers=workers)
    assert batch.is_pinned() and not batch.is_cuda and batch.cuda(non_blocking=True).sum() == 6


class Boxed(torch.Tensor):
    """Wraps a tensor, as libraries of quantised or distributed tensors do."""

    def __new__(cls, inner):
        box = torch.Tensor._make_wrapper_subclass(cls, inner.shape, dtype=inner.dtype, device=inner.device)
        box.inner = inner
        return box

    @classmethod
    def __torch_dispatch__(cls, operator, types, arguments, options):
        return Boxed(operator(*(getattr(each, "inner", each) for each in arguments), **options))


def test_a_subclass_is_where_its_contents_are():
    there = Boxed(torch.ones(2)).cuda().requires_grad_()
    there.sin().sum().backward()
    for box in there, there.half(), there.grad:
        assert box.is_cuda and box.inner.is_cuda and not box.cpu().is_cuda and not box.cpu().inner.is_cuda


@pytest.mark.parametrize("use_reentrant", [False, True])
def test_a_checkpoint_draws_the_same_numbers_again(use_reentrant):
    x = torch.ones(64, device="cuda", requires_grad=True)
    result = checkpoint(F.dropout, x, use_reentrant=use_reentrant)
    result.sum().backward()
    assert x.grad.equal(result)


def test_a_generators_state_is_a_seed_and_an_offset():
    generator = torch.Generator("cuda").manual_seed(5)
    assert generator.get_state().view(torch.int64).tolist() == [5, 0]
    first, second = (torch.rand(4, device="cuda", generator=generator) for _ in range(2))
    assert not first.equal(second) and generator.get_offset() == 8
    assert torch.rand(4, device="cuda", generator=copy.deepcopy(generator).set_offset(4)).equal(second)


def test_waits_can_be_made_errors():
    x = torch.ones(1, device="cuda")
    torch.cuda.set_sync_debug_mode("error")
    try:
        x += 1
        with pytest.raises(RuntimeError, match="synchronizing"):
            x.item()
    finally:
        torch.cuda.set_sync_debug_mode("default")


def test_a_default_device_and_threads():
    with torch.device("cuda"):
        assert torch.nn.Linear(2, 2).weight.is_cuda and not torch.ones(1, device="cpu").is_cuda
        assert torch.get_default_device() == CUDA
    found = []
    thread = threading.Thread(target=lambda: found.append(torch.ones(1, device="cuda").device))
    thread.start()
    thread.join()
    assert found == [CUDA] and not torch.ones(1).is_cuda


def test_the_device_has_random_numbers_of_its_own():
    torch.manual_seed(1)
    expected = torch.rand(3), torch.rand(3, device="cuda")
    torch.manual_seed(1)
    assert torch.rand(3, device="cuda").equal(expected[1]) and torch.rand(3).equal(expected[0])
    generators = [torch.Generator(device="cuda").manual_seed(2) for _ in range(2)]
    assert torch.equal(*(torch.randn(3, device="cuda", generator=each) for each in generators))
    assert isinstance(generators[0], torch.Generator) and isinstance(torch.default_generator, torch.Generator)
    assert generators[0].device.type == "cuda"


@pytest.mark.parametrize("dtype", [torch.half, torch.bfloat16])
def test_halves_are_rounded_once(dtype):
    def gradients(x, weight):
        x, weight = x.clone().requires_grad_(), weight.clone().requires_grad_()
        return torch.autograd.grad(F.layer_norm(x, [64], weight), [x, weight], torch.ones_like(x))

    x, weight = torch.randn(2048, 64, device="cuda", dtype=dtype), torch.rand(64, device="cuda", dtype=dtype)
    for narrow, wide in zip(gradients(x, weight), gradients(x.float(), weight.float()), strict=True):
        torch.testing.assert_close(narrow, wide.to(dtype), atol=1e-3, rtol=torch.finfo(dtype).eps)
    wide = torch.ones(64, 64, device="cuda")
    torch.addmm(wide, x.T, x, out_dtype=torch.float, out=wide)
    torch.testing.assert_close(wide, x.T.float() @ x.float() + 1, atol=1e-2, rtol=1e-4)
    assert (x + 0.1).equal((x.float() + 0.1).to(dtype))


def test_flash_attention_is_plain_attention():
    def gradients(output):
        return output, *torch.autograd.grad(output.square().sum(), [query, key, value])

    def plain(queries, keys, left):
        mask = torch.ones(len(query[queries]), len(key[keys]), dtype=torch.bool, device="cuda")
        ahead = mask.shape[1] - mask.shape[0]
        heads = (each.transpose(0, 1) for each in (query[queries], key[keys], value[keys]))
        return F.scaled_dot_product_attention(*heads, mask.tril(ahead).triu(ahead - left), enable_gqa=True).transpose(
            0, 1
        )

    query, key, value = (torch.randn(*each, 8, device="cuda", requires_grad=True) for each in [(5, 4), (9, 2), (9, 2)])
    starts = (torch.tensor(each, dtype=torch.int, device="cuda") for each in ([0, 2, 5], [0, 3, 9]))
    packed = torch.ops.aten._flash_attention_forward(
        query, key, value, *starts, 3, 6, 0, True, False, window_size_left=2
    )
    expected = torch.cat([plain(slice(2), slice(3), 2), plain(slice(2, 5), slice(3, 9), 2)])
    torch.testing.assert_close(gradients(packed[0]), gradients(expected))
    heads = (each.transpose(0, 1)[None] for each in (query, key, value))
    batched = torch.ops.aten._scaled_dot_product_flash_attention(*heads, 0, True)
    torch.testing.assert_close(gradients(batched[0][0].transpose(0, 1)), gradients(plain(slice(5), slice(9), 9)))


def test_streams_events_and_queries():
    stream, (start, end) = torch.cuda.Stream(), (torch.cuda.Event(enable_timing=True) for _ in range(2))
    gc.collect()
    before = torch.cuda.memory_allocated()
    with torch.cuda.stream(stream), torch.cuda.device(0):
        start.record()
        tensor = torch.ones(1024).pin_memory().to("cuda", non_blocking=True)
        end.record()
        assert torch.cuda.current_stream() == stream != torch.cuda.default_stream()
    torch.cuda.current_stream().wait_stream(stream)
    torch.cuda.synchronize()
    assert start.elapsed_time(end) > 0 and torch.cuda.memory_allocated() - before == tensor.nbytes
    assert torch.cuda.get_device_properties(tensor.device).major == torch.cuda.get_device_capability()[0] >= 8
    assert (
        torch.cuda.memory_stats()["allocation.small_pool.current"] > 0
        and "Allocs" in torch.cuda.memory_summary().title()
    )
    assert isinstance(stream, torch.Stream) and torch.Stream("cuda").record_event(torch.Event()).query()


def test_a_custom_operator_runs_its_cuda_kernel():
    @torch.library.custom_op("gpulink_tests::shift", mutates_args=(), device_types="cuda")
    def shift(x: torch.Tensor) -> torch.Tensor:
        assert x.is_cuda
        return x + torch.ones(3, device=x.device)

    result = shift(torch.ones(3, device="cuda")) * 2
    assert result.is_cuda and result.tolist() == [4] * 3


def test_a_custom_operator_follows_its_rule_for_autocast():
    @torch.library.custom_op("gpulink_tests::same", mutates_args=())
    def same(x: torch.Tensor) -> torch.Tensor:
        return x.clone()

    same.register_autocast("cuda", torch.bfloat16)
    x = torch.ones(2, 2, device="cuda")
    with torch.autocast("cuda"):
        assert same(x).dtype == torch.bfloat16 and same(x.cpu()).dtype == torch.float
        assert torch.ops.aten.mm.default(x, x).dtype == torch.half
    assert same(x).dtype == torch.float
