"""Cells that hold any number of labels, read as people and tools write them: `a;b`, `a b`, `['a', 'b']`."""

import re
from collections.abc import Collection, Iterable, Set

from tellapart.data.layouts.names import UNLABELLED, name_key, tidy
from tellapart.data.samples import BETWEEN_LABELS, NO_LABELS

_NONE = frozenset({"", "-", "[]", "none", "nan", "null", NO_LABELS})
_NOT_LOOKED_AT = UNLABELLED | {"?", "unknown"}
_LIST = re.compile(r'(?:\{"choices": ?)?\[(.*)\]\}?')
_ITEM = re.compile(r"""'([^']*)'|"([^"]*)"|([^,\s]+)""")
_SEPARATOR = re.compile(r"[;|\n]| \+ ")
_JOINER = re.compile(r"[+&/]| and ")


def joined_cell(labels: Iterable[str]) -> str:
    """A cell for labels that are known apart. Its last separator says that spaces do not divide them."""
    return "".join(label + BETWEEN_LABELS for label in labels if name_key(label) not in _NONE) or NO_LABELS


def plain_cell(cell: str) -> str:
    """Empty only for a photo that has yet to be labelled."""
    if name_key(cell) in _NOT_LOOKED_AT:
        return ""
    if items := _LIST.fullmatch(cell):
        return joined_cell(map("".join, _ITEM.findall(items[1])))
    return NO_LABELS if name_key(cell) in _NONE else cell


def split_cells(cells: Collection[str], whole: Set[str]) -> dict[str, list[str]]:
    """The labels in each cell. `whole` has the keys of names that the user has called one label.

    `/`, `&` and `and` divide only what is also found apart, and so does a comma beside `;` or `|`.
    Spaces divide where nothing else does.
    """
    pieces = {cell: _pieces(_SEPARATOR.split(cell)) for cell in cells}
    alone = {name_key(piece) for each in pieces.values() for piece in each}

    def unjoined(piece: str) -> list[str]:
        parts = _pieces(_JOINER.split(piece))
        is_list = len(parts) > 1 and name_key(piece) not in whole and alone.issuperset(map(name_key, parts))
        return parts if is_list else [piece]

    pieces = {cell: [part for piece in each for part in unjoined(piece)] for cell, each in pieces.items()}
    is_separated = any(map(_SEPARATOR.search, cells)) or any(len(each) > 1 for each in pieces.values())
    has_commas = any("," in cell for cell in cells)
    by_spaces = not (is_separated or has_commas) and _words_recombine(cells)

    def divided(piece: str) -> list[str]:
        parts = _pieces(piece.split(" " if by_spaces else ","))
        is_one = name_key(piece) in whole or (is_separated and not alone.issuperset(map(name_key, parts)))
        return [piece] if is_one else parts

    return {cell: [label for piece in each for label in divided(piece)] for cell, each in pieces.items()}


def _pieces(texts: Iterable[str]) -> list[str]:
    return [tidy(text) for text in texts if name_key(text) not in _NONE]


def _words_recombine(cells: Collection[str]) -> bool:
    """`leaf rust` and `leaf miner` are two names. In lists, what follows a word also starts some cell."""
    words = [cell.casefold().split() for cell in cells]
    later = {word for each in words for word in each[1:]}
    return not later.isdisjoint(each[0] for each in words if each) or all(map(str.isdecimal, later))
