"""Several subfolders inside a class are groups: the photos of one specimen, patient or recording."""

import re
from collections import defaultdict

from tellapart.datasets.layout import PLACEHOLDERS, ClassFolder
from tellapart.datasets.listing import File
from tellapart.datasets.names import name_key
from tellapart.datasets.tree import Folder
from tellapart.wording import listed

PERSON = re.compile(r"patient|paciente|subject|participant|donor|person|case[\W_]*\d")


def subfolder_groups(classes: list[ClassFolder]) -> tuple[dict[File, str], list[str]]:
    """Each grouped photo's group, and notes. A name means the same in every split, so that leaks show."""
    subfolders = [(name_key(home.label), inner) for home in classes for inner in _subfolders(home.folder)]
    owners: dict[str, set[str]] = defaultdict(set)
    for label, folder in subfolders:
        owners[name_key(folder.name)].add(label)
    labels = [label for labels in owners.values() for label in labels]
    if len(labels) == len(set(labels)):
        return {}, []

    repeated = [name for name, labels in owners.items() if len(labels) > 1]
    # `sample1` under most classes is a count that starts again. A rare repeat is an id, as is a person's.
    repeats_are_rare = 2 * len(repeated) < len(owners)
    shared = {
        name for name in repeated if PERSON.match(name) or (repeats_are_rare and re.search(r"\d", name))
    }
    groups: dict[File, str] = {}
    for label, folder in subfolders:
        name = name_key(folder.name)
        groups |= dict.fromkeys(folder.photos(), name if name in shared else f"{label}/{name}")

    notes = [
        f"Subfolders inside the classes are taken as {len(set(groups.values())):,} groups, each kept on one "
        "side of a split (--group none turns this off)."
    ]
    if shared:
        notes.append(
            f"Taken as one group under several classes: {listed(n for n in repeated if n in shared)}."
        )
    if separate := [name for name in repeated if name not in shared]:
        notes.append(
            f"Taken as a different group under each class: {listed(separate)} "
            '(--group "{group}/*" joins them).'
        )
    return groups, notes


def _subfolders(folder: Folder) -> list[Folder]:
    """`oak/images/` is only a wrapper, while `oak/tree1/` is a group even where it is alone."""
    while (lone := folder.lone_folder) and name_key(lone.name) in PLACEHOLDERS | {name_key(folder.name)}:
        folder = lone
    return folder.folders
