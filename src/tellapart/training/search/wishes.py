"""What a search starts from, what it may try and in which order, and when it is content."""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain, groupby
from statistics import median
from typing import Self

from tellapart.data.photos.facts import PhotoFacts
from tellapart.encoders.encoder import Encoder, open_encoder
from tellapart.encoders.layout import keeping_layout
from tellapart.encoders.texts import CaptionedSiglip, are_words, caption_of
from tellapart.progress import quiet
from tellapart.records.card import LARGEST_SIZE, Framing, Recipe
from tellapart.records.preparation import Crop

SMALL, SIGLIP, MOBILE = "dinov2-small", "siglip-base", "mobilenetv4-small"
# Each joins those before it. Together they beat the largest alone, and their features are known already.
LADDER = (SMALL, "dinov2-base", "dinov2-large")
# SigLIP adds little to photos with shorter sides than this, and DINOv2 loses little at that size.
THUMBNAIL = 112
MORE_PIXELS = 1.5
# A photo's own pixels are the limit of detail, but finer patches still help somewhat beyond it.
MOST_ENLARGED = 1.6
# For photos that are smaller still, fewer pixels can pay for a larger network.
REDUCED_SIDES = (168, 140, 112)
MOST_TILES, MOST_OBLONG = 4, 4.0
# With more photos than these in a typical class, the names do not repay their download.
FEW_LABELS = 5

Design = tuple[Encoder, ...]
"""Encoders whose features are joined."""


def described(design: Design) -> str:
    by_framing = groupby(design, lambda encoder: encoder.framing)
    networks = (f"{' + '.join(each.name for each in same)} at {framing}" for framing, same in by_framing)
    has_names = any(isinstance(encoder, CaptionedSiglip) for encoder in design)
    return " + ".join(networks) + (", with the class names" if has_names else "")


@dataclass(frozen=True)
class Move:
    """One direction. Its `designs` run from the most promising to the cheapest."""

    direction: str
    designs: tuple[Design, ...]


@dataclass(frozen=True)
class Shape:
    """Of a typical photo, after the crop."""

    height: float
    width: float

    @classmethod
    def of(cls, facts: Sequence[PhotoFacts], crop: Crop) -> Self:
        heights = [f.height - crop.top.pixels(f.height) - crop.bottom.pixels(f.height) for f in facts]
        widths = [f.width - crop.left.pixels(f.width) - crop.right.pixels(f.width) for f in facts]
        return cls(median(heights), median(widths))

    @property
    def is_thumbnail(self) -> bool:
        return max(self.height, self.width) <= THUMBNAIL

    def spare_detail(self, framing: Framing) -> float:
        """How many of the photo's pixels go into one of the network's, along a side."""
        return math.sqrt(self.height * self.width / (framing.height * framing.width)) / framing.tiles


@dataclass(frozen=True)
class Wish:
    """A search starts from `backbone`, and follows `moves` while the error is clearly above `tolerated`.

    A step must gain `margin` standard errors. With `may_swap`, a new encoder may also replace the others.
    With `shows_first`, the first design is reported as a step even if nothing else is tried.
    Where `tolerated` is None, one mistake among any number of photos is reason to go on.
    The `later` wish takes over when these moves are done, with the time that tuning does not need.
    """

    backbone: str
    moves: Callable[[Design, Shape], Iterable[Move]] | None = None
    tolerated: float | None = 0.0
    margin: float = 1.0
    may_swap: bool = True
    shows_first: bool = False
    may_use_names: bool = False

    def given_labels(self, sizes: Mapping[str, int]) -> Self:
        """With few photos of each class, the classes' names come first, if they are words."""
        if not (self.may_use_names and self.moves and sizes and are_words(list(sizes))):
            return self
        if median(sizes.values()) > FEW_LABELS:
            return self
        moves = partial(_with_names, captions=tuple(map(caption_of, sizes)), then=self.moves)
        return replace(self, moves=moves, tolerated=None if self.tolerated else self.tolerated)

    later: "Wish | None" = None


def wish_for(backbone: str | None, *, fast: bool = False, timed: bool = False, compose: bool = False) -> Wish:
    """A backbone that the user named is used alone."""
    if timed:
        # The class map is of one view.
        moves = partial(_with_time, may_join=not backbone, with_views=not compose)
        first, later = _with_nothing if backbone else _with_others, Wish(backbone or SMALL, moves)
        return Wish(later.backbone, first, margin=0, may_use_names=not backbone, later=later)
    if backbone is not None:
        return Wish(backbone)
    if fast:
        return Wish(MOBILE, _with_small, tolerated=0.12, shows_first=True)
    # The two have so rarely done worse than one that any gain will do.
    return Wish(SMALL, _with_siglip, tolerated=0.05, margin=0, may_swap=False, may_use_names=True)


def _with_names(
    design: Design,
    shape: Shape,
    *,
    captions: tuple[str, ...],
    then: Callable[[Design, Shape], Iterable[Move]],
) -> Iterator[Move]:
    if all(encoder.name != SIGLIP for encoder in design):
        captioned = CaptionedSiglip(**vars(open_encoder(SIGLIP, Recipe().size, quiet)), captions=captions)
        yield Move("SigLIP with the class names", ((*design, captioned),))
    yield from then(design, shape)


def _with_siglip(design: Design, shape: Shape) -> Iterator[Move]:
    if all(encoder.name != SIGLIP for encoder in design):
        yield Move("SigLIP", ((*design, open_encoder(SIGLIP, Recipe().size, quiet)),))


def _with_small(design: Design, shape: Shape) -> Iterator[Move]:
    if design[-1].name != SMALL:
        side = THUMBNAIL if shape.is_thumbnail else Recipe().size
        small = keeping_layout(open_encoder(SMALL, side, quiet), design[0].framing.layout)
        yield Move("DINOv2", ((*design, small),))


def _with_nothing(design: Design, shape: Shape) -> Iterable[Move]:
    return ()


def _with_others(design: Design, shape: Shape) -> Iterator[Move]:
    """SigLIP and DINOv2-B, which gain the most for their time."""
    siglip = _with_siglip(design, shape)
    base = (move for move in _with_larger_backbone(design, shape) if move.designs[0][-1].name == LADDER[1])
    yield from chain(base, siglip) if shape.is_thumbnail else chain(siglip, base)


def _with_time(design: Design, shape: Shape, *, may_join: bool, with_views: bool) -> Iterator[Move]:
    """The likeliest to pay for its time comes first."""
    if may_join:
        yield from _with_others(design, shape)
    framing = design[0].framing
    spare, tiles = shape.spare_detail(framing), list[Move]()
    if with_views and spare >= 1.5 and framing.tiles < MOST_TILES:
        tiles += _reframed("sharper tiles", design, replace(framing, tiles=2 * framing.tiles))

    oblong = min(max(shape.width / shape.height, 1 / MOST_OBLONG), MOST_OBLONG)
    if framing.height == framing.width and max(oblong, 1 / oblong) > 1.2:
        stretch = math.sqrt(oblong)
        yield from _reframed("the photos' own proportions", design, _scaled(framing, 1 / stretch, stretch))
    # Where most of the detail is thrown away, that is likelier to be what is missing.
    yield from tiles if spare >= 4 else ()
    if spare * MOST_ENLARGED >= MORE_PIXELS:
        yield from _reframed("more pixels", design, _scaled(framing, MORE_PIXELS, MORE_PIXELS))
    yield from tiles if spare < 4 else ()
    yield from _with_larger_backbone(design, shape) if may_join else ()
    if with_views:
        yield from _reframed("mirrored views", design, replace(framing, mirrored=True))


def _scaled(framing: Framing, taller: float, wider: float) -> Framing:
    return replace(framing, height=round(taller * framing.height), width=round(wider * framing.width))


def _reframed(direction: str, design: Design, framing: Framing) -> Iterator[Move]:
    """Only the first encoder's family is reframed. There is no move if its size is fixed."""
    reframed = tuple(each.at(framing) if type(each) is type(design[0]) else each for each in design)
    if reframed != design and max(framing.height, framing.width) <= LARGEST_SIZE:
        yield Move(direction, (reframed,))


def _with_larger_backbone(design: Design, shape: Shape) -> Iterator[Move]:
    climbed = max((LADDER.index(encoder.name) for encoder in design if encoder.name in LADDER), default=0)
    if climbed + 1 == len(LADDER):
        return
    framing = design[0].framing
    larger = open_encoder(LADDER[climbed + 1], Recipe().size, quiet)
    framings = [framing] + [
        Framing(side, side, layout=framing.layout)
        for side in REDUCED_SIDES
        if max(shape.height, shape.width) <= side < min(framing.height, framing.width)
    ]
    teams = ((*team, larger.at(each)) for each in framings for team in (design, ()))
    yield Move(f"DINOv2-{larger.name.split('-')[1][0].upper()}", tuple(teams))
