"""PyTorch's operators for FlashAttention, which have no CPU kernels. Libraries call them directly for their reference
results, as does torch.nn.attention.varlen. Here they are the plain formulas in f32, for one sequence at a time."""

import dataclasses
import math
from collections.abc import Callable, Iterator
from itertools import pairwise
from typing import Any

import torch
from torch import Tensor


@dataclasses.dataclass
class Problem:
    """A tensor's dimensions are batch, position, head and feature. With `query_starts` there is no batch: the
    sequences lie one after another."""

    query: Tensor
    key: Tensor
    query_starts: Tensor | None
    key_starts: Tensor | None
    dropout: float
    is_causal: bool
    scale: float | None = None
    window_size_left: int | None = None
    window_size_right: int | None = None
    seqused_k: Tensor | None = None
    alibi_slopes: Tensor | None = None
    num_splits: int | None = None  # only divides the work

    def __post_init__(self) -> None:
        if self.dropout:
            raise NotImplementedError("FlashAttention's dropout depends on how its kernel draws random numbers")
        self.factor = self.query.shape[-1] ** -0.5 if self.scale is None else self.scale
        self.group = self.query.shape[-2] // self.key.shape[-2]  # the heads of the query that share one of the key

    def sequences(self) -> Iterator[tuple[int, Any, Any]]:
        """The number of each, and the indices of its queries and of its keys."""
        if self.query_starts is None or self.key_starts is None:
            yield from ((number, number, number) for number in range(len(self.query)))
            return
        spans = zip(pairwise(self.query_starts.tolist()), pairwise(self.key_starts.tolist()), strict=True)
        for number, (queries, (first_key, end)) in enumerate(spans):
            end = end if self.seqused_k is None else first_key + int(self.seqused_k[number])
            yield number, slice(*queries), slice(first_key, end)

    def shared(self, keys_or_values: Tensor) -> Tensor:
        return by_head(keys_or_values).repeat_interleave(self.group, 0)

    def scores(self, number: int, queries: Any, keys: Any) -> Tensor:
        """The masks are aligned so that the last query stands at the last key."""
        scores = by_head(self.query[queries]) @ self.shared(self.key[keys]).mT * self.factor
        rows, columns = scores.shape[1:]
        ahead = torch.arange(columns) - torch.arange(columns - rows, columns)[:, None]
        if self.alibi_slopes is not None:
            slopes = self.alibi_slopes[number] if self.alibi_slopes.dim() == 2 else self.alibi_slopes
            scores -= slopes[:, None, None] * ahead.abs()
        right = 0 if self.is_causal else self.window_size_right
        for distance, limit in (ahead, right), (-ahead, self.window_size_left):
            if limit is not None and limit >= 0:
                scores.masked_fill_(distance > limit, -math.inf)
        return scores

    def of_sequence(self, sums: Tensor, queries: Any) -> Tensor:
        return sums[queries] if self.query_starts is None else sums[:, queries]


def by_head(sequence: Tensor) -> Tensor:
    return sequence.float().transpose(0, 1)


def forward(query: Tensor, key: Tensor, value: Tensor, *arguments: Any, **options: Any) -> tuple[Tensor, ...]:
    query_starts, key_starts, _, _, dropout, is_causal, wants_debug_mask = arguments
    if wants_debug_mask or options.pop("block_table", None) is not None:
        raise NotImplementedError("FlashAttention's debug mask and its paged keys are not offered")
    problem = Problem(query, key, query_starts, key_starts, dropout, is_causal, **options)
    output = torch.zeros_like(query)
    sums = torch.zeros(query.shape[:-1], dtype=torch.float).mT.contiguous()
    for number, queries, keys in problem.sequences():
        scores = problem.scores(number, queries, keys)
        log_sum = scores.logsumexp(-1).nan_to_num(math.nan, math.inf, math.inf)  # a query that sees no key gives zeros
        problem.of_sequence(sums, queries).copy_(log_sum)
        by_query = (scores - log_sum[..., None]).exp() @ problem.shared(value[keys])
        output[queries] = by_query.transpose(0, 1)
    return output, sums, torch.zeros(2, dtype=torch.uint64), torch.zeros((), dtype=torch.uint64), query.new_empty(0)


def backward(gradient: Tensor, query: Tensor, key: Tensor, value: Tensor, *arguments: Any, **options: Any) -> Any:
    output, sums, query_starts, key_starts, _, _, dropout, is_causal, _, _ = arguments
    of_sums = options.pop("grad_logsumexp", None)
    problem = Problem(query, key, query_starts, key_starts, dropout, is_causal, **options)
    of_query, of_key, of_value = map(torch.zeros_like, (query, key, value))

    def summed_over_group(heads: Tensor) -> Tensor:
        return heads.unflatten(0, (-1, problem.group)).sum(1).transpose(0, 1)

    for number, queries, keys in problem.sequences():
        weights = (problem.scores(number, queries, keys) - problem.of_sequence(sums, queries)[..., None]).exp()
        of_output = by_head(gradient[queries])
        common = (of_output * by_head(output[queries])).sum(-1)
        if of_sums is not None:
            common -= problem.of_sequence(of_sums, queries)
        of_products = weights * (of_output @ problem.shared(value[keys]).mT - common[..., None]) * problem.factor
        of_query[queries] = (of_products @ problem.shared(key[keys])).transpose(0, 1)
        of_key[keys] = summed_over_group(of_products.mT @ by_head(query[queries]))
        of_value[keys] = summed_over_group(weights.mT @ of_output)
    return of_query, of_key, of_value


def swapped(tensors: Any) -> list[Tensor]:
    return [tensor.transpose(1, 2) for tensor in tensors]


def forward_by_head(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    dropout: float = 0,
    is_causal: bool = False,
    debug: bool = False,
    **options: Any,
) -> Any:
    """The form whose dimensions are batch, head, position and feature."""
    lengths = query.shape[2], key.shape[2]
    query, key, value = swapped([query, key, value])
    output, sums, *others = forward(query, key, value, None, None, *lengths, dropout, is_causal, debug, **options)
    return output.transpose(1, 2), sums, None, None, *lengths, *others


def backward_by_head(*arguments: Any, **options: Any) -> Any:
    return tuple(swapped(backward(*swapped(arguments[:5]), *arguments[5:], **options)))


KERNELS: dict[str, Callable[..., Any]] = {
    "aten::_flash_attention_forward": forward,
    "aten::_flash_attention_backward": backward,
    "aten::_scaled_dot_product_flash_attention": forward_by_head,
    "aten::_scaled_dot_product_flash_attention_backward": backward_by_head,
}
