"""Time every way into streamgda beside its fastest peer, and print the tables in Markdown."""

import argparse
import os
import platform

from benchmarks import (
    accuracy,
    batches,
    daemon,
    footprint,
    labels,
    monitoring,
    replay,
    rows,
    schemas,
)

MODULES = [rows, batches, replay, labels, monitoring, footprint, accuracy, daemon, schemas]


def main():
    groups = {module.__name__.split(".")[-1]: module.PARTS for module in MODULES}
    parts = {part.__name__: [part] for module in MODULES for part in module.PARTS} | groups
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("names", nargs="*", help=f"any of {', '.join(parts)}; default: all")
    names = parser.parse_args().names or groups
    if unknown := [name for name in names if name not in parts]:
        parser.error(f"no benchmark is named {unknown[0]!r}")
    print(f"Python {platform.python_version()}, {os.cpu_count()} cores, {platform.machine()}")
    for name in names:
        for part in parts[name]:
            part()


main()
