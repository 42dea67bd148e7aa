"""What every route hands over to be scored, saved and reported."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tellapart.arrays import Pixels
from tellapart.data.copies.recognition import hashes_to_keep
from tellapart.data.extracted import Extracted
from tellapart.data.photos.facts import preparation_notes
from tellapart.data.split import Split, scoring_split, split
from tellapart.encoders.backbone import Run
from tellapart.model.format import with_card
from tellapart.model.model import Model
from tellapart.progress import OnProgress, quiet
from tellapart.records.card import FORMAT, Card, Kind, Recipe
from tellapart.records.results import CurvePoint
from tellapart.records.skipped import Skipped
from tellapart.tasks.head import Fitted
from tellapart.tasks.task import Answers, Task
from tellapart.training.evaluation import answer_each
from tellapart.version import VERSION


@dataclass(frozen=True)
class Trained:
    """`encoded` has this graph's own outputs, at least in the rows of the test photos.

    `augmented` holds a few training photos, each followed by what augmentation made of it.
    """

    graph: bytes
    card: Card[Any]
    split: Split
    head: Fitted
    encoded: Mapping[str, NDArray[Any]]
    notes: tuple[str, ...] = ()
    curve: tuple[CurvePoint, ...] = ()
    augmented: tuple[tuple[Pixels, ...], ...] = field(default=(), repr=False)
    unreached: tuple[Skipped, ...] = ()

    def scored(self, name: str, on_progress: OnProgress = quiet) -> tuple[Model, Answers, Card[Any]]:
        """The file as a user would load it, its answers for the test photos, and its card with the score."""
        model, test = Model(with_card(self.graph, self.card), name), self.split.test
        if self.split.on == "cross-validation":
            answers = self.head.answers[np.isin(self.head.held_out.rows, test.rows)]
        elif model.reads_map:
            answers = answer_each(model, model.task, test, Run(on_progress=on_progress))
        else:
            answers = model.answer_encoded(self.encoded, test.rows)
        if not len(test):
            return model, answers, self.card
        score = replace(model.task.score(answers, test, self.split.on), unverified=self.split.unverified)
        return model, answers, replace(self.card, score=score)


def training_split(
    task: Task, samples: Extracted, seed: int, validation: float = 0, test: float = 0
) -> Split:
    """Refuses data of which too little is left to learn from."""
    whole = task.part(samples)
    scored = scoring_split(whole.photos)
    task.require_enough(
        whole[np.array([photo.split != scored for photo in whole.photos], np.bool_)], samples.skipped
    )
    parts = split(whole, seed, validation=validation, test=test)
    task.require_enough(parts.train | parts.validation | parts.test[: 0 if scored else None], parts.left_out)
    return replace(parts, notes=(*preparation_notes(samples.preparation), *parts.notes))


def new_card(task: Task, kind: Kind, parts: Split, head: Fitted, recipe: Recipe, licence: str) -> Card[Any]:
    """Still without a score, which comes from the file that carries this card."""
    samples = parts.samples
    return Card(
        format=FORMAT,
        task=task.name,
        kind=kind,
        made_with=VERSION,
        classes=task.classes,
        photos=tuple(np.bincount(parts.train.strata).tolist()),
        recipe=recipe,
        preparation=samples.preparation,
        licence=licence,
        trust=head.trust,
        vectors=head.vectors,
        quantity=samples.quantity,
        unit=samples.unit,
        synthetic=samples.synthetic,
        renamed=samples.renamed,
        tile=samples.tile,
        seen=seen_in(parts),
    )


def seen_in(parts: Split) -> bytes:
    """The validation photos had a say in the model, so they count too."""
    samples = parts.samples
    return hashes_to_keep(
        samples.hashes, samples.appearance, (parts.train | parts.validation).rows, samples.copies
    )
