import shutil
import signal

import pytest
from faults.launcher import IS_WINDOWS, KILLED, Fault
from faults.trials import MODEL, PREVIOUS, REPORT, SEEDS, SHEET, files_in, leftovers

import tellapart

pytestmark = pytest.mark.slow

needs_signals = pytest.mark.skipif(IS_WINDOWS, reason="needs SIGXFSZ or SIGTERM")
WRITING = ["download", "unpacking", "cache", PREVIOUS, MODEL, SHEET, REPORT]


def killed_at(scene, root, number, name="SIGKILL"):
    run = scene.train(root, Fault(name, number)).follow()
    struck, meant = run.steps[number], scene.undisturbed.steps[number]
    assert (struck.operation, struck.place, struck.to) == (meant.operation, meant.place, meant.to)
    return run


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("phase", ["checks", "looking", *WRITING])
def test_a_kill_between_two_operations(scene, root, rng, phase, seed):
    number, _ = rng.choice(scene.steps_of(phase))
    run = killed_at(scene, root, number)
    assert (run.status, len(run.steps)) == (KILLED, number + 1)
    assert "without the cache" not in scene.assert_recovers(root).err


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("phase", WRITING)
@needs_signals
def test_a_kill_inside_a_write(scene, root, rng, phase, seed):
    number, size = scene.inside_a_write(phase, rng)
    run = scene.train(root, Fault("die", number, size)).follow()
    assert run.status == -signal.SIGXFSZ
    cut = root / run.steps[number].path
    assert size in [file.stat().st_size for file in cut.parent.glob(f"{cut.name}*")]
    assert "The cache in" not in scene.assert_recovers(root).err


@pytest.mark.parametrize("name", [PREVIOUS, MODEL, SHEET, REPORT])
def test_a_kill_just_after_a_file_takes_its_name(scene, root, name):
    number = next(number for number, step in scene.steps_of(name) if step.to)
    assert killed_at(scene, root, number + 1).status == KILLED
    assert files_in(root / "out")[name] == scene.after[name]
    scene.assert_recovers(root)


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("phase", ["looking", MODEL])
@needs_signals
def test_sigterm_cleans_up(scene, root, rng, phase, seed):
    number = rng.choice([n for n, step in scene.steps_of(phase) if step.operation in ("read", "rename")])
    assert killed_at(scene, root, number, "SIGTERM").status == 128 + signal.SIGTERM
    assert not leftovers(root)
    scene.assert_recovers(root)


@pytest.mark.parametrize("phase", ["cache", "download"])
@needs_signals
def test_clearing_the_cache_removes_what_a_kill_left(scene, root, rng, monkeypatch, phase):
    scene.train(root, Fault("die", *scene.inside_a_write(phase, rng))).follow()
    monkeypatch.setenv("TELLAPART_CACHE", str(root / "cache"))
    left, state = [path for path in root.glob("cache/**/*") if path.is_file()], tellapart.cache()
    assert state.feature_bytes + state.download_bytes == sum(path.stat().st_size for path in left) > 0
    tellapart.cache(clear=True)
    assert not any(path.exists() for path in left)


def test_a_killed_time_budget_leaves_its_model_aside_until_the_rerun(scene, root):
    rehearsal = scene.train(shutil.copytree(root, root.with_name("rehearsal")), None, "--time", "5m").follow()
    number = next(number for number, step in enumerate(rehearsal.steps) if step.to == "soil.so-far.onnx")
    assert scene.train(root, Fault("SIGKILL", number + 1), "--time", "5m").follow().status == KILLED
    assert tellapart.info(root / "out/soil.so-far.onnx").score.n == 2
    assert files_in(root / "out").items() >= scene.before.items()
    assert scene.train(root, None, "--time", "5m").follow().result
    assert files_in(root / "out").keys() == scene.after.keys()
    assert files_in(root / "out")[PREVIOUS] == scene.before[MODEL]
