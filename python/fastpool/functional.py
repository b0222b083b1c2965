"""A stand-in for `torch.nn.functional`: pooling is fastpool's, and every other name is torch's."""

from typing import Any

import torch.nn.functional as _torch_functional

from fastpool import _functions as _make
from fastpool import _fused_functions as _make_fused

max_pool1d, max_pool1d_with_indices = _make.extreme_pool("max_pool1d")
max_pool2d, max_pool2d_with_indices = _make.extreme_pool("max_pool2d")
max_pool3d, max_pool3d_with_indices = _make.extreme_pool("max_pool3d")
adaptive_max_pool1d, adaptive_max_pool1d_with_indices = _make.adaptive_extreme_pool(
    "adaptive_max_pool1d"
)
adaptive_max_pool2d, adaptive_max_pool2d_with_indices = _make.adaptive_extreme_pool(
    "adaptive_max_pool2d"
)
adaptive_max_pool3d, adaptive_max_pool3d_with_indices = _make.adaptive_extreme_pool(
    "adaptive_max_pool3d"
)

min_pool1d, min_pool1d_with_indices = _make.extreme_pool("min_pool1d")
min_pool2d, min_pool2d_with_indices = _make.extreme_pool("min_pool2d")
min_pool3d, min_pool3d_with_indices = _make.extreme_pool("min_pool3d")
adaptive_min_pool1d, adaptive_min_pool1d_with_indices = _make.adaptive_extreme_pool(
    "adaptive_min_pool1d"
)
adaptive_min_pool2d, adaptive_min_pool2d_with_indices = _make.adaptive_extreme_pool(
    "adaptive_min_pool2d"
)
adaptive_min_pool3d, adaptive_min_pool3d_with_indices = _make.adaptive_extreme_pool(
    "adaptive_min_pool3d"
)

avg_pool1d = _make.avg_pool1d()
avg_pool2d = _make.avg_pool("avg_pool2d")
avg_pool3d = _make.avg_pool("avg_pool3d")

adaptive_avg_pool1d = _make.adaptive_avg_pool("adaptive_avg_pool1d")
adaptive_avg_pool2d = _make.adaptive_avg_pool("adaptive_avg_pool2d")
adaptive_avg_pool3d = _make.adaptive_avg_pool("adaptive_avg_pool3d")

sum_pool1d = _make.sum_pool("sum_pool1d")
sum_pool2d = _make.sum_pool("sum_pool2d")
sum_pool3d = _make.sum_pool("sum_pool3d")

lp_pool1d = _make.lp_pool("lp_pool1d")
lp_pool2d = _make.lp_pool("lp_pool2d")
lp_pool3d = _make.lp_pool("lp_pool3d")

max_unpool1d = _make.max_unpool("max_unpool1d")
max_unpool2d = _make.max_unpool("max_unpool2d")
max_unpool3d = _make.max_unpool("max_unpool3d")

fractional_max_pool2d, fractional_max_pool2d_with_indices = _make.fractional_max_pool(
    "fractional_max_pool2d"
)
fractional_max_pool3d, fractional_max_pool3d_with_indices = _make.fractional_max_pool(
    "fractional_max_pool3d"
)

fused_max_pool1d = _make_fused.fused_max_pool("fused_max_pool1d")
fused_max_pool2d = _make_fused.fused_max_pool("fused_max_pool2d")
fused_max_pool3d = _make_fused.fused_max_pool("fused_max_pool3d")
fused_adaptive_max_pool1d = _make_fused.fused_adaptive_max_pool("fused_adaptive_max_pool1d")
fused_adaptive_max_pool2d = _make_fused.fused_adaptive_max_pool("fused_adaptive_max_pool2d")
fused_adaptive_max_pool3d = _make_fused.fused_adaptive_max_pool("fused_adaptive_max_pool3d")

__all__ = [name for name in {**vars(_torch_functional), **globals()} if not name.startswith("_")]


def __getattr__(name: str) -> Any:
    return getattr(_torch_functional, name)


def __dir__() -> list[str]:
    return __all__
