"""What the page is told about a project and its photos."""

from typing import Any

from tellapart.web.app.project import Project
from tellapart.web.app.review import open_doubts
from tellapart.web.app.store.folder import ProjectFolder
from tellapart.web.app.store.paths import PILE, Place, photo_id, version_of
from tellapart.web.app.store.survey import STRAYS, recording_of
from tellapart.wording import printable

View = dict[str, Any]


def project_view(project: Project) -> View:
    # Before the rest, so that a job which is shown as done has its results shown too.
    job = project.job.status if project.job else None
    folder = project.folder
    with folder.lock:
        classes, latest = folder.survey.classes, folder.journal.latest
        shelves = [_shelf_view(folder, name) for name in classes]
        return {
            "name": printable(project.root.name),
            "path": printable(str(project.root)),
            "classes": shelves,
            "pile": _shelf_view(folder, PILE),
            "strays": _shelf_view(folder, STRAYS),
            "links": [printable("/".join(link)) for link in folder.links[:5]],
            "problem": folder.survey.problem,
            "last": latest and {"id": latest, "text": folder.journal.changes[latest].text},
            "job": job,
            "model": _model_view(project, sum(shelf["fingerprint"] for shelf in shelves)),
            "doubts": sum(1 for _ in open_doubts(folder, project.outcome)),
        }


def photo_view(folder: ProjectFolder, place: Place) -> View:
    """`version` goes into the picture's address, so that the browser may keep it."""
    filed = folder.survey.photos[place]
    return {
        "id": photo_id(place),
        "version": version_of(folder.root, place),
        "name": printable(place[-1]),
        "path": printable("/".join(place)),
        "shelf": filed.shelf,
        "split": filed.split,
        "group": printable("/".join(filed.group)),
    }


def _shelf_view(folder: ProjectFolder, name: str) -> View:
    places = folder.shelves.get(name, [])
    kinds = {folder.survey.photos[place] for place in places}
    recordings = set(map(recording_of, kinds))
    return {
        "name": name,
        "count": len(places),
        "recordings": len(recordings - {None}),
        "once_recorded": len(recordings) == 1 and None not in recordings,
        "fingerprint": folder.fingerprint([name]),
    }


def _model_view(project: Project, fingerprint: int) -> View | None:
    if not (outcome := project.outcome):
        return None
    return {
        "run": outcome.run,
        "stale": outcome.fingerprint != fingerprint,
        "composes": outcome.composes,
        "once_recorded": outcome.once_recorded,
        "score": outcome.score,
        "summary": outcome.summary,
        "skipped": outcome.skipped,
    }
