"""Classes and photos: showing, changing and adding them."""

from itertools import islice
from typing import Annotated

from fastapi import APIRouter, Body, Request, Response
from starlette.concurrency import run_in_threadpool

from tellapart.data.transfer.archives import MAX_UNPACKED_BYTES
from tellapart.errors import DataError, OutputError, PhotoError
from tellapart.web.app import edits, views
from tellapart.web.app.drops import Drop, file_drop, labels_in, unclear_folders, unclear_labels
from tellapart.web.app.places import PILE, Place, inside, photo_id, place_of
from tellapart.web.app.project import Project
from tellapart.web.app.readings import Reading
from tellapart.web.app.routes.shared import (
    Flag,
    MaybeText,
    Start,
    Text,
    Texts,
    ThisProject,
    with_project,
)
from tellapart.web.app.views import STATIC
from tellapart.web.requests import body_pieces, declared_size, json_response

PAGE, MOST_CHANGES = 200, 200

router = APIRouter(prefix="/api/projects/{project_key}")


@router.get("")
def overview(project: ThisProject, look: bool = False) -> Response:
    if look:
        project.reload()
    return with_project(project)


@router.get("/photos")
def photos(project: ThisProject, shelf: str, suggested: str | None = None, start: Start = 0) -> Response:
    """With `suggested`, only the pile's photos that the model puts in that class."""
    with project.folder.lock:
        known = project.sortable()[1] if suggested else {}
        places = _places(project, shelf, suggested)[start : start + PAGE]
        return json_response(
            [views.photo_view(project.folder, place) | {"suggestion": known.get(place)} for place in places]
        )


@router.get("/photo-ids")
def photo_ids(project: ThisProject, shelf: str, suggested: str | None = None) -> Response:
    """For selecting more photos than the page has listed."""
    with project.folder.lock:
        return json_response(list(map(photo_id, _places(project, shelf, suggested))))


def _places(project: Project, shelf: str, suggested: str | None) -> list[Place]:
    if suggested is None:
        return project.folder.shelf(shelf)
    return [place for place, each in project.sortable()[1].items() if each.label == suggested]


@router.get("/picture")
def picture(project: ThisProject, request: Request, id: str, large: bool = False) -> Response:
    path, cache = inside(project.root, place_of(id)), request.app.state.cache
    try:
        contents = views.shrunk(path, views.LARGE_SIDE) if large else views.thumbnail(path, cache)
    except (PhotoError, OSError):
        return Response((STATIC / "unreadable.svg").read_bytes(), media_type="image/svg+xml")
    return Response(contents, media_type="image/jpeg", headers={"cache-control": "private, max-age=86400"})


@router.post("/classes")
def add_class(project: ThisProject, name: Text) -> Response:
    with project.changing() as folder:
        edits.add_class(folder, name)
        return with_project(project, name=folder.survey.class_like(name))


@router.post("/rename-class")
def rename_class(project: ThisProject, label: Text, name: Text) -> Response:
    with project.changing() as folder:
        edits.rename_class(folder, label, name)
        return with_project(project, name=folder.survey.class_like(name))


@router.post("/remove-class")
def remove_class(project: ThisProject, label: Text, keep_photos: Flag = False) -> Response:
    with project.changing() as folder:
        if keep_photos:
            edits.relabel(folder, dict.fromkeys(folder.shelf(label), PILE))
        edits.remove_class(folder, label)
        return with_project(project)


@router.post("/move")
def move(project: ThisProject, ids: Texts, shelf: Text, is_new: Flag = False) -> Response:
    with project.changing() as folder:
        (edits.file_under if is_new else edits.relabel)(folder, dict.fromkeys(map(place_of, ids), shelf))
        return with_project(project)


@router.post("/remove")
def remove(project: ThisProject, ids: Texts) -> Response:
    with project.changing() as folder:
        edits.remove(folder, list(map(place_of, ids)))
        return with_project(project)


@router.post("/remove-links")
def remove_links(project: ThisProject) -> Response:
    with project.changing() as folder:
        edits.remove_links(folder)
        return with_project(project)


@router.get("/changes")
def changes(project: ThisProject, undone: bool = False) -> Response:
    """The latest first."""
    with project.folder.lock:
        history = project.folder.history
        latest = islice(reversed((history.undone if undone else history.done).items()), MOST_CHANGES)
        return json_response([views.change_view(name, change) for name, change in latest])


@router.post("/undo")
def undo(project: ThisProject, id: Text) -> Response:
    with project.changing() as folder, folder.rescanning():
        folder.history.undo(id)
    return with_project(project)


@router.post("/redo")
def redo(project: ThisProject, id: Text) -> Response:
    with project.changing() as folder, folder.rescanning():
        folder.history.redo(id)
    return with_project(project)


# Adding photos: begin a drop, send each file, then file them all or call it off


@router.post("/drops")
def begin_drop(project: ThisProject) -> Response:
    with project.changing():
        drop = Drop(project.root)
        project.drops[drop.name] = drop
    return json_response({"id": drop.name})


@router.put("/drops/{key}")
async def send_file(project: ThisProject, key: str, name: str, request: Request) -> Response:
    drop = _drop(project, key)
    try:
        path = drop.scratch(declared_size(request, MAX_UNPACKED_BYTES))
        with path.open("xb") as file:
            async for piece in body_pieces(request, MAX_UNPACKED_BYTES):
                file.write(piece)
        await run_in_threadpool(drop.take, name, path)
    except OSError as error:
        raise OutputError(f"It could not be stored: {error.strerror}.") from error
    return json_response({})


@router.get("/drops/{key}")
def drop_progress(project: ThisProject, key: str) -> Response:
    drop = _drop(project, key)
    return json_response({"checked": len(drop.arrivals) + len(drop.skipped)})


@router.post("/drops/{key}/file")
def finish_drop(
    project: ThisProject,
    key: str,
    shelf: MaybeText = None,
    recorded: Flag = False,
    as_groups: Flag = False,
    as_labelled: Annotated[bool | None, Body()] = None,
) -> Response:
    """Waits with some `unclear` names: folders that may be groups of `shelf`, or labels from elsewhere."""
    drop = _drop(project, key)
    with project.folder.lock:
        drop.set_masks_aside()
        reading = labels_in(project.folder, drop) if shelf is None else Reading()
        if as_labelled is None and (unclear := unclear_labels(drop, reading)):
            return with_project(project, unclear=unclear, tables=reading.tables)
        if shelf and not as_groups and (unclear := unclear_folders(project.folder, drop, shelf)):
            return with_project(project, unclear=unclear)
    try:
        with project.changing() as folder:
            chosen = Reading() if as_labelled is False else reading
            added, skipped, notes = file_drop(folder, drop, shelf, chosen, recorded=recorded)
            receipt = {"added": added, "skipped": list(map(views.skipped_view, skipped)), "notes": notes}
            return with_project(project, receipt=receipt)
    finally:
        call_off_drop(project, key)


@router.delete("/drops/{key}")
def call_off_drop(project: ThisProject, key: str) -> Response:
    if drop := project.drops.pop(key, None):
        drop.discard()
    return json_response({})


def _drop(project: Project, key: str) -> Drop:
    if key not in project.drops:
        raise DataError("Adding these photos was called off. Drop them again.")
    return project.drops[key]
