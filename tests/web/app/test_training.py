"""Training and what follows from it: versions, doubts, suggestions and answers."""

import errno
import os
import shutil
import threading
from dataclasses import replace
from pathlib import Path

import pytest
from drawn import draw_classes, soil_picture
from PIL import Image
from web.app.driving import as_png, downloaded, files_in, ids, lay_out, png, running, sheet, try_on

import tellapart

# Each trains a model or several.
pytestmark = pytest.mark.slow

TWO = "gravel", "silt"


def cards(app):
    return {card["kind"]: card for card in app.get("/doubts").json()["cards"]}


def watching(monkeypatch, on_event):
    """`on_event` gets each event of a training before the app does, and the model's path."""
    train = tellapart.train

    def watched(data, output, on_progress, **options):
        def relay(event):
            on_event(event, output)
            on_progress(event)

        return train(data, output, on_progress=relay, **options)

    monkeypatch.setattr(tellapart, "train", watched)


def test_answers_are_remembered_through_restarts_and_further_training(folder, published):
    draw_classes(folder, range(8), {"=gravel": "gravel", "silt": "silt"})
    (folder / "silt/wrong.png").write_bytes(png("gravel", 9))
    shutil.copy(folder / "silt/1.png", folder / "silt/again.png")
    with running(folder) as app:
        assert app.train()["doubts"] == 2
        suspect, copies = cards(app).values()
        assert (suspect["photos"][0]["name"], suspect["likelier"]) == ("wrong.png", "=gravel")
        both = ids("silt/1.png", "silt/again.png")
        assert "at least one" in app.refusal("/answer", key=copies["key"], remove=both)
        app.post("/answer", key=suspect["key"], remove=[])
    with running(folder) as app:
        assert (app.state["doubts"], app.state["model"]["stale"]) == (1, False)
        assert app.post("/rename-class", label="silt", name="fine")["project"]["model"]["stale"]
        model = app.train()["model"]
        assert list(cards(app)) == ["duplicate"]
        assert "labels" not in model["summary"][-1]

        tried = try_on(app, "@new.png", png("gravel", 10))
        try_on(app, "empty", b"")
        answer = downloaded(app).predict(png("gravel", 10))
        assert tried["prediction"]["probabilities"] == pytest.approx(answer.probabilities)
        good, bad = sheet(app)
        assert (good["path"], good["label"], good["label_2"]) == ("'@new.png", "'=gravel", "fine")
        assert "empty" in bad["error"]

    plain = tellapart.train(folder, folder.parent / "plain.onnx", report=False)
    assert (plain.classes, plain.used, plain.skipped) == (("=gravel", "fine"), 18, ())
    assert plain.score.accuracy == model["score"]["accuracy"]


def test_doubts_follow_a_rename_and_return_when_an_answered_photo_is_misfiled(app, folder, published):
    draw_classes(folder, range(8), TWO)
    (folder / "silt/wrong.png").write_bytes(png("gravel", 9))
    app.train()
    assert app.post("/remove-class", label="gravel")["project"]["doubts"] == 0
    app.undo()
    app.post("/rename-class", label="silt", name="fine")
    app.post("/rename-class", label="gravel", name="silt")
    (doubt,) = cards(app).values()
    assert (doubt["photos"][0]["path"], doubt["likelier"]) == ("fine/wrong.png", "silt")
    app.post("/answer", key=doubt["key"], remove=[], move_to="silt")
    app.move("fine", "silt/wrong.png")
    assert app.train()["doubts"] == 1
    while app.undo()["last"]:
        pass
    (doubt,) = cards(app).values()
    assert (doubt["photos"][0]["path"], doubt["likelier"]) == ("silt/wrong.png", "gravel")


def test_the_best_copy_comes_first_and_a_doubt_is_about_photos_and_not_names(app, folder):
    draw_classes(folder, range(8), TWO)
    original = soil_picture("silt", 1)
    original.resize((2 * original.width, 2 * original.height)).save(folder / "silt/larger.png")
    app.train()
    copies = cards(app)["duplicate"]
    sizes = [(photo["name"], photo["pixels"][0], photo["bytes"]) for photo in copies["photos"]]
    assert sizes == [
        (name, factor * original.width, (folder / "silt" / name).stat().st_size)
        for name, factor in (("larger.png", 2), ("1.png", 1))
    ]
    app.post("/answer", key=copies["key"], remove=ids("silt/1.png"))
    app.drop({"1.png": png("silt", 20)}, "silt")
    assert (app.state["doubts"], app.state["model"]["stale"]) == (0, True)
    app.undo()
    app.undo()
    assert (app.state["doubts"], app.state["model"]["stale"]) == (1, False)


def test_a_specimen_in_two_splits_is_moved_to_one_and_not_taken_for_copies(app, folder):
    for at, place in enumerate(["train/a", "train/b", "train/c", "test/c", "test/d"]):
        split, group = place.split("/")
        kinds = {f"gravel/{group}1": "gravel"} | ({} if place == "test/c" else {f"silt/{group}2": "silt"})
        draw_classes(folder / split, range(3 * at, 3 * at + 3), kinds)
    app.train()
    key = cards(app)["specimen"]["key"]
    assert "one specimen" in app.refusal("/answer", key=key, remove=ids("test/gravel/c1/9.png"))
    app.post("/answer", key=key, remove=[], split="train")
    assert [path.rpartition("/")[0] for path in files_in(folder) if "/c1/" in path] == ["train/gravel/c1"] * 6
    assert "specimen" not in cards(app)


def test_the_model_that_suggests_is_the_model_and_a_second_batch_keeps_it(app, folder):
    def suggested():
        pile = app.get("/pile").json()["cards"]
        return [card["suggestion"] and card["suggestion"]["label"] for card in pile]

    draw_classes(folder, range(8), TWO)
    app.drop({"new.png": png("gravel", 10)}, "_unlabelled")
    first = app.train("/suggest")["model"]
    assert (suggested(), first["photos"], first["stale"]) == (["gravel"], 16, False)
    app.move("gravel", "_unlabelled/new.png")
    app.drop({"new.png": png("silt", 10)}, "_unlabelled")
    assert (suggested(), app.state["suggested"]["missing"]) == ([None], 1)
    assert (app.train("/suggest")["model"]["run"], suggested()) == (first["run"], ["silt"])
    assert app.train()["suggested"]["missing"] == 1
    app.move("silt", "_unlabelled/new.png")
    assert app.train("/suggest", retrain=True)["model"]["photos"] == 18


def test_the_rest_is_sorted_by_class_or_by_verdict_as_one_change(app, folder):
    draw_classes(folder, range(40), TWO)
    for kind in TWO:
        for seed in range(50, 54):
            (folder / f"{kind}{seed}.png").write_bytes(png(kind, seed))
    (folder / "broken.png").write_bytes(b"no photo")
    Image.new("RGB", (200, 200), "magenta").save(folder / "strange.png")
    before, suggested = files_in(folder), app.train("/suggest")["suggested"]
    counts = dict(suggested["classes"])
    photos = app.get("/photos", shelf="_unlabelled", suggested="silt").json()
    certainties = [photo["suggestion"]["probability"] for photo in photos]
    assert (suggested["missing"], certainties) == (0, sorted(certainties))
    assert [photo["name"][:4] for photo in photos] == ["silt"] * counts["silt"] != []

    assert "have changed" in app.refusal("/accept", label="silt", count=counts["silt"] + 1)
    app.post("/rename-class", label="silt", name="fine")
    app.post("/accept", label="fine", count=counts["silt"])
    assert (app.counts["fine"], app.counts["gravel"]) == (40 + counts["silt"], 40)
    app.undo()
    app.undo()
    state = app.post("/accept", count=suggested["sure"])["project"]
    assert state["last"]["text"] == f"Moved {suggested['sure']} photos to 2 classes"
    moved = files_in(folder).keys() - before.keys()
    assert all(Path(path).name.startswith(Path(path).parent.name) for path in moved)
    assert {"broken.png", "strange.png"} <= files_in(folder).keys()
    app.undo()
    assert files_in(folder) == before


def test_a_model_that_was_given_time_is_kept_and_can_be_gone_back_to(app, folder):
    draw_classes(folder, range(3), TWO)
    timed = app.train(seconds=20)["model"]
    contents = app.get("/model.onnx").content
    for _ in range(6):
        state = app.train()
    assert [version["budget"] for version in state["versions"]] == [None] * 5 + [20]
    assert app.post("/use-version", run=timed["run"])["project"]["model"] == timed
    with running(folder) as again:
        assert again.get("/model.onnx").content == contents
    shutil.rmtree(folder / ".tellapart/models")
    assert app.get().json()["project"]["model"] is None


def test_the_best_model_of_a_killed_training_is_offered(app, folder, tmp_path, monkeypatch):
    def kill(event, model):
        if model.exists() and not killed.exists():
            shutil.copytree(folder, killed)

    killed = tmp_path / "killed"
    draw_classes(folder, range(3), TWO)
    earlier = app.train()["model"]["run"]
    watching(monkeypatch, kill)
    app.train(seconds=20)
    app = app.open(killed)
    rescued, _ = app.state["versions"]
    assert (rescued["unfinished"], rescued["budget"], app.state["model"]["run"]) == (True, 20, earlier)
    model = app.post("/use-version", run=rescued["run"])["project"]["model"]
    assert (model["stale"], model["has_report"], model["score"]["n"]) == (False, False, 6)
    assert try_on(app, "new.png", png("silt", 9))["prediction"]["label"] == "silt"


def test_a_timed_training_says_why_it_is_scored_on_fewer_photos(app, folder, monkeypatch):
    def choosy(*places, train=tellapart.train, **options):
        result = train(*places, **options)
        return replace(result, score=replace(result.score, n=4)) if options["time"] else result

    monkeypatch.setattr(tellapart, "train", choosy)
    draw_classes(folder, range(3), TWO)
    assert "scored on" not in " ".join(app.train()["model"]["summary"])
    assert "scored on 4 of the 6 photos" in " ".join(app.train(seconds=20)["model"]["summary"])


def test_the_demo_is_drawn_again_if_interrupted_and_marks_its_model_as_synthetic(monkeypatch):
    with running() as app:
        with monkeypatch.context() as broken:
            broken.setattr(Image.Image, "save", lambda *_, **__: Path("/nowhere/at/all").read_bytes())
            assert app.client.post("/api/demo").status_code == 422
        assert app.client.get("/api/home").json()["projects"] == []
        app = app.open(Path(app.client.post("/api/demo").json()["path"]))
        assert app.counts == {"gravel": 20, "sand": 21, "silt": 21, "_unlabelled": 24}
        app.train()
        assert downloaded(app).card.synthetic
        assert "trained on synthetic data" in app.get("/report.html").text
        for kind in "gravel", "sand", "silt":
            app.post("/remove-class", label=kind)
        draw_classes(app.folder, range(3), TWO)
        app.train()
        assert not downloaded(app).card.synthetic


def test_no_score_leaves_the_server_before_a_second_recording(app):
    for kind in TWO:
        app.post("/classes", name=kind)
    for seeds, waiting in (range(4), list(TWO)), (range(4, 8), []):
        for kind in TWO:
            app.drop({f"{seed}.png": png(kind, seed) for seed in seeds}, kind, recorded=True)
        state = app.train()
        assert state["model"]["once_recorded"] == waiting
        assert (state["model"]["score"] is None) == (state["versions"][0]["score"] is None) == bool(waiting)
        assert app.client.get(f"{app.base}/report.html").status_code == (422 if waiting else 200)
    assert state["model"]["score"]["groups"] == 4


def test_the_table_of_answers_tells_mixtures_strangers_and_namesakes_apart(app, folder):
    draw_classes(folder, range(24), TWO)
    app.train(compose=True)
    mixed = soil_picture("silt", 30).copy()
    mixed.paste(soil_picture("gravel", 30).crop((0, 0, mixed.width // 2, mixed.height)))
    strange = Image.new("RGB", mixed.size, "magenta")
    for photo in png("silt", 31), as_png(mixed), png("silt", 31), as_png(strange), as_png(mixed):
        try_on(app, "1.png", photo)
    pure, mixture, stranger = sheet(app)
    assert [row["path"] for row in (pure, mixture, stranger)] == ["1.png", "1 (2).png", "1 (3).png"]
    assert (pure["label"], float(pure["share_silt"])) == ("silt", pytest.approx(1, abs=0.2))
    assert (mixture["verdict"], mixture["label"]) == ("mixture", "")
    assert float(mixture["share_silt"]) == pytest.approx(0.5, abs=0.15)
    assert (stranger["verdict"], stranger["label"], stranger["probability"]) == ("unfamiliar", "", "")
    assert "a smaller width." in try_on(app, "1.png", as_png(mixed), span=50)["unmeasured"]


def test_photos_stay_put_during_training_and_cancelling_leaves_nothing(app, folder, monkeypatch):
    def endless(data, output, on_progress, **options):
        output.write_bytes(b"an early model")
        while not threading.Event().wait(0.01):
            on_progress(tellapart.Progress("Learning"))

    monkeypatch.setattr(tellapart, "train", endless)
    lay_out(folder, "oak/1.png", "elm/1.png")
    app.post("/train", seconds=60)
    assert "Wait until it is done" in app.refusal("/remove", ids=ids("oak/1.png"))
    app.post("/stop", keep=False)
    state = app.finish()
    assert (state["activity"]["state"], state["model"]) == ("cancelled", None)
    assert not list(folder.rglob("*.onnx"))


def test_cancel_holds_after_the_last_sign_of_progress(app, folder, monkeypatch):
    def cancelled_late(*places, train=tellapart.train, **options):
        result = train(*places, **options)
        app.post("/stop", keep=False)
        return result

    monkeypatch.setattr(tellapart, "train", cancelled_late)
    draw_classes(folder, range(3), TWO)
    app.post("/train")
    state = app.finish()
    assert (state["activity"]["state"], state["versions"]) == ("cancelled", [])


@pytest.mark.parametrize("after", ["nothing", "model.onnx", "scored.csv"])
def test_finishing_early_gives_a_model_whenever_it_is_asked_for(app, folder, monkeypatch, after):
    def ask_to_finish(event, model):
        if after == "nothing" or model.with_name(after).exists():
            app.post("/stop", keep=True)

    watching(monkeypatch, ask_to_finish)
    draw_classes(folder, range(3), TWO)
    app.train(seconds=20)
    assert "How good is it?" in app.get("/report.html").text


@pytest.mark.parametrize(
    ("said", "shown"),
    [
        ("And 9 more. --json lists them all.", "And 9 more."),
        ("--time 60s is too short for --compose.", "A time of 60s is too short for measuring mixtures."),
        ("It has few. Add photos, or merge classes with --rename.", "It has few. Add photos."),
        (
            "It is offline. Check the network, or copy a.bin and pass --backbone X.",
            "It is offline. Check the network.",
        ),
        ("It has 3 groups (--group none turns this off).", "It has 3 groups."),
        (
            "These are no classes. To learn them, use train --number.",
            "These are no classes. To learn them, choose “A number”.",
        ),
        ("It failed. Check the network. Run `tellapart cache --clear`.", "It failed. Check the network."),
    ],
)
def test_a_refusal_is_told_without_the_command_lines_options(app, folder, monkeypatch, said, shown):
    def refusing(*places, **options):
        raise tellapart.OptionError(said)

    monkeypatch.setattr(tellapart, "train", refusing)
    lay_out(folder, "oak/1.png", "elm/1.png")
    app.post("/train")
    assert app.finish()["activity"]["error"] == shown


def test_the_first_training_downloads_the_weights_or_says_why_it_cannot(app, folder, published, hub):
    draw_classes(folder, range(3), TWO)
    hub.publish("small")
    hub.is_up = False
    app.post("/train")
    error = app.finish()["activity"]["error"]
    assert ("download" in error, "--" in error) == (True, False)
    hub.is_up = True
    assert app.train()["model"]["photos"] == 6
    assert hub.asked


def test_a_refusal_to_train_is_told_in_the_projects_terms(app, folder):
    lay_out(folder, "oak/1.png", "oak/2.png", "elm/1.png")
    app.post("/train")
    assert app.finish()["activity"]["error"].startswith('Class "elm" has 1 usable photo in elm;')


def test_a_class_that_must_not_be_missed_stays_so_through_a_rename_and_a_retrain(app, folder):
    draw_classes(folder, range(8), TWO)
    assert "no photos of" in app.refusal("/train", catch="sand")
    model = app.train(catch="silt", share=0.9)["model"]
    assert 'It names "silt" from a probability' in " ".join(model["summary"])
    assert "--" not in " ".join(model["summary"])
    assert app.post("/rename-class", label="silt", name="a=b")["project"]["model"]["catch"]["label"] == "a=b"
    app.train("/suggest", retrain=True)
    catch = downloaded(app).card.trust.catch
    assert (catch.label, catch.share) == ("a=b", 0.9)
    assert app.train()["model"]["catch"] is None


def test_versions_are_compared_on_new_photos_and_on_their_own_tests(app, folder):
    def rounds():
        app.train("/compare", run=old)
        found = app.get("/comparison").json()
        return found["rounds"], found["refusal"]

    draw_classes(folder, range(8), {"gravel": "silt", "silt": "gravel"})
    old = app.train()["model"]["run"]
    assert "different questions" in app.refusal("/compare", run=old)
    for kind, other in TWO, TWO[::-1]:
        for seed in range(8):
            (folder / kind / f"{seed}.png").rename(folder / other / f"{seed}.moved")
    for file in folder.glob("*/*.moved"):
        file.rename(file.with_suffix(".png"))
    app.train()
    app.post("/rename-class", label="silt", name="fine")
    (own,), refusal = rounds()
    assert "On the same 16 photos, accuracy went from 0.0% to 100.0%." in own["sentences"]
    assert ("training data" in refusal, "`" in refusal, str(folder) in refusal) == (True, False, False)

    draw_classes(folder, range(20, 25), {"gravel": "gravel", "fine": "silt"})
    (fresh, _), refusal = rounds()
    assert (fresh["sentences"][0], refusal) == ("The new model is better, by more than luck explains.", None)
    said = {
        (each["photo"]["shelf"], each["change"]["old"], each["change"]["new"]) for each in fresh["changes"]
    }
    assert said == {("fine", "gravel", "fine"), ("gravel", "fine", "gravel")}


def test_a_full_disk_ends_a_training_with_advice_and_keeps_the_model(app, folder, monkeypatch):
    def no_room(*_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    draw_classes(folder, range(3), TWO)
    before = app.train()["versions"]
    watching(monkeypatch, lambda *_: monkeypatch.setattr(os, "fsync", no_room))
    app.post("/train")
    state = app.finish()
    assert ("Make room" in state["activity"]["error"], state["versions"]) == (True, before)
    assert len(list((folder / ".tellapart/models").iterdir())) == 1
