"""Replay a real stream through every model: `make demo`."""

import subprocess
import sys
import tempfile
from pathlib import Path

from examples.segments import write_segments


def main() -> None:
    models = [f"--model={kind}" for kind in ("lda", "qda", "nb", "mda", "adaptive")]
    arguments = ["replay", "segments.csv", "--target=segment", *models]
    with tempfile.TemporaryDirectory() as folder:
        rows = write_segments(Path(folder, "segments.csv"))
        print(f"{rows:,} patches of outdoor images. Each is predicted, scored and then learnt.")
        print("The first run also compiles the models; later runs start at once.\n")
        print("$ streamgda", *arguments, end="\n\n", flush=True)
        command = Path(sys.executable).with_name("streamgda")
        sys.exit(subprocess.call([command, *arguments], cwd=folder))


if __name__ == "__main__":
    main()
