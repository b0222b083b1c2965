"""The parts of `fastpool.nn` for what torch lacks: one constructor and `forward` for each family.

A scripted `forward` calls the op itself, so that TorchScript picks the overload for its padding.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, cast

import torch
from torch import Tensor

from fastpool import functional
from fastpool._arguments import to_padding
from fastpool._families import MODULES
from fastpool._forwards import Forward
from fastpool._signatures import OutputSize, Padding, Size
from fastpool._torch_functions import is_everywhere


class AnyPadding(torch.nn.Module):
    if TYPE_CHECKING:  # TorchScript would take an annotation at its word
        padding: Any
        dilation: Any

    def _padding_and_dilation(self) -> tuple[Any, Any]:
        return self.padding, self.dilation

    def __prepare_scriptable__(self) -> AnyPadding:
        """Stores the padding as the ops take it: one argument, and perhaps one more at the end."""
        name = type(self).__name__
        rank = next(
            MODULES[c.__name__].rank for c in type(self).__mro__ if c.__module__ == "fastpool.nn"
        )
        padding, self._dilation = self._padding_and_dilation()
        self._padding, *after = to_padding(name, padding, rank)[1].values()
        self._after = tuple(after)
        return self


def _describe(module: torch.nn.Module, *names: str) -> str:
    return ", ".join(f"{name}={getattr(module, name)!r}" for name in names)


class SumPool(AnyPadding):
    __constants__ = ["kernel_size", "stride", "dilation", "ceil_mode"]  # noqa: RUF012

    def __init__(
        self,
        kernel_size: Size,
        stride: Size | None = None,
        padding: Padding = 0,
        dilation: Size = 1,
        ceil_mode: bool = False,
    ) -> None:
        super().__init__()
        self.kernel_size = kernel_size
        self.stride = kernel_size if stride is None else stride
        self.padding = padding
        self.dilation = dilation
        self.ceil_mode = ceil_mode

    def extra_repr(self) -> str:
        return _describe(self, "kernel_size", "stride", "padding", "dilation", "ceil_mode")


class MaxPool(AnyPadding):
    # torch's constructor does the work, but its annotations allow only torch's padding.
    def __init__(
        self,
        kernel_size: Size,
        stride: Size | None = None,
        padding: Padding = 0,
        dilation: Size = 1,
        return_indices: bool = False,
        ceil_mode: bool = False,
    ) -> None:
        super().__init__(kernel_size, stride, padding, dilation, return_indices, ceil_mode)


# Not a subclass of torch's max modules, or tools that look for those would take it for one.
class MinPool(AnyPadding):
    __constants__ = torch.nn.MaxPool2d.__constants__

    def __init__(
        self,
        kernel_size: Size,
        stride: Size | None = None,
        padding: Padding = 0,
        dilation: Size = 1,
        return_indices: bool = False,
        ceil_mode: bool = False,
    ) -> None:
        super().__init__()
        window: Any = (kernel_size, stride, padding, dilation, return_indices, ceil_mode)
        like = torch.nn.MaxPool2d(*window)
        for name in like.__constants__:
            setattr(self, name, getattr(like, name))

    extra_repr = SumPool.extra_repr


class AdaptiveMinPool(torch.nn.Module):
    __constants__ = torch.nn.AdaptiveMaxPool2d.__constants__

    def __init__(self, output_size: OutputSize, return_indices: bool = False) -> None:
        super().__init__()
        self.output_size = output_size
        self.return_indices = return_indices

    def extra_repr(self) -> str:
        return _describe(self, "output_size")


class _Dilated(AnyPadding):
    """Adds what torch's module lacks. Pickles of format 1 may rely on these defaults."""

    padding = cast(Any, 0)
    dilation = cast(Any, 1)
    # Without any, those names are free for a subclass to give a meaning of its own, as in torch.
    _has_additions = True

    def _add(self, dilation: Any, padding: Any = 0) -> None:
        self._has_additions = not (is_everywhere(dilation, 1) and is_everywhere(padding, 0))
        if self._has_additions:
            self.dilation = dilation

    def _padding_and_dilation(self) -> tuple[Any, Any]:
        return self.padding, self.dilation if self._has_additions else 1

    def extra_repr(self) -> str:
        inherited = super().extra_repr()
        padding, dilation = self._padding_and_dilation()
        added = ["padding"] * (not is_everywhere(padding, 0) and "padding" not in inherited)
        added += ["dilation"] * (not is_everywhere(dilation, 1))
        return f"{inherited}, {_describe(self, *added)}" if added else inherited


class AvgPool1d(_Dilated):
    def __init__(
        self,
        kernel_size: Size,
        stride: Size | None = None,
        padding: Padding = 0,
        ceil_mode: bool = False,
        count_include_pad: bool = True,
        dilation: Size = 1,
    ) -> None:
        super().__init__(kernel_size, stride, padding, ceil_mode, count_include_pad)
        if isinstance(padding, str):
            self.padding = padding  # torch's constructor made a tuple of its letters
        self._add(dilation)


class AvgPool(_Dilated):
    def __init__(
        self,
        kernel_size: Size,
        stride: Size | None = None,
        padding: Padding = 0,
        ceil_mode: bool = False,
        count_include_pad: bool = True,
        divisor_override: int | None = None,
        dilation: Size = 1,
    ) -> None:
        super().__init__(
            kernel_size, stride, padding, ceil_mode, count_include_pad, divisor_override
        )
        self._add(dilation)


class LPPool(_Dilated):
    def __init__(
        self,
        norm_type: float,
        kernel_size: Size,
        stride: Size | None = None,
        ceil_mode: bool = False,
        padding: Padding = 0,
        dilation: Size = 1,
    ) -> None:
        super().__init__(norm_type, kernel_size, stride, ceil_mode)
        self._add(dilation, padding)
        if self._has_additions:
            self.padding = padding

    def _padding_and_dilation(self) -> tuple[Any, Any]:
        return (self.padding, self.dilation) if self._has_additions else (0, 1)


def _both(name: str) -> tuple[Any, Any]:
    return getattr(functional, name), getattr(torch.ops.fastpool, name)


def extreme_forward(name: str) -> Forward:
    function, op = _both(name)
    indices_function, indices_op = _both(f"{name}_with_indices")

    def forward(self, input: Tensor):  # type: ignore[no-untyped-def]
        first, last = (input, self.kernel_size, self.stride), (self.dilation, self.ceil_mode)
        if not torch.jit.is_scripting():
            return (indices_function if self.return_indices else function)(
                *first, self.padding, *last
            )
        if self.return_indices:
            return indices_op(*first, self._padding, *last, *self._after)
        return op(*first, self._padding, *last, *self._after)

    return forward


def sum_forward(name: str) -> Forward:
    function, op = _both(name)

    def forward(self: Any, input: Tensor) -> Tensor:
        first, last = (input, self.kernel_size, self.stride), (self.dilation, self.ceil_mode)
        if not torch.jit.is_scripting():
            return function(*first, self.padding, *last)
        return op(*first, self._padding, *last, *self._after)

    return forward


def avg_1d_forward() -> Forward:
    function, op = _both("avg_pool1d")

    def forward(self: Any, input: Tensor) -> Tensor:
        first = (input, self.kernel_size, self.stride)
        last = (self.ceil_mode, self.count_include_pad)
        if not torch.jit.is_scripting():
            padding, dilation = self._padding_and_dilation()
            return function(*first, padding, *last, dilation)
        return op(*first, self._padding, *last, self._dilation, *self._after)

    return forward


def avg_forward(name: str) -> Forward:
    function, op = _both(name)

    def forward(self: Any, input: Tensor) -> Tensor:
        first = (input, self.kernel_size, self.stride)
        last = (self.ceil_mode, self.count_include_pad, self.divisor_override)
        if not torch.jit.is_scripting():
            padding, dilation = self._padding_and_dilation()
            return function(*first, padding, *last, dilation)
        return op(*first, self._padding, *last, self._dilation, *self._after)

    return forward


def lp_forward(name: str) -> Forward:
    function, op = _both(name)

    def forward(self: Any, input: Tensor) -> Tensor:
        stride = self.kernel_size if self.stride is None else self.stride
        first = (input, float(self.norm_type), self.kernel_size, stride, self.ceil_mode)
        if not torch.jit.is_scripting():
            return function(*first, *self._padding_and_dilation())
        return op(*first, self._padding, self._dilation, *self._after)

    return forward
