"""Opening a model file of format 1, which held no recipe and no ranges."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamgda.kernels.mixing import CLEAR_LEAD
from streamgda.kernels.ranges import MATURE
from streamgda.kernels.state import DIAGONAL, LEVELS, PER_CLASS, POOLED
from streamgda.models.core import growth, storage
from streamgda.models.core.members import GaussianRecipe, LatestLabels, voters_of
from streamgda.models.core.state import Contents, ModelState

ADAPTIVE: tuple[GaussianRecipe | LatestLabels, ...] = (
    GaussianRecipe("qda", PER_CLASS, 1.0, tails=8.0),
    GaussianRecipe("lda", POOLED, 1.0),
    GaussianRecipe("nb", DIAGONAL, 1.0, tails=8.0),
    GaussianRecipe("qda-300", PER_CLASS, 1.0, half_life=300.0, tails=8.0),
    GaussianRecipe("lda-10", POOLED, 0.1, half_life=10.0, tails=8.0),
    LatestLabels(),
)
_ADDED: tuple[str, ...] = ("mixture", "bins", "ranges", "factors", "mix.lasting", "mix.settled")
_ADDED += ("mix.lead", "mix.changes", "mix.chance_changes")
_DEVIATIONS = 8


def read_arrays(
    arrays: dict[str, Any], views: dict[str, NDArray[Any]], gaussians: Sequence[GaussianRecipe]
) -> None:
    """Fill an empty model's statistics. What format 1 had no cells for stays empty."""
    found = _renamed(arrays, gaussians)
    old = {name: view for name, view in views.items() if not name.startswith(_ADDED)}
    for name in ("mix.recent.weights", "mix.recent.curvature", "mix.recent.pull"):
        old[name] = old[name][(slice(len(ADAPTIVE)),) * old[name].ndim]
    storage.read_arrays(found, old)
    views["mix.lead"][...] = 2 * CLEAR_LEAD  # it had only the recent weights
    _estimate_ranges(views, gaussians[0].memory)


def _renamed(arrays: dict[str, Any], gaussians: Sequence[GaussianRecipe]) -> dict[str, Any]:
    """Format 1 numbered its members and memories."""
    memories = dict.fromkeys(member.memory for member in gaussians)
    owners = {f"memory{n}": name for n, name in enumerate(memories)} | {"core": "mix"}
    owners |= {f"member{n}": member.name for n, member in enumerate(gaussians)}
    found = {re.sub(r"^\w+", lambda owner: owners[owner[0]], k): v for k, v in arrays.items()}
    found["model.samples"], found["mix.weights"] = found["mix.samples"], found["mix.mix"]
    found |= {f"mix.recent.{name[4:]}": v for name, v in found.items() if name.startswith("mix.")}
    for name in memories:
        found[f"{name}.uneven"] = np.frombuffer(found[f"{name}.uneven"], bool).astype("<i8").data
    return found


def _estimate_ranges(views: dict[str, NDArray[Any]], memory: str) -> None:
    """No value lay further from its class's mean than the root of the sum of squares."""
    count, mean, squares = (
        views[f"{memory}.recent.{part}"] for part in ("count", "mean", "squares")
    )
    reach = np.sqrt(squares / np.maximum(count / _DEVIATIONS**2, 1))
    had = count > 0
    low = np.where(had.any(0), np.where(had, mean - reach, np.inf).min(0), 0)
    high = np.where(had.any(0), np.where(had, mean + reach, -np.inf).max(0), 0)
    views["ranges.levels"][...] = np.linspace(low, high, LEVELS)
    views["ranges.distinct"][...] = np.where(high > low, LEVELS, had.any(0))
    views["ranges.changes"][...] = np.where(high > low, np.clip(count.sum(0) - 1, 0, MATURE), 0)
    views["ranges.estimated"][...] = True


def has_old_members(state: ModelState) -> bool:
    names = [voter.name for voter in voters_of(state.recipe.members)]
    return names[: len(ADAPTIVE)] == [member.name for member in ADAPTIVE]


def renew(state: ModelState, old: ModelState) -> None:
    """Fill an empty mix of today's members from one that has format 1's as well."""
    names, arrays, notes = old.contents()
    names.columns = list(range(len(names.numeric)))  # its categories go on by counts
    arrays |= {re.sub(r"^memory\.", "memory-factors.", name): a for name, a in arrays.items()}
    had = [voter.name for voter in voters_of(old.recipe.members)]
    kept = [had.index(voter.name) for voter in voters_of(state.recipe.members)]
    for name, array in arrays.items():
        if name.startswith(("mix.recent.", "mix.lasting.")) and array.ndim:
            arrays[name] = array[np.ix_(*[kept] * array.ndim)]
    growth.fill_from(state, Contents(names, arrays, notes))
