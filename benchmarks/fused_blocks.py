"""The norm, activation and max pool of real networks, fused and apart.

Times are in microseconds. `copy` moves the bytes that the fused op has to move. The activation is
in place after a norm, and out of place where it is the first step.
"""

import argparse
import copy
import functools
import itertools
import json
import math
import statistics
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

import fastpool
from fastpool._measuring import memory_of
from fastpool._plans import recorded_plans
from rows import lay_out
from timing import (
    Step,
    cpu_microseconds,
    cuda_microseconds,
    default_device,
    describe_machine,
    keep_freed_memory,
)

PEERS = ["torch", "inductor", "enable"]


@dataclass(frozen=True)
class Block:
    shape: tuple[int, ...]  # of one sample
    batches: dict[str, int]
    window: tuple[int, ...]
    has_norm: bool = True

    def build(self) -> nn.Module:
        rank = len(self.shape) - 1
        pool = getattr(nn, f"MaxPool{rank}d")(*self.window)
        if not self.has_norm:
            return nn.Sequential(nn.ReLU(), pool)
        norm = getattr(nn, f"BatchNorm{rank}d")(self.shape[0])
        nn.init.normal_(norm.weight, 0.5, 0.5)  # trained norms have a few negative scales
        return nn.Sequential(norm, nn.ReLU(inplace=True), pool)


BLOCKS = {
    "resnet": Block((64, 112, 112), {"cpu": 16, "cuda": 128}, (3, 2, 1)),
    "vgg": Block((128, 112, 112), {"cpu": 8, "cuda": 64}, (2,), has_norm=False),
    "vgg_bn": Block((128, 112, 112), {"cpu": 8, "cuda": 64}, (2,)),
    "resnet3d": Block((64, 16, 56, 56), {"cpu": 4, "cuda": 32}, (3, 2, 1)),
    "audio": Block((128, 8000), {"cpu": 12, "cuda": 96}, (4,)),  # M5's first stage
}


def step_of(model: Callable[[Tensor], Tensor], wanted: list[Tensor], gradient: Any) -> Step:
    def step() -> list[Tensor]:
        with torch.set_grad_enabled(gradient is not None):
            output = model(wanted[0])
        gradients = () if gradient is None else torch.autograd.grad(output, wanted, gradient)
        return [output.detach(), *gradients]

    return step


def bytes_to_move(block: Block, x: Tensor, output: Tensor, trains: bool) -> int:
    if not trains:
        return x.nbytes + output.nbytes
    # Each direction moves both tensors and a byte for each winner. A norm also reads the input
    # for its statistics and for its gradient, and writes and reads the winning inputs.
    pooling = 2 * (x.nbytes + output.nbytes + output.numel())
    return pooling + 2 * (x.nbytes + output.nbytes) * block.has_norm


def check(got: list[Tensor], expected: list[Tensor]) -> None:
    """By the mean, since a tie that rounding makes may move single gradients."""
    for ours, theirs in zip(got, expected, strict=True):
        error = (ours.float() - theirs.float()).abs().mean() / theirs.float().abs().mean()
        if not error <= 10 * torch.finfo(got[0].dtype).eps + 1e-3:
            raise AssertionError(f"the fused block differs from torch's by {error:.1e}")


def measure(row: dict[str, Any], options: argparse.Namespace) -> dict[str, Any]:
    block, device, trains = BLOCKS[row["name"]], options.device, row["mode"] == "train"
    plain = block.build().to(device).train(trains)
    fused = fastpool.fuse(copy.deepcopy(plain))
    x = torch.randn(block.batches[device], *block.shape, device=device)
    x = lay_out(x.to(getattr(torch, row["dtype"])), row["layout"]).requires_grad_(trains)
    with torch.no_grad():
        output = copy.deepcopy(plain)(x)
    gradient = torch.randn_like(output) if trains else None
    source = torch.ones(bytes_to_move(block, x, output, trains) // 8, device=device)

    torch.compiler.reset()
    theirs = [x, *plain.parameters()]
    steps: dict[str, Step] = {
        "copy": functools.partial(torch.empty_like(source).copy_, source),
        "fuse": step_of(fused, [x, *fused.parameters()], gradient),
        "torch": step_of(plain, theirs, gradient),
        "inductor": step_of(torch.compile(plain), theirs, gradient),
        "enable": fastpool.enabled()(step_of(plain, theirs, gradient)),
    }
    with recorded_plans() as plans:
        check(steps["fuse"](), steps["torch"]())
    result = row | {"plan": plans}
    for name in ("copy", "fuse", *options.peers):
        step = steps[name]
        step()
        # One set of tensors is already several times the size of a GPU's cache.
        on_gpu = device == "cuda"
        time = cuda_microseconds([step] * 2) if on_gpu else cpu_microseconds(step, options.budget)
        result[name] = round(time, 1)
    if trains:
        for name, model in (("torch", plain), ("fuse", fused)):
            kept = memory_of(lambda model=model: model(x.clone()).grad_fn).kept  # type: ignore[misc]
            result[f"{name} MiB"] = round(kept / 2**20, 1)
    return result


def summaries(results: list[dict[str, Any]]) -> Iterator[str]:
    inference = [each for each in results if each["mode"] == "infer"]
    normed = [r for r in results if r["mode"] == "train" and BLOCKS[r["name"]].has_norm]
    comparisons = [
        ("time over the copy", results, ["fuse"], "copy"),
        ("training with a norm, against the faster", normed, ["torch", "inductor"], "fuse"),
        ("training with a norm, against torch", normed, ["torch"], "fuse"),
        ("inference, against torch", inference, ["torch"], "fuse"),
        ("inference, against Inductor", inference, ["inductor"], "fuse"),
        ("all, against enable()", results, ["enable"], "fuse"),
    ]
    for label, rows, above, below in comparisons:
        if rows and all(name in rows[0] for name in above):
            ratios = [min(row[name] for name in above) / row[below] for row in rows]
            yield f"{label:44}{statistics.geometric_mean(ratios):6.2f}x"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default=default_device())
    parser.add_argument("--blocks", nargs="+", choices=BLOCKS, default=list(BLOCKS))
    parser.add_argument("--layouts", nargs="+", default=["first", "last"])
    parser.add_argument("--dtypes", nargs="+", default=["float32", "bfloat16"])
    parser.add_argument("--modes", nargs="+", default=["infer", "train"])
    parser.add_argument("--peers", nargs="*", choices=PEERS, default=PEERS)
    parser.add_argument("--budget", type=float, default=0.3, help="seconds for each CPU time")
    parser.add_argument("--output", type=Path, help="a file for the rows, as JSON lines")
    options = parser.parse_args()
    keep_freed_memory()
    if options.device == "cuda":
        torch.cuda.set_stream(torch.cuda.Stream())  # the default one cannot be captured
    machine = describe_machine(options.device)
    columns = ["copy", "fuse", *options.peers, "torch MiB", "fuse MiB"]
    print(machine, f"\n{'':30}" + "".join(f"{name:>11}" for name in columns), " over copy")
    results = []
    for cells in itertools.product(options.blocks, options.layouts, options.dtypes, options.modes):
        row = dict(zip(("name", "layout", "dtype", "mode"), cells, strict=True))
        result = measure(row, options)
        results.append(result)
        figures = "".join(f"{result.get(name, math.nan):11.1f}" for name in columns)
        line = f"{' '.join(cells):30}{figures}{result['fuse'] / result['copy']:10.2f}x"
        print(line.replace("nan", "   "), flush=True)
    print("\nGeometric means:", *summaries(results), sep="\n")
    if options.output:
        options.output.write_text("".join(json.dumps(each) + "\n" for each in (machine, *results)))


if __name__ == "__main__":
    main()
