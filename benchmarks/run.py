"""Times fastpool beside its peers and a copy of the same bytes, with every result checked.

python benchmarks/run.py standard
python benchmarks/run.py shape max_pool2d 8,64,112,112 kernel_size=3 stride=2 padding=1
"""

import argparse
import ast
import itertools
import json
import os
import random
import re

import torch
from tqdm import tqdm

from fastpool._plans import steered
from measure import ALL_PEERS, PEERS, measure
from report import summary
from rows import Row, read_workloads
from timing import default_device, describe_machine, keep_freed_memory
from untuned import untuned_rows
from wide import wide_rows

WORKLOADS = {
    "standard": "workloads.jsonl",
    "remaining": "workloads_lp_unpool_fractional.jsonl",
    "additions": "workloads_additions.jsonl",
    "views": "workloads_views.jsonl",
    "cliffs": "workloads_cliffs.jsonl",
}


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("suite", choices=[*WORKLOADS, "untuned", "wide", "shape"])
    parser.add_argument("call", nargs="*", help="for `shape`: the op, the shape, and name=value")
    parser.add_argument("--device", choices=ALL_PEERS, default=default_device())
    parser.add_argument("--peers", nargs="+", choices=[*PEERS, "dense", "all"], default=["aten"])
    parser.add_argument("--only", default="", help="a pattern for 'name layout dtype mode'")
    parser.add_argument("--force", nargs="+", default=[], help="the planner's choices to take")
    parser.add_argument("--avoid", nargs="+", default=[], help="and those to do without")
    parser.add_argument("--seed", type=int, default=random.randrange(10**6), help="for random rows")
    parser.add_argument("--count", type=int, default=200, help="of random rows")
    parser.add_argument("--threads", type=int, default=torch.get_num_threads())
    parser.add_argument("--seconds", type=float, default=0.06, help="for each CPU timing")
    parser.add_argument(
        "--output", default=os.devnull, help="where to write the rows, as JSON lines"
    )
    options = parser.parse_args()
    if options.suite == "shape" and len(options.call) < 2:
        parser.error(
            "`shape` needs an op and a shape, such as: max_pool2d 8,64,56,56 kernel_size=2"
        )
    return options


def own_rows(op: str, shape: str, *assignments: str) -> list[Row]:
    pairs = (assignment.split("=", 1) for assignment in assignments)
    args = {k: v if v in ("same", "valid") else ast.literal_eval(v) for k, v in pairs}
    sizes = tuple(map(int, shape.split(",")))
    variants = itertools.product(["first", "last"], ["float32", "bfloat16"], ["infer", "train"])
    return [Row(op, op, sizes, args, *variant) for variant in variants]


def main() -> None:
    options = parse_arguments()
    device = options.device
    torch.set_num_threads(options.threads)
    keep_freed_memory()
    machine = describe_machine(device)
    if device == "cuda":
        torch.cuda.set_stream(torch.cuda.Stream())  # graphs cannot capture the default stream
    if options.suite == "shape":
        rows = own_rows(*options.call)
    elif options.suite in ("untuned", "wide"):
        make_rows = untuned_rows if options.suite == "untuned" else wide_rows
        rows = list(make_rows(options.seed, options.count, device))
        machine["seed"] = options.seed
    else:
        rows = list(read_workloads(WORKLOADS[options.suite], device))
    rows = [row for row in rows if re.search(options.only, str(row))]
    peers = ALL_PEERS[device] if "all" in options.peers else options.peers

    print(machine, flush=True)
    results = []
    with open(options.output, "w") as output, steered(options.force, options.avoid):
        print(json.dumps(machine), file=output)
        for row in tqdm(rows, unit="row"):
            results.append(measure(row, peers, device, options.seconds))
            print(json.dumps(results[-1]), file=output, flush=True)
    print(summary(results))


if __name__ == "__main__":
    main()
