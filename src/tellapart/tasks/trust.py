"""Sets the thresholds behind `sure` and the shortlist, from held-out answers."""

import math

import numpy as np
from numpy.typing import NDArray

from tellapart.arrays import Flags, Floats, Labels, Rows
from tellapart.data.groups import Groups
from tellapart.data.rows import ROWS_AT_ONCE, in_batches, rows_by_value
from tellapart.records.card import Trust
from tellapart.tasks.calibration import NEVER, Temperature, softmax
from tellapart.tasks.intervals import lower_bound

NEVER_SURE_BELOW = 0.8
# How confident the held-out photos must make us that the promise holds.
CONFIDENCE = 0.8
# Thresholds are sought among these log odds. Float32 probabilities cannot tell higher ones apart.
LOG_ODDS = np.linspace(math.log(NEVER_SURE_BELOW / (1 - NEVER_SURE_BELOW)), 12, 54)
# The share of the mistakes that a promise allows which a class may be expected to use up.
ALLOWANCE = 0.6


def fit_trust(
    logits: Floats, temperature: Temperature, labels: Labels, groups: Groups, level: float, more: float = 1
) -> Trust:
    """The promise must hold for all sure answers together, and for those that name any one class.

    With `more` above 1, the photos stand for that many times as many.
    """
    classes, batches = logits.shape[1], in_batches(np.arange(len(labels)), ROWS_AT_ONCE)
    leads = np.concatenate([_leads(temperature.logits(logits[rows]), labels[rows]) for rows in batches])
    is_right = leads["truth"] > leads["rival"]
    said, odds = np.where(is_right, labels, leads["rivals_class"]), np.maximum(leads["truth"], leads["rival"])

    floor = next((each for each in LOG_ODDS if is_shown(odds >= each, is_right, groups, level, more)), np.inf)
    stated = temperature.probability(LOG_ODDS)
    allowed = (floor <= LOG_ODDS) & (stated >= NEVER_SURE_BELOW)
    allowed = allowed & _keep_promise(leads, labels, said, odds, groups, classes, level)
    firsts = [int(each.argmax()) if each.any() else None for each in allowed]
    by_class = tuple(None if first is None else float(np.float32(stated[first])) for first in firsts)

    limits = np.array([np.inf if first is None else LOG_ODDS[first] for first in firsts])
    unsure = np.flatnonzero(odds < limits[said])
    mass = _shortlist_mass(logits, temperature, labels, unsure, level)
    return Trust(min(filter(None, by_class), default=None), mass, sure_by_class=by_class)


def _leads(logits: Floats, labels: Labels) -> NDArray[np.void]:
    """The log odds of each photo's own class, and of the likeliest other one."""
    from scipy.special import logsumexp

    rows = np.arange(len(labels))

    def without(columns: Labels) -> Floats:
        others = logits.copy()
        others[rows, columns] = 2 * NEVER
        return others

    leads = np.empty(len(rows), [("truth", float), ("rival", float), ("rivals_class", np.intp)])
    leads["rivals_class"] = without(labels).argmax(axis=1)
    for name, columns in ("truth", labels), ("rival", leads["rivals_class"]):
        leads[name] = np.clip(logits[rows, columns] - logsumexp(without(columns), axis=1), -1000, 1000)
    return leads


def is_shown(sure: Flags, is_right: Flags, groups: Groups, level: float, more: float) -> bool:
    return lower_bound(is_right[sure], groups[sure], CONFIDENCE, more) >= level


def _keep_promise(
    leads: NDArray[np.void],
    labels: Labels,
    said: Labels,
    odds: Floats,
    groups: Groups,
    classes: int,
    level: float,
) -> Flags:
    """For each class and threshold: whether answers that name the class are right often enough.

    That must hold for the classes as they come, and with all weighted alike. A dozen photos of a rare class
    cannot show by count that few are missed, so the tail of their margins is also estimated, by Student's t.
    """
    from scipy.special import stdtr

    sizes, is_right = np.bincount(labels, minlength=classes), said == labels
    tails, blame = np.zeros((classes, len(LOG_ODDS))), np.zeros((classes, classes))
    for rows in rows_by_value(labels):
        label, rivals, count = labels[rows[0]], leads["rival"][rows], groups[rows].count()
        spread = rivals.std() * math.sqrt((count + 1) / (count - 1)) + 1e-6 if count > 1 else math.inf
        tails[label] = stdtr(max(1, count - 1), (rivals.mean() - LOG_ODDS) / spread)
        # A class's mistakes go to the rivals that its photos have, the closest calls first.
        shares = softmax(rivals[None] / max(1, rivals.std()))[0]
        blame[label] = np.bincount(leads["rivals_class"][rows], shares, classes)

    # How many of the thresholds each answer reaches.
    reached = np.searchsorted(LOG_ODDS, odds, side="right")
    keeps = np.ones((classes, len(LOG_ODDS)), np.bool_)
    for weights in 1 / np.maximum(sizes, 1), np.ones(classes):
        tally = np.zeros((2, classes, len(LOG_ODDS) + 1))
        np.add.at(tally, (is_right.astype(np.intp), said, reached), weights[labels])
        wrong, right = np.cumsum(tally[..., :0:-1], axis=-1)[..., ::-1]
        wrong = np.maximum(wrong, (blame.T * (weights * sizes)) @ tails)
        keeps &= (right > 0) & (wrong <= ALLOWANCE * (1 - level) * (right + wrong))
    return keeps


def _shortlist_mass(
    logits: Floats, temperature: Temperature, labels: Labels, unsure: Rows, level: float
) -> float:
    """The mass that reached the true class often enough among the unsure photos, and at least `level`."""
    if not len(unsure):
        return level

    def mass_ahead(rows: Rows) -> Floats:
        own = temperature.apply(logits[rows])
        mass: Floats = np.where(own > own[np.arange(len(rows)), labels[rows], None], own, 0).sum(axis=1)
        return mass

    ahead = np.concatenate([mass_ahead(rows) for rows in in_batches(unsure, ROWS_AT_ONCE)])
    return max(level, min(1.0, float(np.quantile(ahead, level, method="higher")) + 1e-6))
