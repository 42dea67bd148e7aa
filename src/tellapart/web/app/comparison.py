"""Two of a project's models on the same photos."""

from dataclasses import dataclass, replace
from typing import Literal

import tellapart
from tellapart.errors import DataError
from tellapart.model.format import with_card
from tellapart.model.model import Model
from tellapart.progress import OnProgress
from tellapart.records.comparison import Change
from tellapart.reports.comparison import sentences
from tellapart.web.app.folder import ProjectFolder
from tellapart.web.app.history import Renames
from tellapart.web.app.places import PILE, Place
from tellapart.web.app.versions import MODEL, Version, Versions, identity, place_in
from tellapart.wording import amount, percent


@dataclass(frozen=True, slots=True)
class Round:
    """How the two did on one set of `n` photos, with those that only one of them got right."""

    title: str
    n: int
    sentences: tuple[str, ...]
    changes: tuple[tuple[Place, Change], ...]


@dataclass(frozen=True, slots=True)
class Contest:
    """Of the runs `old` and `new`. A `refusal` says why there is no round on photos new to both."""

    old: str
    new: str
    rounds: tuple[Round, ...]
    refusal: str | None


def compared(
    folder: ProjectFolder, versions: Versions, old: Version, new: Version, on_progress: OnProgress
) -> Contest:
    """Without test photos, two models have learned from nearly all the same. Their own tests then serve."""
    with folder.lock:
        renames = [folder.history.renames_since(version.renames) for version in (old, new)]
        tested = _own_tests(folder, [versions.tested(version) for version in (old, new)], renames)
    before, after = (
        _renamed(versions.path(version, MODEL).read_bytes(), name, since)
        for version, name, since in zip((old, new), ("the old model", "the new model"), renames, strict=True)
    )
    table = new.table or old.table
    data, column = (table.data(folder), table.column) if table else (folder.root, None)
    rounds, refusal = [], None
    try:
        result = tellapart.compare(
            before, after, data, label_column=column, report=False, on_progress=on_progress
        )
        changes = tuple((place_in(folder, each.path), each) for each in result.changes)
        rounds.append(Round("On photos that are new to both", result.n, tuple(sentences(result)), changes))
    except DataError as error:
        refusal = folder.from_inside(str(error))
    if tested and not (rounds and rounds[0].n >= tested.n):
        rounds.append(tested)
    return Contest(old.run, new.run, tuple(rounds), refusal)


def _renamed(contents: bytes, name: str, renames: Renames) -> Model:
    """The model, with the names that its classes have now."""
    model = Model(contents, name)
    card, catch = model.card, model.card.trust.catch
    now = {label: renames.label(label) or f"{label} (as it was)" for label in card.classes}
    if tuple(now.values()) == card.classes:
        return model
    trust = replace(card.trust, catch=catch and replace(catch, label=now[catch.label]))
    return Model(
        with_card(model.runtime.graph, replace(card, classes=tuple(now.values()), trust=trust)), name
    )


def _own_tests(folder: ProjectFolder, answers: list[dict[str, str]], renames: list[Renames]) -> Round | None:
    """The photos that both were scored on, judged by the labels that they have now."""
    n, old_right, new_right, changes = 0, 0, 0, []
    for place, filed in sorted(folder.survey.photos.items()):
        said = [each.get(identity(folder, place), "") for each in answers]
        if filed.shelf == PILE or not all(said):
            continue
        old, new = (since.label(label) or "another class" for label, since in zip(said, renames, strict=True))
        n, old_right, new_right = n + 1, old_right + (old == filed.shelf), new_right + (new == filed.shelf)
        if old != new and filed.shelf in (old, new):
            kind: Literal["fixed", "broken"] = "fixed" if new == filed.shelf else "broken"
            changes.append((place, Change("/".join(place), kind, filed.shelf, old, new)))
    if not n:
        return None
    fixed = sum(each.change == "fixed" for _, each in changes)
    told = (
        f"On the same {amount(n, 'photo')}, accuracy went from {percent(old_right / n, 1)} "
        f"to {percent(new_right / n, 1)}.",
        f"The new one fixed {amount(fixed, 'photo')} and broke {len(changes) - fixed:,}.",
        "Each photo was held back while it was answered. A difference of a few photos may be luck.",
    )
    return Round("In their own tests", n, told, tuple(changes))
