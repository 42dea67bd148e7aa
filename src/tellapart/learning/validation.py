"""Cross-validation: an answer for every photo from a head that never saw its fold."""

import numpy as np

from tellapart.grouping.linking import rows_by_value
from tellapart.learning.calibration import Calibration, calibrate
from tellapart.learning.discriminant import Discriminant, Features, Floats, Labels, Linear, Scaling
from tellapart.learning.selection import Selection
from tellapart.parallel import in_parallel
from tellapart.records.card import Head

# Each holds two matrices of features by features, 150 MB in all.
FITS_AT_ONCE = 2


class CrossValidation:
    """`head` and `calibration` are what all the photos together favour."""

    def __init__(self, features: Features, labels: Labels, folds: Labels, *, nested: bool, seed: int) -> None:
        self._features, self._labels, self._folds, self._nested = features, labels, folds, nested
        self._scaling = Scaling.of(features)
        self._latest: Discriminant | None = None
        self._class_sizes = np.bincount(labels)
        self.selection = Selection(features, labels, folds, self._scaling, nested=nested, seed=seed)
        self._logits = dict(self.selection.logits) if len(self.selection.sample) == len(labels) else {}
        self.head = self.selection.choose()
        self.calibration: Calibration = calibrate(self._out_of_fold(self.head), labels, self._class_sizes)

    def fit(self) -> Linear:
        """The calibrated head, from all the photos."""
        return self.calibration.folded_into(self._discriminant(self.head).fit())

    def probabilities(self) -> Floats:
        """Out of fold. If nested, the settings and the calibration are also chosen without each fold."""
        if not self._nested:
            return self.calibration.probabilities(self._out_of_fold(self.head))
        probabilities = np.empty((len(self._labels), len(self._class_sizes)), np.float32)
        for fold in np.unique(self._folds).tolist():
            logits, own = self._out_of_fold(self.selection.choose(without_fold=fold)), self._folds == fold
            calibration = calibrate(logits[~own], self._labels[~own], self._class_sizes)
            probabilities[own] = calibration.probabilities(logits[own])
        return probabilities

    def _out_of_fold(self, head: Head) -> Floats:
        if head not in self._logits:
            discriminant = self._discriminant(head)
            logits = np.empty((len(self._labels), len(self._class_sizes)), np.float32)

            def answer(rows: Labels) -> None:
                logits[rows] = discriminant.fit(without=rows).logits(self._features[rows])

            list(in_parallel(answer, rows_by_value(self._folds), most=FITS_AT_ONCE))
            self._logits[head] = logits
        return self._logits[head]

    def _discriminant(self, head: Head) -> Discriminant:
        if self._latest is None or self._latest.head != head:
            self._latest = Discriminant(self._features, self._labels, self._scaling, head)
        return self._latest
