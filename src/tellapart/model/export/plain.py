"""Writes a model's graph again in float32 and plain operators, beside a file of its labels."""

import math
import re
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import GraphProto, ModelProto, NodeProto, TensorProto, ValueInfoProto, helper, numpy_helper

from tellapart.arrays import FEATURES
from tellapart.data.layouts.synthetic import draw_soil
from tellapart.encoders.graph import MOST_WEIGHT_BYTES, OMITTED, Graph, Operand
from tellapart.encoders.runtime import (
    FLOAT_TOLERANCE,
    LOGITS,
    MARGINS,
    PHOTO,
    STRANGENESS,
    VERDICT,
    DisagreementError,
    Runtime,
    require_agreement,
)
from tellapart.errors import ModelError, OutputError
from tellapart.model.export.operators import OTHER_FLOATS, RULES, SAMPLED, Call, NotPlainError
from tellapart.model.format import MODEL_MARK
from tellapart.model.model import Model, load
from tellapart.model.rivals import emit_with_map
from tellapart.model.saving import ModelOutput
from tellapart.outputs import HEAD_BYTES, Output
from tellapart.places import PathLike
from tellapart.records.card import Card
from tellapart.records.preparation import bands_text
from tellapart.tasks.segmentation import Segmentation
from tellapart.wording import listed, printable

OPSET, IR_VERSION = 18, 8


def plain_graph(original: Model) -> bytes:
    """The result has no card yet."""
    contents, name = original.runtime.graph, original.name
    source = onnx.load_from_string(contents).graph
    _refuse_oversize(source, name)
    samples = _sampled(contents, _to_sample(source))
    try:
        model = _rewritten(source, samples, original).to_model({"": OPSET}, IR_VERSION)
        model.producer_version = EDITION
        plain = bytes(model.SerializeToString())
        onnx.checker.check_model(plain, full_check=True)
        # Another network's operators may be used in ways that no rule foresaw. The int8 graph is our own.
        is_float = not any(node.domain for node in source.node)
        for output in (FEATURES, LOGITS) if is_float else ():
            if output in samples:
                complaint = f"the plain graph's {output} are {{}} of their length away"
                require_agreement(
                    _sampled(plain)[output][None], samples[output][None], FLOAT_TOLERANCE, complaint
                )
    except (
        NotPlainError,
        DisagreementError,
        onnx.checker.ValidationError,
        onnx.shape_inference.InferenceError,
    ) as error:
        raise ModelError(
            f"{name} cannot be written in plain operators ({str(error).strip().splitlines()[0]}). "
            "Run it with ONNX Runtime as it is, or train with another --backbone."
        ) from error
    return plain


def _refuse_oversize(source: GraphProto, name: str) -> None:
    size = 4 * sum(math.prod(tensor.dims) for tensor in source.initializer)
    if size > MOST_WEIGHT_BYTES:
        raise ModelError(
            f"{name} would take {size / 1e9:.1f} GB in float32, and an ONNX file holds at most 2 GB. "
            "Run it with ONNX Runtime as it is, or train with a smaller --backbone."
        )


def _to_sample(source: GraphProto) -> set[str]:
    computed = {name for node in source.node for name in node.output}
    asked = {name for node in source.node if node.op_type in SAMPLED for name in (*node.input, *node.output)}
    return (asked & computed) - {OMITTED}


def _rewritten(source: GraphProto, samples: Mapping[str, NDArray[Any]], original: Model) -> Graph:
    graph = Graph()
    constants = {tensor.name: tensor for tensor in source.initializer}
    outputs = {tensor.name: tensor for tensor in source.output}
    photo = graph.input(PHOTO, np.uint8, ["height", "width", 3])
    uses = Counter(name for node in source.node for name in node.input)
    shared = {
        name: _values(tensor) for name, tensor in constants.items() if uses[name] > 1 and name != MARGINS
    }
    samples = {**samples, **shared}
    renamed = {name: graph.constant(values) for name, values in shared.items()}
    renamed |= {OMITTED: OMITTED, PHOTO: graph.cast(photo, np.float32)}
    if MARGINS in constants:
        renamed[MARGINS] = graph.optional_input(MARGINS, _values(constants[MARGINS]))

    for node in source.node:
        operands = [renamed[name] if name in renamed else _values(constants[name]) for name in node.input]
        for name, result in zip(node.output, _plainly(graph, node, operands, samples), strict=False):
            renamed[name] = _output(graph, outputs[name], result) if name in outputs else result
    if not isinstance(original.task, Segmentation):  # One window has no verdict.
        is_sure = original.task.emit_is_sure(graph, original.card.trust)
        graph.output(VERDICT, _verdict(graph, is_sure, original.reads_map), np.int32, [])
    return graph


def _plainly(
    graph: Graph, node: NodeProto, operands: Sequence[Operand], samples: Mapping[str, NDArray[Any]]
) -> list[str]:
    if node.op_type == "Identity" and isinstance(operands[0], str):
        return [operands[0]]
    if rule := RULES.get(node.op_type):
        return [rule(graph, Call(node, operands, samples))]
    if node.domain or not onnx.defs.has(node.op_type, OPSET):
        raise NotPlainError(f"it uses {node.op_type}")
    return graph.like(node, *operands)


def _values(constant: TensorProto) -> NDArray[Any]:
    values = numpy_helper.to_array(constant)
    return values.astype(np.float32) if constant.data_type in OTHER_FLOATS else values


def _output(graph: Graph, old: ValueInfoProto, tensor: str) -> str:
    kind = old.type.tensor_type
    dtype = np.float32 if kind.elem_type in OTHER_FLOATS else helper.tensor_dtype_to_np_dtype(kind.elem_type)
    return graph.output(
        old.name, tensor, dtype, [side.dim_param or side.dim_value for side in kind.shape.dim]
    )


def _verdict(graph: Graph, is_sure: str, reads_map: bool) -> str:
    """0 is sure, 1 unsure and 2 unfamiliar. Not every runtime shows the metadata that has the thresholds."""
    op = graph.op
    unsure = op("Sub", np.float32(1), graph.cast(is_sure, np.float32))
    unsure, strangeness = emit_with_map(graph, unsure) if reads_map else (unsure, STRANGENESS)
    unfamiliar = graph.cast(op("Greater", strangeness, np.float32(1)), np.float32)
    return graph.cast(op("Max", unsure, op("Mul", unfamiliar, np.float32(2))), np.int32)


# With odd sides, no new pixel falls midway between two old ones, where rounding would pick between them.
SIZE = 157, 151


def _sampled(contents: bytes, names: Collection[str] = ()) -> dict[str, NDArray[Any]]:
    """The features of a drawn picture, and these inner tensors. Shape inference stops at an int8 product."""
    shown = ModelProto(graph=GraphProto(output=[ValueInfoProto(name=name) for name in names]))
    # Protocol buffers merge when they are concatenated.
    runtime = Runtime(contents + shown.SerializeToString())
    wanted = *runtime.encoded, *names
    tensors = runtime.run_photo(np.asarray(draw_soil("gravel", 0).resize(SIZE)), *wanted)
    return dict(zip(wanted, tensors, strict=True))


EDITION = "export"
# It is stored as the producer's version, which follows the producer's name.
EXPORT_MARK = MODEL_MARK + rb"\x1a." + EDITION.encode()


@dataclass(frozen=True)
class ExportOutput:
    model: Output
    labels: Output | None
    classes: Sequence[str]

    @classmethod
    def checked(cls, wish: PathLike | None, name: str, classes: Sequence[str]) -> Self:
        """Only an earlier export is replaced, since a trained model could not be made again from one."""
        path = ModelOutput.checked(wish, name).current.path
        try:
            model = Output.checked(path, EXPORT_MARK)
        except OutputError:
            raise OutputError(
                f"{path} holds a trained model, so an export does not replace it. Choose another name."
            ) from None
        if not classes:
            return cls(model, None, classes)
        # A bare list has no room for a mark. It is ours if it lists this model's classes or the last one's.
        ours = [classes]
        with suppress(ModelError):
            ours.append(load(path).classes)
        mark = b"|".join(rb"\A" + re.escape(_labels(each)[:HEAD_BYTES]) + rb"\Z" for each in ours)
        return cls(model, Output.checked(path.with_suffix(".labels.txt"), mark), classes)

    def write(self, contents: bytes) -> None:
        """Neither file takes its name until both are on the disk."""
        with self.model.open() as file:
            file.write(contents)
            file.flush()
            if self.labels:
                self.labels.write([_labels(self.classes)])


def is_export(contents: bytes) -> bool:
    return bool(re.match(EXPORT_MARK, contents))


def _labels(classes: Sequence[str]) -> bytes:
    """Whatever some reader takes for the end of a line is escaped, or every later class would shift."""
    return "".join(f"{printable(name)}\n" for name in classes).encode()


def unmeasured(card: Card) -> Card:
    """Without the figures that were measured on the original."""
    needed = card.composing and card.composing.scale and replace(card.composing, error=None, reach=None)
    return replace(card, score=None, history=(), steps=(), composing=needed or None)


def caveats(card: Card) -> Iterator[str]:
    """What tellapart does for this model outside its graph, and so another program has to know."""
    if escaped := [name for name in card.classes if printable(name) != name]:
        yield f"The labels file spells out the control codes in {listed(escaped)}, to keep one class a line."
    if card.preparation.crop:
        yield f"The file crops each photo ({card.preparation.crop}), so give it photos as they were taken."
    if bands := card.preparation.bands:
        colours = ("all three colours", "red and green, with no blue", "red, green and blue")[len(bands) - 1]
        yield f"Give it the photo's band{'s' * (len(bands) > 1)} {bands_text(bands)} as {colours}."
    if values := card.preparation.value_range:
        spans = (
            f"{low:g} to 0 and {high:g} to 255" for low, high in values.bands or [(values.low, values.high)]
        )
        yield f"It takes 8-bit photos. Map {'; '.join(spans)} first{', band by band' * bool(values.bands)}."
    if card.tile:
        yield (
            f"It answers for one tile of {card.tile} x {card.tile} pixels. "
            "Cut a larger photo into such tiles, and average their answers."
        )
    if catch := card.trust.catch:
        yield f"Read its `label` output. By the likeliest class, it misses more of {listed([catch.label])}."
    if card.composing and (scale := card.composing.scale):
        yield (
            f"It maps one window at a time. Cut a photo into square {scale}, and join their `class_map`. "
            "Its shares have no intervals."
        )
    elif card.composing:
        yield (
            "It has the class map, but not the map's measured error, so `compose` needs the original, "
            "except for a plain vote."
        )
