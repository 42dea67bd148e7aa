"""Sets two models side by side, on photos that neither learned from."""

from dataclasses import dataclass, replace
from typing import Literal, Self

import numpy as np

from tellapart.arrays import Floats, Rows
from tellapart.data.copies.recognition import recognised
from tellapart.data.extracted import Extracted
from tellapart.data.groups import Groups
from tellapart.data.samples import Samples
from tellapart.data.split import ENOUGH_TO_SCORE, Part, scoring_split
from tellapart.data.translation import class_names, in_models_terms
from tellapart.encoders.backbone import Run
from tellapart.errors import DataError, ModelError
from tellapart.model.model import Model, load
from tellapart.records.comparison import Both, Change, Comparison
from tellapart.records.skipped import Skipped
from tellapart.tasks.task import Answers, Task
from tellapart.training.evaluation import Unseen, answer_unseen
from tellapart.training.trained import Trained
from tellapart.wording import listed

# A difference that luck gives less often than this is taken for real.
LEVEL = 0.05
# With more groups that differ, the normal distribution stands in for the draws.
DRAWS, MOST_DRAWN = 20_000, 100


@dataclass(frozen=True)
class Side:
    """One model's `answers` for the `test` photos, whose labels are in its own terms."""

    model: Model
    task: Task
    test: Part
    answers: Answers

    def __getitem__(self, rows: Rows) -> Self:
        return type(self)(self.model, self.task, self.test[rows], self.answers[rows])

    def lacks(self, labels: set[str], data: Samples) -> tuple[str, ...]:
        known = class_names(data, self.model.card)[0]
        return tuple(name for name in data.names if name in labels and name not in known)


def compare_models(old: Model, new: Model, data: Samples, run: Run) -> tuple[Comparison, Extracted]:
    """Also gives the photos as the new model saw them."""
    if data.classes:
        known = {name for model in (old, new) for name in class_names(data, model.card)[0]}
        data = _without_others(data, known)
    unseen = [_answer_all_classes(model, data, run) for model in (old, new)]
    places = [{photo.path: row for row, photo in enumerate(each.test.photos)} for each in unseen]
    if not (shared := [path for path in places[1] if path in places[0]]):
        raise DataError(
            f"Every usable photo to score in {data.name} was in the training data of {old.name} or of "
            f"{new.name}. Give photos that neither has seen."
        )
    before, after = (
        Side(model, each.task, each.test, each.answers)[np.array([place[path] for path in shared])]
        for model, each, place in zip((old, new), unseen, places, strict=True)
    )
    labels, test = {photo.path: photo.label for photo in data.photos}, after.test
    if data.classes:  # look-alikes are sought within the true classes
        strata = np.unique([labels[path] for path in shared], return_inverse=True)[1]
        test = replace(test, strata=strata)
    comparison = replace(
        _compared(before, after, data, test.groups),
        skipped=_once(*(each.test.samples.skipped for each in unseen)),
        left_out=_once(*(each.left_out for each in unseen)),
        notes=tuple(dict.fromkeys(note for each in unseen for note in each.test.samples.notes)),
    )
    return comparison, test.samples


def compare_with_replaced(path: str, trained: Trained, model: Model, answers: Answers) -> Comparison | None:
    """From the features at hand, so None unless the two models share them, and some photos are new to both.

    The `answers` are those that gave the new model its score.
    """
    test, samples = trained.split.test, trained.split.samples
    if samples.legend:
        return None
    try:
        old = load(path)
    except ModelError:
        return None
    given = [(m.card.task, m.card.unit, m.card.tile, m.card.preparation) for m in (old, model)]
    if given[0] != given[1] or old.runtime.signature != model.runtime.signature:
        return None

    groups, stride = test.groups.suspected, -(-len(test) // ENOUGH_TO_SCORE)
    rows = np.flatnonzero(np.unique(groups, return_inverse=True)[1] % stride == 0)
    some = test.rows[rows]
    is_seen = recognised([samples.hashes[row] for row in some], samples.appearance[some], old.card.seen)
    if not len(rows := rows[~np.isin(test.groups.known[rows], test.groups.known[rows[is_seen]])]):
        return None
    after, names = Side(model, model.task, test, answers)[rows], class_names(samples, old.card)[0]
    own = after.test
    if old.task.is_exclusive:
        if not names:
            return None
        targets = [old.classes.index(names.get(photo.label, old.classes[0])) for photo in own.photos]
        own = replace(own, targets=np.array(targets))
    elif old.classes != model.classes:
        return None
    before = Side(old, old.task, own, old.answer_encoded(trained.encoded, own.rows))
    return _compared(before, after, samples, test.groups[rows])


def _without_others(data: Samples, known: set[str]) -> Samples:
    """A class that neither model knows cannot tell them apart."""
    scored = scoring_split(data.photos)
    if not any(photo.label in known and scored in (None, photo.split) for photo in data.photos):
        raise DataError(
            f"{data.name} has the classes {listed(data.classes)}, and neither model knows any that it has "
            "photos to score of. Give photos of their classes, or match the names with --rename old=new."
        )
    others = tuple(
        Skipped(photo.path, f'Neither model has the class "{photo.label}".')
        for photo in data.photos
        if photo.label not in known
    )
    kept = data.only(photo for photo in data.photos if photo.label in known)
    return replace(kept, skipped=data.skipped + others)


def _answer_all_classes(model: Model, data: Samples, run: Run) -> Unseen:
    """Photos of a class that it lacks pass for its first, so that they are answered too."""
    if data.classes:
        names = class_names(data, model.card)[0]
        photos = (replace(photo, label=names.get(photo.label, model.classes[0])) for photo in data.photos)
        data = replace(data.only(photos), classes=model.classes)
    try:
        return answer_unseen(model, *in_models_terms(data, model.card), run)
    except DataError as error:
        raise DataError(f"{model.name}: {error}") from error


def _once(*lists: tuple[Skipped, ...]) -> tuple[Skipped, ...]:
    return tuple({file.path: file for files in lists for file in files}.values())


def _compared(before: Side, after: Side, data: Samples, groups: Groups) -> Comparison:
    """Both sides have the same photos, in one order. `data` has their true labels."""

    sides = before, after
    names = {photo.path: set(data.names_of(photo)) for photo in data.photos}
    shown = [names[photo.path] for photo in after.test.photos]
    lacks = [side.lacks(set().union(*shown), data) for side in sides]
    merits = [
        side.task.accuracies(side.answers.ranking, side.test.targets)
        * [own.isdisjoint(lacked) for own in shown]
        for side, lacked in zip(sides, lacks, strict=True)
    ]
    gains, said = merits[1] - merits[0], [side.task.scored(side.answers, side.test) for side in sides]
    labels = {photo.path: photo.label for photo in data.photos}
    truths = [labels[each.path] if data.classes else getattr(each, "truth", each.true) for each in said[1]]
    # A number always moves a little. It counts as changed if it moves by more than the usual error.
    changed = np.flatnonzero(np.abs(gains) > max(1e-6, min(0.5, 1 - float(np.mean(merits)))))
    changes = [
        Change(
            said[1][row].path,
            "fixed" if gains[row] > 0 else "broken",
            truths[row],
            said[0][row].predicted,
            said[1][row].predicted,
        )
        for row in changed
    ]
    chance, has_classes = _chance_of(gains, groups), bool(after.model.classes) and not data.legend
    ahead: Literal["old", "new"] = "new" if gains.sum() > 0 else "old"
    errors = (side.task.score(side.answers, side.test, "test").error for side in sides)
    return Comparison(
        models=Both(before.model.name, after.model.name),
        task=after.task.name,
        n=len(gains),
        groups=groups.count(),
        accuracy=Both(*(float(each.mean()) for each in merits)) if has_classes else None,
        error=None if has_classes else Both(*errors),
        unit=after.model.card.unit,
        fixed=int((gains[changed] > 0).sum()),
        broken=int((gains[changed] < 0).sum()),
        better=ahead if chance < LEVEL else None,
        p_value=chance,
        lacks=Both(*lacks),
        changes=tuple(sorted(changes, key=lambda change: change.path)),
    )


def _chance_of(gains: Floats, groups: Groups) -> float:
    """Of a total this far from zero, if each group were as likely to favour either model.

    For single photos that are right or wrong, this is McNemar's test.
    """
    from scipy.special import ndtr

    units = min(groups.suspected, groups.known, key=lambda each: len(np.unique(each)))
    totals = np.bincount(np.unique(units, return_inverse=True)[1], gains)
    totals = totals[totals != 0]
    if len(totals) > MOST_DRAWN:
        return float(2 * ndtr(-abs(totals.sum()) / np.linalg.norm(totals)))
    signs = np.random.default_rng(0).choice(np.array([-1, 1], np.int8), (DRAWS, len(totals)))
    as_far = np.abs(signs @ np.sort(np.abs(totals))) >= abs(totals.sum()) - 1e-9
    return (int(as_far.sum()) + 1) / (DRAWS + 1)
