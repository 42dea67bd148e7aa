"""What the Tab key offers for each argument, and the shell scripts that shtab makes of that."""

import re
import zlib
from argparse import Action
from collections.abc import Iterable, Sequence
from typing import Any, get_args, get_type_hints

import shtab

from tellapart.cli.grammar import parsers
from tellapart.data.layouts.published import PUBLISHED as DATA_SETS
from tellapart.data.photos.formats import PHOTO_SUFFIXES
from tellapart.encoders.encoder import published_names
from tellapart.records.card import Resize, Scaling
from tellapart.records.network import Network
from tellapart.training.torch.recipes import PACKAGED as RECIPES

Hint = dict[str, Any]
"""shtab's form: what to call in each shell, and under "preamble" the functions that those calls need."""

WORDS: dict[str, Iterable[str]] = {
    "backbone": published_names(),
    "data": DATA_SETS,
    "device": ("cpu", "cuda", "mps"),
    "recipe": RECIPES,
    "scaling": get_args(Scaling),
    "channels": ("rgb", "bgr"),
    "resize": get_args(Resize),
    **{key: get_args(get_type_hints(Network)[key]) for key in ("optimizer", "keep")},
}
# shtab's zsh script completes only the first of a list of photos, so more places are declared.
PHOTOS_IN_ZSH = 30
# Where nothing else fits, as after a URL, which bash splits at its colon, any file is offered.
LAST_LINES = {"bash": "\ncompopt -o default tellapart 2>/dev/null || :"}
FUNCTIONS = {
    "bash": """{name}() {{ compgen -W "{words}" -- "$1"; {bash} "$1"; }}""",
    "zsh": """{name}() {{ compadd -- {words}; {zsh}; }}""",
    # fish 3's helper for paths takes a folder's name literally if it has a space or starts with ~.
    "fish": r"""function {name}
  string split -n ' ' -- '{words}'
  complete -C "'' "(commandline -ct) | string replace -r '\t.*' '' | string match -er -- '{pattern}'
end""",
    # A name with a space or another special sign needs quotes, also when going on from it.
    "powershell": r"""function {name} {{
  param([string]$Word)
  & {powershell} $Word.Trim("'", '"') |
    ForEach-Object {{ if ($_ -match '[^\w./\\:~-]') {{ "'" + $_.Replace("'", "''") + "'" }} else {{ $_ }} }}
}}""",
}


def completion_script(shell: str) -> str:
    program, commands = parsers()
    for command, parser in commands.items():
        if shell == "zsh" and any(action.nargs == "+" for action in parser._actions):
            for _ in range(PHOTOS_IN_ZSH):
                parser.add_argument("photo", metavar="PATH")
        for action in parser._actions:
            _give_hint(command, action)
    return shtab.complete(program, shell) + LAST_LINES.get(shell, "")


def _give_hint(command: str, action: Action) -> None:
    if action.option_strings and action.nargs == "?":
        action.nargs = 0  # What follows `--csv` is a photo, an option, or a file that does not exist yet.
    if action.nargs == 0 or action.choices:
        return
    words = list(WORDS.get("recipe" if command == "recipes" else action.dest, ()))
    action.choices = words or None
    if (suffixes := _suffixes(action)) is not None:
        vars(action)["complete"] = _hint(suffixes, words)


def _suffixes(action: Action) -> Sequence[str] | None:
    """How the names of the files to offer end. Folders are always offered, to go into."""
    match action.metavar, action.dest:
        case ("FOLDER", _) | (_, "backbone"):
            return []
        case "MODEL" | "OLD" | "NEW", _:
            return [".onnx"]
        case "FILE", "model":
            return [".keras", ".h5", ".hdf5"]
        case "PATH", _:
            return sorted(PHOTO_SUFFIXES)
        case _, "recipe":
            return [".toml"]
        case ("DATA" | "FILE" | "SOURCE", _) | (_, "classes"):
            return [""]
    return None


def _hint(suffixes: Sequence[str], words: Sequence[str]) -> Hint:
    """Files and words together, of which shtab alone offers one or the other."""
    cased = [*suffixes, *(suffix.upper() for suffix in suffixes)]  # Cameras write capitals.
    files: Hint = (
        shtab.FILE if "" in cased else shtab.glob(*(f"*{end}" for end in cased)) if cased else shtab.DIRECTORY
    )
    # shtab has bash treat the offers as file names if the function's name holds "_file".
    name = f"_tellapart_files_{zlib.crc32(repr((cased, words)).encode()):08x}"
    pattern = f"(?:{'|'.join(['/', *map(re.escape, cased)])})$"
    own = {
        shell: function.format(name=name, words=" ".join(words), pattern=pattern, **files)
        for shell, function in FUNCTIONS.items()
    }
    needed = files.get("preamble", {}) | {"fish": ""}
    preamble = {shell: f"{needed.get(shell, '')}\n{own[shell]}" for shell in own}
    return {"bash": name, "zsh": f"{{{name}}}", "fish": f"({name})", "powershell": name, "preamble": preamble}
