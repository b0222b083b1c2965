"""Reports what two networks gain from fastpool, and checks that their losses stay the same."""

import argparse
import copy
import sys

import torch
import torchvision
from torch import Tensor, nn

import fastpool
from timing import default_device, describe_machine, keep_freed_memory
from training import Trainer

CLASSES = 10


class WaveformClassifier(nn.Sequential):
    """Four stages that each pool by 4, as in the M5 network for raw audio."""

    def __init__(self) -> None:
        super().__init__()
        for convolution in ((1, 32, 80, 4), (32, 32, 3), (32, 64, 3), (64, 64, 3)):
            stage = [nn.Conv1d(*convolution), nn.BatchNorm1d(convolution[1]), nn.ReLU(True)]
            self.extend([*stage, nn.MaxPool1d(4)])
        self.extend([nn.AdaptiveAvgPool1d(1), nn.Flatten(), nn.Linear(64, CLASSES)])


def losses_agree(model: nn.Module, inputs: Tensor, steps: int) -> bool:
    labels = torch.randint(CLASSES, inputs.shape[:1], device=inputs.device)
    models = model, fastpool.fuse(copy.deepcopy(model))
    theirs, ours = (Trainer(each, inputs, labels) for each in models)
    print(f"{'loss':10}{'torch':>10}{'fuse':>10}")
    for step in range(steps):
        theirs.step()
        ours.step()
        print(f"step {step + 1:<5}{theirs.losses[-1]:10.5f}{ours.losses[-1]:10.5f}", flush=True)
    return torch.allclose(torch.stack(ours.losses), torch.stack(theirs.losses), rtol=1e-3)


def main() -> None:
    device = default_device()
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=4, help="training steps to compare")
    parser.add_argument("--batch", type=int, default=64 if device == "cuda" else 4)
    parser.add_argument("--seconds", type=float, default=10, help="for each report")
    options = parser.parse_args()
    keep_freed_memory()
    torch.manual_seed(0)
    torch.backends.cudnn.deterministic = True
    torch.backends.cudnn.allow_tf32 = False
    print(describe_machine(device))

    # Each block starts as the identity, so that rounding does not snowball from step to step.
    resnet = torchvision.models.resnet50(zero_init_residual=True)
    networks = {
        resnet: torch.randn(options.batch, 3, 224, 224),
        WaveformClassifier(): torch.randn(8 * options.batch, 1, 32000),
    }
    for model, inputs in networks.items():
        model, inputs = model.to(device), inputs.to(device)
        print(f"\n{fastpool.report(model, inputs, seconds=options.seconds)}\n")
        if not losses_agree(model, inputs, options.steps):
            sys.exit("The losses differ.")
        print("The losses agree.")


if __name__ == "__main__":
    main()
