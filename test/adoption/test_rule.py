"""What works with torch works the same by every way in: network x tool x way in."""

import contextlib
import subprocess
import sys

import pytest
import torch
from torch.testing import assert_close
from torch.utils._pytree import tree_flatten

import fastpool
import networks
import plain_torch
from examples import uses_fastpool
from tools import TOOLS, answer

WAYS_IN = ["enable", "convert", "swap"]
WAYS_OUT = ["disable", "revert"]
# Two more compilations each, of graphs that `export` shows to be those of plain torch.
REDUNDANT = {("aot_inductor", way) for way in ("swap", *WAYS_OUT)}
CELLS = [
    pytest.param(name, poolings, way, id=f"{name}-{'all' if poolings[1:] else poolings[0]}-{way}")
    for name, tool in TOOLS.items()
    for poolings in tool.networks
    for way in WAYS_IN + WAYS_OUT
    if (name, way) not in REDUNDANT
]


@pytest.fixture(scope="module")
def torchs_answers(request, tmp_path_factory):
    selected = [item for item in request.session.items if item.module is request.module]
    names = {
        item.callspec.params["name"] + ":Chains" * ("fused" in item.originalname)
        for item in selected
    }
    path = tmp_path_factory.mktemp("plain") / "answers.pt"
    subprocess.run([sys.executable, plain_torch.__file__, path, *sorted(names)], check=True)
    return torch.load(path, weights_only=False)


@contextlib.contextmanager
def adopted(way, poolings):
    model, x = networks.build(fastpool.nn if way == "swap" else torch.nn, poolings)
    if way in ("convert", "revert"):
        fastpool.convert(model)
    with fastpool.enabled() if way in ("enable", "disable") else contextlib.nullcontext():
        if way in WAYS_IN:
            yield model, x
            return
        model(x)
    yield fastpool.revert(model), x


def assert_same_answer(got, expected):
    (got, got_form), (expected, expected_form) = tree_flatten(got), tree_flatten(expected)
    assert [each for each in got if not isinstance(each, torch.Tensor)] == [
        each for each in expected if not isinstance(each, torch.Tensor)
    ]
    assert got_form == expected_form
    for ours, theirs in zip(got, expected, strict=True):
        if isinstance(theirs, torch.Tensor):
            assert_close(ours, theirs, rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize("name", TOOLS)
def test_the_tool_works_with_plain_torch(name, torchs_answers):
    usual = [each for each in TOOLS[name].networks if {"MaxPool2d", "AvgPool2d"} & set(each)]
    assert usual
    assert [a for each in usual if isinstance(a := torchs_answers[name, each], Exception)] == []


@pytest.mark.parametrize(("name", "poolings", "way"), CELLS)
def test_the_answer_is_torchs(name, poolings, way, torchs_answers):
    tool, expected, reached = TOOLS[name], torchs_answers[name, poolings], []
    if isinstance(expected, Exception):
        pytest.skip(f"plain torch fails: {expected}"[:200])

    def run(work):
        results = []
        reached.append(uses_fastpool(lambda: results.append(work())))
        return results[0]

    with adopted(way, poolings) as (model, x):
        got = answer(name, model, x, run)
    if tool.sees_ops and "LP" in poolings[0] and way in ("convert", "swap"):
        # Fused Lp is one op of ours in the place of torch's formula, so only the values compare.
        got, expected = (
            [each for each in tree_flatten(found)[0] if isinstance(each, torch.Tensor)]
            for found in (got, expected)
        )
    assert_same_answer(got, expected)
    assert all(reached) or way not in tool.reached_by
    assert not any(reached) or way in WAYS_IN


# A fused model prints its chains, and `export` shows that AOTInductor gets torch's graph.
@pytest.mark.parametrize("name", sorted(set(TOOLS) - {"module_summary", "aot_inductor"}))
def test_the_answer_of_a_fused_model_is_torchs(name, torchs_answers):
    model, x = networks.build(torch.nn, networks.CHAINED)
    assert repr(fastpool.fuse(model)).count("  fused: ") == 2
    assert_same_answer(answer(name, model, x), torchs_answers[name, networks.CHAINED])
