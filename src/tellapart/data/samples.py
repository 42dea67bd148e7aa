"""The one shape that every layout of labelled photos is read into."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, fields, replace
from typing import TYPE_CHECKING, Literal

from tellapart.records.composition import LegendEntry
from tellapart.records.results import Finding
from tellapart.records.skipped import Skipped

if TYPE_CHECKING:
    from tellapart.data.masks import Mask

SplitName = Literal["train", "val", "test"]
# A photo with any number of labels has them all in its `label`.
BETWEEN_LABELS, NO_LABELS = ";", "(none)"


MASK_REASON = "a mask or annotation, not a photo"
USE_MASKS = "To learn shares of area from the masks that it holds, add --masks FOLDER."


def as_label(labels: Iterable[str]) -> str:
    return BETWEEN_LABELS.join(labels) or NO_LABELS


def labels_in(label: str) -> list[str]:
    return [] if label == NO_LABELS else label.split(BETWEEN_LABELS)


@dataclass(frozen=True, slots=True)
class Photo:
    """A labelled photo that has not been decoded yet.

    `path` is how the user knows it; inside an archive it is `soil.zip/train/Sand/1.jpg`.
    `group` names the specimen, patient or recording that it shows, where that is known.
    `read` returns the file's bytes or raises PhotoError, from any thread.
    """

    path: str
    label: str
    split: SplitName
    group: str | None
    read: Callable[[], bytes] = field(compare=False, repr=False)
    mask: "Mask | None" = field(default=None, compare=False, repr=False)

    @property
    def labels(self) -> list[str]:
        """Where the samples have `labels`, and not `classes`."""
        return labels_in(self.label)


@dataclass(frozen=True)
class Samples:
    """Every input file is in `photos` or in `skipped`. Without split folders, all photos are `train`.

    `name` is the stem for output files, and `notes` are sentences on how the layout was understood.
    `tile` is the side of the photos, if they are tiles that were cut from larger ones.
    Where the labels are numbers, `classes` is empty, and `quantity` and `unit` say what they measure.
    Where a photo may have several, `classes` is empty too, and `labels` has their names.
    With masks there is a `legend`, and a photo's labels are the classes that its mask shows.
    `findings` are the faults that only the layout shows, such as a class whose files cannot be read.
    `tables` are the paths of the tables that name the photos, which no output may replace.
    """

    name: str
    classes: tuple[str, ...]
    photos: tuple[Photo, ...]
    skipped: tuple[Skipped, ...] = ()
    notes: tuple[str, ...] = ()
    synthetic: bool = False
    is_subset: bool = False
    renamed: dict[str, str] = field(default_factory=dict)
    tile: int | None = None
    quantity: str | None = None
    unit: str | None = None
    findings: tuple[Finding, ...] = ()
    tables: tuple[str, ...] = ()
    labels: tuple[str, ...] = ()
    legend: tuple[LegendEntry, ...] = ()

    @property
    def names(self) -> tuple[str, ...]:
        return self.classes or self.labels

    def names_of(self, photo: Photo) -> list[str]:
        return photo.labels if self.labels else [photo.label]

    def only(self, photos: Iterable[Photo]) -> "Samples":
        """Other photos of the same data, none of them read yet."""
        about = {each.name: getattr(self, each.name) for each in fields(Samples)}
        return replace(Samples(**about), photos=tuple(photos))
