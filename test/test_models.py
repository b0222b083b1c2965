"""Other people's models, unedited, under `enable()`."""

import pytest
import timm
import torch
from torch.testing import assert_close
from torchvision import models

import fastpool
from examples import ops_run_by

MODELS = {
    "resnet50": (models.resnet50, (1, 3, 64, 64)),
    "vgg16": (lambda: models.vgg16(init_weights=False), (1, 3, 64, 64)),
    "googlenet": (lambda: models.googlenet(init_weights=False), (1, 3, 64, 64)),
    "inception_v3": (lambda: models.inception_v3(init_weights=False), (1, 3, 96, 96)),
    "densenet121": (models.densenet121, (1, 3, 64, 64)),
    "r3d_18": (models.video.r3d_18, (1, 3, 4, 32, 32)),
    "poolformer": (lambda: timm.create_model("poolformer_s12"), (1, 3, 64, 64)),
}


@pytest.mark.parametrize("name", MODELS)
def test_outputs_and_gradients_are_torchs(name, device):
    make, shape = MODELS[name]
    # In float64, so that no rounding changes a winner and hides behind a tolerance.
    model = make().to(device, torch.float64).eval()
    x = torch.randn(shape, dtype=torch.float64, device=device, requires_grad=True)
    results = []

    def step():
        output = model(x)
        wanted = [x, *model.parameters()]
        results.append(
            (output, torch.autograd.grad(output.sin().sum(), wanted, materialize_grads=True))
        )

    step()
    with fastpool.enabled():
        ran = ops_run_by(step)
    for got, expected in zip(*([output, *gradients] for output, gradients in results), strict=True):
        # Some gradients are zero but for rounding.
        assert_close(got, expected, rtol=1e-8, atol=1e-10 * expected.abs().max().item() + 1e-17)
    assert {"fastpool::_scatter", "fastpool::_sum_transposed"} & ran
    assert not [each for each in ran if "pool" in each and "backward" in each]
