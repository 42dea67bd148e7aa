"""Sorting a pile without a model of one's own: by names, into heaps, or by a model from a file."""

from pathlib import Path

import pytest
from drawn import soil_picture
from PIL import Image
from web.app.driving import files_in, ids, running

pytestmark = pytest.mark.slow

TWO = "gravel", "silt"


@pytest.fixture
def loose(folder):
    for kind in TWO:
        for seed in range(100, 104):
            soil_picture(kind, seed).save(folder / f"{kind}{seed}.png")
    (folder / "broken.png").write_bytes(b"no photo")
    return files_in(folder)


def proposed(app):
    labels = dict(app.state["suggested"]["classes"])
    photos = {label: app.get("/photos", shelf="_unlabelled", suggested=label).json() for label in labels}
    return {label: [photo["name"] for photo in own] for label, own in photos.items()}


def test_heaps_outlast_a_restart_and_each_is_named_in_one_change(app, folder, loose):
    assert "too few photos" in app.refusal("/propose", heaps=10)
    assert app.train("/propose", heaps=2)["suggested"]["way"] == "heaps"
    heaps = proposed(app)
    assert sorted([name[:4] for name in own] for own in heaps.values()) == [["grav"] * 4, ["silt"] * 4]
    assert files_in(folder) == loose
    (first, own), (second, _) = heaps.items()
    assert "is kept for" in app.refusal("/accept", label=first, count=4, name="test")
    app.post("/move", ids=ids(own[0]), shelf="stray", is_new=True)
    app.post("/accept", label=first, count=3, name=" Soil ")
    with running(folder) as again:
        assert list(proposed(again)) == [second]
        again.post("/accept", label=second, count=4, name="soil")
    assert app.counts == {"Soil": 7, "stray": 1, "_unlabelled": 1}
    for _ in range(3):
        app.undo()
    assert (files_in(folder), app.counts, proposed(app)) == (loose, {"_unlabelled": 9}, heaps)
    assert app.post("/dismiss-proposals")["project"]["suggested"]["classes"] == []


def test_typed_names_sort_the_pile_and_follow_a_rename(app, folder, published):
    for number, colour in enumerate(["red", "crimson", "firebrick", "blue", "navy", "royalblue"]):
        Image.new("RGB", (64, 64), colour).save(folder / f"{number}.png")
    assert "two names or more" in app.refusal("/propose", classes={"warm": None})
    app.post("/classes", name="Warm")
    app.train("/propose", classes={"warm": "a red square", "blue": None})
    app.post("/rename-class", label="Warm", name="red")
    for label, own in proposed(app).items():
        app.post("/accept", label=label, count=len(own))
    assert set(files_in(folder)) == {f"{('red', 'blue')[number // 3]}/{number}.png" for number in range(6)}


def test_a_model_from_a_file_brings_its_classes(app, folder, loose, trained):
    assert app.open_model(Path(trained.model)).json()["project"]["model"]["stale"] is False
    app.train("/suggest")
    silt = proposed(app)["silt"]
    app.post("/accept", label="silt", count=len(silt))
    assert sorted(path.name for path in (folder / "silt").iterdir()) == sorted(silt)
    assert [version["opened"] for version in app.state["versions"]] == [Path(trained.model).name]
