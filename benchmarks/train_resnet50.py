"""Trains ResNet-50 for a few steps with torch's pooling and with fastpool's, side by side."""

import argparse
import copy
import statistics
import sys
from typing import Any

import torch
import torchvision

import fastpool
from timing import Step, default_device, describe_machine, keep_freed_memory, take_turns
from training import Trainer


def pooling_alone(model: Any, like: torch.Tensor) -> Step:
    """Forward and backward through the two pooling layers, at the sizes that they meet."""
    shapes = {model.maxpool: (64, 112, 112), model.avgpool: (2048, 7, 7)}
    work = []
    for layer, shape in shapes.items():
        x = torch.randn(len(like), *shape, device=like.device).relu().requires_grad_()
        work.append((layer, x, torch.randn_like(layer(x))))

    def run() -> None:
        for layer, x, gradient in work:
            torch.autograd.grad(layer(x), x, gradient)

    return run


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=4)
    parser.add_argument("--batch", type=int, default=64 if default_device() == "cuda" else 8)
    options = parser.parse_args()
    device = default_device()
    keep_freed_memory()
    torch.manual_seed(0)
    torch.backends.cudnn.deterministic = True
    torch.backends.cudnn.allow_tf32 = False
    print(describe_machine(device))

    # Each block starts as the identity, so that rounding does not snowball from step to step.
    original = torchvision.models.resnet50(zero_init_residual=True).to(device)
    models = {"torch": original, "fastpool": fastpool.convert(copy.deepcopy(original))}
    images = torch.randn(options.batch, 3, 224, 224, device=device)
    labels = torch.randint(1000, (options.batch,), device=device)
    trainers = {name: Trainer(model, images, labels) for name, model in models.items()}
    steps = take_turns({name: each.step for name, each in trainers.items()}, options.steps, device)
    alone = take_turns({name: pooling_alone(m, images) for name, m in models.items()}, 20, device)

    print(f"\n{'':22}{'torch':>12}{'fastpool':>12}")
    losses = torch.tensor([trainer.losses for trainer in trainers.values()])
    for step, (theirs, ours) in enumerate(losses.T.tolist(), 1):
        print(f"{f'loss at step {step}':22}{theirs:12.5f}{ours:12.5f}")
    for label, times in (("training step, ms", steps), ("its pooling alone, ms", alone)):
        theirs, ours = (statistics.median(each) * 1e3 for each in times.values())
        print(f"{label:22}{theirs:12.2f}{ours:12.2f}{theirs / ours:8.2f}x")
    if not torch.allclose(losses[0], losses[1], rtol=1e-3):
        sys.exit("The losses differ.")
    print("The losses agree.")


if __name__ == "__main__":
    main()
