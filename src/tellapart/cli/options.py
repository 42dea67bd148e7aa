"""The arguments and options that commands share."""

from collections.abc import Sequence
from typing import Annotated

from typer import Argument, Option

from tellapart.errors import OptionError

STANDARD_OUTPUT = "-"
_DATA, _CROP, _OUTPUT = "Reading the data", "Cropping", "Output"

Data = Annotated[
    str,
    Argument(
        metavar="DATA",
        help="Class folders, a zip or tar archive of them, a label table, an .npz file, or cifar10.",
    ),
]
Model = Annotated[str, Argument(metavar="MODEL", help="A model file that train wrote.")]
Paths = Annotated[list[str], Argument(metavar="PATH...", help="Photos, or folders of photos.")]

Backbone = Annotated[
    str,
    Option(metavar="NAME", help="dinov2-small, -base, -large or -giant, or a folder with DINOv2 weights."),
]
Seed = Annotated[int, Option(metavar="N", help="Decides the folds and the subsets.")]
TestLimit = Annotated[
    int | None, Option(metavar="N", help="Score on at most N test photos.", rich_help_panel=_DATA)
]
Limit = Annotated[int | None, Option(metavar="N", help="Learn from at most N photos.", rich_help_panel=_DATA)]
Rename = Annotated[
    list[str] | None,
    Option(
        metavar="OLD=NEW", help="Rename a class, or merge it into another. Repeatable.", rich_help_panel=_DATA
    ),
]
Group = Annotated[
    str | None,
    Option(
        metavar="WHAT",
        help='What names a specimen: a table column, a file-name pattern like "{group}_*", or none.',
        rich_help_panel=_DATA,
    ),
]
ImageColumn = Annotated[
    str | None, Option(metavar="NAME", help="The table's column of file names.", rich_help_panel=_DATA)
]
LabelColumn = Annotated[
    str | None, Option(metavar="NAME", help="The table's column of classes.", rich_help_panel=_DATA)
]
Margin = Annotated[
    str | None, Option(metavar="N", help="Remove N pixels, or N%, from this side.", rich_help_panel=_CROP)
]

Report = Annotated[
    str | None, Option(metavar="FILE", help="Where to write the HTML report.", rich_help_panel=_OUTPUT)
]
NoReport = Annotated[bool, Option("--no-report", help="Write no HTML report.", rich_help_panel=_OUTPUT)]
Csv = Annotated[
    str | None,
    Option(
        metavar="[FILE.csv]",
        help="List every photo as CSV, in FILE.csv or else on standard output.",
        rich_help_panel=_OUTPUT,
    ),
]
Json = Annotated[bool, Option("--json", help="Print JSON and nothing else.", rich_help_panel=_OUTPUT)]


def with_csv_target(words: Sequence[str]) -> list[str]:
    """`--csv` works with or without a file name, which Typer cannot express."""
    filled = []
    for word, following in zip(words, [*words[1:], ""], strict=False):
        names_target = following == STANDARD_OUTPUT or following.lower().endswith(".csv")
        filled.append(f"--csv={STANDARD_OUTPUT}" if word == "--csv" and not names_target else word)
    return filled


def csv_file(csv: str | None, json: bool) -> str | None:
    if csv == STANDARD_OUTPUT and json:
        raise OptionError("--json and --csv cannot both be printed. Name a file: --csv results.csv.")
    return None if csv == STANDARD_OUTPUT else csv


def report_wish(report: str | None, no_report: bool) -> str | bool:
    return False if no_report else report or True


def renames(pairs: Sequence[str] | None) -> dict[str, str] | None:
    parsed: dict[str, str] = {}
    for pair in pairs or ():
        old, _, new = (part.strip() for part in pair.rpartition("="))
        if not old or not new:
            raise OptionError(f'--rename takes OLD=NEW, such as --rename Sandy=Sand, not "{pair}".')
        if parsed.setdefault(old, new) != new:
            raise OptionError(f'--rename gives "{old}" two names, "{parsed[old]}" and "{new}". Keep one.')
    return parsed or None
