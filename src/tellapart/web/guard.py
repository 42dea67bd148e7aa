"""Keeps out other web pages, by Host and Origin, and other people, by a token.

The token comes as `Authorization: Bearer TOKEN` and never as a cookie: a browser sends localhost's cookies to
every port, so to other users' servers too. A page gets it in its address's fragment, which no server sees.
An <img> or a download link cannot send a header, so a GET may carry `?key=` with `read_key(token)` instead.
"""

import hmac
import re
import secrets
from collections.abc import Callable
from dataclasses import dataclass
from http import HTTPStatus

from starlette.datastructures import Headers, MutableHeaders, QueryParams
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from tellapart.web.faults import RequestError, refusal
from tellapart.wording import quoted

# A response that sets one of these itself keeps its own.
SAFE_HEADERS = {
    "cache-control": "no-store",
    "content-security-policy": (
        "default-src 'self'; img-src 'self' blob: data:; media-src 'self' blob:; object-src 'none'; "
        "base-uri 'none'; form-action 'self'; frame-ancestors 'none'"
    ),
    "cross-origin-opener-policy": "same-origin",
    "cross-origin-resource-policy": "same-origin",
    "referrer-policy": "same-origin",
    "x-content-type-options": "nosniff",
}
# Any port, since an SSH tunnel may change it.
_THIS_MACHINE = re.compile(r"(localhost|127(\.\d{1,3}){3}|\[::1\])(:\d{1,5})?", re.IGNORECASE)


def new_token() -> str:
    return secrets.token_urlsafe(32)


def read_key(token: str) -> str:
    """Lets a GET through and nothing else, so a picture's address that is passed on can move no file."""
    return hmac.new(token.encode(), b"read", "sha256").hexdigest()[:32]


def nothing_public(path: str) -> bool:
    return False


@dataclass(frozen=True)
class Guard:
    """`is_public` names the paths that anyone may GET, such as a page that holds no data and its scripts.

    `any_host` is for a server that other machines reach, by names that it cannot know.
    """

    app: ASGIApp
    token: str | None = None
    is_public: Callable[[str], bool] = nothing_public
    any_host: bool = False

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_safely(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                for name, value in SAFE_HEADERS.items():
                    headers.setdefault(name, value)
            await send(message)

        app = self.app
        if scope["type"] != "lifespan":
            try:
                self._check(scope)
            except RequestError as error:
                app = refusal(error)
        await app(scope, receive, send_safely)

    def _check(self, scope: Scope) -> None:
        headers, only_reads = Headers(scope=scope), scope.get("method") in ("GET", "HEAD")
        host = headers.get("host", "")
        # A page can point its own name at 127.0.0.1, and would then count as the same origin.
        if not self.any_host and not _THIS_MACHINE.fullmatch(host):
            raise RequestError(
                HTTPStatus.FORBIDDEN, f"This server does not go by {quoted(host)}. Call it 127.0.0.1."
            )
        if only_reads and self.is_public(scope["path"]):
            return
        if not _is_from_own_page_or_none(headers, host):
            raise RequestError(HTTPStatus.FORBIDDEN, "Other web pages may not use this server.")
        if self.token is None:
            return
        scheme, _, given = headers.get("authorization", "").partition(" ")
        if scheme.lower() == "bearer" and _is_same(given.strip(), self.token):
            return
        if only_reads and _is_same(QueryParams(scope["query_string"]).get("key", ""), read_key(self.token)):
            return
        raise RequestError(
            HTTPStatus.UNAUTHORIZED,
            'The token is missing or wrong. Send it as the header "Authorization: Bearer TOKEN".',
            {"WWW-Authenticate": "Bearer"},
        )


def _is_from_own_page_or_none(headers: Headers, host: str) -> bool:
    """Another port of this machine is `same-site` to a browser, and a stranger to us."""
    origin, site = headers.get("origin"), headers.get("sec-fetch-site", "none")
    return site in ("same-origin", "none") and origin in (None, f"http://{host}", f"https://{host}")


def _is_same(given: str, secret: str) -> bool:
    return hmac.compare_digest(given.encode(), secret.encode())
