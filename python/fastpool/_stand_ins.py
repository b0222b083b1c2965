"""How a class of `fastpool.nn` stands in for torch's class of the same name.

Code that swapped its import uses the class to build modules, to test them and to look them up. So
the class builds a converted module of torch's class where it can, and otherwise answers as torch's.
"""

import inspect
from abc import ABCMeta
from typing import Any

import torch

from fastpool._convert import convert_module, reduce_as
from fastpool._families import MODULES
from fastpool._torch_functions import torch_takes

_OUR_ATTRIBUTES = ("_has_additions", "_padding", "_after", "_dilation")


# ABCMeta, or users could not derive an abstract class from a stand-in.
class StandInType(ABCMeta):
    """Users' subclasses have this metaclass too, and behave as any class does."""

    def __init__(cls, name: str, bases: tuple[type, ...], members: dict[str, Any]) -> None:
        super().__init__(name, bases, members)
        if cls.__module__ == "fastpool.nn" and bases[-1] is getattr(torch.nn, name, None):
            cls._torchs = bases[-1]
            # A module that torch has no equal of must not be looked up as torch's.
            extended = {
                "__module__": cls.__module__,
                "__doc__": cls.__doc__,
                "__reduce_ex__": lambda module, _protocol: reduce_as(cls, module),
            }
            cls._extended = StandInType(name, (cls,), extended)

    def __call__(cls, *args: Any, **kwargs: Any) -> Any:
        module = super().__call__(*args, **kwargs)
        if not torch.compiler.is_dynamo_compiling():
            _settle(module)
        return module

    @property
    def __signature__(cls) -> inspect.Signature:
        """The constructor's, or `help()` would show that of `__call__` above."""
        signature = inspect.signature(cls.__init__)  # type: ignore[misc]
        return signature.replace(parameters=list(signature.parameters.values())[1:])

    def __instancecheck__(cls, instance: Any) -> bool:
        torchs = _torchs_class(cls)
        return isinstance(instance, torchs) if torchs else super().__instancecheck__(instance)

    def __subclasscheck__(cls, subclass: type) -> bool:
        torchs = _torchs_class(cls)
        return issubclass(subclass, torchs) if torchs else super().__subclasscheck__(subclass)

    def __eq__(cls, other: object) -> bool:
        return cls is other or (other is not None and other is _torchs_class(cls))

    def __hash__(cls) -> int:
        return type.__hash__(_torchs_class(cls) or cls)


def _torchs_class(cls: type) -> Any:
    return vars(cls).get("_torchs")


def _settle(module: Any) -> None:
    """Gives a module of a stand-in's own class the class that it is to have."""
    torchs = _torchs_class(type(module))
    if torchs is None:
        return
    pooling = MODULES[torchs.__name__]
    if not torch_takes(pooling, vars(module)):
        module.__class__ = type(module)._extended
        return
    for attribute in (*dict(pooling.family.added), *_OUR_ATTRIBUTES):
        vars(module).pop(attribute, None)
    module.__class__ = torchs
    convert_module(module)


class StandIn(torch.nn.Module, metaclass=StandInType):
    def __setstate__(self, state: dict[str, Any]) -> None:
        """A pickle names the stand-in, whatever class the module is to have."""
        super().__setstate__(state)
        _settle(self)
