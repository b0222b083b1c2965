"""Regular windows as ONNX's MaxPool, AveragePool and Conv, through the torch ops that become those.

A call that torch would export is passed on unchanged, and so gives torch's graph.
"""

import math
from dataclasses import replace
from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from fastpool._onnx_sizes import Size, in_example, is_always_equal, is_static, is_traced
from fastpool._onnx_windows import RegularAxis

# Beyond this many taps, a sum is faster one axis at a time.
_MOST_TAPS_IN_ONE_CONV = 25


class TorchWindow(NamedTuple):
    kernel: list[Size]
    stride: list[Size]
    padding: list[Size]
    dilation: list[Size]
    ceil_mode: bool


def _window(axes: list[RegularAxis], padding: list[Size], ceil_mode: bool = False) -> TorchWindow:
    kernel, stride = [a.kernel for a in axes], [a.stride for a in axes]
    return TorchWindow(kernel, stride, padding, [a.dilation for a in axes], ceil_mode)


def can_be_attributes(axes: list[RegularAxis]) -> bool:
    """A node's window is fixed. `torch.export` fixes a dynamic one, but a trace cannot."""
    return not any(is_traced(a.kernel, a.stride, a.dilation) for a in axes)


def _node_has_these_windows(axis: RegularAxis, ceil_mode: bool) -> bool:
    """With `axis.before` on both sides, which is all that torch can ask for.

    Before opset 22, ONNX keeps a last window that starts past the input, unlike torch.
    """
    if not is_static(axis.before, axis.after) or axis.before > axis.kernel // 2:
        return False
    overhang = axis.stride - 1 if ceil_mode else 0
    if is_static(axis.size):
        room = axis.size + 2 * axis.before + overhang - axis.extent
        return room // axis.stride + 1 == axis.count
    return axis.before + overhang == axis.after_with_overhang


def torch_window(axes: list[RegularAxis]) -> TorchWindow | None:
    """Arguments for torch that give these windows in one node.

    The other ceil mode may serve: it gives most "same" windows, whose odd pad is at the end.
    """
    if can_be_attributes(axes):
        for ceil_mode in (axes[0].ceil_mode, not axes[0].ceil_mode):
            if all(_node_has_these_windows(axis, ceil_mode) for axis in axes):
                return _window(axes, [axis.before for axis in axes], ceil_mode)
    return None


def torch_average_window(axes: list[RegularAxis]) -> TorchWindow | None:
    if not can_be_attributes(axes) or any(axis.dilation != 1 for axis in axes):
        return None
    if len(axes) == 3:
        # torch's 3d op refuses an input that is smaller than the kernel, however it is padded.
        sizes = [in_example(axis.size) for axis in axes]
        if any(is_static(size) and size < a.kernel for size, a in zip(sizes, axes, strict=True)):
            return None
    return torch_window(axes)


def padded(x: Tensor, axes: list[RegularAxis], value: float) -> tuple[Tensor, TorchWindow]:
    """The input with its padding and overhang filled in, and the window that then pools it."""
    sides = [side for axis in reversed(axes) for side in (axis.before, axis.after_with_overhang)]
    return F.pad(x, sides, value=value), _window(axes, [0] * len(axes))


def max_pool(x: Tensor, window: TorchWindow, with_indices: bool) -> Any:
    rank = len(window.kernel)
    pool = getattr(F, f"max_pool{rank}d")
    if rank == 1 and not with_indices and isinstance(x.size(-1), torch.SymInt):
        # Without indices, torch's 1d op would fix the length. The exporter drops unused nodes.
        return pool(x, *window, return_indices=True)[0]
    return pool(x, *window, return_indices=with_indices)


def average_pool(x: Tensor, window: TorchWindow, count_include_pad: bool) -> Tensor:
    pool = getattr(F, f"avg_pool{len(window.kernel)}d")
    return pool(
        x, window.kernel, window.stride, window.padding, window.ceil_mode, count_include_pad
    )


def _convolved_with_ones(planes: Tensor, axes: list[RegularAxis], channels: int) -> Tensor:
    if all(is_static(a.before) and is_always_equal(a.before, a.after_with_overhang) for a in axes):
        window = _window(axes, [axis.before for axis in axes])
    else:
        planes, window = padded(planes, axes, 0)
    ones = torch.ones(channels, 1, *window.kernel, dtype=planes.dtype, device=planes.device)
    conv = getattr(F, f"conv{len(axes)}d")
    return conv(planes, ones, None, window.stride, window.padding, window.dilation, channels)


def can_sum(x: Tensor, axes: list[RegularAxis]) -> bool:
    """ONNX Runtime has no Conv for float64 or integers, and autocast would narrow one."""
    device = x.device.type
    autocasts = torch.amp.is_autocast_available(device) and torch.is_autocast_enabled(device)
    is_fixed = all(is_static(a.kernel, a.stride, a.dilation) for a in axes)
    return x.dtype == torch.float32 and is_fixed and not autocasts


def sum_pool(x: Tensor, axes: list[RegularAxis]) -> Tensor:
    """By Conv, since an average times its count would not give whole numbers back."""
    rank = len(axes)
    passes = [axes]
    if math.prod(axis.kernel for axis in axes) > _MOST_TAPS_IN_ONE_CONV:
        untouched = replace(axes[0], kernel=1, stride=1, dilation=1, before=0, after=0)
        passes = [[a if a is axis else untouched for a in axes] for axis in axes]
    # Conv's groups are fixed, so channels that may vary are moved into the batch.
    keeps_channels = x.dim() == rank + 2 and is_static(x.size(1))
    planes = x if keeps_channels else x.flatten(0, -rank - 1).unsqueeze(1)
    for each in passes:
        planes = _convolved_with_ones(planes, each, x.size(1) if keeps_channels else 1)
    return planes if keeps_channels else planes.reshape(*x.shape[:-rank], *planes.shape[2:])
