"""Random calls against the reference, on every back end. `--cases` and `--seed` choose how many."""

import pytest

from cases import make_case
from checking import check_case

SHARES = 4


@pytest.mark.parametrize("share", range(SHARES))
def test_random_calls_match_the_reference(backend, share, pytestconfig):
    first = pytestconfig.getoption("seed")
    for seed in range(first + share, first + pytestconfig.getoption("cases"), SHARES):
        case = make_case(seed)
        try:
            check_case(case, backend)
        except (AssertionError, RuntimeError) as error:
            raise AssertionError(case) from error
