"""Tells DTensor that the primitives treat every sample and channel on its own."""

import functools
from typing import Any

from torch.distributed.tensor import Replicate, Shard
from torch.distributed.tensor._dtensor_spec import DTensorSpec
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
