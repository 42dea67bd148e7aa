"""Decodes each photo once, for training and for the audit, without any network's weights."""

import hashlib
import io
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import IO, TypeVar

import numpy as np
from numpy.typing import NDArray

from tellapart.backbones.examining import Examined
from tellapart.backbones.framing import framed_photo
from tellapart.backbones.looking import HASH_BYTES
from tellapart.datasets.dataset import Photo
from tellapart.errors import OutputError, PhotoError
from tellapart.model.graph import Graph
from tellapart.model.runtime import Runtime
from tellapart.networks.statistics import picture_statistics
from tellapart.parallel import in_parallel
from tellapart.photos.appearance import APPEARANCE, appearance
from tellapart.photos.decoding import decode
from tellapart.photos.facts import inspect
from tellapart.photos.ranges import fit_range
from tellapart.places import cache_folder
from tellapart.progress import OnProgress, counted
from tellapart.records.framing import Framing
from tellapart.records.preparation import Crop, Preparation
from tellapart.records.skipped import Skipped

R = TypeVar("R")

MOST_BYTES_IN_MEMORY = 1_000_000_000
# Opening a tiny photo is nearly all Python, so a second thread would only fight the first for the GIL.
TINY_PIXELS = 100 * 100


def read_photos(
    photos: Sequence[Photo], size: int, crop: Crop, on_progress: OnProgress
) -> tuple[Examined, NDArray[np.uint8]]:
    """The pixels are (photos, size, size, 3), exactly as a model's graph will stretch them."""
    skipped: list[Skipped] = []

    def each(
        step: str, work: Callable[[Photo], R], items: Sequence[Photo], threads: bool
    ) -> Iterator[tuple[Photo, R]]:
        def attempt(photo: Photo) -> tuple[Photo, R] | Skipped:
            try:
                return photo, work(photo)
            except PhotoError as error:
                return Skipped(photo.path, str(error))

        for outcome in counted(
            (in_parallel if threads else map)(attempt, items), step, len(items), on_progress
        ):
            if isinstance(outcome, Skipped):
                skipped.append(outcome)
            else:
                yield outcome

    facts = dict(each("Checking files", lambda photo: inspect(photo.read(), crop), photos, threads=False))
    value_range = fit_range([known for photo, known in facts.items() if photo.split == "train"])
    preparation, stretcher = Preparation(size, crop, value_range), _stretcher(size)

    def look(photo: Photo) -> tuple[NDArray[np.uint8], NDArray[np.void], bytes]:
        pixels = decode(photo.read(), preparation)
        digest = hashlib.sha256(repr(pixels.shape).encode() + pixels.tobytes()).digest()[:HASH_BYTES]
        return stretcher(pixels), appearance(pixels), digest

    kept: list[Photo] = []
    hashes, looks = [], np.empty(len(facts), APPEARANCE)
    threads = sum(known.width * known.height for known in facts.values()) > TINY_PIXELS * len(facts)
    with _store(len(facts) * size * size * 3) as store:
        for photo, (stretched, looks[len(kept)], digest) in each("Reading photos", look, [*facts], threads):
            store.write(stretched.tobytes())
            kept.append(photo)
            hashes.append(digest)
        pixels = _stored(store).reshape(-1, size, size, 3)
    looks, known = looks[: len(kept)], tuple(facts[photo] for photo in kept)
    features = picture_statistics(looks)
    return Examined(tuple(kept), known, tuple(hashes), features, looks, preparation, tuple(skipped)), pixels


def _stretcher(size: int) -> Callable[[NDArray[np.uint8]], NDArray[np.uint8]]:
    graph = Graph()
    graph.output("views", framed_photo(graph, Crop(), Framing(size, size)), np.uint8, [1, size, size, 3])
    runtime = Runtime(graph.serialised())
    return lambda pixels: pixels if pixels.shape[:2] == (size, size) else runtime.look_at(pixels, "views")[0]


@contextmanager
def _store(length: int) -> Iterator[IO[bytes]]:
    """A large set goes to a nameless file in the cache's folder, since the one for scratch may be in memory."""
    if length <= MOST_BYTES_IN_MEMORY:
        yield io.BytesIO()
        return
    try:
        cache_folder().mkdir(mode=0o700, parents=True, exist_ok=True)
        with tempfile.TemporaryFile(dir=cache_folder()) as file:
            yield file
    except OSError as error:
        raise OutputError(
            f"Cannot keep {length / 1e9:.1f} GB of pixels in {cache_folder()} while training: {error.strerror}. "
            "Make room, set TELLAPART_CACHE to another folder, or lower --size."
        ) from error


def _stored(store: IO[bytes]) -> NDArray[np.uint8]:
    if isinstance(store, io.BytesIO):
        return np.frombuffer(store.getbuffer(), np.uint8)
    store.flush()
    return np.memmap(store, np.uint8, "r") if store.tell() else np.empty(0, np.uint8)
