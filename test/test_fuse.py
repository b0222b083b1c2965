"""Which chains `fuse` takes, which it leaves alone, and what later changes do to them."""

import copy
import io
import pickle
import pickletools
import random
import threading

import pytest
import timm
import torch
import torch.nn.functional as F
from torch import nn
from torch.testing import assert_close
from torch.utils.checkpoint import checkpoint, checkpoint_sequential
from torchvision import models

import fastpool
from fused_networks import (
    CHANNELS,
    Stem,
    assert_same,
    chains_of,
    image,
    plain_and_fused,
    runs_fused,
    stages,
    stem_with,
    step,
)

pytestmark = pytest.mark.filterwarnings("error:fuse")
WHOLE = "norm -> act -> pool"


@pytest.mark.parametrize("rank", [1, 2, 3])
@pytest.mark.parametrize("pool", [("MaxPool", 3, 2, 1, 1, False, True), ("AdaptiveMaxPool", 3)])
@pytest.mark.parametrize("activation", [None, nn.ReLU(), nn.ReLU6(True), nn.LeakyReLU(0.2, True)])
@pytest.mark.parametrize("has_norm", [True, False])
def test_each_kind_of_chain(rank, pool, activation, has_norm, device):
    conv = getattr(nn, f"Conv{rank}d")(3, CHANNELS, 1)
    norm = getattr(nn, f"BatchNorm{rank}d")(CHANNELS) if has_norm else None
    steps = [conv, norm, activation, getattr(nn, f"{pool[0]}{rank}d")(*pool[1:])]
    plain, fused = plain_and_fused(nn.Sequential(*filter(None, steps)).to(device))
    x = 5 * image(rank).to(device)
    assert_same(plain, fused, x)
    assert runs_fused(lambda: fused(x)) == (has_norm or activation is not None)


FUNCTIONS = {
    "relu": lambda y: F.relu(y, inplace=True),
    "torch.relu": torch.relu,
    "method": lambda y: y.relu_(),
    "relu6": F.relu6,
    "leaky_relu": lambda y: F.leaky_relu(y, 0.3),
    "leaky_relu_": lambda y: F.leaky_relu_(y, 0.3),
}


@pytest.mark.parametrize("name", FUNCTIONS)
@pytest.mark.parametrize("has_norm", [True, False])
def test_an_activation_that_is_a_function_runs_once_on_the_pooled_tensor(name, has_norm):
    shapes = []

    def forward(self, x):
        y = self.norm(self.conv(x)) if has_norm else self.conv(x)
        if not isinstance(y, torch.fx.Proxy):
            shapes.append(y.size(-1))
        return self.pool(FUNCTIONS[name](y))

    assert_same(*plain_and_fused(stem_with(forward)), 5 * image())
    assert shapes[:2] == [4, 8]


@pytest.mark.parametrize(
    "options", [{"momentum": None}, {"affine": False}, {"track_running_stats": False}, {"eps": 0.5}]
)
def test_each_kind_of_norm(options):
    plain, fused = plain_and_fused(
        stem_with(Stem.forward, norm=nn.BatchNorm2d(CHANNELS, **options))
    )
    assert_same(plain, fused)
    assert runs_fused(lambda: fused(image()))


def test_a_pool_with_padding_that_torch_lacks():
    plain, fused = plain_and_fused(
        stem_with(Stem.forward, pool=fastpool.nn.MaxPool2d(3, 2, "same"))
    )
    assert_same(plain, fused)
    assert chains_of(pickle.loads(pickle.dumps(nn.Sequential(*fused.children())))) == []
    assert chains_of(copy.deepcopy(fused)) == [WHOLE]


def test_without_a_norm_the_bits_are_torchs():
    plain = stages()[4:]
    fused, x = fastpool.fuse(copy.deepcopy(plain)), torch.randn(2, CHANNELS, 8, 8)
    assert_close(step(fused, x), step(plain, x), rtol=0, atol=0)


def test_the_model_keeps_its_identity_and_says_what_was_fused():
    model = Stem()
    before = list(model.modules()), list(model.parameters()), list(model.state_dict()), repr(model)
    assert fastpool.fuse(fastpool.fuse(model)) is model
    assert (list(model.modules()), list(model.state_dict())) == (before[0], before[2])
    assert all(a is b for a, b in zip(model.parameters(), before[1], strict=True))
    assert model.forward.__func__ is Stem.forward
    assert repr(model).count(f"fused: {WHOLE}") == 1
    assert repr(fastpool.revert(model)) == before[3]
    assert b"fastpool" not in pickle.dumps(model)
    assert not runs_fused(lambda: model(image().float()))


def test_it_refuses_what_is_no_module():
    with pytest.raises(TypeError, match=r"fuse\(\): model must be"):
        fastpool.fuse(Stem)


def skips(self, x):
    y = self.act(self.norm(self.conv(x)))
    return self.pool(y), y


def skips_in_training(self, x):
    pooled, y = skips(self, x)
    return pooled + y.mean() if self.training else pooled


def skips_in_evaluation(self, x):
    pooled, y = skips(self, x)
    return pooled if self.training else pooled + y.mean()


def reads_the_shape(self, x):
    y = self.norm(self.conv(x))
    return self.pool(self.act(y)) * y.shape[-1]


def stores_an_intermediate(self, x):
    pooled, self.features = skips(self, x)
    return pooled


def reads_what_was_changed_in_place(self, x):
    y = self.conv(x)
    return self.pool(self.act(y)), y


def changes_a_view_in_place(self, x):
    y = self.conv(x)
    return self.pool(self.act(y[:, :2])), y


def pools_only_in_training(self, x):
    y = self.act(self.norm(self.conv(x)))
    return self.pool(y) if self.training else y


def stores_for_saliency(self, x):
    pooled, y = skips(self, x)
    return pooled + y.mean() if torch.is_grad_enabled() and not self.training else pooled


class Centred(torch.autograd.Function):
    @staticmethod
    def forward(ctx, y):
        return y

    @staticmethod
    def backward(ctx, gradient):
        return gradient - gradient.mean()


def checkpoints_the_pool(reentrant):
    def forward(self, x):
        y = self.act(self.norm(self.conv(x)))
        return checkpoint(self.pool, y, use_reentrant=reentrant)

    return forward


class Shifted(nn.BatchNorm2d):
    def forward(self, x):
        return -super().forward(x)


class Negated(nn.MaxPool2d):
    def forward(self, x):
        return super().forward(-x)


def hooked(module, kind="register_forward_hook"):
    getattr(module, kind)(lambda *_: None)
    return module


def patched(module):
    module.forward = torch.tanh
    return module


LEFT_ALONE = {
    "returned": lambda: stem_with(skips),
    "used in training": lambda: stem_with(skips_in_training),
    "used in evaluation": lambda: stem_with(skips_in_evaluation),
    "used for saliency": lambda: stem_with(stores_for_saliency),
    "own backward": lambda: stem_with(lambda m, x: m.pool(Centred.apply(m.norm(m.conv(x))))),
    "shape": lambda: stem_with(reads_the_shape),
    "stored": lambda: stem_with(stores_an_intermediate),
    "in place": lambda: stem_with(reads_what_was_changed_in_place),
    "in place on a view": lambda: stem_with(changes_a_view_in_place),
    "pooled in one mode": lambda: stem_with(pools_only_in_training),
    "checkpoint": lambda: stem_with(checkpoints_the_pool(False)),
    "shared activation": lambda: stem_with(lambda self, x: self.act(Stem.forward(self, x) - 1)),
    "shared pool": lambda: stem_with(lambda self, x: self.pool(Stem.forward(self, x))),
    "keyword": lambda: stem_with(lambda self, x: self.pool(input=self.norm(self.conv(x)))),
    "indices": lambda: stem_with(Stem.forward, pool=nn.MaxPool2d(2, return_indices=True)),
    "other rank": lambda: stem_with(Stem.forward, pool=nn.MaxPool3d(2)),
    "decreasing": lambda: stem_with(Stem.forward, act=nn.LeakyReLU(-0.5)),
    "not monotonic": lambda: stem_with(Stem.forward, act=nn.GELU()),
    "other bounds": lambda: stem_with(Stem.forward, act=nn.Hardtanh()),
    "own norm": lambda: stem_with(Stem.forward, norm=Shifted(CHANNELS)),
    "own pool": lambda: stem_with(Stem.forward, pool=Negated(2)),
    "patched": lambda: stem_with(Stem.forward, act=patched(nn.ReLU())),
    "hook": lambda: stem_with(Stem.forward, act=hooked(nn.ReLU())),
    "backward hook": lambda: stem_with(
        Stem.forward, pool=hooked(nn.MaxPool2d(2), "register_full_backward_hook")
    ),
    "hook on a container": lambda: stem_with(Stem.forward, act=hooked(nn.Sequential(nn.ReLU()))),
}


@pytest.mark.parametrize("name", LEFT_ALONE)
def test_it_never_guesses(name):
    plain, fused = plain_and_fused(LEFT_ALONE[name]())
    assert chains_of(fused) == []
    assert "features" not in vars(fused)
    assert_same(plain, fused)


@pytest.mark.parametrize(
    "make",
    [
        lambda: stem_with(Stem.forward, norm=nn.SyncBatchNorm(CHANNELS), act=nn.ReLU()),
        lambda: stem_with(Stem.forward, norm=nn.LazyBatchNorm2d()),
        lambda: nn.Sequential(nn.ReLU(inplace=True), nn.MaxPool2d(2)),
    ],
    ids=["synchronised", "lazy", "in place on the input"],
)
def test_more_that_is_left_alone(make):
    assert chains_of(fastpool.fuse(make())) == []


def test_a_parametrized_norm_and_one_that_was_lazy():
    model = stem_with(Stem.forward, norm=nn.LazyBatchNorm2d())
    model(image().float())
    nn.utils.parametrize.register_parametrization(model.norm, "weight", nn.Tanh())
    plain, fused = plain_and_fused(model)
    assert_same(plain, copy.deepcopy(fused))
    assert runs_fused(lambda: fused(image()))


def test_a_norm_of_features_before_an_unbatched_pool():
    plain, fused = plain_and_fused(nn.Sequential(nn.BatchNorm1d(6), nn.ReLU(), nn.MaxPool1d(2)))
    assert_same(plain, fused, torch.randn(5, 6, dtype=torch.float64))


def branches_on_data(self, x):
    return Stem.forward(self, x if x.sum() > 0 else -x)


def branches_on_a_buffer(self, x):
    return Stem.forward(self, x if self.norm.num_batches_tracked > 5 else -x)


def branches_at_random(self, x):
    return skips(self, x) if random.random() > 1 else Stem.forward(self, x)


def branches_on_a_type(self, x):
    return skips(self, x) if isinstance(x, torch.Tensor) else Stem.forward(self, x)


@pytest.mark.parametrize(
    "forward",
    [
        branches_on_data,
        branches_on_a_buffer,
        branches_at_random,
        branches_on_a_type,
        checkpoints_the_pool(True),
    ],
)
def test_a_model_that_cannot_be_traced_is_only_converted(forward):
    model, state = stem_with(forward), random.getstate()
    with pytest.warns(UserWarning, match="cannot be traced .*(flow|random|Tensor).* a part") as got:
        fastpool.fuse(model)
    assert got[0].filename == __file__
    assert chains_of(model) == []
    assert "forward" in vars(model.pool)
    assert random.getstate() == state


class Untraceable(nn.Module):
    def forward(self, x):
        return x if x.sum() > 0 else -x


def test_a_part_without_a_pool_need_not_be_traceable():
    plain, fused = plain_and_fused(nn.Sequential(Untraceable(), Stem(), Untraceable()))
    assert chains_of(fused) == [WHOLE]
    assert_same(plain, fused)


def test_tracing_runs_no_hook_and_changes_nothing():
    def forward(self, x):
        self.seen.append(x)
        self.norm.running_mean.add_(1)
        return Stem.forward(self, x)

    model, calls = stem_with(forward, seen=[]).eval(), []
    model.register_forward_hook(lambda *_: calls.append(1))
    fastpool.fuse(model)
    assert (calls, model.seen, model.training) == ([], [], False)
    assert not model.norm.running_mean.any()
    assert chains_of(model) == [WHOLE]


def with_options(self, x, mask=None, features=False):
    pooled, y = skips(self, x)
    pooled = pooled if mask is None else pooled + (y * mask).mean()
    return (pooled, y) if features or self.returns_features else pooled


@pytest.mark.parametrize(
    ("options", "is_fused"),
    [({}, True), ({"features": False}, True), ({"features": True}, False), ({"mask": 2.0}, False)],
)
def test_other_arguments_than_the_defaults_run_apart(options, is_fused):
    plain, fused = plain_and_fused(stem_with(with_options, returns_features=False))
    assert_same(plain, fused, call=lambda model, x: model(x=x, **options))
    assert runs_fused(lambda: fused(image(), **options)) == is_fused


def test_a_required_argument_that_is_none_runs_apart():
    def forward(self, x, mask):
        pooled, y = skips(self, x)
        return y if mask is None else pooled * mask

    assert_same(*plain_and_fused(stem_with(forward)), call=lambda model, x: model(x, None))


def scaling_hook(_module, _inputs, output):
    return output * output.size(-1)


CHANGES = {
    "hook": lambda m: m.norm.register_forward_hook(scaling_hook),
    "pre-hook": lambda m: m.pool.register_forward_pre_hook(lambda _, inputs: -inputs[0]),
    "new options": lambda m: m.register_forward_pre_hook(lambda _, inputs: (*inputs, 2.0)),
    "flag": lambda m: setattr(m, "returns_features", True),
    "no pool": lambda m: setattr(m, "pool", nn.Identity()),
    "new pool": lambda m: setattr(m, "pool", nn.MaxPool2d(2)),
    "new norm": lambda m: setattr(m, "norm", nn.GroupNorm(2, CHANNELS).double()),
    "new activation": lambda m: setattr(m, "act", nn.GELU()),
    "patched": lambda m: patched(m.act),
    "indices": lambda m: setattr(m.pool, "return_indices", True),
    "reverted part": lambda m: fastpool.revert(m.pool),
    "synchronised": nn.SyncBatchNorm.convert_sync_batchnorm,
}


@pytest.mark.parametrize("name", CHANGES)
def test_a_change_after_fusing_makes_the_chain_run_apart(name):
    plain, fused = plain_and_fused(stem_with(with_options, returns_features=False))
    for model in (plain, fused):
        CHANGES[name](model)
    assert_same(plain, fused)
    assert f"no longer fused: {WHOLE}" in repr(fused)


def test_changes_that_a_chain_follows():
    plain, fused = plain_and_fused(Stem())
    for model in (plain, fused):
        model.pool.stride, model.norm.momentum = 1, 0.7
        model.conv = copy.deepcopy(model.conv)
    assert_same(plain, fused)
    for freeze in (lambda norm: norm.eval(), lambda norm: setattr(norm, "track_running_stats", 0)):
        for model in (plain, fused):
            freeze(model.train().norm)
        assert_close(step(fused, image()), step(plain, image()))
        assert runs_fused(lambda: fused(image()))


def test_a_layer_that_is_inserted_into_a_chain():
    plain, fused = plain_and_fused(stages())
    for model in (plain, fused):
        model.insert(3, nn.Softmax(-1))
    assert_same(plain, fused)


def test_a_hook_that_is_added_during_the_call():
    def add_hook(model, _inputs):
        model.norm.register_forward_hook(scaling_hook)

    plain, fused = plain_and_fused(Stem())
    for model in (plain, fused):
        model.register_forward_pre_hook(add_hook)
    assert_same(plain, fused)


def test_a_global_hook_sees_every_result_and_fusion_returns_after_it():
    plain, fused = plain_and_fused(Stem())
    with nn.modules.module.register_module_forward_hook(scaling_hook):
        assert_same(plain, fused)
    assert runs_fused(lambda: fused(image()))


@pytest.mark.parametrize(
    "call",
    [
        lambda model, x: model[:3](x),
        lambda model, x: model[3](x),
        lambda model, x: checkpoint_sequential(model, 3, x, use_reentrant=False),
        lambda model, x: checkpoint(model, x, use_reentrant=False),
        lambda model, x: torch.fx.symbolic_trace(model)(x),
    ],
    ids=["slice", "pool alone", "checkpointed parts", "checkpointed", "symbolic_trace"],
)
def test_modules_that_are_called_from_elsewhere_do_their_own_work(call):
    model = stages()
    model[2].inplace = model[5].inplace = False
    assert_same(*plain_and_fused(model), call=call)


def test_another_thread_is_not_caught_in_a_chain():
    results = []

    def forward(self, x):
        y = self.norm(self.conv(x))
        if not isinstance(x, torch.fx.Proxy):
            thread = threading.Thread(target=lambda: results.append(self.pool(x).size(-1)))
            thread.start()
            thread.join()
        return self.pool(y)

    assert fastpool.fuse(stem_with(forward).double())(image()).size(-1) == 4
    assert results == [4]


def test_a_forward_that_leaves_a_chain_halfway_raises():
    outside = {"pools": True}

    def forward(self, x):
        y = self.norm(self.conv(x))
        return self.pool(y) if outside["pools"] else y

    model = fastpool.fuse(stem_with(forward).double())
    outside["pools"] = False
    with pytest.raises(RuntimeError, match=r"halfway.*fuse on it again"):
        model(image())
    assert model.pool(image()).size(-1) == 4
    assert fastpool.fuse(model)(image()).size(-1) == 8


def saved_and_loaded(model, **options):
    stored = io.BytesIO()
    torch.save(model, stored)
    stored.seek(0)
    return torch.load(stored, **options)


def loaded_with_weights_only(model):
    with torch.serialization.safe_globals([type(each) for each in model.modules()]):
        return saved_and_loaded(model, weights_only=True)


@pytest.mark.parametrize(
    "duplicate",
    [copy.deepcopy, lambda m: pickle.loads(pickle.dumps(m)), loaded_with_weights_only],
    ids=["deepcopy", "pickle", "weights only"],
)
def test_a_copy_is_fused_and_independent(duplicate):
    plain, fused = plain_and_fused(nn.Sequential(Stem(), nn.Conv2d(CHANNELS, 3, 1), stages()))
    copied = duplicate(fused)
    assert repr(copied) == repr(fused)
    assert len(chains_of(copied)) == 3
    for parameter in fastpool.revert(fused).parameters():
        parameter.data.zero_()
    assert_same(plain, copied)
    assert runs_fused(lambda: copied(image()))


@pytest.mark.parametrize("duplicate", [copy.copy, lambda m: m._replicate_for_data_parallel()])
def test_a_shallow_copy_runs_its_own_modules(duplicate):
    copied = duplicate(fastpool.fuse(Stem().double()))
    copied._modules = copied._modules | {"conv": nn.Conv2d(3, CHANNELS, 5).double()}
    assert copied(image()).size(-1) == 2
    assert runs_fused(lambda: copied(image()))


def test_a_pickle_names_two_functions_and_nothing_about_the_chain():
    stored = pickle.dumps(fastpool.fuse(Stem()), 2)
    words = {str(word) for _, word, _ in pickletools.genops(stored) if "fastpool" in str(word)}
    assert words == {"fastpool._fuse _new_fused", "fastpool._convert _new_converted"}


def test_a_pickle_follows_code_that_has_changed_since(monkeypatch):
    stored = pickle.dumps(fastpool.fuse(Stem()))
    monkeypatch.setattr(Stem, "forward", skips)
    assert pickle.loads(stored)(image().float())[1].size(-1) == 8


ARCHITECTURES = {
    "resnet": (lambda: models.ResNet(models.resnet.BasicBlock, [1] * 4, 3), 32, 1),
    "vgg": (lambda: models.vgg.make_layers([8, "M", 8, 8, "M"]), 8, 2),
    "vgg_bn": (lambda: models.vgg.make_layers([8, "M", 8, 8, "M"], batch_norm=True), 8, 2),
    "densenet": (lambda: models.DenseNet(4, (2, 2), 8), 32, 1),
    "squeezenet": (lambda: models.squeezenet1_1(num_classes=3), 32, 1),
    "googlenet": (lambda: models.googlenet(init_weights=False, aux_logits=False), 40, 2),
    "timm densenet": (lambda: timm.models.DenseNet(4, (2, 2), num_classes=3), 32, 1),
    "timm resnet": (lambda: timm.create_model("test_resnet"), 32, 1),
}


@pytest.mark.parametrize("name", ARCHITECTURES)
def test_real_architectures(name):
    make, size, count = ARCHITECTURES[name]
    plain, fused = plain_and_fused(make())
    assert len(chains_of(fused)) == count
    x = torch.randn(2, 3, size, size, dtype=torch.float64)
    assert_close(step(fused, x), step(plain, x), rtol=1e-6, atol=1e-7)
    if name == "timm resnet":
        assert_same(plain, fused, x, lambda model, x: model.forward_intermediates(x))
