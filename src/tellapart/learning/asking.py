"""Which unlabelled photos to ask about first."""

import numpy as np

from tellapart.learning.discriminant import Features, Floats, Labels


def asking_order(features: Features, probabilities: Floats, labelled: int) -> Labels:
    """Every row once, the most informative first."""
    second, first = np.sort(probabilities, axis=1)[:, -2:].T
    return np.argsort(first - second, kind="stable")
