"""Opens whatever the user gave as DATA: a folder, an archive, a label table, arrays or a published set."""

import os
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path

from tellapart.checksums import verify_file
from tellapart.data.encodings import checked_encoding
from tellapart.data.layouts.arrays import read_arrays
from tellapart.data.layouts.cifar import read_cifar
from tellapart.data.layouts.evidence import NO_TABLE, PileError, read_best
from tellapart.data.layouts.formats import UNREAD, is_table_name
from tellapart.data.layouts.frames import PHOTOS, Frame, read_frame
from tellapart.data.layouts.labels import (
    Draft,
    refuse_measurements,
    settle_classes,
    settle_label_sets,
    settle_masks,
    settle_numbers,
)
from tellapart.data.layouts.listing import File, Listing, is_junk, list_archive, list_folder, read_file
from tellapart.data.layouts.masked import read_masked
from tellapart.data.layouts.names import is_generic, name_key, split_filed_in, words_of
from tellapart.data.layouts.pictures import Pictures, pictures_in, unread_format
from tellapart.data.layouts.published import PUBLISHED, fetch_archive, fetch_published
from tellapart.data.layouts.rows import (
    Matched,
    draft_of,
    read_family,
)
from tellapart.data.layouts.sheets import table_content
from tellapart.data.layouts.specimens import group_by_file, group_by_pattern, group_by_tables, is_pattern
from tellapart.data.layouts.tables import (
    Table,
    TableOpener,
    TableOptions,
    family_of,
    names_photos,
    photos_named,
    split_of_table,
)
from tellapart.data.photos.formats import has_photo_suffix
from tellapart.data.samples import MASK_REASON, USE_MASKS, Photo, Samples
from tellapart.data.transfer.archives import ARCHIVE_SUFFIX, is_archive, open_archive, parts_of
from tellapart.data.transfer.urls import is_url
from tellapart.errors import DataError, OptionError
from tellapart.places import PathLike
from tellapart.progress import Note, OnProgress, Progress, quiet
from tellapart.records.skipped import Skipped
from tellapart.wording import amount, listed

NO_GROUPS = "none"
# A table in such a folder is about the folders beside it, whatever they are called.
_TABLE_FOLDERS = {
    "annotations",
    "annotation",
    "labels",
    "meta",
    "metadata",
    "csv",
    "tables",
    "splits",
    "lists",
}


@contextmanager
def open_dataset(
    data: str | os.PathLike[str] | Frame,
    *,
    rename: Mapping[str, str] | None = None,
    group: str | os.PathLike[str] | None = None,
    image_column: str | None = None,
    label_column: str | None = None,
    encoding: str | None = None,
    checksum: str | None = None,
    masks: PathLike | None = None,
    legend: PathLike | None = None,
    numbers: bool = False,
    several: bool = False,
    quantity: str | None = None,
    may_be_pile: bool = False,
    on_progress: OnProgress = quiet,
) -> Iterator[Samples]:
    """The labelled photos in the data, which can be read until the context ends.

    An archive may be given by its URL, and `checksum` is the SHA-256 that it must have.
    `group` is a table's column, a table, a file-name pattern such as "{group}_*", or "none".
    With `numbers`, each label is a measurement, as text that `float` reads, at best of this `quantity`.
    With `several`, a photo has any number of labels.
    With `masks`, those label the photos, in the values that the `legend` names.
    If it `may_be_pile`, photos that nothing labels are given too, without classes.
    """
    group = os.fspath(group or "")
    is_column = not (is_pattern(group) or is_table_name(group) or group.lower() in ("", NO_GROUPS))
    options = TableOptions(
        image=image_column,
        label=label_column,
        group=group if is_column else None,
        group_table=Path(os.path.expanduser(group)) if is_table_name(group) else None,
        numbers=numbers,
        several=several,
        quantity=quantity,
        encoding=checked_encoding(encoding) if encoding else None,
        classes=frozenset(map(name_key, rename or {})),
        grouped=not group,
    )
    if masks is not None and (isinstance(data, Frame) or image_column or label_column):
        raise OptionError("--masks labels a folder of photos, with no table. Give the photos' folder.")
    if isinstance(data, Frame):
        options, name = data.chosen(options), PHOTOS
    else:
        path, shown, name = _fetched(os.fspath(data), checksum, on_progress)
    with ExitStack() as resources:
        if masks is not None:
            listing_of = partial(_listing, options=options, resources=resources, on_progress=on_progress)
            draft, entries = read_masked(
                listing_of(path, shown), os.fspath(masks), legend, options.encoding, listing_of, on_progress
            )
            _group(draft, [], group, options)
            samples = settle_masks(name, draft, entries, rename or {})
            yield replace(samples, tables=tuple(filter(None, [draft.source])))
            return
        try:
            if isinstance(data, Frame):
                draft, tables = read_frame(data, options)
            else:
                draft, tables = _read(path, shown, options, resources, on_progress)
        except PileError as pile:
            if not (may_be_pile and pile.pictures):
                raise
            yield _unlabelled(name, pile.pictures)
            return
        _group(draft, tables, group, options)
        if numbers:
            samples = settle_numbers(name, draft)
        elif several:
            samples = settle_label_sets(name, draft, rename or {})
        else:
            refuse_measurements(draft, is_chosen=bool(options.label))
            samples = settle_classes(name, draft, rename or {})
        yield replace(samples, tables=tuple(matched.table.path for matched in tables))


def _unlabelled(name: str, pictures: Pictures) -> Samples:
    photos = [Photo(file.path, "", "train", None, file.read) for file in pictures.photos]
    draft = _accounted_for(Draft(photos, notes=["No photo has a label."]), pictures, [])
    return Samples(name, (), tuple(photos), tuple(draft.skipped), tuple(draft.notes))


def _fetched(data: str, checksum: str | None, on_progress: OnProgress) -> tuple[Path, str, str]:
    """Where the data is, how the user knows it, and the stem for output files."""
    if is_url(data):
        path, shown = fetch_archive(data, checksum, on_progress)
        return path, shown, ARCHIVE_SUFFIX.sub("", shown) or "photos"
    path, name = _locate(data, on_progress)
    if checksum is not None:
        verify_file(path, checksum)
    return path, str(path), name


def _locate(data: str, on_progress: OnProgress) -> tuple[Path, str]:
    """Where the data is, and the stem for output files."""
    path = Path(os.path.expanduser(data))
    try:
        is_folder, is_file = path.is_dir(), path.is_file()
    except OSError as error:
        raise DataError(f"{path} cannot be opened: {error.strerror}.") from error
    if data and is_folder:
        return path, (path.resolve().name if path.name in ("", "..") else path.name) or "photos"
    if is_file:
        return path, ARCHIVE_SUFFIX.sub("", path.name) if ARCHIVE_SUFFIX.search(path.name) else path.stem
    if (name := data.lower().replace("-", "")) in PUBLISHED:
        return fetch_published(PUBLISHED[name], on_progress), name
    raise DataError(
        f'There is no folder or file "{data}". Check the path, and put quotes around one with spaces.'
    )


def _read(
    path: Path, shown: str, options: TableOptions, resources: ExitStack, on_progress: OnProgress
) -> tuple[Draft, list[Matched]]:
    """The labelled photos, and the tables that say anything about them."""
    notes: list[str] = []

    def noting(event: Progress | Note) -> None:
        if isinstance(event, Note):
            notes.append(event.text)
        else:
            on_progress(event)

    if path.is_dir():
        listing = list_folder(path, on_progress)
    elif is_table_name(path.name) and shown == str(path):
        return _read_table(path, options, on_progress)
    elif path.suffix.lower() == ".npz":
        _refuse_column_options(shown, options)
        return read_arrays(path, options), []
    elif advice := UNREAD.get(path.suffix.lower()):
        raise DataError(f"{shown}: {advice}")
    elif is_archive(path) or shown != str(path):
        listing = list_archive(shown, resources.enter_context(open_archive(path, noting, options.encoding)))
    else:
        raise DataError(
            f"{path} is not a kind of data that can be read. Give a folder or archive of class folders, "
            "a label table saved as .csv, .tsv, .xlsx or .json, or an .npz file."
        )
    if draft := read_cifar(listing):
        _refuse_column_options(shown, options)
        return draft, []
    pictures = pictures_in(listing, options.classes)
    try:
        draft, tables = read_best(pictures, options, is_on_disk=path.is_dir())
    except DataError as error:
        error.args = (f"{error} {USE_MASKS}",) if pictures.masks else error.args
        raise
    draft.notes[:0] = notes
    return _accounted_for(draft, pictures, tables), tables


def _listing(
    path: Path, shown: str, *, options: TableOptions, resources: ExitStack, on_progress: OnProgress
) -> Listing:
    if path.is_dir():
        return list_folder(path, on_progress)
    if not (is_archive(path) or shown != str(path)):
        raise DataError(f"{path} is a single file. Photos and their masks come in folders or archives.")
    return list_archive(shown, resources.enter_context(open_archive(path, on_progress, options.encoding)))


def _refuse_column_options(shown: str, options: TableOptions) -> None:
    if options.image or (options.label or NO_TABLE).lower() != NO_TABLE:
        raise OptionError(f"--image-column and --label-column are for a label table, and {shown} is not one.")


def _accounted_for(draft: Draft, pictures: Pictures, tables: list[Matched]) -> Draft:
    """Adds the files that are neither photos nor tables about them."""
    used = {photo.path for photo in draft.photos} | {entry.path for entry in draft.skipped}
    used |= {matched.table.path for matched in tables if matched.columns.labels}
    masks = [mask for mask in pictures.masks if mask.path not in used]
    draft.skipped += [Skipped(mask.path, MASK_REASON) for mask in masks]
    others = {matched.table.path: "a table that is not used" for matched in tables}
    draft.skipped += [
        Skipped(e.path, others.get(e.path, e.reason)) for e in pictures.skipped if e.path not in used
    ]
    if masks:
        draft.notes.append(f'Skipped {amount(len(masks), "mask")}, such as "{"/".join(masks[0].parts)}".')
    return draft


def _read_table(path: Path, options: TableOptions, on_progress: OnProgress) -> tuple[Draft, list[Matched]]:
    """A training table brings those of the other splits. Photos may lie in a folder beside the table's."""
    content, own = table_content(path), list_folder(path.parent, on_progress)

    def opened(listing: Listing, place: tuple[str, ...]) -> tuple[Pictures, Table | None, list[Table]]:
        pictures = pictures_in(listing, options.classes)
        opener = TableOpener(pictures, options, is_on_disk=True)
        table = opener.open(File(str(path), (*place, path.name), partial(read_file, path)), content)
        if table is None or split_of_table(table) != "train":
            return pictures, table, []
        kin = (
            f
            for f in pictures.others
            if f.parts != table.file.parts and family_of(f) == family_of(table.file)
        )
        others = (opener.open(file, table_content(Path(file.path))) for file in kin)
        return pictures, table, [other for other in others if other and names_photos(other)]

    pictures, table, others = opened(own, ())
    folder = Path(os.path.abspath(path.parent)).name  # noqa: PTH100 - a Path would keep a ".."
    has_photos, notes = table is not None and names_photos(table), []
    if beside := _folders_beside(path.parent, folder, table, has_photos=has_photos):
        listings = {folder: own} | {each.name: list_folder(each, on_progress) for each in beside}
        files = [replace(f, parts=(name, *f.parts)) for name, each in listings.items() for f in each.files]
        skipped = [entry for each in listings.values() for entry in each.skipped]
        wider = opened(Listing(own.top, files, skipped), (folder,))
        # A few names would also be found by chance, in a folder of other photos.
        is_found = not has_photos and wider[1] and 2 * photos_named(wider[1]) > len(wider[1].rows)
        if is_found or len(wider[2]) > len(others):
            pictures, table, others = wider
            notes.append(f"Also looked in {listed(map(str, beside))}.")
    if table is None:
        raise DataError(
            f"{path} has no rows that give a photo's name and its label. It needs a column for each, "
            'such as "file" and "label", with the photos beside or below it.'
        )
    if not names_photos(table) and not pictures.photos and (unread := unread_format(pictures.others)):
        raise DataError(f"There are no photos near {path}, but {unread}")
    reading = read_family([table, *others], options)
    draft = draft_of(reading, pictures.photos)
    draft.notes += notes
    if (split := split_of_table(table) or split_filed_in(folder)) in ("val", "test"):
        draft.notes.append(
            f"This is only the {split} split. Give the whole set's folder to use the others too."
        )
    return _accounted_for(draft, pictures, reading.tables), reading.tables


def _folders_beside(place: Path, name: str, table: Table | None, *, has_photos: bool) -> list[Path]:
    """The other splits; or, for a table without photos, the folders that are likely to hold them."""
    cells = [
        cell for row in (table.rows[:20] if table else ()) for cell in row.cells if cell[:1] not in "/\\"
    ]
    named = {next((part for part in parts_of(cell) if part != ".."), "") for cell in cells}
    files = [cell for cell in cells if has_photo_suffix(cell) and table and not table.lookup.size]

    def is_wanted(other: Path) -> bool:
        if has_photos:
            return split_filed_in(name) == "train" and split_filed_in(other.name) is not None
        if other.name in named or is_generic(other.name) or not _TABLE_FOLDERS.isdisjoint(words_of(name)):
            return True
        return bool(files) and all(os.path.isfile(other / file) for file in files)

    parent = place / ".." if place.name in ("", "..") else place.parent
    try:
        others = sorted(other for other in parent.iterdir() if other.name != name and not is_junk(other.name))
    except OSError:
        return []
    return [other for other in others if is_wanted(other) and os.path.isdir(other)]


def _group(draft: Draft, tables: list[Matched], group: str, options: TableOptions) -> None:
    if is_pattern(group):
        group_by_pattern(draft, group)
    elif options.group_table:
        group_by_file(draft, options.group_table, tables, options.encoding)
    elif options.group and not tables:
        raise OptionError(
            f'--group "{group}" would be a column, and there is no label table. Give a table of file and '
            'specimen, or a file-name pattern: "{group}_*" puts s12_03.jpg in the group s12.'
        )
    elif options.group or options.grouped:
        group_by_tables(draft, tables, options.group)
