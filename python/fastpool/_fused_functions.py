"""Makes the functions that run a batch norm, an activation and a max pool as one op.

As in `_functions.py`, each has one body for Python and one for TorchScript.
"""

# TorchScript knows a list that broadcasts only when it is spelt `Optional[...]`.
# ruff: noqa: UP045

from typing import Literal, Optional, Protocol, TypeAlias

import torch
from torch import Tensor

from fastpool._calling import caller
from fastpool._functions import BroadcastingList1, _published
from fastpool._signatures import OutputSize, Padding, Size

Activation: TypeAlias = Literal["none", "relu", "relu6", "leaky_relu"]


class FusedMaxPool(Protocol):
    def __call__(
        self,
        input: Tensor,
        kernel_size: Size,
        stride: Size | None = None,
        padding: Padding = 0,
        dilation: Size = 1,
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
        output_size: OutputSize,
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

    return _published(fused, name)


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

    return _published(fused, name)
