import json
import os
import pydoc
import socket
import subprocess
import sys
from pathlib import Path

import onnx
import pytest
from drawn import draw_classes

import tellapart


@pytest.fixture
def refusal(run):
    def command(*words, **environment):
        finished = run(*words, status=2, **environment)
        assert finished.stdout == ""
        [message] = [line for line in finished.stderr.splitlines() if "error: " in line.lower()]
        assert "Looking at photos" not in finished.stderr or words[0] != "train"
        return message

    return command


def test_missing_paths(refusal, trained, here):
    assert "nowhere" in refusal("train", "nowhere")
    assert "nothing.onnx" in refusal("predict", "nothing.onnx", "a.jpg")
    assert "no photo" in refusal("predict", trained.model, here)


def test_too_few_classes_or_photos(refusal, here):
    draw_classes(here / "photos", range(2), ["sand"])
    assert 'only one class, "sand"' in refusal("train", "photos")
    draw_classes(here / "photos", range(1), ["silt"])
    assert f'Class "silt" has 1 usable photo in {Path("photos/silt")}' in refusal("train", "photos")


def test_a_class_whose_photos_turn_out_to_be_broken(here):
    draw_classes(here / "photos", range(2), ["sand", "silt"])
    (here / "photos/silt/1.png").write_bytes(b"")
    with pytest.raises(tellapart.DataError, match=r'"silt" has 1 usable photo.*1\.png cannot be used'):
        tellapart.train("photos")
    assert [path.name for path in here.iterdir()] == ["photos"]


def test_an_unwritable_output_is_found_before_training(refusal, soil):
    assert "there is no folder" in refusal("train", soil, "-o", "missing/model.onnx")


@pytest.mark.parametrize("name", ["soil.onnx", "soil.html", "scores.csv"])
def test_someone_elses_file_is_never_replaced(refusal, soil, name):
    Path(name).write_text("my tellapart notes")
    assert f"{name} exists and was not written by tellapart" in refusal("train", soil, "--csv", "scores.csv")
    assert Path(name).read_text() == "my tellapart notes"


def test_a_sheet_that_the_user_has_added_to_is_theirs(run, refusal, trained, soil):
    words = ("predict", trained.model, soil / "test/sand/100.png", "--csv", "lab.csv")
    run(*words)
    Path("lab.csv").write_bytes(Path("lab.csv").read_bytes().replace(b"error", b"error,my notes"))
    assert "not replaced" in refusal(*words)


def test_outputs_that_clash(refusal, soil):
    assert "a file each" in refusal("train", soil, "-o", "a.onnx", "--report", "./a.onnx")


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs a device that is always full")
@pytest.mark.parametrize("options", [[], ["--csv"]])
@pytest.mark.slow
def test_a_full_disk_on_standard_output(trained, soil, options):
    with Path("/dev/full").open("w") as full:
        words = [sys.executable, "-m", "tellapart", "predict", trained.model, soil / "test/sand", *options]
        finished = subprocess.run(words, stdout=full, stderr=subprocess.PIPE, text=True)
    assert finished.returncode == 2 and "Traceback" not in finished.stderr
    assert finished.stderr.splitlines()[-1].startswith("Error: The output is incomplete")


@pytest.mark.parametrize("options", [[], ["--csv"]])
@pytest.mark.slow
def test_a_reader_that_has_left_ends_the_command_quietly(trained, soil, options):
    reading, writing = os.pipe()
    os.close(reading)
    with os.fdopen(writing, "w") as pipe:
        words = [sys.executable, "-m", "tellapart", "predict", trained.model, soil / "test/sand", *options]
        finished = subprocess.run(words, stdout=pipe, stderr=subprocess.PIPE, text=True)
    assert finished.returncode == 141 and "Error" not in finished.stderr


def test_the_home_of_an_unknown_user_is_no_folder(run):
    assert "There is no folder" in run("tiles", "~nobody-here/a", "--size", 20, "--to", "t", status=2).stderr


def test_wrong_values_from_python(trained, soil):
    with pytest.raises(tellapart.OptionError, match="size"):
        tellapart.train(soil, size=224.5)
    with pytest.raises(tellapart.OptionError, match='no class "Sand"'):
        tellapart.load(trained.model).explain(soil / "test/sand/100.png", "Sand")
    with (soil / "test/sand/100.png").open("rb") as file:
        [failure] = tellapart.predict(trained.model, file)
    assert "read()" in failure.error


def test_files_that_are_no_model(refusal, trained):
    Path("text.onnx").write_text("hello")
    assert "not a tellapart model" in refusal("info", "text.onnx")
    Path("net.H5").write_text("hello")
    assert "`tellapart import`" in refusal("predict", "net.H5", "photo.jpg")
    Path("cut.onnx").write_bytes(Path(trained.model).read_bytes()[:100_000])
    assert "damaged" in refusal("info", "cut.onnx")
    foreign = onnx.load(trained.model)
    del foreign.metadata_props[:]
    foreign.producer_name = "another"
    onnx.save(foreign, "foreign.onnx")
    assert "an ONNX file, but not a tellapart model" in refusal("info", "foreign.onnx")


def test_a_newer_format(refusal, trained):
    newer = onnx.load(trained.model)
    newer.metadata_props[0].value = json.dumps({"format": 99})
    del newer.metadata_props[1:]
    onnx.save(newer, "newer.onnx")
    assert "format 99" in refusal("predict", "newer.onnx", "a.jpg")


def test_windows_without_the_visual_cpp_runtime(spawn, trained):
    Path("onnxruntime.py").write_text('raise ImportError("DLL load failed while importing it: not found.")')
    assert "Visual C++ runtime" in spawn("info", trained.model, status=2).stderr


@pytest.fixture
def dead_hub():
    with socket.socket() as unanswered:
        unanswered.bind(("127.0.0.1", 0))
        yield f"http://127.0.0.1:{unanswered.getsockname()[1]}"


def test_no_network_at_the_first_download(spawn, published, soil, here, dead_hub):
    finished = spawn("train", soil, status=2, HF_HUB_CACHE=str(here / "hub"), HF_ENDPOINT=dead_hub)
    assert "first run needs the internet" in finished.stderr


def test_later_runs_need_no_network(spawn, published, demo, here, dead_hub):
    draw_classes(here / "data", range(2))
    assert "Downloading" not in spawn("train", "data", HF_ENDPOINT=dead_hub).stderr


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--sure", "95"], "below 1"),
        (["--size", "5"], "from 28"),
        (["--crop-top", "a lot"], "Cannot crop"),
        (["--rename", "sand"], "OLD=NEW"),
        pytest.param(["--backbone", "resnet"], "dinov2-small", marks=pytest.mark.slow),
        (["--json", "--csv"], "Name a file"),
    ],
)
def test_bad_options(refusal, soil, options, cause):
    assert cause in refusal("train", soil, *options)


def test_slips_on_the_command_line_are_named(refusal, soil):
    assert 'Did you mean "train"?' in refusal("trian", soil)
    assert "The model's file comes first" in refusal("predict", soil, "a.jpg")


@pytest.mark.parametrize("name", ["out.xlsx", "out.ODS", "out.json"])
def test_csv_is_not_written_under_another_formats_name(run, refusal, trained, soil, here, name):
    photo = soil / "test/sand/100.png"
    for words in (
        ["predict", trained.model, photo, "--csv", name],
        ["compose", trained.model, "--csv", name, photo, "--grid", 1],
        ["evaluate", trained.model, soil, "--csv", name],
        ["train", "--csv", name, soil],
    ):
        assert "Name it out.csv" in refusal(*words)
    assert list(here.iterdir()) == []


@pytest.mark.parametrize("verb", ["train", "evaluate", "audit", "tiles", "export", "import_keras"])
def test_shared_options_act_as_keywords(verb):
    function = getattr(tellapart, verb)
    assert "label_column: str | None = None" in pydoc.render_doc(function)
    with pytest.raises(TypeError, match=f"{verb}.*unexpected keyword argument 'labels_column'"):
        function("data", labels_column="kind")
