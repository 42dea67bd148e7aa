"""Models that give a photo something other than one class: labels, a number, or shares from scribbles."""

import json

import pytest
from PIL import Image
from web.app.driving import (
    as_png,
    as_train_reads,
    downloaded,
    files_in,
    halves,
    ids,
    png,
    sheet,
    try_on,
    with_table,
)


@pytest.mark.slow
def test_a_table_teaches_a_number_or_several_labels(app, folder):
    with_table(folder)
    app.post("/train", source="table", task="number", column="weight")
    error = app.finish()["activity"]["error"]
    assert error.startswith('You asked for the column "weight", but the columns of labels.csv are')
    model = app.train(source="table", task="number", table=ids("labels.csv")[0])["model"]
    assert (model["task"], model["score"], model["stale"]) == ("number", None, False)
    assert "--" not in json.dumps(model)
    try_on(app, "new.png", png("gravel", 30))
    try_on(app, "odd.png", as_png(Image.new("RGB", (200, 200), "magenta")))
    new, odd = sheet(app)
    answer = downloaded(app).predict(png("gravel", 30))
    shown = [float(new[column]) for column in ("value", "low", "high")]
    assert shown == pytest.approx([answer.value, *answer.interval], abs=1e-4)
    assert (odd["verdict"], odd["value"]) == ("unfamiliar", "")

    state = app.train(source="table", task="several", column="tags")
    assert [version["comparable"] for version in state["versions"]] == [False, False]
    try_on(app, "new.png", png("gravel", 30))
    (row,) = sheet(app)
    assert (set(row["labels"].split(" | ")), float(row["p_fine"]) < 0.5) == ({"coarse", "soil"}, True)
    with (folder / "labels.csv").open("a") as table:
        table.write("\n")
    assert app.state["model"]["stale"]


def test_a_file_that_is_no_model_is_refused_and_leaves_nothing(app, folder):
    (path := folder.parent / "notes.onnx").write_bytes(b"no model")
    error = app.open_model(path).json()["error"]
    assert error.startswith('"notes.onnx" is not a tellapart model.')
    assert ("`" in error, app.state["versions"], list(folder.rglob("*.onnx"))) == (False, [], [])


def test_strokes_follow_their_photo_and_their_class_and_can_be_undone(app, folder):
    def labels(path):
        return [stroke["label"] for stroke in app.strokes(path)]

    before = app.lay_out("oak/1.png", "elm/2.png", "_unlabelled/3.png")
    read = as_train_reads(folder)
    first = app.scribble("_unlabelled/3.png", "oak", (0.1, 0.1), (0.4, 0.9))
    app.scribble("_unlabelled/3.png", "elm", (0.8, 0.5))
    assert (as_train_reads(folder), app.counts["oak"], labels("oak/1.png")) == (read, 1, [])
    line = {"points": [[0.5, 2]], "width": 0.1}
    assert "outside the photo" in app.refusal("/scribble", id=ids("oak/1.png")[0], label="oak", line=line)

    app.move("elm", "_unlabelled/3.png")
    app.post("/rename-class", label="oak", name="ash")
    assert labels("elm/3.png") == ["ash", "elm"]
    assert "First undo" in app.refusal("/undo", id=first)
    app.post("/erase", id=ids("elm/3.png")[0], strokes=[app.strokes("elm/3.png")[1]["id"]])
    assert labels("elm/3.png") == ["ash"]
    app.post("/remove-class", label="ash")
    app.post("/classes", name="ash")
    assert (labels("elm/3.png"), app.state["scribbled"]["photos"]) == ([], [])
    assert "two classes or more" in app.refusal("/train", source="scribbles")
    for _ in range(3):
        app.undo()
    assert labels("elm/3.png") == ["ash", "elm"]
    while app.undo()["last"]:
        pass
    assert (files_in(folder), list(folder.glob("*/.*"))) == (before, [])


@pytest.mark.slow
def test_scribbles_on_one_photo_teach_shares(app, folder):
    # It is stored on its side, and the strokes are on the upright photo.
    (turned := Image.Exif())[0x0112] = 6
    halves(0.5, 1).transpose(Image.Transpose.ROTATE_90).save(folder / "1.png", exif=turned)
    for label, x in ("stones", 0.2), ("ignore", 0.8):
        app.post("/classes", name=label)
        app.scribble("1.png", label, (x, 0.1), (x - 0.1, 0.5), (x + 0.1, 0.9), width=0.1)
    app.post("/train", source="scribbles")
    assert app.finish()["activity"]["error"].startswith('"ignore" would be taken to mean no label.')
    app.post("/rename-class", label="ignore", name="dust")
    model = app.train(source="scribbles")["model"]
    assert (model["source"], model["stale"], "--" in json.dumps(model)) == ("scribbles", False, False)
    try_on(app, "new.png", as_png(halves(0.25, 2)))
    (row,) = sheet(app)
    assert (float(row["share_stones"]), float(row["share_dust"])) == pytest.approx((0.25, 0.75), abs=0.1)
    app.move("dust", "1.png")
    assert not app.state["model"]["stale"]
    app.scribble("dust/1.png", "dust", (0.9, 0.9))
    assert app.state["model"]["stale"]
    assert not app.undo()["model"]["stale"]
