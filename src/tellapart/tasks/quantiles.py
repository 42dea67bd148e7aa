"""From a linear head to a distribution over the number, whose median and tails are the answer.

A number is seldom linear in the features: grades are steps, sizes are skewed, and a dial's 9.9 looks like its
0.0. So the head also predicts a few cosines of the number's rank, which can describe any of these. Held-out
photos show how well each output follows its target, and Bayes' rule then weighs the numbers that were seen.
"""

from __future__ import annotations

import math
from bisect import bisect_left
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Self

import numpy as np

from tellapart.arrays import Floats, Labels
from tellapart.tasks.task import Linear

if TYPE_CHECKING:
    from tellapart.encoders.graph import Graph

VALUE, INTERVAL = "value", "interval"
COVERAGE = 0.9
COSINES, KNOTS = 4, 128
# The outputs' errors are alike, so counting each in full would overstate the evidence. Where many
# numbers are equal, as when most are 0, the outputs themselves are alike too.
EVIDENCE_SHARES = (0.6, 0.3)
# The shares of the distribution that an interval may leave out at each end, from the narrowest interval on.
TAILS = np.geomspace(0.45, 0.02, 48).tolist()
FOLDS, MOST_PHOTOS = 10, 3000
TINY = 1e-9


@dataclass(frozen=True)
class Basis:
    """The head's targets for a number: itself, standardised, and then the cosines of its rank."""

    numbers: Floats
    ranks: Floats
    mean: float
    spread: float

    @classmethod
    def of(cls, numbers: Floats) -> Self:
        distinct, counts = np.unique_counts(numbers)
        ranks = (np.cumsum(counts) - counts / 2) / len(numbers)
        return cls(distinct, ranks, float(numbers.mean()), float(numbers.std()))

    def expand(self, numbers: Floats) -> Floats:
        angles = np.pi * np.outer(np.interp(numbers, self.numbers, self.ranks), np.arange(1, COSINES + 1))
        return np.column_stack([(numbers - self.mean) / self.spread, math.sqrt(2) * np.cos(angles)])


@dataclass(frozen=True)
class Quantiles:
    """`logits` are of the `knots`, which are quantiles of the numbers that were seen.

    A number that is common, such as a grade, fills many knots, and so is answered exactly. The interval
    leaves out a `tail` at each end, and then is widened by a `margin`.
    """

    knots: Floats
    logits: Linear
    tail: float = TAILS[-1]
    margin: float = 0.0

    @classmethod
    def of(cls, basis: Basis, outputs: Floats, numbers: Floats, groups: Labels) -> Self:
        """Each held-out output is taken for a multiple of its target, plus Gaussian noise."""
        # Many photos of one specimen do not make its number a common one.
        separate = np.unique(groups + 1j * numbers).imag
        knots = np.quantile(separate, np.linspace(0, 1, KNOTS))
        targets = basis.expand(numbers)
        centre = targets.mean(axis=0)
        targets, offset = targets - centre, outputs.mean(axis=0)
        slopes = np.maximum((targets * outputs).mean(axis=0), 0) / (targets.var(axis=0) + TINY)
        noise = (outputs - slopes * targets).var(axis=0) + 1e-5
        expected = slopes * (basis.expand(knots) - centre)
        weight = expected / noise
        bias = -(weight * (offset + expected / 2)).sum(axis=1)
        return cls(knots.astype(np.float32), Linear(weight.T, bias))

    def tempered(self, share: float) -> Self:
        return replace(self, logits=Linear(share * self.logits.weight, share * self.logits.bias))

    @classmethod
    def calibrated(cls, basis: Basis, outputs: Floats, numbers: Floats, groups: Labels) -> Self:
        """By conformal prediction: a new miss is as likely to take any rank among the held-out ones.

        Those come from fits without the photo's group, whose number would otherwise be among the knots.
        """
        whole, step = cls.of(basis, outputs, numbers, groups), len(numbers) // MOST_PHOTOS + 1
        outputs, numbers, groups = outputs[::step], numbers[::step], groups[::step]
        folds = np.unique(groups, return_inverse=True)[1] % FOLDS
        trials = [(whole, folds == 0)]
        if folds.any():
            each = (folds == fold for fold in np.unique(folds))
            trials = [(cls.of(basis, outputs[~own], numbers[~own], groups[~own]), own) for own in each]

        def error(share: float) -> float:
            errors = (fit.tempered(share).apply(outputs[own])[:, 0] - numbers[own] for fit, own in trials)
            return sum(np.abs(each).sum() for each in errors)

        share = min(EVIDENCE_SHARES, key=error)
        rank = min(math.ceil(COVERAGE * (len(numbers) + 1)), len(numbers)) - 1

        def margin(tail: float) -> float:
            misses = np.empty(len(numbers), np.float32)
            for fit, own in trials:
                _, low, high = replace(fit.tempered(share), tail=tail).apply(outputs[own]).T
                true = numbers[own].astype(np.float32)
                misses[own] = np.maximum(low - true, true - high)
            return max(float(np.sort(misses)[rank]), 0)

        tail = TAILS[bisect_left(TAILS, True, hi=len(TAILS) - 1, key=lambda tail: not margin(tail))]
        return replace(whole.tempered(share), tail=tail, margin=margin(tail))

    @property
    def _levels(self) -> Floats:
        return np.array([[0.5], [self.tail], [1 - self.tail]])

    @property
    def _margins(self) -> Floats:
        return np.array([0, -self.margin, self.margin], np.float32)

    @property
    def _gaps(self) -> Floats:
        return np.diff(self.knots, append=self.knots[-1])

    @property
    def _floor(self) -> np.float32:
        """What has never been negative is taken for an amount."""
        return np.float32(0 if self.knots[0] >= 0 else np.finfo(np.float32).min)

    def apply(self, outputs: Floats) -> Floats:
        """The median, and the two ends of the interval."""
        logits = outputs @ self.logits.weight + self.logits.bias
        chances = np.exp(logits - logits.max(axis=1, keepdims=True))
        chances /= chances.sum(axis=1, keepdims=True)
        # The chance between two neighbouring knots is half of each one's, and is spread evenly.
        below = (np.cumsum(chances, axis=1) - chances / 2)[:, None, :-1]
        between = (chances[:, None, :-1] + chances[:, None, 1:]) / 2 + TINY
        share, place = np.modf(np.clip((self._levels - below) / between, 0, 1).sum(axis=2))
        at = place.astype(np.intp)
        values: Floats = self.knots[at] + share.astype(np.float32) * self._gaps[at] + self._margins
        return np.maximum(values, self._floor)

    def emit(self, graph: Graph, outputs: str) -> None:
        op, zero, half, one = graph.op, np.float32(0), np.float32(0.5), np.float32(1)
        chances = op("Softmax", graph.linear(outputs, self.logits.weight, self.logits.bias))
        halves = op("Mul", chances, half)
        below = graph.part(op("Sub", op("CumSum", chances, np.int64(0)), halves), 0, KNOTS - 1)
        between = op("Add", graph.part(halves, 0, KNOTS - 1), graph.part(halves, 1, KNOTS))
        passed = op("Div", op("Sub", self._levels, below), op("Add", between, np.float32(TINY)))
        position = op("ReduceSum", op("Clip", passed, zero, one), np.array([1], np.int64), keepdims=0)
        at = graph.cast(place := op("Floor", position), np.int64)
        beyond = op("Mul", op("Sub", position, place), op("Gather", self._gaps, at))
        values = op("Add", op("Add", op("Gather", self.knots, at), beyond), self._margins)
        values = op("Max", values, self._floor)
        graph.output(VALUE, op("Gather", values, np.int64(0)), np.float32, [])
        graph.output(INTERVAL, graph.part(values, 1, 3), np.float32, [2])
