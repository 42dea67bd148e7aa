"""`train`, and `demo`, which trains on pictures that it draws."""

import math
import os
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Unpack

from tellapart.api.maps import compose
from tellapart.api.prediction import predict
from tellapart.api.steps import (
    about_data,
    figures_folder,
    named_backbone,
    scored_photos,
    working_on,
    write_reports,
)
from tellapart.data.layouts.frames import Column, Data, Frame, source_of
from tellapart.data.layouts.synthetic import DRAWN, GRAINS, draw_foreign, draw_mixture, draw_soil
from tellapart.data.masks import with_fitted_masks
from tellapart.data.subsets import limited
from tellapart.encoders.backbone import Run
from tellapart.encoders.executors.executor import executor_at
from tellapart.encoders.executors.ranks import Rank, own_rank
from tellapart.errors import OptionError
from tellapart.extras import TORCH
from tellapart.model.format import with_card
from tellapart.model.model import Model
from tellapart.model.saving import Interim, ModelOutput
from tellapart.model.specimens import score_by_specimen
from tellapart.outputs import Output, make_folder
from tellapart.places import PathLike, expanded
from tellapart.progress import Note, OnProgress, counted, quiet, tell
from tellapart.records.card import Card, Recipe
from tellapart.records.options import (
    DataOptions,
    RecipeOverrides,
    TrainOptions,
    picked,
    preparation_of,
    spelled_out,
)
from tellapart.records.results import Demo, Training
from tellapart.records.score import Score
from tellapart.reports.files import report_outputs, save_picture
from tellapart.reports.inputs import command_line, layout_sentences
from tellapart.tasks.classification import Classification
from tellapart.tasks.registry import chosen_task
from tellapart.tasks.segmentation import Segmentation
from tellapart.tasks.task import Answers
from tellapart.training.catching import Goal, catching
from tellapart.training.clock import Clock, parse_time
from tellapart.training.comparison import compare_with_replaced
from tellapart.training.frozen import extract_afresh
from tellapart.training.pile import for_whole_folder
from tellapart.training.search.procedure import train_pretrained
from tellapart.training.search.wishes import wish_for
from tellapart.training.torch.recipes import chosen_network
from tellapart.training.trained import Trained
from tellapart.wording import series

if TYPE_CHECKING:
    from tellapart.training.torch.distributed import World


@spelled_out
def train(
    data: Data,
    output: PathLike | None = None,
    *,
    labels: Column | None = None,
    groups: Column | None = None,
    backbone: str | None = None,
    fast: bool = False,
    time: str | float | None = None,
    compose: bool = False,
    catch: str | Mapping[str, float] | None = None,
    recipe: PathLike | None = None,
    device: str | None = None,
    cluster: PathLike | None = None,
    size: int | None = None,
    sure: float = Recipe().sure,
    seed: int = Recipe().seed,
    limit: int | None = None,
    test_limit: int | None = None,
    report: PathLike | bool = True,
    csv: PathLike | None = None,
    figures: PathLike | None = None,
    on_progress: OnProgress = quiet,
    **options: Unpack[TrainOptions],
) -> Training[Any]:
    """Learn from labelled photos, score the model, and write it with its report.

    The options are those of `tellapart train`. `report` is a path, True for NAME.html, or False for none.
    `data` may also be a DataFrame, or photos in memory with their `labels` and `groups`.
    Under torchrun, every rank makes the same call and gets the same result. Only rank 0 reads and writes.
    """
    command = command_line(train, locals())
    source = source_of(data, labels, groups)

    def work(world: "World | None" = None) -> Training:
        kind = chosen_task(options)
        other_task = {} if kind is Classification else {kind.name: True}
        network = chosen_network(recipe, size, **picked(RecipeOverrides, options))
        clock = Clock(math.inf if time is None else parse_time(time))
        if network:
            _refuse_with_recipe(
                cluster, time=time, fast=fast, compose=compose, backbone=backbone, **other_task
            )
        if fast and (backbone or time):
            other = "--backbone names one" if backbone else "--time spends time on a better one"
            raise OptionError(
                f"--fast chooses the quickest network that will do, and {other}. Leave out one."
            )
        if other_task and compose and kind is not Segmentation:
            raise OptionError(
                f"--compose needs photos of one class each, which rules out --{kind.name}. Leave out one."
            )
        goal = None if catch is None else Goal.parse(catch)
        if other_task and goal:
            raise OptionError(
                f"--catch needs photos of one class each, which rules out --{kind.name}. Leave out one."
            )
        side = network.size if network else Recipe().size if size is None else size
        wish = wish_for(named_backbone(backbone), fast=fast, timed=clock.is_running, compose=compose)
        choices = Recipe(
            "none" if network else wish.backbone,
            side,
            sure,
            seed,
            clock.budget if clock.is_running else None,
            compose,
            network,
        )
        preparation = preparation_of(options)
        with (
            executor_at(cluster, on_progress) as executor,
            working_on(source, on_progress, kind, **picked(DataOptions, options)) as whole,
        ):
            samples = limited(whole, limit, test_limit, choices.seed)
            samples = with_fitted_masks(samples, preparation.crop) if samples.legend else samples
            task, target = kind.to_learn(samples), ModelOutput.checked(output, samples.name)
            goal = goal and goal.among(task.classes)
            path, inputs = target.current.path, [data, recipe, *options.values(), *whole.tables]
            page, sheet = report_outputs(
                report, path.with_suffix(".html"), csv, path, inputs=inputs, scored=kind.scored_type
            )
            target, charts = target.described_by(page, sheet), figures_folder(figures)
            tell(layout_sentences(samples), on_progress)

            run, interim = Run(executor, device, on_progress), target.interim() if clock.is_running else None
            if isinstance(task, Segmentation):
                from tellapart.training.masks import train_from_masks

                looked_at = extract_afresh(samples, choices, preparation, run)
                trained = train_from_masks(task, *looked_at, choices, on_progress, clock, fast=fast)
            elif network:
                TORCH.require("--recipe")
                from tellapart.training.scratch import train_from_scratch

                trained = train_from_scratch(task, samples, choices, preparation, run, world)
            else:
                keep = partial(_keep_so_far, target, interim, goal, on_progress)
                trained = train_pretrained(task, samples, choices, wish, preparation, run, clock, keep)
            trained = catching(trained, goal)
            folder = None if isinstance(source, Frame) else Path(expanded(source))
            scored = _scored(trained, path, folder, clock, on_progress)
            return _saved(trained, scored, target, interim, page, sheet, charts, command, on_progress)

    return work() if (rank := own_rank()).is_alone else _under_torchrun(rank, recipe, command, work)


def _under_torchrun(
    rank: Rank, recipe: PathLike | None, command: str, work: Callable[["World"], Training]
) -> Training:
    if recipe is None:
        raise OptionError(
            f"torchrun started {rank.count} ranks, and only training with --recipe is shared among ranks. "
            "Add a recipe, or leave out torchrun: one process uses all cores, and --cluster adds machines."
        )
    TORCH.require("--recipe")
    from tellapart.training.torch.distributed import with_all_ranks

    return with_all_ranks(rank, command, work)


def _refuse_with_recipe(cluster: PathLike | None, **pretrained: object) -> None:
    if cluster:
        raise OptionError(
            "--cluster runs a pretrained network, and --recipe trains from scratch. "
            "To share a recipe among machines, leave out --cluster and start it with torchrun."
        )
    if given := [f"--{name}" for name, value in pretrained.items() if value]:
        raise OptionError(
            f"--recipe trains from scratch, and a pretrained network is needed for {series(given)}. "
            "Leave out one or the other."
        )


def _scored(
    trained: Trained, path: Path, data: Path | None, clock: Clock, on_progress: OnProgress
) -> tuple[Model, Answers, Card[Any]]:
    """Where the labelled photos are all that `data` holds out, its unlabelled ones have a say too."""
    model, answers, card = trained.scored(str(path), on_progress)
    is_whole = trained.split.on == "cross-validation" and not (card.tile or card.trust.catch)
    if isinstance(card.score, Score) and is_whole and data and os.path.isdir(data) and not clock.is_cut_short:
        # With a budget, Ctrl-C finishes with what there is.
        with suppress(*[KeyboardInterrupt] * clock.is_running):
            score = for_whole_folder(card.score, answers, trained.split, model, data, clock, on_progress)
            card = replace(card, score=score)
    return model, answers, card


def _saved(
    trained: Trained,
    scored: tuple[Model, Answers, Card[Any]],
    target: ModelOutput,
    interim: Interim | None,
    page: Output | None,
    sheet: Output | None,
    charts: Path | None,
    command: str,
    on_progress: OnProgress,
) -> Training[Any]:
    model, answers, card = scored
    card = target.dated(trained.graph, card)
    parts, head, samples = trained.split, trained.head, trained.split.samples
    about = about_data(samples, model.task.suspects(head.answers, head.held_out), command, page)
    with target.saving(with_card(trained.graph, card), interim) as previous:
        result = Training(
            **about,
            classes=card.classes,
            skipped=samples.skipped + trained.unreached,
            notes=samples.notes + trained.notes,
            model=model.name,
            score=card.score,
            left_out=parts.left_out,
            card=card,
            scored=scored_photos(model.task, answers, parts.test),
            unreached=len(trained.unreached),
            learning_curve=trained.curve,
            previous=previous,
            by_specimen=score_by_specimen(model, answers, parts.test, parts.on),
            comparison=compare_with_replaced(previous, trained, model, answers) if previous else None,
        )
        write_reports(result, samples, model, page, sheet, on_progress, trained.augmented, charts)
    return result


def _keep_so_far(
    target: ModelOutput, interim: Interim | None, goal: Goal | None, on_progress: OnProgress, trained: Trained
) -> None:
    assert interim
    trained = catching(trained, goal)
    *_, card = trained.scored(str(interim.path))
    interim.write([with_card(trained.graph, replace(card, date=target.date))])
    on_progress(Note(f"A usable model is in {interim.path}. Ctrl-C finishes with the best one so far."))


SEEDS = {"train": range(24), "test": range(100, 110)}
NEW_SEED = 200


def demo(*, to: PathLike = "tellapart-demo", on_progress: OnProgress = quiet) -> Demo:
    """Draw synthetic gravel, sand and silt into a folder, train on them, and answer for new pictures."""
    to = Path(expanded(to))
    data, new = Path(to, "synthetic-soil"), make_folder(Path(to, "synthetic-new"))
    pictures = [(split, kind, seed) for split, seeds in SEEDS.items() for kind in GRAINS for seed in seeds]
    for split, kind, seed in counted(pictures, "Drawing synthetic pictures", len(pictures), on_progress):
        save_picture(draw_soil(kind, seed), make_folder(data / split / kind) / f"{seed}.png", DRAWN)
    for kind in GRAINS:
        save_picture(draw_soil(kind, NEW_SEED), new / f"{kind}.png")
    save_picture(draw_foreign(), new / "not-soil.png")
    mixed = make_folder(Path(to, "synthetic-mixed")) / "mixed.png"
    save_picture(draw_mixture(NEW_SEED), mixed)

    training = train(data, to, compose=True, on_progress=on_progress)
    [composition] = compose(training.model, mixed, to=mixed.parent)
    return Demo(training, predict(training.model, new), composition)
