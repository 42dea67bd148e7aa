"""Chooses the photos that the page shows, and encodes them all at once, on every core."""

import base64
import io
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import islice, zip_longest

import numpy as np
from PIL import Image

from tellapart.parallel import in_parallel
from tellapart.records.finding import Finding
from tellapart.records.results import Audit, Evaluation, ScoredPhoto
from tellapart.reports.heat import heat_picture
from tellapart.reports.page.kinds import by_kind
from tellapart.reports.page.markup import Html
from tellapart.reports.page.pictures import Pictures

# Even if every photo is noise, which JPEG cannot shrink, these keep the pictures under 3 MB.
SAMPLES, SAMPLE_SIDE = 16, 224
MOST_MISTAKES, MISTAKE_SIDE = 12, 256
MOST_THUMBNAILS, THUMBNAIL_SIDE = 72, 144
QUALITY = 75

ILLUSTRATED_FINDINGS, THUMBNAILS_PER_FINDING = 6, 3


@dataclass(frozen=True)
class Mistake:
    photo: ScoredPhoto
    picture: Html | None
    heat: Html | None


@dataclass(frozen=True)
class Album:
    """Pictures are data URLs, or None where a photo could not be read. `samples` pairs them with labels."""

    samples: Sequence[tuple[Html | None, str]]
    mistakes: Sequence[Mistake]
    thumbnails: Mapping[str, Html | None]


def make_album(result: Audit, pictures: Pictures) -> Album:
    """A heat map costs as much as learning from one photo, so a small run gets few."""
    samples = sorted(pictures.samples[:SAMPLES], key=lambda sample: sample[1])
    squares = in_parallel(partial(_square, pictures), (path for path, _ in samples))
    scored = result.scored if isinstance(result, Evaluation) else ()
    worst = _worst_mistakes(scored, min(max(2, result.used // 100 * 2), MOST_MISTAKES))
    paths = _illustrated(result.findings, min(max(8, result.used // 12), MOST_THUMBNAILS))
    return Album(
        samples=[(square, label) for square, (_, label) in zip(squares, samples, strict=True)],
        mistakes=list(in_parallel(partial(_mistake, pictures), worst)),
        thumbnails=dict(zip(paths, in_parallel(partial(_thumbnail, pictures), paths), strict=True)),
    )


def _worst_mistakes(scored: Sequence[ScoredPhoto], count: int) -> list[ScoredPhoto]:
    """The most confident, but no more than two of one mix-up while there are others to show."""
    seen: Counter[tuple[str, str]] = Counter()
    fresh: list[ScoredPhoto] = []
    repeats: list[ScoredPhoto] = []
    for photo in sorted((photo for photo in scored if not photo.right), key=lambda photo: -photo.probability):
        seen[photo.true, photo.predicted] += 1
        (fresh if seen[photo.true, photo.predicted] <= 2 else repeats).append(photo)
    return sorted((fresh + repeats)[:count], key=lambda photo: -photo.probability)


def _illustrated(findings: Sequence[Finding], count: int) -> list[str]:
    """The kinds take turns, so that a flood of one does not leave the others without a picture."""

    def paths() -> Iterator[str]:
        for turn in islice(zip_longest(*by_kind(findings).values()), ILLUSTRATED_FINDINGS):
            for finding in filter(None, turn):
                yield from finding.paths[:THUMBNAILS_PER_FINDING]

    return list(dict.fromkeys(islice(paths(), count)))


def _square(pictures: Pictures, path: str) -> Html | None:
    if (pixels := pictures.pixels(path)) is None:
        return None
    side = min(SAMPLE_SIDE, max(pixels.shape[:2]))
    return _data_url(Image.fromarray(pixels).resize((side, side), Image.Resampling.BILINEAR, reducing_gap=2))


def _thumbnail(pictures: Pictures, path: str) -> Html | None:
    pixels = pictures.pixels(path)
    return None if pixels is None else _data_url(_within(Image.fromarray(pixels), THUMBNAIL_SIDE))


def _mistake(pictures: Pictures, photo: ScoredPhoto) -> Mistake:
    if (pixels := pictures.pixels(photo.path)) is None:
        return Mistake(photo, None, None)
    small = _within(Image.fromarray(pixels), MISTAKE_SIDE)
    evidence = pictures.evidence(photo.path, photo.predicted)
    heat = None if evidence is None else _data_url(heat_picture(np.asarray(small), evidence))
    return Mistake(photo, _data_url(small), heat)


def _within(image: Image.Image, side: int) -> Image.Image:
    image.thumbnail((side, side), Image.Resampling.BILINEAR)
    return image


def _data_url(image: Image.Image) -> Html:
    file = io.BytesIO()
    image.save(file, "JPEG", quality=QUALITY)
    return Html("data:image/jpeg;base64," + base64.b64encode(file.getvalue()).decode())
