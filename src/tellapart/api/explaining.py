"""`explain`."""

import os
from collections.abc import Iterable, Iterator
from itertools import count
from pathlib import Path

from tellapart.errors import PhotoError
from tellapart.model.model import Photos, each_photo, load, path_of
from tellapart.outputs import make_folder
from tellapart.parallel import in_parallel
from tellapart.photos.decoding import PhotoInput
from tellapart.progress import OnProgress, counted, quiet
from tellapart.records.prediction import Explanation, Failure
from tellapart.reports.files import save_picture
from tellapart.reports.heat import heat_picture


def explain(
    model: str | os.PathLike[str],
    *photos: Photos,
    to: str | os.PathLike[str] | None = None,
    on_progress: OnProgress = quiet,
) -> tuple[Explanation | Failure, ...]:
    """Write each photo with a heat map of the evidence for its class, into `to` or MODEL-explained/."""
    loaded = load(model)
    # Listed first, so that a folder's walk does not run into the pictures that are being written.
    listed = list(each_photo(photos))
    folder = Path(f"{Path(model).stem}-explained" if to is None else to)

    def draw(job: tuple[PhotoInput, str]) -> Explanation | Failure:
        photo, name = job
        try:
            pixels = loaded.prepare(photo)
        except PhotoError as error:
            return Failure(path_of(photo), str(error))
        answer, evidence = loaded.explain_prepared(pixels, path_of(photo))
        save_picture(heat_picture(pixels, evidence), make_folder(folder) / name)
        return Explanation(answer.path, answer.label, answer.probability, answer.verdict, str(folder / name))

    jobs = zip(listed, _picture_names(listed), strict=True)
    return tuple(counted(in_parallel(draw, jobs), "Explaining", len(listed), on_progress))


def _picture_names(photos: Iterable[PhotoInput]) -> Iterator[str]:
    """oak/1.jpg and elm/1.jpg must not share a picture, also where the file system ignores case."""
    taken: set[str] = set()
    for photo in photos:
        stem = Path(path_of(photo) or "photo").stem[:50]
        names = (f"{stem}{f'-{number}' if number > 1 else ''}.heat.png" for number in count(1))
        name = next(name for name in names if name.casefold() not in taken)
        taken.add(name.casefold())
        yield name
