"""What share of a photo is each class."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Composing:
    """What the Card keeps about a model's class map."""


@dataclass(frozen=True, slots=True)
class Composition:
    path: str | None
