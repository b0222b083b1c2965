"""Which nodes `torch.onnx.export` gives: torch's where those are right, and otherwise few."""

import copy
import math

import onnx
import pytest
import timm
import torch
import torch.nn.functional as T
from torch.testing import assert_close

import fastpool
import fastpool.functional as F
from test_onnx_export import both_exporters, flat, pytestmark, runner, to_onnx  # noqa: F401

DEFAULTS = {"ceil_mode": 0, "count_include_pad": 0, "pads": 0, "dilations": 1}


def described(node):
    """The node's kind and attributes, less those that are written out with their defaults."""
    values = {each.name: onnx.helper.get_attribute_value(each) for each in node.attribute}
    for name, default in DEFAULTS.items():
        value = values.get(name)
        if value == default or (isinstance(value, list) and set(value) == {default}):
            del values[name]
    return node.op_type, values


def nodes_behind_outputs(model):
    """For each output, the nodes that it needs, less those that the input does not reach."""
    behind = {"x": set()}
    for number, node in enumerate(model.graph.node):
        reached = [behind[name] for name in node.input if name in behind]
        if reached:
            behind |= dict.fromkeys(node.output, {number}.union(*reached))
    return [[model.graph.node[n] for n in sorted(behind[each.name])] for each in model.graph.output]


def assert_same_graph(ours, theirs):
    for got, expected in zip(*map(nodes_behind_outputs, (ours, theirs)), strict=True):
        assert list(map(described, got)) == list(map(described, expected))
    assert [n.op_type for n in ours.graph.node] == [n.op_type for n in theirs.graph.node]


def calls_that_torch_exports(module, x, rank, dynamo, is_static):
    def call(family, *arguments, **options):
        return getattr(module, f"{family}{rank}d")(x, *arguments, **options)

    values, indices = call("max_pool", 2, return_indices=True)
    yield values, indices
    if is_static or rank > 1 or not dynamo:
        yield call("max_pool", 3, 2, 1, ceil_mode=True)
        yield call("max_pool", 2, 1, 1, 2)
    if not x.is_floating_point():
        return
    yield call("avg_pool", 2, 2, ceil_mode=True, count_include_pad=False)
    yield call("avg_pool", 3, 2, 1, ceil_mode=True)
    yield call("adaptive_avg_pool", 1)
    if x.dtype == torch.float32:
        yield call("lp_pool", 2.0, 3, 2, ceil_mode=True)
    if is_static and (rank < 3 or not dynamo):
        yield call("adaptive_avg_pool", 2)
    if dynamo:
        yield getattr(module, f"max_unpool{rank}d")(values, indices, 2, output_size=x.shape[2:])
    if dynamo and is_static and rank < 3:
        yield call("adaptive_avg_pool", (3, None)[:rank])
    if not dynamo or torch.__version__ >= "2.16":
        if x.dtype == torch.float32 or not dynamo:  # torch's float16 graph returns float32
            yield call("adaptive_max_pool", 1)
            yield call("adaptive_max_pool", 1, return_indices=True) if is_static else ()
        if is_static:
            yield call("adaptive_max_pool", 2, return_indices=True)
    if is_static and torch.__version__ >= "2.16":
        yield call("lp_pool", -math.inf, 2)


@both_exporters
@pytest.mark.parametrize(
    ("rank", "dtype", "sizes"),
    [
        *((rank, torch.float32, sizes) for rank in (1, 2, 3) for sizes in ("static", "dynamic")),
        (2, torch.float32, "dynamic batch"),
        (2, torch.float16, "static"),
        (2, torch.uint8, "static"),
    ],
    ids=str,
)
def test_the_graph_is_torchs(rank, dtype, sizes, dynamo):
    def pools(module):
        return lambda x: flat(
            *calls_that_torch_exports(module, x, rank, dynamo, sizes != "dynamic")
        )

    x = (torch.rand(2, 3, *(8, 10, 6)[:rank]) * 99).to(dtype)
    dims = {"static": (), "dynamic batch": (0,), "dynamic": (0, *range(2, 2 + rank))}[sizes]
    ours, theirs = (to_onnx(pools(module), x, dims, dynamo) for module in (F, T))
    assert_same_graph(ours, theirs)
    if sizes == "dynamic":
        x = torch.rand(3, 3, *(11, 7, 9)[:rank])
    assert_close(runner(ours)(x), pools(F)(x))


@pytest.mark.parametrize("opset", [9, 11, 13])
def test_the_graph_is_torchs_at_early_opsets(opset):
    def pools(module):
        return lambda x: (
            module.max_pool2d(x, 3, 2, 1),
            module.avg_pool2d(x, x.size()[2:]),
            module.adaptive_avg_pool2d(x, 2),
            module.adaptive_max_pool2d(x, 2),
        )

    x = torch.randn(2, 3, 8, 8)
    ours, theirs = (to_onnx(pools(each), x, dynamo=False, opset_version=opset) for each in (F, T))
    assert [n.op_type for n in ours.graph.node] == [n.op_type for n in theirs.graph.node]
    assert_close(runner(ours)(x), pools(F)(x))


@pytest.mark.filterwarnings("ignore:.*quantize_per_tensor")
def test_the_graph_of_quantized_pools_is_torchs():
    def graph(module):
        def pools(x):
            x = torch.quantize_per_tensor(x, 0.1, 128, torch.quint8)
            x = module.avg_pool2d(module.max_pool2d(x, 2), 2)
            return module.adaptive_avg_pool2d(x, 1).dequantize()

        return to_onnx(pools, torch.randn(2, 4, 8, 8), dynamo=False)

    assert_same_graph(graph(F), graph(T))


@both_exporters
def test_a_converted_resnet18d_gives_the_plain_graph(dynamo):
    plain = timm.create_model("resnet18d", channels=(8, 8, 8, 8), stem_width=8)
    x = torch.randn(1, 3, 72, 72)
    ours = to_onnx(fastpool.convert(copy.deepcopy(plain)), x, dynamo=dynamo)
    assert_same_graph(ours, to_onnx(plain, x, dynamo=dynamo))


@both_exporters
def test_native_nodes_serve_wherever_they_are_exact(dynamo):
    whole = "ReduceMax" if dynamo else "MaxPool"
    # A trace cannot tell whether the channels are static, so it moves them into the batch.
    conv = "Conv" if dynamo else "Shape Slice Slice Concat Reshape Unsqueeze Conv Reshape"
    cases = [
        (fastpool.nn.AdaptiveMaxPool2d(1), whole),
        (fastpool.nn.AdaptiveMaxPool2d((7, 4)), "MaxPool"),
        (fastpool.nn.AdaptiveAvgPool2d(7), "AveragePool"),
        (fastpool.nn.AvgPool2d(2, 2, ceil_mode=True, count_include_pad=False), "AveragePool"),
        (fastpool.nn.AvgPool2d(3, 2, "same", count_include_pad=False), "AveragePool"),
        (fastpool.nn.AvgPool2d(3, 2, "same"), "Pad AveragePool"),
        (fastpool.nn.AvgPool2d(5, divisor_override=25), "AveragePool"),
        (fastpool.nn.AvgPool2d(3, divisor_override=2), f"{conv} Div"),
        (fastpool.nn.AvgPool2d(3, dilation=2), f"{conv} Div"),
        (fastpool.nn.MaxPool2d(3, 2, "same"), "MaxPool"),
        (fastpool.nn.MaxPool2d(2, 1, "same"), "Pad MaxPool"),
        (fastpool.nn.MaxPool2d(2, 4, ceil_mode=True), "MaxPool"),
        (fastpool.nn.MinPool2d(3, 2, 1), "Neg MaxPool Neg"),
        (fastpool.nn.SumPool2d(3, 2, 1), conv),
        (fastpool.nn.LPPool2d(math.inf, 2), "Abs MaxPool"),
    ]

    def pools(x):
        return tuple(pool(x) for pool, _ in cases)

    x = torch.randn(2, 3, 28, 28)
    model = to_onnx(pools, x, dynamo=dynamo)
    assert_close(runner(model)(x), pools(x))
    got = [" ".join(node.op_type for node in nodes) for nodes in nodes_behind_outputs(model)]
    assert got == [nodes for _, nodes in cases]


@both_exporters
def test_a_global_max_of_dynamic_sizes_is_one_reduction(dynamo):
    pool = fastpool.convert(torch.nn.Sequential(torch.nn.AdaptiveMaxPool2d(1)))
    model = to_onnx(lambda x: pool(x), torch.randn(2, 3, 8, 8), (0, 2, 3), dynamo)
    assert [n.op_type for n in model.graph.node] == ["ReduceMax" if dynamo else "GlobalMaxPool"]
    x = torch.randn(3, 3, 5, 11)
    assert_close(runner(model)(x), pool(x))
