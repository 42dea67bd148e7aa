"""Trying a model on new photos, and the table of its answers."""

import hashlib
import threading
from collections.abc import Iterator
from typing import Any, Literal

from PIL import Image

from tellapart.api.maps import compose_photo
from tellapart.data.photos.decoding import PhotoInput
from tellapart.errors import PhotoError
from tellapart.model.model import Model
from tellapart.records.composition import Composition
from tellapart.records.prediction import Prediction, Predictions, answer_columns
from tellapart.reports.files import row_lines
from tellapart.reports.pictures import heat_picture
from tellapart.web.app.places import free_name
from tellapart.web.app.setups import MASKS

Overlay = Literal["photo", "heat", "map"]
Line = dict[str, Any]

RUNNERS_UP = (2, 3)
# A photo with less than this share of its main class is a mixture.
PURE_FROM = 0.8


class Trials:
    """`rows` has one for each different photo that was kept, by an id that its name and contents give."""

    def __init__(self, model: Model) -> None:
        self.model, self._lock = model, threading.Lock()
        self.rows: dict[str, Line] = {}

    def attempt(
        self, photo: PhotoInput, name: str | None, layer: Overlay | None, span: float
    ) -> tuple[Line, Image.Image | None]:
        """The answer, and the picture for `layer`. A live camera has no `name`."""
        card = self.model.card
        try:
            if card.task == MASKS:
                return self._only_shares(photo, name, layer)
            view, picture = self._answer(photo, name, layer)
        except PhotoError as error:
            return {"answer": {"path": name, "error": str(error)}}, None
        if card.composing and (name is not None or layer == "map"):
            try:
                composition, draw = compose_photo(self.model, photo, span=None if span == 1 else span)
            except PhotoError as error:
                return view | {"unmeasured": str(error)}, picture
            row = view["answer"]
            if composition.shares and max(composition.shares.values()) < PURE_FROM and not view["is_caught"]:
                row = {"path": name, "verdict": "mixture"}
            view |= _shares_view(composition, row)
            picture = draw() if layer == "map" else picture
        return view, picture

    def keep(self, photo: bytes, name: str, row: Line) -> str:
        """Trying a photo again replaces its row. Another photo of the same name gets a number."""
        key = hashlib.sha256(name.encode(errors="replace") + b"\0" + photo).hexdigest()[:16]
        with self._lock:
            taken = {other["path"] for other_key, other in self.rows.items() if other_key != key}
            self.rows = self.rows | {key: row | {"path": free_name(name, taken.__contains__)}}
        return key

    def lines(self) -> Iterator[str]:
        card, task = self.model.card, self.model.task
        if card.task == MASKS:
            columns = ["path", "verdict", "error"]
        elif task.is_exclusive:
            runners_up = (f"{of}_{rank}" for rank in RUNNERS_UP for of in ("label", "probability"))
            columns = [*answer_columns(), *runners_up]
        else:
            columns = [*answer_columns(task.answer_type), *(f"p_{name}" for name in card.classes)]
        if card.composing:
            columns += [f"{of}_{name}" for of in ("share", "low", "high") for name in card.classes]
        return row_lines([*columns, "unit"] if card.unit else columns, self.rows.values())

    def _answer(
        self, photo: PhotoInput, name: str | None, layer: Overlay | None
    ) -> tuple[Line, Image.Image | None]:
        card, pixels = self.model.card, self.model.prepare(photo)
        picture = Image.fromarray(pixels) if layer else None
        if card.has_heat_map:
            prediction, evidence = self.model.explain_prepared(pixels, name)
            picture = heat_picture(pixels, evidence) if layer == "heat" else picture
        else:
            prediction = self.model.predict(photo)
        catch, row = card.trust.catch, self._row(prediction) | {"path": name}
        return {
            "answer": row,
            "prediction": prediction,
            "quantity": card.quantity,
            "is_never_sure": not card.trust.can_be_sure,
            "is_caught": bool(catch and row.get("label") == catch.label),
            # As pairs, since a browser reorders an object's keys if they look like numbers.
            "probabilities": list(getattr(prediction, "probabilities", {}).items()),
        }, picture

    def _only_shares(
        self, photo: PhotoInput, name: str | None, layer: Overlay | None
    ) -> tuple[Line, Image.Image | None]:
        composition, draw = compose_photo(self.model, photo)
        picture = draw() if layer == "map" else layer and Image.fromarray(self.model.prepare(photo))
        return _shares_view(composition, {"path": name, "verdict": composition.verdict}), picture

    def _row(self, answer: Prediction) -> Line:
        """A label or a number would be a wrong answer for an unfamiliar photo."""
        row: Line = {"verdict": answer.verdict}
        if answer.verdict == "unfamiliar":
            return row
        if not self.model.task.is_exclusive:
            (cells,) = Predictions([answer], self.model.classes, self.model.task.answer_type).rows()
            return cells | {"unit": self.model.card.unit}
        row |= {"label": answer.label, "probability": answer.probability}
        runners_up = list(answer.probabilities.items())[1:]
        for rank, (label, probability) in zip(RUNNERS_UP, runners_up, strict=False):
            row |= {f"label_{rank}": label, f"probability_{rank}": probability}
        return row | {"shortlist": " | ".join(answer.shortlist)}


def _shares_view(composition: Composition, row: Line) -> Line:
    cells = composition.rows()[0].items()
    return {
        "answer": row | {key: value for key, value in cells if key.startswith(("share_", "low_", "high_"))},
        "shares": [
            (kind, share, composition.intervals.get(kind)) for kind, share in composition.shares.items()
        ],
        "unfamiliar": composition.unfamiliar,
    }
