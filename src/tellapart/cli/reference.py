"""Writes the command reference from the parsers. It lays out the text itself, since argparse's layout changes
with the terminal's width and with Python's version.
"""

import re
import sys
from argparse import SUPPRESS, Action, ArgumentParser, RawDescriptionHelpFormatter
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from tellapart.cli.grammar import parsers
from tellapart.cli.main import INTERRUPTED, READER_LEFT, REFUSED, TERMINATED
from tellapart.encoders.cache import DEFAULT_LIMIT_MB
from tellapart.wording import series

REGENERATE = "python -m tellapart.cli.reference docs/commands.md"
COMMON = ("help", "json")
INTRODUCTION = """\
Every command takes `--help` and `--json`. With `--json`, standard output holds [JSON](predicting.md#json) and
nothing else. Progress and errors go to standard error. Options may stand before or after the other arguments.
`tellapart --version` prints the version. [Python](python.md) has the same verbs and options."""
STATUSES = {
    0: "done",
    1: "some photos could not be read by `predict`, `sort`, `suggest`, `compose` or `explain`; the rest were",
    REFUSED: "refused, with one message on standard error",
    INTERRUPTED: "stopped with Ctrl-C",
    READER_LEFT: "the program that read the output stopped, as `head` does",
    TERMINATED: "stopped by SIGTERM",
}
VARIABLES = {
    "TELLAPART_BACKBONE": "the backbone's name or folder when `--backbone` is not given, and in the app",
    "TELLAPART_CACHE": "the cache's folder (default: the platform's cache folder)",
    "TELLAPART_CACHE_MB": f"the size of the cache of features (default: {DEFAULT_LIMIT_MB})",
    "TELLAPART_THREADS": "the most threads to use (default: one for each core that the process may use)",
    "TELLAPART_TOKEN": "the token that `serve` asks of every client; needed beyond this machine",
    "HF_HOME": "the Hugging Face cache, where downloaded weights are kept",
    "HTTP_PROXY, HTTPS_PROXY, NO_PROXY": "the proxy for downloads",
}


def reference() -> str:
    _, commands = parsers()
    first_uses: dict[str, str] = {}
    blocks = [
        f"<!-- Generated from the parsers. To bring it up to date, run: {REGENERATE} -->",
        "# Commands",
        _table("Command", "Does", ((f"[`{name}`](#{name})", p.description) for name, p in commands.items())),
        INTRODUCTION,
        *(block for name, parser in commands.items() for block in _command(name, parser, first_uses)),
        "## Exit status",
        _table("Status", "Meaning", STATUSES.items()),
        "## Environment variables",
        _table("Variable", "Sets", ((f"`{name}`", meaning) for name, meaning in VARIABLES.items())),
    ]
    return "\n\n".join(blocks) + "\n"


def _command(name: str, parser: ArgumentParser, first_uses: dict[str, str]) -> Iterator[str]:
    """`first_uses` says under which command each group was first printed, so that others link to it."""
    listed = [action for action in parser._actions if action.dest not in COMMON and action.help != SUPPRESS]
    needed = [action for action in listed if action.required or not action.option_strings]
    usage = ["tellapart", name, *map(_spelling, needed), *["[OPTIONS]"] * (len(needed) < len(listed))]
    yield from (f"## {name}", str(parser.description), f"```\n{' '.join(usage)}\n```")
    # The first two groups are argparse's own, for the arguments and options that have no group.
    groups = parser._action_groups[2:]
    grouped = [action for group in groups for action in group._group_actions]
    if ungrouped := [action for action in listed if action not in grouped]:
        yield _options(ungrouped, "Argument")
    for group in groups:
        title, actions = str(group.title), [action for action in listed if action in group._group_actions]
        opening = f"**{title[0].upper()}{title[1:]}.** {_markdown(group.description or '')}".strip()
        table = _options(actions, "Option")
        if (first := first_uses.setdefault(table, name)) == name:
            yield from (opening, table)
        else:
            options = series([f"`{action.option_strings[-1]}`" for action in actions])
            yield f"{opening} {options}, as for [`{first}`](#{first})."
    if parser.epilog:
        as_typed = parser.formatter_class is RawDescriptionHelpFormatter
        yield f"```sh\n{parser.epilog}\n```" if as_typed else _markdown(parser.epilog)


def _options(actions: Sequence[Action], heading: str) -> str:
    rows = ((f"`{_spelling(action)}`", _markdown((action.help or "") % vars(action))) for action in actions)
    return _table(heading, "Meaning", rows)


def _spelling(action: Action) -> str:
    value = str(action.metavar or "|".join(map(str, action.choices or ())) or action.dest.upper())
    shapes: dict[object, str] = {0: "", "?": f"[{value}]", "+": f"{value}...", "*": f"[{value}...]"}
    return f"{', '.join(action.option_strings)} {shapes.get(action.nargs, value)}".strip()


def _markdown(text: str) -> str:
    """Sets options in type, and keeps other signs from being read as markup."""

    def marked(match: re.Match[str]) -> str:
        return {"`": match[0], "-": f"`{match[0]}`"}.get(match[0][0], f"\\{match[0]}")

    return re.sub(
        r"`[^`]*`|(?<![\w-])--[a-z][a-z-]*( \d+|=[^\s,]+)?|[*<$]|(?<![^\W_])_|_(?![^\W_])", marked, text
    )


def _table(first: str, second: str, rows: Iterable[tuple[object, object]]) -> str:
    lines = [(first, second), ("---", "---"), *rows]
    return "\n".join("| " + " | ".join(str(c).replace("|", r"\|") for c in line) + " |" for line in lines)


if __name__ == "__main__":
    Path(sys.argv[1]).write_text(reference(), encoding="utf-8", newline="\n")
