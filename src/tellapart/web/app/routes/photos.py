"""Looking at classes and photos, changing them, and undoing that."""

from fastapi import Request, Response

from tellapart.errors import PhotoError
from tellapart.web.app.pictures import LARGE_SIDE, UNREADABLE, shrunk, thumbnail
from tellapart.web.app.routes.context import Start, Text, Texts, ThisProject, project_router, with_project
from tellapart.web.app.store import editing
from tellapart.web.app.store.paths import inside, photo_id, place_of
from tellapart.web.app.views import photo_view
from tellapart.web.faults import json_response

PAGE, MOST_CHANGES = 200, 200
router = project_router()


@router.get("")
def overview(project: ThisProject, look: bool = False) -> Response:
    if look:
        with project.folder.lock:
            project.folder.look()
    return with_project(project)


@router.get("/photos")
def photos(project: ThisProject, shelf: str, start: Start = 0) -> Response:
    with project.folder.lock:
        places = project.folder.shelf(shelf)[start : start + PAGE]
        return json_response([photo_view(project.folder, place) for place in places])


@router.get("/photo-ids")
def photo_ids(project: ThisProject, shelf: str) -> Response:
    """For selecting more photos than the page has listed."""
    with project.folder.lock:
        return json_response(list(map(photo_id, project.folder.shelf(shelf))))


@router.get("/picture")
def picture(project: ThisProject, request: Request, id: str, large: bool = False) -> Response:
    path = inside(project.root, place_of(id))
    try:
        contents = shrunk(path, LARGE_SIDE) if large else thumbnail(path, request.app.state.cache)
    except (PhotoError, OSError):
        return Response(UNREADABLE.read_bytes(), media_type="image/svg+xml")
    return Response(contents, media_type="image/jpeg", headers={"cache-control": "private, max-age=86400"})


@router.post("/classes")
def add_class(project: ThisProject, name: Text) -> Response:
    with project.changing() as folder:
        editing.add_class(folder, name)
        return with_project(project, name=folder.survey.class_like(name))


@router.post("/rename-class")
def rename_class(project: ThisProject, label: Text, name: Text) -> Response:
    with project.changing() as folder:
        editing.rename_class(folder, label, name)
        return with_project(project, name=folder.survey.class_like(name))


@router.post("/remove-class")
def remove_class(project: ThisProject, label: Text) -> Response:
    with project.changing() as folder:
        editing.remove_class(folder, label)
        return with_project(project)


@router.post("/move")
def move(project: ThisProject, ids: Texts, shelf: Text) -> Response:
    with project.changing() as folder:
        editing.relabel(folder, list(map(place_of, ids)), shelf)
        return with_project(project)


@router.post("/remove")
def remove(project: ThisProject, ids: Texts) -> Response:
    with project.changing() as folder:
        editing.remove(folder, list(map(place_of, ids)))
        return with_project(project)


@router.post("/remove-links")
def remove_links(project: ThisProject) -> Response:
    with project.changing() as folder:
        editing.remove_links(folder)
        return with_project(project)


@router.get("/changes")
def changes(project: ThisProject) -> Response:
    """The latest first. A change's name is its time, in nanoseconds."""
    with project.folder.lock:
        latest = list(project.folder.journal.changes.items())[-MOST_CHANGES:]
    return json_response([{"id": name, "text": change.text} for name, change in reversed(latest)])


@router.post("/undo")
def undo(project: ThisProject, id: Text) -> Response:
    with project.changing() as folder:
        return with_project(project, missing=folder.undo(id))
