"""What every family of the plain install must do. DINOv2's further checks are in test_dinov2.py."""

from pathlib import Path

import numpy as np
import pytest
from clouds import outputs, save_weights
from drawn import draw_classes, soil_picture
from PIL import Image
from random_weights import mobilenet_weights, siglip_weights
from tiny import tiny_dinov2

import tellapart
from tellapart.arrays import FEATURES
from tellapart.encoders.backbone import Backbone
from tellapart.encoders.encoder import open_encoder
from tellapart.encoders.gpus import checked_accelerator
from tellapart.encoders.runtime import Runtime
from tellapart.progress import quiet
from tellapart.records.card import Framing, Vector
from tellapart.records.preparation import Crop
from tellapart.tasks.ridge import MIXES, Scaler

FAMILIES = {
    "dinov2": tiny_dinov2,
    "siglip": lambda folder: save_weights(folder, siglip_weights()),
    "mobilenet": lambda folder: save_weights(folder, mobilenet_weights()),
}
PICTURE = np.asarray(soil_picture("gravel", 0))
COLOURS = {"red": (200, 40, 40), "blue": (40, 40, 200)}


@pytest.fixture(params=FAMILIES)
def backbone(request, here):
    return FAMILIES[request.param](here / "weights")


def runtime_of(*encoders):
    return Runtime(Backbone.of(encoders, Crop(), quiet).graph.serialised())


def cosines_to_the_twin(encoder):
    """Of each of the vectors, which a wrong layer or a wrong order would change."""
    from twins import twin_of

    from tellapart.encoders.torch.accelerator import TorchAccelerator

    built = Backbone.of([encoder], Crop(), quiet)
    twin = TorchAccelerator.of_twin(twin_of(encoder), encoder.framing, "cpu")
    both = twin.encode([twin.frame(PICTURE)])[0], Runtime(built.graph.serialised()).encode(PICTURE)
    ends = np.cumsum([vector.width for vector in built.vectors])[:-1]
    theirs, ours = (np.split(each[FEATURES].ravel().astype(float), ends) for each in both)
    assert np.linalg.norm(np.hstack(ours)) == pytest.approx(np.linalg.norm(np.hstack(theirs)), rel=0.02)
    return [a @ b / np.linalg.norm(a) / np.linalg.norm(b) for a, b in zip(ours, theirs, strict=True)]


@pytest.mark.slow
@pytest.mark.parametrize("family", FAMILIES)
def test_the_graph_equals_timm_at_any_framing(here, family):
    timm = pytest.importorskip("timm")
    if family == "mobilenet":  # timm builds only the whole one
        rng, state = np.random.default_rng(0), timm.create_model("mobilenetv4_conv_small").state_dict()
        tensors = {n: t.numpy() + (t.ndim == 1) * rng.uniform(0, 0.2, t.shape) for n, t in state.items()}
    folder = save_weights("weights", tensors) if family == "mobilenet" else FAMILIES[family]("weights")
    for framing in Framing(64, 64), Framing(32, 96, tiles=2, mirrored=True):
        assert min(cosines_to_the_twin(open_encoder(folder, 64, quiet).at(framing))) > 0.998


@pytest.mark.parametrize("name", ["dinov2-small", "siglip-base", "mobilenetv4-small"])
def test_the_published_weights_stay_close_to_float(published, name):
    pytest.importorskip("timm")
    assert min(cosines_to_the_twin(open_encoder(name, 224, quiet))) > 0.98


@pytest.mark.slow
def test_pytorch_runs_all_the_families_side_by_side(here):
    pytest.importorskip("torch")
    framing = Framing(64, 64, tiles=2, mirrored=True)
    runtime = runtime_of(
        *(open_encoder(make(name), 64, quiet).at(framing) for name, make in FAMILIES.items())
    )
    accelerator = checked_accelerator(runtime, "cpu", [])
    [found] = accelerator.encode([accelerator.frame(PICTURE)])
    np.testing.assert_allclose(found[FEATURES], runtime.encode(PICTURE)[FEATURES], atol=0.1, rtol=0.02)


def noisy(colour, seed, side=64):
    noise = np.random.default_rng(seed).normal(0, 20, (side, side, 3))
    return np.clip(noise + colour, 0, 255).astype(np.uint8)


def test_it_learns_explains_and_exports_without_pytorch(backbone, no_torch):
    for name, colour in COLOURS.items():
        Path("data", name).mkdir(parents=True)
        for seed in range(8):
            Image.fromarray(noisy(colour, [seed, *colour])).save(f"data/{name}/{seed}.png")
    trained = tellapart.train("data", backbone=backbone, size=126, report=False)
    model, red = tellapart.load(trained.model), noisy(COLOURS["red"], 99)
    assert model.predict(red).label == "red" and model.predict(PICTURE).verdict == "unfamiliar"

    assert model.runtime.signature == runtime_of(open_encoder(backbone, 126, quiet)).signature

    _, heat = model.explain(np.hstack([red, noisy(COLOURS["blue"], 98)]), "red")
    left, right = np.array_split(heat, 2, axis=1)
    assert left.sum() > 1.4 * right.sum()

    ours, plain = (
        outputs(each, FEATURES, [red])[0] for each in (trained.model, tellapart.export(trained.model).model)
    )
    np.testing.assert_allclose(plain, ours, atol=0.1, rtol=0.02)


@pytest.mark.slow
@pytest.mark.parametrize("backbone", ["siglip", "mobilenet"], indirect=True)
def test_it_composes(backbone):
    draw_classes(Path("data"), range(6))
    trained = tellapart.train("data", backbone=backbone, size=64, compose=True, report=False)
    assert tellapart.load(trained.model).runtime.shapes["class_map"][-1] == 3


@pytest.mark.slow
def test_side_by_side_they_explain_and_compose(here, monkeypatch):
    """No option names two backbones, so the second is slipped in."""
    second, of = open_encoder(FAMILIES["siglip"]("siglip"), 56, quiet), Backbone.of
    monkeypatch.setattr(Backbone, "of", lambda encoders, *rest: of([*encoders, second], *rest))
    draw_classes(Path("data"), range(6))
    trained = tellapart.train("data", backbone=tiny_dinov2("dinov2"), size=56, compose=True, report=False)
    assert trained.card.recipe.backbone == "local weights + SigLIP, local weights"
    answer, heat = tellapart.load(trained.model).explain(PICTURE)
    assert (answer.label, heat.shape, heat.max()) == ("gravel", (8, 8), 1)
    soil_picture("gravel", 50).save("gravel.png")
    [composition] = tellapart.compose(trained.model, "gravel.png")
    assert composition.shares["gravel"] > 0.5


def test_side_by_side_each_keeps_its_own_framing_and_features(here):
    encoders = [open_encoder(FAMILIES[name](name), 56, quiet) for name in ("dinov2", "siglip")]
    assert [encoder.framing.height for encoder in encoders] == [56, 64]
    alone = [runtime_of(encoder).encode(PICTURE)[FEATURES].ravel() for encoder in encoders]
    np.testing.assert_array_equal(runtime_of(*encoders).encode(PICTURE)[FEATURES], np.hstack(alone))


@pytest.mark.parametrize("mix", MIXES)
def test_side_by_side_each_has_an_equal_share_of_the_variance(mix):
    vectors = Vector(2, encoder="narrow"), Vector(6, encoder="wide"), Vector(6, 2, False, encoder="wide")
    shares = Scaler(vectors, np.zeros(14), np.ones(14)).factors(mix) ** 2
    assert (shares[:2].sum(), shares[2:].sum()) == pytest.approx((0.5, 0.5))


def test_a_mobilenet_of_a_hundred_classes_fits_in_six_megabytes(published, here):
    for label in range(100):
        Path(f"data/{label:03}x").mkdir(parents=True)
        for seed in range(2):
            Image.fromarray(noisy(128, [label, seed], 32)).save(f"data/{label:03}x/{seed}.png")
    trained = tellapart.train("data", backbone="mobilenetv4-small", size=32, report=False)
    assert Path(trained.model).stat().st_size < 6_000_000


def test_a_widened_backbone_gives_the_features_of_one_built_whole(here):
    encoders = [open_encoder(FAMILIES[name](name), 56, quiet) for name in ("dinov2", "siglip")]
    widened = Backbone.of(encoders[1:], Crop(), quiet).widened_to(encoders)
    whole = Backbone.of(encoders, Crop(), quiet)
    found, expected = (Runtime(each.graph.serialised()).signature for each in (widened, whole))
    assert found == expected
