"""Fits a class map to mosaics, and tries it on mosaics of photos that were held out.

Each fold's photos are tried with a map that learned from the other folds, so every photo serves for the
error, and none of them chooses anything. The map that ships then learns from all these mosaics.
"""

import math
from dataclasses import dataclass

import numpy as np
from numpy.random import default_rng
from PIL import Image

from tellapart.arrays import Floats, Pixels
from tellapart.data.photos.raster import kept_box
from tellapart.data.rows import numbered, rows_by_value
from tellapart.data.split import Part, deal_folds
from tellapart.encoders.backbone import Backbone
from tellapart.encoders.runtime import TOKENS, Runtime
from tellapart.parallel import in_parallel
from tellapart.progress import OnProgress, counted
from tellapart.records.card import Framing
from tellapart.records.composition import Composing
from tellapart.tasks.shares.class_map import Halves, MapHead, fit_head, with_map, with_tokens
from tellapart.tasks.shares.intervals import Measured, Shares, fit_reach, summarise, tally, wrong_area
from tellapart.tasks.shares.mosaics import Mosaic, as_photographed, draw_mosaic
from tellapart.tasks.shares.strangeness import (
    Whitening,
    distances,
    fit_whitenings,
    limit_of,
    with_strangeness,
)

FOLDS = 4
MOST_PHOTOS, MOST_BYTES = 600, 200_000_000


@dataclass(frozen=True)
class Piles:
    """`folds` holds each fold's photos by class, at their typical size or the backbone's, whichever is less.

    No group is split.
    """

    folds: list[list[list[Pixels]]]
    count: int


def _gather_piles(train: Part, framing: Framing, seed: int, on_progress: OnProgress) -> Piles:
    labels, classes = train.targets, len(train.names)
    # Known groups, parted only where one holds a whole class. Bursts are not kept together:
    # one material looks alike in every photo, and holding all of it out overstates the error.
    groups = numbered(zip(train.groups.known.tolist(), train.groups.suspected.tolist(), strict=True))
    folds = np.unique(deal_folds(labels, groups, seed) % FOLDS, return_inverse=True)[1]
    piles = rows_by_value(folds * classes + labels)
    width, height = map(min, _typical_frame(train), (framing.width, framing.height))
    each = max(1, min(MOST_PHOTOS, MOST_BYTES // (3 * width * height)) // len(piles))
    rng = np.random.default_rng(seed)
    chosen = np.concatenate([rng.permutation(pile)[:each] for pile in piles])

    def framed(index: int) -> Pixels:
        picture = Image.fromarray(train.samples.pixels(train.rows[index]))
        return np.asarray(picture.resize((width, height), Image.Resampling.BICUBIC))

    dealt: list[list[list[Pixels]]] = [[[] for _ in range(classes)] for _ in range(folds.max() + 1)]
    pictures = counted(in_parallel(framed, chosen), "Reading photos for mosaics", len(chosen), on_progress)
    for index, pixels in zip(chosen, pictures, strict=True):
        dealt[folds[index]][labels[index]].append(pixels)
    return Piles(dealt, len(chosen))


def _typical_frame(train: Part) -> tuple[int, int]:
    """The width and height of a typical training photo, after the crop."""
    facts, crop = train.samples.facts, train.samples.preparation.crop
    boxes = [kept_box((facts[row].width, facts[row].height), 1, crop) for row in train.rows]
    # Not the median shape: between upright and turned photos that could be one that no photo has.
    shape = np.quantile([box.height / box.width for box in boxes], 0.5, method="lower")
    width = int(np.median([box.width for box in boxes]))
    return width, max(1, round(width * float(shape)))


TRAINING_MOSAICS, TRIAL_MOSAICS = 400, 200
PASSES = TRAINING_MOSAICS + TRIAL_MOSAICS + 400
"""About how many backbone passes `fit_map` costs. The last term stands for drawing and fitting."""

CELLS_ACROSS, MOST_SPLIT = 32, 4
MOST_TOKEN_BYTES = 300_000_000


@dataclass(frozen=True)
class _Map:
    head: MapHead
    whitenings: tuple[Whitening, ...]


def fit_map(
    backbone: Backbone, train: Part, seed: int, on_progress: OnProgress
) -> tuple[Backbone, Composing]:
    piles = _gather_piles(train, backbone.framing, seed, on_progress)
    mosaics = _Mosaics(backbone, piles, len(train.names), seed)
    outcomes, limit = mosaics.try_out(mosaics.learn(on_progress), on_progress)
    whole = mosaics.fit(without=None)
    found, doubts, true = (
        np.array([getattr(each, name) for each in outcomes]) for name in ("found", "doubts", "true")
    )
    composing = Composing(
        frame=_typical_frame(train),
        cells=(backbone.grid[0] * mosaics.split, backbone.grid[1] * mosaics.split),
        photos=piles.count,
        error=wrong_area(found, true) / len(outcomes),
        trials=tuple(summarise(outcomes)),
        reach=fit_reach(found, doubts, true),
    )
    mapped = with_map(backbone, whole.head, mosaics.split)
    return with_strangeness(mapped, whole.whitenings, limit, composing.cells), composing


class _Mosaics:
    """Mosaics are numbered. The number settles a mosaic's looks and its fold, whichever thread draws it."""

    def __init__(self, backbone: Backbone, piles: Piles, classes: int, seed: int) -> None:
        self._backbone, self._folds, self._classes, self._seed = backbone, piles.folds, classes, seed
        self._runtime = Runtime(with_tokens(backbone).serialised())
        self.split = int(np.clip(round(CELLS_ACROSS / max(backbone.grid)), 1, MOST_SPLIT))
        width, cells = len(backbone.outputs[0].tokens) * backbone.width, self.split**2
        room = MOST_TOKEN_BYTES // (2 * (TRAINING_MOSAICS + TRIAL_MOSAICS) * (width + cells * classes))
        self._each = int(np.clip(room, 1, math.prod(backbone.grid)))
        self._tokens: Halves = np.empty(((TRAINING_MOSAICS + TRIAL_MOSAICS) * self._each, width), np.float16)
        self._targets: Halves = np.empty((len(self._tokens), cells, classes), np.float16)

    def learn(self, on_progress: OnProgress) -> list[_Map]:
        """A map without each fold."""
        for _ in counted(
            in_parallel(self._encode, range(TRAINING_MOSAICS)),
            "Looking at mosaics",
            TRAINING_MOSAICS,
            on_progress,
        ):
            pass
        count = len(self._folds)
        return list(counted(in_parallel(self.fit, range(count)), "Learning the map", count, on_progress))

    def fit(self, without: int | None) -> _Map:
        """From the training mosaics of all folds but one; or, once they are tried, from every mosaic."""
        rows = np.arange(len(self._tokens))
        if without is not None:
            numbers = rows // self._each
            rows = rows[(numbers < TRAINING_MOSAICS) & (numbers % len(self._folds) != without)]
        rng = default_rng([self._seed, len(self._folds) if without is None else without, 0])
        head = fit_head(self._tokens, self._targets, rows, rng)
        return _Map(head, fit_whitenings(self._tokens, rows, self._backbone.width))

    def try_out(self, maps: list[_Map], on_progress: OnProgress) -> tuple[list[Measured], float]:
        """Also returns the distance from which a patch is unfamiliar."""

        def attempt(number: int) -> tuple[Floats, Floats, Shares, float]:
            (mosaic, tokens), own = self._encode(number), maps[number % len(maps)]
            true = mosaic.true_map(self._classes, 1, 1).ravel().astype(np.float64)
            return (
                own.head.shares(tokens),
                distances(own.whitenings, tokens, self._backbone.grid),
                true,
                mosaic.across,
            )

        numbers = range(TRAINING_MOSAICS, TRAINING_MOSAICS + TRIAL_MOSAICS)
        attempts = counted(
            in_parallel(attempt, numbers), "Trying held-out mosaics", TRIAL_MOSAICS, on_progress
        )
        tried = dict(zip(numbers, attempts, strict=True))
        limits = [
            limit_of([far for number, (_, far, *_) in tried.items() if number % len(maps) != fold])
            for fold in range(len(maps) + 1)
        ]
        outcomes = []
        for number, (shares, far, true, across) in tried.items():
            strangeness = np.broadcast_to(far.reshape(-1, 1) / limits[number % len(maps)], shares.shape[:2])
            found, doubts, _ = tally([np.dstack([shares, strangeness])])
            outcomes.append(Measured(found, doubts, true, across))
        return outcomes, limits[-1]

    def _encode(self, number: int) -> tuple[Mosaic, Floats]:
        rng, framing = default_rng([self._seed, number, 1]), self._backbone.framing
        mosaic = draw_mosaic(self._folds[number % len(self._folds)], rng)
        pixels = as_photographed(mosaic.pixels, (framing.width, framing.height), rng)
        seen = self._runtime.run_photo(pixels, TOKENS)[0]
        self._keep_some(number, mosaic, seen)
        return mosaic, seen

    def _keep_some(self, number: int, mosaic: Mosaic, seen: Floats) -> None:
        (rows, columns), split, classes = self._backbone.grid, self.split, self._classes
        cells = mosaic.true_map(classes, rows * split, columns * split).reshape(rows, split, columns, -1)
        kept = default_rng(number).permutation(len(seen))[: self._each]
        place = slice(number * self._each, (number + 1) * self._each)
        self._tokens[place] = seen[kept]
        self._targets[place] = cells.swapaxes(1, 2).reshape(len(seen), -1, classes)[kept]
