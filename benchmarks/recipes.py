"""Times the recipes of docs/recipes.md against the usual way, with the code of that page."""

import argparse
import functools
import re
import statistics
from pathlib import Path
from typing import Any

from fastpool._measuring import Speedup, take_turns
from timing import default_device, describe_machine, keep_freed_memory

PAGE = Path(__file__).parent.parent / "docs/recipes.md"
#: The page defines `usual_<recipe>`, `our_<recipe>` and this input for each.
INPUTS = {"same": "features", "closing": "mask", "peaks": "heat", "average": "signal"}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default=default_device())
    parser.add_argument("--rounds", type=int, default=30)
    options = parser.parse_args()
    keep_freed_memory()
    print(describe_machine(options.device))
    page: dict[str, Any] = {}
    exec("\n".join(re.findall(r"```python\n(.*?)```", PAGE.read_text(), re.DOTALL)), page)
    print(f"{'':10}{'usual, ms':>12}{'fastpool, ms':>14}")
    for recipe, name in INPUTS.items():
        x = page[name].to(options.device)
        steps = {way: functools.partial(page[f"{way}_{recipe}"], x) for way in ("usual", "our")}
        take_turns(steps, 2, options.device)
        usual, ours = take_turns(steps, options.rounds, options.device).values()
        times = f"{statistics.median(usual) * 1e3:12.3f}{statistics.median(ours) * 1e3:14.3f}"
        print(f"{recipe:10}{times}  {Speedup.of(usual, ours)}", flush=True)


if __name__ == "__main__":
    main()
