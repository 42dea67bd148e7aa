"""Photos with masks: finds the masks and their legend, and matches them to the photos by name."""

import os
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import takewhile
from pathlib import Path

from tellapart.data.layouts.labels import Draft
from tellapart.data.layouts.legend import read_legend
from tellapart.data.layouts.listing import File, Listing, photos_in
from tellapart.data.layouts.names import PLACEHOLDERS, name_key, split_filed_in, stem_of, subject_of, words_of
from tellapart.data.layouts.pictures import MASKS, pictures_in
from tellapart.data.layouts.sheets import TableFile, table_content
from tellapart.data.masks import MOST_CLASSES, NO_LEGEND, UNUSED, Mask, read_mask
from tellapart.data.samples import MASK_REASON, Photo, SplitName
from tellapart.data.transfer.archives import parts_of
from tellapart.errors import DataError, PhotoError
from tellapart.parallel import in_parallel
from tellapart.places import PathLike
from tellapart.progress import OnProgress, counted
from tellapart.records.composition import LegendEntry
from tellapart.records.skipped import Skipped
from tellapart.wording import amount, percent, series

USUAL_LEGEND = re.compile(
    r"(_?classes|legend|class_dict)\.(csv|tsv|xlsx)|(labelmap|(class|label)_names)\.txt|id2label\.json",
    re.IGNORECASE,
)
# Words that say whether a file or folder is a photo or a mask, and not of what.
ROLES = MASKS | PLACEHOLDERS | {"seg", "segmentation", "label", "annotation", "ground", "truth", "scribbles"}
ROLES |= {"class", "of"}  # VOC's SegmentationClass, and ImageJ's "Mask of x"
# Less than this is the soft edge of a brush.
WORTH_A_NOTE = 0.005


def read_masked(
    data: Listing,
    masks: str,
    legend: PathLike | None,
    encoding: str | None,
    listing_of: Callable[[Path, str], Listing],
    on_progress: OnProgress,
) -> tuple[Draft, tuple[LegendEntry, ...]]:
    """`masks` and `legend` are paths, or places inside the data."""
    place = Path(os.path.expanduser(masks))
    given = listing_of(place, str(place)) if os.path.lexists(place) else _inside(data, masks, "--masks")
    photos, drawn, draft = _told_apart(data, given)
    entries: tuple[LegendEntry, ...] = ()
    if table := _legend_file(legend, data, given, place):
        file = TableFile(table.path, table.read(), encoding)
        entries, draft.source = read_legend(file), table.path
        draft.notes += [*file.notes, *[f"{table.path} names the classes."] * (legend is None)]
        draft.skipped = [entry for entry in draft.skipped if not _is_same(entry.path, table.path)]

    pairs = _paired(photos, drawn, draft)
    lacking: Counter[str] = Counter()
    read = counted(
        in_parallel(partial(_read, entries), pairs.values()), "Reading masks", len(pairs), on_progress
    )
    for photo, found in zip(pairs, read, strict=True):
        if isinstance(found, str):
            draft.skipped += [Skipped(photo.path, found), Skipped(pairs[photo].path, UNUSED)]
        else:
            draft.photos.append(
                Photo(photo.path, "", _split_of(photo), _group_of(photo), photo.read, found[0])
            )
            lacking.update(found[1])
    if not draft.photos:
        raise DataError(f"No mask can be used. {draft.skipped[-2].path}: {draft.skipped[-2].reason}")
    if len({photo.group for photo in draft.photos}) == 1:
        draft.photos = [replace(photo, group=None) for photo in draft.photos]
    if (share := lacking.pop("", 0) / len(draft.photos)) >= WORTH_A_NOTE:
        draft.notes.append(
            f"{percent(share)} of the masks' area teaches nothing, as it is transparent. "
            "If that is a class, fill it with a colour."
        )
    if (share := lacking.total() / len(draft.photos)) >= WORTH_A_NOTE:
        draft.notes.append(
            f"{percent(share)} of the masks' area teaches nothing, as the legend lacks its values, such as "
            f"{series([code for code, _ in lacking.most_common(3)])}."
        )
    return draft, entries or _own_legend(draft)


def _inside(data: Listing, given: str, option: str) -> Listing:
    """Such as `masks`, or `steel.zip/masks`. Each split may have a folder of that name."""
    wanted = "/".join(parts_of(given))
    files = [file for file in data.files if f"/{wanted}/" in f"/{'/'.join(parts_of(file.path))}/"]
    if not wanted or not files:
        raise DataError(f'{option} names "{given}", which is neither here nor in {data.top}. Check the path.')
    return Listing(given, files, [])


def _is_same(one: str, other: str) -> bool:
    return os.path.realpath(one) == os.path.realpath(other)


def _told_apart(data: Listing, given: Listing) -> tuple[list[File], list[File], Draft]:
    """The photos and the masks. Where they lie together, their names and looks say which is which."""
    pictures, (drawn, others) = pictures_in(data, set()), photos_in(given)
    if not drawn:
        raise DataError(f"{given.top} holds no mask. Give --masks a folder of pictures, named as the photos.")
    places = {os.path.realpath(file.path) for file in drawn}
    photos = [file for file in pictures.photos if os.path.realpath(file.path) not in places]
    if not photos:
        pictures = pictures_in(given, set())
        own = {os.path.realpath(file.path) for file in data.files}
        photos, drawn = (
            [file for file in pictures.photos if os.path.realpath(file.path) in own],
            pictures.masks,
        )
    if not photos or not drawn:
        raise DataError(
            f"The photos in {data.top} cannot be told from the masks in {given.top}. Give each their own "
            "folder, as in: tellapart train photos --masks masks"
        )
    spare = (Skipped(m.path, MASK_REASON) for m in pictures.masks if os.path.realpath(m.path) not in places)
    skipped = {os.path.realpath(entry.path): entry for entry in (*others, *pictures.skipped, *spare)}
    return photos, drawn, Draft(skipped=list(skipped.values()))


def _legend_file(given: PathLike | None, data: Listing, masks: Listing, place: Path) -> File | None:
    """Unless it is given, one of a usual name among the masks, beside their folder, or among the photos."""

    def on_disk(path: Path) -> File:
        return File(str(path), (path.name,), lambda size: table_content(path))

    if given is not None:
        path = Path(os.path.expanduser(given))
        return (
            on_disk(path) if os.path.lexists(path) else _inside(data, os.fspath(given), "--legend").files[0]
        )
    # What lies beside the whole set belongs to something else.
    is_apart = os.path.isdir(place) and not _is_same(str(place), data.top)
    beside = map(on_disk, sorted(place.parent.glob("*.*"))) if is_apart else ()
    return next(
        (f for f in (*masks.files, *beside, *data.files) if USUAL_LEGEND.fullmatch(f.parts[-1])), None
    )


def _paired(photos: list[File], masks: list[File], draft: Draft) -> dict[File, File]:
    """By ever looser likeness of names. Where a name repeats, the folders decide."""
    pairs: dict[File, File] = {}
    rivals: dict[File, list[File]] = {}
    for photo_key, mask_key in _keys(masks):
        taken, alike = set(pairs.values()), defaultdict(list)
        for mask in (mask for mask in masks if mask not in taken):
            alike[mask_key(mask)].append(mask)
        namesakes = Counter(map(photo_key, photos))
        for photo in (photo for photo in photos if photo not in pairs and photo not in rivals):
            found = alike[key := photo_key(photo)]
            if len(found) > 1 or namesakes[key] > 1:
                filed = [mask for mask in found if _folders(mask) == _folders(photo)]
                found = filed if filed or namesakes[key] > 1 else found
            if len(found) == 1 and found[0] not in taken:
                pairs[photo] = found[0]
                taken.add(found[0])
            elif len(found) > 1:
                rivals[photo] = found

    if not pairs and not rivals:
        raise DataError(
            f"No mask is named as a photo is: the masks have names like {'/'.join(masks[0].parts)}, and the "
            f"photos like {'/'.join(photos[0].parts)}. Give each photo one mask, of its name and in the same "
            "folders."
        )
    several = {
        photo: f"It has several masks, such as {found[0].path} and {found[1].path}. Join them in one, with "
        "a value for each class."
        for photo, found in rivals.items()
    }
    if not pairs:
        raise DataError("{}: {}".format(*next((photo.path, why) for photo, why in several.items())))
    bare, used = [photo for photo in photos if photo not in pairs], set(pairs.values())
    draft.skipped += [Skipped(photo.path, several.get(photo, "no mask has its name")) for photo in bare]
    contested = {mask for found in rivals.values() for mask in found}
    draft.skipped += [
        Skipped(mask.path, UNUSED if mask in contested else "a mask without a photo")
        for mask in masks
        if mask not in used
    ]
    return {photo: pairs[photo] for photo in photos if photo in pairs}


_Key = Callable[[File], object]


def _keys(masks: Sequence[File]) -> Iterator[tuple[_Key, _Key]]:
    """`x.png` and `x.jpg.png`; then `x_mask` and `mask_x`; then an ending that all masks share."""

    def stem(file: File) -> str:
        return stem_of(stem_of(file.parts[-1]))

    def words(file: File) -> tuple[str, ...]:
        return tuple(word for word in words_of(stem(file)) if word not in ROLES)

    yield (exact := lambda file: name_key(stem(file))), exact
    yield words, words
    endings = (set(last) for last in zip(*(words(mask)[:0:-1] for mask in masks), strict=False))
    if count := len(list(takewhile(lambda last: len(last) == 1 and not min(last).isdecimal(), endings))):
        yield words, lambda mask: words(mask)[:-count]


def _folders(file: File) -> tuple[object, ...]:
    subjects = (word for name in file.parts[:-1] for word in subject_of(name) if word not in ROLES)
    return _split_of(file), *subjects


def _split_of(file: File) -> SplitName:
    return next(filter(None, map(split_filed_in, file.parts[:-1])), "train")


def _group_of(file: File) -> str | None:
    """As below a class folder, the photos of one folder are one specimen."""
    return "/".join(name for name in file.parts[:-1] if set(subject_of(name)) - ROLES) or None


def _read(legend: Sequence[LegendEntry], file: File) -> tuple[Mask, dict[str, float]] | str:
    try:
        mask, lacking = read_mask(file.path, file.read(), legend)
    except PhotoError as error:
        return f"Its mask {file.path} cannot be read. {error}"
    if not mask.classes:
        codes = sorted(filter(None, lacking))[:4]
        values = f", as the legend lacks {series(codes)}" if codes else ""
        return f"Its mask {file.path} labels nothing{values}."
    return mask, lacking


def _own_legend(draft: Draft) -> tuple[LegendEntry, ...]:
    codes = sorted({name for photo in draft.photos if photo.mask for name in photo.mask.classes})
    if len(codes) > MOST_CLASSES:
        raise DataError(
            f"The masks have {amount(len(codes), 'shade')}. Say in a --legend which of them are the classes."
        )
    draft.notes.append(NO_LEGEND)
    return tuple(
        LegendEntry(code, int(code) if code.isdecimal() else None, code if code[0] == "#" else None)
        for code in codes
    )
