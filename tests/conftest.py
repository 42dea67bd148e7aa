import os
import subprocess
import sys

import pytest
from drawn import draw_classes

import tellapart


@pytest.fixture(scope="session", autouse=True)
def shared_cache(tmp_path_factory):
    """Never the user's cache, and one for all tests, so that each picture meets the backbone once."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TELLAPART_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture
def here(tmp_path, monkeypatch):
    """An empty working folder."""
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.fixture
def run(here):
    """Runs the real command, and checks its exit status and that it shows no traceback."""

    def command(*words, status=0, **environment):
        finished = subprocess.run(
            [sys.executable, "-m", "tellapart", *map(str, words)],
            capture_output=True,
            encoding="utf-8",
            env=os.environ | {"PYTHONIOENCODING": "utf-8"} | environment,
        )
        assert "Traceback" not in finished.stderr, finished.stderr
        assert finished.returncode == status, finished.stderr
        return finished

    return command


@pytest.fixture(scope="session")
def soil(tmp_path_factory):
    """14 training and 4 test pictures each of gravel, sand and silt. Tests must not change it."""
    folder = tmp_path_factory.mktemp("data") / "soil"
    draw_classes(folder / "train", range(14))
    draw_classes(folder / "test", range(100, 104))
    return folder


@pytest.fixture(scope="session")
def trained(soil, shared_cache, tmp_path_factory):
    return tellapart.train(soil, tmp_path_factory.mktemp("trained"))
