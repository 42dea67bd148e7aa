"""What `audit`, `evaluate` and `train` return."""

from dataclasses import dataclass, replace
from typing import Any, Generic, Literal, get_args

from tellapart.records.card import Card, Feeding
from tellapart.records.comparison import Comparison
from tellapart.records.composition import Composition
from tellapart.records.prediction import Failure, Predictions, Verdict
from tellapart.records.score import AnyScore, BySpecimen, Score
from tellapart.records.skipped import Skipped
from tellapart.records.values import Row, Shown, columns_of, row_of

FindingKind = Literal[
    "lost-class",
    "one-class",
    "leak",
    "conflict",
    "group-pattern",
    "shortcut",
    "single-group",
    "suspect-label",
    "tiny-class",
    "blank",
    "duplicate",
    "uneven-classes",
    "dark",
    "blurred",
    "tiny-photo",
    "unread-frames",
    "unread-bands",
]
MOST_SERIOUS_FIRST: tuple[FindingKind, ...] = get_args(FindingKind)


@dataclass(frozen=True, slots=True, repr=False)
class Finding(Shown):
    """`message` says what was found and what to do, without repeating `paths`. If others of its kind may
    end in the same words, those are also its `advice`.

    A suspect label has one path, its present `label`, and the `likelier` one with its `probability`.
    """

    kind: FindingKind
    paths: tuple[str, ...]
    message: str
    label: str | None = None
    likelier: str | None = None
    probability: float | None = None
    advice: str = ""

    def advising(self, advice: str) -> "Finding":
        return replace(self, message=f"{self.message} {advice}", advice=advice)


@dataclass(frozen=True, slots=True)
class ClassCount:
    name: str
    train: int
    val: int
    test: int


@dataclass(frozen=True, slots=True)
class ScoredPhoto:
    """`probability` is that of the predicted class."""

    path: str
    true: str
    predicted: str
    right: bool
    probability: float
    verdict: Verdict


@dataclass(frozen=True, slots=True)
class CurvePoint:
    """The cross-validated accuracy of a model that learns from only `photos` photos."""

    photos: int
    accuracy: float


@dataclass(frozen=True, kw_only=True, repr=False)
class Audit(Shown):
    """Every input file is counted in `used` or listed in `skipped`.

    `name` is the data's name, `command` repeats the run, and `report` is the HTML file, if one was written.
    """

    name: str
    classes: tuple[str, ...]
    used: int
    skipped: tuple[Skipped, ...]
    counts: tuple[ClassCount, ...]
    findings: tuple[Finding, ...]
    notes: tuple[str, ...]
    command: str
    report: str | None
    is_labelled: bool = True

    _gist = "name classes used skipped findings"

    def rows(self) -> list[Row]:
        return self.finding_rows()

    def finding_rows(self) -> list[Row]:
        """A row for each path of each finding, or one without a path. `finding` is its index."""
        details = [column for column in columns_of(Finding) if column not in ("paths", "advice")]
        return [
            {"finding": index, "path": path, **row}
            for index, finding in enumerate(self.findings)
            for row in [row_of(finding, details)]
            for path in finding.paths or [None]
        ]


@dataclass(frozen=True, kw_only=True, repr=False)
class Evaluation(Audit, Generic[AnyScore]):
    """`left_out` lists photos that were read, and so are `used`, but would have flattered the score."""

    model: str
    score: AnyScore
    left_out: tuple[Skipped, ...]
    card: Card[AnyScore]
    scored: tuple[Any, ...]
    by_specimen: BySpecimen[AnyScore] | None = None

    _gist = "model classes used skipped findings score"

    def rows(self) -> list[Row]:
        """A row for each scored photo, with the columns of `--csv`."""
        return [row_of(photo, columns_of(photo)) for photo in self.scored]


@dataclass(frozen=True, kw_only=True, repr=False)
class Training(Evaluation[AnyScore]):
    """`previous` is where the model that this one replaced is kept, and `comparison` how the two compare.

    `unreached` counts the `skipped` photos that a time budget did not get to.
    """

    unreached: int

    learning_curve: tuple[CurvePoint, ...]
    previous: str | None
    comparison: Comparison | None = None


@dataclass(frozen=True, slots=True, repr=False)
class Demo(Shown):
    training: Training
    predictions: Predictions
    composition: Composition | Failure


@dataclass(frozen=True, slots=True, repr=False)
class CacheState(Shown):
    folder: str
    feature_bytes: int
    feature_limit_bytes: int
    download_bytes: int
    checkpoint_bytes: int


@dataclass(frozen=True, kw_only=True, repr=False)
class Export(Shown):
    """`model` is the float file of `size` bytes, and `labels` the one that lists any `classes`.

    `synthetic` says that it learned from drawn pictures.
    `score` is the float file's own. Without data it is None, and no photo is `used`, `skipped` or `left_out`.
    """

    model: str
    labels: str | None
    classes: tuple[str, ...]
    size: int
    opset: int
    notes: tuple[str, ...]
    synthetic: bool
    score: Any = None
    used: int = 0
    skipped: tuple[Skipped, ...] = ()
    left_out: tuple[Skipped, ...] = ()


@dataclass(frozen=True, kw_only=True, repr=False)
class Import(Shown):
    """`warnings` say what may make the answers wrong. `score`, `used` and the two lists come with data.

    `previous` is where the model that this one replaced is kept.
    """

    model: str
    classes: tuple[str, ...]
    feeding: Feeding
    warnings: tuple[str, ...]
    score: Score | None
    used: int
    skipped: tuple[Skipped, ...]
    left_out: tuple[Skipped, ...]
    notes: tuple[str, ...]
    previous: str | None
    card: Card

    _gist = "model classes feeding warnings score"
