"""95% intervals that count independent groups, not photos: ten shots of one leaf are not ten trials."""

import math
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tellapart.arrays import Flags
from tellapart.data.groups import Groups
from tellapart.records.score import Interval, ScoredOn

Z = 1.96
# It takes this many groups with a mistake to outweigh the assumption that a group fails as one.
PRIOR_GROUPS = 4
# Cross-validation's mistakes vary this much more than independent ones, as one odd photo misleads many heads.
FOLD_VARIANCE = 1.5


def as_scored(groups: Groups, on: ScoredOn) -> Groups:
    return replace(groups, cross_validated=on == "cross-validation")


def variance_of_mean(values: NDArray[Any], groups: Groups) -> float:
    totals = np.bincount(np.unique(groups.suspected, return_inverse=True)[1], values - values.mean())
    return float((totals**2).sum()) / len(values) ** 2 * len(totals) / max(1, len(totals) - 1)


def effective_trials(hits: Flags, groups: Groups) -> float:
    """How many independent trials would pin down the share of `hits` as well as these photos do.

    A group is taken to fail or succeed as one, until enough mistakes have shown how far it does.
    """
    share, units, variance = float(hits.mean()), groups.count(), variance_of_mean(hits, groups)
    telling = len(np.unique(groups.suspected[hits == (share < 0.5)]))
    observed = variance / (share * (1 - share)) if telling else 0
    trials = (telling + PRIOR_GROUPS) / (telling * observed + PRIOR_GROUPS / units)
    return min(trials, len(np.unique(groups.known))) / (
        FOLD_VARIANCE if telling and groups.cross_validated else 1
    )


def lower_bound(hits: Flags, groups: Groups, confidence: float, more: float = 1) -> float:
    """Clopper and Pearson's, for the share of `hits` in `more` times the trials that the groups are worth."""
    from scipy.special import betaincinv

    if not hits.any():
        return 0
    trials = more * effective_trials(hits, groups)
    successes = trials * hits.mean()
    return float(betaincinv(successes, trials - successes + 1, 1 - confidence))


def wilson(share: float, trials: float) -> Interval:
    centre = share + Z**2 / (2 * trials)
    reach = Z * math.sqrt(share * (1 - share) / trials + Z**2 / (4 * trials**2))
    low, high = ((centre + sign * reach) / (1 + Z**2 / trials) for sign in (-1, 1))
    # Rounding must not leave a share of exactly 0 or 1 outside its own interval.
    return min(share, max(0.0, low)), max(share, min(1.0, high))


def share_with_interval(hits: Flags, groups: Groups) -> tuple[float, Interval]:
    from scipy.special import betaincinv

    share, trials = float(hits.mean()), effective_trials(hits, groups)
    low, high = wilson(share, trials)
    if groups.cross_validated:
        # The saved model has learned from more photos than a fold's, those that were missed among them.
        # So its upper end is the exact one for a mistake fewer.
        mistakes = (1 - share) * trials - 1
        high = max(high, float(betaincinv(trials - mistakes + 1, mistakes, 0.975))) if mistakes > 0 else 1.0
    return share, (low, high)


def mean_with_interval(values: NDArray[Any], groups: Groups) -> tuple[float, Interval]:
    """For values that cannot be negative."""
    from scipy.special import stdtrit

    variance = variance_of_mean(values, groups) * (FOLD_VARIANCE if groups.cross_validated else 1)
    mean, reach = (
        float(values.mean()),
        float(stdtrit(max(1, groups.count() - 1), 0.975)) * math.sqrt(variance),
    )
    return mean, (max(0.0, mean - reach), mean + reach)
