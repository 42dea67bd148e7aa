"""The names of the tiles that `tellapart tiles` cuts.

A name holds the tile's size and group, so that both survive zipping, sorting and listing in a table.
"""

import re
from dataclasses import replace
from pathlib import PurePath

from tellapart.data.samples import Samples
from tellapart.wording import amount

STEM_BYTES = 80
# Whatever follows the place is let be: a file manager adds " (1)" or " copy" there.
_NAME = re.compile(
    r"\.tile(?P<size>[1-9]\d{0,4})-g(?P<group>[0-9a-f]{12})-p[0-9a-f]{8}-r\d+c\d+[^/\\]*\Z", re.I
)


def tile_name(photo: str, size: int, group: str, identity: str, row: int, column: int) -> str:
    """Without a suffix. `group` and `identity` are hashes in hexadecimal."""
    stem = re.sub(r"[\W_]+", "_", PurePath(photo).stem).encode()[:STEM_BYTES].decode(errors="ignore")
    return f"{stem.strip('_') or 'photo'}.tile{size}-g{group[:12]}-p{identity[:8]}-r{row}c{column}"


def with_tiles(samples: Samples) -> Samples:
    """Keeps each photo's tiles in one group, whatever else the options say, and notes their size."""
    matches = [_NAME.search(photo.path) for photo in samples.photos]
    tiles = [(photo, match) for photo, match in zip(samples.photos, matches, strict=True) if match]
    if not tiles:
        return samples
    # A group that the user has named may hold several photos' tiles, but cannot part those of one.
    groups = {match["group"]: f"tiles/{match['group']}" for _, match in tiles}
    groups |= {match["group"]: photo.group for photo, match in tiles if photo.group}
    photos = tuple(
        replace(photo, group=groups[match["group"]]) if match else photo
        for photo, match in zip(samples.photos, matches, strict=True)
    )
    sizes = {int(match["size"]) for _, match in tiles}
    count = amount(len(set(groups.values())), "group")
    note = f"Found {amount(len(tiles), 'tile')} in {count}, each kept on one side of a split."
    if len(sizes) > 1 or len(tiles) < len(photos):
        note += " Not all the photos are tiles of one size, so a model will not cut new photos into tiles."
        return replace(samples, photos=photos, notes=(*samples.notes, note))
    return replace(samples, photos=photos, notes=(*samples.notes, note), tile=sizes.pop())
