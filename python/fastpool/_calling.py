"""Calls an op from Python, by the shortest way that suits the arguments and the mode."""

import math
from collections.abc import Callable
from typing import Any

import torch
from torch.compiler import is_dynamo_compiling

from fastpool import _lp
from fastpool._arguments import convert_argument, to_adaptive_size, to_padding
from fastpool._families import POOLINGS
from fastpool._library import native
from fastpool._torch_functions import (
    CURRENT,
    ORIGINAL,
    call_torchs,
    goes_through_torch,
    is_in_onnx_export,
)


class SizeError(RuntimeError, ValueError):
    """For a bad `output_size` torch raises one or the other, by its release and by the form."""


def _traced(parameter: str, value: Any) -> Any:
    """The tracer passes sizes round as tensors, and would record them here as constants."""
    if not isinstance(value, list):
        return value
    return [
        native.trace_size(parameter, len(value), i, item)
        if isinstance(item, torch.Tensor)
        else item
        for i, item in enumerate(value)
    ]


def caller(name: str, overload: str = "") -> Callable[..., Any]:
    """A function that takes all the arguments of this overload, by position."""
    packet = getattr(torch.ops.fastpool, name)
    plain = getattr(packet, overload or "default")
    overloads = {form: getattr(packet, form) for form in packet.overloads()} | {"": plain}
    parameters = tuple(argument.name for argument in plain._schema.arguments)
    shown = name.removesuffix("_values")
    pooling = POOLINGS[shown.removeprefix("fused_")]
    function, rank, windows = pooling.function, pooling.rank, pooling.family.windows
    entry = native.entry(name, overload)
    original = ORIGINAL.get(function)
    # A fractional op's arguments are not its function's, which therefore asks for itself.
    has_torchs_arguments = windows != "fractional" and shown in POOLINGS

    def call_with_any_arguments(values: tuple[Any, ...]) -> Any:
        given = dict(zip(parameters, values, strict=True))
        power = given.get("norm_type")
        if has_torchs_arguments and goes_through_torch(pooling, given):
            if isinstance(power, float) and math.isinf(power):
                return _lp.with_infinite_exponent(rank, given)
            return call_torchs(pooling, given)
        if isinstance(power, (torch.Tensor, torch.fx.Proxy)):
            return _lp.with_tensor_exponent(rank, given)
        return call_op(given)

    def call_op(given: dict[str, Any]) -> Any:
        form = ""
        padding: dict[str, Any] = {}
        arguments: dict[str, Any] = {}
        for parameter, value in given.items():
            if parameter == "padding" and "per_side" in overloads:
                form, padding = to_padding(shown, value, rank)
                arguments[parameter] = padding.pop(parameter)
            elif parameter == "output_size" and windows == "adaptive":
                arguments[parameter] = to_adaptive_size(shown, given["self"], value, rank)
            else:
                arguments[parameter] = convert_argument(shown, parameter, value, rank)
        arguments.update(padding)  # what torch lacks comes last
        if is_in_onnx_export():
            from fastpool._onnx import from_standard_ops

            return from_standard_ops(shown, arguments)
        if torch.jit.is_tracing():
            arguments = {key: _traced(key, value) for key, value in arguments.items()}
        return overloads[form](*arguments.values())

    def call(*values: Any) -> Any:
        if is_dynamo_compiling():
            return call_with_any_arguments(values)
        try:
            result = entry(*values) if CURRENT.get(function) is original else NotImplemented
            return call_with_any_arguments(values) if result is NotImplemented else result
        except RuntimeError as error:
            is_ours = type(error) is RuntimeError and str(error).startswith(shown)
            if is_ours and windows in ("adaptive", "unpooled"):
                raise SizeError(*error.args) from None
            raise

    return call
