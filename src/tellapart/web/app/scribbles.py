"""Strokes that say which class a part of a photo is, and the masks that they make.

Each stroke is a file in a hidden folder inside its class, so it is renamed, removed and brought back with
the class, and drawing or erasing it is a move like any other. Its name starts with the photo's size and
hashes, so it stays with the photo wherever that goes.
"""

import csv
import hashlib
import re
import shutil
import time
import zlib
from collections import defaultdict
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

from PIL import Image, ImageDraw

from tellapart.data.layouts.legend import read_legend
from tellapart.data.layouts.sheets import TableFile
from tellapart.data.photos.decoding import preview
from tellapart.errors import DataError, PhotoError
from tellapart.outputs import make_folder
from tellapart.web.app.edits import to_trash, trash_place
from tellapart.web.app.folder import ProjectFolder
from tellapart.web.app.history import Change
from tellapart.web.app.places import LONGEST_NAME, Place, inside, read_record, write_record
from tellapart.wording import amount, quoted

STROKES = ".scribbles"
_NAME = re.compile(r"(\d+)-([0-9a-f]{8})-([0-9a-f]{32})-(\d+)\.json")
MOST_POINTS, MOST_CLASSES = 10_000, 255
# A mask's shorter side is about twice this, or the photo's own.
MASK_SIDE = 600


@dataclass(frozen=True, slots=True)
class Line:
    """`points` run from 0 to 1 across and down the upright photo. `width` is a share of its longer side."""

    points: tuple[tuple[float, float], ...]
    width: float

    @property
    def is_valid(self) -> bool:
        figures = (self.width, *(figure for point in self.points for figure in point))
        return 0 < len(self.points) <= MOST_POINTS and all(0 <= figure <= 1 for figure in figures)


@dataclass(frozen=True, slots=True)
class Stroke:
    label: str
    place: Place

    @property
    def name(self) -> str:
        return self.place[-1]


def scribbled(folder: ProjectFolder) -> dict[Place, list[Stroke]]:
    """The photos that have strokes, each with its own in the order that they were drawn."""
    found = []
    for label, homes in folder.survey.homes.items():
        for home in homes.values():
            names = (_NAME.fullmatch(file.name) for file in folder.root.joinpath(*home, STROKES).glob("*"))
            found += [(name, Stroke(label, (*home, STROKES, name[0]))) for name in names if name]
    strokes: dict[tuple[int, str], dict[str, list[Stroke]]] = defaultdict(lambda: defaultdict(list))
    for name, stroke in sorted(found, key=lambda each: int(each[0][4])):
        strokes[int(name[1]), name[2]][name[3]].append(stroke)
    # Few photos have the size and fewer the sample, so hardly any other is read whole.
    sizes, photos = {size for size, _ in strokes}, {}
    for place in sorted(place for place in folder.survey.photos if sizes and folder.size(place) in sizes):
        path, stamp = folder.root.joinpath(*place), folder.stamp(place)
        with suppress(OSError):
            alike = strokes.get((folder.size(place), _sample(path, stamp)))
            if alike and (own := alike.get(_digest(path, stamp))):
                photos[place] = own
    return photos


def line_of(folder: ProjectFolder, stroke: Stroke) -> Line | None:
    line = read_record(folder.root, stroke.place, Line)
    return line if line and line.is_valid else None


def draw(folder: ProjectFolder, place: Place, label: str, line: Line) -> None:
    if label not in folder.survey.homes:
        raise DataError(f"There is no class {quoted(label)} any more. Reload the page.")
    if not line.is_valid:
        raise DataError("That stroke is too long, or lies outside the photo. Draw a shorter one.")
    folder.filed(place)
    path, stamp = inside(folder.root, place), folder.stamp(place)
    name = f"{folder.size(place)}-{_sample(path, stamp)}-{_digest(path, stamp)}-{time.time_ns()}.json"
    # It comes by way of the trash, so that undoing this puts it there.
    write_record(folder.root, drawn := (*trash_place(), name), line)
    home = next(iter(folder.survey.homes[label].values()))
    move = folder.history.planned(drawn, (*home, STROKES, name))
    folder.make(Change(f"Scribbled {quoted(label)} on {quoted(place[-1])}", (move,)))


def erase(folder: ProjectFolder, place: Place, names: Collection[str]) -> None:
    if not (places := [each.place for each in scribbled(folder).get(place, ()) if each.name in names]):
        raise DataError("Those scribbles are gone already.")
    text = f"Erased {amount(len(places), 'scribble')} on {quoted(place[-1])}"
    folder.make(Change(text, to_trash(folder, places)))


def export(folder: ProjectFolder, to: Path) -> tuple[Path, Path, Path]:
    """Copies of the scribbled photos, a mask for each, and the legend. 0 is where nothing was drawn."""
    with folder.lock:
        # Copies of a photo have the same strokes, and one of them is enough.
        photos = {own[0]: (place, own) for place, own in scribbled(folder).items()}.values()
        used = {each.label for _, own in photos for each in own}
        labels = [label for label in folder.survey.classes if label in used]
        groups = {place: folder.filed(place).group[:1] for place, _ in photos}
    if len(labels) > MOST_CLASSES:
        raise DataError(f"Scribbles can teach {MOST_CLASSES} classes at most. Erase those of the others.")
    copies, masks, legend = to / "scribbled", to / "masks", to / "legend.csv"
    # The photos of a specimen share a folder, so that the score keeps them together.
    subfolders = {group: f"s{number}" if group else "" for number, group in enumerate(groups.values())}
    for number, (place, own) in enumerate(photos, start=1):
        path = inside(folder.root, place)
        try:
            mask = Image.new("L", preview(path, MASK_SIDE).shape[1::-1])
        except PhotoError as error:
            raise DataError(f"{quoted('/'.join(place))} has scribbles. {error}") from error
        for stroke in own:
            if line := line_of(folder, stroke):
                _paint(mask, line, labels.index(stroke.label) + 1)
        subfolder, stem = subfolders[groups[place]], f"{number} {path.stem[:LONGEST_NAME]}"
        shutil.copyfile(path, make_folder(copies / subfolder) / f"{stem}{path.suffix}")
        mask.save(make_folder(masks / subfolder) / f"{stem}.png")
    with legend.open("w", encoding="utf-8", errors="backslashreplace", newline="") as file:
        csv.writer(file).writerows([("value", "name"), *enumerate(labels, start=1)])
    for entry in read_legend(TableFile(legend.name, legend.read_bytes(), "utf-8")):
        if not entry.name and entry.value:
            name = labels[entry.value - 1]
            raise DataError(
                f'{quoted(name)} would be taken to mean no label. Rename it, as in "{name} area".'
            )
    return copies, masks, legend


def _paint(mask: Image.Image, line: Line, value: int) -> None:
    """With round ends and corners, as the page shows it."""
    pen, width = ImageDraw.Draw(mask), max(1, round(line.width * max(mask.size)))
    points = [(x * mask.width, y * mask.height) for x, y in line.points]
    pen.line(points, value, width)
    for x, y in points:
        pen.ellipse((x - width / 2, y - width / 2, x + width / 2, y + width / 2), value)


@lru_cache(maxsize=100_000)
def _sample(path: Path, stamp: str) -> str:
    """Of a little from the middle of the file. Uncompressed photos all have one size."""
    with path.open("rb") as file:
        file.seek(file.seek(0, 2) // 2)
        return f"{zlib.crc32(file.read(4096)):08x}"


@lru_cache(maxsize=10_000)
def _digest(path: Path, stamp: str) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:32]
