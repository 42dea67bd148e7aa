"""The commands and their options. An option's name is that of the verb's parameter in Python."""

from argparse import Action, ArgumentParser, Namespace
from collections.abc import Callable, Sequence
from typing import Any

from tellapart.records.recipe import Recipe
from tellapart.version import VERSION

STANDARD_OUTPUT = "-"
DEFAULT = Recipe()


def parsers() -> tuple[ArgumentParser, dict[str, ArgumentParser]]:
    """The program's parser, and each command's."""
    program = ArgumentParser(
        "tellapart",
        description="Turn a folder of photos into a classifier that you can trust.",
        epilog="Start with `tellapart demo`. `tellapart COMMAND --help` lists a command's options.",
    )
    program.add_argument("--version", action="version", version=f"tellapart {VERSION}")
    commands = program.add_subparsers(title="commands", metavar="COMMAND")

    def command(name: str, purpose: str, *parts: Callable[[ArgumentParser], None]) -> None:
        parser = commands.add_parser(name, help=purpose, description=purpose, allow_abbrev=False)
        for part in parts:
            part(parser)
        parser.add_argument("--json", action="store_true", help="print JSON and nothing else")

    learning, scoring = (_backbone, _crop), (_test_limit, _seed, _report, _csv)
    command("train", "Learn from labelled photos; write a model.", _data, _training, *learning, *scoring)
    command("predict", "Label photos, and say how sure each answer is.", _model, _paths, _wording, _csv)
    command("evaluate", "Score a model on labelled photos.", _model, _data, *scoring)
    command("audit", "Say what is wrong with labelled photos.", _data, *learning, _seed, _report)
    command("explain", "Write each photo with a heat map of the evidence.", _model, _paths, _explain_folder)
    command("demo", "Try it without data, on synthetic gravel, sand and silt.", _demo_folder)
    command("info", "Show a model's classes, settings, licence and score.", _model)
    command("cache", "Show or clear the cache that makes a second run fast.", _clear)
    return program, dict(commands.choices)


def parse(words: Sequence[str]) -> tuple[str, dict[str, Any]]:
    """The command's name and its options. Prints help or a usage error itself, and exits."""
    program, commands = parsers()
    name, *rest = words or ["--help"]
    if name not in commands:
        program.parse_args([name])
        program.error("give a command first")
    # `--csv photo.jpg` means CSV on standard output, and a photo to label.
    for at, word in enumerate(rest):
        following = "".join(rest[at + 1 : at + 2]).lower()
        if word == "--csv" and following != STANDARD_OUTPUT and not following.endswith((".csv", ".txt")):
            rest[at] = f"--csv={STANDARD_OUTPUT}"
    options = vars(commands[name].parse_intermixed_args(rest))
    if options["json"] and options.get("csv") == STANDARD_OUTPUT:
        commands[name].error("--json and --csv cannot both be printed. Name a file: --csv results.csv")
    return name, options


def _model(parser: ArgumentParser) -> None:
    parser.add_argument("model", metavar="MODEL", help="a model file that `train` wrote")


def _paths(parser: ArgumentParser) -> None:
    parser.add_argument("paths", metavar="PATH", nargs="+", help="photos, or folders of photos")


def _data(parser: ArgumentParser) -> None:
    kinds = "class folders, a zip or tar archive of them, a label table, an .npz file, or cifar10"
    parser.add_argument("data", metavar="DATA", help=kinds)
    add = parser.add_argument_group("reading the data").add_argument
    add("--rename", metavar="OLD=NEW", action=_Rename, help="rename a class, or merge it; repeatable")
    add(
        "--group", metavar="WHAT", help='what names a specimen: a column, a pattern like "{group}_*", or none'
    )
    add("--image-column", metavar="NAME", help="the table's column of file names")
    add("--label-column", metavar="NAME", help="the table's column of classes")


def _training(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "-o",
        "--output",
        metavar="MODEL",
        help="the model file, or a folder for it (default: NAME.onnx, here)",
    )
    add(
        "--sure",
        metavar="SHARE",
        type=float,
        default=DEFAULT.sure,
        help=_with_default("how often `sure` must be right"),
    )
    add(
        "--size",
        metavar="N",
        type=int,
        default=DEFAULT.size,
        help=_with_default("stretch photos to N x N pixels"),
    )
    add("--limit", metavar="N", type=int, help="learn from at most N training photos")


def _backbone(parser: ArgumentParser) -> None:
    names = _with_default("dinov2-small, -base, -large or -giant, or a folder with DINOv2 weights")
    parser.add_argument("--backbone", metavar="NAME", default=DEFAULT.backbone, help=names)


def _seed(parser: ArgumentParser) -> None:
    purpose = _with_default("decides folds and subsets")
    parser.add_argument("--seed", metavar="N", type=int, default=DEFAULT.seed, help=purpose)


def _test_limit(parser: ArgumentParser) -> None:
    parser.add_argument("--test-limit", metavar="N", type=int, help="score on at most N test photos")


def _crop(parser: ArgumentParser) -> None:
    group = parser.add_argument_group("removing a scale bar or banner")
    for side in ("top", "bottom", "left", "right"):
        group.add_argument(f"--crop-{side}", metavar="N", help=f"remove N pixels, or N%%, from the {side}")


def _report(parser: ArgumentParser) -> None:
    parser.add_argument("--report", metavar="FILE", default=True, help="where to write the HTML report")
    parser.add_argument("--no-report", dest="report", action="store_false", help="write no HTML report")


def _csv(parser: ArgumentParser) -> None:
    purpose = "list every photo as CSV, in FILE.csv or else on standard output"
    parser.add_argument("--csv", metavar="FILE.csv", nargs="?", help=purpose)


def _wording(parser: ArgumentParser) -> None:
    parser.add_argument("--top", metavar="N", type=int, help="list the N likeliest classes")
    parser.add_argument("--chatty", action="store_true", help="answer in friendly sentences")


def _explain_folder(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--to", metavar="FOLDER", help="where the pictures go (default: MODEL-explained, here)"
    )


def _demo_folder(parser: ArgumentParser) -> None:
    purpose = _with_default("where the pictures and the model go")
    parser.add_argument("--to", metavar="FOLDER", default="tellapart-demo", help=purpose)


def _clear(parser: ArgumentParser) -> None:
    parser.add_argument("--clear", action="store_true", help="empty the cache first")


def _with_default(purpose: str) -> str:
    return f"{purpose} (default: %(default)s)"


class _Rename(Action):
    def __call__(self, parser: ArgumentParser, options: Namespace, pair: Any, _: str | None = None) -> None:
        old, _equals, new = (part.strip() for part in pair.rpartition("="))
        if not old or not new:
            parser.error(f'--rename takes OLD=NEW, such as --rename Sandy=Sand, not "{pair}"')
        options.rename = renames = options.rename or {}
        if renames.setdefault(old, new) != new:
            parser.error(f'--rename gives "{old}" two names, "{renames[old]}" and "{new}". Keep one')
