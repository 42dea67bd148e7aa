"""Files that the first release wrote must open whole, and answer as they did."""

import json
import os
import shutil
import subprocess
import sys
from contextlib import contextmanager
from hashlib import sha256
from pathlib import Path

import httpx
import onnx
import pytest
from released.pins import (
    GRAINS,
    assert_pinned,
    deep_picture,
    fields,
    foreign,
    lay_out,
    mixture,
    picture,
    short,
)

import tellapart

HERE = Path(__file__).parent
EXPECTED = json.loads((HERE / "expected.json").read_bytes())
# A shortlist now also has any class that the photo's class map shows.
for answer in (*EXPECTED["compose predicted"][3:5], EXPECTED["compose exported"]["answers"][1]):
    answer["shortlist"].append("coarse")
# Another processor rounds a few int8 activations the other way. What was only read back must not move.
COMPUTED, READ = 0.01, 1e-4
# What `info` must still say of each model, in whatever sentence.
FACTS = {
    "default": ["local weights", "28 x 28", "80.0%", "63.3%"],
    "time": ["2 x 2", "mirrored", "77.3%", "96.3%", "66.7%"],
    "recipe": ["48 x 48", "72.2%", "84.5%"],
    "compose": ["65.6%", "mosaics"],
    "tiles": ["tiles", "80.7%"],
    "deep": ["bottom 8 px", "left 5%", "1000 to 3040", "mittelgroß"],
    "import": ["Keras 3.16.0", "0-255", "bilinear", "44 photos", "73.9%"],
    "export": ["local weights", "90.0%"],
}
each_model = pytest.mark.parametrize("name", FACTS)


def stored(name):
    return HERE / "models" / f"{name}.onnx"


def drawing(name):
    return {"side": 84 if name == "tiles" else 56, "draw": deep_picture if name == "deep" else picture}


def new_photos(name, folder):
    lay_out(folder, (202, 203), **drawing(name))
    foreign().save(folder / "foreign.png")
    return [
        *(folder / kind / f"{seed}.png" for kind in GRAINS for seed in (202, 203)),
        folder / "foreign.png",
    ]


def answers(model, photos):
    return [
        "refused"
        if isinstance(answer, tellapart.Failure)
        else fields(answer, "label verdict probabilities shortlist")
        for answer in tellapart.predict(model, *photos)
    ]


def predicted(name, folder):
    return answers(stored(name), new_photos(name, folder))


def explained(name, folder):
    answer, heat = tellapart.load(stored(name)).explain(new_photos(name, folder)[0])
    return {"label": answer.label, "rows": heat.mean(axis=1), "columns": heat.mean(axis=0)}


def composed(name, folder):
    photo = deep_picture("fine", 900) if name == "deep" else mixture(112)
    photo.save(folder / "mixed.png")
    ways = {"compose": [{}, {"span": 2}, {"grid": 2}], "tiles": [{}]}.get(name, [{"grid": 2}])
    return [
        fields(result, "shares intervals unfamiliar verdict span votes")
        for way in ways
        for result in tellapart.compose(stored(name), folder / "mixed.png", picture=False, **way)
    ]


def evaluated(name, folder):
    """The models learned from the first pictures of each class, and from none past 100."""
    data = lay_out(folder / "data", [*range(4), *range(300, 305)], **drawing(name))
    result = tellapart.evaluate(stored(name), data, report=False)
    return {
        "left_out": sorted(short(photo.path) for photo in result.left_out),
        "score": fields(result.score, "on n accuracy loss"),
    }


def exported(name, folder):
    result = tellapart.export(stored(name), folder / "float.onnx")
    return {
        "labels": Path(result.labels).read_text("utf-8").splitlines(),
        "answers": answers(result.model, new_photos(name, folder)[::3]),
    }


@each_model
@pytest.mark.parametrize("use", [predicted, explained, composed, evaluated])
def test_a_model_answers_as_it_did(name, use, tmp_path):
    assert_pinned(use(name, tmp_path), EXPECTED[f"{name} {use.__name__}"], COMPUTED)


@pytest.mark.parametrize("name", ["default", "recipe", "import"])
def test_it_answers_the_same_on_a_runtime_without_lp_normalization(name, tmp_path, monkeypatch):
    import onnxruntime

    real = onnxruntime.InferenceSession

    def as_in_1_23(graph, *arguments, **options):
        if any(node.op_type == "LpNormalization" for node in onnx.load_from_string(graph).graph.node):
            raise RuntimeError("Could not find an implementation for LpNormalization(22)")
        return real(graph, *arguments, **options)

    monkeypatch.setattr(onnxruntime, "InferenceSession", as_in_1_23)
    for use in predicted, explained:
        assert_pinned(use(name, tmp_path), EXPECTED[f"{name} {use.__name__}"], COMPUTED)


@pytest.mark.parametrize("name", [name for name in FACTS if name != "export"])
def test_a_model_exports_as_it_did(name, tmp_path):
    assert_pinned(exported(name, tmp_path), EXPECTED[f"{name} exported"], COMPUTED)


def test_an_export_is_known_for_one(tmp_path):
    with pytest.raises(tellapart.ModelError, match="export already"):
        tellapart.export(stored("export"), tmp_path / "float.onnx")


@each_model
def test_info_keeps_every_key_and_value(name, run):
    assert_pinned(json.loads(run("info", stored(name), "--json").stdout), EXPECTED[f"{name} card"], READ)


@each_model
@pytest.mark.slow
def test_info_tells_what_the_model_is(name, run):
    shutil.copy(stored(name), "model.onnx")
    text = run("info", "model.onnx").stdout
    assert [fact for fact in [*FACTS[name], "coarse", "fine"] if fact not in text] == []


def test_a_recipe_file_is_read_to_the_same_values():
    assert_pinned(tellapart.recipes(HERE / "recipe.toml"), EXPECTED["recipe file"], READ)


@pytest.fixture
def project(tmp_path):
    return restored(tmp_path / "grain")


def restored(folder):
    """A copy, with what git drops. The app knows a photo by its size and time."""
    shutil.copytree(HERE / "project", folder)
    (folder / "smooth").mkdir(exist_ok=True)
    for photo in folder.rglob("*.png"):
        time = EXPECTED["project times"].get(photo.relative_to(folder).as_posix(), 1_700_000_000 * 10**9)
        os.utime(photo, ns=(time, time))
    return folder


@contextmanager
def app_on(folder):
    """Gives a function that asks the running app about its project, as the page does."""
    words = [sys.executable, "-m", "tellapart", "app", folder, "--no-browser", "--json"]
    environment = os.environ | {"XDG_STATE_HOME": str(folder.parent / "state")}
    with subprocess.Popen(words, stdout=subprocess.PIPE, env=environment) as app:
        try:
            url, token = json.loads(app.stdout.readline())["url"].split("/#token=")
            headers = {"authorization": f"Bearer {token}"}
            with httpx.Client(base_url=url, headers=headers, trust_env=False, timeout=120) as client:
                base = f"/api/projects/{client.get('/api/home').json()['only']}"

                def ask(path="", method="GET", **options):
                    return client.request(method, base + path, **options).raise_for_status()

                yield ask
        finally:
            app.kill()


def counts(state):
    return [[shelf["name"], shelf["count"]] for shelf in [*state["classes"], state["pile"]]]


def shown(ask):
    state = ask().json()["project"]
    photos = (ask("/photos", params={"shelf": name}).json() for name, _ in counts(state))
    return {
        "counts": counts(state),
        "photos": [sorted([photo["path"], photo["group"]] for photo in shelf) for shelf in photos],
        "history": [change["text"] for change in ask("/changes").json()],
        "model": {key: state["model"][key] for key in ("stale", "composes", "score", "summary")},
        "doubts": [
            [card["kind"], card["likelier"], [photo["path"] for photo in card["photos"]]]
            for card in ask("/doubts").json()["cards"]
        ],
        "pile": [[card["photo"]["path"], card["suggestion"]] for card in ask("/pile").json()["cards"]],
    }


def tried(ask):
    photo = (HERE / "project/_unlabelled/63.png").read_bytes()
    answer = ask("/try", "POST", content=photo).json()["prediction"]
    return {key: answer[key] for key in ("label", "verdict", "probabilities")}


def undone(ask, folder):
    """The project after each undo, from the latest change to the first, and then its files."""
    steps = []
    for change in ask("/changes").json():
        state = ask("/undo", "POST", json={"id": change["id"]}).json()["project"]
        # The 0 counted the files that stayed behind. An undo is now whole, or refused.
        steps.append([0, state["doubts"], state["model"]["stale"], dict(counts(state))])
    files = sorted(
        f"{short(photo)} {sha256(photo.read_bytes()).hexdigest()[:6]}"
        for shelf in folder.glob("[!.]*")
        for photo in shelf.rglob("*.png")
    )
    return {"steps": steps, "files": files, "folders": sorted(shelf.name for shelf in folder.glob("[!.]*"))}


@pytest.mark.slow
def test_a_project_shows_its_photos_history_answers_and_model(project):
    with app_on(project) as ask:
        assert_pinned(shown(ask), EXPECTED["project shown"], READ)
        assert_pinned(tried(ask), EXPECTED["project tried"], COMPUTED)
        for name in "model.onnx", "report.html", "scored.csv":
            [kept] = HERE.glob(f"project/.tellapart/models/*/{name}")
            assert ask(f"/{name}").content == kept.read_bytes()


@pytest.mark.slow
def test_a_project_undoes_its_whole_history(project):
    with app_on(project) as ask:
        assert_pinned(undone(ask, project), EXPECTED["project undone"], READ)
        assert ask("/changes").json() == []
