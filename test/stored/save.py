"""Saves the files of a new format: `PYTHONPATH=test python test/stored/save.py FOLDER`.

Run it with the oldest torch, since later ones open its files.
"""

import io
import sys
import zipfile
from pathlib import Path

import torch

import stored_models
from torchscript import script


def without_paths(program):
    for node in program.graph.nodes:
        node.meta.pop("stack_trace", None)
    return program


def save_without_sources(scripted, path):
    """The records of where each line came from name the files of this machine."""
    whole = zipfile.ZipFile(io.BytesIO(scripted.save_to_buffer()))
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as kept:
        for name in whole.namelist():
            if not name.endswith(".debug_pkl"):
                kept.writestr(name, whole.read(name))


def save(folder, name):
    make, x = getattr(stored_models, name), stored_models.image()
    torch.save(make()(x), folder / f"{name}-results.pt")
    torch.save(make(), folder / f"{name}-pickle.pt")
    model = make()
    save_without_sources(script(model), folder / f"{name}-script.pt")
    # Scripting leaves attributes behind.
    torch.save(model, folder / f"{name}-pickle-after-script.pt")
    program = torch.export.export(make(), (x,))
    torch.export.save(without_paths(program), folder / f"{name}-export.pt2")
    decomposed = program.run_decompositions()
    torch.export.save(without_paths(decomposed), folder / f"{name}-decomposed.pt2")


if __name__ == "__main__":
    for each in ("built", "converted", "fused"):
        save(Path(sys.argv[1]), each)
