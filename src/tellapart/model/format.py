"""A model file's graph, card and checksum, in today's format and in earlier ones."""

import re
import zlib
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any, cast

import msgspec

from tellapart.arrays import FEATURES
from tellapart.encoders.runtime import Runtime
from tellapart.errors import ModelError, OptionError
from tellapart.records.card import FORMAT, Card, Vector
from tellapart.tasks.registry import TASKS
from tellapart.version import VERSION

KEY, CHECKSUM_KEY = "tellapart", "tellapart.crc32"
CHECKSUM_DIGITS = 8
# The producer's name, as protocol buffers write it at the start of the file.
MODEL_MARK = rb"(?s)\A\x08.\x12\x09tellapart"


def with_card(graph: bytes, card: Card[Any]) -> bytes:
    """The model file's contents."""
    from onnx import ModelProto, StringStringEntryProto

    entries = [
        StringStringEntryProto(key=KEY, value=msgspec.json.encode(replace(card, format=FORMAT)).decode()),
        StringStringEntryProto(key=CHECKSUM_KEY, value="0" * CHECKSUM_DIGITS),
    ]
    # Protocol buffers merge when they are concatenated, so the graph's bytes stay as they were scored.
    metadata = bytes(ModelProto(metadata_props=entries).SerializeToString())[:-CHECKSUM_DIGITS]
    return b"".join([graph, metadata, b"%08x" % zlib.crc32(metadata, zlib.crc32(graph))])


def read_model(contents: bytes, name: str) -> tuple[Runtime, Card[Any]]:
    """The checksum comes first, so that ONNX Runtime is not given a damaged graph."""
    covered, checksum = memoryview(contents)[:-CHECKSUM_DIGITS], contents[-CHECKSUM_DIGITS:]
    # Between the key and its value stand the value's field number and length.
    has_checksum = contents.endswith(CHECKSUM_KEY.encode() + b"\x12\x08" + checksum)
    if has_checksum and checksum != b"%08x" % zlib.crc32(covered):
        raise _damaged(name, "its checksum does not match")
    try:
        runtime = Runtime(contents) if has_checksum else _runtime_of_format_1(contents)
        metadata = runtime.metadata
    except Exception as error:  # ONNX Runtime's errors share no base class
        raise _unloadable(contents, name) from error
    if KEY not in metadata:
        if re.match(MODEL_MARK, contents):
            raise _damaged(name, "its card is missing")
        raise ModelError(
            f"{name} is an ONNX file, but not a tellapart model. Make one with `tellapart train`."
        )
    card = _read_card(metadata[KEY], runtime, name)
    if card.format != 1 and not has_checksum:
        raise _damaged(name, "it does not end in its checksum")
    return runtime, card


def _damaged(name: str, sign: object) -> ModelError:
    return ModelError(f"{name} is damaged ({sign}). Copy or train it again.")


def _unloadable(contents: bytes, name: str) -> ModelError:
    if re.match(MODEL_MARK, contents):
        return ModelError(
            f"{name} is damaged, or needs a newer tellapart or ONNX Runtime. "
            "Copy it again, upgrade both, or train it again here."
        )
    if name.lower().endswith((".keras", ".h5", ".hdf5")):
        return ModelError(f"{name} is a Keras file. Turn it into a model with `tellapart import` first.")
    return ModelError(f"{name} is not a tellapart model. Give the .onnx file that `tellapart train` wrote.")


def _read_card(text: str, runtime: Runtime, name: str) -> Card[Any]:
    try:
        stored = msgspec.json.decode(text, type=dict[str, Any])
        if stored["format"] == 1:
            if "task" in stored:
                raise _damaged(name, "its format number is wrong")
            stored = _from_format_1(stored, runtime.shapes[FEATURES])
        if stored["format"] > FORMAT or stored["task"] not in TASKS:
            raise ModelError(
                f"{name} has model format {stored['format']}, from a newer tellapart than {VERSION}, which "
                f"reads up to format {FORMAT}. Upgrade tellapart to use this newer model."
            )
        of_task = cast(Any, Card)[TASKS[stored["task"]].score_type]
        return cast(Card[Any], msgspec.convert(stored, of_task))
    except (msgspec.DecodeError, OptionError, KeyError, TypeError, ValueError) as error:
        raise _damaged(name, error) from error


def _runtime_of_format_1(contents: bytes) -> Runtime:
    """ONNX Runtime before 1.25 lacks its LpNormalization. Later ones are spared the time of rewriting it."""
    with suppress(Exception):
        return Runtime(contents)
    from onnx import TensorProto, helper, load_from_string

    model, nodes = load_from_string(contents), []
    model.graph.initializer.append(helper.make_tensor("last_axis", TensorProto.INT64, [1], [-1]))
    model.graph.initializer.append(helper.make_tensor("least_length", TensorProto.FLOAT, [], [1e-12]))
    for node in model.graph.node:
        if node.op_type != "LpNormalization":
            nodes.append(node)
            continue
        [tensor], [unit] = node.input, node.output  # always with p=2, along the last axis
        nodes += [
            helper.make_node("ReduceL2", [tensor, "last_axis"], [f"{unit}_length"]),
            helper.make_node("Max", [f"{unit}_length", "least_length"], [f"{unit}_divisor"]),
            helper.make_node("Div", [tensor, f"{unit}_divisor"], [unit]),
        ]
    model.graph.ClearField("node")
    model.graph.node.extend(nodes)
    return Runtime(model.SerializeToString())


def _from_format_1(card: dict[str, Any], shape: Sequence[int]) -> dict[str, Any]:
    """It had one task, showed a model's kind only by what it left out, and gave all features one shape."""
    if card.get("imported"):
        kind = "imported"
    elif card["recipe"].get("network"):
        kind = "scratch"
    else:
        kind = "tuned" if card.get("history") else "frozen"
    taps, _, width = shape
    vectors = [Vector(width, quarter, half) for quarter in range(5 - taps, 5) for half in (True, False)]
    trust = card["trust"] | {"sure_by_class": [card["trust"]["sure_from"]] * len(card["classes"])}
    return card | {"trust": trust, "task": "label", "kind": kind, "vectors": msgspec.to_builtins(vectors)}
