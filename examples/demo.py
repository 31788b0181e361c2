"""Replay a real stream through all four models: the image segments that ship in River."""

import csv
import subprocess
import sys
import tempfile
from pathlib import Path

from river import datasets


def main() -> None:
    rows = [{**x, "segment": y} for x, y in datasets.ImageSegments()]
    models = ["--model=lda", "--model=qda", "--model=nb", "--model=adaptive"]
    arguments = ["replay", "segments.csv", "--target=segment", *models]
    print(f"{len(rows):,} patches of outdoor images. Each is predicted, scored and then learnt.")
    print("The first run also compiles the models; later runs start at once.\n")
    print("$ streamgda", *arguments, end="\n\n", flush=True)
    with tempfile.TemporaryDirectory() as folder:
        with Path(folder, "segments.csv").open("w", newline="") as file:
            writer = csv.DictWriter(file, list(rows[0]))
            writer.writeheader()
            writer.writerows(rows)
        command = Path(sys.executable).with_name("streamgda")
        sys.exit(subprocess.call([command, *arguments], cwd=folder))


if __name__ == "__main__":
    main()
