"""Finds photos of one class that were taken moments apart, by the camera's clock."""

import numpy as np
from numpy.typing import NDArray

from tellapart.grouping.linking import Groups, rows_by_value

SECONDS_APART = 5


def find_sittings(labels: NDArray[np.intp], taken: NDArray[np.float64]) -> Groups:
    """`taken` holds capture times in seconds, and NaN where there is none."""
    sittings = np.arange(len(labels))
    for members in rows_by_value(labels):
        rows = members[np.argsort(taken[members], kind="stable")]
        gaps = np.diff(taken[rows])
        if (gaps > 0).any():  # a clock that stands still says nothing
            starts = np.concatenate([[True], ~(gaps <= SECONDS_APART)])
            sittings[rows] = rows[starts][np.cumsum(starts) - 1]
    return sittings
