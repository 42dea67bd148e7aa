"""The scores of `train --several` and `train --number`. Each run is a whole process, from no cache."""

import json
import sys
import tempfile

from harness import parser, print_header, print_row, run, unpacked_sets

FLAGS = {
    "leaf-stresses": "--several",
    "scenes": "--several",
    "leaf-severity": "--number",
    "dials": "--number",
}
MODES = {"default": [], "fast": ["--fast"], "dinov2-small": ["--backbone", "dinov2-small"]}


def figures(score: dict) -> str:
    if "f1" in score:
        return f"micro F1 {score['f1']:.1%}, mean average precision {score['mean_average_precision']:.1%}"
    return (
        f"mean absolute error {score['error']:.3f} (guessing {score['baseline']['error']:.3f}), "
        f"{score['coverage']:.1%} inside the interval"
    )


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--runs", nargs="+", choices=MODES, default=["default"])
    arguments.add_argument("--flag", choices=["several", "number"], help="for sets other than the usual four")
    options = arguments.parse_args()
    if unknown := [name for name in options.sets if name not in FLAGS and not options.flag]:
        arguments.error(f"--flag must say what {unknown[0]} holds")

    print_header("Set", "Run", "Score on the test photos", "Time", "Peak memory")
    with unpacked_sets(options.data, options.sets or list(FLAGS)) as folders:
        for folder in folders:
            flag = FLAGS.get(folder.name, f"--{options.flag}")
            for mode in options.runs:
                with tempfile.TemporaryDirectory() as empty:
                    command = sys.executable, "-m", "tellapart", "train", folder, flag, "-o", empty, "--json"
                    done = run(*command, *MODES[mode], TELLAPART_CACHE=empty)
                score = json.loads(done.output.splitlines()[-1])["score"]
                print_row(
                    folder.name,
                    mode,
                    figures(score),
                    f"{done.seconds:.0f} s",
                    f"{done.peak_megabytes:.0f} MB",
                )


if __name__ == "__main__":
    main()
