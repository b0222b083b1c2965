"""A stand-in for `torch.nn`: pooling modules are fastpool's, and every other name is torch's."""

import sys
from typing import Any

from torch import nn as _torch_nn

from fastpool import _modules
from fastpool import functional as functional
from fastpool._families import MODULES
from fastpool._forwards import UNPOOL_CONSTANTS, forward_calling
from fastpool._stand_ins import StandIn
from fastpool._submodules import SubmoduleFinder

__path__: list[str] = []  # a package, whose submodules the finder supplies
sys.meta_path.insert(0, SubmoduleFinder())


class MaxPool1d(StandIn, _modules.AnyPadding, _torch_nn.MaxPool1d):
    """`torch.nn.MaxPool1d`, with every form of padding."""

    forward = _modules.extreme_forward("max_pool1d")


class MaxPool2d(StandIn, _modules.AnyPadding, _torch_nn.MaxPool2d):
    """`torch.nn.MaxPool2d`, with every form of padding."""

    forward = _modules.extreme_forward("max_pool2d")


class MaxPool3d(StandIn, _modules.AnyPadding, _torch_nn.MaxPool3d):
    """`torch.nn.MaxPool3d`, with every form of padding."""

    forward = _modules.extreme_forward("max_pool3d")


class MinPool1d(_modules.MinPool):
    """The smallest value in each window. Takes the arguments of `MaxPool1d`."""

    forward = _modules.extreme_forward("min_pool1d")


class MinPool2d(_modules.MinPool):
    """The smallest value in each window. Takes the arguments of `MaxPool2d`."""

    forward = _modules.extreme_forward("min_pool2d")


class MinPool3d(_modules.MinPool):
    """The smallest value in each window. Takes the arguments of `MaxPool3d`."""

    forward = _modules.extreme_forward("min_pool3d")


class AvgPool1d(StandIn, _modules.AvgPool1d, _torch_nn.AvgPool1d):
    """`torch.nn.AvgPool1d`, with `dilation` and every form of padding."""

    forward = _modules.avg_1d_forward()


class AvgPool2d(StandIn, _modules.AvgPool, _torch_nn.AvgPool2d):
    """`torch.nn.AvgPool2d`, with `dilation` and every form of padding."""

    forward = _modules.avg_forward("avg_pool2d")


class AvgPool3d(StandIn, _modules.AvgPool, _torch_nn.AvgPool3d):
    """`torch.nn.AvgPool3d`, with `dilation` and every form of padding."""

    forward = _modules.avg_forward("avg_pool3d")


class SumPool1d(_modules.SumPool):
    """The plain sum of each window."""

    forward = _modules.sum_forward("sum_pool1d")


class SumPool2d(_modules.SumPool):
    """The plain sum of each window."""

    forward = _modules.sum_forward("sum_pool2d")


class SumPool3d(_modules.SumPool):
    """The plain sum of each window."""

    forward = _modules.sum_forward("sum_pool3d")


class LPPool1d(StandIn, _modules.LPPool, _torch_nn.LPPool1d):
    """`torch.nn.LPPool1d`, with `padding` and `dilation`."""

    forward = _modules.lp_forward("lp_pool1d")


class LPPool2d(StandIn, _modules.LPPool, _torch_nn.LPPool2d):
    """`torch.nn.LPPool2d`, with `padding` and `dilation`."""

    forward = _modules.lp_forward("lp_pool2d")


class LPPool3d(StandIn, _modules.LPPool, _torch_nn.LPPool3d):
    """`torch.nn.LPPool3d`, with `padding` and `dilation`."""

    forward = _modules.lp_forward("lp_pool3d")


class AdaptiveAvgPool1d(StandIn, _torch_nn.AdaptiveAvgPool1d):
    """`torch.nn.AdaptiveAvgPool1d`."""

    forward = forward_calling("adaptive_avg_pool1d")


class AdaptiveAvgPool2d(StandIn, _torch_nn.AdaptiveAvgPool2d):
    """`torch.nn.AdaptiveAvgPool2d`."""

    forward = forward_calling("adaptive_avg_pool2d")


class AdaptiveAvgPool3d(StandIn, _torch_nn.AdaptiveAvgPool3d):
    """`torch.nn.AdaptiveAvgPool3d`."""

    forward = forward_calling("adaptive_avg_pool3d")


class AdaptiveMaxPool1d(StandIn, _torch_nn.AdaptiveMaxPool1d):
    """`torch.nn.AdaptiveMaxPool1d`."""

    forward = forward_calling("adaptive_max_pool1d")


class AdaptiveMaxPool2d(StandIn, _torch_nn.AdaptiveMaxPool2d):
    """`torch.nn.AdaptiveMaxPool2d`."""

    forward = forward_calling("adaptive_max_pool2d")


class AdaptiveMaxPool3d(StandIn, _torch_nn.AdaptiveMaxPool3d):
    """`torch.nn.AdaptiveMaxPool3d`."""

    forward = forward_calling("adaptive_max_pool3d")


class AdaptiveMinPool1d(_modules.AdaptiveMinPool):
    """The smallest value in each window of `AdaptiveMaxPool1d`."""

    forward = forward_calling("adaptive_min_pool1d")


class AdaptiveMinPool2d(_modules.AdaptiveMinPool):
    """The smallest value in each window of `AdaptiveMaxPool2d`."""

    forward = forward_calling("adaptive_min_pool2d")


class AdaptiveMinPool3d(_modules.AdaptiveMinPool):
    """The smallest value in each window of `AdaptiveMaxPool3d`."""

    forward = forward_calling("adaptive_min_pool3d")


class FractionalMaxPool2d(StandIn, _torch_nn.FractionalMaxPool2d):
    """`torch.nn.FractionalMaxPool2d`."""

    forward = forward_calling("fractional_max_pool2d")


class FractionalMaxPool3d(StandIn, _torch_nn.FractionalMaxPool3d):
    """`torch.nn.FractionalMaxPool3d`."""

    forward = forward_calling("fractional_max_pool3d")


class MaxUnpool1d(StandIn, _torch_nn.MaxUnpool1d):
    """`torch.nn.MaxUnpool1d`."""

    __constants__ = UNPOOL_CONSTANTS
    forward = forward_calling("max_unpool1d")


class MaxUnpool2d(StandIn, _torch_nn.MaxUnpool2d):
    """`torch.nn.MaxUnpool2d`."""

    __constants__ = UNPOOL_CONSTANTS
    forward = forward_calling("max_unpool2d")


class MaxUnpool3d(StandIn, _torch_nn.MaxUnpool3d):
    """`torch.nn.MaxUnpool3d`."""

    __constants__ = UNPOOL_CONSTANTS
    forward = forward_calling("max_unpool3d")


__all__ = sorted({*(name for name in vars(_torch_nn) if not name.startswith("_")), *MODULES})


def __getattr__(name: str) -> Any:
    if name.startswith("__"):
        raise AttributeError(name)
    return getattr(_torch_nn, name)


def __dir__() -> list[str]:
    return __all__
