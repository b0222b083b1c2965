"""One call of each function, for tests that every way of running a model covers them all."""

from dataclasses import dataclass, field

import torch

import fastpool.functional


@dataclass
class Example:
    name: str
    arguments: dict = field(default_factory=dict)
    in_torch: bool = True

    @property
    def rank(self):
        return next(int(letter) for letter in self.name if letter.isdigit())

    def __str__(self):
        return "-".join([self.name, *map(str, self.arguments.values())]).replace(" ", "")

    def input(self, dtype=torch.float32, device="cpu", grow=0):
        sizes = [size + grow for size in (6, 7, 8)[-self.rank :]]
        x = torch.randn(2, 3, *sizes, dtype=dtype, device=device)
        return x.abs() + 0.5 if self.name.startswith("lp") else x

    def call(self, x, module=fastpool.functional):
        function, arguments = getattr(module, self.name), dict(self.arguments)
        if self.name.startswith("fractional"):
            samples = torch.linspace(0.05, 0.95, x.size(0) * 3 * self.rank, device=x.device)
            arguments["_random_samples"] = samples.reshape(-1, 3, self.rank).to(x.dtype)
        if self.name.startswith("max_unpool"):
            plane = torch.ones(x.shape[2:], dtype=torch.int64, device=x.device).flatten()
            arguments["indices"] = (2 * plane.cumsum(0) - 1).reshape(x.shape[2:]).expand(x.shape)
        return function(x, **arguments)

    def values(self, x, module=fastpool.functional):
        result = self.call(x, module)
        return result[0] if isinstance(result, tuple) else result

    def expected(self, x):
        """torch's result. The property tests vouch for the calls that torch refuses."""
        return self.call(x, torch.nn.functional if self.in_torch else fastpool.functional)


def _of_rank(rank):
    window = {"kernel_size": 3, "stride": 2, "padding": 1}
    yield Example(f"max_pool{rank}d", window)
    yield Example(f"max_pool{rank}d", {"kernel_size": 2, "ceil_mode": True, "return_indices": True})
    yield Example(f"avg_pool{rank}d", window | {"count_include_pad": False})
    yield Example(f"adaptive_avg_pool{rank}d", {"output_size": 4})
    yield Example(f"adaptive_max_pool{rank}d", {"output_size": 3})
    yield Example(
        f"lp_pool{rank}d", {"norm_type": 3, "kernel_size": 3, "stride": 2, "ceil_mode": True}
    )
    yield Example(f"max_unpool{rank}d", {"kernel_size": 2})
    if rank > 1:
        yield Example(f"fractional_max_pool{rank}d", {"kernel_size": 2, "output_size": 3})


_SAME = {"kernel_size": 3, "stride": 2, "padding": "same"}
TORCH_EXAMPLES = [
    *(example for rank in (1, 2, 3) for example in _of_rank(rank)),
    Example("adaptive_avg_pool2d", {"output_size": 1}),
    Example("adaptive_avg_pool2d", {"output_size": (None, 3)}),
    Example("adaptive_max_pool2d", {"output_size": (5, 3), "return_indices": True}),
    Example(
        "avg_pool2d", {"kernel_size": 3, "stride": 2, "ceil_mode": True, "divisor_override": 5}
    ),
]
ADDED_EXAMPLES = [
    Example("max_pool2d", _SAME, False),
    Example("max_pool1d", {"kernel_size": 3, "stride": 1, "padding": 2, "dilation": 2}, False),
    Example(
        "min_pool2d", {"kernel_size": 3, "padding": ((0, 1), (1, 2)), "return_indices": True}, False
    ),
    Example("min_pool3d", {"kernel_size": 2, "padding": "valid"}, False),
    Example("adaptive_min_pool2d", {"output_size": 3}, False),
    Example("avg_pool2d", _SAME | {"count_include_pad": False}, False),
    Example("avg_pool1d", {"kernel_size": 2, "padding": ((2, 1),), "dilation": 2}, False),
    Example("sum_pool3d", {"kernel_size": 2, "ceil_mode": True}, False),
    Example("lp_pool2d", {"norm_type": 2, "dilation": 2} | _SAME, False),
    Example("lp_pool1d", {"norm_type": float("inf"), "kernel_size": 2}, False),
]
EXAMPLES = TORCH_EXAMPLES + ADDED_EXAMPLES
# Each family and form of argument once, for tests that take seconds for each.
FEW_EXAMPLES = [each for each in TORCH_EXAMPLES if each.rank == 2] + ADDED_EXAMPLES


class Pool(torch.nn.Module):
    def __init__(self, example, module=fastpool.functional):
        super().__init__()
        self.example, self.module = example, module

    def forward(self, x):
        return self.example.call(x, self.module)


def with_gradient(function, x):
    """The result, and the input's gradient for a fixed gradient of the values."""
    x = x.detach().requires_grad_()
    result = function(x)
    values = result[0] if isinstance(result, tuple) else result
    weights = (
        torch.arange(values.numel(), device=x.device).reshape(values.shape).to(values.dtype).cos()
    )
    return result, torch.autograd.grad(values, x, weights)[0]


def ops_run_by(function):
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU]) as profile:
        function()
    return {event.name for event in profile.events()}


def allocations_of(function):
    """The bytes of each block that it takes from torch's allocators."""
    activities = [torch.profiler.ProfilerActivity.CPU]
    with torch.profiler.profile(activities=activities, profile_memory=True) as profile:
        function()
    events = profile.profiler.kineto_results.events()
    return [each.nbytes() for each in events if each.name() == "[memory]" and each.nbytes() > 0]


def uses_fastpool(function):
    return any(name.startswith("fastpool::_") for name in ops_run_by(function))
