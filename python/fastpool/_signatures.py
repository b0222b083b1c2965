"""The signature of each family of functions, for editors and type checkers.

The definitions cannot serve: TorchScript reads their annotations, and allows each argument and
result only one type.
"""

from collections.abc import Sequence
from typing import Literal, Protocol, SupportsIndex, TypeAlias, TypeVar, overload

from torch import Tensor

Size: TypeAlias = SupportsIndex | Sequence[SupportsIndex]
Padding: TypeAlias = Size | Literal["same", "valid"] | Sequence[Sequence[SupportsIndex]]
OutputSize: TypeAlias = SupportsIndex | Sequence[SupportsIndex | None]
Ratio: TypeAlias = float | Sequence[float]
Pair: TypeAlias = tuple[Tensor, Tensor]
#: What a function returns unless it is asked for indices: a `Pair` for its `_with_indices` form.
Result = TypeVar("Result", covariant=True)


class ExtremePool(Protocol[Result]):
    @overload
    def __call__(
        self,
        input: Tensor,
        kernel_size: Size,
        stride: Size | None = None,
        padding: Padding = 0,
        dilation: Size = 1,
        ceil_mode: bool = False,
        return_indices: Literal[False] = False,
    ) -> Result:
        """The largest or smallest value in each window."""

    @overload
    def __call__(
        self,
        input: Tensor,
        kernel_size: Size,
        stride: Size | None = None,
        padding: Padding = 0,
        dilation: Size = 1,
        ceil_mode: bool = False,
        return_indices: Literal[True] = ...,
    ) -> Pair:
        """The largest or smallest value in each window, and its index."""

    @overload
    def __call__(
        self,
        input: Tensor,
        kernel_size: Size,
        stride: Size | None = None,
        padding: Padding = 0,
        dilation: Size = 1,
        ceil_mode: bool = False,
        return_indices: bool = False,
    ) -> Result | Pair: ...


class AvgPool1d(Protocol):
    def __call__(
        self,
        input: Tensor,
        kernel_size: Size,
        stride: Size | None = None,
        padding: Padding = 0,
        ceil_mode: bool = False,
        count_include_pad: bool = True,
        dilation: Size = 1,
    ) -> Tensor:
        """The mean of each window."""


class AvgPool(Protocol):
    def __call__(
        self,
        input: Tensor,
        kernel_size: Size,
        stride: Size | None = None,
        padding: Padding = 0,
        ceil_mode: bool = False,
        count_include_pad: bool = True,
        divisor_override: int | None = None,
        dilation: Size = 1,
    ) -> Tensor:
        """The mean of each window."""


class SumPool(Protocol):
    def __call__(
        self,
        input: Tensor,
        kernel_size: Size,
        stride: Size | None = None,
        padding: Padding = 0,
        dilation: Size = 1,
        ceil_mode: bool = False,
    ) -> Tensor:
        """The sum of each window."""


class LpPool(Protocol):
    def __call__(
        self,
        input: Tensor,
        norm_type: float | Tensor,
        kernel_size: Size,
        stride: Size | None = None,
        ceil_mode: bool = False,
        padding: Padding = 0,
        dilation: Size = 1,
    ) -> Tensor:
        """`(sum of x ** p) ** (1 / p)` of each window, where p is `norm_type`."""


class AdaptiveAvgPool(Protocol):
    def __call__(self, input: Tensor, output_size: OutputSize) -> Tensor:
        """The mean of each of the windows that give `output_size`."""


class AdaptiveExtremePool(Protocol[Result]):
    @overload
    def __call__(
        self, input: Tensor, output_size: OutputSize, return_indices: Literal[False] = False
    ) -> Result:
        """The extreme of each of the windows that give `output_size`."""

    @overload
    def __call__(
        self, input: Tensor, output_size: OutputSize, return_indices: Literal[True] = ...
    ) -> Pair:
        """The extreme of each of the windows that give `output_size`, and its index."""

    @overload
    def __call__(
        self, input: Tensor, output_size: OutputSize, return_indices: bool = False
    ) -> Result | Pair: ...


class FractionalMaxPool(Protocol[Result]):
    @overload
    def __call__(
        self,
        input: Tensor,
        kernel_size: Size,
        output_size: Size | None = None,
        output_ratio: Ratio | None = None,
        return_indices: Literal[False] = False,
        _random_samples: Tensor | None = None,
    ) -> Result:
        """The largest value in each of some randomly spaced windows."""

    @overload
    def __call__(
        self,
        input: Tensor,
        kernel_size: Size,
        output_size: Size | None = None,
        output_ratio: Ratio | None = None,
        return_indices: Literal[True] = ...,
        _random_samples: Tensor | None = None,
    ) -> Pair:
        """The largest value in each of some randomly spaced windows, and its index."""

    @overload
    def __call__(
        self,
        input: Tensor,
        kernel_size: Size,
        output_size: Size | None = None,
        output_ratio: Ratio | None = None,
        return_indices: bool = False,
        _random_samples: Tensor | None = None,
    ) -> Result | Pair: ...


class MaxUnpool(Protocol):
    def __call__(
        self,
        input: Tensor,
        indices: Tensor,
        kernel_size: Size,
        stride: Size | None = None,
        padding: Size = 0,
        output_size: Size | None = None,
    ) -> Tensor:
        """Puts each value back at its index, among zeros."""
