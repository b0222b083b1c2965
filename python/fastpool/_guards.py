"""What a trace relied on. A chain is fused only in the calls for which all of it still holds."""

import inspect
from dataclasses import dataclass
from typing import Any

from torch.nn import Module
from torch.nn.modules import module as torch_module

from fastpool._convert import is_ours
from fastpool._tracing import ANYTHING

_OF_EVERY_MODULE = frozenset([*vars(Module()), *vars(Module)])
# The other attributes of a step are read at each call.
_SETTINGS_OF_STEPS = ("inplace", "negative_slope", "min_val", "max_val", "return_indices")


def has_hooks(module: Module) -> bool:
    forward = module._forward_pre_hooks or module._forward_hooks
    return bool(forward or module._backward_pre_hooks or module._backward_hooks)


def has_global_hooks() -> bool:
    forward = torch_module._global_forward_pre_hooks or torch_module._global_forward_hooks
    backward = torch_module._global_backward_pre_hooks or torch_module._global_backward_hooks
    return bool(forward or backward)


def is_patched(module: Module) -> bool:
    return "forward" in module.__dict__ and not is_ours("forward", module.forward)


def _is_plain(value: Any) -> bool:
    if type(value) in (list, tuple, set):
        return all(map(_is_plain, value))
    return value is None or type(value) in (bool, int, float, str)


def _is_same(value: Any, plain: Any) -> bool:
    return type(value) is type(plain) and value == plain


def _children(module: Module) -> list[str]:
    return [name for name, child in module._modules.items() if child is not None]


def _settings_of(module: Module, is_step: bool) -> dict[str, Any]:
    """The plain attributes that `forward` may branch on."""
    attributes: dict[str, Any] = {}
    for holder in (*reversed(type(module).__mro__), module):
        attributes |= vars(holder)
    return {
        name: type(value)(value) if isinstance(value, (list, set)) else value
        for name, value in attributes.items()
        if (name in _SETTINGS_OF_STEPS if is_step else name not in _OF_EVERY_MODULE)
        and not name.startswith("__")
        and _is_plain(value)
    }


def at_path(owner: Module, path: str) -> Any:
    """The module there, or None."""
    module: Any = owner
    for name in path.split(".") if path else ():
        module = None if module is None else module._modules.get(name)
    return module


@dataclass(frozen=True)
class Snapshot:
    """One module at or above a chain, as it was traced."""

    path: str
    forward: Any
    children: list[str]
    settings: dict[str, Any]

    @classmethod
    def of(cls, path: str, module: Module, is_step: bool) -> "Snapshot":
        return cls(path, type(module).forward, _children(module), _settings_of(module, is_step))

    def holds(self, owner: Module) -> bool:
        module = at_path(owner, self.path)
        if module is None or type(module).forward is not self.forward or is_patched(module):
            return False
        if self.path and (has_hooks(module) or module._compiled_call_impl is not None):
            return False
        for name, value in self.settings.items():
            if not _is_same(getattr(module, name, ANYTHING), value):
                return False
        return _children(module) == self.children


@dataclass(frozen=True)
class Arguments:
    """Those of the traced call of a `forward`."""

    positions: tuple[str, ...]
    defaults: dict[str, Any]
    traced: dict[Any, Any]

    @classmethod
    def of(cls, module: Module, given: dict[Any, Any]) -> "Arguments | None":
        """`given` is by position or name. None if a later call could not be compared with it."""
        if not all(value is ANYTHING or _is_plain(value) for value in given.values()):
            return None
        parameters = inspect.signature(module.forward).parameters.values()
        positions = [p.name for p in parameters if p.kind <= p.POSITIONAL_OR_KEYWORD]
        defaults = {p.name: p.default for p in parameters if _is_plain(p.default)}
        names = dict(enumerate(positions))
        traced = defaults | {names.get(key, key): value for key, value in given.items()}
        return cls(tuple(positions), defaults, traced)

    def match(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> bool:
        given: dict[Any, Any] = {**self.defaults, **kwargs}
        for index, value in enumerate(args):
            given[self.positions[index] if index < len(self.positions) else index] = value
        if len(given) != len(self.traced):
            return False
        for name, traced in self.traced.items():
            if name not in given:
                return False
            value = given[name]
            # A symbol cannot notice that `forward` tests it with `is`.
            is_singleton = value is None or isinstance(value, bool)
            if is_singleton if traced is ANYTHING else not _is_same(value, traced):
                return False
        return True
