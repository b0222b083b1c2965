"""Gives Inductor the poolings that it would fuse with their neighbours, as its own ops.

Each result is a fixed chain of taps or of short sums, so it keeps the contract and repeats bit for
bit. The rest stay calls of our kernels. Other backends, and exported programs, never see these.
"""

import functools
import itertools
import math
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch._inductor import decomposition, lowering
from torch._inductor.virtualized import V
from torch._prims_common import suggest_memory_format
from torch.fx.experimental.symbolic_shapes import statically_known_true

from fastpool._primitives import AXIS_FIELDS

_ops = torch.ops.fastpool
_REGULAR, _ADAPTIVE = 0, 1
# Inductor reads every tap of every window, where our kernels share the work of overlapping ones.
_MOST_TAPS = 9
# On the CPU, our kernels and a separate pass for their neighbours beat its fused loops.
_FUSES_WINDOWS_ON = {"cuda"}
# On the CPU it never splits a sum this short among threads. On a GPU it may autotune the order.
_LONGEST_SERIAL_SUM = 128


class _Axis(NamedTuple):
    kind: int
    input: int
    output: int
    kernel: int
    stride: int
    dilation: int
    before: int
    after: int

    @property
    def reach(self) -> int:
        """How far the windows go, from the start of the padding."""
        return (self.output - 1) * self.stride + self.kernel


def _image_axes(tensor: Tensor, encoded: list[int]) -> list[_Axis]:
    """The axes, if they pool a batch of floating-point images."""
    if tensor.dim() != 4 or len(encoded) != 2 * AXIS_FIELDS or not tensor.is_floating_point():
        return []
    return [_Axis(*encoded[:AXIS_FIELDS]), _Axis(*encoded[AXIS_FIELDS:])]


def _are_small(tensor: Tensor, axes: list[_Axis]) -> bool:
    if not axes or tensor.device.type not in _FUSES_WINDOWS_ON:
        return False
    plain = all(axis.kind == _REGULAR and axis.dilation == 1 for axis in axes)
    return plain and math.prod(axis.kernel for axis in axes) <= _MOST_TAPS


def _are_tiles(tensor: Tensor, axes: list[_Axis]) -> bool:
    """Small windows that cover the input exactly once."""
    return _are_small(tensor, axes) and all(
        axis.kernel == axis.stride
        and statically_known_true(axis.before == 0)
        and statically_known_true(axis.reach == axis.input)
        for axis in axes
    )


def _are_whole(axes: list[_Axis]) -> bool:
    return bool(axes) and all(
        axis.kind == _ADAPTIVE and statically_known_true(axis.output == 1) for axis in axes
    )


def _are_short_and_whole(tensor: Tensor, axes: list[_Axis]) -> bool:
    short = all(statically_known_true(axis.input <= _LONGEST_SERIAL_SUM) for axis in axes)
    return tensor.device.type == "cpu" and _are_whole(axes) and short


def _taps(input: Tensor, axes: list[_Axis], padding: float) -> Iterator[Tensor]:
    """For each tap in scan order, its element of every window."""
    sides = [(axis.before, axis.reach - axis.before - axis.input) for axis in reversed(axes)]
    padded = torch.constant_pad_nd(input, [side for pair in sides for side in pair], padding)
    height, width = axes
    for row, column in itertools.product(range(height.kernel), range(width.kernel)):
        rows = slice(row, height.reach - height.kernel + row + 1, height.stride)
        columns = slice(column, width.reach - width.kernel + column + 1, width.stride)
        yield padded[:, :, rows, columns]


def _at_each_tap(windows: Tensor, height: int, width: int) -> Tensor:
    """A view of shape (batch, channels, rows, `height`, columns, `width`)."""
    return windows[:, :, :, None, :, None].expand(-1, -1, -1, height, -1, width)


def _widened(tensor: Tensor) -> Tensor:
    return tensor.to(torch.promote_types(tensor.dtype, torch.float32))


def _like_ours(result: Tensor, first: Tensor, channels_last: bool | None) -> Tensor:
    """Later views rely on the strides of our kernel's result. Inductor makes no copy for this."""
    if channels_last is None:
        return result.clone(memory_format=suggest_memory_format(first))
    layout = torch.channels_last if channels_last else torch.contiguous_format
    return result.clone(memory_format=layout)


def _replaces(op: Any) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    def register(function: Callable[..., Any]) -> Callable[..., Any]:
        lowering.make_fallback(op, warn=False)
        decomposition.decompositions[op] = function
        return function

    return register


@_replaces(_ops._max.default)
def _max(
    input: Tensor, encoded: list[int], _samples: Any, smallest: bool, channels_last: bool | None
) -> Any:
    axes = _image_axes(input, encoded)
    if not _are_small(input, axes):
        return NotImplemented
    taps = _taps(input, axes, math.inf if smallest else -math.inf)
    extreme = functools.reduce(torch.minimum if smallest else torch.maximum, taps)
    return _like_ours(extreme, input, channels_last)


@_replaces(_ops._argmax.default)
def _argmax(input: Tensor, encoded: list[int], _samples: Any, *options: Any) -> Any:
    smallest, by_magnitude, winner_type, channels_last = options
    axes = _image_axes(input, encoded)
    if not _are_tiles(input, axes) or by_magnitude or winner_type != torch.uint8:
        return NotImplemented
    best, *others = _taps(input, axes, 0)
    winners = torch.zeros_like(best, dtype=torch.int32)
    for offset, tap in enumerate(others, 1):
        wins = (tap < best if smallest else tap > best) | tap.isnan()
        best, winners = torch.where(wins, tap, best), torch.where(wins, offset, winners)
    return tuple(_like_ours(each, input, channels_last) for each in (best, winners.to(winner_type)))


@lowering.register_lowering(_ops._argmax.default, type_promotion_kind=None)
def _call_argmax(*arguments: Any) -> Any:
    """csrc/torch/ops/ahead_of_time.cpp says why there is a second op."""
    op, (*first, winner_type, channels_last) = _ops._argmax.default, arguments
    if V.aot_compilation is True:
        op, winner_type = _ops._argmax_by_size.default, winner_type.itemsize
    return lowering.fallback_handler(op, False)(*first, winner_type, channels_last)


@_replaces(_ops._scatter.default)
def _scatter(
    gradient: Tensor, winners: Tensor, encoded: list[int], samples: Any, channels_last: bool | None
) -> Any:
    axes = _image_axes(gradient, encoded)
    if not _are_tiles(gradient, axes) or winners.dtype != torch.uint8:
        return _in_any_layout(_ops._scatter, gradient, winners, encoded, samples, channels_last)
    height, width = (axis.kernel for axis in axes)
    offsets = torch.arange(height * width, dtype=torch.int32, device=gradient.device)
    won = _at_each_tap(winners, height, width) == offsets.view(height, 1, width)
    routed = torch.where(won, _at_each_tap(gradient, height, width), 0)
    return _like_ours(routed.flatten(4).flatten(2, 3), gradient, channels_last)


def _counts(axis: _Axis, counts_padding: bool, like: Tensor) -> Tensor:
    """The taps that each window on this axis is divided by."""
    before, after = (axis.before, axis.after) if counts_padding else (0, 0)
    starts = torch.arange(axis.output, device=like.device) * axis.stride - axis.before
    return (starts + axis.kernel).clamp(max=axis.input + after) - starts.clamp(min=-before)


@_replaces(_ops._sum.default)
def _sum(input: Tensor, encoded: list[int], *options: Any) -> Any:
    counts_padding, divisor, channels_last = options
    axes = _image_axes(input, encoded)
    if _are_short_and_whole(input, axes):
        total = _widened(input).sum(3, keepdim=True).sum(2, keepdim=True)
        divisor = divisor or math.prod(axis.input for axis in axes)
    elif _are_small(input, axes):
        total = functools.reduce(torch.add, _taps(_widened(input), axes, 0))
    else:
        return NotImplemented
    if divisor is None:
        rows, columns = (_counts(axis, counts_padding, input) for axis in axes)
        divisor = (rows[:, None] * columns).to(total.dtype)
    # A compiler's quotient may be approximate, but the average of ones must be exactly 1.
    average = torch.where(total == divisor, 1, total / divisor)
    return _like_ours(average.to(input.dtype), input, channels_last)


@_replaces(_ops._sum_transposed.default)
def _sum_transposed(gradient: Tensor, encoded: list[int], *options: Any) -> Any:
    _, divisor, channels_last = options
    axes = _image_axes(gradient, encoded)
    if not (_are_tiles(gradient, axes) or _are_whole(axes)):
        return _in_any_layout(_ops._sum_transposed, gradient, encoded, *options)
    height, width = (axis.input if axis.kind == _ADAPTIVE else axis.kernel for axis in axes)
    shares = (_widened(gradient) / (divisor or height * width)).to(gradient.dtype)
    spread = _at_each_tap(shares, height, width).flatten(4).flatten(2, 3)
    return _like_ours(spread, gradient, channels_last)


def _in_any_layout(op: Any, gradient: Tensor, *arguments: Any) -> Any:
    """A backward is traced with the layout of the eager input, which Inductor may then change."""
    *rest, channels_last = arguments
    if channels_last is None or gradient.dim() != 4:
        return NotImplemented
    return _like_ours(op(gradient, *rest, None), gradient, channels_last)


decomposition.fast_random_decomps.cache_clear()
