"""Numbers and users' text, made fit to stand in a sentence."""

from collections.abc import Sequence

from tellapart.records.score import Interval
from tellapart.reports.text import printable

NAME_LENGTH = 60


def percent(share: float) -> str:
    """Whole percents, except where that would turn "nearly all" into "all", or "a few" into "none"."""
    if 0.99 < share < 1:
        return f"{min(share, 0.999):.1%}"
    if 0 < share < 0.01:
        return f"{max(share, 0.001):.1%}"
    return f"{share:.0%}"


def percent_range(interval: Interval) -> str:
    return f"{percent(interval[0])} to {percent(interval[1])}"


def counted(count: int, noun: str) -> str:
    ending = "" if count == 1 else "es" if noun.endswith("s") else "s"
    return f"{count:,} {noun}{ending}"


def shortened(text: str, length: int = NAME_LENGTH) -> str:
    """Cuts out the middle, since names and paths often differ only at the end."""
    if len(text) <= length:
        return text
    return text[: length // 2] + "…" + text[len(text) - (length - 1) // 2 :]


def quoted(name: str) -> str:
    return f'"{printable(shortened(name))}"'


def joined(items: Sequence[str]) -> str:
    return " and ".join(filter(None, (", ".join(items[:-1]), items[-1])))


def some_of(names: Sequence[str], most: int = 3) -> str:
    rest = [f"{len(names) - most:,} more"] if len(names) > most else []
    return joined([*map(quoted, names[:most]), *rest])
