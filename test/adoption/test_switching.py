"""A switch between a forward and its backward, or its recomputation, changes no gradient."""

import contextlib
import functools
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from torch.testing import assert_close
from torch.utils.checkpoint import checkpoint, create_selective_checkpoint_contexts
from torch.utils.flop_counter import FlopCounterMode

import fastpool
import networks
from examples import TORCH_EXAMPLES, Example, ops_run_by, uses_fastpool, with_gradient


def keeps_pooling(_context, op, *_args, **_kwargs):
    return "pool" in str(op)


def counting():
    return FlopCounterMode(display=False)


def counted(function, x):
    """The recomputation comes after the counter has gone."""
    with counting():
        return checkpoint(function, x, use_reentrant=False)


FORWARDS = {
    "plain": lambda function, x: function(x),
    "reentrant": functools.partial(checkpoint, use_reentrant=True),
    "checkpoint": functools.partial(checkpoint, use_reentrant=False),
    "selective": functools.partial(
        checkpoint,
        use_reentrant=False,
        context_fn=functools.partial(create_selective_checkpoint_contexts, keeps_pooling),
    ),
    "counted": counted,
}
# Its output has its input's shape, so checkpointing cannot tell when it is given the wrong one.
KEEPS_SHAPE = Example("avg_pool2d", {"kernel_size": 3, "stride": 1, "padding": 1})


def gradient_across(switch, forward, function, x):
    torch.manual_seed(1)
    x = x.detach().requires_grad_()
    loss = FORWARDS[forward](function, x).sum()
    with ThreadPoolExecutor(1) as thread:
        thread.submit(switch).result()
    loss.backward()
    return x.grad


@pytest.mark.parametrize("forward", FORWARDS)
@pytest.mark.parametrize("example", [KEEPS_SHAPE, *TORCH_EXAMPLES], ids=str)
def test_enable_and_disable(example, forward, device):
    def function(x):
        return example.values(x, torch.nn.functional).tanh()

    x = example.input(device=device)
    expected = gradient_across(fastpool.disable, "plain", function, x)
    for switch in (fastpool.enable, fastpool.enable, fastpool.disable):
        assert_close(gradient_across(switch, forward, function, x), expected)


@pytest.mark.parametrize("forward", FORWARDS)
@pytest.mark.parametrize("pooling", [each for each in networks.POOLINGS if "LP" not in each])
def test_convert_and_revert(pooling, forward):
    model, x = networks.build(torch.nn, [pooling])
    expected = gradient_across(fastpool.disable, "plain", model, x)
    for switch in (fastpool.convert, fastpool.convert, fastpool.revert):
        assert_close(gradient_across(functools.partial(switch, model), forward, model, x), expected)


@pytest.mark.parametrize("forward", FORWARDS)
def test_a_converted_lp_module_is_the_same_in_either_state(forward):
    model, x = networks.build(torch.nn, ["LPPool2d"])
    expected = gradient_across(fastpool.disable, "plain", model, x)
    fastpool.convert(model)
    for switch in (fastpool.enable, fastpool.disable):
        assert_close(gradient_across(switch, forward, model, x), expected)


def with_hooks():
    return torch.autograd.graph.saved_tensors_hooks(lambda saved: saved, lambda saved: saved)


@pytest.mark.parametrize("watcher", [contextlib.nullcontext, with_hooks, counting])
@pytest.mark.parametrize("layout", ["batched", "unbatched"])
@pytest.mark.parametrize(
    "example",
    [e for e in TORCH_EXAMPLES if "unpool" not in e.name and e.arguments != {"output_size": 1}],
    ids=str,
)
def test_a_backward_has_the_kernels_of_its_forward(example, layout, watcher, device):
    def forward(x):
        torch.manual_seed(1)
        with watcher():
            if layout == "batched":
                return example.values(x, torch.nn.functional)
            result = getattr(torch.nn.functional, example.name)(x[0], **example.arguments)
            return result[0] if isinstance(result, tuple) else result

    x = example.input(device=device).requires_grad_()
    theirs = forward(x).sin().sum()
    with fastpool.enabled():
        ours = forward(x).sin().sum()
        assert not uses_fastpool(theirs.backward)
    expected, x.grad = x.grad, None
    assert {"fastpool::_scatter", "fastpool::_sum_transposed"} & ops_run_by(ours.backward)
    assert_close(x.grad, expected)


def test_a_checkpointed_unpooling_still_gives_one_gradient_for_a_repeated_index():
    def unpool(x):
        return torch.nn.functional.max_unpool1d(x, torch.tensor([[[1, 1, 0]]]), 1)

    with fastpool.enabled():
        x = torch.ones(1, 1, 3)
        got = with_gradient(functools.partial(FORWARDS["checkpoint"], unpool), x)
        assert_close(got, with_gradient(unpool, x))
    assert got[1][0, 0, 0] == 0


def test_compiled_autograd_takes_a_node_that_our_kernels_run_under():
    x = torch.randn(1, 2, 4, 4, requires_grad=True)
    with fastpool.enabled(), with_hooks():
        loss = torch.max_pool2d(x, 2).sum()
    with torch._dynamo.compiled_autograd._enable(torch.compile(backend="eager", fullgraph=True)):
        loss.backward()
    assert_close(x.grad, torch.autograd.grad(torch.max_pool2d(x, 2).sum(), x)[0])
