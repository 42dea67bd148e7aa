"""Finds how photos were prepared for a Keras model: from the options, the file's clues, and labelled photos.

Most files do not record it, and a wrong guess gives wrong answers with no error.
"""

import math
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, get_args

import numpy as np
from numpy.typing import NDArray
from scipy.special import logsumexp

from tellapart.data.samples import Photo, Samples
from tellapart.encoders.executors.executor import THREADS
from tellapart.encoders.extraction import extract, unchanged
from tellapart.encoders.runtime import LOGITS, Runtime
from tellapart.errors import OptionError
from tellapart.model.keras.converter import COLOUR_ONLY, UNREDUCED, Trace, convert, traced, tried
from tellapart.model.keras.files import KerasModel
from tellapart.model.keras.layers import BatchNormalization, Conv2D, Product
from tellapart.model.keras.operations import Resizing, Sizing
from tellapart.model.keras.refusals import RefusedError
from tellapart.model.keras.tensors import Tensor
from tellapart.progress import OnProgress, Progress, quiet
from tellapart.records.card import Channels, Feeding, Framing, Resize, Scaling, Source
from tellapart.wording import amount, percent, quoted, series, shortened

# A layer's name by which each of keras.applications shows, and what its `preprocess_input` does.
APPLICATIONS: dict[str, tuple[str, Scaling]] = {
    "block5_conv3": ("VGG", "caffe"),
    "conv2_block1_0_bn": ("ResNet", "caffe"),
    "conv2_block1_preact_bn": ("ResNetV2", "-1..1"),
    "conv2_block1_concat": ("DenseNet", "torch"),
    "conv_pw_1": ("MobileNet", "-1..1"),
    "block_1_expand": ("MobileNetV2", "-1..1"),
    "block2_sepconv1": ("Xception", "-1..1"),
    "mixed0": ("InceptionV3", "-1..1"),
    "mixed_5b": ("InceptionResNetV2", "-1..1"),
    "stem_bn1": ("NASNet", "-1..1"),
}
# The share of the stored means that one mean brightness must explain.
GOOD_FIT = 0.9


@dataclass(frozen=True)
class Clue:
    """Only scaling inside the model is certain."""

    scaling: Scaling
    reason: str
    is_certain: bool = False


NO_CLUE = Clue("0-1", "that is the commonest")


def is_teachable_machine(model: KerasModel) -> bool:
    """Its classifier's layers keep the names that TensorFlow.js gave them."""
    names = [layer.name for layer, _ in model.whole.leaves()]
    is_nested = all(layer.kind in ("InputLayer", "Sequential") for layer in model.layers)
    return is_nested and all(re.fullmatch(r"dense_Dense\d+", name) for name in names[-2:])


def scaling_clue(model: KerasModel, framing: Framing) -> Clue:
    trace = traced(model, framing, Feeding("0-255", "grey" if model.is_grey else "rgb", "nearest"))
    black, gain = _own_scaling(trace)
    if abs(gain) < 0.1 or abs(black) > 10:
        return Clue("0-255", "the model scales the values itself", is_certain=True)
    if gain > 1.5 and black < 0:
        return Clue("0-1", "the model centres values of 0 to 1 itself", is_certain=True)
    if is_teachable_machine(model):
        return Clue("-1..1", "it is from Teachable Machine", is_certain=True)

    brightness, by_statistics = (_mean_input(trace) - black) / gain, "its batch normalisation suggests so"
    if 20 < brightness < 255:
        return Clue("0-255", by_statistics)
    if 0.2 < brightness < 1:
        return Clue("0-1", by_statistics)
    for layer, _ in model.whole.leaves():
        name, scaling = APPLICATIONS.get(layer.name, ("", "0-1"))
        if name and not model.is_grey:
            return Clue(scaling, f"{name}'s preprocess_input does so")
    if -1 < brightness < -0.02:
        return Clue("-1..1", by_statistics)
    return NO_CLUE


def _own_scaling(trace: Trace) -> tuple[float, float]:
    """What black has become when it reaches the first layer that learned, and what each level adds to it."""
    learned = (
        applied.given for applied in trace.applied if isinstance(applied.step, Product | BatchNormalization)
    )
    reached: Tensor = next(learned, trace.output)
    graph = reached.graph.branch()
    mean = graph.output("mean", graph.op("ReduceMean", reached.name, keepdims=0), np.float32, [])
    runtime = tried(graph, mean)
    black, white = (runtime.run_photo(np.full((1, 1, 3), level, np.uint8), mean)[0] for level in (0, 255))
    return float(black), float(white - black) / 255


def _mean_input(trace: Trace) -> float:
    """The mean value in training, which a batch normalisation right after the first convolution recorded.

    NaN if there is no such pair, or if its statistics do not fit the kernel.
    """
    learned = [applied for applied in trace.applied if isinstance(applied.step, Product | BatchNormalization)]
    if len(learned) < 2:
        return np.nan
    first, second = learned[:2]
    if not (isinstance(first.step, Conv2D) and isinstance(second.step, BatchNormalization)):
        return np.nan
    is_direct = first.step.activation == "linear" and second.given.name == first.result.name
    if not is_direct or second.weights[-2].shape != (first.step.filters,):
        return np.nan
    means = second.weights[-2] - first.step.bias(first.weights, first.step.filters)
    colours, residual, *_ = np.linalg.lstsq(first.weights[0].sum(axis=(0, 1)).T, means)
    fits = len(means) >= 8 and residual.size and residual[0] < (1 - GOOD_FIT) * (means @ means)
    return float(colours.mean()) if fits else np.nan


LARGEST_SIDE = 4096
CHOICES = {"scaling": get_args(Scaling), "channels": get_args(Channels), "resize": get_args(Resize)}
# A range however it is punctuated, and the words of Keras's own options.
SPELLINGS = {
    "0-255": r"[\[(]?0(\.\.|-|,|to)255[\])]?|none",
    "0-1": r"[\[(]?0(\.\.|-|,|to)1[\])]?|(1\.?0?)?/255\.?0?",
    "-1..1": r"[\[(]?-1(\.\.|-|,|to)\+?1[\])]?|tf",
    "grey": "gr[ae]y(scale)?",
}
UNKNOWN_SCALING = "The file does not show how pixel values were scaled in training, and a guess may be wrong."
ASK_FOR_SCALING = (
    "Give --scaling 0-1 if they were divided by 255, 0-255 if they were left as they are, or -1..1, torch or "
    "caffe for a preprocess_input."
)


@dataclass(frozen=True)
class Preprocessing:
    framing: Framing
    feeding: Feeding
    sources: dict[str, Source]
    clue: str
    warnings: tuple[str, ...] = ()
    is_guess: bool = False  # Nothing shows the scaling, so that of `feeding` is only one to try first.

    def require_scaling(self) -> None:
        if self.is_guess:
            raise OptionError(
                f"{UNKNOWN_SCALING} {ASK_FOR_SCALING} Or let --data find it from labelled photos."
            )

    def corrected(self, name: str, feeding: Feeding) -> "Preprocessing":
        """With the value of `name` that photos showed to be right."""
        return replace(self, feeding=feeding, sources=self.sources | {name: "data"})


def checked_options(**given: Any) -> dict[str, Any]:
    """Those that were given, as a Feeding spells them."""
    options = {name: value for name, value in given.items() if value is not None}
    for name in options.keys() & CHOICES:
        typed = "".join(str(given[name]).lower().split())
        options[name] = next((value for value, ways in SPELLINGS.items() if re.fullmatch(ways, typed)), typed)
        if options[name] not in CHOICES[name]:
            raise OptionError(
                f"--{name} must be {series(CHOICES[name], 'or')}, not {quoted(str(given[name]))}."
            )
    return options


def infer_preprocessing(model: KerasModel, size: int | str | None, options: dict[str, Any]) -> Preprocessing:
    resizing = None if all(model.shape[:2]) or size is not None else _own_resizing(model)
    framing = Framing(resizing.height, resizing.width) if resizing else _framing(model, size)
    if not 1 <= min(framing.height, framing.width) <= framing.side <= LARGEST_SIDE:
        raise RefusedError(
            f"It would take photos of {framing}. Each side must be from 1 to {LARGEST_SIDE:,}."
        )
    clue = scaling_clue(model, framing)

    shown: dict[str, Any] = {"scaling": clue.scaling} if clue.is_certain else {}
    if resizing:
        shown |= {"resize": resizing.interpolation, "centre_crop": resizing.crop_to_aspect_ratio}
    if is_teachable_machine(model):
        shown |= {"channels": "rgb", "centre_crop": True}
    if model.is_grey:
        shown |= {"channels": "grey"}
    scaling = options.get("scaling", clue.scaling)
    assumed = {
        "scaling": scaling,
        "channels": usual_channels(scaling),
        "resize": "bilinear",
        "centre_crop": False,
    }
    feeding = Feeding(**assumed | shown | options)
    _require_fit(model, feeding)

    sources: dict[str, Source] = {
        name: "option" if name in options else "file" if name in shown else "assumed" for name in assumed
    }
    clash = (
        f"--scaling is {scaling}, but the file asks for {clue.scaling}: {clue.reason}. The answers will be "
        "wrong unless training also did this before the model's first layer. If not, leave --scaling out."
    )
    warnings = (clash,) if clue.is_certain and scaling != clue.scaling else ()
    return Preprocessing(
        framing, feeding, sources, clue.reason, warnings, clue is NO_CLUE and "scaling" not in options
    )


def usual_channels(scaling: Scaling) -> Channels:
    return "bgr" if scaling == "caffe" else "rgb"


def _require_fit(model: KerasModel, feeding: Feeding) -> None:
    if model.is_grey != (feeding.channels == "grey"):
        takes = "grey" if model.is_grey else "colour"
        raise OptionError(f"The model takes {takes} photos, so --channels cannot be {feeding.channels}.")
    if model.is_grey and feeding.scaling in COLOUR_ONLY:
        raise OptionError(f"The model takes grey photos, and --scaling {feeding.scaling} is for colour.")


def _own_resizing(model: KerasModel) -> Resizing | None:
    """The layer by which a model that takes any size begins, if the graph can resize as it does."""
    first = next((step for _, step in model.whole.leaves() if isinstance(step, Sizing | Product)), None)
    return first if isinstance(first, Resizing) and not first.antialias else None


def _framing(model: KerasModel, size: int | str | None) -> Framing:
    height, width = model.shape[:2]
    if size is None:
        if height is None or width is None:
            raise RefusedError(
                "It takes photos of any size. Give the one it was trained at, such as --size 224."
            )
        return Framing(height, width)
    if not (match := re.fullmatch(r"(\d{1,9})(?: *x *(\d{1,9}))?", str(size).strip().lower())):
        raise OptionError(f"--size must be a side such as 224, or WIDTHxHEIGHT, not {quoted(str(size))}.")
    framing = Framing(int(match[2] or match[1]), int(match[1]))
    if height not in (None, framing.height) or width not in (None, framing.width):
        raise OptionError(
            f"The model takes photos of {width or 'any'} x {height or 'any'}, not --size {size}."
        )
    return framing


MOST_PHOTOS = 120
LEAST_GAIN = 0.05
# With so many photos, scalings that do equally well are equally good.
ENOUGH_TO_CONFIRM = 30
STANDARD_ERRORS = 2.6  # The best of five scalings passes by luck about once in forty times.


class FeedingSearch:
    def __init__(
        self, model: KerasModel, classes: tuple[str, ...], photos: Sequence[Photo], on_progress: OnProgress
    ) -> None:
        self._model, self._classes, self._on_progress = model, classes, on_progress
        self._photos = photos[:: math.ceil(len(photos) / MOST_PHOTOS)]
        self._truth = np.array([photo.label for photo in self._photos])
        self._logits: dict[Feeding, NDArray[np.float32]] = {}

    def improved(self, preprocessing: Preprocessing) -> Preprocessing:
        """What was only assumed gives way to what does far better. What was known is kept, with a warning."""
        if preprocessing.is_guess:
            scalings = [preprocessing.feeding, *self._others(preprocessing, "scaling")]
            best = max(scalings, key=lambda feeding: self._right(preprocessing, feeding).sum())
            preprocessing = preprocessing.corrected("scaling", best)
        for name in CHOICES:
            right = self._right(preprocessing, preprocessing.feeding)
            others = list(self._others(preprocessing, name))
            if not others or not _far_better(np.ones_like(right), right):
                continue
            best = max(others, key=lambda feeding: self._merit(preprocessing, feeding))
            if not _far_better(better := self._right(preprocessing, best), right):
                continue
            if preprocessing.sources[name] == "assumed":
                preprocessing = preprocessing.corrected(name, best)
            else:
                warning = (
                    f"With --{name}={getattr(best, name)} it is right on {self._compared(better, right)} "
                    f"with {getattr(preprocessing.feeding, name)}. Check how it was trained."
                )
                preprocessing = replace(preprocessing, warnings=(*preprocessing.warnings, warning))
        self._require_order(preprocessing)
        if preprocessing.is_guess and not self._shows_scaling(preprocessing):
            raise OptionError(
                f"{UNKNOWN_SCALING} The {amount(len(self._truth), 'photo')} that could be tried did not "
                f"settle it. {ASK_FOR_SCALING} Or give more photos, of the kind that it was trained on."
            )
        return replace(preprocessing, is_guess=False)

    def _shows_scaling(self, preprocessing: Preprocessing) -> bool:
        """It must beat chance with all classes weighted alike and, on few photos, every other scaling."""
        right, count = self._right(preprocessing, preprocessing.feeding), len(self._classes)
        members = [self._truth == label for label in np.unique(self._truth)]
        recall = np.mean([right[each].mean() for each in members])
        error = math.sqrt((count - 1) * sum(1 / each.sum() for each in members)) / (count * len(members))
        rivals = (self._right(preprocessing, other) for other in self._others(preprocessing, "scaling"))
        is_clear = len(right) >= ENOUGH_TO_CONFIRM or all(_far_better(right, rival) for rival in rivals)
        return bool(is_clear and recall > 1 / count + STANDARD_ERRORS * error)

    def _others(self, preprocessing: Preprocessing, name: str) -> Iterator[Feeding]:
        feeding, is_grey = preprocessing.feeding, self._model.is_grey
        for value in CHOICES[name]:
            other = replace(feeding, **{name: value})
            if name == "scaling" and preprocessing.sources["channels"] == "assumed":
                other = replace(other, channels=usual_channels(value))
            fits = is_grey == (other.channels == "grey") and not (is_grey and other.scaling in COLOUR_ONLY)
            if fits and value != getattr(feeding, name):
                yield other

    def _require_order(self, preprocessing: Preprocessing) -> None:
        """Only the likely mistakes are tried: some order or other would fit a few photos by chance."""
        order = sorted(self._classes)
        order = order[::-1] if len(order) == 2 and tuple(order) == self._classes else order
        right = max((self._right(preprocessing, each) for each in self._logits), key=np.sum)
        better = max((self._right(preprocessing, each, order) for each in self._logits), key=np.sum)
        if _far_better(better, right):
            raise OptionError(
                f"The classes seem to be in the wrong order. As {shortened(','.join(order), 200)} "
                f"the model is right on {self._compared(better, right)} as given. "
                "Use that order, or check the photos' labels."
            )

    def _right(
        self, preprocessing: Preprocessing, feeding: Feeding, order: Sequence[str] = ()
    ) -> NDArray[np.bool_]:
        said = np.array(order or self._classes)[self._logits_with(preprocessing, feeding).argmax(axis=1)]
        right: NDArray[np.bool_] = said == self._truth
        return right

    def _merit(self, preprocessing: Preprocessing, feeding: Feeding) -> tuple[int, float]:
        """Among feedings that are as often right, the one with the mildest mistakes."""
        logits = self._logits_with(preprocessing, feeding)
        of_truth = logits[np.arange(len(logits)), [self._classes.index(label) for label in self._truth]]
        return int(self._right(preprocessing, feeding).sum()), float(
            np.mean(of_truth - logsumexp(logits, axis=1))
        )

    def _logits_with(self, preprocessing: Preprocessing, feeding: Feeding) -> NDArray[np.float32]:
        if feeding not in self._logits:
            self._on_progress(Progress(f"Trying {feeding.scaling}, {feeding.channels}, {feeding.resize}"))
            converted = convert(self._model, preprocessing.framing, feeding)
            self._logits[feeding] = encoded_again(self._photos, tried(converted.graph), quiet)[LOGITS]
        return self._logits[feeding]

    def _compared(self, better: NDArray[np.bool_], right: NDArray[np.bool_]) -> str:
        return f"{percent(better.mean())} of {amount(len(right), 'photo')}, and on {percent(right.mean())}"


def encoded_again(
    photos: Sequence[Photo], runtime: Runtime, on_progress: OnProgress
) -> Mapping[str, NDArray[Any]]:
    """For photos that could be read before."""
    return unchanged(
        extract(Samples("", (), tuple(photos)), runtime, UNREDUCED, THREADS, on_progress)
    ).outputs


def _far_better(one: NDArray[np.bool_], other: NDArray[np.bool_]) -> bool:
    """By more than luck, in a sign test on the photos where they differ, and by enough to matter."""
    lead, differences = int(one.sum()) - int(other.sum()), int((one != other).sum())
    return lead > 2 * math.sqrt(differences) and lead >= LEAST_GAIN * len(one)
