"""The `onnx` package's own node cases for pooling, through an adapter for its conventions."""

import importlib
import math

import numpy as np
import onnx
import pytest
import torch
from onnx.backend.test.case import node as node_cases

import fastpool.functional as F

MODULES = ("maxpool", "averagepool", "lppool", "globalaveragepool", "globalmaxpool", "maxunpool")


def collect_cases():
    # Importing a module makes its cases; collecting them all would take a minute.
    for name in MODULES:
        importlib.import_module(f"{node_cases.__name__}.{name}")
    return [case for case in node_cases._NodeTestCases if len(case.model.graph.node) == 1]


CASES = collect_cases()


def window_of(attributes, sizes):
    rank, kernel = len(sizes), attributes["kernel_shape"]
    stride, dilation = (attributes.get(name, [1] * rank) for name in ("strides", "dilations"))
    pads, automatic = attributes.get("pads", [0] * 2 * rank), attributes.get("auto_pad", b"NOTSET")
    padding = {b"SAME_UPPER": "same", b"VALID": "valid"}.get(automatic)
    if automatic == b"SAME_LOWER":
        axes = zip(sizes, kernel, stride, dilation, strict=True)
        totals = [max((math.ceil(n / s) - 1) * s + d * (k - 1) + 1 - n, 0) for n, k, s, d in axes]
        padding = [(total - total // 2, total // 2) for total in totals]
    return {
        "kernel_size": kernel,
        "stride": stride,
        "dilation": dilation,
        "padding": padding or list(zip(pads[:rank], pads[rank:], strict=True)),
        "ceil_mode": bool(attributes.get("ceil_mode")),
    }


def plane_starts(x, plane):
    return torch.arange(x.size(0) * x.size(1)).view(*x.shape[:2], *[1] * (x.dim() - 2)) * plane


def max_pool(attributes, x):
    sizes = x.shape[2:]
    pool = getattr(F, f"max_pool{len(sizes)}d")
    values, indices = pool(x, **window_of(attributes, sizes), return_indices=True)
    assert values.equal(pool(x, **window_of(attributes, sizes)))
    if attributes.get("storage_order"):
        places = np.unravel_index(indices.cpu().numpy(), sizes)
        indices = torch.tensor(np.ravel_multi_index(places, sizes, order="F"))
    return values, indices + plane_starts(x, sizes.numel())


def average_pool(attributes, x):
    pool, window = getattr(F, f"avg_pool{x.dim() - 2}d"), window_of(attributes, x.shape[2:])
    counts_padding = bool(attributes.get("count_include_pad"))
    if counts_padding and window["ceil_mode"]:
        # These cases count the overhang of ceil mode as padding, so it is given as such.
        steps = zip(
            window["padding"], *map(window.get, ("kernel_size", "stride", "dilation")), strict=True
        )
        window["padding"] = [(b, min(a + s - 1, d * (k - 1))) for (b, a), k, s, d in steps]
        window["ceil_mode"] = False
    return [pool(x, **window, count_include_pad=counts_padding)]


def lp_pool(attributes, x):
    pool = getattr(F, f"lp_pool{x.dim() - 2}d")
    return [pool(x.abs(), attributes.get("p", 2), **window_of(attributes, x.shape[2:]))]


def max_unpool(attributes, x, indices, output_shape=None):
    kernel, rank = attributes["kernel_shape"], x.dim() - 2
    stride, pads = attributes.get("strides", [1] * rank), attributes.get("pads", [0] * rank)[:rank]
    usual = [
        (n - 1) * s + k - 2 * p
        for n, k, s, p in zip(x.shape[2:], kernel, stride, pads, strict=True)
    ]
    size = usual if output_shape is None else output_shape.tolist()[2:]
    indices = indices - plane_starts(x, math.prod(size))
    if rank <= 3:
        return [getattr(F, f"max_unpool{rank}d")(x, indices, kernel, stride, pads, size)]
    flat = torch.ops.fastpool.max_unpool1d(x.flatten(2), indices.flatten(2), [math.prod(size)])
    return [flat.unflatten(2, size)]


ADAPTERS = {
    "MaxPool": max_pool,
    "AveragePool": average_pool,
    "LpPool": lp_pool,
    "GlobalAveragePool": lambda _, x: [getattr(F, f"adaptive_avg_pool{x.dim() - 2}d")(x, 1)],
    "GlobalMaxPool": lambda _, x: [getattr(F, f"adaptive_max_pool{x.dim() - 2}d")(x, 1)],
    "MaxUnpool": max_unpool,
}


def test_the_cases_were_found():
    assert len(CASES) >= 53
    assert {case.model.graph.node[0].op_type for case in CASES} == set(ADAPTERS)


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_node_case(case, backend):
    (node,) = case.model.graph.node
    attributes = {each.name: onnx.helper.get_attribute_value(each) for each in node.attribute}
    for inputs, outputs in case.data_sets:
        with torch.device(backend):
            results = ADAPTERS[node.op_type](attributes, *map(torch.tensor, inputs))
        for got, expected in zip(results[: len(outputs)], outputs, strict=True):
            np.testing.assert_allclose(
                got.cpu().numpy(), expected, case.rtol, case.atol, strict=True
            )
