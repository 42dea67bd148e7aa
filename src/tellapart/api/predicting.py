"""`predict` and `info`. They import little, so that one answer takes a fraction of a second."""

import os

from tellapart.model.model import Photos, load
from tellapart.records.card import Card
from tellapart.records.prediction import Failure, Prediction


def predict(model: str | os.PathLike[str], *photos: Photos) -> tuple[Prediction | Failure, ...]:
    """Label photos and folders of photos. One that cannot be read gets a Failure, and the rest go on."""
    return tuple(load(model).predict_all(photos))


def info(model: str | os.PathLike[str]) -> Card:
    """What a model file says about itself."""
    return load(model).card
