"""Calls an op from Python, by the shortest way that suits the arguments and the mode."""

from collections.abc import Callable
from typing import Any

import torch
from torch.compiler import is_dynamo_compiling

from fastpool._arguments import convert_argument, to_adaptive_size, to_padding
from fastpool._library import native


def rank_of(name: str) -> int:
    return next(int(letter) for letter in name if letter.isdigit())


def caller(name: str, overload: str = "") -> Callable[..., Any]:
    """A function that takes all the arguments of this overload, by position."""
    packet = getattr(torch.ops.fastpool, name)
    plain = getattr(packet, overload or "default")
    overloads = {form: getattr(packet, form) for form in packet.overloads()} | {"": plain}
    parameters = tuple(argument.name for argument in plain._schema.arguments)
    shown = name.removesuffix("_values")
    rank = rank_of(name)
    entry = native.entry(name, overload)

    def call_with_any_arguments(values: tuple[Any, ...]) -> Any:
        form = ""
        arguments: dict[str, Any] = {}
        for parameter, value in zip(parameters, values, strict=True):
            if parameter == "padding" and "per_side" in overloads:
                form, arguments[parameter] = to_padding(shown, value, rank)
            elif parameter == "output_size" and name.startswith("adaptive"):
                arguments[parameter] = to_adaptive_size(shown, values[0], value, rank)
            else:
                arguments[parameter] = convert_argument(shown, parameter, value, rank)
        if torch.onnx.is_in_onnx_export():
            from fastpool._onnx import from_standard_ops

            return from_standard_ops(name, rank, arguments)
        return overloads[form](*arguments.values())

    def call(*values: Any) -> Any:
        if not is_dynamo_compiling():
            result = entry(*values)
            if result is not NotImplemented:
                return result
        return call_with_any_arguments(values)

    return call
