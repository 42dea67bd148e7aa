"""Shares from masks, on sets of `images/`, `masks/` and `classes.csv`.

    python benchmarks/masks.py DATA steel-phases leaf-lesions

Every third photo in order of name is the test. A model learns from all the others, from `--draws` sets of
five of them, and from a few strokes on each of five.
"""

import argparse
import shutil
import tempfile
import time
from pathlib import Path

import numpy as np
from PIL import Image
from scipy.ndimage import binary_dilation

import tellapart

STROKES, STROKE = 3, np.ones((5, 61), bool)


def scribbled(mask, rng):
    """A few short strokes in each class, on a transparent layer."""
    colours = np.asarray(mask.convert("RGB"))
    codes, kept = colours @ [1, 256, 65536], np.zeros(colours.shape[:2], bool)
    for code in np.unique(codes):
        spots = np.zeros_like(kept)
        spots[*rng.choice(np.argwhere(codes == code), STROKES).T] = True
        kept |= binary_dilation(spots, STROKE) & (codes == code)
    return Image.fromarray(np.dstack([colours, kept * np.uint8(255)]))


def run(source, train, test, seed, rng=None):
    with tempfile.TemporaryDirectory() as folder:
        data = Path(folder, "data")
        for split, photos in ("train", train), ("test", test):
            for kind in "images", "masks":
                (data / split / kind).mkdir(parents=True)
            for photo in photos:
                shutil.copy(photo, data / split / "images")
                mask = Image.open(source / "masks" / f"{photo.stem}.png")
                mask = scribbled(mask, rng) if rng and split == "train" else mask
                mask.save(data / split / "masks" / f"{photo.stem}.png", compress_level=1)
        started = time.perf_counter()
        result = tellapart.train(data, folder, masks="masks", legend=source / "classes.csv", seed=seed)
        return result, time.perf_counter() - started


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("sets", nargs="+")
    parser.add_argument("--draws", type=int, default=3)
    parser.add_argument("--from", dest="kinds", nargs="+", default=["all", "five", "strokes"])
    options = parser.parse_args()

    print("set, masks, window, wrong area, guessing, pixels right, intervals held, unfamiliar, seconds")
    for name in options.sets:
        photos = sorted((options.data / name / "images").iterdir())
        test, rest = photos[2::3], [photo for at, photo in enumerate(photos) if at % 3 != 2]
        for kind in options.kinds:
            for seed in range(1 if kind == "all" else options.draws):
                rng = np.random.default_rng(seed)
                train = rest if kind == "all" else rng.choice(rest, 5, replace=False)
                result, seconds = run(
                    options.data / name, train, test, seed, rng if kind == "strokes" else None
                )
                score, window = result.score, result.card.composing.scale.window
                shares = score.error, score.baseline.error, score.pixels_right, score.coverage
                figures = ("-" if share is None else f"{100 * share:.2f}" for share in shares)
                print(
                    name,
                    kind,
                    f"{window:.0f}",
                    *figures,
                    score.verdicts.unfamiliar,
                    f"{seconds:.0f}",
                    sep=", ",
                    flush=True,
                )


if __name__ == "__main__":
    main()
