"""Runs an ASGI app on a socket, behind the guard, until it is told to stop."""

import errno
import ipaddress
import logging
import os
import socket
import threading
from collections.abc import Callable
from types import FrameType
from typing import Any, Self

import uvicorn
from starlette.types import ASGIApp

from tellapart.errors import OptionError
from tellapart.web.connections import Connection, Lingering
from tellapart.web.guard import Guard, nothing_public
from tellapart.wording import quoted

LOOPBACK = "127.0.0.1"
SECONDS_TO_FINISH = 60


class Server:
    """Listens at `url` from the moment it is made; port 0 picks a free one. It runs once.

    `run` answers until Ctrl-C, SIGTERM or `stop`. A `with` block answers in the background instead.
    Either way, requests that have begun are finished first. `token` and `is_public` are the Guard's.
    """

    def __init__(
        self,
        app: ASGIApp,
        *,
        host: str = LOOPBACK,
        port: int = 0,
        token: str | None = None,
        is_public: Callable[[str], bool] = nothing_public,
    ) -> None:
        family, address = _resolve(host, port)
        self.is_local = ipaddress.ip_address(address[0]).is_loopback
        if not self.is_local and not token:
            raise OptionError(
                f"Other machines could reach {quoted(host)}, so it needs a token. "
                "Put a long random one in the environment variable TELLAPART_TOKEN."
            )
        self.needs_token = token is not None
        self._socket = _listen(family, address)
        ip, self.port = self._socket.getsockname()[:2]
        self.url = f"http://[{ip}]:{self.port}" if family == socket.AF_INET6 else f"http://{ip}:{self.port}"
        settings = uvicorn.Config(
            Lingering(Guard(app, token, is_public, any_host=not self.is_local)),
            interface="asgi3",
            loop="asyncio",
            http=Connection,
            ws="none",
            log_config=None,
            log_level="error",
            access_log=False,
            proxy_headers=False,
            server_header=False,
            timeout_graceful_shutdown=SECONDS_TO_FINISH,
        )
        self._uvicorn = _Uvicorn(settings)
        # On a thread, because a notebook's own already has an event loop.
        self._thread = threading.Thread(target=self._uvicorn.run, args=([self._socket],), daemon=True)

    def run(self, on_ready: Callable[[Self], object] = lambda server: None) -> None:
        with self._uvicorn.capture_signals(), self:
            on_ready(self)
            self._wait()

    def stop(self) -> None:
        """From any thread. It does not wait."""
        self._uvicorn.should_exit = True

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *error: object) -> None:
        self.stop()
        self._wait()
        self._socket.close()

    def _wait(self) -> None:
        while self._thread.is_alive():
            self._thread.join(0.2)  # Windows delivers no signal during an endless wait


class _Uvicorn(uvicorn.Server):
    def handle_exit(self, sig: int, frame: FrameType | None) -> None:
        """uvicorn would raise the signal again, and skip the caller's clean-up. A second one hurries it."""
        self.force_exit, self.should_exit = self.should_exit, True
        if self.force_exit:
            logging.getLogger("uvicorn.error").setLevel(logging.CRITICAL)  # each dropped task has a traceback


def _resolve(host: str, port: int) -> tuple[socket.AddressFamily, tuple[Any, ...]]:
    if not 0 <= port <= 65535:
        raise OptionError(f"--port must be from 0 to 65535, not {port}.")
    try:
        found = socket.getaddrinfo(host.strip("[]"), port, type=socket.SOCK_STREAM)
    except (OSError, UnicodeError) as error:
        raise OptionError(f"--host {quoted(host)} is not an address. Try {LOOPBACK}.") from error
    family, *_, address = min(found, key=lambda entry: entry[0] != socket.AF_INET)
    return family, address


def _listen(family: socket.AddressFamily, address: tuple[Any, ...]) -> socket.socket:
    try:
        return socket.create_server(address, family=family)
    except OSError as error:
        ip, port = address[:2]
        if error.errno == errno.EADDRINUSE:
            raise OptionError(
                f"Port {port} is taken by another program. Choose another with --port; 0 picks a free one."
            ) from error
        cause = os.strerror(error.errno) if error.errno else error
        raise OptionError(f"Cannot listen on {ip}, port {port}: {cause}. Check --host and --port.") from error
