"""Seeded random pooling calls, over op, geometry, dtype, strides, alignment and special values."""

import math
import random
from dataclasses import dataclass, replace

import numpy as np
import torch

FLOATS = [torch.float32, torch.float32, torch.bfloat16, torch.float16, torch.float64]
INTEGERS = [torch.bool, torch.uint8, torch.int8, torch.int16, torch.int32, torch.int64]
LAYOUTS = ["first", "last"] * 3 + ["permuted", "sliced"]
LAYOUTS += ["unaligned", "unaligned last", "cropped", "cropped last"]
LAYOUTS += ["window", "window last", "window", "window last"]
FAMILIES = {
    "max_pool": 6,
    "min_pool": 2,
    "avg_pool": 5,
    "sum_pool": 1,
    "lp_pool": 2,
    "adaptive_avg_pool": 3,
    "adaptive_max_pool": 3,
    "adaptive_min_pool": 1,
    "fractional_max_pool": 1,
    "max_unpool": 1,
}


@dataclass
class Case:
    seed: int
    family: str
    shape: tuple
    batched: bool
    dtype: torch.dtype
    layout: str
    values: str
    arguments: dict

    @property
    def rank(self):
        return len(self.shape) - 2

    @property
    def name(self):
        return f"{self.family}{self.rank}d"


def _regular_axis(rng, size):
    style = rng.random()
    if style < 0.4:
        k, s, d = *rng.choice([(2, 2), (3, 2), (3, 1), (5, 1), (1, 1), (4, 4), (8, 8)]), 1
    elif style < 0.5:
        k, s, d = size, rng.choice([1, size]), 1
    elif style < 0.7:
        k, s, d = rng.randint(1, min(2 * size, 70)), rng.choice([1, 1, 2, 3, 16]), 1
    else:
        k, s, d = rng.randint(1, 7), rng.randint(1, 5), rng.choice([1, 1, 2, 3, 9])
    extent = d * (k - 1) + 1
    pad = rng.choice([0, 0, k // 2, rng.randrange(extent)])
    pad = max(pad, min(math.ceil((extent - size) / 2), extent - 1))
    return k, s, d, pad


def _regular_arguments(rng, sizes, family):
    axes = [_regular_axis(rng, size) for size in sizes]
    if len(sizes) > 1 and rng.random() < 0.5:
        axes[-2] = axes[-1] = _regular_axis(rng, min(sizes[-2:]))
        if (
            rng.random() < 0.3 and min(sizes[-2:]) > 2
        ):  # the usual windows have kernels of their own
            k, s = rng.choice([(2, 2), (3, 2), (3, 1)])
            axes[-2:] = [(k, s, 1, rng.randrange(k - 1)) for _ in range(2)]
    kernel, stride, dilation, padding = zip(*axes, strict=True)
    arguments = {"kernel_size": kernel, "stride": stride, "padding": padding}
    arguments["ceil_mode"] = rng.random() < 0.3
    if max(dilation) > 1:
        arguments["dilation"] = dilation
    form = rng.random()
    if form < 0.1:
        arguments |= {"padding": "same", "ceil_mode": False}
    elif form < 0.25:
        pairs = [[p, rng.randint(p, d * (k - 1))] for k, _, d, p in axes]
        arguments["padding"] = tuple(tuple(rng.sample(pair, 2)) for pair in pairs)
    if family == "avg_pool":
        arguments["count_include_pad"] = rng.random() < 0.5
        if len(sizes) > 1 and rng.random() < 0.15:
            arguments["divisor_override"] = rng.choice([1, 3, -2])
    if family == "lp_pool":
        arguments["norm_type"] = rng.choice([1, 2, 2, 3, 0.5, 1.7, -1, math.inf, -math.inf])
    work = math.prod(
        ((n + 2 * d * k) // s + 1) * k for n, (k, s, d, _) in zip(sizes, axes, strict=True)
    )
    return arguments, work


def _arguments(rng, sizes, family):
    """The arguments, and about how many taps one plane has."""
    if family.startswith("adaptive"):
        choices = [[1, 1, 2, 3, 7, None, max(n // 2, 1), rng.randint(1, 2 * n)] for n in sizes]
        outputs = [1] * len(sizes) if rng.random() < 0.25 else [rng.choice(c) for c in choices]
        return {"output_size": tuple(outputs)}, math.prod(sizes) * 2 ** len(sizes)
    if family.startswith("fractional"):
        kernel = [rng.randint(1, min(n, rng.choice([3, 20]))) for n in sizes]
        outputs = [rng.randint(1, n - k + 1) for n, k in zip(sizes, kernel, strict=True)]
        return {"kernel_size": kernel, "output_size": outputs}, 4 * math.prod(kernel + outputs)
    if family == "max_unpool":
        kernel = [rng.choice([1, 2, 2, 3, 4]) for _ in sizes]
        spare = [rng.choice([0, 0, rng.randint(1 - k, k - 1)]) for k in kernel]
        size = [n * k + extra for n, k, extra in zip(sizes, kernel, spare, strict=True)]
        arguments = {"kernel_size": kernel, "output_size": size if any(spare) else None}
        return arguments, 20 * math.prod(sizes)
    return _regular_arguments(rng, sizes, family)


def make_case(seed):
    rng = random.Random(seed)
    family = rng.choices(list(FAMILIES), FAMILIES.values())[0]
    rank = rng.choice([2, 2, 3] if family.startswith("fractional") else [1, 2, 2, 3])
    # A few cases are large enough for several tiles, threads and blocks.
    budget = rng.choices([20_000, 200_000, 3_000_000], [70, 27, 3])[0]
    while True:
        longest = rng.choice([[9, 70, 600, 70_000], [5, 20, 70, 400], [4, 9, 20, 50]][rank - 1])
        sizes = [rng.choice([rng.randint(1, longest), 8 * rng.randint(1, 4)]) for _ in range(rank)]
        arguments, work = _arguments(rng, sizes, family)
        batch = rng.choices([0, 1, 2, 3, 11], [1, 40, 30, 10, 10])[0]
        channels = rng.choice([1, 1, 2, 3, 4, 8, 16, 19, 40, 64, 136, 1100])
        if budget / 100 <= max(batch, 1) * channels * work <= budget:
            break
    return _completed(rng, seed, family, (batch, channels, *sizes), arguments)


def make_long_line(seed):
    """So few lines, and so long, that the CPU kernels cut them into segments."""
    rng = random.Random(seed)
    family = rng.choice(["max_pool", "min_pool", "avg_pool", "avg_pool", "sum_pool", "lp_pool"])
    arguments, _ = _regular_arguments(rng, [rng.choice([7, 40])], family)
    shape = (rng.choice([1, 2]), rng.choice([1, 1, 3]), rng.randint(9_000, 40_000))
    return _completed(rng, seed, family, shape, arguments)


def make_small_planes(seed):
    """So many that they are staged as channels, or share their divisors."""
    rng = random.Random(seed)
    family = rng.choices(list(FAMILIES), FAMILIES.values())[0]
    sizes = [rng.randint(1, 24) for _ in range(2 if "fractional" in family else rng.randint(1, 2))]
    arguments, work = _arguments(rng, sizes, family)
    channels = rng.choice([1, 3])
    planes = max(min(rng.randint(30, 300), 1_000_000 // (work * channels)), 1)
    return _completed(rng, seed, family, (planes, channels, *sizes), arguments)


def make_many_channels(seed):
    """So many that the CPU kernels stream the pixels of a large window one at a time."""
    rng = random.Random(seed)
    family = rng.choice(["adaptive_avg_pool", "adaptive_max_pool"])
    sizes = [rng.randint(1, 7), rng.randint(5, 40)][:: rng.choice([1, -1])]
    arguments = {"output_size": tuple(rng.randint(1, 3) for _ in sizes)}
    case = _completed(rng, seed, family, (1, rng.randint(500, 2700), *sizes), arguments)
    return replace(case, layout="last")


def make_uneven_work(seed):
    """Few images and much work, so that how it is shared out depends on the threads."""
    rng = random.Random(seed)
    families = ["avg_pool", "lp_pool", "adaptive_avg_pool", "max_pool", "fractional_max_pool"]
    family = rng.choices(families, [4, 1, 4, 1, 1])[0]
    rank = rng.choice([2, 2, 3] if "fractional" in family else [1, 2, 2, 3])
    while True:
        sizes = [rng.choice([1, 2, 3, 20, 45, 130, 300, 1000, 70_000]) for _ in range(rank)]
        shape = (rng.choice([1, 3]), rng.choice([1, 3, 19, 64, 65, 80, 128, 136, 530]), *sizes)
        if 100_000 <= math.prod(shape) <= 1_500_000:
            arguments, work = _arguments(rng, sizes, family)
            if work * shape[0] * shape[1] <= 30_000_000:
                return _completed(rng, seed, family, shape, arguments)


def make_batch(seed):
    """Sums over a batch that is large enough to be planned otherwise than one of its samples."""
    rng = random.Random(seed)
    families = {name: share for name, share in FAMILIES.items() if name != "max_unpool"}
    family = rng.choices(list(families), families.values())[0]
    rank = rng.choice([2, 2, 3] if "fractional" in family else [1, 2, 2, 3])
    budget = rng.choices([30_000, 300_000], [9, 1])[0]
    while True:
        sizes = [rng.randint(1, rng.choice([4, 16, 16, 40, 300, 20_000])) for _ in range(rank)]
        batch, channels = rng.choice([2, 3, 9, 33, 70]), rng.choice([1, 1, 2, 3, 4, 8, 19, 40])
        if batch * channels * math.prod(sizes) > budget:
            continue
        arguments, work = _arguments(rng, sizes, family)
        if batch * channels * work <= 3 * budget:
            break
    case = _completed(rng, seed, family, (batch, channels, *sizes), arguments)
    layout = rng.choice(["first", "last", "first", "last", "unaligned", *LAYOUTS[-4:]])
    return replace(case, dtype=rng.choice([torch.float32, *FLOATS]), layout=layout)


def _completed(rng, seed, family, shape, arguments):
    dtype = rng.choice(FLOATS)
    if family.endswith(("max_pool", "min_pool")) and "fractional" not in family:
        dtype = rng.choice(INTEGERS) if rng.random() < 0.3 else dtype
    elif family in ("avg_pool", "sum_pool") and rng.random() < 0.05:
        dtype = torch.int64
    values = rng.choice(["normal", "normal", "ties", "special", "bounds"])
    if family == "lp_pool" and math.isfinite(arguments["norm_type"]):
        values = "normal" if arguments["norm_type"] == 2 else "positive"
    batched = shape[0] != 1 or rng.random() < 0.7
    layout = rng.choice(LAYOUTS)
    return Case(seed, family, shape, batched, dtype, layout, values, arguments)


def bounds_of(dtype):
    if dtype.is_floating_point:
        return -math.inf, math.inf
    return (0, 1) if dtype == torch.bool else (torch.iinfo(dtype).min, torch.iinfo(dtype).max)


def make_values(case, rng):
    low, high = bounds_of(case.dtype)
    if not case.dtype.is_floating_point:
        if "avg" in case.family or "sum" in case.family:
            low, high = -(2**40), 2**40
        if case.values == "bounds":
            values = np.where(rng.random(case.shape) < rng.choice([0.03, 0.97]), low, high)
        else:
            values = rng.integers(low, min(high, low + 2) if case.values == "ties" else high,
                                  case.shape, endpoint=True)  # fmt: skip
        return torch.from_numpy(values).to(case.dtype)
    values = rng.standard_normal(case.shape)
    if case.values == "ties":
        values = np.round(values)
    elif case.values == "positive":
        values = abs(values) + 0.25
    elif case.values == "bounds":
        values[rng.random(case.shape) < 0.95] = rng.choice([low, high])
    elif case.values == "special":
        rare = rng.random(case.shape) < rng.choice([0.002, 0.2])
        values[rare] = rng.choice([np.nan, -np.nan, low, high, -0.0], rare.sum())
    return torch.from_numpy(values).to(case.dtype)


def _window_of_larger(tensor, channels_last, rng):
    """Some dimensions are cut out of longer ones, and the outer ones may lie in any order."""
    dims = list(range(tensor.dim()))
    dims = [0, *dims[2:], 1] if channels_last else dims
    if rng.random() < 0.3:
        dims[:-1] = rng.permutation(dims[:-1]).tolist()
    margins = rng.choice([0, 0, 1, 8, 16], len(dims))
    # Whatever is read from outside the window must be dropped.
    poison = math.nan if tensor.is_floating_point() else bounds_of(tensor.dtype)[1]
    sizes = [tensor.shape[dim] + margins[dim] for dim in dims]
    larger = tensor.new_full(sizes, poison).permute(np.argsort(dims).tolist())
    starts = [rng.choice([0, margin // 2, margin]) for margin in margins]
    return larger[tuple(slice(i, i + n) for i, n in zip(starts, tensor.shape, strict=True))].copy_(
        tensor
    )


def lay_out(tensor, layout, rng):
    """The same values with other strides, or at an address that no vector is aligned to."""
    dims = list(range(tensor.dim()))
    if layout == "sliced":
        larger = tensor.new_empty([2 * size + 1 for size in tensor.shape])
        return larger[tuple(slice(1, None, 2) for _ in dims)].copy_(tensor)
    if layout.startswith("window"):
        return _window_of_larger(tensor, layout.endswith("last"), rng)
    if layout.endswith("last"):
        dims = [0, *dims[2:], 1]
    elif layout == "permuted":
        dims = rng.permutation(dims).tolist()
    if layout.startswith("cropped"):
        larger = lay_out(tensor.new_zeros([size + 1 for size in tensor.shape]), layout[8:], rng)
        return larger[tuple(slice(1, None) for _ in dims)].copy_(tensor)
    skipped = int(layout.startswith("unaligned"))
    memory = tensor.new_empty(tensor.numel() + skipped)[skipped:]
    dense = memory.view([tensor.shape[dim] for dim in dims])
    return dense.permute(np.argsort(dims).tolist()).copy_(tensor)
