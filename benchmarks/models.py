"""Whole networks, plain and under `fastpool.enable()`. Ratios are torch's time over ours."""

import argparse
import functools
import os
import statistics
import tempfile
from pathlib import Path

import torch
import torch.distributed as dist
import torchvision

from timing import Step, default_device, describe_machine, keep_freed_memory, take_turns
from training import Trainer, without_and_with_fastpool

NETWORKS = {"inception_v3": 299, "googlenet": 224, "vgg16": 224, "resnet18": 224, "resnet50": 224}


def make(
    name: str, batch: int, device: str, layout: torch.memory_format, autocast: bool = False
) -> Trainer:
    options = {} if name.startswith("resnet") else {"init_weights": False}
    model = torchvision.models.get_model(name, **options).to(device, memory_format=layout)
    images = torch.randn(batch, 3, NETWORKS[name], NETWORKS[name], device=device)
    labels = torch.randint(1000, (batch,), device=device)
    return Trainer(model, images.contiguous(memory_format=layout), labels, autocast)


def compare(step: Step, rounds: int, device: str) -> str:
    """The medians, and the median of each round's ratio with its standard error."""
    steps = without_and_with_fastpool(step)
    take_turns(steps, 1 if device == "cpu" else 3, device)
    theirs, ours = take_turns(steps, rounds, device).values()
    ratios = [a / b for a, b in zip(theirs, ours, strict=True)]
    noise = 1.25 * statistics.stdev(ratios) / rounds**0.5
    times = " ".join(f"{statistics.median(each) * 1e3:9.1f} ms" for each in (theirs, ours))
    return f"{times} {statistics.median(ratios):6.3f}x ± {noise:.3f}"


def saved_mebibytes(trainer: Trainer) -> float:
    """The activations that a forward keeps. On a GPU, the peak of the whole step."""
    if trainer.images.is_cuda:
        torch.cuda.reset_peak_memory_stats()
        trainer.step()
        return torch.cuda.max_memory_allocated() / 2**20
    # Saved-tensor hooks would change what is saved, so this counts what stays allocated.
    with torch.profiler.profile(profile_memory=True) as profile:
        outputs = trainer.model(trainer.images)
    del outputs
    events = profile.profiler.kineto_results.events()
    return sum(each.nbytes() for each in events if each.name() == "[memory]") / 2**20


def training(options: argparse.Namespace) -> None:
    on_gpu = options.device == "cuda"
    for name in NETWORKS:
        trainer = make(
            name, 128 if on_gpu else 4, options.device, torch.channels_last, autocast=on_gpu
        )
        measures = without_and_with_fastpool(functools.partial(saved_mebibytes, trainer))
        times = compare(trainer.step, options.rounds, options.device)
        memory = " ".join(f"{measure():7.0f} MiB" for measure in measures.values())
        print(f"{name:14}{times} {memory}", flush=True)


def inference(options: argparse.Namespace) -> None:
    for name in NETWORKS:
        for layout in (torch.contiguous_format, torch.channels_last):
            network = make(name, 1, options.device, layout)
            network.model.eval()
            step = torch.inference_mode()(functools.partial(network.model, network.images))
            print(
                f"{name:14}{layout!s:26}{compare(step, options.rounds, options.device)}", flush=True
            )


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
        result = compare(trainer.step, options.rounds, options.device)
        if rank == 0:
            print(f"world size {world}, batch {batch:2} {result}", flush=True)
    if world > 1:
        dist.destroy_process_group()


def resnet50(options: argparse.Namespace) -> None:
    resnet50_rank(0, 1, options, "")
    with tempfile.TemporaryDirectory() as folder:
        torch.multiprocessing.spawn(resnet50_rank, (2, options, Path(folder, "store")), nprocs=2)


def main() -> None:
    tables = {"training": training, "inference": inference, "resnet50": resnet50}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", choices=tables)
    parser.add_argument("--device", default=default_device())
    parser.add_argument("--rounds", type=int, default=50)
    options = parser.parse_args()
    keep_freed_memory()
    torch.backends.cudnn.benchmark = True
    print(describe_machine(options.device))
    tables[options.table](options)


if __name__ == "__main__":
    main()
