"""Users' text, made safe for a terminal."""

import re

# Control codes, line separators, direction overrides, and surrogates, which cannot be encoded.
_UNSAFE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def plain(value: object) -> str:
    r"""One line of text, with control codes spelled out.

    >>> print(plain("a\x1b[2Jb\n"))
    a\x1b[2Jb\n
    """
    return _UNSAFE.sub(lambda match: ascii(match[0])[1:-1], str(value))
