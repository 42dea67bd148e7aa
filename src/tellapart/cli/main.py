"""The `tellapart` program."""

import sys
from typing import Annotated

from typer import Exit, Option, Typer

from tellapart.cli.console import complain, show, survive_any_encoding
from tellapart.cli.labelled import audit, demo, evaluate, train
from tellapart.cli.options import with_csv_target
from tellapart.cli.stored import cache, info
from tellapart.cli.unlabelled import explain, predict
from tellapart.errors import TellapartError
from tellapart.version import VERSION

REFUSED = 2

app = Typer(
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["--help", "-h"]},
)
for command in (train, predict, evaluate, audit, explain, demo, info, cache):
    app.command()(command)


def _show_version(wanted: bool) -> None:
    if wanted:
        show([f"tellapart {VERSION}"])
        raise Exit


@app.callback()
def _about(
    version: Annotated[
        bool, Option("--version", callback=_show_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    """Turn a folder of photos into a classifier that you can trust. Start with: tellapart demo"""


def main() -> None:
    survive_any_encoding()
    # Changed in place: only when Typer reads them itself does it expand wildcards on Windows.
    sys.argv[1:] = with_csv_target(sys.argv[1:])
    try:
        app(prog_name="tellapart")
    except TellapartError as error:
        complain(f"Error: {error}")
        sys.exit(REFUSED)
