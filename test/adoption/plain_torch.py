"""`python plain_torch.py FILE TOOL...` saves what tools answer in a process without fastpool.

A tool is used on each of its own networks, or with `TOOL:POOLING` on that one.
"""

import sys

import torch

import networks
import tools


def main(path, names):
    answers = {}
    for name, *only in (each.split(":") for each in names):
        for poolings in [tuple(only)] if only else tools.TOOLS[name].networks:
            try:
                answers[name, poolings] = tools.answer(name, *networks.build(torch.nn, poolings))
            except Exception as error:
                answers[name, poolings] = RuntimeError(repr(error))
    assert "fastpool" not in sys.modules
    torch.save(answers, path)


if __name__ == "__main__":
    main(sys.argv[1], sys.argv[2:])
