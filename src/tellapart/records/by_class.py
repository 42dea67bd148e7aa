"""A value for each class."""

from typing import Any, NoReturn, TypeVar

T = TypeVar("T")


class ByClass(dict[str, T]):
    """Read-only, yet a dict to json, pickle and pandas, which a mapping proxy is not."""

    def _refuse(self, *arguments: Any, **options: Any) -> NoReturn:
        raise TypeError("A result cannot be changed. Copy its values with dict().")

    __setitem__ = __delitem__ = __ior__ = clear = pop = popitem = setdefault = update = _refuse

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (dict(self),)
