"""Where a trained model is written."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from tellapart.model.metadata import MODEL_MARK
from tellapart.outputs import Output
from tellapart.places import PathLike


@dataclass(frozen=True)
class ModelOutput:
    current: Output
    previous: Output

    @classmethod
    def checked(cls, wish: PathLike | None, name: str) -> Self:
        """`wish` is a file, with or without its suffix, or a folder to put NAME.onnx in."""
        path = Path(os.path.expanduser(wish or "."))
        if os.path.isdir(path) or os.fspath(wish or "").endswith(("/", os.sep)):
            path /= f"{name}.onnx"
        elif path.suffix.lower() != ".onnx":
            path = path.with_name(f"{path.name}.onnx")
        current, previous = Output.checked(path, MODEL_MARK), path.with_suffix(".previous.onnx")
        return cls(
            current, Output.checked(previous, MODEL_MARK) if path.exists() else Output(previous, MODEL_MARK)
        )

    def write(self, contents: bytes) -> str | None:
        """Returns where the model that it replaced is kept, if there was one."""
        return str(self.previous.path) if self.current.write_keeping(contents, self.previous) else None
