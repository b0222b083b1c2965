"""Times one row for fastpool, its peers and a copy, and checks that they all agree."""

import dataclasses
import functools
import math
from typing import Any

import torch
from torch import Tensor

import contenders
from contenders import Inputs, Step, values_of
from cudnn import cudnn
from fastpool._plans import recorded_plans
from rows import Row, lay_out, make_inputs
from timing import cpu_microseconds, cuda_microseconds

PEERS = {
    "aten": contenders.aten,
    "inductor": contenders.inductor,
    "onednn": contenders.onednn,
    "ort": contenders.onnx_runtime,
    "cudnn": cudnn,
}
ALL_PEERS = {"cpu": ["aten", "inductor", "onednn", "ort"], "cuda": ["aten", "inductor", "cudnn"]}


def _prepare(row: Row, device: str) -> tuple[Inputs, int]:
    """The row's tensors, and the bytes that it has to read and write."""
    inputs = Inputs(*make_inputs(row, device))
    result = contenders.ours(row, inputs)()
    output = values_of(result)
    if row.mode != "infer":
        ones = output.new_ones(()).expand_as(output)
        inputs.gradient = ones if row.mode == "sum" else torch.randn_like(output)
        if row.mode == "cat":
            inputs.gradient = lay_out(inputs.gradient, f"channels {row.layout}")
    tensors = [
        inputs.x,
        *inputs.args.values(),
        *(result if isinstance(result, tuple) else [result]),
    ]
    moved = sum(tensor.nbytes for tensor in tensors if isinstance(tensor, Tensor))
    return inputs, moved * (1 if row.mode == "infer" else 2)


def _copy(moved: int, row: Row, device: str) -> Step:
    # Training is two copies, as it is two kernels with tensors of their own. Each reads half its
    # bytes and writes half.
    copies = 1 if row.mode == "infer" else 2
    pairs = torch.ones(copies, 2, max(moved // copies // 8, 1), device=device)
    moves = [functools.partial(target.copy_, source) for source, target in pairs]
    return lambda: [move() for move in moves]


def _expected(row: Row, inputs: Inputs) -> Tensor:
    """torch's result in at least float32, since its own half-precision sums drift."""

    def widened(value: Any) -> Any:
        if not isinstance(value, Tensor):
            return value
        if not value.is_floating_point():
            return value.contiguous()  # torch's unpooling backward needs that of its indices
        wide = value.detach().to(torch.promote_types(value.dtype, torch.float32)).contiguous()
        return wide.requires_grad_(value.requires_grad)

    args = {name: widened(value) for name, value in inputs.args.items()}
    # Many of torch's kernels refuse integers, and those of a row are small.
    x = widened(inputs.x if "float" in row.dtype else inputs.x.float())
    return values_of(contenders.aten(row, Inputs(x, args, widened(inputs.gradient)))())


def _error(step: Step, expected: Tensor) -> float:
    """The largest difference, as a share of the largest value."""
    got, expected = values_of(step()).to_dense(), expected.double()
    # Below its smallest normal number, a type's steps stop shrinking with the value.
    least = torch.finfo(got.dtype).tiny if got.is_floating_point() else 1
    return float((got.double() - expected).abs().max() / expected.abs().max().clamp(min=least))


def measure(row: Row, peers: list[str], device: str, budget: float) -> dict[str, Any]:
    """Microseconds for each contender that can run the row."""
    if "inductor" in peers:
        torch.compiler.reset()
    inputs, moved = _prepare(row, device)
    sets = [inputs]
    if device == "cuda":
        cache = torch.cuda.get_device_properties(device).L2_cache_size
        sets += [_prepare(row, device)[0] for _ in range(min(math.ceil(6 * cache / moved), 32))]

    def microseconds(make: Any) -> float:
        steps = [make(each) for each in sets]
        return round(
            cuda_microseconds(steps) if device == "cuda" else cpu_microseconds(steps[0], budget), 1
        )

    expected = _expected(row, inputs)
    rounding = torch.finfo(inputs.x.dtype).eps if "float" in row.dtype else 0
    with recorded_plans() as plans:
        error = _error(contenders.ours(row, inputs), expected)
    if not error <= 2 * rounding + 1e-4:
        raise AssertionError(f"fastpool differs from torch by {error:.1e} on {row}")

    result: dict[str, Any] = {
        "name": row.name,
        "layout": row.layout,
        "dtype": row.dtype,
        "mode": row.mode,
        "plan": plans,
    }
    result["copy"] = microseconds(lambda _: _copy(moved, row, device))
    result["fastpool"] = microseconds(functools.partial(contenders.ours, row))
    for name in peers:
        if name == "dense":  # fastpool itself, with no view among its tensors
            mode = "infer" if row.mode == "infer" else "train"
            dense = dataclasses.replace(row, layout=row.layout.split()[-1], mode=mode)
            result[name] = measure(dense, [], device, budget)["fastpool"]
            continue
        make = functools.partial(PEERS[name], row)
        try:
            # Loose, to admit sums that are kept in half precision.
            agrees = _error(make(inputs), expected) <= 50 * rounding + 1e-4
        except RuntimeError:
            continue  # the peer refuses this row
        if agrees:
            result[name] = microseconds(make)
        else:
            result.setdefault("wrong", []).append(name)
    return result
