"""What each pooling function is, for code that treats them all by rule."""

from typing import Literal, NamedTuple

import torch


class Family(NamedTuple):
    windows: Literal["regular", "adaptive", "fractional", "unpooled"]
    reduction: Literal["max", "min", "average", "sum", "lp"]
    module: str
    #: The parameters that torch's function lacks, with the values that change nothing.
    added: tuple[tuple[str, int], ...] = ()


_FAMILIES = {
    "max_pool": Family("regular", "max", "MaxPool"),
    "min_pool": Family("regular", "min", "MinPool"),
    "avg_pool": Family("regular", "average", "AvgPool", (("dilation", 1),)),
    "sum_pool": Family("regular", "sum", "SumPool"),
    "lp_pool": Family("regular", "lp", "LPPool", (("padding", 0), ("dilation", 1))),
    "adaptive_max_pool": Family("adaptive", "max", "AdaptiveMaxPool"),
    "adaptive_min_pool": Family("adaptive", "min", "AdaptiveMinPool"),
    "adaptive_avg_pool": Family("adaptive", "average", "AdaptiveAvgPool"),
    "fractional_max_pool": Family("fractional", "max", "FractionalMaxPool"),
    "max_unpool": Family("unpooled", "max", "MaxUnpool"),
}


class Pooling(NamedTuple):
    function: str  # such as "max_pool2d", with or without indices
    rank: int
    family: Family
    with_indices: bool = False


_PLAIN = [
    Pooling(f"{name}{rank}d", rank, family)
    for name, family in _FAMILIES.items()
    for rank in ((2, 3) if family.windows == "fractional" else (1, 2, 3))
]
_WITH_INDICES = [
    each._replace(with_indices=True)
    for each in _PLAIN
    if each.family.reduction in ("max", "min") and each.family.windows != "unpooled"
]

#: By the name of the function.
POOLINGS = {each.function: each for each in _PLAIN}
POOLINGS |= {f"{each.function}_with_indices": each for each in _WITH_INDICES}
#: By the name of the module's class.
MODULES = {f"{each.family.module}{each.rank}d": each for each in _PLAIN}

_MAX_POOL_CLASSES = [
    (getattr(torch.nn, name), pooling)
    for name, pooling in MODULES.items()
    if pooling.family.reduction == "max" and pooling.family.windows in ("regular", "adaptive")
]


def max_pooling_of(module: torch.nn.Module) -> Pooling | None:
    """Its function, for a regular or adaptive max pool whose class has torch's or our `forward`."""
    for cls, pooling in _MAX_POOL_CLASSES:
        if isinstance(module, cls):
            forward = type(module).forward
            is_known = forward is cls.forward or forward.__module__.startswith("fastpool.")
            return pooling if is_known else None
    return None
