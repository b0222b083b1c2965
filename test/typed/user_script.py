"""A user's program, for mypy. Each `type: ignore` marks a mistake that it must find."""

import numpy as np
import torch
from torch import Tensor
from typing_extensions import assert_type

import fastpool
import fastpool.functional as F
from fastpool import nn

x = torch.randn(2, 3, 8, 8)
Pair = tuple[Tensor, Tensor]


def right(wants_indices: bool) -> None:
    assert_type(F.max_pool2d(x, 3, 2, "same"), Tensor)
    assert_type(F.min_pool2d(x, (3, 2), padding=((0, 1), (1, 1)), return_indices=True), Pair)
    assert_type(F.max_pool2d(x, 2, return_indices=wants_indices), Tensor | Pair)
    assert_type(F.max_pool2d_with_indices(x, [2, 2]), Pair)
    assert_type(F.avg_pool2d(x, np.int64(2), dilation=2, divisor_override=3), Tensor)
    assert_type(F.sum_pool2d(x, x.shape[2:]), Tensor)
    assert_type(F.lp_pool2d(x, torch.tensor(2.0), 2), Tensor)
    assert_type(F.adaptive_avg_pool2d(x, (None, 1)), Tensor)
    assert_type(F.adaptive_max_pool2d(x, 1, True), Pair)
    assert_type(F.fractional_max_pool2d(x, 2, output_ratio=0.5), Tensor)
    assert_type(F.max_unpool2d(*F.max_pool2d_with_indices(x, 2), 2, output_size=x.shape), Tensor)
    model = torch.nn.Sequential(
        nn.MaxPool2d(3, 1, "same"),
        nn.MinPool2d(2, padding=((0, 1), (0, 1))),
        nn.AvgPool2d(2, dilation=2),
        nn.LPPool2d(2, 2, padding=1),
        nn.AdaptiveMinPool2d((None, 1)),
    )
    assert_type(fastpool.convert(model), torch.nn.Sequential)
    model(x)


def wrong() -> None:
    F.max_pool2d(x, 2, strides=2)  # type: ignore[call-overload]
    F.max_pool2d(x, 2.5)  # type: ignore[call-overload]
    F.avg_pool2d(x)  # type: ignore[call-arg]
    F.avg_pool1d(x, 2, divisor_override=3)  # type: ignore[call-arg]
    F.sum_pool2d(x, 2, padding="full")  # type: ignore[arg-type]
    F.adaptive_avg_pool2d([1.0], 1)  # type: ignore[arg-type]
    nn.MaxPool2d(2.5)  # type: ignore[arg-type]
    nn.SumPool2d(2, return_indices=True)  # type: ignore[call-arg]


right(wants_indices=True)
