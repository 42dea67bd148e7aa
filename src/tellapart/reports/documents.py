"""Results as JSON."""

import json
from dataclasses import fields
from typing import Any

# One entry per photo: `--csv` lists the first, and the second is of no use to a reader.
BULKY = {"scored", "seen"}


def as_json(result: object) -> str:
    """One line of ASCII, which survives any console's encoding."""
    return json.dumps(result, default=_members, allow_nan=False)


def _members(record: Any) -> dict[str, object]:
    return {field.name: getattr(record, field.name) for field in fields(record) if field.name not in BULKY}
