"""The `forward` of a converted module: torch's, with our function in the place of its own.

Each serves every rank of its family, in Python and in TorchScript.
"""

from collections.abc import Callable
from typing import Any, Optional

import torch
from torch import Tensor

from fastpool import functional
from fastpool._families import MODULES, POOLINGS

Forward = Callable[..., Any]
# torch's unpooling modules name none, and so do not script.
UNPOOL_CONSTANTS = ["kernel_size", "stride", "padding"]


def _max(function: Any) -> Forward:
    def forward(self, input: Tensor):  # type: ignore[no-untyped-def]
        window = (self.kernel_size, self.stride, self.padding, self.dilation, self.ceil_mode)
        return function(input, *window, return_indices=self.return_indices)

    return forward


def _avg_1d(function: Any) -> Forward:
    def forward(self: Any, input: Tensor) -> Tensor:
        window = (self.kernel_size, self.stride, self.padding, self.ceil_mode)
        return function(input, *window, self.count_include_pad)

    return forward


def _avg(function: Any) -> Forward:
    def forward(self: Any, input: Tensor) -> Tensor:
        window = (self.kernel_size, self.stride, self.padding, self.ceil_mode)
        return function(input, *window, self.count_include_pad, self.divisor_override)

    return forward


def _lp(function: Any) -> Forward:
    def forward(self: Any, input: Tensor) -> Tensor:
        return function(input, float(self.norm_type), self.kernel_size, self.stride, self.ceil_mode)

    return forward


def _adaptive_avg(function: Any) -> Forward:
    def forward(self: Any, input: Tensor) -> Tensor:
        size = self.output_size
        if torch.jit.is_scripting():  # noqa: SIM102  (TorchScript would compile both conditions)
            if not isinstance(size, int):
                return function(input, _filled([_optional(each) for each in size], input))
        return function(input, size)

    return forward


def _adaptive_extreme(function: Any) -> Forward:
    def forward(self, input: Tensor):  # type: ignore[no-untyped-def]
        size = self.output_size
        if torch.jit.is_scripting():  # noqa: SIM102
            if not isinstance(size, int):
                filled = _filled([_optional(each) for each in size], input)
                return function(input, filled, self.return_indices)
        return function(input, size, self.return_indices)

    return forward


def _optional(size: Optional[int]) -> Optional[int]:
    """Gives the items of a tuple one type, which TorchScript needs to make a list of them."""
    return size


def _filled(sizes: list[Optional[int]], input: Tensor) -> list[int]:
    return [input.size(a - len(sizes)) if size is None else size for a, size in enumerate(sizes)]


def _fractional(function: Any) -> Forward:
    def forward(self, input: Tensor):  # type: ignore[no-untyped-def]
        size = (self.kernel_size, self.output_size, self.output_ratio)
        return function(input, size[0], size[1], size[2], self.return_indices, self._random_samples)

    return forward


def _unpool(function: Any) -> Forward:
    def forward(
        self: Any, input: Tensor, indices: Tensor, output_size: Optional[list[int]] = None
    ) -> Tensor:
        return function(input, indices, self.kernel_size, self.stride, self.padding, output_size)

    return forward


def forward_calling(name: str) -> Forward:
    function, pooling = getattr(functional, name), POOLINGS[name]
    windows, reduction = pooling.family.windows, pooling.family.reduction
    if windows == "regular":
        average = _avg_1d if pooling.rank == 1 else _avg
        return {"max": _max, "average": average, "lp": _lp}[reduction](function)
    adaptive = _adaptive_avg if reduction == "average" else _adaptive_extreme
    return {"adaptive": adaptive, "fractional": _fractional, "unpooled": _unpool}[windows](function)


#: For the `forward` of each of torch's pooling classes, the one that takes its place.
OF_TORCHS_CLASSES: dict[Any, Forward] = {
    getattr(torch.nn, name).forward: forward_calling(pooling.function)
    for name, pooling in MODULES.items()
    if hasattr(torch.nn, name)
}
