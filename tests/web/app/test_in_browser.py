"""The five steps, as a user goes through them."""

import re
import shutil
from functools import partial

import pytest
from drawn import draw_classes, soil_picture, tiny_backbone
from playwright.sync_api import expect
from reports.test_page_in_browser import PHONE
from web.app.browsing import choose, chromium, drop, press, see, step, visiting, write_film
from web.app.driving import TOKEN, as_train_reads, files_in, lay_out, running

import tellapart

MARKUP = "<img src=x onerror=alert(1)>"


@pytest.fixture(scope="module")
def film(tmp_path_factory):
    return write_film(tmp_path_factory.mktemp("camera") / "film.y4m", 0)


@pytest.fixture(scope="module")
def browser(film):
    with chromium(film) as browser:
        yield browser


def name_it(page, opener, name):
    press(page, opener)
    page.get_by_role("textbox").fill(name)
    page.keyboard.press("Enter")


def test_the_whole_job(browser, tmp_path, home):
    given = draw_classes(tmp_path / "given", range(8), ("gravel", "silt"))
    soil_picture("gravel", 9).save(given / "silt/wrong.png")
    shutil.copy(given / "silt/1.png", given / "silt/again.png")
    (given / "silt/notes.txt").write_text("dry")
    new = draw_classes(tmp_path / "new", range(10, 12), ("gravel",)) / "gravel"
    folder = home / "documents/tellapart/Soil"

    with running() as app, visiting(browser, app, refusals=1) as page:
        name_it(page, "New project", "Soil")
        assert TOKEN not in page.url
        drop(page, page.locator(".dropzone"), given / "gravel", given / "silt")
        see(page, "Added 18 photos")
        see(page, "silt/notes.txt")
        press(page, "Done")
        name_it(page, "New class", "test")
        see(page, "is kept for photos that are set apart")
        press(page, "Cancel")

        step(page, "Train")
        press(page, "Train")
        see(page, "The model is learning")
        page.reload()
        see(page, "Read the full report")
        with page.context.expect_page() as report:
            page.get_by_role("link", name="Read the full report").click()
        see(report.value, "How good is it?")
        report.value.close()

        page.get_by_role("link", name="Review", exact=True).click()
        see(page, "Is this really “silt”?")
        page.keyboard.press("m")
        see(page, "The same photo, more than once")
        expect(page.locator("header .badge")).to_have_text("1")
        page.reload()
        see(page, "1 left")
        page.keyboard.press("1")
        see(page, "Train again, so that")
        assert {"gravel/wrong.png", "silt/again.png"} & set(files_in(folder)) == {"gravel/wrong.png"}
        page.keyboard.press("Control+z")
        see(page, "The same photo, more than once")

        step(page, "Label")
        choose(page, "Add a folder", new)
        see(page, "2 left")
        expect(page.locator(".deck:not([inert]) .suggestion")).to_contain_text("gravel")
        page.keyboard.press("Enter")
        see(page, "1 left")
        page.keyboard.press("r")
        see(page, "The model learned from 19 photos")
        expect(page.locator(".deck:not([inert])")).to_be_visible()
        page.keyboard.press("1")
        see(page, "No photos are waiting")

        step(page, "Try")
        choose(page, "Choose photos", [new / "10.png", given / "silt/notes.txt"])
        expect(page.locator(".answer")).to_have_text("gravel")
        see(page, "This model never says “Sure”")
        press(page, "Heat map")
        expect(page.get_by_alt_text("Heat map: 10.png")).to_be_visible()
        press(page, "Mixture")
        see(page, "train again with “Also measure mixtures”")
        see(page, "2 answers")
        for name, file in ("Download the model", "saved.onnx"), ("Download as CSV", "saved.csv"):
            with page.expect_download() as download:
                page.get_by_role("link", name=name).click()
            download.value.save_as(tmp_path / file)
        press(page, "Heat map")
        press(page, "Webcam")
        expect(page.locator(".overlay")).to_be_visible()
        expect(page.locator(".result .verdict-tag")).to_be_visible()
        press(page, "Stop the webcam")

        press(page, "Quit")
        press(page, "Quit")
        see(page, "tellapart has quit")

    assert tellapart.load(tmp_path / "saved.onnx").classes == ("gravel", "silt")
    assert "10.png,gravel," in (tmp_path / "saved.csv").read_text()
    labels = {path: label for path, (label, *_) in as_train_reads(folder).items()}
    assert (len(labels), labels["gravel/10.png"], labels["gravel/11.png"]) == (20, "gravel", "gravel")


def test_a_score_waits_for_the_second_recording(browser, film, app, folder):
    def record():
        press(page, "Record")
        expect(page.locator(".taken")).to_have_text(re.compile(r"Recording: ([3-9]|\d\d) photos"))
        page.keyboard.press("r")

    draw_classes(folder, range(6), ("gravel",))
    with visiting(browser, app) as page:
        name_it(page, "New class", "hand")
        expect(page.get_by_role("heading", name="hand")).to_be_visible()
        press(page, "Webcam")
        record()
        see(page, "Now make a second recording")
        press(page, "Done")
        step(page, "Train")
        press(page, "Train")
        see(page, "Make a second recording to get a score")
        expect(page.locator(".score")).to_have_count(0)

        write_film(film, 1)
        press(page, "Record hand again")
        record()
        see(page, "2 recordings saved")
        press(page, "Done")
        step(page, "Train")
        press(page, "Train again")
        expect(page.locator(".score")).to_be_visible()
    assert len({group for label, _, group in as_train_reads(folder).values() if label == "hand"}) == 2


def test_mixtures_and_cancelling(browser, app, folder, tmp_path, monkeypatch):
    quick = partial(tellapart.train, backbone=tiny_backbone(tmp_path / "weights"), size=56)
    monkeypatch.setattr(tellapart, "train", quick)
    draw_classes(folder, range(8), ("gravel", "silt"))
    with visiting(browser, app) as page:
        step(page, "Train")
        page.get_by_label("30 minutes").check()
        press(page, "Train")
        press(page, "Cancel")
        see(page, "Training was cancelled")
        page.get_by_label("Also measure mixtures").check()
        press(page, "Train")
        see(page, "Read the full report")
        step(page, "Try")
        choose(page, "Choose photos", folder / "silt/1.png")
        press(page, "Mixture")
        see(page, "How much of the photo is each class")
        expect(page.get_by_alt_text("Mixture: 1.png")).to_be_visible()


def test_a_large_class_on_a_phone_with_the_keyboard_alone(browser, app, folder):
    lay_out(folder, f"{MARKUP}/{MARKUP}.png", *(f"oak/{number}.png" for number in range(1500)))
    with visiting(browser, app, viewport=PHONE) as page:
        expect(page.get_by_role("heading", name=MARKUP)).to_be_visible()
        page.get_by_role("link", name="oak").click()
        expect(page.get_by_alt_text("0.png", exact=True)).to_be_visible()
        page.get_by_role("listbox").press("End")
        expect(page.get_by_alt_text("1499.png")).to_be_in_viewport()
        assert page.get_by_role("option").count() < 60
        page.keyboard.press("Space")
        see(page, "1 selected")
        page.keyboard.press("m")
        page.keyboard.type("<img\n")
        see(page, "1,499 photos")
        assert (folder / MARKUP / "1499.png").exists()
        for name in "Train", "Check", "Label", "Try", "Photos":
            step(page, name)
            expect(page).to_have_title(re.compile(f"^{name}"))
            assert page.evaluate("[...document.body.children].every(e => e.scrollWidth <= innerWidth)")
