"""What share of a photo is each class, how well a model measures that, and sets cut into tiles."""

import statistics
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Annotated, Literal

from tellapart.records.prediction import Failure
from tellapart.records.skipped import Skipped
from tellapart.records.values import (
    ByClass,
    ClassColumns,
    IntervalsByClass,
    PerPhoto,
    Row,
    SharesByClass,
    Shown,
    class_columns,
    row_of,
)

COVERAGE = 0.9
MEAN_COLUMNS = ("group", "photos", "left_out")
SHARE_COLUMNS = ("path", "verdict", "span", "unfamiliar", "seconds", "picture", "error")


@dataclass(frozen=True, slots=True)
class Trial:
    """Mosaics of photos that the map had not learned from. An error is the share of area given to the wrong
    class, and `guess_error` is that of giving every class an equal share.
    """

    grain: Literal["whole", "coarse", "fine"]
    mosaics: int
    error: float
    guess_error: float


@dataclass(frozen=True, slots=True)
class LegendEntry:
    """How masks mark a class: by a grey or palette `value`, a `colour` such as #ff0000, or either."""

    name: str
    value: int | None = None
    colour: str | None = None

    @property
    def rgb(self) -> tuple[int, ...] | None:
        return tuple(bytes.fromhex(self.colour[1:])) if self.colour else None


@dataclass(frozen=True, slots=True)
class Scale:
    """The network sees `window` pixels of a photo at a time, along each side.

    If the photos are framed alike, that holds for one whose size is `of_size`, and grows with the photo.
    A size is the square root of the pixel count. The training photos' run from `smallest` to `largest`.
    """

    window: float
    of_size: float | None
    smallest: float
    largest: float

    def window_in(self, size: float) -> float:
        return self.window * size / (self.of_size or size)

    def __str__(self) -> str:
        return f"windows of {self.window:,.0f} pixels" + ", in step with a photo's size" * bool(self.of_size)


@dataclass(frozen=True, slots=True)
class Composing:
    """What the Card keeps about a model's class map.

    `frame` is a typical training photo's width and height, and `cells` the map's rows and columns for one
    window. A map from mosaics has a frame for a window, and its `error` is the mean over all `trials`, which
    were cut from `photos` photos. A map from masks has a `scale`, and the `legend` that they were drawn in.
    `reach` scales the intervals: of a class that was hardly found, and of any other. None gives none.
    """

    frame: tuple[int, int]
    cells: tuple[int, int]
    photos: int
    error: float | None
    trials: tuple[Trial, ...]
    reach: tuple[float, float] | None
    scale: Scale | None = None
    legend: tuple[LegendEntry, ...] = ()


@dataclass(frozen=True, slots=True, repr=False)
class Composition(Shown):
    """`shares` are of the visible, familiar area, the largest first, and `intervals` are their 90% intervals.

    `unfamiliar` is the share of the whole photo that is unlike any class. Above a half, the verdict is
    `unfamiliar` and there are no shares. `span` is how many training photos wide the photo was taken to be.
    With `votes`, that many tiles each voted for a class, and there are no intervals. In a vote by `grid` or
    `tile`, unfamiliar tiles vote too. `picture` and `mask` are the overlay's file and the map's, if written.
    `group` is the photo's specimen, if specimens were asked for.
    """

    path: str | None
    shares: SharesByClass
    intervals: IntervalsByClass
    span: float
    unfamiliar: float
    verdict: Literal["measured", "unfamiliar"]
    seconds: float
    votes: int | None = None
    picture: str | None = None
    group: str | None = None
    mask: str | None = None

    _gist = "path shares verdict"

    def rows(self) -> list[Row]:
        return Compositions([self]).rows()


@dataclass(frozen=True, slots=True)
class MeanShares:
    """Of the measured `photos` of one `group`, or of all. Each counts alike; unfamiliar ones are `left_out`.

    `deviations` are the standard deviations among the photos, so one photo has none.
    """

    group: str | None
    photos: int
    left_out: int
    shares: SharesByClass
    deviations: Annotated[Mapping[str, float], ClassColumns(["sd"])]

    @classmethod
    def of(cls, group: str | None, results: Sequence[Composition]) -> "MeanShares":
        measured = [result.shares for result in results if result.verdict == "measured"]
        columns = {name: [shares[name] for shares in measured] for first in measured[:1] for name in first}
        means = sorted(
            ((name, statistics.fmean(each)) for name, each in columns.items()), key=lambda m: -m[1]
        )
        deviations = {name: statistics.stdev(columns[name]) for name, _ in means if len(measured) > 1}
        return cls(group, len(measured), len(results) - len(measured), ByClass(means), ByClass(deviations))


class Compositions(PerPhoto[Composition | Failure]):
    def mean(self) -> MeanShares:
        """Of the whole batch."""
        return MeanShares.of(None, [result for result in self if isinstance(result, Composition)])

    def means(self) -> tuple[MeanShares, ...]:
        """Of each group, in the order of their first photos."""
        groups = defaultdict(list)
        for result in self:
            if isinstance(result, Composition):
                groups[result.group].append(result)
        return tuple(MeanShares.of(group, results) for group, results in groups.items())

    def rows(self) -> list[Row]:
        """The columns of `compose --csv`."""
        columns = *SHARE_COLUMNS, *class_columns(Composition, self._classes_in("shares"))
        return [row_of(result, columns) for result in self]


@dataclass(frozen=True, slots=True, repr=False)
class Tiling(Shown):
    """`used` photos were cut into `tiles` tiles of `size` pixels, which form `groups` groups."""

    folder: str
    size: int
    classes: tuple[str, ...]
    used: int
    tiles: int
    groups: int
    skipped: tuple[Skipped, ...]
