"""The `forward` of a converted module: torch's, with our function in the place of its own.

Each serves every rank of its family, in Python and in TorchScript.
"""

import re
from collections.abc import Callable
from typing import Any, Optional

import torch
from torch import Tensor

from fastpool import functional

Forward = Callable[..., Any]
# torch's unpooling modules name none, and so do not script.
UNPOOL_CONSTANTS = ["kernel_size", "stride", "padding"]


def function_name(cls: type) -> str:
    """`AdaptiveMaxPool2d` calls `adaptive_max_pool2d`, and `LPPool2d` calls `lp_pool2d`."""
    return re.sub("(?<=.)(?=[A-Z][a-z])", "_", cls.__name__).lower()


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


_MAKERS = {
    "max_pool": _max,
    "avg_pool": _avg,
    "lp_pool": _lp,
    "adaptive_avg_pool": _adaptive_avg,
    "adaptive_max_pool": _adaptive_extreme,
    "adaptive_min_pool": _adaptive_extreme,
    "fractional_max_pool": _fractional,
    "max_unpool": _unpool,
}


def forward_calling(name: str) -> Forward:
    make = _avg_1d if name == "avg_pool1d" else _MAKERS[name[:-2]]
    return make(getattr(functional, name))


#: For the `forward` of each of torch's pooling classes, the one that takes its place.
OF_TORCHS_CLASSES: dict[Any, Forward] = {
    cls.forward: forward_calling(function_name(cls))
    for cls in (getattr(torch.nn, name) for name in torch.nn.modules.pooling.__all__)
}
