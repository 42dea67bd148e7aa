"""The doubts that still await the user's answer, and what each answer does."""

from collections.abc import Iterator
from dataclasses import replace

from tellapart.errors import DataError
from tellapart.web.app.outcome import Doubt, Outcome
from tellapart.web.app.store import editing
from tellapart.web.app.store.folder import ProjectFolder
from tellapart.web.app.store.paths import Place, version_of


def open_doubts(folder: ProjectFolder, outcome: Outcome | None) -> Iterator[Doubt]:
    """Each with those of its photos that are still in place. Another photo of the same name is not one."""
    settled = folder.journal.settled()
    for doubt in outcome.doubts if outcome else ():
        if doubt.key in settled or (doubt.likelier and doubt.likelier not in folder.survey.homes):
            continue
        present = {
            place: version
            for place, version in zip(doubt.places, doubt.versions, strict=False)
            if place in folder.survey.photos and version_of(folder.root, place) == version
        }
        if present and len(present) >= min(2, len(doubt.places)):
            yield replace(doubt, places=tuple(present), versions=tuple(present.values()))


def answer(
    folder: ProjectFolder, outcome: Outcome | None, key: str, remove: list[Place], move_to: str | None
) -> None:
    """With nothing to remove and nowhere to move, all stays as it is and is not asked about again."""
    doubt = next((each for each in open_doubts(folder, outcome) if each.key == key), None)
    if doubt is None or not set(remove) <= set(doubt.places):
        raise DataError("Those photos have changed since they were shown. Look again.")
    if remove and len(doubt.places) > 1 and set(remove) == set(doubt.places):
        raise DataError("Keep at least one of the copies.")
    if remove:
        editing.remove(folder, remove)
    elif move_to is not None:
        editing.relabel(folder, doubt.places, move_to, [key])
    else:
        editing.keep(folder, doubt.places, [key])
