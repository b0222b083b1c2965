"""The same bits whatever the run, threads, address or batch, and no growth over time."""

import ctypes
import functools
import gc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch

import fastpool.functional as F
from backends import SHIPPED
from cases import lay_out, make_batch, make_long_line, make_uneven_work
from examples import EXAMPLES, with_gradient

# Large enough for many tiles, and covering each algorithm that sums.
CALLS = [
    ((2, 24, 130, 140), lambda x: F.avg_pool2d(x, 3, 2, 1, count_include_pad=False)),
    ((3, 50, 13, 14), lambda x: F.adaptive_avg_pool2d(x, (5, 4))),
    ((4, 30, 37, 5), lambda x: F.max_pool2d(x, 3, 2, 1)),
    ((2, 40, 50, 60), lambda x: F.lp_pool2d(x.abs(), 3, 3, 2)),
    ((2, 40, 90, 80), lambda x: F.avg_pool2d(x[..., 1:, 2:], 4, 3)),
    ((1, 3, 400, 410), lambda x: F.avg_pool2d(x, 31, 1, 15)),
    ((1, 200, 40, 40), lambda x: F.avg_pool2d(x, 9, 1)),
    ((1, 2, 300_000), lambda x: F.avg_pool1d(x, 50, 3)),
    ((1, 1, 900, 1000), lambda x: F.adaptive_avg_pool2d(x, 1)),
    ((1, 300, 50, 60), lambda x: F.adaptive_avg_pool2d(x, 1)),
    ((1, 96, 56, 56), lambda x: F.adaptive_avg_pool2d(x, 1)),
    ((1, 70, 140, 130), lambda x: F.adaptive_avg_pool2d(x, (3, 1))),
    ((3, 65, 2, 2), lambda x: F.adaptive_avg_pool2d(x, (20, 300))),
    ((1, 3, 500, 400), lambda x: F.adaptive_avg_pool2d(x, (7, 130))),
    ((1, 160, 40, 50), lambda x: F.max_pool2d(x, 3, 1, 1)),
    ((1, 160, 40, 50), lambda x: F.max_pool2d(x, 11, 1, 5)),
    ((1, 8, 20, 40, 50), lambda x: F.lp_pool3d(x, 2, 3, 2)),
    ((1, 40, 60, 60), lambda x: F.max_unpool2d(*F.max_pool2d(x, 3, 1, return_indices=True), 3, 1)),
]


def bits(tensors):
    return [each.detach().cpu().flatten().view(torch.uint8).numpy().tobytes() for each in tensors]


@pytest.mark.usefixtures("_threads_restored")
@pytest.mark.parametrize("backend", SHIPPED, indirect=True)
@pytest.mark.parametrize("layout", ["first", "last"])
@pytest.mark.parametrize(("shape", "pool"), CALLS)
def test_threads_and_alignment_change_no_bit(shape, pool, layout, backend):
    x = torch.randn(shape, device=backend)
    gradient = torch.randn_like(pool(x))
    results = set()
    for threads, prefix in ((1, ""), (2, ""), (7, "unaligned ")):
        torch.set_num_threads(threads)
        placed = lay_out(x, prefix + layout, None).requires_grad_()
        output = pool(placed)
        results.add(tuple(bits([output, *torch.autograd.grad(output, placed, gradient)])))
    assert len(results) == 1


@pytest.mark.usefixtures("_threads_restored")
@pytest.mark.parametrize("backend", SHIPPED, indirect=True)
def test_threads_change_no_bit_of_random_calls(backend, pytestconfig):
    first = pytestconfig.getoption("seed")
    for seed in range(first, first + pytestconfig.getoption("cases") // 20):
        case = make_uneven_work(seed)
        # In float32, since rounding to half precision would hide most changes of order.
        values = torch.rand(case.shape, device=backend)
        input = lay_out(values, case.layout, np.random.default_rng(seed)).requires_grad_()
        results = set()
        for threads in (1, 2, 7):
            torch.set_num_threads(threads)
            torch.manual_seed(seed)
            output = getattr(F, case.name)(input, **case.arguments)
            gradient = torch.rand_like(output)
            results.add(tuple(bits([output, *torch.autograd.grad(output, input, gradient)])))
        assert len(results) == 1, case


def assert_batch_changes_no_bit(pool, input, *others):
    """Compares the first sample, the last and the later half, each pooled alone, with the batch."""
    gradient = torch.randn_like(pool(input, *others))
    # Some sums are of nothing but negative zeros, and may lose that sign.
    gradient[torch.rand_like(gradient) < 0.2] = -0.0

    def run(samples):
        part = input[samples].detach().requires_grad_()
        output = pool(part, *(each[samples] for each in others))
        return output, *torch.autograd.grad(output, part, gradient[samples])

    whole = run(slice(None))
    for samples in (slice(1), slice(-1, None), slice(len(input) // 2, None)):
        same = bits(run(samples)) == bits(each[samples] for each in whole)
        assert same, samples


def test_the_batch_changes_no_bit_of_random_calls(backend, pytestconfig):
    first = pytestconfig.getoption("seed")
    for seed in range(first, first + pytestconfig.getoption("cases") // 10):
        case = make_batch(seed)
        torch.manual_seed(seed)
        values = torch.randn(case.shape, device=backend).to(case.dtype)
        if case.family == "lp_pool":
            values = values.abs()
        elif "avg" in case.family or "sum" in case.family:
            values[torch.rand_like(values) < 0.2] = -0.0

        def pool(x, samples, case=case):
            options = {"_random_samples": samples} if "fractional" in case.family else {}
            return getattr(F, case.name)(x, **case.arguments, **options)

        samples = torch.rand(*case.shape[:2], case.rank).to(values)
        try:
            assert_batch_changes_no_bit(
                pool, lay_out(values, case.layout, np.random.default_rng(seed)), samples
            )
        except AssertionError as error:
            raise AssertionError(case) from error


@pytest.mark.parametrize("backend", SHIPPED, indirect=True)
def test_the_batch_changes_no_bit_of_long_lines(backend, pytestconfig):
    first = pytestconfig.getoption("seed")
    for seed in range(first, first + pytestconfig.getoption("cases") // 50):
        case = make_long_line(seed)
        values = torch.rand(17, *case.shape[1:], device=backend)
        pool = functools.partial(getattr(F, case.name), **case.arguments)
        try:
            assert_batch_changes_no_bit(pool, lay_out(values, ["first", "last"][seed % 2], None))
        except AssertionError as error:
            raise AssertionError(case) from error


# Each is planned in one way for a sample, and could be in another for the batch.
BATCHES = [
    ((64, 16, 13, 13), lambda x: F.adaptive_avg_pool2d(x, 6)),
    ((40, 3, 12, 12), lambda x: F.max_pool2d(x, 5, 3, 2)),
    ((17, 1, 9000), lambda x: F.avg_pool1d(x, 12, 12, 5)),
    ((9, 1, 15_129), lambda x: F.avg_pool1d(x, 14, 3, 7)),
    ((9, 4, 1, 600), lambda x: F.adaptive_avg_pool2d(x, (1, 3))),
    ((9, 1, 300, 7), lambda x: F.avg_pool2d(x, (300, 2), 2)),
    ((9, 1, 20, 20), lambda x: F.avg_pool2d(x, 4, 1)),
    ((40, 64, 1, 49), lambda x: F.adaptive_avg_pool2d(x, 1)),
]


@pytest.mark.parametrize("layout", ["first", "last"])
@pytest.mark.parametrize(("shape", "pool"), BATCHES)
def test_the_batch_changes_no_bit(shape, pool, layout, backend):
    assert_batch_changes_no_bit(pool, lay_out(torch.randn(shape, device=backend), layout, None))


@pytest.mark.parametrize("channels", [3, 40])
def test_a_sample_has_the_same_bits_unbatched_and_under_vmap(channels, backend):
    x = torch.randn(4, 9, channels, 30, 14, device=backend)
    pool = functools.partial(F.adaptive_avg_pool2d, output_size=(20, 6))
    got = [torch.vmap(pool)(x)[3, 8], torch.vmap(pool)(x[3])[8], pool(x[3])[8], pool(x[3, 8])]
    assert len(set(bits(got))) == 1


def test_many_python_threads(device):
    work = [(example, example.input(device=device, grow=9)) for example in EXAMPLES] * 4

    def run(job):
        return bits(with_gradient(job[0].values, job[1]))

    with ThreadPoolExecutor(8) as executor:
        assert list(executor.map(run, work)) == list(map(run, work))


def pool_sample(samples):
    return F.avg_pool2d(torch.stack(samples), 3, 2)


@pytest.mark.parametrize("start", ["fork", "spawn"])
def test_in_dataloader_workers(start):
    samples = list(torch.randn(4, 8, 128, 128))
    expected = pool_sample(samples)  # so that the thread pool is running before the fork
    loader = torch.utils.data.DataLoader(
        samples,
        2,
        num_workers=2,
        collate_fn=pool_sample,
        multiprocessing_context=start,
        timeout=120,
    )
    assert torch.cat(list(loader)).equal(expected)


class MallocInfo(ctypes.Structure):
    _fields_ = [("counts", ctypes.c_size_t * 10)]


def bytes_in_use(device):
    gc.collect()
    mallinfo = ctypes.CDLL(None).mallinfo2
    mallinfo.restype = MallocInfo
    mapped, in_heap = np.array(mallinfo().counts)[[4, 7]].tolist()
    return mapped + in_heap + (torch.cuda.memory_allocated() if device == "cuda" else 0)


def test_memory_is_flat_over_ten_thousand_steps(device):
    work = [(example, example.input(device=device)) for example in EXAMPLES]

    def run(steps):
        for step in range(steps):
            example, x = work[step % len(work)]
            with_gradient(example.values, x)
        return bytes_in_use(device)

    before = run(500)
    assert run(10_000) - before < 100_000  # the smallest leak would be 32 bytes a step
