"""Turns a folder of photos into a classifier that its owner can trust."""

from importlib import import_module
from typing import TYPE_CHECKING

from tellapart.errors import (
    DataError,
    DownloadError,
    ModelError,
    OptionError,
    OutputError,
    PhotoError,
    TellapartError,
)
from tellapart.progress import Note, Progress
from tellapart.records.values import Shown as _Shown
from tellapart.version import VERSION

if TYPE_CHECKING:
    from tellapart.api.classifier import Classifier as Classifier
    from tellapart.api.collecting import collect as collect
    from tellapart.api.comparison import compare as compare
    from tellapart.api.conversion import export as export
    from tellapart.api.conversion import import_keras as import_keras
    from tellapart.api.datasets import suggest as suggest
    from tellapart.api.datasets import tiles as tiles
    from tellapart.api.evaluation import audit as audit
    from tellapart.api.evaluation import evaluate as evaluate
    from tellapart.api.installation import cache as cache
    from tellapart.api.installation import recipes as recipes
    from tellapart.api.maps import compose as compose
    from tellapart.api.maps import explain as explain
    from tellapart.api.prediction import info as info
    from tellapart.api.prediction import predict as predict
    from tellapart.api.sorting import propose as propose
    from tellapart.api.sorting import sort as sort
    from tellapart.api.training import demo as demo
    from tellapart.api.training import train as train
    from tellapart.model.model import Model as Model
    from tellapart.model.model import load as load
    from tellapart.records.collection import Collection as Collection
    from tellapart.records.comparison import Comparison as Comparison
    from tellapart.records.composition import Composition as Composition
    from tellapart.records.composition import Compositions as Compositions
    from tellapart.records.composition import Tiling as Tiling
    from tellapart.records.network import Network as Network
    from tellapart.records.prediction import Explanation as Explanation
    from tellapart.records.prediction import Explanations as Explanations
    from tellapart.records.prediction import Failure as Failure
    from tellapart.records.prediction import Prediction as Prediction
    from tellapart.records.prediction import Predictions as Predictions
    from tellapart.records.prediction import Sorted as Sorted
    from tellapart.records.prediction import Sorting as Sorting
    from tellapart.records.prediction import Specimen as Specimen
    from tellapart.records.prediction import Specimens as Specimens
    from tellapart.records.prediction import Suggestion as Suggestion
    from tellapart.records.results import Audit as Audit
    from tellapart.records.results import Evaluation as Evaluation
    from tellapart.records.results import Export as Export
    from tellapart.records.results import Import as Import
    from tellapart.records.results import Training as Training
    from tellapart.tasks.multilabel import Labelling as Labelling
    from tellapart.tasks.regression import Estimate as Estimate
    from tellapart.tasks.segmentation import Mixture as Mixture
    from tellapart.web.server import serve as serve

# Each is imported on first use, so that `predict` does not wait for what only training needs.
_HOMES = {
    "audit": "api.evaluation",
    "cache": "api.installation",
    "collect": "api.collecting",
    "compare": "api.comparison",
    "compose": "api.maps",
    "demo": "api.training",
    "evaluate": "api.evaluation",
    "explain": "api.maps",
    "export": "api.conversion",
    "import_keras": "api.conversion",
    "info": "api.prediction",
    "load": "model.model",
    "predict": "api.prediction",
    "propose": "api.sorting",
    "recipes": "api.installation",
    "serve": "web.server",
    "sort": "api.sorting",
    "suggest": "api.datasets",
    "tiles": "api.datasets",
    "train": "api.training",
    "Audit": "records.results",
    "Classifier": "api.classifier",
    "Collection": "records.collection",
    "Comparison": "records.comparison",
    "Composition": "records.composition",
    "Compositions": "records.composition",
    "Estimate": "tasks.regression",
    "Evaluation": "records.results",
    "Explanation": "records.prediction",
    "Explanations": "records.prediction",
    "Export": "records.results",
    "Failure": "records.prediction",
    "Import": "records.results",
    "Labelling": "tasks.multilabel",
    "Mixture": "tasks.segmentation",
    "Model": "model.model",
    "Network": "records.network",
    "Prediction": "records.prediction",
    "Predictions": "records.prediction",
    "Sorted": "records.prediction",
    "Sorting": "records.prediction",
    "Specimen": "records.prediction",
    "Specimens": "records.prediction",
    "Suggestion": "records.prediction",
    "Tiling": "records.composition",
    "Training": "records.results",
}

__version__ = VERSION
__all__ = [
    "DataError",
    "DownloadError",
    "ModelError",
    "Note",
    "OptionError",
    "OutputError",
    "PhotoError",
    "Progress",
    "TellapartError",
]
__all__ += _HOMES


def _notebook_html(result: object) -> str:
    from tellapart.reports.notebook import notebook_html

    return notebook_html(result)


_Shown._render = _notebook_html


def __dir__() -> list[str]:
    return __all__


if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name not in _HOMES:
            raise AttributeError(f"module 'tellapart' has no attribute {name!r}")
        found = getattr(import_module(f"tellapart.{_HOMES[name]}"), name)
        if not isinstance(found, type):
            from tellapart.arguments import type_checked

            found = type_checked(found)
            found.__module__ = __name__  # where pickle looks for it
        return globals().setdefault(name, found)
