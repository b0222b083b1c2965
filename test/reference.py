"""Pooling from its definitions, in NumPy and float64. It shares nothing with fastpool or torch.

Inputs have shape (N, C, *spatial). Each function lists every window's taps and reduces the list.
"""

import math
from dataclasses import dataclass

import numpy as np


@dataclass
class Windows:
    """`taps[n, c, o, t]` is an index in the plane, or -1. The first two sizes may be 1."""

    taps: np.ndarray
    size: tuple
    padded_counts: np.ndarray
    volume: int = 1


def _combine(sizes, axes):
    """`axes` has, for each axis, the positions of each output's taps."""
    taps = np.zeros((1, 1), np.int64)
    for size, windows in zip(sizes, axes, strict=True):
        longest = max([1, *map(len, windows)])
        table = np.array([[*w, *[-1] * (longest - len(w))] for w in windows], np.int64)
        table = table.reshape(1, len(windows), 1, longest)
        outer = taps[:, None, :, None]
        taps = np.where((outer < 0) | (table < 0), -1, outer * size + table)
        taps = taps.reshape(taps.shape[0] * taps.shape[1], taps.shape[2] * taps.shape[3])
    return taps


def per_axis(value, rank):
    return [value] * rank if np.isscalar(value) else list(value)


def regular(sizes, kernel_size, stride=None, padding=0, dilation=1, ceil_mode=False):
    rank = len(sizes)
    kernels = per_axis(kernel_size, rank)
    strides = kernels if stride is None else per_axis(stride, rank)
    axes, counts = [], np.ones(1)
    arguments = sizes, kernels, strides, per_axis(padding, rank), per_axis(dilation, rank)
    for size, k, s, pad, d in zip(*arguments, strict=True):
        extent = d * (k - 1) + 1
        if pad == "same":
            total = max((math.ceil(size / s) - 1) * s + extent - size, 0)
            pad = (total // 2, total - total // 2)
        before, after = per_axis(0 if pad == "valid" else pad, 2)
        outputs = (size + before + after - extent + (s - 1) * ceil_mode) // s + 1
        if ceil_mode and (outputs - 1) * s >= size + before:
            outputs -= 1
        places = [[o * s - before + t * d for t in range(k)] for o in range(outputs)]
        axes.append([[i for i in window if 0 <= i < size] for window in places])
        counts = np.outer(counts, [sum(i < size + after for i in w) for w in places]).ravel()
    size = tuple(map(len, axes))
    return Windows(_combine(sizes, axes)[None, None], size, counts, math.prod(kernels))


def adaptive(sizes, output_size):
    outputs = per_axis(output_size, len(sizes)) if output_size is not None else sizes
    outputs = [i if o is None else o for i, o in zip(sizes, outputs, strict=True)]
    axes = [
        [range(j * i // o, -(-(j + 1) * i // o)) for j in range(o)]
        for i, o in zip(sizes, outputs, strict=True)
    ]
    taps = _combine(sizes, axes)
    return Windows(taps[None, None], tuple(outputs), (taps >= 0).sum(-1))


def fractional(sizes, kernel_size, output_size, samples):
    """`samples` has shape (N, C, rank), in the precision that window starts are computed in."""
    rank = len(sizes)
    kernels, outputs = per_axis(kernel_size, rank), per_axis(output_size, rank)
    real = samples.dtype.type

    def axis(size, k, count, u):
        interval = real(size - k) / real(max(count - 1, 1))
        starts = [int((real(o) + u) * interval) - int(u * interval) for o in range(count - 1)]
        return [range(start, start + k) for start in [*starts, size - k]]

    planes = [
        _combine(sizes, list(map(axis, sizes, kernels, outputs, u[::-1] if rank == 2 else u)))
        for u in samples.reshape(-1, rank)
    ]
    shape = (*samples.shape[:2], math.prod(outputs), math.prod(kernels))
    taps = np.array(planes, np.int64).reshape(shape)
    return Windows(taps, tuple(outputs), np.ones(1))


def _flat(x):
    return x.reshape(*x.shape[:2], math.prod(x.shape[2:]))


def _gather(x, windows):
    taps = np.broadcast_to(windows.taps, (*x.shape[:2], *windows.taps.shape[2:]))
    return np.take_along_axis(_flat(x)[:, :, None], np.maximum(taps, 0), -1), taps


def _shaped(y, windows):
    return y.reshape(*y.shape[:2], *windows.size)


def scatter_add(shape, indices, values):
    """Adds each value at its index in its own plane, unless that is -1."""
    planes, size = shape[0] * shape[1], math.prod(shape[2:])
    indices, values = np.broadcast_arrays(indices, values)
    starts = (np.arange(planes) * size).reshape(*shape[:2], *[1] * (indices.ndim - 2))
    real = indices >= 0
    return np.bincount((indices + starts)[real], values[real], planes * size).reshape(shape)


def extreme(x, windows, smallest=False, bounds=(-np.inf, np.inf)):
    """The values and the indices: the first of equal values wins, and the last NaN."""
    values, taps = _gather(x, windows)
    values = np.where(taps >= 0, values, bounds[smallest])
    best = values.min(-1) if smallest else values.max(-1)
    is_nan = values != values
    last_nan = values.shape[-1] - 1 - is_nan[..., ::-1].argmax(-1)
    first_best = ((values == best[..., None]) & (taps >= 0)).argmax(-1)
    winners = np.where(is_nan.any(-1), last_nan, first_best)
    indices = np.take_along_axis(taps, winners[..., None], -1)[..., 0]
    return _shaped(best, windows), _shaped(indices, windows)


def divisors(windows, count_include_pad=True, divisor_override=None):
    if divisor_override is not None:
        return np.full(windows.taps.shape[2], divisor_override)
    real_counts = np.maximum((windows.taps[0, 0] >= 0).sum(-1), 1)
    return windows.padded_counts if count_include_pad else real_counts


def average(x, windows, divisor):
    values, taps = _gather(x, windows)
    # Extended precision, so that the reference is better than the float64 kernels.
    totals = np.where(taps >= 0, values, 0).sum(-1, np.longdouble if x.dtype.kind == "f" else None)
    if x.dtype.kind == "f":
        return _shaped((totals / divisor).astype(np.float64), windows)
    whole = divisor.astype(np.int64)
    return _shaped(np.sign(totals) * np.sign(whole) * (abs(totals) // abs(whole)), windows)


def average_backward(shape, gradient, windows, divisor):
    return scatter_add(shape, windows.taps, (_flat(gradient) / divisor)[..., None])


def lp(x, windows, p):
    divisor = windows.padded_counts / windows.volume
    empty = (windows.taps[0, 0] < 0).all(-1).reshape(windows.size)
    return np.where(empty, 0, average(x**p, windows, divisor) ** (1 / p))


def lp_backward(x, gradient, windows, p):
    y = lp(x, windows, p)
    slopes = np.where(y == 0, 0, gradient * y ** (1 - p))
    weights = average_backward(x.shape, slopes, windows, windows.padded_counts / windows.volume)
    return np.where(weights == 0, 0, weights * x ** (p - 1))


def unpool(x, indices, size):
    """The result, and which values are in it: of those with one index, the last."""
    result = np.zeros((*x.shape[:2], math.prod(size)))
    kept = np.zeros(_flat(x).shape, bool)
    for plane in np.ndindex(x.shape[:2]):
        owners = {index: place for place, index in enumerate(_flat(indices)[plane].tolist())}
        result[plane][list(owners)] = _flat(x)[plane][list(owners.values())]
        kept[plane][list(owners.values())] = True
    return result.reshape(*x.shape[:2], *size), kept.reshape(x.shape)
