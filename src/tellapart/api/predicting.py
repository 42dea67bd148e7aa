"""`predict` and `info`. They import little, so that one answer takes a fraction of a second."""

from tellapart.model.model import Photos, load
from tellapart.places import PathLike
from tellapart.records.card import Card
from tellapart.records.prediction import Failure, Prediction


def predict(model: PathLike, *photos: Photos) -> tuple[Prediction | Failure, ...]:
    """Label photos and folders of photos. One that cannot be read gets a Failure, and the rest go on."""
    return tuple(load(model).predict_all(photos))


def info(model: PathLike) -> Card:
    """What a model file says about itself."""
    return load(model).card
