"""What `compare` returns."""

from dataclasses import dataclass
from typing import Generic, Literal, TypeVar

from tellapart.records.skipped import Skipped
from tellapart.records.values import Row, Shown, columns_of, row_of

T = TypeVar("T")


@dataclass(frozen=True, slots=True)
class Both(Generic[T]):
    old: T
    new: T


@dataclass(frozen=True, slots=True)
class Change:
    """A photo that one model does clearly better on, with the truth and the two answers."""

    path: str
    change: Literal["fixed", "broken"]
    true: str | float
    old: str | float
    new: str | float


@dataclass(frozen=True, kw_only=True, repr=False)
class Comparison(Shown):
    """Two models on the same `n` photos, in so many independent `groups`, which neither learned from.

    Models of classes have an `accuracy`, which for several labels counts photos with all of them right.
    Models of numbers, and any against masks, have their score's `error`. `lacks` names the classes of these
    photos that a model does not know. Luck alone gives a difference this large with the chance `p_value`,
    and `better` is None unless that is small.
    """

    models: Both[str]
    task: str
    n: int
    groups: int
    accuracy: Both[float] | None
    error: Both[float] | None
    unit: str | None
    fixed: int
    broken: int
    better: Literal["old", "new"] | None
    p_value: float
    lacks: Both[tuple[str, ...]]
    changes: tuple[Change, ...]
    skipped: tuple[Skipped, ...] = ()
    left_out: tuple[Skipped, ...] = ()
    notes: tuple[str, ...] = ()
    report: str | None = None

    _gist = "n accuracy error fixed broken better"

    def rows(self) -> list[Row]:
        """A row for each photo that was fixed or broken."""
        return [row_of(change, columns_of(Change)) for change in self.changes]
