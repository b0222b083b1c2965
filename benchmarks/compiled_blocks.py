"""Blocks of real networks under `torch.compile`: torch's time over that of the converted block."""

import argparse
import copy
import functools
import itertools
import statistics
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

import fastpool
from fastpool._measuring import take_turns
from timing import default_device, describe_machine, keep_freed_memory


class Gate(nn.Module):
    """Squeeze and excitation."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.gate = nn.Sequential(
            nn.AdaptiveAvgPool2d(1), nn.Conv2d(channels, channels, 1), nn.Sigmoid()
        )

    def forward(self, x: Tensor) -> Tensor:
        return x * self.gate(x)


class Mixer(nn.Module):
    """PoolFormer's."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.norm, self.pool = (
            nn.GroupNorm(1, channels),
            nn.AvgPool2d(3, 1, 1, count_include_pad=False),
        )

    def forward(self, x: Tensor) -> Tensor:
        normal = self.norm(x)
        return x + self.pool(normal) - normal


def after_convolution(
    inputs: int, outputs: int, kernel: int, stride: int, *rest: nn.Module
) -> nn.Module:
    convolution = nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs), nn.ReLU(), *rest)


BLOCKS: dict[str, tuple[Callable[[], nn.Module], tuple[int, int]]] = {
    "ResNet stem": (lambda: after_convolution(3, 64, 7, 2, nn.MaxPool2d(3, 2, 1)), (3, 224)),
    "VGG stage": (lambda: after_convolution(16, 64, 3, 1, nn.MaxPool2d(2)), (16, 112)),
    "Inception branch": (
        lambda: nn.Sequential(nn.AvgPool2d(3, 1, 1), after_convolution(288, 64, 1, 1)),
        (288, 35),
    ),
    "squeeze-excite": (lambda: after_convolution(24, 96, 1, 1, Gate(96)), (24, 56)),
    "bare head": (lambda: nn.Sequential(nn.AdaptiveAvgPool2d(1), nn.Conv2d(256, 8, 1)), (256, 56)),
    "PoolFormer mixer": (lambda: Mixer(64), (64, 56)),
}


def step(block: Any, x: Tensor, gradient: Tensor | None) -> None:
    with torch.set_grad_enabled(gradient is not None):
        output = block(x)
    if gradient is not None:
        torch.autograd.grad(output, [x, *block.parameters()], gradient)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default=default_device())
    parser.add_argument("--rounds", type=int, default=40)
    options = parser.parse_args()
    device = options.device
    keep_freed_memory()
    print(describe_machine(device))
    columns = list(itertools.product((False, True), (torch.contiguous_format, torch.channels_last)))
    print(f"{'':18}{'infer first':>14}{'infer last':>14}{'train first':>14}{'train last':>14}")
    for name, (make, (channels, size)) in BLOCKS.items():
        cells = []
        for trains, layout in columns:
            torch.compiler.reset()
            block: Any = make()
            block.to(device, memory_format=layout).train(trains)
            x = torch.randn(4 if device == "cpu" else 128, channels, size, size, device=device)
            x = x.contiguous(memory_format=layout).requires_grad_(trains)
            gradient = torch.randn_like(block(x)) if trains else None
            blocks = {"torch": block, "fastpool": fastpool.convert(copy.deepcopy(block))}
            steps = {
                key: functools.partial(step, torch.compile(each), x, gradient)
                for key, each in blocks.items()
            }
            take_turns(steps, 3, device)
            theirs, ours = take_turns(steps, options.rounds, device).values()
            cells.append(statistics.median(a / b for a, b in zip(theirs, ours, strict=True)))
        print(f"{name:18}" + "".join(f"{ratio:13.2f}x" for ratio in cells), flush=True)


if __name__ == "__main__":
    main()
