"""A model of several labels, through every command."""

import csv
import io
import json
import re
from pathlib import Path

import numpy as np
import pytest
from clouds import linear, save_table, tagged

import tellapart

pytestmark = pytest.mark.usefixtures("here")


@pytest.fixture(scope="module")
def leaves(tmp_path_factory):
    """The first photo with scab is not labelled so, and two others have a label that cannot be seen."""
    photos, cells = tagged(90)
    slip = next(row for row, cell in enumerate(cells) if "scab" in cell)
    cells[slip] = cells[slip].replace("scab", "")
    cells[-2:] += ";<b>rare"
    return save_table(tmp_path_factory.mktemp("several") / "leaves", photos, cells), slip


@pytest.fixture(scope="module")
def result(leaves):
    return tellapart.train(leaves[0], leaves[0].parent, several=True, **linear() | {"report": True})


@pytest.fixture
def new(tmp_path):
    return save_table(tmp_path / "new", *tagged(20, seed=1))


def test_it_learns_each_label_though_one_has_two_examples(result):
    score = result.score
    assert result.classes == ("<b>rare", "mould", "rust", "scab")
    assert score.baseline.f1 < score.interval[0] < score.f1 < score.interval[1]
    assert [row["average_precision"] > 0.85 for row in score.rows()] == [False, True, True, True]
    assert (score.n, score.labels[0].n, score.labels[0].given) == (90, 2, 0)
    assert all(0.25 <= threshold <= 0.5 for threshold in result.card.trust.thresholds)


def test_the_report_has_each_label_as_text(run, result):
    page = Path(result.report).read_text("utf-8")
    assert "Average precision" in page
    assert "&lt;b&gt;rare" in page
    assert "<b>rare" not in page
    assert re.search(r"Label +Given from\n.*rare +\d\d%", run("info", result.model).stdout)
    assert "mould" in result._repr_html_() + result.score._repr_html_()


def test_training_and_the_audit_find_the_missing_label(leaves, result):
    audit = tellapart.audit(leaves[0], several=True, backbone=linear()["backbone"])
    assert audit.counts == result.counts
    [suspect] = [finding for finding in result.findings if finding.kind == "suspect-label"]
    assert suspect.paths == (str(leaves[0] / f"{leaves[1]}.png"),)
    assert 'is not labelled "scab"' in suspect.message


def test_predict_gives_labels_as_json_text_and_rows(run, result, new):
    paths, cells = [new / f"{row}.png" for row in range(20)], tagged(20, seed=1)[1]
    answers = [
        json.loads(line) for line in run("predict", result.model, *paths, "--json").stdout.splitlines()
    ]
    assert list(answers[0]) == ["path", "labels", "probabilities", "verdict"]
    assert [";".join(sorted(answer["labels"])) for answer in answers] == list(cells)
    assert ": no label, " in run("predict", result.model, *paths, "--top", 2).stdout
    [row] = tellapart.predict(result.model, paths[0]).rows()
    assert row["p_rust"] == pytest.approx(answers[0]["probabilities"]["rust"])
    assert Path(tellapart.explain(result.model, paths[0])[0].picture).is_file()


def test_evaluate_counts_as_the_definitions_do(run, result, here):
    photos, cells = tagged(40, seed=2)
    cells[:12] = "rust;unheard of"
    data = save_table(here / "noisy", photos, cells)
    done = tellapart.evaluate(result.model, data, csv="s.csv")
    answers = tellapart.predict(result.model, photos)
    true = np.array([[name in cell for name in result.classes] for cell in cells])
    given = np.array([[name in answer.labels for name in result.classes] for answer in answers])
    assert done.score.f1 == pytest.approx(2 * (true & given).sum() / (true.sum() + given.sum()))
    ranked = true[np.argsort([-answer.probabilities["rust"] for answer in answers]), 2]
    precisions = np.cumsum(ranked) / np.arange(1, 41)
    assert done.score.labels[2].average_precision == pytest.approx(precisions[ranked].mean())
    assert any('"unheard of"' in note for note in done.notes)
    rows = list(csv.DictReader(io.StringIO(Path("s.csv").read_text("utf-8-sig"))))
    assert np.mean([row["true"] == row["predicted"] for row in rows]) == done.score.all_right
    assert f"F1 {done.score.f1:.1%}" in run("evaluate", result.model, data).stdout


@pytest.mark.slow
def test_an_export_answers_alike(result, new):
    import onnxruntime

    exported, photos = tellapart.export(result.model, data=new), tagged(20, seed=1)[0]
    assert exported.score.f1 == tellapart.evaluate(result.model, new).score.f1
    session = onnxruntime.InferenceSession(exported.model)
    for photo, answer in zip(photos, tellapart.predict(exported.model, photos), strict=True):
        leads, verdict = session.run(["leads", "verdict"], {"photo": photo})
        assert set(np.array(result.classes)[leads >= 0]) == set(answer.labels)
        assert ("sure", "unsure", "unfamiliar")[verdict] == answer.verdict


def test_a_label_that_one_model_lacks_counts_against_it(leaves, result, new):
    old = tellapart.train(leaves[0], "old.onnx", several=True, rename={"rust": "_unlabelled"}, **linear())
    found = tellapart.compare(old.model, result.model, new)
    assert (found.lacks.old, found.broken, found.better) == (("rust",), 0, "new")
    assert found.fixed == sum("rust" in cell for cell in tagged(20, seed=1)[1])


@pytest.mark.slow
def test_the_server_answers(result, new):
    from web.serving import serving

    with serving(result.model) as client:
        expected = list(tellapart.predict(result.model, new / "3.png")[0].labels)
        for route in "/predict", "/explain":
            assert client.post(route, content=(new / "3.png").read_bytes()).json()["labels"] == expected
        assert client.get("/model").json()["score"]["f1"] == result.score.f1
        assert "Labelling" in client.get("/openapi.json").json()["components"]["schemas"]


def test_what_needs_one_class_is_refused(result, new):
    with pytest.raises(tellapart.ModelError, match="gives several labels"):
        tellapart.suggest(new, result.model)
    with pytest.raises(tellapart.ModelError, match="gives several labels"):
        tellapart.sort(new, to="sorted", model=result.model)


TABLES = {
    "semicolons": "file,labels\n0.png,rust;Scab\n1.png,scab\n2.png,\n3.png,rust; scab;",
    "bars": "file,tags\n0.png,rust|scab\n1.png,scab\n2.png,none\n3.png,scab | rust",
    "commas": 'file,label\n0.png,"rust, scab"\n1.png,scab\n2.png,\n3.png,"scab,rust"',
    "bare commas": "file,label\n0.png,rust,scab\n1.png,scab\n2.png\n3.png,scab,rust",
    "spaces": "file,tags\n0.png,rust scab\n1.png,scab\n2.png,\n3.png,scab  rust",
    "lists": "file,labels\n0.png,\"['rust', 'scab']\"\n1.png,['scab']\n2.png,[]\n3.png,\"['scab', 'rust']\"",
    "flags": "file,rust,scab\n0.png,1,1\n1.png,0,1\n2.png,0,0\n3.png,x,1",
    "flags by site": "file,site,rust,scab\n0.png,N,1,1\n1.png,N,0,1\n2.png,S,0,0\n3.png,S,1,1",
    "pluses": "file,label\n0.png,rust + scab\n1.png,scab\n2.png,\n3.png,rust+scab;rust",
    "columns": "file,label 1,label 2\n0.png,rust,scab\n1.png,,scab\n2.png,,\n3.png,scab,rust",
    "rows": "file,label\n0.png,rust\n0.png,scab\n1.png,scab\n2.png,\n3.png,scab\n3.png,rust\n3.png,rust",
}


def counted(table):
    data = save_table("data", *tagged(4))
    (data / "labels.csv").write_text(table)
    audit = tellapart.audit(data, several=True, backbone=linear()["backbone"], report=False)
    return audit.used, {count.name: count.train for count in audit.counts}


@pytest.mark.parametrize("table", TABLES.values(), ids=TABLES)
def test_every_way_to_write_them_reads_the_same_and_needs_the_flag(table):
    assert counted(table) == (4, {"rust": 2, "scab": 3})
    with pytest.raises(tellapart.DataError, match="--several"):
        tellapart.train("data", **linear())


@pytest.mark.parametrize(
    ("cells", "counts"),
    [
        (["leaf rust", "leaf miner", "", "?"], (3, {"leaf miner": 1, "leaf rust": 1})),
        (["leaf rust;rust", "rust", '"sand, fine"', "-"], (4, {"leaf rust": 1, "rust": 2, "sand, fine": 1})),
        (
            ["rust/scab", "rust", "scab", "rust and wet/dry"],
            (4, {"rust": 2, "scab": 2, "rust and wet/dry": 1}),
        ),
        (["1 12", "3 7", "3.0", ""], (4, {"1": 1, "3": 2, "7": 1, "12": 1})),
    ],
)
def test_a_name_with_spaces_or_a_comma_stays_whole(cells, counts):
    assert counted("file,labels\n" + "\n".join(f"{n}.png,{cell}" for n, cell in enumerate(cells))) == counts


def test_words_that_only_recombine_need_the_flag_whatever_the_column_is_called():
    photos, cells = tagged(40)
    data = save_table("data", photos, [cell.replace(";", " ") for cell in cells], "disease")
    with pytest.raises(tellapart.DataError, match="--several"):
        tellapart.train(data, **linear())


def test_few_photos_with_a_label_on_all_and_one_on_one_still_train_and_go_by_specimen():
    photos, cells = tagged(6)
    photos, cells = np.repeat(photos, 2, axis=0), np.repeat(cells, 2) + ";leaf"
    cells[0] += ";once"
    photos[1::2] = photos[1::2, ::-1]
    data = save_table("data", photos, cells, names=[f"s{row // 2}_{row}" for row in range(12)])
    result = tellapart.train(data, several=True, group="{group}_*", **linear() | {"report": True})
    assert (result.classes[0], result.score.labels[0].recall, result.score.verdicts.sure) == ("leaf", 1, 0)
    specimens = tellapart.predict(result.model, data, group="{group}_*")
    assert ["leaf" in row["labels"] for row in specimens.rows()] == [True] * 6
