"""Networks that are trained from scratch, as lines for a terminal."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import asdict

from tellapart.records.card import Card
from tellapart.records.network import Augmentation, Block, Network
from tellapart.wording import amount, percent

OPTIMISERS = {"adam": "Adam", "sgd": "SGD", "muon": "Muon"}
MEANINGS = {
    "size": "photos are stretched to a square of this side",
    "whiten": "start with a fixed layer that whitens 2 x 2 patches",
    "padding": "pad the 3 x 3 convolutions, so that they keep the size",
    "activation": "after each convolution: relu or gelu",
    "top": "the dense layers get every value (flatten) or each filter's largest (max)",
    "dense": "the widths of the hidden dense layers",
    "output": "softmax, or sigmoid for two classes",
    "initialiser": "glorot, he or identity",
    "average_mirror": "the model also looks at each photo's mirror image",
    "steps_per_epoch": "0 is one pass through the photos",
    "least_photos": "a small set gets more epochs, until this many photos were shown",
    "least_steps": "a short run gets smaller batches, until it has this many steps",
    "optimizer": "adam, sgd or muon",
    "schedule": "the rate is constant, or falls to zero (linear)",
    "grow": "show the photos smaller in the first half of training",
    "validation_split": "the share of train/ that validates if there is no val/",
    "keep": "the epoch to keep: best or last",
    "rotate": "degrees, either way",
    "shift": "a share of the side",
    "shear": "degrees",
    "colour": "brightness, contrast and saturation change by up to this share",
    "pool": "which convolution 2 x 2 max pooling follows: first, last or none",
}


def network_facts(card: Card) -> dict[str, str]:
    if not (network := card.recipe.network):
        return {}
    facts = {"Recipe": f"{network.name}, from scratch", **_description(network)}
    facts["Network"] += f"; {amount(network.weights(len(card.classes)), 'weight')}"
    if card.history:
        best = max(card.history, key=lambda epoch: (epoch.validation_accuracy, -epoch.validation_loss))
        kept = card.history[-1] if network.keep == "last" else best
        number = len(card.history) if network.keep == "last" else card.history.index(best) + 1
        facts["Kept"] = (
            f"epoch {number} of {len(card.history)}, "
            f"right on {percent(kept.validation_accuracy, 1)} of the photos that validated it"
        )
    return facts


def recipe_list(networks: Sequence[Network]) -> Iterator[str]:
    for network in networks:
        yield network.name
        yield from (f"  {name + ':':10}{fact}" for name, fact in _description(network).items())
        yield ""
    yield "Train with one:  tellapart train DATA --recipe NAME"
    yield "Make your own:   tellapart recipes NAME > mine.toml"


def toml_lines(network: Network) -> Iterator[str]:
    """Every key, as a file that `--recipe` reads back."""
    keys = asdict(network)
    name, blocks, changes = keys.pop("name"), keys.pop("blocks"), keys.pop("augment")
    yield f"# The recipe {json.dumps(name)}. Save it, edit it, and run: tellapart train DATA --recipe FILE"
    for heading, table in (None, keys), ("[augment]", changes), *(("[[blocks]]", block) for block in blocks):
        yield from ("", heading) if heading else ()
        for key, value in table.items():
            line = f"{key} = {json.dumps(value)}"
            yield f"{line:24}  # {MEANINGS[key]}" if key in MEANINGS else line


def _description(network: Network) -> dict[str, str]:
    layers = [
        f"{network.size} x {network.size} pixels{', whitened' * network.whiten}",
        f"convolutions {', '.join(map(_block, network.blocks))}",
        *([f"dense {', '.join(map(str, network.dense))}"] if network.dense else []),
        *(["one sigmoid"] if network.output == "sigmoid" else []),
    ]
    steps = f" of {amount(network.steps_per_epoch, 'step')}" if network.steps_per_epoch else ""
    adapts = "; adapts to small sets" if network.least_photos or network.least_steps else ""
    return {
        "Network": "; ".join(layers),
        "Training": f"{amount(network.epochs, 'epoch')}{steps}, batches of {network.batch_size:,}, "
        f"{OPTIMISERS[network.optimizer]} at {network.lr:g}{adapts}",
        "Varied": _changes(network.augment),
    }


def _block(block: Block) -> str:
    return "+".join([str(block.width)] * block.convolutions) + " (not pooled)" * (block.pool == "none")


def _changes(changes: Augmentation) -> str:
    words = (
        key.replace("_", " ")
        + ("" if value is True else f" {value:g}" + " degrees" * (key in ("rotate", "shear")))
        for key, value in asdict(changes).items()
        if value
    )
    return ", ".join(words) or "no augmentation"
