"""Pooling from ops that ONNX has, for `torch.onnx.export`.

What ONNX's own pooling nodes compute exactly goes to those. The rest looks its taps up in tables,
one axis at a time. The tables are computed in the graph, so they follow dynamic sizes.
"""

import math
from dataclasses import dataclass
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from fastpool._onnx_windows import RegularAxis, Taps, adaptive_taps, fractional_taps, regular_axes

Arguments = dict[str, Any]


def _bound(dtype: torch.dtype, highest: bool) -> float:
    if dtype.is_floating_point:
        return math.inf if highest else -math.inf
    if dtype == torch.bool:
        return int(highest)
    return torch.iinfo(dtype).max if highest else torch.iinfo(dtype).min


def _window_sums(x: Tensor, axes: list[Taps]) -> Tensor:
    for taps in axes:
        x = taps.read(x, 0).sum(taps.dim)
    return x


@dataclass
class _Extreme:
    smallest: bool

    def by_tables(self, x: Tensor, axes: list[Taps]) -> tuple[Tensor, Tensor]:
        """Width first, which keeps the first of equal values and the last NaN."""
        dtype = x.dtype
        # Runtimes reduce few of the narrow types.
        values = x if dtype.is_floating_point else x.long()
        indices = torch.zeros_like(x, dtype=torch.int64)
        pitch: Any = 1
        for taps in reversed(axes):
            dim = taps.dim
            window = taps.read(values, _bound(dtype, self.smallest))
            inner = taps.read(indices, -1)
            numbers = taps.numbers()
            is_nan = window != window
            ordered = window.masked_fill(is_nan, 0)
            best = ordered.amin(dim, True) if self.smallest else ordered.amax(dim, True)
            first_best = ((ordered == best) & (inner >= 0)).long().argmax(dim, True)
            last_nan = torch.where(is_nan, numbers, -1).amax(dim, True)
            winner = torch.where(last_nan >= 0, last_nan, first_best)
            places = torch.where(inner >= 0, inner + taps.places() * pitch, -1)
            values = window.gather(dim, winner).squeeze(dim)
            indices = places.gather(dim, winner).squeeze(dim)
            pitch = pitch * x.size(dim)
        return values.to(dtype), indices

    def by_max_pool(self, x: Tensor, axes: list[RegularAxis]) -> Tensor:
        if len(axes) == 1:
            # torch's 1d op would fix a dynamic length.
            rows = x.unsqueeze(-2)
            return self.by_max_pool(rows, [RegularAxis(rows, -2, 1, 1, 1), *axes]).squeeze(-2)
        x = -x if self.smallest else x
        pool = getattr(F, f"max_pool{len(axes)}d")
        x, padding = _padded(x, axes, -math.inf)
        window = [[getattr(axis, name) for axis in axes] for name in ("kernel", "stride")]
        pooled: Tensor = pool(x, *window, padding, [axis.dilation for axis in axes])
        return -pooled if self.smallest else pooled


def _padded(x: Tensor, axes: list[RegularAxis], value: float) -> tuple[Tensor, list[int]]:
    """The input and the padding that give these windows in torch's floor mode."""
    if all(axis.is_plain for axis in axes):
        return x, [axis.before for axis in axes]
    sides = [side for axis in reversed(axes) for side in (axis.before, axis.after_with_overhang)]
    return F.pad(x, sides, value=value), [0] * len(axes)


def _regular_sums(x: Tensor, axes: list[RegularAxis]) -> Tensor:
    return _window_sums(x, [axis.taps() for axis in axes])


def _counts(counts: list[Tensor]) -> Tensor:
    product = counts[0]
    for count in counts[1:]:
        product = product.unsqueeze(-1) * count
    return product


def _average(x: Tensor, axes: list[RegularAxis], arguments: Arguments) -> Tensor:
    divisor = arguments.get("divisor_override")
    counts_padding = arguments["count_include_pad"]
    if (
        divisor is None
        and x.dtype == torch.float32
        and all(a.is_plain and a.dilation == 1 for a in axes)
    ):
        window = ([getattr(a, name) for a in axes] for name in ("kernel", "stride", "before"))
        return getattr(F, f"avg_pool{len(axes)}d")(x, *window, False, counts_padding)
    if divisor is None:
        counts = [a.padded_counts() if counts_padding else a.taps().counts() for a in axes]
        divisor = _counts(counts).clamp(min=1).to(x.dtype)
    sums = _regular_sums(x, axes)
    return sums / divisor if x.is_floating_point() else sums.div(divisor, rounding_mode="trunc")


def _lp(x: Tensor, axes: list[RegularAxis], power: float) -> Tensor:
    if math.isinf(power):
        norms = _Extreme(power < 0).by_max_pool(x.abs(), axes)
    else:
        scale = math.prod(a.kernel for a in axes) / _counts([a.padded_counts() for a in axes])
        norms = (_regular_sums(x.pow(power), axes) * scale.to(x.dtype)).pow(1 / power)
    if all(axis.dilation == 1 for axis in axes):
        return norms
    return norms.masked_fill(_counts([axis.taps().counts() for axis in axes]) == 0, 0)


def _adaptive_average(x: Tensor, rank: int, output_size: list[Any]) -> Tensor:
    if all(isinstance(size, int) and size == 1 for size in output_size):
        return x.mean(list(range(-rank, 0)), keepdim=True)
    axes = adaptive_taps(x, rank, output_size)
    return _window_sums(x, axes) / _counts([taps.counts() for taps in axes]).to(x.dtype)


def _unpool(x: Tensor, rank: int, arguments: Arguments) -> Tensor:
    kernel, padding = arguments["kernel_size"], arguments["padding"]
    stride = arguments["stride"] or kernel
    size = arguments["output_size"] or [
        (x.size(a) - 1) * stride[a % len(stride)]
        + kernel[a % len(kernel)]
        - 2 * padding[a % len(padding)]
        for a in range(-rank, 0)
    ]
    size = size[-rank:]
    values, indices = x.flatten(-rank), arguments["indices"].flatten(-rank)
    # A plain scatter may keep any of the values with one index, so the largest position claims it.
    positions = torch.arange(1, values.size(-1) + 1, device=x.device).expand_as(indices)
    nobody = indices.new_zeros(*values.shape[:-1], math.prod(size))
    owners = nobody.scatter_reduce(-1, indices, positions, "amax")
    return F.pad(values, (1, 0)).gather(-1, owners).reshape(*values.shape[:-1], *size)


def _extreme(name: str, x: Tensor, rank: int, arguments: Arguments) -> Any:
    extreme = _Extreme(smallest="min" in name)
    if name.startswith("adaptive"):
        axes = adaptive_taps(x, rank, arguments["output_size"])
    elif name.startswith("fractional"):
        axes = fractional_taps(x, rank, arguments)
    else:
        regular = regular_axes(x, rank, arguments)
        if x.is_floating_point() and not name.endswith("indices"):
            return extreme.by_max_pool(x, regular)
        axes = [axis.taps() for axis in regular]
    values, indices = extreme.by_tables(x, axes)
    return (values, indices) if name.endswith("indices") else values


def from_standard_ops(name: str, rank: int, arguments: Arguments) -> Any:
    """The result of the op `name`, whose arguments have been converted."""
    x = arguments["self"]
    if name.startswith("max_unpool"):
        return _unpool(x, rank, arguments)
    if "max" in name or "min" in name:
        return _extreme(name, x, rank, arguments)
    wide = x.float() if x.dtype in (torch.float16, torch.bfloat16) else x
    if name.startswith("adaptive"):
        return _adaptive_average(wide, rank, arguments["output_size"]).to(x.dtype)
    axes = regular_axes(x, rank, arguments)
    if name.startswith("sum"):
        return _regular_sums(wide, axes).to(x.dtype)
    if name.startswith("lp"):
        return _lp(wide, axes, arguments["norm_type"]).to(x.dtype)
    return _average(wide, axes, arguments).to(x.dtype)
