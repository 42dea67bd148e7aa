"""What a run was given: how the data's layout was understood, and the command that repeats it."""

import inspect
import os
import shlex
import subprocess
from collections import Counter
from collections.abc import Callable, Mapping
from typing import Any

from tellapart.data.samples import Samples
from tellapart.data.transfer.urls import without_secrets
from tellapart.model.model import Model
from tellapart.records.results import ClassCount
from tellapart.wording import amount, flag

MOST_CLASSES = 20


def class_counts(samples: Samples) -> tuple[ClassCount, ...]:
    counts = Counter((name, photo.split) for photo in samples.photos for name in samples.names_of(photo))
    return tuple(
        ClassCount(name, counts[name, "train"], counts[name, "val"], counts[name, "test"])
        for name in samples.names
    )


def layout_sentences(dataset: Samples) -> list[str]:
    in_split: Counter[str] = Counter(photo.split for photo in dataset.photos)
    splits = [split for split in ("train", "val", "test") if in_split[split]]
    parts = (
        ", ".join(f"{split} {in_split[split]:,}" for split in splits) if splits != ["train"] else "no splits"
    )
    classes = [
        f"{count.name} ({' / '.join(f'{getattr(count, split):,}' for split in splits)})"
        for count in class_counts(dataset)
    ]
    if len(classes) > MOST_CLASSES:
        classes[MOST_CLASSES:] = [f"and {len(classes) - MOST_CLASSES:,} more"]
    noun = "label" if dataset.labels and not dataset.legend else "class"
    return [
        f"{dataset.name}: {amount(len(dataset.photos), 'photo')} ({parts}).",
        *([f"{amount(len(dataset.names), noun)}: {', '.join(classes)}."] if classes else []),
        *dataset.notes,
    ]


def command_line(verb: Callable[..., object], given: Mapping[str, Any]) -> str:
    """`given` is the verb's `locals()`. Its parameters have the options' names. Defaults are left out."""
    given = {**given, **given["options"]}
    if not isinstance(given.get("data", ""), str | os.PathLike):
        return _python_call(verb, given)
    words = ["tellapart", verb.__name__]
    for name, parameter in inspect.signature(verb).parameters.items():
        value = given.get(name, parameter.default)
        if parameter.default is parameter.empty:
            place = without_secrets(value.name if isinstance(value, Model) else os.fspath(value))
            words.append(f".{os.sep}{place}" if place.startswith("-") else place)
        elif value is None and parameter.default is True:
            words += _option(name, False)
        elif value != parameter.default and value is not None and not callable(value):
            words += _option(name, value)
    return subprocess.list2cmdline(words) if os.name == "nt" else shlex.join(words)


def _python_call(verb: Callable[..., object], given: Mapping[str, Any]) -> str:
    """For data that no command could be given. What is not a plain value goes by its parameter's name."""
    arguments = []
    for name, parameter in inspect.signature(verb).parameters.items():
        value = given.get(name, parameter.default)
        value = os.fspath(value) if isinstance(value, os.PathLike) else value
        is_plain = name != "data" and isinstance(value, str | int | float | dict | None)
        if not callable(value) and not (is_plain and value == parameter.default):
            keyword = "" if parameter.default is parameter.empty else f"{name}="
            arguments.append(keyword + (repr(value) if is_plain else name))
    return f"tellapart.{verb.__name__}({', '.join(arguments)})"


def _option(name: str, value: object) -> list[str]:
    if isinstance(value, bool):
        return [flag(name if value else f"no_{name}")]
    if isinstance(value, Mapping):
        return [word for old, new in value.items() for word in _option(name, f"{old}={new}")]
    text = f"{value:g}s" if name == "time" and not isinstance(value, str) else str(value)
    # As a word of its own, it would pass for another option, or for the data after a bare --csv.
    is_ambiguous = text.startswith("-") or (name == "csv" and not text.endswith(".csv"))
    return [f"{flag(name)}={text}"] if is_ambiguous else [flag(name), text]
