"""`torch.onnx.export`, run in ONNX Runtime."""

import onnx
import onnxruntime
import pytest
import torch
from torch.testing import assert_close

import fastpool
import fastpool.functional as F
from examples import EXAMPLES, FEW_EXAMPLES, Pool

pytestmark = pytest.mark.filterwarnings("ignore::FutureWarning", "ignore::torch.jit.TracerWarning")


class Function(torch.nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, x):
        return self.function(x)


def exported(module, x, dynamic_dims=()):
    """The module as a function that ONNX Runtime computes, and the kinds of node that it has."""
    shapes = (dict.fromkeys(dynamic_dims, torch.export.Dim.DYNAMIC),) if dynamic_dims else None
    model = torch.onnx.export(module.eval(), (x,), dynamic_shapes=shapes, verbose=False).model_proto
    onnx.checker.check_model(model)
    assert {node.domain for node in model.graph.node} == {""}
    session = onnxruntime.InferenceSession(model.SerializeToString())

    def run(x):
        results = [torch.from_numpy(each) for each in session.run(None, {"x": x.numpy()})]
        return results[0] if len(results) == 1 else tuple(results)

    return run, {node.op_type for node in model.graph.node}


@pytest.mark.parametrize("rank", [1, 2, 3])
def test_static_sizes(rank):
    examples = [example for example in EXAMPLES if example.rank == rank]
    module = Function(lambda x: tuple(example.values(x) for example in examples))
    x = examples[0].input().abs() + 0.5
    assert_close(exported(module, x)[0](x), module(x))


@pytest.mark.parametrize("example", FEW_EXAMPLES, ids=str)
def test_dynamic_height_and_width(example):
    run, _ = exported(Pool(example), example.input(grow=4), range(2, 2 + example.rank))
    for grow in (-1, 4, 7, 20):
        x = example.input(grow=grow)
        assert_close(run(x), example.expected(x))


def test_a_converted_model_keeps_onnxs_own_pooling_nodes():
    layers = torch.nn.MaxPool2d(3, 2, 1), torch.nn.AvgPool2d(2), torch.nn.AdaptiveAvgPool2d(1)
    model = Function(fastpool.convert(torch.nn.Sequential(torch.nn.Conv2d(3, 4, 3), *layers)))
    x = torch.randn(2, 3, 20, 20)
    for context in (fastpool.enabled(), torch.no_grad()):
        with context:
            run, nodes = exported(model, x)
        assert_close(run(x), model(x))
        assert nodes == {"Conv", "MaxPool", "AveragePool", "ReduceMean"}


def test_ties_nan_and_repeated_indices_are_exact():
    def pools(x):
        values, indices = F.max_pool2d(x, 3, 1, 1, return_indices=True)
        repeated = F.max_unpool2d(x, indices, 3, 1, 1)
        empty = F.max_pool2d(x, 2, 1, 4, 8, return_indices=True)
        return values, indices, repeated, *empty, *F.adaptive_min_pool2d(x, (3, 4), True)

    x = torch.randn(2, 3, 7, 6).round()
    x[0, 0, 2:4, 3], x[0, 1], x[1, 1] = float("nan"), -float("inf"), float("inf")
    assert_close(exported(Function(pools), x)[0](x), pools(x), equal_nan=True, rtol=0, atol=0)


@pytest.mark.parametrize(
    "dtype", [torch.bool, torch.uint8, torch.int16, torch.int64, torch.float16]
)
def test_other_dtypes(dtype):
    module = Function(lambda x: (F.max_pool2d(x, 3, 2, "same"), F.adaptive_min_pool2d(x, 3)))
    x = torch.randint(0, 4, (1, 2, 7, 8)).to(dtype)
    assert_close(exported(module, x)[0](x), module(x))


def test_the_torchscript_exporter(tmp_path):
    layers = (
        fastpool.nn.MaxPool2d(3, 2, 1),
        fastpool.nn.AvgPool2d(3, 2, "same"),
        fastpool.nn.AdaptiveMaxPool2d(3),
    )
    model, x = torch.nn.Sequential(*layers), torch.randn(1, 2, 19, 17)
    torch.onnx.export(model, (x,), tmp_path / "model.onnx", dynamo=False, input_names=["x"])
    (got,) = onnxruntime.InferenceSession(tmp_path / "model.onnx").run(None, {"x": x.numpy()})
    assert_close(torch.from_numpy(got), model(x))
