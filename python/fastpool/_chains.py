"""Finds, in traces of a model, the chains of norm, activation and max pool that may be fused."""

import itertools
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from torch import fx, nn
from torch.nn import Module

from fastpool._families import max_pooling_of
from fastpool._guards import Arguments, Snapshot, has_hooks, is_patched
from fastpool._tracing import Call, Trace, trace

_NORMS = {nn.BatchNorm1d: 1, nn.BatchNorm2d: 2, nn.BatchNorm3d: 3}
_KINDS_OF_EACH_RANK = ("Conv", "ConvTranspose", "InstanceNorm")
# These return a tensor that shares its memory with no other.
_FRESH_MODULES = [
    *(getattr(nn, f"{kind}{rank}d") for kind in _KINDS_OF_EACH_RANK for rank in (1, 2, 3)),
    *(nn.Linear, nn.GroupNorm, nn.LayerNorm),
]
_FRESH_FUNCTIONS = (F.conv1d, F.conv2d, F.conv3d, F.batch_norm, F.group_norm, torch.cat)
_FUNCTIONS = {
    F.relu: "relu",
    torch.relu: "relu",
    torch.relu_: "relu",
    "relu": "relu",
    "relu_": "relu",
    F.relu6: "relu6",
    F.leaky_relu: "leaky_relu",
    F.leaky_relu_: "leaky_relu",
}


class Activation(NamedTuple):
    name: str
    negative_slope: Any = 0.0


@dataclass(frozen=True)
class Chain:
    """Modules are named by their paths from the owner: the module whose call holds the chain."""

    #: The module that runs the fused op: the norm, the activation, or the one before a function.
    first: str
    norm: str | None
    #: None for a function, which stays in `forward` and so runs on the pooled tensor.
    activation_module: str | None
    activation: Activation | None
    pool: str
    arguments: Arguments
    snapshots: tuple[Snapshot, ...]

    def __str__(self) -> str:
        function = self.activation and f"{self.activation.name}()"
        return " -> ".join(filter(None, (self.norm, self.activation_module or function, self.pool)))


class Found(NamedTuple):
    owner: Module
    chain: Chain


class _LeftAlone(Exception):
    """Its message completes "The pool is not fused, because"."""


def _has_forward_of(module: Module | None, classes: Iterable[type[Module]]) -> bool:
    return any(isinstance(module, c) and type(module).forward is c.forward for c in classes)


def _activation_of_module(module: Any) -> Activation | None:
    if _has_forward_of(module, [nn.ReLU]):
        return Activation("relu")
    if _has_forward_of(module, [nn.Hardtanh]) and (module.min_val, module.max_val) == (0, 6):
        return Activation("relu6")
    if _has_forward_of(module, [nn.LeakyReLU]):
        return Activation("leaky_relu", module.negative_slope)
    return None


def _activation_of(node: fx.Node, run: Trace) -> Activation | None:
    if node in run.modules:
        return _activation_of_module(run.modules[node])
    name = _FUNCTIONS.get(node.target) if node.op != "placeholder" else None
    if name != "leaky_relu":
        return Activation(name) if name else None
    return Activation(name, (*node.args[1:], node.kwargs.get("negative_slope", 0.01))[0])


def _is_in_place(node: fx.Node, run: Trace) -> bool:
    if node in run.modules:
        return bool(run.modules[node].inplace)
    name = getattr(node.target, "__name__", node.target)
    return str(name).endswith("_") or bool(node.kwargs.get("inplace"))


def _input_of(node: fx.Node) -> fx.Node:
    if not node.args or not isinstance(node.args[0], fx.Node):
        raise _LeftAlone("a step is not given its input by position")
    return node.args[0]


def _steps_before(pool: fx.Node, run: Trace) -> tuple[fx.Node | None, fx.Node | None]:
    """The nodes of the norm and of the activation."""
    node, activation = _input_of(pool), None
    if described := _activation_of(node, run):
        slope = described.negative_slope
        if not isinstance(slope, (int, float)) or not slope >= 0:
            raise _LeftAlone("its activation may decrease")
        node, activation = _input_of(node), node
    before = run.modules.get(node)
    if isinstance(before, nn.SyncBatchNorm):
        raise _LeftAlone("its norm is synchronised")
    pooling = max_pooling_of(run.modules[pool])
    norms = [cls for cls, rank in _NORMS.items() if pooling and rank == pooling.rank]
    if _has_forward_of(before, norms):
        _input_of(node)
        return node, activation
    if activation is None:
        raise _LeftAlone("no batch norm or ReLU feeds it")
    return None, activation


def _owner_of(nodes: list[fx.Node], involved: set[Call], run: Trace) -> Call:
    """The innermost call around all the steps, which no intermediate result enters or leaves."""
    modules = {run.modules[node] for node in nodes if node in run.modules}
    modules |= {call.module for call in involved}
    for call in reversed(run.places[nodes[0]].callers):
        is_around = all(call in run.places[node].callers for node in nodes)
        if is_around and call not in involved and modules <= set(call.module.modules()):
            return call
    raise _LeftAlone("one of its modules is not a part of the model")


def _check_uses(nodes: list[fx.Node], run: Trace, counts: Counter[Module]) -> None:
    if any(len(node.users) > 1 or node in run.kept for node in nodes[:-1]):
        raise _LeftAlone("an intermediate result is used elsewhere")
    if any(run.places[node].context != run.places[nodes[0]].context for node in nodes):
        raise _LeftAlone("a checkpoint, no_grad or autocast block divides the chain")
    for module in (run.modules[node] for node in nodes if node in run.modules):
        if counts[module] > 1 or module in run.hidden:
            raise _LeftAlone(f"its {module._get_name()} is also called elsewhere")


def _snapshots(owner: Module, watched: set[Module], steps: set[Module]) -> tuple[Snapshot, ...]:
    """Of these modules, under every name that they have, and of all that lie above them."""
    modules = dict(owner.named_modules(remove_duplicate=False))
    paths = [path.split(".") for path, module in modules.items() if module in watched]
    prefixes = {".".join(path[:length]) for path in paths for length in range(len(path) + 1)}
    for module in (modules[path] for path in prefixes):
        if is_patched(module):
            raise _LeftAlone(f"its {module._get_name()} has a replaced forward")
        if module is not owner and has_hooks(module):
            raise _LeftAlone(f"its {module._get_name()} has hooks")
    for module in (owner, *steps):
        if type(module).__reduce__ is not object.__reduce__ or hasattr(module, "__copy__"):
            raise _LeftAlone(f"its {module._get_name()} has its own way of being copied")
    return tuple(Snapshot.of(p, modules[p], modules[p] in steps) for p in sorted(prefixes))


def _chain_of(pool: fx.Node, run: Trace, counts: Counter[Module]) -> Found:
    if run.modules[pool].return_indices:
        raise _LeftAlone("it returns indices")
    norm, activation = _steps_before(pool, run)
    nodes = [node for node in (norm, activation, pool) if node is not None]
    # A function cannot take on the pool, so the module before it does. An activation in place
    # will no longer change its input, so nothing else may see that.
    if nodes[0] is activation and (activation not in run.modules or _is_in_place(activation, run)):
        nodes.insert(0, _input_of(activation))
        suits_module = activation in run.modules and nodes[0].target in _FRESH_FUNCTIONS
        if not suits_module and not _has_forward_of(run.modules.get(nodes[0]), _FRESH_MODULES):
            raise _LeftAlone("its activation is in place or a function, after an unknown step")
    _check_uses(nodes, run, counts)

    involved = {call for call in run.calls if call.touched.intersection(nodes[:-1])}
    call = _owner_of(nodes, involved, run)
    for node in nodes:
        callers = run.places[node].callers
        involved.update(callers[callers.index(call) + 1 :])
    owner = call.module
    arguments = Arguments.of(owner, call.arguments)
    if arguments is None:
        raise _LeftAlone(f"its {owner._get_name()} is given more than tensors and plain values")
    paths = {module: path for path, module in owner.named_modules()}
    steps = {node: run.modules[node] for node in nodes if node in run.modules}
    named: dict[Any, str] = {node: paths[module] for node, module in steps.items()}
    watched = {*steps.values(), *(each.module for each in involved)}
    chain = Chain(
        first=named.get(norm) or named.get(activation) or named[nodes[0]],
        norm=named.get(norm),
        activation_module=named.get(activation),
        activation=_activation_of(activation, run) if activation else None,
        pool=named[pool],
        arguments=arguments,
        snapshots=_snapshots(owner, watched, set(steps.values())),
    )
    return Found(owner, chain)


def _chains_in(run: Trace) -> dict[Module, Found | str]:
    counts = Counter(run.modules.values())
    found: dict[Module, Found | str] = {}
    for node, module in run.modules.items():
        if max_pooling_of(module):
            try:
                found[module] = _chain_of(node, run, counts)
            except _LeftAlone as reason:
                found[module] = str(reason)
    return found


def find_chains(runs: list[Trace]) -> dict[Module, Found | str]:
    """For each max pool that is called, its chain or the reason that it has none."""
    in_each = [_chains_in(run) for run in runs]
    chains = {pool: found for each in in_each for pool, found in each.items()}
    for run, in_this_mode in zip(runs, in_each, strict=True):
        called = {*run.modules.values(), *run.hidden}
        for pool, found in chains.items():
            other = in_this_mode.get(pool)
            if isinstance(found, str) or other == found:
                continue
            # A chain that one mode skips altogether, such as an auxiliary head, is fine.
            paths = filter(None, (found.chain.first, found.chain.activation_module))
            if other or called.intersection([pool, *map(found.owner.get_submodule, paths)]):
                differs = "training and evaluation use its modules differently"
                chains[pool] = other if isinstance(other, str) else differs
    return chains


def trace_each_mode(model: Module) -> list[Trace]:
    return [trace(model, *mode) for mode in itertools.product((True, False), repeat=2)]
