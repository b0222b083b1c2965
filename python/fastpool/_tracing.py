"""Runs a model's `forward` on symbols, to learn which calls use each result.

`torch.fx.symbolic_trace` would patch every module in the process, run hooks, and leave symbols in
the model. This runs a hollow copy of the model instead, and uses only FX's symbols and graph.
"""

import functools
import inspect
import random
import sys
import weakref
from dataclasses import dataclass, field
from types import FunctionType, MethodType
from typing import Any, NamedTuple

import torch
from torch import Tensor, fx
from torch.fx.proxy import GraphAppendingTracer, TraceError
from torch.nn import Module
from torch.utils._pytree import tree_leaves

from fastpool._families import max_pooling_of

#: Stands for an argument that the trace knew nothing about.
ANYTHING = object()


@dataclass(eq=False)
class Call:
    """One call of a module whose `forward` was followed."""

    module: Module
    arguments: dict[Any, Any]
    #: The results that it was given or that it returned, which its hooks would see.
    touched: set[fx.Node] = field(default_factory=set)


class Place(NamedTuple):
    """Where in the run a node was made."""

    callers: tuple[Call, ...]
    #: Differs inside `no_grad`, `autocast` and checkpoints.
    context: tuple[Any, ...]


@dataclass
class Trace:
    places: dict[fx.Node, Place] = field(default_factory=dict)
    #: The module of each node that is the call of one.
    modules: dict[fx.Node, Module] = field(default_factory=dict)
    calls: list[Call] = field(default_factory=list)
    #: The results that were returned by the model, or stored anywhere.
    kept: set[fx.Node] = field(default_factory=set)
    #: The modules under one whose `forward` was not followed, which may have called them.
    hidden: set[Module] = field(default_factory=set)


def _context() -> tuple[Any, ...]:
    autocast_depth = torch.autocast_increment_nesting()
    torch.autocast_decrement_nesting()
    hooks = torch._C._autograd._top_saved_tensors_default_hooks(True)
    return torch.is_grad_enabled(), autocast_depth, hooks


def _is_leaf(module: Module) -> bool:
    if isinstance(module, torch.jit.ScriptModule):
        return True
    forward = type(module).forward
    if forward in (torch.nn.Sequential.forward, torch.nn.Identity.forward):
        return False
    return (forward.__module__ or "").startswith(("torch.", "fastpool."))


class _Symbol(fx.Proxy):
    """FX's symbol fails `isinstance(x, Tensor)` silently. This one notices who asks."""

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        asker = sys._getframe(1)
        package = asker.f_globals.get("__name__", "")
        is_users = not package.startswith(("torch.", "fastpool."))
        if package == "torch._functorch.utils":  # for an `autograd.Function`, which may return it
            self.tracer.found.kept.add(self.node)  # type: ignore[attr-defined]
        elif is_users and {"isinstance", "Tensor"} <= set(asker.f_code.co_names):
            raise TraceError("it asks whether a value is a Tensor")
        return _Symbol


def _nodes_in(values: Any) -> set[fx.Node]:
    return {each.node for each in tree_leaves(values) if type(each) is _Symbol}


def _refuse_call(*_: Any, **__: Any) -> None:
    raise TraceError("it calls a function that holds one of its modules in a closure")


class _Tracer(GraphAppendingTracer):
    def __init__(self, training: bool) -> None:
        super().__init__(fx.Graph())
        self.training = training
        self.found = Trace()
        self.callers: list[Call] = []
        self.copies: dict[int, Any] = {}
        self.symbols: dict[fx.Node, weakref.ref[fx.Proxy]] = {}
        self.unknown_arguments: list[Any] = []

    def proxy(self, node: fx.Node) -> fx.Proxy:
        symbol = _Symbol(node, self)
        self.symbols[node] = weakref.ref(symbol)
        self.found.places[node] = Place(tuple(self.callers), _context())
        return symbol

    def create_arg(self, value: Any) -> Any:
        try:
            return super().create_arg(value)
        except NotImplementedError:
            self.unknown_arguments.append(value)  # so any symbol in it counts as kept
            return ...

    def symbol(self) -> fx.Proxy:
        return self.create_proxy("placeholder", "tensor", (), {})

    def hollow(self, value: Any) -> Any:
        """A copy that the trace may change, with symbols for its tensors."""
        if id(value) in self.copies:
            return self.copies[id(value)]
        if isinstance(value, Module):
            return self._hollow_module(value)
        if isinstance(value, Tensor):
            return self.symbol()
        if isinstance(value, dict) and type(value).__module__ in ("builtins", "collections"):
            copy = self.copies[id(value)] = value.copy()
            copy.update({key: self.hollow(item) for key, item in value.items()})
            return copy
        if type(value) in (list, tuple, set):
            return type(value)(map(self.hollow, value))
        if isinstance(value, MethodType) and isinstance(value.__self__, Module):
            return MethodType(value.__func__, self.hollow(value.__self__))
        if type(value) is functools.partial:
            function, args, keywords = self.hollow((value.func, value.args, value.keywords))
            return functools.partial(function, *args, **keywords)
        if isinstance(value, FunctionType):
            held = inspect.getclosurevars(value).nonlocals.values() if value.__closure__ else ()
            return _refuse_call if any(isinstance(each, Module) for each in held) else value
        return value

    def _hollow_module(self, module: Module) -> Module:
        is_scripted = isinstance(module, torch.jit.ScriptModule)
        copy = self.copies[id(module)] = Module() if is_scripted else object.__new__(type(module))
        if not is_scripted:
            vars(copy).update({name: self.hollow(value) for name, value in vars(module).items()})
        call = functools.partial(self.call, module)
        vars(copy).update(training=self.training, _call_impl=call, _compiled_call_impl=None)
        return copy

    def call(self, module: Module, /, *args: Any, **kwargs: Any) -> Any:
        if not _is_leaf(module):
            try:
                return self.follow(module, args, kwargs)
            except Exception:
                # Only the way to a pool has to be known. Other parts can stay closed boxes.
                if any(map(max_pooling_of, module.modules())):
                    raise
        self.found.hidden.update(each for each in module.modules() if each is not module)
        result = self.create_proxy("call_module", "module", args, kwargs)
        self.found.modules[result.node] = module
        return result

    def follow(self, module: Module, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        given = dict(enumerate(args)) | kwargs
        known = {k: ANYTHING if isinstance(v, fx.Proxy) else v for k, v in given.items()}
        call = Call(module, known, _nodes_in(given))
        self.found.calls.append(call)
        self.callers.append(call)
        try:
            result = self.hollow(module).forward(*args, **kwargs)
        finally:
            self.callers.pop()
        call.touched |= _nodes_in(result)
        return result


def _required_arguments(model: Module, tracer: _Tracer) -> tuple[tuple[Any, ...], dict[str, Any]]:
    parameters = inspect.signature(model.forward).parameters.values()
    required = [each for each in parameters if each.default is each.empty]
    by_position = [p for p in required if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)]
    by_name = [each.name for each in required if each.kind is each.KEYWORD_ONLY]
    args = tuple(tracer.symbol() for _ in range(max(len(by_position), 1)))
    return args, {name: tracer.symbol() for name in by_name}


def trace(model: Module, training: bool, with_gradients: bool) -> Trace:
    """Follows a call with the default arguments of `forward`, or raises what stopped it."""
    if _is_leaf(model):
        raise TraceError(f"{model._get_name()} is one of torch's wrappers")
    tracer = _Tracer(training)
    tracer.hollow(model)
    pythons, torchs = random.getstate(), torch.get_rng_state()
    try:
        with torch.inference_mode(False), torch.set_grad_enabled(with_gradients):
            result = tracer.follow(model, *_required_arguments(model, tracer))
    finally:
        drew = random.getstate() != pythons or not torch.equal(torch.get_rng_state(), torchs)
        if drew:
            random.setstate(pythons)
            torch.set_rng_state(torchs)
    if drew:
        raise TraceError("it draws random numbers, which may choose its path")
    tracer.found.kept |= {node for node, symbol in tracer.symbols.items() if symbol() is not None}
    del result
    return tracer.found
