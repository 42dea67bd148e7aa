"""All that a model can say about one new photo."""

from typing import Any

from PIL import Image

from tellapart.api.composing import compose_photo
from tellapart.model.model import Model
from tellapart.reports.heat import heat_picture
from tellapart.web.app.pictures import data_url


def try_photo(
    model: Model, photo: bytes, name: str | None, *, heat: bool, span: float | None
) -> dict[str, Any]:
    """A live camera has no `name`, and needs no picture of what it shows."""
    pixels = model.prepare(photo)
    prediction, evidence = model.explain_prepared(pixels, name)
    view: dict[str, Any] = {
        "prediction": prediction,
        "is_never_sure": model.card.trust.sure_from is None,
        # As pairs, since a browser reorders an object's keys if they look like numbers.
        "probabilities": list(prediction.probabilities.items()),
    }
    if name is not None:
        view["photo"] = data_url(Image.fromarray(pixels))
    if heat:
        view["heat"] = data_url(heat_picture(pixels, evidence))
    if span is not None and model.card.composing:
        composition, draw_overlay = compose_photo(model, photo, span=span)
        shares = [
            (kind, share, composition.intervals.get(kind)) for kind, share in composition.shares.items()
        ]
        view |= {"shares": shares, "unfamiliar": composition.unfamiliar, "map": data_url(draw_overlay())}
    return view
