"""Trains a recipe's network from random weights."""

from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import torch
from torch import Tensor

from tellapart.encoders.executors.ranks import Rank
from tellapart.encoders.torch.devices import (
    CPU,
    Device,
    OutOfMemoryError,
    choose_device,
    explaining_memory,
    seeded,
)
from tellapart.machine import memory_allowance
from tellapart.progress import Note, OnProgress, Progress, quiet
from tellapart.records.network import Network
from tellapart.training.torch.batches import Pictures, training_batches, validation_batches
from tellapart.training.torch.checkpoints import Checkpoint
from tellapart.training.torch.cnn import Cnn, optimisers_for
from tellapart.training.torch.distributed import World
from tellapart.training.torch.loop import DivergedError, Fitted, Schedule, fit
from tellapart.training.torch.recipes import steps_in_epoch

LESS_MEMORY = "Lower --batch-size, --size or --width."
# The weights, their gradients, an optimiser's state and the best epoch's weights.
COPIES_OF_WEIGHTS = 4
WHITENED_PIXELS = 1000 * 32 * 32
RAISED_BY_ALL = DivergedError, KeyboardInterrupt


@dataclass(frozen=True)
class CnnRun:
    """All that a rank needs to take part. `cnn` is untrained, and `device` is rank 0's."""

    cnn: Cnn
    training: Pictures
    validation: Pictures
    seed: int
    device: Device
    checkpoint: Path


def untrained_cnn(
    network: Network, classes: int, training: Pictures, seed: int, device: Device, rank: Rank
) -> Cnn:
    with explaining_memory(LESS_MEMORY):
        sample, _ = training.sample(max(16, WHITENED_PIXELS // network.size**2)).batch(CPU)
        with seeded(CPU, seed, 0, 1):
            cnn = Cnn(network, classes, sample)
        _require_memory(cnn, device, sample[:2], min(network.batch_size, len(training)), rank)
    return cnn


def train_cnn(run: CnnRun, world: World, on_progress: OnProgress) -> Fitted:
    """Trains `run.cnn`, with the other ranks if there are any, and leaves it on the CPU."""
    theirs = replace(run, training=run.training.without_pixels(), validation=run.validation.without_pixels())
    with world.holding_ctrl_c():
        world.broadcast(partial(_follow, theirs))
        return _train(run, world, on_progress if world.rank.is_alone else partial(_relay, world, on_progress))


def _follow(run: CnnRun, world: World) -> None:
    """In rank 0's precision, or the weights would drift apart."""
    device = replace(choose_device(run.device.where.type, world.rank), bf16=run.device.bf16)
    with suppress(*RAISED_BY_ALL):
        _train(replace(run, device=device), world, quiet)


def _relay(world: World, on_progress: OnProgress, event: Progress | Note) -> None:
    try:
        on_progress(event)
    except KeyboardInterrupt:
        world.must_stop = True


def _train(run: CnnRun, world: World, on_progress: OnProgress) -> Fitted:
    network, device = run.cnn.network, run.device
    steps = steps_in_epoch(network, len(run.training))
    with world.training(RAISED_BY_ALL), explaining_memory(LESS_MEMORY):
        cnn = device.place(run.cnn)
        plan = Schedule(
            batches=partial(training_batches, run.training, network, device, run.seed, world=world),
            validation=partial(validation_batches, run.validation, device, world),
            epochs=network.epochs,
            steps=steps,
            optimisers=optimisers_for(cnn, device, network.epochs * steps),
            schedule=lambda done: 1 - done if network.schedule == "linear" else 1,
            smoothing=network.label_smoothing,
            keep_last=network.keep == "last",
            seed=run.seed,
        )
        checkpoint = Checkpoint(run.checkpoint, on_progress, world)
        fitted = fit(cnn, device, plan, on_progress, checkpoint=checkpoint, world=world)
    CPU.place(cnn)
    return fitted


def _require_memory(cnn: Cnn, device: Device, pictures: Tensor, batch_size: int, rank: Rank) -> None:
    """Linux kills a process that outgrows its memory, without a word, so the least need is found first."""
    if device.is_gpu:
        return
    kept: dict[int, int] = {}

    def note(tensor: Tensor) -> Tensor:
        if tensor.ndim == 4 and len(tensor) == len(pictures):
            kept[tensor.data_ptr()] = tensor.nbytes
        return tensor.detach()

    with torch.autograd.graph.saved_tensors_hooks(note, lambda tensor: tensor), device.autocast():
        cnn.eval()(device.put(pictures))
    # The gradient of the largest map lies beside all that was kept for the way back.
    for_batch = (sum(kept.values()) + max(kept.values())) // len(pictures) * batch_size
    for_weights = COPIES_OF_WEIGHTS * sum(weight.nbytes for weight in cnn.parameters())
    needed = rank.local_count * (for_batch // rank.count + for_weights)
    if needed > (allowed := memory_allowance()):
        raise OutOfMemoryError(
            f"This run needs at least {needed / 1e9:,.1f} GB of memory, "
            f"and there is {allowed / 1e9:,.1f} GB. {LESS_MEMORY}"
        )
