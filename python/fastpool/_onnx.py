"""Pooling from ops that ONNX has, for `torch.onnx.export`.

A call gets the first of these that is exact: torch's own graph, a few of ONNX's native nodes, or
gathers from tables. In these modules, `torch.jit.is_tracing()` means the TorchScript exporter.
"""

from functools import partial
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from fastpool import _onnx_sums as sums
from fastpool import _onnx_tables as tables
from fastpool._families import POOLINGS, Family, Pooling
from fastpool._onnx_extremes import Extreme, as_dtype_of
from fastpool._onnx_sizes import Arguments, Size, traced_both_ways
from fastpool._onnx_windows import adaptive_axes, fractional_taps, per_axis, regular_axes

_OF_THE_NORM = (
    "running_mean",
    "running_var",
    "weight",
    "bias",
    "use_batch_stats",
    "momentum",
    "eps",
)


def _unpool(x: Tensor, rank: int, arguments: Arguments) -> Tensor:
    kernel, padding = (per_axis(arguments[name], rank) for name in ("kernel_size", "padding"))
    stride = per_axis(arguments["stride"] or kernel, rank)
    indices, size = arguments["indices"], arguments["output_size"]
    torch_exports = not torch.jit.is_tracing() and not torch.are_deterministic_algorithms_enabled()
    # Overlapping windows repeat indices, which the ScatterND in torch's graph does not allow.
    if torch_exports and all(k <= s for k, s in zip(kernel, stride, strict=True)):
        return getattr(F, f"max_unpool{rank}d")(x, indices, kernel, stride, padding, size)
    size = size or [
        (x.size(a) - 1) * stride[a] + kernel[a] - 2 * padding[a] for a in range(-rank, 0)
    ]
    return tables.unpooled(x, indices, size[-rank:])


def _extreme(pooling: Pooling) -> Extreme:
    return Extreme(pooling.family.reduction == "min", pooling.with_indices)


def _summed(family: Family, x: Tensor, sizes: list[Size], arguments: Arguments) -> Tensor:
    if family.windows == "adaptive":
        return sums.adaptive_average(x, adaptive_axes(x, sizes, arguments))
    axes = regular_axes(x, sizes, arguments)
    if family.reduction == "sum":
        return sums.total(x, axes)
    if family.reduction == "lp":
        return sums.lp(x, axes, arguments["norm_type"])
    return sums.average(x, axes, arguments["count_include_pad"], arguments.get("divisor_override"))


def _pool(pooling: Pooling, x: Tensor, sizes: list[Size], arguments: Arguments) -> Any:
    if pooling.family.reduction not in ("max", "min"):
        return as_dtype_of(x, _summed(pooling.family, x, sizes, arguments))
    if pooling.family.windows == "adaptive":
        return _extreme(pooling).adaptive(x, adaptive_axes(x, sizes, arguments))
    return _extreme(pooling).regular(x, regular_axes(x, sizes, arguments))


def _traced_pool(pooling: Pooling, x: Tensor, arguments: Arguments) -> Any:
    if x.dim() == pooling.rank + 2:
        return traced_both_ways(partial(_pool, pooling, x), x, pooling.rank, arguments)
    # ONNX's nodes need a batch, which the TorchScript exporter does not add.
    result = _traced_pool(pooling, x.unsqueeze(0), arguments)
    if isinstance(result, tuple):
        return tuple(each.squeeze(0) for each in result)
    return result.squeeze(0)


def _normalized_and_activated(name: str, arguments: Arguments) -> Tensor:
    """The steps of a fused function that come before its pool."""
    x, activation, slope = arguments["self"], arguments["activation"], arguments["negative_slope"]
    if activation not in ("none", "relu", "relu6", "leaky_relu"):
        raise RuntimeError(f"{name}(): there is no activation {activation!r}")
    if arguments["use_batch_stats"] or arguments["running_mean"] is not None:
        x = F.batch_norm(x, *(arguments[parameter] for parameter in _OF_THE_NORM))
    if activation == "leaky_relu":
        return F.leaky_relu(x, slope)
    return x if activation == "none" else getattr(F, activation)(x)


# Dynamo, which traces the branches of `torch.cond`, would show a dynamic size as an int.
@torch.compiler.allow_in_graph
def from_standard_ops(name: str, arguments: Arguments) -> Any:
    """The result of the function `name`, whose arguments have been converted."""
    x, pooling = arguments["self"], POOLINGS[name.removeprefix("fused_")]
    rank = pooling.rank
    if x.dim() not in (rank + 1, rank + 2):
        raise RuntimeError(
            f"{name}(): input must have {rank + 1} or {rank + 2} dimensions, but has {x.dim()}"
        )
    if name not in POOLINGS:
        x = _normalized_and_activated(name, arguments)
    if pooling.family.windows == "unpooled":
        return _unpool(x, rank, arguments)
    if pooling.family.windows == "fractional":
        return _extreme(pooling).by_tables(x, fractional_taps(x, rank, arguments))
    if torch.jit.is_tracing():
        return _traced_pool(pooling, x, arguments)
    return _pool(pooling, x, list(x.shape[-rank:]), arguments)
