"""What depends on the kind of model, in words: pretrained, trained from scratch, or imported."""

from collections.abc import Iterator
from dataclasses import asdict
from typing import Any

from tellapart.records.card import Card, Ending, Framing, Origin, Resize, Scaling
from tellapart.records.network import Augmentation, Block, Network
from tellapart.reports.catching import catch_rule
from tellapart.wording import amount, listed, percent, quoted

OPTIMISERS = {"adam": "Adam", "sgd": "SGD", "muon": "Muon"}
ENOUGH_TO_CONFIRM = 30
SCALINGS: dict[Scaling, str] = {
    "0-255": "as they are",
    "0-1": "divided by 255",
    "-1..1": "divided by 127.5, less 1",
    "torch": "by ImageNet's mean and spread",
    "caffe": "less ImageNet's mean",
}
RESIZES: dict[Resize, str] = {
    "bilinear": "as image_dataset_from_directory does",
    "nearest": "as load_img and ImageDataGenerator do",
    "bicubic": "as Pillow's resize does",
}
ENDINGS: dict[Ending, str] = {
    "softmax": "softmax",
    "logits": "logits, which are passed through softmax",
    "sigmoid": "one sigmoid, where 0 is {} and 1 is {}",
    "logit": "one logit, passed through a sigmoid, where 0 is {} and 1 is {}",
    "sigmoids": "a sigmoid for each class; they are divided by their sum",
}
SOURCES = {"option": "as given", "file": "from the file", "data": "found with --data", "assumed": "assumed"}
UNKNOWN_PHOTOS = (
    "tellapart cannot know which photos Keras trained on. If some of these were among them, the result is "
    "too good."
)
# With fewer, the training photos hardly show what is usual.
FEW_TO_KNOW_USUAL = 40


def model_facts(card: Card) -> dict[str, str]:
    """Where the model comes from, and what it does to a photo."""
    if card.kind == "imported":
        return _imported_facts(card, _origin(card))
    photos = amount(sum(card.photos), "synthetic picture" if card.synthetic else "photo")
    unit = f", in {card.unit}" if card.unit else ""
    measures = {"Measures": f"{card.quantity or 'a number'}{unit}"} if card.quantity or unit else {}
    facts = _scratch_facts(card) if card.kind == "scratch" else _backbone_facts(card)
    catches = {"Catch": catch_rule(card.trust.catch)} if card.trust.catch else {}
    return {**measures, "Trained on": photos, **facts, **catches, "Seed": str(card.recipe.seed)}


def _origin(card: Card) -> Origin:
    assert card.imported
    return card.imported


def _backbone_facts(card: Card) -> dict[str, str]:
    framing = card.framing or Framing(card.recipe.size, card.recipe.size)
    facts = {"Backbone": f"{card.recipe.backbone} at {framing}; licence: {card.licence}"}
    return facts | ({"Head": f"{card.head.mix}, penalty {card.head.penalty:g}"} if card.head else {})


def _scratch_facts(card: Card) -> dict[str, str]:
    network = card.recipe.network
    assert network
    facts = {"Recipe": f"{network.name}, from scratch", **recipe_facts(network)}
    facts["Network"] += f"; {amount(network.weights(len(card.classes)), 'weight')}"
    if card.history:
        number = kept_epoch(card)
        kept = card.history[number - 1]
        facts["Kept"] = (
            f"epoch {number} of {len(card.history)}, "
            f"right on {percent(kept.validation_accuracy, 1)} of the photos that validated it"
        )
    return facts


def kept_epoch(card: Card) -> int:
    """Counted from 1. Tuning keeps its last."""
    if not card.recipe.network or card.recipe.network.keep == "last":
        return len(card.history)
    best = max(card.history, key=lambda epoch: (epoch.validation_accuracy, -epoch.validation_loss))
    return card.history.index(best) + 1


def recipe_facts(network: Network) -> dict[str, str]:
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


def _imported_facts(card: Card, origin: Origin) -> dict[str, str]:
    feeding, source = origin.feeding, {name: SOURCES[kind] for name, kind in origin.sources.items()}
    clue = f": {origin.clue}" if origin.sources["scaling"] in ("file", "assumed") else ""
    fitted = "the photo's middle" if feeding.centre_crop else "the whole photo, stretched"
    return {
        "Imported": f"from {origin.saved_with}, with {amount(origin.weights, 'weight')}; "
        "its training and its licence are unknown",
        "Input": f"{card.framing}; {fitted} ({source['centre_crop']})",
        "Scaling": f"{feeding.scaling}, pixel values {SCALINGS[feeding.scaling]} ({source['scaling']}{clue})",
        "Channels": f"{feeding.channels if feeding.channels == 'grey' else feeding.channels.upper()} "
        f"({source['channels']})",
        "Resize": f"{feeding.resize}, {RESIZES[feeding.resize]} ({source['resize']})",
        "Output": ENDINGS[origin.ending].format(*map(quoted, card.classes)),
        "Calibrated": f"on {amount(origin.calibrated_on, 'photo')}, with seed {card.recipe.seed}"
        if origin.calibrated_on
        else "no, so no answer is sure, and no photo is noticed as unfamiliar",
    }


def what_is_seen(card: Card | None) -> tuple[str, str]:
    """A title for the samples, and how they differ from the photos or from the network's input."""
    if card and card.kind == "imported":
        feeding = _origin(card).feeding
        part = "only the middle of each photo, at" if feeding.centre_crop else "the whole photo, stretched to"
        grey = ", in grey" if feeding.channels == "grey" else ""
        return "Some of the photos", f"The network gets {part} {card.framing}{grey}."
    if card and card.composing and card.composing.scale:
        return "Some of the photos", f"The network sees each in {card.composing.scale}."
    crop, framing = (card.preparation.crop, card.framing) if card else (None, None)
    kept = f"Each photo is cropped ({crop}) and" if crop else "The whole photo is"
    shape = f"{framing} (shown square)" if framing and framing.height != framing.width else "a square"
    return "As the network sees them", f"{kept} stretched to {shape}."


def import_warnings(card: Card, sorts_classes: bool) -> Iterator[str]:
    """`sorts_classes` is whether its training would usually have numbered the classes by name."""
    if assumption := _assumed_scaling(card):
        yield assumption
    if sorts_classes and list(card.classes) != sorted(card.classes) and not card.score:
        yield (
            "The classes are not in sorted order. Keras numbers class folders by sorted name, so check "
            "that this is the order in which the model was trained."
        )
    if card.score:
        yield UNKNOWN_PHOTOS


def doubts(card: Card) -> tuple[str, ...]:
    """What to tell whoever gets answers from the model."""
    return tuple(filter(None, [_assumed_scaling(card)]))


def _assumed_scaling(card: Card) -> str | None:
    """None once enough photos have confirmed it, by doing no better with any other."""
    if card.kind != "imported":
        return None
    origin = _origin(card)
    if origin.sources["scaling"] != "assumed" or origin.calibrated_on >= ENOUGH_TO_CONFIRM:
        return None
    return (
        f"The file does not say how pixel values were scaled in training, so {origin.feeding.scaling} is "
        "assumed. If that is wrong, so are the answers. Import with --scaling, or let --data "
        f"find it out from {2 * ENOUGH_TO_CONFIRM} photos or more."
    )


def score_caveats(card: Card) -> Iterator[str]:
    """Why a score of this model may not mean what it seems to."""
    if card.kind == "imported":
        yield UNKNOWN_PHOTOS
    if card.synthetic:
        yield "The model learned from synthetic pictures, so this says nothing about real photos."


def model_advice(card: Card) -> Iterator[str]:
    """Next steps that come before any that the score suggests."""
    if not is_calibrated(card):
        yield "import it again with --data, which checks its scaling and class order, and lets it say sure."
    if _assumed_scaling(card):
        yield "import it again with --scaling, or with more photos as --data; its scaling is only assumed."
    if card.synthetic:
        yield "train on real photos of your own, in one folder for each class."


def is_calibrated(card: Card) -> bool:
    """If not, no answer is sure or unfamiliar."""
    return card.kind != "imported" or _origin(card).calibrated_on > 0


def familiar_photos(card: Card) -> str:
    return "the photos that it was imported with" if card.kind == "imported" else "the training photos"


def knows_few_photos(card: Card) -> bool:
    return card.kind != "imported" and sum(card.photos) < FEW_TO_KNOW_USUAL


def promise(card: Card) -> str:
    return f"{100 * card.recipe.sure:g}%"


def when_sure(card: Card) -> str:
    """For a model that can be. Each class has a threshold of its own."""
    thresholds = [each for each in card.trust.sure_by_class if each] or [card.trust.sure_from or 1]
    lowest, highest = (percent(end(thresholds), 1) for end in (min, max))
    span = lowest if lowest == highest else f"{lowest} to {highest}, by class"
    never = f"; never of {listed(names, 4, 'or')}" if (names := never_sure_of(card)) else ""
    return f"from a probability of {span}, to be right {promise(card)} of the time{never}"


def never_sure_of(card: Card) -> list[str]:
    return [name for name, each in zip(card.classes, card.trust.sure_by_class, strict=False) if each is None]


def why_never_sure(card: Card[Any]) -> str:
    """For a model without a threshold for `sure`."""
    if not is_calibrated(card):
        return "it was imported without photos to calibrate on"
    witness = "the photos that calibrated it" if card.kind == "imported" else "training"
    return f"{witness} could not show that {promise(card)} of such answers would be right"


def never_sure_caution(card: Card) -> str:
    if card.kind == "imported":
        return f"No answer is called sure: {why_never_sure(card)}."
    photos = amount(sum(card.photos), "training photo")
    return (
        f"No answer is called sure. To promise {promise(card)}, training must see enough confident answers "
        f"come out right on photos that it held back. With {photos} there were too few of those, "
        "or too many were wrong. More photos, or a lower --sure, can change that."
    )
