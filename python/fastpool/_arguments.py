"""Turns arguments as people pass them into the types that the ops' schemas name."""

import numbers
import operator
from typing import Any

import torch
from torch.fx import Proxy

_SYMBOLIC = (torch.SymInt, Proxy)
_INT64_END = 2**63
_NORM_TENSORS = ("running_mean", "running_var", "weight", "bias")


def _refuse(op: str, name: str, expected: str, value: Any) -> TypeError:
    return TypeError(f"{op}(): {name} must be {expected}, but got {value!r}")


def is_sequence(value: Any) -> bool:
    if isinstance(value, (list, tuple, range)):
        return True
    return not isinstance(value, (int, str, *_SYMBOLIC)) and getattr(value, "ndim", 0) > 0


def to_int(op: str, name: str, value: Any) -> Any:
    if isinstance(value, _SYMBOLIC) or (isinstance(value, torch.Tensor) and torch.jit.is_tracing()):
        return value
    if isinstance(value, bool) or not (isinstance(value, int) or hasattr(value, "__index__")):
        raise _refuse(op, name, "made of ints", value)
    if not isinstance(value, int):
        value = operator.index(value)
    # A comparison would make the compiler guard on a dynamic size.
    if not torch.compiler.is_dynamo_compiling() and not -_INT64_END <= value < _INT64_END:
        raise ValueError(f"{op}(): {name} must fit in 64 bits, but got {value}")
    return value


def to_ints(op: str, name: str, value: Any, rank: int) -> Any:
    if isinstance(value, Proxy):
        return value
    if is_sequence(value):
        return [to_int(op, name, item) for item in value]
    return [to_int(op, name, value)] * rank


def to_padding(op: str, value: Any, rank: int) -> tuple[str, dict[str, Any]]:
    """The overload that takes this form of padding, or "" for torch's form, and its arguments."""
    if isinstance(value, str):
        return "mode", {"padding": value}
    if not is_sequence(value) or not any(is_sequence(item) for item in value):
        return "", {"padding": to_ints(op, "padding", value, rank)}
    pairs = [to_ints(op, "padding", item, 2) for item in value]
    if len(pairs) != rank or any(len(pair) != 2 for pair in pairs):
        raise RuntimeError(
            f"{op}(): padding must have one (before, after) pair for each of the {rank} axes, "
            f"but got {value}"
        )
    return "per_side", {"padding": [p[0] for p in pairs], "padding_after": [p[1] for p in pairs]}


def to_adaptive_size(op: str, input: Any, value: Any, rank: int) -> Any:
    if is_sequence(value) and any(size is None for size in value):
        if not isinstance(input, Proxy) and input.dim() <= len(value):
            raise ValueError(f"{op}(): output_size {value} is too long for input {input.shape}")
        value = [input.size(i - len(value)) if s is None else s for i, s in enumerate(value)]
    return to_ints(op, "output_size", value, rank)


def _is_scalar_array(value: Any) -> bool:
    return getattr(value, "ndim", None) == 0


def convert_argument(op: str, name: str, value: Any, rank: int) -> Any:
    """Any argument but the padding and an adaptive size."""
    if isinstance(value, Proxy):
        return value
    if value is None and name in _NORM_TENSORS:
        return None
    if name in ("self", "indices", "random_samples", *_NORM_TENSORS):
        if not isinstance(value, torch.Tensor):
            raise _refuse(op, "input" if name == "self" else name, "a Tensor", value)
        return value
    if name in ("ceil_mode", "count_include_pad", "use_batch_stats"):
        if not isinstance(value, bool):
            raise _refuse(op, name, "a bool", value)
        return value
    if name == "activation":
        if not isinstance(value, str):
            raise _refuse(op, name, "a string", value)
        return value
    if name in ("norm_type", "momentum", "eps", "negative_slope"):
        if not isinstance(
            value, (numbers.Real, torch.SymFloat, torch.SymInt)
        ) and not _is_scalar_array(value):
            raise _refuse(op, name, "a number", value)
        return float(value)
    if value is None and name in ("stride", "divisor_override", "output_size"):
        return [] if name == "stride" else None
    if name == "divisor_override":
        return to_int(op, name, int(value) if isinstance(value, torch.Tensor) else value)
    return to_ints(op, name, value, rank)
