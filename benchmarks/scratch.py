"""Training from scratch: on full CIFAR-10 beside Keras, and every recipe on data that fits it.

Each run is a whole process. Its training time takes in the validation after every epoch, and leaves out
starting, reading, auditing, scoring and saving.
"""

import argparse
import json
import sys
import tempfile
import time
from pathlib import Path

from harness import print_header, print_row, run, unpacked_sets

ON_CIFAR = {
    "vgg3": {"recipe": "vgg3"},
    "speedrun": {"recipe": "speedrun"},
    "short": {"recipe": "speedrun", "width": 24, "epochs": 3, "limit": 20_000},
    "cnn-32": {"recipe": "cnn-32", "limit": 20_000, "test_limit": 4000},
}
ON_SMALL_SETS = {
    "cnn-224": ("pets", "cnn-224"),
    "binary-150": ("pets", "binary-150"),
    "grain-256": ("soil", "grain-256"),
    "small-vgg3": ("cifar", "vgg3"),
    "small-speedrun": ("cifar", "speedrun"),
}
PARTS = ["keras", *ON_CIFAR, *ON_SMALL_SETS]


def train_here(data: str, options: str) -> None:
    """What a child process does."""
    import tellapart

    first_seen = {}

    def on_progress(event: object) -> None:
        if isinstance(event, tellapart.Progress):
            first_seen.setdefault(event.step, time.perf_counter())
        elif event.text.startswith("Epoch"):
            first_seen["last epoch"] = time.perf_counter()

    with tempfile.TemporaryDirectory() as empty:
        result = tellapart.train(data, empty, **json.loads(options), device="cpu", on_progress=on_progress)
    seconds, epochs = first_seen["last epoch"] - first_seen["Training"], len(result.card.history)
    print(json.dumps({"accuracy": result.score.accuracy, "training_seconds": seconds, "epochs": epochs}))


def measure(name: str, data: Path, *command: str | Path) -> None:
    with tempfile.TemporaryDirectory() as empty:
        finished = run(*command, TELLAPART_CACHE=empty)
    result = json.loads(finished.output.splitlines()[-1])
    seconds = (f"{each:.0f} s" for each in (result["training_seconds"], finished.seconds))
    accuracy, memory = f"{100 * result['accuracy']:.1f}", f"{finished.peak_megabytes:,.0f} MB"
    print_row(name, data.name, result["epochs"], accuracy, *seconds, memory)


def measure_ours(data: Path, options: dict[str, object]) -> None:
    name = " ".join(f"--{key.replace('_', '-')} {value}" for key, value in options.items())
    measure(f"`{name}`", data, sys.executable, __file__, "--child", data, json.dumps(options))


def main() -> None:
    arguments = argparse.ArgumentParser(description=__doc__)
    arguments.add_argument("parts", nargs="*", metavar="PART", help=f"only these of: {', '.join(PARTS)}")
    arguments.add_argument("--cifar", type=Path, help="full CIFAR-10, as train/CLASS/ and test/CLASS/")
    arguments.add_argument("--sets", type=Path, help="a folder with pets.zip, soil.zip and cifar.zip")
    arguments.add_argument("--keras-python", help="a Python that has tensorflow-cpu and pillow")
    arguments.add_argument("--keras-epochs", default="15")
    options = arguments.parse_intermixed_args()
    possible = [
        *(["keras"] if options.cifar and options.keras_python else []),
        *(ON_CIFAR if options.cifar else []),
        *(ON_SMALL_SETS if options.sets else []),
    ]
    if not possible or set(options.parts) - set(possible):
        arguments.error(f"with these options, the parts that can run are: {', '.join(possible) or 'none'}")

    print_header("Run", "Data", "Epochs", "Test accuracy", "Training", "Whole process", "Peak memory")
    for part in options.parts or possible:
        if part == "keras":
            peer = Path(__file__).with_name("peers") / "keras_vgg3.py"
            measure(
                "Keras, vgg3", options.cifar, options.keras_python, peer, options.cifar, options.keras_epochs
            )
        elif part in ON_CIFAR:
            measure_ours(options.cifar, ON_CIFAR[part])
        else:
            name, recipe = ON_SMALL_SETS[part]
            with unpacked_sets(options.sets, [name]) as [folder]:
                measure_ours(folder, {"recipe": recipe})


if __name__ == "__main__":
    train_here(*sys.argv[2:]) if sys.argv[1:2] == ["--child"] else main()
