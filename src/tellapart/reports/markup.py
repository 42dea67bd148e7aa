"""Builds HTML and SVG. Every plain string is escaped on the way in; only `Html` passes as it is.

Importing a template engine and compiling templates would take most of the time that a small run can spare.
"""

import base64
import io
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from html import escape
from itertools import islice
from pathlib import Path
from typing import NamedTuple, TypeAlias

from PIL import Image

from tellapart.wording import NAME_LENGTH, printable, shortened

POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'; base-uri 'none'; form-action 'none'"
STYLE_SHEET = Path(__file__).with_name("page.css")
VOID = frozenset({"img", "link", "meta", "wbr"})
PROSE_LENGTH = 600
PATH_LENGTH = 160
# A long table shows its first rows, folds the next away, and counts the rest.
OPEN_ROWS, MOST_ROWS = 12, 300
# Grainy photos get a lower quality, so that all the pictures together stay near 2 MB at worst.
QUALITIES, MOST_BYTES_PER_PIXEL, HEADER_BYTES = (75, 50, 25, 10), 0.4, 2000

NOTEBOOK_ROWS = 10
PICTURE_SIDE = 480
# Both stand out from white and from black.
BLUE, GREY = "#3b82d6", "rgba(128,128,128,0.25)"
CELL = "text-align:left;vertical-align:top;padding:2px 14px 2px 6px;white-space:normal;max-width:none"


class Html(str):
    """Markup that is already safe."""


Content: TypeAlias = "str | Iterable[Content] | None"


def tag(selector: str, *content: Content, **attributes: str | float | None) -> Html:
    """`tag("p.note", text, aria_label="x")` is `<p class="note" aria-label="x">text</p>`."""
    element, *classes = selector.split(".")
    settings = {"class": " ".join(classes) or None, **attributes}
    opening = element + "".join(
        f' {key.replace("_", "-")}="{_value(value)}"' for key, value in settings.items() if value is not None
    )
    return Html(f"<{opening}>" if element in VOID else f"<{opening}>{_flattened(content)}</{element}>")


def _value(value: str | float) -> str:
    if isinstance(value, Html):
        return value
    return escape(printable(value)) if isinstance(value, str) else f"{round(value, 2):g}"


def _flattened(content: Content) -> str:
    if isinstance(content, Html):
        return content
    if isinstance(content, str):
        return escape(printable(content), quote=False)
    return "".join(map(_flattened, content or ()))


def name(text: str, length: int = NAME_LENGTH) -> Html:
    """A user's name for something, isolated so that right-to-left text cannot reorder its neighbours."""
    return tag("bdi", shortened(text, length))


_reword = ContextVar[Callable[[str], str] | None]("reword", default=None)


@contextmanager
def without_commands(reword: Callable[[str], str]) -> Iterator[None]:
    """Pages that are rendered meanwhile are for a reader who has no command line."""
    token = _reword.set(reword)
    try:
        yield
    finally:
        _reword.reset(token)


def shows_commands() -> bool:
    return _reword.get() is None


def prose(text: str) -> Iterator[Content]:
    """A sentence written for the terminal, with its quoted names, commands and options set in type."""
    if reword := _reword.get():
        text = reword(text)
    for part in re.split(r'("[^"]+"|`[^`]+`|(?<!\S)--[a-z][a-z-]*)', shortened(text, PROSE_LENGTH)):
        if len(part) > 2 and part[0] == part[-1] == '"':
            yield "“", tag("bdi", part[1:-1]), "”"
        elif len(part) > 2 and part[0] == part[-1] == "`":
            yield tag("code", part[1:-1])
        else:
            yield tag("code.option", part) if re.fullmatch("--[a-z-]+", part) else part


def path(text: str) -> Html:
    """Split, class and file name are enough to find a photo; the rest shows on hovering."""
    parts = re.split(r"(?<=[/\\])", shortened(text, PATH_LENGTH))
    return tag("span.path", ((name(part), tag("wbr")) for part in parts[-3:]), title="".join(parts))


def and_more(count: int, where: str = "--json lists them all.") -> Html | None:
    return note(prose(f"And {count:,} more. {where}")) if count > 0 else None


def data_url(image: Image.Image) -> Html:
    for quality in QUALITIES:
        image.save(file := io.BytesIO(), "JPEG", quality=quality)
        if file.tell() <= HEADER_BYTES + MOST_BYTES_PER_PIXEL * image.width * image.height:
            break
    return Html("data:image/jpeg;base64," + base64.b64encode(file.getvalue()).decode())


def within(image: Image.Image, side: int) -> Image.Image:
    image.thumbnail((side, side), Image.Resampling.BILINEAR)
    return image


# For the page, which has a style sheet.


def document(kind: str, title: str, body: Content) -> str:
    return f"<!doctype html>\n{tag('html', _head(kind, title), tag('body', body), lang='en')}\n"


def _head(kind: str, title: str) -> Html:
    return tag(
        "head",
        tag("meta", charset="utf-8"),
        # Early, since it marks the file as ours to replace.
        tag("meta", name="generator", content="tellapart"),
        tag("meta", http_equiv="Content-Security-Policy", content=Html(POLICY)),
        tag("meta", name="viewport", content="width=device-width, initial-scale=1"),
        tag("link", rel="icon", href="data:,"),
        tag("title", f"{kind}: {shortened(title)}"),
        tag("style", Html(STYLE_SHEET.read_text(encoding="utf-8"))),
    )


class Section(NamedTuple):
    """One that `leads` goes straight below the page's opening."""

    link: str
    title: str
    content: Content
    leads: bool = False


def table(selector: str, headings: Sequence[Content], rows: Iterable[Sequence[Content]]) -> Html:
    """The first cell of each row is its heading. A table that is too wide scrolls by itself."""
    head = tag("thead", tag("tr", (tag("th", heading, scope="col") for heading in headings)))
    body = (
        tag("tr", tag("th", first, scope="row"), (tag("td", cell) for cell in rest)) for first, *rest in rows
    )
    return tag("div.scroll", tag(selector, head, tag("tbody", body)))


def note(*content: Content) -> Html:
    return tag("p.note", content)


def folded(label: str, *content: Content) -> Html:
    return tag("details", tag("summary", label), content)


def picture(source: Html | None, description: str) -> Html:
    return tag("img", src=source, alt=description) if source else tag("span.missing", "could not be read")


# For a notebook, where styles are inline. Text takes the notebook's own colour, so any theme suits it.


def paragraph(*content: Content) -> Html:
    return tag("div", content, style="margin:4px 0;max-width:56em")


def headline(text: str) -> Html:
    return paragraph(tag("b", prose(text)))


def muted(*content: Content) -> Html:
    return tag("span", content, style="opacity:0.75")


def short_table(
    headings: Sequence[str],
    rows: Iterable[Sequence[Content]],
    count: int,
    where: str = "rows() has them all.",
) -> Content:
    """The first few of `count` rows. `where` says where the rest are."""
    body = [tag("tr", (tag("td", cell, style=CELL) for cell in row)) for row in islice(rows, NOTEBOOK_ROWS)]
    head = tag("tr", (tag("th", heading, style=CELL) for heading in headings))
    style = "margin:6px 0;border-collapse:collapse;table-layout:auto;width:auto"
    shown = tag("table", tag("thead", head), tag("tbody", body), style=style)
    return (shown, and_more(count - len(body), where)) if body else None


def bar(share: float, *label: Content) -> Content:
    filled = tag("span", style=f"display:block;height:8px;width:{share:.1%};background-color:{BLUE}")
    track = f"display:inline-block;width:80px;margin-right:8px;background-color:{GREY}"
    return tag("span", tag("span", filled, style=track), label, style="white-space:nowrap")


def embedded(file: str | None, description: str) -> Html | None:
    """A reduced copy, which a saved notebook keeps. None if the file has gone."""
    if file is None:
        return None
    try:
        with Image.open(file, formats=["PNG"]) as image:
            source = data_url(within(image.convert("RGB"), PICTURE_SIDE))
    except OSError:
        return None
    return tag("img", src=source, alt=description, style="display:block;margin:6px 0;max-width:100%")


def photo_name(file: str | None) -> Content:
    return muted("no file") if file is None else path(file)
