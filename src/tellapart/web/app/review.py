"""What a model asks the user: which labels and copies to look at again, and how to label the pile."""

import hashlib
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

from tellapart.data.layouts.folders import RECORDING
from tellapart.data.layouts.names import name_key
from tellapart.data.photos.decoding import opened
from tellapart.data.samples import SplitName
from tellapart.errors import DataError, PhotoError
from tellapart.records.prediction import Suggestion
from tellapart.records.results import Finding, FindingKind
from tellapart.web.app import edits
from tellapart.web.app.folder import ProjectFolder
from tellapart.web.app.history import Renames
from tellapart.web.app.places import PILE, Place

TO_REVIEW: tuple[FindingKind, ...] = ("conflict", "leak", "suspect-label", "duplicate")


@dataclass(frozen=True, slots=True)
class Doubt:
    """`key` comes from the photos' contents, so that an answer holds after further training.

    `versions` are the photos' stamps. Of copies, the best comes first.
    """

    key: str
    kind: FindingKind
    places: tuple[Place, ...]
    likelier: str | None
    versions: tuple[str, ...]


def doubts_of(findings: Iterable[Finding], folder: ProjectFolder) -> tuple[Doubt, ...]:
    doubts: dict[str, Doubt] = {}
    for finding in (each for kind in TO_REVIEW for each in findings if each.kind == kind):
        with suppress(OSError, KeyError):  # Another program has taken a photo away.
            paths = sorted(map(Path, finding.paths), key=_best_first)
            places = tuple(path.relative_to(folder.root).parts for path in paths)
            # Frames of a recording are bound to be alike, and the score already allows for that.
            if finding.kind == "duplicate" and all(RECORDING.fullmatch(place[-2]) for place in places):
                continue
            digests = sorted(hashlib.sha256(path.read_bytes()).digest() for path in paths)
            key = hashlib.sha256(b"".join(digests)).hexdigest()[:32]
            # Copies can be both a conflict and a leak.
            stamps = tuple(map(folder.stamp, places))
            doubts.setdefault(key, Doubt(key, finding.kind, places, finding.likelier, stamps))
    return tuple(doubts.values())


def pixels_of(path: Path) -> tuple[int, int]:
    with suppress(PhotoError), opened(path) as reader:
        return reader.size
    return 0, 0


def _best_first(path: Path) -> tuple[int, ...]:
    """The most pixels, then the least compressed, then "1.jpg" before "1 copy.jpg"."""
    width, height = pixels_of(path)
    return -width * height, -path.stat().st_size, len(path.name)


def open_doubts(folder: ProjectFolder, doubts: Iterable[Doubt], renames: Renames) -> Iterator[Doubt]:
    """Each with those of its photos that are still in place. Another photo of the same name is not one."""
    photos = folder.survey.photos
    answers = [change for change in folder.history.done.values() if change.settled]
    settled = {key: change for change in answers for key in change.settled}
    for doubt in doubts:
        likelier = doubt.likelier and renames.label(doubt.likelier)
        present = {
            place: stamp
            for place, stamp in zip(map(renames.place, doubt.places), doubt.versions, strict=False)
            if place in photos and folder.stamp(place) == stamp
        }
        if len(present) < min(2, len(doubt.places)) or (
            doubt.likelier and likelier not in folder.survey.homes
        ):
            continue
        if doubt.kind == "leak" and len({photos[place].split for place in present}) == 1:
            continue
        if change := settled.get(doubt.key):
            # An answer holds while the photos are in the classes that it was given for.
            since = folder.history.renames_since(folder.history.renames(before=change.at))
            labels = set(map(since.label, change.settled_as))
            if not labels or labels == {photos[place].shelf for place in present}:
                continue
        yield replace(doubt, places=tuple(present), likelier=likelier, versions=tuple(present.values()))


def is_specimen(folder: ProjectFolder, doubt: Doubt) -> bool:
    """Photos of one group in several splits. They are no copies, so none of them may be removed as one."""
    groups = [set(map(name_key, folder.filed(place).group)) for place in doubt.places]
    return doubt.kind == "leak" and bool(set.intersection(*groups))


def answer(
    folder: ProjectFolder, doubt: Doubt, remove: list[Place], shelf: str | None, split: SplitName | None
) -> None:
    """With nothing to remove and nowhere to move, all stays as it is and is not asked about again."""
    if not set(remove) <= set(doubt.places):
        raise DataError("Those photos have changed since they were shown. Look again.")
    if remove and is_specimen(folder, doubt):
        raise DataError("These are different photos of one specimen. Move them to one side instead.")
    if len(doubt.places) > 1 and set(remove) == set(doubt.places):
        raise DataError("Keep at least one of the copies.")
    if remove:
        edits.remove(folder, remove)
    elif split:
        edits.move_to_split(folder, doubt.places, split)
    elif shelf is not None:
        edits.relabel(folder, dict.fromkeys(doubt.places, shelf), (doubt.key,))
    else:
        edits.keep(folder, doubt.places, (doubt.key,))


@dataclass(frozen=True, slots=True)
class Suggestions:
    """The answers of the model of one `run`, the most informative first.

    Paths start at the project's folder, and `versions` has the stamp for each.
    """

    ordered: tuple[Suggestion, ...] = ()
    versions: dict[str, str] = field(default_factory=dict)
    run: str | None = None

    def for_pile(self, folder: ProjectFolder, renames: Renames) -> dict[Place, Suggestion]:
        """Those whose photos are in the pile now. A new photo does not inherit the one for its name."""
        pile, stamps = set(folder.shelves.get(PILE, ())), self.versions
        return {
            place: replace(each, label=each.label and renames.label(each.label))
            for each in self.ordered
            if (place := tuple(each.path.split("/"))) in pile and folder.stamp(place) == stamps.get(each.path)
        }


@dataclass(frozen=True, slots=True)
class Proposals:
    """Answers for the pile that came from no model. `renames` are the project's at the time."""

    answers: Suggestions = field(default_factory=Suggestions)
    are_heaps: bool = False
    renames: tuple[str, ...] = ()
