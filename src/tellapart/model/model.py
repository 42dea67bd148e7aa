"""A loaded model file."""

import os
from collections.abc import Generator, Iterable, Iterator, Mapping
from contextlib import closing, contextmanager
from dataclasses import replace
from functools import cached_property, partial
from itertools import chain, islice, starmap
from pathlib import Path
from typing import Any, TypeAlias, cast

import numpy as np
import PIL
from numpy.typing import NDArray
from PIL import Image

from tellapart.arguments import type_checked
from tellapart.arrays import FEATURES
from tellapart.data.cover import Cover, require_tile
from tellapart.data.layouts.listing import find_photos
from tellapart.data.photos.decoding import PhotoInput, count_pages, decode, held_picture
from tellapart.data.photos.raster import Box
from tellapart.encoders.executors.executor import executor_at
from tellapart.encoders.executors.jobs import Done, Job, do
from tellapart.encoders.gpus import (
    CHECKED_PHOTOS,
    DECODING_THREADS,
    AcceleratorError,
    checked_accelerator,
    gpu_for,
    in_batches,
)
from tellapart.encoders.runtime import CLASS_MAP, EVIDENCE, STRANGENESS, Runtime
from tellapart.errors import ModelError, OptionError, PhotoError
from tellapart.model import rivals
from tellapart.model.format import read_model
from tellapart.model.windows import BACKDROP_SIDE, Mapper
from tellapart.parallel import in_parallel
from tellapart.places import PathLike, expanded
from tellapart.progress import Note, OnProgress, counted, quiet
from tellapart.records.card import Card
from tellapart.records.prediction import Failure, Prediction
from tellapart.records.preparation import Crop, Preparation
from tellapart.tasks.registry import TASKS
from tellapart.tasks.segmentation import Segmentation
from tellapart.tasks.task import Answers
from tellapart.wording import amount, listed, printable

Photos: TypeAlias = "PhotoInput | Iterable[Photos]"
"""A photo, a folder, or any collection of those."""
MOST_NOTES = 5


class Model:
    """Safe to use from several threads. `name` is what errors call it."""

    def __init__(self, contents: bytes, name: str) -> None:
        self.name = name
        self.runtime, card = read_model(contents, name)
        self.card: Card = card
        self.task = TASKS[self.card.task](self.card.classes)

    @property
    def classes(self) -> tuple[str, ...]:
        return self.card.classes

    @property
    def reads_map(self) -> bool:
        """Whether its answers need the class map, which a photo's features cannot give."""
        return CLASS_MAP in self.runtime.shapes

    @property
    def mapper(self) -> Mapper:
        return Mapper(self.runtime, self.card)

    @property
    def stem(self) -> str:
        """What the names of the files that are made from it start with."""
        return Path(self.name).stem

    def __repr__(self) -> str:
        what = amount(len(self.classes), "class") if self.classes else self.card.quantity or "a number"
        return f"<tellapart.Model of {what}>"

    def _repr_html_(self) -> str:
        return self.card._repr_html_()

    def predict(self, photo: PhotoInput) -> Prediction:
        """The answer for one photo. Raises PhotoError if it cannot be read."""
        if path := path_of(photo):
            photo = path = expanded(path)
        if isinstance(photo, list | tuple) or (path and os.path.isdir(path)):
            raise PhotoError("predict() takes one photo. Use predict_all() for several, or for a folder.")
        return self._prediction(self.answer(photo), path)

    @type_checked
    def predict_all(
        self,
        photos: Photos,
        *,
        device: str | None = None,
        cluster: PathLike | None = None,
        on_progress: OnProgress = quiet,
    ) -> Generator[Prediction | Failure, None, None]:
        """Answers for photos and folders of photos, in order and in constant memory.

        They come from all cores, from the GPU `device`, or from the Dask cluster at the address `cluster`.
        """
        answered = self.answer_all(photos, device=device, cluster=cluster, on_progress=on_progress)
        with closing(answered):
            for path, done in answered:
                yield self._prediction(done, path) if isinstance(done, Answers) else Failure(path, str(done))

    def answer_all(
        self, photos: Photos, *, device: str | None, cluster: PathLike | None, on_progress: OnProgress
    ) -> Generator[tuple[str | None, Answers | PhotoError], None, None]:
        """Each photo's path, and its one row of answers."""
        with (
            executor_at(cluster, on_progress) as executor,
            executor.running(self._answer_on_one_core, self.signature) as engine,
        ):
            jobs: Iterator[Job[Any]] = (Job(path_of(photo), photo) for photo in each_photo(photos))
            with_pages, gpu = 0, gpu_for(device, work=0)
            if gpu and (cluster or self.card.tile or self.reads_map):
                raise OptionError(
                    f"--device {device} does not work with --cluster, tiles or a class map. Leave it out."
                )
            for job, done in self._answer_on_gpu(gpu, jobs) if gpu else engine.map(jobs):
                if isinstance(done, PhotoError):
                    yield job.path, done
                    continue
                answer, pages = done
                if pages > 1 and (with_pages := with_pages + 1) <= MOST_NOTES:
                    name = printable(job.path or "A photo")
                    on_progress(Note(f"{name} has {pages:,} pages or frames, and only the first was read."))
                yield job.path, answer
            if (more := with_pages - MOST_NOTES) > 0:
                on_progress(
                    Note(f"Only the first page or frame was read of {amount(more, 'other file')} too.")
                )

    @type_checked
    def embed(self, photos: Photos, *, on_progress: OnProgress = quiet) -> NDArray[np.float32]:
        """A row of features for each photo, in order. Raises PhotoError if one cannot be read.

        A model that learned from tiles gives their mean, by area.
        """

        def features(photo: PhotoInput) -> NDArray[Any]:
            if not self.card.tile:
                return self.runtime.run_photo(self.prepare(photo), FEATURES)[0].ravel()
            with self.for_tiles(photo, self.card.tile) as picture:
                cover = Cover.of_tiles(*picture.size, self.card.tile)
                tiles = [self._run_tile(picture, box, FEATURES)[0].ravel() for box in cover.boxes()]
            return np.asarray(cover.areas.ravel() @ np.array(tiles))

        jobs: list[Job[Any]] = [Job(path_of(photo), photo) for photo in each_photo(photos)]
        rows = np.empty((len(jobs), np.prod(self.runtime.shapes[FEATURES])), np.float32)
        done = counted(in_parallel(partial(do, features), jobs), "Looking at photos", len(jobs), on_progress)
        for row, (job, found) in enumerate(done):
            if isinstance(found, PhotoError):
                raise PhotoError(f"{job.path or f'photos[{row}]'}: {found}")
            rows[row] = found
        return rows

    def signature(self) -> bytes:
        """Equal on the machines where this model gives equal answers."""
        return PIL.__version__.encode() + self.runtime.signature

    def prepare(self, photo: PhotoInput) -> NDArray[np.uint8]:
        """The upright, cropped RGB pixels that the graph is given, whole or part by part."""
        if side := self.card.tile or isinstance(self.task, Segmentation):
            with self.for_tiles(photo, side) as picture:
                if max(picture.size) > side:
                    return np.array(picture)
        return decode(photo, self.card.preparation)

    @type_checked
    def explain(self, photo: PhotoInput, label: str | None = None) -> tuple[Prediction, NDArray[np.float32]]:
        """The answer, and a grid over the photo of the evidence for `label` or the best class, 0 to 1."""
        return self.explain_prepared(self.prepare(photo), path_of(photo), label)

    def explain_prepared(
        self, pixels: NDArray[np.uint8], path: str | None, label: str | None = None
    ) -> tuple[Prediction, NDArray[np.float32]]:
        self.require_heat_map()
        if label is not None and label not in self.classes:
            raise OptionError(f'The model has no class "{label}". It knows {listed(self.classes)}.')
        if isinstance(self.task, Segmentation):
            found = self.mapper.measure_picture(picture := Image.fromarray(pixels), picture.size)
            answers = self.task.answer(found.shares, found.doubts, found.unfamiliar, self.card)
            column = found.shares.argmax() if label is None else self.classes.index(label)
            return self._prediction(answers, path), (found.sketch(BACKDROP_SIDE) == column).astype(np.float32)
        if (side := self.card.tile) and side <= min(pixels.shape[:2]) and side < max(pixels.shape[:2]):
            return self._explain_tiles(Image.fromarray(pixels), side, path, label)
        evidence, *outputs = self.runtime.run_photo(pixels, EVIDENCE, *self._outputs)
        answers = self._answers([outputs])
        prediction, grid = self._prediction(answers, path), evidence[self._column(answers, label)]
        # Half of any photo is below the median, so that half stays clear.
        above = np.maximum(grid - np.median(grid), 0)
        return prediction, np.minimum(above / max(np.quantile(above, 0.98), 1e-12), 1).astype(np.float32)

    def require_one_class(self, purpose: str) -> None:
        if not self.task.is_exclusive:
            what = self.task.gives
            raise ModelError(
                f"{self.name} gives {what}, and only a model that gives a photo one class can {purpose}. "
                "For its answers, use `tellapart predict`."
            )

    def require_heat_map(self) -> None:
        if not self.card.has_heat_map:
            raise ModelError(
                f"{self.name} has no heat map. An imported network has one if it keeps the whole photo, and "
                "ends in one pooling or flattening of a picture, then dense layers."
            )

    def answer_encoded(self, encoded: Mapping[str, NDArray[Any]], rows: Iterable[int]) -> Answers:
        """Runs the rest of this file's graph on flattened outputs that its runtime gave earlier."""
        names, shapes = self.runtime.encoded, self.runtime.shapes
        inputs = ({name: encoded[name][row].reshape(shapes[name]) for name in names} for row in rows)
        try:
            return self._answers([self._rest.run(each, *self._tensors) for each in inputs])
        except PhotoError as error:
            raise ModelError(
                f"Some answers of {self.name} are not numbers. `tellapart predict` names the photos."
            ) from error

    def answer(self, photo: PhotoInput, threads: int | None = None) -> Answers:
        """One row. A model that learned from tiles pools its answers for the photo's tiles."""
        if isinstance(self.task, Segmentation):
            found = self.mapper.measure(photo)
            return self.task.answer(found.shares, found.doubts, found.unfamiliar, self.card)
        if not self.card.tile:
            return self._answers([self.runtime.run_photo(self.prepare(photo), *self._outputs)])
        with self.for_tiles(photo, self.card.tile) as picture:
            cover = Cover.of_tiles(*picture.size, self.card.tile)
            return self._pooled(self.answer_tiles(picture, cover, threads), cover)

    @contextmanager
    def for_tiles(self, photo: PhotoInput, side: int = 1) -> Iterator[Image.Image]:
        """The photo with all its pixels. A model that learned from tiles crops each tile, not the photo."""
        preparation = self.card.preparation
        with held_picture(
            photo, replace(preparation, crop=Crop()) if self.card.tile else preparation
        ) as held:
            picture, size = held
            require_tile(*size, side)
            yield picture

    def answer_tiles(
        self, picture: Image.Image, cover: Cover, threads: int | None = None, on_progress: OnProgress = quiet
    ) -> Answers:
        """A row for each tile."""
        outputs = in_parallel(partial(self._run_tile, picture), cover.boxes(), threads)
        return self._answers(list(counted(outputs, "Looking at tiles", cover.areas.size, on_progress)))

    def _answer_on_one_core(self, photo: PhotoInput) -> tuple[Answers, int]:
        return self.answer(photo, threads=1), count_pages(photo)

    def _answer_on_gpu(self, gpu: str, jobs: Iterable[Job[Any]]) -> Iterator[Done[Any]]:
        """The first photos also go through the graph, which the GPU has to agree with."""

        def read(job: Job[Any]) -> Done[Any]:
            return do(lambda photo: (self.prepare(photo), count_pages(photo)), job)

        def frame(job: Job[Any], done: Any) -> Done[Any]:
            return job, done if isinstance(done, PhotoError) else (accelerator.frame(done[0]), done[1])

        def finish(encoded: dict[str, NDArray[Any]], pages: int) -> tuple[Answers, int] | PhotoError:
            try:
                return self._answers([self._rest.run(encoded, *self._tensors)]), pages
            except PhotoError as error:
                return error

        first = list(in_parallel(read, islice(jobs := iter(jobs), CHECKED_PHOTOS)))
        try:
            sample = (done[0] for _, done in first if not isinstance(done, PhotoError))
            accelerator = checked_accelerator(self.runtime, gpu, sample)
            framed = chain(
                starmap(frame, first), in_parallel(lambda job: frame(*read(job)), jobs, DECODING_THREADS)
            )
            batched = in_batches(
                accelerator, framed, lambda each: None if isinstance(each[1], PhotoError) else each[1][0]
            )
            for (job, done), encoded in batched:
                if encoded and not isinstance(done, PhotoError):
                    done = finish(encoded, done[1])
                yield job, done
        except AcceleratorError as error:
            raise OptionError(f"{self.name} cannot be run on {gpu}: {error}. Leave out --device.") from error

    @cached_property
    def _rest(self) -> Runtime:
        """The graph from its encoded outputs on."""
        import onnx
        from onnx.utils import Extractor

        whole = Extractor(onnx.load_from_string(self.runtime.graph))
        return Runtime(whole.extract_model([*self.runtime.encoded], [*self._tensors]).SerializeToString())

    def _run_tile(self, picture: Image.Image, box: Box, *tensors: str) -> list[NDArray[Any]]:
        preparation = self.card.preparation
        as_trained = Preparation(preparation.side, preparation.crop if self.card.tile else Crop())
        return self.runtime.run_photo(decode(picture.crop(box), as_trained), *(tensors or self._outputs))

    def _explain_tiles(
        self, picture: Image.Image, side: int, path: str | None, label: str | None
    ) -> tuple[Prediction, NDArray[np.float32]]:
        """The evidence in a photo of many tiles is each tile's probability of the class."""
        cover = Cover.of_tiles(*picture.size, side)
        answers = self.answer_tiles(picture, cover)
        pooled = self._pooled(answers, cover)
        values = answers.values[:, self._column(pooled, label)]
        if not self.classes:
            values = (values - values.min()) / (np.ptp(values) or 1)
        return self._prediction(pooled, path), cover.evenly(values)

    def _column(self, answers: Answers, label: str | None) -> int:
        """Which of the head's outputs to explain."""
        if not self.classes:
            return 0
        return int(answers.best[0]) if label is None else self.classes.index(label)

    def _pooled(self, tiles: Answers, cover: Cover) -> Answers:
        """The answers for a photo's tiles as one for the photo, which is unfamiliar if most of it is."""
        order, areas = np.argsort(tiles.strangeness), cover.areas.ravel()
        middle = order[np.searchsorted(np.cumsum(areas[order]), 0.5)]
        mean = (areas[None] @ tiles.values).astype(np.float32)
        pooled = Answers(mean, tiles.strangeness[[middle]], self.task.is_sure(mean, self.card.trust))
        has_rivals = self.task.is_exclusive
        return self._decided(rivals.with_tiles(pooled, tiles, areas) if has_rivals else pooled)

    @property
    def _tensors(self) -> tuple[str, ...]:
        return STRANGENESS, *self.task.tensors

    @property
    def _outputs(self) -> tuple[str, ...]:
        return self._tensors + (rivals.MAPS if self.reads_map else ())

    def _answers(self, outputs: list[list[NDArray[Any]]]) -> Answers:
        """From each photo's `_tensors`, or all its `_outputs`."""
        strangeness, *tensors = map(np.array, zip(*outputs, strict=True))
        values, maps = np.column_stack(tensors[: len(self.task.tensors)]), tensors[len(self.task.tensors) :]
        if np.isnan(strangeness).any() or np.isnan(values).any() or np.isinf(values[:, 0]).any():
            raise PhotoError("The model's answer is not a number. Train the model again.")
        answers = Answers(values, strangeness, self.task.is_sure(values, self.card.trust))
        return self._decided(rivals.with_map(answers, *maps) if maps else answers)

    def _decided(self, answers: Answers) -> Answers:
        catch = self.card.trust.catch
        return answers.catching(self.classes.index(catch.label), catch.threshold) if catch else answers

    def _prediction(self, answers: Answers, path: str | None) -> Prediction:
        return cast(Prediction, self.task.prediction(answers, 0, path, self.card.trust))


def load(path: PathLike | Model) -> Model:
    """Open a model file. A model that is open already is given back, so every verb takes either."""
    if isinstance(path, Model):
        return path
    if os.path.isdir(os.path.expanduser(path)):
        raise ModelError(f"{path} is a folder. The model's file comes first, such as photos.onnx.")
    try:
        contents = Path(os.path.expanduser(path)).read_bytes()
    except OSError as error:
        raise ModelError(f"Cannot open the model {path}: {error.strerror}. Check the path.") from error
    return Model(contents, os.fspath(path))


def path_of(photo: PhotoInput) -> str | None:
    return os.fspath(photo) if isinstance(photo, str | os.PathLike) else None


def each_photo(photos: Photos) -> Iterator[PhotoInput]:
    """One photo or many, with folders opened."""
    if isinstance(photos, str | os.PathLike):
        yield from find_photos([photos])
    elif isinstance(photos, Iterable) and not _is_one_photo(photos):
        for photo in photos:
            yield from each_photo(cast(Photos, photo))
    else:
        yield cast(PhotoInput, photos)


def _is_one_photo(photos: object) -> bool:
    """An array of four axes is a stack of photos, and one of text is a list of paths."""
    if isinstance(photos, np.ndarray):
        return photos.dtype.kind in "biuf" and photos.ndim < 4
    return isinstance(photos, bytes | bytearray | memoryview) or hasattr(photos, "read")
