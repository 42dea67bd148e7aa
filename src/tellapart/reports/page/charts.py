"""Line charts and range bars."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from tellapart.records.score import Interval
from tellapart.reports.page.markup import Content, Html, tag

WIDTH, HEIGHT = 420, 290
LEFT, RIGHT, TOP, BOTTOM = 48, 398, 34, 242

Point = tuple[float, float]


@dataclass(frozen=True)
class Axis:
    """Runs from the first tick to the last."""

    title: str
    ticks: Sequence[float]
    wording: Callable[[float], str] = "{:,g}".format

    def share(self, value: float) -> float:
        return (value - self.ticks[0]) / (self.ticks[-1] - self.ticks[0])


def round_ticks(low: float, high: float, least_step: float) -> list[float]:
    """Up to seven round numbers that cover the range."""
    rough = max((high - low) / 5, least_step)
    power = 10 ** math.floor(math.log10(rough))
    step = next(size * power for size in (1, 2, 5, 10) if size * power >= rough * 0.999)
    first = math.floor(low / step + 1e-9)
    last = max(first + 1, math.ceil(high / step - 1e-9))
    return [index * step for index in range(first, last + 1)]


def percent_axis(title: str, shares: Sequence[float]) -> Axis:
    """Ends at 100% and spans at least 20 points, so that a trifling change looks trifling."""
    return Axis(title, round_ticks(min(*shares, 0.8), 1, 0.05), "{:.0%}".format)


@dataclass(frozen=True)
class Chart:
    x: Axis
    y: Axis

    def draw(self, description: str, *marks: Content) -> Html:
        box = f"0 0 {WIDTH} {HEIGHT}"
        return tag("svg.chart", self._frame(), marks, viewBox=box, role="img", aria_label=description)

    def line(self, points: Sequence[Point], style: str = "main") -> Html:
        places = " ".join("{:.1f},{:.1f}".format(*self._place(point)) for point in points)
        return tag(f"polyline.{style}", points=places)

    def dot(self, point: Point, hint: str, radius: float = 4, style: str = "main") -> Html:
        x, y = self._place(point)
        return tag(f"circle.{style}", tag("title", hint), cx=x, cy=y, r=radius)

    def label(self, point: Point, text: str) -> Html:
        x, y = self._place(point)
        return tag("text.value", text, x=x, y=y + 20 if y < TOP + 20 else y - 10, text_anchor="middle")

    def _place(self, point: Point) -> Point:
        return LEFT + self.x.share(point[0]) * (RIGHT - LEFT), BOTTOM - self.y.share(point[1]) * (
            BOTTOM - TOP
        )

    def _frame(self) -> Iterator[Html]:
        for tick in self.y.ticks:
            _, y = self._place((0, tick))
            yield tag("line", x1=LEFT, x2=RIGHT, y1=y, y2=y)
            yield tag("text", self.y.wording(tick), x=LEFT - 8, y=y + 4, text_anchor="end")
        for tick in self.x.ticks:
            x, _ = self._place((tick, 0))
            yield tag("text", self.x.wording(tick), x=x, y=BOTTOM + 20, text_anchor="middle")
        yield tag("text.title", self.y.title, x=0, y=14)
        yield tag("text.title", self.x.title, x=(LEFT + RIGHT) / 2, y=HEIGHT - 6, text_anchor="middle")


def range_bar(value: float, interval: Interval, baseline: float | None = None) -> Html:
    """A track from 0 to 1 with the interval as a band, the value as a dot and the baseline as a tick.

    It repeats the figures beside it, so screen readers skip it.
    """
    low, high = interval
    return tag(
        "span.track",
        tag("span.band", style=f"left:{low:.1%};width:{high - low:.1%}"),
        None if baseline is None else tag("span.tick", style=f"left:{baseline:.1%}"),
        tag("span.dot", style=f"left:{value:.1%}"),
        aria_hidden="true",
    )
