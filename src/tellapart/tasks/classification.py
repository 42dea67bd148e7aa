"""The task of giving a photo one label.

Its head is linear discriminant analysis with a ridge penalty. Under cross-validation that beat plain ridge
regression on fine distinctions, and matched it elsewhere.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import compress
from pathlib import PurePath
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np

from tellapart.arrays import Flags, Floats, Labels, Rows
from tellapart.data.layouts.quantities import is_number
from tellapart.data.samples import MASK_REASON, USE_MASKS, Photo, Samples
from tellapart.data.split import Part, scoring_split
from tellapart.data.subsets import FEWEST_TO_TRAIN
from tellapart.encoders.runtime import LABEL, PROBABILITIES
from tellapart.errors import DataError
from tellapart.records.card import Trust
from tellapart.records.prediction import Explanation, Prediction
from tellapart.records.results import Finding, ScoredPhoto
from tellapart.records.score import Score, ScoredOn
from tellapart.records.skipped import Skipped
from tellapart.records.values import ByClass
from tellapart.tasks.calibration import (
    NEVER,
    Temperature,
    best_inverse_temperature,
    brier_losses,
    fit_temperature,
)
from tellapart.tasks.intervals import as_scored
from tellapart.tasks.metrics import score_labels
from tellapart.tasks.suspects import suspect_labels
from tellapart.tasks.task import Answers, Linear
from tellapart.tasks.trust import fit_trust
from tellapart.wording import amount, listed

if TYPE_CHECKING:
    from tellapart.data.extracted import Extracted
    from tellapart.encoders.graph import Graph
    from tellapart.tasks.ridge import Ridge


@dataclass(frozen=True)
class Classification:
    """A target is the position of a photo's class, and so is its stratum."""

    classes: tuple[str, ...]

    name: ClassVar[str] = "label"
    gives: ClassVar[str] = "one class"
    is_exclusive: ClassVar[bool] = True
    needs_layout: ClassVar[bool] = False
    tensors: ClassVar[tuple[str, ...]] = (PROBABILITIES,)
    reading: ClassVar[Mapping[str, Any]] = {}
    answer_type: ClassVar[type] = Prediction
    explanation_type: ClassVar[type] = Explanation
    scored_type: ClassVar[type] = ScoredPhoto
    score_type: ClassVar[type] = Score
    penalties: ClassVar[tuple[float, ...]] = (0.25, 0.06, 1.0)

    @classmethod
    def to_learn(cls, samples: Samples) -> Self:
        scoring = scoring_split(samples.photos)
        learning = [photo for photo in samples.photos if photo.split != scoring]
        present = {photo.label for photo in learning}
        task = cls(tuple(name for name in samples.classes if name in present))
        if len(task.classes) < 2:
            found = f"only one class, {listed(task.classes)}," if task.classes else "no photos"
            advice = "Put each class's photos in a folder of its own, by hand or with `tellapart sort`."
            advice += f" {USE_MASKS}" * any(each.reason == MASK_REASON for each in samples.skipped)
            raise DataError(
                f"{samples.name} has {found} to train on; training needs two classes or more. {advice}"
            )
        task._require_enough(learning, samples, ())
        return task

    def part(self, samples: Extracted) -> Part:
        position = {name: index for index, name in enumerate(self.classes)}
        labels = np.array([position.get(photo.label, -1) for photo in samples.photos], np.intp)
        return Part.of(samples, labels, labels, self.classes)

    def require_enough(self, train: Part, lost: Sequence[Skipped]) -> None:
        self._require_enough(
            train.photos, train.samples.only(train.samples.photos + train.samples.unread), lost
        )

    def _require_enough(self, usable: Sequence[Photo], samples: Samples, lost: Sequence[Skipped]) -> None:
        counts = Counter(photo.label for photo in usable)
        if not (short := [name for name in self.classes if counts[name] < FEWEST_TO_TRAIN]):
            return
        name, *others = short
        paths = [photo.path for photo in samples.photos if photo.label == name and photo.split != "test"]
        why = next((f" {skip.path} cannot be used: {skip.reason}" for skip in lost if skip.path in paths), "")
        also = f" The same goes for {listed(others)}." if others else ""
        where = "among those that --limit kept" if samples.is_subset else f"in {PurePath(paths[0]).parent}"
        advice = "Raise --limit." if samples.is_subset else "Add photos or remove the class."
        if len(self.classes) > 2 and all(map(is_number, self.classes)):
            why += " If the labels are counts or measurements, use train --number."
        raise DataError(
            f'Class "{name}" has {amount(counts[name], "usable photo")} {where}; '
            f"training needs {FEWEST_TO_TRAIN}. {advice}{also}{why}"
        )

    def narrowed(self, targets: Labels) -> Labels:
        return np.unique(targets, return_inverse=True)[1]

    def fit(self, ridge: Ridge, targets: Labels, without: Rows) -> Linear:
        means, counts = ridge.means(without)
        weight = ridge.solve(without, means.T)
        return Linear(weight, np.where(counts, -0.5 * (means.T * weight).sum(axis=0), NEVER))

    def holdout(self, inverse: Floats, targets: Labels, penalty: float) -> Callable[[Rows], Floats]:
        """With G the inverse and Y the one-hot labels, the discriminant's logits are
        `ridge scores @ W - diag(W) / 2 + 1 / (2 * class size)`, where `W = (penalty * Y'GY)^-1`.
        """
        one_hot = np.equal.outer(targets, np.arange(targets.max() + 1)).astype(np.float64)
        weights = inverse @ one_hot
        all_between, all_counts = one_hot.T @ weights, one_hot.sum(axis=0)

        def logits(rows: Rows) -> Floats:
            counts = all_counts - one_hot[rows].sum(axis=0)
            learned = np.flatnonzero(counts)
            residuals = np.linalg.solve(inverse[np.ix_(rows, rows)], weights[rows])
            between = (all_between - weights[rows].T @ residuals)[np.ix_(learned, learned)]
            mixing = np.linalg.inv(penalty * between)
            found = np.full((len(rows), len(counts)), NEVER, np.float32)
            scores = (one_hot[rows] - residuals)[:, learned]
            found[:, learned] = scores @ mixing + (1 / counts[learned] - mixing.diagonal()) / 2
            return found

        return logits

    def loss(self, outputs: Floats, targets: Labels) -> float:
        return best_inverse_temperature(outputs, targets)[1]

    def calibrate(self, outputs: Floats, held_out: Part, rows: Rows, sizes: Labels | None) -> Temperature:
        return fit_temperature(outputs, held_out.targets, rows, sizes)

    def trust(
        self, outputs: Floats, calibration: Temperature, held_out: Part, level: float, more: float = 1
    ) -> Trust:
        return fit_trust(outputs, calibration, held_out.targets, held_out.groups, level, more)

    def is_sure(self, values: Floats, trust: Trust) -> Flags:
        sure: Flags = values.max(axis=1) >= self._thresholds(trust)[values.argmax(axis=1)]
        return sure

    def emit_is_sure(self, graph: Graph, trust: Trust) -> str:
        # Every threshold is above a half, so only the best class can reach its own.
        above = graph.op("ReduceMax", graph.op("Sub", PROBABILITIES, self._thresholds(trust)), keepdims=0)
        is_sure = graph.op("GreaterOrEqual", above, np.float32(0))
        if not trust.catch:
            return is_sure
        named = graph.op("Gather", PROBABILITIES, LABEL)
        return graph.op("And", is_sure, graph.op("Greater", named, np.float32(0.5)))

    def _thresholds(self, trust: Trust) -> Floats:
        return np.array([each or 2 for each in trust.sure_by_class or [None] * len(self.classes)], np.float32)

    def prediction(self, answers: Answers, row: int, path: str | None, trust: Trust) -> Prediction:
        order = np.argsort(-answers.ranking[row], kind="stable")
        names, ranked = [self.classes[index] for index in order], answers.values[row, order]
        needed = int(np.searchsorted(np.cumsum(ranked), trust.shortlist_mass)) + 1
        verdict = answers.verdicts[row]
        shortlist = tuple(names[: {"sure": 1, "unsure": max(2, needed), "unfamiliar": 0}[verdict]])
        if verdict == "unsure" and answers.rivals is not None and answers.rivals[row].any():
            is_listed = answers.rivals[row, order] | (np.arange(len(order)) < needed)
            shortlist = tuple(compress(names, is_listed))
        probabilities = ByClass(zip(names, ranked.tolist(), strict=True))
        return Prediction(path, names[0], probabilities[names[0]], verdict, probabilities, shortlist)

    def losses(self, values: Floats, targets: Labels) -> Floats:
        return brier_losses(values, values[np.arange(len(targets)), targets])

    def accuracies(self, values: Floats, targets: Labels) -> Floats:
        right: Floats = (values.argmax(axis=1) == targets).astype(np.float64)
        return right

    def score(self, answers: Answers, test: Part, on: ScoredOn) -> Score:
        return score_labels(answers, test.targets, self.classes, as_scored(test.groups, on), on)

    def scored(self, answers: Answers, test: Part) -> tuple[ScoredPhoto, ...]:
        predicted = (self.classes[best] for best in answers.best)
        each = zip(test.photos, predicted, answers.probability.tolist(), answers.verdicts, strict=True)
        return tuple(
            ScoredPhoto(photo.path, photo.label, said, said == photo.label, probability, verdict)
            for photo, said, probability, verdict in each
        )

    def suspects(self, answers: Answers, held_out: Part) -> Iterable[Finding]:
        return suspect_labels(held_out.photos, answers.values, held_out.targets, self.classes)
