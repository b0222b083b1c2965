"""What a torch user writes for the pooling that torch lacks: pad by hand, negate, or cast."""

import math
from collections.abc import Callable
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from rows import Row

Pool = Callable[..., Any]


def _pads(row: Row) -> list[tuple[int, int]] | None:
    """The padding, if torch refuses it."""
    kernel, padding = row.per_axis("kernel_size"), row.per_axis("padding", 0)
    if padding[0] == "same":
        sizes = zip(row.shape[2:], kernel, row.per_axis("stride"), strict=True)
        totals = [max((math.ceil(n / s) - 1) * s + k - n, 0) for n, k, s in sizes]
        return [(total // 2, total - total // 2) for total in totals]
    if isinstance(padding[0], list):
        return [(before, after) for before, after in padding]
    too_wide = "padding" in row.args and any(
        2 * p > k for p, k in zip(padding, kernel, strict=True)
    )
    return [(p, p) for p in padding] if too_wide else None


def _dilated_sum(x: Tensor, row: Row) -> Tensor:
    weight = x.new_ones(x.size(1), 1, *row.per_axis("kernel_size"))
    steps = [row.per_axis(name, 0) for name in ("stride", "padding", "dilation")]
    return getattr(F, f"conv{row.rank}d")(x, weight, None, *steps, x.size(1))


def in_torch(row: Row) -> Pool:
    """torch's function for this row, or the usual way round its absence."""
    family = row.op[:-2]
    volume = math.prod(row.per_axis("kernel_size", 1))
    if "dilation" in row.args and family in ("avg_pool", "lp_pool"):
        if family == "avg_pool":
            return lambda x, **_: _dilated_sum(x, row) / volume
        return lambda x, norm_type, **_: _dilated_sum(x**norm_type, row) ** (1 / norm_type)
    if family == "sum_pool":
        if row.rank > 1:
            return lambda x, **args: getattr(F, f"avg_pool{row.rank}d")(
                x, **args, divisor_override=1
            )
        return lambda x, **args: F.avg_pool2d(
            x[..., None, :], (1, volume), (1, *row.per_axis("stride")),
            (0, *row.per_axis("padding", 0)), args.get("ceil_mode", False), divisor_override=1,
        )[..., 0, :]  # fmt: skip

    native = getattr(F, row.op.replace("min", "max"))
    pads = _pads(row)
    refused_dtype = row.dtype == "bool" or (
        "int" in row.dtype and (row.rank == 1 or "adaptive" in family or "min" in family)
    )
    if pads is None and "min" not in family and not refused_dtype:
        return native

    def padded(x: Tensor, **args: Any) -> Any:
        if pads is None:
            return native(x, **args)
        flat = [side for pair in reversed(pads) for side in pair]
        args["padding"] = 0
        pooled = native(F.pad(x, flat, value=0 if family == "avg_pool" else -math.inf), **args)
        if args.get("count_include_pad", True):
            return pooled
        return pooled / native(F.pad(torch.ones_like(x[:1, :1]), flat), **args)

    def pool(x: Tensor, **args: Any) -> Any:
        floats = x.float() if refused_dtype else x
        result = padded(-floats if "min" in family else floats, **args)
        values = result[0] if isinstance(result, tuple) else result
        values = (-values if "min" in family else values).to(x.dtype)
        return (values, result[1]) if isinstance(result, tuple) else values

    return pool
