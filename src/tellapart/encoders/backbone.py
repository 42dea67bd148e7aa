"""Frozen encoders side by side as one graph, from a photo to its features, and what runs that graph."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Self

import numpy as np
from numpy.typing import NDArray

from tellapart.arrays import FEATURES, Features, Floats
from tellapart.data.extracted import Extracted
from tellapart.data.photos.decoding import decode, size_of
from tellapart.data.samples import Photo, Samples
from tellapart.encoders.encoder import Encoder, Outputs
from tellapart.encoders.executors.executor import ONE_THREAD, THREADS, Executor
from tellapart.encoders.extraction import USUAL_PASS, Pass, extract
from tellapart.encoders.framing import cropped_photo, framer, view_weights, views_of
from tellapart.encoders.gpus import AcceleratorError, checked_accelerator, gpu_for
from tellapart.encoders.graph import Graph, ints
from tellapart.encoders.layout import with_layout
from tellapart.encoders.runtime import Runtime
from tellapart.errors import ModelError, PhotoError
from tellapart.progress import Note, OnProgress, Progress, quiet
from tellapart.records.card import Framing, Vectors
from tellapart.records.preparation import Crop, Preparation

TINY_BYTES = 5000


@dataclass(frozen=True)
class Run:
    """Where the photos go through a network, and who is told of it."""

    executor: Executor = THREADS
    device: str | None = None
    on_progress: OnProgress = quiet


@dataclass(frozen=True)
class _Trunk:
    """A graph that has no output yet, so that more encoders can join those that are `built`."""

    graph: Graph
    photo: str
    views: Mapping[Framing, str] = field(default_factory=dict)
    built: Mapping[Encoder, Outputs] = field(default_factory=dict)

    def with_all(self, encoders: Sequence[Encoder], on_progress: OnProgress) -> Self:
        graph, views, built = self.graph.branch(), dict(self.views), dict(self.built)
        for encoder in (each for each in encoders if each not in built):
            encoder.fetch(on_progress)
            if encoder.is_exported:
                on_progress(Progress("Converting the backbone"))
            if (framing := replace(encoder.framing, layout=False)) not in views:
                views[framing] = views_of(graph, self.photo, framing)
            built[encoder] = encoder.build(graph, views[framing])
            if encoder.framing.layout:
                built[encoder] = with_layout(graph, built[encoder], framing.views)
        return replace(self, graph=graph, views=views, built=built)


@dataclass(frozen=True)
class Backbone:
    """The graph's `features` are each encoder's in turn. Its maps have the first one's grid."""

    encoders: tuple[Encoder, ...]
    graph: Graph
    outputs: tuple[Outputs, ...]
    _trunk: _Trunk

    @classmethod
    def of(cls, encoders: Sequence[Encoder], crop: Crop, on_progress: OnProgress) -> Self:
        graph = Graph()
        return cls._on(_Trunk(graph, cropped_photo(graph, crop)), encoders, on_progress)

    def widened_to(self, encoders: Sequence[Encoder]) -> Self:
        """Its own must be among them. Their weights are shared, not read and rounded again."""
        return self._on(self._trunk, encoders, quiet)

    @classmethod
    def _on(cls, trunk: _Trunk, encoders: Sequence[Encoder], on_progress: OnProgress) -> Self:
        trunk = trunk.with_all(encoders, on_progress)
        graph, outputs, features = trunk.graph.branch(), [trunk.built[each] for each in encoders], []
        for encoder, built in zip(encoders, outputs, strict=True):
            flat = graph.op("Reshape", built.features, ints(encoder.framing.views, -1))
            features.append(graph.op("MatMul", view_weights(encoder.framing), flat))

        shape = outputs[0].shape if len(outputs) == 1 else (sum(math.prod(each.shape) for each in outputs),)
        # Rounding here, not in the cache, halves the cache while keeping it exact.
        rounded = graph.cast(graph.op("Reshape", graph.joined(features), ints(*shape)), np.float16)
        graph.output(FEATURES, rounded, np.float16, shape)
        return cls(tuple(encoders), graph, tuple(outputs), trunk)

    @property
    def name(self) -> str:
        return " + ".join(encoder.name for encoder in self.encoders)

    @property
    def licence(self) -> str:
        return "; ".join(dict.fromkeys(encoder.licence for encoder in self.encoders))

    @property
    def framing(self) -> Framing:
        return self.encoders[0].framing

    @property
    def view(self) -> str:
        """The whole photo at the first encoder's framing: uint8, (1, height, width, 3)."""
        assert self.framing.views == 1
        return self._trunk.views[self.framing]

    @property
    def vectors(self) -> Vectors:
        pairs = zip(self.encoders, self.outputs, strict=True)
        return tuple(
            replace(vector, encoder=encoder.name) for encoder, each in pairs for vector in each.vectors
        )

    @property
    def grid(self) -> tuple[int, int]:
        return self.outputs[0].grid

    @property
    def mapped(self) -> list[Outputs]:
        """The outputs whose tokens line up with the first's, and so can be joined."""
        first = self.outputs[0]
        return [
            each for each in self.outputs if (each.grid, len(each.tokens)) == (first.grid, len(first.tokens))
        ]

    @property
    def width(self) -> int:
        return sum(each.width for each in self.mapped)

    def patches(self, graph: Graph, layer: int) -> str:
        """The whole photo's: (cells, width)."""
        cells = math.prod(self.grid)
        return graph.joined([_tokens(graph, each, layer, each.prefix, cells) for each in self.mapped])

    def summary(self, graph: Graph) -> str:
        """The last layer's class token or, without one, its mean patch: (1, width)."""
        counts = [1 if each.prefix else math.prod(each.grid) for each in self.mapped]
        tokens = [_tokens(graph, each, -1, 0, count) for each, count in zip(self.mapped, counts, strict=True)]
        return graph.joined([graph.op("ReduceMean", each, ints(0)) for each in tokens])

    def patch_weight(self, weight: Floats, sample: Features | None) -> Floats:
        """What a head with this weight on the features would make of a patch of the last layer.

        A projected summary is unlike any patch. Its vote is traced to the mean patch by a regression on the
        `sample` of training features.
        """
        parts, stop = [], 0
        for each in self.outputs:
            last = []
            for vector in each.vectors:
                stop += vector.width
                last += [slice(stop - vector.width, stop)] * (vector.quarter == 4 and not vector.is_layout)
            own = np.sum([weight[span] for span in last[each.is_projected :]], axis=0)
            if each.is_projected and sample is not None:
                own += _regression(sample[:, last[1]], sample[:, last[0]] @ weight[last[0]])
            parts += [own] * (each in self.mapped)
        return np.concatenate(parts)

    def extract(
        self, samples: Samples, preparation: Preparation, run: Run, options: Pass = USUAL_PASS
    ) -> Extracted:
        preparation = replace(preparation, side=max(options.least_side, side_of(self.encoders)))
        runtime = Runtime(self.graph.serialised())
        if any(encoder.is_exported for encoder in self.encoders):
            try:
                checked_accelerator(
                    runtime, "cpu", _held_out_first(samples.photos, preparation), self.encoders
                )
            except AcceleratorError as error:
                raise ModelError(
                    f"The ONNX graph of {self.name} does not do what PyTorch does: {error}. "
                    "Try another --backbone."
                ) from error
        return extract_on_device(samples, runtime, preparation, run, options, self.encoders)


def extract_on_device(
    samples: Samples,
    runtime: Runtime,
    preparation: Preparation,
    run: Run,
    options: Pass = USUAL_PASS,
    encoders: Sequence[Encoder] = (),
) -> Extracted:
    """On a GPU that agrees with the graph, if one is asked for or the `encoders` are worth one."""
    on_progress = run.on_progress
    go = partial(extract, samples, runtime, preparation, run.executor, on_progress, options)
    if not run.executor.is_local:
        if run.device not in (None, "cpu"):
            on_progress(Note(f"The cluster's processors look at the photos, so {run.device} does not."))
    elif gpu := gpu_for(run.device, len(samples.photos) * sum(each.cost().operations for each in encoders)):
        try:
            accelerator = checked_accelerator(
                runtime, gpu, _held_out_first(samples.photos, preparation), encoders
            )
            on_progress(Note(f"Looking at the photos on {accelerator.name}."))
            return go(accelerator)
        except AcceleratorError as error:
            on_progress(Note(f"Going on without the GPU: {error}."))
    return go()


def side_of(encoders: Iterable[Encoder]) -> int:
    """What photos are decoded for, when these encoders stand in one model."""
    return max(encoder.framing.side for encoder in encoders)


def extract_views(
    samples: Samples,
    framing: Framing,
    preparation: Preparation,
    on_progress: OnProgress,
    *,
    fits_range: bool = False,
) -> Extracted:
    """For training by gradients: the photos' `VIEWS`, exactly as a model's graph will stretch them."""
    options = Pass(fits_range, step="Reading photos", is_cached=False)
    executor = ONE_THREAD if _are_tiny(samples.photos) else THREADS
    return extract(
        samples, framer(framing), replace(preparation, side=framing.side), executor, on_progress, options
    )


def _regression(inputs: Features, outputs: Floats) -> Floats:
    """The weight of a strongly shrunk one, which holds for single patches better than a close fit would."""
    centred = inputs - inputs.mean(axis=0, dtype=np.float32)
    kernel = centred @ centred.T
    kernel += (kernel.diagonal().mean() + 1e-6) * np.eye(len(kernel), dtype=np.float32)
    weight: Floats = centred.T @ np.linalg.solve(kernel, outputs - outputs.mean(axis=0))
    return weight


def _are_tiny(photos: Sequence[Photo]) -> bool:
    """Opening a tiny photo is nearly all Python, so a second thread would only fight for the GIL."""
    try:
        return all(size_of(photo.read()) < TINY_BYTES for photo in photos[:: len(photos) // 20 + 1])
    except PhotoError:
        return False


def _tokens(graph: Graph, outputs: Outputs, layer: int, start: int, count: int) -> str:
    return graph.part(graph.op("Gather", outputs.tokens[layer], np.int64(0)), start, start + count)


def _held_out_first(photos: Sequence[Photo], preparation: Preparation) -> Iterator[NDArray[np.uint8]]:
    shuffled = [photos[row] for row in np.random.default_rng(0).permutation(len(photos))]
    for photo in sorted(shuffled, key=lambda photo: photo.split == "train"):
        with suppress(PhotoError):  # the pass over the photos reports it
            yield decode(photo.read(), preparation)
