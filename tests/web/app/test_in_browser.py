"""The five steps, as a user goes through them."""

import re
import shutil
import socket
import time

import pytest
from drawn import draw_classes, soil_picture
from playwright.sync_api import expect
from web.app.browsing import PHONE, choose, chromium, drop, press, see, step, visiting, write_film
from web.app.driving import as_train_reads, files_in, halves, lay_out, running, with_table
from web.serving import until

import tellapart

pytestmark = pytest.mark.slow

TWO = "gravel", "silt"
MARKUP = "<img src=x onerror=alert(1)>"
# Gives the share of the cells that have a picture, while the grid is still moving.
SCROLL_STEADILY = """async (grid) => {
  for (let frame = 0; frame < 200; frame++, grid.scrollTop += 5) await new Promise(requestAnimationFrame);
  return grid.querySelectorAll("img").length / grid.querySelectorAll(".cell").length;
}"""
REFUSE_CAMERA = "void (navigator.mediaDevices.getUserMedia = () => Promise.reject({name: 'NotAllowedError'}))"
UNPLUG_CAMERA = "document.querySelector('video').srcObject.getTracks().forEach((track) => track.stop())"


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


def begin_recording(page):
    press(page, "Record")
    expect(page.locator(".taken")).to_have_text(re.compile(r"Recording: ([3-9]|\d\d) photos"))


def is_free(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) != 0


def test_the_whole_job(browser, tmp_path, home, published):
    given = draw_classes(tmp_path / "given", range(8), TWO)
    soil_picture("gravel", 9).save(given / "silt/wrong.png")
    shutil.copy(given / "silt/1.png", given / "silt/again.png")
    (given / "silt/notes.txt").write_text("dry")
    new = draw_classes(tmp_path / "new", range(10, 12), ("gravel",)) / "gravel"
    folder = home / "documents/tellapart/Soil"

    with running() as app, visiting(browser, app, refusals=1) as page:
        name_it(page, "New project", "Soil")
        assert "token" not in page.url
        drop(page, page.locator(".dropzone"), given / "gravel", given / "silt")
        see(page, "Added 18 photos")
        see(page, "silt/notes.txt")
        press(page, "Done")
        name_it(page, "New class", "test")
        see(page, "is kept for photos that are set apart")
        press(page, "Cancel")

        step(page, "Train")
        press(page, "Train")
        see(page, re.compile("The model is learning|Read the full report"))
        page.reload()
        step(page, "Check")
        see(page, "Read the full report")
        with page.context.expect_page() as report:
            page.get_by_role("link", name="Read the full report").click()
        see(report.value, "How good is it?")
        text = report.value.locator("body").text_content()
        assert "More photos can change that" in text
        assert not re.search(r"(?<![\w-])--[a-z]|tellapart train", text)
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
        expect(page.locator("header .badge")).to_have_count(0)  # the cards run ahead of the server
        assert {"gravel/wrong.png", "silt/again.png"} & set(files_in(folder)) == {"gravel/wrong.png"}
        for key, text in ("z", "pixels, "), ("y", "Train again, so that"), ("z", "pixels, "):
            page.keyboard.press(f"Control+{key}")
            see(page, text)

        step(page, "Label")
        choose(page, "Add a folder", new)
        see(page, "2 left")
        expect(page.locator(".deck:not([inert]) .suggestion")).to_contain_text("gravel")
        page.keyboard.press("Enter")
        see(page, "1 left")
        page.keyboard.press("r")
        see(page, "The model was made with 19 photos")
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

    assert tellapart.load(tmp_path / "saved.onnx").classes == TWO
    assert "10.png,gravel," in (tmp_path / "saved.csv").read_text()
    labels = {path: label for path, (label, *_) in as_train_reads(folder).items()}
    assert (len(labels), labels["gravel/10.png"], labels["gravel/11.png"]) == (20, "gravel", "gravel")


def test_a_score_waits_for_the_second_recording(browser, film, app, folder):
    draw_classes(folder, range(6), ("gravel",))
    with visiting(browser, app) as page:
        name_it(page, "New class", "hand")
        expect(page.get_by_role("heading", name="hand")).to_be_visible()
        press(page, "Webcam")
        begin_recording(page)
        page.keyboard.press("r")
        see(page, "Now make a second recording")
        press(page, "Done")
        step(page, "Train")
        press(page, "Train")
        see(page, "Make a second recording to get a score")
        expect(page.locator(".score")).to_have_count(0)

        write_film(film, 1)
        app.post("/rename-class", label="hand", name="palm")
        page.reload()
        press(page, "Record palm again")
        begin_recording(page)
        page.keyboard.press("r")
        see(page, "2 recordings saved")
        press(page, "Done")
        step(page, "Train")
        press(page, "Train again")
        expect(page.locator(".score")).to_be_visible()
    assert len({group for label, _, group in as_train_reads(folder).values() if label == "palm"}) == 2


def test_mixtures_cancelling_and_a_lost_status_request(browser, app, folder, monkeypatch):
    def endless_if_timed(*places, train=tellapart.train, **options):
        while options["time"]:
            options["on_progress"](tellapart.Progress("Learning"))
            time.sleep(0.05)
        return train(*places, **options)

    monkeypatch.setattr(tellapart, "train", endless_if_timed)
    draw_classes(folder, range(8), TWO)
    with visiting(browser, app, refusals=1) as page:
        step(page, "Train")
        page.get_by_label("30 minutes").check()
        press(page, "Train")
        press(page, "Cancel")
        see(page, "Training was cancelled")
        page.get_by_label("Also measure mixtures").check()
        page.route("**/*look=false", lambda route: route.abort(), times=1)
        press(page, "Train")
        see(page, "Read the full report")
        step(page, "Try")
        choose(page, "Choose photos", folder / "silt/1.png")
        press(page, "Mixture")
        see(page, "How much of the photo is each class")
        expect(page.get_by_alt_text("Mixture: 1.png")).to_be_visible()
        page.get_by_role("spinbutton").fill("500")
        page.keyboard.press("Enter")
        see(page, "The width must be from 0.5 to 100")
        choose(page, "Choose photos", [folder / "silt/2.png", folder / "silt/3.png"])
        see(page, "No photo was tried")


def test_a_folder_of_loose_photos_is_opened_labelled_and_sorted(browser, folder, published, monkeypatch):
    monkeypatch.setenv("TELLAPART_BACKBONE", "dinov2-small")
    for number in range(12):
        soil_picture(TWO[number % 2], number).save(folder / f"{number}.png")
    with running() as app, visiting(browser, app) as page:
        name_it(page, "Open a folder", str(folder))
        page.get_by_role("link", name="Label them").click()
        see(page, "12 left")
        for left, name in (11, "stones"), (10, "dust"):
            name_it(page, "New class", name)
            see(page, f"{left} left")
        expect(page.locator(".answers button")).to_have_text(["stones1", "dust2"])
        for left in range(9, 3, -1):
            page.keyboard.press("21"[left % 2])
            see(page, f"{left} left")
        see(page, "Get suggestions")  # the count runs ahead of the server
        page.keyboard.press("r")
        see(page, "The model was made with 8 photos")
        expect(page.locator(".deck:not([inert]) .suggestion")).to_be_visible()

        page.keyboard.press("Enter")
        expect(page.locator("header .badge").last).to_have_text("3")
        press(page, "Undo")
        see(page, "4 left")
        page.keyboard.press("Enter")
        see(page, "3 left")

        page.get_by_role("link", name="Sort the rest").click()
        for left in 1, 0:
            page.get_by_role("button", name=re.compile(r"Accept \d as")).dblclick(delay=120)
            expect(page.locator(".shelves .list a")).to_have_count(left)
        see(page, "Every photo has a class")
        assert set(files_in(folder)) == {f"{('stones', 'dust')[n % 2]}/{n}.png" for n in range(12)}
        step(page, "Photos")
        page.get_by_role("button", name="Remove class").dblclick(delay=120)
        see(page, "Removed the class")
        assert len(files_in(folder)) == 6


def test_a_dropped_folder_is_labelled_by_its_names_or_sorted_afresh(browser, app, folder, tmp_path):
    lay_out(tmp_path, *(f"walk/{name}_{n}.png" for name in ("oak", "elm") for n in range(3)))
    with visiting(browser, app) as page:
        drop(page, page.locator(".dropzone"), tmp_path / "walk")
        press(page, "Yes, use those labels")
        press(page, "Done")
        assert app.counts == {"elm": 3, "oak": 3}
        press(page, "Undo")
        see(page, "Undone")
        expect(page.get_by_role("heading", name="elm")).to_have_count(0)
        drop(page, page.locator(".dropzone"), tmp_path / "walk")
        press(page, "No, go by the folders")
        see(page, "Added 6 photos")
        press(page, "Sort them")
        see(page, "6 photos to sort")
        # Its offer to undo the drop would now be refused.
        assert page.locator(".toast").count() == 0
    assert app.counts == {"_unlabelled": 6}


def test_a_recording_is_saved_however_it_ends(browser, app, folder, monkeypatch):
    def recordings():
        return len(list(folder.glob("oak/recording-*")))

    lay_out(folder, "oak/1.png")
    with visiting(browser, app, refusals=None) as page:
        press(page, "Webcam")
        begin_recording(page)
        page.keyboard.press("Escape")
        see(page, "1 recording")

        press(page, "Webcam")
        begin_recording(page)
        page.go_back()
        until(lambda: page.wait_for_timeout(20) or recordings() == 2)
        page.go_forward()
        see(page, "2 recordings")

        press(page, "Webcam")
        begin_recording(page)
        with monkeypatch.context() as disk:
            full = shutil.disk_usage(folder)._replace(free=0)
            disk.setattr(shutil, "disk_usage", lambda path: full)
            page.keyboard.press("r")
            see(page, "The disk is nearly full")
        assert recordings() == 2
        press(page, "Try again")
        see(page, "3 recordings saved")

        begin_recording(page)
        page.evaluate(UNPLUG_CAMERA)
        see(page, "The camera has stopped")
        assert recordings() == 4


def test_a_batch_outlasts_its_screen_and_a_refused_camera_is_explained(browser, app, folder):
    draw_classes(folder, range(8), TWO)
    app.train()
    with visiting(browser, app) as page:
        step(page, "Try")
        held = []
        page.route(
            "**/try?*keep=true&span=*",
            lambda route: held.append(route) if len(held) < 3 else route.continue_(),
        )
        choose(page, "A folder", folder / "silt")
        while len(held) < 3:
            page.wait_for_timeout(20)
        step(page, "Photos")
        see(page, "Add a folder")
        for route in held:
            route.continue_()
        step(page, "Try")
        see(page, "8 answers")

        press(page, "Webcam")
        expect(page.locator("video")).to_have_js_property("videoWidth", 128)
        page.evaluate(UNPLUG_CAMERA)
        see(page, "The camera has stopped")
        page.evaluate(REFUSE_CAMERA)
        press(page, "Webcam")
        see(page, "The browser may not use the camera")
        expect(page.get_by_role("button", name="Stop the webcam")).to_have_count(0)


def test_an_open_tab_gets_its_pictures_again_after_a_restart(browser, folder):
    lay_out(folder, "elm/1.png", "oak/2.png")
    with running(folder) as first, visiting(browser, first, refusals=None) as page:
        see(page, "1 photo")
        first.client.post("/api/quit")
        until(lambda: is_free(first.client.base_url.port))
        with running(folder, first.client.base_url.port) as second:
            press(page, "History")
            see(page, "tellapart has been started again")
            page.context.new_page().goto(second.address)
            page.get_by_role("link", name="oak").click()
            expect(page.get_by_alt_text("2.png")).to_have_js_property("naturalWidth", 40)


def test_a_large_class_on_a_phone_with_the_keyboard_alone(browser, app, folder):
    lay_out(folder, f"{MARKUP}/{MARKUP}.png", *(f"oak/{number}.png" for number in range(1500)))
    with visiting(browser, app, viewport=PHONE) as page:
        expect(page.get_by_role("heading", name=MARKUP)).to_be_visible()
        page.get_by_role("link", name="oak").click()
        expect(page.get_by_alt_text("0.png", exact=True)).to_be_visible()
        assert page.get_by_role("listbox").evaluate(SCROLL_STEADILY) > 0.5
        page.get_by_role("listbox").press("End")
        expect(page.get_by_alt_text("1499.png")).to_be_in_viewport()
        assert page.get_by_role("option").count() < 60
        page.keyboard.press("Space")
        see(page, "1 selected")
        for name in "Select all", "View":
            expect(page.get_by_role("button", name=name)).to_be_in_viewport(ratio=1)
        page.keyboard.press("m")
        page.keyboard.type("<img\n")
        see(page, "1,499 photos")
        assert (folder / MARKUP / "1499.png").exists()
        for name in "Train", "Check", "Label", "Try", "Photos":
            step(page, name)
            expect(page).to_have_title(re.compile(f"^{name}"))
            assert page.evaluate("[...document.body.children].every(e => e.scrollWidth <= innerWidth)")


def test_loose_photos_are_heaped_named_trained_on_and_compared(browser, app, folder):
    for number in range(12):
        soil_picture(TWO[number % 2], number).save(folder / f"{number}.png")
    with visiting(browser, app, refusals=1, viewport=PHONE) as page:
        page.get_by_role("link", name="Sort them").click()
        press(page, "Sort by names")
        page.get_by_role("textbox").fill("train, bus")
        press(page, "Sort")
        see(page, 'as in "train class"')
        press(page, "Cancel")
        press(page, "Sort into heaps")
        page.get_by_role("spinbutton").fill("2")
        press(page, "Sort")
        for left in 1, 0:
            first = page.locator(".cell[title]").first.get_attribute("title")
            name_it(page, "Name this heap", TWO[int(first.removesuffix(".png")) % 2])
            expect(page.locator(".shelves .list a")).to_have_count(left)
        see(page, "Every photo has a class")
        assert set(files_in(folder)) == {f"{TWO[n % 2]}/{n}.png" for n in range(12)}

        app.train()
        page.reload()
        step(page, "Train")
        page.get_by_label("One class must not be missed").check()
        page.get_by_label("Class to find", exact=True).select_option("silt")
        press(page, "Train again")
        see(page, 'It names "silt" from a probability')
        step(page, "Train")
        page.get_by_role("link", name="Compare").click()
        see(page, "On the same 12 photos")
        press(page, "Use")
        expect(page.locator(".side").first).to_contain_text("In use")
    assert app.state["model"]["catch"] is None


def test_numbers_from_a_table_and_labels_from_a_file_are_tried(browser, app, folder, tmp_path):
    with_table(folder)
    several = tellapart.train(folder, tmp_path / "tags.onnx", several=True, label_column="tags", report=False)
    with visiting(browser, app, refusals=1) as page:
        step(page, "Train")
        page.get_by_label("A number").check()
        press(page, "Train")
        see(page, "Read the full report")
        step(page, "Try")
        choose(page, "Choose photos", folder / "1.png")
        expect(page.locator(".answer")).to_have_text(re.compile(r"^\d"))
        see(page, "the true number is in such a range")
        choose(page, "Open a model file", folder / "labels.csv")
        see(page, "is not a tellapart model")
        choose(page, "Open a model file", several.model)
        see(page, "is the model now")
        choose(page, "Choose photos", folder / "0.png")
        expect(page.locator(".answer")).to_have_text(re.compile("^(coarse, soil|soil, coarse)$"))


def test_classes_are_scribbled_on_a_photo_and_measured_on_another(browser, app, folder, tmp_path):
    def stroke(*points):
        box = page.locator(".canvas svg").bounding_box()
        for number, (x, y) in enumerate(points):
            page.mouse.move(box["x"] + x * box["width"], box["y"] + y * box["height"], steps=10)
            if not number:
                page.mouse.down()
        page.mouse.up()

    def saved(count):
        expect(page.locator('polyline:not([data-stroke=""])')).to_have_count(count)

    halves(0.5, 1).save(folder / "1.png")
    halves(0.25, 2).save(tmp_path / "new.png")
    with visiting(browser, app) as page:
        page.locator(".cell[title]").dblclick()
        page.keyboard.press("s")
        press(page, "Broad")
        for count, (name, x) in enumerate([("stones", 0.2), ("dust", 0.8)], start=1):
            name_it(page, "New class", name)
            expect(page.get_by_role("button", name=name)).to_have_attribute("aria-pressed", "true")
            stroke((x, 0.1), (x - 0.1, 0.5), (x + 0.1, 0.9))
            saved(count)
        page.keyboard.press("e")
        stroke((0.02, 0.4), (0.4, 0.4))
        see(page, "Once two classes have scribbles")
        page.keyboard.press("Control+z")
        saved(2)
        press(page, "Learn from the scribbles")
        expect(page.get_by_alt_text("map of this photo")).to_be_visible()
        step(page, "Check")
        see(page, "There is no score yet")
        step(page, "Try")
        choose(page, "Choose photos", tmp_path / "new.png")
        expect(page.locator(".result .bars .name")).to_have_text(["dust", "stones"])
        expect(page.get_by_alt_text("Mixture: new.png")).to_be_visible()
