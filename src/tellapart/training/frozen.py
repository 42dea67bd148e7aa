"""Fits a head on a frozen backbone: the default way of training."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

from tellapart.data.extracted import Extracted
from tellapart.data.samples import Samples
from tellapart.data.split import Split
from tellapart.encoders.backbone import Backbone, Run
from tellapart.encoders.encoder import Encoder, open_encoder
from tellapart.encoders.extraction import Pass
from tellapart.encoders.gpus import check_device
from tellapart.encoders.layout import keeping_layout
from tellapart.progress import OnProgress, Progress, tell
from tellapart.records.card import Recipe
from tellapart.records.preparation import Preparation
from tellapart.records.skipped import Skipped
from tellapart.tasks.cross_validation import CrossValidation
from tellapart.tasks.head import cross_validated_head, finished_graph
from tellapart.tasks.task import HeadTask, Task
from tellapart.training.trained import Trained, new_card, training_split


def first_encoder(task: Task | type[Task], recipe: Recipe, on_progress: OnProgress) -> Encoder:
    return keeping_layout(open_encoder(recipe.backbone, recipe.size, on_progress), task.needs_layout)


def extract_afresh(
    samples: Samples, recipe: Recipe, preparation: Preparation, run: Run, encoders: Sequence[Encoder] = ()
) -> tuple[Backbone, Extracted]:
    """For data that has no model yet. Without `encoders`, the recipe names the backbone."""
    check_device(run.device)
    encoders = encoders or [open_encoder(recipe.backbone, recipe.size, run.on_progress)]
    backbone = Backbone.of(encoders, preparation.crop, run.on_progress)
    return backbone, backbone.extract(samples, preparation, run, Pass(fits_range=True))


@dataclass(frozen=True)
class Draft:
    """Photos that are split and cross-validated. That is all that a search needs of a model that may lose."""

    backbone: Backbone
    split: Split
    validation: CrossValidation
    notes: tuple[str, ...]
    unreached: tuple[Skipped, ...] = ()

    @classmethod
    def of(
        cls, task: HeadTask, backbone: Backbone, samples: Extracted, seed: int, on_progress: OnProgress
    ) -> Self:
        on_progress(Progress("Learning"))
        parts = training_split(task, samples, seed)
        train, notes = parts.train, (*parts.notes, *parts.train.groups.notes)
        tell(notes, on_progress)
        is_nested = parts.on == "cross-validation"
        return cls(
            backbone,
            parts,
            CrossValidation(task, train, train.features, backbone.vectors, seed, is_nested),
            notes,
        )

    def finished(self, recipe: Recipe, on_progress: OnProgress) -> Trained:
        backbone, parts, validation = self.backbone, self.split, self.validation
        head = cross_validated_head(validation, recipe.sure)
        recipe = replace(
            recipe, backbone=backbone.name, size=max(backbone.framing.height, backbone.framing.width)
        )
        card = new_card(validation.task, "frozen", parts, head, recipe, backbone.licence)
        card = replace(card, head=validation.settings, framing=backbone.framing)
        if recipe.compose:
            from tellapart.tasks.shares.fitting import fit_map

            backbone, composing = fit_map(backbone, parts.train, recipe.seed, on_progress)
            card = replace(card, composing=composing)
        graph = finished_graph(backbone, head, validation.task)
        curve = validation.learning_curve(head.answers.values)
        return Trained(
            graph, card, parts, head, parts.samples.outputs, self.notes, curve, unreached=self.unreached
        )


def train_frozen(
    task: HeadTask, backbone: Backbone, samples: Extracted, recipe: Recipe, on_progress: OnProgress
) -> Trained:
    return Draft.of(task, backbone, samples, recipe.seed, on_progress).finished(recipe, on_progress)
