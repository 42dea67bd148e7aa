"""Measures a photo's shares, by a model's class map or by a vote of tiles."""

import shlex
from numbers import Integral, Real

import numpy as np

from tellapart.data.cover import SMALLEST_TILE, Cover
from tellapart.data.photos.decoding import PhotoInput
from tellapart.errors import ModelError, OptionError
from tellapart.model.model import Model
from tellapart.model.windows import SMALLEST_SPAN, Measurement, backdrop_of
from tellapart.progress import OnProgress, quiet
from tellapart.records.card import Card
from tellapart.records.composition import Composition
from tellapart.records.values import ByClass
from tellapart.tasks.shares.intervals import UNFAMILIAR, bounds

LARGEST_SPAN = 10_000


def require_scale(model: Model, span: object, grid: object, tile: object) -> None:
    if grid or tile or not model.card.composing:
        model.require_one_class("take a vote" if model.card.composing else "measure shares without masks")
    if span is not None and not (isinstance(span, Real) and SMALLEST_SPAN <= float(span) <= LARGEST_SPAN):
        raise OptionError(
            f"--span must be from {SMALLEST_SPAN} to {LARGEST_SPAN:,}, not {span!r}. "
            "It is the photo's width, counted in training photos."
        )
    for name, value, least in ("--grid", grid, 1), ("--tile", tile, SMALLEST_TILE):
        if value is not None and not (isinstance(value, Integral) and int(value) >= least):
            raise OptionError(f"{name} must be a whole number of {least} or more, not {value!r}.")
    if (grid and tile) or ((grid or tile) and span not in (None, 1, grid)):
        raise OptionError("--span, --grid and --tile each set the scale. Give only one of them.")
    if model.card.kind == "imported" and not (grid or tile):
        raise ModelError(
            f"{model.name} was imported, so it has no class map. Ask for a plain vote with --grid 4."
        )
    if model.card.recipe.compose and not (model.card.composing or grid or tile):
        raise ModelError(
            f"{model.name} is an export, without its class map's measured error. "
            "Give the model that it was made from, or ask for a plain vote with --grid 4."
        )
    if not (model.card.composing or grid or tile or (model.card.tile and span in (None, 1))):
        raise ModelError(
            f"{model.name} was trained without --compose, so it has no class map. Run "
            f"`tellapart train DATA --compose -o {shlex.quote(model.name)}`, "
            "or ask for a plain vote with --grid 4."
        )


def measure(
    model: Model,
    photo: PhotoInput,
    span: float | None = None,
    grid: int | None = None,
    tile: int | None = None,
    on_progress: OnProgress = quiet,
) -> Measurement:
    """A `grid` or a `tile` asks for a plain vote, in which unfamiliar tiles vote too."""
    if model.card.composing and not (grid or tile):
        return model.mapper.measure(photo, span and float(span), on_progress)
    side = tile or model.card.tile or 0
    with model.for_tiles(photo) as picture:
        cover = Cover.of_grid(*picture.size, grid) if grid else Cover.of_tiles(*picture.size, side)
        answers, areas = model.answer_tiles(picture, cover, None, on_progress), cover.areas.ravel()
        strange = answers.strangeness > 1
        voting, best = ~strange | bool(grid or tile), answers.values.argmax(axis=1)
        shares = np.bincount(best, areas * voting, len(model.classes))
        return Measurement(
            shares / (shares.sum() or 1),
            np.zeros(len(shares)),
            min(1.0, float(areas[strange].sum())),
            grid or picture.width / side,
            cover.evenly(np.where(voting, best, UNFAMILIAR).astype(np.int32)),
            picture.size,
            backdrop_of(picture),
            votes=int(voting.sum()),
        )


def composition_of(
    measured: Measurement, card: Card, path: str | None = None, seconds: float = 0, plain: bool = False
) -> Composition:
    familiar, classes = measured.unfamiliar <= 0.5, card.classes
    order = np.argsort(-measured.shares, kind="stable") if familiar or plain else ()
    intervals = {}
    if card.composing and card.composing.reach and not plain:
        low, high = bounds(measured.shares, measured.doubts, card.composing.reach)
        intervals = {classes[index]: (float(low[index]), float(high[index])) for index in order}
    return Composition(
        path=path,
        shares=ByClass({classes[index]: float(measured.shares[index]) for index in order}),
        intervals=ByClass(intervals),
        span=float(measured.span),
        unfamiliar=measured.unfamiliar,
        verdict="measured" if familiar else "unfamiliar",
        seconds=seconds,
        votes=measured.votes,
    )
