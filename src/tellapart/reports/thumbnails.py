"""Small copies of a run's photos for the page, since results hold only paths."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import chain, zip_longest
from pathlib import PurePath
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from tellapart.arrays import Pixels
from tellapart.data.extracted import Extracted
from tellapart.data.layouts.names import natural_key
from tellapart.data.photos.decoding import decode
from tellapart.data.samples import Photo
from tellapart.errors import PhotoError
from tellapart.model.model import Model
from tellapart.parallel import in_parallel
from tellapart.records.results import Evaluation
from tellapart.reports.markup import Html, data_url, note, picture, tag, within
from tellapart.reports.pictures import RAMP, heat_picture

SAMPLES, SAMPLE_SIDE = 16, 224
THUMBNAIL_SIDE, HEAT_SIDE = 144, 256
MOST_HEAT_MAPS = 12


@dataclass(frozen=True)
class Thumbnails:
    """Each picture is a data URL, or None if the photo cannot be read now. Threads may share this.

    `read` gives a path's upright, cropped pixels. `evidence` gives the heat map of those pixels for a
    prediction, and is None where the model has none.
    """

    photos: Sequence[Photo]
    read: Callable[[str], Pixels | None]
    evidence: Callable[[Pixels, str, str | None], NDArray[np.float32]] | None
    model: Model | None = None

    @classmethod
    def of(cls, extracted: Extracted, model: Model | None) -> Self:
        photos = {photo.path: photo for photo in extracted.photos}

        def read(path: str) -> Pixels | None:
            if path in extracted.decoded:
                return extracted.decoded[path]
            try:
                return decode(photos[path].read(), extracted.preparation) if path in photos else None
            except PhotoError:
                return None

        if model is None or not model.card.has_heat_map:
            return cls(extracted.photos, read, None)
        return cls(extracted.photos, read, lambda *photo: model.explain_prepared(*photo)[1], model)

    def samples(self) -> list[tuple[Html | None, str]]:
        """A few photos with their labels, stretched to squares as the network sees them."""
        chosen = sorted(_spread(self.photos), key=lambda photo: natural_key(photo.label))
        return list(in_parallel(lambda photo: (self._square(photo.path), _caption(photo)), chosen))

    def small(self, path: str) -> Html | None:
        return None if (pixels := self.read(path)) is None else thumbnail(pixels)

    def with_heat(self, path: str, predicted: str | None = None) -> tuple[Html | None, Html | None]:
        """The photo, and its heat map. That costs as much as learning from one photo."""
        if (pixels := self.read(path)) is None:
            return None, None
        small = within(Image.fromarray(pixels), HEAT_SIDE)
        if self.evidence is None:
            return data_url(small), None
        heat = heat_picture(np.asarray(small), self.evidence(pixels, path, predicted))
        return data_url(small), data_url(heat)

    def _square(self, path: str) -> Html | None:
        if (pixels := self.read(path)) is None:
            return None
        side = min(SAMPLE_SIDE, max(pixels.shape[:2]))
        square = Image.fromarray(pixels).resize((side, side), Image.Resampling.BILINEAR, reducing_gap=2)
        return data_url(square)


def _caption(photo: Photo) -> str:
    """A photo with a mask shows too many classes to list."""
    return PurePath(photo.path).name if photo.mask else photo.label


def thumbnail(pixels: Pixels) -> Html:
    return data_url(within(Image.fromarray(pixels), THUMBNAIL_SIDE))


def most_heat_maps(result: Evaluation[Any]) -> int:
    """They are dear, so a small run gets few."""
    return min(max(2, result.used // 150 * 3), MOST_HEAT_MAPS)


def pair_of(sources: tuple[Html | None, Html | None]) -> Html:
    photo, heat = sources
    beside = picture(heat, "The same photo with a heat map") if heat else None
    return tag("div.pair", picture(photo, "A photo that the model got wrong"), beside)


def heat_note(sought: str, result: Evaluation[Any]) -> Html:
    colours = ",".join("#{:02x}{:02x}{:02x}".format(*colour) for colour in RAMP)
    return note(
        f"The heat map shows where it found {sought}: ",
        tag(
            "span.scale", "little", tag("span", style=f"background:linear-gradient(90deg,{colours})"), "much."
        ),
        " A bright background may mean that it goes by the setting and not the subject.",
        " The maps come from the finished model, which has since learned these photos."
        if result.score.on == "cross-validation"
        else None,
    )


def _spread(photos: Sequence[Photo]) -> list[Photo]:
    """Evenly spaced through the classes, and through each class."""
    by_class = defaultdict(list)
    for photo in photos:
        by_class[photo.label].append(photo)
    classes = list(by_class.values())[:: max(1, len(by_class) // SAMPLES)]
    each = -(-SAMPLES // max(1, len(classes)))
    in_turns = chain.from_iterable(
        zip_longest(*(members[:: max(1, len(members) // each)] for members in classes))
    )
    return [photo for photo in in_turns if photo][:SAMPLES]
