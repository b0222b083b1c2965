"""`fastpool.report`. No test here depends on how long anything takes."""

import copy
import random

import numpy as np
import pytest
import torch
import torch.nn.functional as T
from torch import nn
from torch.testing import assert_close

import fastpool
from examples import uses_fastpool
from fastpool._measuring import Speedup
from fastpool._report_tables import CallRow, Report, StepRow
from fused_networks import Stem, chains_of, image


class Mixed(Stem):
    def __init__(self):
        super().__init__()
        self.again, self.smallest = nn.MaxPool2d(2), fastpool.nn.MinPool2d(1)
        self.lp, self.dropout = nn.LPPool2d(2, 1), nn.Dropout()

    def forward(self, x, scale=1):
        self.last = x = self.again(super().forward(x))
        return {"scores": scale * T.avg_pool2d(self.dropout(self.lp(self.smallest(x))), 2)}


@pytest.fixture(scope="module")
def found():
    return fastpool.report(Mixed(), image().float(), seconds=0)


def test_each_call_has_a_row(found):
    both = ("enable()", "convert")
    assert [row[:6] for row in found] == [
        (
            "pool",
            (2, 4, 8, 8),
            "max_pool2d(3, stride=2, padding=1)",
            both,
            True,
            "norm -> act -> pool",
        ),
        ("again", (2, 4, 4, 4), "max_pool2d(2, stride=2)", both, False, found[1].fusion),
        ("smallest", (2, 4, 2, 2), found[2].call, ("the import",), False, ""),
        ("lp", (2, 4, 2, 2), found[3].call, both, False, ""),
        ("(the model)", (2, 4, 2, 2), "avg_pool2d(2)", ("enable()",), False, ""),
    ]
    assert "no batch norm or ReLU" in found[1].fusion
    assert [row.torch_seconds is None for row in found] == [False, False, True, False, False]


def test_the_bytes_that_are_kept(found):
    outputs = 2 * 4 * 2 * 2
    assert (found[1].torch_kept_bytes, found[1].fastpool_kept_bytes) == (24 * outputs, outputs)
    torchs, enabled, fused = found.steps
    assert torchs.kept_bytes > enabled.kept_bytes
    assert torchs.kept_bytes > fused.kept_bytes
    assert all(step.peak_bytes >= step.kept_bytes for step in found.steps)


def test_it_prints_in_a_terminal_and_a_notebook(found):
    text, page = str(found), found._repr_html_()
    assert text.endswith(found.advice)
    assert text.count("x ± ") == page.count("x ± ") >= 6
    assert page.count("<tr>") == 1 + len(found) + 1 + 3
    assert "norm -&gt; act" in page


@pytest.mark.parametrize("is_enabled", [False, True])
def test_it_leaves_everything_as_it_was(is_enabled, device, capsys):
    class Noisy(nn.Module):
        def forward(self, x):
            return x.mul_(random.random() + np.random.rand() + torch.rand((), device=x.device))

    def states():
        gpu = torch.cuda.get_rng_state().tolist() if device == "cuda" else None
        return random.getstate(), np.random.get_state()[2], torch.get_rng_state().tolist(), gpu

    model = nn.Sequential(Noisy(), fastpool.fuse(Stem())).to(device)
    x = image().float().to(device)
    before, random_before = copy.deepcopy((model.state_dict(), x)), states()
    if is_enabled:
        fastpool.enable()
    with pytest.warns(UserWarning, match="random numbers"):
        rows = fastpool.report(model, x, seconds=0)
    assert_close((model.state_dict(), x), before, rtol=0, atol=0)
    assert states() == random_before
    assert all(each.grad is None for each in model.parameters())
    assert len(chains_of(model)) == 1
    assert fastpool.is_enabled() == uses_fastpool(lambda: T.max_pool2d(x, 2)) == is_enabled
    assert rows[0].torch_kept_bytes > rows[0].fastpool_kept_bytes
    assert "call 1 of 1" in capsys.readouterr().err


def test_it_follows_the_mode_and_passes_keywords():
    model = Mixed()
    model(image().float())
    found = fastpool.report(model.eval(), image().float(), scale=2, seconds=0)
    assert found.title == "Mixed on cpu, inference"
    assert {row.torch_kept_bytes for row in found} == {0, None}


def test_a_model_without_pooling():
    assert fastpool.report(nn.Linear(2, 2), torch.ones(2), seconds=0).advice.startswith("No: ")


def test_bad_arguments_and_a_model_that_fails():
    with pytest.raises(TypeError, match="model must be"):
        fastpool.report(T.relu, image())
    with pytest.raises(ValueError, match="seconds"):
        fastpool.report(Stem(), image(), seconds=-1)
    with pytest.raises(ValueError, match="meta"):
        fastpool.report(Stem(), image().to("meta"))
    with fastpool.enabled():
        with pytest.raises(RuntimeError, match="channels"):
            fastpool.report(Stem(), torch.ones(1, 5, 8, 8))
        assert fastpool.is_enabled()
    assert not fastpool.is_enabled()


@pytest.mark.parametrize(
    ("saved", "fuses", "measured", "advice"),
    [
        (0.003, True, Speedup(1.19, 0.01), "Hardly: fastpool saves about 0.3%"),
        (0.2, True, Speedup(1.25, 0.05), "Yes: fastpool.fuse(model) should save about 20%"),
        (0.2, False, Speedup(1.25, 0.05), "Yes: fastpool.enable()"),
        (0.2, True, Speedup(1.25, 0.3), "Probably: "),
        (0.2, True, Speedup(0.8, 0.1), "No: "),
    ],
)
def test_the_advice(saved, fuses, measured, advice):
    row = CallRow("", (), "", ("enable()", "convert"), fuses, "", 0.5, 0.5 - saved, None, 0, 0)
    steps = [
        StepRow("torch", 1, None, 0, 0),
        *[StepRow("", 1 / measured.ratio, measured, 0, 0)] * 2,
    ]
    assert Report("", [row], steps).advice.startswith(advice)


def test_the_noise_covers_the_true_ratio():
    times = np.random.default_rng(0).normal(1, 0.1, (400, 2, 6))
    speedups = [Speedup.of(before, after) for before, after in times]
    assert 0.92 < np.mean([abs(each.ratio - 1) < each.noise for each in speedups]) < 0.99
