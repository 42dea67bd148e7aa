"""Chromium with a fake camera, in which any console error or outside request fails the test."""

import os
import shutil
from contextlib import contextmanager

import numpy as np
import pytest
from playwright.sync_api import expect, sync_playwright

PATIENCE = 60_000
PHONE, LAPTOP = {"width": 360, "height": 740}, {"width": 1280, "height": 800}
QUIET = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]


def write_film(path, seed):
    """Two minutes in which no two frames are alike. The camera starts it afresh each time it is opened."""
    rng, (width, height) = np.random.default_rng(seed), (128, 96)
    planes = [(height, width), (height // 2, width // 2), (height // 2, width // 2)]
    with path.open("wb") as film:
        film.write(f"YUV4MPEG2 W{width} H{height} F5:1 Ip A1:1 C420jpeg\n".encode())
        for _ in range(600):
            film.write(b"FRAME\n")
            for rows, columns in planes:
                blocks = rng.integers(60, 200, (6, 8), np.uint8)
                film.write(blocks.repeat(rows // 6, 0).repeat(columns // 8, 1).tobytes())
    return path


@contextmanager
def chromium(film):
    if not (program := shutil.which("chromium")):
        (pytest.fail if "CI" in os.environ else pytest.skip)("chromium is not on PATH")
    camera = ["--use-fake-ui-for-media-stream", "--use-fake-device-for-media-stream"]
    camera.append(f"--use-file-for-fake-video-capture={film}")
    expect.set_options(timeout=PATIENCE)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=QUIET + camera)


@contextmanager
def visiting(browser, app, refusals=0, **options):
    """The browser itself logs each of the `refusals` that a test provokes. None allows any number."""
    complaints, requests = [], []
    with browser.new_context(**{"viewport": LAPTOP} | options) as context:
        context.set_default_timeout(PATIENCE)
        context.on("console", lambda message: complaints.append(message.text))
        context.on("weberror", lambda error: complaints.append(str(error.error)))
        context.on("request", lambda request: requests.append(request.url))
        page = context.new_page()
        page.goto(app.address)
        if app.key:
            page.wait_for_url("**/#/**")
            page.goto(f"{app.client.base_url}/#/{app.key}/photos")
        yield page
    assert [text for text in complaints if "Failed to load resource" not in text] == [], complaints
    assert refusals in (None, len(complaints)), complaints
    assert [
        url for url in requests if not url.startswith((f"{app.client.base_url}/", "data:", "blob:"))
    ] == []


def press(page, name):
    page.get_by_role("button", name=name, exact=True).last.click()


def step(page, name):
    page.get_by_role("navigation", name="Steps").get_by_role("link", name=name).click()


def see(page, text):
    expect(page.get_by_text(text).filter(visible=True).first).to_be_visible()


def choose(page, name, files):
    with page.expect_file_chooser() as chooser:
        press(page, name)
    chooser.value.set_files(files)


def drop(page, target, *paths):
    """A real drag from the file manager, which is the only kind that can hold folders."""
    expect(target).to_be_visible()
    box = target.bounding_box()
    data = {"items": [], "files": list(map(str, paths)), "dragOperationsMask": 1}
    session = page.context.new_cdp_session(page)
    for kind in "dragEnter", "dragOver", "drop":
        session.send(
            "Input.dispatchDragEvent", {"type": kind, "x": box["x"] + 20, "y": box["y"] + 20, "data": data}
        )
