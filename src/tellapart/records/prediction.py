"""A model's answer for one photo. `path` is None for a photo that was given as bytes or pixels."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

Verdict = Literal["sure", "unsure", "unfamiliar"]


@dataclass(frozen=True, slots=True)
class Prediction:
    """`label` is the best class whatever the verdict, and `probabilities` starts with it.

    `shortlist` holds the classes to consider: one if sure, a few if unsure, none if unfamiliar.
    """

    path: str | None
    label: str
    probability: float
    verdict: Verdict
    probabilities: Mapping[str, float]
    shortlist: tuple[str, ...]


@dataclass(frozen=True, slots=True)
class Explanation:
    """`picture` is the file that shows the photo with a heat map of the evidence for `label`."""

    path: str | None
    label: str
    probability: float
    verdict: Verdict
    picture: str


@dataclass(frozen=True, slots=True)
class Failure:
    path: str | None
    error: str
