"""Arrays with a row for each photo: grouping the rows, and taking a few at a time to bound memory."""

from collections.abc import Hashable, Iterable
from dataclasses import dataclass
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

from tellapart.arrays import Floats, GroupNumbers

Item = TypeVar("Item", bound=np.generic)
ROWS_AT_ONCE = 1000


def numbered(keys: Iterable[Hashable | None]) -> GroupNumbers:
    """Equal keys form a group. A photo whose key is None is a group of its own."""
    first: dict[Hashable, int] = {}
    numbers = [row if key is None else first.setdefault(key, row) for row, key in enumerate(keys)]
    return np.array(numbers, np.intp)


def joined(*groupings: GroupNumbers) -> GroupNumbers:
    """The finest groups that keep together whatever any of `groupings` keeps together."""
    rows = np.arange(len(groupings[0]))
    links = [np.column_stack([rows, numbered(grouping.tolist())]) for grouping in groupings]
    return linked(rows, np.concatenate(links))


def linked(groups: GroupNumbers, links: NDArray[np.intp]) -> GroupNumbers:
    """`groups` with the two ends of every link in one group, which takes the number of its first photo."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    if not len(links):
        return groups
    edges = coo_array((np.ones(len(links), np.bool_), tuple(groups[links].T)), shape=(len(groups),) * 2)
    return numbered(connected_components(edges, directed=False)[1][groups].tolist())


def rows_by_value(values: NDArray[np.intp]) -> list[NDArray[np.intp]]:
    """The rows of each group or class, in order of its number."""
    order = np.argsort(values, kind="stable")
    return np.split(order, np.flatnonzero(np.diff(values[order])) + 1) if len(values) else []


def in_batches(items: NDArray[Item], size: int) -> list[NDArray[Item]]:
    return [items[start : start + size] for start in range(0, len(items), size)]


def unit_rows(vectors: Floats) -> Floats:
    unit: Floats = vectors / np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-9)
    return unit


@dataclass(frozen=True)
class Picked:
    """Stands for `features[rows]`, which would be a second copy of nearly all of them."""

    features: "NDArray[np.float16] | Picked"
    rows: NDArray[np.intp]

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, some: NDArray[np.intp] | slice) -> NDArray[np.float16]:
        return self.features[self.rows[some]]


ManyFeatures = NDArray[np.float16] | Picked
