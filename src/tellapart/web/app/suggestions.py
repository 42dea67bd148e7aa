"""The order in which to label the pile, and the model's answer for each photo in it."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path

from tellapart.api.labelling import Suggestion
from tellapart.records.results import Training
from tellapart.web.app.store.folder import ProjectFolder
from tellapart.web.app.store.paths import PILE, Place


@dataclass(frozen=True, slots=True)
class Suggestions:
    """The model learned from `labelled` photos. Paths start at the project's folder."""

    labelled: int
    accuracy: float | None
    ordered: tuple[Suggestion, ...]


def suggestions_of(found: Iterable[Suggestion], result: Training, root: Path) -> Suggestions:
    ordered = tuple(replace(each, path=Path(each.path).relative_to(root).as_posix()) for each in found)
    return Suggestions(result.used, None if result.score.unverified else result.score.accuracy, ordered)


def pile_in_order(folder: ProjectFolder, suggestions: Suggestions | None) -> dict[Place, Suggestion | None]:
    """What is in the pile now. Photos that came later than the suggestions come last."""
    pile = dict.fromkeys(folder.shelf(PILE))
    suggested = {tuple(each.path.split("/")): each for each in (suggestions.ordered if suggestions else ())}
    known: dict[Place, Suggestion | None] = {
        place: each for place, each in suggested.items() if place in pile
    }
    return known | {place: None for place in pile if place not in known}
