"""Two ranks over gloo, on this machine."""

import contextlib
import os

import torch
import torch.distributed as dist
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard
from torch.distributed.tensor import DTensor, Partial, Shard, distribute_tensor
from torch.distributed.tensor.debug import CommDebugMode
from torch.testing import assert_close

import fastpool
import fastpool.functional as F
from examples import uses_fastpool, with_gradient


def network():
    torch.manual_seed(0)
    nn = torch.nn
    pools = nn.MaxPool2d(3, 2, 1), nn.AvgPool2d(2), nn.AdaptiveAvgPool2d(1)
    return nn.Sequential(nn.Conv2d(3, 8, 3), *pools, nn.Flatten(), nn.Linear(8, 2))


def train(model, batches):
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    for batch in batches:
        optimizer.zero_grad()
        model(batch).square().mean().backward()
        optimizer.step()
    return list(model.parameters())


def check_ddp(rank):
    expected_model, model = network(), fastpool.convert(network())
    batches = torch.randn(3, 4, 3, 16, 16)
    parallel = torch.nn.parallel.DistributedDataParallel(model)
    assert_close(train(parallel, batches.chunk(2, 1)[rank]), train(expected_model, batches))


def check_fsdp2(rank):
    expected_model, model = network(), fastpool.convert(network())
    batches = torch.randn(3, 4, 3, 16, 16)
    fully_shard(model, mesh=init_device_mesh("cpu", (2,)))
    trained = [each.full_tensor() for each in train(model, batches.chunk(2, 1)[rank])]
    assert_close(trained, train(expected_model, batches))


def check_partial_sums(rank):
    torch.manual_seed(0)
    parts = torch.randn(2, 4, 6, 8, 8)
    partial = DTensor.from_local(parts[rank], init_device_mesh("cpu", (2,)), [Partial()])
    with fastpool.enabled():
        for module in (torch.nn.functional, F, torch.ops.fastpool):
            for name in ("avg_pool2d", "adaptive_avg_pool2d"):
                got = getattr(module, name)(partial, [2, 2])
                assert got.placements == (Partial(),)
                assert_close(got.full_tensor(), getattr(F, name)(parts.sum(0), 2))
            largest = module.max_pool2d(partial, [2, 2])
            assert_close(largest.full_tensor(), F.max_pool2d(parts.sum(0), 2))


def check_dtensor(_rank):
    mesh = init_device_mesh("cpu", (2,))
    torch.manual_seed(0)
    x = torch.rand(4, 6, 9, 8) + 0.5
    pools = [
        lambda F, x: F.max_pool2d(x, 3, 2, 1),
        lambda F, x: F.avg_pool2d(x, 2),
        lambda F, x: F.adaptive_avg_pool2d(x, 3),
        lambda F, x: F.adaptive_max_pool2d(x, 1),
        lambda F, x: F.max_unpool2d(*F.max_pool2d(x, 2, return_indices=True), 2),
        lambda F, x: F.lp_pool2d(x, 2, 2),
    ]
    for pool in pools:
        expected = with_gradient(lambda x, pool=pool: pool(torch.nn.functional, x).square(), x)
        weights = torch.arange(expected[0].numel()).view_as(expected[0]).float().cos()
        for placement in (Shard(0), Shard(1)):
            for module in (F,) if pool is pools[-1] else (F, torch.nn.functional):
                sharded = distribute_tensor(x, mesh, [placement]).requires_grad_()
                gradient = distribute_tensor(weights, mesh, [placement])
                context = contextlib.nullcontext() if module is F else fastpool.enabled()
                with context:
                    with CommDebugMode() as communication:
                        y = pool(module, sharded).square()
                        y.backward(gradient)
                    assert uses_fastpool(lambda: pool(module, sharded))  # noqa: B023
                assert communication.get_total_counts() == 0
                assert y.placements == sharded.grad.placements == (placement,)
                assert_close((y.full_tensor(), sharded.grad.full_tensor()), expected)
    # A shard of the height has to be gathered first.
    by_rows = F.max_pool2d(distribute_tensor(x, mesh, [Shard(2)]), 3, 2, 1)
    assert_close(by_rows.full_tensor(), F.max_pool2d(x, 3, 2, 1))


def run_rank(rank, store):
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    torch.set_num_threads(1)
    dist.init_process_group("gloo", f"file://{store}", rank=rank, world_size=2)
    check_ddp(rank)
    check_fsdp2(rank)
    check_dtensor(rank)
    check_partial_sums(rank)
    dist.barrier()
    dist.destroy_process_group()
    store.with_name(f"passed-{rank}").touch()
    # The device mesh keeps gloo's threads alive, and one may abort an interpreter that is closing.
    os._exit(0)


def test_ddp_matches_one_process_and_dtensor_needs_no_communication(tmp_path):
    torch.multiprocessing.spawn(run_rank, (tmp_path / "store",), nprocs=2)
    assert len(list(tmp_path.glob("passed-*"))) == 2
