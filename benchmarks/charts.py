"""Draws result rows: `python benchmarks/charts.py ROWS.jsonl CHART.png`."""

import sys
from pathlib import Path
from statistics import geometric_mean

import matplotlib.pyplot as plt

from report import Result, best_peer, read_results

SERIES = {
    "aten": ("torch", "#c0504d", "o"),
    "best": ("best peer", "#999999", "|"),
    "fastpool": ("fastpool", "#1f6fb2", "o"),
}


def over_copy(results: list[Result], series: str) -> float:
    ratios = [r[str(best_peer(r)) if series == "best" else series] / r["copy"] for r in results]
    return geometric_mean(ratios)


def draw(machine: Result, results: list[Result], file: Path) -> None:
    results = [result for result in results if "aten" in result]
    names = list(dict.fromkeys(result["name"] for result in results))
    figure, panels = plt.subplots(
        1, 2, figsize=(10, 1.4 + 0.2 * len(names)), sharex=True, sharey=True, layout="constrained"
    )
    for panel, layout in zip(panels, ("first", "last"), strict=True):
        for y, name in enumerate(names):
            rows = [r for r in results if (r["name"], r["layout"]) == (name, layout)]
            if not rows:
                continue
            ratios = {series: over_copy(rows, series) for series in SERIES}
            panel.hlines(y, ratios["fastpool"], ratios["aten"], color="#dddddd", zorder=1)
            for series, (label, color, marker) in SERIES.items():
                panel.scatter(
                    ratios[series],
                    y,
                    26,
                    color,
                    marker=marker,
                    label=label if y == 0 else None,
                    zorder=2,
                )
        panel.axvline(1, color="black", linewidth=0.8)
        panel.set(
            xscale="log",
            title=f"channels-{layout}",
            xlabel="time over a copy of the same bytes (lower is faster)",
        )
        panel.xaxis.set_major_formatter("{x:g}x")
        panel.spines[["top", "right"]].set_visible(False)
    panels[0].set_yticks(range(len(names)), names, fontsize=8)
    panels[0].set_ylim(len(names) - 0.5, -0.5)
    panels[1].legend(loc="upper right", frameon=False)
    threads = "" if "NVIDIA" in machine["hardware"] else f", {machine['threads']} threads"
    figure.suptitle(
        f"{machine['hardware']}{threads}, torch {machine['torch']}: "
        "geometric mean of float32 and bfloat16, inference and training",
        fontsize=10,
    )
    figure.savefig(file, dpi=100)


if __name__ == "__main__":
    draw(*read_results(Path(sys.argv[1])), Path(sys.argv[2]))
