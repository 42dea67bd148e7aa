"""Starts the app and opens it in the user's browser, or puts a launcher for that on the desktop."""

import os
import re
import shlex
import shutil
import sys
import tempfile
import threading
import webbrowser
from collections.abc import Callable
from contextlib import closing, suppress
from http import HTTPStatus
from pathlib import Path

import platformdirs
from fastapi import Response

from tellapart.encoders.cache import Cache
from tellapart.errors import DataError, OptionError
from tellapart.outputs import Output, make_folder
from tellapart.places import safe_name
from tellapart.progress import quiet
from tellapart.web.app.projects import Projects, key_of
from tellapart.web.app.routes import home, labels, models, photos
from tellapart.web.app.views import STATIC
from tellapart.web.app.wording import in_app_words
from tellapart.web.hosting import Server, new_token, read_key
from tellapart.web.requests import RequestError, new_api
from tellapart.wording import printable

# Our own table: on Windows, Python's comes from the registry, where a script may be plain text.
MEDIA_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}
# A page in the background may run only once a minute.
SECONDS_PER_CHECK, CHECKS_UNTIL_CLOSED = 60.0, 10
MARK = "Made by tellapart app --shortcut"


def launch(
    folder: str | None, on_ready: Callable[[str], object], *, port: int, browser: bool, until_closed: bool
) -> None:
    """Runs until Ctrl-C or the page's Quit. `on_ready` gets the address, with the token in its fragment."""
    projects, token, start_page = Projects(project_folder(folder)), new_token(), _StartPage()
    if projects.only:
        projects.open(key_of(projects.only))
    present, ended = threading.Event(), threading.Event()
    # The page holds no data, so it is public. All else is behind the token.
    files = {f"/{file.relative_to(STATIC).as_posix()}": file for file in STATIC.rglob("*.*")}
    files["/"] = files.pop("/index.html")
    api = new_api(in_app_words)
    for routes in home, photos, labels, models:
        api.include_router(routes.router)

    @api.get("/{path:path}")
    def page(path: str) -> Response:
        if not (file := files.get(f"/{path}")):
            raise RequestError(HTTPStatus.NOT_FOUND, "There is no such page.")
        return Response(file.read_bytes(), media_type=MEDIA_TYPES.get(file.suffix))

    def on_present() -> None:
        present.set()
        start_page.close()

    def begin(server: Server) -> None:
        address = f"{server.url}/#token={token}"
        on_ready(address)
        if until_closed:
            threading.Thread(target=_stop_when_closed, args=(server, projects, present, ended)).start()
        if browser:
            start_page.open(address)

    server = Server(api, port=port, token=token, public=files)
    with closing(Cache(quiet)) as cache, closing(start_page):
        api.state.projects, api.state.cache, api.state.read_key = projects, cache, read_key(token)
        api.state.on_present, api.state.on_quit = on_present, server.stop
        try:
            server.run(begin)
        finally:
            ended.set()
            projects.cancel_all()


def project_folder(given: str | None) -> Path | None:
    if given is None:
        return None
    if not os.path.isdir(path := os.path.expanduser(given)):
        raise DataError(
            f'There is no folder "{given}". Check the path, or leave it out and make a project in the app.'
        )
    return Path(path).absolute()


def _stop_when_closed(
    server: Server, projects: Projects, present: threading.Event, ended: threading.Event
) -> None:
    """Counts checks and not the clock, so that a laptop's sleep is no absence."""
    absences = 0
    while absences < CHECKS_UNTIL_CLOSED and not ended.wait(SECONDS_PER_CHECK):
        absences = 0 if present.is_set() or projects.is_busy() else absences + 1
        present.clear()
    server.stop()


class _StartPage:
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


def make_shortcut(folder: Path | None, system: str = sys.platform) -> Path:
    # -P, so that no file beside the launcher can pass for a module.
    words = [
        sys.executable,
        "-P",
        "-m",
        "tellapart",
        "app",
        "--until-closed",
        *([str(folder)] if folder else []),
    ]
    if any(printable(word) != word for word in words):
        raise OptionError(
            "A launcher cannot hold a path with line breaks or invisible signs. Rename the folder."
        )
    name = safe_name(f"tellapart {folder.name}") if folder else "tellapart"
    if system == "win32":
        suffix, text = ".cmd", _batch_file(words)
    elif system == "darwin":
        suffix, text = ".command", f"#!/bin/sh\n# {MARK}\nexec {shlex.join(words)}\n"
    else:
        suffix, text = ".desktop", _desktop_entry(name, words)
    launcher = Output(
        make_folder(platformdirs.user_desktop_path()) / f"{name}{suffix}", re.escape(MARK).encode()
    )
    launcher.write([os.fsencode(text)])
    launcher.path.chmod(0o755)
    return launcher.path


def _desktop_entry(name: str, words: list[str]) -> str:
    """An argument is escaped once for its quotes, and once more as a value in the file."""
    command = " ".join(
        '"{}"'.format(re.sub(r'(["`$\\])', r"\\\1", word).replace("%", "%%")) for word in words
    )
    entries = {
        "Type": "Application",
        "Name": name,
        "Comment": "Train a model to tell photos apart",
        "Exec": command,
        "Icon": str(STATIC / "icon.svg"),
        "Terminal": "false",
    }
    lines = [f"{key}={value}".replace("\\", "\\\\") for key, value in entries.items()]
    return "\n".join([f"# {MARK}", "[Desktop Entry]", *lines, ""])


def _batch_file(words: list[str]) -> str:
    """Within quotes only % is special. A last backslash, as in D:\\, would escape its quote."""
    program = re.sub(r"python\.exe$", "pythonw.exe", words[0], flags=re.IGNORECASE)
    escaped = (re.sub(r"\\$", r"\\\\", word).replace("%", "%%") for word in (program, *words[1:]))
    command = " ".join(f'"{word}"' for word in escaped)
    lines = ["@echo off", f"rem {MARK}", "setlocal DisableDelayedExpansion", "chcp 65001 >nul"]
    return "\r\n".join([*lines, f'start "" {command}', ""])
