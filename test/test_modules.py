"""`fastpool.nn` and `fastpool.convert`."""

import copy
import pickle

import pytest
import torch
from torch.testing import assert_close

import fastpool
import fastpool.functional as F
from examples import uses_fastpool, with_gradient
from torchscript import reloaded, script

TORCH_NAMES = torch.nn.modules.pooling.__all__


def make(namespace, name):
    """A module and its inputs."""
    rank = int(name[-2])
    x = torch.rand(2, 3, *[8] * rank) + 0.5
    if "Unpool" in name:
        return getattr(namespace, name)(2), getattr(F, f"max_pool{rank}d")(
            x, 2, return_indices=True
        )
    if "Fractional" in name:
        samples = torch.linspace(0, 0.9, 6 * rank).view(2, 3, rank)
        return getattr(namespace, name)(2, output_ratio=0.5, _random_samples=samples), (x,)
    arguments = (2, 3) if "LP" in name else (3,) if "Adaptive" in name else (3, 2, 1)
    return getattr(namespace, name)(*arguments), (x,)


def test_torch_has_twenty():
    assert len(TORCH_NAMES) == 20


@pytest.mark.parametrize("converted", [False, True])
@pytest.mark.parametrize("name", TORCH_NAMES)
def test_each_stands_in_for_torchs(name, converted):
    theirs, inputs = make(torch.nn, name)
    ours = fastpool.convert(copy.deepcopy(theirs)) if converted else make(fastpool.nn, name)[0]
    assert type(ours) is getattr(fastpool.nn, name)
    assert isinstance(ours, type(theirs))
    assert repr(ours) == repr(theirs)
    assert_close(ours.state_dict(), theirs.state_dict())
    for module in (ours, pickle.loads(pickle.dumps(ours)), reloaded(script(ours))):
        assert_close(module(*inputs), theirs(*inputs))
        assert uses_fastpool(lambda module=module: module(*inputs))


@pytest.mark.parametrize("padding", [1, (1, 2), "same", ((0, 1), (2, 1))], ids=str)
@pytest.mark.parametrize(
    ("name", "function", "options"),
    [
        ("MaxPool2d", F.max_pool2d, {}),
        ("MaxPool2d", F.max_pool2d, {"return_indices": True}),
        ("MinPool2d", F.min_pool2d, {}),
        ("MinPool2d", F.min_pool2d, {"return_indices": True}),
        ("AvgPool2d", F.avg_pool2d, {"count_include_pad": False}),
        ("SumPool2d", F.sum_pool2d, {}),
        ("LPPool2d", F.lp_pool2d, {"norm_type": 2}),
    ],
)
def test_added_arguments(name, function, options, padding):
    options = options | {"kernel_size": 3, "stride": 2, "padding": padding, "dilation": 2}
    module, x = getattr(fastpool.nn, name)(**options), torch.randn(2, 3, 9, 8)
    assert f"padding={padding}" in repr(module).replace("'", "")
    expected = with_gradient(lambda x: function(x, **options), x)
    for each in (module, pickle.loads(pickle.dumps(module)), reloaded(script(module))):
        assert_close(with_gradient(each, x), expected)


@pytest.mark.parametrize("padding", ["same", ((0, 1),)], ids=str)
def test_added_padding_in_1d(padding):
    x = torch.randn(2, 3, 8)
    assert_close(script(fastpool.nn.AvgPool1d(3, 2, padding))(x), F.avg_pool1d(x, 3, 2, padding))


@pytest.mark.parametrize("rank", [1, 2, 3])
@pytest.mark.parametrize(
    ("name", "family"),
    [("MinPool", "min_pool"), ("SumPool", "sum_pool"), ("AdaptiveMinPool", "adaptive_min_pool")],
)
def test_added_modules(name, family, rank):
    x = torch.randn(2, 3, *[6] * rank)
    module = getattr(fastpool.nn, f"{name}{rank}d")(2)
    assert not isinstance(module, tuple(getattr(torch.nn, each) for each in TORCH_NAMES))
    assert_close(script(module)(x), getattr(F, f"{family}{rank}d")(x, 2))


def test_other_names_are_torchs():
    assert fastpool.nn.Conv2d is torch.nn.Conv2d
    assert fastpool.nn.functional is F


class Halving(torch.nn.MaxPool2d):
    def __init__(self):
        super().__init__(2)


class Doubling(torch.nn.MaxPool2d):
    def forward(self, input):
        return 2 * super().forward(input)


def test_convert_keeps_hooks_and_shared_modules():
    shared, calls = torch.nn.AvgPool2d(2), []
    handle = shared.register_forward_hook(lambda *_: calls.append(1))
    model = torch.nn.Sequential(shared, torch.nn.Sequential(shared)).eval()
    assert fastpool.convert(fastpool.convert(model)) is model
    assert model[0] is model[1][0] is shared
    assert not shared.training
    assert uses_fastpool(lambda: model(torch.randn(1, 8, 8)))
    handle.remove()
    model(torch.randn(1, 8, 8))
    assert calls == [1, 1]


def test_convert_leaves_a_subclass_with_its_own_forward():
    assert type(fastpool.convert(Doubling(2))) is Doubling


def test_convert_takes_a_subclass_without_one():
    x = torch.randn(1, 8, 8)
    module = fastpool.convert(fastpool.convert(Halving()))
    assert isinstance(module, Halving)
    for each in (
        module,
        pickle.loads(pickle.dumps(module)),
        copy.deepcopy(module),
        script(module),
    ):
        assert_close(each(x), Halving()(x))
        assert uses_fastpool(lambda each=each: each(x))


def test_convert_refuses_what_is_no_module():
    with pytest.raises(TypeError, match="Module"):
        fastpool.convert({})
