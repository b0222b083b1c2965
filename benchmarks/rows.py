"""A row is one call to time: a workload in one layout, dtype and mode."""

import itertools
import json
import math
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from torch import Tensor


@dataclass(frozen=True)
class Row:
    name: str
    op: str
    shape: tuple[int, ...]
    args: dict[str, Any]
    layout: str = "first"  # or "last", "sliced", "unaligned", or a view such as "crop last"
    dtype: str = "float32"
    mode: str = "infer"  # or "train"; "sum" and "cat" train with the gradient that those ops pass

    @property
    def rank(self) -> int:
        return len(self.shape) - 2

    def per_axis(self, name: str, default: Any = None) -> list[Any]:
        value = self.args.get(name, default)
        return list(value) if isinstance(value, (list, tuple)) else [value] * self.rank

    def __str__(self) -> str:
        return f"{self.name} {self.layout} {self.dtype} {self.mode}"


def read_workloads(file: str, device: str) -> Iterator[Row]:
    for line in Path(__file__).with_name(file).read_text().splitlines():
        workload = json.loads(line)
        batch, channels, *sizes = workload["shape"]
        shape = (workload["cpu_batch"] if device == "cpu" else batch, channels, *sizes)
        layouts = ["first", "last"] if len(sizes) > 1 and channels > 1 else ["first"]
        layouts = workload.get("layouts", layouts)
        dtypes = workload.get("dtypes", ["float32", "bfloat16"])
        modes = workload.get("modes", ["infer", "train"] if "float" in dtypes[0] else ["infer"])
        for variant in itertools.product(layouts, dtypes, modes):
            yield Row(workload["name"], workload["op"], shape, workload["args"], *variant)


def _as_view(tensor: Tensor, view: str, layout: str) -> Tensor:
    batch, channels, *sizes = tensor.shape
    if view == "broadcast":
        return lay_out(tensor[:1], layout).clone().expand_as(tensor)
    if view == "transposed":  # a batch that lies inside its channels, or a video of whole frames
        dims = (1, 2) if tensor.dim() == 5 else (0, 1)
        return tensor.transpose(*dims).contiguous().transpose(*dims)
    if view == "channels":
        larger = lay_out(tensor.new_zeros(batch, 2 * channels, *sizes), layout)
        return larger[:, channels:].copy_(tensor)
    larger = lay_out(tensor.new_zeros(batch, channels, *(size + 4 for size in sizes)), layout)
    for dim, size in enumerate(sizes, 2):
        larger = larger.narrow(dim, 2, size)
    return larger.copy_(tensor)


def lay_out(tensor: Tensor, layout: str) -> Tensor:
    if " " in layout:
        return _as_view(tensor, *layout.split())
    if layout == "last":
        return tensor.movedim(1, -1).contiguous().movedim(-1, 1)
    if layout == "sliced":
        return tensor.new_empty(*tensor.shape[:-1], tensor.size(-1) + 3)[..., 1:-2].copy_(tensor)
    if layout == "unaligned":
        return tensor.new_empty(tensor.numel() + 1)[1:].view_as(tensor).copy_(tensor)
    return tensor


def make_inputs(row: Row, device: str) -> tuple[Tensor, dict[str, Any]]:
    """The input, and the other arguments with any tensors that they need."""
    dtype = getattr(torch, row.dtype)
    values = torch.randn(row.shape, device=device)
    if row.op.startswith("lp"):
        values = values.abs() + 0.1
    elif not dtype.is_floating_point:
        values = values > 2 if dtype == torch.bool else (values * 20 + 64).clamp(0, 127)
    args = dict(row.args)
    if row.op.startswith("fractional"):
        args["_random_samples"] = torch.rand(*row.shape[:2], row.rank, device=device).to(dtype)
    if row.op.startswith("max_unpool"):
        kernel = row.per_axis("kernel_size")
        unpooled = torch.randn(
            *row.shape[:2], *map(math.prod, zip(row.shape[2:], kernel, strict=True)), device=device
        )
        pool = getattr(torch.nn.functional, f"max_pool{row.rank}d")
        args["indices"] = lay_out(pool(unpooled, kernel, return_indices=True)[1], row.layout)
    return lay_out(values.to(dtype), row.layout).requires_grad_(row.mode != "infer"), args
