"""What holds for every task, by every route to a model. A new task joins with an entry in TASKS."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest
from clouds import clouds, linear, measured, name_of, patterns, photos_of, row_of, save_table, tagged
from cluster.loopback import Loopback
from masks.blobs import save

import tellapart
from tellapart.tasks import registry

pytestmark = pytest.mark.usefixtures("here")


@dataclass(frozen=True)
class Task:
    """`draw(count, seed)` gives photos, and their cells in a table of labels, which `save` writes.

    `beats_guessing(score)` goes by the interval. `said` pairs a scored photo's fields with an answer's.
    """

    options: dict
    draw: Callable
    beats_guessing: Callable
    said: dict
    save: Callable = save_table


def two_parts(count, seed):
    """Photos of two textures side by side, and their masks."""
    left, right = (photos_of(1.5 * patterns(2)[[side] * count], seed + side) for side in (0, 1))
    edges = np.random.default_rng(seed).integers(2, left.shape[2] - 2, (count, 1, 1))
    masks = np.broadcast_to(np.arange(left.shape[2]) >= edges, left.shape[:3])
    return np.where(masks[..., None], right // 2, left), masks.astype(np.uint8)


def save_masked(folder, photos, masks, names=None):
    for name, photo, mask in zip(names or range(len(photos)), photos, masks, strict=True):
        save(photo, Path(folder, "images", f"{name}.png"))
        save(mask, Path(folder, "masks", f"{name}.png"))
    return Path(folder)


def three_classes(count, seed):
    photos, labels = clouds((count // 3,) * 3, apart=0.6, seed=seed)
    return photos, np.array([name_of(label) for label in labels])


TASKS = {
    "label": Task(
        {},
        three_classes,
        lambda score: score.interval[0] > score.baseline.accuracy,
        {"predicted": "label", "probability": "probability", "verdict": "verdict"},
    ),
    "several": Task(
        {"several": True},
        tagged,
        lambda score: score.interval[0] > score.baseline.f1,
        {"verdict": "verdict"},
    ),
    "number": Task(
        {"number": True},
        measured,
        lambda score: score.interval[1] < score.baseline.error,
        {"predicted": "value", "verdict": "verdict"},
    ),
    "masks": Task(
        {"masks": "masks", "size": 42},
        two_parts,
        lambda score: score.interval[1] < score.baseline.error,
        {"verdict": "verdict", "shares": "shares"},
        save_masked,
    ),
}


def default(request):
    return linear(256)


def fast(request):
    request.getfixturevalue("published")
    return {"fast": True, "size": 56, "report": False}


def timed(request):
    """With time for every step and no fine-tuning, the clock decides nothing."""
    request.getfixturevalue("no_torch")
    return linear(256) | {"time": "1h"}


def on_a_cluster(request):
    return linear(256) | {"cluster": request.getfixturevalue("scheduler")}


def composing(request):
    return linear(128) | {"compose": True, "size": 56}


def from_scratch(request):
    pytest.importorskip("torch")
    Path("small.toml").write_text("size = 28\nblocks = [{ width = 8 }]\nbatch_size = 16\nlr = 0.003\n")
    return {"recipe": "small.toml", "epochs": 6, "device": "cpu", "report": False}


def imported(request):
    pytest.importorskip("h5py")
    return {"model": Path(__file__).parent / "released/grain.keras", "classes": "a,b,c"}


FOR_ANY_TASK, FOR_LABELS = (default, fast, timed, on_a_cluster), (composing, from_scratch, imported)
CASES = [(task, route) for task in TASKS for route in FOR_ANY_TASK] + [("label", each) for each in FOR_LABELS]


@pytest.fixture(scope="module")
def scheduler(tmp_path_factory):
    pytest.importorskip("distributed")
    cluster = Loopback(tmp_path_factory.mktemp("workers"))
    try:
        cluster.add_worker()
        yield cluster.address
    finally:
        cluster.close()


@pytest.fixture(
    params=[
        pytest.param(
            (task, route),
            id=f"{task}-{route.__name__}",
            marks=[] if route is default and task != "masks" else pytest.mark.slow,
        )
        for task, route in CASES
    ]
)
def case(request):
    """The task, and a function that makes a model of some data."""
    task, route = TASKS[request.param[0]], request.param[1]
    options = route(request) | task.options

    def make(data, **more):
        if route is imported:
            return tellapart.import_keras(output=f"{data}.onnx", data=data, **options | more)
        return tellapart.train(data, f"{data}.onnx", **options | more)

    return task, make


def test_every_task_is_here():
    assert set(TASKS) == set(registry.TASKS)


@pytest.mark.parametrize(
    ("task", "route"),
    [
        *((task, composing) for task in ("several", "number")),
        *(pytest.param(task, from_scratch, marks=pytest.mark.slow) for task in TASKS if task != "label"),
    ],
)
def test_the_routes_for_labels_refuse_other_tasks(request, task, route):
    with pytest.raises(tellapart.OptionError, match=f"--{task}"):
        tellapart.train("data", **route(request) | TASKS[task].options)


def test_specimens_stay_whole_so_arbitrary_labels_score_at_chance_and_are_never_sure(case):
    """Were a specimen in two parts, its other photos would give its label away."""
    task, make = case
    specimens = np.repeat(np.arange(36), 3)
    photos, cells = photos_of(1.5 * patterns(36, seed=5)[specimens]), task.draw(36, 0)[1][specimens]
    names = [f"s{specimen}_{row}" for row, specimen in enumerate(specimens)]
    result = make(task.save("data", photos, cells, names=names), group="{group}_*")

    assert result.score.n == 3 * result.score.groups
    scored = Counter(specimens[row_of(each.path)] for each in getattr(result, "scored", ()))
    assert set(scored.values()) <= {3}
    assert not task.beats_guessing(result.score)
    assert result.score.verdicts.sure == 0
    assert "sure" not in {each.verdict for each in tellapart.predict(result.model, photos[::3])}


def test_the_order_and_the_names_of_files_change_nothing(case):
    task, make = case
    (photos, cells), order = task.draw(60, 0), np.random.default_rng(0).permutation(60)
    one = make(task.save("one", photos, cells))
    other = make(task.save("other", photos[order], cells[order], names=[f"x{9 * n}" for n in range(60)]))
    new = task.draw(6, 1)[0]
    assert one.score == other.score
    assert tellapart.predict(one.model, new) == tellapart.predict(other.model, new)


def test_a_saved_model_answers_as_it_was_scored(case):
    task, make = case
    for seed, (split, count) in enumerate({"train": 60, "val": 15, "test": 15}.items()):
        task.save(Path("data", split), *task.draw(count, seed))
    result = make("data")
    again = tellapart.evaluate(result.model, "data", report=False, masks=task.options.get("masks"))
    assert tellapart.info(result.model).score == result.score == again.score

    scored = getattr(result, "scored", again.scored)
    answers = tellapart.predict(result.model, [each.path for each in scored])
    assert len(scored) == 15
    for ours, theirs in task.said.items():
        said = [getattr(answer, theirs) for answer in answers]
        assert [getattr(each, ours) for each in scored] == [pytest.approx(each, abs=1e-4) for each in said]
