"""Adding and listing photos, through the server."""

import io
import os
import shutil
import sys

import pytest
from PIL import Image
from web.app.driving import as_train_reads, files_in, ids, lay_out, picture, zipped


def test_a_zip_becomes_classes_with_its_splits_and_every_file_is_accounted_for(app, folder):
    good = ["set/train/oak/1.png", "set/train/elm/2.png", "set/test/oak/3.png", "set/loose.png"]
    members = {name: picture(number) for number, name in enumerate(good)}
    members |= {"set/notes.txt": b"hello", "set/train/oak/cut.png": picture()[:50], "__MACOSX/x": b"?"}
    receipt = app.drop({"set.zip": zipped(members), "broken.zip": b"PK\x03\x04 and no more"})
    assert receipt["added"] == {"oak": 2, "elm": 1, "_unlabelled": 1}
    reasons = {skip["path"].rpartition("/")[2]: skip["reason"] for skip in receipt["skipped"]}
    assert reasons.keys() == {"notes.txt", "cut.png", "x", "broken.zip"}
    assert reasons["broken.zip"].startswith("It is cut short")
    assert set(as_train_reads(folder)) == {"train/oak/1.png", "train/elm/2.png", "test/oak/3.png"}
    app.undo()
    assert app.counts == {}
    assert [path.name for path in folder.iterdir()] == [".tellapart"]


def test_dropped_folders_join_the_classes_that_are_there(app, folder):
    lay_out(folder, "Oak/1.png", "elm/1.png")
    assert app.counts == {"elm": 1, "Oak": 1}
    receipt = app.drop(
        {"train/oak/1.png": picture(1), "train/ash/1.png": picture(2), "test/ash/2.png": picture(3)}
    )
    assert set(files_in(folder)) == {"Oak/1.png", "Oak/1 (2).png", "elm/1.png", "ash/1.png", "ash/2.png"}
    assert "keeps no test photos apart" in receipt["notes"][0]


def test_folders_dropped_on_the_only_class_are_its_groups(app, folder):
    app.post("/classes", name="oak")
    files = {"walk/tree1/1.png": picture(1), "walk/tree2/1.png": picture(2)}
    app.drop(files, "oak")
    assert app.counts == {"oak": 2}
    again = app.drop(files, "oak")
    assert [skip["reason"] for skip in again["skipped"]] == ["This photo is there already."] * 2
    app.drop({"elm/1.png": picture(3)})
    assert [group for *_, group in as_train_reads(folder).values()] == [None, "oak/tree1", "oak/tree2"]


@pytest.mark.parametrize(
    ("present", "dropped", "shelf", "added"),
    [
        ("oak/1.png", "From the walk/2.png", "oak", "oak/2.png"),
        ("oak/1.png", "Patient 7/2.png", "oak", "oak/Patient 7/2.png"),
        ("oak/tree1/1.png", "tree3/2.png", "oak", "oak/tree3/2.png"),
        ("oak/1.png", "Photos/2.png", None, "_unlabelled/2.png"),
    ],
)
def test_what_one_dropped_folder_means(app, folder, present, dropped, shelf, added):
    before = files_in(lay_out(folder, present, "elm/tree2/1.png"))
    assert app.counts == {"elm": 1, "oak": 1}
    app.drop({dropped: picture(1)}, shelf)
    assert files_in(folder) == before | {added: picture(1)}


def test_a_zip_whose_names_cannot_be_told_gets_advice_that_the_app_can_take(app):
    archive = zipped({"#yto/1.png": picture(1)}).replace(b"#yto", "żyto".encode("cp852"))
    (skipped,) = app.drop({"grain.zip": archive})["skipped"]
    assert skipped["reason"].endswith("several ways. Unpack it, and drop the folder.")


def packed(*paths):
    return zipped({path: picture(sum(path.encode())) for path in paths})


@pytest.mark.parametrize(
    ("archives", "added"),
    [
        ({"a": "sand/1 silt/2", "b": "sand/3 silt/4"}, {"sand": 2, "silt": 2}),
        ({"a": "sand/1 silt/2", "b": "more/Sand/3 more/clay/4"}, {"sand": 2, "silt": 1, "clay": 1}),
        ({"sand": "1 2", "silt": "3"}, {"sand": 2, "silt": 1}),
        ({"train": "sand/1 silt/2", "test": "sand/3 silt/4"}, {"sand": 2, "silt": 2}),
    ],
)
def test_each_archive_is_read_by_itself(app, archives, added):
    files = {f"{name}.zip": packed(*(f"{p}.png" for p in paths.split())) for name, paths in archives.items()}
    assert app.drop(files)["added"] == added == app.counts


def test_class_folders_are_not_poured_into_the_class_that_they_are_dropped_on(app, folder):
    app.lay_out("sand/0.png", "silt/0.png")
    receipt = app.drop({"more.zip": packed("sand/1.png", "silt/2.png", "clay/3.png")}, "sand")
    assert receipt["added"] == {"clay": 1, "sand": 1, "silt": 1}
    for choice, made in (
        ({"shelf": None}, "ash/4.png"),
        ({"shelf": "sand", "as_groups": True}, "sand/ash/4.png"),
    ):
        finish = app.stage({"unclear.zip": packed("ash/4.png", "elm/5.png")})
        assert app.post(finish, shelf="sand")["unclear"] == ["ash", "elm"]
        app.post(finish, **choice)
        assert made in files_in(folder)
        app.undo()


@pytest.mark.parametrize("shelf", ["oak", "_unlabelled"])
def test_adding_photos_again_adds_nothing_though_they_were_numbered_or_labelled(app, folder, shelf):
    app.lay_out("oak/1.png", "_unlabelled/1.png", "elm/2.png")
    app.drop({"1.png": picture(1)}, shelf)
    if shelf == "_unlabelled":
        app.move("oak", "_unlabelled/1 (2).png")
    assert app.drop({"1.png": picture(1)}, shelf)["added"] == {}
    assert app.drop({"1.png": picture(2)}, shelf)["added"] == {shelf: 1}


@pytest.mark.parametrize("name", ["unsorted", "no_label", "_unsure"])
def test_a_folder_whose_name_says_no_label_is_the_pile(app, name):
    app.lay_out("oak/1.png", "elm/2.png", f"{name}/3.png")
    assert app.counts == {"elm": 1, "oak": 1, "_unlabelled": 1}
    assert app.drop({f"{name}/4.png": picture(4)})["added"] == {"_unlabelled": 1}
    app.move("oak", f"{name}/3.png")
    assert app.counts == {"elm": 1, "oak": 2, "_unlabelled": 1}


def test_a_dropped_table_gives_classes_and_specimens_if_the_user_agrees(app, folder):
    rows = [f"{n}.png,{('oak', 'elm')[n % 2]},tree{n % 4}" for n in range(8)]
    files = {f"{n}.png": picture(n) for n in range(9)} | {"a.csv": "\n".join(["file,label,specimen", *rows])}
    finish = app.stage({"export.zip": zipped(files)})
    asked = app.post(finish)
    assert (asked["unclear"], asked["tables"], app.counts) == (["elm", "oak"], ["export.zip/a.csv"], {})
    assert app.post(finish, as_labelled=True)["receipt"]["skipped"] == []
    assert set(files_in(folder)) == {
        *(f"{('oak', 'elm')[n % 2]}/tree{n % 4}/{n}.png" for n in range(8)),
        "_unlabelled/8.png",
    }


@pytest.mark.parametrize(("agrees", "counts"), [(True, {"elm": 2, "oak": 2}), (False, {"trees": 4})])
def test_the_names_in_a_teachable_machine_project_are_labels_if_the_user_agrees(app, agrees, counts):
    finish = app.stage({"trees.tm": packed(*(f"{name}-!-{n}.png" for name in ("oak", "elm") for n in "01"))})
    assert app.post(finish)["unclear"] == ["elm", "oak"]
    app.post(finish, as_labelled=agrees)
    assert app.counts == counts


def test_a_dropped_table_of_numbers_makes_no_classes_and_says_how_to_use_it(app):
    table = "\n".join(["file,size", *(f"{n}.png,{n * 1.37}" for n in range(12))])
    receipt = app.drop({f"{n}.png": picture(n) for n in range(12)} | {"sizes.csv": table})
    assert receipt["added"] == {"_unlabelled": 12}
    assert ["Open a folder" in skip["reason"] for skip in receipt["skipped"]] == [True]


@pytest.mark.parametrize("shelf", [None, "oak"])
def test_masks_beside_dropped_photos_are_left_out(app, shelf):
    app.post("/classes", name="oak")
    receipt = app.drop({f"oak/{n}{end}.png": picture(n) for n in range(3) for end in ("", "_mask")}, shelf)
    assert receipt["added"] == {"oak": 3}
    assert {skip["path"] for skip in receipt["skipped"]} == {f"oak/{n}_mask.png" for n in range(3)}


def test_a_full_disk_takes_no_photo_and_leaves_nothing_behind(app, folder, monkeypatch):
    before, drop = app.lay_out("oak/1.png"), f"{app.base}/drops/{app.post('/drops')['id']}"
    full = shutil.disk_usage(folder)._replace(free=0)
    monkeypatch.setattr(shutil, "disk_usage", lambda path: full)
    assert "Make room" in app.client.put(drop, params={"name": "2.png"}, content=picture()).json()["error"]
    app.client.delete(drop)
    assert [path.read_bytes() for path in folder.rglob("*") if path.is_file()] == list(before.values())


def test_each_recording_is_a_group_of_its_own(app, folder):
    app.post("/classes", name="oak")
    for once in True, False:
        app.drop({"01.jpg": picture(1), "02.jpg": picture(2)}, "oak", recorded=True)
        assert app.state["classes"][0]["once_recorded"] == once
    read = as_train_reads(folder).values()
    assert {label for label, *_ in read} == {"oak"}
    assert len({group for *_, group in read} - {None}) == 2


def test_no_name_reaches_outside_or_hides_a_photo(app, folder, tmp_path):
    app.post("/classes", name="oak")
    names = [
        "../up.png",
        "..\\..\\up.png",
        f"{tmp_path}/whole.png",
        "C:\\CON.png",
        "a\0<b>.png",
        "é" * 300 + ".png",
    ]
    files = {name: picture(number) for number, name in enumerate(names)}
    receipt = app.drop(files | {"more.zip": zipped({"../../up.png": picture(9)})}, "oak")
    assert (receipt["added"], len(receipt["skipped"])) == ({"oak": 4}, 3)
    assert app.counts == {"oak": 4}
    assert all(path.is_relative_to(folder / "oak") for path in tmp_path.rglob("*.png"))


@pytest.mark.parametrize("reserved", ["images", "train"])
def test_a_drop_with_a_reserved_class_name_adds_nothing_and_its_advice_works(app, folder, reserved):
    files = {"bus/1.png": picture(1), "_unlabelled/2.png": picture(2), f"{reserved}/3.png": picture(3)}
    refusal = app.refusal(app.stage(files), shelf=None)
    assert "Nothing was added" in refusal
    assert not list(folder.rglob("*.png"))
    name = app.post("/classes", name=refusal.split('"')[-2])["name"]
    assert app.drop({f"{reserved}/3.png": picture(3)}, name)["added"] == {name: 1}


def test_a_large_class_is_listed_a_page_at_a_time_in_natural_order(app, folder):
    lay_out(folder, *(f"oak/{number}.png" for number in range(450)))
    assert app.counts == {"oak": 450}
    pages = [app.get("/photos", shelf="oak", start=start).json() for start in (0, 200, 400)]
    assert [photo["name"] for page in pages for photo in page] == [f"{number}.png" for number in range(450)]


def test_a_photo_that_another_program_removed_gets_a_plain_answer(app, folder):
    lay_out(folder, "oak/1.png", "oak/2.png", "elm/1.png")
    assert app.counts == {"elm": 1, "oak": 2}
    (folder / "oak/1.png").unlink()
    assert "may have moved it" in app.refusal("/move", ids=ids("oak/2.png", "oak/1.png"), shelf="elm")
    assert set(files_in(folder)) == {"oak/2.png", "elm/1.png"}


def test_thumbnails_go_through_the_decoder_and_follow_the_file(app, folder):
    file = lay_out(folder, "oak/1.tif") / "oak/1.tif"
    for colour, width in ("red", 1000), ("blue", 2000):
        Image.new("RGB", (width, width // 2), colour).save(file)
        shown = Image.open(io.BytesIO(app.get("/picture", id=ids("oak/1.tif")[0]).content))
        assert (shown.format, shown.size) == ("JPEG", (256, 128))
        assert (shown.getpixel((9, 9))[0] > 200) == (colour == "red")
    file.write_bytes(b"no photo")
    assert "Cannot be read" in app.get("/picture", id=ids("oak/1.tif")[0]).text


@pytest.mark.skipif(sys.platform != "linux", reason="other systems have no such names")
def test_a_file_name_that_is_not_text_can_be_shown_moved_and_brought_back(app, folder):
    before = files_in(lay_out(folder, os.fsdecode(b"oak/caf\xe9.png"), "elm/1.png"))
    assert app.counts == {"elm": 1, "oak": 1}
    [photo] = app.get("/photos", shelf="oak").json()
    assert app.get("/picture", id=photo["id"]).headers["content-type"] == "image/jpeg"
    app.post("/move", ids=[photo["id"]], shelf="elm")
    app.undo()
    assert files_in(folder) == before
