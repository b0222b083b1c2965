"""TorchScript's entry points, which torch 2.16 still has but no longer exports from `torch.jit`."""

import io

from torch.jit._freeze import optimize_for_inference
from torch.jit._script import script
from torch.jit._serialization import load, save
from torch.jit._trace import trace

__all__ = ["optimize_for_inference", "reloaded", "script", "trace"]


def reloaded(module):
    stored = io.BytesIO()
    save(module, stored)
    stored.seek(0)
    return load(stored)
