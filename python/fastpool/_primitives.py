"""The ops that have kernels, and their rule for vmap.

All their tensors have the same leading dimensions, as many as they like, and each element along
those is pooled on its own.
"""

import functools
from typing import Any

import torch

from fastpool import _library  # noqa: F401  (defines the ops)

_NAMES = (
    "_max",
    "_argmax",
    "_gather",
    "_scatter",
    "_sum",
    "_sum_transposed",
    "_lp",
    "_lp_with_norms",
    "_lp_backward",
    "_unpool",
    "_unpool_transposed",
)
PRIMITIVES = [getattr(torch.ops.fastpool, name).default for name in _NAMES]
#: The length of one axis in the `axes` argument.
AXIS_FIELDS = 8


def _map_over_batch(op: Any, info: Any, dims: tuple[Any, ...], *arguments: Any) -> tuple[Any, int]:
    def batch_first(argument: Any, dim: int | None) -> Any:
        if not isinstance(argument, torch.Tensor):
            return argument
        if dim is None:
            return argument.expand(info.batch_size, *argument.shape)
        return argument.movedim(dim, 0)

    return op(*map(batch_first, arguments, dims)), 0


for _op in PRIMITIVES:
    torch.library.register_vmap(_op, functools.partial(_map_over_batch, _op))
