"""The task of giving a photo a number, such as a grade or a measurement, with an interval."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np

from tellapart.arrays import Flags, Floats, Labels, Rows
from tellapart.data.samples import Photo, Samples
from tellapart.data.split import Part, scoring_split
from tellapart.errors import DataError
from tellapart.records.card import Trust
from tellapart.records.prediction import Answer, Verdict
from tellapart.records.results import Finding
from tellapart.records.score import Interval, ScoredOn, VerdictCounts
from tellapart.records.skipped import Skipped
from tellapart.records.values import Row, Shown, row_of
from tellapart.tasks.intervals import as_scored, mean_with_interval, share_with_interval
from tellapart.tasks.quantiles import COVERAGE, INTERVAL, MOST_PHOTOS, VALUE, Basis, Quantiles
from tellapart.tasks.task import Answers, Linear
from tellapart.wording import amount, measured

if TYPE_CHECKING:
    from tellapart.data.extracted import Extracted
    from tellapart.encoders.graph import Graph
    from tellapart.tasks.ridge import Ridge

# With fewer, not even the largest held-out error is a 90% bound.
FEWEST_PHOTOS = 10
# An answer is sure if its interval is at most this share of the one that needs no photo.
SURE_WIDTH = 0.5
# No answer is sure if so narrow intervals held less often than this.
LEAST_SURE_COVERAGE = 0.8
# A number is doubted from this many times as far away as both its own interval and most errors reach.
SUSPECT_REACHES = 3


@dataclass(frozen=True, slots=True, repr=False)
class Estimate(Answer):
    """The answer for one photo. Its `interval` holds the true number 90% of the time, if it is familiar."""

    path: str | None
    value: float
    interval: tuple[float, float]
    verdict: Verdict

    def in_words(self, unit: str | None = None) -> str:
        width = self.interval[1] - self.interval[0]
        ends = " to ".join(measured(end, None, width) for end in self.interval)
        return f"{measured(self.value, unit, width)} ({ends})"


@dataclass(frozen=True, slots=True, repr=False)
class ExplainedEstimate(Estimate):
    """`picture` is the file that shows the photo with a heat map of the signs of the number."""

    picture: str


@dataclass(frozen=True, slots=True)
class ScoredNumber:
    path: str
    true: float
    predicted: float
    low: float
    high: float
    verdict: Verdict


@dataclass(frozen=True, slots=True)
class Guess:
    """What always answering `value`, the median of the scored photos, would score."""

    value: float
    error: float


@dataclass(frozen=True, slots=True, repr=False)
class NumberScore(Shown):
    """`error` is the mean absolute one, with its 95% `interval`. `groups` and `units` are a Score's.

    `coverage` is the share of answers whose own interval held the true number, which counts as right.
    """

    on: ScoredOn
    n: int
    error: float
    interval: Interval
    groups: int
    units: int
    coverage: float
    coverage_interval: Interval
    baseline: Guess
    verdicts: VerdictCounts
    unit: str | None = None
    unverified: tuple[str, ...] = ()

    _gist = "on n error interval"

    def rows(self) -> list[Row]:
        """One row. Each figure is followed by the two ends of its interval."""
        columns = "n", "error", "low", "high", "coverage", "coverage_low", "coverage_high", "unit"
        return [row_of(self, columns) | {"guessing": self.baseline.error}]


@dataclass(frozen=True)
class Regression:
    """All photos are one stratum. An answer's values are the number, and the two ends of its interval.

    Only learning needs the numbers that are `known`.
    """

    classes: tuple[str, ...] = ()
    known: tuple[float, ...] = field(default=(), repr=False)

    name: ClassVar[str] = "number"
    gives: ClassVar[str] = "a number"
    is_exclusive: ClassVar[bool] = False
    needs_layout: ClassVar[bool] = True
    tensors: ClassVar[tuple[str, ...]] = (VALUE, INTERVAL)
    reading: ClassVar[Mapping[str, Any]] = {"numbers": True}
    answer_type: ClassVar[type] = Estimate
    explanation_type: ClassVar[type] = ExplainedEstimate
    scored_type: ClassVar[type] = ScoredNumber
    score_type: ClassVar[type] = NumberScore
    penalties: ClassVar[tuple[float, ...]] = (0.25, 0.06, 1.0, 0.015)

    @classmethod
    def to_learn(cls, samples: Samples) -> Self:
        scoring = scoring_split(samples.photos)
        learning = [photo for photo in samples.photos if photo.split != scoring]
        _require_enough(learning, samples.name, ())
        return cls(known=tuple(float(photo.label) for photo in learning))

    @cached_property
    def basis(self) -> Basis:
        return Basis.of(np.array(self.known))

    def part(self, samples: Extracted) -> Part:
        numbers = np.array([float(photo.label) for photo in samples.photos])
        return Part.of(samples, numbers, np.zeros(len(numbers), np.intp), (samples.quantity or samples.name,))

    def require_enough(self, train: Part, lost: Sequence[Skipped]) -> None:
        _require_enough(train.photos, train.samples.name, lost)

    def narrowed(self, targets: Floats) -> Floats:
        return targets

    def fit(self, ridge: Ridge, targets: Floats, without: Rows) -> Linear:
        return fit_columns(ridge, self.basis.expand(targets), without)

    def holdout(self, inverse: Floats, targets: Floats, penalty: float) -> Callable[[Rows], Floats]:
        return hold_out_columns(inverse, self.basis.expand(targets))

    def loss(self, outputs: Floats, targets: Floats) -> float:
        """The geometric mean of the columns' squared errors, so that one that is well predicted counts."""
        squares = np.square(outputs - self.basis.expand(targets)).mean(axis=0)
        return float(np.exp(np.log(squares + 1e-6).mean()))

    def calibrate(self, outputs: Floats, held_out: Part, rows: Rows, sizes: Labels | None) -> Quantiles:
        return Quantiles.calibrated(
            self.basis, outputs[rows], held_out.targets[rows], held_out.groups.suspected[rows]
        )

    def trust(
        self, outputs: Floats, calibration: Quantiles, held_out: Part, level: float, more: float = 1
    ) -> Trust:
        blind = np.quantile(held_out.targets, [(1 - COVERAGE) / 2, (1 + COVERAGE) / 2])
        widest = SURE_WIDTH * float(np.ptp(blind))
        rows = np.arange(len(outputs))[:: len(outputs) // MOST_PHOTOS + 1]
        values = calibration.apply(outputs[rows])
        narrow = values[:, 2] - values[:, 1] <= widest
        is_shown = (
            widest
            and more * held_out.groups[rows[narrow]].count() >= FEWEST_PHOTOS
            and _holds(values, held_out.targets[rows])[narrow].mean() >= LEAST_SURE_COVERAGE
        )
        return Trust(None, COVERAGE, widest_sure=widest if is_shown else None)

    def is_sure(self, values: Floats, trust: Trust) -> Flags:
        return values[:, 2] - values[:, 1] <= (trust.widest_sure or -1)

    def emit_is_sure(self, graph: Graph, trust: Trust) -> str:
        width = graph.op("MatMul", INTERVAL, np.array([-1.0, 1.0]))
        return graph.op("LessOrEqual", width, np.float32(trust.widest_sure or -1))

    def prediction(self, answers: Answers, row: int, path: str | None, trust: Trust) -> Estimate:
        value, low, high = _as_written(answers.values[row])
        return Estimate(path, value, (low, high), answers.verdicts[row])

    def losses(self, values: Floats, targets: Floats) -> Floats:
        """Each error, as a share of what guessing is off by."""
        return np.abs(values[:, 0] - targets) / (_guess(targets).error or 1)

    def accuracies(self, values: Floats, targets: Floats) -> Floats:
        return 1 - self.losses(values, targets)

    def score(self, answers: Answers, test: Part, on: ScoredOn) -> NumberScore:
        value, true, groups = answers.values[:, 0], test.targets, as_scored(test.groups, on)
        error, interval = mean_with_interval(np.abs(value - true), groups)
        covered = _holds(answers.values, true)
        return NumberScore(
            on,
            len(test),
            error,
            interval,
            len(np.unique(groups.known)),
            groups.count(),
            *share_with_interval(covered, groups),
            _guess(true),
            answers.counts(covered),
            test.samples.unit,
        )

    def scored(self, answers: Answers, test: Part) -> tuple[ScoredNumber, ...]:
        each = zip(test.photos, map(_as_written, answers.values), answers.verdicts, strict=True)
        return tuple(
            ScoredNumber(photo.path, float(photo.label), value, low, high, verdict)
            for photo, (value, low, high), verdict in each
        )

    def suspects(self, answers: Answers, held_out: Part) -> Iterator[Finding]:
        photos, (value, low, high) = held_out.photos, answers.values.T
        errors = np.abs(value - held_out.targets)
        own = np.where(held_out.targets < value, value - low, high - value)
        reaches = np.maximum(own, np.quantile(errors, COVERAGE))
        far = np.flatnonzero((errors > SUSPECT_REACHES * reaches) & ~_holds(answers.values, held_out.targets))
        for row in far[np.argsort(-errors[far], kind="stable")]:
            label, likelier = photos[row].label, measured(answers.values[row, 0])
            found = f"This photo is given as {label} but looks more like {likelier}."
            yield Finding("suspect-label", (photos[row].path,), found, label, likelier).advising(
                "A wrong number misleads the model and its score. "
                "Look before you change it: the model may be the one that is wrong."
            )


def fit_columns(ridge: Ridge, targets: Floats, without: Rows) -> Linear:
    """A ridge regression for each column of the targets. All photos must be of one stratum."""
    rest = ridge.rest(without)
    mean = targets[rest].mean(axis=0)
    weight = ridge.solve(without, ridge.products(rest, targets - mean))
    return Linear(weight, mean - ridge.means(without)[0][0] @ weight)


def hold_out_columns(inverse: Floats, targets: Floats) -> Callable[[Rows], Floats]:
    # Projecting the constant out leaves the intercept unpenalised.
    sums = inverse.sum(axis=1)
    inverse = inverse - np.outer(sums, sums) / sums.sum()
    weights = inverse @ targets

    def outputs(rows: Rows) -> Floats:
        if len(rows) == len(targets):  # as with two folds within two folds
            return np.zeros_like(targets)
        errors: Floats = np.linalg.solve(inverse[np.ix_(rows, rows)], weights[rows])
        return targets[rows] - errors

    return outputs


def _holds(values: Floats, targets: Floats) -> Flags:
    """In the graph's precision, since an interval may end at the very number."""
    true = targets.astype(np.float32)
    return (values[:, 1] <= true) & (true <= values[:, 2])


def _as_written(values: Floats) -> list[float]:
    """A grade of 0.1 comes out of the graph as 0.10000000149."""
    return [float(str(value)) for value in values.astype(np.float32)]


def _guess(targets: Floats) -> Guess:
    middle = float(np.median(targets))
    return Guess(middle, float(np.abs(targets - middle).mean()))


def require_photos(photos: Sequence[Photo], name: str, lost: Sequence[Skipped], learned: str) -> None:
    if len(photos) < FEWEST_PHOTOS:
        why = "".join(f" {skip.path} cannot be used: {skip.reason}" for skip in lost[:1])
        raise DataError(
            f"{name} has {amount(len(photos), 'usable photo')} to train on; learning {learned} needs "
            f"{FEWEST_PHOTOS}. Add photos.{why}"
        )


def _require_enough(photos: Sequence[Photo], name: str, lost: Sequence[Skipped]) -> None:
    require_photos(photos, name, lost, "a number")
    if len({float(photo.label) for photo in photos}) == 1:
        raise DataError(
            f"Every training photo of {name} has the number {photos[0].label}, so there is nothing to learn. "
            "Add photos with other numbers, or name another column with --label-column."
        )
