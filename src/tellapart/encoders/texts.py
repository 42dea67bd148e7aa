"""SigLIP's text half: it embeds a caption so that it lies near the embeddings of the photos that it suits."""

import math
import re
import string
from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tellapart.arrays import Floats
from tellapart.encoders.assembled import downloaded
from tellapart.encoders.cache import Cache
from tellapart.encoders.encoder import Outputs
from tellapart.encoders.graph import Graph
from tellapart.encoders.hub import HubFile
from tellapart.encoders.runtime import Runtime
from tellapart.encoders.siglip import NAME, TEXT_HALF, Siglip, half_of, transformer
from tellapart.encoders.transformer import TAPS, Transformer, depth_of
from tellapart.progress import OnProgress, counted, quiet
from tellapart.records.card import Vectors

VOCABULARY = HubFile(TEXT_HALF.repository, "spiece.model")
# It learned from captions that were padded to this length with their end mark, and it has no mask.
TOKENS = 64
# What SigLIP multiplies a cosine by, for a logit.
LOGIT_SCALE = 117.33
EMPTY_WORDS = {
    *("photo", "class", "type", "kind", "group", "grade", "level", "stage", "sample", "label", "category"),
    *("heap", "good", "bad", "yes", "not", "pass", "fail", "true", "false", "positive", "negative", "other"),
}


def caption_of(name: str) -> str:
    """`3_LeafRust` becomes "Leaf Rust"."""
    words = re.sub(r"^\d{1,3}[-_.]+(?=[^\W\d_]{3})", "", name)
    return re.sub(r"[-_]+|(?<=[a-z])(?=[A-Z])", " ", words)


def are_words(names: Sequence[str]) -> bool:
    """Whether most names may mean something to the network, as `A`, `class_2` and `n0144` cannot."""
    words = [set(re.findall(r"\b[a-z]{3,}\b", as_read(caption_of(name)))) - EMPTY_WORDS for name in names]
    return 2 * sum(map(bool, words)) > len(names) and any(each != words[0] for each in words)


def as_read(text: str) -> str:
    """The network learned from captions without capitals or punctuation."""
    return " ".join(re.sub(f"[{re.escape(string.punctuation)}]", "", text.lower()).split())


def embedding_in(vectors: Vectors) -> slice:
    """Where a photo's features hold the embedding that texts can be compared with."""
    index = [(each.encoder, each.quarter, each.is_summary) for each in vectors].index((NAME, TAPS, True))
    start = sum(each.width for each in vectors[:index])
    return slice(start, start + vectors[index].width)


@dataclass(frozen=True)
class CaptionedSiglip(Siglip):
    """The image half, whose embedding tells a head which captions it may lean on. Its graph is the same."""

    captions: tuple[str, ...] = ()

    def fetch(self, on_progress: OnProgress, deadline: float = math.inf) -> None:
        for file in VOCABULARY, TEXT_HALF:
            file.fetch(on_progress, deadline)
        super().fetch(on_progress, deadline)

    def missing_bytes(self) -> int:
        return super().missing_bytes() + sum(file.missing_bytes() or 0 for file in (VOCABULARY, TEXT_HALF))

    def build(self, graph: Graph, views: str) -> Outputs:
        outputs = super().build(graph, views)
        *early, embedding, mean = outputs.vectors
        return replace(outputs, vectors=(*early, replace(embedding, captions=self.captions), mean))


def embed_captions(captions: Sequence[str], on_progress: OnProgress = quiet) -> Floats:
    """Each is read bare and in a sentence, since either wording alone is luckier with some names."""
    sentences = [
        "a photo of " + ("" if re.match("(?i)(an?|the) ", each) else "a ") + each for each in captions
    ]
    both = embed_texts([*captions, *sentences], on_progress).reshape(2, len(captions), -1).sum(axis=0)
    unit: Floats = both / np.linalg.norm(both, axis=1, keepdims=True)
    return unit


def embed_texts(texts: Sequence[str], on_progress: OnProgress) -> Floats:
    """A row of length 1 for each. The network is downloaded and opened only for texts that are new."""
    network, source = cache(partial(_network, on_progress)), Path(__file__).read_bytes()

    def embedded(text: str) -> bytes:
        return network()(text).tobytes()

    with closing(Cache(on_progress)) as known:
        rows = [
            known.remember(source, text.encode(), compute=partial(embedded, text))
            for text in counted(texts, "Reading the names", len(texts), on_progress)
        ]
    return np.stack([np.frombuffer(row, np.float32) for row in rows])


def tokenizer(on_progress: OnProgress) -> Callable[[str], list[int]]:
    from sentencepiece import SentencePieceProcessor

    pieces = SentencePieceProcessor(model_proto=VOCABULARY.fetch(on_progress).read_bytes())

    def tokens(text: str) -> list[int]:
        found = pieces.encode(as_read(text))[: TOKENS - 1]
        return [*found, *[pieces.eos_id()] * (TOKENS - len(found))]

    return tokens


class _FloatGraph(Graph):
    """Rounding to int8 moves an embedding by a tenth of its length, which blurs names that are alike."""

    def int8_linear(self, tensor: str, weight: NDArray[Any], bias: NDArray[Any]) -> str:
        return self.linear(tensor, weight, bias)


def _network(on_progress: OnProgress) -> Callable[[str], Floats]:
    tokens = tokenizer(on_progress)
    TEXT_HALF.fetch(on_progress)
    tensors = half_of(downloaded(TEXT_HALF), "text_model.")
    words, positions = tensors["token_embed.weight"], tensors["pos_embed"]
    shape = [1, *positions.shape]

    def stage(build: Callable[[Transformer, str], str], outputs: list[int]) -> Runtime:
        graph = _FloatGraph()
        built = build(transformer(graph, tensors), graph.input("given", np.float32, shape))
        graph.output("found", built, np.float32, outputs)
        return Runtime(graph.serialised())

    # A graph is copied several times as it is opened, so as one the blocks would take twice the memory.
    stages = [stage(partial(Transformer.block, index=index), shape) for index in range(depth_of(tensors))]
    stages.append(stage(_embedding, [1, len(tensors["head.bias"])]))

    def embedded(text: str) -> Floats:
        values: Floats = (words[tokens(text)] + positions)[None]
        for each in stages:
            [values] = each.run({"given": values}, "found")
        return values.ravel()

    return embedded


def _embedding(network: Transformer, tokens: str) -> str:
    graph, (weight, bias) = network.graph, network.layer("head")
    last = graph.op("Flatten", graph.part(network.norm(tokens, "norm"), TOKENS - 1, TOKENS, axis=1))
    return graph.unit(graph.linear(last, weight.T, bias))
