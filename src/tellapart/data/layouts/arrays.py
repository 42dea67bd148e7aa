"""Photos and labels as NumPy arrays in an .npz file."""

import io
import re
import zipfile
from collections.abc import Sequence
from functools import partial
from itertools import compress
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from tellapart.data.layouts.label_sets import joined_cell
from tellapart.data.layouts.labels import Draft
from tellapart.data.layouts.names import split_named
from tellapart.data.layouts.tables import TableOptions
from tellapart.data.samples import Photo, SplitName
from tellapart.data.transfer.archives import DAMAGE, GB
from tellapart.errors import DataError
from tellapart.records.skipped import Skipped
from tellapart.wording import listed

Array = NDArray[Any]

MAX_ARRAY_BYTES = 4 * GB
PHOTO_WORDS = ("x", "images", "image", "imgs", "data", "photos", "arr_0")
LABEL_WORDS = ("y", "labels", "label", "targets", "target", "arr_1")
CLASS_WORDS = ("classes", "class_names", "label_names")
CHANNELS = (1, 3, 4)


def encoded(pixels: NDArray[Any]) -> bytes:
    """Lossless: PNG for bytes, TIFF for deeper values. `pixels` is height x width (x 3 or 4 channels)."""
    file = io.BytesIO()
    if pixels.dtype == np.uint8:
        Image.fromarray(pixels).save(file, "PNG", compress_level=0)
    else:
        import tifffile

        tifffile.imwrite(file, pixels, photometric="rgb" if pixels.ndim == 3 else "minisblack")
    return file.getvalue()


def read_arrays(path: Path, options: TableOptions) -> Draft:
    arrays = _load(path)
    photo_keys, label_keys = _keys(path, arrays, PHOTO_WORDS), _keys(path, arrays, LABEL_WORDS)
    if not photo_keys or not label_keys.keys() & photo_keys.keys():
        raise DataError(
            f"{path} holds {listed(arrays) or 'no arrays'}. "
            'Save the photos and labels as "x" and "y", or as "x_train", "y_train", "x_test" and "y_test".'
        )
    class_key = next((key for key in arrays if key.lower() in CLASS_WORDS), None)
    classes = _texts(arrays[class_key].ravel()) if class_key else None
    splits = [split for split in photo_keys if split in label_keys]
    stacks = _as_bytes_if_exact([_stack(f"{path}/{photo_keys[s]}", arrays[photo_keys[s]]) for s in splits])

    draft, used = Draft(has_decimal_point=True), {class_key}
    for split, stack in zip(splits, stacks, strict=True):
        photo_key, label_key = photo_keys[split], label_keys[split]
        labels = _labels(f"{path}/{label_key}", arrays[label_key], classes, options)
        if len(labels) != len(stack) or not labels:
            raise DataError(
                f'{path} has {len(stack):,} photos in "{photo_key}" and {len(labels):,} labels in '
                f'"{label_key}". Save one label for each photo.'
            )
        for index, (label, pixels) in enumerate(zip(labels, stack, strict=True)):
            shown = f"{path}/{photo_key}/{index}"
            if label is None:
                draft.skipped.append(Skipped(shown, "no label: its number is NaN or infinite"))
            else:
                draft.photos.append(Photo(shown, label, split, None, partial(encoded, pixels)))
        draft.notes.append(f'Arrays for {split}: "{photo_key}" for photos, "{label_key}" for labels.')
        used |= {photo_key, label_key}
    draft.skipped += [
        Skipped(f"{path}/{key}", "not an array of labelled photos") for key in arrays if key not in used
    ]
    return draft


def _load(path: Path) -> dict[str, Array]:
    try:
        with zipfile.ZipFile(path) as package:
            if (size := sum(entry.file_size for entry in package.infolist())) > MAX_ARRAY_BYTES:
                raise DataError(
                    f"{path} unpacks to {size / GB:.1f} GB; the limit is {MAX_ARRAY_BYTES / GB:g} GB. "
                    "Save the photos as files in class folders."
                )
        with np.load(path, allow_pickle=False) as arrays:
            return {key: np.asarray(arrays[key]) for key in arrays}
    except (zipfile.BadZipFile, ValueError, MemoryError, RuntimeError, *DAMAGE) as error:
        raise DataError(
            f"{path} is damaged or holds pickled objects, which are never loaded ({error}). "
            "Save plain arrays of numbers or text with numpy.savez."
        ) from error


def _keys(path: Path, arrays: dict[str, Array], words: tuple[str, ...]) -> dict[SplitName, str]:
    """Each split's array, named like `x`, `x_train`, `trainX` or `train_images`."""
    keys: dict[SplitName, str] = {}
    for key in arrays:
        for word in words:
            rest = re.sub(f"^{word}[_-]?|[_-]?{word}$", "", key.lower(), count=1)
            split = split_named(rest or "train") if rest != key.lower() else None
            if split and keys.setdefault(split, key) != key:
                raise DataError(f'{path} has both "{keys[split]}" and "{key}" for one purpose. Keep one.')
    return keys


def _stack(shown: str, photos: Array) -> Array:
    """As count x height x width, with any colour channels last."""
    if photos.ndim == 4 and photos.shape[3] not in CHANNELS and photos.shape[1] in CHANNELS:
        photos = photos.transpose(0, 2, 3, 1)
    is_shaped = photos.ndim == 3 or (photos.ndim == 4 and photos.shape[3] in CHANNELS)
    if not is_shaped or photos.dtype.kind not in "buif" or not photos.size:
        raise DataError(
            f"{shown} has the shape {photos.shape} and the type {photos.dtype}. Photos are numbers shaped "
            "(count, height, width), or (count, height, width, channels) with 1, 3 or 4 channels."
        )
    return photos[..., 0] if photos.ndim == 4 and photos.shape[3] == 1 else photos


def _as_bytes_if_exact(stacks: list[Array]) -> list[Array]:
    """8-bit photos are often saved as floats or divided by 255. Restored, they train a model for JPEGs."""
    if all(stack.dtype in (np.uint8, np.uint16) for stack in stacks):
        return stacks
    if all(stack.min() >= 0 and stack.max() <= 255 for stack in stacks):
        scale = 255.0 if all(stack.max() <= 1 for stack in stacks) else 1.0
        if all(np.abs(p * scale - np.rint(p * scale)).max() < 1e-3 for stack in stacks for p in stack):
            return [np.stack([np.rint(p * scale).astype(np.uint8) for p in stack]) for stack in stacks]
    return [stack.astype(np.float32, copy=False) for stack in stacks]


def _labels(
    shown: str, labels: Array, classes: list[str] | None, options: TableOptions
) -> Sequence[str | None]:
    are_flags = labels.ndim == 2 and np.isin(labels, (0, 1)).all()
    if options.several and are_flags:
        names = classes or list(map(str, range(labels.shape[1])))
        if len(names) != labels.shape[1]:
            raise DataError(
                f"{shown} has {labels.shape[1]} columns for {len(names)} class names. Save one for each."
            )
        return [joined_cell(compress(names, row)) for row in labels]
    if labels.ndim == 2 and labels.shape[1] == 1:
        labels = labels[:, 0]
    elif are_flags and ((labels == 1).sum(axis=1) == 1).all():
        labels = labels.argmax(axis=1)
    if labels.ndim != 1:
        raise DataError(
            f"{shown} has the shape {labels.shape} and is not one-hot. Without --several, a photo can have "
            "only one label."
        )
    if labels.dtype.kind in "SU":
        return _texts(labels)
    if options.numbers and labels.dtype.kind in "uif":
        return [str(number) if np.isfinite(number) else None for number in labels]
    if labels.dtype.kind not in "buif" or not np.isfinite(labels).all() or (labels % 1).any():
        raise DataError(
            f"{shown} holds values that are neither whole numbers nor text. Save either, or add --number."
        )
    numbers = [int(label) for label in labels]
    if classes and (stray := next((n for n in numbers if not -1 <= n < len(classes)), None)) is not None:
        raise DataError(f"{shown} has the label {stray}, but the class names cover 0 to {len(classes) - 1}.")
    return [[*classes, "_unlabelled"][number] if classes else str(number) for number in numbers]


def _texts(values: Array) -> list[str]:
    return [v.decode(errors="backslashreplace") if isinstance(v, bytes) else str(v) for v in values.tolist()]
