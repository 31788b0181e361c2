"""A pair of axes in SVG, with lines, dots and a legend."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray

from streamgda.report.markup import Markup, join, shorten, tag

_LEFT, _RIGHT, _TOP, _BOTTOM = 62, 24, 12, 44


def grouped(value: float) -> str:
    return f"{value + 0.0:,.10g}"


def percent(value: float) -> str:
    return f"{value:.0%}"


@dataclass(frozen=True)
class Axis:
    title: str
    low: float
    high: float
    show: Callable[[float], str] = grouped
    smallest_step: float = 0.0

    @property
    def span(self) -> float:
        return self.high - self.low or 1.0

    def ticks(self) -> list[float]:
        """Round values, at most nine."""
        unit = 10.0 ** math.floor(math.log10(self.span / 8))
        step = next(unit * factor for factor in (1, 2, 5, 10) if self.span / (unit * factor) <= 8)
        step = max(step, self.smallest_step)
        first, last = math.ceil(self.low / step - 1e-9), math.floor(self.high / step + 1e-9)
        return [i * step for i in range(first, last + 1)]

    def share(self, values: ArrayLike) -> NDArray[np.float64]:
        return np.asarray(np.subtract(values, self.low) / self.span).clip(0, 1)


class Chart:
    def __init__(self, x: Axis, y: Axis, width: int = 960, height: int = 320) -> None:
        self._x, self._y, self._width, self._height = x, y, width, height
        self._marks: list[Markup] = []
        self._legend: list[Markup] = []

    def line(self, xs: ArrayLike, ys: ArrayLike, colour: str, dashes: str = "none") -> None:
        points = " ".join(f"{x:.1f},{y:.1f}" for x, y in self._place(xs, ys))
        self._marks.append(tag("polyline", points=points, stroke=colour, stroke_dasharray=dashes))

    def flag(self, x: float, name: object, hint: object) -> None:
        """A line from top to bottom."""
        (across, top), (_, bottom) = self._place([x, x], [self._y.high, self._y.low])
        line = tag("line", x1=across, x2=across, y1=top, y2=bottom)
        text = tag("text", name, x=across, y=top - 2)
        self._marks.append(tag("g", tag("title", hint), line, text, class_="flag"))

    def area(self, xs: ArrayLike, low: ArrayLike, high: ArrayLike, colour: str, alpha: str) -> None:
        outline = self._place(xs, high) + self._place(xs, low)[::-1]
        points = " ".join(f"{x:.1f},{y:.1f}" for x, y in outline)
        self._marks.append(tag("polygon", points=points, fill=colour, fill_opacity=alpha))

    def dots(self, xs: ArrayLike, ys: ArrayLike, colour: str, hint: object, size: float) -> None:
        circles = join(tag("circle", cx=x, cy=y, r=size) for x, y in self._place(xs, ys))
        self._marks.append(tag("g", tag("title", hint), circles, fill=colour, class_="dots"))

    def names(self, places: Iterable[tuple[float, float, object]]) -> None:
        """Write names on the chart, leaving out any that would cover an earlier one."""
        taken: list[tuple[float, float, float]] = []
        for at_x, at_y, name in places:
            ((x, y),) = self._place([at_x], [at_y])
            text = shorten(name, 16)
            reach = 2 + sum(3.8 if letter.isascii() else 6.5 for letter in text)
            x = min(max(x, _LEFT + reach), self._width - reach)
            if all(abs(x - a) > reach + other or abs(y - b) > 13 for a, b, other in taken):
                taken.append((x, y, reach))
                self._marks.append(tag("text", text, x=x, y=y + 4, class_="name"))

    def explain(self, name: object, colour: str, dashes: str = "none") -> None:
        """Add an entry to the legend."""
        width = 8 if dashes == "none" else 2
        stroke = tag(
            "path", d="M0 5h22", stroke=colour, stroke_width=width, stroke_dasharray=dashes
        )
        sample = tag("svg", stroke, width=22, height=10)
        self._legend.append(tag("li", sample, tag("bdi", shorten(name, 48)), title=name))

    def render(self, description: str) -> Markup:
        box = f"0 0 {self._width} {self._height}"
        picture = tag(
            "svg", *self._frame(), *self._marks, viewBox=box, role="img", aria_label=description
        )
        legend = tag("ul", *self._legend, class_="legend")
        return tag("figure", picture, legend, style=f"max-width:{self._width}px")

    def _place(self, xs: ArrayLike, ys: ArrayLike) -> list[tuple[float, float]]:
        across = _LEFT + self._x.share(xs) * (self._width - _LEFT - _RIGHT)
        down = _TOP + (1 - self._y.share(ys)) * (self._height - _TOP - _BOTTOM)
        return [(x, y) for x, y in zip(across.tolist(), down.tolist(), strict=True) if y == y]

    def _frame(self) -> Iterable[Markup]:
        right, bottom = self._width - _RIGHT, self._height - _BOTTOM
        for value in self._x.ticks():
            ((x, _),) = self._place([value], [self._y.low])
            yield tag("line", x1=x, x2=x, y1=_TOP, y2=bottom)
            yield tag("text", self._x.show(value), x=x, y=bottom + 17)
        for value in self._y.ticks():
            ((_, y),) = self._place([self._x.low], [value])
            yield tag("line", x1=_LEFT, x2=right, y1=y, y2=y)
            yield tag("text", self._y.show(value), x=_LEFT - 7, y=y + 4, class_="end")
        yield tag("text", self._x.title, x=(_LEFT + right) / 2, y=self._height - 6)
        yield tag("text", self._y.title, x=-(_TOP + bottom) / 2, y=14, transform="rotate(-90)")
