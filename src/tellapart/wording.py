"""Numbers and users' text, made fit to stand in a sentence."""

import math
import re
from collections.abc import Iterable, Sequence

NAME_LENGTH = 60
# Control codes, and the marks that reorder text: in a file name, either could rewrite the screen.
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: str) -> str:
    return _UNPRINTABLE.sub(lambda match: match[0].encode("unicode_escape").decode(), text)


def shortened(text: str, length: int = NAME_LENGTH) -> str:
    """Cuts out the middle, since names and paths often differ only at the end."""
    if len(text) <= length:
        return text
    return text[: length // 2] + "…" + text[len(text) - (length - 1) // 2 :]


def quoted(name: str) -> str:
    return f'"{printable(shortened(name))}"'


def flag(parameter: str) -> str:
    """A verb's parameter as the command line spells it."""
    return "--" + parameter.replace("_", "-")


def series(items: Sequence[str], last_word: str = "and") -> str:
    return f" {last_word} ".join(filter(None, [", ".join(items[:-1]), *items[-1:]]))


def listed(names: Iterable[str], most: int = 6, last_word: str = "and") -> str:
    """`"a", "b" and "c"`, or the first few and a count of the rest."""
    items = [quoted(name) for name in names]
    if len(items) > most:
        items[most - 1 :] = [f"{len(items) - most + 1:,} more"]
    return series(items, last_word)


def amount(count: int, noun: str) -> str:
    ending = "" if count == 1 else "es" if noun.endswith("s") else "s"
    return f"{count:,} {noun}{ending}"


def duration(seconds: float) -> str:
    """As `--time` takes it."""
    if seconds < 120:
        return f"{seconds:.0f}s"
    return f"{seconds / 60:.0f}m" if seconds < 7200 else f"{seconds / 3600:.0f}h"


def percent(share: float, decimals: int = 0) -> str:
    """Never turns "nearly all" into "all", or "a few" into "none"."""
    if 0.99 < share < 1:
        return f"{min(share, 0.999):.1%}"
    if 0 < share < 0.01 and not decimals:
        return f"{max(share, 0.001):.1%}"
    return f"{share:.{decimals}%}"


def measured(number: float, unit: str | None = None, apart: float = 0) -> str:
    """To three digits or the last whole one, or to as many as tell it from a number so far `apart`."""
    count = min(7, 2 + int(math.log10(abs(number) / apart))) if 0 < 100 * apart < abs(number) else 3
    digits = f"{number:,.0f}" if abs(number) >= 10 ** (count - 1) else f"{number:,.{count}g}"
    return f"{digits} {printable(shortened(unit))}" if unit else digits


def percent_range(interval: tuple[float, float], decimals: int = 0) -> str:
    return " to ".join(percent(share, decimals) for share in interval)
