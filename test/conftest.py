import gc

import pytest
import torch

import backends
import fastpool


def pytest_addoption(parser):
    parser.addoption("--cases", type=int, default=2000, help="property cases for each back end")
    parser.addoption("--seed", type=int, default=0, help="the seed of the first property case")


def pytest_collection_finish():
    # torch's exporters collect garbage again and again, and need not search all that is imported.
    gc.freeze()


def pytest_sessionfinish():
    gc.unfreeze()


@pytest.fixture(params=backends.NAMES)
def backend(request):
    """Runs a test on each build of the kernels, and gives the device to put tensors on."""
    with backends.using(request.param) as device:
        yield device


@pytest.fixture(params=backends.DEVICES)
def device(request):
    return request.param


@pytest.fixture(autouse=True)
def _fresh_state():
    torch.manual_seed(0)
    yield
    fastpool.disable()


@pytest.fixture
def _threads_restored():
    usual = torch.get_num_threads()
    yield
    torch.set_num_threads(usual)
