"""The section that shows what augmentation made of a few training photos."""

from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from tellapart.reports.page.album import thumbnail
from tellapart.reports.page.markup import Content, Html, note, tag


def augmentation_section(augmented: Sequence[Sequence[NDArray[np.uint8]]]) -> Iterator[Content]:
    yield tag(
        "p",
        "In training, each photo was changed a little every time it was shown, so that the network could not "
        "simply memorise it. Photos that validate or give the score are never changed.",
    )
    yield note(
        "If a change turns a photo into another class, as a mirror does to a left hand, leave it out of the "
        "recipe, or use ",
        tag("code.option", "--no-augment"),
        ".",
    )
    figures = (
        _figure(pixels, "Varied" if at else "Original") for row in augmented for at, pixels in enumerate(row)
    )
    yield tag(
        "div.samples", figures, style=f"grid-template-columns:repeat({len(augmented[0])},minmax(0,1fr))"
    )


def _figure(pixels: NDArray[np.uint8], caption: str) -> Html:
    source = thumbnail(pixels)
    return tag("figure", tag("img", src=source, alt=f"{caption} training photo"), tag("figcaption", caption))
