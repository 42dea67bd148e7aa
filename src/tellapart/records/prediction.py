"""A model's answer for one photo. `path` is None for a photo that was given as bytes or pixels."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields, replace
from typing import Any, Literal, Self

from tellapart.records.values import (
    ByClass,
    PerPhoto,
    Row,
    Shown,
    class_columns,
    columns_of,
    in_words,
    row_of,
)

Verdict = Literal["sure", "unsure", "unfamiliar"]


class Answer(Shown):
    """What every task's answer is. The fields of a subclass give its JSON, its row and its line of text."""

    __slots__ = ()
    path: str | None
    verdict: Verdict

    def in_words(self: Any, unit: str | None = None) -> str:
        said = (each.name for each in fields(self) if each.name not in ("path", "verdict", "picture"))
        return "; ".join(f"{name} {in_words(getattr(self, name))}" for name in said)

    def top(self, count: int | None) -> Self:
        """With the probabilities of only the likeliest classes, if it has any."""
        return self

    def explained(self, kind: Any, picture: str) -> Any:
        """As a record of another `kind`, which has a `picture`."""
        shared = {each.name: getattr(self, each.name) for each in fields(kind) if each.name != "picture"}
        return kind(**shared, picture=picture)

    def rows(self: Any) -> list[Row]:
        return Predictions([self], kind=type(self)).rows()


@dataclass(frozen=True, slots=True, repr=False)
class Prediction(Answer):
    """`label` is the likeliest class, or the one that `--catch` names. `probabilities` starts with it.

    `shortlist` holds the classes to consider: one if sure, a few if unsure, none if unfamiliar.
    """

    path: str | None
    label: str
    probability: float
    verdict: Verdict
    probabilities: Mapping[str, float]
    shortlist: tuple[str, ...]

    _gist = "path label probability verdict"

    def top(self, count: int | None) -> Self:
        return replace(self, probabilities=ByClass(list(self.probabilities.items())[:count]))


@dataclass(frozen=True, slots=True, repr=False)
class Explanation(Answer):
    """`picture` is the file that shows the photo with a heat map of the evidence for `label`."""

    path: str | None
    label: str
    probability: float
    verdict: Verdict
    picture: str


@dataclass(frozen=True, slots=True, repr=False)
class Failure(Shown):
    path: str | None
    error: str


def answer_columns(kind: type = Prediction, classes: Sequence[str] = ()) -> tuple[str, ...]:
    return *columns_of(kind), "error", *class_columns(kind, classes)


class Predictions(PerPhoto[Prediction | Failure]):
    def rows(self) -> list[Row]:
        """The columns of `predict --csv`, and then `p_NAME` with the probability of each class."""
        # Not probability_NAME: in the CSV file, probability_2 is the runner-up's, and a class may be "2".
        columns = {name: f"p_{name}" for name in self._classes_in("probabilities")}
        own = answer_columns(self._kind or Prediction, self._classes_in("shares"))
        rows = [row_of(answer, own) for answer in self]
        columns = (
            columns if "probabilities" in {each.name for each in fields(self._kind or Prediction)} else {}
        )
        for row, answer in zip(rows, self, strict=True):
            probabilities = getattr(answer, "probabilities", {})
            row.update({column: probabilities.get(name) for name, column in columns.items()})
        return rows


@dataclass(frozen=True, slots=True, repr=False)
class Specimen(Shown):
    """The `answer` for a `group`, from the photos in `paths`. Its fields, such as `label`, are here too."""

    group: str
    answer: Any
    paths: tuple[str, ...]
    unread: tuple[str, ...]

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "answer"), name)

    def rows(self) -> list[Row]:
        return Specimens([self], kind=type(self.answer)).rows()

    def under(self, path: str) -> Any:
        """The answer, as if for one photo of this name."""
        return replace(self.answer, path=path)

    def members(self, top: int | None = None) -> dict[str, Any]:
        """As one flat record."""
        answer = self.answer.top(top)
        said = {each.name: getattr(answer, each.name) for each in fields(answer) if each.name != "path"}
        return {"group": self.group, **said, "paths": self.paths, "unread": self.unread}


def specimen_columns(kind: type, classes: Sequence[str] = ()) -> tuple[str, ...]:
    said = (column for column in columns_of(kind) if column != "path")
    return "group", *said, "paths", "error", *class_columns(kind, classes)


def specimen_row(result: Specimen | Failure, columns: Sequence[str]) -> Row:
    if isinstance(result, Failure):
        return row_of(result, columns) | {"paths": result.path}
    return row_of(result.answer, columns) | row_of(result, ("group", "paths"))


class Specimens(PerPhoto[Specimen | Failure]):
    """A Specimen for each group, and a Failure for each photo that cannot be read."""

    def rows(self) -> list[Row]:
        columns = specimen_columns(self._kind or Prediction, self._classes_in("shares"))
        return [specimen_row(result, columns) for result in self]


class Explanations(PerPhoto[Explanation | Failure]):
    def rows(self) -> list[Row]:
        columns = answer_columns(self._kind or Explanation, self._classes_in("shares"))
        return [row_of(answer, columns) for answer in self]


@dataclass(frozen=True, slots=True)
class Suggestion:
    """The model's answer for an unlabelled photo or, if it cannot be read, only `path` and `error`."""

    path: str
    label: str | None = None
    probability: float | None = None
    verdict: Verdict | None = None
    error: str | None = None


@dataclass(frozen=True, slots=True, repr=False)
class Sorted(Shown):
    """Where a photo belongs. `to` is its file in the sorted folder, which `is_new` if this run made it.

    `certainty` runs from 0 to 1. From a model it is the label's probability, and otherwise only an order.
    """

    path: str
    label: str
    verdict: Verdict
    certainty: float
    to: str | None = None
    is_new: bool = False

    @classmethod
    def of(cls, answer: Prediction | Failure) -> Self | Failure:
        if isinstance(answer, Failure):
            return answer
        return cls(str(answer.path), answer.label, answer.verdict, answer.probability)

    @property
    def folder(self) -> str:
        """Where a model's answer goes."""
        return self.label if self.verdict == "sure" else f"_{self.verdict}"


class Sorting(PerPhoto[Sorted | Failure]):
    def rows(self) -> list[Row]:
        return [row_of(photo, answer_columns(Sorted)) for photo in self]
