"""`python plain_torch.py FILE TOOL...` saves what tools answer in a process without fastpool."""

import sys

import torch

import networks
import tools


def main(path, names):
    answers = {}
    for name in names:
        for poolings in tools.TOOLS[name].networks:
            try:
                answers[name, poolings] = tools.answer(name, *networks.build(torch.nn, poolings))
            except Exception as error:
                answers[name, poolings] = RuntimeError(repr(error))
    assert "fastpool" not in sys.modules
    torch.save(answers, path)


if __name__ == "__main__":
    main(sys.argv[1], sys.argv[2:])
