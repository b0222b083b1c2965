"""Pooling by gathers, for what ONNX has no exact node for.

Taps are looked up in tables, one axis at a time. The graph computes the tables, so they follow
dynamic sizes.
"""

import math
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from fastpool._onnx_windows import Taps


def widened(x: Tensor) -> Tensor:
    return x.float() if x.dtype in (torch.float16, torch.bfloat16) else x


def worst(dtype: torch.dtype, smallest: bool) -> float:
    """The extreme of a window with no tap."""
    if dtype.is_floating_point:
        return math.inf if smallest else -math.inf
    if dtype == torch.bool:
        return int(smallest)
    return torch.iinfo(dtype).max if smallest else torch.iinfo(dtype).min


def reduced(x: Tensor, dims: list[int], smallest: bool) -> Tensor:
    """Not for float16, where the exporter would give a float32 result."""
    return x.amin(dims, keepdim=True) if smallest else x.amax(dims, keepdim=True)


def window_counts(counts: list[Tensor]) -> Tensor:
    """The taps in each window, from those on each axis."""
    product = counts[0]
    for count in counts[1:]:
        product = product.unsqueeze(-1) * count
    return product


def sums(x: Tensor, axes: list[Taps]) -> Tensor:
    for taps in axes:
        window = taps.read(x, 0)
        if x.is_floating_point():
            x = window.sum(taps.dim)
        else:
            # ONNX Runtime's ReduceSum adds integers as float64. Its CumSum is exact.
            x = window.cumsum(window.dim() + taps.dim).select(taps.dim, -1)
    return x


def _comparable(x: Tensor) -> Tensor:
    """Runtimes reduce few of the narrow types."""
    return widened(x) if x.is_floating_point() else x.long()


def extremes(x: Tensor, axes: list[Taps], smallest: bool) -> Tensor:
    values = _comparable(x)
    for taps in axes:
        window = taps.read(values, worst(x.dtype, smallest))
        values = reduced(window, [taps.dim], smallest)
        if x.is_floating_point():
            # A runtime's reduction may skip NaN.
            has_nan = (window != window).float().amax(taps.dim, keepdim=True) > 0
            values = values.masked_fill(has_nan, math.nan)
        values = values.squeeze(taps.dim)
    return values.to(x.dtype)


def extremes_with_indices(x: Tensor, axes: list[Taps], smallest: bool) -> tuple[Tensor, Tensor]:
    """Width first, which keeps the first of equal values and the last NaN."""
    values = _comparable(x)
    indices = torch.zeros_like(x, dtype=torch.int64)
    pitch: Any = 1
    for taps in reversed(axes):
        dim = taps.dim
        window = taps.read(values, worst(x.dtype, smallest))
        inner = taps.read(indices, -1)
        is_nan = window != window
        ordered = window.masked_fill(is_nan, 0)
        best = reduced(ordered, [dim], smallest)
        first_best = ((ordered == best) & (inner >= 0)).long().argmax(dim, True)
        last_nan = torch.where(is_nan, taps.numbers(), -1).amax(dim, True)
        winner = torch.where(last_nan >= 0, last_nan, first_best)
        places = torch.where(inner >= 0, inner + taps.places() * pitch, -1)
        values = window.gather(dim, winner).squeeze(dim)
        indices = places.gather(dim, winner).squeeze(dim)
        pitch = pitch * x.size(dim)
    return values.to(x.dtype), indices


def unpooled(x: Tensor, indices: Tensor, size: list[Any]) -> Tensor:
    values, indices = x.flatten(-len(size)), indices.flatten(-len(size))
    # A plain scatter may keep any of the values with one index, so the largest position claims it.
    positions = torch.arange(1, values.size(-1) + 1, device=x.device).expand_as(indices)
    nobody = indices.new_zeros(*values.shape[:-1], math.prod(size))
    owners = nobody.scatter_reduce(-1, indices, positions, "amax")
    return F.pad(values, (1, 0)).gather(-1, owners).reshape(*values.shape[:-1], *size)
