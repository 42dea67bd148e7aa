"""The kinds of file that reports are saved as, each with the mark by which we know our own."""

import os
from pathlib import Path

from PIL import Image
from PIL.PngImagePlugin import PngInfo

from tellapart.outputs import Output
from tellapart.reports.sheets import SCORED_COLUMNS, header

PAGE_MARK = b'<meta name="generator" content="tellapart">'
PICTURE_MARK = b"Software\0tellapart"


def page_output(report: str | os.PathLike[str] | bool, default: Path) -> Output | None:
    if report is False:
        return None
    return Output.checked(default if report is True else report, PAGE_MARK)


def scored_output(csv: str | os.PathLike[str] | None) -> Output | None:
    return None if csv is None else Output.checked(csv, header(SCORED_COLUMNS))


def save_picture(picture: Image.Image, path: Path) -> None:
    mark = PngInfo()
    mark.add_text("Software", "tellapart")
    with Output(path, PICTURE_MARK).open() as file:
        picture.save(file, "PNG", pnginfo=mark, compress_level=3)
