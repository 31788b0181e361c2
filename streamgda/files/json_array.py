"""A JSON array of objects, or indented objects one after another. Positions count the objects."""

import codecs
import json
import re
from collections.abc import Iterator

import numpy as np

from streamgda.events.blocks import Documents
from streamgda.files import lines
from streamgda.files.base import FileError, FileReader

START = re.compile(rb'\s*(\[\s*(\{\s*["}]|\[|\]\s*$)|\{[ \t]*[\r\n]\s*")')
_BETWEEN = re.compile(r"[\s,]*")


class JsonArray(FileReader):
    """Finds where each element ends with Python's own parser, the one that also reads NaN."""

    kind = "json"

    def __init__(self, text: lines.LineStream) -> None:
        super().__init__()
        self._text, self._in_array = text, False

    def _blocks(self, as_text: bool) -> Iterator[Documents]:
        decode = codecs.getincrementaldecoder("utf-8")("surrogateescape").decode
        rest, seen, last = decode(self._text.start), 0, False
        while not last:
            size = max(lines.BLOCK_SIZE, len(rest))
            more = self._text.read(size)
            last = len(more) < size
            values, rest, cause = self._split(rest + decode(more, last))
            if values:
                yield Documents(values, seen + 1 + np.arange(len(values)))
            seen += len(values)
            if len(rest) > lines.LONGEST_LINE or (last and (rest or self._in_array)):
                over = "" if last else f" over {lines.LONGEST_LINE >> 20} MiB or"
                raise FileError(f"element {seen + 1:,} of the JSON is{over} damaged: {cause}")

    def _split(self, text: str) -> tuple[list[bytes], str, str]:
        """The whole elements, the text after them, and why that is not an element."""
        values, at, parse = list[bytes](), 0, json.JSONDecoder(parse_float=len).raw_decode
        while (gap := _BETWEEN.match(text, at)) and (at := gap.end()) < len(text):
            if text[at] == "[]"[self._in_array]:
                at, self._in_array = at + 1, not self._in_array
                continue
            try:
                end = parse(text, at)[1]
            except (ValueError, RecursionError) as error:
                return values, text[at:], getattr(error, "msg", str(error))
            if self._in_array and end == len(text):  # a number may go on
                break
            values.append(text[at:end].encode(errors="surrogateescape"))
            at = end
        return values, text[at:], "the file is cut off"
