"""The parameters that requests have in common, and the usual answer."""

from typing import Annotated, cast

from fastapi import Body, Depends, Query, Request, Response

from tellapart.web.app import views
from tellapart.web.app.project import Project
from tellapart.web.app.projects import Projects
from tellapart.web.requests import json_response


def _projects(request: Request) -> Projects:
    return cast(Projects, request.app.state.projects)


AllProjects = Annotated[Projects, Depends(_projects)]


def _project(project_key: str, projects: AllProjects) -> Project:
    return projects.open(project_key)


ThisProject = Annotated[Project, Depends(_project)]
Text = Annotated[str, Body(embed=True)]
MaybeText = Annotated[str | None, Body(embed=True)]
Texts = Annotated[list[str], Body(embed=True)]
Flag = Annotated[bool, Body(embed=True)]
Start = Annotated[int, Query(ge=0)]


def with_project(project: Project, **more: object) -> Response:
    return json_response({"project": views.project_view(project), **more})
