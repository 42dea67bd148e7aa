"""Runs the app on loopback, and talks to it as the page does."""

import csv
import io
import os
import time
import zipfile
from base64 import urlsafe_b64encode
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from unittest import mock

import httpx
from drawn import soil_picture
from PIL import Image

import tellapart

# The command's own entry needs the main thread, and no public result tells each photo's group.
from tellapart.data.layouts.dataset import open_dataset
from tellapart.web.app.launcher import launch

ENDINGS = "done", "cancelled", "failed"


@cache
def picture(number=0, kind="PNG"):
    Image.new("RGB", (40, 30), (number % 256, number // 256, 90)).save(file := io.BytesIO(), kind)
    return file.getvalue()


def lay_out(top, *paths):
    """A different picture at each path."""
    for number, path in enumerate(paths, start=1000):
        (top / path).parent.mkdir(parents=True, exist_ok=True)
        (top / path).write_bytes(picture(number))
    return top


def zipped(files):
    with zipfile.ZipFile(file := io.BytesIO(), "w") as archive:
        for name, contents in files.items():
            archive.writestr(name, contents)
    return file.getvalue()


def files_in(top):
    """Without what the app keeps for itself."""
    found = {path.relative_to(top).as_posix(): path for path in top.rglob("*") if path.is_file()}
    return {name: path.read_bytes() for name, path in found.items() if not name.startswith(".tellapart")}


def as_train_reads(top):
    with open_dataset(top) as dataset:
        return {Path(p.path).relative_to(top).as_posix(): (p.label, p.split, p.group) for p in dataset.photos}


def ids(*paths):
    return [urlsafe_b64encode(os.fsencode(path)).decode() for path in paths]


class App:
    def __init__(self, client, address, folder=None, key=None):
        self.client, self.address, self.folder, self.key = client, address, folder, key
        self.base = f"/api/projects/{key}"

    def open(self, folder):
        opened = self.client.post("/api/open", json={"path": str(folder)}).raise_for_status()
        return App(self.client, self.address, folder, opened.json()["key"])

    def get(self, path="", **query):
        return self.client.get(self.base + path, params=query).raise_for_status()

    def post(self, path, **body):
        response = self.client.post(self.base + path, json=body)
        assert response.status_code == 200, response.text
        return response.json()

    def refusal(self, path, **body):
        response = self.client.post(self.base + path, json=body)
        assert response.status_code == 422, response.text
        return response.json()["error"]

    @property
    def state(self):
        return self.get(look=True).json()["project"]

    @property
    def counts(self):
        state = self.state
        shelves = state["classes"] + [state["pile"]] * bool(state["pile"]["count"])
        return {shelf["name"]: shelf["count"] for shelf in shelves}

    def lay_out(self, *paths):
        """Gives the files, once the app has seen them."""
        lay_out(self.folder, *paths)
        self.get(look=True)
        return files_in(self.folder)

    def change(self, path, **body):
        """Gives the change's id."""
        return self.post(path, **body)["project"]["last"]["id"]

    def move(self, shelf, *paths):
        return self.change("/move", ids=ids(*paths), shelf=shelf)

    def stage(self, files):
        drop = f"/drops/{self.post('/drops')['id']}"
        for name, contents in files.items():
            self.client.put(self.base + drop, params={"name": name}, content=contents).raise_for_status()
        return f"{drop}/file"

    def drop(self, files, shelf=None, recorded=False):
        return self.post(self.stage(files), shelf=shelf, recorded=recorded)["receipt"]

    def open_model(self, path):
        return self.client.put(f"{self.base}/model", params={"name": path.name}, content=path.read_bytes())

    def scribble(self, path, label, *points, width=0.05):
        return self.change("/scribble", id=ids(path)[0], label=label, line={"points": points, "width": width})

    def strokes(self, path):
        return self.get("/scribbles", id=ids(path)[0]).json()["strokes"]

    def undo(self):
        return self.post("/undo", id=self.state["last"]["id"])["project"]

    def finish(self):
        while (state := self.get().json()["project"])["activity"]["state"] not in ENDINGS:
            time.sleep(0.03)
        return state

    def train(self, path="/train", **options):
        self.post(path, **options)
        state = self.finish()
        assert state["activity"]["state"] == "done", state["activity"]
        return state


@contextmanager
def at_home(home):
    """Stands in for the user's documents, desktop and list of recent projects."""
    folders = {
        f"user_{name}_path": lambda *_, name=name, **__: home / name
        for name in ("documents", "state", "desktop")
    }
    with mock.patch.multiple("platformdirs", **folders):
        yield home


@contextmanager
def running(folder=None, port=0, browser=False):
    ready = Future()
    with ThreadPoolExecutor() as pool:
        options = {"port": port, "browser": browser, "until_closed": False}
        app = pool.submit(launch, folder and str(folder), ready.set_result, **options)
        app.add_done_callback(lambda done: done.exception() and ready.set_exception(done.exception()))
        url, token = ready.result().split("/#token=")
        options = {"headers": {"authorization": f"Bearer {token}"}, "trust_env": False, "verify": False}
        with httpx.Client(base_url=url, timeout=120, **options) as client:
            try:
                yield App(client, ready.result(), folder, client.get("/api/home").json()["only"])
            finally:
                with suppress(httpx.TransportError):  # The page has quit it.
                    client.post("/api/quit")


def png(kind, seed):
    return as_png(soil_picture(kind, seed))


def as_png(picture):
    picture.save(file := io.BytesIO(), "PNG")
    return file.getvalue()


def try_on(app, name, photo, **options):
    query = {"name": name, "keep": True, **options}
    return app.client.post(f"{app.base}/try", params=query, content=photo).raise_for_status().json()


def sheet(app):
    return list(csv.DictReader(io.StringIO(app.get("/answers.csv").content.decode("utf-8-sig"))))


def downloaded(app):
    (app.folder.parent / "saved.onnx").write_bytes(app.get("/model.onnx").content)
    return tellapart.load(app.folder.parent / "saved.onnx")


def with_table(folder):
    """Loose photos of gravel and silt in turn, and a table with a size and some tags for each."""
    rows = ["file,size,tags"]
    for number in range(24):
        soil_picture(("gravel", "silt")[number % 2], number).save(folder / f"{number}.png")
        rows.append(f"{number}.png,{(8, 1)[number % 2] + number / 100},{('coarse;soil', 'fine')[number % 2]}")
    (folder / "labels.csv").write_text("\n".join(rows))


def halves(share, seed):
    """Gravel on that share of it from the left, and silt on the rest."""
    gravel, silt = (soil_picture(kind, seed).resize((480, 320)) for kind in ("gravel", "silt"))
    silt.paste(gravel.crop((0, 0, round(share * gravel.width), gravel.height)))
    return silt
