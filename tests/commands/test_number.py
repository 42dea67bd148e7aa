"""A model of numbers, through every command."""

import csv
import io
import json
import pickle
import re
from pathlib import Path

import numpy as np
import pytest
from clouds import linear, measured, save_table

import tellapart


@pytest.fixture(scope="module")
def clay(tmp_path_factory):
    """The first photo's number is a slip of the pen."""
    photos, numbers = measured(60)
    numbers[0] += 40
    return save_table(tmp_path_factory.mktemp("numbers") / "clay", photos, numbers, "Clay (%)")


@pytest.fixture(scope="module")
def result(clay):
    return tellapart.train(clay, clay.parent, number=True, **linear() | {"report": True})


@pytest.fixture
def new(tmp_path):
    return save_table(tmp_path / "new", *measured(20, seed=1), "Clay (%)")


def test_the_terminal_gives_the_error_beside_guessing_with_its_unit(run, clay, result):
    done = run("train", clay, "--number", "--backbone", linear()["backbone"], "--size", 28, "--csv", "s.csv")
    error, guess = f"{result.score.error:.3g} %", f"{result.score.baseline.error:.3g} %"
    assert re.search(f"Mean absolute error +{error} .* {guess}", done.stdout)
    assert f"off by {error} on average, over 60 photos" in done.stdout
    assert "class" not in done.stdout + done.stderr
    rows = list(csv.DictReader(io.StringIO(Path("s.csv").read_text("utf-8-sig"))))
    assert list(rows[0]) == list(result.rows()[0]) == ["path", "true", "predicted", "low", "high", "verdict"]
    errors = [abs(float(row["true"]) - float(row["predicted"])) for row in rows]
    assert np.mean(errors) == pytest.approx(result.score.error, rel=1e-4)


def test_the_page_plots_every_photo_and_shows_the_largest_errors(result):
    page = Path(result.report).read_text("utf-8")
    assert page.count("<circle") == len({(each.true, each.predicted) for each in result.scored}) > 55
    errors = page.partition('id="errors"')[2].partition("</section>")[0]
    assert errors.count("with a heat map") == 2
    assert re.search(r"<bdi>(\d+\.png)", errors)[1] == "0.png"


def test_training_and_audit_doubt_the_slip(run, clay, result, new):
    done = run("audit", clay, "--number", "--backbone", linear()["backbone"], "--json")
    audited = [(each["kind"], Path(each["paths"][0]).name) for each in json.loads(done.stdout)["findings"]]
    trained = [(each.kind, Path(each.paths[0]).name) for each in result.findings]
    assert "label these" not in run("audit", new, "--number", "--backbone", linear()["backbone"]).stdout
    for found in audited, trained:
        assert [name for kind, name in found if kind == "suspect-label"] == ["0.png"]


def test_predict_gives_a_value_and_an_interval(run, result, new):
    photo = new / "2.png"
    answer = tellapart.load(result.model).predict(photo)
    assert isinstance(answer, tellapart.Estimate)
    low, high = answer.interval
    assert json.loads(run("predict", result.model, photo, "--json", "--top", 2).stdout) == {
        "path": str(photo),
        "value": answer.value,
        "interval": [low, high],
        "verdict": "sure",
    }
    line = f"{photo}: {answer.value:.3g} % ({low:.3g} to {high:.3g}), sure"
    assert run("predict", result.model, photo).stdout == f"{line}\n"
    assert run("explain", result.model, photo).stdout.startswith(f"{line}. Wrote ")
    assert f"{answer.value:.3g} ({low:.3g} to" in answer._repr_html_()


def test_a_failure_fits_among_the_rows(run, result, new):
    photos = "missing.png", new / "2.png"
    answers = pickle.loads(pickle.dumps(tellapart.predict(result.model, *photos)))
    header, failed, answered = csv.reader(
        run("predict", result.model, *photos, "--csv", status=1).stdout.splitlines()
    )
    assert header == list(answers[:1].rows()[0]) == ["path", "value", "low", "high", "verdict", "error"]
    assert failed[1:5] == [""] * 4
    assert list(map(float, answered[1:4])) == pytest.approx([answers[1].value, *answers[1].interval], 1e-6)
    assert "1 failed and 1 sure" in answers._repr_html_()


def test_info_and_the_notebook_name_what_is_measured(run, result):
    assert "Measures:   Clay, in %" in run("info", result.model).stdout
    for shown in result, result.score, result.card:
        assert f"{result.score.error:.3g} %" in shown._repr_html_()
    assert result.score.rows()[0]["guessing"] == result.score.baseline.error


def test_evaluate_and_export_score_new_photos(run, result, new):
    score = tellapart.evaluate(result.model, new).score
    assert score.error < score.baseline.error / 3
    assert f"Mean absolute error {score.error:.3g} %" in run("evaluate", result.model, new).stdout
    exported = tellapart.export(result.model, data=new)
    assert exported.score.error == pytest.approx(score.error, rel=0.1)
    assert (exported.labels, list(Path().glob("*.txt"))) == (None, [])


def test_the_models_own_column_is_scored_among_others(result, new):
    score, table = tellapart.evaluate(result.model, new).score, new / "labels.csv"
    table.write_text(table.read_text().replace("file,", "file,Sand %,").replace(".png,", ".png,7,"))
    assert tellapart.evaluate(result.model, new).score == score


def test_a_narrow_interval_gets_the_digits_that_show_it():
    answer = tellapart.Estimate(None, 99.9312, (99.9287, 99.9341), "sure")
    assert answer.in_words("%") == "99.9312 % (99.9287 to 99.9341)"


def test_numbers_in_another_unit_are_refused(result, here):
    with pytest.raises(tellapart.DataError, match='in "g", and the model answers in "%"'):
        tellapart.evaluate(result.model, save_table(here / "new", *measured(5, seed=1), "Clay (g)"))


def test_tiny_numbers_survive_a_sheet_and_a_limit(here):
    photos, numbers = measured(30)
    data = save_table(here / "data", photos, numbers * -1e-9)
    result = tellapart.train(data, number=True, limit=20, csv="s.csv", **linear() | {"report": True})
    rows = csv.DictReader(io.StringIO(Path("s.csv").read_text("utf-8-sig")))
    assert [float(row["true"]) for row in rows] == pytest.approx([each.true for each in result.scored], 1e-6)
    assert result.score.n == 20


@pytest.mark.slow
def test_the_server_answers_and_describes_numbers(result, new):
    from web.serving import serving

    with serving(result.model) as client:
        photo, described = (new / "3.png").read_bytes(), client.get("/openapi.json").json()
        for route, body in {"/predict": photo, "/explain": photo, "/model": None}.items():
            method = "post" if body else "get"
            schema = described["paths"][route][method]["responses"]["200"]["content"]["application/json"]
            name = re.search(r"schemas/(\w+)", str(schema))[1]
            answer = client.request(method, route, content=body).json()
            assert list(answer) == described["components"]["schemas"][name]["required"]
            assert "error" in answer["score"] if body is None else "interval" in answer
