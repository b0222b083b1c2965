"""What an ONNX export knows about sizes, which decides the nodes that can be used."""

import warnings
from collections.abc import Callable
from typing import Any, TypeAlias

import torch
from torch import Tensor
from torch.fx.experimental.symbolic_shapes import statically_known_true

Arguments: TypeAlias = dict[str, Any]
# An int if static. Otherwise a SymInt or, in the TorchScript exporter, a tensor.
Size: TypeAlias = Any


def is_static(*sizes: Size) -> bool:
    return all(isinstance(size, int) for size in sizes)


def is_traced(*sizes: Size) -> bool:
    return any(isinstance(size, Tensor) for size in sizes)


def is_always_equal(a: Size, b: Size) -> bool:
    return not is_traced(a, b) and statically_known_true(a == b)


def in_example(size: Size) -> Size:
    """The size for the example input, read without tying the graph to it."""
    if isinstance(size, torch.SymInt):
        return size if size.node.hint is None else size.node.hint
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # the tracer's, that the value will be a constant
        return int(size)


class _StaticIfPossible(torch.autograd.Function):
    """The TorchScript exporter keeps one of two results, and drops the nodes of the other."""

    @staticmethod
    def forward(ctx: Any, static: Tensor, *_: Any) -> Tensor:
        return static.clone()

    @staticmethod
    def symbolic(graph: Any, static: Any, dynamic: Any, x: Any, rank: int, *traced: Any) -> Any:
        shape = x.type().varyingSizes()
        sizes_are_known = shape is not None and None not in shape[-rank:]
        arguments_are_known = all(size.node().kind() == "onnx::Constant" for size in traced)
        return static if sizes_are_known and arguments_are_known else dynamic


def traced_both_ways(
    pool: Callable[[list[Size], Arguments], Any], x: Tensor, rank: int, arguments: Arguments
) -> Any:
    """`pool(sizes, arguments)` for the TorchScript exporter.

    It learns which sizes are static only after tracing, so the trace holds a graph for each case.
    """
    sizes = list(x.shape[-rank:])
    lists = {name: value for name, value in arguments.items() if isinstance(value, list)}
    constants = {name: [in_example(size) for size in value] for name, value in lists.items()}
    static = pool([in_example(size) for size in sizes], arguments | constants)
    if x.is_quantized:  # only torch's own nodes take these
        return static
    dynamic = pool(sizes, arguments)
    traced = [size for value in lists.values() for size in value if is_traced(size)]

    def chosen(*results: Tensor) -> Tensor:
        return _StaticIfPossible.apply(*results, x, rank, *traced)

    if isinstance(static, tuple):
        return tuple(map(chosen, static, dynamic))
    return chosen(static, dynamic)
