"""Models that learn from masks: their score, their scale, and every verb that takes one."""

import csv
import json
from pathlib import Path

import numpy as np
import pytest
from masks.blobs import NAMES, PAINTS, QUICK, TONES, blobs, save, save_set, shares_of
from PIL import Image

import tellapart

pytestmark = [pytest.mark.usefixtures("here"), pytest.mark.slow]
PHOTO, GRID = blobs(100)


def rows_in(path):
    with Path(path).open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def test_the_score_is_on_whole_held_out_photos_beside_guessing(phases):
    score, true = phases.score, np.array([list(shares_of(blobs(seed)[1]).values()) for seed in range(8)])
    assert (score.on, score.n, phases.classes) == ("cross-validation", 8, NAMES)
    assert score.baseline.error == pytest.approx(np.abs(true - true.mean(axis=0)).sum(axis=1).mean() / 2)
    assert score.interval[0] <= score.error <= score.interval[1] < min(0.05, score.baseline.error)
    assert score.pixels_right > 0.93
    assert 0.7 <= score.coverage <= 1
    assert [row["name"] for row in score.rows()] == list(NAMES)
    assert tellapart.info(phases.model).score == score

    [first, *_] = rows_in(Path(phases.model).with_name("scored.csv"))
    assert list(first) == list(phases.rows()[0])
    assert float(first["true_pore"]) == pytest.approx(true[0, 2])
    assert float(first["low_pore"]) <= float(first["share_pore"]) <= float(first["high_pore"])
    assert Path(phases.report).read_text(encoding="utf-8").count("The model&#x27;s map") >= 4


def test_compose_predict_and_evaluate_agree(phases):
    [composed], [predicted] = (verb(phases.model, PHOTO) for verb in (tellapart.compose, tellapart.predict))
    [checked] = tellapart.evaluate(phases.model, save_set("new", [100]), masks="masks", report=False).scored
    assert composed.shares == pytest.approx(shares_of(GRID), abs=0.03)
    assert predicted.shares == pytest.approx(composed.shares) == checked.shares
    assert predicted.intervals == composed.intervals
    assert checked.error == pytest.approx(sum(abs(checked.shares[n] - checked.true[n]) for n in NAMES) / 2)


def test_its_own_photos_are_not_scored_again(phases):
    result = tellapart.evaluate(phases.model, save_set("new", [0, 100]), masks="masks", report=False)
    assert [Path(each.path).name for each in result.left_out] == ["0.png"]
    with pytest.raises(tellapart.OptionError, match="Add --masks"):
        tellapart.evaluate(phases.model, "new")


def test_a_larger_photo_needs_no_span(phases):
    photo, grid = blobs(7, 216, 288)
    [wide] = tellapart.compose(phases.model, photo, picture=False)
    assert (wide.span, wide.shares) == (pytest.approx(3), pytest.approx(shares_of(grid), abs=0.03))
    assert tellapart.compose(phases.model, photo, span=1, picture=False)[0].span == pytest.approx(1)


def test_a_span_that_leaves_no_detail_is_refused(phases):
    assert "too small for a span of 500" in tellapart.compose(phases.model, PHOTO, span=500)[0].error


def test_something_else_is_unfamiliar(phases):
    noise = np.random.default_rng(0).choice(np.array([0, 255], np.uint8), PHOTO.shape)
    assert tellapart.compose(phases.model, noise, picture=False)[0].verdict == "unfamiliar"
    assert tellapart.predict(phases.model, noise)[0].verdict == "unfamiliar"


def test_saved_masks_can_be_learned_from_and_are_safe_once_edited(phases):
    photos = [save(blobs(seed)[0], f"new/s{seed}/1.png") for seed in (100, 101)]
    first, _ = tellapart.compose(phases.model, "new", save_masks="drawn", picture=False)
    assert Path(first.mask) == Path("drawn/s100/1.png")
    assert np.mean(np.asarray(Image.open(first.mask)) == GRID) > 0.93
    again = tellapart.evaluate(phases.model, "new", masks="drawn", report=False)
    assert (again.score.n, again.score.pixels_right) == (2, pytest.approx(1, abs=0.01))

    save(GRID, first.mask)
    with pytest.raises(tellapart.OutputError, match="not replaced"):
        tellapart.compose(phases.model, "new", save_masks="drawn")
    with pytest.raises(tellapart.OutputError, match="not replaced"):
        tellapart.compose(phases.model, photos[0], save_masks="new/s100")
    assert np.array_equal(Image.open(first.mask), GRID)


def test_a_saved_mask_has_the_legends_colours():
    data = save_set("set", range(2), lambda grid: PAINTS[grid])
    Path(data, "classes.csv").write_text("colour,name\n#000000,z\n#00B000,y\n#FF0000,x\n")
    model = tellapart.train(data, masks="masks", **QUICK).model
    [result] = tellapart.compose(model, PHOTO, save_masks="drawn")
    assert (np.asarray(Image.open(result.mask).convert("RGB")) == PAINTS[GRID]).all(axis=2).mean() > 0.9


def test_scribbles_on_one_photo_teach_a_map_without_a_score_or_intervals(run):
    def strokes(grid):
        return np.dstack([PAINTS[grid], (np.arange(72) % 12 == 0).repeat(96).reshape(72, 96) * np.uint8(255)])

    save_set("set", [3], strokes)
    Path("set/classes.csv").write_text("colour,name\n#000000,ferrite\n#00B000,pearlite\n#FF0000,pore\n")
    said = run("train", "set", "--masks", "masks", "--size", "56", "--csv", "none.csv")
    assert "has no score" in said.stdout
    assert "label 8% of their photos" in said.stderr
    assert tellapart.info("set.onnx").score is None
    [result] = tellapart.compose("set.onnx", PHOTO)
    assert (result.shares, result.intervals) == (pytest.approx(shares_of(GRID), abs=0.06), {})


def test_a_mask_of_another_photo_is_doubted_by_train_and_audit():
    data = save_set("set", range(6))
    save(blobs(50)[1], "set/masks/2.png")
    for result in (
        tellapart.train(data, masks="masks", **QUICK),
        tellapart.audit(data, masks="masks", report=False),
    ):
        doubted = [each.paths for each in result.findings if each.kind == "suspect-label"]
        assert "2.png" in [Path(path).name for (path,) in doubted]
        assert len(doubted) <= 2


def test_validation_finds_the_scale_at_which_a_fine_grain_shows():
    """The regions are wide, so the first guess is too coarse to see the stripes that tell them apart."""
    for seed in range(4):
        grid, rng = blobs(seed, 256, 256, grain=64)[1] % 2, np.random.default_rng(seed)
        stripes = 50 * (-1) ** np.arange(256)
        save((128 + stripes * grid + rng.normal(0, 8, grid.shape)).astype(np.uint8), f"images/{seed}.png")
        save(grid, f"masks/{seed}.png")
    result = tellapart.train("images", masks="masks", **QUICK)
    assert result.card.composing.scale.window < 80
    assert not result.card.steps[0].kept
    assert result.score.pixels_right > 0.9


def test_masks_check_a_model_that_learned_from_whole_photos(phases):
    rng = np.random.default_rng(0)
    for tone, name in zip(TONES, NAMES, strict=True):
        for at in range(4):
            save(
                (tone + rng.normal(0, 12, (72, 96, 1))).clip(0, 255).astype(np.uint8), f"pure/{name}/{at}.png"
            )
    plain = tellapart.train("pure", "plain.onnx", **QUICK).model
    data = save_set("new", range(100, 108), grain=40)
    with pytest.raises(tellapart.ModelError, match="without --compose"):
        tellapart.evaluate(plain, data, masks="masks")

    model = tellapart.train("pure", compose=True, **QUICK).model
    result = tellapart.evaluate(model, data, masks="masks")
    [composed] = tellapart.compose(model, result.scored[0].path)
    assert result.scored[0].shares == pytest.approx(composed.shares)
    compared = tellapart.compare(model, phases.model, data, masks="masks")
    assert (compared.error.old, compared.better) == (pytest.approx(result.score.error), "new")


def test_the_commands_show_the_shares(phases, run):
    photos = [save(blobs(seed)[0], f"new/s1_{seed}.png") for seed in (100, 101)]
    shares = tellapart.predict(phases.model, photos[0])[0].shares
    assert json.loads(run("predict", phases.model, photos[0], "--json").stdout)["shares"] == shares
    for _ in range(2):  # The second run knows the sheet for its own.
        run("predict", phases.model, "new", "--csv", "answers.csv")
    assert float(rows_in("answers.csv")[0]["share_pore"]) == pytest.approx(shares["pore"], abs=1e-5)
    assert f"{shares['pore']:.1%} pore" in run("predict", phases.model, photos[0]).stdout
    assert "--span" not in run("compose", phases.model, photos[0]).stderr
    assert "from masks, in windows of" in run("info", phases.model).stdout
    assert (
        "gives the shares of classes"
        in run("sort", "new", "--to", "x", "--model", phases.model, status=2).stderr
    )

    [specimen] = tellapart.predict(phases.model, "new", group="{group}_*")
    assert specimen.shares["pore"] == pytest.approx(
        np.mean([shares_of(blobs(n)[1])["pore"] for n in (100, 101)]), abs=0.03
    )
    assert specimen.rows()[0]["share_pore"] == specimen.shares["pore"]


def test_the_heat_map_shows_where_a_class_lies(phases):
    _, heat = tellapart.load(phases.model).explain(PHOTO, "pore")
    assert np.mean((np.asarray(Image.fromarray(heat).resize((96, 72))) > 0.5) == (GRID == 2)) > 0.93
    assert Path(tellapart.explain(phases.model, save(PHOTO, "a.png"))[0].picture).exists()


def test_an_export_maps_as_the_original_does(phases):
    exported = tellapart.export(phases.model, data=save_set("new", [100, 101]), masks="masks")
    original, plain = (tellapart.compose(each, PHOTO)[0] for each in (phases.model, exported.model))
    assert (plain.shares, plain.intervals) == (pytest.approx(original.shares, abs=0.01), {})
    assert exported.score.pixels_right > 0.9


@pytest.mark.parametrize("parts", [["set"], ["set/train", "set/test"]])
def test_without_the_option_photos_with_masks_are_refused_with_its_name(parts):
    for seed, part in enumerate(parts):
        save_set(part, [2 * seed, 2 * seed + 1], grain=32)
    with pytest.raises(tellapart.DataError, match="add --masks FOLDER"):
        tellapart.train("set")


def test_two_photos_do_not_pin_the_error_down(phases):
    data = save_set("new", [100, 101])
    score = tellapart.evaluate(phases.model, data, masks="masks", report=False).score
    assert score.interval[1] > 1.9 * score.error
