"""Calls an op from Python, by the shortest way that suits the arguments and the mode."""

from collections.abc import Callable
from typing import Any

import torch
from torch.compiler import is_dynamo_compiling

from fastpool._arguments import convert_argument, to_adaptive_size, to_padding
from fastpool._library import native


class AdaptiveArgumentError(RuntimeError, ValueError):
    """torch raises one or the other, by its release and by the form of `output_size`."""


def rank_of(name: str) -> int:
    return next(int(letter) for letter in name if letter.isdigit())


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
    is_adaptive = name.startswith("adaptive")
    rank = rank_of(name)
    entry = native.entry(name, overload)

    def call_with_any_arguments(values: tuple[Any, ...]) -> Any:
        form = ""
        padding: dict[str, Any] = {}
        arguments: dict[str, Any] = {}
        for parameter, value in zip(parameters, values, strict=True):
            if parameter == "padding" and "per_side" in overloads:
                form, padding = to_padding(shown, value, rank)
                arguments[parameter] = padding.pop(parameter)
            elif parameter == "output_size" and is_adaptive:
                arguments[parameter] = to_adaptive_size(shown, values[0], value, rank)
            else:
                arguments[parameter] = convert_argument(shown, parameter, value, rank)
        arguments.update(padding)  # what torch lacks comes last
        if torch.onnx.is_in_onnx_export():
            from fastpool._onnx import from_standard_ops

            return from_standard_ops(name, rank, arguments)
        if torch.jit.is_tracing():
            arguments = {key: _traced(key, value) for key, value in arguments.items()}
        return overloads[form](*arguments.values())

    def call(*values: Any) -> Any:
        if is_dynamo_compiling():
            return call_with_any_arguments(values)
        try:
            result = entry(*values)
            return call_with_any_arguments(values) if result is NotImplemented else result
        except RuntimeError as error:
            if is_adaptive and type(error) is RuntimeError and str(error).startswith(shown):
                raise AdaptiveArgumentError(*error.args) from None
            raise

    return call
