"""What one call costs on a (1, 8, 16, 16) input, through each interface, in microseconds."""

import copy
import itertools
import math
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
ROUNDS, CALLS_IN_ROUND = 100, 50
Key = tuple[str, str, str]  # the op, the interface, and whose it is


def steps_of(pool: Any, x: torch.Tensor) -> list[Step]:
    """Without autograd, recording a backward, and running it too."""
    tracked, gradient = x.clone().requires_grad_(), torch.ones_like(pool(x))
    return [
        lambda: pool(x),
        lambda: pool(tracked),
        lambda: torch.autograd.grad(pool(tracked), tracked, gradient),
    ]


def microseconds(pools: dict[Key, Any], x: torch.Tensor) -> dict[Key, list[float]]:
    """The best of many rounds. All take turns, so that a busy moment slows them alike."""
    steps = {key: steps_of(pool, x) for key, pool in pools.items()}
    best = {key: [math.inf] * len(row) for key, row in steps.items()}
    for _, (key, row) in itertools.product(range(ROUNDS), steps.items()):
        times = [timeit.timeit(step, number=CALLS_IN_ROUND) / CALLS_IN_ROUND * 1e6 for step in row]
        best[key] = list(map(min, best[key], times))
    return best


def bound(functional: Any, name: str) -> Any:
    function, arguments = getattr(functional, name), CALLS[name][1]
    return lambda x: function(x, *arguments)


def main() -> None:
    print(describe_machine(default_device()))
    x = torch.randn(1, 8, 16, 16, device=default_device())
    pools: dict[Key, Any] = {}
    for name, (module_name, arguments) in CALLS.items():
        module = getattr(torch.nn, module_name)(*arguments)
        for owner, functional, pool in (
            ("torch", torch.nn.functional, module),
            ("fastpool", fastpool.functional, fastpool.convert(copy.deepcopy(module))),
        ):
            pools[name, "functional", owner] = bound(functional, name)
            pools[name, "nn", owner] = pool
            pools[name, "TorchScript", owner] = script(pool)
    best = microseconds(pools, x)
    # Last, so that torch's own times are from before anything was registered over its ops.
    with fastpool.enabled():
        routed = {
            (name, "enable()", "fastpool"): bound(torch.nn.functional, name) for name in CALLS
        }
        best |= microseconds(routed, x)
    best |= {(name, "enable()", "torch"): best[name, "functional", "torch"] for name in CALLS}
    pairs = {(op, way): (best[op, way, "torch"], best[op, way, "fastpool"]) for op, way, _ in best}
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
