"""The options that several verbs share, each declared once.

A line here gives the keyword of every verb that takes the set, and the option of its command.
"""

import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import wraps
from typing import Annotated, Any, ParamSpec, TypedDict, TypeVar, cast, get_args

from tellapart.places import PathLike
from tellapart.records.preparation import Crop, Preparation, parse_bands

P = ParamSpec("P")
T = TypeVar("T")

# What `csv` must not be named: CSV under such a name would not open, or would be misread.
OTHER_FORMATS = (".xlsx", ".xlsm", ".xls", ".ods", ".numbers", ".tsv", ".json", ".jsonl", ".parquet")


@dataclass(frozen=True, slots=True)
class Option:
    """`metavar` and `help` are what `--help` shows. A switch has no metavar."""

    metavar: str
    help: str
    default: object = None


class DataOptions(TypedDict, total=False):
    """How to read labelled photos."""

    rename: Annotated[Mapping[str, str] | None, Option("OLD=NEW", "rename a class, or merge it; repeatable")]
    group: Annotated[
        str | None,
        Option("WHAT", 'what names a specimen: a column, a table, a pattern like "{group}_*", or none'),
    ]
    image_column: Annotated[str | None, Option("NAME", "the table's column of file names")]
    label_column: Annotated[
        str | None, Option("NAME", "the table's column of labels; none goes by the folders")
    ]
    encoding: Annotated[str | None, Option("NAME", "of a table or a zip's names, such as cp1252 or cp932")]
    checksum: Annotated[str | None, Option("SHA256", "what an archive given by its URL must hash to")]
    masks: Annotated[
        PathLike | None, Option("FOLDER", "pictures that give each pixel's class, named as the photos")
    ]
    legend: Annotated[PathLike | None, Option("TABLE", "the class of each value or colour in the masks")]


class CropOptions(TypedDict, total=False):
    crop_top: Annotated[str | int | None, Option("N", "remove N pixels, or N%, from the top")]
    crop_bottom: Annotated[str | int | None, Option("N", "remove N pixels, or N%, from the bottom")]
    crop_left: Annotated[str | int | None, Option("N", "remove N pixels, or N%, from the left")]
    crop_right: Annotated[str | int | None, Option("N", "remove N pixels, or N%, from the right")]


class BandOptions(TypedDict, total=False):
    bands: Annotated[
        str | int | Sequence[int] | None,
        Option("N,N,N", "the bands or channels to read as red, green and blue, from 1; or one, as grey"),
    ]


class RecipeOverrides(TypedDict, total=False):
    """What `train` can change in a recipe."""

    epochs: Annotated[int | None, Option("N", "passes through the training photos")]
    batch_size: Annotated[int | None, Option("N", "photos in each step")]
    optimizer: Annotated[str | None, Option("NAME", "adam, sgd or muon")]
    lr: Annotated[float | None, Option("RATE", "the learning rate")]
    steps_per_epoch: Annotated[int | None, Option("N", "make an epoch N steps instead of one pass")]
    validation_split: Annotated[float | None, Option("SHARE", "how much of train/ validates, without val/")]
    conv_layers: Annotated[int | None, Option("N", "blocks of convolutions; the last one is repeated")]
    dense_layers: Annotated[int | None, Option("N", "hidden dense layers; the last one is repeated")]
    width: Annotated[int | None, Option("N", "filters in the first block; other layers scale with it")]
    augment: Annotated[bool, Option("", "do not vary the training photos", default=True)]
    colour: Annotated[
        float | None, Option("SHARE", "also vary brightness, contrast and saturation, as by 0.2")
    ]
    keep: Annotated[str | None, Option("WHICH", "the epoch to keep: best, on validation photos, or last")]


class TaskOptions(TypedDict, total=False):
    """A switch for each task but the default one, under the task's name."""

    several: Annotated[bool, Option("", "each photo has any number of labels, or none", default=False)]
    number: Annotated[
        bool, Option("", "each photo has a number, such as a grade or an amount", default=False)
    ]


class CroppedDataOptions(BandOptions, CropOptions, DataOptions):
    pass


class AuditOptions(TaskOptions, CroppedDataOptions):
    pass


class TrainOptions(RecipeOverrides, AuditOptions):
    pass


def declared(kind: type) -> dict[str, tuple[Any, Option]]:
    """Each option of a set, by name, with its type."""
    return {name: get_args(hint) for name, hint in kind.__annotations__.items()}


def picked(kind: type[T], options: Mapping[str, object]) -> T:
    """Those of `options` that belong to one set."""
    return cast(T, {name: value for name, value in options.items() if name in kind.__annotations__})


def crop_of(options: CropOptions) -> Crop:
    return Crop.parse(*map(cast(Mapping[str, Any], options).get, declared(CropOptions)))


def preparation_of(options: CroppedDataOptions) -> Preparation:
    return Preparation(crop=crop_of(options), bands=parse_bands(options.get("bands")))


def spelled_out(verb: Callable[P, T]) -> Callable[P, T]:
    """Makes `**options: Unpack[...]` act as keywords: `help()` lists each, and no other is taken."""
    signature = inspect.signature(verb)
    *named, rest = signature.parameters.values()
    named += [
        inspect.Parameter(name, rest.KEYWORD_ONLY, default=option.default, annotation=kind)
        for name, (kind, option) in declared(get_args(rest.annotation)[0]).items()
    ]
    signature = signature.replace(parameters=named)

    @wraps(verb)
    def checked(*arguments: P.args, **keywords: P.kwargs) -> T:
        if unknown := [name for name in keywords if name not in signature.parameters]:
            raise TypeError(f"{verb.__name__}() got an unexpected keyword argument {unknown[0]!r}")
        return verb(*arguments, **keywords)

    vars(checked)["__signature__"] = signature
    return checked
