"""The few cases that show in nothing that a user can see, or only at a size that no test can afford."""

import io
import tracemalloc
from functools import partial

import numpy as np
import pytest
from PIL import Image

from tellapart.data.groups import Groups, find_bursts
from tellapart.data.layouts import listing as sorting
from tellapart.data.layouts.listing import find_photos
from tellapart.data.rows import Picked
from tellapart.data.split import Part
from tellapart.model.windows import mapped_bands
from tellapart.progress import quiet
from tellapart.records.card import HeadSettings, Vector
from tellapart.tasks import cross_validation, familiarity
from tellapart.tasks.classification import Classification
from tellapart.tasks.cross_validation import CrossValidation, fit_linear
from tellapart.tasks.head import cross_validated_head
from tellapart.tasks.ridge import Ridge, Scaler
from tellapart.tasks.shares.intervals import bounds, fit_reach
from tellapart.tasks.shares.mosaics import JPEG_QUALITIES, as_photographed, draw_mosaic
from tellapart.training.search.validation import Validation

pytestmark = pytest.mark.slow


def clouds(sizes, width=128):
    """Features and labels of Gaussian classes of the given sizes."""
    rng = np.random.default_rng(0)
    labels = np.repeat(np.arange(len(sizes)), sizes)
    centres = rng.normal(size=(len(sizes), width))
    return (centres[labels] + rng.normal(size=(len(labels), width))).astype(np.float16), labels


@pytest.fixture(autouse=True)
def two_threads(monkeypatch):
    monkeypatch.setenv("TELLAPART_THREADS", "2")


def with_peak(work):
    tracemalloc.start()
    try:
        return work(), tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def test_bursts_in_one_huge_class_take_no_more_memory_than_in_a_large_one(monkeypatch):
    monkeypatch.setenv("TELLAPART_THREADS", "1")  # each core takes a block

    def peak(size):
        features, labels = clouds((size, 20))
        return with_peak(lambda: find_bursts(Picked(features, np.arange(len(labels))), labels))[1]

    assert peak(5000) < 1.5 * peak(980)


def test_a_fit_holds_one_square_of_the_features():
    features, labels = clouds((900, 900), width=2048)
    ridge = Ridge(features, labels, Scaler.of(features, (Vector(2048),)), HeadSettings("all blocks", 0.25))
    fit = partial(fit_linear, Classification(("a", "b")), ridge, labels, np.arange(200))
    fit()  # which also works out what all folds share
    assert with_peak(fit)[1] < 1.3 * 8 * 2048**2


@pytest.fixture
def small_samples(monkeypatch):
    monkeypatch.setattr(cross_validation, "MOST_PHOTOS", 200)
    monkeypatch.setattr(familiarity, "MOST_PHOTOS", 200)


def cross_validated_score(features, labels, width):
    rows, task = np.arange(len(labels)), Classification(tuple(map(str, range(labels.max() + 1))))
    part = Part(None, rows, labels, labels, task.classes, Groups(rows, rows))
    validation = CrossValidation(task, part, features, (Vector(width),), seed=0, is_nested=True)
    return task.score(cross_validated_head(validation, 0.95).answers, part, "cross-validation")


def test_one_kernel_answers_as_a_fit_for_each_fold_does(small_samples, monkeypatch):
    features, labels = clouds((150, 100, 50), width=400)
    features = features + np.random.default_rng(1).normal(0, 8, features.shape).astype(np.float16)
    rows, task = np.arange(len(labels)), Classification(("a", "b", "c"))
    part = Part(None, rows, labels, labels, task.classes, Groups(rows, rows))
    at_once = CrossValidation(task, part, features, (Vector(400),), seed=0).values
    monkeypatch.setattr(cross_validation, "MOST_IN_ONE_KERNEL", 0)
    by_fold = CrossValidation(task, part, features, (Vector(400),), seed=0).values
    assert 0.5 < (at_once.argmax(axis=1) == labels).mean() < 1
    np.testing.assert_allclose(at_once, by_fold, atol=1e-3)


def test_learning_makes_no_copy_of_the_features(small_samples):
    def peak(count):
        features, labels = clouds((count // 2, count // 2), width=256)
        rows = np.delete(np.arange(count), 7)
        return with_peak(lambda: cross_validated_score(Picked(features, rows), labels[rows], 256))[1]

    bytes_per_photo = 2 * 256
    assert peak(12_000) - peak(4000) < 0.75 * 8000 * bytes_per_photo


def test_a_thousand_classes_are_learned_with_few_tables_of_photos_by_classes(small_samples):
    features, labels = clouds((8,) * 1000, width=64)
    outcome, peak = with_peak(lambda: cross_validated_score(features, labels, 64))
    assert outcome.accuracy > 0.8
    assert outcome.calibration_error < 0.05
    assert peak < 4 * (4 * len(labels) * 1000)


@pytest.mark.parametrize("place", ["{}.jpg", "{}/photo.jpg"])
def test_walking_holds_no_more_for_more_files(tmp_path, monkeypatch, place):
    monkeypatch.setattr(sorting, "MOST_HELD", 300)

    def peak(count):
        for path in (tmp_path / place.format(number) for number in range(count)):
            path.parent.mkdir(exist_ok=True)
            path.touch()
        found, most = with_peak(lambda: sum(1 for _ in find_photos([tmp_path])))
        assert found == count
        return most

    # Python's table of interned names is rebuilt now and then, so the lesser of two counts.
    few = min(peak(600), peak(600))
    assert min(peak(2400), peak(2400)) < 1.5 * few


@pytest.mark.parametrize("held", [np.arange(0, 25, 5), np.arange(4, 13)], ids=["some", "a whole class"])
def test_the_holdout_shortcut_equals_the_textbook_and_never_answers_a_class_it_lacks(held):
    features, labels = clouds((4, 9, 12))
    features = features.astype(np.float64) / 16
    learned, known = np.delete(features, held, 0), np.delete(labels, held)
    present = np.unique(known)
    means = np.array([learned[known == label].mean(axis=0) for label in present])
    residuals = learned - means[np.searchsorted(present, known)]
    weight = np.linalg.solve(residuals.T @ residuals + 0.3 * np.eye(128), means.T)

    inverse = np.linalg.inv(features @ features.T + 0.3 * np.eye(25))
    logits = Classification(tuple("abc")).holdout(inverse, labels, 0.3)(held)
    expected = features[held] @ weight - (means.T * weight).sum(axis=0) / 2
    np.testing.assert_allclose(logits[:, present], expected, atol=1e-4)
    assert (np.delete(logits, present, axis=1) < -1000).all()


def validation(mended, bursts):
    right = np.arange(len(bursts)) >= 40 - mended
    return Validation(1.0 * right, 2.0 * ~right, Groups(np.arange(len(bursts)), bursts))


def test_a_gain_counts_only_if_it_is_more_than_one_burst():
    apart, one_burst = np.arange(200), np.where((np.arange(200) // 10) == 3, 30, np.arange(200))
    assert validation(10, apart).beats(validation(0, apart))
    assert not validation(0, apart).beats(validation(10, apart))
    assert not validation(10, apart).beats(validation(0, apart), handicap=1.3)
    assert not validation(10, one_burst).beats(validation(0, one_burst), handicap=1.02)


def mapped(look, picture, extent, on_progress=quiet):
    return np.concatenate(list(mapped_bands(look, picture, extent, (32, 24), (12, 16), on_progress)))


@pytest.mark.parametrize("extent", [(1, 1), (4, 4), (2.5, 1), (1.125, 3.25), (0.5, 0.25), (3, 0.5)])
def test_windows_put_every_cell_where_it_belongs(extent):
    width, height = round(32 * extent[0]), round(24 * extent[1])
    pixels = np.random.default_rng(0).integers(0, 256, (height, width, 3), np.uint8)

    def cell_means(window):
        return window.reshape(len(window) // 2, 2, -1, 2, 3).mean(axis=(1, 3), dtype=np.float32)

    assert np.allclose(mapped(cell_means, Image.fromarray(pixels), extent), cell_means(pixels), atol=1e-3)


def test_windows_that_disagree_fade_into_each_other():
    ramp = Image.linear_gradient("L").convert("RGB")
    events = []
    column = mapped(lambda w: np.full((12, 16, 1), w.mean(), np.float32), ramp, (1, 4), events.append)[
        :, 0, 0
    ]
    assert events[-1].done == events[-1].total == 5
    assert np.diff(column).max() < 0.4 * np.ptp(column) / 4


def test_a_mosaic_shows_what_its_true_map_says():
    primaries = [[np.full((40, 60, 3), 200 * row, np.uint8)] for row in np.eye(3)]
    for seed in range(30):
        mosaic = draw_mosaic([*primaries, []], np.random.default_rng(seed))
        true = mosaic.true_map(4, 40, 60)
        assert np.allclose(true.sum(axis=2), 1, atol=1e-5)
        assert np.allclose(true[..., :3], mosaic.pixels / 200, atol=0.15)


def test_half_the_mosaics_are_saved_as_jpegs_before_they_are_resized():
    pixels = np.random.default_rng(0).integers(0, 256, (16, 16, 3), np.uint8)

    def enlarged(**saving):
        Image.fromarray(pixels).save(file := io.BytesIO(), **saving)
        return Image.open(file).resize((56, 42), Image.Resampling.BICUBIC).tobytes()

    kinds = {enlarged(format="JPEG", quality=quality): "jpeg" for quality in range(*JPEG_QUALITIES)}
    kinds[enlarged(format="PNG")] = "lossless"
    seen = [kinds[as_photographed(pixels, (56, 42), np.random.default_rng(n)).tobytes()] for n in range(100)]
    assert 35 < seen.count("jpeg") < 65


def test_intervals_cover_nine_in_ten_of_the_present_classes_among_many_absent_ones():
    def trial(seed):
        rng, true = np.random.default_rng(seed), np.zeros((2000, 20))
        true[:, :2] = rng.uniform(0.3, 0.7, (2000, 2))
        doubts = np.where(true > 0, rng.uniform(0.005, 0.05, true.shape), 1e-4)
        return np.abs(true + doubts * rng.normal(size=true.shape)), doubts, true

    found, doubts, true = trial(1)
    low, high = bounds(found, doubts, fit_reach(*trial(0)))
    assert ((low <= true) & (true <= high))[:, :2].mean() == pytest.approx(0.9, abs=0.02)
