import csv
import json
import os
import pickle
import shutil
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
from drawn import draw_classes, soil_picture
from PIL import Image

import tellapart


def test_a_bad_photo_gets_an_error_row_and_the_rest_go_on(run, trained, soil):
    Path("broken.jpg").write_bytes(b"\xff\xd8\xff\xe0 cut short")
    finished = run("predict", trained.model, "broken.jpg", soil / "test/sand", "gone.png", "--json", status=1)
    broken, *good, gone = map(json.loads, finished.stdout.splitlines())
    assert (set(broken), broken["path"], gone["path"]) == ({"path", "error"}, "broken.jpg", "gone.png")
    assert [Path(row["path"]).name for row in good] == ["100.png", "101.png", "102.png", "103.png"]
    for row in good:
        assert (row["label"], row["probability"]) == ("sand", row["probabilities"]["sand"])
        assert sum(row["probabilities"].values()) == pytest.approx(1)


@pytest.mark.slow
def test_verdicts(demo):
    answers = {Path(answer.path).stem: (answer.verdict, answer.shortlist) for answer in demo.predictions}
    assert (answers["gravel"], answers["not-soil"]) == (("sure", ("gravel",)), ("unfamiliar", ()))


def test_a_tilde_that_the_shell_left_is_the_home_folder(run, trained, soil, monkeypatch):
    for name in "HOME", "USERPROFILE":
        monkeypatch.setenv(name, str(soil))
    finished = run("predict", trained.model, "~/test/sand", "~/test/silt/*0.png", "--json")
    assert [json.loads(line)["label"] for line in finished.stdout.splitlines()] == [*["sand"] * 4, "silt"]
    assert tellapart.load(trained.model).predict("~/test/silt/100.png").label == "silt"


def test_top_and_csv(run, trained, soil):
    photo = soil / "test/silt/100.png"
    assert (
        len(json.loads(run("predict", trained.model, photo, "--top", 2, "--json").stdout)["probabilities"])
        == 2
    )
    printed = run("predict", trained.model, "--csv", photo, "--top", 9).stdout
    [row] = csv.DictReader(printed.splitlines())
    assert (row["label"], {row["label_2"], row["label_3"]}) == ("silt", {"sand", "gravel"})
    for _ in range(2):
        run("predict", trained.model, photo, "--top", 3, "--csv", "out.csv")
        assert Path("out.csv").read_text("utf-8-sig") == printed


def test_chatty_answers_vary(run, trained, soil):
    lines = run("predict", trained.model, soil / "train/gravel", "--chatty").stdout.splitlines()
    sentences = {line.partition(".png: ")[2] for line in lines}
    assert len(sentences) > 1
    assert all("gravel" in sentence for sentence in sentences)


def test_every_form_of_a_photo_gives_the_same_answer(trained, soil):
    path, model = soil / "test/sand/101.png", tellapart.load(trained.model)
    with Image.open(path) as image:
        forms = [path, str(path), path.read_bytes(), image, np.asarray(soil_picture("sand", 101))]
        answers = [model.predict(form) for form in forms]
        assert list(model.predict_all(forms)) == answers
    assert [answer.path for answer in answers] == [str(path), str(path), None, None, None]
    assert all(answer.probabilities == answers[0].probabilities for answer in answers)
    assert list(model.predict_all(np.stack([forms[-1]] * 2))) == answers[-2:]
    with pytest.raises(tellapart.PhotoError, match="predict_all"):
        model.predict(soil)


def test_a_prediction_is_immutable_and_can_be_pickled(trained):
    answer = tellapart.load(trained.model).predict(soil_picture("sand", 0))
    with pytest.raises(TypeError):
        answer.probabilities["sand"] = 0
    assert pickle.loads(pickle.dumps(answer)) == answer


def test_any_name_survives_a_legacy_console_and_a_spreadsheet(run, here):
    draw_classes(here / "data", range(3), {"=砂[red]": "sand", "gravier é": "gravel"})
    assert r"=\u7802[red]" in run("train", "data", PYTHONIOENCODING="ascii").stdout
    shutil.copy(here / "data/=砂[red]/0.png", "photo.png")
    assert (
        json.loads(run("predict", "data.onnx", "photo.png", "--json", PYTHONIOENCODING="ascii").stdout)[
            "label"
        ]
        == "=砂[red]"
    )
    assert (
        "photo.png,'=砂[red],"
        in run("predict", "data.onnx", "photo.png", "--csv", PYTHONIOENCODING="ascii").stdout
    )


@pytest.mark.slow
@pytest.mark.parametrize("can_be_sure", [True, False])
def test_predict_loads_nothing_that_only_training_needs(soil, tmp_path, can_be_sure):
    trained = tellapart.train(soil, tmp_path, sure=0.6 if can_be_sure else 0.999, report=False)
    assert trained.card.trust.can_be_sure == can_be_sure
    program = """
import atexit, os, runpy, sys
os.environ.pop("ORT_DISABLE_TELEMETRY", None)
at_load = []
def watch(event, details):
    if event == "import" and details[0] == "onnxruntime":
        at_load.append(os.environ.get("ORT_DISABLE_TELEMETRY"))
        os.environ["ORT_DISABLE_TELEMETRY"] = "1"
sys.addaudithook(watch)
atexit.register(lambda: print(at_load[0], *sys.modules))
runpy.run_module("tellapart", run_name="__main__")"""
    words = [sys.executable, "-c", program, "predict", trained.model, soil / "test/sand/100.png"]
    telemetry_off, *modules = subprocess.check_output(words, text=True).splitlines()[-1].split()
    assert telemetry_off == "1"
    assert not {"torch", "scipy", "onnx", "huggingface_hub", "httpx", "tqdm", "tellapart.reports.page"} & set(
        modules
    )


def test_explain_writes_a_picture_for_each_photo_even_if_names_repeat(run, trained, soil):
    photos = [soil / "test" / kind / "100.png" for kind in ("sand", "gravel")]
    finished = run("explain", trained.model, *photos, "gone.jpg", "--json", status=1)
    sand, gravel, gone = map(json.loads, finished.stdout.splitlines())
    assert (sand["label"], gravel["label"], set(gone)) == ("sand", "gravel", {"path", "error"})
    assert Path(sand["picture"]).read_bytes() != Path(gravel["picture"]).read_bytes()


@pytest.mark.parametrize("corner", [(0, 0), (0, 1), (1, 0)])
@pytest.mark.slow
def test_the_heat_lies_where_the_class_is(demo, corner):
    picture = soil_picture("silt", 100).copy()
    row, column = corner
    picture.paste(soil_picture("gravel", 100).crop((0, 0, 80, 80)), (80 * column, 80 * row))
    _, evidence = tellapart.load(demo.training.model).explain(picture, "gravel")
    quarters = evidence.reshape(2, 8, 2, 8).sum(axis=(1, 3))
    assert quarters[corner] > 0.6 * quarters.sum()


@pytest.mark.parametrize(
    ("name", "cell"),
    [
        ("=1+1", "'=1+1"),
        (" @SUM(A1)", "' @SUM(A1)"),
        ("+ve", "'+ve"),
        ("-2+3", "'-2+3"),
        ("-20", "-20"),
        ('a, "b"\nc', 'a, "b"\nc'),
    ],
)
def test_names_stay_text_in_csv(run, trained, name, cell):
    printed = run("predict", trained.model, "--csv", "first.jpg", "--", name, status=1).stdout
    *_, row = csv.reader(printed.splitlines(keepends=True))
    assert row[0] == cell


def test_names_cannot_steer_the_terminal(run, trained):
    shown = run("predict", trained.model, "é\x1b[2J\r\x9b\u202e\udcff", status=1).stdout
    assert shown.startswith(r"é\x1b[2J\r\x9b\u202e\udcff: error")


@pytest.mark.slow
def test_a_terminal_gets_a_bar_that_makes_way_for_the_answers(trained, soil, here):
    screen, terminal = pytest.importorskip("pty").openpty()
    words = [sys.executable, "-m", "tellapart", "compose", trained.model, soil / "test/sand", "--grid", "2"]
    environment, shown = os.environ | {"TQDM_MININTERVAL": "0"}, b""
    with subprocess.Popen(words, stdout=terminal, stderr=terminal, env=environment), suppress(OSError):
        os.close(terminal)
        while more := os.read(screen, 65536):
            shown += more
    os.close(screen)
    assert b" [##########----------] 50%, 00:0" in shown
    *left, last = (line.rpartition("\r")[2] for line in shown.decode().split("\r\n"))
    answers = [line.partition(": ")[0] for line in left if ".png" in line]
    assert (answers, last) == ([str(path) for path in sorted(soil.glob("test/sand/*"))], "")
