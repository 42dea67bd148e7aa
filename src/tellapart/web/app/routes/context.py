"""What every request about one project starts from, and answers with."""

from typing import Annotated, cast

from fastapi import APIRouter, Body, Depends, Query, Request, Response

from tellapart.web.app.project import Project
from tellapart.web.app.projects import Projects
from tellapart.web.app.views import project_view
from tellapart.web.faults import json_response


def _projects(request: Request) -> Projects:
    return cast(Projects, request.app.state.projects)


AllProjects = Annotated[Projects, Depends(_projects)]


def _project(project_key: str, projects: AllProjects) -> Project:
    return projects.open(project_key)


ThisProject = Annotated[Project, Depends(_project)]
Text = Annotated[str, Body(embed=True)]
Texts = Annotated[list[str], Body(embed=True)]
Start = Annotated[int, Query(ge=0)]


def project_router() -> APIRouter:
    return APIRouter(prefix="/api/projects/{project_key}")


def with_project(project: Project, **more: object) -> Response:
    """The project as it is now, so that the page never shows a state from before its own change."""
    return json_response({"project": project_view(project), **more})
