"""Reads the photos of a Dataset, and keeps what training and the audit need of it."""

import hashlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace
from functools import partial
from typing import TypeVar

import msgspec
import numpy as np
import PIL
from numpy.typing import NDArray

from tellapart.backbones.cache import Cache
from tellapart.datasets.dataset import Photo
from tellapart.errors import PhotoError
from tellapart.model.runtime import Runtime
from tellapart.model.tensors import FEATURES
from tellapart.parallel import in_parallel
from tellapart.photos.appearance import APPEARANCE, appearance
from tellapart.photos.decoding import decode
from tellapart.photos.facts import PhotoFacts, inspect
from tellapart.photos.ranges import fit_range
from tellapart.progress import OnProgress, counted
from tellapart.records.preparation import Preparation
from tellapart.records.skipped import Skipped
from tellapart.version import VERSION

T = TypeVar("T")
R = TypeVar("R")

HASH_BYTES = 8
# Decoding a camera's photo takes as long as the network does, so some are kept for the report.
LARGE_FILE_BYTES, MOST_KEPT, LARGEST_KEPT_BYTES = 500_000, 48, 4_000_000
DECODER = f"tellapart {VERSION}, Pillow {PIL.__version__}".encode()


@dataclass(frozen=True)
class Examined:
    """The photos that could be read, with one row for each in every other field.

    `hashes` are of the decoded pixels. `features` has the shape (photos, taps, 2, width).
    `decoded` still holds the pixels of a few large photos, by path.
    """

    photos: tuple[Photo, ...]
    facts: tuple[PhotoFacts, ...]
    hashes: tuple[bytes, ...]
    features: NDArray[np.float16]
    appearance: NDArray[np.void]
    preparation: Preparation
    skipped: tuple[Skipped, ...]
    decoded: Mapping[str, NDArray[np.uint8]] = field(default_factory=dict)

    def features_of(self, rows: NDArray[np.intp]) -> NDArray[np.float16]:
        """Without a copy when `rows`, which ascend, have no gaps."""
        gapless = len(rows) and rows[-1] - rows[0] == len(rows) - 1
        return self.features[rows[0] : rows[-1] + 1] if gapless else self.features[rows]


@dataclass(frozen=True, slots=True)
class _Checked:
    photo: Photo
    digest: bytes
    facts: PhotoFacts


def examine(
    photos: Sequence[Photo],
    runtime: Runtime,
    preparation: Preparation,
    on_progress: OnProgress,
    *,
    fit_value_range: bool,
) -> Examined:
    """With `fit_value_range`, the result's preparation has the range that suits the training photos."""
    skipped: list[Skipped] = []

    def each(step: str, work: Callable[[T], R | Skipped], items: Sequence[T]) -> Iterator[R]:
        for outcome in counted(in_parallel(work, items), step, len(items), on_progress):
            if isinstance(outcome, Skipped):
                skipped.append(outcome)
            else:
                yield outcome

    with closing(Cache(on_progress)) as cache:
        checked: list[_Checked] = list(each("Checking files", partial(_check, cache, preparation), photos))
        if fit_value_range:
            fitted = fit_range([item.facts for item in checked if item.photo.split == "train"])
            preparation = replace(preparation, value_range=fitted)

        looker = _Looker(cache, runtime, preparation)
        rows = np.empty(len(checked), looker.row)
        kept: list[_Checked] = []
        for item, row in each("Looking at photos", looker.look, checked):
            rows[len(kept)] = np.frombuffer(row, looker.row)[0]
            kept.append(item)

    rows = rows[: len(kept)]
    return Examined(
        photos=tuple(item.photo for item in kept),
        facts=tuple(item.facts for item in kept),
        hashes=tuple(map(bytes, rows["hash"])),
        features=rows["features"],
        appearance=rows["appearance"],
        preparation=preparation,
        skipped=tuple(skipped),
        decoded=looker.decoded,
    )


def _check(cache: Cache, preparation: Preparation, photo: Photo) -> _Checked | Skipped:
    try:
        data = photo.read()
        digest = hashlib.sha256(data).digest()
        facts = cache.remember(
            DECODER,
            digest,
            repr(preparation.crop).encode(),
            compute=lambda: msgspec.msgpack.encode(inspect(data, preparation.crop)),
        )
    except PhotoError as error:
        return Skipped(photo.path, str(error))
    return _Checked(photo, digest, msgspec.msgpack.decode(facts, type=PhotoFacts))


class _Looker:
    def __init__(self, cache: Cache, runtime: Runtime, preparation: Preparation) -> None:
        self._cache, self._runtime, self._preparation = cache, runtime, preparation
        self.decoded: dict[str, NDArray[np.uint8]] = {}
        features = runtime.fingerprint
        self.row = np.dtype(
            [
                ("features", features.dtype, features.shape),
                ("appearance", APPEARANCE),
                ("hash", f"V{HASH_BYTES}"),
            ]
        )
        settings = msgspec.json.encode([DECODER, features.tobytes(), repr(self.row), preparation])
        self._settings = hashlib.sha256(settings).digest()

    def look(self, item: _Checked) -> tuple[_Checked, bytes] | Skipped:
        try:
            return item, self._cache.remember(
                self._settings, item.digest, compute=lambda: self._compute(item)
            )
        except PhotoError as error:
            return Skipped(item.photo.path, str(error))

    def _compute(self, item: _Checked) -> bytes:
        data = item.photo.read()
        if hashlib.sha256(data).digest() != item.digest:
            raise PhotoError("The file changed while it was being read.")
        pixels = decode(data, self._preparation)
        if (
            len(data) > LARGE_FILE_BYTES
            and len(self.decoded) < MOST_KEPT
            and pixels.nbytes < LARGEST_KEPT_BYTES
        ):
            self.decoded[item.photo.path] = pixels
        (features,) = self._runtime.look_at(pixels, FEATURES)
        pixel_hash = hashlib.sha256(repr(pixels.shape).encode() + pixels.tobytes()).digest()[:HASH_BYTES]
        return b"".join([features.tobytes(), appearance(pixels).tobytes(), pixel_hash])
