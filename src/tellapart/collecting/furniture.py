"""Tells a site's logos and icons from the photos that it shows."""

import re

import httpx
from selectolax.lexbor import LexborNode

# A card in a gallery may have a header of its own, so only the page's counts.
_FRAME = (
    "nav, [role=banner], [role=navigation], [role=contentinfo], #header, #footer, #masthead, .site-header, "
    ".site-footer, body > header, body > footer, body > div:only-of-type > header, "
    "body > div:only-of-type > footer"
)
# Lexbor's :is() does not match selectors with combinators reliably.
IN_THE_FRAME = ", ".join(f"{part} img" for part in _FRAME.split(", "))
_WORD = r"(logo|icon|favicon|avatar|sprite|spacer|emoji)s?"
_MENTION = re.compile(rf"(?<![a-z]){_WORD}(?![a-z])", re.IGNORECASE)
# A JPEG that merely mentions one may well be a photo: azul-new-logo.jpg
_PATH = re.compile(
    rf"(/{_WORD}\.\w+|(?<![a-z]){_WORD}(?![a-z])[^/]*(/[^/]*)?\.(png|gif)|\.(svg|ico))$", re.IGNORECASE
)
SMALLEST_PHOTO = 28


def is_furniture(image: LexborNode, url: httpx.URL) -> bool:
    """By its name, its class or the size at which it is shown."""
    names = (image.attributes.get(name) or "" for name in ("class", "id"))
    sides = (image.attributes.get(name) or "" for name in ("width", "height"))
    # A photo that loads lazily may declare the size of its placeholder.
    is_lazy = not url.path.endswith((image.attributes.get("src") or "?").rpartition("/")[2])
    is_tiny = not is_lazy and all(re.fullmatch(r"\d\d?", n) and int(n) < SMALLEST_PHOTO for n in sides)
    return is_tiny or bool(_PATH.search(url.path)) or any(map(_MENTION.search, names))
