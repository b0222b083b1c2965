"""TorchScript: scripting, tracing, saving, and running without Python."""

import subprocess
from collections import Counter
from pathlib import Path

import pytest
import torch
from torch.testing import assert_close

import fastpool
import fastpool.functional as F
from backends import build_with_cmake
from examples import EXAMPLES, uses_fastpool, with_gradient
from torchscript import optimize_for_inference, reloaded, script, trace


def source_of(example):
    arguments = dict(example.arguments)
    written = [
        f"{name}={value!r}".replace("inf", "float('inf')") for name, value in arguments.items()
    ]
    return f"def pool(x):\n    return F.{example.name}(x, {', '.join(written)})\n"


def scripts_as_in_torch(example):
    """TorchScript takes no None in a size, and other paddings only through the ops."""
    takes_tensors = example.name.startswith(("fractional", "max_unpool"))
    plain = isinstance(example.arguments.get("padding", 0), int) and "None" not in str(example)
    return plain and not takes_tensors


@pytest.mark.parametrize("example", list(filter(scripts_as_in_torch, EXAMPLES)), ids=str)
def test_scripted_functions(example, device):
    scripted = reloaded(torch.jit.CompilationUnit(source_of(example)).pool)
    x = example.input(device=device)
    for _ in range(3):  # the executor optimises after the first runs
        assert_close(with_gradient(scripted, x), with_gradient(example.expected, x))
    assert uses_fastpool(lambda: scripted(x))


def with_any_module(module):
    def network(x: torch.Tensor, samples: torch.Tensor):
        values, indices = module.max_pool2d_with_indices(module.relu(x), (2, 2))
        restored = module.max_unpool2d(values, indices, [2, 2], output_size=x.size())
        by_size = module.fractional_max_pool2d(restored, 2, [3, 3], _random_samples=samples)
        by_ratio = module.fractional_max_pool2d(x, 2, None, [0.5, 0.5], True, samples)
        return by_size, by_ratio, module.avg_pool2d(x, x.size()[2:])

    return network


def test_swapping_the_import_is_the_whole_change():
    inputs = torch.randn(2, 3, 9, 8), torch.rand(2, 3, 2)
    scripted = reloaded(script(with_any_module(F)))
    assert_close(scripted(*inputs), with_any_module(torch.nn.functional)(*inputs))


def test_ops_take_every_form_of_padding():
    def pools(x: torch.Tensor):
        return (
            torch.ops.fastpool.max_pool2d(x, 3, 2, 1),
            torch.ops.fastpool.max_pool2d(x, 3, 2, "same"),
            torch.ops.fastpool.avg_pool2d(x, 3, padding=[0, 1], padding_after=[1, 2]),
            torch.ops.fastpool.avg_pool2d(x, 2, dilation=2),
        )

    x = torch.randn(2, 3, 8, 8)
    expected = (
        F.max_pool2d(x, 3, 2, 1),
        F.max_pool2d(x, 3, 2, "same"),
        F.avg_pool2d(x, 3, padding=((0, 1), (1, 2))),
        F.avg_pool2d(x, 2, dilation=2),
    )
    assert_close(reloaded(script(pools))(x), expected)
    assert_close(pools(x), expected)


@pytest.mark.filterwarnings("ignore::torch.jit.TracerWarning")
@pytest.mark.parametrize("example", EXAMPLES, ids=str)
def test_tracing(example):
    traced = reloaded(trace(lambda x: example.call(x), example.input()))
    assert "fastpool::" in str(traced.graph)
    x = example.input(grow=0 if "unpool" in example.name else 3)
    assert_close(with_gradient(traced, x), with_gradient(example.expected, x))


@pytest.mark.filterwarnings("ignore::torch.jit.TracerWarning")
def test_tracing_follows_a_kernel_that_is_the_inputs_size():
    traced = trace(lambda x: F.avg_pool2d(x, x.shape[2:]), torch.randn(1, 2, 4, 4))
    x = torch.randn(1, 2, 9, 6)
    assert_close(traced(x), x.mean((2, 3), keepdim=True))


@pytest.mark.parametrize("rank", [2, 3])
def test_optimizing_for_inference_gives_the_graph_of_the_plain_model(rank):
    def optimized(nn):
        torch.manual_seed(0)
        conv, *pools = (
            getattr(nn, f"{name}{rank}d")
            for name in ("Conv", "MaxPool", "AvgPool", "AdaptiveAvgPool")
        )
        layers = [layer for pool in pools for layer in (conv(4, 4, 1), pool(2))]
        return optimize_for_inference(script(nn.Sequential(*layers).eval()))

    ours, theirs = optimized(fastpool.nn), optimized(torch.nn)
    got, expected = (
        [node.kind() for node in each.graph.nodes() if node.kind() != "prim::Constant"]
        for each in (ours, theirs)
    )
    # torch's graph also checks the rank of the last pool's input.
    assert not Counter(got) - Counter(expected)
    assert got.count("aten::to_dense") == 1
    x = torch.randn(1, 4, *[16] * rank)
    assert_close(ours(x), theirs(x))


def test_optimizing_for_inference_keeps_our_ops_where_mkldnn_has_none():
    nn, x = fastpool.nn, torch.randn(1, 2, 12, 12)
    pools = nn.MaxPool2d(3, 1, 2), nn.AvgPool2d(2, dilation=2), nn.MinPool2d(2)
    for model in (nn.Sequential(nn.Conv2d(2, 2, 1), *pools), nn.Sequential(nn.MaxPool2d(2))):
        optimized = optimize_for_inference(script(model.eval()))
        assert "aten::max_pool" not in str(optimized.graph)
        assert_close(optimized(x), model(x))


def test_a_program_without_python_runs_a_saved_module(tmp_path):
    model = torch.nn.Sequential(fastpool.nn.MaxPool2d(3, 2, "same"), fastpool.nn.SumPool2d(2))
    script(model).save(tmp_path / "model.pt")
    program = build_with_cmake("libtorch-example", "docs/libtorch") / "run_model"
    assert "libpython" not in subprocess.check_output(["ldd", program], text=True)
    printed = subprocess.check_output([program, tmp_path / "model.pt"], text=True)
    assert printed.split() == [
        f"{value:g}" for value in model(torch.arange(64.0).view(1, 1, 8, 8)).flatten()
    ]


def test_schemas_of_earlier_releases_are_all_still_there():
    stored = set(Path(__file__).with_name("released_schemas.txt").read_text().splitlines())
    assert stored == {
        str(s) for s in torch._C._jit_get_all_schemas() if s.name.startswith("fastpool::")
    }
