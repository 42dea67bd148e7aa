"""Intervals for shares: wide where the map hesitates, and scaled by the errors on held-out pictures."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from tellapart.arrays import Floats
from tellapart.records.composition import COVERAGE, Trial

Shares = Floats

# Absent classes are easy to cover. They are kept apart, or they would narrow the intervals of the rest.
TRACE = 0.02
LEAST_DOUBT = 0.0005


UNFAMILIAR = -1
Cells = NDArray[np.signedinteger[Any]]
"""A map, with the position of each cell's class, or UNFAMILIAR."""


def tally(bands: Iterable[Floats]) -> tuple[Shares, Shares, Cells]:
    """Each class's share of the familiar cells, how much the map hesitates over it, and each cell's class.

    A cell holds its classes' shares and then its strangeness.
    """
    sums, labels = [], []
    for band in bands:
        familiar, cells = band[..., -1] <= 1, band[..., :-1]
        weights = familiar[:, None].astype(np.float32)
        sums.append(
            [(weights @ each).sum(axis=(0, 1), dtype=np.float64) for each in (cells, cells - cells**2)]
        )
        smallest = np.min_scalar_type(-band.shape[2])
        labels.append(np.where(familiar, cells.argmax(axis=2), UNFAMILIAR).astype(smallest))
    areas, doubts = np.maximum(np.sum(sums, axis=0), 0)
    total = areas.sum() or 1
    return areas / total, doubts / total, np.concatenate(labels)


def fit_reach(found: Shares, doubts: Shares, true: Shares) -> tuple[float, float]:
    """Each argument is pictures x classes. A picture's errors sum to zero, so it counts as two trials."""
    level = min(1, COVERAGE * (1 + 1 / (2 * len(found))))
    misses = np.abs(found - true) / _spread(doubts)
    trace, rest = (
        float(np.quantile(misses[kind] if kind.any() else misses, level, method="higher"))
        for kind in (found < TRACE, found >= TRACE)
    )
    return trace, rest


def bounds(found: Shares, doubts: Shares, reach: tuple[float, float]) -> tuple[Shares, Shares]:
    margins = np.where(found < TRACE, *reach) * _spread(doubts)
    return np.maximum(found - margins, 0), np.minimum(found + margins, 1)


def _spread(doubts: Shares) -> Shares:
    return doubts + LEAST_DOUBT


Grain = Literal["whole", "coarse", "fine"]

FINE_FROM = 8


@dataclass(frozen=True)
class Measured:
    """One mosaic's measured and true shares. `across` is how many patches fit into its width."""

    found: Shares
    doubts: Shares
    true: Shares
    across: float

    @property
    def grain(self) -> Grain:
        return "whole" if self.true.max() > 0.999 else "fine" if self.across > FINE_FROM else "coarse"


def wrong_area(found: Shares, true: Shares) -> float:
    """The share of the area that is given to the wrong class. Shares that were withheld are all wrong."""
    return float(np.maximum(true - found, 0).sum())


def summarise(outcomes: Sequence[Measured]) -> Iterator[Trial]:
    grains: tuple[Grain, ...] = "whole", "coarse", "fine"
    for grain in grains:
        if own := [outcome for outcome in outcomes if outcome.grain == grain]:
            error = np.mean([wrong_area(each.found, each.true) for each in own])
            guess = np.mean(
                [wrong_area(np.full_like(each.true, 1 / len(each.true)), each.true) for each in own]
            )
            yield Trial(grain, len(own), float(error), float(guess))
