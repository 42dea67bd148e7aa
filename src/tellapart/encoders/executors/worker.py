"""How a photo reaches a worker, what runs there, and how we know that the worker read the same photo."""

import hashlib
import os
import pickle
import stat
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
from distributed import get_worker
from numpy.typing import NDArray
from PIL import Image

from tellapart.data.layouts.listing import File
from tellapart.data.photos.decoding import size_of
from tellapart.encoders.executors.jobs import Readable, Work, attempt
from tellapart.errors import PhotoError
from tellapart.version import VERSION

_unpacking = threading.Lock()
# These lead to a process's own open files, so a worker would find others there.
OWN_FILES = ("/dev/stdin", "/dev/fd/", "/proc/self/fd/")


@dataclass(frozen=True, slots=True)
class Stored:
    """A photo that the worker reads for itself from `holder`, a file or an archive."""

    photo: str | Callable[[], bytes]
    holder: str
    stamp: tuple[int, ...]

    @property
    def is_the_same_file(self) -> bool:
        """False for a copy too, which only its digest can vouch for."""
        return _stamp(self.holder) == self.stamp

    def digest(self) -> bytes:
        try:
            if callable(self.photo):
                return hashlib.sha256(self.photo()).digest()
            with Path(self.photo).open("rb") as file:
                return hashlib.file_digest(file, "sha256").digest()
        except (OSError, PhotoError):
            return b""


Packed: TypeAlias = Stored | bytes | NDArray[Any]


def packed(photo: Readable) -> Packed | None:
    """None for one that cannot travel: a pickled Pillow image, for one, would lose its file."""
    if isinstance(photo, str | os.PathLike):
        path = str(Path(photo).absolute())
        return _stored(path, path)
    if isinstance(photo, bytes | bytearray | memoryview):
        return bytes(photo)
    if not callable(photo):
        return photo if isinstance(photo, np.ndarray) else None
    if isinstance(file := getattr(photo, "__self__", None), File) and (holder := file.holder):
        return _stored(photo, holder)
    try:
        contents = photo()
    except PhotoError:
        return None
    return None if isinstance(getattr(contents, "pixels", None), Image.Image) else contents


def weight(photo: Packed | None) -> int:
    """The bytes of it that travel."""
    if isinstance(photo, np.ndarray):
        return photo.nbytes
    return size_of(photo) if isinstance(photo, bytes) else 0


def _stored(photo: str | Callable[[], bytes], holder: str) -> Stored | None:
    stamp = None if holder.startswith(OWN_FILES) else _stamp(holder)
    return Stored(photo, holder, stamp) if stamp else None


def _stamp(path: str) -> tuple[int, ...] | None:
    """The same on every machine that mounts the file. The device's number is not."""
    try:
        status = Path(path).stat()
    except (OSError, ValueError):
        return None
    is_file = stat.S_ISREG(status.st_mode)
    return (status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns) if is_file else None


@dataclass(frozen=True)
class BatchResult:
    """With each outcome comes the photo's digest, if its file is not evidently the client's own."""

    worker: str
    signature: bytes
    seconds: float
    outcomes: list[tuple[Any, bytes | None]]


def run_batch(version: str, name: str, batch: bytes) -> bytes | str:
    """A pickled BatchResult, or a sentence on why there is none.

    Another release may be the caller, so this function keeps its place, and takes and gives plain values.
    """
    worker = get_worker()
    if version != VERSION:
        return f"The worker {worker.address} has tellapart {VERSION}, and this is {version}."
    try:
        work, signature = _unpacked(worker.plugins[name])
        started = time.perf_counter()
        outcomes = [_outcome(work, photo) for photo in pickle.loads(batch)]
    except Exception as error:
        return f"The worker {worker.address} failed ({type(error).__name__}: {error})."
    return pickle.dumps(BatchResult(worker.address, signature, time.perf_counter() - started, outcomes))


def _unpacked(plugin: Any) -> tuple[Work[Any], bytes]:
    """The first thread to come loads the graph, which then lives as long as the plugin."""
    with _unpacking:
        if plugin.payload:
            work, sign = pickle.loads(plugin.payload)
            plugin.unpacked, plugin.payload = (work, sign()), None
    unpacked: tuple[Work[Any], bytes] = plugin.unpacked
    return unpacked


def _outcome(work: Work[Any], photo: Packed) -> tuple[Any, bytes | None]:
    if not isinstance(photo, Stored):
        return attempt(work, photo), None
    return attempt(work, photo.photo), None if photo.is_the_same_file else photo.digest()
