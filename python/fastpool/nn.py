"""A stand-in for `torch.nn`: pooling modules are fastpool's, and every other name is torch's."""

import sys
from typing import Any

from torch import nn as _torch_nn

from fastpool import _docstrings, _modules
from fastpool import functional as functional
from fastpool._families import MODULES
from fastpool._forwards import UNPOOL_CONSTANTS, forward_calling
from fastpool._stand_ins import StandIn
from fastpool._submodules import SubmoduleFinder

__path__: list[str] = []  # a package, whose submodules the finder supplies
sys.meta_path.insert(0, SubmoduleFinder())


class MaxPool1d(StandIn, _modules.MaxPool, _torch_nn.MaxPool1d):
    """The largest value in each 1d window, as in torch, with every form of padding."""

    forward = _modules.extreme_forward("max_pool1d")


class MaxPool2d(StandIn, _modules.MaxPool, _torch_nn.MaxPool2d):
    """The largest value in each 2d window, as in torch, with every form of padding."""

    forward = _modules.extreme_forward("max_pool2d")


class MaxPool3d(StandIn, _modules.MaxPool, _torch_nn.MaxPool3d):
    """The largest value in each 3d window, as in torch, with every form of padding."""

    forward = _modules.extreme_forward("max_pool3d")


class MinPool1d(_modules.MinPool):
    """The smallest value in each 1d window."""

    forward = _modules.extreme_forward("min_pool1d")


class MinPool2d(_modules.MinPool):
    """The smallest value in each 2d window."""

    forward = _modules.extreme_forward("min_pool2d")


class MinPool3d(_modules.MinPool):
    """The smallest value in each 3d window."""

    forward = _modules.extreme_forward("min_pool3d")


class AvgPool1d(StandIn, _modules.AvgPool1d, _torch_nn.AvgPool1d):
    """The mean of each 1d window, as in torch, with `dilation` and every form of padding."""

    forward = _modules.avg_1d_forward()


class AvgPool2d(StandIn, _modules.AvgPool, _torch_nn.AvgPool2d):
    """The mean of each 2d window, as in torch, with `dilation` and every form of padding."""

    forward = _modules.avg_forward("avg_pool2d")


class AvgPool3d(StandIn, _modules.AvgPool, _torch_nn.AvgPool3d):
    """The mean of each 3d window, as in torch, with `dilation` and every form of padding."""

    forward = _modules.avg_forward("avg_pool3d")


class SumPool1d(_modules.SumPool):
    """The sum of each 1d window. A partial window is not rescaled."""

    forward = _modules.sum_forward("sum_pool1d")


class SumPool2d(_modules.SumPool):
    """The sum of each 2d window. A partial window is not rescaled."""

    forward = _modules.sum_forward("sum_pool2d")


class SumPool3d(_modules.SumPool):
    """The sum of each 3d window. A partial window is not rescaled."""

    forward = _modules.sum_forward("sum_pool3d")


class LPPool1d(StandIn, _modules.LPPool, _torch_nn.LPPool1d):
    """The Lp norm of each 1d window, as in torch, with `padding` and `dilation`."""

    forward = _modules.lp_forward("lp_pool1d")


class LPPool2d(StandIn, _modules.LPPool, _torch_nn.LPPool2d):
    """The Lp norm of each 2d window, as in torch, with `padding` and `dilation`."""

    forward = _modules.lp_forward("lp_pool2d")


class LPPool3d(StandIn, _modules.LPPool, _torch_nn.LPPool3d):
    """The Lp norm of each 3d window, as in torch, with `padding` and `dilation`."""

    forward = _modules.lp_forward("lp_pool3d")


class AdaptiveAvgPool1d(StandIn, _torch_nn.AdaptiveAvgPool1d):
    """Cuts a 1d input into `output_size` windows, and takes the mean of each."""

    forward = forward_calling("adaptive_avg_pool1d")


class AdaptiveAvgPool2d(StandIn, _torch_nn.AdaptiveAvgPool2d):
    """Cuts a 2d input into `output_size` windows, and takes the mean of each."""

    forward = forward_calling("adaptive_avg_pool2d")


class AdaptiveAvgPool3d(StandIn, _torch_nn.AdaptiveAvgPool3d):
    """Cuts a 3d input into `output_size` windows, and takes the mean of each."""

    forward = forward_calling("adaptive_avg_pool3d")


class AdaptiveMaxPool1d(StandIn, _torch_nn.AdaptiveMaxPool1d):
    """Cuts a 1d input into `output_size` windows, and takes the largest value in each."""

    forward = forward_calling("adaptive_max_pool1d")


class AdaptiveMaxPool2d(StandIn, _torch_nn.AdaptiveMaxPool2d):
    """Cuts a 2d input into `output_size` windows, and takes the largest value in each."""

    forward = forward_calling("adaptive_max_pool2d")


class AdaptiveMaxPool3d(StandIn, _torch_nn.AdaptiveMaxPool3d):
    """Cuts a 3d input into `output_size` windows, and takes the largest value in each."""

    forward = forward_calling("adaptive_max_pool3d")


class AdaptiveMinPool1d(_modules.AdaptiveMinPool):
    """Cuts a 1d input into `output_size` windows, and takes the smallest value in each."""

    forward = forward_calling("adaptive_min_pool1d")


class AdaptiveMinPool2d(_modules.AdaptiveMinPool):
    """Cuts a 2d input into `output_size` windows, and takes the smallest value in each."""

    forward = forward_calling("adaptive_min_pool2d")


class AdaptiveMinPool3d(_modules.AdaptiveMinPool):
    """Cuts a 3d input into `output_size` windows, and takes the smallest value in each."""

    forward = forward_calling("adaptive_min_pool3d")


class FractionalMaxPool2d(StandIn, _torch_nn.FractionalMaxPool2d):
    """Spaces windows over a 2d input at random, and takes the largest value in each."""

    forward = forward_calling("fractional_max_pool2d")


class FractionalMaxPool3d(StandIn, _torch_nn.FractionalMaxPool3d):
    """Spaces windows over a 3d input at random, and takes the largest value in each."""

    forward = forward_calling("fractional_max_pool3d")


class MaxUnpool1d(StandIn, _torch_nn.MaxUnpool1d):
    """Puts each value that a 1d max pool chose back at its index, among zeros."""

    __constants__ = UNPOOL_CONSTANTS
    forward = forward_calling("max_unpool1d")


class MaxUnpool2d(StandIn, _torch_nn.MaxUnpool2d):
    """Puts each value that a 2d max pool chose back at its index, among zeros."""

    __constants__ = UNPOOL_CONSTANTS
    forward = forward_calling("max_unpool2d")


class MaxUnpool3d(StandIn, _torch_nn.MaxUnpool3d):
    """Puts each value that a 3d max pool chose back at its index, among zeros."""

    __constants__ = UNPOOL_CONSTANTS
    forward = forward_calling("max_unpool3d")


for _name in MODULES:
    globals()[_name].__doc__ = _docstrings.of_module(globals()[_name])

__all__ = sorted({*(name for name in vars(_torch_nn) if not name.startswith("_")), *MODULES})


def __getattr__(name: str) -> Any:
    if name.startswith("__"):
        raise AttributeError(name)
    return getattr(_torch_nn, name)


def __dir__() -> list[str]:
    return __all__
