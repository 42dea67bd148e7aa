"""Starts the app and opens it in the user's browser."""

import os
import shutil
import tempfile
import threading
import webbrowser
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from tellapart.errors import DataError
from tellapart.web.app.application import app_server
from tellapart.web.app.projects import Projects
from tellapart.web.guard import new_token
from tellapart.web.hosting import Server

# A page in the background may run only once a minute.
SECONDS_PER_CHECK, CHECKS_UNTIL_CLOSED = 60.0, 10


def launch(
    folder: str | None, on_ready: Callable[[str], object], *, port: int, browser: bool, until_closed: bool
) -> None:
    """Runs until Ctrl-C or the page's Quit. `on_ready` gets the address, which holds the token."""
    projects, token, doorway = Projects(project_folder(folder)), new_token(), Doorway()
    present, ended = threading.Event(), threading.Event()

    def on_present() -> None:
        present.set()
        doorway.close()

    def begin(server: Server) -> None:
        address = f"{server.url}/#token={token}"
        on_ready(address)
        if until_closed:
            threading.Thread(target=stop_when_closed, args=(server, projects, present, ended)).start()
        if browser:
            doorway.open(address)

    try:
        with app_server(projects, token, port, on_present) as server:
            server.run(begin)
    finally:
        ended.set()
        doorway.close()


def project_folder(given: str | None) -> Path | None:
    if given is None:
        return None
    if not os.path.isdir(path := os.path.expanduser(given)):
        raise DataError(
            f'There is no folder "{given}". Check the path, or leave it out and make a project in the app.'
        )
    return Path(path).absolute()


def stop_when_closed(
    server: Server, projects: Projects, present: threading.Event, ended: threading.Event
) -> None:
    """Counts checks and not the clock, so that a laptop's sleep is no absence."""
    absences = 0
    while absences < CHECKS_UNTIL_CLOSED and not ended.wait(SECONDS_PER_CHECK):
        absences = 0 if present.is_set() or projects.is_busy() else absences + 1
        present.clear()
    server.stop()


class Doorway:
    """Anyone on the machine can read a browser's command line, so it gets a private file that leads on."""

    _folder: str | None = None

    def open(self, address: str) -> None:
        # Ubuntu's confined browsers read no hidden or temporary folder. If this fails, the address is shown.
        with suppress(OSError, webbrowser.Error):
            self._folder = tempfile.mkdtemp(prefix="tellapart-starting-", dir=Path.home())
            page = Path(self._folder, "open.html")
            page.write_text(f'<!doctype html><meta http-equiv="refresh" content="0;url={address}">\n')
            # On a thread, since a browser that the user has named in BROWSER is waited for.
            threading.Thread(target=webbrowser.open, args=(page.as_uri(),), daemon=True).start()

    def close(self) -> None:
        if folder := self._folder:
            self._folder = None
            shutil.rmtree(folder, ignore_errors=True)
