"""Groups are arrays that give each photo a number; photos with the same number belong together."""

from collections.abc import Hashable, Iterable

import numpy as np
from numpy.typing import NDArray

Groups = NDArray[np.intp]


def numbered(keys: Iterable[Hashable | None]) -> Groups:
    """Equal keys form a group. A photo whose key is None is a group of its own."""
    first: dict[Hashable, int] = {}
    numbers = [row if key is None else first.setdefault(key, row) for row, key in enumerate(keys)]
    return np.array(numbers, np.intp)


def joined(*groupings: Groups) -> Groups:
    """The finest groups that keep together whatever any of `groupings` keeps together."""
    parents = list(range(len(groupings[0])))

    def root(row: int) -> int:
        while parents[row] != row:
            parents[row] = parents[parents[row]]
            row = parents[row]
        return row

    for grouping in groupings:
        for row, first in enumerate(numbered(grouping.tolist()).tolist()):
            parents[root(row)] = root(first)
    return numbered(root(row) for row in range(len(parents)))


def rows_by_value(values: NDArray[np.intp]) -> list[NDArray[np.intp]]:
    """The rows of each group or class, in order of its number."""
    order = np.argsort(values, kind="stable")
    return np.split(order, np.flatnonzero(np.diff(values[order])) + 1) if len(values) else []
