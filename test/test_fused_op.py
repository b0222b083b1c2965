"""The fused ops against torch's norm, activation and max, run apart in float64."""

import math
import random

import numpy as np
import pytest
import torch
import torch.nn.functional as T

import fastpool.functional as F
from backends import SHIPPED
from cases import lay_out
from examples import uses_fastpool
from fastpool._plans import steered

ACTIVATIONS = {
    "none": lambda z: z,
    "relu": T.relu,
    "relu6": T.relu6,
    "leaky_relu": lambda z: T.leaky_relu(z, 0.2),
}
NORMS = ["none", "batch", "running", "untracked", "plain"]


class Chain:
    """The tensors of one call, and both ways to run it."""

    def __init__(self, x, window, activation="relu", norm="batch", scales=(-2, -0.5, 0, 0.5, 1, 3)):
        self.x, self.window, self.activation, self.norm = x, window, activation, norm
        channels = x.shape[1]
        wide = {"dtype": torch.promote_types(x.dtype, torch.float32), "device": x.device}
        self.parameters, self.statistics = [], []
        if norm not in ("none", "plain"):
            weight = torch.tensor(scales, **wide)[torch.randint(len(scales), (channels,))]
            self.parameters = [weight, torch.randn(channels, **wide)]
        if norm in ("batch", "running", "plain"):
            self.statistics = [torch.randn(channels, **wide), torch.rand(channels, **wide) + 0.5]
        self.use_batch_stats = norm in ("batch", "untracked", "plain")
        self.name = f"{'adaptive_' * ('output_size' in window)}max_pool{x.dim() - 2}d"

    def fused(self, x, *tensors):
        weight, bias = tensors[: len(self.parameters)] or (None, None)
        mean, variance = tensors[len(self.parameters) :] or (None, None)
        return getattr(torch.ops.fastpool, f"fused_{self.name}")(
            x, **self.window, running_mean=mean, running_var=variance, weight=weight, bias=bias,
            use_batch_stats=self.use_batch_stats, momentum=0.3, activation=self.activation,
            negative_slope=0.2,
        )  # fmt: skip

    def apart(self, x, *tensors, pools=T):
        weight, bias = tensors[: len(self.parameters)] or (None, None)
        mean, variance = tensors[len(self.parameters) :] or (None, None)
        if self.norm != "none":
            x = T.batch_norm(x, mean, variance, weight, bias, self.use_batch_stats, 0.3)
        return getattr(pools, self.name)(ACTIVATIONS[self.activation](x), **self.window)

    def tensors(self, dtype=None):
        def own(tensor):
            return tensor.detach().cpu().to(dtype).contiguous() if dtype else tensor.detach()

        leaves = [own(each).requires_grad_() for each in (self.x, *self.parameters)]
        return leaves, [own(each).clone() for each in self.statistics]

    def step(self, run, gradient, dtype=None):
        """The output, each gradient, and the running statistics."""
        leaves, statistics = self.tensors(dtype)
        output = run(*leaves, *statistics)
        return [output, *torch.autograd.grad(output, leaves, gradient.to(output)), *statistics]

    def check(self):
        with torch.no_grad():
            leaves, statistics = self.tensors()
            inferred = self.fused(*leaves, *statistics)
        gradient = torch.randn_like(inferred)
        got = self.step(self.fused, gradient)
        expected = self.step(self.apart, gradient, torch.float64)
        torch.testing.assert_close(inferred, got[0], rtol=0, atol=0, equal_nan=True)
        for ours, theirs in zip(got, expected, strict=True):
            # A sum for a channel rounds in proportion to all its terms.
            terms = gradient.numel() / self.x.shape[1] if ours.dim() == 1 else 1
            largest = theirs.nan_to_num(0, 0, 0).abs().max().item() + math.sqrt(terms)
            eps = torch.finfo(ours.dtype).eps
            tolerance = eps * (2 if eps > 1e-4 else 40) * largest
            torch.testing.assert_close(
                ours.cpu().double(), theirs, rtol=0, atol=tolerance, equal_nan=True
            )


def random_chain(seed, device):
    rng = random.Random(seed)
    torch.manual_seed(seed)
    rank = rng.choice([1, 2, 2, 2, 3])
    while True:
        sizes = [
            rng.randint(3, rng.choice([[40, 9000], [9, 80], [6, 20]][rank - 1]))
            for _ in range(rank)
        ]
        shape = [rng.choice([1, 2, 5]), rng.choice([1, 3, 8, 19, 64, 136]), *sizes]
        if 12 * shape[1] <= math.prod(shape) <= rng.choice([20_000, 20_000, 300_000]):
            break
    if rng.random() < 0.25:
        window = {"output_size": [rng.choice([1, 1, 2, 5, size]) for size in sizes]}
    else:
        usual = [(2, 2, 0, 1), (3, 2, 1, 1), (3, 2, 0, 1), (3, 1, 1, 1), (1, 1, 0, 1)]
        usual += [(3, 3, 0, 1), (2, 1, 0, 2), (2, 1, 1, 2)]
        axes = [rng.choice(usual) for _ in sizes]
        if rng.random() < 0.6:
            axes[-2:] = [axes[-1]] * min(rank, 2)
        window = dict(
            zip(
                ["kernel_size", "stride", "padding", "dilation"],
                zip(*axes, strict=True),
                strict=True,
            )
        )
        window["ceil_mode"] = rng.random() < 0.3
    dtype = rng.choice([torch.float32, torch.float32, torch.bfloat16, torch.float16, torch.float64])
    values = torch.randn(shape) * 2 + rng.choice([0, 1])
    values = values.round() if rng.random() < 0.3 else values
    layout = rng.choice(["first", "last", "first", "last", "unaligned", "window", "window last"])
    x = lay_out(values.to(device, dtype), layout, np.random.default_rng(seed))
    activation, norm = rng.choice(list(ACTIVATIONS)), rng.choice(NORMS)
    # In half precision the steps apart round in between, and so are no match for float64.
    runs_apart = max(window.get("dilation", [1])) > 1 or (norm, activation) == (
        "none",
        "leaky_relu",
    )
    if runs_apart and dtype.itemsize == 2:
        x = x.float()
    return Chain(x, window, activation, norm, rng.choice([(0.5, 1, 3), (-2, -0.5, 0, 0.5, 1, 3)]))


def test_random_chains_match_torch(backend, pytestconfig):
    first = pytestconfig.getoption("seed")
    for seed in range(first, first + pytestconfig.getoption("cases") // 10):
        try:
            random_chain(seed, backend).check()
        except (AssertionError, RuntimeError) as error:
            raise AssertionError(seed) from error


@pytest.mark.parametrize(
    "choice", ["passes", "scatter", "scalar", "planes_as_channels", "segments"]
)
@pytest.mark.parametrize("scales", [(1, 2), (-1, 0, 2)])
@pytest.mark.parametrize("norm", ["none", "batch"])
def test_each_cpu_algorithm_does_the_other_steps(choice, scales, norm):
    shape = (2, 2, 9000) if choice == "segments" else (9, 5, 14, 15)
    with steered(force=[choice]):
        Chain(torch.randn(shape), {"kernel_size": 3, "stride": 2}, "relu6", norm, scales).check()


@pytest.mark.parametrize("layout", ["first", "last"])
@pytest.mark.parametrize("activation", ["relu", "relu6", "leaky_relu"])
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.float16, torch.float64])
@pytest.mark.parametrize(
    "window", [{"kernel_size": 2}, {"kernel_size": 3, "stride": 2}, {"output_size": (1, 1)}]
)
def test_without_a_norm_no_bit_changes(window, dtype, activation, layout, backend):
    values = torch.randn(2, 24, 19, 22) * 4
    values[torch.rand_like(values) < 0.05] = -math.inf
    values[0, 3, 4, 4], values[1, 2, 5, 5] = math.inf, 6
    chain = Chain(lay_out(values.to(backend, dtype), layout, None), window, activation, "none")
    gradient = torch.randn_like(chain.apart(chain.x))
    expected = chain.step(lambda x: chain.apart(x, pools=F), gradient)
    for ours, theirs in zip(chain.step(chain.fused, gradient), expected, strict=True):
        assert ours.equal(theirs)
        assert ours.stride() == theirs.stride()
    assert chain.fused(chain.x).equal(chain.apart(chain.x))


@pytest.mark.parametrize("layout", ["first", "last"])
@pytest.mark.parametrize("special", [math.nan, math.inf, -math.inf])
@pytest.mark.parametrize("activation", ["none", "relu", "leaky_relu"])
@pytest.mark.parametrize("norm", ["batch", "running"])
def test_values_that_are_not_finite_go_where_torchs_do(norm, activation, special, layout, backend):
    values = torch.randn(2, 32, 8, 8)
    values[1, :24, 3, 3] = special
    chain = Chain(lay_out(values.to(backend), layout, None), {"kernel_size": 2}, activation, norm)
    gradient = torch.randn(2, 32, 4, 4)
    got, expected = (
        chain.step(chain.fused, gradient),
        chain.step(chain.apart, gradient, torch.float64),
    )
    for ours, theirs in zip(got[:2], expected[:2], strict=True):
        torch.testing.assert_close(ours.cpu(), theirs.float(), equal_nan=True, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("layout", ["first", "last"])
def test_statistics_are_accurate_far_from_zero_and_beside_an_outlier(layout, backend):
    values = torch.randn(8, 8, 96, 96, dtype=torch.float64) + 1000
    values[:, 4:] = 0
    values[0, 4:, 0, 0] = 1e4
    x = lay_out(values.float().to(backend), layout, None)
    mean, variance = x.new_zeros(8), x.new_zeros(8)
    torch.ops.fastpool.fused_max_pool2d(
        x, 2, running_mean=mean, running_var=variance, use_batch_stats=True, momentum=1.0
    )
    expected = torch.var_mean(x.double(), (0, 2, 3))
    torch.testing.assert_close((variance.double(), mean.double()), expected, rtol=1e-6, atol=0)


@pytest.mark.usefixtures("_threads_restored")
@pytest.mark.parametrize("backend", SHIPPED, indirect=True)
@pytest.mark.parametrize("layout", ["first", "last"])
def test_threads_and_alignment_change_no_bit(layout, backend):
    values = torch.randn(5, 24, 70, 66, device=backend)
    chain = Chain(values, {"kernel_size": 3, "stride": 2, "padding": 1})
    gradient, results = torch.randn(5, 24, 35, 33), []
    for threads, prefix in ((1, ""), (2, ""), (7, "unaligned ")):
        torch.set_num_threads(threads)
        chain.x = lay_out(values, prefix + layout, None)
        results.append(chain.step(chain.fused, gradient))
    for other in results[1:]:
        assert all(map(torch.equal, results[0], other))


@pytest.mark.parametrize("activation", ACTIVATIONS)
@pytest.mark.parametrize("norm", ["none", "running", "untracked"])
def test_derivatives_of_every_kind(norm, activation, device):
    x = torch.randn(2, 2, 4, 5, dtype=torch.float64, device=device)
    chain = Chain(x, {"kernel_size": 3, "stride": 2, "padding": 1}, activation, norm, (-1, 2))
    leaves, statistics = chain.tensors()

    def run(*leaves):
        return chain.fused(*leaves, *statistics)

    assert torch.autograd.gradcheck(run, leaves, check_forward_ad=True, check_batched_grad=True)
    assert torch.autograd.gradgradcheck(run, leaves, fast_mode=True)
    expected = torch.func.jacrev(chain.apart)(*leaves, *statistics)
    torch.testing.assert_close(torch.func.jacrev(run)(*leaves), expected)


@pytest.mark.parametrize(("norm", "share"), [("none", 1 / 16), ("batch", 1 + 1 / 4 + 1 / 16)])
def test_only_pooled_tensors_and_the_norms_input_are_kept(norm, share, device):
    chain = Chain(torch.randn(4, 8, 32, 32, device=device), {"kernel_size": 2}, "relu", norm)
    (leaves, statistics), kept = chain.tensors(), []
    with torch.autograd.graph.saved_tensors_hooks(lambda each: kept.append(each.nbytes), id):
        assert uses_fastpool(lambda: chain.fused(*leaves, *statistics))
    assert sum(each for each in kept if each > 1000) == chain.x.nbytes * share


@pytest.mark.parametrize("shape", [(4, 8, 20), (4, 8, 10, 12), (2, 8, 6, 6, 6)])
@pytest.mark.parametrize("layout", ["first", "last"])
def test_autocast_gives_torchs_dtypes_and_strides(shape, layout, device):
    x = lay_out(torch.randn(shape, device=device).bfloat16(), layout, None)
    chain = Chain(x, {"kernel_size": 2})
    leaves, statistics = chain.tensors()
    with torch.autocast(device, torch.bfloat16):
        ours, theirs = (run(*leaves, *statistics) for run in (chain.fused, chain.apart))
    assert (ours.dtype, ours.stride()) == (theirs.dtype, theirs.stride())
    torch.testing.assert_close(ours, theirs, rtol=0.02, atol=0.02)


@pytest.mark.parametrize("norm", ["none", "batch", "running"])
def test_the_compiler_calls_the_fused_kernels(norm, device):
    chain = Chain(
        torch.randn(4, 8, 10, 12, device=device),
        {"kernel_size": [3, 3], "stride": [2, 2]},
        norm=norm,
    )
    gradient = torch.randn(4, 8, 4, 5)
    torch.compiler.reset()
    compiled = torch.compile(chain.fused, fullgraph=True, dynamic=True, backend="aot_eager")
    got = chain.step(compiled, gradient)
    with torch.profiler.profile() as profile:
        chain.step(compiled, gradient)
    assert "fastpool::_fused_max" in {event.name for event in profile.events()}
    torch.testing.assert_close(got, chain.step(chain.fused, gradient))


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({"activation": "gelu"}, ValueError, "activation must be"),
        ({"weight": torch.ones(3)}, ValueError, "weight and bias need"),
        ({"running_mean": torch.ones(3)}, ValueError, "go together"),
        ({"use_batch_stats": True, "weight": torch.ones(2)}, RuntimeError, "3 elements"),
        ({"use_batch_stats": True, "bias": torch.ones(3).double()}, RuntimeError, "type"),
        ({"running_mean": torch.ones(9), "running_var": torch.ones(9)}, RuntimeError, "3 elements"),
    ],
)
def test_bad_arguments_are_refused(arguments, error, message):
    with pytest.raises(error, match=message):
        torch.ops.fastpool.fused_max_pool2d(torch.ones(2, 3, 4, 4), 2, **arguments)


def test_one_value_for_each_channel_has_no_statistics():
    with pytest.raises(ValueError, match="more than 1 value"):
        torch.ops.fastpool.fused_max_pool1d(torch.ones(1, 3, 1), 1, use_batch_stats=True)
