"""HTML and SVG elements. Whatever is not itself an element is escaped, so text stays text."""

import colorsys
import html
from collections.abc import Iterable

# Okabe and Ito's colours, which stay apart under the common kinds of colour blindness.
_COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000")
_GOLDEN_TURN = 0.381966


class Markup(str):
    """Text that is already safe to put in a page."""


def tag(name: str, *children: object, **attributes: object) -> Markup:
    """An element. `class_` and `text_anchor` stand for `class` and `text-anchor`.

    >>> print(tag("td", "<b>x</b>", tag("i", 1), class_="label"))
    <td class="label">&lt;b&gt;x&lt;/b&gt;<i>1</i></td>
    """
    written = "".join(
        f' {key.rstrip("_").replace("_", "-")}="{_escape(value)}"'
        for key, value in attributes.items()
    )
    return Markup(f"<{name}{written}>{join(children)}</{name}>")


def join(parts: Iterable[object]) -> Markup:
    return Markup("".join(part if isinstance(part, Markup) else _escape(part) for part in parts))


def shorten(label: object, length: int) -> str:
    """Cut the middle, since long labels often differ only at one end."""
    text = str(label)
    return text if len(text) <= length else f"{text[: length * 2 // 3]}…{text[-length // 3 + 1 :]}"


def colours(count: int) -> list[str]:
    return list(_COLOURS[:count]) if count <= len(_COLOURS) else shades(count)


def shades(count: int) -> list[str]:
    """Any number of colours, each far in hue from the one before."""
    parts = (
        colorsys.hls_to_rgb((0.6 + i * _GOLDEN_TURN) % 1, (0.32, 0.54, 0.42)[i % 3], 0.65)
        for i in range(count)
    )
    return ["#" + bytes(round(255 * part) for part in shade).hex() for shade in parts]


def _escape(value: object) -> str:
    text = f"{value:.1f}" if isinstance(value, float) else str(value)
    if not text.isprintable():  # control codes, and marks that turn the direction of text
        text = "".join(c if c.isprintable() or c in "\u200c\u200d" else repr(c)[1:-1] for c in text)
    return html.escape(text)
