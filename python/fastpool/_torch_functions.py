"""torch's own pooling functions: which calls they take, and when a call of ours goes through them.

A tool that looks at a call knows torch's functions and ops, and not ours. So while one is looking,
we call torch's function, with the kernels under it switched to ours for that call alone.
"""

from collections.abc import Callable, Mapping
from numbers import Integral
from typing import Any

import torch
from torch.compiler import is_dynamo_compiling
from torch.fx import Proxy
from torch.overrides import _get_current_function_mode_stack
from torch.utils._device import DeviceContext

from fastpool._arguments import is_sequence
from fastpool._families import POOLINGS, Pooling
from fastpool._library import native

#: Profilers replace these in place, so this is read at each call.
CURRENT = vars(torch.nn.functional)
ORIGINAL = {name: CURRENT[name] for name in POOLINGS if name in CURRENT}

_SIZES = ("kernel_size", "stride", "padding", "dilation", "output_size", "output_ratio")


def run_by_dynamo(question: Callable[[], bool]) -> Callable[[], bool]:
    """Dynamo has fixed answers for torch's own functions below, which are wrong for us.

    This is `torch.compiler.assume_constant_result`, without its slow import.
    """
    vars(question)["_dynamo_marked_constant"] = True
    return question


@run_by_dynamo
def is_exporting() -> bool:
    return torch.compiler.is_exporting()


@run_by_dynamo
def is_in_onnx_export() -> bool:
    return torch.onnx.is_in_onnx_export()


def _items(value: Any) -> list[Any]:
    return list(value) if is_sequence(value) else [value]


def is_everywhere(value: Any, number: int) -> bool:
    return all(isinstance(item, Integral) and item == number for item in _items(value))


def _takes_form(pooling: Pooling, parameter: str, value: Any) -> bool:
    rank, family = pooling.rank, pooling.family
    if isinstance(value, (list, tuple)):
        if any(is_sequence(item) for item in value):
            return False
        if parameter == "stride" or (family.windows == "regular" and family.reduction != "lp"):
            return True
        if rank == 1 and (family.reduction == "lp" or any(item is None for item in value)):
            return False
        return len(value) >= rank
    if value is None or isinstance(value, (torch.SymInt, Proxy)):
        return True
    if parameter in ("output_size", "output_ratio") and rank > 1:
        return isinstance(value, int)
    return not isinstance(value, str) and not is_sequence(value)


def _takes_padding(arguments: Mapping[str, Any]) -> bool:
    pads, kernels = _items(arguments.get("padding", 0)), _items(arguments.get("kernel_size"))
    return not any(
        isinstance(pad, Integral) and isinstance(kernel, Integral) and 2 * int(pad) > int(kernel)
        for pad, kernel in zip(pads * 3, kernels * 3, strict=False)
    )


def _is_exported_with_dynamic_sizes(input: Any, rank: int) -> bool:
    if not is_exporting() or not isinstance(input, torch.Tensor):
        return False
    from torch.fx.experimental.symbolic_shapes import has_static_value

    return not all(has_static_value(size) for size in input.shape[-rank:])


def _takes_input(pooling: Pooling, input: Any, arguments: Mapping[str, Any]) -> bool:
    if not isinstance(input, torch.Tensor):
        return True
    if pooling.function == "avg_pool3d":
        sizes = zip(input.shape[-3:], _items(arguments["kernel_size"]) * 3, strict=False)
        if any(isinstance(n, int) and isinstance(k, int) and n < k for n, k in sizes):
            return False
    if pooling.function == "fractional_max_pool3d" and _is_exported_with_dynamic_sizes(input, 3):
        return False  # torch's op would fix them
    has_only_floats = pooling == POOLINGS["max_pool1d"] or (
        pooling.family.windows == "adaptive" and pooling.family.reduction == "max"
    )
    return input.is_floating_point() or (input.dtype != torch.bool and not has_only_floats)


def torch_takes(pooling: Pooling, arguments: Mapping[str, Any]) -> bool:
    """Whether torch has this function, and it takes these arguments just as they were given.

    A module's attributes will do for them, since those have the names of the parameters.
    """
    added = dict(pooling.family.added)
    sizes = [each for each in _SIZES if each not in added]
    return (
        pooling.function in ORIGINAL
        and all(is_everywhere(arguments.get(each, usual), usual) for each, usual in added.items())
        and all(_takes_form(pooling, each, arguments.get(each)) for each in sizes)
        and (pooling.family.windows == "unpooled" or _takes_padding(arguments))
        and _takes_input(pooling, arguments.get("self"), arguments)
    )


def is_watched(function: str, input: Any) -> bool:
    hooks = torch._C._autograd._top_saved_tensors_default_hooks(True)
    if hooks is not None:
        # A recomputation must save what its forward did, so nothing else may count here. Hooks
        # that only move the saved tensors gain from our small ones.
        return getattr(hooks[0], "__module__", None) == "torch.utils.checkpoint"
    return (
        type(input) not in (torch.Tensor, torch.nn.Parameter)
        or torch._C._len_torch_dispatch_stack() > 0
        or not all(isinstance(mode, DeviceContext) for mode in _get_current_function_mode_stack())
        or CURRENT.get(function) is not ORIGINAL.get(function)
    )


def is_plain_call(function: str, input: Any) -> bool:
    """A quick way to know that a call does not go through torch."""
    return (
        not is_dynamo_compiling()
        and native.is_plain_call(input)
        and CURRENT.get(function) is ORIGINAL.get(function)
    )


def goes_through_torch(pooling: Pooling, arguments: Mapping[str, Any]) -> bool:
    input = arguments["self"]
    if is_in_onnx_export():
        return False
    if not is_dynamo_compiling() and native.is_in_overriding_call():
        return False  # someone has put our function in the place of torch's
    if isinstance(input, Proxy) or is_exporting():
        return torch_takes(pooling, arguments)
    # torch's Lp is a formula, which is slower than our op and overflows where that does not.
    if is_dynamo_compiling() or torch.jit.is_tracing() or pooling.family.reduction == "lp":
        return False
    return is_watched(pooling.function, input) and torch_takes(pooling, arguments)


def call_torchs(pooling: Pooling, arguments: Mapping[str, Any]) -> Any:
    function, added = pooling.function, dict(pooling.family.added)
    values = [value for parameter, value in arguments.items() if parameter not in added]
    if pooling.with_indices:
        values.append(True)  # as people and modules ask for them, and so as tools expect
    elif function == "max_pool1d" and _is_exported_with_dynamic_sizes(values[0], 1):
        return ORIGINAL[function](*values, True)[0]  # without indices, torch would fix the length
    if is_dynamo_compiling():
        return ORIGINAL[function](*values)
    return native.call_overriding(CURRENT[function], *values)
