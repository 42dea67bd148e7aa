"""A loaded model file."""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, TypeAlias, cast

import numpy as np
from numpy.typing import NDArray

from tellapart.datasets.walking import find_photos
from tellapart.errors import ModelError, OptionError, PhotoError
from tellapart.model.answers import Answers
from tellapart.model.metadata import read_card, unloadable
from tellapart.model.runtime import Runtime
from tellapart.model.tensors import EVIDENCE, FEATURES, PROBABILITIES, STRANGENESS
from tellapart.parallel import in_parallel
from tellapart.photos.decoding import PhotoInput, decode
from tellapart.places import PathLike
from tellapart.records.prediction import Failure, Prediction
from tellapart.wording import listed

Photos: TypeAlias = "PhotoInput | Iterable[Photos]"
"""A photo, a folder, or any collection of those."""


class Model:
    """Safe to use from several threads. `name` is what errors call it."""

    def __init__(self, contents: bytes, name: str) -> None:
        self._contents = contents
        try:
            self.runtime = Runtime(contents)
        except Exception as error:  # ONNX Runtime's errors share no base class
            raise unloadable(contents, name) from error
        self.card = read_card(self.runtime.metadata, name)

    @property
    def classes(self) -> tuple[str, ...]:
        return self.card.classes

    def __repr__(self) -> str:
        return f"<tellapart.Model of {len(self.classes)} classes>"

    def predict(self, photo: PhotoInput) -> Prediction:
        """The answer for one photo. Raises PhotoError if it cannot be read."""
        path = path_of(photo)
        if isinstance(photo, list | tuple) or (path and os.path.isdir(path)):
            raise PhotoError("predict() takes one photo. Use predict_all() for several, or for a folder.")
        return self._predict(photo)

    def predict_all(self, photos: Photos) -> Iterator[Prediction | Failure]:
        """Answers for photos and folders of photos, in order, on all cores, in constant memory."""

        def attempt(photo: PhotoInput) -> Prediction | Failure:
            try:
                return self._predict(photo)
            except PhotoError as error:
                return Failure(path_of(photo), str(error))

        return in_parallel(attempt, each_photo(photos))

    def prepare(self, photo: PhotoInput) -> NDArray[np.uint8]:
        """The upright, cropped RGB pixels that the graph is given."""
        return decode(photo, self.card.preparation)

    def explain(self, photo: PhotoInput, label: str | None = None) -> tuple[Prediction, NDArray[np.float32]]:
        """The answer, and a grid over the photo of the evidence for `label` or the best class, 0 to 1."""
        return self.explain_prepared(self.prepare(photo), path_of(photo), label)

    def explain_prepared(
        self, pixels: NDArray[np.uint8], path: str | None, label: str | None = None
    ) -> tuple[Prediction, NDArray[np.float32]]:
        if label is not None and label not in self.classes:
            raise OptionError(f'The model has no class "{label}". It knows {listed(self.classes)}.')
        *outputs, evidence = self.runtime.look_at(pixels, PROBABILITIES, STRANGENESS, EVIDENCE)
        prediction = self._answers([outputs]).prediction(0, path)
        grid = evidence[self.classes.index(prediction.label if label is None else label)]
        # Half of any photo is below the median, so that half stays clear.
        above = np.maximum(grid - np.median(grid), 0)
        return prediction, np.minimum(above / max(np.quantile(above, 0.98), 1e-12), 1).astype(np.float32)

    def answer_features(self, features: NDArray[np.float16]) -> Answers:
        """Run the rest of this file's graph on features that its runtime gave earlier."""
        import onnx
        from onnx.utils import Extractor

        rest = Extractor(onnx.load_from_string(self._contents)).extract_model(
            [FEATURES], [PROBABILITIES, STRANGENESS]
        )
        runtime = Runtime(rest.SerializeToString())
        return self._answers([runtime.run({FEATURES: row}, PROBABILITIES, STRANGENESS) for row in features])

    def _predict(self, photo: PhotoInput) -> Prediction:
        outputs = self.runtime.look_at(self.prepare(photo), PROBABILITIES, STRANGENESS)
        return self._answers([outputs]).prediction(0, path_of(photo))

    def _answers(self, outputs: list[list[NDArray[Any]]]) -> Answers:
        probabilities, strangeness = map(np.array, zip(*outputs, strict=True))
        return Answers(self.classes, probabilities, strangeness, self.card.trust)


def load(path: PathLike) -> Model:
    """Open a model file."""
    try:
        contents = Path(os.path.expanduser(path)).read_bytes()
    except OSError as error:
        raise ModelError(f"Cannot open the model {path}: {error.strerror}. Check the path.") from error
    return Model(contents, os.fspath(path))


def path_of(photo: PhotoInput) -> str | None:
    return os.fspath(photo) if isinstance(photo, str | os.PathLike) else None


def each_photo(photos: Photos) -> Iterator[PhotoInput]:
    """One photo or many, with folders opened."""
    if isinstance(photos, str | os.PathLike):
        yield from find_photos([photos])
    elif isinstance(photos, Iterable) and not _is_one_photo(photos):
        for photo in photos:
            yield from each_photo(cast(Photos, photo))
    else:
        yield cast(PhotoInput, photos)


def _is_one_photo(photos: object) -> bool:
    """An array of four axes is a stack of photos, and one of text is a list of paths."""
    if isinstance(photos, np.ndarray):
        return photos.dtype.kind in "biuf" and photos.ndim < 4
    return isinstance(photos, bytes | bytearray | memoryview) or hasattr(photos, "read")
