"""Lengths of time as people type them."""

import re
from numbers import Real

from tellapart.errors import OptionError
from tellapart.wording import quoted

UNITS = {"h": 3600, "m": 60, "s": 1}
PART = r"(\d+(?:\.\d+)?|\.\d+)\s*(h(?:ours?|rs?)?|m(?:in(?:ute)?s?)?|s(?:ec(?:ond)?s?)?)\s*"


def parse_duration(given: str | float, option: str) -> float:
    """Seconds, from `90s`, `5m` or `1h 30m`. In Python a number is seconds; as text it could be minutes."""
    text = str(given).strip().lower()
    if isinstance(given, Real) and not isinstance(given, bool) and float(given) >= 0:
        return float(given)
    if re.fullmatch(f"(?:{PART})+", text):
        return sum(float(count) * UNITS[unit[0]] for count, unit in re.findall(PART, text))
    raise OptionError(
        f"{option} takes a number and its unit, such as 90s, 5m or 1h, not {quoted(str(given))}."
    )
