"""The error of a sum does not grow with the length of its window, or with an input's readers.

Constants are the hardest values, since a running sum rounds every one of them the same way.
"""

import math

import pytest
import torch
from torch.testing import assert_close

import fastpool.functional as F
from cases import lay_out

#: The channels and sizes of one sample, and windows that reach each kernel for long sums.
LONG = [
    ((1, 6000), {"kernel_size": 4000, "stride": 200}),
    ((9, 4400), {"kernel_size": 4000, "stride": 200}),
    ((1, 700), {"kernel_size": 351, "stride": 1}),
    ((1, 1100), {"kernel_size": 350, "stride": 1, "dilation": 2}),
    ((1, 600, 2), {"kernel_size": (300, 2), "stride": 1}),
    ((1, 46, 50), {"kernel_size": 45, "stride": 1}),
    ((1, 600, 1, 2), {"kernel_size": (300, 1, 2), "stride": 1}),
    ((1, 400, 9, 9), {"kernel_size": (400, 8, 8), "stride": 1}),
    ((3, 40_001), {"kernel_size": 40_001}),
]
each_dtype = pytest.mark.parametrize("dtype", [torch.float32, torch.float64], ids=str)


def assert_within_roundings(got, expected):
    """Twice what torch errs by on the first of `LONG`. A running sum errs by hundreds."""
    tolerance = 12 * torch.finfo(got.dtype).eps
    assert_close(got.double().cpu(), expected.expand(got.shape), rtol=tolerance, atol=0)


def constant(shape, dtype, device, layout="first"):
    """A tensor of 0.3 as `dtype` rounds it, and that value in float64."""
    value = torch.tensor(0.3, dtype=dtype)
    return lay_out(value.to(device).expand(shape), layout, None), value.double()


@each_dtype
@pytest.mark.parametrize(("shape", "windows"), LONG, ids=str)
def test_long_windows(shape, windows, dtype, backend):
    pool = getattr(F, f"avg_pool{len(shape) - 1}d")
    for layout in ["first", "last"][: shape[0]]:
        x, value = constant((1, *shape), dtype, backend, layout)
        output = pool(x.requires_grad_(), **windows)
        assert_within_roundings(output, value)

        # Sums of ones count exactly.
        counts = getattr(F, f"sum_pool{len(shape) - 1}d")(x, **windows)
        (readers,) = torch.autograd.grad(counts, x, torch.ones_like(counts))
        (got,) = torch.autograd.grad(output, x, constant(output.shape, dtype, backend)[0])
        taps = torch.tensor(windows["kernel_size"]).expand(len(shape) - 1).prod()
        assert_within_roundings(got, readers.double().cpu() * value / taps)


@each_dtype
def test_many_adaptive_windows_that_read_one_input(dtype, backend):
    x = torch.zeros(1, 2, 2, 3, dtype=dtype, device=backend, requires_grad=True)
    for size in [(2, 3 * 5000), (2 * 5000, 3), (2 * 50, 3 * 100)]:
        output = F.adaptive_avg_pool2d(x, size)
        gradient, value = constant(output.shape, dtype, backend)
        assert_within_roundings(torch.autograd.grad(output, x, gradient)[0], value * 5000)


def test_long_lp_windows(backend):
    x, value = constant((1, 1, 1000), torch.float32, backend)
    output = F.lp_pool1d(x.requires_grad_(), 2, 500, 1)
    assert_within_roundings(output, value * math.sqrt(500))
    (got,) = torch.autograd.grad(output.sum(), x)
    assert_within_roundings(got[..., 499], torch.tensor(math.sqrt(500), dtype=torch.float64))


@pytest.mark.parametrize("special", [math.inf, -math.inf, math.nan])
@pytest.mark.parametrize("dilation", [1, 2])
def test_a_special_value_stays_in_its_own_long_windows(special, dilation, backend):
    x = torch.ones(1, 1, 900, device=backend)
    x[..., 450] = special
    expected = x.unfold(2, 199 * dilation + 1, 1)[..., ::dilation].mean(3)
    got = F.avg_pool1d(x, 200, 1, dilation=dilation)
    assert_close(got, expected, rtol=0, atol=0, equal_nan=True)


# Not on every back end, since the stand-in for a GPU would take minutes.
@pytest.mark.parametrize("kernel", [20_000_000, 20_000_002])
def test_more_ones_than_float32_can_count_average_to_one(kernel, device):
    assert F.avg_pool1d(torch.ones(1, 20_000_010, device=device), kernel, 1).eq(1).all()


@pytest.mark.parametrize(("value", "power", "slope"), [(6e4, 2, math.sqrt(0.5)), (2e4, 0.5, 2)])
def test_lp_has_derivatives_where_its_half_output_overflows(value, power, slope, backend):
    x = torch.full((1, 2), value, dtype=torch.float16, device=backend, requires_grad=True)
    output, expected = F.lp_pool1d(x, power, 2), torch.full_like(x, slope)
    assert output.isinf().all()
    for create_graph in (False, True):
        (got,) = torch.autograd.grad(output, x, torch.ones_like(output), True, create_graph)
        assert got.equal(expected)
    _, tangent = torch.func.jvp(lambda x: F.lp_pool1d(x, power, 2), (x,), (torch.ones_like(x),))
    assert tangent.equal(2 * expected[:, :1])
