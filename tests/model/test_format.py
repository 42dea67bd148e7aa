import json
import re
import subprocess
import sys
from pathlib import Path

import onnx
import pytest
from drawn import soil_picture
from PIL import Image

import tellapart

FORMAT_1 = Path(__file__).with_name("format-1.onnx")
MANUAL = Path(__file__).parents[2] / "docs/model-format.md"


def by_the_documented_example(model, photo):
    [example] = re.findall(r"```python\n(.*?)```", MANUAL.read_text("utf-8"), re.DOTALL)
    return json.loads(subprocess.check_output([sys.executable, "-c", example, model, photo]))


def half_sand_half_silt():
    picture = soil_picture("sand", 100).copy()
    picture.paste(soil_picture("silt", 100).crop((0, 0, 160, 80)))
    return picture


@pytest.mark.parametrize(("size", "tolerance"), [((200, 150), 1e-4), ((3000, 2000), 0.1)])
def test_the_documented_example_agrees_with_predict(trained, here, size, tolerance):
    turned = Image.Exif()
    turned[0x0112] = 6
    half_sand_half_silt().resize(size).save("photo.jpg", exif=turned)
    ours = tellapart.load(trained.model).predict("photo.jpg")
    assert ours.probability < 0.97
    assert by_the_documented_example(trained.model, "photo.jpg") == pytest.approx(
        ours.probabilities, abs=tolerance
    )


def test_another_program_gets_the_stored_crop_too(soil, here):
    model = tellapart.train(
        soil, limit=9, test_limit=3, crop_bottom="12.5%", crop_left=7, crop_top="1%"
    ).model
    half_sand_half_silt().resize((201, 150)).save("photo.png")
    ours = tellapart.load(model).predict("photo.png").probabilities
    assert by_the_documented_example(model, "photo.png") == pytest.approx(ours, abs=1e-4)


def test_the_file_is_valid_onnx_with_fixed_names_and_no_path(trained, soil):
    onnx.checker.check_model(trained.model, full_check=True)
    graph = onnx.load(trained.model).graph
    assert [tensor.name for tensor in graph.input] == ["photo"]
    assert {tensor.name for tensor in graph.output} == {
        "probabilities",
        "strangeness",
        "evidence",
        "features",
    }
    contents = Path(trained.model).read_bytes()
    assert soil.parent.name.encode() + b"/" not in contents
    assert b"100.png" not in contents


def test_info_shows_the_card(run, trained):
    card = json.loads(run("info", trained.model, "--json").stdout)
    assert (card["format"], card["licence"], card["photos"]) == (1, "Apache-2.0", [14, 14, 14])
    assert "dinov2-small at 224 x 224 pixels" in run("info", trained.model).stdout


def test_a_model_of_format_1_opens_whole_and_answers_as_it_did():
    """The file is never made again. It has random weights, and learned from noisy red and blue squares."""
    model = tellapart.load(FORMAT_1)
    card = model.card
    assert (card.format, card.classes, card.photos) == (1, ("blue", "red"), (20, 20))
    assert (card.recipe.size, card.recipe.seed, card.recipe.sure, str(card.preparation.crop)) == (
        28,
        7,
        0.9,
        "bottom 10%",
    )
    assert (card.score.on, card.score.n, card.score.accuracy) == ("cross-validation", 40, 1)
    assert (card.trust.sure_from, len(card.seen) / 8, card.recipe.backbone) == (0.8, 40, "local weights")
    red, green = (model.predict(Image.new("RGB", (40, 30), colour)) for colour in ((200, 60, 60), "lime"))
    assert (red.label, red.verdict, green.verdict) == ("red", "sure", "unfamiliar")
    assert red.probability == pytest.approx(0.965, abs=0.01)
    assert model.explain(Image.new("RGB", (40, 30)))[1].shape == (4, 4)
