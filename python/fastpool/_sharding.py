"""Tells DTensor that the primitives treat every sample and channel on its own."""

import functools
from typing import Any

from torch.distributed.tensor import DTensor, Replicate, Shard
from torch.distributed.tensor._dtensor_spec import DTensorSpec
from torch.distributed.tensor._op_schema import RuntimeSchemaInfo
from torch.distributed.tensor.experimental import register_sharding

from fastpool._primitives import AXIS_FIELDS, PRIMITIVES


def _strategies(op: Any, *arguments: Any) -> list[tuple[list[Any], list[Any]]]:
    named = dict(zip((each.name for each in op._schema.arguments), arguments, strict=True))
    rank = len(named["axes"]) // AXIS_FIELDS if "axes" in named else len(named["size"])
    placements = [Replicate(), *(Shard(dim) for dim in range(named["self"].ndim - rank))]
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
    _schemas = DTensor._op_dispatcher.sharding_propagator.op_to_schema_info
    _schemas[_op] = RuntimeSchemaInfo(static_argnum=1, needs_pytree=True)
