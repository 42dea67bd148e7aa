"""Finds the photos that are not independent of each other: copies, specimens, sittings and bursts."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import NDArray

from tellapart.arrays import Features, Flags, Floats, GroupNumbers, Labels, Rows
from tellapart.data.extracted import Extracted
from tellapart.data.rows import ManyFeatures, Picked, joined, numbered, rows_by_value
from tellapart.parallel import in_parallel
from tellapart.wording import amount

SECONDS_APART = 5
# The squared distance between shots of one specimen, at most: as a share of that to others of their class or,
# if there are none, of that to the other classes.
SAME_SPECIMEN, SAME_SCENE = 0.6, 0.15
FEWEST_TO_COMPARE, MOST_TO_COMPARE = 3, 100
# The mean whitened cosine between two bursts' photos above which they are one.
# It was chosen on the benchmarks' sets, of which only grocery is known to have bursts.
ALIKE = 0.21
# Holding out a group with more than this share of its class starves the class, unless plenty are left.
LARGEST_SHARE, PLENTY = 0.75, 20
# Photos are compared in blocks of about this many, which keeps the cost linear.
BLOCK = 1000
# Each takes some tens of megabytes.
BLOCKS_AT_ONCE = 4
# Independent photos fall into look-alike bursts now and then, which is not worth a word.
MANY_IN_BURSTS = 0.5
# By so much more a photo's nearest neighbour must give its class away, for bursts to outrank names.
WORSE_LEAK = 0.1


@dataclass(frozen=True)
class Groups:
    """Each photo's number in two groupings.

    `known` groups are one thing: copies, a specimen or a sitting. None is more than one trial.
    `suspected` ones add the bursts. A split keeps them whole, and they count as far as they fail together.
    In the `parted` strata, a known group had to be divided among several suspected ones.
    Photos that were `cross_validated` are also tied by the training photos that their heads share.
    """

    known: GroupNumbers
    suspected: GroupNumbers
    parted: tuple[int, ...] = ()
    notes: tuple[str, ...] = ()
    cross_validated: bool = False

    def __getitem__(self, rows: Rows | Flags) -> Self:
        return replace(self, known=self.known[rows], suspected=self.suspected[rows])

    def count(self) -> int:
        """How many independent units there are."""
        return min(len(np.unique(self.known)), len(np.unique(self.suspected)))


def named_groups(samples: Extracted, rows: Rows) -> GroupNumbers:
    """Copies and the user's specimens. Unlike what is only inferred, these outrank the data's own splits."""
    return joined(samples.copies[rows], _names(samples, rows))


def find_groups(samples: Extracted, rows: Rows, strata: Labels) -> Groups:
    """Among the photos in `rows`. Sittings and bursts are sought within each stratum."""
    features, copies, sittings = (
        Picked(samples.features, rows),
        samples.copies[rows],
        _sittings(samples, rows, strata),
    )
    unnamed, bursts = joined(copies, sittings), find_bursts(features, strata)
    known = counted = joined(unnamed, _names(samples, rows))
    notes = list(_notes(sittings, bursts))

    # A group that cannot be held out gives way to ever finer ones.
    suspected, by_looks = joined(known, bursts), joined(copies, bursts)
    finer = [known, by_looks, copies]
    if starving(strata, suspected).any() and cuts_bursts(features, strata, known, by_looks):
        finer[0] = counted = joined(unnamed, bursts)
        notes.append(
            "The named groups cut across photos that look like one specimen, and no split can keep both "
            "whole. The look-alikes are kept together. Check that the names do stand for specimens."
        )
    for grouping in finer:
        suspected = _refined(suspected, grouping, starving(strata, suspected))
    is_all = _fellows(strata, suspected) == np.bincount(strata)[strata]
    suspected = _refined(suspected, np.arange(len(rows)), is_all)

    parted = np.unique(strata[np.isin(known, known[suspected != suspected[known]])])
    return Groups(counted, suspected, tuple(parted.tolist()), tuple(notes))


def starving(strata: Labels, groups: GroupNumbers) -> Flags:
    """The photos of the groups that leave too little of some stratum to learn it from, when held out."""
    sizes = np.bincount(strata)[strata]
    return np.isin(groups, groups[is_starved(sizes - _fellows(strata, groups), sizes) & (sizes > 1)])


def _fellows(strata: Labels, groups: GroupNumbers) -> Labels:
    """For each photo, how many of its stratum are in its group."""
    cells = numbered(zip(strata.tolist(), groups.tolist(), strict=True))
    return np.bincount(cells)[cells]


def is_starved(left: Labels, sizes: Labels) -> Flags:
    return (left < (1 - LARGEST_SHARE) * sizes) & (left < PLENTY)


def cuts_bursts(features: Picked, strata: Labels, names: GroupNumbers, bursts: GroupNumbers) -> bool:
    """Whether a split by these names would leak clearly more than a split by bursts."""
    leaks = []
    for block in _blocks(strata, features.rows)[:: 1 + len(strata) // (3 * BLOCK)]:
        vectors = _standardised(features[block])
        likeness = vectors @ vectors.T
        nearest = (
            np.where(each[block, None] == each[block], -2, likeness).argmax(axis=1)
            for each in (names, bursts)
        )
        leaks.append(np.subtract(*(strata[block][each] == strata[block] for each in nearest), dtype=np.intp))
    return bool(np.concatenate(leaks).mean() > WORSE_LEAK)


def _refined(groups: GroupNumbers, finer: GroupNumbers, where: Flags) -> GroupNumbers:
    return numbered(zip(groups.tolist(), np.where(where, finer, -1).tolist(), strict=True))


def _names(samples: Extracted, rows: Rows) -> GroupNumbers:
    return numbered(samples.photos[row].group for row in rows)


def _sittings(samples: Extracted, rows: Rows, strata: Labels) -> GroupNumbers:
    # The user's word on what is one specimen outranks the clock's.
    taken = [None if samples.photos[row].group else samples.facts[row].taken for row in rows]
    return find_sittings(Picked(samples.features, rows), strata, np.array(taken, np.float64))


def _notes(sittings: GroupNumbers, bursts: GroupNumbers) -> Iterator[str]:
    timed, alike = (
        [len(rows) for rows in rows_by_value(each) if len(rows) > 1] for each in (sittings, bursts)
    )
    if timed:
        yield (
            f"{amount(sum(timed), 'photo')} look like another of their class that was taken within "
            f"{SECONDS_APART} seconds, and count as {amount(len(timed), 'specimen')}. If each shows its own, "
            'say so with --group "{group}".'
        )
    if sum(alike) > MANY_IN_BURSTS * len(bursts):
        yield (
            f"{amount(sum(alike), 'photo')} closely resemble others, as if shot in "
            f"{amount(len(alike), 'burst')}. Cross-validation keeps each burst together."
        )


def find_sittings(features: ManyFeatures, strata: Labels, taken: Floats) -> GroupNumbers:
    """Photos of a class that were taken moments apart, and look it. `taken` is in seconds, or NaN.

    The clock alone would chain the specimens of anyone who works quickly. So a run of shots is one sitting if
    it stands out from the other photos. Otherwise, only those of its shots are joined that do.
    """
    sittings = np.arange(len(strata))
    if np.isnan(taken).all():
        return sittings
    sample = features[_few(sittings, BLOCK)].astype(np.float32)
    spread = sample.std(axis=0) + 1e-3
    centre = sample.mean(axis=0) / spread

    def distances(some: Rows, others: Rows) -> Floats:
        some, others = _few(some), _few(others)
        one, other = (features[rows].astype(np.float32) / spread - centre for rows in (some, others))
        squares: Floats = np.add.outer((one**2).sum(axis=1), (other**2).sum(axis=1)) - 2 * one @ other.T
        return np.extract(some[:, None] != others, squares)

    for members in rows_by_value(strata):
        rows = members[np.argsort(taken[members], kind="stable")]
        gaps = np.diff(taken[rows])
        if not (gaps > 0).any():  # a clock that stands still says nothing
            continue
        close = SAME_SPECIMEN * np.median(distances(members, members))
        for run in np.split(rows, np.flatnonzero(~(gaps <= SECONDS_APART)) + 1):
            if len(run) < 2:
                continue
            mates = members[~np.isin(members, run)]
            others, limit = mates, SAME_SPECIMEN
            if len(mates) < FEWEST_TO_COMPARE:
                others, limit = np.flatnonzero(strata != strata[run[0]]), SAME_SCENE
            if len(others) and np.median(distances(run, run)) < limit * np.median(
                distances(run, _few(others, 20))
            ):
                sittings[run] = run[0]
                continue
            steps = np.square(np.diff(features[run] / spread, axis=0)).sum(axis=1)
            starts = np.concatenate([[True], steps >= close])
            sittings[run] = run[starts][np.cumsum(starts) - 1]
    return sittings


def _few(rows: Rows, most: int = MOST_TO_COMPARE) -> Rows:
    return rows[:: -(-len(rows) // most)]


def find_bursts(features: Picked, strata: Labels) -> GroupNumbers:
    """Photos of a class that look as if shot in one go: the same shelf, tray or field.

    Photos of a class resemble each other in what the class has in common, and those of a burst also in what
    few other photos show. Whitening the features shrinks the first and leaves the second, so that one
    threshold serves for cheese as well as for steel.
    """
    bursts = np.arange(len(strata))
    blocks = _blocks(strata, features.rows)
    likenesses = in_parallel(lambda block: _whitened_cosines(features[block]), blocks, most=BLOCKS_AT_ONCE)
    for block, likeness in zip(blocks, likenesses, strict=True):
        # With few features, unrelated photos are often alike by chance.
        noise = 1.48 * np.median(np.abs((some := likeness[:: 1 + len(block) // 100]) - np.median(some)))
        for members in rows_by_value(strata[block]):
            rows = block[members]
            bursts[rows] = rows[_linked_by_average(likeness[np.ix_(members, members)], max(ALIKE, 3 * noise))]
    return bursts


def _blocks(strata: Labels, by_name: Rows) -> list[Rows]:
    """Whole classes where they fit. A larger one is cut in order of file name, as bursts tend to run."""
    classes = (rows[np.argsort(by_name[rows])] for rows in rows_by_value(strata))
    pieces = [
        np.sort(piece) for rows in classes for piece in np.array_split(rows, math.ceil(len(rows) / BLOCK))
    ]
    sizes = np.array([len(piece) for piece in pieces])
    middles = (np.cumsum(sizes) - sizes / 2) / len(strata)
    blocks = rows_by_value((middles * math.ceil(len(strata) / BLOCK)).astype(np.intp))
    return [np.concatenate([pieces[index] for index in together]) for together in blocks]


def _standardised(features: Features) -> NDArray[np.float32]:
    flat = features.astype(np.float32)
    flat -= flat.mean(axis=0)
    flat /= flat.std(axis=0) + 1e-6
    flat /= np.linalg.norm(flat, axis=1, keepdims=True) + 1e-6
    return flat


def _whitened_cosines(features: NDArray[np.float16]) -> NDArray[np.float32]:
    flat = _standardised(features)
    # Inner products after whitening by (covariance + I), worked out among the photos: K (K + I)^-1.
    identity = np.eye(len(flat), dtype=np.float32)
    products = identity - np.linalg.inv(flat @ flat.T + identity)
    lengths = np.sqrt(np.maximum(products.diagonal(), 1e-6))
    cosines: NDArray[np.float32] = products / np.outer(lengths, lengths)
    return cosines


def _linked_by_average(likeness: NDArray[np.float32], least: float) -> GroupNumbers:
    """Average-linkage clustering, which unlike single linkage does not chain through a uniform class."""
    count = len(likeness)
    bursts, sizes = np.arange(count), np.ones(count, np.float32)
    np.fill_diagonal(likeness, -np.inf)
    while likeness.flat[best := int(likeness.argmax())] >= least:
        kept, gone = divmod(best, count)
        size = sizes[kept] + sizes[gone]
        if size > LARGEST_SHARE * count:
            likeness[kept, gone] = likeness[gone, kept] = -np.inf
            continue
        mean = (sizes[kept] * likeness[kept] + sizes[gone] * likeness[gone]) / size
        likeness[kept] = likeness[:, kept] = mean
        likeness[gone] = likeness[:, gone] = -np.inf
        bursts[bursts == gone], sizes[kept] = kept, size
    return bursts
