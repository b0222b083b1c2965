"""torch as a second oracle: its values, indices, gradients, strides and signatures."""

import inspect

import numpy as np
import pytest
import torch
from torch.testing import assert_close

import fastpool.functional as F
from cases import lay_out, make_case, make_values
from examples import TORCH_EXAMPLES, ops_run_by, with_gradient

POOLING_NAMES = [n for n in dir(torch.nn.functional) if "pool" in n and not n.startswith("_")]


def in_layout(x, layout):
    x = lay_out(x, "last" if "last" in layout else "first", None)
    return x[0] if "unbatched" in layout else x


@pytest.mark.parametrize("example", TORCH_EXAMPLES, ids=str)
def test_results_and_gradients(example, backend):
    x = example.input(device=backend)
    assert_close(with_gradient(example.call, x), with_gradient(example.expected, x))


def test_random_calls_that_torch_takes(device):
    compared = 0
    for case in map(make_case, range(1500)):
        if case.dtype != torch.float64 or not case.family.endswith(("max_pool", "avg_pool")):
            continue
        if "fractional" in case.family or not hasattr(torch.nn.functional, case.name):
            continue
        x = make_values(case, np.random.default_rng(case.seed)).to(device)
        options = case.arguments | ({"return_indices": True} if "max" in case.family else {})
        try:
            expected = getattr(torch.nn.functional, case.name)(x, **options)
        except (RuntimeError, TypeError, ValueError):
            continue
        steps = np.broadcast_to(case.arguments.get("dilation", 1), case.rank)
        if (steps <= case.shape[2:]).all():  # torch is wrong about windows with no real tap
            assert_close(
                getattr(F, case.name)(x, **options), expected, equal_nan=True, msg=str(case)
            )
            compared += 1
    assert compared > 50


@pytest.mark.parametrize("needs_gradient", [False, True])
@pytest.mark.parametrize("layout", ["first", "last", "unbatched first", "unbatched last"])
@pytest.mark.parametrize("example", TORCH_EXAMPLES, ids=str)
def test_strides(example, layout, needs_gradient, device):
    if "unbatched" in layout and example.name.startswith(("fractional", "max_unpool")):
        layout = layout.removeprefix("unbatched ")  # the example makes their tensors for a batch
    x = in_layout(example.input(device=device), layout).requires_grad_(needs_gradient)
    got, expected = example.values(x), example.values(x, torch.nn.functional)
    assert got.stride() == expected.stride()
    if device == "cpu" and (needs_gradient or example.name != "max_pool1d"):
        assert example.values(x.to("meta")).stride() == got.stride()
    if needs_gradient:
        assert torch.autograd.grad(got.sum(), x)[0].stride() == x.stride()


@pytest.mark.parametrize("example", TORCH_EXAMPLES, ids=str)
def test_no_pooling_op_of_torch_runs(example, device):
    ran = ops_run_by(lambda: with_gradient(example.call, example.input(device=device)))
    assert not [
        name for name in ran if name.startswith("aten::") and ("pool" in name or "mean" in name)
    ]


@pytest.mark.parametrize("name", POOLING_NAMES)
def test_every_pooling_name_is_ours_with_torchs_parameters(name):
    ours = getattr(F, name)
    assert (ours.__module__, ours.__name__) == ("fastpool.functional", name)
    # Some of torch's functions hide their signature behind a choice or a binding.
    theirs = getattr(torch.nn.functional, f"_{name}", getattr(torch.nn.functional, name))
    if inspect.isfunction(theirs):
        expected = [(p.name, p.default) for p in inspect.signature(theirs).parameters.values()]
        got = [(p.name, p.default) for p in inspect.signature(ours).parameters.values()]
        assert got[: len(expected)] == expected


@pytest.mark.parametrize("name", [n for n in POOLING_NAMES if hasattr(torch.ops.aten, n)])
def test_schemas_are_atens(name):
    def described(namespace):
        schema = getattr(namespace, name).default._schema
        arguments = [
            (
                a.name,
                str(a.real_type),
                a.N,
                a.has_default_value(),
                np.unique(a.default_value).tolist(),
            )
            for a in schema.arguments
        ]
        return arguments, len(schema.returns)

    assert described(torch.ops.fastpool) == described(torch.ops.aten)


def test_other_names_are_torchs():
    assert F.relu is torch.nn.functional.relu
    assert {"conv2d", "min_pool2d"} <= set(dir(F))
    with pytest.raises(AttributeError):
        _ = F.no_such_function


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
@pytest.mark.parametrize("example", TORCH_EXAMPLES, ids=str)
def test_autocast_gives_torchs_dtype(example, dtype, device):
    x = example.input(dtype, device)
    with torch.autocast(device, dtype):
        assert example.values(x).dtype == example.values(x, torch.nn.functional).dtype


@pytest.mark.parametrize("rank", [2, 3])
def test_a_seed_gives_torchs_fractional_windows(rank, device):
    x = torch.randn(2, 3, *[12] * rank, device=device)
    results = []
    for module in (F, torch.nn.functional):
        torch.manual_seed(5)
        pool = getattr(module, f"fractional_max_pool{rank}d")
        results.append((pool(x, 2, output_ratio=(0.6,) * rank, return_indices=True), torch.rand(1)))
    assert_close(*results)
