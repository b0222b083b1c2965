"""`enable`, `disable` and `enabled`, and the tensors that go to torch."""

import subprocess
import sys
import textwrap
import threading

import pytest
import torch
from torch.testing import assert_close
from torch.testing._internal.two_tensor import TwoTensor
from torch.utils._python_dispatch import return_and_correct_aliasing

import fastpool
import fastpool.functional as F
from examples import TORCH_EXAMPLES, uses_fastpool, with_gradient
from fastpool._library import BUILD
from torchscript import reloaded, script, trace

X = torch.randn(2, 3, 8, 8)
WITH_ATEN_OPS = [example for example in TORCH_EXAMPLES if not example.name.startswith("lp")]


def is_routed():
    return uses_fastpool(lambda: torch.nn.functional.avg_pool2d(X, 2))


def run_python(source):
    command = [sys.executable, "-W", "error::UserWarning", "-c", textwrap.dedent(source)]
    return subprocess.run(command, capture_output=True, text=True, check=False)


@pytest.mark.parametrize("example", WITH_ATEN_OPS, ids=str)
def test_torchs_calls_reach_our_kernels(example, device):
    x = example.input(device=device)
    expected = with_gradient(example.expected, x)
    with fastpool.enabled():
        assert_close(with_gradient(example.expected, x), expected)
        assert uses_fastpool(lambda: example.expected(x))
        assert uses_fastpool(torch.inference_mode()(lambda: example.expected(x.clone())))
    assert not uses_fastpool(lambda: with_gradient(example.expected, x))
    assert_close(with_gradient(example.expected, x), expected)


@pytest.mark.parametrize("example", WITH_ATEN_OPS, ids=str)
def test_under_vmap(example):
    x = torch.stack([example.input(), example.input()])
    mapped = torch.vmap(lambda x: example.values(x, torch.nn.functional))
    expected = with_gradient(mapped, x)
    with fastpool.enabled():
        assert_close(with_gradient(mapped, x), expected)
        # torch turns a global average into a mean before any kernel sees it.
        assert uses_fastpool(lambda: mapped(x)) or example.arguments == {"output_size": 1}


def test_nesting():
    assert not is_routed()
    with fastpool.enabled():
        with fastpool.enabled():
            assert is_routed()
        assert is_routed()
    assert not is_routed()
    fastpool.enable()
    fastpool.enable()
    with pytest.raises(KeyError), fastpool.enabled():
        raise KeyError
    assert is_routed()
    assert fastpool.is_enabled()
    fastpool.disable()
    assert not is_routed()
    assert not fastpool.is_enabled()


def test_blocks_may_end_in_any_order():
    first, second = fastpool.enabled(), fastpool.enabled()
    first.__enter__()
    second.__enter__()
    first.__exit__(None, None, None)
    assert is_routed()
    second.__exit__(None, None, None)
    assert not is_routed()


def test_it_holds_for_other_threads():
    names = []
    fastpool.enable()
    pool = lambda: names.append(torch.max_pool2d(X.clone().requires_grad_(), 2).grad_fn.name())  # noqa: E731
    thread = threading.Thread(target=pool)
    thread.start()
    thread.join()
    assert names == ["FastpoolBackward"]


def test_backward_works_after_disable():
    x = X.clone().requires_grad_()
    with fastpool.enabled():
        y = torch.max_pool2d(x, 2)
    assert_close(
        torch.autograd.grad(y.sum(), x), torch.autograd.grad(torch.max_pool2d(x, 2).sum(), x)
    )


def test_a_loaded_torchscript_file():
    loaded = reloaded(script(torch.nn.Sequential(torch.nn.AvgPool2d(2))))
    with fastpool.enabled():
        assert uses_fastpool(lambda: loaded(X))


def test_import_changes_nothing_and_enable_is_quiet_while_threads_pool():
    result = run_python("""
        import threading, torch
        table = lambda: [torch._C._dispatch_dump(f"aten::{n}") for n in ("max_pool2d", "relu")]
        ops = [name for name in torch._C._dispatch_get_all_op_names() if "pool" in name]
        keys = lambda: [
            sorted(line.split(":")[0] for line in torch._C._dispatch_dump(name).splitlines()
                   if "inactive" not in line)
            for name in ops
        ]
        before, keys_before = table(), keys()
        import fastpool
        assert table() == before
        x, done, wrong = torch.randn(1, 2, 6, 6), threading.Event(), []
        expected = torch.max_pool2d(x, 2)
        def pool():
            while not done.is_set():
                if not torch.max_pool2d(x, 2).equal(expected):
                    wrong.append(1)
        threads = [threading.Thread(target=pool) for _ in range(4)]
        for thread in threads:
            thread.start()
        for _ in range(300):
            with fastpool.enabled():
                torch.max_pool2d(x, 2)
        done.set()
        for thread in threads:
            thread.join()
        assert not wrong and table()[1] == before[1]
        assert keys() == keys_before
    """)
    assert (result.returncode, result.stdout, result.stderr) == (0, "", "")


def quantized(x):
    return torch.quantize_per_tensor(x, 0.05, 64, torch.quint8)


@pytest.mark.parametrize("enabled", [False, True])
@pytest.mark.parametrize(
    ("convert", "name", "argument"),
    [
        (quantized, "max_pool2d", 2),
        (quantized, "avg_pool2d", 2),
        (quantized, "adaptive_avg_pool2d", 2),
        (torch.Tensor.to_mkldnn, "max_pool2d", 2),
        (torch.Tensor.to_mkldnn, "avg_pool2d", (2,)),
        (torch.Tensor.cfloat, "adaptive_avg_pool2d", 1),
    ],
)
def test_other_kinds_of_tensor_go_to_torch(convert, name, argument, enabled):
    def dense(y):
        return y.dequantize() if y.is_quantized else y.to_dense()

    x = convert(X)
    expected = dense(getattr(torch.nn.functional, name)(x, argument))
    if enabled:
        fastpool.enable()
    for module in (F, torch.nn.functional):
        assert_close(dense(getattr(module, name)(x, argument)), expected)
        assert not uses_fastpool(lambda module=module: getattr(module, name)(x, argument))


class AtenOnly(TwoTensor):
    """A subclass that, like most, has never heard of fastpool."""

    @classmethod
    def __torch_dispatch__(cls, op, types, args=(), kwargs=None):
        assert op.namespace == "aten"
        plain = torch.utils._pytree.tree_map_only(cls, lambda each: each.a, (args, kwargs or {}))
        result = op(*plain[0], **plain[1])
        wrapped = torch.utils._pytree.tree_map_only(
            torch.Tensor, lambda each: cls(each, each), result
        )
        return return_and_correct_aliasing(op, args, kwargs or {}, wrapped)


@pytest.mark.parametrize("example", TORCH_EXAMPLES, ids=str)
def test_every_op_has_its_way_to_torch(example):
    x = example.input()
    expected = example.values(x, torch.nn.functional)
    assert_close(example.values(AtenOnly(x, x)).a, expected)
    # A trace names our ops, which then have to find torch's for themselves.
    assert_close(
        trace(lambda x: example.values(x), x, check_trace=False)(AtenOnly(x, x)).a, expected
    )
    with fastpool.enabled():
        assert_close(example.values(AtenOnly(x, x), torch.nn.functional).a, expected)


def test_another_device_goes_to_torch():
    result = run_python("""
        import torch, torch._lazy.ts_backend, fastpool.functional as F
        torch._lazy.ts_backend.init()
        x = torch.randn(1, 2, 4, 4)
        torch.testing.assert_close(F.avg_pool2d(x.to("lazy"), 2).cpu(), F.avg_pool2d(x, 2))
    """)
    assert result.returncode == 0, result.stderr


def test_torch_function_sees_torchs_function_where_there_is_one():
    class Watching(torch.overrides.TorchFunctionMode):
        def __torch_function__(self, function, types, args=(), kwargs=None):
            seen.append(function)
            return function(*args, **kwargs or {})

    class Marked(torch.Tensor):
        pass

    seen = []
    with Watching():
        F.max_pool2d(X, 2)
        F.max_pool2d(X, 2, padding="same")
    poolings = [each for each in seen if "pool" in each.__name__]
    assert poolings == [torch.nn.functional.max_pool2d, torch.ops.fastpool.max_pool2d.mode]
    assert type(F.max_pool2d(X.as_subclass(Marked), 2)) is Marked
    assert uses_fastpool(lambda: F.max_pool2d(X.as_subclass(Marked), 2))


def test_our_function_may_take_the_place_of_torchs(monkeypatch):
    monkeypatch.setattr(torch.nn.functional, "max_pool2d", F.max_pool2d)
    assert_close(torch.nn.MaxPool2d(2)(X), torch.max_pool2d(X, 2))


@pytest.mark.skipif(not hasattr(X, "refine_names"), reason="this torch has no named tensors")
@pytest.mark.parametrize(("name", "argument"), [("max_pool2d", 2), ("adaptive_avg_pool2d", 1)])
def test_named_tensors(name, argument):
    x = X.refine_names("N", "C", "H", "W")
    expected = getattr(torch.nn.functional, name)(x, argument)
    with fastpool.enabled():
        routed = getattr(torch.nn.functional, name)(x, argument)
    for got in (routed, getattr(F, name)(x, argument)):
        assert got.names == expected.names == x.names
        assert got.equal(expected)


@pytest.mark.skipif(bool(BUILD["architectures"]), reason="needs a build without CUDA")
def test_a_cuda_tensor_in_a_cpu_build_goes_to_torch_with_one_warning():
    result = run_python("""
        import warnings, torch, fastpool
        from torch.fx.experimental.proxy_tensor import make_fx
        with torch._subclasses.FakeTensorMode(), warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            x = torch.empty(1, 2, 8, 8, device="cuda")
            pool = torch.ops.fastpool.avg_pool2d
            traced = make_fx(lambda x: pool(pool(x, 2), 2))(x)
        print(traced.code.count("aten.avg_pool2d"), *caught)
    """)
    # torch 2.11 prints the warnings of `torch.ops` itself.
    assert result.stdout.split()[0] == "2", result.stderr
    assert (result.stdout + result.stderr).count("rebuilds") == 1
