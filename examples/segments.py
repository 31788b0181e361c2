"""Write the image segments that ship in River as CSV: `python examples/segments.py FILE`."""

import csv
import sys
from pathlib import Path

from river import datasets


def write_segments(path: Path) -> int:
    """Returns the number of rows. The class is the column `segment`."""
    rows = [{**x, "segment": y} for x, y in datasets.ImageSegments()]
    with path.open("w", newline="") as file:
        writer = csv.DictWriter(file, list(rows[0]))
        writer.writeheader()
        writer.writerows(rows)
    return len(rows)


if __name__ == "__main__":
    write_segments(Path(sys.argv[1]))
