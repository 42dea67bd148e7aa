"""The changes that a user can make to classes and photos. Each is one entry in the history."""

import os
import time
from collections.abc import Mapping, Sequence

from tellapart.data.layouts.folders import RECORDING
from tellapart.data.samples import SplitName
from tellapart.errors import DataError, OptionError
from tellapart.web.app.folder import Filed, ProjectFolder, label_depth
from tellapart.web.app.history import Change, Move, Renames
from tellapart.web.app.places import PILE, TRASH, Place, class_name, inside
from tellapart.wording import amount, quoted

SPLIT_WORDS = {"train": "training", "val": "validation", "test": "test"}


def add_class(folder: ProjectFolder, typed: str) -> None:
    name = _unused_name(folder, typed)
    home = folder.survey.home(name, "train")
    folder.check((), {(*home, "photo"): name}, [*folder.class_folders(), home])
    folder.make(Change(f"Made the class {quoted(name)}", homes=(home,), made=(home,), labels=(name,)))


def rename_class(folder: ProjectFolder, label: str, typed: str) -> None:
    olds = _folders_of(folder, label)
    name = _unused_name(folder, typed, label)
    if name == label:
        return
    moves = tuple(folder.history.planned(old, (*old[:-1], name)) for old in olds)
    for step in moves:
        path = inside(folder.root, step.target)
        if os.path.lexists(path) and not path.samefile(inside(folder.root, step.source)):
            raise OptionError(f"There is already something called {quoted(name)} in the project's folder.")
    moved = Renames([Change("", moves)]).place
    homes, photos = tuple(map(moved, folder.class_folders())), folder.shelf(label)
    folder.check(photos, dict.fromkeys(map(moved, photos), name), homes)
    folder.make(Change(f"Renamed {quoted(label)} to {quoted(name)}", moves, homes, labels=(label, name)))


def remove_class(folder: ProjectFolder, label: str) -> None:
    text = f"Removed the class {quoted(label)} with {amount(len(folder.shelf(label)), 'photo')}"
    folder.make(Change(text, to_trash(folder, _folders_of(folder, label)), labels=(label,)))


def relabel(folder: ProjectFolder, shelves: Mapping[Place, str], settled: tuple[str, ...] = ()) -> None:
    """Each photo goes to its class or to the pile, and keeps its split and its group."""
    for label in set(shelves.values()) - {PILE}:
        _folders_of(folder, label)
    _relabel(folder, shelves, settled)


def file_under(folder: ProjectFolder, names: Mapping[Place, str]) -> None:
    """As `relabel`, by names as they are typed. Classes that are not there are made in the same change."""
    labels = {name: folder.survey.class_like(name) or class_name(name) for name in set(names.values())}
    _relabel(folder, {place: labels[name] for place, name in names.items()}, ())


def _relabel(folder: ProjectFolder, shelves: Mapping[Place, str], settled: tuple[str, ...]) -> None:
    labels = sorted(set(shelves.values()))
    wanted = {place: folder.filed(place)._replace(shelf=to) for place, to in shelves.items()}
    new = {each[:2] for each in wanted.values() if each.shelf not in (PILE, *folder.survey.homes)}
    homes = tuple({folder.survey.home(*each) for each in new})
    moves = _refiling(folder, wanted, homes)
    if len(labels) > 1:
        where = amount(len(labels), "class")
    else:
        where = "the unlabelled photos" if labels == [PILE] else quoted(labels[0])
    text = f"Moved {_these([step.source for step in moves])} to {where}"
    folder.make(Change(text, moves, homes, settled=settled, settled_as=tuple(labels) if settled else ()))


def move_to_split(folder: ProjectFolder, places: Sequence[Place], split: SplitName) -> None:
    moves = _refiling(folder, {place: folder.filed(place)._replace(split=split) for place in places})
    text = f"Moved {_these([step.source for step in moves])} to the {SPLIT_WORDS[split]} photos"
    folder.make(Change(text, moves))


def remove(folder: ProjectFolder, places: Sequence[Place]) -> None:
    known = list(dict.fromkeys(place for place in places if folder.filed(place)))
    if not known:
        raise DataError("Choose some photos first.")
    folder.make(Change(f"Removed {_these(known)}", to_trash(folder, known)))


def remove_links(folder: ProjectFolder) -> None:
    """Only the links go, not what they lead to."""
    folder.make(Change(f"Removed {amount(len(folder.links), 'link')}", to_trash(folder, folder.links)))


def keep(folder: ProjectFolder, places: Sequence[Place], settled: tuple[str, ...]) -> None:
    labels = tuple({folder.filed(place).shelf for place in places})
    folder.history.make(Change(f"Kept {_these(places)} unchanged", settled=settled, settled_as=labels))


def trash_place() -> Place:
    """A folder of its own for each removal, so that the trash can also be searched by hand."""
    return (*TRASH, f"{time.strftime('%Y%m%d-%H%M%S')}-{os.urandom(4).hex()}")


def to_trash(folder: ProjectFolder, places: Sequence[Place]) -> tuple[Move, ...]:
    trash = trash_place()
    return tuple(folder.history.planned(place, (*trash, *place)) for place in places)


def _refiling(
    folder: ProjectFolder, wanted: Mapping[Place, Filed], new_homes: Sequence[Place] = ()
) -> tuple[Move, ...]:
    moving = {place: filed for place, filed in wanted.items() if filed != folder.filed(place)}
    if not moving:
        raise DataError("Those photos are there already.")
    homes = {filed: folder.survey.home(filed.shelf, filed.split) for filed in set(moving.values())}
    targets = folder.free_places(
        (*homes[filed], *_kept(filed.group), place[-1]) for place, filed in moving.items()
    )
    arriving = {target: filed.shelf for target, filed in zip(targets, moving.values(), strict=True)}
    folder.check(moving, arriving, [*folder.class_folders(), *new_homes])
    return tuple(map(folder.history.planned, moving, targets))


def _kept(group: Place) -> Place:
    """A recording is known as one only directly inside its class."""
    return group[-1:] if group and RECORDING.fullmatch(group[-1]) else group


def _folders_of(folder: ProjectFolder, label: str) -> list[Place]:
    """The folders that bear the class's name."""
    if label not in folder.survey.homes:
        raise DataError(f"There is no class {quoted(label)} any more. Reload the page.")
    return sorted({home[: label_depth(home, label) + 1] for home in folder.survey.homes[label].values()})


def _unused_name(folder: ProjectFolder, typed: str, own: str | None = None) -> str:
    name = class_name(typed)
    if (other := folder.survey.class_like(name)) not in (None, own):
        hint = "" if other == name else " Names must differ by more than capitals and spaces."
        raise OptionError(f"There is already a class {quoted(other or name)}.{hint}")
    return name


def _these(places: Sequence[Place]) -> str:
    return quoted(places[0][-1]) if len(places) == 1 else amount(len(places), "photo")
