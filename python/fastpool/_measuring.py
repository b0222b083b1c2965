"""Times and memory of a piece of work, and how far a ratio of times can be trusted."""

import itertools
import statistics
import time
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import torch

Step = Callable[[], Any]


def seconds(step: Step, device: str | torch.device = "cpu") -> float:
    synchronize = torch.get_device_module(device).synchronize
    synchronize(device)
    start = time.perf_counter()
    step()
    synchronize(device)
    return time.perf_counter() - start


def take_turns(
    steps: Mapping[str, Step], rounds: int, device: str | torch.device
) -> dict[str, list[float]]:
    """Seconds for each step in each round. The order flips, so that drift favours none."""
    times: dict[str, list[float]] = {name: [] for name in steps}
    for index in range(rounds):
        for name in list(steps)[:: -1 if index % 2 else 1]:
            times[name].append(seconds(steps[name], device))
    return times


class Speedup(NamedTuple):
    """The median of each round's ratio. `noise` is about half of its 95% confidence interval."""

    ratio: float
    noise: float

    @classmethod
    def of(cls, before: Sequence[float], after: Sequence[float]) -> "Speedup":
        ratios = [a / b for a, b in zip(before, after, strict=True)]
        # A median's standard error is 1.25 times a mean's. The factor is close to Student's t.
        error = 1.25 * statistics.stdev(ratios) / len(ratios) ** 0.5
        return cls(statistics.median(ratios), (2 + 3 / (len(ratios) - 1)) * error)

    def __str__(self) -> str:
        return f"{self.ratio:.2f}x ± {max(self.noise, 0.01):.2f}"


class Memory(NamedTuple):
    """Bytes from torch's allocators, beyond those that were in use before."""

    kept: int  # by the result
    peak: int


def memory_of(step: Step) -> Memory:
    """Saved-tensor hooks would change what is saved, so this counts allocations."""
    with torch.autograd.profiler.profile(profile_memory=True) as profile:
        result = step()
    # Freed under a profiler too, or the CPU's allocator would keep stale sizes for these addresses.
    with torch.autograd.profiler.profile(profile_memory=True):
        del result
    events = [e for e in profile.kineto_results.events() if e.name() == "[memory]"]
    events.sort(key=lambda event: event.start_ns())
    levels = list(itertools.accumulate((event.nbytes() for event in events), initial=0))
    return Memory(levels[-1], max(levels))
