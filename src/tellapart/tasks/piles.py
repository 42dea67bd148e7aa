"""Sorts photos that have no labels: by how well each name suits them, or into heaps of look-alikes."""

import numpy as np
from scipy.linalg import eigh

from tellapart.arrays import Features, Floats, Labels, Rows
from tellapart.data.rows import ROWS_AT_ONCE, in_batches, unit_rows
from tellapart.records.card import Vectors
from tellapart.tasks.calibration import softmax
from tellapart.tasks.ridge import Scaler

# The main directions of a pile are found on a sample, so the cost grows only with the number of photos.
SAMPLED, NAME_DIRECTIONS, HEAP_DIRECTIONS = 1500, 256, 64
# In a smaller pile, a photo's look-alikes are one burst, and share its mistake.
FEWEST_FOR_A_NAME = 15
# A pile may be mostly one class if a name takes twice its share, as kept within these bounds.
LOPSIDED = (1 / 3, 0.8)
MOST_NEIGHBOURS, NEIGHBOURS_WEIGHT, VOTES = 15, 4, 10
# How far look-alikes must agree beyond chance: for a vote to be held, for its result to stand, and for it
# to stand on centred scores, which can split one class among several names.
AGREED_A_LITTLE, AGREED, AGREED_FIRMLY = 0.3, 0.55, 0.75
STARTS, DRAWS, STEPS = 4, 5, 20


def by_names(logits: Floats, features: Features, vectors: Vectors) -> Floats:
    """Each photo's probabilities, from a logit for each name. They give an order, and are not calibrated.

    Some names suit every photo a little, which centring on the pile undoes, and look-alikes mend each
    other's mistakes by voting. Both do harm where the pile does not fall into such groups, so both are
    kept only if look-alikes agree.
    """
    (photos, names), centred = logits.shape, logits - logits.mean(axis=0)
    largest = np.bincount(logits.argmax(axis=1)).max() / photos
    if photos < FEWEST_FOR_A_NAME * names or largest > np.clip(2 / names, *LOPSIDED):
        return softmax(logits)
    points = _points(features, vectors, "last class token", NAME_DIRECTIONS)
    neighbours = _neighbours(points, min(photos // names // 2, MOST_NEIGHBOURS))
    for scores, needed in (centred, AGREED_FIRMLY), (logits, AGREED):
        if _agreement(scores, neighbours) >= AGREED_A_LITTLE:
            voted = softmax(scores)
            for _ in range(VOTES):
                voted = softmax(scores + NEIGHBOURS_WEIGHT * voted[neighbours].mean(axis=1))
            if _agreement(voted, neighbours) >= needed:
                return voted
    return softmax(logits)


def into_heaps(features: Features, vectors: Vectors, count: int) -> tuple[Labels, Floats]:
    """Each photo's heap, 0 being the largest, and how like the middle of that heap it is, from 0 to 1.

    This is k-means on the sphere. Identical photos may leave fewer heaps than `count`.
    """
    points, rng = _points(features, vectors, "mostly late blocks", HEAP_DIRECTIONS), np.random.default_rng(0)
    heaps, cosines = max((_k_means(points, count, rng) for _ in range(STARTS)), key=lambda run: run[1].sum())
    ranks = np.argsort(np.argsort(-np.bincount(heaps), kind="stable"))
    return ranks[heaps], np.clip(cosines, 0, 1)


def _points(features: Features, vectors: Vectors, mix: str, directions: int) -> Floats:
    """Of length 1, along the pile's principal components."""
    scaler = Scaler.of(features, vectors)
    sample = scaler.apply(features[:: -(-len(features) // SAMPLED)], mix)
    _, mixtures = eigh(sample @ sample.T, subset_by_index=(max(0, len(sample) - directions), len(sample) - 1))
    axes = unit_rows(mixtures.T @ sample)
    batches = in_batches(np.arange(len(features)), ROWS_AT_ONCE)
    return unit_rows(np.concatenate([scaler.apply(features[rows], mix) @ axes.T for rows in batches]))


def _neighbours(points: Floats, count: int) -> Rows:
    def nearest(rows: Rows) -> Rows:
        distances = -points[rows] @ points.T
        distances[np.arange(len(rows)), rows] = np.inf
        return np.argpartition(distances, count)[:, :count].copy()

    return np.concatenate([nearest(rows) for rows in in_batches(np.arange(len(points)), 256)])


def _agreement(scores: Floats, neighbours: Rows) -> float:
    """Cohen's kappa between the best names of the photos and of their neighbours."""
    best = scores.argmax(axis=1)
    by_chance = np.square(np.bincount(best) / len(best)).sum()
    return float(((best[neighbours] == best[:, None]).mean() - by_chance) / max(1 - by_chance, 1e-9))


def _k_means(points: Floats, count: int, rng: np.random.Generator) -> tuple[Labels, Floats]:
    # As in k-means++, each first centre is the best of a few that are drawn far from those before it.
    chosen, distances = [], np.full(len(points), 2.0)
    for _ in range(count):
        drawn = rng.choice(len(points), DRAWS, p=distances / distances.sum())
        nearer = np.clip(1 - points[drawn] @ points.T, 1e-9, distances)
        best = nearer.sum(axis=1).argmin()
        chosen.append(drawn[best])
        distances = nearer[best]

    centres = points[chosen]
    for _ in range(STEPS):
        heaps, sums = (points @ centres.T).argmax(axis=1), np.zeros_like(centres)
        np.add.at(sums, heaps, points)
        centres = unit_rows(sums)
    return heaps, np.einsum("ij,ij->i", points, centres[heaps])
