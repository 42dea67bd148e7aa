"""Whole-process seconds for the small jobs: one prediction beside `import torch`, and a retrain."""

import shutil
import sys
from statistics import median

from harness import parser, print_header, print_row, run, unpacked_sets

REPEATS, ADDED_PHOTOS = 9, 10
TELLAPART = (sys.executable, "-m", "tellapart")


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument(
        "--peer-python", action="append", default=[], help="a Python with torch; repeatable"
    )
    options = arguments.parse_args()
    with unpacked_sets(options.data, options.sets) as folders:
        print_header("Job", "Seconds")
        for folder in folders:
            model, cache = folder.with_suffix(".onnx"), str(folder.with_name("cache"))
            photos = sorted(folder.glob("train/*/*"))
            added = {
                photo: folder.with_name(f"{n}.new") for n, photo in enumerate(photos[::7][:ADDED_PHOTOS])
            }
            for photo, aside in added.items():
                shutil.move(photo, aside)
            run(*TELLAPART, "train", folder, "-o", model, TELLAPART_CACHE=cache)
            for photo, aside in added.items():
                shutil.move(aside, photo)
            retrain = run(*TELLAPART, "train", folder, "-o", model, TELLAPART_CACHE=cache)
            print_row(f"`train` on {folder.name} after adding {len(added)} photos", f"{retrain.seconds:.1f}")

        jobs = {"`predict` on one photo": (*TELLAPART, "predict", model, photos[0])}
        for python in options.peer_python:
            version = run(python, "-c", "import torch; print(torch.__version__)").output.strip()
            jobs[f"`import torch` ({version})"] = (python, "-c", "import torch")
        rounds = [[run(*command).seconds for command in jobs.values()] for _ in range(REPEATS)]
        for name, seconds in zip(jobs, zip(*rounds, strict=True), strict=True):
            print_row(f"{name}, median of {REPEATS}", f"{median(seconds):.2f}")


if __name__ == "__main__":
    main()
