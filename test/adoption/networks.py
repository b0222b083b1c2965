"""Networks with each of torch's 20 poolings, as a module and as a function.

Nothing here imports fastpool: the import swap is the `nn` that a network is built from.
"""

import re

import torch

POOLINGS = list(torch.nn.modules.pooling.__all__)
CHANNELS = 4
#: The network that has something to fuse.
CHAINED = ("Chains",)


def arguments_of(pooling):
    if "Unpool" in pooling:
        return (2,)
    if "Fractional" in pooling:
        return 2, 2
    return (2, 2) if "LP" in pooling else (2,) if "Adaptive" in pooling else (3, 2, 1)


class Branch(torch.nn.Module):
    def __init__(self, nn, pooling):
        super().__init__()
        rank = int(pooling[-2])
        self.shape = [[64], [8, 8], [4, 4, 4]][rank - 1]
        self.arguments = arguments_of(pooling)
        self.conv = getattr(nn, f"Conv{rank}d")(3, CHANNELS, 1)
        self.pool = getattr(nn, pooling)(*self.arguments)
        self.activation = nn.Tanh()
        name = re.sub("(?<=.)(?=[A-Z][a-z])", "_", pooling).lower()
        # By name, as `F.max_pool2d` is, for tools that replace the function meanwhile.
        self.function = lambda *arguments: getattr(nn.functional, name)(*arguments)
        self.unpools = "Unpool" in pooling
        if self.unpools:
            self.down = getattr(nn, f"MaxPool{rank}d")(2, return_indices=True)
        with torch.no_grad():
            pooled = self.pooled(torch.ones(1, CHANNELS, *self.shape))
        self.mix = getattr(nn, f"Conv{rank}d")(CHANNELS, 3, pooled.shape[2:])

    def pooled(self, x):
        if self.unpools:
            values, indices = self.down(x)
            return self.pool(values, indices) + self.function(values, indices, *self.arguments)
        # Exporters would merge two pools of one input.
        return self.pool(x) + self.function(2 * x, *self.arguments)

    def forward(self, x):
        x = self.conv(x.reshape(-1, 3, *self.shape))
        return self.mix(self.activation(self.pooled(x))).flatten(1)


class Chains(torch.nn.Module):
    def __init__(self, nn):
        super().__init__()
        self.conv, self.norm = nn.Conv2d(3, CHANNELS, 1), nn.BatchNorm2d(CHANNELS)
        self.activation, self.pool = nn.ReLU(), nn.MaxPool2d(3, 2, 1)
        self.stage = nn.Sequential(nn.Conv2d(CHANNELS, CHANNELS, 1), nn.ReLU(), nn.MaxPool2d(2))
        self.mix = nn.Conv2d(CHANNELS, 3, 2)
        torch.nn.init.normal_(self.norm.weight)

    def forward(self, x):
        x = self.pool(self.activation(self.norm(self.conv(x.reshape(-1, 3, 8, 8)))))
        return self.mix(self.stage(x)).flatten(1)


class Network(torch.nn.Module):
    def __init__(self, nn, poolings):
        super().__init__()
        self.branches = nn.ModuleList(
            Chains(nn) if each in CHAINED else Branch(nn, each) for each in poolings
        )

    def forward(self, x):
        total = self.branches[0](x)
        for branch in self.branches[1:]:
            total = total + branch(x)
        return total


def build(nn, poolings):
    """A network and its input, the same in every process."""
    torch.manual_seed(0)
    return Network(nn, poolings).eval(), torch.randn(2, 3, 64)
