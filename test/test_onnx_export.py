"""`torch.onnx.export`, run in ONNX Runtime."""

import io

import onnx
import onnxruntime
import pytest
import torch
from torch.testing import assert_close

import fastpool
import fastpool.functional as F
from examples import EXAMPLES, FEW_EXAMPLES, Pool

pytestmark = pytest.mark.filterwarnings(
    "ignore::FutureWarning", "ignore::DeprecationWarning", "ignore::torch.jit.TracerWarning"
)
both_exporters = pytest.mark.parametrize("dynamo", [True, False], ids=["dynamo", "torchscript"])


class Function(torch.nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, x):
        return self.function(x)


def to_onnx(module, x, dynamic_dims=(), dynamo=True, **options):
    module = module.eval() if isinstance(module, torch.nn.Module) else Function(module).eval()
    if dynamo:
        shapes = (dict.fromkeys(dynamic_dims, torch.export.Dim.DYNAMIC),) if dynamic_dims else None
        options |= {"dynamic_shapes": shapes, "input_names": ["x"], "verbose": False}
        model = torch.onnx.export(module, (x,), **options).model_proto
    else:
        file, axes = io.BytesIO(), {"x": {dim: f"size{dim}" for dim in dynamic_dims}}
        options |= {"dynamic_axes": axes if dynamic_dims else None, "input_names": ["x"]}
        torch.onnx.export(module, (x,), file, dynamo=False, **options)
        model = onnx.load_from_string(file.getvalue())
    onnx.checker.check_model(model, full_check=True)
    assert {node.domain for node in model.graph.node} == {""}
    return model


def runner(model):
    """The model as a function that ONNX Runtime computes."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(model.SerializeToString(), options)

    def run(x):
        results = [torch.from_numpy(each) for each in session.run(None, {"x": x.numpy()})]
        return results[0] if len(results) == 1 else tuple(results)

    return run


def exported(module, x, dynamic_dims=(), dynamo=True, **options):
    """The module as a function that ONNX Runtime computes, and the kinds of node that it has."""
    model = to_onnx(module, x, dynamic_dims, dynamo, **options)
    return runner(model), {node.op_type for node in model.graph.node}


def flat(*results):
    return tuple(each for r in results for each in (r if isinstance(r, tuple) else [r]))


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


def test_tables_are_exact_for_ties_nan_and_repeated_indices():
    def pools(x):
        values, indices = F.max_pool2d(x, 3, 1, ((2, 0), (0, 2)), return_indices=True)
        repeated = F.max_unpool2d(x, indices, 3, 1, 1)
        empty = F.max_pool2d(x, 2, 1, 4, 8, return_indices=True)
        adaptive = F.adaptive_min_pool2d(x, (3, 4), True), F.adaptive_max_pool2d(x, (3, 4))
        return flat(values, indices, repeated, empty, *adaptive)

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


@both_exporters
def test_indices_of_a_native_node_keep_the_first_of_equal_values(dynamo):
    def pools(x):
        regular = F.max_pool2d(x, 3, 1, 1, return_indices=True)
        same = F.min_pool2d(x, 3, 2, "same", return_indices=True)
        adaptive = F.adaptive_max_pool2d(x, 1, True), F.adaptive_min_pool2d(x, 1, True)
        return flat(regular, F.max_unpool2d(x, regular[1], 3, 1, 1), same, *adaptive)

    x = torch.randn(2, 3, 8, 6).round()
    x[0, 1], x[1, 1] = -float("inf"), float("inf")
    assert_close(exported(pools, x, dynamo=dynamo)[0](x), pools(x), rtol=0, atol=0)


@both_exporters
def test_int64_is_exact(dynamo):
    def pools(x):
        return flat(
            F.avg_pool1d(x, 2),
            F.avg_pool1d(x, 3, 2, 1, ceil_mode=True, count_include_pad=False),
            F.avg_pool2d(x, 2, divisor_override=-7),
            F.sum_pool2d(x, 2, 1, 1),
            F.max_pool1d(x, 3, 2, 1),
            F.min_pool1d(x, 2, 1, 1, return_indices=True),
            F.max_pool1d(x, 2, 1, 4, 8),
            F.adaptive_max_pool2d(x, 1, True),
            F.adaptive_min_pool1d(x, 4),
        )

    x = torch.randint(-99, 99, (2, 4, 6)) + torch.tensor([0, 2**60, -(2**60), 2**31])[:, None]
    x[0, 0, :2] = 1000000007
    got = exported(pools, x, dynamo=dynamo)[0](x)
    assert got[0][0, 0, 0] == 1000000007
    assert_close(got, pools(x), rtol=0, atol=0)


@both_exporters
@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16, torch.float64], ids=str)
def test_other_floats_give_valid_graphs_that_run(dtype, dynamo):
    def pools(x):
        x = x.to(dtype)  # NumPy has no bfloat16
        results = flat(
            F.max_pool2d(x, 3, 2, 1),
            F.min_pool1d(x[0], 2, return_indices=True),
            F.avg_pool2d(x, 2),
            F.avg_pool3d(x, 2),
            F.sum_pool2d(x, 2),
            F.lp_pool2d(x, 2, 2),
            F.lp_pool2d(x, -float("inf"), 2),
            *(F.adaptive_avg_pool2d(x, size) for size in (1, 2, (4, 6))),
            *(F.adaptive_max_pool2d(x, size) for size in (1, 2, 4)),
            F.adaptive_min_pool1d(x[0], 4, return_indices=True),
        )
        assert {each.dtype for each in results} == {dtype, torch.int64}
        return tuple(each.float() if each.dtype == torch.bfloat16 else each for each in results)

    x = torch.randint(200, 256, (2, 2, 6, 6)) * 2.0  # whose squares overflow a half
    got = exported(pools, x, dynamo=dynamo)[0](x)
    assert_close(got, pools(x), rtol=2 * torch.finfo(dtype).eps, atol=0)


@both_exporters
@pytest.mark.parametrize("dtype", [torch.bool, torch.int8, torch.int32], ids=str)
def test_narrow_integers_keep_their_whole_range(dtype, dynamo):
    def pools(x):
        return flat(
            F.max_pool1d(x, 2),
            F.max_pool2d(x, 2, return_indices=True),
            F.min_pool2d(x, 2, 1, "same"),
            F.min_pool1d(x, 2, 1, 4, 8),
            F.adaptive_min_pool2d(x, 1, True),
        )

    low, high = (0, 1) if dtype == torch.bool else (torch.iinfo(dtype).min, torch.iinfo(dtype).max)
    x = torch.tensor([low, low + 1, high - 1, high])[torch.randint(4, (2, 5, 6))].to(dtype)
    assert_close(exported(pools, x, dynamo=dynamo)[0](x), pools(x), rtol=0, atol=0)


@both_exporters
@pytest.mark.parametrize("dynamic_dims", [(), (0, 1, 2, 3, 4)], ids=["static", "dynamic"])
def test_calls_that_torch_exports_wrongly_or_refuses(dynamic_dims, dynamo):
    def pools(x):
        return flat(
            F.avg_pool3d(x, 3, 1, 1),  # on a depth of 2
            F.avg_pool3d(x, 3, 2, 1, ceil_mode=True, count_include_pad=False),
            F.avg_pool3d(x, 2, divisor_override=3),
            F.max_pool3d(x, 2, 2, 1, ceil_mode=True),  # drops the last window of an odd axis
            F.avg_pool2d(x[0], 3, 3, 1, ceil_mode=True),
            F.max_pool3d(x[0], 2, return_indices=True),
            F.max_pool1d(x[0, 0], 2),
            F.adaptive_avg_pool3d(x[0], 1),
            F.adaptive_avg_pool3d(x, (None, None, 1)),
            F.adaptive_max_pool3d(x, (1, None, 1)),
            F.sum_pool3d(x, (2, 4, 5), (1, 2, 1), (1, 0, 2), ceil_mode=True),
        )

    x = torch.randn(2, 3, 2, 5, 8)
    run, _ = exported(pools, x, dynamic_dims, dynamo)
    for each in [x, torch.randn(3, 2, 5, 9, 7)] if dynamic_dims else [x]:
        assert_close(run(each), pools(each))


def test_sums_of_whole_numbers_are_whole_and_averages_of_ones_are_one():
    def pools(x):
        ones = x.clamp(min=1)
        means = F.avg_pool2d(ones, 6, 1, "same", count_include_pad=False)
        return F.sum_pool2d(x, 5, 1, 2), F.sum_pool2d(x, 7), means

    x = (torch.rand(2, 3, 20, 20) > torch.rand(20, 1)).float()
    assert_close(exported(pools, x)[0](x), pools(x), rtol=0, atol=0)


def test_autocast_does_not_narrow_a_sum():
    pool, x = fastpool.nn.SumPool2d(2), torch.randn(2, 3, 8, 8)
    with torch.autocast("cpu"):
        run, _ = exported(pool, x)
    assert_close(run(x), pool(x))


def test_a_traced_size_that_varies_is_not_taken_for_a_constant():
    def pools(x):
        fixed = x[..., :4, :4].reshape(1, 2, 4, 4)
        return F.avg_pool2d(x, x.shape[2:]), F.adaptive_avg_pool2d(fixed, x.size(2) // 2)

    run, _ = exported(pools, torch.randn(1, 2, 4, 4), (2, 3), dynamo=False)
    x = torch.randn(1, 2, 7, 5)
    assert_close(run(x), pools(x))


@pytest.mark.parametrize("dynamic_dims", [(), (2, 3)], ids=["static", "dynamic"])
def test_pools_inside_cond(dynamic_dims):
    pool = fastpool.convert(torch.nn.Sequential(torch.nn.MaxPool2d(3, 1, 1)))

    def branches(x):
        return torch.cond(
            x.sum() > 0,
            lambda x: F.adaptive_avg_pool2d(pool(x), 1),
            lambda x: F.adaptive_max_pool2d(x, 2).sum((2, 3), keepdim=True),
            (x,),
        )

    x = torch.rand(2, 3, 8, 6)
    torch.compiler.reset()
    branches(x)  # what Dynamo compiles here must not serve the export
    run, _ = exported(branches, x, dynamic_dims)
    x = torch.rand(2, 3, 7, 9) if dynamic_dims else x
    assert_close(run(x), F.adaptive_avg_pool2d(pool(x), 1))
    assert_close(run(-x), F.adaptive_max_pool2d(-x, 2).sum((2, 3), keepdim=True))
