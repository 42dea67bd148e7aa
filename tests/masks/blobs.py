"""Photos of three phases in blobs, with their masks."""

from pathlib import Path

import numpy as np
from PIL import Image
from scipy.ndimage import zoom

NAMES = ("ferrite", "pearlite", "pore")
TONES = np.array([[190, 180, 170], [120, 130, 150], [50, 40, 40]])
PAINTS = np.array([[0, 0, 0], [0, 176, 0], [255, 0, 0]], np.uint8)
QUICK = {"size": 56, "report": False}


def blobs(seed, height=72, width=96, grain=16):
    """A photo, and each pixel's class. Its shares differ from seed to seed."""
    rng = np.random.default_rng(seed)
    knots = rng.normal(size=(3, height // grain + 2, width // grain + 2)) + rng.normal(0, 0.5, (3, 1, 1))
    grid = zoom(knots, (1, grain, grain), order=1)[:, :height, :width].argmax(axis=0).astype(np.uint8)
    return np.clip(TONES[grid] + rng.normal(0, 12, (height, width, 1)), 0, 255).astype(np.uint8), grid


def shares_of(grid):
    return dict(zip(NAMES, np.bincount(grid.ravel(), minlength=3) / grid.size, strict=True))


def save(picture, path):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    (Image.fromarray(picture) if isinstance(picture, np.ndarray) else picture).save(path)
    return str(path)


def save_set(folder, seeds, mask=lambda grid: grid, names=None, **shape):
    """As FOLDER/images, FOLDER/masks and FOLDER/classes.csv."""
    for seed, name in zip(seeds, names or seeds, strict=True):
        photo, grid = blobs(seed, **shape)
        save(photo, Path(folder, "images", f"{name}.png"))
        save(mask(grid), Path(folder, "masks", f"{name}.png"))
    Path(folder, "classes.csv").write_text(
        "value,name\n" + "".join(f"{n},{x}\n" for n, x in enumerate(NAMES))
    )
    return str(folder)
