"""The parts of `fastpool.nn`: one constructor and one `forward` for each family, of every rank.

A scripted `forward` calls the op itself, so that TorchScript picks the overload for its padding.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from fastpool import functional
from fastpool._arguments import to_padding

Forward = Callable[..., Any]


class AnyPadding(torch.nn.Module):
    padding: Any

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        # As a constant, pairs of pads would become tuples, which no op takes.
        cls.__constants__ = [name for name in getattr(cls, "__constants__", ()) if name != "padding"]

    def __prepare_scriptable__(self) -> "AnyPadding":
        form, padding = to_padding(type(self).__name__, self.padding, 1)
        self.padding = padding if form == "per_side" else self.padding
        return self


def _describe(module: torch.nn.Module, *names: str) -> str:
    return ", ".join(f"{name}={getattr(module, name)!r}" for name in names)


class SumPool(AnyPadding):
    __constants__ = ["kernel_size", "stride", "dilation", "ceil_mode"]  # noqa: RUF012

    def __init__(
        self,
        kernel_size: Any,
        stride: Any = None,
        padding: Any = 0,
        dilation: Any = 1,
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


# Not a subclass of torch's max modules, or tools that look for those would take it for one.
class MinPool(AnyPadding):
    __constants__ = torch.nn.MaxPool2d.__constants__

    def __init__(
        self,
        kernel_size: Any,
        stride: Any = None,
        padding: Any = 0,
        dilation: Any = 1,
        return_indices: bool = False,
        ceil_mode: bool = False,
    ) -> None:
        super().__init__()
        like = torch.nn.MaxPool2d(kernel_size, stride, padding, dilation, return_indices, ceil_mode)
        for name in like.__constants__:
            setattr(self, name, getattr(like, name))

    extra_repr = SumPool.extra_repr


class AdaptiveMinPool(torch.nn.Module):
    __constants__ = torch.nn.AdaptiveMaxPool2d.__constants__

    def __init__(self, output_size: Any, return_indices: bool = False) -> None:
        super().__init__()
        self.output_size = output_size
        self.return_indices = return_indices

    def extra_repr(self) -> str:
        return _describe(self, "output_size")


class _Dilated(AnyPadding):
    """Adds what torch's module lacks. The defaults serve modules that `convert` took over."""

    padding: Any = 0
    dilation: Any = 1

    def __prepare_scriptable__(self) -> AnyPadding:
        self.dilation = self.dilation  # TorchScript does not see the class's
        return super().__prepare_scriptable__()

    def extra_repr(self) -> str:
        inherited = super().extra_repr()
        added = ["padding"] * (self.padding != 0 and "padding" not in inherited)
        added += ["dilation"] * (self.dilation != 1)
        return f"{inherited}, {_describe(self, *added)}" if added else inherited


class AvgPool1d(_Dilated):
    def __init__(
        self,
        kernel_size: Any,
        stride: Any = None,
        padding: Any = 0,
        ceil_mode: bool = False,
        count_include_pad: bool = True,
        dilation: Any = 1,
    ) -> None:
        super().__init__(kernel_size, stride, padding, ceil_mode, count_include_pad)
        if isinstance(padding, str):
            self.padding = padding  # torch's constructor made a tuple of its letters
        self.dilation = dilation


class AvgPool(_Dilated):
    def __init__(
        self,
        kernel_size: Any,
        stride: Any = None,
        padding: Any = 0,
        ceil_mode: bool = False,
        count_include_pad: bool = True,
        divisor_override: int | None = None,
        dilation: Any = 1,
    ) -> None:
        super().__init__(
            kernel_size, stride, padding, ceil_mode, count_include_pad, divisor_override
        )
        self.dilation = dilation


class LPPool(_Dilated):
    def __init__(
        self,
        norm_type: float,
        kernel_size: Any,
        stride: Any = None,
        ceil_mode: bool = False,
        padding: Any = 0,
        dilation: Any = 1,
    ) -> None:
        super().__init__(norm_type, kernel_size, stride, ceil_mode)
        self.padding = padding
        self.dilation = dilation


def _both(name: str) -> tuple[Any, Any]:
    return getattr(functional, name), getattr(torch.ops.fastpool, name)


def extreme_forward(name: str) -> Forward:
    function, op = _both(name)
    indices_function, indices_op = _both(f"{name}_with_indices")

    def forward(self, input: Tensor):  # type: ignore[no-untyped-def]
        window = (self.kernel_size, self.stride, self.padding, self.dilation, self.ceil_mode)
        if not torch.jit.is_scripting():
            return (indices_function if self.return_indices else function)(input, *window)
        if self.return_indices:
            return indices_op(input, *window)
        return op(input, *window)

    return forward


def sum_forward(name: str) -> Forward:
    function, op = _both(name)

    def forward(self: Any, input: Tensor) -> Tensor:
        window = (self.kernel_size, self.stride, self.padding, self.dilation, self.ceil_mode)
        if not torch.jit.is_scripting():
            return function(input, *window)
        return op(input, *window)

    return forward


def avg_1d_forward() -> Forward:
    function, op = _both("avg_pool1d")

    def forward(self: Any, input: Tensor) -> Tensor:
        window = (self.kernel_size, self.stride, self.padding, self.ceil_mode)
        if not torch.jit.is_scripting():
            return function(input, *window, self.count_include_pad, self.dilation)
        return op(input, *window, self.count_include_pad, self.dilation)

    return forward


def avg_forward(name: str) -> Forward:
    function, op = _both(name)

    def forward(self: Any, input: Tensor) -> Tensor:
        window = (self.kernel_size, self.stride, self.padding, self.ceil_mode)
        divisor = (self.count_include_pad, self.divisor_override)
        if not torch.jit.is_scripting():
            return function(input, *window, *divisor, self.dilation)
        return op(input, *window, *divisor, self.dilation)

    return forward


def lp_forward(name: str) -> Forward:
    function, op = _both(name)

    def forward(self: Any, input: Tensor) -> Tensor:
        stride = self.kernel_size if self.stride is None else self.stride
        window = (self.kernel_size, stride, self.ceil_mode, self.padding, self.dilation)
        if not torch.jit.is_scripting():
            return function(input, float(self.norm_type), *window)
        return op(input, float(self.norm_type), *window)

    return forward


def adaptive_avg_forward(name: str) -> Forward:
    function = getattr(functional, name)

    def forward(self: Any, input: Tensor) -> Tensor:
        return function(input, self.output_size)

    return forward


def adaptive_extreme_forward(name: str) -> Forward:
    function = getattr(functional, name)

    def forward(self, input: Tensor):  # type: ignore[no-untyped-def]
        return function(input, self.output_size, self.return_indices)

    return forward


def fractional_forward(name: str) -> Forward:
    function = getattr(functional, name)

    def forward(self, input: Tensor):  # type: ignore[no-untyped-def]
        size = (self.kernel_size, self.output_size, self.output_ratio)
        return function(input, size[0], size[1], size[2], self.return_indices, self._random_samples)

    return forward


def unpool_forward(name: str) -> Forward:
    function = getattr(functional, name)

    def forward(
        self: Any, input: Tensor, indices: Tensor, output_size: list[int] | None = None
    ) -> Tensor:
        return function(input, indices, self.kernel_size, self.stride, self.padding, output_size)

    return forward
