"""How a model was made and scored, as a paragraph for a paper, with the sources of its weights."""

from collections.abc import Iterator
from itertools import chain
from typing import Any

from tellapart.encoders.encoder import citations_for
from tellapart.records.card import Card, Framing
from tellapart.records.preparation import bands_text
from tellapart.records.results import Evaluation
from tellapart.records.score import Score
from tellapart.reports.markup import Content, note, tag
from tellapart.reports.models import model_facts
from tellapart.reports.summary import views_of
from tellapart.reports.views import caveats
from tellapart.tasks.classification import Classification
from tellapart.tasks.quantiles import COSINES
from tellapart.tasks.regression import Regression
from tellapart.wording import amount, percent, series

LOCAL_WEIGHTS = "tellapart has no reference for some of these weights. Cite their makers too."


def methods_section(result: Evaluation[Any]) -> Iterator[Content]:
    card = result.card
    networks = card.recipe.backbone.split(" + ") if card.kind in ("frozen", "tuned") else []
    papers = {network: citations_for(network.partition(",")[0]) for network in networks}  # before ", tuned"
    references = list(dict.fromkeys(chain.from_iterable(papers.values())))

    def cited(network: str) -> str:
        numbers = ", ".join(str(references.index(each) + 1) for each in papers[network])
        return f"{network} [{numbers}]" if numbers else network

    sentences = *_data(card), *_network(card, series(list(map(cited, networks)))), *_scoring(result)
    yield tag("p.methods", " ".join(sentences))
    yield tag("ol.note", (tag("li", each) for each in references)) if references else None
    yield None if all(papers.values()) else note(LOCAL_WEIGHTS)


def _data(card: Card[Any]) -> Iterator[str]:
    if card.kind == "imported":
        yield f"A classifier that was trained in Keras was converted with tellapart {card.made_with}."
    else:
        photos = amount(sum(card.photos), "synthetic picture" if card.synthetic else "photo")
        unit = f" ({card.unit})" if card.unit else ""
        goal = f"estimate {card.quantity or 'a number'}{unit}"
        goal = f"recognise {amount(len(card.classes), 'class')}" if card.classes else goal
        yield (
            f"A model was trained with tellapart {card.made_with} (seed {card.recipe.seed}) "
            f"on {photos} to {goal}."
        )
    if card.tile:
        yield f"These were tiles of {card.tile} x {card.tile} pixels, cut from larger photos."
    if card.preparation.crop:
        yield f"Each photo was cropped ({card.preparation.crop})."
    if card.preparation.bands:
        yield f"The bands used were {bands_text(card.preparation.bands)}."
    if card.preparation.value_range:
        yield f"Brightness was scaled to {card.preparation.value_range}."


def _network(card: Card[Any], pretrained: str) -> Iterator[str]:
    if card.kind == "scratch":
        facts = model_facts(card)
        yield f"A convolutional network ({facts['Network']}) learned from random weights."
        yield f"Training ran for {facts['Training']}. Augmentation: {facts['Varied']}."
        yield from [f"The model is from {facts['Kept']}."] if "Kept" in facts else ()
    elif card.composing and card.composing.scale:
        yield (
            f"Photos were cut into overlapping {card.composing.scale}, which a frozen pretrained network "
            f"encoded at {card.framing}: {pretrained}. A small neural network learned each pixel's class "
            "from masks, given the nearest patch tokens and local filters. A share is the mean of that map."
        )
    elif card.kind != "imported":
        framing = card.framing or Framing(card.recipe.size, card.recipe.size)
        yield f"Photos were resized to {framing}, and encoded by a pretrained network: {pretrained}."
        head = (
            "Linear discriminant analysis with a ridge penalty" if card.task == Classification.name else None
        )
        fitted = (
            f"{head or 'Ridge regression'} was fitted to the features, "
            "with settings chosen by cross-validation on the training photos."
        )
        if card.kind == "frozen":
            yield f"The weights stayed frozen. {fitted}"
        elif card.history:  # as the first release tuned
            yield f"It was fine-tuned with a linear output layer for {amount(len(card.history), 'epoch')}."
        else:
            yield fitted
            yield "Its outputs were blended with those of a fine-tuned copy of the last blocks."
    if card.task == Regression.name:
        yield (
            f"The head's targets were the number and {COSINES} cosines of the number's rank. The answer is "
            "the median of the distribution that they imply, with an interval set by conformal prediction."
        )
    if card.head and card.head.names:
        yield f"SigLIP's text encoding of the class names was added, with a weight of {card.head.names:g}."
    if len(card.steps) > 1:
        yield f"This setup was chosen among {len(card.steps)} by validation."
    if catch := card.trust.catch:
        yield f'The threshold for "{catch.label}" was set on held-out photos to find {percent(catch.share)}.'


def _scoring(result: Evaluation[Any]) -> Iterator[str]:
    score, composing = result.score, result.card.composing
    if composing and composing.trials:
        yield (
            "Area shares came from a per-patch map that learned from mosaics of the training photos; on "
            f"held-out mosaics it gave {percent(composing.error or 0, 1)} of the area to the wrong class."
        )
    yield views_of(score).headline(score, result.card.synthetic)
    if isinstance(score, Score):
        low, high = (percent(end, 1) for end in score.balanced_interval)
        yield (
            f"Balanced accuracy was {percent(score.balanced_accuracy, 1)} "
            f"(95% interval {low} to {high}), and always naming the largest class "
            f"gives an accuracy of {percent(score.baseline.accuracy, 1)}."
        )
    if score is None:
        return
    if score.groups < score.n:
        yield "Copies and photos of one specimen counted as one group in the intervals."
    yield from caveats(result)
