"""Swaps a model's pooling modules for fastpool's."""

import functools
from typing import Any, TypeVar, cast

import torch

from fastpool import nn

Model = TypeVar("Model", bound=torch.nn.Module)

_OURS: dict[type, type] = {
    getattr(torch.nn, name): getattr(nn, name) for name in torch.nn.modules.pooling.__all__
}


def _new_converted(subclass: type) -> Any:
    converted: Any = _converted_class(subclass)
    return converted.__new__(converted)


@functools.cache
def _converted_class(original: type) -> type | None:
    if original in _OURS:
        return _OURS[original]
    theirs: Any = next((base for base in original.__mro__ if base in _OURS), None)
    if theirs is None or getattr(original, "forward", None) is not theirs.forward:
        return None

    # This class has no name to be found under, so a pickle names the user's.
    def reduce(module: torch.nn.Module, _protocol: int) -> Any:
        return _new_converted, (original,), module.__getstate__()

    members = {"__module__": original.__module__, "__reduce_ex__": reduce}
    return type(original.__name__, (original, _OURS[theirs]), members)


def convert(model: Model) -> Model:
    """Makes every pooling module in `model` use fastpool, in place, and returns `model`.

    Each module stays the same object, so hooks and sharing survive. A subclass that has its own
    `forward` is left alone.
    """
    if not isinstance(model, torch.nn.Module):
        raise TypeError(f"convert(): model must be a torch.nn.Module, but got {model!r}")
    for module in model.modules():
        converted = _converted_class(cast(type, type(module)))
        if converted is not None:
            module.__class__ = converted
    return model
