"""Runs one case forward and backward, and compares all of it with the reference."""

import math

import numpy as np
import torch

import fastpool.functional as F
import reference
from cases import LAYOUTS, bounds_of, lay_out, make_values

WINDOW_ARGUMENTS = ("kernel_size", "stride", "padding", "dilation", "ceil_mode")


def to_numpy(tensor):
    return (
        tensor.detach()
        .cpu()
        .to(torch.float64 if tensor.is_floating_point() else torch.int64)
        .numpy()
    )


def assert_same(got, expected):
    np.testing.assert_array_equal(to_numpy(got), expected, strict=True)


def assert_sum(got, expected, magnitudes, roundings=3):
    """Within a few float32 or float64 roundings of the magnitudes, and one of the result."""
    stored = torch.finfo(got.dtype)
    computed = torch.finfo(torch.promote_types(got.dtype, torch.float32))
    got = to_numpy(got)
    assert got.shape == expected.shape
    allowed = roundings * computed.eps * magnitudes + stored.eps * (abs(expected) / 2 + stored.tiny)
    right = (abs(got - expected) <= allowed) & np.isfinite(expected)
    right |= (got == expected) | (np.isnan(got) & np.isnan(expected))
    right |= np.isinf(got) & (abs(expected) + allowed > stored.max) & (got * expected > 0)
    assert right.all(), f"got {got[~right][:4]}, not {expected[~right][:4]}"


class Checker:
    def __init__(self, case, device):
        self.case, self.device = case, device
        self.rng = np.random.default_rng(case.seed)
        self.input = lay_out(make_values(case, self.rng).to(device), case.layout, self.rng)
        if self.rng.random() < 0.05:
            self.input = self.broadcast(self.input)
        self.x = to_numpy(self.input)
        self.arguments = dict(case.arguments)

    def broadcast(self, tensor):
        """Repeats its first elements along some dimensions, or along all."""
        share = self.rng.choice([0.4, 1])
        kept = [slice(1 if self.rng.random() < share else None) for _ in tensor.shape]
        return tensor[tuple(kept)].expand_as(tensor)

    def call(self, input, *others, **options):
        function = getattr(F, self.case.name)
        if self.case.batched:
            return function(input, *others, **self.arguments, **options)
        result = function(input[0], *(each[0] for each in others), **self.arguments, **options)
        return tuple(each[None] for each in result) if isinstance(result, tuple) else result[None]

    def differentiate(self, *others, **options):
        """The output, a random gradient for it in NumPy, and the input's gradient."""
        input = self.input.detach().requires_grad_()
        result = self.call(input, *others, **options)
        output = result[0] if isinstance(result, tuple) else result
        gradient = torch.from_numpy(self.rng.standard_normal(output.shape)).to(output)
        gradient = lay_out(gradient, self.rng.choice(LAYOUTS), self.rng)
        if self.rng.random() < 0.2:
            gradient = self.broadcast(gradient)
        return output, to_numpy(gradient), torch.autograd.grad(output, input, gradient)[0]

    def windows(self):
        sizes, arguments = self.case.shape[2:], self.arguments
        if self.case.family.startswith("adaptive"):
            return reference.adaptive(sizes, arguments["output_size"])
        if self.case.family.startswith("fractional"):
            draw = self.rng.random((*self.case.shape[:2], self.case.rank))
            samples = torch.from_numpy(draw).to(self.input)
            exact = samples.cpu().to(torch.promote_types(samples.dtype, torch.float32)).numpy()
            windows = reference.fractional(sizes, **arguments, samples=exact)
            arguments["_random_samples"] = samples
            return windows
        return reference.regular(
            sizes, **{k: arguments[k] for k in WINDOW_ARGUMENTS if k in arguments}
        )

    def check_routed(self, values, indices, signs=1, **options):
        output, gradient, got = self.differentiate(**options)
        assert_same(output, values)
        expected = reference.scatter_add(self.x.shape, indices, gradient) * signs
        magnitudes = reference.scatter_add(self.x.shape, indices, abs(gradient))
        # Thousands of windows may have one winner, and then torch's running sum drifts too.
        readers = reference.scatter_add(self.x.shape, indices, np.ones(1))
        assert_sum(got, expected, magnitudes, np.maximum(3, np.sqrt(readers)))

    def check_extreme(self):
        smallest = "min" in self.case.family
        values, indices = reference.extreme(
            self.x, self.windows(), smallest, bounds_of(self.case.dtype)
        )
        assert_same(self.call(self.input), values)
        got_values, got_indices = self.call(self.input, return_indices=True)
        assert got_values.dtype == self.case.dtype
        assert_same(got_values, values)
        assert_same(got_indices, indices)
        if self.case.dtype.is_floating_point:
            self.check_routed(values, indices, return_indices=bool(self.rng.random() < 0.3))

    def check_average(self):
        windows = self.windows()
        override = 1 if self.case.family == "sum_pool" else self.arguments.get("divisor_override")
        divisor = reference.divisors(
            windows, self.arguments.get("count_include_pad", True), override
        )
        expected = reference.average(self.x, windows, divisor)
        if not self.case.dtype.is_floating_point:
            return assert_same(self.call(self.input), expected)
        output, gradient, got = self.differentiate()
        assert_sum(output, expected, reference.average(abs(self.x), windows, abs(divisor)))
        assert_sum(
            got,
            reference.average_backward(self.x.shape, gradient, windows, divisor),
            reference.average_backward(self.x.shape, abs(gradient), windows, abs(divisor)),
            self.running_sum_roundings(windows),
        )

    @staticmethod
    def running_sum_roundings(windows):
        """The reference's own backward is a running sum, over all the windows that share a tap."""
        taps = windows.taps[windows.taps >= 0]
        return max(3, math.sqrt(np.bincount(taps).max(initial=0)))

    def check_lp(self):
        windows, p = self.windows(), self.arguments["norm_type"]
        if math.isinf(p):
            values, indices = reference.extreme(abs(self.x), windows, p < 0)
            values[indices < 0] = 0
            assert_same(self.call(self.input), values)
            return self.check_routed(values, indices, np.nan_to_num(np.sign(self.x)))
        output, gradient, got = self.differentiate()
        expected = reference.lp(self.x, windows, p)
        assert_sum(output, expected, expected, roundings=12)
        magnitudes = abs(reference.lp_backward(self.x, abs(gradient), windows, p))
        roundings = 24 + self.running_sum_roundings(windows) + abs(p - 1)
        return assert_sum(
            got, reference.lp_backward(self.x, gradient, windows, p), magnitudes, roundings
        )

    def check_unpool(self):
        usual_size = np.multiply(self.case.shape[2:], self.arguments["kernel_size"])
        size = np.array(self.arguments["output_size"] or usual_size)
        indices = self.rng.integers(size.prod(), size=self.case.shape)
        # As from a max pool, each index is mostly in its own window, and often all are.
        places = np.indices(self.case.shape)[2:]
        steps = zip(places, self.arguments["kernel_size"], strict=True)
        usual = np.ravel_multi_index(
            [o * k + self.rng.integers(k, size=o.shape) for o, k in steps], size, mode="clip"
        )
        strays = self.rng.random(self.case.shape) < self.rng.choice([0, 0, 0.01, 1])
        indices = np.where(strays, indices, usual)
        expected, kept = reference.unpool(self.x, indices, size)
        tensor = lay_out(
            torch.from_numpy(indices).to(self.device), self.rng.choice(LAYOUTS), self.rng
        )
        output, gradient, got = self.differentiate(tensor)
        assert_same(output, expected)
        flat = (*self.case.shape[:2], 1, size.prod())
        places = indices.reshape(*flat[:3], math.prod(self.case.shape[2:]))
        assert_same(
            got, np.take_along_axis(gradient.reshape(flat), places, -1).reshape(kept.shape) * kept
        )


def check_case(case, device):
    checker = Checker(case, device)
    with np.errstate(all="ignore"):
        if case.family == "max_unpool":
            checker.check_unpool()
        elif case.family == "lp_pool":
            checker.check_lp()
        elif "avg" in case.family or "sum" in case.family:
            checker.check_average()
        else:
            checker.check_extreme()
