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
from tellapart.model.shares import composition_of, measure, require_scale
from tellapart.model.specimens import groups_of
from tellapart.model.windows import Measurement
from tellapart.parallel import in_parallel
from tellapart.places import PathLike, expanded
from tellapart.progress import OnProgress, counted, quiet, tell
from tellapart.records.composition import Composition, Compositions
from tellapart.records.prediction import Explanation, Explanations, Failure
from tellapart.reports.files import save_picture_of
from tellapart.reports.mask_files import MaskFolder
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
    span: float | None = None,
    grid: int | None = None,
    tile: int | None = None,
    group: PathLike | None = None,
    to: PathLike | None = None,
    picture: bool = True,
    save_masks: PathLike | None = None,
    on_progress: OnProgress = quiet,
) -> Compositions:
    """Say what share of each photo is each class, and write its map into `to` or MODEL-composed/.

    `span` is how many training photos wide each photo is: by default 1, or for a model of masks
    or tiles whatever the photo shows. `grid` or `tile` asks for a plain vote instead.
    `save_masks` is a folder for each map as a mask, with a legend, as `train` reads them.
    The result has the batch's `mean()`, and the `means()` of each `group`: a file-name pattern or a table.
    """
    loaded = load(model)
    folder = pictures_folder(loaded, to, picture)
    each = partial(compose_all, loaded, span=span, grid=grid, tile=tile, folder=folder, save_masks=save_masks)
    if group is None:
        return Compositions(each(photos, on_progress=on_progress), loaded.classes)
    groups = groups_of(each_photo(photos), group, on_progress)
    found = each(list(groups), on_progress=on_progress)
    named = (
        result if isinstance(result, Failure) else replace(result, group=name)
        for result, name in zip(found, groups.values(), strict=True)
    )
    return Compositions(named, loaded.classes)


def pictures_folder(model: Model, to: PathLike | None, picture: bool) -> Path | None:
    if to is not None and not picture:
        raise OptionError("--to says where the pictures go, and --no-picture writes none. Keep one.")
    return Path(expanded(f"{model.stem}-composed" if to is None else to)) if picture else None


def compose_all(
    model: Model,
    photos: Photos,
    span: float | None,
    grid: int | None,
    tile: int | None,
    folder: Path | None,
    save_masks: PathLike | None,
    on_progress: OnProgress,
) -> Iterator[Composition | Failure]:
    """In order, as they are ready. Bad options are refused at once."""
    require_scale(model, span, grid, tile)
    tell(doubts(model.card), on_progress)
    # Listed first, so that a folder's walk does not run into the pictures that are being written.
    listed = list(each_photo(photos))
    masks = (
        None if save_masks is None else MaskFolder.checked(save_masks, model.card, list(map(path_of, listed)))
    )

    def attempt(index: int, on_progress: OnProgress = quiet) -> Composition | Failure:
        try:
            result, measured = _composed(model, listed[index], span, grid, tile, on_progress)
        except PhotoError as error:
            return Failure(path_of(listed[index]), str(error))
        if folder:
            drawn = overlay(measured, model.classes, result)
            result = replace(result, picture=save_picture_of(result.path, "map", drawn, folder))
        return replace(result, mask=masks.save(index, measured)) if masks else result

    # A photo of many windows or tiles keeps all the cores busy by itself.
    has_windows = (span or 1) > 1 or model.card.tile or (model.card.composing and model.card.composing.scale)
    if has_windows or grid or tile or len(listed) == 1:
        return (attempt(index, on_progress) for index in range(len(listed)))
    return counted(in_parallel(attempt, range(len(listed))), "Composing", len(listed), on_progress)


def compose_photo(
    model: Model,
    photo: PhotoInput,
    *,
    span: float | None = None,
    grid: int | None = None,
    tile: int | None = None,
    on_progress: OnProgress = quiet,
) -> tuple[Composition, Callable[[], Image.Image]]:
    """The shares, and a function that draws the overlay. Raises PhotoError for a photo that does not serve.

    It writes nothing, and is safe to call from several threads.
    """
    require_scale(model, span, grid, tile)
    result, measured = _composed(model, photo, span, grid, tile, on_progress)
    return result, partial(overlay, measured, model.classes, result)


def _composed(
    model: Model,
    photo: PhotoInput,
    span: float | None,
    grid: int | None,
    tile: int | None,
    on_progress: OnProgress,
) -> tuple[Composition, Measurement]:
    started = time.perf_counter()
    measured = measure(model, photo, span, grid, tile, on_progress)
    seconds = time.perf_counter() - started
    return composition_of(measured, model.card, path_of(photo), seconds, bool(grid or tile)), measured
