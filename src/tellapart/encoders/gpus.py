"""Whether photos go through a network on a GPU, and how they get there. Only then is PyTorch imported."""

import platform
import re
import shutil
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol, TypeVar

import numpy as np
from numpy.typing import NDArray

from tellapart.arrays import Pixels
from tellapart.encoders.runtime import (
    FLOAT_TOLERANCE,
    INT8_TOLERANCE,
    DisagreementError,
    Runtime,
    require_agreement,
)
from tellapart.errors import OptionError
from tellapart.extras import TORCH
from tellapart.parallel import in_parallel
from tellapart.wording import quoted

if TYPE_CHECKING:
    from tellapart.encoders.encoder import Encoder

T = TypeVar("T")
Encoded = dict[str, NDArray[Any]]
"""One photo's outputs, as `Runtime.encode` gives them."""

CHECKED_PHOTOS = 16
# Where a GPU leaves them only the decoding, more threads just wait for Python's lock.
DECODING_THREADS = 8
# Less than 1,000 photos with the default backbone is done about as soon as a GPU has started.
WORTH_A_GPU = 1000 * 8e9


class AcceleratorError(Exception):
    """The device cannot do the work, so the graph should. The message is a clause that says why."""


class Accelerator(Protocol):
    """A GPU works on batches, where the graph works on single photos. It likes `batch` at once."""

    name: str
    batch: int

    @property
    def frame(self) -> Callable[[Pixels], list[Pixels]]:
        """Resizes one decoded photo. It is called on the decoding threads."""

    def encode(self, framed: Sequence[list[Pixels]]) -> list[Encoded]: ...


def checked_accelerator(
    runtime: Runtime, device: str, sample: Iterable[Pixels], encoders: Sequence["Encoder"] = ()
) -> Accelerator:
    """Once it has agreed with the graph on the first of `sample`. `encoders` are the graph's, if known."""
    from tellapart.encoders.torch.accelerator import TorchAccelerator

    exported: Any = next((each for each in encoders if each.is_exported), None)
    accelerator = (
        TorchAccelerator.of_twin(exported.twin(), exported.framing, device)
        if exported
        else TorchAccelerator.of_graph(runtime, device)
    )
    tolerance = FLOAT_TOLERANCE if exported else INT8_TOLERANCE
    if photos := list(islice(sample, CHECKED_PHOTOS)):
        both = accelerator.encode([*map(accelerator.frame, photos)]), [*in_parallel(runtime.encode, photos)]
        for name in runtime.encoded:
            found, expected = (np.stack([row[name] for row in rows]) for rows in both)
            try:
                require_agreement(
                    found, expected, tolerance, f"its {name} are {{}} of their length away from the graph's"
                )
            except DisagreementError as error:
                raise AcceleratorError(str(error)) from error
    return accelerator


def in_batches(
    accelerator: Accelerator, items: Iterator[T], framed: Callable[[T], list[Pixels] | None]
) -> Iterator[tuple[T, Encoded | None]]:
    """In order. The GPU is fed on a thread of its own, so that the next batch is decoded meanwhile."""

    def encode(batch: list[T]) -> list[tuple[T, Encoded | None]]:
        views = [*map(framed, batch)]
        rows = iter(accelerator.encode([*filter(None, views)]) if any(views) else ())
        return [(item, next(rows) if own else None) for item, own in zip(batch, views, strict=True)]

    for batch in in_parallel(encode, iter(lambda: list(islice(items, accelerator.batch)), []), most=1):
        yield from batch


def device_name(wish: str) -> str:
    if not re.fullmatch("cpu|mps|cuda(:[0-9]{1,4})?", name := str(wish).strip().lower()):
        raise OptionError(f"--device must be cpu, cuda, cuda:N or mps, not {quoted(str(wish))}.")
    return name


def check_device(device: str | None) -> None:
    """Refuses one that is unknown or absent, before any time is spent."""
    gpu_for(device, work=0)


def gpu_for(device: str | None, work: float) -> str | None:
    """None for the CPU. `work` is in the operations of an encoder's cost."""
    if device is None:
        if work < WORTH_A_GPU or not _may_have_gpu() or not TORCH.is_installed:
            return None
    elif device_name(device) == "cpu":
        return None
    TORCH.require(f"--device {device}")
    from tellapart.encoders.torch.devices import choose_device

    chosen = choose_device(device)
    return str(chosen.where) if chosen.is_gpu else None


def _may_have_gpu() -> bool:
    is_apple_silicon = (platform.system(), platform.machine()) == ("Darwin", "arm64")
    return is_apple_silicon or Path("/dev/nvidiactl").exists() or bool(shutil.which("nvidia-smi"))
