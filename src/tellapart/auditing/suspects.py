"""Labels that a model which never saw the photo disagrees with."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tellapart.datasets.dataset import Photo
from tellapart.records.finding import Finding


@dataclass(frozen=True)
class Opinions:
    """Calibrated out-of-fold `probabilities`, rows x classes, for the examined photos at `rows`."""

    rows: NDArray[np.intp]
    classes: tuple[str, ...]
    probabilities: NDArray[np.floating[Any]]


def suspect_findings(photos: Sequence[Photo], opinions: Opinions) -> Iterator[Finding]:
    """The most suspect first."""
    for row, probabilities in zip(opinions.rows, opinions.probabilities, strict=True):
        photo, likelier = photos[row], opinions.classes[probabilities.argmax()]
        if likelier != photo.label and probabilities.max() > 0.8:
            message = f'This photo is labelled "{photo.label}" but looks more like "{likelier}".'
            yield Finding(
                "suspect-label", (photo.path,), message, photo.label, likelier, float(probabilities.max())
            )
