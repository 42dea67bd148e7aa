"""Seconds for the small jobs: the report, a retrain, and one prediction beside `import torch`."""

import shutil
import sys
from statistics import median

from harness import parser, print_header, print_row, run, unpacked_sets

REPEATS, ADDED_PHOTOS = 9, 10
TELLAPART = (sys.executable, "-m", "tellapart")
TIMED_REPORT = """
import sys, time, tellapart
started = {}
tellapart.train(*sys.argv[1:], on_progress=lambda event: started.setdefault(event, time.perf_counter()))
print(time.perf_counter() - started[tellapart.Progress("Writing the report")])
"""


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument(
        "--peer-python", action="append", default=[], help="a Python with torch; repeatable"
    )
    options = arguments.parse_args()
    with unpacked_sets(options.data, options.sets) as folders:
        print_header("Set", "First `train`", "Of which the report", f"After adding {ADDED_PHOTOS} photos")
        for folder in folders:
            model, cache = folder.with_suffix(".onnx"), str(folder.with_name("cache"))
            photos = sorted(folder.glob("train/*/*"))
            added = {
                photo: folder.with_name(f"{n}.new") for n, photo in enumerate(photos[::7][:ADDED_PHOTOS])
            }
            for photo, aside in added.items():
                shutil.move(photo, aside)
            first = run(sys.executable, "-c", TIMED_REPORT, folder, model, TELLAPART_CACHE=cache)
            for photo, aside in added.items():
                shutil.move(aside, photo)
            retrain = run(*TELLAPART, "train", folder, "-o", model, TELLAPART_CACHE=cache)
            report = f"{float(first.output):.2f} s, {float(first.output) / first.seconds:.0%}"
            print_row(folder.name, f"{first.seconds:.1f} s", report, f"{retrain.seconds:.1f} s")

        jobs = {"`predict` on one photo": (*TELLAPART, "predict", model, photos[0])}
        for python in options.peer_python:
            version = run(python, "-c", "import torch; print(torch.__version__)").output.strip()
            jobs[f"`import torch` ({version})"] = (python, "-c", "import torch")
        print_header("Job", "Seconds")
        rounds = [[run(*command).seconds for command in jobs.values()] for _ in range(REPEATS)]
        for name, seconds in zip(jobs, zip(*rounds, strict=True), strict=True):
            print_row(f"{name}, median of {REPEATS}", f"{median(seconds):.2f}")


if __name__ == "__main__":
    main()
