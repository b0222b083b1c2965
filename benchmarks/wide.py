"""Seeded random rows for finding cliffs: every size, kernel, stride and dilation is log-uniform."""

import math
import random
from collections.abc import Iterator
from typing import Any

from rows import Row
from untuned import FAMILIES, FLOATS

_VIEWS = ["channels first", "channels last", "crop first", "crop last", "transposed first"]


def _between(rng: random.Random, least: float, most: float) -> int:
    return int(math.exp(rng.uniform(math.log(least), math.log(most + 1))))


def _shape(rng: random.Random, rank: int, elements: int) -> tuple[int, ...]:
    """Each size takes its share of what the others have left, in a random order."""
    sizes, left = [], elements
    for _ in range(rank + 1):
        sizes.append(_between(rng, 1, left))
        left //= sizes[-1]
    sizes.append(left)
    rng.shuffle(sizes)
    return tuple(sizes)


def _arguments(
    rng: random.Random, family: str, sizes: tuple[int, ...]
) -> tuple[dict[str, Any], float]:
    """With about how many taps torch reads for each input."""
    if family.startswith("adaptive"):
        outputs = [_between(rng, 1, 2 * size) for size in sizes]
        return {"output_size": outputs}, math.prod(
            1 + o / n for o, n in zip(outputs, sizes, strict=True)
        )
    if family == "max_unpool":
        kernel = [_between(rng, 1, 4) for _ in sizes]
        return {"kernel_size": kernel}, math.prod(kernel) ** 2
    kernel = [_between(rng, 1, size) for size in sizes]
    if family.startswith("fractional"):
        outputs = [_between(rng, 1, max(n - k, 1)) for n, k in zip(sizes, kernel, strict=True)]
        # torch's 3d op wants room to spare.
        fits = len(sizes) == 2 or all(k < n for n, k in zip(sizes, kernel, strict=True))
        taps = math.prod(kernel + outputs) / math.prod(sizes) if fits else math.inf
        return {"kernel_size": kernel, "output_size": outputs}, taps
    stride = [
        _between(rng, 1, 2 * k if rng.random() < 0.8 else n)
        for n, k in zip(sizes, kernel, strict=True)
    ]
    args: dict[str, Any] = {
        "kernel_size": kernel,
        "stride": stride,
        "ceil_mode": rng.random() < 0.2,
    }
    if family == "lp_pool":
        args |= {"kernel_size": kernel if len(sizes) > 1 else kernel[0], "norm_type": 2}
    elif family in ("max_pool", "min_pool") and rng.random() < 0.4:
        args["dilation"] = [
            _between(rng, 1, max((n - 1) // max(k - 1, 1), 1))
            for n, k in zip(sizes, kernel, strict=True)
        ]
    elif rng.random() < 0.5:
        args["padding"] = [k // 2 for k in kernel]
    if family == "avg_pool":
        args["count_include_pad"] = rng.random() < 0.5
    return args, math.prod(kernel) / math.prod(stride)


def wide_rows(seed: int, count: int, device: str) -> Iterator[Row]:
    rng = random.Random(seed)
    while count > 0:
        family = rng.choices(list(FAMILIES), list(FAMILIES.values()))[0]
        rank = rng.choice([2, 2, 3] if family.startswith("fractional") else [1, 2, 2, 3])
        elements = _between(rng, 1 << 14, 1 << 20 if device == "cpu" else 1 << 25)
        shape = _shape(rng, rank, elements)
        args, taps = _arguments(rng, family, shape[2:])
        if taps > 32:  # torch would take most of the run
            continue
        layout = rng.choice(["first", "last"] * 5 + _VIEWS)
        dtype, mode = rng.choice(FLOATS), rng.choice(["infer", "infer", "train", "train", "sum"])
        op, count = f"{family}{rank}d", count - 1
        yield Row(f"{op} {list(shape)} {args}", op, shape, args, layout, dtype, mode)
