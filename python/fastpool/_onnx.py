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
from fastpool._onnx_extremes import Extreme, as_dtype_of
from fastpool._onnx_sizes import Arguments, Size, traced_both_ways
from fastpool._onnx_windows import adaptive_axes, fractional_taps, per_axis, regular_axes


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


def _extreme(name: str) -> Extreme:
    return Extreme(smallest="min" in name, with_indices=name.endswith("indices"))


def _summed(name: str, x: Tensor, sizes: list[Size], arguments: Arguments) -> Tensor:
    if name.startswith("adaptive"):
        return sums.adaptive_average(x, adaptive_axes(x, sizes, arguments))
    axes = regular_axes(x, sizes, arguments)
    if name.startswith("sum"):
        return sums.total(x, axes)
    if name.startswith("lp"):
        return sums.lp(x, axes, arguments["norm_type"])
    return sums.average(x, axes, arguments["count_include_pad"], arguments.get("divisor_override"))


def _pool(name: str, x: Tensor, sizes: list[Size], arguments: Arguments) -> Any:
    if "max" not in name and "min" not in name:
        return as_dtype_of(x, _summed(name, x, sizes, arguments))
    if name.startswith("adaptive"):
        return _extreme(name).adaptive(x, adaptive_axes(x, sizes, arguments))
    return _extreme(name).regular(x, regular_axes(x, sizes, arguments))


def _traced_pool(name: str, x: Tensor, rank: int, arguments: Arguments) -> Any:
    if x.dim() == rank + 2:
        return traced_both_ways(partial(_pool, name, x), x, rank, arguments)
    # ONNX's nodes need a batch, which the TorchScript exporter does not add.
    result = _traced_pool(name, x.unsqueeze(0), rank, arguments)
    if isinstance(result, tuple):
        return tuple(each.squeeze(0) for each in result)
    return result.squeeze(0)


# Dynamo, which traces the branches of `torch.cond`, would show a dynamic size as an int.
@torch.compiler.allow_in_graph
def from_standard_ops(name: str, rank: int, arguments: Arguments) -> Any:
    """The result of the op `name`, whose arguments have been converted."""
    x = arguments["self"]
    if x.dim() not in (rank + 1, rank + 2):
        raise RuntimeError(
            f"{name}(): input must have {rank + 1} or {rank + 2} dimensions, but has {x.dim()}"
        )
    if name.startswith("max_unpool"):
        return _unpool(x, rank, arguments)
    if name.startswith("fractional"):
        return _extreme(name).by_tables(x, fractional_taps(x, rank, arguments))
    if torch.jit.is_tracing():
        return _traced_pool(name, x, rank, arguments)
    return _pool(name, x, list(x.shape[-rank:]), arguments)
