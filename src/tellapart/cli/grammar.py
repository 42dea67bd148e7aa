"""The commands, and which options each takes. An option has the name of the verb's parameter in Python."""

from argparse import (
    Action,
    ArgumentParser,
    BooleanOptionalAction,
    Namespace,
    RawDescriptionHelpFormatter,
    _ActionsContainer,
    _ArgumentGroup,
)
from collections.abc import Callable, Sequence
from functools import partial
from itertools import pairwise
from typing import Any

from tellapart.records.card import Recipe
from tellapart.records.collection import DEFAULT_MIN_SIZE, DEFAULT_RATE
from tellapart.records.options import (
    OTHER_FORMATS,
    BandOptions,
    CropOptions,
    DataOptions,
    RecipeOverrides,
    TaskOptions,
    declared,
)
from tellapart.version import VERSION
from tellapart.web.limits import DEFAULT_PORT, Limits
from tellapart.wording import flag, series

STANDARD_OUTPUT = "-"
SHEETS = ".csv", ".txt"
DEFAULT = Recipe()
SHELLS = ("bash", "zsh", "fish", "powershell")
SETUP = """\
# Run your shell's lines once, then open a new terminal.
# After an upgrade, write the script again.

# bash
tellapart completion bash > ~/.tellapart.bash
echo '. ~/.tellapart.bash' >> ~/.bashrc

# zsh, with `autoload -Uz compinit; compinit` in ~/.zshrc
tellapart completion zsh > ~/.tellapart.zsh
echo 'eval "$(<~/.tellapart.zsh)"' >> ~/.zshrc

# fish
mkdir -p ~/.config/fish/completions
tellapart completion fish > ~/.config/fish/completions/tellapart.fish

# PowerShell
tellapart completion powershell > ~/.tellapart.ps1
New-Item -Force -ItemType Directory (Split-Path $PROFILE)
Add-Content $PROFILE '. ~/.tellapart.ps1'"""


def parse(words: Sequence[str]) -> tuple[str, dict[str, Any]]:
    """The command's name and its options. Prints help or a usage error itself, and exits."""
    program, commands = parsers()
    name, *rest = words or ["--help"]
    if name not in commands:
        from difflib import get_close_matches

        for near in () if name.startswith("-") else get_close_matches(name.lower(), commands, n=1):
            program.error(f'there is no command "{name}". Did you mean "{near}"?')
        program.parse_args([name])
        program.error("give a command first")
    parser = commands[name]
    # In `train --csv labels.xlsx` the table is the data. Where the data is given too, it was meant for --csv.
    takes_table = any(action.dest == "data" for action in parser._actions)
    if takes_table and not parser.parse_known_intermixed_args(meant := _as_meant(parser, rest, SHEETS))[1]:
        given = parser.parse_intermixed_args(meant)
    else:
        given = parser.parse_intermixed_args(_as_meant(parser, rest, SHEETS + OTHER_FORMATS))
    if given.json and getattr(given, "csv", None) == STANDARD_OUTPUT:
        parser.error("--json and --csv cannot both be printed. Name a file: --csv results.csv")
    return name, vars(given)


def _as_meant(parser: ArgumentParser, words: Sequence[str], sheets: tuple[str, ...]) -> list[str]:
    """Spells out what argparse would misread. The file after --csv ends in one of `sheets`."""
    options = parser._option_string_actions
    meant: list[str] = []
    for word, following in pairwise([*words, ""]):
        last, is_value = "".join(meant[-1:]), not word.startswith("--") and word not in options
        # `--csv photo.jpg` means CSV on standard output, and a photo to label.
        if word == "--csv" and following != STANDARD_OUTPUT and not following.lower().endswith(sheets):
            meant.append(f"--csv={STANDARD_OUTPUT}")
        # Also `--scaling -1..1` and `--rename -ve=negative`, whose values start as an option does.
        elif last in options and options[last].nargs != 0 and is_value:
            meant[-1] += f"={word}"
        # The shell has split `--classes cat, dog`.
        elif last.startswith("--classes=") and last.endswith(",") and is_value:
            meant[-1] += word
        else:
            meant.append(word)
    return meant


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

    learning, scoring = (
        (_task, _backbone, _cluster, _crop, _bands),
        (_test_limit, _seed, _report, _figures, _csv),
    )
    command(
        "train", "Learn from labelled photos; write a model.", _data, _train, *learning, *scoring, _recipe
    )
    command(
        "predict",
        "Label photos, and say how sure each answer is.",
        _photos,
        _predict,
        _device,
        _cluster,
        _csv,
    )
    command("sort", "Copy unsorted photos into a folder for each class.", _sort, _report)
    command("suggest", "List the photos whose labels would teach a model most.", _model, _suggest)
    command(
        "evaluate", "Score a model on labelled photos.", _model, _data, _span, _device, _cluster, *scoring
    )
    compared = _two_models, _data, _cluster, _test_limit, _seed, _report
    command("compare", "Say whether a new model is better than an old one.", *compared)
    command("audit", "Say what is wrong with a set of photos.", _data, *learning, _seed, _report)
    command("explain", "Write each photo with a heat map of the evidence.", _photos, _explain)
    command("compose", "Say what share of a photo is each class.", _photos, _compose)
    command("tiles", "Cut labelled photos into tiles.", _data, _tiles, _crop, _bands)
    command("collect", "Download photos from the web into a class folder.", _collect, _crop)
    command("app", "Do the whole job in a browser.", _app)
    command("serve", "Answer predictions over HTTP.", _model, _serve)
    command("export", "Write a model as plain ONNX, for other runtimes.", _model, _export)
    command("import", "Turn a Keras image classifier into a model.", _import, _seed, _reading)
    command("demo", "Try it without data, on synthetic gravel, sand and silt.", _demo)
    command("info", "Show a model's classes, settings, licence and score.", _model, _info)
    command("recipes", "List the recipes for training from scratch, or print one.", _recipes)
    command("cache", "Show or clear the cache that makes a second run fast.", _cache)
    command("completion", "Print the script that completes commands in a shell.", _completion)
    return program, dict(commands.choices)


# What several commands share


def _model(parser: ArgumentParser) -> None:
    parser.add_argument("model", metavar="MODEL", help="a model file that `train` wrote")


def _two_models(parser: ArgumentParser) -> None:
    parser.add_argument("old", metavar="OLD", help="the model so far")
    parser.add_argument("new", metavar="NEW", help="the model that may replace it")


def _photos(parser: ArgumentParser) -> None:
    _model(parser)
    _paths(parser)


def _paths(parser: ArgumentParser) -> None:
    kinds = "photos, folders of photos, or - to read their paths from standard input"
    parser.add_argument("paths", metavar="PATH", nargs="+", help=kinds)


def _data(parser: ArgumentParser) -> None:
    kinds = "class folders, a zip or tar archive of them or its URL, a label table, an .npz file, or cifar10"
    parser.add_argument("data", metavar="DATA", help=kinds)
    _reading(parser)


def _reading(parser: ArgumentParser) -> None:
    _declared(parser.add_argument_group("reading the data"), DataOptions)


def _crop(parser: ArgumentParser) -> None:
    _declared(parser.add_argument_group("removing a scale bar or banner"), CropOptions)


def _task(parser: ArgumentParser) -> None:
    _declared(parser.add_argument_group("other than one label for each photo"), TaskOptions)


def _bands(parser: ArgumentParser) -> None:
    _declared(parser.add_argument_group("satellite and microscope files"), BandOptions)


def _declared(group: _ArgumentGroup, options: type) -> None:
    """Adds a set from records/options.py. What is no number or switch reaches the verb as text."""
    for name, (kind, option) in declared(options).items():
        add = partial(group.add_argument, dest=name, help=option.help.replace("%", "%%"))
        if kind is bool and option.default:
            add(flag(f"no_{name}"), action="store_false")
        elif kind is bool:
            add(flag(name), action="store_true")
        else:
            parse = {int | None: int, float | None: float}.get(kind, str)
            action = _Rename if name == "rename" else "store"
            add(flag(name), metavar=option.metavar, type=parse, action=action, default=option.default)


class _Rename(Action):
    def __call__(self, parser: ArgumentParser, options: Namespace, pair: Any, _: str | None = None) -> None:
        old, _equals, new = (part.strip() for part in pair.rpartition("="))
        if not old or not new:
            parser.error(f'--rename takes OLD=NEW, such as --rename Sandy=Sand, not "{pair}"')
        options.rename = renames = options.rename or {}
        if renames.setdefault(old, new) != new:
            parser.error(f'--rename gives "{old}" two names, "{renames[old]}" and "{new}". Keep one')


class _Once(Action):
    def __call__(
        self, parser: ArgumentParser, options: Namespace, value: Any, name: str | None = None
    ) -> None:
        if getattr(options, self.dest) not in (None, value):
            parser.error(f"{name} takes one class. Keep one")
        setattr(options, self.dest, value)


def _backbone(parser: ArgumentParser) -> None:
    names = "dinov2-small (the default) to -giant, siglip-base, mobilenetv4-small, a timm name, or a folder"
    parser.add_argument("--backbone", metavar="NAME", help=names)
    parser.add_argument(
        "--device", metavar="NAME", help="cpu, cuda, cuda:N or mps (default: a GPU, if there is one)"
    )


def _device(parser: ArgumentParser) -> None:
    parser.add_argument("--device", metavar="NAME", help="cpu (the default), cuda, cuda:N or mps")


def _cluster(parser: ArgumentParser) -> None:
    purpose = "look at the photos on a Dask cluster: tcp://HOST:PORT, tls://HOST:PORT or a scheduler file"
    parser.add_argument("--cluster", metavar="ADDRESS", help=purpose)


def _seed(parser: ArgumentParser) -> None:
    purpose = _with_default("decides folds and subsets")
    parser.add_argument("--seed", metavar="N", type=int, default=DEFAULT.seed, help=purpose)


def _test_limit(parser: ArgumentParser) -> None:
    parser.add_argument("--test-limit", metavar="N", type=int, help="score on at most N test photos")


def _report(parser: ArgumentParser) -> None:
    parser.add_argument("--report", metavar="FILE", default=True, help="where to write the HTML report")
    parser.add_argument("--no-report", dest="report", action="store_false", help="write no HTML report")


def _figures(parser: ArgumentParser) -> None:
    parser.add_argument("--figures", metavar="FOLDER", help="save the report's charts as SVG, with CSV data")


def _csv(parser: ArgumentParser) -> None:
    purpose = "list every photo as CSV, in FILE.csv or else on standard output"
    parser.add_argument("--csv", metavar="FILE.csv", nargs="?", help=purpose)


def _with_default(purpose: str) -> str:
    return f"{purpose} (default: %(default)s)"


def _output(parser: ArgumentParser) -> None:
    where = "the model file, or a folder for it (default: NAME.onnx, here)"
    parser.add_argument("-o", "--output", metavar="MODEL", help=where)


def _sure(parser: _ActionsContainer) -> None:
    promise = _with_default("how often `sure` must be right")
    parser.add_argument("--sure", metavar="SHARE", type=float, default=DEFAULT.sure, help=promise)


# Each command's own


def _train(parser: ArgumentParser) -> None:
    _output(parser)
    _sure(parser)
    add = parser.add_argument
    size = f"stretch photos to N x N pixels (default: {DEFAULT.size}, or the recipe's)"
    add("--size", metavar="N", type=int, help=size)
    add(
        "--fast",
        action="store_true",
        help="speed first: the smallest network that validation is content with",
    )
    add("--time", metavar="TIME", help="spend up to this long on a better model, such as 90s, 5m or 1h")
    catch = "name this class whenever needed to find this share of it, such as crack=0.98"
    add("--catch", metavar="CLASS=SHARE", help=catch, action=_Once)
    add("--compose", action="store_true", help="also learn to measure mixtures, for `compose`")
    add("--limit", metavar="N", type=int, help="learn from at most N training photos")


def _recipe(parser: ArgumentParser) -> None:
    purpose = "These need PyTorch. The options after --recipe override what it says."
    group = parser.add_argument_group("training a network from scratch", purpose)
    group.add_argument(
        "--recipe", metavar="NAME", help="a name that `tellapart recipes` lists, or a TOML file"
    )
    _declared(group, RecipeOverrides)


def _predict(parser: ArgumentParser) -> None:
    parser.add_argument("--top", metavar="N", type=int, help="list the N likeliest classes")
    parser.add_argument("--chatty", action="store_true", help="answer in friendly sentences")
    specimens = 'answer once for each specimen, by a file-name pattern such as "{group}_*" or by a table'
    parser.add_argument("--group", metavar="PATTERN|TABLE", help=specimens)
    enough = "with --group, one photo of this class is enough"
    parser.add_argument("--any", metavar="CLASS", help=enough, action=_Once)
    parser.add_argument("--report", metavar="FILE", help="also write a page of thumbnails, class by class")


def _sort(parser: ArgumentParser) -> None:
    _paths(parser)
    add = parser.add_argument
    add("--to", metavar="FOLDER", required=True, help="where the class folders go")
    add("--link", action="store_true", help="make links instead of copies, to save space")
    add("--backbone", metavar="NAME", help="what finds look-alikes (default: dinov2-small with siglip-base)")
    add = parser.add_argument_group("how to sort (give one)").add_argument
    add("--model", metavar="MODEL", help="by a model that `train` wrote")
    add("--classes", metavar="A,B,C", help='by English names, or descriptions: "rust=a spotted leaf,healthy"')
    add("--into", metavar="N", type=int, help="into N heaps of look-alikes, for you to name")


def _suggest(parser: ArgumentParser) -> None:
    kinds = "a folder of loose photos, or class folders with _unlabelled, _unsure or _unfamiliar beside them"
    parser.add_argument("folder", metavar="FOLDER", help=kinds)
    parser.add_argument("--top", metavar="N", type=int, default=20, help=_with_default("list N photos"))


def _explain(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--to", metavar="FOLDER", help="where the pictures go (default: MODEL-explained, here)"
    )


def _span(parser: ArgumentParser) -> None:
    span = "how many training photos wide each photo is (default: 1, or as masks or tiles have taught)"
    parser.add_argument("--span", metavar="N", type=float, help=span)


def _compose(parser: ArgumentParser) -> None:
    _span(parser)
    add = parser.add_argument
    add("--to", metavar="FOLDER", help="where the overlays go (default: MODEL-composed, here)")
    specimens = 'give the mean shares of each specimen, by a pattern like "{group}_*" or a table'
    add("--group", metavar="PATTERN|TABLE", help=specimens)
    add("--no-picture", dest="picture", action="store_false", help="write no overlays")
    add("--save-masks", metavar="FOLDER", help="also save each map as a mask, with a legend")
    _csv(parser)
    add = parser.add_argument_group("a plain vote instead of the map, for any model").add_argument
    add("--grid", metavar="N", type=int, help="label N x N cells")
    add("--tile", metavar="N", type=int, help="label tiles of N x N pixels")


def _tiles(parser: ArgumentParser) -> None:
    parser.add_argument("--size", metavar="N", type=int, required=True, help="a tile's side, in pixels")
    parser.add_argument("--to", metavar="FOLDER", required=True, help="a new folder for the tiles")


def _collect(parser: ArgumentParser) -> None:
    add = parser.add_argument
    kinds = 'the URL of a gallery or an archive, a list or table of URLs, or commons:"Category:..."'
    add("source", metavar="SOURCE", help=kinds)
    add("--to", metavar="FOLDER", required=True, help="the class folder, or the folder for several classes")
    add("--limit", metavar="N", type=int, help="stop when the folder has N photos from this source")
    smallest = _with_default("skip photos whose shorter side is under N pixels")
    add("--min-size", metavar="N", type=int, default=DEFAULT_MIN_SIZE, help=smallest)
    root = "the data set in which no photo may be twice (default: found above --to)"
    add("--root", metavar="FOLDER", help=root)
    add("--dry-run", action="store_true", help="list what would be downloaded, and save nothing")

    selectors = 'CSS is a selector for parts of a page, such as "div.photo img". Try it with --dry-run.'
    add = parser.add_argument_group("a gallery", selectors).add_argument
    add("--pages", metavar="3-40", help="the numbers to put for {page} in the URL (default: 1 to the end)")
    add("--next", metavar="CSS", help="the link to the next page")
    add("--select", metavar="CSS", help="the images, or what holds them (default: all but logos and icons)")
    add("--follow", metavar="CSS", help="the links to each photo's own page, or the full-size image there")

    add = parser.add_argument_group("a table, Commons or an archive").add_argument
    add("--image-column", metavar="NAME", help="the table's column of URLs")
    add("--label-column", metavar="NAME", help="the table's column of classes, or none")
    licences = "keep only these: cc0,cc-by,cc-by-sa,pd"
    add("--licence", "--license", metavar="NAMES", action="append", help=licences)
    add("--depth", metavar="N", type=int, help="also take N levels of Commons subcategories")
    add("--width", metavar="N", type=int, help="the width to ask Commons for (default: 1280)")
    add("--commons-api", metavar="URL", help="the api.php of another MediaWiki to use as Commons")
    add("--checksum", metavar="SHA256", help="what the archive must hash to")
    add("--encoding", metavar="NAME", help="of an archive's names or a table, such as cp932")

    add = parser.add_argument_group("manners").add_argument
    add("--contact", metavar="EMAIL", help="how a site can reach you; Commons requires it")
    rate = _with_default("requests a second to each host; 0 lifts the limit")
    add("--rate", metavar="N", type=float, default=DEFAULT_RATE, help=rate)
    add("--connections", metavar="N", type=int, help="at once to each host (default: 4, or 16 with --rate 0)")
    add("--batch", metavar="N", type=int, help="download N photos, then pause; without --pause, stop")
    add("--pause", metavar="TIME", help="the wait between batches, such as 90s, 10m or 1h")


def _app(parser: ArgumentParser) -> None:
    parser.add_argument(
        "folder", metavar="FOLDER", nargs="?", help="the project's folder (default: choose one in the app)"
    )
    parser.add_argument("--port", type=int, default=0, metavar="N", help="the port (default: a free one)")
    parser.add_argument("--no-browser", dest="browser", action="store_false", help="only print the address")
    parser.add_argument(
        "--until-closed", action="store_true", help="quit when no page has been open for ten minutes"
    )
    parser.add_argument("--shortcut", action="store_true", help="put a launcher on the desktop, and stop")


def _serve(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--host",
        default="127.0.0.1",
        metavar="ADDRESS",
        help="where to listen; beyond this machine, set a token in TELLAPART_TOKEN (default %(default)s)",
    )
    limits = Limits()
    for option, kind, default, meaning in (
        ("--port", int, DEFAULT_PORT, "0 picks a free one"),
        ("--max-megabytes", float, limits.max_megabytes, "the largest request"),
        ("--max-megapixels", float, limits.max_megapixels, "the largest photo"),
        ("--queue", int, limits.queue, "requests that may wait; more get status 503"),
    ):
        parser.add_argument(
            option, type=kind, default=default, metavar="N", help=f"{meaning} (default {default})"
        )


def _export(parser: ArgumentParser) -> None:
    where = "the float file, or a folder for it (default: MODEL-float.onnx, here)"
    parser.add_argument("-o", "--output", metavar="FILE", help=where)
    parser.add_argument("--data", metavar="DATA", help="score the float file on these labelled photos")
    _reading(parser)
    _cluster(parser)
    _test_limit(parser)
    _seed(parser)


def _import(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("model", metavar="FILE", help="a .keras or .h5 file that Keras saved")
    names = "the classes in the order of Keras's outputs, such as cat,dog, or a text file that lists them"
    add("--classes", metavar="A,B,C", required=True, help=names)
    _output(parser)

    add = parser.add_argument_group("how photos were prepared in training").add_argument
    scalings = "0-255, 0-1, -1..1, torch or caffe"
    add("--scaling", metavar="NAME", help=f"{scalings} (default: what the file or --data shows)")
    add("--channels", metavar="ORDER", help="rgb, or bgr as OpenCV reads (default: rgb, but bgr for caffe)")
    add("--resize", metavar="NAME", help="bilinear, nearest or bicubic (default: bilinear)")
    middle = "use the photo's middle instead of stretching it (default: only for Teachable Machine)"
    add("--centre-crop", "--center-crop", action=BooleanOptionalAction, help=middle)
    add("--size", metavar="N", help="for a model that takes any size: a side, or WIDTHxHEIGHT")

    group = parser.add_argument_group("calibrating, so that answers can be sure or unfamiliar")
    group.add_argument("--data", metavar="DATA", help="labelled photos that the model did not learn from")
    _sure(group)


def _demo(parser: ArgumentParser) -> None:
    purpose = _with_default("where the pictures and the model go")
    parser.add_argument("--to", metavar="FOLDER", default="tellapart-demo", help=purpose)


def _info(parser: ArgumentParser) -> None:
    parser.add_argument("--history", action="store_true", help="print each epoch's loss and accuracy as JSON")


def _recipes(parser: ArgumentParser) -> None:
    purpose = "print this recipe as a TOML file, to edit and give to `train --recipe`"
    parser.add_argument("name", metavar="NAME", nargs="?", help=purpose)


def _cache(parser: ArgumentParser) -> None:
    parser.add_argument("--clear", action="store_true", help="empty the cache first")


def _completion(parser: ArgumentParser) -> None:
    parser.add_argument("shell", metavar="SHELL", choices=SHELLS, help=series(SHELLS, "or"))
    parser.formatter_class, parser.epilog = RawDescriptionHelpFormatter, SETUP
