"""The commands that show what is stored: info and cache."""

from typing import Annotated

from typer import Option

import tellapart
from tellapart.cli import options
from tellapart.cli.console import show
from tellapart.reports.documents import as_json


def info(model: options.Model, json: options.Json = False) -> None:
    """Show a model's classes, settings, licence and score."""
    from tellapart.reports.terminal import card_lines

    card = tellapart.info(model)
    show([as_json(card)] if json else card_lines(card))


def cache(
    clear: Annotated[bool, Option("--clear", help="Empty the cache first.")] = False,
    json: options.Json = False,
) -> None:
    """Show or clear the cache that makes a second run fast."""
    state = tellapart.cache(clear=clear)
    lines = [
        f"Folder:    {state.folder}",
        f"Features:  {state.feature_bytes / 1e6:,.1f} MB of {state.feature_limit_bytes / 1e6:,.0f} MB",
        f"Data sets: {state.download_bytes / 1e6:,.1f} MB",
    ]
    show([as_json(state)] if json else lines)
