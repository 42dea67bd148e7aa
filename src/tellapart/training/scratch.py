"""The route of `--recipe`: splits the photos, trains a network from scratch, and calibrates its graph."""

import hashlib
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tellapart.arrays import FEATURES
from tellapart.data.copies.statistics import picture_statistics
from tellapart.data.extracted import Extracted
from tellapart.data.samples import Samples
from tellapart.data.split import FEWEST_TO_VALIDATE, Split
from tellapart.encoders.backbone import Run, extract_views
from tellapart.encoders.executors.ranks import Rank
from tellapart.encoders.runtime import LOGITS, VIEWS, Runtime, require_agreement
from tellapart.encoders.torch.devices import choose_device, explaining_memory
from tellapart.errors import DataError
from tellapart.parallel import in_parallel
from tellapart.progress import OnProgress, Progress, counted, tell
from tellapart.records.card import Framing, Recipe
from tellapart.records.network import Network
from tellapart.records.preparation import Preparation
from tellapart.tasks.familiarity import validated_familiarity
from tellapart.tasks.head import Head, validated_head, with_answers
from tellapart.tasks.task import HeadTask
from tellapart.training.torch.batches import Pictures, previews
from tellapart.training.torch.checkpoints import checkpoint_file, discard_checkpoint
from tellapart.training.torch.cnn import Cnn
from tellapart.training.torch.distributed import ALONE, World
from tellapart.training.torch.exporting import export, torch_logits
from tellapart.training.torch.loop import DivergedError, Fitted
from tellapart.training.torch.recipes import adapted, require_fit_for, steps_in_epoch
from tellapart.training.torch.scratch import LESS_MEMORY, CnnRun, train_cnn, untrained_cnn
from tellapart.training.trained import Trained, new_card, training_split
from tellapart.wording import amount

LICENCE = "none: no pretrained weights were used"
# More photos than these would add time, and next to nothing else.
USUAL_PHOTOS, CALIBRATING_PHOTOS, CHECKED_PHOTOS = 1000, 2500, 8
# Without test photos, this share of the others gives the score.
SCORING_SHARE = 0.2
LOGIT_TOLERANCE = 0.005


def train_from_scratch(
    task: HeadTask, given: Samples, recipe: Recipe, preparation: Preparation, run: Run, world: World | None
) -> Trained:
    assert recipe.network
    require_fit_for(recipe.network, classes := task.classes)
    world, on_progress, size = world or ALONE, run.on_progress, recipe.size
    hardware = choose_device(run.device, world.rank)
    with explaining_memory("Lower --size, or use --limit."):
        samples = extract_views(given, Framing(size, size), preparation, on_progress, fits_range=True)
        pixels = samples.outputs[VIEWS].reshape(-1, size, size, 3)
        on_progress(Progress("Looking for copies"))
        samples = replace(samples, outputs={FEATURES: picture_statistics(samples.appearance)})
        parts = training_split(task, samples, recipe.seed, recipe.network.validation_split, SCORING_SHARE)
    if len(parts.validation) < FEWEST_TO_VALIDATE or not len(parts.test):
        raise DataError(
            f"{given.name} has too few separate photos to train from scratch: some must teach, others "
            "validate, and others give the score. Add photos, or train without --recipe, which needs fewer."
        )
    training, validation = (
        Pictures(pixels, part.rows, part.targets) for part in (parts.train, parts.validation)
    )

    network = adapted(recipe.network, len(training))
    tell(
        [*parts.notes, f"{_plan(network, training, validation)}, on {hardware}{_shared(world.rank)}."],
        on_progress,
    )
    checkpoint = checkpoint_file(_digest(samples, training, validation), network, recipe.seed, hardware)
    cnn = untrained_cnn(network, len(classes), training, recipe.seed, hardware, world.rank)
    try:
        fitted = train_cnn(
            CnnRun(cnn, training, validation, recipe.seed, hardware, checkpoint), world, on_progress
        )
    except DivergedError:
        discard_checkpoint(checkpoint)
        raise
    tell([outcome := _outcome(network, fitted)], on_progress)

    with explaining_memory(LESS_MEMORY):
        graph, head, encoded = _exported(cnn, task, parts, training, validation, recipe.sure, on_progress)
    if not fitted.interrupted:
        discard_checkpoint(checkpoint)
    card = new_card(task, "scratch", parts, head, replace(recipe, network=network), LICENCE)
    card, shown = replace(card, history=fitted.history), previews(training, network, recipe.seed)
    return Trained(graph, card, parts, head, encoded, (*parts.notes, outcome), augmented=shown)


def _exported(
    cnn: Cnn,
    task: HeadTask,
    parts: Split,
    training: Pictures,
    validation: Pictures,
    sure: float,
    on_progress: OnProgress,
) -> tuple[bytes, Head, dict[str, NDArray[Any]]]:
    """From here on only the graph looks at photos, so that what is calibrated and scored is what ships."""
    exported = export(cnn, len(task.classes), parts.samples.preparation.crop)
    usual = training.sample(USUAL_PHOTOS)
    held = parts.validation[np.isin(parts.validation.rows, validation.sample(CALIBRATING_PHOTOS).rows)]
    runtime, rows = (
        Runtime(exported.graph.serialised()),
        np.concatenate([usual.rows, held.rows, parts.test.rows]),
    )
    count = len(parts.samples.photos)
    encoded = {name: np.zeros((count, each.size), each.dtype) for name, each in runtime.fingerprint.items()}
    done = in_parallel(lambda row: runtime.encode(training.pixels[row]), rows)
    for row, outputs in zip(rows, counted(done, "Scoring", len(rows), on_progress), strict=True):
        for name, values in outputs.items():
            encoded[name][row] = values

    checked = validation.sample(CALIBRATING_PHOTOS).sample(CHECKED_PHOTOS)
    complaint = (
        "The model file's logits would be off by {} from the trained network's, so it was not saved. "
        "Upgrade onnxruntime and tellapart, and report it if that does not help."
    )
    require_agreement(encoded[LOGITS][checked.rows], torch_logits(cnn, checked), LOGIT_TOLERANCE, complaint)

    features = encoded[FEATURES]
    familiarity = validated_familiarity(
        features[usual.rows], exported.vectors, usual.labels, features[held.rows], held.strata
    )
    head = validated_head(task, None, familiarity, held, encoded[LOGITS][held.rows], sure)
    return with_answers(exported.explained, head.calibration, familiarity).serialised(), head, encoded


def _digest(samples: Extracted, *parts: Pictures) -> bytes:
    digest = hashlib.sha256(repr([len(part) for part in parts]).encode())
    for part in parts:
        digest.update(b"".join(samples.hashes[row] for row in part.rows) + part.labels.tobytes())
    return digest.digest()


def _plan(network: Network, training: Pictures, validation: Pictures) -> str:
    return (
        f"Training {network.name} on {amount(len(training), 'photo')}, validating on {len(validation):,}: "
        f"{amount(network.epochs, 'epoch')} of {amount(steps_in_epoch(network, len(training)), 'step')}"
    )


def _shared(rank: Rank) -> str:
    return "" if rank.is_alone else f", shared among {rank.count} ranks"


def _outcome(network: Network, fitted: Fitted) -> str:
    which = "the last" if network.keep == "last" else "the best on the validation photos"
    kept = f"The model is from epoch {fitted.kept}, {which}."
    if not fitted.interrupted:
        return kept
    return (
        f"Training was stopped early, with {len(fitted.history)} of {amount(network.epochs, 'epoch')} begun. "
        f"{kept} Run the same command again to finish."
    )
