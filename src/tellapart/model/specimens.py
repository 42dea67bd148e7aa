"""One answer for each specimen, from all its photos, and the score of such answers."""

from collections import Counter, defaultdict
from collections.abc import Generator, Iterable
from dataclasses import replace
from typing import Any

import numpy as np

from tellapart.data.layouts.names import class_named
from tellapart.data.layouts.specimens import specimens_of
from tellapart.data.rows import numbered, rows_by_value
from tellapart.data.split import Part
from tellapart.errors import OptionError
from tellapart.model.model import Model, Photos, each_photo, path_of
from tellapart.places import PathLike
from tellapart.progress import Note, OnProgress
from tellapart.records.prediction import Failure, Specimen
from tellapart.records.score import BySpecimen, ScoredOn
from tellapart.tasks.task import Answers
from tellapart.wording import amount, quoted


def predict_specimens(
    model: Model,
    photos: Photos,
    group: PathLike | None,
    sought: str | None,
    report: PathLike | None,
    on_progress: OnProgress,
    **where: Any,
) -> Generator[Specimen | Failure, None, None]:
    """Each specimen comes once its last photo is answered. One photo of the `sought` class is enough."""
    if group is None:
        raise OptionError('--any needs to know the specimens. Add --group, such as --group "{group}_*".')
    if report:
        raise OptionError("--report shows each photo's own answer, and --group gives none. Leave out one.")
    if sought is not None and not model.task.is_exclusive:
        raise OptionError(f"--any takes a class, and {model.name} does not give a photo one. Leave it out.")
    column = None if sought is None else model.classes.index(class_named(sought, model.classes, "--any"))
    groups = groups_of(each_photo(photos), group, on_progress)

    left, unread = Counter(groups.values()), defaultdict(list)
    read: dict[str, dict[str, Answers]] = defaultdict(dict)
    answered = model.answer_all(list(groups), **where, on_progress=on_progress)
    for (path, name), (_, answer) in zip(groups.items(), answered, strict=True):
        left[name] -= 1
        if isinstance(answer, Answers):
            read[name][path] = answer
        else:
            unread[name].append(path)
            is_lost = not left[name] and name not in read
            yield Failure(path, str(answer) + f" That leaves no answer for {quoted(name)}." * is_lost)
        if not left[name] and (own := read.pop(name, None)):
            each = Answers.joined(list(own.values()))
            one = _pooled(model, each) if column is None else _any(model, each, column, name not in unread)
            said = model.task.prediction(one, 0, None, model.card.trust)
            yield Specimen(name, said, tuple(own), tuple(unread.get(name, ())))


def groups_of(photos: Iterable[Any], group: PathLike, on_progress: OnProgress) -> dict[str, str]:
    """Each path's specimen. A photo without one stands alone, under its path."""
    paths = list(dict.fromkeys(map(path_of, photos)))
    if None in paths:
        raise OptionError("--group goes by the photos' file names. Give their paths.")
    found = specimens_of(list(filter(None, paths)), str(group)) if paths else {}
    if alone := [path for path, name in found.items() if name is None]:
        count = amount(len(alone), "photo")
        on_progress(
            Note(f"--group gives no specimen for {count}, such as {alone[0]}. Each is answered alone.")
        )
    return {path: name or path for path, name in found.items()}


def _pooled(model: Model, photos: Answers) -> Answers:
    """The mean over the familiar photos. The specimen is unfamiliar if most of them are."""
    strangeness = np.sort(photos.strangeness)[[(len(photos.values) - 1) // 2]]
    voting = photos[photos.strangeness <= 1] if strangeness[0] <= 1 else photos
    mean = voting.values.mean(axis=0, keepdims=True)
    pooled = Answers(mean, strangeness, model.task.is_sure(mean, model.card.trust) & voting.is_sure.any())
    if not (catch := model.card.trust.catch):
        return pooled
    column = model.classes.index(catch.label)
    return pooled.catching(column, 0 if np.mean(photos.best == column) >= 0.5 else np.inf)


def _any(model: Model, photos: Answers, column: int, is_whole: bool) -> Answers:
    """The photo that shows the class most clearly, if one does. To rule it out takes every photo."""
    is_familiar = photos.strangeness <= 1
    if (shows := photos.best == column).any():
        return photos[np.lexsort((photos.values[:, column], is_familiar, shows))[-1:]]
    pooled = _pooled(model, photos)
    return replace(pooled, is_sure=pooled.is_sure & (is_whole and bool((photos.is_sure & is_familiar).all())))


def score_by_specimen(model: Model, answers: Answers, test: Part, on: ScoredOn) -> BySpecimen[Any] | None:
    """As `predict --group` would answer. None unless the data names specimens, mostly of one label."""
    specimens = list(rows_by_value(numbered(photo.group for photo in test.photos)))
    alike = [rows for rows in specimens if (test.targets[rows] == test.targets[rows[0]]).all()]
    if test.samples.legend or 2 * len(alike) < len(specimens) or all(len(rows) == 1 for rows in alike):
        return None
    pooled = Answers.joined([_pooled(model, answers[rows]) for rows in alike])
    score = model.task.score(pooled, test.within(np.array([rows[0] for rows in alike])), on)
    return BySpecimen(score, len(specimens) - len(alike))
