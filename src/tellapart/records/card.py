"""Everything that a model file says about itself. It holds no photo, thumbnail or path."""

from dataclasses import dataclass, field

from tellapart.records.preparation import Preparation
from tellapart.records.recipe import Recipe
from tellapart.records.score import Score

FORMAT = 1


@dataclass(frozen=True, slots=True)
class Trust:
    """The thresholds behind the verdicts.

    `sure_from` is None if held-out photos could not show that any answers are right as often as promised.
    An unsure answer lists classes, the likeliest first, until their probabilities reach `shortlist_mass`.
    """

    sure_from: float | None
    shortlist_mass: float


@dataclass(frozen=True, slots=True)
class Head:
    """The settings that cross-validation chose."""

    mix: str
    penalty: float


@dataclass(frozen=True, slots=True)
class Epoch:
    loss: float
    accuracy: float
    validation_loss: float
    validation_accuracy: float


@dataclass(frozen=True, slots=True)
class Card:
    """`photos` counts each class's training photos, and `seen` joins an 8-byte hash of each.

    `renamed` maps the data's own class names to the model's, where they were changed.
    `history` is empty for a head, which is fitted in one step.
    """

    format: int
    made_with: str
    classes: tuple[str, ...]
    photos: tuple[int, ...]
    recipe: Recipe
    preparation: Preparation
    licence: str
    head: Head
    trust: Trust
    score: Score | None = None
    history: tuple[Epoch, ...] = ()
    synthetic: bool = False
    renamed: dict[str, str] = field(default_factory=dict)
    seen: bytes = field(default=b"", repr=False)
