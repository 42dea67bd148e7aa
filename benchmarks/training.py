"""Accuracy, time and memory of a default `train`, beside the peers. Every run is a whole process."""

import json
import shutil
import sys
import tempfile
from pathlib import Path
from statistics import mean

from harness import Run, parser, print_header, print_row, run, unpacked_sets

PEERS = {"timm probe": "timm_probe.py", "fastai": "fastai_resnet.py"}
OURS = ("tellapart", "tellapart, no test folder")


def train(data: Path) -> Run:
    with tempfile.TemporaryDirectory() as empty:
        return run(
            sys.executable, "-m", "tellapart", "train", data, "-o", empty, "--json", TELLAPART_CACHE=empty
        )


def pooled(folder: Path) -> Path:
    """All the same photos, without splits."""
    pool = folder.with_name(f"{folder.name}-pooled")
    for photo in folder.glob("*/*/*"):
        (pool / photo.parent.name).mkdir(parents=True, exist_ok=True)
        shutil.copy(photo, pool / photo.parent.name / f"{photo.stem}{photo.parts[-3]}{photo.suffix}")
    return pool


def accuracy(finished: Run) -> float:
    return 100 * json.loads(finished.output.splitlines()[-1])["score"]["accuracy"]


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--peer-python", help="a Python that has the packages in peers/requirements.txt")
    options = arguments.parse_args()
    peers = PEERS if options.peer_python else {}
    runs = {name: [] for name in (*OURS, *peers)}

    print_header("Set", *runs, "tellapart's peak memory")
    with unpacked_sets(options.data, options.sets) as folders:
        for folder in folders:
            for name, data in zip(OURS, (folder, pooled(folder)), strict=True):
                runs[name].append(train(data))
            for name, script in peers.items():
                runs[name].append(
                    run(options.peer_python, Path(__file__).with_name("peers") / script, folder)
                )
            cells = (f"{accuracy(each[-1]):.1f}, {each[-1].seconds:.1f} s" for each in runs.values())
            print_row(folder.name, *cells, f"{max(runs[name][-1].peak_megabytes for name in OURS):.0f} MB")
    totals = (
        f"{mean(map(accuracy, each)):.1f}, {sum(r.seconds for r in each):.0f} s" for each in runs.values()
    )
    print_row("mean, total", *totals, "")

    print_header("Times as fast", *(f"as {name}: total (lowest set)" for name in peers))
    for ours in OURS:
        print_row(ours, *(speed_up(runs[ours], runs[name]) for name in peers))


def speed_up(ours: list[Run], theirs: list[Run]) -> str:
    total = sum(each.seconds for each in theirs) / sum(each.seconds for each in ours)
    lowest = min(their.seconds / our.seconds for our, their in zip(ours, theirs, strict=True))
    return f"{total:.1f} ({lowest:.1f})"


if __name__ == "__main__":
    main()
