"""Going on with a model that has no room for some of a batch."""

from __future__ import annotations

import numpy as np

from streamgda.data.steps import NO_LABEL, Predictions, Steps
from streamgda.data.table import Table
from streamgda.errors import StreamGDAError
from streamgda.models.base import Model


def run_what_fits(
    model: Model, table: Table, steps: Steps
) -> tuple[Predictions, dict[int, StreamGDAError]]:
    """Also return the steps that the model cannot learn after those before them, and why."""
    try:
        return model.run(table, steps), {}
    except StreamGDAError:
        taken, errors = np.zeros(len(steps.rows), bool), {}
    parts = [np.flatnonzero(steps.labels != NO_LABEL)]
    while parts:
        part = parts.pop()
        taken[part] = True
        try:
            model.check(table, steps.take(taken))
        except StreamGDAError as error:
            taken[part] = False
            if len(part) > 1:
                parts += np.array_split(part, 2)[::-1]
            else:
                errors[int(part[0])] = error
    return model.run(table, steps.without_labels(list(errors))), errors
