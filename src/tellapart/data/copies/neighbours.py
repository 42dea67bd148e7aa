"""Proposes pairs of photos that may be copies: the nearest few of each, by two signatures.

Rings round the middle single out a copy that was turned about it, even of a fine texture. A copy that was
also shifted is left to the spectrum, which a shift hardly changes, and to the network's features.
"""

from collections.abc import Callable, Iterable, Iterator
from functools import cache

import numpy as np
from numpy.typing import NDArray

from tellapart.arrays import Floats, Rows
from tellapart.data.copies.alignment import OUTLINE, centres, radii, sampling
from tellapart.data.rows import in_batches, rows_by_value, unit_rows
from tellapart.parallel import in_parallel

WIDTH, HARMONICS = 96, 10
SAMPLE = 2000
ROWS_AT_ONCE = 256
# Up to this many photos, each is compared with all. Beyond, with about as many, in the nearest cells.
REACH = 10_000
ASKING_AT_ONCE, COMPARED_AT_ONCE = 2048, 512
USUAL_SIZE, LARGEST = 256, 1024
# The cells' centres are settled by this many rounds of k-means, on one vector in so many.
ROUNDS, ONE_IN = 4, 4


def signatures(outlines: Floats, features: NDArray[np.float16], rows: Rows) -> list[Floats]:
    """Two short vectors for each photo in `rows`. Copies have a high inner product in at least one."""

    def late_layers(some: Rows) -> Floats:
        return features[some, features.shape[1] // 2 :].astype(np.float32)

    sample = late_layers(_sample(rows))
    projection = np.random.default_rng(0).standard_normal((sample.shape[1], WIDTH), np.float32)
    projection /= sample.std(axis=0)[:, None] + 1e-3
    content = _whitened(lambda some: late_layers(some) @ projection, rows)
    spectra = _whitened(lambda some: _spectra(outlines[some].astype(np.float32)), rows)
    rings = _whitened(lambda some: _rings(outlines[some].astype(np.float32)), rows)
    return [rings, np.hstack([content, 0.8 * spectra])]


def _rings(outlines: Floats) -> Floats:
    rings = outlines.reshape(len(outlines), -1) @ _ring_weights()
    return _unturned(rings.reshape(len(outlines), 5, -1), reach=3)


@cache
def _ring_weights() -> Floats:
    """Five bands, each blended from narrow rings so that a zoom moves little from one to the next."""
    distances = np.linspace(0.04, 0.42, 12)
    narrow = sampling(distances[:, None, None] * _directions(2 * np.pi, 32), OUTLINE, 0.6)
    bands = np.exp(-0.5 * ((np.linspace(0, 4, 12) - np.arange(5)[:, None]) / 0.6) ** 2) * np.sqrt(distances)
    weights: Floats = (bands.round(4) @ narrow.reshape(OUTLINE**2, 12, -1)).astype(np.float32)
    return weights.reshape(OUTLINE**2, -1)


def _spectra(outlines: Floats) -> Floats:
    parts = outlines.reshape(len(outlines), -1) @ _waves()
    return _unturned(np.abs(parts.view(np.complex64)).reshape(len(outlines), 8, -1), reach=2)


@cache
def _waves() -> Floats:
    """A cosine and a sine for each of 8 frequencies in many directions, which fade towards the rim."""
    down, across = (np.geomspace(1.8, 8, 8)[:, None] * _directions(np.pi, 24)[:, None]).reshape(2, -1)
    along = centres(OUTLINE)[:, None]
    waves = np.exp(2j * np.pi * along * down)[:, None] * np.exp(2j * np.pi * along * across)
    faded = waves * np.clip((0.5 - radii(OUTLINE)) / 0.25, 0, 1)[..., None]
    parts: Floats = faded.reshape(OUTLINE**2, -1).astype(np.complex64).view(np.float32)
    return parts


def _directions(span: float, count: int) -> Floats:
    angles = np.arange(count) * span / count
    return np.array([np.sin(angles), np.cos(angles)])


def _unturned(rings: Floats, reach: int) -> Floats:
    """Unit vectors that no turn or mirror changes, from (photos, rings, directions).

    A turn shifts the phase of a harmonic by the same amount in every ring, and a mirror negates it.
    So the real part of one ring's harmonic times the conjugate of another's stays as it is.
    """
    harmonics, count = np.fft.rfft(rings)[..., :HARMONICS], rings.shape[1]
    products = [(harmonics[:, gap:] * harmonics[:, : count - gap].conj()).real for gap in range(reach)]
    vectors = np.hstack(products).reshape(len(rings), -1)
    return unit_rows(np.sign(vectors) * np.sqrt(np.abs(vectors)))


def _whitened(measure: Callable[[Rows], Floats], rows: Rows) -> Floats:
    """Unit vectors in which what most photos share counts for less, and what marks one out for more."""
    vectors = np.concatenate([measure(block) for block in in_batches(rows, ROWS_AT_ONCE)])
    vectors -= vectors.mean(axis=0)
    sample = vectors[_sample(np.arange(len(rows)))]
    variances, axes = np.linalg.eigh(sample.T @ sample)
    weights = (np.abs(variances) + 0.1 * variances.mean() + 1e-6) ** -0.3
    return unit_rows(vectors @ (axes * weights)[:, -WIDTH:])


def _sample(rows: Rows) -> Rows:
    return rows[:: -(-len(rows) // SAMPLE)]


def nearest_pairs(vectors: Floats, asking: Rows, among: Rows, count: int) -> Rows:
    """Each of `asking` paired with its `count` nearest others of `among`, which ascend: (pairs, 2)."""
    cells = Cells(vectors, among, REACH) if min(len(asking), len(among)) > REACH else None

    def pairs_of(block: Rows) -> Rows:
        everywhere = ((np.arange(len(block)), piece) for piece in in_batches(among, COMPARED_AT_ONCE))
        return _nearest(vectors, block, cells.visits(block) if cells else everywhere, count)

    found = in_parallel(pairs_of, in_batches(cells.in_order(asking) if cells else asking, ASKING_AT_ONCE))
    return np.concatenate([np.empty((0, 2), np.intp), *found])


def _nearest(vectors: Floats, block: Rows, visits: Iterable[tuple[Rows, Rows]], count: int) -> Rows:
    """Each visit compares some of `block`, by position, with some ascending rows."""
    best = np.full((len(block), count), -np.inf, np.float32)
    nearest = np.zeros(best.shape, np.intp)
    for visitors, members in visits:
        likeness = vectors[block[visitors]] @ vectors[members].T
        place = np.minimum(np.searchsorted(members, block[visitors]), len(members) - 1)
        at_home = np.flatnonzero(members[place] == block[visitors])
        likeness[at_home, place[at_home]] = -np.inf
        while len(visitors):
            closest, weakest = likeness.argmax(axis=1), best[visitors].argmin(axis=1)
            each = np.arange(len(visitors))
            score, likeness[each, closest] = likeness[each, closest], -np.inf
            better = score > best[visitors, weakest]
            visitors, weakest, likeness = visitors[better], weakest[better], likeness[better]
            best[visitors, weakest], nearest[visitors, weakest] = score[better], members[closest[better]]
    return np.column_stack([block.repeat(count), nearest.ravel()])[best.ravel() > -np.inf]


class Cells:
    """A visit takes in about `reach` of the vectors at `rows`, however many there are."""

    def __init__(self, vectors: Floats, rows: Rows, reach: int) -> None:
        self._vectors, self._visited = vectors, max(1, reach // USUAL_SIZE)
        shuffled = np.random.default_rng(0).permutation(rows)
        self._centres = self._means(in_batches(shuffled[::USUAL_SIZE], 1))
        for _ in range(ROUNDS):
            self._centres = self._means(self._sorted(shuffled[::ONE_IN]))
        # Thousands of near copies share one cell, and any few of them will do as each other's neighbours.
        self._members = [piece for cell in self._sorted(rows) for piece in in_batches(cell, LARGEST)]
        self._centres = self._means(self._members)

    def in_order(self, rows: Rows) -> Rows:
        """Like ones together, as they visit the same cells."""
        members = np.concatenate(self._members)
        return members[np.isin(members, rows)]

    def visits(self, rows: Rows) -> Iterator[tuple[Rows, Rows]]:
        """For each cell, the positions in `rows` of those who visit it, and its members."""
        count = min(self._visited, len(self._members))
        nearest = np.argpartition(self._vectors[rows] @ self._centres.T, -count)[:, -count:].ravel()
        for places in rows_by_value(nearest):
            yield places // count, self._members[nearest[places[0]]]

    def _sorted(self, rows: Rows) -> list[Rows]:
        def homes(some: Rows) -> Rows:
            nearest: Rows = (self._vectors[some] @ self._centres.T).argmax(axis=1)
            return nearest

        home = np.concatenate(list(in_parallel(homes, in_batches(rows, ROWS_AT_ONCE))))
        return [rows[places] for places in rows_by_value(home)]

    def _means(self, cells: list[Rows]) -> Floats:
        sums = np.array([self._vectors[cell].sum(axis=0) for cell in cells])
        return unit_rows(sums)
