"""The `tellapart` program."""

import os
import sys

from tellapart.cli.commands import COMMANDS
from tellapart.cli.console import complain, survive_any_encoding
from tellapart.cli.grammar import parse
from tellapart.errors import TellapartError

REFUSED, INTERRUPTED, READER_LEFT = 2, 130, 141


def main() -> None:
    survive_any_encoding()
    # We spread work over the cores ourselves, and BLAS's idle threads would spin while we start up.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    name, options = parse(sys.argv[1:])
    try:
        status = COMMANDS[name](**options)
    except TellapartError as error:
        complain(f"Error: {error}")
        status = REFUSED
    except KeyboardInterrupt:
        complain("Stopped.")
        status = INTERRUPTED
    except BrokenPipeError:  # as with `| head`; Python would fail again when it flushes at exit
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        status = READER_LEFT
    sys.exit(status)
