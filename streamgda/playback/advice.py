"""Signs that a file's results will mislead."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Collection, Hashable, Iterable, Iterator, Mapping

import numpy as np
from numpy.typing import NDArray

from streamgda.data.table import MISSING, Table

_ENOUGH_ROWS = 20
_ID_NAME = re.compile(r"(?i:(^|[^a-z])(id|uuid|guid|index))$|[a-z]I[dD]$")


def about_features(leading: Table, text: Collection[Hashable]) -> Iterator[str]:
    """Counters and ids among the features of a file's leading rows."""
    for name, numbers in zip(leading.numeric, leading.numbers.T, strict=True):
        if sign := _numeric_id(str(name), numbers[~np.isnan(numbers)]):
            yield f"{name!r} {sign}, but is used as a feature. Leave it out with --ignore."
    for name, codes, values in zip(
        leading.textual, leading.codes.T, leading.categories, strict=True
    ):
        if name in text:
            continue
        present = np.count_nonzero(codes != MISSING)
        if present >= _ENOUGH_ROWS and 2 * len(values) > present:
            yield (
                f"{name!r} has {len(values):,} different values among its first {present:,}, like"
                " an id or free text. Count its words with --text, or leave it out with --ignore."
            )


def about_spelling(what: str, values: Iterable[Hashable]) -> Iterator[str]:
    """Values that a person would take for one."""
    groups = defaultdict(list)
    for value in values:
        if isinstance(value, str):
            words = unicodedata.normalize("NFKC", value).casefold().rstrip(".").split()
            groups[" ".join(words)].append(value)
    alike = [group for group in groups.values() if len(group) > 1]
    if alike:
        first, second = alike[0][:2]
        way = "case" if first.casefold() == second.casefold() else "case, spacing or punctuation"
        more = f" (and so do {len(alike) - 1} more)" if len(alike) > 1 else ""
        yield f"{what} {first!r} and {second!r} differ only in {way}{more}, and are learnt apart."


def about_order(counts: Mapping[Hashable, int], runs: int) -> Iterator[str]:
    """`runs` is how many unbroken stretches of one label the file has."""
    total = sum(counts.values())
    if len(counts) < 2 or runs >= 1.5 * len(counts):
        return
    runs_if_shuffled = total - sum(count * count for count in counts.values()) / total
    if runs_if_shuffled > 3 * runs:
        yield (
            "The file is sorted by class, so accuracy in file order says little about new data."
            " Shuffle the rows, or put them in the order in which they happened."
        )


def _numeric_id(name: str, numbers: NDArray[np.float64]) -> str | None:
    if len(numbers) < _ENOUGH_ROWS or (numbers % 1).any():
        return None
    # An hour of the day also counts up, but through few values.
    if len(set(numbers.tolist())) < len(numbers) / 4:
        return None
    steps = np.diff(numbers)
    if np.mean(steps == 1) > 0.9 or np.mean(steps == -1) > 0.9:
        return "looks like a row counter"
    if (steps > 0).all():
        return "rises with every row, like an id or a time"
    return "looks like an id" if _ID_NAME.search(name) else None
