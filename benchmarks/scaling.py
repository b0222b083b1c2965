"""How time grows: with threads at batch 1, and with ten times the input."""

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
    return cpu_microseconds(ours(row, Inputs(*make_inputs(row, "cpu"))), 0.3)


def main() -> None:
    keep_freed_memory()
    print(describe_machine("cpu"))
    most = torch.get_num_threads()
    counts = sorted({min(2**power, most) for power in range(most.bit_length() + 1)})
    print(
        f"{'us':28}"
        + "".join(f"{f'{count} threads':>12}" for count in counts)
        + "  batch 160 over 16"
    )
    for row in ROWS:
        cells = []
        for count in counts:
            torch.set_num_threads(count)
            cells.append(f"{microseconds(row):12.0f}")
        # Both are larger than the cache.
        usual, larger = (
            microseconds(Row(row.name, row.op, (batch, *row.shape[1:]), row.args, row.layout))
            for batch in (16, 160)
        )
        print(f"{row.name:28}{''.join(cells)}{larger / usual:18.1f}x")


if __name__ == "__main__":
    main()
