"""`streamgda inspect`."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument

from consumers.cli.options import AsJson

if TYPE_CHECKING:
    from rich.table import Table

    from streamgda.models.base import Model

_MOST_MEANS = 6  # classes whose means fit side by side
_MOST_VALUES = 5


def inspect(
    model: Annotated[Path, Argument(help="A saved model.", metavar="MODEL")],
    as_json: AsJson = False,
) -> None:
    """Describe a saved model: its settings, classes and features."""
    from consumers.cli.terminal import console
    from streamgda.models.catalogue import load

    facts = _facts(load(model))
    if as_json:
        import msgspec

        print(json.dumps(msgspec.json.decode(msgspec.json.encode(facts, enc_hook=str))))
        return
    for table in _tables(facts):
        if table.row_count:
            console().print(table, "")


def _facts(model: "Model") -> dict[str, Any]:
    counts, means = model.counts, model.means
    settings = dict(model.settings)
    if isinstance(settings["priors"], dict):
        settings["priors"] = {str(label): p for label, p in settings["priors"].items()}
    return {
        "model": model.kind,
        "samples": model.samples,
        "settings": settings,
        "classes": model.classes,
        "counts": [float(counts[label]) for label in model.classes],
        "features": model.features,
        "means": [means[label].tolist() for label in model.classes],
        "categories": {str(name): list(values) for name, values in model.categories.items()},
        "weights": getattr(model, "weights", {}),
        "metadata": model.metadata,
        "notes": list(model.notes),
    }


def _tables(facts: dict[str, Any]) -> "list[Table]":
    from consumers.cli.terminal import listing
    from streamgda.events.documents import listed

    metadata = dict(facts["metadata"])
    fields = metadata.pop("fields", None)
    options = facts["settings"] | (fields if isinstance(fields, dict) else {}) | metadata
    settings = [(name, value) for name, value in options.items() if value not in (None, [])]
    total = sum(facts["counts"]) or 1
    by_size = sorted(range(len(facts["classes"])), key=lambda k: -facts["counts"][k])
    classes = [(facts["classes"][k], facts["counts"][k]) for k in by_size]
    largest = by_size[:_MOST_MEANS]
    means = [
        (name, *(f"{facts['means'][k][slot]:.6g}" for k in largest))
        for slot, name in enumerate(facts["features"])
    ]
    some = "each class" if largest == by_size else "the largest classes"
    title = f"{facts['model']}: {facts['samples']:,} samples, {len(classes):,} classes"
    return [
        listing(title, ["setting", "value"], [], settings),
        listing(
            "Classes",
            ["label"],
            ["weight", "share"],
            [(label, f"{count:,.10g}", f"{count / total:.1%}") for label, count in classes],
        ),
        listing(
            f"Numbers: the mean in {some}",
            ["feature"],
            [c for c, _ in classes[:_MOST_MEANS]],
            means,
        ),
        listing(
            "Categories",
            ["feature", "values"],
            [],
            [(name, listed(values, _MOST_VALUES)) for name, values in facts["categories"].items()],
        ),
        listing(
            "Members",
            ["member"],
            ["weight"],
            [(k, f"{w:.1%}") for k, w in facts["weights"].items()],
        ),
        listing("Notes", ["note"], [], [(note,) for note in facts["notes"]]),
    ]
