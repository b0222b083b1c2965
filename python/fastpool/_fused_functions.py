"""Makes the functions that run a batch norm, an activation and a max pool as one op.

As in `_functions.py`, each has one body for Python and one for TorchScript.
"""

# TorchScript knows a list that broadcasts only when it is spelt `Optional[...]`.
# ruff: noqa: UP045

from collections.abc import Sequence
from typing import Any, Literal, Optional, Protocol, SupportsIndex, TypeAlias

import torch
from torch import Tensor

from fastpool._calling import caller
from fastpool._functions import BroadcastingList1, Function

Sizes: TypeAlias = SupportsIndex | Sequence[SupportsIndex]
Padding: TypeAlias = Sizes | Literal["same", "valid"] | Sequence[Sizes]
Activation: TypeAlias = Literal["none", "relu", "relu6", "leaky_relu"]


class FusedMaxPool(Protocol):
    def __call__(
        self,
        input: Tensor,
        kernel_size: Sizes,
        stride: Sizes | None = None,
        padding: Padding = 0,
        dilation: Sizes = 1,
        ceil_mode: bool = False,
        running_mean: Tensor | None = None,
        running_var: Tensor | None = None,
        weight: Tensor | None = None,
        bias: Tensor | None = None,
        use_batch_stats: bool = False,
        momentum: float = 0.1,
        eps: float = 1e-5,
        activation: Activation = "relu",
        negative_slope: float = 0.01,
    ) -> Tensor: ...


class FusedAdaptiveMaxPool(Protocol):
    def __call__(
        self,
        input: Tensor,
        output_size: SupportsIndex | Sequence[SupportsIndex | None],
        running_mean: Tensor | None = None,
        running_var: Tensor | None = None,
        weight: Tensor | None = None,
        bias: Tensor | None = None,
        use_batch_stats: bool = False,
        momentum: float = 0.1,
        eps: float = 1e-5,
        activation: Activation = "relu",
        negative_slope: float = 0.01,
    ) -> Tensor: ...


_DOCSTRING = """`{pool}(activation(batch_norm(input)))`, without the full-size tensors between.

The norm is applied if `use_batch_stats` is true or `running_mean` is given.

Args:
    input: a tensor of shape `(batch, channels, {axes})`. Without a norm the batch is optional.
{window}
    running_mean: the norm's mean for each channel, updated in place if `use_batch_stats`.
    running_var: the norm's variance for each channel, updated in the same way.
    weight: the norm's scale for each channel, which may be negative or zero.
    bias: the norm's shift for each channel.
    use_batch_stats: whether to normalize by the statistics of `input`, as in training.
    momentum: the share of the batch's statistics in the updated running ones.
    eps: what is added to the variance.
    activation: "none", "relu", "relu6" or "leaky_relu".
    negative_slope: the slope of "leaky_relu" below zero. It must not be negative.

Example:
    >>> import torch, fastpool
    >>> x = torch.randn(2, 3, {sizes})
    >>> fastpool.functional.fused_{pool}(x, 2, use_batch_stats=True).shape
    torch.Size([2, 3, {pooled}])
"""
_REGULAR = """\
    kernel_size: the size of a window, as one int or one for each axis.
    stride: the step between windows. None means `kernel_size`.
    padding: ints for both sides, one (before, after) pair for each axis, "same" or "valid".
    dilation: the step between the elements of a window.
    ceil_mode: whether to keep a last window that runs past the end."""
_ADAPTIVE = "    output_size: the size of the result, in which None keeps an axis."


def _published(function: Function, name: str, window: str) -> Any:
    rank = int(name[-2])
    function.__name__ = function.__qualname__ = name
    function.__module__ = "fastpool.functional"
    function.__doc__ = _DOCSTRING.format(
        pool=name.removeprefix("fused_"),
        axes=", ".join(["depth", "height", "width"][-rank:]),
        window=window,
        sizes=", ".join("4" * rank),
        pooled=", ".join("2" * rank),
    )
    return function


def fused_max_pool(name: str) -> FusedMaxPool:
    op, call = getattr(torch.ops.fastpool, name), caller(name)

    def fused(
        input: Tensor,
        kernel_size: BroadcastingList1[int],
        stride: Optional[BroadcastingList1[int]] = None,
        padding: BroadcastingList1[int] = 0,
        dilation: BroadcastingList1[int] = 1,
        ceil_mode: bool = False,
        running_mean: Optional[Tensor] = None,
        running_var: Optional[Tensor] = None,
        weight: Optional[Tensor] = None,
        bias: Optional[Tensor] = None,
        use_batch_stats: bool = False,
        momentum: float = 0.1,
        eps: float = 1e-5,
        activation: str = "relu",
        negative_slope: float = 0.01,
    ) -> Tensor:
        norm = (running_mean, running_var, weight, bias, use_batch_stats, momentum, eps)
        window = (padding, dilation, ceil_mode)
        if not torch.jit.is_scripting():
            return call(input, kernel_size, stride, *window, *norm, activation, negative_slope)
        steps = kernel_size if stride is None else stride
        return op(input, kernel_size, steps, *window, *norm, activation, negative_slope)

    return _published(fused, name, _REGULAR)


def fused_adaptive_max_pool(name: str) -> FusedAdaptiveMaxPool:
    op, call = getattr(torch.ops.fastpool, name), caller(name)

    def fused(
        input: Tensor,
        output_size: BroadcastingList1[int],
        running_mean: Optional[Tensor] = None,
        running_var: Optional[Tensor] = None,
        weight: Optional[Tensor] = None,
        bias: Optional[Tensor] = None,
        use_batch_stats: bool = False,
        momentum: float = 0.1,
        eps: float = 1e-5,
        activation: str = "relu",
        negative_slope: float = 0.01,
    ) -> Tensor:
        norm = (running_mean, running_var, weight, bias, use_batch_stats, momentum, eps)
        if not torch.jit.is_scripting():
            return call(input, output_size, *norm, activation, negative_slope)
        return op(input, output_size, *norm, activation, negative_slope)

    return _published(fused, name, _ADAPTIVE)
