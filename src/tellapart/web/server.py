"""`serve`: the questions that can be asked about a photo, their queue, and their routes."""

import asyncio
import base64
import io
import os
import re
from abc import abstractmethod
from collections.abc import AsyncIterator, Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager, contextmanager
from dataclasses import dataclass, replace
from functools import cache
from http import HTTPStatus
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal, TypeVar, cast

from fastapi import FastAPI, Query, Request, Response
from fastapi.responses import RedirectResponse
from PIL import Image
from pydantic import BaseModel, ConfigDict, Field

from tellapart.api.maps import compose_photo
from tellapart.data.cover import SMALLEST_TILE
from tellapart.data.photos.formats import HEAD_BYTES, looks_like_photo
from tellapart.data.photos.limits import pixel_limit
from tellapart.errors import OptionError, PhotoError, TellapartError
from tellapart.machine import cpu_allowance
from tellapart.model.model import Model, load
from tellapart.model.shares import LARGEST_SPAN
from tellapart.model.windows import SMALLEST_SPAN
from tellapart.places import PathLike
from tellapart.progress import Note, Progress
from tellapart.records.card import Card
from tellapart.records.composition import Composition
from tellapart.records.prediction import Failure, Prediction
from tellapart.reports.pictures import heat_picture
from tellapart.version import VERSION
from tellapart.web.hosting import LOOPBACK, Server
from tellapart.web.limits import DEFAULT_PORT, MOST_EXPLAINED, MOST_FILES, MOST_TILES, Limits
from tellapart.web.openapi import about_photos, document, gives
from tellapart.web.requests import (
    Pieces,
    RequestError,
    Upload,
    body_pieces,
    declared_size,
    is_form,
    json_response,
    new_api,
    read_body,
    read_form,
)

T = TypeVar("T")
R = TypeVar("R")

HELD_BYTES = 500_000_000
RETRY_SECONDS = 1
SHORTEST_TOKEN = 16
_DEFAULTS = Limits()


class Question(BaseModel):
    """The fields are the options in the URL. A misspelt one is refused, since it would change the answer."""

    model_config = ConfigDict(extra="forbid")
    most_files: ClassVar[int] = MOST_FILES

    @abstractmethod
    def answer(self, model: Model, photo: bytes, name: str | None) -> object: ...


class Drawable(Question):
    @abstractmethod
    def draw(self, model: Model, photo: bytes) -> Image.Image: ...


class Predict(Question):
    top: int | None = Field(None, ge=1, description="Keep only this many of the likeliest classes.")

    def answer(self, model: Model, photo: bytes, name: str | None) -> Prediction:
        return replace(model.predict(photo).top(self.top), path=name)


class Explain(Drawable):
    most_files = MOST_EXPLAINED

    def answer(self, model: Model, photo: bytes, name: str | None) -> object:
        answer, picture = self._explain(model, photo)
        address = f"data:image/png;base64,{base64.b64encode(_png(picture)).decode()}"
        return replace(answer, path=name).explained(model.task.explanation_type, address)

    def draw(self, model: Model, photo: bytes) -> Image.Image:
        return self._explain(model, photo)[1]

    def _explain(self, model: Model, photo: bytes) -> tuple[Prediction, Image.Image]:
        pixels = model.prepare(photo)
        answer, evidence = model.explain_prepared(pixels, None)
        return answer, heat_picture(pixels, evidence)


class Compose(Drawable):
    span: float | None = Field(
        None, ge=SMALLEST_SPAN, le=LARGEST_SPAN, description="The photo's width, counted in training photos."
    )
    grid: int | None = Field(None, ge=1, description="Take a vote of this many tiles across and down.")
    tile: int | None = Field(None, ge=SMALLEST_TILE, description="Take a vote of tiles of this many pixels.")

    def answer(self, model: Model, photo: bytes, name: str | None) -> Composition:
        composition, _ = self._compose(model, photo)
        return replace(composition, path=name)

    def draw(self, model: Model, photo: bytes) -> Image.Image:
        _, draw = self._compose(model, photo)
        return draw()

    def _compose(self, model: Model, photo: bytes) -> tuple[Composition, Callable[[], Image.Image]]:
        """A refusal spells the options as they go in the URL."""
        try:
            return compose_photo(model, photo, **self.model_dump(), on_progress=_check_tiles)
        except TellapartError as error:
            raise type(error)(re.sub(r"--(span|grid|tile)\b( (?=\d))?", r"?\1=", str(error))) from error


def _png(picture: Image.Image) -> bytes:
    file = io.BytesIO()
    picture.save(file, "PNG", compress_level=3)
    return file.getvalue()


def _check_tiles(event: Progress | Note) -> None:
    """One small file and a fine grid could otherwise occupy every core for hours."""
    if isinstance(event, Progress) and (event.total or 0) > MOST_TILES:
        raise PhotoError(
            f"This would take {event.total:,} tiles, and the server's limit is {MOST_TILES:,}. "
            "Choose a coarser scale, or use `tellapart compose`."
        )


class Queue:
    """Bounds the requests that wait and the bytes that they hold, and gives their photos turns on the cores.

    A request takes a place once its body is whole, and counts only the bytes that have come. So clients
    that stall cannot fill the queue. Only the event loop's thread uses it, so it needs no lock.
    """

    def __init__(self, limits: Limits) -> None:
        self.waiting, self.limits = 0, limits
        self._free_bytes = max(HELD_BYTES, limits.bytes)
        self._threads = cpu_allowance()
        self._pool = ThreadPoolExecutor(self._threads)
        # Twice the threads, so that none idles while the loop hands out the next photo.
        self._turns = asyncio.Semaphore(2 * self._threads)

    @contextmanager
    def admitted(self, request: Request) -> Iterator[Pieces]:
        """The request's body, which counts until the block ends. Refuses before reading it, if it can."""
        held = 0

        def hold(size: int) -> None:
            nonlocal held
            self._require_room(size)
            held += size
            self._free_bytes -= size

        self._require_room(declared_size(request, self.limits.bytes))
        self._require_place()
        try:
            yield body_pieces(request, self.limits.bytes, hold)
        finally:
            self._free_bytes += held

    async def map(self, work: Callable[[T], R], items: Sequence[T], request: Request) -> list[R]:
        """In order. A long list asks for few turns at a time, so it does not hold up single photos."""
        results: dict[int, R] = {}
        errors: list[Exception] = []
        pending, loop = enumerate(items), asyncio.get_running_loop()

        async def take_turns() -> None:
            try:
                for index, item in pending:
                    async with self._turns:
                        if errors or await request.is_disconnected():
                            raise RequestError(HTTPStatus.BAD_REQUEST, "The request was given up.")
                        results[index] = await loop.run_in_executor(self._pool, work, item)
            except Exception as error:
                errors.append(error)

        self._require_place()
        self.waiting += 1
        try:
            await asyncio.gather(*(take_turns() for _ in items[: self._threads + 1]))
        finally:
            self.waiting -= 1
        if errors:
            raise errors.pop(0)
        return [results[index] for index in range(len(items))]

    def close(self) -> None:
        self._pool.shutdown(wait=False, cancel_futures=True)

    def _require_place(self) -> None:
        if self.waiting >= self.limits.queue:
            raise _busy("Its queue is full")

    def _require_room(self, size: int) -> None:
        if size > self._free_bytes:
            raise _busy("It holds too many uploads")


def _busy(cause: str) -> RequestError:
    return RequestError(
        HTTPStatus.SERVICE_UNAVAILABLE,
        f"The server is busy. {cause}. Try again shortly.",
        {"Retry-After": str(RETRY_SECONDS)},
    )


@dataclass(frozen=True, slots=True)
class Health:
    """`waiting` counts the requests that are in the queue or being answered."""

    status: Literal["ok"]
    waiting: int


def _routes(model: Model, limits: Limits, *, needs_token: bool) -> FastAPI:
    queue, card_type = Queue(limits), cast(Any, Card)[model.task.score_type]

    @asynccontextmanager
    async def lifespan(api: FastAPI) -> AsyncIterator[None]:
        yield
        queue.close()

    api = new_api(
        title="tellapart",
        version=VERSION,
        redirect_slashes=False,
        lifespan=lifespan,
        generate_unique_id_function=lambda route: route.name,
    )

    @api.post("/predict", **about_photos(model.task.answer_type))
    async def predict(request: Request, question: Annotated[Predict, Query()]) -> Response:
        """Answer for photos, as `tellapart predict --json` does."""
        return await _respond(request, question, model, queue)

    @api.post("/compose", **about_photos(Composition, picture=True))
    async def compose(request: Request, question: Annotated[Compose, Query()]) -> Response:
        """Say what share of a photo is each class. With `Accept: image/png`, draw one photo's map."""
        return await _respond(request, question, model, queue)

    @api.post("/explain", **about_photos(model.task.explanation_type, picture=True))
    async def explain(request: Request, question: Annotated[Explain, Query()]) -> Response:
        """Answer photos, each with its heat map as a data URL. With `Accept: image/png`, draw one."""
        return await _respond(request, question, model, queue)

    @api.get("/model", name="model", **gives(card_type))
    async def card() -> Response:
        """The model's classes, settings, licence and score, as `tellapart info --json` prints them."""
        return json_response(model.card)

    @api.get("/health", **gives(Health))
    async def health() -> Response:
        """Answers at once, also while the queue is full."""
        return json_response(Health("ok", queue.waiting))

    records = [model.task.answer_type, Composition, model.task.explanation_type, card_type, Health]
    described = cache(lambda: document(api, records, needs_token))

    @api.get("/openapi.json", include_in_schema=False)
    async def openapi() -> Response:
        return json_response(described())

    @api.get("/", include_in_schema=False)
    async def front() -> Response:
        return RedirectResponse("openapi.json")

    return api


async def _respond(request: Request, question: Question, model: Model, queue: Queue) -> Response:
    def answer(photo: Upload) -> object:
        try:
            with pixel_limit(queue.limits.pixels):
                if isinstance(question, Drawable) and wants_picture:
                    return _png(question.draw(model, photo.data))
                return question.answer(model, photo.data, photo.name)
        except PhotoError as error:
            return Failure(photo.name, str(error))

    wants_picture = not is_form(request) and request.headers.get("accept", "").startswith("image/png")
    with queue.admitted(request) as pieces:
        if is_form(request):
            photos = _photos_in(await read_form(request, pieces, question.most_files), question)
            return json_response(await queue.map(answer, photos, request))
        photo = Upload("", None, await read_body(pieces))
        if not photo.data:
            raise RequestError(
                HTTPStatus.BAD_REQUEST, "The request's body is empty. Send a photo's bytes as the body."
            )
        (result,) = await queue.map(answer, [photo], request)
    if isinstance(result, bytes):
        return Response(result, media_type="image/png")
    failed = isinstance(result, Failure)
    return json_response(result, HTTPStatus.UNPROCESSABLE_ENTITY if failed else HTTPStatus.OK)


def _photos_in(parts: list[Upload], question: Question) -> list[Upload]:
    """The files, whatever their fields are called. Some clients give a photo no file name."""
    photos = []
    for part in parts:
        if part.name or looks_like_photo(part.data[:HEAD_BYTES]):
            photos.append(part)
        elif part.field in type(question).model_fields:
            raise RequestError(
                HTTPStatus.BAD_REQUEST,
                f"Options go in the URL, not in the form: add ?{part.field}=... to it.",
            )
    if not photos:
        raise RequestError(
            HTTPStatus.BAD_REQUEST,
            "The form holds no file. With curl, write -F files=@photo.jpg, with the @.",
        )
    return photos


def serve(
    model: PathLike | Model,
    *,
    host: str = LOOPBACK,
    port: int = DEFAULT_PORT,
    token: str | None = None,
    max_megabytes: float = _DEFAULTS.max_megabytes,
    max_megapixels: float = _DEFAULTS.max_megapixels,
    queue: int = _DEFAULTS.queue,
    on_ready: Callable[[Server], object] = lambda server: None,
) -> None:
    """Answer over HTTP until Ctrl-C, SIGTERM or `stop()` on the server that `on_ready` is given.

    The options are those of `tellapart serve`. Without a `token`, TELLAPART_TOKEN is used if it is set.
    """
    limits = Limits(max_megabytes, max_megapixels, queue)
    token = _checked(token or os.environ.get("TELLAPART_TOKEN", ""))
    if not isinstance(model, Model):
        model = load(model)
        model.name = Path(model.name).name  # clients see it in errors, and need not learn our folders
    api = _routes(model, limits, needs_token=token is not None)
    Server(api, host=host, port=port, token=token).run(on_ready)


def _checked(token: str) -> str | None:
    if token and not re.fullmatch(f"[!-~]{{{SHORTEST_TOKEN},}}", token.strip()):
        raise OptionError(
            f"The token must be {SHORTEST_TOKEN} or more ASCII characters, without spaces. "
            'Make one with: python -c "import secrets; print(secrets.token_urlsafe())"'
        )
    return token.strip() or None
