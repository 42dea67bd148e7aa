"""An example for the report: photos of a few classes joined into one, beside the map that the model draws."""

from collections.abc import Iterator
from copy import copy
from dataclasses import replace

import numpy as np
from PIL import Image

from tellapart.errors import PhotoError
from tellapart.model.shares import composition_of
from tellapart.records.preparation import Preparation
from tellapart.reports.markup import PICTURE_SIDE, Content, data_url, name, note, picture, tag, within
from tellapart.reports.pictures import overlay
from tellapart.reports.thumbnails import Thumbnails
from tellapart.wording import percent

SHARES = {2: (0.6, 0.4), 3: (0.5, 0.3, 0.2)}


def mosaic_figure(thumbnails: Thumbnails) -> Iterator[Content]:
    """Each class is a slice of a pie, cut from a test photo if it has one."""
    if not (model := copy(thumbnails.model)) or not model.card.composing:
        return
    held_out_last = sorted(thumbnails.photos, key=lambda photo: photo.split == "test")
    chosen = list({photo.label: photo for photo in held_out_last}.values())[: max(SHARES)]
    pieces = [
        Image.fromarray(pixels) for each in chosen if (pixels := thumbnails.read(each.path)) is not None
    ]
    if len(pieces) < max(2, len(chosen)):
        return
    mosaic, true = _pie(pieces)
    # The pieces have been cropped, and brought to 8 bits, already.
    model.card = replace(model.card, preparation=Preparation(model.card.preparation.side))
    try:
        measured = model.mapper.measure(mosaic)
    except PhotoError:
        return
    drawn = overlay(measured, model.classes, composition_of(measured, model.card))
    sides = (mosaic, "A mosaic of several classes"), (drawn, "The same mosaic, coloured by the model's map")
    pair = (picture(data_url(within(image, PICTURE_SIDE)), description) for image, description in sides)
    shares = (
        (", " if at else "", f"{percent(share)} ", name(photo.label))
        for at, (photo, share) in enumerate(zip(chosen, true, strict=True))
    )
    is_unseen = all(photo.split == "test" for photo in chosen)
    source = "test photos" if is_unseen else "photos that the model may have learned from"
    yield tag(
        "figure.mosaic", tag("div.pair", pair), note(f"One mosaic of {source}. It is truly ", shares, ".")
    )


def _pie(pieces: list[Image.Image]) -> tuple[Image.Image, list[float]]:
    """At the first one's size, with each piece's share."""
    width, height = size = pieces[0].size
    down, along = np.ogrid[:height, :width]
    angles = np.arctan2(down - 0.45 * height, along - 0.55 * width)
    owners = np.digitize(angles, np.quantile(angles, np.cumsum(SHARES[len(pieces)])[:-1]))
    mosaic = Image.new("RGB", size)
    for index, piece in enumerate(pieces):
        mosaic.paste(piece.resize(size), mask=Image.fromarray(owners == index))
    return mosaic, [float(np.mean(owners == index)) for index in range(len(pieces))]
