"""A `train` that replaces an earlier model, and what must hold however it is disturbed."""

import json
import multiprocessing
import os
import shutil
from dataclasses import dataclass, field
from itertools import pairwise

from drawn import soil_picture
from faults.launcher import IS_WINDOWS, launch

import tellapart

SEEDS = range(int(os.environ.get("FAULT_SEEDS", "1")))
MODEL, PREVIOUS, SHEET, REPORT = "soil.onnx", "soil.previous.onnx", "soil.csv", "soil.html"
# Every run is forked from one process that has these loaded, since importing takes longer than training.
PRELOADED = [
    "tellapart.api.training",
    "tellapart.reports.page",
    "tellapart.data.transfer.downloads",
]
PRELOADED += ["tellapart.cli.main", "tellapart.reports.terminal", "onnx", "httpcore", "pytest"]
PATIENCE_SECONDS = 300


@dataclass
class Run:
    process: multiprocessing.Process
    pipe: object
    steps: list = field(default_factory=list)
    out: str = ""
    err: str = ""

    @classmethod
    def started(cls, root, words, fault=None):
        context = multiprocessing.get_context("spawn" if IS_WINDOWS else "forkserver")
        multiprocessing.set_forkserver_preload(PRELOADED)
        ours, theirs = context.Pipe()
        process = context.Process(target=launch, args=(root, words, fault, theirs), daemon=True)
        process.start()
        theirs.close()
        return cls(process, ours)

    def follow(self, until=lambda steps: False):
        """To its end, or to the first step after which `until` holds."""
        while True:
            try:
                if not self.pipe.poll(PATIENCE_SECONDS):
                    break
                kind, news = self.pipe.recv()
            except (EOFError, BrokenPipeError):
                self.process.join()
                assert "Traceback" not in self.err, self.err
                return self
            if kind == "step":
                self.steps.append(news)
                if until(self.steps):
                    return self
            else:
                setattr(self, kind, getattr(self, kind) + news)
        self.process.kill()
        raise AssertionError(f"It hangs after {self.steps[-3:]}")

    def resume(self):
        self.pipe.send("go on")
        return self.follow()

    @property
    def status(self):
        return self.process.exitcode

    @property
    def result(self):
        assert self.status == 0, self.err
        return json.loads(self.out) | {"previous": None, "comparison": None}


class Scene:
    """The photos come by URL in a compressed archive, so that every kind of file gets written."""

    def __init__(self, folder, url, backbone):
        self._words = ["train", url, "--backbone", backbone, "--csv", SHEET, "--json"]
        self.start, self.end = folder / "start", folder / "end"
        for place in ("out", "cache", "temp"):
            (self.start / place).mkdir(parents=True)
        for size in (42, 35):
            assert self.train(self.start, None, "--rename", "silt=clay", size=size).follow().result
        shutil.rmtree(self.start / "cache")
        self.before = files_in(self.start / "out")

        self.undisturbed = self.train(shutil.copytree(self.start, self.end)).follow()
        self.after = files_in(self.end / "out")
        assert self.after[PREVIOUS] == self.before[MODEL]
        assert all(self.before[name] != self.after[name] for name in (MODEL, PREVIOUS, SHEET, REPORT))
        self.answers = {
            files[MODEL]: _answer(root / "out" / MODEL)
            for root, files in ((self.start, self.before), (self.end, self.after))
        }
        # The report of a repeat differs, as it has no earlier model to speak of.
        repeat = shutil.copytree(self.end, folder / "repeat")
        assert self.train(repeat).follow().result == self.undisturbed.result
        self.after_a_repeat = files_in(repeat / "out")
        self.downloads = files_in(self.end / "cache/downloads")

    def train(self, root, fault=None, *options, size=28):
        return Run.started(root, [*self._words, "--size", str(size), *options], fault)

    def steps_of(self, phase):
        """The numbered steps of an undisturbed run that belong to an output's name, or to another phase."""
        steps = self.undisturbed.steps
        names = {step.path: step.to for step in steps if step.to}

        def phase_of(step):
            if step.place == "temp":
                return "looking" if step.operation == "read" else "unpacking"
            if step.place == "cache":
                return "download" if "/downloads/" in step.path else "cache"
            name = names.get(step.path, step.path.removeprefix("out/"))
            return "checks" if name.startswith(".") or step.operation == "read" else name

        return [(number, step) for number, step in enumerate(steps) if phase_of(step) == phase]

    def inside_a_write(self, phase, rng):
        """A step's number, and a size that its file passes while that step is writing."""
        steps = self.steps_of(phase)
        if phase == "cache":
            following = pairwise(steps)
            growing = [(number, a.size, b.size) for (number, a), (_, b) in following if b.size > a.size]
            number, before, after = rng.choice(growing)
            return number, rng.randrange(before + 1, after)
        # The phase's largest file, since a download also writes a note, and Python probes the temp folder.
        written = {step.path for _, step in steps if step.writes}
        path = max((step for _, step in steps if step.path in written), key=lambda step: step.size).path
        size = len(self.after[phase]) if phase in self.after else max(step.size for _, step in steps)
        return next(n for n, step in steps if step.writes and step.path == path), rng.randrange(1, size)

    def assert_sound(self, root):
        """Every file under a final name is whole, and belongs with the others."""
        found = files_in(root / "out", hidden=False)
        assert _answer(root / "out" / MODEL) == self.answers[found[MODEL]]
        is_new = found[MODEL] == self.after[MODEL]
        if is_new:
            assert found[PREVIOUS] == self.before[MODEL]
        else:
            assert found[PREVIOUS] in (self.before[PREVIOUS], self.before[MODEL])
        for name in found.keys() - {MODEL, PREVIOUS}:
            fitting = (self.after, self.after_a_repeat) if is_new else (self.before,)
            assert found[name] in [files[name] for files in fitting], f"{name} is cut, or another model's"
        assert files_in(root / "cache/downloads", hidden=False).items() <= self.downloads.items()

    def assert_finished(self, root, run):
        assert run.result == self.undisturbed.result
        assert files_in(root / "out") in (self.after, self.after_a_repeat)
        assert not leftovers(root)

    def assert_recovers(self, root):
        self.assert_sound(root)
        for scratch in root.rglob(".*.tmp") if IS_WINDOWS else ():
            os.utime(scratch, (0, 0))  # There it counts as abandoned only after a minute.
        rerun = self.train(root).follow()
        self.assert_finished(root, rerun)
        return rerun


def files_in(folder, hidden=True):
    return {path.name: path.read_bytes() for path in folder.glob("*" if hidden else "[!.]*")}


def leftovers(root):
    # Python itself probes the temporary folder, with a file of four bytes that a kill can leave.
    return [*root.rglob(".*"), *(path for path in root.glob("temp/*") if path.stat().st_size > 4)]


def _answer(model):
    return tellapart.load(model).predict(soil_picture("sand", 99))
