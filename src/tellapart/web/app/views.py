"""What the page is told about a project and its photos, and the pictures that it shows."""

import io
import os
from base64 import b64encode
from collections import Counter
from dataclasses import replace
from pathlib import Path
from typing import Any

from PIL import Image

from tellapart.data.layouts.names import natural_key
from tellapart.data.photos.decoding import preview
from tellapart.encoders.cache import Cache
from tellapart.errors import PhotoError
from tellapart.records.skipped import Skipped
from tellapart.version import VERSION
from tellapart.web.app import scribbles
from tellapart.web.app.comparison import Contest, Round
from tellapart.web.app.folder import ProjectFolder, recording_of
from tellapart.web.app.history import Change
from tellapart.web.app.places import PILE, Place, photo_id
from tellapart.web.app.project import Project
from tellapart.web.app.review import Doubt, is_specimen, pixels_of
from tellapart.web.app.setups import fingerprint
from tellapart.web.app.versions import REPORT, Version
from tellapart.web.app.wording import in_app_words
from tellapart.wording import printable

View = dict[str, Any]

STATIC = Path(__file__).with_name("static")
THUMBNAIL_SIDE, LARGE_SIDE = 256, 1200
# Only the first few photos of a doubt are shown.
MEASURED = 9
# Of the photos on which two models differ.
CHANGED = 48


def project_view(project: Project) -> View:
    # Before the rest, so that an activity which is shown as done has its results shown too.
    status = project.activity and project.activity.status
    folder, history = project.folder, project.folder.history
    with folder.lock:
        shelves = [_shelf_view(folder, name) for name in folder.survey.classes]
        current, (way, found) = project.versions.current(), project.sortable()
        sortable, strokes = found.values(), scribbles.scribbled(folder)
        redo = history.redoable[-1] if history.redoable else None
        return {
            "name": printable(project.root.name),
            "path": printable(str(project.root)),
            "classes": shelves,
            "pile": _shelf_view(folder, PILE),
            "links": [printable("/".join(link)) for link in folder.links[:5]],
            "problem": folder.survey.problem and in_app_words(folder.survey.problem),
            "last": history.latest and change_view(history.latest, history.done[history.latest]),
            "redo": redo and change_view(redo, history.undone[redo]),
            "activity": status and replace(status, error=status.error and in_app_words(status.error)),
            "model": current and _model_view(project, current),
            "versions": [_version_view(each, current) for each in reversed(project.versions.all().values())],
            "doubts": len(project.doubts()),
            "tables": [
                {"id": photo_id(place), "name": printable("/".join(place))} for place in folder.tables
            ],
            "scribbled": {
                "photos": list(map(photo_id, strokes)),
                "classes": sorted({stroke.label for own in strokes.values() for stroke in own}),
            },
            "suggested": {
                "way": way,
                "missing": len(folder.shelves.get(PILE, ())) - len(project.suggestions()),
                "sure": sum(each.verdict == "sure" for each in sortable),
                "classes": sorted(
                    Counter(str(each.label) for each in sortable).items(),
                    key=lambda pair: natural_key(pair[0]),
                ),
            },
        }


def change_view(name: str, change: Change) -> View:
    return {"id": name, "text": change.text, "milliseconds": change.at // 10**6}


def photo_view(folder: ProjectFolder, place: Place) -> View:
    """`stamp` goes into the picture's address, so that the browser may keep it."""
    filed = folder.survey.photos[place]
    return {
        "id": photo_id(place),
        "stamp": folder.stamp(place),
        "name": printable(place[-1]),
        "path": printable("/".join(place)),
        "shelf": filed.shelf,
        "split": filed.split,
        "group": printable("/".join(filed.group)),
    }


def doubt_view(folder: ProjectFolder, doubt: Doubt) -> View:
    photos = [photo_view(folder, place) for place in doubt.places]
    for photo, place in zip(photos[:MEASURED], doubt.places, strict=False):
        photo |= {"pixels": pixels_of(folder.root.joinpath(*place)), "bytes": folder.size(place)}
    kind = "specimen" if is_specimen(folder, doubt) else doubt.kind
    return {"key": doubt.key, "kind": kind, "likelier": doubt.likelier, "photos": photos}


def contest_view(folder: ProjectFolder, contest: Contest) -> View:
    def round_view(played: Round) -> View:
        present = [(place, each) for place, each in played.changes if place in folder.survey.photos]
        changes = [{"photo": photo_view(folder, place), "change": each} for place, each in present[:CHANGED]]
        return {
            "title": played.title,
            "sentences": list(map(in_app_words, played.sentences)),
            "changes": changes,
            "more": len(present) - len(changes),
        }

    return {
        "old": contest.old,
        "new": contest.new,
        "rounds": list(map(round_view, contest.rounds)),
        "refusal": contest.refusal and in_app_words(contest.refusal),
    }


def skipped_view(skipped: Skipped) -> Skipped:
    return replace(skipped, reason=in_app_words(skipped.reason))


def _shelf_view(folder: ProjectFolder, name: str) -> View:
    places = folder.shelves.get(name, [])
    recordings = set(map(recording_of, {folder.survey.photos[place] for place in places}))
    return {
        "name": name,
        "count": len(places),
        "recordings": len(recordings - {None}),
        "once_recorded": len(recordings) == 1 and None not in recordings,
        "fingerprint": folder.fingerprint([name]),
    }


def _version_view(version: Version, current: Version | None) -> View:
    score = version.score
    return {
        "run": version.run,
        "budget": version.budget,
        "photos": version.photos,
        "unfinished": version.unfinished,
        "task": version.task,
        "source": version.source,
        "opened": version.opened,
        "composes": version.composes,
        "catch": version.catch,
        "headline": version.headline,
        "comparable": bool(current and version.is_comparable_to(current)),
        "score": score and {"accuracy": score.accuracy, "interval": score.interval, "n": score.n},
    }


def _model_view(project: Project, version: Version) -> View:
    folder, source, table, catch = project.folder, version.source, version.table, version.catch
    renames = folder.history.renames_since(version.renames)
    return _version_view(version, None) | {
        "stale": source != "file" and version.fingerprint != fingerprint(folder, source, table),
        "catch": catch and replace(catch, label=renames.label(catch.label) or catch.label),
        "table": table and {"id": photo_id(table.place), "column": table.column},
        "has_heat_map": version.has_heat_map,
        "once_recorded": [renames.label(name) or name for name in version.once_recorded],
        "score": version.score,
        "summary": list(map(in_app_words, version.summary)),
        "notes": list(map(in_app_words, version.notes)),
        "skipped": list(map(skipped_view, version.skipped)),
        "has_report": project.versions.path(version, REPORT).is_file(),
    }


def thumbnail(path: Path, cache: Cache) -> bytes:
    facts = path.stat()
    identity = f"thumbnail {VERSION} {facts.st_size} {facts.st_mtime_ns}".encode()
    return cache.remember(identity, os.fsencode(path), compute=lambda: shrunk(path, THUMBNAIL_SIDE))


def shrunk(path: Path, side: int) -> bytes:
    """As JPEG, through the one decoder, so that HEIC and TIFF show too."""
    if not path.is_file():
        raise PhotoError("The photo is no longer there.")
    return _jpeg(Image.fromarray(preview(path, side // 2)), side)


def data_url(picture: Image.Image) -> str:
    return f"data:image/jpeg;base64,{b64encode(_jpeg(picture, LARGE_SIDE)).decode()}"


def _jpeg(picture: Image.Image, side: int) -> bytes:
    picture = picture.convert("RGB")
    picture.thumbnail((side, side))
    picture.save(file := io.BytesIO(), "JPEG", quality=85)
    return file.getvalue()
