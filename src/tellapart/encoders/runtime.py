"""Runs a graph with ONNX Runtime: one photo on one core, from as many threads as there are cores."""

import hashlib
import os
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tellapart.arrays import FEATURES, Floats
from tellapart.errors import ModelError

# ONNX Runtime reads this as it loads, and reports usage to Microsoft without it.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import onnxruntime

onnxruntime.disable_telemetry_events()


# The graph's inputs and outputs. Their names are part of the file format.
PHOTO, MARGINS = "photo", "margins"
LOGITS, VIEWS = "logits", "views"
TOKENS = "tokens"  # never in a saved file
PROBABILITIES, STRANGENESS, EVIDENCE = "probabilities", "strangeness", "evidence"
CLASS_MAP, STRANGENESS_MAP, OFFSET = "class_map", "strangeness_map", "offset"
LABEL = "label"  # only with --catch
VERDICT = "verdict"  # only in an exported file
# The description of a graph that gains from it, which is stored before the graph itself.
OPTIMISE = "Run with all graph optimisations."


class Runtime:
    """`encoded` names the outputs that come from the photo alone, before anything that was fitted to them."""

    def __init__(self, graph: bytes) -> None:
        self.graph = graph  # which the session holds on to anyway
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        # Most of our graphs have their operators already fused, so optimising only delays the start.
        if OPTIMISE.encode() not in graph[:100]:
            options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
        options.log_severity_level = 4  # failures arrive as exceptions
        self._session = onnxruntime.InferenceSession(
            graph, options, providers=["CPUExecutionProvider"], enable_fallback=False
        )
        self.shapes: dict[str, list[int]] = {each.name: each.shape for each in self._session.get_outputs()}
        self.encoded = tuple(name for name in (FEATURES, LOGITS, VIEWS, TOKENS) if name in self.shapes)
        # The decoder has cropped already, while it still knew the photo's full size.
        self._no_crop = {
            tensor.name: np.zeros((2, 4), np.float32 if tensor.type == "tensor(float)" else np.float64)
            for tensor in self._session.get_overridable_initializers()
            if tensor.name == MARGINS
        }

    def __reduce__(self) -> tuple[Any, ...]:
        return Runtime, (self.graph,)

    @property
    def metadata(self) -> dict[str, str]:
        return dict(self._session.get_modelmeta().custom_metadata_map)

    def run(self, inputs: dict[str, NDArray[Any]], *outputs: str) -> list[NDArray[Any]]:
        return list(self._session.run(outputs, inputs))

    def run_photo(self, pixels: NDArray[np.uint8], *outputs: str) -> list[NDArray[Any]]:
        """Run on one photo as the decoder prepared it."""
        return self.run({PHOTO: pixels, **self._no_crop}, *outputs)

    def encode(self, pixels: NDArray[np.uint8]) -> dict[str, NDArray[Any]]:
        return dict(zip(self.encoded, self.run_photo(pixels, *self.encoded), strict=True))

    @cached_property
    def fingerprint(self) -> dict[str, NDArray[Any]]:
        """What a fixed picture is encoded as, which is equal only for runtimes that agree to the bit.

        Running a picture covers what a hash of the graph would miss: int8 rounding differs between
        processors and runtime versions. It also lets a saved model share the cache with its backbone.
        """
        picture = np.frombuffer(hashlib.shake_128(b"tellapart").digest(301 * 157 * 3), np.uint8)
        return self.encode(picture.reshape(301, 157, 3))

    @cached_property
    def signature(self) -> bytes:
        return hashlib.sha256(b"".join(each.tobytes() for each in self.fingerprint.values())).digest()


# Float arithmetic differs by a thousandth at most, even with a GPU's shortened products.
FLOAT_TOLERANCE = 0.02
# Rounding to int8 moves features by up to a fifth of their length, which is a cosine of 0.98.
INT8_TOLERANCE = 0.25


class DisagreementError(ModelError):
    """Two ways of running one network gave different numbers."""


def require_agreement(found: Floats, expected: Floats, tolerance: float, complaint: str) -> None:
    """A row for each photo. `complaint` has `{}` for their distance, as a share of a row's length."""
    found, expected = (each.reshape(len(each), -1).astype(np.float64) for each in (found, expected))
    # Logits can all be near zero, where any rounding would be a large share.
    lengths = np.maximum(np.linalg.norm(expected, axis=1), 1)
    distance = (np.linalg.norm(found - expected, axis=1) / lengths).max()
    if not distance <= tolerance:
        raise DisagreementError(complaint.replace("{}", f"{distance:.1%}"))
