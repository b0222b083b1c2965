"""The three kinds of axis as tables of taps, for ONNX export."""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor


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


def _per_axis(values: Any, rank: int) -> list[Any]:
    return list(values) * (rank // len(values))


def _range(count: Any, like: Tensor) -> Tensor:
    return torch.arange(count, device=like.device)


@dataclass
class RegularAxis:
    x: Tensor
    dim: int
    kernel: int
    stride: int
    dilation: int
    before: Any = 0
    after: Any = 0
    ceil_mode: bool = False

    @property
    def extent(self) -> int:
        return self.dilation * (self.kernel - 1) + 1

    @property
    def is_plain(self) -> bool:
        """Whether torch and ONNX both take this padding, and agree on it."""
        if self.ceil_mode or not isinstance(self.before, int) or not isinstance(self.after, int):
            return False
        return self.before == self.after <= self.kernel // 2

    @property
    def after_with_overhang(self) -> Any:
        return min(self.after + self.stride - 1, self.extent - 1) if self.ceil_mode else self.after

    def pad_to_same(self) -> None:
        """For ceil(size / stride) windows. Any more padding after the input would go unread."""
        last_start_to_end = (self.x.size(self.dim) - 1) % self.stride + 1 if self.stride > 1 else 1
        total = self.extent - last_start_to_end
        total = (total + abs(total)) // 2  # a max with 0 that works on traced sizes too
        self.before, self.after = total // 2, total - total // 2

    def _table(self) -> Tensor:
        room = self.x.size(self.dim) + self.before + self.after_with_overhang - self.extent
        starts = _range(room // self.stride + 1, self.x) * self.stride - self.before
        return starts[:, None] + _range(self.kernel, self.x) * self.dilation

    def taps(self) -> Taps:
        table = self._table()
        return Taps(self.dim, table, (table >= 0) & (table < self.x.size(self.dim)))

    def padded_counts(self) -> Tensor:
        return (self._table() < self.x.size(self.dim) + self.after).long().sum(-1)


def regular_axes(x: Tensor, rank: int, arguments: dict[str, Any]) -> list[RegularAxis]:
    kernel, padding = arguments["kernel_size"], arguments["padding"]
    steps = (
        _per_axis(each, rank)
        for each in (kernel, arguments["stride"] or kernel, arguments["dilation"])
    )
    axes = [RegularAxis(x, dim, *step) for dim, *step in zip(range(-rank, 0), *steps, strict=True)]
    for a, axis in enumerate(axes):
        axis.ceil_mode = arguments["ceil_mode"]
        if padding == "same":
            axis.pad_to_same()
        elif padding != "valid":
            axis.before = _per_axis(padding, rank)[a]
            axis.after = _per_axis(arguments.get("padding_after", padding), rank)[a]
    return axes


def adaptive_taps(x: Tensor, rank: int, output_size: list[Any]) -> list[Taps]:
    axes = []
    for dim, count in zip(range(-rank, 0), _per_axis(output_size, rank), strict=True):
        size, windows = x.size(dim), _range(count, x)[:, None]
        table = windows * size // count + _range((size + count - 1) // count + 1, x)
        axes.append(Taps(dim, table, table * count < (windows + 1) * size))
    return axes


def fractional_taps(x: Tensor, rank: int, arguments: dict[str, Any]) -> list[Taps]:
    samples = arguments["random_samples"].to(torch.promote_types(x.dtype, torch.float32))
    samples = samples[: x.size(0)] if x.dim() == rank + 2 else samples[0]
    sizes = (_per_axis(arguments[name], rank) for name in ("kernel_size", "output_size"))
    axes = []
    for a, (kernel, count) in enumerate(zip(*sizes, strict=True)):
        sample = samples[(..., 1 - a if rank == 2 else a, *[None] * (a + 1))]
        windows = _range(count, x)
        last = windows.new_zeros(()) + (x.size(a - rank) - kernel)
        interval = last.to(sample.dtype) / windows[-1].clamp(min=1).to(sample.dtype)
        starts = ((windows + sample) * interval).long() - (sample * interval).long()
        table = torch.where(windows == count - 1, last, starts)[..., None] + _range(kernel, x)
        axes.append(Taps(a - rank, table, table >= 0))
    return axes
