"""The `tellapart` program."""

import errno
import os
import sys

from tellapart.cli.commands import COMMANDS
from tellapart.cli.console import complain, survive_any_console
from tellapart.cli.grammar import parse
from tellapart.errors import TellapartError

REFUSED, INTERRUPTED, READER_LEFT = 2, 130, 141


def main() -> None:
    survive_any_console()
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
    except OSError as error:
        if error.errno not in (errno.EPIPE, errno.ENOSPC):
            raise
        # Standard output is gone, as with `| head`, or full. Python would fail again when it flushes at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        if error.errno == errno.ENOSPC:
            complain("Error: The disk is full, so the output is incomplete. Make room and run it again.")
        status = REFUSED if error.errno == errno.ENOSPC else READER_LEFT
    sys.exit(status)
