"""What one call costs on a (1, 8, 16, 16) input, through each interface, in microseconds."""

import copy
import functools
import timeit
from typing import Any

import torch
from torch.jit._script import script  # torch 2.16 no longer exports it

import fastpool
from timing import Step, default_device, describe_machine

CALLS: dict[str, tuple[str, tuple[int, ...]]] = {
    "max_pool2d": ("MaxPool2d", (2,)),
    "avg_pool2d": ("AvgPool2d", (3, 1, 1)),
    "adaptive_avg_pool2d": ("AdaptiveAvgPool2d", (1,)),
    "adaptive_max_pool2d": ("AdaptiveMaxPool2d", (3,)),
}


def microseconds(step: Step) -> float:
    return min(timeit.repeat(step, number=200, repeat=25)) / 200 * 1e6


def row_of(pool: Any, x: torch.Tensor) -> list[float]:
    """Without autograd, recording a backward, and running it too."""
    tracked, gradient = x.clone().requires_grad_(), torch.ones_like(pool(x))
    steps = (
        lambda: pool(x),
        lambda: pool(tracked),
        lambda: torch.autograd.grad(pool(tracked), tracked, gradient),
    )
    return [microseconds(step) for step in steps]


def main() -> None:
    print(describe_machine(default_device()))
    x = torch.randn(1, 8, 16, 16, device=default_device())
    pairs = {}
    for name, (module_name, arguments) in CALLS.items():
        theirs, ours = (
            functools.partial(lambda f, a, x: f(x, *a), getattr(each, name), arguments)
            for each in (torch.nn.functional, fastpool.functional)
        )
        module = getattr(torch.nn, module_name)(*arguments)
        converted = fastpool.convert(copy.deepcopy(module))
        pairs[name, "functional"] = row_of(theirs, x), row_of(ours, x)
        pairs[name, "nn"] = row_of(module, x), row_of(converted, x)
        pairs[name, "TorchScript"] = (
            row_of(script(module), x),
            row_of(script(converted), x),
        )
    # Last, so that torch's own times are from before anything was registered over its ops.
    with fastpool.enabled():
        for name, (_, arguments) in CALLS.items():
            routed = functools.partial(
                lambda f, a, x: f(x, *a), getattr(torch.nn.functional, name), arguments
            )
            pairs[name, "enable()"] = pairs[name, "functional"][0], row_of(routed, x)
    print(
        f"{'torch / fastpool':34}"
        + "".join(f"{each:>18}" for each in ("no autograd", "recording", "with backward"))
    )
    for (name, interface), times in sorted(pairs.items()):
        print(
            f"{name:21}{interface:13}"
            + "".join(f"{f'{a:.1f} / {b:.1f}':>18}" for a, b in zip(*times, strict=True))
        )


if __name__ == "__main__":
    main()
