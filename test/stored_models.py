"""The models in `stored/`. Pickles name these classes, so they stay in this module."""

import torch

import fastpool
import fastpool.functional as F


class Halving(torch.nn.MaxPool2d):
    def __init__(self):
        super().__init__(2)


class Blurring(fastpool.nn.AvgPool2d):
    def __init__(self):
        super().__init__(3, 1, "same", dilation=2)


class Branches(torch.nn.ModuleList):
    """Gives the input, in the rank that each takes, to each of its modules."""

    def forward(self, x):
        results = []
        for pool in self:
            results.append(pool(x))
        return results


class Unpooling(torch.nn.Module):
    def __init__(self, nn):
        super().__init__()
        self.down, self.up = nn.MaxPool2d(2, return_indices=True), nn.MaxUnpool2d(2)

    def forward(self, x):
        values, indices = self.down(x)
        return self.up(values, indices)


class Functions(torch.nn.Module):
    def forward(self, x):
        return F.avg_pool1d(F.max_pool2d(x, 3, 1, 1).flatten(2), 4)


def image():
    """2d modules take it for a batch, and 3d modules for one sample."""
    return (torch.arange(2.0 * 3 * 8 * 8) * 0.7).sin().view(2, 3, 8, 8) + 1.5


def torchs_modules(nn):
    samples = torch.linspace(0, 0.9, 12).view(2, 3, 2)
    in_1d = [nn.MaxPool1d(3), nn.AvgPool1d(2), nn.LPPool1d(2, 2), nn.AdaptiveAvgPool1d(5)]
    return [
        nn.MaxPool2d(3, 2, 1),
        nn.MaxPool3d(2),
        nn.AvgPool2d(3, 2, 1, count_include_pad=False),
        nn.AvgPool3d(2, divisor_override=3),
        nn.LPPool2d(3, 2),
        nn.AdaptiveAvgPool2d(3),
        nn.AdaptiveMaxPool2d((3, 5)),
        nn.AdaptiveMaxPool3d(2),
        nn.FractionalMaxPool2d(2, 3, _random_samples=samples),
        Unpooling(nn),
        torch.nn.Sequential(torch.nn.Flatten(2), *in_1d),
    ]


def built():
    nn = fastpool.nn
    added = [
        nn.MaxPool2d(3, 2, "same"),
        nn.MaxPool2d(3, 2, 2),
        nn.AvgPool2d(2, 1, ((0, 1), (1, 0)), dilation=2),
        nn.LPPool2d(2, 3, padding=1),
        nn.MinPool2d(2),
        nn.SumPool2d(3, 2),
        nn.AdaptiveMinPool2d(3),
    ]
    return Branches([*torchs_modules(nn), *added, Blurring(), Functions()])


def converted():
    return fastpool.convert(Branches([*torchs_modules(torch.nn), Halving()]))


def fused():
    nn = torch.nn
    normed = nn.Sequential(nn.BatchNorm2d(3), nn.ReLU(inplace=True), nn.MaxPool2d(3, 2, 1))
    normed[0].weight.data = torch.tensor([-1.0, 0.0, 2.0])
    bare = nn.Sequential(nn.LeakyReLU(), nn.AdaptiveMaxPool2d(3))
    return fastpool.fuse(Branches([normed, bare]).eval())
