"""Summarises result rows: `python benchmarks/report.py FILE`."""

import json
import sys
from collections.abc import Callable
from pathlib import Path
from statistics import geometric_mean
from typing import Any

Result = dict[str, Any]
PEER_NAMES = ("aten", "inductor", "onednn", "ort", "cudnn")


def read_results(file: Path) -> tuple[Result, list[Result]]:
    machine, *results = map(json.loads, file.read_text().splitlines())
    return machine, results


def best_peer(result: Result) -> str | None:
    return min(
        (name for name in PEER_NAMES if name in result), key=result.__getitem__, default=None
    )


def speedup(result: Result, peer: str) -> float | None:
    name = best_peer(result) if peer == "best peer" else peer
    return result[name] / result["fastpool"] if name in result else None


def _line(label: str, results: list[Result], peers: list[str]) -> str:
    cells = []
    for peer in peers:
        ratios = [ratio for result in results if (ratio := speedup(result, peer))]
        cells.append(f"{geometric_mean(ratios):.2f}x ({len(ratios)})" if ratios else "-")
    over_copy = geometric_mean(result["fastpool"] / result["copy"] for result in results)
    return f"{label:26}" + "".join(f"{cell:>15}" for cell in [f"{over_copy:.2f}x", *cells])


def _worst(title: str, results: list[Result], badness: Callable[[Result], float]) -> list[str]:
    lines = ["", title]
    for result in sorted(results, key=badness, reverse=True)[:10]:
        times = ", ".join(
            f"{n} {result[n]:g}" for n in ("fastpool", "copy", "dense", *PEER_NAMES) if n in result
        )
        label = " ".join(result[key] for key in ("name", "layout", "dtype", "mode"))
        lines.append(f"  {badness(result):6.2f}x  {label}: {times}")
    return lines


def summary(results: list[Result]) -> str:
    peers = [name for name in PEER_NAMES if any(name in result for result in results)]
    peers += ["best peer"] * (len(peers) > 1)
    lines = [
        "Geometric means: fastpool's time over a copy, then its speed-up over each peer (rows).",
        f"{'':26}" + "".join(f"{name:>15}" for name in ["over a copy", *peers]),
        _line("all rows", results, peers),
    ]
    for keys in (("layout",), ("dtype",), ("mode",), ("dtype", "mode", "layout")):
        groups: dict[str, list[Result]] = {}
        for result in results:
            groups.setdefault(" ".join(result[key] for key in keys), []).append(result)
        shown = [label for label in groups if len(keys) == 1 or label.startswith("float32 infer")]
        lines += [_line(label, groups[label], peers) for label in sorted(shown)]
    contested = [result for result in results if best_peer(result)]
    lines += _worst(
        "Worst over the best peer (us)", contested, lambda r: 1 / (speedup(r, "best peer") or 1)
    )
    lines += _worst("Worst over a copy (us)", results, lambda r: r["fastpool"] / r["copy"])
    if views := [result for result in results if "dense" in result]:
        over_dense = geometric_mean(result["fastpool"] / result["dense"] for result in views)
        title = f"Worst over the dense tensor (us); the geometric mean is {over_dense:.2f}x"
        lines += _worst(title, views, lambda r: r["fastpool"] / r["dense"])
    wrong = sorted({f"{peer} on {r['name']}" for r in results for peer in r.get("wrong", [])})
    return "\n".join(
        lines + ["", f"Left out for a different result: {', '.join(wrong)}"] * bool(wrong)
    )


if __name__ == "__main__":
    machine, results = read_results(Path(sys.argv[1]))
    print(machine, summary(results), sep="\n")
