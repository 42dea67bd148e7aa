"""The budget, and how much of it is left."""

import re
import time
from numbers import Real

from tellapart.errors import OptionError

SHORTEST, LONGEST = 5, 7 * 24 * 3600
UNITS = {"h": 3600, "m": 60, "s": 1}
PART = r"(\d+(?:\.\d+)?|\.\d+)\s*(h(?:ours?|rs?)?|m(?:in(?:ute)?s?)?|s(?:ec(?:ond)?s?)?)\s*"


def parse_time(given: str | float) -> float:
    """Seconds, from `90s`, `5m` or `1h 30m`. In Python a number is seconds; as text it could be minutes."""
    text = str(given).strip().lower()
    if isinstance(given, Real) and not isinstance(given, bool):
        seconds = float(given)
    elif re.fullmatch(f"(?:{PART})+", text):
        seconds = sum(float(count) * UNITS[unit[0]] for count, unit in re.findall(PART, text))
    else:
        raise OptionError(f'--time takes a number and its unit, such as 90s, 5m or 1h, not "{given}".')
    if not SHORTEST <= seconds <= LONGEST:
        raise OptionError(f"--time must be from {SHORTEST}s to {LONGEST // 3600}h, not {given}.")
    return seconds


class Clock:
    def __init__(self, seconds: float) -> None:
        self.budget, self.is_cut_short = seconds, False
        self._started = time.monotonic()
        self._end = self._started + seconds

    @property
    def spent(self) -> float:
        return time.monotonic() - self._started

    @property
    def left(self) -> float:
        return self._end - time.monotonic()

    def cut_short(self) -> None:
        self._end, self.is_cut_short = time.monotonic(), True
