"""Everything that ties photos together, for folding them and for counting them."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from tellapart.backbones.examining import Examined
from tellapart.grouping.bursts import find_bursts
from tellapart.grouping.linking import Groups, joined, numbered, rows_by_value
from tellapart.scoring.intervals import Dependence


@dataclass(frozen=True)
class Kinship:
    """`lone_classes` have all their photos in one group, which had to be split to learn the class at all."""

    dependence: Dependence
    lone_classes: tuple[int, ...]


def find_kinship(
    examined: Examined, rows: NDArray[np.intp], labels: NDArray[np.intp], copies: Groups
) -> Kinship:
    """For the photos in `rows`, whose classes are `labels`. `copies` covers all the examined photos."""
    copies = copies[rows]
    specimens = joined(copies, numbered(examined.photos[row].group for row in rows))
    taken = np.array([examined.facts[row].taken for row in rows], np.float64)
    clusters = joined(specimens, find_bursts(examined.features_of(rows), labels, taken))
    # A cluster that holds a whole class cannot be held out, so it falls back to ever finer groups.
    for finer in (specimens, copies, np.arange(len(rows))):
        whole = np.isin(clusters, clusters[np.isin(labels, _lone_classes(labels, clusters))])
        clusters = numbered(zip(whole.tolist(), np.where(whole, finer, clusters).tolist(), strict=True))
    return Kinship(Dependence(specimens, clusters), tuple(_lone_classes(labels, specimens)))


def _lone_classes(labels: NDArray[np.intp], groups: Groups) -> list[int]:
    return [
        int(labels[rows[0]]) for rows in rows_by_value(labels) if len(rows) > 1 and np.ptp(groups[rows]) == 0
    ]
