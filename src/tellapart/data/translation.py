"""Puts labelled data under the class names of a model that was trained earlier."""

from collections.abc import Sequence
from dataclasses import replace

from tellapart.data.layouts.names import match_classes
from tellapart.data.layouts.quantities import unit_key
from tellapart.data.masks import NO_LEGEND
from tellapart.data.samples import Photo, Samples, SplitName, as_label
from tellapart.data.split import scoring_split
from tellapart.errors import DataError
from tellapart.records.card import Card
from tellapart.records.composition import LegendEntry
from tellapart.records.skipped import Skipped
from tellapart.wording import amount, listed


def in_models_terms(samples: Samples, card: Card) -> tuple[Samples, SplitName]:
    """The photos under the model's class names, and the split to score. Data without splits is all `test`."""
    split = scoring_split(samples.photos)
    if not card.classes:
        return _in_models_unit(samples, card, split), split or "test"
    names, notes = class_names(samples, card)
    if samples.labels:
        return _in_models_labels(samples, card, split, names, notes), split or "test"
    photos = tuple(
        replace(photo, label=names[photo.label], split=photo.split if split else "test")
        for photo in samples.photos
        if photo.label in names
    )
    if not any(photo.split == (split or "test") for photo in photos):
        raise DataError(
            f"{samples.name} has the classes {listed(samples.classes)}, and the model knows "
            f"{listed(card.classes)}. Give photos of its classes, or match the names with --rename old=new."
        )
    strangers = [photo for photo in samples.photos if photo.label not in names]
    skipped = tuple(Skipped(photo.path, f'The model has no class "{photo.label}".') for photo in strangers)
    if split and any(photo.split != split for photo in photos):
        notes.append(f"Only the {split} split is scored.")
    if strangers:
        unknown = listed(name for name in samples.classes if name not in names)
        notes.append(
            f"Skipped, as the model does not know {unknown}: "
            f"{amount(len(strangers), 'photo')}. If that is one of its classes, use --rename old=new."
        )
    classes = tuple(name for name in card.classes if name in names.values())
    known = Samples(samples.name, classes, photos, samples.skipped + skipped, (*samples.notes, *notes))
    return replace(known, findings=samples.findings), split or "test"


def _in_models_labels(
    samples: Samples, card: Card, split: SplitName | None, names: dict[str, str], notes: list[str]
) -> Samples:
    """A photo is still scored on the labels that the model knows, whatever others it has."""
    if not names:
        legend = "give the masks' --legend, " if samples.legend else ""
        raise DataError(
            f"{samples.name} has the labels {listed(samples.labels)}, and the model knows "
            f"{listed(card.classes)}. Give photos with its labels, {legend}or match the names with "
            "--rename old=new."
        )
    if unknown := [label for label in samples.labels if label not in names]:
        notes.append(f"Not scored, as the model does not know them: the labels {listed(unknown)}.")

    def translated(photo: Photo) -> Photo:
        own = {names.get(label) for label in photo.labels}
        label = as_label(name for name in card.classes if name in own)
        mask = photo.mask and photo.mask.renamed(names)
        return replace(photo, label=label, split=photo.split if split else "test", mask=mask)

    photos = tuple(map(translated, samples.photos))
    earlier = (note for note in samples.notes if note != NO_LEGEND or unknown)
    return replace(samples, photos=photos, labels=card.classes, notes=(*earlier, *notes))


def _in_models_unit(samples: Samples, card: Card, split: SplitName | None) -> Samples:
    if samples.unit and card.unit and unit_key(samples.unit) != unit_key(card.unit):
        raise DataError(
            f'The numbers of {samples.name} are in "{samples.unit}", and the model answers in "{card.unit}". '
            "Give them in the model's unit."
        )
    photos = samples.photos if split else tuple(replace(each, split="test") for each in samples.photos)
    return replace(samples, photos=photos, unit=card.unit or samples.unit)


def class_names(samples: Samples, card: Card) -> tuple[dict[str, str], list[str]]:
    """Each of the data's classes that the model knows, by its own name or as training renamed it."""
    names, notes = match_classes(samples.names, card.classes), []
    for name, old in match_classes(samples.names, card.renamed).items():
        for new in match_classes([card.renamed[old]], card.classes).values():
            if name not in names:
                names[name] = new
                notes.append(f'"{name}" is scored as "{new}", as in training.')
            elif names[name] != new and not samples.renamed:
                notes.append(
                    f'Training renamed "{name}" to "{new}". If this data has the old names, '
                    "give the same --rename again."
                )
    if not names and samples.legend and card.composing:
        names = _by_codes(samples.labels, card.composing.legend)
        notes += ["The masks are read with the legend that the model learned from."] * bool(names)
    return names, notes


def _by_codes(labels: Sequence[str], legend: Sequence[LegendEntry]) -> dict[str, str]:
    """Masks without a legend have their values and colours for labels. This names all of them, or none."""
    values = {str(each.value): each.name for each in legend}
    colours = {each.colour: each.name for each in legend}
    colours |= {str(each.rgb[0]): each.name for each in legend if each.rgb and len(set(each.rgb)) == 1}
    known = next((codes for codes in (values, colours) if all(label in codes for label in labels)), None)
    return {label: known[label] for label in labels} if known else {}
