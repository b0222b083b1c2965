"""Seeded random rows, which no constant was tuned to."""

import math
import random
from collections.abc import Iterator
from typing import Any

from rows import Row

FAMILIES = {
    "max_pool": 6,
    "avg_pool": 5,
    "adaptive_avg_pool": 3,
    "adaptive_max_pool": 3,
    "min_pool": 1,
    "sum_pool": 1,
    "lp_pool": 1,
    "fractional_max_pool": 1,
    "max_unpool": 1,
}
FLOATS = ["float32", "float32", "float32", "bfloat16", "float16", "float64"]


def _shape(rng: random.Random, rank: int, elements: int) -> tuple[int, ...]:
    kind = rng.random()
    if kind < 0.05:  # one huge plane
        return (1, 1, *[round(elements ** (1 / rank)) | 1] * rank)
    if kind < 0.1:  # a million tiny ones
        return (1000, 1000, *[[5], [2, 3], [2, 2, 2]][rank - 1])
    longest = [5000, 300, 60][rank - 1]
    while True:
        sizes = [round(math.exp(rng.uniform(math.log(7), math.log(longest)))) for _ in range(rank)]
        channels = rng.choice([1, 3, 19, 24, 64, 100, 256, 513])
        batch = rng.choice([1, max(elements // (channels * math.prod(sizes)), 1)])
        if elements / 8 <= batch * channels * math.prod(sizes) <= elements * 2:
            return (batch, channels, *sizes)


def _arguments(rng: random.Random, family: str, sizes: tuple[int, ...]) -> dict[str, Any]:
    def per_axis(choices: list[int], limit: bool = True) -> list[int]:
        shared = rng.choice(choices) if rng.random() < 0.6 else None
        picked = [shared or rng.choice(choices) for _ in sizes]
        return [min(*pair) for pair in zip(picked, sizes, strict=True)] if limit else picked

    if family.startswith("adaptive"):
        return {"output_size": per_axis([1, 1, 2, 3, 5, 7, 12, 40])}
    if family.startswith("fractional"):
        outputs = [max(size * 2 // 3 - 1, 1) for size in sizes]
        return {"kernel_size": 2 if min(sizes) > 2 else 1, "output_size": outputs}
    if family == "max_unpool":
        return {"kernel_size": 2}
    kernel = per_axis([2, 3, 3, 4, 5, 7, 11][: 5 if len(sizes) == 3 else 7])
    stride = kernel if rng.random() < 0.25 else per_axis([1, 1, 2, 2, 3, 5], limit=False)
    args: dict[str, Any] = {
        "kernel_size": kernel,
        "stride": stride,
        "ceil_mode": rng.random() < 0.2,
    }
    if family == "lp_pool":
        args["kernel_size"] = kernel if len(sizes) > 1 else kernel[0]  # torch takes no list in 1d
        return args | {"norm_type": rng.choice([1, 2, 3])}
    args["padding"] = [k // 2 for k in kernel] if rng.random() < 0.5 else 0
    if family == "avg_pool":
        args["count_include_pad"] = rng.random() < 0.5
    elif family != "sum_pool" and rng.random() < 0.25:
        args["dilation"] = [2 if 2 * k <= n else 1 for k, n in zip(kernel, sizes, strict=True)]
    return args


def untuned_rows(seed: int, count: int, device: str) -> Iterator[Row]:
    rng = random.Random(seed)
    for _ in range(count):
        family = rng.choices(list(FAMILIES), list(FAMILIES.values()))[0]
        rank = rng.choice([2, 2, 3] if family.startswith("fractional") else [1, 2, 2, 2, 3])
        elements = (1 << 21 if device == "cpu" else 1 << 25) >> (rank * (family == "max_unpool"))
        shape = _shape(rng, rank, elements)
        args = _arguments(rng, family, shape[2:])
        dtype, mode = rng.choice(FLOATS), rng.choice(["infer", "infer", "train", "sum"])
        if family in ("max_pool", "min_pool", "adaptive_max_pool"):
            if rng.random() < 0.15:
                dtype, mode = rng.choice(["uint8", "int16", "int32", "int64"]), "infer"
            if rng.random() < 0.2:
                args["return_indices"] = True
        layout = rng.choice(["first"] * 4 + ["last"] * 3 + ["sliced", "unaligned"])
        op = f"{family}{rank}d"
        yield Row(f"{op} {list(shape)} {args}", op, shape, args, layout, dtype, mode)
