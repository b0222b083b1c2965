"""Whole networks, with and without fastpool. Ratios are torch's time over ours."""

import argparse
import functools
import os
import statistics
import tempfile
from pathlib import Path

import torch
import torch.distributed as dist
import torchvision

import fastpool
from fastpool._measuring import Speedup, memory_of, take_turns
from timing import Step, default_device, describe_machine, keep_freed_memory
from training import Trainer, without_and_with_fastpool

NETWORKS = {"inception_v3": 299, "googlenet": 224, "vgg16": 224, "resnet18": 224, "resnet50": 224}
WITH_CHAINS = ["vgg16_bn", "vgg16", "resnet18", "resnet50"]


def make(
    name: str, batch: int, device: str, layout: torch.memory_format, autocast: bool = False
) -> Trainer:
    options = {} if name.startswith("resnet") else {"init_weights": False}
    model = torchvision.models.get_model(name, **options).to(device, memory_format=layout)
    size = NETWORKS[name.removesuffix("_bn")]
    images = torch.randn(batch, 3, size, size, device=device)
    labels = torch.randint(1000, (batch,), device=device)
    return Trainer(model, images.contiguous(memory_format=layout), labels, autocast)


def compare(steps: dict[str, Step], rounds: int, device: str) -> str:
    """The median of each step, and its speed-up over the first."""
    take_turns(steps, 1 if device == "cpu" else 3, device)
    theirs, *others = take_turns(steps, rounds, device).values()
    cells = [f"{statistics.median(theirs) * 1e3:9.1f} ms"]
    for ours in others:
        ratio, noise = Speedup.of(theirs, ours)
        cells.append(f"{statistics.median(ours) * 1e3:9.1f} ms {ratio:6.3f}x ± {noise:.3f}")
    return " ".join(cells)


def kept_mebibytes(trainer: Trainer) -> float:
    """The activations that a forward keeps."""
    return memory_of(trainer.loss).kept / 2**20


def saved_mebibytes(trainer: Trainer) -> float:
    """On a GPU, the peak of the whole step."""
    if not trainer.images.is_cuda:
        return kept_mebibytes(trainer)
    torch.cuda.reset_peak_memory_stats()
    trainer.step()
    return torch.cuda.max_memory_allocated() / 2**20


def training(options: argparse.Namespace) -> None:
    on_gpu = options.device == "cuda"
    for name in NETWORKS:
        trainer = make(
            name, 128 if on_gpu else 4, options.device, torch.channels_last, autocast=on_gpu
        )
        measures = without_and_with_fastpool(functools.partial(saved_mebibytes, trainer))
        times = compare(without_and_with_fastpool(trainer.step), options.rounds, options.device)
        memory = " ".join(f"{measure():7.0f} MiB" for measure in measures.values())
        print(f"{name:14}{times} {memory}", flush=True)


def inference(options: argparse.Namespace) -> None:
    for name in NETWORKS:
        for layout in (torch.contiguous_format, torch.channels_last):
            network = make(name, 1, options.device, layout)
            network.model.eval()
            step = torch.inference_mode()(functools.partial(network.model, network.images))
            times = compare(without_and_with_fastpool(step), options.rounds, options.device)
            print(f"{name:14}{layout!s:26}{times}", flush=True)


def as_cuda_graph(step: Step) -> Step:
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph, stream=torch.cuda.current_stream()):
        step()
    return graph.replay


def fusion(options: argparse.Namespace) -> None:
    """Training steps. As a CUDA graph, a step takes no time on the host."""
    on_gpu = options.device == "cuda"
    if on_gpu:
        torch.cuda.set_stream(torch.cuda.Stream())  # the default one cannot be captured
    print(f"{'':18}{'torch':>12}{'enable()':>13}{'fuse':>29}")
    for name in options.networks:
        plain, fused = (
            make(name, 128 if on_gpu else 4, options.device, torch.channels_last, autocast=on_gpu)
            for _ in range(2)
        )
        fused.model.load_state_dict(plain.model.state_dict())
        fastpool.fuse(fused.model)
        steps = without_and_with_fastpool(plain.step) | {"fuse": fused.step}
        print(f"{name:10}{'eager':8}{compare(steps, options.rounds, options.device)}", flush=True)
        measures = without_and_with_fastpool(functools.partial(kept_mebibytes, plain))
        kept = [*(measure() for measure in measures.values()), kept_mebibytes(fused)]
        print(f"{name:10}{'kept':8}{kept[0]:8.1f} MiB{kept[1]:9.1f} MiB{kept[2]:25.1f} MiB")
        if on_gpu:
            steps = {way: as_cuda_graph(step) for way, step in steps.items()}
            print(f"{name:10}{'graph':8}{compare(steps, options.rounds, 'cuda')}", flush=True)


def resnet50_rank(rank: int, world: int, options: argparse.Namespace, store: str) -> None:
    keep_freed_memory()
    if options.device == "cuda":
        torch.cuda.set_device(rank % torch.cuda.device_count())
    if world > 1:
        os.environ["GLOO_SOCKET_IFNAME"] = "lo"
        torch.set_num_threads(max(torch.get_num_threads() // world, 1))
        dist.init_process_group("gloo", f"file://{store}", rank=rank, world_size=world)
    for batch in (16, 8, 4, 2, 1):
        trainer = make("resnet50", batch, options.device, torch.contiguous_format)
        if world > 1:
            trainer.model = torch.nn.parallel.DistributedDataParallel(trainer.model)
        result = compare(without_and_with_fastpool(trainer.step), options.rounds, options.device)
        if rank == 0:
            print(f"world size {world}, batch {batch:2} {result}", flush=True)
    if world > 1:
        dist.destroy_process_group()


def resnet50(options: argparse.Namespace) -> None:
    resnet50_rank(0, 1, options, "")
    with tempfile.TemporaryDirectory() as folder:
        torch.multiprocessing.spawn(resnet50_rank, (2, options, Path(folder, "store")), nprocs=2)


def main() -> None:
    tables = {"training": training, "inference": inference, "fusion": fusion, "resnet50": resnet50}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", choices=tables)
    parser.add_argument("--device", default=default_device())
    parser.add_argument("--rounds", type=int, default=50)
    parser.add_argument("--networks", nargs="+", default=WITH_CHAINS, help="for `fusion`")
    options = parser.parse_args()
    keep_freed_memory()
    torch.backends.cudnn.benchmark = True
    print(describe_machine(options.device))
    tables[options.table](options)


if __name__ == "__main__":
    main()
