"""Decodes each photo once, for its features, its appearance and its hash, unless the cache has them."""

import hashlib
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from typing import NoReturn

import msgspec
import numpy as np
import PIL
from numpy.typing import NDArray

from tellapart.backbones.batching import Accelerator
from tellapart.backbones.cache import Cache
from tellapart.datasets.dataset import Photo
from tellapart.errors import PhotoError
from tellapart.model.runtime import Runtime
from tellapart.model.tensors import FEATURES
from tellapart.parallel import in_parallel
from tellapart.photos.appearance import APPEARANCE, appearance
from tellapart.photos.decoding import decode
from tellapart.photos.facts import PhotoFacts
from tellapart.records.preparation import Preparation
from tellapart.records.skipped import Skipped
from tellapart.version import VERSION

HASH_BYTES = 8
# Decoding a camera's photo takes as long as the network does, so some are kept for the report.
LARGE_FILE_BYTES, MOST_KEPT, LARGEST_KEPT_BYTES = 500_000, 48, 4_000_000
DECODER = f"tellapart {VERSION}, Pillow {PIL.__version__}".encode()


@dataclass(frozen=True, slots=True)
class Checked:
    photo: Photo
    digest: bytes
    facts: PhotoFacts


Looked = tuple[Checked, bytes] | Skipped
"""The bytes are one `Looker.row`."""


@dataclass(frozen=True, slots=True)
class _Waiting:
    """For the accelerator. `rest` is the row without its features."""

    item: Checked
    framed: NDArray[np.uint8]
    rest: bytes


class Looker:
    def __init__(
        self, cache: Cache, runtime: Runtime, preparation: Preparation, accelerator: Accelerator | None
    ) -> None:
        self._cache, self._runtime, self._preparation = cache, runtime, preparation
        self._accelerator = accelerator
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

    def look_at(self, items: Sequence[Checked]) -> Iterator[Looked]:
        """In order."""
        if self._accelerator:
            return self._in_batches(items, self._accelerator)
        return in_parallel(self._look, items)

    def _look(self, item: Checked) -> Looked:
        def compute() -> bytes:
            pixels, rest = self._decode(item)
            return self._runtime.look_at(pixels, FEATURES)[0].tobytes() + rest

        try:
            return item, self._cache.remember(self._settings, item.digest, compute=compute)
        except PhotoError as error:
            return Skipped(item.photo.path, str(error))

    def _in_batches(self, items: Sequence[Checked], accelerator: Accelerator) -> Iterator[Looked]:
        # Its features are not the graph's to the bit, so they have entries of their own.
        settings = self._settings + accelerator.name.encode()

        def prepare(item: Checked) -> Looked | _Waiting:
            if item.photo.split != "train":  # it may give the score, which is the graph's own
                return self._look(item)
            with suppress(LookupError):
                return item, self._cache.remember(settings, item.digest, compute=_unknown)
            try:
                pixels, rest = self._decode(item)
            except PhotoError as error:
                return Skipped(item.photo.path, str(error))
            return _Waiting(item, accelerator.frame(pixels), rest)

        def finish(waiting: _Waiting, features: NDArray[np.float16]) -> Looked:
            row = features.tobytes() + waiting.rest
            return waiting.item, self._cache.remember(settings, waiting.item.digest, compute=lambda: row)

        prepared = in_parallel(prepare, items)
        while batch := list(islice(prepared, accelerator.batch)):
            framed = [each.framed for each in batch if isinstance(each, _Waiting)]
            features = iter(accelerator.features(framed) if framed else ())
            yield from [
                finish(each, next(features)) if isinstance(each, _Waiting) else each for each in batch
            ]

    def _decode(self, item: Checked) -> tuple[NDArray[np.uint8], bytes]:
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
        return pixels, appearance(pixels).tobytes() + pixel_hash(pixels)


def pixel_hash(pixels: NDArray[np.uint8]) -> bytes:
    return hashlib.sha256(repr(pixels.shape).encode() + pixels.tobytes()).digest()[:HASH_BYTES]


def _unknown() -> NoReturn:
    raise LookupError
