"""Opens the backbone that the user named, and chooses what runs it."""

from tellapart.backbones.backbone import Backbone
from tellapart.backbones.dinov2 import assemble
from tellapart.backbones.examining import Examined, examine
from tellapart.backbones.weights import load_weights
from tellapart.datasets.dataset import Dataset
from tellapart.model.runtime import Runtime
from tellapart.progress import OnProgress
from tellapart.records.framing import Framing
from tellapart.records.preparation import Crop, Preparation
from tellapart.records.recipe import Recipe


def examine_afresh(
    dataset: Dataset, recipe: Recipe, crop: Crop, device: str | None, on_progress: OnProgress
) -> tuple[Backbone, Examined]:
    """For data that has no model yet."""
    backbone = assemble(load_weights(recipe.backbone, on_progress), Framing(recipe.size, recipe.size), crop)
    runtime = Runtime(backbone.graph.serialised())
    preparation = Preparation(backbone.framing.side, crop)
    return backbone, examine(dataset.photos, runtime, preparation, on_progress, fit_value_range=True)
