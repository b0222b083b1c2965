"""One training step, as the model benchmarks take it."""

import torch
from torch import Tensor

import fastpool
from timing import Step


class Trainer:
    def __init__(
        self, model: torch.nn.Module, images: Tensor, labels: Tensor, autocast: bool = False
    ) -> None:
        self.model, self.images, self.labels, self.autocast = model, images, labels, autocast
        self.optimizer = torch.optim.SGD(model.parameters(), lr=0.01, momentum=0.9)
        self.losses: list[Tensor] = []

    def loss(self) -> Tensor:
        with torch.autocast(self.images.device.type, torch.bfloat16, self.autocast):
            outputs = self.model(self.images)
            # The Inception networks have auxiliary classifiers.
            heads = outputs if isinstance(outputs, tuple) else [outputs]
            return torch.stack(
                [torch.nn.functional.cross_entropy(head, self.labels) for head in heads]
            ).sum()

    def step(self) -> None:
        self.optimizer.zero_grad()
        loss = self.loss()
        loss.backward()
        self.optimizer.step()
        self.losses.append(loss.detach())


def without_and_with_fastpool(step: Step) -> dict[str, Step]:
    return {"torch": step, "fastpool": fastpool.enabled()(step)}
