"""What dropped files say of their photos besides folder names: masks, and labels in tables or file names."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from tellapart.data.layouts.evidence import PileError, read_best
from tellapart.data.layouts.labels import refuse_measurements, settle_classes
from tellapart.data.layouts.listing import File, Listing
from tellapart.data.layouts.pictures import Pictures, pictures_in
from tellapart.data.layouts.specimens import group_by_tables
from tellapart.data.layouts.tables import TableOptions
from tellapart.errors import DataError, OptionError
from tellapart.web.app.folder import Filed
from tellapart.web.app.places import upload_name


@dataclass(frozen=True, slots=True)
class Reading:
    """By each file's path. The labels come from the `tables` or, without any, from the photos' names.

    `unused` tables may hold labels of another kind.
    """

    labels: dict[str, Filed] = field(default_factory=dict)
    tables: tuple[str, ...] = ()
    unused: tuple[str, ...] = ()


def pictures_among(files: Sequence[File]) -> Pictures:
    return pictures_in(Listing("what you dropped", list(files), []), frozenset())


def reading_of(pictures: Pictures) -> Reading:
    """Empty where `train` would go by the folders. Only a table that gives a photo one class has labels."""
    try:
        draft, matches = read_best(pictures, TableOptions(), is_on_disk=False)
        tables = tuple(each.table.path for each in matches if each.columns.labels)
        if not (tables or draft.typed_labels):
            return Reading()
        group_by_tables(draft, matches, None)
        refuse_measurements(draft, is_chosen=False)
        photos = settle_classes(pictures.top, draft, {}).photos
    except PileError:
        return Reading()
    except (DataError, OptionError):
        return Reading(unused=tuple(file.path for file in pictures.others))
    labels = {p.path: Filed(p.label, p.split, (upload_name(p.group),) if p.group else ()) for p in photos}
    return Reading(labels, tables)
