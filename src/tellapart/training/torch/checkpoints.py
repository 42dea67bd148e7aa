"""The best weights so far, and the checkpoints by which training goes on after a kill."""

import hashlib
import math
import time
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

import msgspec
import torch
from safetensors import SafetensorError
from safetensors.torch import load, save
from torch import Tensor, nn
from torch.optim import Optimizer

from tellapart.encoders.torch.devices import Device
from tellapart.places import checkpoint_files, checkpoint_folder
from tellapart.progress import Note, OnProgress
from tellapart.records.card import Epoch
from tellapart.records.network import Network
from tellapart.scratch_files import Scratch, sweep
from tellapart.training.torch.distributed import World
from tellapart.version import VERSION

# An epoch goes unsaved if saving would otherwise take more than this share of the time.
SHARE_OF_TIME = 0.03
KEPT_SECONDS = 14 * 24 * 3600
CHECKSUM_BYTES = hashlib.sha256().digest_size


@dataclass
class TrainState:
    """`weights` are those after the epoch `kept`, counted from 1."""

    history: list[Epoch] = field(default_factory=list)
    kept: int = 0
    weights: dict[str, Tensor] = field(default_factory=dict)

    def record(self, epoch: Epoch, network: nn.Module, keep_last: bool) -> None:
        if keep_last or not self.kept or _merit(epoch) > _merit(self.history[self.kept - 1]):
            self.weights = {name: _copied(tensor) for name, tensor in network.state_dict().items()}
            self.kept = len(self.history) + 1
        self.history.append(epoch)


class Checkpoint:
    """A checksum and then safetensors, so nothing in it is run. If it fails, training goes on without it.

    Only rank 0 reads and writes it.
    """

    def __init__(self, file: Path, on_progress: OnProgress, world: World) -> None:
        self._file, self._on_progress = file, on_progress
        self._world, self._due = world, 0.0 if world.rank.leads else math.inf

    def save(self, network: nn.Module, optimisers: Sequence[Optimizer], state: TrainState) -> None:
        if (started := time.monotonic()) < self._due:
            return
        record = bytearray(msgspec.json.encode([state.history, state.kept]))
        tensors = {"run/record": torch.frombuffer(record, dtype=torch.uint8)}
        tensors |= {f"now/{name}": tensor for name, tensor in network.state_dict().items()}
        tensors |= {f"kept/{name}": tensor for name, tensor in state.weights.items()}
        for name, optimiser, weight in _weights(optimisers):
            moments = optimiser.state.get(weight, {})
            tensors |= {f"{name}/{key}": value for key, value in moments.items() if value is not None}
        try:
            self._file.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            contents = save({name: each.cpu().contiguous() for name, each in tensors.items()})
            with Scratch(self._file.parent) as scratch:
                scratch.file.writelines([hashlib.sha256(contents).digest(), contents])
                scratch.publish(self._file)
            self._due = started + (time.monotonic() - started) / SHARE_OF_TIME
        except (OSError, SafetensorError) as error:
            self._due = math.inf
            self._on_progress(Note(f"Going on without checkpoints in {self._file.parent} ({error})."))

    def restore(self, network: nn.Module, optimisers: Sequence[Optimizer]) -> TrainState:
        parts: defaultdict[str, dict[str, Tensor]] = defaultdict(dict)
        for key, tensor in self._world.broadcast(self._tensors() if self._world.rank.leads else None).items():
            part, _, name = key.partition("/")
            parts[part][name] = tensor
        try:
            record = parts["run"]["record"].numpy().tobytes()
            history, kept = msgspec.json.decode(record, type=tuple[list[Epoch], int])
        except (KeyError, msgspec.DecodeError):
            return TrainState()
        network.load_state_dict(parts["now"])
        for name, optimiser, weight in _weights(optimisers):
            # Fused optimisers walk through memory, so their state must be laid out as its weight is.
            optimiser.state[weight] = {
                key: torch.empty_like(weight).copy_(value) if value.ndim else value.to(weight.device)
                for key, value in parts[name].items()
            }
        self._on_progress(Note(f"Resuming an unfinished run after epoch {len(history)}."))
        return TrainState(history, kept, parts["kept"])

    def _tensors(self) -> dict[str, Tensor]:
        with suppress(OSError), self._file.open("rb") as file:
            checksum, contents = file.read(CHECKSUM_BYTES), file.read()
            if checksum == hashlib.sha256(contents).digest():
                return load(contents)
        return {}


def checkpoint_file(data: bytes, network: Network, seed: int, device: Device) -> Path:
    """The name follows from all that decides the run. Also clears away abandoned checkpoints.

    `data` stands for the photos, their classes and the split.
    """
    settings = msgspec.json.encode([VERSION, str(torch.__version__), str(device), network, seed])
    name = hashlib.sha256(settings + data).hexdigest()[:32]
    sweep(checkpoint_folder())
    with suppress(OSError):
        for file in checkpoint_files():
            if time.time() - file.stat().st_mtime > KEPT_SECONDS:
                file.unlink()
    return checkpoint_folder() / f"tellapart-{name}.checkpoint"


def discard_checkpoint(file: Path) -> None:
    with suppress(OSError):
        file.unlink()


def _merit(epoch: Epoch) -> tuple[float, float]:
    return epoch.validation_accuracy, -epoch.validation_loss


def _copied(tensor: Tensor) -> Tensor:
    return tensor.detach().to("cpu", copy=True)


def _weights(optimisers: Sequence[Optimizer]) -> list[tuple[str, Optimizer, Tensor]]:
    owned = [
        (each, weight) for each in optimisers for group in each.param_groups for weight in group["params"]
    ]
    return [(str(number), optimiser, weight) for number, (optimiser, weight) in enumerate(owned)]
