"""`torch.func`, `torch.fx` and `torch.export`."""

import io
import math
import re

import pytest
import torch
from torch.testing import assert_close

import fastpool
import fastpool.functional as F
from examples import ADDED_EXAMPLES, EXAMPLES, FEW_EXAMPLES, Pool, with_gradient

FRACTIONAL_3D = next(each for each in EXAMPLES if each.name == "fractional_max_pool3d")


@pytest.fixture
def _no_vmap_loops():
    torch._C._functorch._set_vmap_fallback_enabled(False)
    yield
    torch._C._functorch._set_vmap_fallback_enabled(True)


def torchs_values(example):
    return lambda x: example.values(x, torch.nn.functional if example.in_torch else F)


@pytest.mark.usefixtures("_no_vmap_loops")
@pytest.mark.parametrize("example", EXAMPLES, ids=str)
def test_vmap(example, device):
    def loss(values):
        return lambda x: values(x).sin().sum()

    xs = [example.input(device=device) for _ in range(3)]
    expected = torch.stack([torchs_values(example)(x) for x in xs])
    assert_close(torch.vmap(example.values, in_dims=2)(torch.stack(xs, 2)), expected)
    assert_close(torch.vmap(torch.vmap(example.values))(torch.stack(xs)[None]), expected[None])
    gradients = torch.stack([torch.func.grad(loss(torchs_values(example)))(x) for x in xs])
    assert_close(torch.vmap(torch.func.grad(loss(example.values)))(torch.stack(xs)), gradients)
    assert_close(torch.func.grad(loss(torch.vmap(example.values)))(torch.stack(xs)), gradients)


@pytest.mark.parametrize("example", FEW_EXAMPLES, ids=str)
def test_jvp_and_hessian(example):
    x, tangent = (example.input(torch.float64, grow=-1)[:1] for _ in range(2))
    theirs = torchs_values(example)
    expected = torch.autograd.functional.jvp(theirs, x, tangent)
    assert_close(torch.func.jvp(example.values, (x,), (tangent,)), expected)
    expected = torch.autograd.functional.hessian(lambda x: theirs(x).pow(3).sum(), x)
    assert_close(torch.func.hessian(lambda x: example.values(x).pow(3).sum())(x), expected)


def test_vmap_of_unbatched_inputs_and_of_indices_alone():
    x = torch.randn(4, 3, 8, 8)
    values, indices = torch.vmap(lambda x: F.max_pool2d(x, 2, return_indices=True))(x)
    assert_close((values, indices), torch.nn.functional.max_pool2d(x, 2, return_indices=True))
    got = torch.vmap(lambda indices: F.max_unpool2d(values[0], indices, 2))(indices)
    assert_close(got, F.max_unpool2d(values[:1].expand_as(values), indices, 2))


@pytest.mark.parametrize(
    "example", [e for e in EXAMPLES if "unpool" not in e.name and "frac" not in e.name], ids=str
)
def test_fx(example):
    x = example.input()
    assert_close(torch.fx.symbolic_trace(Pool(example))(x), example.expected(x))


def test_fx_of_modules_and_traced_sizes():
    class Network(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.down = torch.nn.MaxPool2d(2, return_indices=True)
            self.up = torch.nn.MaxUnpool2d(2)
            self.fractional = torch.nn.FractionalMaxPool2d(
                2, output_ratio=0.5, _random_samples=torch.rand(2, 3, 2)
            )

        def forward(self, x):
            values, indices = self.down(x)
            y = self.fractional(self.up(values, indices, x.size()))
            return F.avg_pool2d(y, y.shape[2:]), F.adaptive_max_pool2d(y, (y.size(2) // 2, 1))

    model, x = Network(), torch.randn(2, 3, 9, 8)
    expected = model(x)
    assert_close(torch.fx.symbolic_trace(fastpool.convert(model))(x), expected)


@pytest.mark.parametrize("padding", [0, 1])
def test_fx_keeps_the_gradient_of_an_exponent(padding):
    class GeneralisedMean(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.power = torch.nn.Parameter(torch.tensor(3.0))

        def forward(self, x):
            return F.lp_pool2d(x, self.power, 3, padding=padding).sum()

    model, x = GeneralisedMean(), torch.rand(2, 3, 6, 6)
    traced = torch.fx.symbolic_trace(model)
    assert_close(*(torch.autograd.grad(each(x), model.power) for each in (traced, model)))


def saved_and_loaded(program):
    stored = io.BytesIO()
    torch.export.save(program, stored)
    stored.seek(0)
    return torch.export.load(stored)


def exported_with_dynamic_sizes(example, strict=False):
    dims = dict.fromkeys(range(2, 2 + example.rank), torch.export.Dim.DYNAMIC)
    x = example.input(grow=4)
    return torch.export.export(Pool(example), (x,), dynamic_shapes=(dims,), strict=strict)


@pytest.mark.parametrize("example", FEW_EXAMPLES, ids=str)
def test_our_ops_export_with_dynamic_sizes(example, monkeypatch):
    monkeypatch.setattr("fastpool._torch_functions.torch_takes", lambda *_: False)
    program, x = exported_with_dynamic_sizes(example), example.input(grow=7)
    for each in (program, program.run_decompositions()):
        assert "fastpool" in str(each.graph)
        assert_close(
            with_gradient(saved_and_loaded(each).module(), x), with_gradient(example.expected, x)
        )


@pytest.mark.parametrize("strict", [False, True])
@pytest.mark.parametrize("example", [EXAMPLES[0], FRACTIONAL_3D, *ADDED_EXAMPLES], ids=str)
def test_export_names_our_ops_only_where_torchs_will_not_do(example, strict):
    program, x = exported_with_dynamic_sizes(example, strict), example.input(grow=8)
    has_aten_op = example is EXAMPLES[0] or example.arguments.get("norm_type") == math.inf
    assert ("fastpool" not in str(program.graph)) == has_aten_op
    assert_close(program.module()(x), example.expected(x))


@pytest.mark.parametrize("strict", [False, True])
def test_export_under_enable_decomposes_as_in_torch(strict):
    pools = torch.nn.MaxPool2d(2), torch.nn.AdaptiveAvgPool2d(3), torch.nn.AdaptiveAvgPool2d(1)
    model, x = torch.nn.Sequential(*pools), torch.randn(2, 3, 8, 8)
    with fastpool.enabled():
        program = torch.export.export(model, (x,), strict=strict).run_decompositions()
    assert re.findall(r"torch\.ops\.(\w+\.\w+)", str(program.graph)) == [
        "aten.max_pool2d_with_indices",
        "aten._adaptive_avg_pool2d",
        "aten.mean",
    ]
    assert_close(program.module()(x), model(x))
