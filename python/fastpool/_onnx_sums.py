"""Chooses the ONNX graph of a sum, an average or an Lp pool."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor

from fastpool import _onnx_nodes as nodes
from fastpool import _onnx_tables as tables
from fastpool._onnx_extremes import Extreme, misses_input
from fastpool._onnx_sizes import Size, is_always_equal, is_static
from fastpool._onnx_tables import widened
from fastpool._onnx_windows import AdaptiveAxis, RegularAxis, reduces


def _without_bfloat16(x: Tensor) -> Tensor:
    """ONNX pools it only from opset 22, and ONNX Runtime hardly computes in it."""
    return x.float() if x.dtype == torch.bfloat16 else x


def _has_average_node(x: Tensor) -> bool:
    """ONNX Runtime has none for float64."""
    return x.is_quantized or x.dtype in (torch.float16, torch.bfloat16, torch.float32)


def _volume(axes: list[RegularAxis]) -> Size:
    return math.prod(axis.kernel for axis in axes)


def _divided(sums: Tensor, divisor: Tensor | int) -> Tensor:
    if sums.is_floating_point():
        return sums / (divisor.to(sums.dtype) if isinstance(divisor, Tensor) else divisor)
    # The exporter's `div(rounding_mode="trunc")` goes through float32, and its `//` does not.
    quotient = sums // divisor
    rest = sums - quotient * divisor
    was_rounded_away_from_zero = ((rest > 0) & (sums < 0)) | ((rest < 0) & (sums > 0))
    return quotient + was_rounded_away_from_zero.long()


def total(x: Tensor, axes: list[RegularAxis]) -> Tensor:
    """In float32 or wider."""
    x = widened(x)
    if nodes.can_sum(x, axes):
        return nodes.sum_pool(x, axes)
    return tables.sums(x, [axis.taps() for axis in axes])


def _average_by_node(x: Tensor, axes: list[RegularAxis], counts_padding: bool) -> Tensor | None:
    # A trace runs torch's op, which in 3d has no half for the CPU.
    refuses_half = len(axes) == 3 and x.is_cpu and torch.jit.is_tracing()
    x = widened(x) if refuses_half else _without_bfloat16(x)
    window = nodes.torch_average_window(axes)
    if window and (not counts_padding or all(axis.before == axis.after for axis in axes)):
        return nodes.average_pool(x, window, counts_padding)
    is_dense = nodes.can_be_attributes(axes) and all(axis.dilation == 1 for axis in axes)
    if is_dense and counts_padding and not axes[0].ceil_mode:
        return nodes.average_pool(*nodes.padded(x, axes, 0), counts_padding)
    return None


def average(
    x: Tensor, axes: list[RegularAxis], counts_padding: bool, divisor: Size | None = None
) -> Tensor:
    are_all_full = not axes[0].ceil_mode and (
        counts_padding or all(is_always_equal(a.before + a.after, 0) for a in axes)
    )
    is_mean = divisor is None or (are_all_full and is_always_equal(divisor, _volume(axes)))
    if is_mean and _has_average_node(x):
        means = _average_by_node(x, axes, counts_padding)
        if means is not None:
            return means
    if divisor is None and are_all_full:
        divisor = _volume(axes)
    elif divisor is None:
        counts = [a.padded_counts() if counts_padding else a.taps().counts() for a in axes]
        divisor = tables.window_counts(counts).clamp(min=1)
    return _divided(total(x, axes), divisor)


def adaptive_average(x: Tensor, axes: list[AdaptiveAxis]) -> Tensor:
    rank, counts = len(axes), [axis.count for axis in axes]
    whole = [axis.dim for axis in reversed(axes) if axis.is_whole]
    divides = all(axis.divides for axis in axes)
    is_float = x.is_floating_point() or x.is_quantized
    x = _without_bfloat16(x)
    torchs = getattr(F, f"adaptive_avg_pool{rank}d")
    # Each branch that calls `torchs` is a case that torch's exporter gets right.
    if len(whole) == rank and is_float:
        if _has_average_node(x) if torch.jit.is_tracing() else rank == 1:
            return torchs(x, counts)
        return x.mean(whole, keepdim=True)
    if not torch.jit.is_tracing() and is_float and rank < 3:
        is_fixed = all(is_static(a.size, a.count) and a.count > 0 for a in axes)
        if is_fixed and (_has_average_node(x) or not divides):
            return torchs(x, counts)
    if reduces(axes) and is_float and not (divides and _has_average_node(x)):
        return x.mean(whole, keepdim=True)
    if divides:
        return average(x, [axis.regular() for axis in axes], counts_padding=False)
    taps = [axis.taps() for axis in axes]
    divisor = tables.window_counts([each.counts() for each in taps])
    return _divided(tables.sums(widened(x), taps), divisor)


def _finite_lp(x: Tensor, axes: list[RegularAxis], power: float) -> Tensor:
    x = widened(x)  # the powers would overflow a half
    is_unpadded = all(is_always_equal(axis.before + axis.after, 0) for axis in axes)
    window = nodes.torch_average_window(axes)
    if window and is_unpadded and _has_average_node(x):
        kernel = window.kernel[0] if len(axes) == 1 else window.kernel
        return getattr(F, f"lp_pool{len(axes)}d")(x, power, kernel, window.stride, window.ceil_mode)
    sums = total(x.pow(power), axes)
    if axes[0].ceil_mode:
        counts = tables.window_counts([axis.padded_counts() for axis in axes])
        sums = sums * (_volume(axes) / counts.to(x.dtype))
    return sums.pow(1 / power)


def lp(x: Tensor, axes: list[RegularAxis], power: float) -> Tensor:
    if math.isinf(power):
        norms = Extreme(smallest=power < 0).regular(_without_bfloat16(x).abs(), axes)
    else:
        norms = _finite_lp(x, axes, power)
    empty = misses_input(axes)
    return norms if empty is None else norms.masked_fill(empty, 0)
