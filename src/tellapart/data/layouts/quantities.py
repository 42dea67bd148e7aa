"""Labels that are measurements, read as people type them: "3,2 %", "1 250 g"."""

import math
import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Sequence
from typing import NamedTuple

from tellapart.data.layouts.names import name_key
from tellapart.errors import DataError
from tellapart.wording import quoted

_NUMBER = re.compile(
    r"'?(?P<sign>[-+\u2212\u2013]?) ?(?:(?P<currency>[€$£¥₹]) ?)?"
    r"(?P<digits>[.,]?\d+(?:[.,]\d+|[ '\u2019]\d{3}(?!\d))*)"
    r"(?P<exponent>[eE][-+]?\d+)? ?(?P<unit>(?:/?[^\W\d_]|[%‰°€$£\"])(?:\S| (?!\d))*)?"
)
_UNIT_IN_NAME = re.compile(
    r"(?P<name>.+?)[ _]?(?:[(\[](?P<bracketed>[^()\[\]]+)[)\]]|(?:in )?(?P<bare>[%‰]))"
)
# Beyond so many different values, fractions are measurements even where each occurs several times.
MOST_GRADES = 12
# Under a name with a unit, such as "Clay %", they already are beyond so many.
MOST_WITH_UNIT = 4
_GAPS = re.compile(r"n[./]?[adm]\.?|nan|null|none|unknown|missing|[-\u2013\u2014?.]*", re.IGNORECASE)


class Quantities(NamedTuple):
    """`values` gives for each cell the text that `float` reads."""

    values: dict[str, str]
    unit: str | None


def is_number(cell: str) -> bool:
    return _NUMBER.fullmatch(cell) is not None


def is_gap(cell: str) -> bool:
    """Whether it stands in for a number that was not measured."""
    return _GAPS.fullmatch(name_key(cell)) is not None


def unit_key(unit: str) -> str:
    """Equal for mm² and mm2, µm and um, or day and days."""
    key = name_key(unicodedata.normalize("NFKC", unit)).replace("\u03bc", "u").replace("^", "").rstrip(".")
    return key.removesuffix("s") if len(key) > 3 else key


def are_measurements(
    cells: Sequence[str], *, are_chosen: bool = False, are_codes: bool = False, has_unit: bool = False
) -> bool:
    """Whether numbers are too varied to be classes.

    The user's choice of the column counts for classes. So does a name such as "label" over whole numbers.
    """
    counts = Counter(cell for cell in cells if not is_gap(cell))
    matches = list(map(_NUMBER.fullmatch, counts))
    if len(counts) < 3 or sum(map(bool, matches)) < 0.9 * len(counts):
        return False
    are_whole = not any(match and re.search(r"[.,]\d*[1-9]", match["digits"]) for match in matches)
    if are_whole and (are_codes or len(counts) <= MOST_GRADES):
        return False
    most = MOST_WITH_UNIT if has_unit else MOST_GRADES
    is_scattered = 2 * sum(count == 1 for count in counts.values()) > len(counts)
    return is_scattered or (not are_whole and not are_chosen and len(counts) > most)


def name_and_unit(column: str) -> tuple[str, str | None]:
    """`Depth (cm)` and `Clay %` hold their units."""
    match = _UNIT_IN_NAME.fullmatch(column)
    return (match["name"], match["bracketed"] or match["bare"]) if match else (column, None)


def read_quantities(cells: Collection[str], where: str, *, has_decimal_point: bool) -> Quantities:
    """`has_decimal_point` says that the file's format does not let 1.234 mean a thousand and more."""
    matches = {}
    for cell in cells:
        if not (match := _NUMBER.fullmatch(cell)):
            raise DataError(
                f"{quoted(cell)} in {where} is not one number. Write a number there, or leave it empty."
            )
        matches[cell] = match
    units = {unit_key(unit): match for match in matches.values() if (unit := _unit(match))}
    if len(units) > 1:
        first, second, *_ = (quoted(match[0]) for match in units.values())
        raise DataError(f"{first} and {second} in {where} have different units. Convert them to one.")

    column = [match["digits"] for match in matches.values()]
    marks = set(filter(None, map(_decimal_mark, column)))
    if not marks and (not has_decimal_point or any("," in digits for digits in column)):
        marks = _implied_marks(column)
    values = {}
    for cell, match in matches.items():
        digits = match["digits"]
        mark = _decimal_mark(digits) or (min(marks) if len(marks) == 1 else None)
        if mark is None and "," not in digits and (has_decimal_point or "." not in digits):
            mark = "."
        if mark is None:
            raise DataError(
                f"{quoted(cell)} in {where} could be {re.sub('[.,]', '', digits)} or a number with three "
                f"decimals. Write it as {re.sub('[.,]', '', digits)} or as {digits}0, and others alike."
            )
        values[cell] = _plain(match, mark, where)
    return Quantities(values, next(map(_unit, units.values()), None))


def _unit(match: re.Match[str]) -> str | None:
    return "".join(filter(None, match.group("currency", "unit"))) or None


def _implied_marks(column: Sequence[str]) -> set[str]:
    """The decimal mark where no single number shows it. Beside 850 and 920, 1,250 is a thousand and more."""
    used = {mark for digits in column for mark in re.findall("[.,]", digits)}
    bare = [int(digits) for digits in column if digits.isdecimal()]
    return {".", ","} - used if used and bare and 100 <= max(bare) < 1000 else set()


def _decimal_mark(digits: str) -> str | None:
    """The mark that this one number shows to be the decimal one, if it shows any."""
    marks: list[str] = re.findall("[.,]", digits)
    if len(marks) > 1 and len(set(marks)) == 1:
        return "," if marks[0] == "." else "."
    return marks[-1] if marks and not re.fullmatch(r"[1-9]\d{0,2}[.,]\d{3}", digits) else None


def _plain(match: re.Match[str], mark: str, where: str) -> str:
    whole, _, decimals = match["digits"].partition(mark)
    sign = "" if match["sign"] in "+" else "-"
    is_sound = re.fullmatch(r"\d*|\d{1,3}(\D\d{3})+", whole) and re.fullmatch(r"\d*", decimals)
    text = sign + (re.sub(r"\D", "", whole) or "0") + f".{decimals}" + (match["exponent"] or "")
    if not is_sound or not math.isfinite(float(text)):
        raise DataError(f"{quoted(match[0])} in {where} is not one number. Write it like 1234.5.")
    return f"{float(text):.15g}"
