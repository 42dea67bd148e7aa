"""However masks and their legend are saved and named, they give the same true shares."""

import shutil
import zipfile
from pathlib import Path

import numpy as np
import pytest
import tifffile
from masks.blobs import NAMES, PAINTS, QUICK, blobs, save, save_set, shares_of
from PIL import Image

import tellapart

pytestmark = pytest.mark.usefixtures("here")
PHOTO, GRID = blobs(100)
VALUES = "value,name\n0,ferrite\n1,pearlite\n2,pore\n"
COLOURS = "colour,name\n#000000,ferrite\n#00B000,pearlite\n#FF0000,pore\n"
GREYS = "value,name\n0,ferrite\n128,pearlite\n255,pore\n"
LABELMAP = "# label:color_rgb:parts:actions\nferrite:0,0,0::\npearlite:0,176,0::\npore:255,0,0::\n"


def scored(phases, data="images", masks="masks", **options):
    return tellapart.evaluate(phases.model, data, masks=masks, report=False, **options)


def check(phases, mask, legend, name="a.png", photo=PHOTO):
    save(photo, "images/a.jpg" if isinstance(photo, Image.Image) else "images/a.png")
    mask(Path("masks", name)) if callable(mask) else save(mask, Path("masks", name))
    Path("key.csv").write_bytes(legend if isinstance(legend, bytes) else legend.encode())
    return scored(phases, legend="key.csv")


def paletted(grid, colours):
    image = Image.fromarray(grid)
    image.putpalette(np.asarray(colours, np.uint8).tobytes())
    return image


def as_tiff(values, **tags):
    def write(path):
        path.parent.mkdir()
        tifffile.imwrite(path, values, **tags)

    return write


SHADES = np.array([0, 128, 255], np.uint8)
LOOKUP = np.resize(PAINTS.astype(np.uint16) * 257, (256, 3)).T
MASKS = {
    "grey values saved as colour": (np.dstack([GRID] * 3), VALUES),
    "colours": (PAINTS[GRID], COLOURS),
    "colours with alpha": (np.dstack([PAINTS[GRID], np.full_like(GRID, 140)]), COLOURS),
    "a palette by its places": (paletted(GRID, PAINTS), VALUES),
    "a palette by its colours": (paletted(2 - GRID, PAINTS[::-1]), COLOURS),
    "greys that an optimiser reordered": (paletted(2 - GRID, SHADES[::-1].repeat(3)), GREYS),
    "16 bits": (GRID.astype(np.uint16) * 1000, "value,name\n0,ferrite\n1000,pearlite\n2000,pore\n"),
    "twice the size": (GRID.repeat(2, 0).repeat(2, 1), VALUES),
    "floats": (as_tiff(GRID.astype(np.float32)), VALUES, "a.tif"),
    "a TIFF with a palette": (as_tiff(GRID, photometric="palette", colormap=LOOKUP), VALUES, "a.tif"),
    "a legend from Excel": (GRID, "Name;Wert\r\nFerrite;0\r\nPearlite ;1,0\r\nPore;2\r\n".encode("utf-16")),
    "a legend without a header": (GRID, "0,ferrite\n1,pearlite\n2,pore"),
    "a legend from pandas": (GRID + 1, ",id,class\n0,1,ferrite\n1,2,pearlite\n2,3,pore\n"),
    "a legend of channels": (PAINTS[GRID], "name,r,g,b\nferrite,0,0,0\npearlite,0,176,0\npore,255,0,0\n"),
    "a legend in words": (PAINTS[GRID], 'color,label\nblack,ferrite\n"(0, 176, 0)",pearlite\nff0000,pore\n'),
    "ImageJ's inverted greys": (paletted(SHADES[GRID], np.arange(256)[::-1].repeat(3)), GREYS),
    "a colour that two classes share": (
        paletted(GRID, PAINTS[[1, 1, 2]]),
        "value,colour,name\n0,#00b000,ferrite\n1,#00b000,pearlite\n2,#ff0000,pore\n",
    ),
    "a legend from CVAT": (PAINTS[GRID], LABELMAP),
    "a legend from CVAT, by its lines": (GRID, LABELMAP),
    "a legend from ITK-SNAP": (
        GRID,
        "# IDX -R- -G- -B-\n" + "".join(f'  {n}  9  0  0   0.5  1  1  "{x}"\n' for n, x in enumerate(NAMES)),
    ),
    "a list of colours": (PAINTS[GRID], "0 0 0\tferrite\n0 176 0\t\tpearlite\n255 0 0\tpore\n"),
    "a legend below a title": (GRID, "Phases of steel,\n,\n" + VALUES),
    "a numbered list": (GRID + 1, "1: ferrite\n2: pearlite\n3: pore\n"),
    "a list of names": (GRID + 1, "__ignore__\nunlabelled\nferrite\npearlite\npore\n"),
    **{
        name: (GRID, VALUES, name)
        for name in ("A.PNG", "a_mask.png", "mask-a.png", "a.png.png", "a_done.png", "Mask of a.tif")
    },
}


@pytest.mark.parametrize("kind", MASKS)
def test_every_kind_of_mask_gives_the_same_truth(phases, kind):
    result = check(phases, *MASKS[kind])
    assert result.scored[0].true == pytest.approx(shares_of(GRID))
    assert result.score.pixels_right > 0.9
    assert result.skipped == ()


def test_a_jpeg_mask_is_read_if_its_classes_lie_far_apart(phases):
    assert check(phases, SHADES[GRID], GREYS, "a.jpg").scored[0].true == pytest.approx(
        shares_of(GRID), abs=0.03
    )
    shutil.rmtree("masks")
    with pytest.raises(tellapart.DataError, match="Export the mask again, as PNG"):
        check(phases, GRID * 10, "value,name\n0,ferrite\n10,pearlite\n20,pore\n", "a.jpg")


@pytest.mark.parametrize("legend", [VALUES, VALUES + "9,Unlabelled\n", VALUES + "9,ignore\n"])
def test_what_the_legend_lacks_or_calls_unlabelled_is_not_scored(phases, legend):
    mask = GRID.copy()
    mask[:, 48:] = 9
    result = check(phases, mask, legend)
    [photo] = result.scored
    assert (photo.labelled, photo.true) == (0.5, pytest.approx(shares_of(GRID[:, :48])))
    assert photo.error < 0.04
    assert any("such as 9" in note for note in result.notes) == (legend == VALUES)


@pytest.mark.parametrize("is_upright", [True, False])
def test_a_mask_may_be_drawn_before_or_after_a_photo_is_turned(phases, is_upright):
    exif = Image.Exif()
    exif[0x0112] = 6
    Path("images").mkdir()
    Image.fromarray(np.rot90(PHOTO)).save("images/a.jpg", exif=exif, quality=98)
    save(GRID if is_upright else np.rot90(GRID), "masks/a.png")
    Path("classes.csv").write_text(VALUES)
    assert scored(phases).score.pixels_right > 0.9


@pytest.mark.slow
@pytest.mark.parametrize("has_banner", [True, False])
def test_a_mask_may_be_drawn_with_or_without_the_banner_that_is_cropped(has_banner):
    for seed in range(3):
        photo, grid = blobs(seed)
        save(np.pad(photo, ((0, 20), (0, 0), (0, 0))), f"images/{seed}.png")
        save(np.pad(grid, ((0, 20 * has_banner), (0, 0))), f"masks/{seed}.png")
    if not has_banner:
        with pytest.raises(tellapart.DataError, match=r"another shape, 96 x 72.*--crop-bottom"):
            tellapart.train("images", masks="masks", **QUICK)
    result = tellapart.train("images", masks="masks", crop_bottom=20, **QUICK)
    assert result.classes == ("0", "1", "2")
    assert result.score.pixels_right > 0.9


@pytest.mark.parametrize(
    ("data", "masks"),
    [
        ("set", "masks"),
        ("set", "set"),
        ("set/images", "set/masks"),
        ("set.zip", "masks"),
        ("set.zip", "set.zip/set/masks"),
        ("set/images", "masks.zip"),
        ("together", "together"),
    ],
)
def test_photos_and_masks_may_lie_in_many_ways(phases, data, masks):
    save_set("set", [101, 102])
    for name, pattern in ("set.zip", "set/**/*.*"), ("masks.zip", "set/masks/*"):
        with zipfile.ZipFile(name, "w") as archive:
            for file in Path().glob(pattern):
                archive.write(file)
    shutil.copytree("set/images", "together")
    for mask in Path("set/masks").iterdir():
        shutil.copy(mask, f"together/{mask.stem}_mask.png")
    result = scored(phases, data, masks, legend="set/classes.csv")
    assert [each.true for each in result.scored] == [
        pytest.approx(shares_of(blobs(n)[1])) for n in (101, 102)
    ]


def test_a_name_that_repeats_is_matched_within_its_split_and_folder(phases):
    for seed, place in enumerate(["train/{}/s1", "test/{}/s1", "test/{}/s2"], 103):
        for kind, picture in zip(("images", "masks"), blobs(seed), strict=True):
            save(picture, f"set/{place.format(kind)}/1.png")
    Path("set/classes.csv").write_text(VALUES)
    result = scored(phases, "set")
    assert [each.true for each in result.scored] == [
        pytest.approx(shares_of(blobs(n)[1])) for n in (104, 105)
    ]


def test_every_file_is_used_or_skipped_with_its_reason(phases):
    save_set("set", range(110, 115))
    Path("set/masks/111.png").rename("set/masks/stray.png")
    Path("set/masks/112.png").write_bytes(b"\x89PNG\r\n\x1a\nbroken")
    save(np.full_like(GRID, 7), "set/masks/113.png")
    save(GRID[:30], "set/masks/114.png")
    result = scored(phases, "set")
    reasons = {Path(each.path).parts[-2:]: each.reason for each in result.skipped}
    assert result.used == 1
    assert reasons["images", "111.png"] == "no mask has its name"
    assert reasons["masks", "stray.png"] == "a mask without a photo"
    assert "cannot be read" in reasons["images", "112.png"]
    assert "the legend lacks 7" in reasons["images", "113.png"]
    assert "another shape" in reasons["images", "114.png"]
    assert {reasons["masks", f"{n}.png"] for n in (112, 113, 114)} == {"a mask that is not used"}


@pytest.mark.slow
def test_renaming_merges_and_drops_classes():
    rename = {"pearlite": "metal", "ferrite": "metal"}
    result = tellapart.train(save_set("set", range(2)), masks="masks", rename=rename, **QUICK)
    assert result.classes == ("metal", "pore")
    again = tellapart.evaluate(result.model, save_set("new", [100]), masks="masks", report=False)
    assert again.scored[0].true["pore"] == pytest.approx(shares_of(GRID)["pore"])
    with pytest.raises(tellapart.DataError, match='only "pore"'):
        tellapart.train("set", masks="masks", rename=dict.fromkeys(NAMES[:2], "_unlabelled"), **QUICK)


@pytest.mark.parametrize(
    ("options", "legend", "complaint"),
    [
        ({"masks": "nowhere"}, VALUES, '"nowhere", which is neither here nor in'),
        ({"legend": "set/classes.csv"}, VALUES, "Add --masks"),
        ({"masks": "masks"}, "just words\n", "is not a legend"),
        ({"masks": "masks"}, "ferrite\npearlite\n", "whether the first is the value 0 or 1"),
        ({"masks": "masks"}, VALUES + "2,crack\n", 'calls 2 both "pore" and "crack"'),
        ({"masks": "masks"}, VALUES + "x,crack\n", "Row 5 of"),
        ({"masks": "masks"}, "value,name\n10,a\n20,b\n", "the legend lacks 0, 1 and 2"),
        ({"masks": "masks", "number": True}, VALUES, "Give only one"),
        ({"masks": "masks", "catch": "pore=0.9"}, VALUES, "rules out --masks"),
    ],
)
def test_refusals_name_the_cause(options, legend, complaint):
    Path(save_set("set", range(2)), "classes.csv").write_text(legend)
    with pytest.raises(tellapart.TellapartError, match=complaint):
        tellapart.train("set", **options, **QUICK)


@pytest.mark.parametrize(
    ("name", "legend"),
    [
        ("_classes.csv", "Pixel Value, Class\n0, background\n1, pearlite\n2, pore"),
        ("class_names.txt", "_background_\npearlite\npore"),
        ("labelmap.txt", LABELMAP.replace("ferrite", "background")),
        ("id2label.json", '{"0": "background", "1": "pearlite", "2": "pore"}'),
    ],
)
def test_the_legends_of_other_tools_are_found_in_a_voc_folder(phases, name, legend):
    save(PHOTO, "voc/JPEGImages/a.png")
    save(paletted(GRID, PAINTS), "voc/SegmentationClass/a.png")
    save(paletted(2 - GRID, PAINTS), "voc/SegmentationObject/a.png")
    Path("voc", name).write_text(legend)
    [photo] = scored(phases, "voc", "SegmentationClass", rename={"background": "ferrite"}).scored
    assert photo.true == pytest.approx(shares_of(GRID))


def test_a_legend_beside_the_whole_set_is_not_its_own(phases):
    Path(save_set("set", [100]), "classes.csv").unlink()
    Path("classes.csv").write_text("value,name\n0,pore\n1,ferrite\n2,pearlite\n")
    result = scored(phases, "set", "set")
    assert result.scored[0].true == pytest.approx(shares_of(GRID))
    assert [note for note in result.notes if "legend" in note] == [
        "The masks are read with the legend that the model learned from."
    ]


def test_the_models_legend_is_not_used_for_other_values(phases):
    Path(save_set("set", [100], lambda grid: SHADES[grid]), "classes.csv").unlink()
    with pytest.raises(tellapart.DataError, match="give the masks' --legend"):
        scored(phases, "set")


PORES = np.where(GRID == 2, 255, 0).astype(np.uint8)
VOC = np.vstack([PAINTS, np.zeros((252, 3)), [224, 224, 192]])


@pytest.mark.parametrize(
    ("mask", "name", "rename"),
    [
        (PORES, "a.jpg", {"0": "ferrite", "255": "pore"}),
        (
            Image.fromarray(PORES).resize((700, 525), Image.Resampling.NEAREST).resize((384, 288)),
            "a.png",
            {"0": "ferrite", "255": "pore"},
        ),
        (
            paletted(np.where(np.arange(96) % 24, GRID, np.uint8(255)), VOC),
            "a.png",
            {"0": "ferrite", "#00b000": "pearlite", "#ff0000": "pore"},
        ),
    ],
    ids=["JPEG", "soft edges", "VOC's outlines"],
)
def test_without_a_legend_an_edge_is_no_class(phases, mask, name, rename):
    save(PHOTO, "images/a.png")
    save(mask, f"masks/{name}")
    result = scored(phases, rename=rename)
    assert result.scored[0].true["pore"] == pytest.approx(shares_of(GRID)["pore"], abs=0.02)
    assert not any("Not scored" in note for note in result.notes)


def test_without_a_legend_a_jpeg_mask_of_three_shades_is_refused(phases):
    save(PHOTO, "images/a.png")
    save(SHADES[GRID], "masks/a.jpg")
    with pytest.raises(tellapart.DataError, match="Say in a --legend"):
        scored(phases)


def test_a_mask_for_each_class_is_refused_as_such(phases):
    save(PHOTO, "images/a.png")
    for value, name in enumerate(NAMES):
        save(np.equal(GRID, value), f"masks/{name}/a.png")
    with pytest.raises(tellapart.DataError, match=r"several masks.*Join them"):
        scored(phases)


def test_a_mask_of_several_pages_is_not_read_as_its_first(phases):
    layers = np.equal.outer(range(3), GRID).astype(np.uint8)
    with pytest.raises(tellapart.DataError, match="3 layers or pages"):
        check(phases, as_tiff(layers, photometric="minisblack"), VALUES, "a.tif")


def test_a_transparent_part_is_said_to_teach_nothing(phases):
    alpha = np.full_like(GRID, 255)
    alpha[:, 48:] = 0
    result = check(phases, np.dstack([PAINTS[GRID], alpha]), COLOURS)
    assert result.scored[0].true == pytest.approx(shares_of(GRID[:, :48]))
    assert [note for note in result.notes if "teaches nothing" in note] == [
        "50% of the masks' area teaches nothing, as it is transparent. "
        "If that is a class, fill it with a colour."
    ]


def test_evaluate_doubts_a_mask_of_another_photo(phases):
    save_set("set", range(100, 104))
    save(GRID, "set/masks/102.png")
    [finding] = scored(phases, "set").findings
    assert (finding.kind, Path(finding.paths[0]).name) == ("suspect-label", "102.png")


@pytest.mark.slow
def test_scribbles_without_a_legend_get_the_advice_to_give_one(run):
    save_set("set", range(2), lambda grid: (grid + 1) * (np.arange(96) % 12 == 0).astype(np.uint8))
    Path("set/classes.csv").unlink()
    done = run("train", "set", "--masks", "masks", "--size", 56, "--no-report")
    assert "Next step: if the masks are scribbles and 0 is unlabelled" in done.stdout


@pytest.mark.slow
def test_a_limit_may_keep_one_mask_and_the_page_sets_its_command_in_type():
    save_set("set", [0])
    save_set("set", [1, 2], lambda grid: np.minimum(grid, 1))
    result = tellapart.train("set", masks="masks", size=56, limit=1)
    assert result.used == 1
    assert "<code>tellapart compose</code>" in Path(result.report).read_text(encoding="utf-8")


def test_one_photo_is_not_held_against_a_guess_of_its_own_shares(phases, run):
    words = "evaluate", phases.model, save_set("set", [100]), "--masks", "masks", "--no-report"
    assert "guessing" not in run(*words).stdout
    save(np.random.default_rng(0).integers(0, 2, PHOTO.shape, np.uint8) * 255, "set/images/100.png")
    said = run(*words).stdout
    assert "It found 1 photo unfamiliar" in said
    assert "Next step: train on photos like the scored ones" in said


def test_a_name_that_was_kept_from_being_a_formula_reads_as_it_was(phases):
    Path(save_set("set", [100]), "classes.csv").write_text(VALUES.replace("pore", "'+ve"))
    assert scored(phases, "set", rename={"+ve": "pore"}).scored[0].true == pytest.approx(shares_of(GRID))


@pytest.mark.slow
def test_a_class_that_only_test_masks_show_is_said_not_to_be_scored():
    save_set("set/train", [0], lambda grid: np.minimum(grid, 1))
    save_set("set/test", [100])
    result = tellapart.train("set", masks="masks", **QUICK)
    assert result.classes == NAMES[:2]
    assert 'Not scored, as no training mask shows it: the area of "pore".' in result.notes


def test_void_is_a_class(phases):
    save_set("set", [100])
    Path("set/classes.csv").write_text(VALUES.replace("pore", "void"))
    assert scored(phases, "set", rename={"void": "pore"}).scored[0].true == pytest.approx(shares_of(GRID))
