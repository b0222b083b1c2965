"""Random calls against the reference, on every back end. `--cases` and `--seed` choose how many."""

import math

import pytest
import torch

import fastpool.functional as F
from cases import make_case, make_long_line, make_many_channels, make_small_planes
from checking import check_case

SHARES = 4


def check_cases(cases, device):
    for case in cases:
        try:
            check_case(case, device)
        except (AssertionError, RuntimeError) as error:
            raise AssertionError(case) from error


@pytest.mark.parametrize("share", range(SHARES))
def test_random_calls_match_the_reference(backend, share, pytestconfig):
    first = pytestconfig.getoption("seed")
    seeds = range(first + share, first + pytestconfig.getoption("cases"), SHARES)
    check_cases(map(make_case, seeds), backend)


@pytest.mark.parametrize(
    ("make", "rarity"), [(make_long_line, 100), (make_many_channels, 100), (make_small_planes, 10)]
)
def test_extreme_shapes_match_the_reference(backend, make, rarity, pytestconfig):
    first = pytestconfig.getoption("seed")
    count = math.ceil(pytestconfig.getoption("cases") / rarity)
    check_cases(map(make, range(first, first + count)), backend)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64, torch.bfloat16])
@pytest.mark.parametrize("layout", [torch.contiguous_format, torch.channels_last])
@pytest.mark.parametrize("kernel", [2, 3, (1, 4), 9])
def test_unpooling_keeps_the_sign_of_zero(kernel, layout, dtype, backend):
    image = torch.randn(2, 70, 18, 72, device=backend).contiguous(memory_format=layout)
    pooled, indices = F.max_pool2d(image, kernel, return_indices=True)
    got = F.max_unpool2d(torch.full_like(pooled, -0.0, dtype=dtype), indices, kernel)
    assert got.signbit().sum() == indices.numel()


@pytest.mark.parametrize("power", [3, 1.7, 0.3, -2.6, 7.9, 11])
def test_lp_powers_hold_over_the_whole_range_of_floats(power, backend):
    largest = min(120 / abs(power), 120)
    exponents = torch.linspace(-largest, largest, 20_001, dtype=torch.float64)
    specials = torch.tensor([0, -0.0, 1e-45, -1, math.inf, math.nan], dtype=torch.float64)
    x = torch.cat([2**exponents, specials]).float().view(1, -1)
    # The exponents themselves are rounded to float32.
    exponent, root = (torch.tensor(each).item() for each in (float(power), 1 / power))
    expected = (x.double() ** exponent).float().double() ** root
    got = F.lp_pool1d(x.to(backend), power, 1).cpu()
    tolerance = (3 + 3 / abs(power)) * torch.finfo(torch.float32).eps
    torch.testing.assert_close(got, expected.float(), rtol=tolerance, atol=1e-44, equal_nan=True)
