"""What users stored with each release opens, and gives the values that it gave then."""

import pickle
from pathlib import Path

import pytest
import torch
from torch.jit._serialization import load as load_script
from torch.testing import assert_close

import fastpool
import stored_models
from examples import uses_fastpool

FOLDERS = sorted(Path(__file__).with_name("stored").glob("[0-9]*"))
each_format = pytest.mark.parametrize("folder", FOLDERS, ids=lambda folder: folder.name)


def load_pickle(path):
    return torch.load(path, weights_only=False)


def load_program(path):
    return torch.export.load(path).module()


LOADERS = {
    "pickle.pt": load_pickle,
    "pickle-after-script.pt": load_pickle,
    "script.pt": load_script,
    "export.pt2": load_program,
    "decomposed.pt2": load_program,
}


@each_format
@pytest.mark.parametrize("form", LOADERS)
@pytest.mark.parametrize("name", ["built", "converted", "fused"])
def test_it_opens_and_gives_the_same_values(folder, name, form):
    model, x = LOADERS[form](folder / f"{name}-{form}"), stored_models.image()
    assert_close(model(x), torch.load(folder / f"{name}-results.pt"))
    assert uses_fastpool(lambda: model(x))


@each_format
@pytest.mark.parametrize("form", ["pickle.pt", "pickle-after-script.pt"])
@pytest.mark.parametrize("name", ["built", "converted", "fused"])
def test_a_pickle_opens_as_the_model_that_is_built_today(folder, name, form):
    model, today = load_pickle(folder / f"{name}-{form}"), getattr(stored_models, name)()
    for got, expected in zip(model.modules(), today.modules(), strict=True):
        assert type(got) is type(expected)
        assert got.extra_repr() == expected.extra_repr()
    if name != "built":
        assert b"fastpool" not in pickle.dumps(fastpool.revert(model))
