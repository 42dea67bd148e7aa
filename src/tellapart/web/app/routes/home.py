"""The list of projects, and the app's own life."""

from pathlib import Path

from fastapi import APIRouter, Request, Response

from tellapart.web.app.projects import key_of
from tellapart.web.app.routes.shared import AllProjects, Text
from tellapart.web.requests import json_response
from tellapart.wording import printable

router = APIRouter(prefix="/api")


@router.get("/home")
def list_projects(projects: AllProjects, request: Request) -> Response:
    return json_response(
        {
            "read_key": request.app.state.read_key,
            "only": projects.only and key_of(projects.only),
            "place": printable(str(projects.home)),
            "projects": list(map(_listed, projects.offered())),
        }
    )


@router.post("/projects")
def create(projects: AllProjects, name: Text) -> Response:
    return json_response(_listed(projects.create(name)))


@router.post("/demo")
def demo(projects: AllProjects) -> Response:
    return json_response(_listed(projects.demo()))


@router.post("/folders")
def browse(projects: AllProjects, path: Text) -> Response:
    """Not a GET, which the key in a picture's address would allow."""
    folder, inner = projects.browse(path)
    return json_response(
        _listed(folder) | {"parent": str(folder.parent), "folders": list(map(_listed, inner))}
    )


@router.post("/open")
def open_folder(projects: AllProjects, path: Text) -> Response:
    return json_response(_listed(projects.adopt(path)))


@router.post("/present")
def present(request: Request) -> Response:
    """An open page says so now and then."""
    request.app.state.on_present()
    return json_response({})


@router.post("/quit")
def quit_app(request: Request) -> Response:
    request.app.state.on_quit()
    return json_response({})


def _listed(path: Path) -> dict[str, str]:
    return {"key": key_of(path), "name": printable(path.name), "path": printable(str(path))}
