"""What the pipeline needs of a task. It asks nothing else about what is predicted."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar, Protocol, Self

import numpy as np

from tellapart.arrays import Flags, Floats, Labels, Rows, Targets
from tellapart.data.rows import ROWS_AT_ONCE, ManyFeatures, in_batches
from tellapart.data.samples import Samples
from tellapart.records.card import Trust
from tellapart.records.prediction import Verdict
from tellapart.records.results import Finding
from tellapart.records.score import ScoredOn, VerdictCounts
from tellapart.records.skipped import Skipped

if TYPE_CHECKING:  # `predict` needs a task too, and must not wait for onnx and SciPy.
    from tellapart.data.extracted import Extracted
    from tellapart.data.split import Part
    from tellapart.encoders.graph import Graph
    from tellapart.tasks.ridge import Ridge


@dataclass(frozen=True)
class Linear:
    weight: Floats
    bias: Floats

    def outputs(self, features: ManyFeatures) -> Floats:
        outputs = np.empty((len(features), len(self.bias)), np.result_type(self.weight, self.bias))
        for rows in in_batches(np.arange(len(features)), ROWS_AT_ONCE):
            outputs[rows] = features[rows] @ self.weight + self.bias
        return outputs


@dataclass(frozen=True)
class Answers:
    """A row for each photo. `values` are the task's tensors side by side, such as each class's probability.

    A strangeness above 1 means that the photo is unlike the training photos. A model that looks at a
    photo's parts also flags its `rivals`: the other classes that it shows. A class that is `caught` is
    named even if another is likelier.
    """

    values: Floats
    strangeness: Floats
    is_sure: Flags
    rivals: Flags | None = None
    caught: Flags | None = None

    def __getitem__(self, rows: Rows | Flags) -> Self:
        return replace(self, **{name: column[rows] for name, column in self._columns().items()})

    @classmethod
    def joined(cls, answers: Sequence[Self]) -> Self:
        """One model's answers, in one."""
        names = answers[0]._columns()
        return cls(**{name: np.concatenate([getattr(each, name) for each in answers]) for name in names})

    def _columns(self) -> dict[str, Any]:
        return {
            each.name: column for each in fields(self) if (column := getattr(self, each.name)) is not None
        }

    def catching(self, column: int, threshold: Floats | float) -> Self:
        """Names one class from this probability on. An answer that passes over a likelier class is unsure."""
        caught = np.zeros_like(self.values, np.bool_)
        caught[:, column] = self.values[:, column] >= threshold
        is_overridden = caught[:, column] & (self.values.argmax(axis=1) != column)
        return replace(self, caught=caught, is_sure=self.is_sure & ~is_overridden)

    @property
    def ranking(self) -> Floats:
        """The values, with a class that was `caught` put ahead."""
        return self.values if self.caught is None else self.values + self.caught

    @property
    def best(self) -> Labels:
        """The class that each answer names."""
        best: Labels = self.ranking.argmax(axis=1)
        return best

    @property
    def probability(self) -> Floats:
        """Of the class that each answer names."""
        return self.values[np.arange(len(self.values)), self.best]

    @cached_property
    def verdicts(self) -> list[Verdict]:
        familiar = np.where(self.is_sure, "sure", "unsure")
        return list(np.where(self.strangeness > 1, "unfamiliar", familiar).tolist())

    def counts(self, right: Flags) -> VerdictCounts:
        verdicts, sure = Counter(self.verdicts), self.is_sure & (self.strangeness <= 1)
        return VerdictCounts(
            verdicts["sure"], int((sure & right).sum()), verdicts["unsure"], verdicts["unfamiliar"]
        )


class Calibration(Protocol):
    """From a head's raw outputs to values that mean what they say."""

    def apply(self, outputs: Floats) -> Floats: ...

    def emit(self, graph: Graph, outputs: str) -> None:
        """The same in a graph, as the task's `tensors`."""


class Task(Protocol):
    """`name` is stored in the card, and `gives` says in words what an answer is.

    It `is_exclusive` if each photo is of exactly one of the `classes`, as sorting, shares and tuning need.
    With `needs_layout`, its head may also read where things are in the photo.

    `reading` tells `open_dataset` how to read the labels. The four records are shown by their fields, unless
    reports/ has better views: an Answer, the same with a `picture`, a scored photo, and the score. A score
    has `on`, `n`, `groups`, `units`, `verdicts` and `unverified`, and its main figure is the first.
    """

    name: ClassVar[str]
    gives: ClassVar[str]
    is_exclusive: ClassVar[bool]
    needs_layout: ClassVar[bool]
    tensors: ClassVar[tuple[str, ...]]
    reading: ClassVar[Mapping[str, Any]]
    answer_type: ClassVar[type]
    explanation_type: ClassVar[type]
    scored_type: ClassVar[type]
    score_type: ClassVar[type]

    def __init__(self, classes: tuple[str, ...]) -> None: ...

    @property
    def classes(self) -> tuple[str, ...]: ...

    # The data

    @classmethod
    def to_learn(cls, samples: Samples) -> Self:
        """Refuses, before any photo is read, data that cannot make a model."""

    def part(self, samples: Extracted) -> Part:
        """All the photos that have a target."""

    def require_enough(self, train: Part, lost: Sequence[Skipped]) -> None:
        """Refuses what is left to learn from, once the `lost` photos are gone."""

    # The answers

    def is_sure(self, values: Floats, trust: Trust) -> Flags: ...

    def prediction(self, answers: Answers, row: int, path: str | None, trust: Trust) -> Any: ...

    def losses(self, values: Floats, targets: Targets) -> Floats:
        """What a search compares, for each photo."""

    def accuracies(self, values: Floats, targets: Targets) -> Floats:
        """1 for a perfect answer, and 0 for a mistake."""

    def score(self, answers: Answers, test: Part, on: ScoredOn) -> Any: ...

    def scored(self, answers: Answers, test: Part) -> tuple[Any, ...]:
        """A record for each photo."""

    def suspects(self, answers: Answers, held_out: Part) -> Iterable[Finding]:
        """The targets that look wrong."""


class HeadTask(Task, Protocol):
    """One that a linear head on a whole photo's features answers. `penalties` has the usual one first."""

    penalties: ClassVar[tuple[float, ...]]

    def narrowed(self, targets: Targets) -> Targets:
        """Some photos' targets, as a task of their own."""

    def fit(self, ridge: Ridge, targets: Targets, without: Rows) -> Linear:
        """On the scaled features of all photos but some."""

    def holdout(self, inverse: Floats, targets: Targets, penalty: float) -> Callable[[Rows], Floats]:
        """Gives any photos' outputs as `fit` without them would, from the inverse of the penalised kernel."""

    def loss(self, outputs: Floats, targets: Targets) -> float:
        """What settings are chosen by, however the outputs are scaled. A clear mistake costs about 2."""

    def calibrate(self, outputs: Floats, held_out: Part, rows: Rows, sizes: Labels | None) -> Calibration:
        """On the held-out outputs in `rows`. `sizes` are the strata's, for a head from `fit`."""

    def trust(
        self, outputs: Floats, calibration: Any, held_out: Part, level: float, more: float = 1
    ) -> Trust:
        """The verdicts' thresholds. With `more` above 1, the photos stand for that many times as many."""

    def emit_is_sure(self, graph: Graph, trust: Trust) -> str: ...
