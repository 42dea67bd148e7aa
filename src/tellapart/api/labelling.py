"""`suggest`: what to label next."""

import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from threadpoolctl import threadpool_limits

from tellapart.backbones.examining import examine
from tellapart.datasets.dataset import Photo
from tellapart.datasets.listing import list_folder, photos_in
from tellapart.datasets.names import name_key
from tellapart.datasets.splits import UNLABELLED
from tellapart.errors import DataError
from tellapart.learning.asking import asking_order
from tellapart.model.model import Model, load
from tellapart.places import PathLike
from tellapart.progress import OnProgress, quiet
from tellapart.records.prediction import Verdict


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
    photos = list(_unlabelled(Path(os.path.expanduser(folder)), on_progress))
    examined = examine(photos, loaded.runtime, loaded.card.preparation, on_progress, fit_value_range=False)
    unread = tuple(Suggestion(skipped.path, error=skipped.reason) for skipped in examined.skipped)
    if not examined.photos:
        return unread
    answers = loaded.answer_features(examined.features)
    with threadpool_limits(1, "blas"):
        order = asking_order(examined.features, answers.probabilities, sum(loaded.card.photos))
    confidence, verdicts = answers.probabilities.max(axis=1).tolist(), answers.verdicts.tolist()
    answered = (
        Suggestion(
            examined.photos[row].path, loaded.classes[answers.best[row]], confidence[row], verdicts[row]
        )
        for row in order
    )
    return (*answered, *unread)


def _unlabelled(folder: Path, on_progress: OnProgress) -> Iterator[Photo]:
    try:
        piles = [inner for inner in sorted(folder.iterdir()) if name_key(inner.name) in UNLABELLED]
    except OSError as error:
        raise DataError(f"Cannot open the folder {folder}: {error.strerror}. Check the path.") from error
    for pile in filter(os.path.isdir, piles):
        files, _ = photos_in(list_folder(pile, on_progress))
        yield from (Photo(file.path, "", "train", None, file.read) for file in files)
