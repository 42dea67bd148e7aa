"""The training loop, devices, batches and augmentation."""

from dataclasses import replace

import numpy as np
import pytest

import tellapart
from tellapart import OptionError
from tellapart.progress import quiet
from tellapart.records.network import Augmentation

torch = pytest.importorskip("torch")

from tellapart.encoders.torch.devices import CPU, choose_device, seeded  # noqa: E402
from tellapart.training.torch.batches import (  # noqa: E402
    Pictures,
    augmented,
    training_batches,
)
from tellapart.training.torch.cnn import (  # noqa: E402
    Cnn,
    Dropout,
    orthogonalised,
)
from tellapart.training.torch.loop import Schedule, fit, validate  # noqa: E402

pytestmark = pytest.mark.slow


@pytest.fixture(autouse=True)
def seed(monkeypatch):
    monkeypatch.setenv("TELLAPART_THREADS", "1")
    choose_device("cpu")
    with seeded(CPU, 0):
        yield


def misled(**changes):
    """A network that starts right on the validation photos, and is taught the opposite."""
    network = torch.nn.Linear(2, 2, bias=False)
    torch.nn.init.eye_(network.weight)
    plan = Schedule(
        batches=lambda epoch: [(torch.eye(2), torch.tensor([1, 0]))] * 2,
        validation=lambda: [(torch.eye(2), torch.tensor([0, 1]))],
        epochs=5,
        steps=2,
        optimisers=[torch.optim.SGD(network.parameters(), 0.3)],
    )
    return network, replace(plan, **changes)


@pytest.mark.parametrize(("keep_last", "kept", "accuracy"), [(False, 1, 1), (True, 5, 0)])
def test_the_best_epoch_is_kept_unless_the_last_is_asked_for(keep_last, kept, accuracy):
    network, plan = misled(keep_last=keep_last)
    random_state = torch.get_rng_state()
    fitted = fit(network, CPU, plan, quiet)
    assert (fitted.kept, len(fitted.history), fitted.interrupted) == (kept, 5, False)
    assert validate(network, CPU, plan.validation())[1] == accuracy
    assert torch.equal(random_state, torch.get_rng_state())


@pytest.mark.parametrize(("name", "message"), [("gpu", "must be cpu, cuda"), ("cuda:99", "GPU")])
def test_a_device_that_is_not_there_is_refused(name, message):
    with pytest.raises(OptionError, match=message):
        choose_device(name)


def test_each_photo_comes_once_in_a_pass_and_is_mirrored_in_every_other():
    pixels = np.zeros((10, 4, 4, 3), np.uint8)
    pixels[:, :, 0] = 200
    photos = Pictures(pixels, np.arange(10), np.arange(10))
    [network] = tellapart.recipes("vgg3")
    network = replace(network, size=4, batch_size=4, augment=Augmentation(mirror=True))

    def mirrored(epoch):
        batches = list(training_batches(photos, network, CPU, 0, epoch))
        pictures, labels = map(torch.cat, zip(*batches, strict=True))
        assert sorted(labels.tolist()) == list(range(10))
        return pictures[labels.argsort(), 0, 0, -1] > 100

    assert torch.equal(mirrored(0), ~mirrored(1))


def test_augmentation_reaches_its_limits_and_goes_no_further():
    spot, unmirrored = torch.zeros(300, 3, 41, 41), torch.zeros(300, dtype=torch.bool)
    spot[:, :, 19:22, 29:32] = 100

    def places(**changes):
        weights = augmented(spot, Augmentation(**changes), unmirrored)[:, 0]
        across, down = ((weights.sum(axis) * torch.arange(-20, 21)).sum(1) for axis in (1, 2))
        return torch.complex(across, down) / weights.sum((1, 2))

    assert torch.equal(augmented(spot, Augmentation(), unmirrored), spot)
    assert places(rotate=20).angle().rad2deg().abs().max() == pytest.approx(20, abs=1)
    assert (places(shift=0.1) - 10).real.abs().max() == pytest.approx(4, abs=0.01)
    assert places(zoom=0.2).abs().max() == pytest.approx(10 / 0.8, abs=0.3)
    greys = augmented(torch.full_like(spot, 100), Augmentation(colour=0.3), unmirrored)
    assert (greys - 100).abs().max() == pytest.approx(30, abs=1)


def test_dropout_drops_its_share_and_keeps_the_mean():
    dropped = Dropout(0.2)(torch.ones(64, 8, 20, 20).contiguous(memory_format=torch.channels_last))
    assert (dropped == 0).float().mean() == pytest.approx(0.2, abs=0.005)
    assert dropped.mean() == pytest.approx(1, abs=0.01)


def test_whitening_leaves_uncorrelated_channels_of_equal_strength():
    sample = torch.rand(200, 3, 16, 16).cumsum(3) * 60
    [network] = tellapart.recipes("speedrun")
    channels = Cnn(network, 2, sample).stem[0](sample)[:, :12, ::2, ::2].transpose(0, 1).flatten(1)
    assert torch.allclose(channels.cov(), torch.eye(12), atol=0.1)


def test_muon_evens_out_the_singular_values():
    matrix = torch.randn(40, 8) * torch.logspace(0, -1, 8)
    values = torch.linalg.svdvals(orthogonalised(matrix))
    assert values.min() > 0.6 and values.max() < 1.3
