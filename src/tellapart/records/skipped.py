"""A file that was not used."""

from dataclasses import dataclass

NOT_REACHED = "The time ran out before its turn."


@dataclass(frozen=True, slots=True)
class Skipped:
    path: str
    reason: str
