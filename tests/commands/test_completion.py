"""Presses Tab in the real shells that are installed, set up as `tellapart completion --help` says."""

import json
import os
import select
import shutil
import subprocess
import time

import pytest

FILES = [
    "soil model.onnx",
    "soil notes.txt",
    "new photos/IMG 1.JPG",
    "new photos/IMG 1.xmp",
    "new results.csv",
    "labels.csv",
    "soil.keras",
    "mine.toml",
    "mine.txt",
    "weights/config.json",
]
# What is typed after `tellapart`, and the last word that the program must then be given.
TYPED = {
    "eva\t": "evaluate",
    "train --test-l\t": "--test-limit",
    "train --recipe vg\t": "vgg3",
    "train --recipe mi\t": "mine.toml",
    "train --backbone dinov2-giant-\t": "dinov2-giant-reg4",
    "train --backbone wei\t": "weights",
    "audit --device cu\t": "cuda",
    "train --optimizer mu\t": "muon",
    "train cifar100\t --keep la\t": "last",
    "train --seed 1 lab\t": "labels.csv",
    "train labels.csv --csv out.csv --js\t": "--json",
    "import so\t": "soil.keras",
    "import --resize ne\t": "nearest",
    "recipes spe\t": "speedrun",
    "completion po\t": "powershell",
    "predict so\t": "soil model.onnx",
    "predict so\t ne\tI\t": "new photos/IMG 1.JPG",
    "predict so\t a.jpg b.jpg --csv ne\tI\t": "new photos/IMG 1.JPG",
    "predict so\t a.jpg b.jpg --cha\t": "--chatty",
    "compare old.onnx so\t": "soil model.onnx",
    "explain --to ne\t": "new photos",
}


@pytest.fixture
def home(here):
    for file in FILES:
        (here / file).parent.mkdir(exist_ok=True)
        (here / file).touch()
    return here


def set_up(run, shell, home):
    """A stand-in `tellapart` prints the script, and otherwise notes its last argument."""
    program = home / ".bin/tellapart"
    program.parent.mkdir()
    (home / ".script").write_text(run("completion", shell).stdout)
    program.write_text(
        f'#!/bin/sh\n[ "$*" = "completion {shell}" ] && exec cat ~/.script\n'
        'for last; do :; done; echo "${last%/}" >> ~/.given\n'
    )
    program.chmod(0o755)
    (home / ".given").touch()
    (home / ".zshrc").write_text("autoload -Uz compinit; compinit -u\n")
    advice = run("completion", "--help").stdout
    [steps] = [part for part in advice.split("\n\n") if part.lower().startswith(f"# {shell}")]
    return steps, {"HOME": str(home), "PATH": f"{program.parent}:{os.environ['PATH']}", "TERM": "dumb"}


@pytest.mark.parametrize("shell", ["bash", "zsh", "fish"])
@pytest.mark.slow
def test_the_tab_key_completes(run, shell, home):
    pty = pytest.importorskip("pty")
    if not shutil.which(shell):
        pytest.skip(f"{shell} is not installed")
    steps, environment = set_up(run, shell, home)
    subprocess.run([shell, "-c", steps], env=environment, check=True)
    keyboard, terminal = pty.openpty()
    given, screen, deadline = [], b"", time.monotonic() + 60
    with subprocess.Popen(
        [shell, "-i"], env=environment, preexec_fn=lambda: os.login_tty(terminal)
    ) as running:
        try:
            for count, keys in enumerate(TYPED, start=1):
                os.write(keyboard, f"tellapart {keys}\n".encode())
                while len(given := (home / ".given").read_text().splitlines()) < count:
                    assert time.monotonic() < deadline, screen[-2000:]
                    screen += os.read(keyboard, 65536) if select.select([keyboard], [], [], 0.02)[0] else b""
        finally:
            running.kill()
            os.close(keyboard)
            os.close(terminal)
    assert dict(zip(TYPED, given, strict=True)) == TYPED


@pytest.mark.slow
def test_powershell_completes_and_quotes(run, home):
    if not shutil.which("pwsh"):
        pytest.skip("PowerShell is not installed")
    steps, environment = set_up(run, "powershell", home)
    environment |= {name: value for name, value in os.environ.items() if name.startswith("DOTNET_")}
    environment["POWERSHELL_TELEMETRY_OPTOUT"] = "1"
    offers = {
        "eva": "evaluate",
        "train --recipe vg": "vgg3",
        "train --recipe mi": "mine.toml",
        "predict so": "'soil model.onnx'",
        "predict m.onnx a.jpg ne": "'new photos/'",
        "predict m.onnx 'new photos/'": "'new photos/IMG 1.JPG'",
    }
    asking = "".join(
        f'\n(TabExpansion2 "tellapart {typed}" {10 + len(typed)}).CompletionMatches.CompletionText -join "|"'
        for typed in offers
    )
    words = ["pwsh", "-NoProfile", "-Command", f"{steps}\n. $PROFILE{asking}"]
    answers = subprocess.check_output(words, env=environment, text=True).strip().splitlines()
    assert dict(zip(offers, answers[-len(offers) :], strict=True)) == offers


@pytest.mark.parametrize("shell", ["bash", "zsh", "fish", "powershell"])
def test_the_script_is_printed_unchanged(run, shell):
    given = json.loads(run("completion", shell, "--json").stdout)
    assert given["shell"] == shell
    assert run("completion", shell).stdout.splitlines() == given["script"].splitlines()


def test_an_unknown_shell_is_told_the_known_ones(run):
    assert "fish" in run("completion", "tcsh", status=2).stderr
