import csv
import html
import json
import re
import shutil
from collections import Counter
from dataclasses import replace
from xml.etree import ElementTree

import numpy as np
import pytest
from drawn import draw_classes
from reports.results import page_of, training
from tiny import SIZE

import tellapart
from tellapart.records.card import Epoch, Recipe


def sections(page):
    found = re.findall(r'(?s)<section id="(\w+)">(.*?)</section>', page)
    return {name: html.unescape(content) for name, content in found}


def rows(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def test_figures_stand_alone_beside_their_data(run, soil, trained, here):
    words = "evaluate", trained.model, soil, "--no-report", "--figures", "figures"
    run(*words)
    names = {
        f"{chart}.{suffix}" for chart in ("confusion-matrix", "reliability") for suffix in ("csv", "svg")
    }
    assert {file.name for file in here.rglob("*.*")} == names
    for file in here.glob("figures/*.svg"):
        assert ElementTree.parse(file).getroot().tag == "{http://www.w3.org/2000/svg}svg"
        assert "#1f5c99" in file.read_text("utf-8") and "var(" not in file.read_text("utf-8")
    cells = {
        (row["true"], row["predicted"]): int(row["photos"])
        for row in rows(here / "figures/confusion-matrix.csv")
    }
    assert cells == Counter((each.true, each.predicted) for each in trained.scored)

    run(*words)
    (mine := here / "figures/reliability.svg").write_text("<svg>mine</svg>")
    assert "reliability.svg" in run(*words, status=2).stderr
    assert mine.read_text() == "<svg>mine</svg>"


def test_small_numbers_keep_their_digits_in_a_figures_data(soil, here):
    photos = sorted(soil.glob("train/*/*"))[::2]
    numbers = np.linspace(-2e-7, 2e-7, len(photos))
    tellapart.train(photos, labels=numbers, number=True, size=SIZE, figures="figures")
    found = [float(row["true"]) for row in rows(here / "figures/predicted-against-true.csv")]
    assert sorted(found) == pytest.approx(numbers.tolist(), rel=1e-5, abs=1e-20)
    assert "Ridge regression" in sections((here / "photos.html").read_text("utf-8"))["methods"]


@pytest.mark.parametrize(
    ("backbone", "cited", "papers"),
    [
        ("dinov2-small + siglip-base", "dinov2-small [1] and siglip-base [2]", ["2304.07193", "2303.15343"]),
        ("dinov2-base-reg4", "dinov2-base-reg4 [1, 2]", ["2304.07193", "2309.16588"]),
        ("mobilenetv4-small", "mobilenetv4-small [1]", ["2404.10518"]),
        ("local weights", "Cite their makers too", []),
    ],
)
def test_the_report_ends_with_methods_that_cite_the_weights(backbone, cited, papers):
    result = training(card={"recipe": Recipe(backbone, seed=7)})
    *_, (name, text) = sections(page_of(result)).items()
    assert (name, re.findall(r"arXiv:(\d+\.\d+)", text)) == ("methods", papers)
    assert cited in text and f"(seed 7) on {sum(result.card.photos)} photos" in text


def test_the_methods_of_a_tuned_model_cite_its_weights_and_count_no_epochs():
    card = {"kind": "tuned", "recipe": Recipe("dinov2-small, last 2 blocks tuned")}
    text = sections(page_of(training(card=card)))["methods"]
    assert "tuned [1]" in text and "2304.07193" in text and "fine-tuned copy" in text
    assert "epoch" not in text and "Cite their makers" not in text


@pytest.mark.parametrize(("small", "first"), [(9, "classes"), (40, "photos")])
def test_uneven_classes_come_first(small, first):
    found = sections(page_of(training({("a", "a"): 60, ("b", "b"): small})))
    assert next(iter(found)) == first
    assert sum('<table class="classes">' in text for text in found.values()) == 1


@pytest.mark.parametrize(("keep", "kept"), [("best", 2), ("last", 3)])
def test_the_epoch_charts_mark_the_kept_epoch(keep, kept):
    network = replace(tellapart.recipes()[0], keep=keep)
    history = tuple(Epoch(1, 0.5, 1, accuracy) for accuracy in (0.5, 0.9, 0.7))
    card = {"kind": "scratch", "history": history, "recipe": Recipe("none", network=network)}
    found = sections(page_of(training(card=card)))
    assert found["epochs"].count(f"Kept: epoch {kept}<") == 2
    assert f"from epoch {kept} of 3" in found["methods"]


@pytest.mark.slow
def test_the_mixtures_section_shows_a_mosaic_and_its_map(soil, here):
    result = tellapart.train(soil, size=SIZE, compose=True)
    section = sections((here / result.report).read_text("utf-8"))["mixtures"]
    assert section.count("<img") == 2
    assert "of test photos. It is truly 50% <bdi>gravel</bdi>, 30% <bdi>sand</bdi>, 20%" in section


def test_compose_gives_the_mean_of_a_batch_and_of_each_group(run, trained, here):
    draw_classes(here / "drawn", [200])
    for name, kind in {"a_1": "sand", "a_2": "silt", "b_1": "gravel"}.items():
        shutil.copy(next(here.glob(f"drawn/{kind}/*")), f"{name}.png")
    photos = "a_1.png", "b_1.png", "a_2.png", "b_2.png"
    batch = tellapart.compose(trained.model, photos, grid=1, group="{group}_*", picture=False)
    assert batch.mean().shares == pytest.approx(dict.fromkeys(trained.classes, 1 / 3))
    a, b = batch.means()
    assert (a.group, a.photos, a.shares) == ("a", 2, {"sand": 0.5, "silt": 0.5, "gravel": 0})
    assert (a.deviations["sand"], b.deviations) == (pytest.approx(0.5**0.5), {})
    strange = tellapart.Compositions([batch[0], replace(batch[1], verdict="unfamiliar")]).mean()
    assert (strange.photos, strange.left_out, strange.shares["sand"]) == (1, 1, 1)

    words = "compose", trained.model, *photos, "--grid", 1, "--no-picture"
    assert re.search(r"All photos: 33.3% .* the mean of 3 photos.\n\Z", run(*words, status=1).stdout)
    assert len(run(*words, "--json", status=1).stdout.splitlines()) == len(photos)
    for _ in range(2):
        lines = run(*words, "--group", "{group}_*", "--json", "--csv", "means.csv", status=1).stdout
    assert [json.loads(line).get("group") for line in lines.splitlines()] == [None, "a", "b"]
    found = [(row["group"], float(row["share_sand"])) for row in rows(here / "means.csv")]
    assert found == [("a", 0.5), ("b", 0)]
