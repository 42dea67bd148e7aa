"""Extracts features up to a deadline, and remembers what each encoder has seen, and how fast."""

import math
import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from tellapart.arrays import FEATURES
from tellapart.data.extracted import Extracted
from tellapart.data.photos.decoding import decode
from tellapart.data.samples import Photo, Samples
from tellapart.encoders.backbone import Backbone, Run, side_of
from tellapart.encoders.encoder import Encoder
from tellapart.encoders.extraction import Pass
from tellapart.encoders.gpus import gpu_for
from tellapart.encoders.runtime import Runtime
from tellapart.encoders.tuned import Tokens, extract_with_tokens
from tellapart.errors import PhotoError
from tellapart.machine import cpu_allowance
from tellapart.parallel import in_parallel
from tellapart.records.card import Vectors
from tellapart.records.preparation import Preparation
from tellapart.training.search.wishes import Design

# A pass this much quicker than its forecast came from the cache, and says nothing about the pace.
FROM_CACHE = 0.5
TIMED_PHOTOS_PER_CORE = 4


@dataclass
class _Entry:
    """`pace` is in seconds a photo, on the CPU with all cores at work. A GPU has a `gpu_pace`."""

    backbone: Backbone
    pace: float
    gpu_pace: float | None = None
    seen: Extracted | None = None


@dataclass
class FeatureStore:
    """`decoding` and `network` are the first design's seconds a photo. `converting` is for each framing.

    For an encoder that is in `tokens`, what enters its last block is kept there too, for tuning.
    """

    samples: Samples
    first: Design

    run: Run
    preparation: Preparation
    decoding: float
    network: float
    converting: float
    entries: dict[Encoder, _Entry]

    opening: Callable[[Encoder], float]
    least_side: int
    matches: dict[bytes, int] = field(default_factory=dict, init=False)
    tokens: dict[Encoder, dict[Photo, Tokens]] = field(default_factory=dict)
    keeps_tokens: Callable[[Encoder], bool] = lambda encoder: False

    @classmethod
    def opened(
        cls,
        samples: Samples,
        encoder: Encoder,
        preparation: Preparation,
        run: Run,
        opening: Callable[[Encoder], float],
        timed_on: Sequence[Photo],
        least_side: int,
    ) -> Self:
        """Times the encoder on the first few of `timed_on`, past the cache. `opening` forecasts seconds.

        Every design's photos are decoded for `least_side` or more.
        """
        encoder.fetch(run.on_progress)
        started = time.monotonic()
        backbone = Backbone.of([encoder], preparation.crop, run.on_progress)
        converting = time.monotonic() - started if encoder.is_exported else 0
        as_framed = replace(preparation, side=max(least_side, encoder.framing.side))
        decoding, network = _time_photos(backbone, as_framed, timed_on) if timed_on else (0.0, 1e-3)
        entries = {encoder: _Entry(backbone, decoding + network)}
        return cls(
            samples, (encoder,), run, preparation, decoding, network, converting, entries, opening, least_side
        )

    def side(self, design: Design) -> int:
        """What its photos are decoded for."""
        return max(self.least_side, side_of(design))

    def pace(self, design: Design) -> float:
        return sum(self._pace(encoder, learning=False) for encoder in design)

    def still_needs(self, design: Design, photos: Sequence[Photo], *, learning: bool = False) -> float:
        """Seconds until the design has seen all these photos. Only those for `learning` can go to a GPU."""
        return sum(
            self._pace(encoder, learning) * unseen
            + self.opening(encoder)
            + self.converting * (encoder not in self.entries)
            for encoder in design
            if (unseen := len(self._unseen(encoder, photos)))
        )

    def extract(self, design: Design, photos: Sequence[Photo], step: str, seconds: float = math.inf) -> None:
        """As many as `seconds` allow, from the first on."""
        end = time.monotonic() + seconds
        encoders = sorted(design, key=lambda encoder: -encoder.cost().operations)
        for index, encoder in enumerate(encoders):
            needs = [self.still_needs((each,), photos) for each in encoders[index:]]
            if needs[0]:
                now = time.monotonic()
                self._extract(
                    encoder, photos, step, now + (end - now) * needs[0] / sum(needs), self.side(design)
                )
            reached = set(photos).difference(self._unseen(encoder, photos))
            photos = [photo for photo in photos if photo in reached]

    def extracted(self, design: Design, photos: Iterable[Photo]) -> Extracted:
        """Those of the photos that the whole design has seen."""
        several = [seen for encoder in design if (seen := self.entries[encoder].seen)]
        common = set.intersection(*(set(each.photos) for each in several))
        photos = [photo for photo in photos if photo in common]
        first, *others = [each.of(photos) for each in several]
        features = np.hstack([each.features for each in (first, *others)]) if others else first.features
        skipped = tuple(dict.fromkeys(skip for each in several for skip in each.skipped))
        preparation = replace(first.preparation, side=self.side(design))
        return replace(
            first,
            outputs={FEATURES: features},
            preparation=preparation,
            skipped=skipped,
            matches=self.matches,
        )

    def vectors(self, design: Design) -> Vectors:
        return tuple(vector for encoder in design for vector in self.entries[encoder].backbone.vectors)

    def backbone(self, design: Design) -> Backbone:
        largest = max(design, key=lambda encoder: encoder.cost().weights)
        return self.entries[largest].backbone.widened_to(design)

    def keep_only(self, design: Design) -> None:
        kept = {*design, *self.tokens}
        self.entries = {encoder: entry for encoder, entry in self.entries.items() if encoder in kept}

    def _pace(self, encoder: Encoder, learning: bool) -> float:
        """As measured, or else in proportion to the work of the last encoder that was."""
        timed = encoder if encoder in self.entries else next(reversed(self.entries))
        known, more = self.entries[timed], encoder.cost().operations / timed.cost().operations
        if learning and known.gpu_pace:
            return known.gpu_pace * more
        # Decoding grows with the pixels that are kept, though only until the photo is decoded whole.
        decoding = self.decoding * min(encoder.framing.side / timed.framing.side, 2) ** 2
        return decoding + max(known.pace - self.decoding, self.network / 10) * more

    def _unseen(self, encoder: Encoder, photos: Sequence[Photo]) -> list[Photo]:
        seen = self.entries[encoder].seen if encoder in self.entries else None
        known = {*seen.photos, *seen.unread} if seen else ()
        return [photo for photo in photos if photo not in known]

    def _extract(
        self, encoder: Encoder, photos: Sequence[Photo], step: str, deadline: float, side: int
    ) -> None:
        run = self.run
        if encoder not in self.entries:
            encoder.fetch(run.on_progress, deadline)
            backbone = Backbone.of([encoder], self.preparation.crop, run.on_progress)
            self.entries[encoder] = _Entry(backbone, self._pace(encoder, learning=False))
            if not self.tokens and self.keeps_tokens(encoder):
                self.tokens[encoder] = {}

        # One value range serves all the photos, so the first that are seen settle it.
        entry, options = (
            self.entries[encoder],
            Pass(not any(e.seen for e in self.entries.values()), deadline, step, least_side=side),
        )
        samples = self.samples.only(self._unseen(encoder, photos))
        if encoder in self.tokens:
            as_framed = replace(self.preparation, side=side)
            seen, tokens = extract_with_tokens(entry.backbone, 1, samples, as_framed, run, options)
            self.tokens[encoder] |= tokens
        else:
            seen = entry.backbone.extract(samples, self.preparation, run, options)
        self.preparation, entry.seen = seen.preparation, entry.seen + seen if entry.seen else seen

        if len(seen.photos) > 2 * TIMED_PHOTOS_PER_CORE * cpu_allowance():
            pace = seen.seconds / len(seen.photos)
            if gpu_for(run.device, work=math.inf):
                entry.gpu_pace = pace
            elif pace > FROM_CACHE * entry.pace:
                entry.pace = pace


def _time_photos(
    backbone: Backbone, preparation: Preparation, photos: Sequence[Photo]
) -> tuple[float, float]:
    """The seconds a photo for decoding and for the network."""
    runtime, cores = Runtime(backbone.graph.serialised()), cpu_allowance()
    runtime.encode(np.zeros((8, 8, 3), np.uint8))  # to warm it up

    def timed(photo: Photo) -> tuple[float, float] | None:
        started = time.perf_counter()
        try:
            pixels = decode(photo.read(), preparation)
        except PhotoError:
            return None
        decoded = time.perf_counter()
        runtime.encode(pixels)
        return decoded - started, time.perf_counter() - decoded

    times = list(filter(None, in_parallel(timed, photos[: TIMED_PHOTOS_PER_CORE * cores]))) or [(0.0, 1e-3)]
    decoding, network = (sum(each) / len(times) / cores for each in zip(*times, strict=True))
    return decoding, network
