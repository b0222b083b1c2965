"""How the modules of a fused model are called.

The first module of a chain runs the fused op, and the others then hand its result on. They do so
only inside a call of the chain's owner, and only if nothing has changed since the trace. Anywhere
else, as in a slice of the model or under a new hook, each module does its own work.
"""

import sys
import threading
from typing import Any

from torch import Tensor
from torch.compiler import is_dynamo_compiling
from torch.nn import Module

from fastpool import functional
from fastpool._chains import Chain
from fastpool._convert import CHAINS
from fastpool._families import max_pooling_of
from fastpool._guards import at_path, has_global_hooks
from fastpool._torch_functions import is_exporting, is_in_onnx_export, is_watched, run_by_dynamo


class _Running:
    """A chain during one call of its owner."""

    def __init__(self, owner: Module, chain: Chain) -> None:
        self.owner, self.chain = owner, chain
        self.first = at_path(owner, chain.first)
        self.has_begun = False
        #: The modules whose work is done, and whose calls are still to come.
        self.to_skip: list[Module] = []


class _Thread(threading.local):
    running: tuple[_Running, ...] = ()


_thread = _Thread()


def is_intact(owner: Module, chain: Chain) -> bool:
    for snapshot in chain.snapshots:
        if not snapshot.holds(owner):
            return False
    if owner._forward_pre_hooks and len(chain.arguments.traced) > 1:
        return False  # which could change the options that `forward` is given
    # A module that has been replaced, or reverted, would not know to hand a result on.
    paths = (chain.first, chain.activation_module or chain.pool, chain.pool)
    return all(CHAINS in at_path(owner, path).__dict__ for path in paths)


def _norm_arguments(norm: Any) -> tuple[Any, ...]:
    """Counts the batch, and gives what the norm's `forward` would pass to `batch_norm`."""
    momentum = 0.0 if norm.momentum is None else norm.momentum
    mean, variance = norm.running_mean, norm.running_var
    if norm.training and not norm.track_running_stats:
        mean = variance = None
    elif norm.training and norm.num_batches_tracked is not None:
        norm.num_batches_tracked.add_(1)
        if norm.momentum is None:
            momentum = 1.0 / float(norm.num_batches_tracked)
    use_batch_stats = norm.training or (mean is None and variance is None)
    return mean, variance, norm.weight, norm.bias, use_batch_stats, momentum, norm.eps


def _window_of(pool: Any, windows: str) -> tuple[Any, ...]:
    if windows == "adaptive":
        return (pool.output_size,)
    return pool.kernel_size, pool.stride, pool.padding, pool.dilation, pool.ceil_mode


def _begin(running: _Running, x: Any) -> Any:
    owner, chain, first = running.owner, running.chain, running.first
    if has_global_hooks() or not is_intact(owner, chain):
        return type(first)._call_impl(first, x)
    pool = at_path(owner, chain.pool)
    pooling: Any = max_pooling_of(pool)
    # BatchNorm1d also takes (batch, channels), whose channels the pool would mix.
    fits = isinstance(x, Tensor) and (not chain.norm or x.dim() == pooling.rank + 2)
    if not fits or (not is_dynamo_compiling() and is_watched(pooling.function, x)):
        return type(first)._call_impl(first, x)
    if not chain.norm and not chain.activation_module:
        result = pool.forward(first.forward(x))
    else:
        norm = _norm_arguments(first) if chain.norm else (None, None, None, None, False, 0.1, 1e-5)
        activation: Any = chain.activation if chain.activation_module else ("none", 0.0)
        fused = getattr(functional, f"fused_{pooling.function}")
        result = fused(x, *_window_of(pool, pooling.family.windows), *norm, *activation)
    later = chain.activation_module if chain.norm else None
    running.to_skip = [at_path(owner, later), pool] if later else [pool]
    return result


@run_by_dynamo
def _is_in_compiled_subgraph() -> bool:
    """Such as a checkpoint or a branch of `torch.cond`, where no outer state may change."""
    dynamo = sys.modules["torch._dynamo.symbolic_convert"]
    return dynamo.tls.current_tx.output.current_tracer.parent is not None


def _may_fuse() -> bool:
    if is_exporting() or is_in_onnx_export():
        return False
    return not is_dynamo_compiling() or not _is_in_compiled_subgraph()


def call_impl(module: Module, /, *args: Any, **kwargs: Any) -> Any:
    """Takes the place of `Module._call_impl`, which runs the hooks and `forward`."""
    outer = _thread.running
    for running in outer:
        if running.to_skip and running.to_skip[0] is module:
            running.to_skip = running.to_skip[1:]
            return args[0]
        if running.first is module and not running.has_begun and len(args) == 1 and not kwargs:
            running.has_begun = True
            return _begin(running, args[0])
    chains = getattr(module, CHAINS)
    if not chains or not _may_fuse():
        return type(module)._call_impl(module, *args, **kwargs)
    own = [_Running(module, chain) for chain in chains if chain.arguments.match(args, kwargs)]
    _thread.running = (*own, *outer)
    try:
        result = type(module)._call_impl(module, *args, **kwargs)
    finally:
        _thread.running = outer
    for running in own:
        if running.to_skip:
            raise RuntimeError(
                f"{module._get_name()} left the fused chain {running.chain} halfway, so its "
                "forward no longer does what was traced. Call fastpool.fuse on it again."
            )
    return result
