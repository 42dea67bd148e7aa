"""A project to try every step on: synthetic soil, with a wrong label, a copy and a pile to label."""

import inspect
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from PIL.PngImagePlugin import PngInfo

from tellapart.api.steps import working_on
from tellapart.api.training import train, train_on
from tellapart.budgeting.clock import Clock, parse_time
from tellapart.datasets.synthetic import GRAINS, draw_soil
from tellapart.datasets.walking import read_file
from tellapart.outputs import Output, make_folder
from tellapart.photos.formats import HEAD_BYTES
from tellapart.progress import OnProgress
from tellapart.records.preparation import Crop
from tellapart.records.recipe import Recipe
from tellapart.records.results import Training
from tellapart.reports.command import command_line
from tellapart.web.app.store.paths import PILE, Place

NAME = "Demo with synthetic soil"
LABELLED, UNLABELLED = range(1, 21), range(100, 108)
# In each picture, since the user may rename the project, or fill it with real photos instead.
MARK = b"Synthetic soil, drawn by tellapart"


def draw_demo(folder: Path) -> None:
    pictures = {(kind, f"{kind}-{seed}.png"): (kind, seed) for kind in GRAINS for seed in LABELLED}
    pile = [(kind, seed) for seed in UNLABELLED for kind in GRAINS]
    pictures |= {(PILE, f"new-{number}.png"): drawn for number, drawn in enumerate(pile, start=1)}
    pictures["silt", "silt-21.png"] = "gravel", 21
    pictures["sand", "sand-3 copy.png"] = "sand", 3
    notes = PngInfo()
    notes.add_text("Description", MARK)
    for (shelf, name), (kind, seed) in pictures.items():
        with Output(make_folder(folder / shelf) / name, MARK).open() as file:
            draw_soil(kind, seed).save(file, "PNG", pnginfo=notes, compress_level=3)


def any_is_drawn(root: Path, places: Iterable[Place]) -> bool:
    for place in places:
        with suppress(OSError):
            if place[-1].endswith(".png") and MARK in read_file(root.joinpath(*place), HEAD_BYTES):
                return True
    return False


def train_on_drawn(
    data: Path,
    output: Path,
    *,
    time: float | None,
    compose: bool,
    report: Path,
    csv: Path,
    on_progress: OnProgress,
) -> Training:
    """As `train`, but the model's card and report say that it learned from synthetic pictures."""
    call = inspect.signature(train).bind(**locals())
    call.apply_defaults()
    command = command_line(train, call.arguments)
    clock = None if time is None else Clock(parse_time(time))
    recipe = Recipe(time=time, compose=compose)
    with working_on(data, on_progress=on_progress) as dataset:
        drawn = replace(dataset, synthetic=True)
        return train_on(drawn, recipe, Crop(), None, output, report, csv, command, on_progress, clock)
