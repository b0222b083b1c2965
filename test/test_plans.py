"""Every choice of each planner is forced on random problems, whatever the tuning would pick."""

import itertools
import re

import pytest
import torch

import backends
import fastpool.functional as F
from cases import make_case, make_long_line, make_many_channels
from checking import check_case
from fastpool._library import native
from fastpool._plans import recorded_plans, steered
from test_override import run_python

# Each is a way to make a pass, which the planner must then choose too.
METHODS = {"across", "along", "reduce", "spread", "permute", "turn", "slide", "direct"}
# Few random problems are of the kind that these can take.
MAKERS = {"segments": make_long_line, "direct": make_many_channels}


def choices_of(backend):
    names = set(native.choice_names(backend.startswith("cuda")))
    return sorted(names - {"strips", "permute"} if backend == "portable" else names)


def took(choice, plans):
    return any(choice in re.split("[ ,:]+", plan) for plan in plans)


def cases_for(choice, first):
    for seed in itertools.count(first):
        yield MAKERS.get(choice, make_case)(seed) if seed % 4 == 0 else make_case(seed)


@pytest.mark.parametrize(
    ("backend", "choice"),
    [(each, choice) for each in backends.NAMES if "64" not in each for choice in choices_of(each)],
    indirect=["backend"],
)
def test_each_choice_is_right_wherever_it_is_possible(backend, choice, pytestconfig):
    """It goes on past its share of the cases until it has met the choice, or fails."""
    share, reached = pytestconfig.getoption("cases") // 20, 0
    cases = itertools.islice(cases_for(choice, pytestconfig.getoption("seed")), share + 2000)
    for count, case in enumerate(cases):
        if count >= share and reached >= 2:
            return
        forced = [choice, "passes"] if choice in METHODS else [choice]
        with steered(force=forced), recorded_plans() as plans:
            try:
                check_case(case, backend)
            except (AssertionError, RuntimeError) as error:
                raise AssertionError(case) from error
        reached += took(choice, plans)
    pytest.fail(f"{choice} was reached in {reached} cases")


def plans_of(function, **steering):
    with steered(**steering), recorded_plans() as plans:
        function()
    return plans


def test_a_choice_can_be_avoided_unless_it_is_the_only_one():
    x = torch.randn(1, 1, 40, 200)
    for avoid, expected in (([], True), (["slide"], False)):
        assert took("slide", plans_of(lambda: F.max_pool2d(x, 31, 1), avoid=avoid)) == expected
    assert took("passes", plans_of(lambda: F.avg_pool2d(x, 7), avoid=["passes"]))


def test_an_unknown_choice_is_refused():
    with pytest.raises(ValueError, match="fastest"), steered(force=["fastest"]):
        pass


@pytest.mark.parametrize(
    "backend", [each for each in backends.NAMES if each in ("cuda", "cuda-on-host")], indirect=True
)
@pytest.mark.parametrize(("kernel", "stride"), [(2, 2), (3, 2), (3, 1)])
def test_cuda_strips_take_channels_that_fill_no_pack(kernel, stride, backend):
    x = torch.randn(3, 3, 20, 23, device=backend).contiguous(memory_format=torch.channels_last)
    with recorded_plans() as plans:
        got = F.max_pool2d(x, kernel, stride, 1)
    assert took("strips", plans)
    assert got.cpu().equal(torch.max_pool2d(x.cpu(), kernel, stride, 1))


def first_tile(plans):
    return [int(size) for size in re.search(r"tile ([\dx]+)", plans[0])[1].split("x")]


def test_a_tile_that_takes_the_gaps_of_a_dilation_is_longer_than_a_window():
    """Each shorter one would read a whole window's extent, which is quadratic work in all."""
    line = torch.rand(1, 1, 400_000)
    plans = plans_of(lambda: F.max_pool1d(line, 3, 2, dilation=20_000), force=["turn"])
    assert first_tile(plans)[3] >= 40_000
    image = torch.rand(1, 64, 256, 256).contiguous(memory_format=torch.channels_last)
    assert min(first_tile(plans_of(lambda: F.lp_pool2d(image, 2, 3, 1, dilation=36)))[2:4]) > 72


def test_a_long_sliding_window_takes_memory_in_proportion_to_its_input():
    result = run_python("""
        import resource, torch, fastpool.functional as F
        torch.set_num_threads(1)
        x = torch.ones(1, 1, 8_000_000)
        before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        F.avg_pool1d(x, 100_001, 1)
        print((resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before) * 1024 / x.nbytes)
    """)
    assert float(result.stdout) < 3
