"""`fuse`, and the attributes that carry its work through printing, copies and pickles."""

import functools
import warnings
from types import FunctionType, MethodType
from typing import Any, cast

import torch
from torch.nn import Module

from fastpool import _convert
from fastpool._chains import Chain, Found, find_chains, trace_each_mode
from fastpool._convert import CHAINS, Model
from fastpool._families import max_pooling_of
from fastpool._fused_calls import call_impl, is_intact


def _new_fused(cls: type[Module]) -> Module:
    """Pickles name this function, and nothing else about the chains.

    Those are found anew once the state has arrived, since the code of `cls` may have changed.
    """
    module = cls.__new__(cls)

    def set_state(state: Any) -> None:
        del vars(module)["__setstate__"]
        module.__setstate__(state)
        for found in _trace_or_warn(module).values():
            if isinstance(found, Found) and found.owner is module:
                _install(*found)

    vars(module)["__setstate__"] = set_state
    return module


torch.serialization.add_safe_globals([_new_fused])


def _reduce(module: Module, protocol: int) -> Any:
    state = _convert.state_without_ours(module)
    if getattr(module, CHAINS):
        return _new_fused, (type(module),), state
    return *type(module).__reduce_ex__(module, max(protocol, 2))[:2], state


def _describe(owner: Module) -> str:
    lines = [type(owner).extra_repr(owner)]
    for chain in getattr(owner, CHAINS):
        lines.append(f"{'fused' if is_intact(owner, chain) else 'no longer fused'}: {chain}")
    return "\n".join(filter(None, lines))


@functools.cache
def _call_impl_for(_cls: Any) -> Any:
    """Dynamo allows one piece of code only a few compilations, so each class gets its own."""
    return FunctionType(call_impl.__code__.replace(), call_impl.__globals__)


def _enlist(module: Module) -> None:
    methods = {
        "_call_impl": _call_impl_for(cast(type, type(module))),
        "__reduce_ex__": _reduce,
        "_replicate_for_data_parallel": _convert.replicate,
    }
    for name, function in methods.items():
        if name == "_call_impl" or not max_pooling_of(module):  # a pool has its own of the others
            vars(module)[name] = MethodType(function, module)
    vars(module).setdefault(CHAINS, ())


def _install(owner: Module, chain: Chain) -> None:
    for path in filter(None, (chain.first, chain.activation_module, chain.pool)):
        _enlist(owner.get_submodule(path))
    _enlist(owner)
    vars(owner)[CHAINS] += (chain,)
    vars(owner)["extra_repr"] = MethodType(_describe, owner)


def _trace_or_warn(model: Module) -> dict[Module, Found | str]:
    if not any(map(max_pooling_of, model.modules())):
        return {}
    try:
        runs = trace_each_mode(model)
    except Exception as error:
        warnings.warn(
            f"fuse(): {model._get_name()} is converted but not fused, because it cannot be traced "
            f"({type(error).__name__}: {error}). You can pass a part of it instead, such as its "
            "stem or its backbone.",
            stacklevel=4,
        )
        pools = filter(max_pooling_of, model.modules())
        return dict.fromkeys(pools, "the model cannot be traced")
    return find_chains(runs)


def fuse_and_explain(model: Module) -> dict[Module, Found | str]:
    """For each max pool that is called, its chain or the reason that it has none."""
    for module in model.modules():
        _convert.revert_module(module)
        _convert.convert_module(module)
    chains = _trace_or_warn(model)
    for found in chains.values():
        if isinstance(found, Found):
            _install(*found)
    return chains


def fuse(model: Model) -> Model:
    """Converts `model`, and fuses each max pool with the batch norm and activation before it.

    The model keeps its class, its `forward`, its parameters and its state-dict keys. A chain is
    left alone if anything else could see a result inside it. `print(model)` shows what was fused,
    and `revert` undoes it.

    Args:
        model: the module to change in place. If it cannot be traced, it is only converted, and a
            warning says why.

    Returns:
        `model`.

    Example:
        >>> import torch, fastpool
        >>> nn = torch.nn
        >>> model = fastpool.fuse(nn.Sequential(nn.BatchNorm2d(3), nn.ReLU(), nn.MaxPool2d(2)))
        >>> model.extra_repr()
        'fused: 0 -> 1 -> 2'
    """
    _convert.check_model("fuse", model)
    fuse_and_explain(model)
    return model
