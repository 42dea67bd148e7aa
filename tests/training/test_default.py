"""Without a budget: when the default adds SigLIP, and when --fast adds DINOv2."""

from pathlib import Path

import numpy as np
import pytest
from clouds import as_safetensors, clouds, save
from hub import SIGLIP
from random_weights import mobilenet_weights

import tellapart
from tellapart import Note

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("here")]

MOBILENET = "mobilenetv4_conv_small.e2400_r224_in1k"
RED, GREEN = 0, 1


@pytest.fixture(autouse=True)
def networks(hub, monkeypatch, tmp_path):
    """DINOv2 and MobileNetV4 are blind to red."""
    monkeypatch.delenv("TELLAPART_BACKBONE")
    monkeypatch.setenv("TELLAPART_CACHE", str(tmp_path / "cache"))
    mobilenet = mobilenet_weights()
    mobilenet["conv_stem.weight"][:, RED] = 0
    hub.publish("small", blind_to=[RED])
    hub.publish_siglip()
    hub.weights[MOBILENET] = as_safetensors(mobilenet)


def tinted(channel, mislabelled=0):
    """Two classes that differ in one colour alone."""
    photos, labels = clouds((30, 30), apart=0)
    photos[..., channel] = photos[..., channel] // 2 + 120 * labels[:, None, None].astype(np.uint8)
    labels[:mislabelled] = 1
    return save("data", photos, labels)


def train(data, *arguments, **options):
    return tellapart.train(data, *arguments, size=56, report=False, **options)


def test_siglip_is_not_fetched_where_validation_shows_no_mistakes(hub):
    result = train(tinted(GREEN))
    assert (result.card.recipe.backbone, result.score.accuracy) == ("dinov2-small", 1)
    assert SIGLIP not in hub.asked


def test_siglip_joins_where_there_are_mistakes_and_its_download_is_announced(hub):
    announced = []

    def note(event):
        if isinstance(event, Note) and "That is a download" in event.text:
            announced.append((event.text, SIGLIP in hub.asked))

    result = train(tinted(RED), on_progress=note)
    [(text, had_begun)] = announced
    assert text.startswith("Validation shows mistakes") and "SigLIP" in text and text.endswith(" MB.")
    assert not had_begun
    assert result.card.recipe.backbone == "dinov2-small + siglip-base"
    assert result.score.accuracy > 0.9 > result.card.steps[0].accuracy


def test_offline_it_carries_on_without_siglip_and_says_so(hub, monkeypatch):
    data = tinted(RED)
    alone = train(data, "alone", backbone="dinov2-small")
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    result = train(data)
    assert (result.card.recipe.backbone, result.score) == ("dinov2-small", alone.score)
    assert any(note.startswith("siglip-base was not tried.") for note in result.notes)
    assert SIGLIP not in hub.asked


def test_one_seed_gives_the_same_bytes_twice():
    data = tinted(RED)
    first, second = (train(data, name, seed=3) for name in ("first", "second"))
    assert "siglip-base" in first.card.recipe.backbone
    assert Path(first.model).read_bytes() == Path(second.model).read_bytes()


def test_a_named_dinov2_small_is_used_alone(hub):
    result = train(tinted(RED), backbone="dinov2-small")
    assert result.card.recipe.backbone == "dinov2-small" and result.score.accuracy < 0.8
    assert SIGLIP not in hub.asked


@pytest.mark.parametrize("mislabelled", [0, 3])
def test_fast_does_not_climb_for_a_few_mistakes(hub, mislabelled):
    result = train(tinted(GREEN, mislabelled), fast=True)
    [step] = result.card.steps
    assert step.accuracy == pytest.approx(1 - mislabelled / 60, abs=0.02)
    assert result.card.recipe.backbone == "mobilenetv4-small" and set(hub.asked) == {MOBILENET}


def test_fast_climbs_on_a_real_loss_but_not_to_a_large_network(hub):
    hub.publish("small")
    result = train(tinted(RED), fast=True)
    assert "dinov2-small" in result.card.recipe.backbone
    assert result.score.accuracy > 0.9 > result.card.steps[0].accuracy
    assert set(hub.asked) == {MOBILENET, "vit_small_patch14_dinov2.lvd142m"}


def test_with_a_clock_a_small_first_network_is_scored_on_photos_as_the_model_decodes_them(no_torch):
    photos, labels = clouds((30, 30), apart=0)
    photos[..., RED] = photos[..., RED] // 2 + 20 * labels[:, None, None].astype(np.uint8)
    large = photos.repeat(4, axis=1).repeat(4, axis=2)
    save("data/train", large[::2], labels[::2])
    save("data/test", large[1::2], labels[1::2])
    result = tellapart.train("data", size=28, time="1h", report=False)
    assert result.card.recipe.backbone.startswith("dinov2-small + siglip-base")
    again = tellapart.evaluate(result.model, "data", report=False)
    assert [each.probability for each in result.scored] == [each.probability for each in again.scored]
