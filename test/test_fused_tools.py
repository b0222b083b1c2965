"""Fused models and the fused functions under torch's tools, and their arguments."""

import inspect
import io

import numpy as np
import onnxruntime
import pytest
import torch
import torch.nn.functional as T
from torch import nn
from torch.testing import assert_close
from torch.utils.checkpoint import checkpoint

import fastpool
import fastpool.functional as F
from fastpool._fused_functions import FusedAdaptiveMaxPool, FusedMaxPool
from fused_networks import (
    Stem,
    assert_same,
    image,
    plain_and_fused,
    runs_fused,
    stages,
    stem_with,
    step,
)
from torchscript import reloaded, script, trace


def compiled_graphs(model, **options):
    graphs = []

    def backend(graph, inputs):
        graphs.append(graph.code)
        return torch._dynamo.lookup_backend("aot_eager")(graph, inputs)

    compiled = torch.compile(model, backend=backend, **options)
    return graphs, lambda each, x: (compiled if each is model else each)(x)


@pytest.fixture(autouse=True)
def _nothing_compiled():
    torch.compiler.reset()


@pytest.mark.parametrize("make", [Stem, stages, lambda: nn.Sequential(Stem())])
def test_it_compiles_to_one_graph_with_the_fused_op(make):
    plain, fused = plain_and_fused(make())
    graphs, call = compiled_graphs(fused, fullgraph=True)
    assert_same(plain, fused, call=call)
    assert ["fused_max_pool2d" in each for each in graphs] == [True, True]  # one for each mode


def test_a_compiled_model_notices_a_replaced_module():
    plain, fused = plain_and_fused(Stem())
    _, call = compiled_graphs(fused, fullgraph=True)
    assert_close(step(fused, image(), call), step(plain, image()))
    plain.act = fused.act = nn.Tanh()
    assert_close(step(fused, image(), call), step(plain, image()))


def test_a_pool_that_was_compiled_by_itself():
    plain, fused = plain_and_fused(Stem())
    fastpool.revert(fused).pool.compile(backend="eager")
    assert_same(plain, fastpool.fuse(fused))


def test_a_graph_break_inside_a_chain():
    def forward(self, x):
        y = self.norm(self.conv(x))
        torch._dynamo.graph_break()
        return self.pool(self.act(y))

    plain, fused = plain_and_fused(stem_with(forward))
    assert_same(plain, fused, call=compiled_graphs(fused)[1])


def test_a_checkpoint_compiles():
    plain, fused = plain_and_fused(Stem().eval())
    call = torch.compile(
        lambda model, x: checkpoint(model, x, use_reentrant=False),
        backend="aot_eager",
        fullgraph=True,
    )
    assert_close(step(fused, image(), call), step(plain, image()))


def test_models_of_many_classes_compile():
    with torch._dynamo.config.patch(recompile_limit=1):
        for _ in range(3):
            plain, fused = plain_and_fused(stem_with(lambda self, x: Stem.forward(self, x)))
            type(fused).forward.__code__ = type(fused).forward.__code__.replace()
            assert_close(compiled_graphs(fused, fullgraph=True)[1](fused, image()), plain(image()))


def test_it_scripts_and_traces():
    plain, fused = plain_and_fused(Stem())
    assert_same(plain, reloaded(script(fused)))
    fused.load_state_dict(plain.state_dict())
    traced = reloaded(trace(fused.eval(), image()))
    assert "fastpool::fused_max_pool2d" in str(traced.inlined_graph)
    assert_close(traced(2 * image()), plain(2 * image()))


def test_a_double_backward():
    def penalty(model, x):
        return torch.autograd.grad(model(x).sin().sum(), x, create_graph=True)[0]

    assert_same(*plain_and_fused(stages()), call=penalty)


def test_autocast(device):
    plain, fused = (each.float().to(device) for each in plain_and_fused(stages()))
    x = image().float().to(device)
    with torch.autocast(device, torch.bfloat16):
        assert_close(fused(x), plain(x), rtol=0.05, atol=0.02)


def test_distributed_data_parallel(tmp_path, monkeypatch):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    plain, fused = plain_and_fused(stages())
    torch.distributed.init_process_group("gloo", f"file://{tmp_path}/store", rank=0, world_size=1)
    try:
        wrapped = nn.parallel.DistributedDataParallel(fused)
        for _ in range(2):
            assert runs_fused(lambda: wrapped(image()).sin().sum().backward())
            plain(image()).sin().sum().backward()
        with pytest.warns(UserWarning, match="torch's own.*a part"):
            fastpool.fuse(wrapped)
    finally:
        torch.distributed.destroy_process_group()
    assert_close(*([each.grad for each in model.parameters()] for model in (fused, plain)))


def through_onnx(model, x, dynamo):
    stored = io.BytesIO()
    if dynamo:
        torch.onnx.export(model, (x,), input_names=["x"], verbose=False).save(stored)
    else:
        torch.onnx.export(model, (x,), stored, input_names=["x"], dynamo=False)
    session = onnxruntime.InferenceSession(stored.getvalue())
    return [torch.from_numpy(each) for each in session.run(None, {"x": x.numpy()})]


class Functions(nn.Module):
    def __init__(self):
        super().__init__()
        self.norm = nn.BatchNorm2d(3)
        nn.init.normal_(self.norm.weight)

    def forward(self, x):
        mean, variance, weight = self.norm.running_mean, self.norm.running_var, self.norm.weight
        return [
            F.fused_max_pool2d(x, 3, 2, 1, running_mean=mean, running_var=variance, weight=weight),
            F.fused_adaptive_max_pool2d(x, 4, mean, variance, activation="leaky_relu"),
            F.fused_max_pool1d(9 * x.flatten(2), 4, activation="relu6"),
            F.fused_max_pool3d(x, 2, activation="none"),
        ]

    def expected(self, x):
        return [
            T.max_pool2d(self.norm(x).relu(), 3, 2, 1),
            T.adaptive_max_pool2d(T.leaky_relu(x / (1 + 1e-5) ** 0.5), 4),
            T.max_pool1d(T.relu6(9 * x.flatten(2)), 4),
            T.max_pool3d(x, 2),
        ]


TOOLS = {
    "eager": lambda model, x: model(x),
    "script": lambda model, x: reloaded(script(model))(x),
    "trace": lambda model, x: trace(model, -x, strict=False)(x),
    "fx": lambda model, x: torch.fx.symbolic_trace(model)(x),
    "compile": lambda model, x: torch.compile(model, backend="aot_eager", fullgraph=True)(x),
    "export": lambda model, x: torch.export.export(model, (-x,)).module()(x),
    "onnx": lambda model, x: through_onnx(model, x, dynamo=True),
    "onnx by tracing": lambda model, x: through_onnx(model, x, dynamo=False),
}


@pytest.mark.parametrize("tool", TOOLS)
def test_the_functions_under_each_tool(tool):
    model, x = Functions().eval(), image().float()
    assert_close(TOOLS[tool](model, x), model.expected(x))


@pytest.mark.parametrize("size", [[2, 2], (2,), torch.Size([2, 2]), np.int64(2), np.array([2, 2])])
def test_sizes_as_people_pass_them(size):
    x, options = image(), {"use_batch_stats": True, "eps": np.float32(0.5), "momentum": 1}
    activated = T.batch_norm(x, None, None, training=True, eps=0.5).relu()
    assert_close(F.fused_max_pool2d(x, size, size, **options), T.max_pool2d(activated, 2))
    assert_close(F.fused_adaptive_max_pool2d(x, size, **options), T.max_pool2d(activated, 4))


@pytest.mark.parametrize("padding", ["same", "valid", ((0, 1), (2, 1)), (1, 0)])
def test_each_form_of_padding(padding):
    x = image()
    expected = F.max_pool2d(x.relu(), 3, 2, padding)
    assert_close(F.fused_max_pool2d(x, 3, 2, padding), expected, rtol=0, atol=0)


@pytest.mark.parametrize(
    ("function", "protocol"),
    [(F.fused_max_pool2d, FusedMaxPool), (F.fused_adaptive_max_pool2d, FusedAdaptiveMaxPool)],
)
def test_declared_signatures_are_the_real_ones(function, protocol):
    real, (_, *declared) = (
        [(each.name, each.default) for each in inspect.signature(callable).parameters.values()]
        for callable in (function, protocol.__call__)
    )
    assert declared == real


def test_none_keeps_an_axis():
    x = image()
    assert_close(F.fused_adaptive_max_pool2d(x, (None, 1)), x.relu().amax(-1, keepdim=True))


@pytest.mark.parametrize(
    "options", [{"activation": nn.ReLU()}, {"weight": 2}, {"use_batch_stats": 1}, {"eps": "a"}]
)
def test_an_argument_of_the_wrong_type_is_named(options):
    with pytest.raises(TypeError, match=rf"fused_max_pool2d\(\): {next(iter(options))} must be"):
        F.fused_max_pool2d(image(), 2, **options)
