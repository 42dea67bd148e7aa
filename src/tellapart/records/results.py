"""What `audit`, `evaluate` and `train` return."""

from dataclasses import dataclass, field

from tellapart.records.card import Card
from tellapart.records.composition import Composition
from tellapart.records.finding import Finding
from tellapart.records.prediction import Failure, Prediction, Verdict
from tellapart.records.score import Score
from tellapart.records.skipped import Skipped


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


@dataclass(frozen=True, kw_only=True)
class Audit:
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


@dataclass(frozen=True, kw_only=True)
class Evaluation(Audit):
    """`left_out` lists photos that were read, and so are `used`, but would have flattered the score."""

    model: str
    score: Score
    left_out: tuple[Skipped, ...]
    card: Card = field(repr=False)
    scored: tuple[ScoredPhoto, ...] = field(repr=False)


@dataclass(frozen=True, kw_only=True)
class Training(Evaluation):
    """`previous` is where the model that this one replaced is kept."""

    learning_curve: tuple[CurvePoint, ...]
    previous: str | None


@dataclass(frozen=True, slots=True)
class Demo:
    training: Training
    predictions: tuple[Prediction | Failure, ...]
    composition: Composition | Failure


@dataclass(frozen=True, slots=True)
class CacheState:
    folder: str
    feature_bytes: int
    feature_limit_bytes: int
    download_bytes: int
    checkpoint_bytes: int
