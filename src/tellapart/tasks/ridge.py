"""Linear heads in closed form, at a cost linear in the number of photos and in bounded memory.

They solve a ridge system in which only the spread within strata is noise. For classes that is linear
discriminant analysis, and for a single stratum plain ridge regression.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import chain
from typing import Self

import numpy as np
from scipy.linalg import cho_factor, cho_solve

from tellapart.arrays import Features, Floats, Labels, Rows
from tellapart.data.rows import ROWS_AT_ONCE, ManyFeatures, in_batches
from tellapart.encoders.texts import embed_captions, embedding_in
from tellapart.parallel import in_parallel
from tellapart.records.card import WITH_LAYOUT, HeadSettings, Vectors
from tellapart.tasks.task import Linear

# A summary's share of the variance and a patch statistic's, after each quarter of the network.
MIXES: dict[str, list[list[float]]] = {
    "mostly late blocks": [[0.1, 0.1], [0.25, 0.25], [0.5, 0.5], [1, 0.5]],
    "last class token": [[0, 0], [0, 0], [0, 0], [1, 0]],
    "all blocks": [[1, 1], [1, 1], [1, 1], [1, 1]],
}
STRIP = 256


@dataclass(frozen=True)
class Scaler:
    """Each feature's mean and spread. No target goes into these, so all folds share them."""

    vectors: Vectors
    mean: Floats
    spread: Floats

    @classmethod
    def of(cls, features: ManyFeatures, vectors: Vectors) -> Self:
        sample = features[:: -(-len(features) // 2000)].astype(np.float32)
        return cls(vectors, sample.mean(axis=0), sample.std(axis=0) + 1e-3)

    @property
    def mixes(self) -> list[str]:
        return [*MIXES, WITH_LAYOUT] if any(vector.is_layout for vector in self.vectors) else [*MIXES]

    def factors(self, mix: str) -> Floats:
        """Encoders side by side get equal shares of the variance, however wide they are."""
        pooled, has_layout = MIXES.get(mix, next(iter(MIXES.values()))), mix == WITH_LAYOUT
        each = np.array(
            [has_layout if v.is_layout else pooled[v.quarter - 1][not v.is_summary] for v in self.vectors],
            np.float32,
        )
        widths = [vector.width for vector in self.vectors]
        names = [WITH_LAYOUT if has_layout and v.is_layout else v.encoder for v in self.vectors]
        _, encoders = np.unique(names, return_inverse=True)
        totals = np.bincount(encoders, each * widths).astype(np.float32)
        shares = np.repeat(each / (totals[encoders] * len(totals)), widths)
        factors: Floats = np.sqrt(shares) / self.spread
        return factors

    def apply(self, features: Features, mix: str) -> Floats:
        """Rows of total variance 1, with only the features that the mix uses."""
        factors = self.factors(mix)
        used = slice(None) if factors.all() else factors > 0
        scaled: Floats = features[:, used] - self.mean[used]
        scaled *= factors[used]
        return scaled

    @cached_property
    def names(self) -> Linear | None:
        """How well each class's caption suits a photo, compared with these photos, if there are captions."""
        if not (captions := next((each.captions for each in self.vectors if each.captions), ())):
            return None
        weight = np.zeros((len(self.mean), len(captions)), np.float32)
        weight[embedding_in(self.vectors)] = embed_captions(captions).T
        return Linear(weight, -self.mean @ weight)

    def folded_into(self, head: Linear, mix: str) -> Linear:
        """A head on scaled features, as one on the features themselves."""
        factors = self.factors(mix)
        weight = np.zeros((len(factors), len(head.bias)))
        weight[factors > 0] = head.weight * factors[factors > 0, None]
        return Linear(weight.astype(np.float32), (head.bias - self.mean @ weight).astype(np.float32))


@dataclass(frozen=True)
class Ridge:
    """The system for these photos, from which any of them can be left out without starting again."""

    features: ManyFeatures
    strata: Labels
    scaler: Scaler
    settings: HeadSettings

    @cached_property
    def width(self) -> int:
        return int(np.count_nonzero(self.scaler.factors(self.settings.mix)))

    @property
    def has_few_photos(self) -> bool:
        return len(self.strata) < 0.7 * self.width

    def rest(self, without: Rows) -> Rows:
        return np.setdiff1d(np.arange(len(self.strata)), without)

    def means(self, without: Rows) -> tuple[Floats, Labels]:
        """Each stratum's mean of the scaled features, and its number of photos."""
        counts = np.bincount(self.strata[self.rest(without)], minlength=len(self._all_sums))
        return (self._all_sums - self._sums(without)) / np.maximum(counts, 1)[:, None], counts

    def products(self, rows: Rows, values: Floats) -> Floats:
        """`X'values`, where X holds the scaled features at `rows`, and `values` has a row for every photo."""
        total: Floats = np.sum(
            [self._scaled(some).T @ values[some] for some in in_batches(rows, ROWS_AT_ONCE)], 0
        )
        return total

    def solve(self, without: Rows, right_side: Floats) -> Floats:
        """`(scatter within the strata + penalty * I)^-1 @ right_side`."""
        (means, counts), penalty = self.means(without), self.settings.penalty
        if not self.has_few_photos:
            scatter = np.zeros((self.width, self.width))
            for strip, total in zip(self._strips, self._whole_scatter, strict=True):
                scatter[strip] = total
            between_strata = means * np.sqrt(counts)[:, None]
            self._accumulate(np.subtract, scatter, chain(self._batches(without), [between_strata]))
            return _solve_with_penalty(scatter, penalty, right_side)

        # The same answer by the Woodbury identity, which is quicker while photos are few.
        rows = self.rest(without)
        residuals = self._scaled(rows)
        residuals -= means.astype(np.float32)[self.strata[rows]]
        kernel = (residuals @ residuals.T).astype(np.float64)
        explained = residuals.T @ _solve_with_penalty(kernel, penalty, residuals @ right_side)
        weight: Floats = (right_side - explained) / penalty
        return weight

    @cached_property
    def _all_sums(self) -> Floats:
        return self._sums(np.arange(len(self.strata)))

    @property
    def _strips(self) -> list[tuple[slice, slice]]:
        """The scatter is symmetric, so only its lower triangle is worked out, a strip on each core."""
        starts = reversed(range(0, self.width, STRIP))
        return [(slice(start, start + STRIP), slice(start + STRIP)) for start in starts]

    @cached_property
    def _whole_scatter(self) -> list[Floats]:
        total = np.zeros((self.width, self.width))
        self._accumulate(np.add, total, self._batches(np.arange(len(self.strata))))
        # Each batch's products had only this precision.
        return [total[strip].astype(np.float32) for strip in self._strips]

    def _accumulate(self, operation: np.ufunc, square: Floats, batches: Iterable[Floats]) -> None:
        def update(batch: Floats, strip: tuple[slice, slice]) -> None:
            operation(square[strip], batch[:, strip[0]].T @ batch[:, strip[1]], out=square[strip])

        for batch in batches:
            list(in_parallel(partial(update, batch), self._strips))

    def _sums(self, rows: Rows) -> Floats:
        def sums_of(some: Rows) -> tuple[Labels, Floats]:
            present = np.unique(self.strata[some])
            return present, np.equal.outer(present, self.strata[some]) @ self._scaled(some)

        total = np.zeros((self.strata.max() + 1, self.width))
        for present, sums in in_parallel(sums_of, in_batches(rows, ROWS_AT_ONCE), most=2):
            total[present] += sums
        return total

    def _batches(self, rows: Rows) -> Iterator[Floats]:
        return map(self._scaled, in_batches(rows, ROWS_AT_ONCE))

    def _scaled(self, rows: Rows) -> Floats:
        return self.scaler.apply(self.features[rows], self.settings.mix)


def _solve_with_penalty(symmetric: Floats, penalty: float, right_side: Floats) -> Floats:
    """Reads and overwrites the lower triangle of `symmetric`."""
    symmetric[np.diag_indices(len(symmetric))] += penalty
    factor = cho_factor(symmetric.T, overwrite_a=True, check_finite=False)
    solved: Floats = cho_solve(factor, right_side, check_finite=False)
    return solved
