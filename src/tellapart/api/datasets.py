"""`tiles` and `suggest`: the verbs that help to build a data set."""

import os
from collections.abc import Iterator, Sequence, Set
from contextlib import closing
from functools import partial
from numbers import Integral
from pathlib import Path, PurePath
from typing import Unpack

import numpy as np
from threadpoolctl import threadpool_limits

from tellapart.api.steps import working_on
from tellapart.arrays import FEATURES
from tellapart.data.cover import SMALLEST_TILE
from tellapart.data.layouts.listing import File, read_file, walk
from tellapart.data.tiles import (
    TILE_MARK,
    Original,
    as_original,
    grouped,
    png_tiles,
    require_folder_names,
    tiff_tiles,
)
from tellapart.errors import DataError, OptionError, OutputError, PhotoError
from tellapart.model.model import Model, load
from tellapart.outputs import Output, make_folder
from tellapart.parallel import in_parallel
from tellapart.places import PathLike, expanded
from tellapart.progress import OnProgress, counted, quiet, tell
from tellapart.records.composition import Tiling
from tellapart.records.options import CroppedDataOptions, DataOptions, picked, preparation_of, spelled_out
from tellapart.records.prediction import Failure, Suggestion
from tellapart.records.skipped import Skipped
from tellapart.records.values import PerPhoto
from tellapart.reports.inputs import layout_sentences
from tellapart.tasks.suggestions import asking_order
from tellapart.training.pile import encode_pile, pile_in


@spelled_out
def tiles(
    data: PathLike,
    *,
    size: int,
    to: PathLike,
    on_progress: OnProgress = quiet,
    **options: Unpack[CroppedDataOptions],
) -> Tiling:
    """Cut labelled photos into whole tiles of `size` pixels, as class folders in `to` that `train` reads."""
    if not isinstance(size, Integral) or size < SMALLEST_TILE:
        raise OptionError(f"--size must be a whole number of {SMALLEST_TILE} or more, not {size!r}.")
    folder, preparation = Path(expanded(to)), preparation_of(options)
    if folder.resolve().is_relative_to(Path(expanded(data)).resolve()):
        raise OutputError(f"{to} is inside {data}, where it would pass for a class. Choose another folder.")

    with working_on(data, on_progress, **picked(DataOptions, options)) as samples:
        require_folder_names(samples)
        tell(layout_sentences(samples), on_progress)
        checks = in_parallel(partial(as_original, size, preparation), samples.photos)
        checked = list(counted(checks, "Checking files", len(samples.photos), on_progress))
        skipped = [each for each in checked if isinstance(each, Skipped)]
        if len(skipped) == len(checked):
            why = "".join(f" {first.path}: {first.reason}" for first in skipped[:1])
            raise DataError(f"No photo of {samples.name} can be cut.{why}")
        originals = grouped([each for each in checked if isinstance(each, Original)])
        in_splits = any(photo.split != "train" for photo in samples.photos)
        files = partial(Original.files, size=size, in_splits=in_splits)
        _refuse_leftovers(folder, {file for original in originals for file in files(original)})

        def write(original: Original) -> Original | Skipped:
            cut = png_tiles if original.facts.is_plain else tiff_tiles
            try:
                with closing(cut(original.photo.read(), size, preparation)) as contents:
                    for tile, file in zip(contents, files(original), strict=True):
                        Output(make_folder(folder / file.parent) / file.name, TILE_MARK).write([tile])
            except PhotoError as error:
                return Skipped(original.photo.path, str(error))
            return original

        outcomes = list(counted(in_parallel(write, originals), "Cutting tiles", len(originals), on_progress))
    used = [each for each in outcomes if isinstance(each, Original)]
    labels = {original.photo.label for original in used}
    return Tiling(
        folder=str(folder),
        size=int(size),
        classes=tuple(name for name in samples.classes if name in labels),
        used=len(used),
        tiles=len({file for original in used for file in files(original)}),
        groups=len({original.group for original in used}),
        skipped=(*samples.skipped, *skipped, *(each for each in outcomes if isinstance(each, Skipped))),
    )


def _refuse_leftovers(folder: Path, planned: Set[PurePath]) -> None:
    """Training would read them too: tiles of another size, or under a label that has since been put right."""
    for entry in walk(str(folder)) if folder.is_dir() else ():
        if PurePath(*entry.parts) not in planned:
            raise OutputError(
                f"{folder} already holds {entry.path}, which is not one of these tiles. "
                "Give a new or empty folder."
            )


def suggest(
    folder: PathLike | Sequence[PathLike], model: PathLike | Model, *, on_progress: OnProgress = quiet
) -> PerPhoto[Suggestion]:
    """The photos in FOLDER/_unlabelled, those whose label would teach the most first, unreadable ones last.

    Label some 20, train again and ask again: the order follows what the model has yet to learn.
    What `sort` left in _unsure and _unfamiliar counts too. So does a folder of loose photos, or a list.
    """
    loaded = load(model)
    loaded.require_one_class("suggest labels")
    if isinstance(folder, str | os.PathLike):
        files = list(pile_in(Path(os.path.expanduser(folder)), on_progress, or_loose=True))
    else:
        files = [File(os.fspath(path), (Path(path).name,), partial(read_file, Path(path))) for path in folder]
    with threadpool_limits(1, "blas"):
        return PerPhoto((_by_tiles if loaded.card.tile else _by_features)(files, loaded, on_progress))


def _by_features(files: Sequence[File], model: Model, on_progress: OnProgress) -> Iterator[Suggestion]:
    rows, unread = encode_pile(files, model, on_progress)
    if rows:
        paths = list(rows)
        encoded = {name: np.stack([row[name] for row in rows.values()]) for name in model.runtime.encoded}
        answers = model.answer_encoded(encoded, range(len(paths)))
        best, confidence = answers.best, answers.probability.tolist()
        for row in asking_order(answers.values, encoded[FEATURES], model.card.vectors):
            yield Suggestion(paths[row], model.classes[best[row]], confidence[row], answers.verdicts[row])
    yield from unread


def _by_tiles(files: Sequence[File], model: Model, on_progress: OnProgress) -> Iterator[Suggestion]:
    """Such a model pools its answers for a photo's tiles, which the whole photo's features cannot give."""
    answers = counted(model.predict_all(file.path for file in files), "Predicting", len(files), on_progress)
    answered, unread, probabilities = [], [], []
    for file, answer in zip(files, answers, strict=True):
        if isinstance(answer, Failure):
            unread.append(Suggestion(file.path, error=answer.error))
        else:
            answered.append(Suggestion(file.path, answer.label, answer.probability, answer.verdict))
            probabilities.append(list(answer.probabilities.values()))
    if answered:
        yield from (answered[row] for row in asking_order(np.array(probabilities), None, ()))
    yield from unread
