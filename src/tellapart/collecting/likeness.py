"""Recognises a photo that was resized or saved again: a fingerprint proposes, and the pixels decide."""

from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
from numpy.typing import NDArray

from tellapart.errors import PhotoError
from tellapart.grouping.alignment import outlines
from tellapart.grouping.matching import confirmed
from tellapart.photos.appearance import SKETCH, appearance
from tellapart.photos.decoding import decode
from tellapart.photos.formats import HEAD_BYTES, photo_format
from tellapart.records.preparation import Preparation

# Manifests store the signs of these 64 cosine coefficients, so they must never change.
WAVES = np.cos(np.pi * np.outer(np.arange(1, 9), np.arange(SKETCH) + 0.5) / SKETCH).astype(np.float32)
NEAR_BITS, MOST_CANDIDATES = 10, 4
LOSSLESS = ("PNG", "TIFF", "BMP", "GIF")


@dataclass(frozen=True, slots=True)
class Look:
    appearance: NDArray[np.void]
    is_lossy: bool

    @classmethod
    def of(cls, data: bytes) -> Self:
        """Decodes the whole photo, so a damaged one raises PhotoError."""
        return cls(appearance(decode(data, Preparation())), photo_format(data[:HEAD_BYTES]) not in LOSSLESS)

    @property
    def fingerprint(self) -> int:
        coefficients = WAVES @ self.appearance["sketch"].astype(np.float32) @ WAVES.T
        return int.from_bytes(np.packbits(coefficients > 0.5).tobytes())

    def is_copy_of(self, other: "Look") -> bool:
        looks = np.stack([self.appearance, other.appearance])
        lossy = np.array([self.is_lossy, other.is_lossy])
        return len(confirmed(np.array([[0, 1]]), looks, outlines(looks["sketch"]), lossy)) > 0


class Lookalikes:
    """The photos on disk, by fingerprint."""

    def __init__(self) -> None:
        self._fingerprints = np.zeros(1024, np.uint64)
        self._photos: list[tuple[Path, str]] = []

    def add(self, fingerprint: int, path: Path, sha256: str) -> None:
        if len(self._photos) == len(self._fingerprints):
            self._fingerprints = np.tile(self._fingerprints, 2)
        self._fingerprints[len(self._photos)] = fingerprint
        self._photos.append((path, sha256))

    def original_of(self, look: Look) -> str | None:
        """The hash of the photo that this is a copy of."""
        if not look.fingerprint:  # A flat picture has nothing to be recognised by.
            return None
        distances = np.bitwise_count(self._fingerprints[: len(self._photos)] ^ np.uint64(look.fingerprint))
        near = np.flatnonzero(distances <= NEAR_BITS)
        for row in near[np.argsort(distances[near], kind="stable")][:MOST_CANDIDATES]:
            path, sha256 = self._photos[row]
            try:
                if look.is_copy_of(Look.of(path.read_bytes())):
                    return sha256
            except (OSError, PhotoError):
                continue
        return None
