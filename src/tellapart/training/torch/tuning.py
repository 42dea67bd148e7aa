"""Fine-tunes the last blocks of a DINOv2 on the tokens that enter them."""

import math
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import chain, count, islice
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from tellapart.arrays import Features, Floats, Targets
from tellapart.encoders.dinov2 import Weights
from tellapart.encoders.torch.devices import Device, explaining_memory, reusing_memory
from tellapart.encoders.torch.dinov2 import Block, layer_norm
from tellapart.encoders.tuned import Tokens
from tellapart.errors import TellapartError
from tellapart.tasks.task import Linear

BATCH = 16
HEAD_RATE, WEIGHT_DECAY, WARM_UP = 3e-4, 0.05, 0.1
SMOOTHING = 0.1
# What each task's outputs are trained by.
OBJECTIVES: dict[str, Callable[[Tensor, Tensor], Tensor]] = {
    "label": partial(functional.cross_entropy, label_smoothing=SMOOTHING),
    "number": functional.smooth_l1_loss,
}
ADVICE = "Try a smaller --size or --backbone."


class Top(nn.Module):
    """From the tokens that enter the last `blocks` blocks to the class token."""

    def __init__(self, weights: Weights, blocks: int) -> None:
        super().__init__()
        indices = range(weights.depth - blocks, weights.depth)
        self.blocks = nn.ModuleDict({str(index): Block(weights, index) for index in indices})
        self.norm = layer_norm(weights, "norm")

    def forward(self, tokens: Tensor, device: Device) -> Tensor:
        *earlier, last = self.blocks.values()
        assert isinstance(last, Block)
        with device.autocast():
            for block in earlier:
                tokens = block(tokens)
        # Too little is left to compute for rounding the weights to bf16 to pay.
        summary: Tensor = self.norm(last.class_token(tokens))
        return summary


@dataclass(frozen=True)
class Tuner:
    weights: Weights
    blocks: int
    rate: float
    device: Device
    task: str
    outputs: int

    @reusing_memory()
    def tune(
        self,
        tokens: Sequence[Tokens],
        targets: Targets,
        class_tokens: Features,
        steps: int,
        seconds: float,
        seed: int,
        on_step: Callable[[], None],
    ) -> tuple[dict[str, Floats], Linear]:
        """The tuned tensors, and the head on their class token. `class_tokens` are the frozen ones.

        If `seconds` would end before the steps do, the schedule follows the clock.
        """
        started, where, objective = time.monotonic(), self.device.where, OBJECTIVES[self.task]
        with explaining_memory(ADVICE):
            top = Top(self.weights, self.blocks).to(where)
            layer = _Head(class_tokens, targets, self.outputs).to(where)
            optimiser, learned = self._optimiser(top, layer), [*top.parameters(), *layer.parameters()]
            rates = [group["lr"] for group in optimiser.param_groups]
            rng, parts = np.random.default_rng(seed), math.ceil(len(tokens) / BATCH)
            batches = chain.from_iterable(
                np.array_split(rng.permutation(len(tokens)), parts) for _ in count()
            )
            for step, rows in enumerate(islice(batches, steps)):
                done = max((step + 0.5) / steps, (time.monotonic() - started) / max(seconds, 1e-9))
                if done >= 1:
                    break
                for group, rate in zip(optimiser.param_groups, rates, strict=True):
                    group["lr"] = rate * _schedule(done)
                batch = torch.from_numpy(np.stack([tokens[row] for row in rows])).to(where).float()
                torch.autograd.backward(objective(layer(top(batch, self.device)), layer.targets[rows]))
                nn.utils.clip_grad_norm_(learned, 1)
                optimiser.step()
                optimiser.zero_grad()
                on_step()
        if not all(each.isfinite().all() for each in learned):
            raise TellapartError("Its weights became NaN or infinite.")
        return {name: each.cpu().numpy() for name, each in top.state_dict().items()}, layer.linear()

    @reusing_memory()
    def step_seconds(self, length: int) -> float:
        """Timed on noise with that many tokens a photo. The first pass only warms up."""
        with explaining_memory(ADVICE):
            top, times = Top(self.weights, self.blocks).to(self.device.where), []
            optimiser = self._optimiser(top, nn.Linear(1, 1, device=self.device.where))
            noise = torch.randn(BATCH, length, len(top.norm.weight), generator=torch.Generator()).half()
            for _ in range(3):
                started = time.monotonic()
                top(noise.to(self.device.where).float(), self.device)[:, 0].sum().backward()
                norm = nn.utils.clip_grad_norm_(top.parameters(), 1)
                optimiser.step()
                optimiser.zero_grad()
                norm.item()  # reading a value waits for a GPU
                times.append(time.monotonic() - started)
        return sum(times[1:]) / 2

    def _optimiser(self, top: Top, head: nn.Module) -> torch.optim.Optimizer:
        groups: list[dict[str, Any]] = [
            {"params": [*head.parameters()], "lr": HEAD_RATE},
            {"params": [each for each in top.parameters() if each.ndim == 1]},
            {"params": [each for each in top.parameters() if each.ndim > 1], "weight_decay": WEIGHT_DECAY},
        ]
        return torch.optim.AdamW(groups, self.rate, weight_decay=0.0, fused=True)


class _Head(nn.Module):
    """It starts from zero. A random head's first gradients would wreck the features, and a fitted one has
    the training photos right already, which leaves the blocks nothing to learn.

    Its inputs are standardised, as targets that are numbers must be, so that one rate suits all data.
    """

    def __init__(self, inputs: Features, targets: Targets, outputs: int) -> None:
        super().__init__()
        given, wanted = torch.tensor(inputs).float(), torch.tensor(targets)
        self.targets = nn.Buffer(wanted.float() if wanted.is_floating_point() else wanted.long())
        self.mean, self.spread = nn.Buffer(given.mean(0)), nn.Buffer(given.std(0, correction=0) + 1e-3)
        self.weight = nn.Parameter(torch.zeros(given.shape[1], outputs))
        self.bias = nn.Parameter(torch.zeros(outputs))

    def forward(self, inputs: Tensor) -> Tensor:
        return (inputs - self.mean) / self.spread @ self.weight + self.bias

    @torch.no_grad()
    def linear(self) -> Linear:
        weight = self.weight / self.spread[:, None]
        return Linear(weight.cpu().numpy(), (self.bias - self.mean @ weight).cpu().numpy())


def _schedule(done: float) -> float:
    return min(done / WARM_UP, 1) * (1 + math.cos(math.pi * max(0, done - WARM_UP) / (1 - WARM_UP))) / 2
