"""How time falls with threads at batch 1, and how time and memory grow with the input."""

import ctypes
from dataclasses import replace
from pathlib import Path

import torch

from contenders import Inputs, ours
from rows import Row, make_inputs
from timing import cpu_microseconds, describe_machine, keep_freed_memory

ROWS = [
    Row(
        "stem, max k3 s2",
        "max_pool2d",
        (1, 64, 112, 112),
        {"kernel_size": 3, "stride": 2, "padding": 1},
    ),
    Row(
        "the same, channels-last",
        "max_pool2d",
        (1, 64, 112, 112),
        {"kernel_size": 3, "stride": 2, "padding": 1},
        "last",
    ),
    Row(
        "one plane, max k31",
        "max_pool2d",
        (1, 1, 1024, 1024),
        {"kernel_size": 31, "stride": 1, "padding": 15},
    ),
    Row("one plane, global mean", "adaptive_avg_pool2d", (1, 1, 1024, 1024), {"output_size": 1}),
    Row(
        "global mean, channels-last",
        "adaptive_avg_pool2d",
        (1, 96, 112, 112),
        {"output_size": 1},
        "last",
    ),
]


def microseconds(row: Row) -> float:
    step = ours(row, Inputs(*make_inputs(row, "cpu")))
    # Measuring memory gives the heap's pages back, and several calls pass before it has settled.
    for _ in range(10):
        step()
    return cpu_microseconds(step, 0.3)


def peak_kibibytes(row: Row) -> int:
    """How far one call raises the process's resident memory."""

    def status(field: str) -> int:
        return int(Path("/proc/self/status").read_text().partition(field)[2].split()[0])

    step = ours(row, Inputs(*make_inputs(row, "cpu")))
    ctypes.CDLL(None).malloc_trim(0)
    Path("/proc/self/clear_refs").write_text("5")  # resets the peak
    before = status("VmRSS:")
    step()
    return status("VmHWM:") - before


def main() -> None:
    keep_freed_memory()
    print(describe_machine("cpu"))
    most = torch.get_num_threads()
    counts = sorted({min(2**power, most) for power in range(most.bit_length() + 1)})
    threads = "".join(f"{f'{count} threads':>12}" for count in counts)
    print(f"{'us':28}{threads}   batch 16 and 160: us, KiB")
    for row in ROWS:
        cells = []
        for count in counts:
            torch.set_num_threads(count)
            cells.append(f"{microseconds(row):12.0f}")
        # Both are larger than the cache.
        batches = [replace(row, shape=(batch, *row.shape[1:])) for batch in (16, 160)]
        cells += [
            f"{measure(each):10.0f}"
            for measure in (microseconds, peak_kibibytes)
            for each in batches
        ]
        print(f"{row.name:28}{''.join(cells)}")


if __name__ == "__main__":
    main()
