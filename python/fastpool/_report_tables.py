"""What `report` returns: its rows, its advice, and how they print."""

import html
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from fastpool._measuring import Speedup

# Below this share of a step, a saving is not worth a dependency.
_LEAST_WORTHWHILE = 0.02


class CallRow(NamedTuple):
    """One pooling call. If it fuses, its figures are for the whole chain.

    torch's figures are None for pooling that torch lacks.
    """

    module: str
    shape: tuple[int, ...]
    call: str
    reached_by: tuple[str, ...]
    fuses: bool
    #: The chain if it fuses, and otherwise the reason that it does not.
    fusion: str
    torch_seconds: float | None
    fastpool_seconds: float
    speedup: Speedup | None
    torch_kept_bytes: int | None
    fastpool_kept_bytes: int

    @property
    def saved_seconds(self) -> float:
        return 0 if self.torch_seconds is None else self.torch_seconds - self.fastpool_seconds


class StepRow(NamedTuple):
    """The whole step by one way in."""

    way: str
    seconds: float
    speedup: Speedup | None
    kept_bytes: int
    peak_bytes: int


def _milliseconds(seconds: float | None) -> str:
    return "-" if seconds is None else f"{seconds * 1e3:.3f}"


def _mebibytes(count: int | None) -> str:
    return "-" if count is None else f"{count / 2**20:.1f}"


def _as_text(table: list[list[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    justified = [
        str.rjust if title.endswith(("ms", "MiB", "speed-up")) else str.ljust for title in table[0]
    ]
    cells = [zip(justified, row, widths, strict=True) for row in table]
    return "\n".join("  ".join(f(cell, n) for f, cell, n in row).rstrip() for row in cells)


def _as_html(table: list[list[str]]) -> str:
    tags = ["th"] + ["td"] * (len(table) - 1)
    rows = [
        "".join(f"<{tag}>{html.escape(cell)}</{tag}>" for cell in row)
        for tag, row in zip(tags, table, strict=True)
    ]
    return f"<table>{''.join(f'<tr>{row}</tr>' for row in rows)}</table>"


@dataclass(frozen=True, repr=False)
class Report:
    """Iterating over it gives `calls`, which `pandas.DataFrame` takes."""

    title: str
    calls: Sequence[CallRow]
    #: For torch, `enable()` and `fuse`, in that order.
    steps: Sequence[StepRow]

    def __iter__(self) -> Iterator[CallRow]:
        return iter(self.calls)

    def __len__(self) -> int:
        return len(self.calls)

    def __getitem__(self, index: int) -> CallRow:
        return self.calls[index]

    @property
    def advice(self) -> str:
        """It rests on the calls' own times, since a step's noise can exceed all of its pooling."""
        if not self.calls:
            return "No: fastpool found no pooling in this model."
        torchs, enabled, fused = self.steps
        share = sum(row.saved_seconds for row in self.calls) / torchs.seconds
        if share < _LEAST_WORTHWHILE:
            return f"Hardly: fastpool saves about {max(share, 0):.1%} of this step."
        unreached = any(row.reached_by == ("enable()",) for row in self.calls)
        fuses = any(row.fuses for row in self.calls)
        way = "fastpool.fuse(model)" if fuses else "fastpool.enable()"
        way += " and fastpool.enable()" * (fuses and unreached)
        measured = (fused if fuses else enabled).speedup
        assert measured is not None
        saving = f"{way} should save about {share:.0%} of this step"
        if measured.ratio - measured.noise > 1:
            return f"Yes: {saving}, which measured {measured}."
        if measured.ratio + measured.noise < 1:
            return f"No: {saving}, but the step measured slower, at {measured}."
        return f"Probably: {saving}, but its measured {measured} is within the noise."

    def _tables(self) -> list[list[list[str]]]:
        calls = [["module", "input", "call", "reached by", "torch ms", "ours ms", "speed-up"]]
        calls[0] += ["torch MiB", "ours MiB", "fuses"]
        for row in self.calls:
            place = [row.module, "x".join(map(str, row.shape)), row.call, ", ".join(row.reached_by)]
            times = map(_milliseconds, (row.torch_seconds, row.fastpool_seconds))
            kept = map(_mebibytes, (row.torch_kept_bytes, row.fastpool_kept_bytes))
            fusion = ("yes" if row.fuses else "no") + (row.fusion and f": {row.fusion}")
            calls.append([*place, *times, str(row.speedup or "-"), *kept, fusion])
        steps = [["whole step", "ms", "speed-up", "kept MiB", "peak MiB"]]
        for step in self.steps:
            memory = map(_mebibytes, (step.kept_bytes, step.peak_bytes))
            steps.append([step.way, _milliseconds(step.seconds), str(step.speedup or "-"), *memory])
        return [calls, steps] if self.calls else [steps]

    def __repr__(self) -> str:
        return "\n\n".join([self.title, *map(_as_text, self._tables()), self.advice])

    def _repr_html_(self) -> str:
        tables = "".join(map(_as_html, self._tables()))
        return f"<p>{html.escape(self.title)}</p>{tables}<p><b>{html.escape(self.advice)}</b></p>"
