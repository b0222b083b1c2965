"""Small networks with chains to fuse, and the comparison of one with its plain copy."""

import copy

import torch
from torch import nn
from torch.testing import assert_close

import fastpool
from examples import ops_run_by

CHANNELS = 4


def with_varied_norms(model):
    """Scales of both signs and of zero, and statistics that are not the initial ones."""
    for module in model.modules():
        if isinstance(module, nn.modules.batchnorm._BatchNorm):
            if module.affine:
                nn.init.normal_(module.weight).data[0] = 0
                nn.init.normal_(module.bias)
            if module.track_running_stats:
                module.running_mean.normal_(0, 0.1)
                module.running_var.uniform_(0.5, 2)
    return model


class Stem(nn.Module):
    """Wired in `forward`, as ResNet's is."""

    def __init__(self):
        super().__init__()
        self.conv = nn.Conv2d(3, CHANNELS, 3, padding=1)
        self.norm = nn.BatchNorm2d(CHANNELS)
        self.act = nn.ReLU(inplace=True)
        self.pool = nn.MaxPool2d(3, 2, 1)

    def forward(self, x):
        return self.pool(self.act(self.norm(self.conv(x))))


def stem_with(forward, **members):
    model = type("Wired", (Stem,), {"forward": forward})()
    for name, member in members.items():
        setattr(model, name, member)
    return model


def stages():
    """One chain with a norm and one without, as in the two kinds of VGG."""
    first = [nn.Conv2d(3, CHANNELS, 1), nn.BatchNorm2d(CHANNELS), nn.ReLU(True), nn.MaxPool2d(2)]
    return nn.Sequential(*first, nn.Conv2d(CHANNELS, 2, 1), nn.ReLU(True), nn.MaxPool2d(2))


def image(rank=2):
    generator = torch.Generator().manual_seed(1)
    return torch.randn(2, 3, *[8] * rank, dtype=torch.float64, generator=generator)


def plain_and_fused(model):
    plain = with_varied_norms(model.double())
    return plain, fastpool.fuse(copy.deepcopy(plain))


def chains_of(model):
    lines = [line for module in model.modules() for line in module.extra_repr().splitlines()]
    return [line.removeprefix("fused: ") for line in lines if line.startswith("fused: ")]


def runs_fused(work):
    return any(name.startswith("fastpool::fused") for name in ops_run_by(work))


def step(model, x, call=lambda model, x: model(x)):
    """All that a forward and a backward give and change."""
    torch.manual_seed(2)
    x = x.detach().requires_grad_()
    outputs = [each for each in torch.utils._pytree.tree_leaves(call(model, x)) if each is not None]
    loss = sum(each.sin().sum() for each in outputs if each.requires_grad)
    gradients = torch.autograd.grad(loss, [x, *model.parameters()], materialize_grads=True)
    return outputs, gradients, model.state_dict()


def assert_same(plain, fused, x=None, call=lambda model, x: model(x)):
    """In training, and then with the statistics that it left."""
    x = image() if x is None else x
    for training in (True, True, False):
        got, expected = (step(each.train(training), x, call) for each in (fused, plain))
        assert_close(got, expected, rtol=1e-7, atol=1e-8)
