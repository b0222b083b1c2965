"""`torch.compile`, and compiled autograd."""

from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from torch._dynamo.testing import CompileCounterWithBackend
from torch.testing import assert_close

import fastpool
import fastpool.functional as F
from examples import EXAMPLES, FEW_EXAMPLES, uses_fastpool, with_gradient
from test_override import run_python


@pytest.fixture(autouse=True)
def _fresh_compiler():
    torch.compiler.reset()


@pytest.mark.parametrize("example", EXAMPLES, ids=str)
def test_one_graph_serves_every_size(example, device):
    counter = CompileCounterWithBackend("aot_eager")
    compiled = torch.compile(
        lambda x: example.call(x), backend=counter, fullgraph=True, dynamic=True
    )
    for grow in (4, 5, 8, 30):
        x = example.input(device=device, grow=grow)
        assert_close(with_gradient(compiled, x), with_gradient(example.expected, x))
    assert counter.frame_count == 1


def all_examples(inputs):
    return [example.values(x * 2) + 1 for example, x in zip(FEW_EXAMPLES, inputs, strict=True)]


def with_gradients(function, inputs):
    outputs = function(inputs)
    return outputs, torch.autograd.grad(sum(output.sin().sum() for output in outputs), inputs)


@pytest.mark.parametrize("dynamic", [False, True])
def test_inductor(dynamic, device):
    counter = CompileCounterWithBackend("inductor")
    compiled = torch.compile(all_examples, backend=counter, fullgraph=True, dynamic=dynamic)
    for grow in (4, 7) if dynamic else (0,):
        inputs = [
            example.input(device=device, grow=grow).requires_grad_() for example in FEW_EXAMPLES
        ]
        assert_close(
            with_gradients(compiled, inputs),
            with_gradients(all_examples, inputs),
            atol=1e-4,
            rtol=1e-4,
        )
    assert counter.frame_count == 1


@pytest.fixture
def _small_windows_fuse(monkeypatch, device):
    """As on a GPU. The cache cannot tell that this has changed."""
    monkeypatch.setattr("fastpool._inductor._FUSES_WINDOWS_ON", {device})
    with torch._functorch.config.patch(enable_autograd_cache=False):
        yield


def awkward_images(size, device, layout):
    """With ties, NaNs that share a window, and a plane of nothing but the lowest value."""
    x = torch.randn(2, 16, size, size, device=device).round()
    x[0, 0, 2, 2:4], x[0, 1] = float("nan"), -float("inf")
    return x.contiguous(memory_format=layout)


@pytest.mark.usefixtures("_small_windows_fuse")
@pytest.mark.parametrize("dynamic", [False, True])
def test_inductor_takes_small_windows_and_keeps_the_contract(dynamic, device):
    def pools(x):
        return (
            F.max_pool2d(x, 3, 2, 1, ceil_mode=True),
            F.max_pool2d(x, (1, 2), 3),
            F.min_pool2d(x, 2, 1, padding="same"),
            F.avg_pool2d(x, 3, 1, 1),
            F.sum_pool2d(x.bfloat16(), (3, 2), 2, ((2, 0), (0, 1))),
            F.avg_pool2d(x, 3, 2, 1, ceil_mode=True),
            F.avg_pool2d(x, 3, 1, 1, count_include_pad=False),
            F.avg_pool2d(x.isfinite().float(), 3, 1, 1, count_include_pad=False) == 1,
        )

    compiled = torch.compile(pools, fullgraph=True, dynamic=dynamic)
    for size in (8, 11) if dynamic else (8,):
        x = awkward_images(size, device, torch.channels_last)
        assert_close(compiled(x), pools(x), equal_nan=True, check_stride=True)
    assert not uses_fastpool(lambda: compiled(x))


@pytest.mark.usefixtures("_small_windows_fuse")
@pytest.mark.parametrize("layout", [torch.contiguous_format, torch.channels_last])
def test_inductor_trains_through_windows_that_tile_the_input(layout, device):
    def pools(inputs):
        first, second, third = inputs
        return F.max_pool2d(first, 2), F.min_pool2d(second, (2, 4)), F.avg_pool2d(third, 2)

    def step(function):
        outputs = function(inputs)
        torch.manual_seed(0)
        return outputs, torch.autograd.grad(outputs, inputs, [*map(torch.rand_like, outputs)])

    inputs = [awkward_images(8, device, layout).requires_grad_() for _ in range(3)]
    compiled = torch.compile(pools, fullgraph=True)
    assert_close(step(compiled), step(pools), equal_nan=True, check_stride=True)
    assert not uses_fastpool(lambda: step(compiled))


@pytest.mark.usefixtures("_threads_restored")
@pytest.mark.parametrize("layout", [torch.contiguous_format, torch.channels_last])
@pytest.mark.parametrize("shape", [(1, 1, 128, 128), (2, 19, 41, 7)])
def test_inductor_takes_global_averages_whatever_the_threads(shape, layout):
    def pools(x):
        return F.adaptive_avg_pool2d(x, 1), F.adaptive_avg_pool2d(x.isfinite().to(x), 1) == 1

    x = torch.rand(shape).contiguous(memory_format=layout)
    results = []
    for threads in (1, 5):
        torch.set_num_threads(threads)
        torch.compiler.reset()
        compiled = torch.compile(pools, fullgraph=True)
        results.append(compiled(x))
    assert_close(*results, rtol=0, atol=0)
    assert_close(results[0], pools(x), rtol=4e-7, atol=0, check_stride=True)
    assert not uses_fastpool(lambda: compiled(x))


@pytest.mark.parametrize("layout", [torch.contiguous_format, torch.channels_last])
def test_inductor_inference_keeps_the_contract(layout, device):
    def pools(x):
        return (
            F.max_pool2d(x, 3, 2, 1),
            F.max_pool2d(x, 2, 1, 1, 9, return_indices=True),  # no real tap
            F.min_pool2d(x, 2, padding="same"),
            F.avg_pool2d(x, 3, 1, 1, count_include_pad=False),
            F.adaptive_avg_pool2d(x, 1),
            F.avg_pool2d(torch.ones_like(x), (7, 7)) == 1,
        )

    x = awkward_images(8, device, layout)
    assert_close(
        torch.compile(pools, fullgraph=True)(x), pools(x), equal_nan=True, check_stride=True
    )


@pytest.mark.parametrize("adopt", ["convert", "enable"])
def test_a_compiled_model_uses_our_kernels(adopt, device):
    layers = torch.nn.Conv2d(3, 8, 3), torch.nn.MaxPool2d(7, 1, 3), torch.nn.AdaptiveAvgPool2d(3)
    model, x = torch.nn.Sequential(*layers).to(device), torch.randn(2, 3, 12, 12, device=device)
    expected = with_gradient(model, x)
    fastpool.convert(model) if adopt == "convert" else fastpool.enable()
    compiled = torch.compile(model, fullgraph=True)
    assert_close(with_gradient(compiled, x), expected, atol=1e-4, rtol=1e-4)
    assert uses_fastpool(lambda: with_gradient(compiled, x))


def test_the_cache_does_not_carry_fastpool_past_disable():
    model, x = torch.nn.Sequential(torch.nn.MaxPool2d(7, 1, 3)), torch.randn(1, 2, 9, 9)
    with fastpool.enabled():
        assert uses_fastpool(lambda: torch.compile(model)(x))
    torch.compiler.reset()
    assert not uses_fastpool(lambda: torch.compile(model)(x))


@pytest.mark.parametrize("adopt", ["convert", "enable"])
def test_our_version_keys_the_cache_and_the_users_tag_stays(adopt):
    tags = []

    def backend(graph, _inputs):
        tags.append(torch.compiler.config.cache_key_tag)
        return graph

    def compile_and_run():
        with torch.compiler.config.patch(cache_key_tag="mine"):
            torch.compile(model, backend=backend)(torch.randn(1, 2, 4, 4))
            tags.append(torch.compiler.config.cache_key_tag)

    model = torch.nn.Sequential(torch.nn.MaxPool2d(2))
    fastpool.convert(model) if adopt == "convert" else fastpool.enable()
    with ThreadPoolExecutor(1) as thread:
        thread.submit(compile_and_run).result()
        assert torch.compiler.config.cache_key_tag == ""
        thread.submit(fastpool.disable).result()
    fastpool.revert(model)
    torch.compiler.reset()
    compile_and_run()
    assert tags == [f"mine[fastpool {fastpool.__version__}]", "mine", "mine", "mine"]


@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
@pytest.mark.parametrize("pool", [torch.nn.MaxPool2d(7, 1, 3), torch.nn.AvgPool2d(7, 1, 3)])
def test_compiled_inference_under_enable_uses_our_kernels(pool, mode):
    with fastpool.enabled(), mode():
        compiled, x = torch.compile(pool, backend="aot_eager"), torch.randn(1, 2, 9, 9)
        compiled(x)
        fastpool.disable()
        assert uses_fastpool(lambda: compiled(x))


def test_aot_inductor_compiles_a_program_that_names_our_ops(tmp_path):
    """In a new process, since the compiler knows those ops from their first use on."""
    result = run_python(f"""
        import warnings; warnings.simplefilter("ignore")
        import torch, fastpool
        pool, x = fastpool.nn.MinPool2d(2, return_indices=True), torch.randn(1, 2, 4, 4)
        program = torch.export.export(pool, (x,)).run_decompositions()
        package = torch._inductor.aoti_compile_and_package(program, package_path="{tmp_path}/a.pt2")
        torch.testing.assert_close(tuple(torch._inductor.aoti_load_package(package)(x)), pool(x))
    """)
    assert result.returncode == 0, result.stderr


def test_a_tensor_exponent_compiles():
    def pool(x):
        return F.lp_pool2d(x, power, 2)

    x, power = torch.rand(2, 3, 4, 4), torch.nn.Parameter(torch.rand(3, 1, 1) + 1)
    compiled = torch.compile(pool, backend="aot_eager", fullgraph=True)
    assert_close(*(torch.autograd.grad(each(x).sum(), power) for each in (compiled, pool)))


@pytest.mark.parametrize("example", FEW_EXAMPLES, ids=str)
def test_compiled_autograd(example):
    counter = CompileCounterWithBackend("aot_eager")
    for grow in (0, 3, 5):
        x = example.input(grow=grow).requires_grad_()
        loss = example.values(x).sin().sum()
        (expected,) = torch.autograd.grad(loss, x, retain_graph=True)
        with torch._dynamo.compiled_autograd._enable(
            torch.compile(backend=counter, fullgraph=True)
        ):
            loss.backward()
        assert_close(x.grad, expected)
    assert counter.frame_count >= 1
