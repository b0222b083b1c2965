"""fastpool and its peers. Each makes a step: a function that runs one row once on given tensors.

A step returns the output, or in training the input's gradient. One that cannot run a row raises.
"""

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

import fastpool.functional
from rows import Row
from workarounds import in_torch

Step = Callable[[], Any]


@dataclass
class Inputs:
    x: Tensor
    args: dict[str, Any]
    gradient: Tensor | None = None


def values_of(result: Any) -> Tensor:
    return result[0] if isinstance(result, tuple) else result


def _step(pool: Callable[..., Any], inputs: Inputs) -> Step:
    forward = functools.partial(pool, inputs.x, **inputs.args)
    if inputs.gradient is None:
        return forward
    return lambda: torch.autograd.grad(values_of(forward()), inputs.x, inputs.gradient)


def ours(row: Row, inputs: Inputs) -> Step:
    return _step(getattr(fastpool.functional, row.op), inputs)


def aten(row: Row, inputs: Inputs) -> Step:
    return _step(in_torch(row), inputs)


def inductor(row: Row, inputs: Inputs) -> Step:
    pool = in_torch(row)
    return _step(
        torch.compile(lambda x, **args: pool(x, **args), fullgraph=True, dynamic=False), inputs
    )


def require_plain_inference(row: Row) -> None:
    if row.mode != "infer" or row.args.get("return_indices"):
        raise NotImplementedError("inference without indices only")


def onednn(row: Row, inputs: Inputs) -> Step:
    require_plain_inference(row)
    return _step(getattr(torch.nn.functional, row.op), Inputs(inputs.x.to_mkldnn(), inputs.args))


def as_regular_window(row: Row) -> dict[str, list[int]]:
    """The row as a kernel, stride and padding, for peers that have no adaptive pooling."""
    if not row.op.startswith(("max_pool", "avg_pool", "adaptive_avg", "adaptive_max")):
        raise NotImplementedError(row.op)
    if not row.op.startswith("adaptive"):
        stride = row.per_axis("stride", row.args["kernel_size"])
        return {
            "kernel": row.per_axis("kernel_size"),
            "stride": stride,
            "padding": row.per_axis("padding", 0),
        }
    pairs = [(n, o or n) for n, o in zip(row.shape[2:], row.per_axis("output_size"), strict=True)]
    if any(n % o for n, o in pairs):
        raise NotImplementedError("sizes that do not divide")
    kernel = [n // o for n, o in pairs]
    return {"kernel": kernel, "stride": kernel, "padding": [0] * row.rank}


def onnx_runtime(row: Row, inputs: Inputs) -> Step:
    import onnxruntime
    from onnx import TensorProto, helper

    require_plain_inference(row)
    if row.dtype != "float32":
        raise NotImplementedError(row.dtype)
    window = as_regular_window(row)
    kind = "MaxPool" if "max" in row.op else "AveragePool"
    attributes: dict[str, Any] = {
        "kernel_shape": window["kernel"],
        "strides": window["stride"],
        "pads": window["padding"] * 2,
        "dilations": row.per_axis("dilation", 1),
        "ceil_mode": int(row.args.get("ceil_mode", False)),
    }
    if kind == "AveragePool":
        attributes["count_include_pad"] = int(row.args.get("count_include_pad", True))
    if window["kernel"] == list(row.shape[2:]) and not any(window["padding"]):
        kind, attributes = f"Global{kind}", {}
    graph = helper.make_graph(
        [helper.make_node(kind, ["x"], ["y"], **attributes)],
        row.op,
        [helper.make_tensor_value_info("x", TensorProto.FLOAT, row.shape)],
        [helper.make_tensor_value_info("y", TensorProto.FLOAT, None)],
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 19)], ir_version=9)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = torch.get_num_threads()
    options.log_severity_level = 3
    session = onnxruntime.InferenceSession(model.SerializeToString(), options)
    # It has one layout; as for oneDNN, the conversion is not charged.
    feed = {"x": inputs.x.contiguous().numpy()}
    return lambda: torch.from_numpy(session.run(None, feed)[0])
