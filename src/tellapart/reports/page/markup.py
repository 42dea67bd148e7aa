"""Builds HTML and SVG. Every plain string is escaped on the way in; only `Html` passes as it is.

Importing a template engine and compiling templates would take most of the time that a small run can spare.
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from html import escape
from typing import TypeAlias

from tellapart.wording import NAME_LENGTH, printable, shortened

VOID = frozenset({"img", "link", "meta", "wbr"})
PROSE_LENGTH = 600
PATH_LENGTH = 160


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


def name(text: str, length: int = NAME_LENGTH) -> Html:
    """A user's name for something, isolated so that right-to-left text cannot reorder its neighbours."""
    return tag("bdi", shortened(text, length))


def prose(text: str) -> Iterator[Content]:
    """A sentence written for the terminal, with its quoted names and its options set in type."""
    for part in re.split(r'("[^"]+"|(?<!\S)--[a-z][a-z-]*)', shortened(text, PROSE_LENGTH)):
        if len(part) > 2 and part[0] == part[-1] == '"':
            yield "“", tag("bdi", part[1:-1]), "”"
        else:
            yield tag("code.option", part) if re.fullmatch("--[a-z-]+", part) else part


def table(selector: str, headings: Sequence[Content], rows: Iterable[Sequence[Content]]) -> Html:
    """The first cell of each row is its heading. A table that is too wide scrolls by itself."""
    head = tag("thead", tag("tr", (tag("th", heading, scope="col") for heading in headings)))
    body = (
        tag("tr", tag("th", first, scope="row"), (tag("td", cell) for cell in rest)) for first, *rest in rows
    )
    return tag("div.scroll", tag(selector, head, tag("tbody", body)))


def path(text: str) -> Html:
    """Split, class and file name are enough to find a photo; the rest shows on hovering."""
    parts = re.split(r"(?<=[/\\])", shortened(text, PATH_LENGTH))
    return tag("span.path", ((name(part), tag("wbr")) for part in parts[-3:]), title="".join(parts))


def note(*content: Content) -> Html:
    return tag("p.note", content)


def folded(label: str, *content: Content) -> Html:
    return tag("details", tag("summary", label), content)


def and_more(count: int, where: str = "--json lists them all.") -> Html | None:
    return note(prose(f"And {count:,} more. {where}")) if count > 0 else None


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
