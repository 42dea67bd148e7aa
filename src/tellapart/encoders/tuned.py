"""A DINOv2 with a tuned copy of its last blocks, which branches off the frozen ones and adds one vector.

The branch starts from tokens in float16. So tokens that were kept give the very vector that the graph does.
"""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
from numpy.typing import NDArray

from tellapart.arrays import FEATURES, Features
from tellapart.data.extracted import Extracted
from tellapart.data.samples import Photo, Samples
from tellapart.encoders.backbone import Backbone, Run
from tellapart.encoders.dinov2 import Dinov2
from tellapart.encoders.encoder import Outputs
from tellapart.encoders.extraction import Pass, extract
from tellapart.encoders.graph import Graph
from tellapart.encoders.runtime import TOKENS, Runtime
from tellapart.encoders.transformer import Transformer
from tellapart.encoders.weights import Tensors
from tellapart.parallel import in_parallel
from tellapart.records.card import Vector
from tellapart.records.preparation import Preparation

Tokens = NDArray[np.float16]
"""What enters a block for one photo: (length, width)."""


@dataclass(frozen=True)
class Tuned(Dinov2):
    """`tensors` are those of the last `blocks` blocks and of the last norm."""

    blocks: int
    tensors: Tensors = field(compare=False)

    @classmethod
    def beside(cls, frozen: Dinov2, blocks: int, tensors: Tensors) -> Self:
        part = {1: "last block", frozen.depth: "all blocks"}.get(blocks, f"last {blocks} blocks")
        return cls(
            **vars(replace(frozen, name=f"{frozen.name}, {part} tuned")), blocks=blocks, tensors=tensors
        )

    def build(self, graph: Graph, views: str) -> Outputs:
        frozen = super().build(graph, views)
        branch = self._class_token(graph, graph.cast(frozen.hidden[-self.blocks], np.float16))
        features = graph.joined([graph.op("Flatten", frozen.features), branch])
        vectors = (*frozen.vectors, Vector(self.width, is_summary=False))
        return replace(frozen, features=features, shape=(len(vectors), self.width), vectors=vectors)

    def class_tokens(self, photos: Iterable[Tokens]) -> Features:
        """Runs the branch alone."""
        graph = Graph()
        branch = self._class_token(graph, graph.input(TOKENS, np.float16, [1, "length", self.width]))
        graph.output(FEATURES, graph.cast(branch, np.float16), np.float16, [1, self.width])
        runtime = Runtime(graph.serialised())
        return np.vstack([*in_parallel(lambda each: runtime.run({TOKENS: each[None]}, FEATURES)[0], photos)])

    def _class_token(self, graph: Graph, tokens: str) -> str:
        network, tokens = Transformer(graph, self.tensors), graph.cast(tokens, np.float32)
        for index in range(self.depth - self.blocks, self.depth):
            tokens = network.block(tokens, index, first_only=index == self.depth - 1)
        return graph.op("Flatten", network.norm(tokens, "norm"))


def extract_with_tokens(
    backbone: Backbone, blocks: int, samples: Samples, preparation: Preparation, run: Run, options: Pass
) -> tuple[Extracted, dict[Photo, Tokens]]:
    """Also what enters the last `blocks` blocks of a lone DINOv2 with one view. It is not cached."""
    graph, [outputs] = backbone.graph.branch(), backbone.outputs
    graph.output(TOKENS, graph.cast(outputs.hidden[-blocks], np.float16), np.float16, [1, "length", "width"])
    runtime, options = Runtime(graph.serialised()), replace(options, is_cached=False)
    seen = extract(samples, runtime, preparation, run.executor, run.on_progress, options)
    tokens = (each.reshape(-1, outputs.width) for each in seen.outputs[TOKENS])
    # Copies, so that dropping the tokens frees their memory.
    rest = replace(seen, outputs={FEATURES: np.array(seen.features)}, appearance=np.array(seen.appearance))
    return rest, dict(zip(seen.photos, tokens, strict=True))
