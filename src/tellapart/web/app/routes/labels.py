"""Reviewing labels, and giving the pile some: one by one, in bulk, or by scribbling."""

from itertools import cycle
from typing import Annotated

from fastapi import APIRouter, Body, Response

from tellapart.data.samples import SplitName
from tellapart.errors import DataError
from tellapart.reports.pictures import COLOURS
from tellapart.web.app import edits, review, scribbles, views
from tellapart.web.app.places import PILE, photo_id, place_of
from tellapart.web.app.routes.shared import Flag, MaybeText, Start, Text, Texts, ThisProject, with_project
from tellapart.web.app.setups import MASKS
from tellapart.web.requests import json_response

# The page holds this many cards, so that it can show the next one at once.
AHEAD = 12
MOST_HEAPS = 100

router = APIRouter(prefix="/api/projects/{project_key}")


@router.get("/doubts")
def doubts(project: ThisProject, start: Start = 0) -> Response:
    with project.folder.lock:
        found = project.doubts()
        cards = [views.doubt_view(project.folder, doubt) for doubt in found[start : start + AHEAD]]
    return json_response({"total": len(found), "cards": cards})


@router.post("/answer")
def answer(
    project: ThisProject,
    key: Text,
    remove: Texts,
    move_to: MaybeText = None,
    split: Annotated[SplitName | None, Body()] = None,
) -> Response:
    with project.changing() as folder:
        folder.rescan()
        if not (doubt := next((each for each in project.doubts() if each.key == key), None)):
            raise DataError("Those photos have changed since they were shown. Look again.")
        review.answer(folder, doubt, list(map(place_of, remove)), move_to, split)
        return with_project(project)


@router.post("/suggest")
def suggest(project: ThisProject, retrain: Flag = False) -> Response:
    project.suggest(retrain=retrain)
    return with_project(project)


@router.post("/propose")
def propose(
    project: ThisProject,
    classes: Annotated[dict[str, str | None] | None, Body()] = None,
    heaps: Annotated[int | None, Body(ge=2, le=MOST_HEAPS)] = None,
) -> Response:
    project.propose(classes, heaps)
    return with_project(project)


@router.post("/dismiss-proposals")
def dismiss_proposals(project: ThisProject) -> Response:
    with project.changing():
        project.use_proposals(review.Proposals())
        return with_project(project)


@router.get("/pile")
def pile(project: ThisProject, start: Start = 0) -> Response:
    """In the order of the suggestions. Photos that have none yet come last."""
    with project.folder.lock:
        known = project.suggestions(outdated=True)
        places = list(dict.fromkeys([*known, *project.folder.shelf(PILE)]))
        cards = [
            {"photo": views.photo_view(project.folder, place), "suggestion": known.get(place)}
            for place in places[start : start + AHEAD]
        ]
    return json_response({"total": len(places), "cards": cards})


@router.post("/accept")
def accept(
    project: ThisProject, count: Annotated[int, Body()], label: MaybeText = None, name: MaybeText = None
) -> Response:
    """Takes the suggestions of one class, perhaps under another `name`, or else all the sure ones.

    `count` is how many the user saw.
    """
    with project.changing() as folder:
        chosen = {
            place: str(each.label) if name is None else name
            for place, each in project.sortable()[1].items()
            if (each.label == label if label else each.verdict == "sure")
        }
        if len(chosen) != count:
            raise DataError("The suggestions have changed since they were shown. Look again.")
        edits.file_under(folder, chosen)
        return with_project(project)


@router.get("/scribbles")
def strokes(project: ThisProject, id: str) -> Response:
    """With the photos on either side of this one in its class."""
    folder, place = project.folder, place_of(id)
    with folder.lock:
        shelf = folder.shelf(folder.filed(place).shelf)
        # A class has the colour that it has on the model's map.
        version = project.versions.current()
        mapped = project.trials().model.classes if version and version.task == MASKS else ()
        at, own = shelf.index(place), scribbles.scribbled(folder).get(place, [])
        return json_response(
            {
                "photo": views.photo_view(folder, place),
                "strokes": [
                    {"id": each.name, "label": each.label, "line": line}
                    for each in own
                    if (line := scribbles.line_of(folder, each))
                ],
                "neighbours": [photo_id(shelf[(at + step) % len(shelf)]) for step in (-1, 1)],
                "colours": list(zip(dict.fromkeys([*mapped, *folder.survey.classes]), cycle(COLOURS))),
            }
        )


@router.post("/scribble")
def scribble(
    project: ThisProject, id: Text, label: Text, line: Annotated[scribbles.Line, Body()]
) -> Response:
    with project.changing() as folder:
        scribbles.draw(folder, place_of(id), label, line)
        return with_project(project)


@router.post("/erase")
def erase(project: ThisProject, id: Text, strokes: Texts) -> Response:
    with project.changing() as folder:
        scribbles.erase(folder, place_of(id), strokes)
        return with_project(project)
