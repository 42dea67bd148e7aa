"""Which unlabelled photos to ask about first: those that the model doubts, and that stand for many like them.

Doubt alone would ask about every frame of one puzzling burst, which is worse than asking at random.
"""

import numpy as np

from tellapart.arrays import Features, Floats, Labels
from tellapart.data.rows import unit_rows
from tellapart.records.card import Vectors
from tellapart.tasks.ridge import MIXES, Scaler

# Only the most doubted are compared with each other, so the cost does not grow with the pile.
CANDIDATES, MOST_CHOSEN = 400, 200


def asking_order(probabilities: Floats, features: Features | None, vectors: Vectors) -> Labels:
    """Every row once, the most informative first. Without features, by doubt alone."""
    second, first = np.partition(probabilities, -2, axis=1)[:, -2:].T
    doubt = (1 - first + second).astype(np.float32)
    by_doubt = np.argsort(-doubt, kind="stable")
    if features is None:
        return by_doubt
    candidates = by_doubt[:CANDIDATES]
    directions = unit_rows(Scaler.of(features, vectors).apply(features[candidates], next(iter(MIXES))))
    chosen = _representatives(directions @ directions.T, doubt[candidates])
    return np.concatenate([candidates[chosen], np.delete(by_doubt, chosen)])


def _representatives(likeness: Floats, doubt: Floats) -> Labels:
    """Greedy facility location: next is the doubted photo that covers the most doubt not covered so far."""
    covered, worth = np.zeros_like(doubt), doubt.copy()
    chosen: list[int] = []
    for _ in range(MOST_CHOSEN):
        gains = worth * (np.maximum(likeness - covered, 0) @ doubt)
        best = int(gains.argmax())
        if gains[best] <= 0:
            break
        chosen.append(best)
        covered, worth[best] = np.maximum(covered, likeness[best]), 0
    return np.array(chosen, np.intp)
