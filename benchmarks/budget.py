"""What `--time` buys, beside a default `train`. Every run is a whole process with an empty cache."""

import json
import sys
import tempfile
from pathlib import Path
from statistics import mean

from harness import parser, print_header, print_row, run, unpacked_sets


def train(data: Path, *options: str) -> tuple[dict, float, float]:
    with tempfile.TemporaryDirectory() as empty:
        command = sys.executable, "-m", "tellapart", "train", data, "-o", empty, "--json", *options
        finished = run(*command, TELLAPART_CACHE=empty)
    return json.loads(finished.output), finished.seconds, finished.peak_megabytes


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--time", default="5m")
    arguments.add_argument("--folder", action="store_true", help="DATA is one large set; run no default")
    options = arguments.parse_args()
    print_header("Set", "Default", f"`--time {options.time}`", "Learned from", "Peak memory", "Steps")
    if options.folder:
        measure(options.data, options.time, "")
        return
    defaults, budgeted = [], []
    with unpacked_sets(options.data, options.sets) as folders:
        for folder in folders:
            default, seconds, _ = train(folder)
            defaults.append(100 * default["score"]["accuracy"])
            budgeted.append(measure(folder, options.time, f"{defaults[-1]:.1f}, {seconds:.0f} s"))
    print_row("mean", f"{mean(defaults):.1f}", f"{mean(budgeted):.1f}", "", "", "")


def described(step: dict) -> str:
    tried = f"**{step['tried']}**" if step["kept"] else step["tried"]
    return f"{tried} ({step['accuracy']:.1%}, {step['seconds']:.0f} s)"


def measure(folder: Path, time: str, default: str) -> float:
    result, seconds, megabytes = train(folder, "--time", time)
    accuracy, card = 100 * result["score"]["accuracy"], result["card"]
    steps = map(described, card["steps"])
    outcome = f"{accuracy:.1f} on {result['score']['n']:,}, {seconds:.0f} s"
    print_row(
        folder.name, default, outcome, f"{sum(card['photos']):,}", f"{megabytes:.0f} MB", "; ".join(steps)
    )
    return accuracy


if __name__ == "__main__":
    main()
