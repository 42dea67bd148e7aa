"""Numbers that are not linear in a photo's pooled features: positions, grades and specimens' values."""

import numpy as np
import pytest
from clouds import linear, outputs, patterns, photos_of

import tellapart

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("here")]


def strengths(numbers, seed):
    """For numbers from 0 to 1."""
    return photos_of(np.multiply.outer(3 * numbers - 1.5, patterns(1)[0]), seed)


def dials(count, seed):
    """A spot that goes once round the photo as the number goes from 0 to 10."""
    numbers = np.random.default_rng(seed).integers(0, 100, count) / 10
    turns, pixels = np.exp(2j * np.pi * numbers / 10), np.add.outer(1j * np.arange(56), np.arange(56))
    spots = np.exp(-((np.abs(pixels - (28 + 28j) - 18 * turns[:, None, None]) / 12) ** 2))
    return photos_of(3 * spots[..., None] * np.ones(3), seed), numbers


def answers(model, photos):
    found = tellapart.load(model).predict_all(photos)
    return np.array([(each.value, *each.interval) for each in found]).T


@pytest.fixture(scope="module")
def dial(tmp_path_factory):
    photos, numbers = dials(150, seed=0)
    options = linear() | {"size": 56, "number": True}
    return tellapart.train(photos, tmp_path_factory.mktemp("dial") / "dial.onnx", labels=numbers, **options)


def test_a_position_that_wraps_round_is_read(dial):
    photos, true = dials(80, seed=1)
    value, low, high = answers(dial.model, photos)
    assert "where things are" in dial.card.head.mix
    assert np.median(np.abs(value - true)) < 0.3
    assert np.mean((low <= true) & (true <= high)) > 0.8
    # Beside the wrap, an answer is at one end or the other, and never the mean of both.
    assert np.abs(value - 5)[np.abs(true - 5) > 4.5].min() > 3


def test_an_export_reads_it_alike_and_maps_one_output(dial):
    photos, _ = dials(10, seed=2)
    exported = tellapart.export(dial.model).model
    assert np.median(np.abs(outputs(exported, "value", photos) - answers(dial.model, photos)[0])) < 0.05
    assert outputs(dial.model, "evidence", photos[:1]).shape == (1, 1, 4, 4)


def test_the_heat_map_of_a_position_is_on_what_has_it(dial):
    model, (photos, _) = tellapart.load(dial.model), dials(20, seed=3)
    spots = photos.reshape(20, 4, 14, 4, 14, 3).mean(axis=(2, 4, 5)).reshape(20, -1).argmax(axis=1)
    assert (
        np.mean([model.explain(photo)[1].flat[spot] for photo, spot in zip(photos, spots, strict=True)]) > 0.6
    )


def test_a_mirror_does_not_blur_a_position(no_torch):
    photos, numbers = dials(80, seed=0)
    result = tellapart.train(photos, "m", labels=numbers, number=True, time="1h", **linear() | {"size": 56})
    [mirrored] = [step for step in result.card.steps if "mirrored" in step.tried]
    assert mirrored.accuracy > 0.3 and not result.card.framing.mirrored


def test_grades_are_answered_as_they_were_written():
    grades = np.array([0.1, 0.4, 0.7])[np.arange(120) % 3]
    result = tellapart.train(strengths(grades, 0), "m", labels=grades, number=True, **linear())
    value, low, high = answers(result.model, strengths(grades, 1))
    assert np.mean(value == grades) > 0.9
    assert np.mean((low <= grades) & (grades <= high)) > 0.85
    assert result.score.coverage == np.mean([each.low <= each.true <= each.high for each in result.scored])


def test_many_photos_of_few_specimens_do_not_make_grades_of_their_numbers():
    specimens = np.arange(120) // 10
    numbers, true = specimens / 11, np.random.default_rng(0).random(100)
    result = tellapart.train(
        strengths(numbers, 0), "m", labels=numbers, groups=specimens, number=True, **linear()
    )
    value, low, high = answers(result.model, strengths(true, 1))
    assert np.mean((low <= true) & (true <= high)) > 0.8
    assert np.mean(np.isin(value.round(4), numbers.round(4))) < 0.2


def test_a_slip_by_a_thousandfold_leaves_the_other_answers_good():
    numbers, true = (np.random.default_rng(seed).random(80) for seed in (0, 1))
    photos = strengths(numbers, 0)
    numbers[0] *= 1000
    result = tellapart.train(photos, "m", labels=numbers, number=True, **linear())
    assert np.median(np.abs(answers(result.model, strengths(true, 1))[0] - true)) < 0.06
