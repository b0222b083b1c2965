"""Tells DTensor that the primitives treat every sample and channel on its own."""

import functools
from typing import Any

import torch
from torch.distributed.tensor import DTensor, Partial, Replicate, Shard
from torch.distributed.tensor._dtensor_spec import DTensorSpec
from torch.distributed.tensor._op_schema import RuntimeSchemaInfo
from torch.distributed.tensor.experimental import register_sharding

from fastpool._primitives import AXIS_FIELDS, PRIMITIVES

_PROPAGATOR = DTensor._op_dispatcher.sharding_propagator


def torch_can_shard(name: str) -> bool:
    """If so, the placements are torch's to choose, and the local tensors get our kernels."""
    op = getattr(torch.ops.aten, name.removeprefix("aten::")).default
    rules = (_PROPAGATOR.op_strategy_funcs, _PROPAGATOR.op_single_dim_strategy_funcs)
    return op._can_decompose() or any(op in each for each in rules)


def _strategies(op: Any, *arguments: Any) -> list[tuple[list[Any], list[Any]]]:
    named = dict(zip((each.name for each in op._schema.arguments), arguments, strict=True))
    rank = len(named["axes"]) // AXIS_FIELDS if "axes" in named else len(named["size"])
    placements = [Replicate(), *(Shard(dim) for dim in range(named["self"].ndim - rank))]
    if "count_include_pad" in named:  # a sum is linear
        placements += [Partial("sum"), Partial("avg")]
    return [
        (
            [placement] * len(op._schema.returns),
            [placement if isinstance(each, DTensorSpec) else None for each in arguments],
        )
        for placement in placements
    ]


for _op in PRIMITIVES:
    register_sharding(_op)(functools.partial(_strategies, _op))
    # DTensor caches the shape of a result, and by default leaves lists out of the key.
    _PROPAGATOR.op_to_schema_info[_op] = RuntimeSchemaInfo(static_argnum=1, needs_pytree=True)
