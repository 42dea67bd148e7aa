"""How a result shows itself: briefly at a prompt, and as HTML in a notebook."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import fields, is_dataclass
from functools import cache
from itertools import islice
from typing import (
    Annotated,
    Any,
    ClassVar,
    NoReturn,
    Self,
    SupportsIndex,
    TypeVar,
    get_origin,
    get_type_hints,
    overload,
)

from tellapart.wording import amount, measured, shortened

MOST_ITEMS, LONGEST_TEXT = 3, 120


class Shown:
    """Declare the dataclass with `repr=False`. `_gist` names the fields for its repr; the default is all."""

    __slots__ = ()
    _gist: ClassVar[str] = ""
    # Set by the package's __init__, since records know nothing of reports.
    _render: ClassVar[Callable[[Any], str]]

    def __repr__(self: Any) -> str:
        names = [field.name for field in fields(self)]
        parts = [f"{name}={brief(getattr(self, name))}" for name in self._gist.split() or names]
        return f"{type(self).__name__}({', '.join(parts)}{', ...' if self._gist else ''})"

    def _repr_html_(self) -> str:
        return Shown._render(self)


def brief(value: object) -> str:
    """A repr that does not grow with the number of photos or classes."""
    if isinstance(value, Shown):
        return repr(value)
    if isinstance(value, float):
        return f"{value:.4g}"
    if isinstance(value, str):
        return repr(shortened(value, LONGEST_TEXT))
    if isinstance(value, Mapping):
        pairs = [f"{brief(key)}: {brief(item)}" for key, item in islice(value.items(), MOST_ITEMS)]
        return f"{{{first_of(pairs, len(value))}}}"
    if isinstance(value, tuple):
        if value and is_dataclass(value[0]):
            return f"<{amount(len(value), 'item')}>"
        return f"({first_of(list(map(brief, value[:MOST_ITEMS])), len(value))}{',' * (len(value) == 1)})"
    return shortened(repr(value), LONGEST_TEXT)


def in_words(value: Any) -> str:
    """A field's value, for a view that knows nothing about it."""
    if is_dataclass(value):
        value = {field.name: getattr(value, field.name) for field in fields(value)}
    if isinstance(value, Mapping):
        return ", ".join(f"{key} {in_words(item)}" for key, item in value.items())
    if isinstance(value, tuple):
        is_interval = [isinstance(item, float) for item in value] == [True, True]
        return (" to " if is_interval else ", ").join(map(in_words, value)) or "none"
    return measured(value) if isinstance(value, float) else "-" if value is None else str(value)


def first_of(parts: list[str], count: int) -> str:
    return ", ".join(parts + [f"... {count - len(parts):,} more"] * (count > len(parts)))


Row = dict[str, str | int | float | bool | None]
"""The rows of one table all have the same keys. None is an empty cell."""

T = TypeVar("T")


class ClassColumns(tuple[str, ...]):
    """Annotates a field that maps classes to figures. Tables give each a column, such as `share_sand`."""


SharesByClass = Annotated[Mapping[str, float], ClassColumns(["share"])]
IntervalsByClass = Annotated[Mapping[str, tuple[float, float]], ClassColumns(["low", "high"])]


@cache
def _prefixes_of(kind: Any) -> dict[str, ClassColumns]:
    hints = get_type_hints(kind, include_extras=True)
    return {
        each.name: mark
        for each in fields(kind)
        for mark in getattr(hints[each.name], "__metadata__", ())
        if isinstance(mark, ClassColumns)
    }


def class_columns(kind: Any, classes: Iterable[str]) -> list[str]:
    """They come after all other columns."""
    return [f"{prefix}_{name}" for own in _prefixes_of(kind).values() for name in classes for prefix in own]


def columns_of(kind: Any) -> tuple[str, ...]:
    """A record's fields as a table has them: an interval is two columns, and a mapping none.

    Only a record itself, and not its type, knows its `class_columns`.
    """
    is_type = isinstance(kind, type)
    return _columns_of(kind) if is_type else (*_columns_of(kind.__class__), *_class_cells(kind))


def _class_cells(record: Any) -> Row:
    return {
        f"{prefix}_{name}": figure
        for mapping, prefixes in _prefixes_of(record.__class__).items()
        for name, figures in getattr(record, mapping).items()
        for prefix, figure in zip(prefixes, figures if len(prefixes) > 1 else [figures], strict=True)
    }


@cache
def _columns_of(kind: Any) -> tuple[str, ...]:
    hints, columns = get_type_hints(kind), list[str]()
    for name in (each.name for each in fields(kind) if each.repr):
        if hints[name] == tuple[float, float] and name.endswith("interval"):
            columns += _ends(name)
        elif get_origin(hints[name]) is not Mapping:
            columns.append(name)
    return tuple(columns)


def _ends(interval: str) -> list[str]:
    return [interval.removesuffix("interval") + end for end in ("low", "high")]


def row_of(record: Any, columns: Iterable[str]) -> Row:
    """A column that the record lacks is empty, so that a Failure fits among answers."""
    cells = {each.name: getattr(record, each.name) for each in fields(record)} | _class_cells(record)
    for name, value in list(cells.items()):
        if isinstance(value, tuple) and name.endswith("interval"):
            cells.update(zip(_ends(name), value, strict=True))
        elif isinstance(value, tuple):
            cells[name] = " | ".join(map(str, value))
    return {column: cells.get(column) for column in columns}


def rows_of(records: Iterable[Any]) -> Iterator[Row]:
    return (row_of(record, columns_of(record)) for record in records)


class PerPhoto(Shown, tuple[T, ...]):
    """A tuple with a result for each photo, which also shows itself and has rows. So does a slice of it.

    `classes` are the model's. Without them, the rows have columns for the classes that the results name.
    `kind` is the record that the model answers with.
    """

    _classes: tuple[str, ...]
    _kind: type | None

    def __new__(
        cls, results: Iterable[T] = (), classes: Sequence[str] = (), kind: type | None = None
    ) -> Self:
        self = super().__new__(cls, results)
        self._classes, self._kind = tuple(classes), kind
        return self

    @overload
    def __getitem__(self, key: SupportsIndex, /) -> T: ...
    @overload
    def __getitem__(self, key: slice, /) -> Self: ...
    def __getitem__(self, key: SupportsIndex | slice, /) -> T | Self:
        if isinstance(key, slice):
            return type(self)(super().__getitem__(key), self._classes, self._kind)
        return super().__getitem__(key)

    def __repr__(self) -> str:
        return f"{type(self).__name__}([{first_of(list(map(brief, self[:MOST_ITEMS])), len(self))}])"

    def rows(self) -> list[Row]:
        """A row for each photo."""
        return list(rows_of(self))

    def _classes_in(self, field: str) -> Sequence[str]:
        return self._classes or sorted({name for result in self for name in getattr(result, field, ())})


class ByClass(dict[str, T]):
    """Read-only, yet a dict to json, pickle and pandas, which a mapping proxy is not."""

    def _refuse(self, *arguments: Any, **options: Any) -> NoReturn:
        raise TypeError("A result cannot be changed. Copy its values with dict().")

    __setitem__ = __delitem__ = __ior__ = clear = pop = popitem = setdefault = update = _refuse

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (dict(self),)
