"""Cross-validation: an answer for every photo from a head that never saw its fold."""

import numpy as np
from threadpoolctl import threadpool_limits

from tellapart.grouping.linking import rows_by_value
from tellapart.learning.calibration import Calibration, calibrate
from tellapart.learning.discriminant import Discriminant, Features, Floats, Labels, Linear, Scaling
from tellapart.learning.selection import Selection
from tellapart.records.card import Head


class CrossValidation:
    """`head` and `calibration` are what all the photos together favour."""

    def __init__(self, features: Features, labels: Labels, folds: Labels, *, nested: bool, seed: int) -> None:
        self._features, self._labels, self._folds, self._nested = features, labels, folds, nested
        self._scaling = Scaling.of(features)
        self._class_sizes = np.bincount(labels)
        with threadpool_limits(1):  # it runs one candidate per core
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
            for rows in rows_by_value(self._folds):
                logits[rows] = discriminant.fit(without=rows).logits(self._features[rows])
            self._logits[head] = logits
        return self._logits[head]

    def _discriminant(self, head: Head) -> Discriminant:
        return Discriminant(self._features, self._labels, self._scaling, head)
