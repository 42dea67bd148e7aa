"""`explain` and `compose`: the verbs that draw a map over each photo."""

import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import cast

from PIL import Image

from tellapart.data.photos.decoding import PhotoInput
from tellapart.errors import OptionError, PhotoError
from tellapart.model.model import Model, Photos, each_photo, load, path_of
from tellapart.model.shares import composition_of, measure_map, measure_votes, require_scale
from tellapart.model.specimens import groups_of
from tellapart.parallel import in_parallel
from tellapart.places import PathLike, expanded
from tellapart.progress import OnProgress, counted, quiet, tell
from tellapart.records.composition import Composition, Compositions
from tellapart.records.prediction import Explanation, Explanations, Failure
from tellapart.reports.files import save_picture_of
from tellapart.reports.models import doubts
from tellapart.reports.pictures import heat_picture, overlay


def explain(
    model: PathLike | Model,
    *photos: Photos,
    to: PathLike | None = None,
    on_progress: OnProgress = quiet,
) -> Explanations:
    """Write each photo with a heat map of the evidence for its class, into `to` or MODEL-explained/."""
    loaded = load(model)
    loaded.require_heat_map()
    tell(doubts(loaded.card), on_progress)
    # Listed first, so that a folder's walk does not run into the pictures that are being written.
    listed = list(each_photo(photos))
    folder = Path(expanded(f"{loaded.stem}-explained" if to is None else to))

    def draw(photo: PhotoInput) -> Explanation | Failure:
        try:
            pixels = loaded.prepare(photo)
        except PhotoError as error:
            return Failure(path_of(photo), str(error))
        answer, evidence = loaded.explain_prepared(pixels, path_of(photo))
        picture = save_picture_of(answer.path, "heat", heat_picture(pixels, evidence), folder)
        return cast(Explanation, answer.explained(loaded.task.explanation_type, picture))

    drawn = counted(in_parallel(draw, listed), "Explaining", len(listed), on_progress)
    return Explanations(drawn, kind=loaded.task.explanation_type)


def compose(
    model: PathLike | Model,
    *photos: Photos,
    span: float = 1,
    grid: int | None = None,
    tile: int | None = None,
    group: PathLike | None = None,
    to: PathLike | None = None,
    picture: bool = True,
    on_progress: OnProgress = quiet,
) -> Compositions:
    """Say what share of each photo is each class, and write its map into `to` or MODEL-composed/.

    `span` is how many training photos wide each photo is. `grid` or `tile` asks for a plain vote instead.
    The result has the batch's `mean()`, and the `means()` of each `group`: a file-name pattern or a table.
    """
    loaded = load(model)
    folder = pictures_folder(loaded, to, picture)
    if group is None:
        return Compositions(
            compose_all(loaded, photos, span, grid, tile, folder, on_progress), loaded.classes
        )
    groups = groups_of(each_photo(photos), group, on_progress)
    found = compose_all(loaded, list(groups), span, grid, tile, folder, on_progress)
    named = (
        each if isinstance(each, Failure) else replace(each, group=name)
        for each, name in zip(found, groups.values(), strict=True)
    )
    return Compositions(named, loaded.classes)


def pictures_folder(model: Model, to: PathLike | None, picture: bool) -> Path | None:
    if to is not None and not picture:
        raise OptionError("--to says where the pictures go, and --no-picture writes none. Keep one.")
    return Path(expanded(f"{model.stem}-composed" if to is None else to)) if picture else None


def compose_all(
    model: Model,
    photos: Photos,
    span: float,
    grid: int | None,
    tile: int | None,
    folder: Path | None,
    on_progress: OnProgress,
) -> Iterator[Composition | Failure]:
    """In order, as they are ready. Bad options are refused at once."""
    require_scale(model, span, grid, tile)
    tell(doubts(model.card), on_progress)
    # Listed first, so that a folder's walk does not run into the pictures that are being written.
    listed = list(each_photo(photos))

    def attempt(photo: PhotoInput, on_progress: OnProgress = quiet) -> Composition | Failure:
        try:
            result, draw = compose_photo(
                model, photo, span=span, grid=grid, tile=tile, on_progress=on_progress
            )
        except PhotoError as error:
            return Failure(path_of(photo), str(error))
        if folder is None:
            return result
        return replace(result, picture=save_picture_of(result.path, "map", draw(), folder))

    # A photo of many windows or tiles keeps all the cores busy by itself.
    if span > 1 or grid or tile or model.card.tile or len(listed) == 1:
        return (attempt(photo, on_progress) for photo in listed)
    return counted(in_parallel(attempt, listed), "Composing", len(listed), on_progress)


def compose_photo(
    model: Model,
    photo: PhotoInput,
    *,
    span: float = 1,
    grid: int | None = None,
    tile: int | None = None,
    on_progress: OnProgress = quiet,
) -> tuple[Composition, Callable[[], Image.Image]]:
    """The shares, and a function that draws the overlay. Raises PhotoError for a photo that does not serve.

    It writes nothing, and is safe to call from several threads.
    """
    require_scale(model, span, grid, tile)
    started, plain = time.perf_counter(), bool(grid or tile)
    if model.card.composing and not plain:
        measured = measure_map(model, model.card.composing, photo, float(span), on_progress)
    else:
        measured = measure_votes(model, photo, grid, tile or model.card.tile or 0, on_progress, plain=plain)
    result = composition_of(measured, model.classes, path_of(photo), time.perf_counter() - started, plain)
    return result, partial(overlay, measured.backdrop, measured.labels, model.classes, result)
