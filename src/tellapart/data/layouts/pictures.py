"""Which files are photos to learn from, and which are not: masks, unsorted piles, and our own heat maps."""

import os
import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence, Set
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache, cached_property
from pathlib import PurePath
from typing import NamedTuple

import numpy as np

from tellapart.data.layouts.formats import UNREAD
from tellapart.data.layouts.listing import File, Listing, photos_in
from tellapart.data.layouts.names import (
    PLACEHOLDERS,
    UNLABELLED,
    is_generic,
    means_no_label,
    name_key,
    stem_of,
    subject_of,
    words_of,
)
from tellapart.data.photos.decoding import opened
from tellapart.data.photos.formats import HEAD_BYTES, why_not_a_photo, why_unread
from tellapart.data.photos.raster import Raster
from tellapart.data.samples import MASK_REASON
from tellapart.errors import PhotoError
from tellapart.records.skipped import Skipped
from tellapart.wording import amount

NO_LABEL_REASON = "no label: it is in an _unlabelled folder"
UNSORTED_REASON = "no label: its folder's name says so"
MASKS = frozenset({"mask", "masks", "annotations", "segmentations", "labels", "gt"})
_OWN_PICTURE = re.compile(r"\.(heat|map)-[0-9a-f]{8}[^.]*\.png$", re.IGNORECASE)
# Files that lie beside photos without being any, in whatever format.
_DOCUMENT = re.compile(
    r"|\.(txt|md|rst|log|csv|tsv|xlsx?|jsonl?|xml|ya?ml|toml|ini|cfg|html?|css|js|svg|pdf|docx?|pptx?|xmp|aae"
    r"|py|pyc|ipynb|m|r|sh|mat|onnx|pt|pth|ckpt|h5|keras|safetensors|pkl|bin|cache|zip|gz|tar)"
)

_SURE_WORDS = r"masks?|gt|seg|segmentations?|ground[ _-]?truths?"
_MASK_WORD = re.compile(rf"(?<![a-z])({_SURE_WORDS}|segs|labels?|annotations?|trimaps?)(?![a-z])")
_MASK_AFFIX = re.compile(rf"^({_SURE_WORDS})[ _.-]+|[ _.-]*({_SURE_WORDS})([ _.-]*\d+)?$")
_LOSSLESS = ("png", "bmp", "gif", "tif", "tiff", "pgm", "pbm")
LOOKED_AT = 5
# Endings of names that are looked into, the commonest first.
MOST_ENDINGS = 12


@dataclass(frozen=True)
class Pictures:
    """A listing's files by what they are. `skipped` has the reasons for all but `photos` and `masks`."""

    top: str
    photos: list[File]
    masks: list[File]
    others: list[File]
    skipped: list[Skipped]

    @cached_property
    def by_path(self) -> dict[str, File]:
        return {os.path.abspath(file.path): file for file in (*self.photos, *self.masks)}  # noqa: PTH100


def pictures_in(listing: Listing, classes: Set[str]) -> Pictures:
    """`classes` are the keys of folder names that the user has declared to be classes."""
    found, skipped = photos_in(listing)
    drawn = {file for file in found if _OWN_PICTURE.search(file.parts[-1])}
    skipped += [Skipped(file.path, "a heat map or class map that tellapart drew") for file in drawn]
    masks = _find_masks([file for file in found if file not in drawn], classes)
    photos = [file for file in found if file not in drawn and file not in masks]
    pictures = set(found)
    others = [file for file in listing.files if file not in pictures]
    return Pictures(listing.top, photos, [file for file in found if file in masks], others, skipped)


def unread_format(files: Sequence[File]) -> str | None:
    """Where some of `files` seem to hold photos in a format that is not read: how many, and what to do."""
    suffixes = [PurePath(file.parts[-1]).suffix.lower() for file in files]
    for suffix, count in Counter(suffixes).most_common():
        file = files[suffixes.index(suffix)]
        with suppress(PhotoError):
            head, name = file.read(HEAD_BYTES), file.parts[-1]
            if why_unread(head, name) or not _DOCUMENT.fullmatch(suffix):
                why = UNREAD.get(suffix) or why_not_a_photo(head, name)
                return f'{amount(count, "file")} that cannot be read, such as "{"/".join(file.parts)}". {why}'
    return None


@dataclass(slots=True, eq=False)
class Folder:
    """`loose` photos lie directly in it, and `size` counts those below it too."""

    parts: tuple[str, ...] = ()
    loose: list[File] = field(default_factory=list)
    children: dict[str, "Folder"] = field(default_factory=dict)
    size: int = 0

    @property
    def name(self) -> str:
        return self.parts[-1] if self.parts else ""

    @property
    def place(self) -> str:
        return "/".join(self.parts)

    @property
    def folders(self) -> list["Folder"]:
        return list(self.children.values())

    @property
    def is_nested(self) -> bool:
        """Whether its photos are mainly in subfolders. A few strays do not change what a folder is."""
        return len(self.children) > 0 and 2 * len(self.loose) <= self.size

    @property
    def lone_folder(self) -> "Folder | None":
        return self.folders[0] if len(self.children) == 1 else None

    def photos(self) -> Iterator[File]:
        pending = [self]
        while pending:
            folder = pending.pop()
            yield from folder.loose
            pending += reversed(folder.folders)


def tree_of(photos: Iterable[File]) -> Folder:
    top = Folder()
    for photo in photos:
        folder = top
        top.size += 1
        for name in photo.parts[:-1]:
            if name not in folder.children:
                folder.children[name] = Folder((*folder.parts, name))
            folder = folder.children[name]
            folder.size += 1
        folder.loose.append(photo)
    return top


def set_aside_in(top: Folder, declared_classes: Collection[str]) -> dict[File, str]:
    """Each such picture's reason. A name given to `--rename` is a class, unless it is `_unlabelled`."""
    declared = set(map(name_key, declared_classes))
    reasons: dict[File, str] = {}
    pending = [(top, folder) for folder in top.folders]
    while pending:
        parent, folder = pending.pop()
        name = name_key(folder.name)
        if name in UNLABELLED or (f"_{name}" in UNLABELLED and name not in declared):
            reasons |= dict.fromkeys(folder.photos(), NO_LABEL_REASON)
        elif name not in declared and means_no_label(folder.name, parent.children):
            reasons |= dict.fromkeys(folder.photos(), UNSORTED_REASON)
        elif name not in declared and _holds_masks(folder, parent):
            reasons |= dict.fromkeys(folder.photos(), MASK_REASON)
        else:
            pending += [(folder, inner) for inner in folder.folders]
    return reasons


def _holds_masks(folder: Folder, parent: Folder) -> bool:
    """Masks lie beside their photos. Beside `no_mask` or `helmets`, they are a class."""
    if not MASKS.intersection(words_of(folder.name)[-1:]):
        return False
    others = [other for other in parent.folders if not MASKS.intersection(words_of(other.name)[-1:])]
    subjects = ((), subject_of(folder.name)[:-1])  # `cat_masks` goes with `images` or `cat_images`.
    if any(PLACEHOLDERS.intersection(words_of(f.name)) and subject_of(f.name) in subjects for f in others):
        return True
    return all(is_generic(other.name) for other in others) if others else len(parent.loose) >= folder.size


class _Doubt(NamedTuple):
    """Why pictures of one file type may be masks: `word` is what their names or folders share."""

    cause: str
    word: str
    suffix: str


class _Look(NamedTuple):
    is_flat: bool
    is_grey: bool
    colours: int


def _find_masks(pictures: Sequence[File], classes: Set[str]) -> set[File]:
    """Names say which pictures may be masks, and then a few of each kind are looked at."""
    doubted, plain = _doubts(pictures, classes)
    endings = sorted((doubt for doubt in doubted if doubt.cause == "ending"), key=lambda d: -len(doubted[d]))
    look, masks = cache(_look), set[File]()
    for doubt in doubted.keys() - endings[MOST_ENDINGS:]:
        members = doubted[doubt]
        origins = [origin for origin in members.values() if origin]
        is_named = doubt.cause == "word" and re.fullmatch(_SURE_WORDS, doubt.word)
        if is_named and doubt.suffix in _LOSSLESS and 2 * len(origins) > len(members):
            masks.update(members)
            continue
        own = [seen for picture in _spread(list(members)) if (seen := look(picture))]
        if own and sum(seen.is_flat for seen in own) >= 0.8 * len(own):
            rest = origins or plain or [picture for picture in pictures if picture not in members]
            photos = [seen for picture in _spread(rest) if (seen := look(picture))]
            if _are_richer(photos, own, times=1 if doubt.cause == "twin" else 3):
                masks.update(members)
    return masks


def _doubts(
    pictures: Sequence[File], classes: Set[str]
) -> tuple[dict[_Doubt, dict[File, File | None]], list[File]]:
    """Each doubted picture, with the one that it would be the mask of; and the pictures above doubt."""
    stems: dict[tuple[tuple[str, ...], str], list[File]] = defaultdict(list)
    for picture in pictures:
        stems[picture.parts[:-1], stem_of(picture.parts[-1]).casefold()].append(picture)

    @cache
    def mask_folder(folders: tuple[str, ...]) -> str | None:
        named = [name for name in folders if _MASK_WORD.search(" ".join(words_of(name)))]
        return named[-1] if named and name_key(named[-1]) not in classes else None

    doubted: dict[_Doubt, dict[File, File | None]] = defaultdict(dict)
    plain = []
    for (folders, stem), alike in stems.items():
        word = _MASK_WORD.search(stem)
        for picture in alike:
            suffix = picture.parts[-1].rpartition(".")[2].lower()
            twin = next((other for other in alike if other is not picture), None)
            origins = stems.get((folders, _without_ending(stem))) if word or suffix in _LOSSLESS else None
            origin = origins[0] if origins else None
            if word:
                doubted[_Doubt("word", word[0], suffix)][picture] = origin
            elif twin and suffix in _LOSSLESS:
                doubted[_Doubt("twin", "", suffix)][picture] = twin
            elif origin and suffix in _LOSSLESS:
                ending = re.sub(r"\d+", "0", stem.removeprefix(_without_ending(stem)))
                doubted[_Doubt("ending", ending, suffix)][picture] = origin
            elif folder := mask_folder(folders):
                doubted[_Doubt("folder", folder, suffix)][picture] = None
            else:
                plain.append(picture)
    return doubted, plain


def _without_ending(stem: str) -> str:
    """What `x_mask_1`, `mask_x` and `x_lesion` belong to, or "" for a name of one piece."""
    shorter = _MASK_AFFIX.sub("", stem)
    return shorter if shorter != stem else stem[: max(0, *map(stem.rfind, "_-. "))]


def _spread(pictures: Sequence[File]) -> list[File]:
    return list(pictures[:: len(pictures) // LOOKED_AT + 1])


def _are_richer(photos: list[_Look], masks: list[_Look], times: int) -> bool:
    """Among drawings or barcodes, being flat does not make a mask."""
    colours = np.median([mask.colours for mask in masks])
    are_grey = all(mask.is_grey for mask in masks)
    richer = sum(not p.is_flat or p.colours > times * colours or (are_grey and not p.is_grey) for p in photos)
    return 2 * richer > len(photos)


def _look(picture: File) -> _Look | None:
    try:
        with opened(picture.read()) as reader:
            loaded = reader.load(1)
            pixels = np.atleast_3d(loaded.values if isinstance(loaded, Raster) else np.asarray(loaded))
    except PhotoError:
        return None
    rows = pixels[:: max(1, len(pixels) // 64)].astype(np.float32)
    # JPEG leaves ripples, so a mask that was saved as one is known by being black and white.
    is_flat = (np.abs(rows - 127.5) > 110).mean() > 0.97 and np.ptp(rows) > 220 and rows.max() <= 255
    if picture.path.lower().endswith(_LOSSLESS) and rows.shape[1] > 1:
        is_flat |= (rows[:, 1:] == rows[:, :-1]).all(axis=2).mean() > 0.85
    colours = len(np.unique(rows @ 256.0 ** np.arange(rows.shape[2])))
    return _Look(bool(is_flat) or colours == 1, not np.ptp(rows[..., :3], axis=2).any(), colours)
