"""Chooses the ONNX graph of a max or min pool."""

import math
from dataclasses import dataclass
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from torch._decomp import decomposition_table

from fastpool import _onnx_nodes as nodes
from fastpool import _onnx_tables as tables
from fastpool._onnx_sizes import in_example
from fastpool._onnx_windows import AdaptiveAxis, RegularAxis, Taps, reduces

_MAX_POOL_FLOATS = (torch.float16, torch.float32, torch.float64)


def _as_float(x: Tensor) -> Tensor:
    """The same values in a type that MaxPool takes. None holds every int64."""
    if x.dtype in _MAX_POOL_FLOATS or x.is_quantized:
        return x
    return x.double() if x.dtype == torch.int32 else x.float()


def as_dtype_of(x: Tensor, values: Tensor) -> Tensor:
    """A trace would keep a needless cast as a node."""
    return values if values.dtype == x.dtype else values.to(x.dtype)


def misses_input(axes: list[RegularAxis]) -> Tensor | None:
    """Which windows have no real tap, or None if there cannot be any."""
    if not any(axis.may_miss_input(axis.size) for axis in axes):
        return None
    return tables.window_counts([axis.taps().counts() for axis in axes]) == 0


@dataclass
class Extreme:
    """Each method returns the values, or with `with_indices` the values and the indices."""

    smallest: bool
    with_indices: bool = False

    def by_tables(self, x: Tensor, axes: list[Taps]) -> Any:
        pool = tables.extremes_with_indices if self.with_indices else tables.extremes
        return pool(x, axes, self.smallest)

    def _flipped(self, x: Tensor) -> Tensor:
        """ONNX has no MinPool."""
        return -x if self.smallest else x

    def _takes_bytes(self, x: Tensor, rank: int) -> bool:
        """MaxPool does, but a trace also runs torch's op, which does not for every input."""
        runs = not torch.jit.is_tracing() or (x.is_contiguous() and (rank > 1 or self.with_indices))
        return x.dtype in (torch.int8, torch.uint8) and not self.smallest and runs

    def _by_one_node(self, x: Tensor, window: nodes.TorchWindow) -> Any:
        source = x if self._takes_bytes(x, len(window.kernel)) else self._flipped(_as_float(x))
        result = nodes.max_pool(source, window, self.with_indices)
        if self.with_indices:
            return as_dtype_of(x, self._flipped(result[0])), result[1]
        return as_dtype_of(x, self._flipped(result))

    def _by_padding(self, x: Tensor, axes: list[RegularAxis]) -> Tensor:
        source, window = nodes.padded(self._flipped(_as_float(x)), axes, -math.inf)
        values = self._flipped(nodes.max_pool(source, window, with_indices=False))
        empty = misses_input(axes)
        if empty is not None:
            values = values.masked_fill(empty, tables.worst(x.dtype, self.smallest))
        return as_dtype_of(x, values)

    def regular(self, x: Tensor, axes: list[RegularAxis]) -> Any:
        if x.dtype != torch.int64 and nodes.can_be_attributes(axes):
            window = nodes.torch_window(axes)
            if window and not any(axis.may_miss_input(in_example(axis.size)) for axis in axes):
                return self._by_one_node(x, window)
            if not self.with_indices:
                return self._by_padding(x, axes)
        return self.by_tables(x, [axis.taps() for axis in axes])

    def _by_reduction(self, x: Tensor, dims: list[int]) -> Any:
        source = x.float() if x.dtype in (torch.bool, torch.int16) else tables.widened(x)
        values = as_dtype_of(x, tables.reduced(source, dims, self.smallest))
        if not self.with_indices:
            return values
        # A trace would route all later uses of x through a flatten that changes nothing.
        planes = source.flatten(dims[0]) if len(dims) > 1 else source
        indices = planes.argmin(-1) if self.smallest else planes.argmax(-1)
        for _ in dims:
            indices = indices.unsqueeze(-1)
        return values, indices

    def _torch_exports_adaptive(self, x: Tensor, axes: list[AdaptiveAxis]) -> bool:
        if self.smallest or x.dtype not in (torch.float16, torch.float32):
            return False
        is_global = all(axis.is_whole for axis in axes)
        if torch.jit.is_tracing():
            return is_global and not self.with_indices
        if is_global and x.dtype == torch.float16:
            return False  # its result would be float32
        # Early releases cannot export it at all.
        exports = torch.ops.aten.adaptive_max_pool2d.default in decomposition_table
        return exports and (is_global or all(axis.divides for axis in axes))

    def adaptive(self, x: Tensor, axes: list[AdaptiveAxis]) -> Any:
        if self._torch_exports_adaptive(x, axes):
            pool = getattr(F, f"adaptive_max_pool{len(axes)}d")
            return pool(x, [axis.count for axis in axes], self.with_indices)
        whole = [axis.dim for axis in axes if axis.is_whole]
        is_global = len(whole) == len(axes)
        # Where both would do, torch's exporters take a reduction only for a global pool, and the
        # TorchScript one not even then.
        prefers_window = x.dtype != torch.int64 and (torch.jit.is_tracing() or not is_global)
        can_reduce = is_global or (reduces(axes) and not self.with_indices)
        if all(axis.divides for axis in axes) and (prefers_window or not can_reduce):
            return self.regular(x, [axis.regular() for axis in axes])
        if can_reduce:
            return self._by_reduction(x, whole)
        return self.by_tables(x, [axis.taps() for axis in axes])
