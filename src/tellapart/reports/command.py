"""The command line that repeats a call of one of the verbs."""

import inspect
import os
import shlex
import subprocess
from collections.abc import Callable, Mapping
from typing import Any

from tellapart.transfer.credentials import without_secrets


def command_line(verb: Callable[..., object], given: Mapping[str, Any]) -> str:
    """The verb's parameters and the command's options have the same names. Defaults are left out."""
    words = ["tellapart", verb.__name__]
    for name, parameter in inspect.signature(verb).parameters.items():
        value, option = given[name], name.replace("_", "-")
        if parameter.default is parameter.empty:
            words.append(without_secrets(os.fspath(value)))
        elif value == parameter.default or callable(value):
            continue
        elif value is False or (value is None and parameter.default is True):
            words.append(f"--no-{option}")
        elif name == "time" and not isinstance(value, str):
            words += ["--time", f"{value:g}s"]
        elif value is True:
            words.append(f"--{option}")
        elif isinstance(value, Mapping):
            words += [word for old, new in value.items() for word in (f"--{option}", f"{old}={new}")]
        else:
            words += [f"--{option}", str(value)]
    return subprocess.list2cmdline(words) if os.name == "nt" else shlex.join(words)
