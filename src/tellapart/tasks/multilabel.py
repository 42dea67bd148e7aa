"""The task of giving a photo any number of labels, each with a probability and a threshold of its own.

Its head is a ridge regression for each label, whose held-out outputs a sigmoid turns into probabilities.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import compress
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np

from tellapart.arrays import Flags, Floats, Labels, Rows
from tellapart.data.groups import Groups
from tellapart.data.samples import Photo, Samples, as_label
from tellapart.data.split import Part, scoring_split
from tellapart.encoders.runtime import PROBABILITIES
from tellapart.errors import DataError
from tellapart.records.card import Trust
from tellapart.records.prediction import Answer, Verdict
from tellapart.records.results import Finding
from tellapart.records.score import Interval, ScoredOn, VerdictCounts
from tellapart.records.skipped import Skipped
from tellapart.records.values import ByClass, Row, Shown, columns_of, row_of
from tellapart.tasks.intervals import as_scored, share_with_interval
from tellapart.tasks.regression import fit_columns, hold_out_columns, require_photos
from tellapart.tasks.suspects import FEWEST_TO_DOUBT, LOOK_FIRST, WORTH_A_LOOK, chances_of_wrong_label
from tellapart.tasks.task import Answers, Linear
from tellapart.tasks.trust import LOG_ODDS, is_shown
from tellapart.wording import percent

if TYPE_CHECKING:
    from tellapart.data.extracted import Extracted
    from tellapart.encoders.graph import Graph
    from tellapart.tasks.ridge import Ridge

LEADS = "leads"
# However hard a label is to find, it is not given on odds worse than one to three.
THRESHOLDS = np.linspace(0.5, 0.25, 26)
# A slope is in log odds for each standard deviation of the outputs. It stays positive, to keep their order.
USUAL_SLOPE, LEAST_SLOPE, SLOPE_PENALTY = 2.0, 0.05, 0.25
MOST_STEPS, LONGEST_STEP = 40, 4.0


@dataclass(frozen=True, slots=True, repr=False)
class Labelling(Answer):
    """`labels` are those that reach their thresholds. Like all `probabilities`, the likeliest come first."""

    path: str | None
    labels: tuple[str, ...]
    probabilities: Mapping[str, float]
    verdict: Verdict

    def in_words(self, unit: str | None = None) -> str:
        return " + ".join(f"{name} {percent(self.probabilities[name])}" for name in self.labels) or "no label"

    def top(self, count: int | None) -> Self:
        likeliest = {*list(self.probabilities)[:count], *self.labels}
        return replace(
            self, probabilities=ByClass(p for p in self.probabilities.items() if p[0] in likeliest)
        )


@dataclass(frozen=True, slots=True, repr=False)
class ExplainedLabelling(Labelling):
    """`picture` is the file that shows the photo with a heat map of the evidence for the likeliest label."""

    picture: str


@dataclass(frozen=True, slots=True)
class ScoredLabels:
    """Labels are joined as in a table. `probability` is the model's own, that all of them are right."""

    path: str
    true: str
    predicted: str
    right: bool
    probability: float
    verdict: Verdict


@dataclass(frozen=True, slots=True)
class LabelScore:
    """`n` photos have the label, and the model gave it to `given`. A figure that needs some is else None."""

    name: str
    n: int
    given: int
    precision: float | None
    recall: float | None
    average_precision: float | None


@dataclass(frozen=True, slots=True)
class GuessedLabels:
    """What always answering `labels`, the best fixed answer for the scored photos, would score."""

    labels: tuple[str, ...]
    f1: float
    mean_average_precision: float


@dataclass(frozen=True, slots=True, repr=False)
class LabelsScore(Shown):
    """`f1` counts all labels together (micro), with its 95% `interval`. `groups` and `units` are a Score's.

    An answer is right if it has every true label and no other, and `all_right` is the share of those.
    """

    on: ScoredOn
    n: int
    f1: float
    interval: Interval
    groups: int
    units: int
    mean_average_precision: float
    all_right: float
    all_right_interval: Interval
    baseline: GuessedLabels
    labels: tuple[LabelScore, ...]
    verdicts: VerdictCounts
    unverified: tuple[str, ...] = ()

    _gist = "on n f1 interval mean_average_precision"

    def rows(self) -> list[Row]:
        """A row for each label."""
        return [row_of(label, columns_of(label)) for label in self.labels]


@dataclass(frozen=True)
class Sigmoids:
    """A label's lead is its probability less its threshold, so it is given from a lead of 0."""

    slopes: Floats
    shifts: Floats
    thresholds: Floats

    def apply(self, outputs: Floats) -> Floats:
        probabilities = _sigmoid(outputs * self.slopes + self.shifts)
        return np.hstack([probabilities, probabilities - self.thresholds])

    def emit(self, graph: Graph, outputs: str) -> None:
        op, shape = graph.op, [len(self.slopes)]
        probabilities = op("Sigmoid", op("Add", op("Mul", outputs, self.slopes), self.shifts))
        graph.output(PROBABILITIES, probabilities, np.float32, shape)
        graph.output(LEADS, op("Sub", probabilities, self.thresholds), np.float32, shape)


@dataclass(frozen=True)
class Multilabel:
    """A target is a flag for each label. An answer's values are their probabilities, then their leads."""

    classes: tuple[str, ...]

    name: ClassVar[str] = "several"
    gives: ClassVar[str] = "several labels"
    is_exclusive: ClassVar[bool] = False
    needs_layout: ClassVar[bool] = False
    tensors: ClassVar[tuple[str, ...]] = (PROBABILITIES, LEADS)
    reading: ClassVar[Mapping[str, Any]] = {"several": True}
    answer_type: ClassVar[type] = Labelling
    explanation_type: ClassVar[type] = ExplainedLabelling
    scored_type: ClassVar[type] = ScoredLabels
    score_type: ClassVar[type] = LabelsScore
    penalties: ClassVar[tuple[float, ...]] = (0.25, 0.06, 1.0)

    @classmethod
    def to_learn(cls, samples: Samples) -> Self:
        scoring = scoring_split(samples.photos)
        learning = [photo for photo in samples.photos if photo.split != scoring]
        _require_enough(learning, samples.name, ())
        present = {label for photo in learning for label in photo.labels}
        return cls(tuple(label for label in samples.labels if label in present))

    def part(self, samples: Extracted) -> Part:
        each = (set(photo.labels) for photo in samples.photos)
        flags = np.array([[name in own for name in self.classes] for own in each], np.bool_)
        return Part.of(samples, flags, np.zeros(len(flags), np.intp), (samples.name,))

    def require_enough(self, train: Part, lost: Sequence[Skipped]) -> None:
        _require_enough(train.photos, train.samples.name, lost)

    def narrowed(self, targets: Flags) -> Flags:
        return targets

    def fit(self, ridge: Ridge, targets: Flags, without: Rows) -> Linear:
        return fit_columns(ridge, targets.astype(np.float64), without)

    def holdout(self, inverse: Floats, targets: Flags, penalty: float) -> Callable[[Rows], Floats]:
        return hold_out_columns(inverse, targets.astype(np.float64))

    def loss(self, outputs: Floats, targets: Flags) -> float:
        slopes, shifts = _fit_sigmoids(outputs, targets)
        return float(_brier(_sigmoid(outputs * slopes + shifts), targets).mean())

    def calibrate(self, outputs: Floats, held_out: Part, rows: Rows, sizes: Labels | None) -> Sigmoids:
        slopes, shifts = _fit_sigmoids(outputs[rows], held_out.targets[rows])
        return Sigmoids(slopes, shifts, _best_thresholds(_sigmoid(outputs[rows] * slopes + shifts)))

    def trust(
        self, outputs: Floats, calibration: Sigmoids, held_out: Part, level: float, more: float = 1
    ) -> Trust:
        values = calibration.apply(outputs)
        chances, right = _chances(values), _are_right(values, held_out.targets)
        tried = _sigmoid(LOG_ODDS).astype(np.float32).tolist()
        shown = (each for each in tried if is_shown(chances >= each, right, held_out.groups, level, more))
        return Trust(next(shown, None), level, thresholds=tuple(calibration.thresholds.tolist()))

    def is_sure(self, values: Floats, trust: Trust) -> Flags:
        return _chances(values) >= (trust.sure_from or 2)

    def emit_is_sure(self, graph: Graph, trust: Trust) -> str:
        op = graph.op
        withheld = graph.cast(op("Less", LEADS, np.float32(0)), np.float32)
        chance = op("ReduceProd", op("Abs", op("Sub", PROBABILITIES, withheld)), keepdims=0)
        return op("GreaterOrEqual", chance, np.float32(trust.sure_from or 2))

    def prediction(self, answers: Answers, row: int, path: str | None, trust: Trust) -> Labelling:
        probabilities, given = _parts(answers.values[row])
        order = np.argsort(-probabilities, kind="stable")
        names = [self.classes[index] for index in order]
        by_label = ByClass(zip(names, probabilities[order].tolist(), strict=True))
        return Labelling(path, tuple(compress(names, given[order])), by_label, answers.verdicts[row])

    def losses(self, values: Floats, targets: Flags) -> Floats:
        return _brier(_parts(values)[0], targets)

    def accuracies(self, values: Floats, targets: Flags) -> Floats:
        return _are_right(values, targets).astype(np.float64)

    def score(self, answers: Answers, test: Part, on: ScoredOn) -> LabelsScore:
        (probabilities, given), true, groups = (
            _parts(answers.values),
            test.targets,
            as_scored(test.groups, on),
        )
        labels = tuple(map(_score_label, self.classes, probabilities.T, given.T, true.T))
        right = _are_right(answers.values, true)
        return LabelsScore(
            on,
            len(test),
            *_f1_with_interval(given, true, groups),
            len(np.unique(groups.known)),
            groups.count(),
            _mean([each.average_precision for each in labels if each.average_precision is not None]),
            *share_with_interval(right, groups),
            self._guess(true),
            labels,
            answers.counts(right),
        )

    def _guess(self, true: Flags) -> GuessedLabels:
        counts = true.sum(axis=0)
        order = np.argsort(-counts, kind="stable")
        f1 = 2 * np.cumsum(counts[order]) / (counts.sum() + len(true) * np.arange(1, len(order) + 1))
        best = tuple(self.classes[index] for index in order[: f1.argmax() + 1])
        return GuessedLabels(best, float(f1.max()), _mean((counts[counts > 0] / len(true)).tolist()))

    def scored(self, answers: Answers, test: Part) -> tuple[ScoredLabels, ...]:
        true, said = (map(self._named, flags) for flags in (test.targets, _parts(answers.values)[1]))
        each = zip(test.photos, true, said, _chances(answers.values).tolist(), answers.verdicts, strict=True)
        return tuple(
            ScoredLabels(photo.path, true, said, said == true, chance, verdict)
            for photo, true, said, chance, verdict in each
        )

    def _named(self, flags: Flags) -> str:
        return as_label(compress(self.classes, flags))

    def suspects(self, answers: Answers, held_out: Part) -> Iterator[Finding]:
        """Each label is a choice between two classes. A photo is listed for the one that is most in doubt."""
        (probabilities, given), true, photos = _parts(answers.values), held_out.targets, held_out.photos
        wrong = np.zeros(true.shape)
        for column in np.flatnonzero(np.minimum(true.sum(axis=0), (~true).sum(axis=0)) >= FEWEST_TO_DOUBT):
            both = np.column_stack([1 - probabilities[:, column], probabilities[:, column]])
            wrong[:, column] = chances_of_wrong_label(both, true[:, column].astype(np.intp))
        wrong[given == true] = 0
        most = wrong.max(axis=1)
        for row in np.argsort(-most, kind="stable")[: (most > WORTH_A_LOOK).sum()]:
            column, mended = wrong[row].argmax(), true[row] ^ (wrong[row] > WORTH_A_LOOK)
            name, chance = self.classes[column], float(abs(probabilities[row, column] - true[row, column]))
            found = f'is not labelled "{name}" but seems to show it'
            if true[row, column]:
                found = f'is labelled "{name}" but does not seem to show it'
            yield Finding(
                "suspect-label",
                (photos[row].path,),
                f"This photo {found}.",
                photos[row].label,
                self._named(mended),
                chance,
            ).advising(LOOK_FIRST)


def _require_enough(photos: Sequence[Photo], name: str, lost: Sequence[Skipped]) -> None:
    require_photos(photos, name, lost, "several labels")
    if len({photo.label for photo in photos}) == 1:
        raise DataError(
            f'Every training photo of {name} is labelled "{photos[0].label}", so there is nothing to learn. '
            "Add photos with other labels, or name another column with --label-column."
        )


def _parts(values: Floats) -> tuple[Floats, Flags]:
    """The probabilities, and which labels are given."""
    probabilities, leads = np.split(values, 2, axis=-1)
    return probabilities, leads >= 0


def _are_right(values: Floats, targets: Flags) -> Flags:
    return np.asarray((_parts(values)[1] == targets).all(axis=1))


def _chances(values: Floats) -> Floats:
    """Of being right about every label, were they independent."""
    probabilities, given = _parts(values)
    return np.asarray(np.where(given, probabilities, 1 - probabilities).prod(axis=1))


def _brier(probabilities: Floats, targets: Flags) -> Floats:
    return np.asarray(2 * np.square(probabilities - targets, dtype=np.float64).sum(axis=1))


def _sigmoid(logits: Floats) -> Floats:
    return np.asarray(0.5 + 0.5 * np.tanh(logits / 2))


def _fit_sigmoids(outputs: Floats, targets: Flags) -> tuple[Floats, Floats]:
    """Each label's slope and shift by Platt's scaling, whose soft targets keep a rare label modest."""
    having, spread = targets.sum(axis=0), outputs.std(axis=0) + 0.01
    soft = np.where(targets, (having + 1) / (having + 2), 1 / (len(targets) - having + 2))
    centre, share = outputs.mean(axis=0), soft.mean(axis=0)
    inputs = np.stack([(outputs - centre) / spread, np.ones_like(outputs)]).transpose(2, 1, 0)
    fitted = np.column_stack([np.ones_like(share), np.log(share / (1 - share))])
    penalty = np.array([SLOPE_PENALTY, 1e-6])
    for _ in range(MOST_STEPS):  # of Newton's method, for all the labels at once
        stated = _sigmoid(inputs @ fitted[..., None])
        gradient = inputs.mT @ (stated - soft.T[..., None]) + (penalty * (fitted - USUAL_SLOPE))[..., None]
        step = np.linalg.solve(inputs.mT @ (inputs * stated * (1 - stated)) + np.diag(penalty), gradient)
        step /= np.maximum(1, np.abs(inputs @ step).max(axis=1, keepdims=True) / LONGEST_STEP)
        before, fitted = fitted, np.maximum(fitted - step[..., 0], [LEAST_SLOPE, -np.inf])
        if np.abs(fitted - before).max() < 1e-3:
            break
    slopes = fitted[:, 0] / spread
    return slopes.astype(np.float32), (fitted[:, 1] - slopes * centre).astype(np.float32)


def _best_thresholds(probabilities: Floats) -> Floats:
    """By the F1 that the probabilities expect, which is far steadier than the one that few photos count."""

    def expected_f1(threshold: float) -> Floats:
        given = probabilities >= threshold
        return np.asarray((probabilities * given).sum(axis=0) / (probabilities + given).sum(axis=0))

    return np.asarray(THRESHOLDS[np.argmax(list(map(expected_f1, THRESHOLDS)), axis=0)], np.float32)


def _f1_with_interval(given: Flags, true: Flags, groups: Groups) -> tuple[float, Interval]:
    """Among the labels that are given or true, a share J are both, and F1 is 2J / (1 + J)."""
    rows, columns = np.nonzero(given | true)
    if not len(rows):
        return 1.0, (0.0, 1.0)
    share, (low, high) = share_with_interval((given & true)[rows, columns], groups[rows])
    return 2 * share / (1 + share), (2 * low / (1 + low), 2 * high / (1 + high))


def _score_label(name: str, probabilities: Floats, given: Flags, true: Flags) -> LabelScore:
    found, count, said = int((given & true).sum()), int(true.sum()), int(given.sum())
    precision = found / said if said else None
    if not count:
        return LabelScore(name, 0, said, precision, None, None)
    # For each photo that has the label: how many of those, and how many of all, are at least as likely.
    hits, ahead = (
        np.searchsorted(np.sort(-among), -probabilities[true], side="right")
        for among in (probabilities[true], probabilities)
    )
    return LabelScore(name, count, said, precision, found / count, float(np.mean(hits / ahead)))


def _mean(figures: Sequence[float]) -> float:
    return sum(figures) / max(1, len(figures))
