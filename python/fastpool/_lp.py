"""The Lp poolings that are formulas over other poolings, and not calls of the Lp kernel."""

import math
from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor
from torch.overrides import handle_torch_function

from fastpool._arguments import convert_argument, to_ints
from fastpool._library import native


def _function(family: str, rank: int) -> Any:
    from fastpool import functional

    return getattr(functional, f"{family}{rank}d")


def _window(arguments: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in arguments.items() if name not in ("self", "norm_type")}


def with_tensor_exponent(rank: int, arguments: Mapping[str, Any]) -> Tensor:
    """The exponent broadcasts against the input and the output, and gets a gradient."""
    name, power, window = f"lp_pool{rank}d", arguments["norm_type"], _window(arguments)
    if isinstance(power, torch.fx.Proxy):  # which may turn out to be a number
        return handle_torch_function(_function("lp_pool", rank), (power,), *arguments.values())
    input = convert_argument(name, "self", arguments["self"], rank)
    if not torch.compiler.is_dynamo_compiling():
        native.check_storage(name, "input", input)
        native.check_storage(name, "norm_type", power)
    average = _function("avg_pool", rank)
    # `torch.result_type`, which does not compile.
    keeps_dtype = power.dim() == 0 and input.is_floating_point()
    dtype = input.dtype if keeps_dtype else torch.promote_types(input.dtype, power.dtype)
    wide = torch.promote_types(dtype, torch.float32) if dtype.is_floating_point else dtype
    base, power = input.to(wide), power.to(torch.promote_types(wide, power.dtype))
    # Below an exponent of 1 the slope at zero is infinite, and would turn a zero gradient to NaN.
    is_steep = (base == 0) & (power < 1)
    terms = torch.where(
        is_steep, base.pow(power).detach(), torch.where(is_steep, 1, base).pow(power)
    )
    kernel = to_ints(name, "kernel_size", window["kernel_size"], rank)
    sums = average(terms, **window) * math.prod(kernel * (rank // len(kernel)))
    is_zero = sums == 0
    roots = sums.masked_fill(is_zero, 1).pow(1 / power).masked_fill(is_zero, 0)
    return roots.to(dtype) if dtype.is_floating_point else roots


def with_infinite_exponent(rank: int, arguments: Mapping[str, Any]) -> Tensor:
    """For an exported program: the formula of torch 2.11 is wrong for these."""
    largest, magnitudes = _function("max_pool", rank), arguments["self"].abs()
    if arguments["norm_type"] > 0:
        return largest(magnitudes, **_window(arguments))
    return -largest(-magnitudes, **_window(arguments))
