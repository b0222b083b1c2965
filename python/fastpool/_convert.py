"""Makes a model's own pooling modules call fastpool, and undoes that.

Tools look modules up by their exact class, so a converted module keeps its class. It gets a
`forward` of its own, and the few other attributes that carry that through copies and scripting.
"""

import warnings
from types import MethodType
from typing import Any, TypeVar

import torch
from torch.nn import Module

from fastpool import _forwards

Model = TypeVar("Model", bound=Module)


def _new_converted(cls: type[Module]) -> Module:
    """Pickles name this function."""
    module = cls.__new__(cls)
    convert_module(module)
    return module


torch.serialization.add_safe_globals([_new_converted])


def state_without_ours(module: Module) -> Any:
    """A bound method would keep a shallow copy tied to the original, and would not pickle."""
    state = module.__getstate__()
    if isinstance(state, dict):
        state = {name: value for name, value in state.items() if not is_ours(name, value)}
    return state


def reduce_as(cls: type, module: Module) -> Any:
    return _new_converted, (cls,), state_without_ours(module)


def _reduce(module: Module, _protocol: int) -> Any:
    return reduce_as(type(module), module)


def replicate(module: Module) -> Module:
    replica = type(module)._replicate_for_data_parallel(module)
    for name, value in vars(module).items():
        if isinstance(value, MethodType) and is_ours(name, value):
            vars(replica)[name] = MethodType(value.__func__, replica)
    return replica


_METHODS: dict[str, Any] = {"__reduce_ex__": _reduce, "_replicate_for_data_parallel": replicate}
# TorchScript compiles one `forward` for all modules of a class that have the same attributes.
_MARK = "_uses_fastpool"
#: On each module that `fuse` has touched, the chains that it owns. TorchScript skips such a name.
CHAINS = "__fastpool_chains__"
_OUR_MODULES = (
    "fastpool._convert",
    "fastpool._forwards",
    "fastpool._fuse",
    "fastpool._fused_calls",
)


def is_ours(name: str, value: Any) -> bool:
    if isinstance(value, MethodType):
        return value.__func__.__module__ in _OUR_MODULES
    return name in (_MARK, CHAINS) or value is _forwards.UNPOOL_CONSTANTS


def convert_module(module: Module) -> None:
    forward = _forwards.OF_TORCHS_CLASSES.get(type(module).forward)
    if forward is None or "forward" in vars(module):
        return
    for name, function in (_METHODS | {"forward": forward}).items():
        vars(module)[name] = MethodType(function, module)
    vars(module)[_MARK] = True
    if not hasattr(module, "__constants__"):
        vars(module)["__constants__"] = _forwards.UNPOOL_CONSTANTS


def is_converted(module: Module) -> bool:
    return _MARK in vars(module)


def revert_module(module: Module) -> None:
    for name, value in list(vars(module).items()):
        if is_ours(name, value):
            del vars(module)[name]


def check_model(function: str, model: Any) -> None:
    if not isinstance(model, Module):
        raise TypeError(f"{function}(): model must be a torch.nn.Module, but got {model!r}")


def convert(model: Model) -> Model:
    """Makes every pooling module in `model` use fastpool, in place, and returns `model`.

    Each module stays the same object of the same class, so hooks and sharing survive. A module
    that has a `forward` other than torch's is left alone.

    Args:
        model: the module to change.

    Example:
        >>> import torch, fastpool
        >>> model = fastpool.convert(torch.nn.MaxPool2d(2))
        >>> model(torch.ones(1, 3, 4, 4)).shape
        torch.Size([1, 3, 2, 2])
    """
    check_model("convert", model)
    for module in model.modules():
        convert_module(module)
    return model


def _needs_fastpool(module: Module) -> bool:
    if isinstance(module, torch.jit.ScriptModule):
        return "fastpool::" in str(getattr(module, "inlined_graph", ""))
    return any(cls.__module__.startswith("fastpool.") for cls in type(module).__mro__)


def revert(model: Model) -> Model:
    """Undoes `convert` and `fuse`, in place, and returns `model`.

    The model then pickles and exports for someone without fastpool. A module that torch has no
    equal of stays as it is, and a warning names it.

    Args:
        model: the module to change.

    Example:
        >>> import torch, fastpool
        >>> model = fastpool.revert(fastpool.convert(torch.nn.MaxPool2d(2)))
        >>> model.forward.__module__
        'torch.nn.modules.pooling'
    """
    check_model("revert", model)
    staying = []
    for name, module in model.named_modules():
        revert_module(module)
        if _needs_fastpool(module):
            staying.append(f"{name or 'the model'} ({module._get_name()})")
    if staying:
        warnings.warn(
            f"revert(): torch has no equal of {', '.join(staying)}, so the model still needs "
            "fastpool",
            stacklevel=2,
        )
    return model
