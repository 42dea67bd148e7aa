"""Whether a photo's licence is one of those that the user accepts."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

from tellapart.errors import OptionError


@dataclass(frozen=True, slots=True)
class Licences:
    """A name without a version accepts every version, and nothing stricter: CC BY is not CC BY-SA."""

    accepted: tuple[str, ...] = ()

    @classmethod
    def parse(cls, given: str | Sequence[str] | None) -> Self:
        if given is None:
            return cls()
        names = (given if isinstance(given, str) else ",".join(given)).split(",")
        if not (accepted := tuple(filter(None, map(_key, names)))):
            raise OptionError("--licence takes names such as cc0,cc-by,cc-by-sa,pd.")
        return cls(accepted)

    def objection(self, licence: str) -> str | None:
        key = _key(licence)
        if not self.accepted or any(re.fullmatch(rf"{re.escape(a)}(-\d.*)?", key) for a in self.accepted):
            return None
        return f"its licence is {licence or 'not stated'}, which --licence does not name"


def _key(name: str) -> str:
    key = "-".join(re.findall(r"\w+", name.casefold().replace("_", " ")))
    return re.sub(r"^cc-(0|zero)", "cc0", re.sub(r"^(public-domain|pdm?)\b.*", "pd", key))
