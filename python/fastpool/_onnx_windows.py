"""The three kinds of axis, and their windows as tables of taps, for ONNX export.

The ops' own arithmetic cannot serve here. A graph with dynamic sizes has to compute its windows
itself, and the TorchScript exporter records only what is done with its sizes as tensors.
"""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from fastpool._onnx_sizes import Arguments, Size, is_always_equal, is_static


@dataclass
class Taps:
    """`table[..., o, t]` is a place on the axis `dim`, which counts from the end.

    Only fractional windows have leading dimensions, for they differ from plane to plane.
    """

    dim: int
    table: Tensor
    real: Tensor

    def _aligned(self, table: Tensor) -> Tensor:
        """Shaped to go with the result of `read`."""
        return table[(..., *[None] * (-self.dim - 1))]

    def places(self) -> Tensor:
        return self._aligned(self.table)

    def numbers(self) -> Tensor:
        return self._aligned(torch.arange(self.table.size(-1), device=self.table.device))

    def counts(self) -> Tensor:
        return self.real.long().sum(-1)

    def read(self, x: Tensor, fill: float) -> Tensor:
        """`x` with its axis replaced by two, the windows and their taps, which take over `dim`."""
        places = self.table.masked_fill(~self.real, 0).flatten(-2)
        if places.dim() == 1:
            taken = x.index_select(self.dim, places)
        else:
            shape = list(x.shape)
            shape[self.dim] = places.size(-1)
            taken = x.gather(self.dim, self._aligned(places).expand(shape))
        after = x.shape[x.dim() + self.dim + 1 :]
        taken = taken.reshape(*x.shape[: self.dim], *self.table.shape[-2:], *after)
        return torch.where(self._aligned(self.real), taken, taken.new_full((), fill))


def per_axis(values: Any, rank: int) -> list[Any]:
    return list(values) * (rank // len(values))


def _range(count: Any, device: torch.device) -> Tensor:
    return torch.arange(count, device=device)


@dataclass
class RegularAxis:
    device: torch.device
    dim: int
    size: Size
    kernel: Size
    stride: Size
    dilation: Size = 1
    before: Size = 0
    after: Size = 0
    ceil_mode: bool = False

    @property
    def extent(self) -> Size:
        return self.dilation * (self.kernel - 1) + 1

    @property
    def after_with_overhang(self) -> Size:
        """The padding that gives these windows without `ceil_mode`."""
        return min(self.after + self.stride - 1, self.extent - 1) if self.ceil_mode else self.after

    @property
    def count(self) -> Size:
        return (self.size + self.before + self.after_with_overhang - self.extent) // self.stride + 1

    def may_miss_input(self, size: Size) -> bool:
        """Whether a dilated window could step over the whole of an input of this size."""
        if is_always_equal(self.dilation, 1) or is_always_equal(self.before, 0):
            return False
        return not is_static(size, self.dilation) or size < self.dilation

    def pad_to_same(self) -> None:
        """For ceil(size / stride) windows. Any more padding after the input would go unread."""
        last_start_to_end = (self.size - 1) % self.stride + 1 if self.stride > 1 else 1
        total = self.extent - last_start_to_end
        total = (total + abs(total)) // 2  # a max with 0 that works on traced sizes too
        self.before, self.after = total // 2, total - total // 2

    def _table(self) -> Tensor:
        starts = _range(self.count, self.device) * self.stride - self.before
        return starts[:, None] + _range(self.kernel, self.device) * self.dilation

    def taps(self) -> Taps:
        table = self._table()
        return Taps(self.dim, table, (table >= 0) & (table < self.size))

    def padded_counts(self) -> Tensor:
        return (self._table() < self.size + self.after).long().sum(-1)


def regular_axes(x: Tensor, sizes: list[Size], arguments: Arguments) -> list[RegularAxis]:
    rank, kernel, padding = len(sizes), arguments["kernel_size"], arguments["padding"]
    steps = (
        per_axis(each, rank)
        for each in (kernel, arguments["stride"] or kernel, arguments["dilation"])
    )
    axes = [
        RegularAxis(x.device, *each) for each in zip(range(-rank, 0), sizes, *steps, strict=True)
    ]
    for a, axis in enumerate(axes):
        axis.ceil_mode = arguments["ceil_mode"]
        if padding == "same":
            axis.pad_to_same()
        elif padding != "valid":
            axis.before = per_axis(padding, rank)[a]
            axis.after = per_axis(arguments.get("padding_after", padding), rank)[a]
    return axes


@dataclass
class AdaptiveAxis:
    device: torch.device
    dim: int
    size: Size
    count: Size

    @property
    def is_whole(self) -> bool:
        return is_always_equal(self.count, 1)

    @property
    def is_kept(self) -> bool:
        return is_always_equal(self.size, self.count)

    @property
    def divides(self) -> bool:
        return is_static(self.size, self.count) and self.count > 0 and self.size % self.count == 0

    def regular(self) -> RegularAxis:
        """The same windows, for an axis that `divides`."""
        kernel = self.size // self.count
        return RegularAxis(self.device, self.dim, self.size, kernel, kernel)

    def taps(self) -> Taps:
        size, count = self.size, self.count
        windows = _range(count, self.device)[:, None]
        table = windows * size // count + _range((size + count - 1) // count + 1, self.device)
        return Taps(self.dim, table, table * count < (windows + 1) * size)


def reduces(axes: list[AdaptiveAxis]) -> bool:
    """Whether the pool is a reduction of some of its axes."""
    return any(a.is_whole for a in axes) and all(a.is_whole or a.is_kept for a in axes)


def adaptive_axes(x: Tensor, sizes: list[Size], arguments: Arguments) -> list[AdaptiveAxis]:
    rank = len(sizes)
    counts = per_axis(arguments["output_size"], rank)
    return [
        AdaptiveAxis(x.device, *each) for each in zip(range(-rank, 0), sizes, counts, strict=True)
    ]


def fractional_taps(x: Tensor, rank: int, arguments: Arguments) -> list[Taps]:
    samples = arguments["random_samples"].to(torch.promote_types(x.dtype, torch.float32))
    samples = samples[: x.size(0)] if x.dim() == rank + 2 else samples[0]
    sizes = (per_axis(arguments[name], rank) for name in ("kernel_size", "output_size"))
    axes = []
    for a, (kernel, count) in enumerate(zip(*sizes, strict=True)):
        sample = samples[(..., 1 - a if rank == 2 else a, *[None] * (a + 1))]
        windows = _range(count, x.device)
        last = windows.new_zeros(()) + (x.size(a - rank) - kernel)
        interval = last.to(sample.dtype) / windows[-1].clamp(min=1).to(sample.dtype)
        starts = ((windows + sample) * interval).long() - (sample * interval).long()
        table = torch.where(windows == count - 1, last, starts)[..., None] + _range(
            kernel, x.device
        )
        axes.append(Taps(a - rank, table, table >= 0))
    return axes
