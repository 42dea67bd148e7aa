"""The training loop of a network from scratch."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy
from torch.optim import Optimizer

from tellapart.encoders.torch.devices import Device, reusing_memory, seeded
from tellapart.errors import TellapartError
from tellapart.progress import Note, OnProgress, Progress
from tellapart.records.card import Epoch
from tellapart.training.torch.checkpoints import Checkpoint, TrainState
from tellapart.training.torch.distributed import ALONE, World
from tellapart.wording import percent

Batch = tuple[Tensor, Tensor]
"""What the network takes, and the class numbers. On any device."""

# Looking at the loss makes a GPU finish its queue, so it is not done at every step.
STEPS_BETWEEN_CHECKS = 16


class DivergedError(TellapartError):
    """The loss is no longer a number. All ranks raise it at the same step."""


@dataclass(frozen=True, kw_only=True)
class Schedule:
    """`batches` gives the `steps` batches of an epoch, counted from 0. PyTorch's random numbers are seeded
    from `seed` and the epoch just before, so if it keeps no state of its own, a resumed run is the same.

    `schedule` maps the share of training that is done to a factor on every learning rate.
    """

    batches: Callable[[int], Iterable[Batch]]
    validation: Callable[[], Iterable[Batch]]
    epochs: int
    steps: int
    optimisers: Sequence[Optimizer]
    schedule: Callable[[float], float] = lambda done: 1.0
    smoothing: float = 0.0
    keep_last: bool = False
    seed: int = 0


@dataclass(frozen=True)
class Fitted:
    """`kept` is the epoch, counted from 1, whose weights the network now has."""

    history: tuple[Epoch, ...]
    kept: int
    interrupted: bool


@reusing_memory()
def fit(
    network: nn.Module,
    device: Device,
    plan: Schedule,
    on_progress: OnProgress,
    *,
    checkpoint: Checkpoint | None = None,
    world: World = ALONE,
) -> Fitted:
    """Train a network that gives logits and is on the device already. It is left in evaluation mode.

    Ctrl-C ends the epoch early, and a second one, or one before the first step, is raised.
    With several ranks, `plan` gives this rank's share of each batch.
    """
    interrupted, metrics = False, _Metrics(world)
    train_epoch = _epoch_trainer(network, device, plan, world)
    state = checkpoint.restore(network, plan.optimisers) if checkpoint else TrainState()

    def end_epoch() -> None:
        epoch = Epoch(*metrics.means(), *validate(network, device, plan.validation(), world))
        _require_number(epoch.loss + epoch.validation_loss, len(state.history) + 1)
        state.record(epoch, network, plan.keep_last)
        metrics.clear()
        on_progress(Note(_in_words(epoch, len(state.history), plan.epochs)))

    try:
        for epoch in range(len(state.history), plan.epochs):
            with seeded(device, plan.seed + world.rank.number, epoch):
                train_epoch(epoch, metrics, on_progress)
            end_epoch()
            if checkpoint:
                checkpoint.save(network, plan.optimisers, state)
    except KeyboardInterrupt:
        interrupted = True
        if any(world.summed_over_ranks(metrics.photos)):
            on_progress(Note("Stopping, to save the best model so far. Ctrl-C again gives it up."))
            end_epoch()
        if not state.history:
            raise
    network.load_state_dict(state.weights)
    network.eval()
    return Fitted(tuple(state.history), state.kept, interrupted)


def _epoch_trainer(
    network: nn.Module, device: Device, plan: Schedule, world: World
) -> Callable[[int, "_Metrics", OnProgress], None]:
    network = world.parallelised(network, device)
    rates = [(group, group["lr"]) for each in plan.optimisers for group in each.param_groups]

    def train_epoch(epoch: int, metrics: _Metrics, on_progress: OnProgress) -> None:
        network.train()
        steps = plan.epochs * plan.steps
        for step, (inputs, labels) in enumerate(plan.batches(epoch), start=epoch * plan.steps):
            on_progress(Progress("Training", step, steps))
            weight = world.begin_step(len(labels))
            factor = plan.schedule((step + 0.5) / steps)
            for group, rate in rates:
                group["lr"] = rate * factor

            labels = device.put(labels)
            with device.autocast():
                logits = network(device.put(inputs)).float()
            torch.autograd.backward(weight * cross_entropy(logits, labels, label_smoothing=plan.smoothing))
            for optimiser in plan.optimisers:
                optimiser.step()
                optimiser.zero_grad()

            metrics.add(logits.detach(), labels)
            if step % STEPS_BETWEEN_CHECKS == 0:
                _require_number(metrics.means()[0], epoch + 1)

    return train_epoch


def validate(
    network: nn.Module, device: Device, batches: Iterable[Batch], world: World = ALONE
) -> tuple[float, float]:
    """The mean loss and the accuracy."""
    network.eval()
    metrics = _Metrics(world)
    with torch.no_grad(), device.autocast():
        for inputs, labels in batches:
            metrics.add(network(device.put(inputs)).float(), device.put(labels))
    return metrics.means()


class _Metrics:
    def __init__(self, world: World) -> None:
        self._world = world
        self.clear()

    def clear(self) -> None:
        self.photos, self._loss, self._right = 0, torch.tensor(0.0), torch.tensor(0)

    def add(self, logits: Tensor, labels: Tensor) -> None:
        self._loss = self._loss + cross_entropy(logits, labels, reduction="sum")
        self._right = self._right + (logits.argmax(dim=1) == labels).sum()
        self.photos += len(labels)

    def means(self) -> tuple[float, float]:
        """Over all ranks, so that they all decide alike."""
        loss, right, photos = self._world.summed_over_ranks(float(self._loss), int(self._right), self.photos)
        return loss / photos, right / photos


def _require_number(loss: float, epoch: int) -> None:
    if not math.isfinite(loss):
        raise DivergedError(
            f"Training broke down in epoch {epoch}: the loss became NaN or infinite. "
            "The learning rate is most likely too high. Try an --lr a tenth as large."
        )


def _loss(loss: float) -> str:
    return f"{loss:.3f}" if loss < 1000 else f"{loss:.1e}"


def _in_words(epoch: Epoch, number: int, epochs: int) -> str:
    return (
        f"Epoch {number:{len(str(epochs))}} of {epochs}: loss {_loss(epoch.loss)}, "
        f"accuracy {percent(epoch.accuracy, 1)}; validation loss {_loss(epoch.validation_loss)}, "
        f"accuracy {percent(epoch.validation_accuracy, 1)}"
    )
