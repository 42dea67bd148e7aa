import json
import shutil
from pathlib import Path

from drawn import draw_classes, soil_picture

import tellapart


def test_evaluate_repeats_the_score_from_training(run, trained, soil):
    assert tellapart.evaluate(trained.model, soil).score == trained.score
    assert Path("soil-evaluation.html").exists()
    result = json.loads(run("evaluate", trained.model, soil / "test", "--json", "--no-report").stdout)
    assert (result["used"], result["skipped"], result["score"]["accuracy"]) == (12, [], 1)


def test_classes_go_by_name_not_by_position(trained, here):
    draw_classes(here / "new", range(100, 104), {"SILT": "silt", "Sand": "sand", "clay": "gravel"})
    result = tellapart.evaluate(trained.model, "new")
    assert (result.score.n, result.score.accuracy) == (8, 1)
    assert {skip.reason for skip in result.skipped} == {'The model has no class "clay".'}
    assert tellapart.evaluate(trained.model, "new", rename={"clay": "gravel"}).score.n == 12


def test_photos_that_the_model_learned_from_are_not_scored_even_if_saved_anew(run, trained, soil, here):
    data = shutil.copytree(soil / "test", here / "mixed")
    soil_picture("sand", 3).save(data / "sand/seen.bmp")
    finished = run("evaluate", trained.model, data, "--json")
    result = json.loads(finished.stdout)
    assert (result["used"], result["score"]["n"]) == (13, 12)
    assert [Path(photo["path"]).name for photo in result["left_out"]] == ["seen.bmp"]
    assert "training data: 1 photo" in finished.stderr
    assert "All 42 photos" in run("evaluate", trained.model, soil / "train", status=2).stderr


def test_audit_finds_what_was_planted(run, soil, here):
    data = shutil.copytree(soil, here / "data")
    shutil.copy(data / "train/sand/1.png", data / "train/sand/twin.png")
    shutil.copy(data / "train/gravel/2.png", data / "test/gravel/leak.png")
    shutil.move(data / "train/gravel/5.png", data / "train/silt/misfiled.png")
    result = json.loads(run("audit", "data", "--json").stdout)
    found = {f["kind"]: {Path(path).name for path in f["paths"]} for f in reversed(result["findings"])}
    assert found["duplicate"] == {"1.png", "twin.png"}
    assert found["leak"] == {"2.png", "leak.png"}
    assert found["suspect-label"] == {"misfiled.png"}
    assert (result["used"], result["report"]) == (56, "data-audit.html")
    assert "misfiled.png" in run("audit", "data").stdout


def test_audit_takes_data_that_cannot_be_trained_on(run, here):
    draw_classes(here / "data", range(1), ["sand"])
    (here / "data/silt").mkdir()
    (here / "data/silt/cut.jpg").write_bytes(b"\xff\xd8\xff")
    result = json.loads(run("audit", "data", "--json").stdout)
    assert (result["used"], len(result["skipped"])) == (1, 1)
