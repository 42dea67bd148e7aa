"""A model's answer for one photo. `path` is None for a photo that was given as bytes or pixels."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal, NoReturn

Verdict = Literal["sure", "unsure", "unfamiliar"]


class Probabilities(dict[str, float]):
    """Read-only, yet a dict to json, pickle and pandas, which a mapping proxy is not."""

    def _refuse(self, *arguments: Any, **options: Any) -> NoReturn:
        raise TypeError("A prediction's probabilities cannot be changed. Copy them with dict().")

    __setitem__ = __delitem__ = __ior__ = clear = pop = popitem = setdefault = update = _refuse

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (dict(self),)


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
