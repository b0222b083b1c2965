"""`fastpool.nn`, `fastpool.convert` and `fastpool.revert`."""

import abc
import copy
import functools
import importlib
import io
import pickle
import sys

import numpy as np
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
    stand_in = getattr(fastpool.nn, name)
    assert type(ours) is type(theirs)
    assert isinstance(theirs, stand_in)
    assert issubclass(type(theirs), stand_in)
    assert {stand_in: "found"}[type(ours)] == "found"
    assert repr(ours) == repr(theirs)
    assert_close(ours.state_dict(), theirs.state_dict())
    copies = copy.copy(ours), copy.deepcopy(ours), pickle.loads(pickle.dumps(ours))
    for module in (ours, *copies, reloaded(script(ours))):
        assert_close(module(*inputs), theirs(*inputs))
        assert uses_fastpool(lambda module=module: module(*inputs))
    assert fastpool.revert(ours) is ours
    assert not uses_fastpool(lambda: ours(*inputs))
    assert b"fastpool" not in pickle.dumps(ours)
    assert {name for name in vars(ours) if not name.startswith("__")} == set(vars(theirs))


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
    x = torch.randn(1, 4, 4)
    assert_close(fastpool.convert(Doubling(2))(x), 2 * torch.max_pool2d(x, 2))


def test_convert_takes_a_subclass_without_one():
    x = torch.randn(1, 8, 8)
    module = fastpool.convert(fastpool.convert(Halving()))
    assert type(module) is Halving
    for each in (
        module,
        pickle.loads(pickle.dumps(module)),
        copy.deepcopy(module),
        script(module),
    ):
        assert_close(each(x), Halving()(x))
        assert uses_fastpool(lambda each=each: each(x))


def test_convert_leaves_a_forward_that_a_tool_has_wrapped():
    module = torch.nn.MaxPool2d(2)
    module.forward = wrapped = functools.partial(module.forward)
    assert fastpool.convert(module).forward is wrapped
    assert fastpool.revert(module).forward is wrapped


@pytest.mark.parametrize("function", [fastpool.convert, fastpool.revert])
def test_what_is_no_module_is_refused(function):
    with pytest.raises(TypeError, match="Module"):
        function({})


@pytest.mark.parametrize(
    "duplicate", [copy.copy, copy.deepcopy, lambda module: module._replicate_for_data_parallel()]
)
def test_a_copy_reads_its_own_attributes(duplicate):
    module, x = fastpool.nn.MaxPool2d(2), torch.randn(1, 8, 8)
    copied = duplicate(module)
    copied.kernel_size = copied.stride = 4
    assert (module(x).shape, copied(x).shape) == ((1, 4, 4), (1, 2, 2))
    assert uses_fastpool(lambda: copied(x))


@pytest.mark.parametrize(("padding", "nn"), [(0, torch.nn), ("same", fastpool.nn)])
def test_a_module_loads_with_just_its_class_allowed(padding, nn):
    stored = io.BytesIO()
    torch.save(fastpool.nn.MaxPool2d(2, 2, padding), stored)
    with torch.serialization.safe_globals([nn.MaxPool2d]):
        loaded = torch.load(io.BytesIO(stored.getvalue()), weights_only=True)
    assert uses_fastpool(lambda: loaded(torch.randn(1, 4, 4)))


def test_scripting_keeps_converted_and_plain_modules_apart():
    x = torch.randn(1, 4, 4)
    for _ in range(2):
        assert not uses_fastpool(lambda: script(torch.nn.MaxPool2d(2))(x))
        assert uses_fastpool(lambda: script(fastpool.nn.MaxPool2d(2))(x))


@pytest.mark.parametrize("name", ["AdaptiveAvgPool2d", "AdaptiveMaxPool2d", "AdaptiveMinPool2d"])
def test_scripting_an_adaptive_size_that_keeps_an_axis(name):
    x = torch.randn(2, 3, 5, 7)
    expected = {"Avg": x.mean, "Max": x.amax, "Min": x.amin}[name[8:11]](3, True)
    assert_close(script(getattr(fastpool.nn, name)((None, 1)))(x), expected)


def test_a_module_that_torch_has_no_equal_of_is_not_taken_for_torchs():
    module = fastpool.nn.AvgPool2d(3, dilation=2)
    assert isinstance(module, fastpool.nn.AvgPool2d)
    assert type(module) not in {torch.nn.AvgPool2d}
    assert not isinstance(torch.nn.AvgPool2d(2), (fastpool.nn.MaxPool2d, type(module)))


def test_revert_names_the_modules_that_stay():
    nn, x = fastpool.nn, torch.randn(1, 32, 32)
    model = nn.Sequential(
        nn.MaxPool2d(2), nn.MinPool2d(2), nn.AvgPool2d(3, 1, "same"), script(nn.MaxPool2d(2))
    )
    expected = model(x)
    with pytest.warns(UserWarning, match=r"of 1 \(MinPool2d\), 2 \(AvgPool2d\), 3 \(\w+\), so"):
        fastpool.revert(model)
    assert_close(model(x), expected)
    assert not uses_fastpool(lambda: model[0](x))


@pytest.mark.parametrize("size", [3, (3,), [3], np.int64(3)], ids=repr)
@pytest.mark.parametrize("name", ["MaxPool1d", "AvgPool2d", "MaxPool3d", "AdaptiveAvgPool1d"])
def test_every_form_that_torch_accepts_builds_torchs_class(name, size):
    x = torch.randn(1, 2, *[6] * int(name[-2]))
    ours, theirs = (getattr(nn, name)(size) for nn in (fastpool.nn, torch.nn))
    assert type(ours) is type(theirs)
    assert_close(ours(x), theirs(x))


def test_the_repr_of_an_array():
    assert "padding=[0 0]" in repr(fastpool.nn.AvgPool2d(2, 2, np.array([0, 0])))
    assert "dilation=array" in repr(fastpool.nn.LPPool2d(2, 2, dilation=np.array([2, 1])))


def test_a_subclass_keeps_its_own_meaning_of_an_added_name():
    def subclass_of(base, *arguments):
        class Subsampling(base, abc.ABC):
            def __init__(self):
                super().__init__(*arguments)
                self.dilation = 2

            def forward(self, input):
                return super().forward(input[..., :: self.dilation])

        return Subsampling()

    x = torch.rand(1, 8, 8)
    for name, *arguments in (("AvgPool2d", 2), ("AvgPool1d", 2), ("LPPool2d", 2, 2)):
        ours, theirs = (
            subclass_of(getattr(nn, name), *arguments) for nn in (fastpool.nn, torch.nn)
        )
        assert_close(ours(x), theirs(x))


def test_a_module_that_is_built_inside_a_compiled_function():
    def pool(x):
        module = fastpool.nn.MaxPool2d(2)
        return module(x) * isinstance(module, fastpool.nn.MaxPool2d)

    x = torch.randn(1, 4, 4)
    assert_close(torch.compile(pool, backend="eager", fullgraph=True)(x), torch.max_pool2d(x, 2))


def test_submodules_import_as_torchs_do():
    import fastpool.nn.functional as functional
    import fastpool.nn.utils.prune as prune
    from fastpool.nn.modules.utils import _pair
    from fastpool.nn.utils import clip_grad_norm_

    assert functional is F
    assert prune is sys.modules["torch.nn.utils.prune"] is torch.nn.utils.prune
    assert prune.__spec__.name == "torch.nn.utils.prune"
    assert (_pair, clip_grad_norm_) == (
        torch.nn.modules.utils._pair,
        torch.nn.utils.clip_grad_norm_,
    )
    with pytest.raises(ModuleNotFoundError):
        importlib.import_module("fastpool.nn.no_such_module")
    everything = {}
    exec("from fastpool.nn import *", everything)
    assert everything["Conv2d"] is torch.nn.Conv2d
    assert everything["MaxPool2d"] is sys.modules["fastpool.nn"].MaxPool2d
