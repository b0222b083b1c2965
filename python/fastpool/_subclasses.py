"""Decides which tensor subclasses get fastpool's ops. The op library asks at each such call.

It is also the first moment at which the compiler or DTensor needs to know those ops, so their slow
imports wait until here.
"""

import sys
from importlib import import_module

import torch
from torch._guards import CompileContext
from torch._subclasses.fake_tensor import FakeTensor
from torch._subclasses.functional_tensor import FunctionalTensor

from fastpool._override import compiler_caches_know


def takes_ours(tensor: torch.Tensor, replacing: bool) -> bool:
    if isinstance(tensor, (FakeTensor, FunctionalTensor)):
        compiling = CompileContext.try_get() is not None and not torch.compiler.is_exporting()
        if compiling:
            import_module("fastpool._inductor")
        # An exported program must not come to need fastpool by accident.
        return not replacing or (compiling and compiler_caches_know())
    distributed = sys.modules.get("torch.distributed.tensor")
    if distributed is not None and isinstance(tensor, distributed.DTensor):
        import_module("fastpool._sharding")
        return True
    return False
