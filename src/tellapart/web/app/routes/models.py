"""Making, comparing and trying models, and taking them away."""

from pathlib import Path
from typing import Annotated
from urllib.parse import quote

from fastapi import APIRouter, Body, Request, Response
from fastapi.responses import FileResponse
from starlette.concurrency import run_in_threadpool

from tellapart.errors import DataError
from tellapart.places import safe_name
from tellapart.reports.files import sheet_bytes
from tellapart.reports.markup import POLICY
from tellapart.web.app import views
from tellapart.web.app.drops import LARGEST_PHOTO
from tellapart.web.app.places import inside, place_of, upload_name
from tellapart.web.app.project import Project
from tellapart.web.app.routes.shared import Flag, MaybeText, Text, ThisProject, with_project
from tellapart.web.app.setups import Setup, Source, Table, TableTask
from tellapart.web.app.trials import Overlay
from tellapart.web.app.versions import MODEL, REPORT, SCORED
from tellapart.web.app.wording import in_app_words
from tellapart.web.requests import body_pieces, json_response, read_body

# The file may have come with the folder, so it gets no script and nothing of the app's origin.
REPORT_POLICY = f"{POLICY}; frame-ancestors 'none'; sandbox"
# No ONNX file is larger.
LARGEST_MODEL = 2**31

router = APIRouter(prefix="/api/projects/{project_key}")


@router.post("/train")
def train(
    project: ThisProject,
    source: Annotated[Source, Body()] = "classes",
    seconds: Annotated[float | None, Body(gt=0)] = None,
    compose: Flag = False,
    catch: MaybeText = None,
    share: Annotated[float, Body(gt=0, lt=1)] = Setup().share,
    table: MaybeText = None,
    column: MaybeText = None,
    task: Annotated[TableTask, Body()] = "label",
) -> Response:
    chosen = Table(place_of(table) if table else (), column or None) if source == "table" else None
    project.train(Setup(source, seconds, compose, catch, share, chosen, task))
    return with_project(project)


@router.post("/stop")
def stop(project: ThisProject, keep: Flag) -> Response:
    if project.activity:
        project.activity.stop(keep=keep)
    return with_project(project)


@router.post("/use-version")
def use_version(project: ThisProject, run: Text) -> Response:
    with project.changing():
        project.versions.use(run)
        return with_project(project)


@router.put("/model")
async def open_model(project: ThisProject, request: Request, name: str) -> Response:
    contents = await read_body(body_pieces(request, LARGEST_MODEL))

    def add() -> Response:
        with project.changing():
            project.versions.open_file(upload_name(name), contents)
            return with_project(project)

    return await run_in_threadpool(add)


@router.post("/compare")
def compare(project: ThisProject, run: Text) -> Response:
    project.compare(run)
    return with_project(project)


@router.get("/comparison")
def comparison(project: ThisProject) -> Response:
    with project.folder.lock:
        return json_response(project.contest and views.contest_view(project.folder, project.contest))


# Trying the model, and taking it away


@router.post("/try")
async def try_photo(
    project: ThisProject,
    request: Request,
    name: str | None = None,
    keep: bool = False,
    layer: Overlay | None = None,
    span: float = 1,
) -> Response:
    """With `keep`, the answer joins the table that becomes the CSV."""
    photo = await read_body(body_pieces(request, LARGEST_PHOTO))

    def attempt() -> Response:
        trials = project.trials()
        view, drawn = trials.attempt(photo, name, layer, span)
        for part, key in (view, "unmeasured"), (view["answer"], "error"):
            if part.get(key):
                part[key] = in_app_words(part[key])
        kept = trials.keep(photo, name, view["answer"]) if keep and name else None
        return json_response(view | {"id": kept, "picture": drawn and views.data_url(drawn)})

    return await run_in_threadpool(attempt)


@router.get("/map")
def class_map(project: ThisProject, id: str) -> Response:
    """What the model makes of one of the project's own photos."""
    with project.folder.lock:
        project.folder.filed(place := place_of(id))
    view, drawn = project.trials().attempt(inside(project.root, place), place[-1], "map", 1)
    error = view["answer"].get("error") or view.get("unmeasured")
    return json_response({"picture": drawn and views.data_url(drawn), "error": error and in_app_words(error)})


@router.get("/tried")
def tried(project: ThisProject) -> Response:
    return json_response([row | {"id": key} for key, row in project.trials().rows.items()])


@router.delete("/tried")
def forget_tried(project: ThisProject) -> Response:
    project.trials().rows = {}
    return json_response({})


@router.get("/answers.csv")
def answers_sheet(project: ThisProject) -> Response:
    contents = b"".join(sheet_bytes(project.trials().lines()))
    return Response(contents, headers=_saved_as(project, "-answers.csv"), media_type="text/csv")


@router.get("/model.onnx")
def model_file(project: ThisProject) -> Response:
    path = project.versions.path(project.version(), MODEL)
    return FileResponse(path, headers=_saved_as(project, ".onnx"), media_type="application/octet-stream")


@router.get("/scored.csv")
def scored_sheet(project: ThisProject) -> Response:
    headers = _saved_as(project, "-scored.csv")
    return FileResponse(_about_score(project, SCORED), headers=headers, media_type="text/csv")


@router.get("/report.html")
def report(project: ThisProject, save: bool = False) -> Response:
    headers = {"content-security-policy": REPORT_POLICY} | (_saved_as(project, ".html") if save else {})
    return FileResponse(_about_score(project, REPORT), headers=headers, media_type="text/html")


def _about_score(project: Project, name: str) -> Path:
    version = project.version()
    if version.once_recorded:
        raise DataError("There is no score yet. Make a second recording of each class, and train again.")
    if not (path := project.versions.path(version, name)).is_file():
        raise DataError("This model has no report. Train again to get one.")
    return path


def _saved_as(project: Project, ending: str) -> dict[str, str]:
    name = quote(safe_name(project.root.name) + ending, safe="")
    return {"content-disposition": f"attachment; filename*=UTF-8''{name}"}
