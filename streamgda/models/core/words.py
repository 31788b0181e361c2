"""Free text as words."""

from __future__ import annotations

import functools
import re
import unicodedata

from streamgda.data.limits import MAX_WORDS_A_SAMPLE
from streamgda.kernels.rows import Words

_LONGEST_WORD = 40
# Thai, Lao, Tibetan, Myanmar, Khmer, kana and Han put no spaces between words.
_UNSPACED = "\u0e00-\u0fff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff\U00020000-\U0003134f"
_MARKS = "\u0300-\u036f\u0591-\u05c7\u064b-\u065f\u0900-\u0963\u0966-\u0dff"  # not in \w
_SYMBOLS = "$£¥€₹\u2600-\u27bf\U0001f300-\U0001faff"  # currencies and emoji
_ASCII_WORD = re.compile(rf"[a-z0-9_]{{2,{_LONGEST_WORD}}}+|\$")  # quicker than \w


@functools.cache
def _word() -> re.Pattern[str]:
    spaced = rf"(?:[^\W{_UNSPACED}]|[{_MARKS}]){{2,{_LONGEST_WORD}}}"
    return re.compile(rf"([{_UNSPACED}]+)|({spaced}|[{_SYMBOLS}])")


@functools.lru_cache(4)  # a prediction is often followed by learning the same text
def words(text: str) -> Words:
    """In a script without spaces, each character and each pair of neighbours is a word.

    >>> words("WIN £100, a prize!"), words("免费电话")
    (['win', '£', '100', 'prize'], ['免', '费', '电', '话', '免费', '费电', '电话'])
    """
    text = text[: _LONGEST_WORD * MAX_WORDS_A_SAMPLE]
    if text.isascii():
        found = Words(_ASCII_WORD.findall(text.lower()))
    else:
        found = Words()
        for run, word in _word().findall(unicodedata.normalize("NFKC", text).casefold()):
            found += [word] if word else [*run, *map(str.__add__, run, run[1:])]
    del found[MAX_WORDS_A_SAMPLE:]
    return found
