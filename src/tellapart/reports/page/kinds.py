"""What each kind of finding is called, why it matters, and what to do about it."""

from collections.abc import Iterable
from typing import NamedTuple

from tellapart.records.finding import Finding, FindingKind


class Kind(NamedTuple):
    title: str
    why: str
    step: str


# The most serious first.
KINDS: dict[FindingKind, Kind] = {
    "leak": Kind(
        "Photos shared between splits",
        "A model that is tested on a photo it has learned looks better than it is.",
        "keep each photo that is shared between splits in only one of them.",
    ),
    "conflict": Kind(
        "Copies with different labels",
        "One picture is filed under more than one class, so at least one label is wrong.",
        "choose one label for each photo that is filed under several classes.",
    ),
    "group-pattern": Kind(
        "Signs of repeated specimens",
        "If photos of one specimen are both learned and scored, the score is too high.",
        "say which photos show the same specimen, as the file names suggest; the score may be too high until then.",
    ),
    "shortcut": Kind(
        "Clues that give the class away",
        "A model can learn how the photos were made instead of what they show.",
        "photograph every class the same way; something other than the subject gives the class away.",
    ),
    "single-group": Kind(
        "Classes with only one specimen",
        "Nothing shows whether the model would recognise a second specimen.",
        "photograph more specimens for the classes that have only one.",
    ),
    "suspect-label": Kind(
        "Labels that may be wrong",
        "These photos look more like another class. You are the judge; the most suspect come first.",
        "check the labels that may be wrong, and move any photo that is misfiled.",
    ),
    "tiny-class": Kind(
        "Classes with very few photos",
        "A handful of photos is little to learn from, and too little to score.",
        "add photos to the classes that have very few.",
    ),
    "blank": Kind("Blank photos", "They show nothing to learn from.", "remove the blank photos."),
    "duplicate": Kind(
        "Duplicates",
        "Copies teach nothing new, and make the set look larger than it is.",
        "remove the extra copies, or train as it is: copies are kept together when scoring.",
    ),
    "uneven-classes": Kind(
        "Uneven class sizes",
        "Plain accuracy can hide poor results on the small classes.",
        "add photos to the smallest classes.",
    ),
    "dark": Kind(
        "Dark photos",
        "Detail may be lost in the shadows.",
        "look at the dark photos, and retake any that hide the subject.",
    ),
    "blurred": Kind(
        "Blurred photos",
        "Fine texture may be lost.",
        "look at the blurred photos, and retake any that hide the subject.",
    ),
    "tiny-photo": Kind(
        "Very small photos",
        "Enlarging a photo does not bring back its detail.",
        "replace the very small photos with their originals.",
    ),
    "unread-frames": Kind(
        "Files with unread frames",
        "Only one picture is read from each file.",
        "save each frame that matters as a file of its own.",
    ),
    "unread-bands": Kind(
        "Files with unread bands",
        "The network sees three colour bands at most.",
        "check that the bands that were read are those that tell the classes apart.",
    ),
}


def by_kind(findings: Iterable[Finding]) -> dict[FindingKind, list[Finding]]:
    """The kinds that occur, the most serious first."""
    groups: dict[FindingKind, list[Finding]] = {kind: [] for kind in KINDS}
    for finding in findings:
        groups[finding.kind].append(finding)
    return {kind: group for kind, group in groups.items() if group}
