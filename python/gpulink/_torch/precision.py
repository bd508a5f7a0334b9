"""The types in which PyTorch computes on a GPU.

Its CUDA kernels work on f16 and bf16 in f32 and round once, where several CPU kernels round each step or each scalar.
And autocast for "cuda" never sees a CPU tensor, so its documented lists are applied here."""

from collections.abc import Callable
from typing import Any

import torch

from . import places

HALVES = torch.float16, torch.bfloat16

# Operators, without the underscore of their forms that work in place. Every backward operator is widened too.
WIDENED = frozenset(
    """add sub rsub mul div pow lerp addcmul addcdiv addr hardswish hardsigmoid softplus elu celu leaky_relu gelu silu
    mish glu logit xlogy logaddexp sigmoid rsqrt reciprocal mm bmm mv dot vdot addmm addbmm baddbmm addmv convolution
    sum nansum mean prod var std var_mean std_mean norm linalg_vector_norm cumsum cumprod logcumsumexp logsumexp trace
    _softmax _safe_softmax _log_softmax native_layer_norm native_group_norm _weight_norm_interface nll_loss_forward
    nll_loss2d_forward mse_loss smooth_l1_loss huber_loss binary_cross_entropy binary_cross_entropy_with_logits
    avg_pool2d avg_pool3d _adaptive_avg_pool2d _adaptive_avg_pool3d upsample_linear1d upsample_bilinear2d
    upsample_bicubic2d upsample_trilinear3d grid_sampler_2d grid_sampler_3d
    _scaled_dot_product_flash_attention_for_cpu""".split()  # noqa: SIM905
)

PRODUCTS = frozenset(["mm", "bmm", "addmm", "baddbmm"])

# After their first result, these give statistics that a GPU keeps in f32.
KEEPS_STATISTICS = frozenset(
    """native_layer_norm native_group_norm native_batch_norm_backward _weight_norm_interface
    _scaled_dot_product_flash_attention_for_cpu""".split()  # noqa: SIM905
)

AUTOCAST_TO_LOWER = frozenset(
    """__matmul__ __rmatmul__ addbmm addmm addmv addr baddbmm bmm chain_matmul linalg_multi_dot linalg_vecdot conv1d
    conv2d conv3d conv_transpose1d conv_transpose2d conv_transpose3d conv_tbc convolution einsum gru gru_cell linear
    linalg_matmul lstm lstm_cell matmul mm mv prelu rnn_relu rnn_relu_cell rnn_tanh rnn_tanh_cell
    scaled_dot_product_attention multi_head_attention_forward""".split()  # noqa: SIM905
)
AUTOCAST_TO_FLOAT = frozenset(
    """__pow__ __rdiv__ __rpow__ __rtruediv__ acos asin binary_cross_entropy_with_logits cosh cosine_embedding_loss
    cdist cosine_similarity cross_entropy cumprod cumsum dist erfinv exp expm1 group_norm hinge_embedding_loss
    huber_loss kl_div l1_loss layer_norm log log_softmax log10 log1p log2 logsumexp margin_ranking_loss mse_loss
    multilabel_margin_loss multi_margin_loss nll_loss norm normalize pdist poisson_nll_loss pow prod reciprocal rsqrt
    sinh smooth_l1_loss soft_margin_loss softmax softmin softplus sum renorm tan triplet_margin_loss""".split()  # noqa: SIM905
)
AUTOCAST_TO_WIDEST = frozenset(
    "addcdiv addcmul atan2 bilinear cross dot vdot grid_sample index_put scatter_add tensordot".split()  # noqa: SIM905
)


def convert(value: Any, function: Callable[[torch.Tensor], torch.Tensor]) -> Any:
    if isinstance(value, torch.Tensor):
        return function(value)
    if type(value) in (list, tuple):
        return type(value)(convert(item, function) for item in value)
    if type(value) is dict:
        return {key: convert(item, function) for key, item in value.items()}
    return value


def narrow_type(tensors: list[torch.Tensor]) -> torch.dtype | None:
    """The 16-bit type of an operator's result, if it has one. Tensors of no dimensions count only among themselves."""
    real = [tensor for tensor in tensors if tensor.is_floating_point() or tensor.is_complex()]
    types = {tensor.dtype for tensor in [tensor for tensor in real if tensor.dim()] or real}
    return types.pop() if len(types) == 1 and not types.isdisjoint(HALVES) else None


def run_widened(operator: Any, name: str, narrow: torch.dtype, arguments: Any, options: dict[str, Any]) -> Any:
    def widen(tensor: torch.Tensor) -> torch.Tensor:
        return tensor.float() if tensor.dtype == narrow else tensor

    def round_once(tensor: torch.Tensor) -> torch.Tensor:
        return tensor.to(narrow) if tensor.dtype == torch.float32 else tensor

    wide = [torch.float32 if argument is narrow else convert(argument, widen) for argument in arguments]
    result = operator(*wide, **convert(options, widen))
    if name.endswith("_"):
        return arguments[0].copy_(result) if arguments[0].dtype == narrow else result
    if name in KEEPS_STATISTICS:
        return convert(result[0], round_once), *result[1:]
    return convert(result, round_once)


def run_product_widened(operator: Any, arguments: Any, options: dict[str, Any]) -> torch.Tensor:
    """The forms of a matrix product that take `out`, or `out_dtype`, which the CPU lacks."""
    options = dict(options)
    out, result_type = options.pop("out", None), arguments[-1]
    if isinstance(result_type, torch.dtype):
        arguments = arguments[:-1]
    else:
        result_type = result_type.dtype
    result = operator.overloadpacket.default(*(tensor.float() for tensor in arguments), **options).to(result_type)
    return result if out is None else out.resize_(result.shape).copy_(result)


def autocast(
    function: Any, arguments: Any, options: dict[str, Any], is_on_device: Callable[[torch.Tensor], bool]
) -> tuple[Any, dict[str, Any]]:
    name = getattr(getattr(function, "overloadpacket", function), "__name__", "")

    def is_eligible(tensor: torch.Tensor) -> bool:
        return tensor.is_floating_point() and tensor.dtype != torch.float64 and is_on_device(tensor)

    if options.get("out") is not None or options.get("dtype") is not None:
        return arguments, options
    if name == "binary_cross_entropy":
        raise RuntimeError("binary_cross_entropy is unsafe to autocast; use binary_cross_entropy_with_logits")
    if name in AUTOCAST_TO_LOWER:
        wanted = torch.get_autocast_dtype("cuda")
    elif name in AUTOCAST_TO_FLOAT or (
        name in AUTOCAST_TO_WIDEST and any(tensor.dtype == torch.float32 for tensor in places.tensors_in(arguments))
    ):
        wanted = torch.float32
    else:
        return arguments, options
    arguments, options = convert((arguments, options), lambda each: each.to(wanted) if is_eligible(each) else each)
    return arguments, options
