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

# Each is a way to make a pass, which the planner must then choose too.
METHODS = {"across", "along", "reduce", "spread", "turn", "slide", "direct"}
# Few random problems are of the kind that these can take.
MAKERS = {"segments": make_long_line, "direct": make_many_channels}


def choices_of(backend):
    names = set(native.choice_names(backend.startswith("cuda")))
    return sorted(names - {"strips"} if backend == "portable" else names)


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
