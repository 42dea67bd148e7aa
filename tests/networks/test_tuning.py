"""What tuning's shortcuts must equal. Tuning as users meet it is in training/test_budget.py."""

import time

import numpy as np
import pytest
from tiny import tiny_dinov2

pytest.importorskip("timm")

import torch
from twins import Dinov2Twin

from tellapart.encoders import dinov2
from tellapart.encoders.backbone import Backbone
from tellapart.encoders.runtime import Runtime
from tellapart.encoders.torch.devices import CPU
from tellapart.encoders.torch.dinov2 import Block
from tellapart.encoders.tuned import Tuned
from tellapart.progress import quiet
from tellapart.records.card import Framing
from tellapart.records.preparation import Crop
from tellapart.training.torch.tuning import Tuner

pytestmark = pytest.mark.slow
FRAMING = Framing(21, 35)
RANDOM = np.random.default_rng(0)
PIXELS = RANDOM.integers(0, 256, (3, 21, 35, 3), np.uint8)
TOKENS = RANDOM.normal(size=(32, 16, 64)).astype(np.float16)
LABELS = np.arange(32) % 2


@pytest.fixture(scope="module")
def encoder(tmp_path_factory):
    return dinov2.find(tiny_dinov2(tmp_path_factory.mktemp("weights"), depth=4), FRAMING, quiet)


@pytest.fixture(autouse=True)
def one_thread():
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(threads)


def tuned(encoder, blocks, targets=LABELS, steps=60, seconds=1e6, on_step=lambda: None):
    """Also gives the tuned head's outputs, from the branch's own graph."""
    weights, is_number = encoder.weights(), targets.dtype.kind == "f"
    frozen = Tuned.beside(encoder, blocks, weights.tensors).class_tokens(TOKENS)
    tuner = Tuner(weights, blocks, 3e-3, CPU, "number" if is_number else "label", 2)
    tensors, head = tuner.tune(TOKENS, targets, frozen, steps, seconds, 0, on_step)
    return tensors, head.outputs(Tuned.beside(encoder, blocks, tensors).class_tokens(TOKENS))


@pytest.mark.parametrize("giant", [False, True])
def test_the_torch_network_follows_the_graph(encoder, giant):
    tensors = dict(encoder.read())
    if giant:  # registers, and SwiGLU's doubled first layer
        tensors["pos_embed"] = tensors["pos_embed"][:, 1:]
        tensors["reg_token"] = tensors["pos_embed"][:, :4]
        tensors |= {
            name: np.concatenate([each, each[::-1]]) for name, each in tensors.items() if "fc1" in name
        }
    weights = dinov2.Weights("own", "", tensors)
    features = Dinov2Twin(weights)(torch.tensor(PIXELS).permute(0, 3, 1, 2).float()).detach().numpy()
    backbone = Backbone.of([dinov2.Dinov2.of(weights, lambda: tensors).at(FRAMING)], Crop(), quiet)
    runtime = Runtime(backbone.graph.serialised())
    graphs = np.stack([runtime.run_photo(photo, "features")[0] for photo in PIXELS]).astype(np.float32)
    assert np.linalg.norm(graphs - features) < 0.05 * np.linalg.norm(graphs)


def test_the_shortcut_to_the_class_token_is_exact(encoder):
    block, tokens = Block(encoder.weights(), 3), torch.tensor(TOKENS).float()
    torch.testing.assert_close(block.class_token(tokens), block(tokens)[:, 0], atol=1e-4, rtol=0)


@pytest.mark.parametrize("blocks", [1, 2, 4])
def test_the_last_blocks_learn_and_their_graph_shows_it(encoder, blocks):
    tensors, outputs = tuned(encoder, blocks)
    changed = {name for name, tensor in tensors.items() if not np.array_equal(tensor, encoder.read()[name])}
    assert {int(name.split(".")[1]) for name in changed if "blocks" in name} == {*range(4 - blocks, 4)}
    assert outputs.argmax(axis=1).tolist() == LABELS.tolist()


def test_each_column_of_numbers_is_learned(encoder):
    numbers = np.outer(2.0 * LABELS - 1, [1, -0.5])
    assert np.abs(tuned(encoder, 1, numbers, steps=150)[1] - numbers).mean(axis=0).max() < 0.3


def test_the_schedule_follows_the_clock_when_the_steps_would_overrun(encoder, monkeypatch):
    steps = []
    monkeypatch.setattr(time, "monotonic", lambda: len(steps))
    tuned(encoder, 1, steps=1000, seconds=7, on_step=lambda: steps.append(1))
    assert len(steps) == 7
