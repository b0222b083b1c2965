"""A tensor whose storage was freed or shrunk, as FSDP leaves one, is always refused."""

import pytest
import torch

import fastpool
import fastpool.functional as F
from examples import EXAMPLES, TORCH_EXAMPLES
from test_primitives import each_call


@pytest.fixture(params=["freed", "one element short"])
def shrunk(request):
    def shrink(tensor):
        storage = tensor.untyped_storage()
        storage.resize_(0 if request.param == "freed" else storage.nbytes() - tensor.itemsize)
        return tensor

    return shrink


def refused():
    return pytest.raises(RuntimeError, match=r"not allocated|out of bounds for storage")


@pytest.mark.parametrize("example", EXAMPLES, ids=str)
def test_the_input(example, shrunk, device):
    for needs_gradient in (False, True):
        with refused():
            example.call(shrunk(example.input(device=device).requires_grad_(needs_gradient)))
    with refused(), torch.autocast(device):
        example.call(shrunk(example.input(torch.bfloat16, device)))


@pytest.mark.parametrize("example", [e for e in TORCH_EXAMPLES if "lp" not in e.name], ids=str)
def test_the_input_under_enable(example, shrunk, device):
    with fastpool.enabled(), refused():
        example.expected(shrunk(example.input(device=device)))


@each_call
def test_each_tensor_of_each_primitive(op, args, shrunk):
    for i, argument in enumerate(args):
        if isinstance(argument, torch.Tensor):
            with refused():
                op(*args[:i], shrunk(argument.clone()), *args[i + 1 :])


@pytest.mark.parametrize("create_graph", [False, True])
@pytest.mark.parametrize("example", EXAMPLES, ids=str)
def test_the_gradient(example, create_graph, shrunk):
    x = example.input().requires_grad_()
    output = example.values(x)
    if output.grad_fn.name() != "FastpoolBackward":
        pytest.skip("the gradient goes to one of torch's ops first")
    with refused():
        torch.autograd.grad(output, x, shrunk(torch.ones_like(output)), create_graph=create_graph)


@pytest.mark.parametrize("create_graph", [False, True])
def test_an_input_that_is_freed_before_the_backward(create_graph, shrunk):
    x = torch.rand(1, 2, 4, 4, requires_grad=True)
    loss = F.lp_pool2d(x, 2, 2).sum()
    shrunk(x)
    with refused():
        torch.autograd.grad(loss, x, create_graph=create_graph)


def test_an_exponent(shrunk):
    with refused():
        F.lp_pool2d(torch.rand(1, 2, 4, 4), shrunk(torch.rand(2, 1, 1)), 2)
    with refused():
        F.lp_pool2d(shrunk(torch.rand(1, 2, 4, 4)), torch.rand(2, 1, 1), 2)
