"""Finds photos of one class that were shot in one go: the same shelf, tray or field, moments apart.

Photos of a class resemble each other in what the class has in common, and those of a burst also in what few
other photos show. Whitening the features shrinks the first and leaves the second, so that one threshold
serves for cheese as well as for steel.
"""

import math
from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from tellapart.grouping.linking import Groups, rows_by_value

# The mean whitened cosine between two bursts' photos above which they are one. docs/trust.md has the trial.
ALIKE = 0.23
SECONDS_APART = 5
# A burst that took its whole class would leave nothing to learn the class from when it is held out.
LARGEST_SHARE = 0.75
# Photos are compared in blocks of about this many, which keeps the cost linear.
BLOCK = 1000


def find_bursts(
    features: NDArray[np.float16], labels: NDArray[np.intp], taken: NDArray[np.float64]
) -> Groups:
    """`taken` holds capture times in seconds, and NaN where there is none."""
    bursts = np.arange(len(labels))
    for block in _blocks(labels, taken):
        likeness = _whitened_cosines(features[block])
        for members in rows_by_value(labels[block]):
            rows = block[members]
            within = likeness[np.ix_(members, members)]
            bursts[rows] = rows[_cluster(within, _moments(taken[rows]))]
    return bursts


def _blocks(labels: NDArray[np.intp], taken: NDArray[np.float64]) -> Iterator[NDArray[np.intp]]:
    """Whole classes where they fit. A larger class is cut in order of time, or else of file name."""
    pieces = [
        piece
        for rows in rows_by_value(labels)
        for piece in np.array_split(
            rows[np.argsort(taken[rows], kind="stable")], math.ceil(len(rows) / BLOCK)
        )
    ]
    sizes = np.array([len(piece) for piece in pieces])
    middles = (np.cumsum(sizes) - sizes / 2) / len(labels)
    for together in rows_by_value((middles * math.ceil(len(labels) / BLOCK)).astype(np.intp)):
        yield np.concatenate([pieces[index] for index in together])


def _whitened_cosines(features: NDArray[np.float16]) -> NDArray[np.float32]:
    flat = features.reshape(len(features), -1).astype(np.float32)
    flat -= flat.mean(axis=0)
    flat /= flat.std(axis=0) + 1e-6
    flat /= np.linalg.norm(flat, axis=1, keepdims=True) + 1e-6
    # Inner products after whitening by (covariance + I), worked out among the photos: K (K + I)^-1.
    identity = np.eye(len(flat), dtype=np.float32)
    products = identity - np.linalg.inv(flat @ flat.T + identity)
    lengths = np.sqrt(np.maximum(products.diagonal(), 1e-6))
    cosines: NDArray[np.float32] = products / np.outer(lengths, lengths)
    return cosines


def _moments(taken: NDArray[np.float64]) -> list[tuple[int, int]]:
    """Pairs of photos that were taken one right after the other, the closest first."""
    order = np.argsort(taken)
    gaps = np.diff(taken[order])
    if not (gaps > 0).any():  # a clock that stands still says nothing
        return []
    return [(order[at], order[at + 1]) for at in np.argsort(gaps, kind="stable") if gaps[at] <= SECONDS_APART]


def _cluster(likeness: NDArray[np.float32], moments: list[tuple[int, int]]) -> Groups:
    """Average-linkage clustering, which unlike single linkage does not chain through a uniform class."""
    count = len(likeness)
    cluster, sizes = np.arange(count), np.ones(count, np.float32)
    np.fill_diagonal(likeness, -np.inf)

    def merge(kept: int, gone: int) -> None:
        size = sizes[kept] + sizes[gone]
        if size > LARGEST_SHARE * count:
            likeness[kept, gone] = likeness[gone, kept] = -np.inf
            return
        mean = (sizes[kept] * likeness[kept] + sizes[gone] * likeness[gone]) / size
        likeness[kept] = likeness[:, kept] = mean
        likeness[gone] = likeness[:, gone] = -np.inf
        cluster[cluster == gone], sizes[kept] = kept, size

    for earlier, later in moments:
        merge(cluster[earlier], cluster[later])
    while likeness.flat[best := int(likeness.argmax())] >= ALIKE:
        merge(*divmod(best, count))
    return cluster
