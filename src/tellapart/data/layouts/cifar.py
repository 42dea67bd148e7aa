"""CIFAR-10 and CIFAR-100, in their official binary and Python forms, packed or unpacked."""

import io
import pickle
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from tellapart.data.layouts.arrays import encoded
from tellapart.data.layouts.labels import Draft
from tellapart.data.layouts.listing import File, Listing
from tellapart.data.samples import Photo, SplitName
from tellapart.errors import DataError, PhotoError
from tellapart.records.skipped import Skipped

NUMPY_NAMES = ("_reconstruct", "_frombuffer", "ndarray", "dtype")


class _Recorded:
    """Keeps what the pickle would have given to NumPy."""

    def __init__(self, *arguments: Any) -> None:
        self.arguments = arguments
        self.state: Any = None

    def __setstate__(self, state: Any) -> None:
        self.state = state

    def byte_array(self) -> NDArray[np.uint8]:
        order: Literal["C", "F"]
        if self.state is None:
            content, dtype, shape, order = self.arguments
        else:
            _, shape, dtype, is_fortran, content = self.state
            order = "F" if is_fortran else "C"
        if dtype.arguments[0] not in ("u1", b"u1"):
            raise ValueError("its array is not of bytes")
        return np.frombuffer(content, np.uint8).reshape(shape, order=order)


class _PlainUnpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        if module.partition(".")[0] == "numpy" and name in NUMPY_NAMES:
            return type("Recorded", (_Recorded,), {})  # A class of its own, since a pickle can alter one.
        if (module, name) == ("_codecs", "encode"):  # How Python 3 writes bytes for Python 2.
            return lambda text, _: text.encode("latin-1")
        raise ValueError(f"it asks to run {module}.{name}, which is never done")


def unpickle_plain_data(content: bytes) -> dict[str, Any]:
    """A pickled dict of lists, numbers, text and byte arrays. Anything else is a ValueError."""
    try:
        stored = _PlainUnpickler(io.BytesIO(content), encoding="bytes").load()
        return {
            key.decode() if isinstance(key, bytes) else key: (
                value.byte_array() if isinstance(value, _Recorded) else value
            )
            for key, value in stored.items()
        }
    except Exception as error:  # pickle documents no bound on what bad input raises.
        raise ValueError(str(error)) from error


SIDE = 32
PHOTO_BYTES = 3 * SIDE * SIDE


@dataclass(frozen=True, slots=True)
class Form:
    """A binary form has `label_bytes` before each photo, the last its class. A pickled one has none."""

    title: str
    names_file: str
    batches: dict[str, SplitName]
    label_bytes: int = 0


def _ten_batches(suffix: str) -> dict[str, SplitName]:
    batches: dict[str, SplitName] = {f"data_batch_{n}{suffix}": "train" for n in range(1, 6)}
    batches[f"test_batch{suffix}"] = "test"
    return batches


FORMS = (
    Form("CIFAR-10", "batches.meta.txt", _ten_batches(".bin"), label_bytes=1),
    Form("CIFAR-10", "batches.meta", _ten_batches("")),
    Form("CIFAR-100", "fine_label_names.txt", {"train.bin": "train", "test.bin": "test"}, label_bytes=2),
    Form("CIFAR-100", "meta", {"train": "train", "test": "test"}),
)


def read_cifar(listing: Listing) -> Draft | None:
    """None if the files are not CIFAR's."""
    by_parts = {file.parts: file for file in listing.files}
    found = [
        (form, names, batches)
        for form in FORMS
        for names in listing.files
        if names.parts[-1] == form.names_file
        and (
            batches := {
                name: file for name in form.batches if (file := by_parts.get((*names.parts[:-1], name)))
            }
        )
    ]
    if len(found) > 1:
        raise DataError(f"{listing.top} holds {len(found)} CIFAR sets. Give the folder of one of them.")
    if not found:
        return None
    form, names, batches = found[0]
    draft = Draft(skipped=list(listing.skipped), notes=[f"Read as {form.title}."])
    if missing := [name for name in form.batches if name not in batches]:
        draft.notes.append(f"Missing from it: {', '.join(missing)}.")
    file = names
    try:
        classes = _class_names(form, names.read())
        for name, file in batches.items():
            draft.photos += _photos(form, file, form.batches[name], classes)
    except (PhotoError, ValueError, LookupError, TypeError) as error:
        raise DataError(
            f"{file.path} is not a sound {form.title} file ({error}). Download it again."
        ) from error
    used = {names, *batches.values()}
    draft.skipped += [Skipped(f.path, "not a batch of photos") for f in listing.files if f not in used]
    return draft


def _class_names(form: Form, content: bytes) -> list[str]:
    if form.label_bytes:
        return content.decode().split()
    meta = unpickle_plain_data(content)
    names = meta.get("fine_label_names") or meta["label_names"]
    return [name.decode() if isinstance(name, bytes) else str(name) for name in names]


def _photos(form: Form, file: File, split: SplitName, classes: list[str]) -> list[Photo]:
    labels, pixels = _batch(form, file.read())
    if not labels or len(labels) != len(pixels) or not set(labels) <= set(range(len(classes))):
        raise ValueError("its labels do not fit its photos and classes")
    photos = pixels.reshape(-1, 3, SIDE, SIDE).transpose(0, 2, 3, 1)
    return [
        Photo(f"{file.path}/{index}", classes[label], split, None, partial(encoded, photos[index]))
        for index, label in enumerate(labels)
    ]


def _batch(form: Form, content: bytes) -> tuple[list[int], NDArray[np.uint8]]:
    if not form.label_bytes:
        batch = unpickle_plain_data(content)
        labels = batch["fine_labels" if "fine_labels" in batch else "labels"]
        return list(labels), np.asarray(batch["data"], np.uint8).reshape(-1, PHOTO_BYTES)
    if len(content) % (form.label_bytes + PHOTO_BYTES):
        raise ValueError("it ends in the middle of a photo")
    records = np.frombuffer(content, np.uint8).reshape(-1, form.label_bytes + PHOTO_BYTES)
    return records[:, form.label_bytes - 1].tolist(), records[:, form.label_bytes :]
