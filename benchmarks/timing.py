"""How every benchmark takes a time, and says where it took it."""

import ctypes
import datetime
import platform
import statistics
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch

from fastpool._library import native
from fastpool._measuring import Step, seconds


def default_device() -> str:
    return "cuda" if torch.cuda.is_available() else "cpu"


def keep_freed_memory() -> None:
    """Otherwise each large result gets fresh pages, whose faults dwarf the pooling."""
    trim_threshold, mmap_max = -1, -4
    ctypes.CDLL(None).mallopt(trim_threshold, 2**31 - 1)
    ctypes.CDLL(None).mallopt(mmap_max, 0)
    # Aligned blocks wander through the heap, so it is grown and touched now.
    torch.ones(1 << 30, dtype=torch.uint8)


def describe_machine(device: str) -> dict[str, Any]:
    lines = Path("/proc/cpuinfo").read_text().splitlines()
    fields = {
        name.strip(): value.strip() for name, _, value in (line.partition(":") for line in lines)
    }
    cpu = f"{fields.get('model name', platform.machine())} (family {fields.get('cpu family')})"
    return {
        "hardware": torch.cuda.get_device_name() if device == "cuda" else cpu,
        "threads": torch.get_num_threads(),
        "instruction set": native.instruction_set(),
        "torch": torch.__version__,
        "date": str(datetime.date.today()),
    }


def cpu_microseconds(step: Step, budget: float) -> float:
    """The median over `budget` seconds, once the last contender's threads have stopped spinning."""
    settled = time.perf_counter() + budget / 4
    first = seconds(step)
    if first > 1:
        return first * 1e6
    while time.perf_counter() < settled:
        step()
    times: list[float] = []
    end = time.perf_counter() + budget
    while len(times) < 3 or time.perf_counter() < end:
        times.append(seconds(step))
    return statistics.median(times) * 1e6


def cuda_microseconds(steps: Sequence[Step]) -> float:
    """Replays one graph of all the steps, whose tensors together outgrow the L2 cache."""
    stream = torch.cuda.current_stream()
    steps[0]()
    once = seconds(steps[0], "cuda")
    if once > 0.02:  # neither the cache nor the launch counts for anything in this
        return once * 1e6
    for step in steps:
        step()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph, stream=stream):
        results = [step() for step in steps]  # held, so that each has memory of its own
    times = []
    for _ in range(7):
        start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
        graph.replay()
        start.record()
        graph.replay()
        end.record()
        end.synchronize()
        times.append(start.elapsed_time(end) * 1e3 / len(results))
    return statistics.median(times)
