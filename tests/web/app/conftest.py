import pytest
from web.app.driving import running


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    """Stands in for the user's documents, desktop and list of recent projects."""
    home = tmp_path / "home"
    for module, name in ("projects", "documents"), ("projects", "state"), ("shortcut", "desktop"):
        monkeypatch.setattr(
            f"tellapart.web.app.{module}.user_{name}_path", lambda *_, name=name, **__: home / name
        )
    return home


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "trees").mkdir()
    return tmp_path / "trees"


@pytest.fixture
def app(folder):
    with running(folder) as app:
        yield app
