"""Trains a recipe's network from random weights, and checks that its graph agrees with it."""

import hashlib
import time
from contextlib import suppress
from functools import partial

import msgspec
import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from tellapart.errors import ModelError
from tellapart.networks.augmenting import augmented
from tellapart.networks.checkpoints import Checkpoint
from tellapart.networks.cnn import Cnn
from tellapart.networks.devices import Device, OutOfMemoryError, explaining_memory, memory_allowance
from tellapart.networks.exporting import LARGEST_LOGIT
from tellapart.networks.feeding import Labelled, training_batches, validation_batches
from tellapart.networks.loop import Course, Fitted, fit, seeded
from tellapart.networks.optimisers import optimisers_for
from tellapart.networks.planning import steps_in_epoch
from tellapart.places import checkpoint_files, checkpoint_folder
from tellapart.progress import OnProgress
from tellapart.records.network import Network
from tellapart.version import VERSION

CPU = Device(torch.device("cpu"), bf16=False)
LESS_MEMORY = "Lower --batch-size, --size or --width."
CHECKPOINT_SECONDS = 14 * 24 * 3600
# The weights, their gradients, an optimiser's state and the best epoch's weights.
COPIES_OF_WEIGHTS = 4
WHITENED_PIXELS = 1000 * 32 * 32
# As a share of the largest logit. Rounding to float16 accounts for a tenth of it.
TOLERANCE = 0.005
PREVIEWED_PHOTOS, PREVIEWS_OF_EACH = 3, 5


def checkpoint_for(
    data: bytes, network: Network, seed: int, device: Device, on_progress: OnProgress
) -> Checkpoint:
    """`data` stands for the photos, their classes and their roles. Clears away abandoned checkpoints."""
    settings = msgspec.json.encode([VERSION, str(torch.__version__), str(device), network, seed])
    name = hashlib.sha256(settings + data).hexdigest()[:32]
    folder = checkpoint_folder()
    with suppress(OSError):
        for file in checkpoint_files():
            if time.time() - file.stat().st_mtime > CHECKPOINT_SECONDS:
                file.unlink()
    return Checkpoint(folder / f"tellapart-{name}.safetensors", on_progress)


def train_cnn(
    network: Network,
    classes: int,
    learning: Labelled,
    choosing: Labelled,
    seed: int,
    device: Device,
    checkpoint: Checkpoint,
    on_progress: OnProgress,
) -> tuple[Cnn, Fitted]:
    """The network comes back on the CPU."""
    with explaining_memory(LESS_MEMORY):
        sample, _ = learning.sample(max(16, WHITENED_PIXELS // network.size**2)).batch(CPU)
        with seeded(CPU, seed, 0, 1):
            cnn = device.place(Cnn(network, classes, sample))
        _require_memory(cnn, device, sample[:2], min(network.batch_size, len(learning)))
        steps = steps_in_epoch(network, len(learning))
        course = Course(
            batches=partial(training_batches, learning, network, device, seed),
            validation=partial(validation_batches, choosing, device),
            epochs=network.epochs,
            steps=steps,
            optimisers=optimisers_for(cnn, device, network.epochs * steps),
            schedule=lambda done: 1 - done if network.schedule == "linear" else 1,
            smoothing=network.label_smoothing,
            keep_last=network.keep == "last",
            seed=seed,
        )
        fitted = fit(cnn, device, course, on_progress, checkpoint=checkpoint)
    return CPU.place(cnn), fitted


def _require_memory(cnn: Cnn, device: Device, pictures: Tensor, batch_size: int) -> None:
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
    needed = for_batch + COPIES_OF_WEIGHTS * sum(weight.nbytes for weight in cnn.parameters())
    if needed > (allowed := memory_allowance()):
        raise OutOfMemoryError(
            f"This run needs at least {needed / 1e9:,.1f} GB of memory, "
            f"and there is {allowed / 1e9:,.1f} GB. {LESS_MEMORY}"
        )


@torch.no_grad()
def require_agreement(cnn: Cnn, photos: Labelled, logits: NDArray[np.float16]) -> None:
    """`logits` are what the graph gave for these photos."""
    pictures, _ = photos.batch(CPU)
    views = [pictures, pictures.flip(3)] if cnn.network.average_mirror else [pictures]
    expected = torch.stack([cnn(view) for view in views]).mean(dim=0).clamp(-LARGEST_LOGIT, LARGEST_LOGIT)
    difference = float(np.abs(expected.numpy() - logits).max())
    if not difference <= TOLERANCE * max(1, float(expected.abs().max())):
        raise ModelError(
            f"The model file's logits would be off by {difference:.3g} from the trained network's, so it was "
            "not saved. Upgrade onnxruntime and tellapart, and report it if that does not help."
        )


def previews(photos: Labelled, network: Network, seed: int) -> tuple[tuple[NDArray[np.uint8], ...], ...]:
    """A few photos, each followed by what augmentation makes of it."""
    if not network.augment:
        return ()
    rows = []
    with seeded(CPU, seed):
        for picture in photos.sample(PREVIEWED_PHOTOS).batch(CPU)[0]:
            copies = picture.expand(PREVIEWS_OF_EACH, -1, -1, -1)
            varied = augmented(copies, network.augment, torch.arange(PREVIEWS_OF_EACH) % 2 == 1)
            rows.append(tuple(torch.cat([picture[None], varied]).round().byte().permute(0, 2, 3, 1).numpy()))
    return tuple(rows)
