"""Who may use the app, and how far it reaches."""

import re

import httpx
import pytest
from data.trees import link
from web.app.driving import files_in, ids, lay_out, running

from tellapart.web.app.routes import home, labels, models, photos  # Only it can list every request.


def test_every_request_but_the_page_itself_needs_the_token(app):
    key = {"key": app.client.get("/api/home").json()["read_key"]}
    with httpx.Client(base_url=app.client.base_url, trust_env=False) as stranger:
        for route in (route for area in (home, labels, models, photos) for route in area.router.routes):
            path = re.sub(r"\{\w+\}", app.key, route.path)
            for method in route.methods:
                assert stranger.request(method, path).status_code == 401, path
                assert stranger.request(method, path, params={"key": "0" * 32}).status_code == 401
                assert method == "GET" or stranger.request(method, path, params=key).status_code == 401
        assert stranger.get(app.base, params=key).status_code == 200
        assert stranger.get(app.base, params=key, headers={"sec-fetch-site": "same-site"}).status_code == 403
        assert stranger.get(app.base, headers={"authorization": f"Bearer {key['key']}"}).status_code == 401

        page = stranger.get("/", headers={"sec-fetch-site": "cross-site"})
        assert "default-src 'self'" in page.raise_for_status().headers["content-security-policy"]
        assert app.address.split("=")[1] not in page.text
        assert stranger.get("/", headers={"host": "pages.test"}).status_code == 403
        assert stranger.post("/").status_code == 401


@pytest.mark.parametrize("headers", [{"host": "pages.test"}, {"origin": "http://pages.test"}])
def test_another_page_is_refused_even_with_the_token(app, headers):
    assert app.client.post(f"{app.base}/classes", json={"name": "oak"}, headers=headers).status_code == 403
    assert app.counts == {}


def test_no_id_or_link_leads_outside(app, folder, tmp_path):
    lay_out(tmp_path, "private/1.png", "trees/oak/1.png", "trees/elm/1.png", "trees/.hidden/1.png")
    link(folder / "oak/link.png", tmp_path / "private/1.png")
    link(folder / "ash", tmp_path / "private")
    private = files_in(tmp_path / "private")
    assert app.counts == {"elm": 1, "oak": 1}
    paths = "../private/1.png", f"{tmp_path}/private/1.png", "oak/link.png", "ash/1.png", ".hidden/1.png"
    for identifier in [*ids(*paths), "?", ""]:
        assert app.client.get(f"{app.base}/picture", params={"id": identifier}).status_code == 422
        app.refusal("/remove", ids=[identifier])
        app.refusal("/move", ids=[identifier], shelf="elm")
    app.refusal("/move", ids=ids("oak/1.png"), shelf="../private")
    app.refusal("/classes", name="ash")
    assert "is a link" in app.refusal("/train")

    assert app.post("/remove-links")["project"]["links"] == []
    app.undo()
    assert app.state["links"] == ["ash", "oak/link.png"]
    assert files_in(tmp_path / "private") == private


def test_the_apps_own_folder_may_not_be_a_link(app, folder, tmp_path):
    (tmp_path / "elsewhere").mkdir()
    link(folder / ".tellapart", tmp_path / "elsewhere")
    assert "is a link" in app.refusal("/classes", name="oak")
    assert not list((tmp_path / "elsewhere").iterdir())


def test_any_folder_can_be_found_and_opened_but_not_all_of_the_users_files(app, tmp_path):
    def ask(request, path):
        return app.client.post(f"/api/{request}", json={"path": str(path)}).json()

    lay_out(tmp_path, "walk/oak/1.png", "walk/.hidden/1.png", "walk/2.png")
    assert [each["name"] for each in ask("folders", tmp_path / "walk")["folders"]] == ["oak"]
    opened = ask("open", f' "{tmp_path / "walk"}" ')
    assert opened == app.client.get("/api/home").json()["projects"][0]
    assert app.open(tmp_path / "walk").counts == {"oak": 1, "_unlabelled": 1}
    assert "cannot be opened" in ask("open", tmp_path / "nowhere")["error"]
    assert "holds all your files" in ask("open", "~")["error"]


def test_projects_are_remembered_but_an_app_for_one_folder_opens_no_other(folder, home):
    with running() as app:
        made = app.client.post("/api/projects", json={"name": "Leaves"}).json()
        for name in "Leaves", "../Leaves":
            assert app.client.post("/api/projects", json={"name": name}).status_code == 422
    assert made["path"] == str(home / "documents/tellapart/Leaves")
    with running(folder) as app:
        assert app.client.get(f"/api/projects/{made['key']}").status_code == 422
        for path in "/api/demo", "/api/open", "/api/folders":
            assert app.client.post(path, json={"path": made["path"]}).status_code == 422
    with running() as app:
        assert [each["name"] for each in app.client.get("/api/home").json()["projects"]] == [
            "trees",
            "Leaves",
        ]
