"""Changes to classes and photos, and undoing and redoing them."""

import errno
import json
import os
import random
import shutil
from collections import Counter

import pytest
from web.app.driving import as_train_reads, files_in, ids, lay_out, picture, running

RECORDING = "recording-20240101-120000"
DOT = {"points": [[0.5, 0.5]], "width": 0.1}


def whole(top):
    """Every file's bytes, and every folder."""
    inner = (path.relative_to(top).as_posix() for path in top.rglob("*") if path.is_dir())
    return files_in(top), {name for name in inner if not name.startswith(".tellapart")}


def restarted(app):
    """The project as an app sees it that knows only what is on the disk."""
    return app.open(app.folder.rename(app.folder.with_name(f"{app.folder.name}+")))


@pytest.mark.parametrize(
    ("layout", "source", "target"),
    [
        ("oak/1.png elm/1.png", "oak/1.png", "elm/1 (2).png"),
        ("oak/A.png elm/a.png", "oak/A.png", "elm/A (2).png"),
        ("train/oak/1.png train/elm/2.png test/oak/3.png", "test/oak/3.png", "test/elm/3.png"),
        ("oak/train/1.png oak/val/2.png elm/train/3.png", "oak/val/2.png", "elm/val/2.png"),
        ("set/Training/oak/1.png set/Training/elm/2.png", "set/Training/oak/1.png", "set/Training/elm/1.png"),
        ("oak/t1/a/1.png oak/t2/2.png elm/t3/3.png", "oak/t1/a/1.png", "elm/t1/a/1.png"),
        ("oak/oak_photos/1.png elm/elm_photos/2.png", "oak/oak_photos/1.png", "elm/1.png"),
        (f"oak/{RECORDING}/1.png elm/2.png", f"oak/{RECORDING}/1.png", f"elm/{RECORDING}/1.png"),
        ("oak/1.png elm/2.png _unlabelled/3.png", "_unlabelled/3.png", "elm/3.png"),
        ("oak/1.png elm/2.png 3.png", "3.png", "elm/3.png"),
    ],
)
def test_relabelling_keeps_split_and_group_and_is_undone_after_a_restart(app, folder, layout, source, target):
    files, before = app.lay_out(*layout.split()), whole(folder)
    photos = [photo for name in ("elm", "oak") for photo in app.get("/photos", shelf=name).json()]
    seen = {photo["path"]: (photo["shelf"], photo["split"]) for photo in photos}
    assert seen == {path: read[:2] for path, read in as_train_reads(folder).items()}

    app.move("elm", source)
    assert files_in(folder) == {target if path == source else path: data for path, data in files.items()}
    assert list(app.counts) == ["elm", "oak"]
    app = restarted(app)
    app.undo()
    assert whole(app.folder) == before


def test_a_photo_comes_back_from_the_pile_to_its_split_and_group(app, folder):
    app.lay_out("train/oak/t1/1.png", "train/oak/t2/1.png", "train/elm/1.png", "test/oak/t3/1.png")
    app.move("_unlabelled", "test/oak/t3/1.png")
    app.move("elm", "_unlabelled/test/t3/1.png")
    assert as_train_reads(folder)["test/elm/t3/1.png"] == ("elm", "test", "elm/t3")


def test_loose_photos_are_the_pile_until_each_has_a_class(app, folder):
    app.lay_out("1.png", "2.png", "3.png")
    assert app.counts == {"_unlabelled": 3}
    for label, photo in ("oak", "1.png"), ("elm", "2.png"):
        app.post("/classes", name=label)
        app.move(label, photo)
    assert app.counts == {"elm": 1, "oak": 1, "_unlabelled": 1}


def test_a_move_is_not_undone_from_under_a_rename(app, folder):
    before = app.lay_out("silt/1.png", "silt/2.png", "sand/3.png")
    moved = app.move("sand", "silt/1.png")
    app.post("/rename-class", label="sand", name="clay")
    assert 'First undo: Renamed "sand" to "clay"' in app.refusal("/undo", id=moved)
    app.undo()
    app.post("/undo", id=moved)
    assert files_in(folder) == before


@pytest.mark.parametrize("taken", ["sand", "Sand"])
def test_undoing_a_rename_never_merges_classes(app, taken):
    app.lay_out("silt/1.png", "sand/2.png")
    first = app.change("/rename-class", label="sand", name="clay")
    app.post("/rename-class", label="silt", name=taken)
    assert 'First undo: Renamed "silt"' in app.refusal("/undo", id=first)
    assert (app.counts, len(app.get("/changes").json())) == ({"clay": 1, taken: 1}, 2)


def test_undoing_a_rename_never_divides_a_class(app):
    app.lay_out("train/silt/1.png", "train/sand/2.png", "test/silt/3.png")
    first = app.change("/rename-class", label="sand", name="clay")
    app.move("clay", "test/silt/3.png")
    assert "First undo: Moved" in app.refusal("/undo", id=first)


def test_undo_removes_the_class_that_was_made_and_no_other(app, folder):
    (folder / "ash").mkdir()
    app.lay_out("oak/1.png", "elm/2.png")
    before = whole(folder)
    app.move("ash", "oak/1.png")
    app.undo()
    made = app.change("/classes", name="yew")
    app.move("yew", "oak/1.png")
    assert "First undo: Moved" in app.refusal("/undo", id=made)
    app.undo()
    (folder / "yew/theirs.txt").touch()
    assert "not empty" in app.refusal("/undo", id=made)
    (folder / "yew/theirs.txt").unlink()
    app.undo()
    assert whole(folder) == before


def test_an_early_change_can_be_undone_alone(app, folder):
    before = app.lay_out("oak/1.png", "oak/2.png", "elm/3.png")
    first = app.move("_unlabelled", "oak/1.png")
    app.move("_unlabelled", "oak/2.png")
    app.post("/undo", id=first)
    assert set(files_in(folder)) == {"oak/1.png", "_unlabelled/2.png", "elm/3.png"}
    app.undo()
    assert whole(folder) == (before, {"oak", "elm"})


def test_an_undone_recording_can_be_redone_after_other_changes_and_a_restart(app, folder):
    app.lay_out("oak/1.png", "elm/2.png")
    app.drop({"01.png": picture(1), "02.png": picture(2)}, "oak", recorded=True)
    recorded = files_in(folder)
    take = app.undo()["redo"]
    assert take["text"] == 'Added 2 photos to "oak"'
    assert app.post("/classes", name="ash")["project"]["redo"] is None
    app = restarted(app)
    assert app.get("/changes", undone=True).json() == [take]
    assert app.change("/redo", id=take["id"]) == take["id"]
    assert files_in(app.folder) == recorded


def test_a_redo_never_files_a_photo_under_another_class_of_the_same_name(app):
    app.lay_out("oak/1.png", "sand/2.png", "silt/3.png")
    moved = app.move("sand", "oak/1.png")
    app.undo()
    app.post("/rename-class", label="sand", name="clay")
    app.post("/rename-class", label="silt", name="sand")
    assert "in the way" in app.refusal("/redo", id=moved)


@pytest.mark.parametrize(
    ("meddle", "cause"),
    [
        (lambda top: (top / "elm/2.png").unlink(), '"elm/2.png" has been moved or deleted'),
        (lambda top: (top / "oak/2.png").write_bytes(b"newer"), '"oak/2.png" is taken'),
        (lambda top: (top / "elm/1.png").write_bytes(b"another"), "edited or replaced"),
    ],
)
def test_an_undo_that_another_program_has_spoilt_changes_nothing_and_is_kept(app, folder, meddle, cause):
    app.lay_out("oak/1.png", "oak/2.png", "elm/3.png")
    moved = app.move("elm", "oak/1.png", "oak/2.png")
    app.post("/classes", name="ash")
    meddle(folder)
    before = whole(folder)
    assert cause in app.refusal("/undo", id=moved)
    assert (whole(folder), app.get("/changes").json()[1]["id"]) == (before, moved)


def test_a_removed_class_is_not_poured_into_a_new_folder_of_its_name(app, folder):
    app.lay_out("oak/1.png", "elm/2.png")
    removed = app.change("/remove-class", label="oak")
    before = app.lay_out("oak/9.png")
    assert '"oak" is taken' in app.refusal("/undo", id=removed)
    assert files_in(folder) == before


def before_moving(monkeypatch, name, act):
    """Calls `act` once, just before the disk is asked to move that file."""
    replace, pending = os.replace, [act]

    def replace_after(source, target):
        if os.path.basename(source) == name and pending:  # noqa: PTH119
            pending.pop()()
        replace(source, target)

    monkeypatch.setattr(os, "replace", replace_after)


def test_a_move_never_replaces_a_file_that_appears_at_the_last_moment(app, folder, monkeypatch):
    before = app.lay_out("oak/1.png", "oak/2.png", "elm/3.png")
    before_moving(monkeypatch, "1.png", lambda: (folder / "elm/2.png").write_bytes(b"theirs"))
    assert "Nothing was changed" in app.refusal("/move", ids=ids("oak/1.png", "oak/2.png"), shelf="elm")
    assert files_in(folder) == before | {"elm/2.png": b"theirs"}
    assert restarted(app).state["last"] is None


def no_room(*_):
    raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))


def test_an_undo_that_the_disk_breaks_off_is_taken_back(app, folder, monkeypatch):
    before = app.lay_out("oak/1.png", "oak/2.png", "elm/3.png")
    moved, after = app.move("elm", "oak/1.png", "oak/2.png"), files_in(folder)
    before_moving(monkeypatch, "1.png", no_room)
    assert "Nothing was changed" in app.refusal("/undo", id=moved)
    assert files_in(folder) == after
    app.undo()
    assert files_in(folder) == before


def test_a_full_disk_refuses_a_change_but_not_an_undo(app, folder, monkeypatch):
    before = app.lay_out("oak/1.png", "oak/2.png", "elm/3.png")
    app.move("elm", "oak/1.png")
    monkeypatch.setattr(os, "fsync", no_room)
    assert "Make room" in app.refusal("/remove", ids=ids("oak/2.png"))
    assert app.undo()["last"] is None
    assert files_in(folder) == before


@pytest.mark.parametrize("during", ["move", "undo"])
def test_what_a_crash_interrupts_ends_up_undone(app, folder, tmp_path, monkeypatch, during):
    before = app.lay_out("oak/1.png", "oak/2.png", "oak/3.png", "elm/4.png")
    crash = monkeypatch, "2.png", lambda: shutil.copytree(folder, tmp_path / "crashed")
    if during == "move":
        before_moving(*crash)
    moved, after = app.move("elm", "oak/1.png", "oak/2.png", "oak/3.png"), files_in(folder)
    if during == "undo":
        before_moving(*crash)
        app.undo()
    app = app.open(tmp_path / "crashed")
    assert files_in(app.folder) == before
    app.post("/redo", id=moved)
    assert files_in(app.folder) == after


def test_classes_are_made_renamed_and_removed_in_every_split(app, tmp_path):
    (tmp_path / "name").mkdir()
    if (tmp_path / "name").rename(tmp_path / "Name").name not in os.listdir(tmp_path):  # noqa: PTH208
        pytest.skip("Wine ignores a rename that changes only capitals")
    app.lay_out("train/oak/1.png", "train/elm/2.png", "test/oak/3.png", "test/elm/4.png")
    before = whole(app.folder)
    app.post("/classes", name="  red   beech ")
    app.post("/rename-class", label="oak", name="Oak")
    app.post("/remove-class", label="elm")
    app = restarted(app)
    assert app.counts == {"Oak": 2, "red beech": 0}
    assert set(as_train_reads(app.folder)) == {"train/Oak/1.png", "test/Oak/3.png"}
    while app.undo()["last"]:
        pass
    assert whole(app.folder) == before


LAYOUTS = [
    "oak/1.png oak/2.png oak/t1/1.png elm/1.png elm/t2/2.png _unlabelled/1.png 4.png",
    "train/oak/1.png train/oak/t1/2.png train/elm/1.png train/elm/t2/2.png test/oak/1.png",
    "oak/train/1.png oak/test/1.png elm/train/1.png elm/val/2.png",
    "1.png 2.png 3.png 4.png",
]


def random_request(app, rng, step):
    """Gives the request's path and body, and the photo that it adds."""
    shelves, names = app.counts, ["oak", "elm", "Oak", "ash"]
    shelf, other = rng.choice([*shelves, "_unlabelled"]), rng.choice([*shelves, "_unlabelled"])
    photos = app.get("/photo-ids", shelf=shelf).json()
    photos = rng.sample(photos, min(len(photos), rng.randint(1, 2)))
    kind = rng.choice(
        ["move"] * 3 + ["undo"] * 4 + ["redo"] * 3 + ["drop", "make", "rename", "bin", "fell", "ink"]
    )
    if kind == "drop":
        name, to = rng.choice([("1.png", shelf), (f"{rng.choice(names)}/1.png", None)])
        return app.stage({name: picture(step)}), {"shelf": to, "recorded": rng.random() < 0.5}, picture(step)
    if kind in ("undo", "redo"):
        changes = app.get("/changes", undone=kind == "redo").json() or [{"id": "0"}]
        return f"/{kind}", {"id": rng.choice([changes[0], rng.choice(changes)])["id"]}, None
    return {
        "move": ("/move", {"ids": photos, "shelf": other}, None),
        "make": ("/classes", {"name": rng.choice(names)}, None),
        "rename": ("/rename-class", {"label": shelf, "name": rng.choice(names)}, None),
        "bin": ("/remove", {"ids": photos}, None),
        "ink": ("/scribble", {"id": "".join(photos[:1]), "label": other, "line": DOT}, None),
        "fell": ("/remove-class", {"label": shelf}, None),
    }[kind]


@pytest.mark.parametrize("seed", [0, *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(1, 12))])
def test_any_changes_undos_redos_and_restarts_lose_nothing(app, seed):
    rng = random.Random(seed)
    photos = Counter(app.lay_out(*LAYOUTS[seed % len(LAYOUTS)].split()).values())
    if seed % len(LAYOUTS) == 0:
        (app.folder / "ash").mkdir()
    first = whole(app.folder)
    for step in range(40):
        app = restarted(app) if rng.random() < 0.1 else app
        before, counts = whole(app.folder), app.counts
        path, body, added = random_request(app, rng, step)
        reply = app.client.post(app.base + path, json=body)
        if reply.status_code != 200:
            assert (reply.status_code, whole(app.folder)) == (422, before), reply.text
            continue
        photos.update([added] if added else [])
        assert Counter(file.read_bytes() for file in app.folder.rglob("*.png")) == photos
        if path != "/undo" and whole(app.folder) != before and rng.random() < 0.3:
            after, undone = whole(app.folder), app.undo()["redo"]
            assert (files_in(app.folder), app.counts) == (before[0], counts)
            app.post("/redo", id=undone["id"])
            assert whole(app.folder) == after
    last = files_in(app.folder), app.counts
    done = app.get("/changes").json()
    for change in done:
        app.post("/undo", id=change["id"])
    assert whole(app.folder) == first
    for change in reversed(done):
        app.post("/redo", id=change["id"])
    assert (files_in(app.folder), app.counts) == last


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        *[
            (name, "is kept for")
            for name in ("test", "train", "Val_Set", "_unlabelled", "Unlabeled", "images", RECORDING)
        ],
        *[(name, "special meaning") for name in ("CON", "nul.txt", "com1", "__MACOSX")],
        *[(name, "with a dot") for name in ("..", ".hidden", "etc.")],
        *[(name, "cannot hold the sign") for name in ("../x", "a\\b", "C:", "<b>")],
        ("OAK", "capitals and spaces"),
        ("o ak", "capitals and spaces"),
        (" ", "Type a name"),
        ("a\0", "invisible"),
        ("x" * 61, "too long"),
    ],
)
def test_names_that_would_be_misread_are_refused(app, folder, name, cause):
    app.lay_out("oak/1.png", "elm/2.png")
    assert cause in app.refusal("/rename-class", label="elm", name=name)
    refusal = app.refusal("/classes", name=name)
    assert cause in refusal
    assert sorted(path.name for path in folder.iterdir()) == ["elm", "oak"]
    if "as in" in refusal:
        app.post("/classes", name=refusal.split('"')[-2])


def test_a_name_that_only_its_neighbours_make_special_is_refused(app):
    app.lay_out("raw/1.png")
    assert "special meaning" in app.refusal("/classes", name="masks")


def test_an_unclear_folder_is_explained_and_left_alone(app):
    app.lay_out("cat/1.png", "dog/2.png", "test/3.png")
    assert "could be a split or a class" in app.state["problem"]
    assert "--" not in app.state["problem"] + app.refusal("/classes", name="fox")
    assert app.counts == {"_unlabelled": 3}


def test_a_history_from_elsewhere_moves_nothing_outside(app, folder, tmp_path):
    lay_out(tmp_path, "private/1.png", "trees/oak/1.png", "trees/.tellapart/changes/1.json")
    step = {"source": ["oak", "2.png"], "target": ["..", "private", "1.png"], "size": 1, "modified": 1}
    (folder / ".tellapart/changes/2.json").write_text(json.dumps({"text": "", "moves": [step]}))
    assert "outside the project" in app.refusal("/undo", id=app.state["last"]["id"])
    assert (tmp_path / "private/1.png").exists()


def test_changes_of_the_first_release_can_be_undone_and_redone(app, folder):
    lay_out(folder, "ash/1.png", "elm/t1/2.png", "elm/3.png", ".tellapart/changes/0.json")
    size, after = (folder / "elm/t1/2.png").stat().st_size, whole(folder)
    for name, (source, target) in enumerate([("oak", "ash"), ("ash/t1/2.png", "elm/t1/2.png")], start=1):
        step = {"source": source.split("/"), "target": target.split("/"), "size": size, "modified": 1}
        change = {"text": source, "moves": [step], "homes": [["ash"], ["elm"]], "made": [], "settled": []}
        (folder / f".tellapart/changes/{name}.json").write_text(json.dumps(change))
    app.undo()
    app.undo()
    assert whole(folder)[1] == {"oak", "oak/t1", "elm"}
    app = restarted(app)
    assert "First redo: oak" in app.refusal("/redo", id="2")
    for _ in range(2):
        app.post("/redo", id=app.state["redo"]["id"])
    assert whole(app.folder) == after


def test_a_new_project_has_nothing_of_a_deleted_one_of_its_name(home):
    with running() as app:
        for _ in range(2):
            made = app.client.post("/api/projects", json={"name": "Leaves"}).json()
            app.base = f"/api/projects/{made['key']}"
            assert app.get("/changes").json() == []
            app.post("/classes", name="oak")
            shutil.rmtree(made["path"])
        os.mkdir(made["path"])  # noqa: PTH102
        assert app.state["last"] is None


@pytest.mark.parametrize(
    ("layout", "groups"),
    [
        (["oak/R1"], ["R1"]),
        (["oak/R1", "oak/R2"], ["R1", "R2"]),
        (["elm", "oak/R1"], [None, "R1"]),
        (["elm/R1", "oak/R1"], ["R1", "R1"]),
        (["elm", "oak photos/R1", "oak photos/R2"], [None, "R1", "R2"]),
        (["elm/images", "oak/images", "oak/R1"], [None, None, "R1"]),
        (["train/oak/R1", "train/oak/R2"], ["R1", "R2"]),
    ],
)
def test_the_command_line_takes_each_recording_for_a_group(folder, layout, groups):
    stem = RECORDING[:-1]
    paths = [f"{place.replace('R', stem)}/1.png" for place in layout]
    read = as_train_reads(lay_out(folder, *paths))
    assert [read[path][2] for path in paths] == [group and group.replace("R", stem) for group in groups]
    assert {label[:3] for label, *_ in read.values()} <= {"elm", "oak"}
