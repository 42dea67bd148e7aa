"""What each command does with its options: call the verb, and show the result."""

from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import closing
from functools import partial
from itertools import tee
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import tellapart
from tellapart.cli.console import STANDARD_INPUT, ProgressDisplay, complain, named_photos, show, show_csv
from tellapart.cli.grammar import STANDARD_OUTPUT
from tellapart.errors import DataError, OptionError
from tellapart.outputs import Output, require_different
from tellapart.progress import Note, counted
from tellapart.records.collection import CollectionStoppedError
from tellapart.records.composition import MEAN_COLUMNS, SHARE_COLUMNS, Composition, Compositions, MeanShares
from tellapart.records.prediction import Failure, Prediction, Specimen, answer_columns, specimen_columns
from tellapart.records.values import class_columns
from tellapart.reports.answers import chatty_line, explanation_line, plain_line, suggestion_line
from tellapart.reports.files import (
    answer_lines,
    as_json,
    record_lines,
    scored_lines,
    sheet_bytes,
    sheet_output,
)
from tellapart.reports.models import doubts
from tellapart.reports.specimens import specimen_line

if TYPE_CHECKING:
    from tellapart.web.hosting import Server

T = TypeVar("T")


# Commands with one result. They import `terminal` late, so that `predict` does not wait for it.


def train(**options: Any) -> None:
    _score(tellapart.train, **options)


def evaluate(**options: Any) -> None:
    _score(tellapart.evaluate, **options)


def _score(verb: Callable[..., object], csv: str | None, json: bool, **options: Any) -> None:
    if csv == STANDARD_OUTPUT:
        show_csv(scored_lines(_call(verb, **options).scored))
    else:
        _show(_call(verb, **options, csv=csv), json)


def _passing_on(verb: str) -> Callable[..., None]:
    """A command whose options are all the verb's."""
    return lambda json, **options: _show(_call(getattr(tellapart, verb), **options), json)


def collect(json: bool, **options: Any) -> None:
    try:
        _show(_call(tellapart.collect, **options), json)
    except CollectionStoppedError as error:
        _show(error.collection, json)
        raise


def info(model: str, history: bool, json: bool) -> None:
    card = tellapart.info(model)
    _show(card.history if history else card, json or history)


def cache(clear: bool, json: bool) -> None:
    _show(tellapart.cache(clear=clear), json)


def recipes(name: str | None, json: bool) -> None:
    found = tellapart.recipes(name)
    _show(found if name is None else found[0], json)


def _call(verb: Callable[..., Any], **options: object) -> Any:
    with ProgressDisplay() as display:
        return verb(**options, on_progress=display)


def _show(result: object, json: bool) -> None:
    from tellapart.reports.terminal import lines_of

    show([as_json(result)] if json else lines_of(result))


# Commands that answer photo by photo, and go on when one fails. They return the exit status.


def predict(
    model: str,
    paths: list[str],
    top: int | None,
    chatty: bool,
    group: str | None,
    any: str | None,
    report: str | None,
    device: str | None,
    cluster: str | None,
    csv: str | None,
    json: bool,
) -> int:
    _require_some(top)
    loaded = tellapart.load(model)
    by_specimen = group is not None or any is not None
    kind, columns_for = loaded.task.answer_type, specimen_columns if by_specimen else answer_columns
    sheet = sheet_output(csv, kind, columns_for(kind), paths) if csv and csv != STANDARD_OUTPUT else None
    require_different([sheet.path, Path(report)] if sheet and report else [], "--report and --csv")
    if not loaded.card.trust.can_be_sure:
        from tellapart.reports.summary import views_for

        complain(f"This model never says sure: {views_for(loaded.card).why_never_sure(loaded.card)}.")
    for doubt in doubts(loaded.card):
        complain(doubt)
    top = top and min(top, len(loaded.classes))

    def as_line(answer: Prediction | Specimen | Failure) -> str:
        in_words, unit = chatty_line if chatty else plain_line, loaded.card.unit
        if isinstance(answer, Specimen):
            return as_json(answer.members(top)) if json else specimen_line(answer, top, unit, in_words)
        if json:
            return as_json(answer if isinstance(answer, Failure) else answer.top(top))
        return in_words(answer, top, unit)

    with ProgressDisplay() as display:
        # Where the answers take the screen, a bar would be in the way.
        on_progress = display if sheet and not json else display.notes_only
        photos = named_photos(paths)
        found: Generator[Any, None, None]
        if by_specimen:
            from tellapart.model.specimens import predict_specimens

            found = predict_specimens(
                loaded, photos, group, any, report, on_progress, device=device, cluster=cluster
            )
        else:
            found = loaded.predict_all(photos, device=device, cluster=cluster, on_progress=on_progress)
        answers: Iterator[Any] = counted(found, "Predicting", None, on_progress) if sheet else found
        line = as_line if json or not csv else None
        table = partial(answer_lines, columns=columns_for(kind, loaded.classes), top=top) if csv else None
        if report:
            from tellapart.api.sorting import with_page

            answers = with_page(answers, loaded, report)
        with closing(found):
            return _stream(answers, paths, display, line, table, sheet, "labelled")


def sort(paths: list[str], json: bool, **options: Any) -> int:
    from tellapart.reports.sorting import total_lines

    results = _call(tellapart.sort, photos=list(named_photos(paths)), **options)
    way = next(way for way in ("model", "classes", "into") if options[way] is not None)
    show(map(as_json, results) if json else total_lines(results, options["to"], way, options["report"]))
    return int(any(isinstance(each, Failure) for each in results))


def suggest(model: str, folder: str, top: int, json: bool) -> int:
    _require_some(top)
    if not (found := _call(tellapart.suggest, folder=folder, model=model)):
        raise DataError(f"{folder} has no unlabelled photos. Put them in a folder _unlabelled inside it.")
    unread = [each for each in found if each.error]
    show(map(as_json if json else suggestion_line, [*found[: min(top, len(found) - len(unread))], *unread]))
    return int(bool(unread))


def _require_some(top: int | None) -> None:
    if top is not None and top < 1:
        raise OptionError(f"--top must be 1 or more, not {top}.")


def compose(
    model: str,
    paths: list[str],
    span: float | None,
    grid: int | None,
    tile: int | None,
    group: str | None,
    to: str | None,
    picture: bool,
    save_masks: str | None,
    csv: str | None,
    json: bool,
) -> int:
    from tellapart.api.maps import compose_all, pictures_folder
    from tellapart.reports.mixtures import composition_line, mean_line

    kind, own = (Composition, SHARE_COLUMNS) if group is None else (MeanShares, MEAN_COLUMNS)
    sheet = sheet_output(csv, kind, own, [*paths, group]) if csv and csv != STANDARD_OUTPUT else None
    loaded = tellapart.load(model)
    columns = [*own, *class_columns(kind, loaded.classes)]
    folder = pictures_folder(loaded, to, picture)
    with ProgressDisplay() as display:
        photos = named_photos(paths)
        if group is None:
            results, kept = tee(compose_all(loaded, photos, span, grid, tile, folder, save_masks, display))
        else:
            batch = tellapart.compose(
                loaded,
                photos,
                span=span,
                grid=grid,
                tile=tile,
                group=group,
                to=to,
                picture=picture,
                save_masks=save_masks,
                on_progress=display,
            )
        if span is None and not (grid or tile or loaded.card.tile) and loaded.task.is_exclusive:
            complain("Each photo is taken to show as much as a training photo does. If not, give --span.")
        if group is not None:
            return _show_means(batch, columns, paths, display, csv, sheet, json)
        line = as_json if json else None if csv else composition_line
        table = partial(record_lines, columns=columns) if csv else None
        status = _stream(results, paths, display, line, table, sheet, "measured")
        if (mean := Compositions(kept).mean()).photos > 1:
            display(Note(mean_line(mean))) if json or csv else show([mean_line(mean)])
        return status


def _show_means(
    batch: Compositions,
    columns: list[str],
    paths: list[str],
    display: ProgressDisplay,
    csv: str | None,
    sheet: Output | None,
    json: bool,
) -> int:
    from tellapart.reports.mixtures import mean_line

    def line(result: Any) -> str:
        return as_json(result) if json else (plain_line if isinstance(result, Failure) else mean_line)(result)

    def table(results: Iterable[Any]) -> Iterator[str]:
        return record_lines((each for each in results if not isinstance(each, Failure)), columns)

    failures, has_lines = [each for each in batch if isinstance(each, Failure)], json or not csv
    for failure in () if has_lines else failures:
        complain(plain_line(failure))
    results = [*failures, *batch.means()]
    return _stream(
        results, paths, display, line if has_lines else None, table if csv else None, sheet, "averaged"
    )


def explain(model: str, paths: list[str], to: str | None, json: bool) -> int:
    loaded = tellapart.load(model)
    with ProgressDisplay() as display:
        results = tellapart.explain(loaded, named_photos(paths), to=to, on_progress=display)
        line = as_json if json else partial(explanation_line, unit=loaded.card.unit)
        return _stream(results, paths, display, line)


def _stream(
    results: Iterable[T],
    paths: list[str],
    display: ProgressDisplay,
    line: Callable[[T], str] | None,
    table: Callable[[Iterable[T]], Iterable[str]] | None = None,
    sheet: Output | None = None,
    done: str = "",
) -> int:
    """Shows each result's `line` as it comes, and writes their `table` to `sheet` or standard output."""
    photos = failures = 0

    def passing() -> Iterator[T]:
        nonlocal photos, failures
        for result in results:
            photos += 1
            failures += isinstance(result, Failure)
            if line or not sheet:
                display.clear()
            if line:
                show([line(result)])
            yield result
        if not photos:
            places = ("standard input" if path == STANDARD_INPUT else path for path in paths)
            raise DataError(f"There is no photo in {', '.join(places)}. Check the path.")

    if table is None:
        deque(passing(), maxlen=0)
    elif sheet is None:
        show_csv(table(passing()))
    else:
        sheet.write(sheet_bytes(table(passing())))
        display(Note(f"Wrote {sheet.path}: {photos - failures:,} {done}, {failures:,} failed."))
    return 1 if failures else 0


# Commands that start a server or set something up.


def serve(model: str, json: bool, **options: Any) -> None:
    def announce(server: "Server") -> None:
        header = '-H "Authorization: Bearer $TELLAPART_TOKEN" ' if server.needs_token else ""
        lines = [
            f"Serving {model} at {server.url}. Press Ctrl-C to stop.",
            f"Try: curl {header}--data-binary @photo.jpg {server.url}/predict",
        ]
        show([as_json({"url": server.url, "port": server.port})] if json else lines)
        if not server.is_local:
            complain(
                "The token and the photos travel unencrypted. Outside your own network, add an HTTPS proxy."
            )

    for doubt in doubts(tellapart.info(model)):
        complain(doubt)
    tellapart.serve(model, **options, on_ready=announce)


def app(folder: str | None, port: int, browser: bool, until_closed: bool, shortcut: bool, json: bool) -> None:
    from tellapart.web.app.launcher import launch, make_shortcut, project_folder

    if shortcut:
        launcher = str(make_shortcut(project_folder(folder)))
        show([as_json({"shortcut": launcher}) if json else f"Double-click {launcher} to start the app."])
        return

    def announce(address: str) -> None:
        lines = [
            "The app is running. If no browser opens, go to this address, and keep it to yourself:",
            f"  {address}",
            "To stop it, choose Quit on the page or press Ctrl-C here.",
        ]
        show([as_json({"url": address})] if json else lines)

    launch(folder, announce, port=port, browser=browser, until_closed=until_closed)


def completion(shell: str, json: bool) -> None:
    from tellapart.cli.completion import completion_script

    script = completion_script(shell)
    show([as_json({"shell": shell, "script": script})] if json else script.splitlines())


COMMANDS: dict[str, Callable[..., int | None]] = {
    "train": train,
    "predict": predict,
    "sort": sort,
    "suggest": suggest,
    "evaluate": evaluate,
    "compare": _passing_on("compare"),
    "audit": _passing_on("audit"),
    "explain": explain,
    "compose": compose,
    "tiles": _passing_on("tiles"),
    "collect": collect,
    "app": app,
    "serve": serve,
    "export": _passing_on("export"),
    "import": _passing_on("import_keras"),
    "demo": _passing_on("demo"),
    "info": info,
    "recipes": recipes,
    "cache": cache,
    "completion": completion,
}
