"""Results that no small run would give, built from a table of answers, and the ways to show them.

The public API can neither make such results nor report on them, so this file reaches inside.
"""

import zlib
from collections import Counter
from dataclasses import replace
from types import SimpleNamespace
from typing import get_args

import numpy as np

from tellapart.cli.console import ProgressDisplay as ProgressDisplay
from tellapart.records.card import FORMAT, Card, Recipe, Trust
from tellapart.records.card import Epoch as Epoch
from tellapart.records.collection import Collected as Collected
from tellapart.records.preparation import Preparation
from tellapart.records.results import (
    Audit,
    ClassCount,
    CurvePoint,
    Finding,
    FindingKind,
    ScoredPhoto,
    Training,
)
from tellapart.records.results import CacheState as CacheState
from tellapart.records.results import Demo as Demo
from tellapart.records.score import Baseline, ClassScore, Confusion, ReliabilityBin, Score, VerdictCounts
from tellapart.records.skipped import Skipped as Skipped
from tellapart.reports.page import render_page
from tellapart.reports.pictures import heat_picture as heat_picture
from tellapart.reports.summary import summary as summary
from tellapart.reports.terminal import lines_of
from tellapart.reports.thumbnails import Thumbnails

FINDING_KINDS = get_args(FindingKind)
SOILS = {
    ("clay", "clay"): 114,
    ("clay", "silt"): 6,
    ("silt", "silt"): 88,
    ("silt", "clay"): 2,
    ("sand", "sand"): 90,
}


def training(answers=SOILS, *, score=None, card=None, **changes):
    """`answers` counts photos by (true, predicted). `score` and `card` hold changes to those records."""
    classes = tuple(dict.fromkeys(name for pair in answers for name in pair))
    pairs = [pair for pair, count in answers.items() for _ in range(count)]
    scored = tuple(
        ScoredPhoto(
            f"data/{true}/{at}.jpg",
            true,
            said,
            true == said,
            0.5 + at / len(pairs) / 2,
            "sure" if true == said else "unsure",
        )
        for at, (true, said) in enumerate(pairs)
    )
    figures = _score(classes, answers)
    sizes = tuple(each.n for each in figures.per_class)
    plain_card = Card(
        format=FORMAT,
        task="label",
        kind="frozen",
        made_with="1",
        classes=classes,
        photos=sizes,
        recipe=Recipe(),
        preparation=Preparation(),
        licence="Apache-2.0",
        trust=Trust(0.8, 0.95),
        vectors=(),
    )
    result = Training(
        name="soil",
        classes=classes,
        used=2 * len(pairs),
        skipped=(),
        counts=tuple(ClassCount(each.name, each.n, 0, each.n) for each in figures.per_class),
        findings=(),
        notes=(),
        command="tellapart train soil",
        report=None,
        model="soil.onnx",
        score=replace(figures, **score or {}),
        left_out=(),
        card=replace(plain_card, **card or {}),
        scored=scored,
        learning_curve=curve(0.96, 0.97, 0.97),
        previous=None,
        unreached=0,
    )
    return replace(result, **changes)


def narrowed(kind, result):
    """The `Audit` or `Evaluation` within a `Training`."""
    return kind(**{field: getattr(result, field) for field in kind.__dataclass_fields__})


def audit(**changes):
    return narrowed(Audit, training(**changes))


def curve(*accuracies):
    return tuple(CurvePoint(60 * 2**step, accuracy) for step, accuracy in enumerate(accuracies))


def finding(kind, *paths):
    return Finding(kind, paths, f"This is a {kind}.")


def _score(classes, answers):
    photos, said = Counter(), Counter()
    for (true, predicted), count in answers.items():
        photos[true] += count
        said[predicted] += count
    n, right = photos.total(), sum(answers.get((name, name), 0) for name in classes)
    per_class = tuple(
        ClassScore(
            name,
            photos[name],
            *_share(hits := answers.get((name, name), 0), said[name]),
            *_share(hits, photos[name]),
            *_share(2 * hits, photos[name] and photos[name] + said[name]),
        )
        for name in classes
    )
    [(largest, size)] = photos.most_common(1)
    return Score(
        "test",
        n,
        *_share(right, n),
        n,
        *_share(sum(each.recall or 0 for each in per_class), len(photos)),
        loss=0.25,
        loss_interval=(0.15, 0.35),
        roc_auc_interval=(0.9, 1.0),
        roc_auc=0.987 if len(classes) == 2 else None,
        calibration_error=0.021,
        baseline=Baseline(largest, size / n, 1 / len(photos), 1.09),
        verdicts=VerdictCounts(right, right, n - right, 0),
        per_class=per_class,
        confusion=tuple(Confusion(*pair, count) for pair, count in answers.items()),
        reliability=(ReliabilityBin(0.55, 0.5, 10), ReliabilityBin(0.98, 0.99, n)),
    )


def _share(part, whole):
    if not whole:
        return None, None
    return part / whole, (max(0, part / whole - 0.03), min(1, part / whole + 0.02))


class Noise:
    """Pictures of black and white speckle, which compress worst. Remembers what was asked for."""

    def __init__(self, result, shape=(40, 60)):
        labels = (result.classes[at % len(result.classes)] for at in range(16))
        self.photos = [
            SimpleNamespace(mask=None, path=f"sample/{at}.jpg", label=label)
            for at, label in enumerate(labels)
        ]
        self.shape, self.read, self.explained = shape, [], []

    def pixels(self, path):
        self.read.append(path)
        random = np.random.default_rng(zlib.crc32(path.encode(errors="replace")))
        return random.integers(0, 2, (*self.shape, 3), np.uint8) * np.uint8(255)

    def evidence(self, pixels, path, label):
        self.explained.append((path, label))
        return np.eye(16, dtype=np.float32)


def page_of(result, pictures=None):
    pictures = pictures or Noise(result)
    return render_page(result, Thumbnails(pictures.photos, pictures.pixels, pictures.evidence))


def printed(result):
    return list(lines_of(result))
