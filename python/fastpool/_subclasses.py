"""Decides which tensor subclasses get fastpool's ops. The op library asks at each such call.

It is also the first moment at which the compiler or DTensor needs to know those ops, so their slow
imports wait until here.
"""

import sys
from importlib import import_module

import torch
from torch._subclasses.fake_tensor import FakeTensor
from torch._subclasses.functional_tensor import FunctionalTensor

from fastpool._compiling import compiler_takes_ours


def takes_ours(tensor: torch.Tensor, replaced: str) -> bool:
    """`replaced` is the op of torch's that was called, or empty if ours was called by name.

    A fusion asks under its own name, and runs its steps apart for all but a compiler's tensors.
    """
    if isinstance(tensor, (FakeTensor, FunctionalTensor)):
        return compiler_takes_ours() or not replaced
    if replaced.startswith("fastpool::"):
        return False
    distributed = sys.modules.get("torch.distributed.tensor")
    if distributed is not None and isinstance(tensor, distributed.DTensor):
        sharding = import_module("fastpool._sharding")
        return not replaced or not sharding.torch_can_shard(replaced)
    return False
