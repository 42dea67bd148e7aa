"""`serve`."""

import os
import re
from collections.abc import Callable
from pathlib import Path

from tellapart.errors import OptionError
from tellapart.model.model import Model, load
from tellapart.places import PathLike
from tellapart.web.hosting import LOOPBACK, Server
from tellapart.web.serving.limits import DEFAULT_PORT, Limits
from tellapart.web.serving.routes import routes

SHORTEST_TOKEN = 16
_DEFAULTS = Limits()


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
    api = routes(model, limits, needs_token=token is not None)
    Server(api, host=host, port=port, token=token).run(on_ready)


def _checked(token: str) -> str | None:
    if token and not re.fullmatch(f"[!-~]{{{SHORTEST_TOKEN},}}", token.strip()):
        raise OptionError(
            f"The token must be {SHORTEST_TOKEN} or more ASCII characters, without spaces. "
            'Make one with: python -c "import secrets; print(secrets.token_urlsafe())"'
        )
    return token.strip() or None
