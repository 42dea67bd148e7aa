"""Windows cut from photos with masks, and the class maps that are fitted to them."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import chain
from typing import NamedTuple, Self

import numpy as np
from numpy.random import Generator, default_rng
from numpy.typing import NDArray
from PIL import Image

from tellapart.arrays import Flags, Floats, Labels, Rows
from tellapart.data.extracted import changed
from tellapart.data.masks import UNLABELLED, WHOLE_FROM, ClassGrid, mask_of
from tellapart.data.photos.decoding import held_picture
from tellapart.data.photos.raster import window_of
from tellapart.data.split import Part
from tellapart.encoders.backbone import Backbone
from tellapart.encoders.runtime import TOKENS, Runtime
from tellapart.errors import PhotoError
from tellapart.parallel import in_parallel
from tellapart.progress import OnProgress, counted
from tellapart.records.composition import Scale
from tellapart.tasks.shares.class_map import Halves
from tellapart.tasks.shares.pixel_map import FILTERS, PixelNet, Reduction, fit_pixel_net, with_pixel_map
from tellapart.tasks.shares.strangeness import Whitening, distances, fit_whitenings, with_strangeness

# Each window gives so many pixels. The first few lie around its spot, and are the same at any scale.
# The last few lie anywhere, and only they may be unlabelled.
POINTS, NEAR_POINTS, FREE_POINTS = 448, 48, 48
NEAR = 0.18  # of the pixels that the network takes, along a side
# Every so many windows go to a class that is drawn evenly, or a rare one would hardly be seen.
FOR_RARE_CLASSES = 4
LIGHT = 0.08  # The most that it varies, as a logarithm.
# A few strokes are soon learned by heart from their tokens, unless those are blurred by more noise.
TOKEN_NOISE, SCRIBBLE_NOISE = 0.05, 0.5
FAMILIAR_SHARE, NEVER_HELD_OUT = 0.998, 2
SAMPLED_TOKENS, FEW_WINDOWS = 12_000, 40


class _Window(NamedTuple):
    tokens: Halves
    pixels: NDArray[np.intp]
    filters: Halves
    labels: Labels


@dataclass(frozen=True)
class Cutter:
    """Windows are numbered, and the number settles the spot that one shows. `runtime` is `showing_inputs`."""

    backbone: Backbone
    runtime: Runtime
    train: Part
    classes: tuple[str, ...]
    seed: int

    def cut(self, scale: Scale, count: int, step: str, on_progress: OnProgress) -> "Windows":
        spots: dict[int, list[tuple[int, int]]] = defaultdict(list)
        for number, (photo, label) in zip(range(count), self._spots(), strict=False):
            spots[photo].append((number, label))
        each: Iterable[Iterable[_Window]] = map(partial(self._cut_photo, scale), spots.items())
        if count < FEW_WINDOWS * len(spots):
            each = in_parallel(list, each, most=2)  # One photo is decoded while the other is looked at.
        windows = list(counted(chain.from_iterable(each), step, count, on_progress))
        photos = np.repeat(list(spots), [len(each) for each in spots.values()])
        return Windows.of(self, scale, photos, windows)

    def _spots(self) -> Iterator[tuple[int, int]]:
        """A photo, and the class of a pixel in it."""
        rng, shares = default_rng(self.seed), self.train.targets
        shown, turn = np.flatnonzero(shares.any(axis=0)), 0
        while True:
            for photo in rng.permutation(len(shares)).tolist():
                yield photo, int(rng.choice(len(self.classes), p=shares[photo]))
                if not (turn := turn + 1) % (FOR_RARE_CLASSES - 1):
                    odds = np.sqrt(shares[:, label := int(rng.choice(shown))])
                    yield int(rng.choice(len(shares), p=odds / odds.sum())), label

    def _cut_photo(self, scale: Scale, job: tuple[int, list[tuple[int, int]]]) -> Iterator[_Window]:
        samples, (index, spots) = self.train.samples, job
        photo, side = samples.photos[self.train.rows[index]], self.backbone.framing.side
        grid = mask_of(photo).grid(self.classes)
        by_row = {label: np.count_nonzero(grid == label, axis=1) for label in {label for _, label in spots}}

        def least(width: int, height: int) -> int:
            return math.ceil(2 * side * min(width, height) / scale.window_in(math.sqrt(width * height)))

        def cut(spot: tuple[int, int]) -> _Window:
            rng, label = default_rng([self.seed, spot[0]]), spot[1]
            row = rng.choice(len(grid), p=by_row[label] / by_row[label].sum())
            centre = np.array([row, rng.choice(np.flatnonzero(grid[row] == label))])
            return self._window(picture, np.array(size[::-1]), grid, centre, scale, rng)

        try:
            with held_picture(photo.read(), samples.preparation, least) as (picture, size):
                yield from in_parallel(cut, spots)
        except PhotoError as error:
            raise changed(photo.path) from error

    def _window(
        self, picture: Image.Image, size: Rows, grid: ClassGrid, centre: Rows, scale: Scale, rng: Generator
    ) -> _Window:
        """Places are down and across, as shares of the photo, since the mask may be of another size."""
        framing = self.backbone.framing
        reach = (NEAR * min(framing.side, size.min()) * np.divide(grid.shape, size)).astype(np.intp)
        (top, left), (bottom, right) = np.maximum(centre - reach, 0), centre + reach + 1
        near = rng.choice(np.argwhere(grid[top:bottom, left:right] != UNLABELLED), NEAR_POINTS) + np.array(
            [top, left]
        )

        covered = scale.window_in(math.sqrt(size.prod())) / size
        part = np.minimum(covered, 1)
        corner = np.clip((centre + 0.5) / grid.shape - part * rng.uniform(0.25, 0.75, 2), 0, 1 - part)
        shape = np.maximum(np.rint(np.array([framing.height, framing.width]) * part / covered), 1).astype(
            np.intp
        )
        box = np.concatenate([corner[::-1], (corner + part)[::-1]]) * (2 * picture.size)
        pixels = window_of(picture, box, (shape[1], shape[0]), (framing.width, framing.height))
        lit = np.clip(np.rint(np.arange(256) * np.exp(rng.uniform(-LIGHT, LIGHT))), 0, 255).astype(np.uint8)
        tokens, filters = self.runtime.run_photo(lit[pixels], TOKENS, FILTERS)

        down, across = (
            ((start + (np.arange(count) + 0.5) / count * length) * cells).astype(np.intp)
            for start, count, length, cells in zip(corner, shape, part, grid.shape, strict=True)
        )
        shown = grid[np.ix_(down, across)]
        inside = np.clip((((near + 0.5) / grid.shape - corner) / part * shape).astype(np.intp), 0, shape - 1)
        points, labels = inside, grid[*near.T]
        if len(labelled := np.argwhere(shown != UNLABELLED)):  # A thin stroke may slip between the pixels.
            more = rng.choice(labelled, POINTS)
            points, labels = np.concatenate([points, more]), np.concatenate([labels, shown[*more.T]])
        free, kept = rng.integers(shape, size=(FREE_POINTS, 2)), np.arange(POINTS - FREE_POINTS) % len(points)
        points, labels = np.concatenate([points[kept], free]), np.concatenate([labels[kept], shown[*free.T]])
        found = filters[:, points[:, 0] * framing.width + points[:, 1]].T
        return _Window(tokens.astype(np.float16), points, found.astype(np.float16), labels.astype(np.intp))


@dataclass(frozen=True)
class ClassMap:
    scale: Scale
    reduction: Reduction
    net: PixelNet
    whitenings: tuple[Whitening, ...]
    limits: Floats

    def on(self, backbone: Backbone) -> Backbone:
        mapped, framing = with_pixel_map(backbone, self.reduction, self.net), backbone.framing
        return with_strangeness(mapped, self.whitenings, self.limits, (framing.height, framing.width))


@dataclass(frozen=True)
class Fits:
    """A map without each fold and, if asked for, one more from all photos.

    Each window has its photo, and its `losses` and `hits` near its spot under a map that never saw the photo.
    """

    maps: list[ClassMap]
    photos: Rows
    losses: Floats
    hits: Floats

    @property
    def scale(self) -> Scale:
        return self.maps[0].scale


@dataclass(frozen=True)
class Windows:
    """`inputs` and `labels` have `POINTS` rows for each window."""

    cutter: Cutter
    scale: Scale
    photos: Rows
    windows: Sequence[_Window]
    sample: Halves
    reduction: Reduction
    inputs: Halves

    @classmethod
    def of(cls, cutter: Cutter, scale: Scale, photos: Rows, windows: Sequence[_Window]) -> Self:
        rng, patches = default_rng(cutter.seed), len(windows[0].tokens)
        each = min(patches, math.ceil(SAMPLED_TOKENS / len(windows)))
        sample = np.concatenate([window.tokens[rng.permutation(patches)[:each]] for window in windows])
        reduction = Reduction.of(sample)

        def inputs(window: _Window) -> Halves:
            reduced = reduction.at(window.tokens, cutter.backbone, window.pixels)
            return np.hstack([window.filters, reduced.astype(np.float16)])

        return cls(
            cutter, scale, photos, windows, sample, reduction, np.concatenate([*in_parallel(inputs, windows)])
        )

    @cached_property
    def labels(self) -> Labels:
        return np.concatenate([window.labels for window in self.windows])

    def fit(self, folds: Labels, steps: int, *, with_whole: bool) -> Fits:
        """`folds` has each photo's. With only one, nothing can be held out."""
        own, count = folds[self.photos], int(folds.max()) + 1
        held_out = list(range(count)) if count > 1 else []
        without = held_out + [count] * with_whole
        fitted = list(in_parallel(lambda fold: self._fit(folds != fold, steps, fold), without))

        def tried(at: int) -> tuple[Floats, float, float]:
            (net, whitenings), window, backbone = fitted[own[at]], self.windows[at], self.cutter.backbone
            far = distances(whitenings, window.tokens.astype(np.float32), backbone.grid)
            patches = window.pixels * backbone.grid // (backbone.framing.height, backbone.framing.width)
            shares, true = net.shares(self.inputs[at * POINTS :][:NEAR_POINTS]), window.labels[:NEAR_POINTS]
            misses = np.square(shares - np.eye(shares.shape[1])[true]).sum(axis=1)
            return far[*patches.T], misses.mean(), np.mean(shares.argmax(axis=1) == true)

        far, losses, hits = map(np.array, zip(*in_parallel(tried, range(len(own))), strict=True))
        limits = (self._limits(far, own != fold) * (1 if held_out else NEVER_HELD_OUT) for fold in without)
        maps = [
            ClassMap(self.scale, self.reduction, *each, limit)
            for each, limit in zip(fitted, limits, strict=True)
        ]
        return Fits(maps, self.photos, losses, hits)

    def _fit(self, is_learned: Flags, steps: int, fold: int) -> tuple[PixelNet, tuple[Whitening, ...]]:
        cutter, kept = self.cutter, is_learned[self.photos]
        rows, priors = np.flatnonzero(kept.repeat(POINTS)), cutter.train.targets[is_learned].mean(axis=0)
        labelled, free = rows[self.labels[rows] != UNLABELLED], rows[rows % POINTS >= POINTS - FREE_POINTS]
        are_scribbles = np.mean(self.labels[free] != UNLABELLED) < WHOLE_FROM
        noise, rng = SCRIBBLE_NOISE if are_scribbles else TOKEN_NOISE, default_rng([cutter.seed, fold])
        net = fit_pixel_net(self.inputs, self.labels, labelled, priors, steps, noise, rng)
        net = net.with_priors_of(self.inputs[free], priors) if are_scribbles else net
        sampled = np.flatnonzero(kept.repeat(len(self.sample) // len(kept)))
        return net, fit_whitenings(self.sample, sampled, cutter.backbone.width)

    def _limits(self, far: Floats, among: Flags) -> Floats:
        """A rare class, such as a crack, lies far from the rest, and must not excuse the others.

        No limit is below that of the commonest class or, under scribbles, of the unlabelled pixels.
        """
        labels, far = self.labels.reshape(-1, POINTS)[among], far[among]
        least = far[labels == np.bincount(labels[:, -FREE_POINTS:].ravel()).argmax()]
        own = (far[labels == label] for label in range(len(self.cutter.classes)))
        limits = [np.quantile(each if each.size else least, FAMILIAR_SHARE) for each in own]
        return np.maximum(limits, max(1e-6, np.quantile(least, FAMILIAR_SHARE)))
