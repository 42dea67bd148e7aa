"""`suggest`: what to label next."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits

from tellapart.backbones.examining import examine
from tellapart.datasets.dataset import Photo
from tellapart.datasets.listing import File, list_folder, photos_in
from tellapart.datasets.names import name_key
from tellapart.datasets.splits import UNLABELLED
from tellapart.errors import DataError
from tellapart.learning.asking import asking_order
from tellapart.learning.discriminant import Features
from tellapart.model.model import Model, load
from tellapart.places import PathLike
from tellapart.progress import OnProgress, counted, quiet
from tellapart.records.prediction import Failure, Verdict
from tellapart.records.preparation import Preparation


@dataclass(frozen=True, slots=True)
class Suggestion:
    """The model's answer for an unlabelled photo or, if it cannot be read, only `path` and `error`."""

    path: str
    label: str | None = None
    probability: float | None = None
    verdict: Verdict | None = None
    error: str | None = None


def suggest(
    folder: PathLike, model: PathLike | Model, *, on_progress: OnProgress = quiet
) -> tuple[Suggestion, ...]:
    """The photos in FOLDER/_unlabelled, those whose label would teach the most first, unreadable ones last.

    Label some 20, train again and ask again: the order follows what the model has yet to learn.
    """
    loaded = model if isinstance(model, Model) else load(model)
    files = list(_unlabelled(Path(os.path.expanduser(folder)), on_progress))
    with threadpool_limits(1, "blas"):
        return tuple((_by_tiles if loaded.card.tile else _by_features)(files, loaded, on_progress))


def _unlabelled(folder: Path, on_progress: OnProgress) -> Iterator[File]:
    try:
        piles = [inner for inner in sorted(folder.iterdir()) if name_key(inner.name) in UNLABELLED]
    except OSError as error:
        raise DataError(f"Cannot open the folder {folder}: {error.strerror}. Check the path.") from error
    for pile in filter(os.path.isdir, piles):
        yield from photos_in(list_folder(pile, on_progress))[0]


def _by_features(files: Sequence[File], model: Model, on_progress: OnProgress) -> Iterator[Suggestion]:
    rows, unread = _features(files, model, on_progress)
    if rows:
        paths, features = list(rows), np.stack(list(rows.values()))
        answers = model.answer_features(features)
        confidence, verdicts = answers.probabilities.max(axis=1).tolist(), answers.verdicts.tolist()
        for row in asking_order(answers.probabilities, features):
            yield Suggestion(paths[row], model.classes[answers.best[row]], confidence[row], verdicts[row])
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
        yield from (answered[row] for row in asking_order(np.array(probabilities), None))
    yield from unread


def _features(
    files: Sequence[File], model: Model, on_progress: OnProgress
) -> tuple[dict[str, Features], list[Suggestion]]:
    """By path; and the files that cannot be read."""
    known = _latest_pile(model.runtime.fingerprint.tobytes(), model.card.preparation)
    stamps = {file.path: _stamp(file.path) for file in files}
    rows = {path: known.get(stamp) for path, stamp in stamps.items()}
    new = [Photo(file.path, "", "train", None, file.read) for file in files if rows[file.path] is None]
    examined = examine(new, model.runtime, model.card.preparation, on_progress, fit_value_range=False)
    rows |= zip((photo.path for photo in examined.photos), examined.features, strict=True)
    readable = {path: row for path, row in rows.items() if row is not None}
    known.clear()
    known.update((stamps[path], row) for path, row in readable.items())
    return readable, [Suggestion(skipped.path, error=skipped.reason) for skipped in examined.skipped]


@lru_cache(maxsize=1)
def _latest_pile(fingerprint: bytes, preparation: Preparation) -> dict[object, Features]:
    """Features by stamp. The cache on disk goes by contents, and would read every file after each retrain."""
    return {}


def _stamp(path: str) -> object:
    """Differs once the file has been changed or replaced."""
    try:
        status = os.stat(path)  # noqa: PTH116
    except OSError:
        return object()
    return path, status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns
