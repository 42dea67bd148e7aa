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

    def interim(self) -> Output:
        """Where a model goes while training goes on. It never displaces a finished one."""
        path = self.current.path
        return Output(path.with_suffix(".so-far.onnx"), MODEL_MARK) if path.exists() else self.current

    def write(self, contents: bytes, interim: Output | None = None) -> str | None:
        """Returns where the model that it replaced is kept, if there was one. This run's `interim` is not."""
        if interim == self.current:
            self.current.write([contents])
            return None
        has_replaced = self.current.write_keeping(contents, self.previous)
        if interim:
            interim.path.unlink(missing_ok=True)
        return str(self.previous.path) if has_replaced else None
