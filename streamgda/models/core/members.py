"""A model's recipe: its members, and the structs in which they keep their statistics.

A new kind of member is a recipe here, a struct in `kernels.state`, and its kernels.
"""

from __future__ import annotations

import functools
import math
from typing import NamedTuple

import msgspec

from streamgda.data.limits import MAX_WORDS_A_SAMPLE
from streamgda.kernels import state
from streamgda.kernels.linalg import padded
from streamgda.kernels.runtime.language import LANES
from streamgda.kernels.runtime.structs import Layout
from streamgda.kernels.state import AUTOMATIC, DIAGONAL, PER_CLASS, POOLED


class GaussianRecipe(msgspec.Struct, frozen=True, tag="gaussian"):
    name: str
    shape: int
    regularization: float | None  # None sets itself
    half_life: float | None = None
    shrinkage: float = 0.0
    tails: float | None = None
    factors: bool = False  # categories with few values enter the covariance

    @property
    def memory(self) -> str:
        """Members with one half-life and the same columns share their moments."""
        half_life = "" if self.half_life is None else f"-{float(self.half_life)!r}"
        return f"memory{half_life}{'-factors' * self.factors}"


class LatestLabels(msgspec.Struct, frozen=True, tag="latest labels"):
    """A voter for the last few labels."""

    name: str = "latest labels"


Member = GaussianRecipe | LatestLabels


class Recipe(NamedTuple):
    """All that shapes a model's structs. The first member is a Gaussian."""

    members: tuple[Member, ...]
    alpha: float
    ddof: float
    fixed_priors: bool
    textbook: bool
    guarding: bool
    sparse: bool
    has_text: bool
    costs: int
    has_thresholds: bool

    @property
    def gaussians(self) -> list[GaussianRecipe]:
        return [member for member in self.members if isinstance(member, GaussianRecipe)]

    @property
    def has_factors(self) -> bool:
        return any(member.factors for member in self.gaussians)

    @property
    def voters(self) -> int:
        return len(self.members) if len(self.members) > 1 else 0


class Sizes(NamedTuple):
    classes: int = 0
    features: int = 0
    categorical: int = 0
    values: int = 0
    columns: int = 0

    @property
    def axes(self) -> dict[str | int, int]:
        return dict(zip("kdfvc", self, strict=True))


@functools.lru_cache(64)
def lay_out(recipe: Recipe, room: Sizes) -> Layout:
    words = MAX_WORDS_A_SAMPLE * recipe.has_text
    layout = Layout(room.axes | {"m": recipe.voters, "w": words, "x": recipe.costs})
    sample = layout.add(state.Sample, "sample")
    columns = layout.add(state.Sample, "columns", {"d": "c"})
    memories: dict[str, int] = {}
    gaussians = []
    for member in recipe.gaussians:
        if member.memory not in memories:
            row = columns if member.factors else sample
            memories[member.memory] = _add_memory(layout, recipe, member, row)
        gaussians.append(_add_gaussian(layout, recipe, member, room, memories))
    kinds = [type(member) for member in recipe.members]
    latest = kinds.index(LatestLabels) if LatestLabels in kinds else -1
    mixed, deciding = recipe.voters > 0, recipe.costs or recipe.has_thresholds
    layout.add(
        state.Statistics,
        "model",
        sample=sample,
        categories=layout.add(state.Categories, "categories"),
        factors=layout.add(
            state.Factors,
            "factors",
            sample=columns,
            kept=recipe.has_factors,
            used=not recipe.textbook,
        ),
        ranges=layout.add(state.Ranges, "ranges", guarding=recipe.guarding),
        memories=list(memories.values()),
        gaussians=gaussians,
        mix=layout.add(
            state.Mix, "mix", {} if mixed else dict.fromkeys("kdf", 0), latest_voter=latest
        ),
        decision=layout.add(
            state.Decision,
            "decision",
            {"t": "k" if recipe.has_thresholds else 0, "k": "k" if deciding else 0},
        ),
        sparse=recipe.sparse,
    )
    layout.finish()
    return layout


def _add_memory(layout: Layout, recipe: Recipe, member: GaussianRecipe, sample: int) -> int:
    name, axes, half_life = member.memory, {"d": "c" if member.factors else "d"}, member.half_life
    recent = layout.add(state.Moments, f"{name}.recent", axes)
    return layout.add(
        state.Memory,
        name,
        axes,
        sample=sample,
        recent=recent,
        lasting=recent if half_life is None else layout.add(state.Moments, f"{name}.lasting", axes),
        has_factors=member.factors,
        half_life=half_life or math.inf,
        lasting_half_life=max(8.0 * (half_life or math.inf), 1000.0),
        alpha=recipe.alpha,
        ddof=recipe.ddof,
        fixed_priors=recipe.fixed_priors,
    )


def _add_gaussian(
    layout: Layout, recipe: Recipe, member: GaussianRecipe, room: Sizes, memories: dict[str, int]
) -> int:
    shape, width = member.shape, room.columns if member.factors else room.features
    groups: str | int = 1 if shape == POOLED else "k"
    shrinkage, has_matrix = 1.0 if shape == POOLED else member.shrinkage, shape != DIAGONAL
    axes: dict[str, str | int] = {
        "d": "c" if member.factors else "d",
        "g": groups,
        "p": groups if has_matrix else 0,
        "o": "k" if shape == PER_CLASS else 0,
        "s": int(shrinkage > 0),
        "n": 0 if has_matrix else "k",
        "l": "k" if shape == POOLED else 0,
        "q": min(max(padded(width) // 8, 4), 32) * has_matrix,
        "e": width + LANES * (width > 64),  # rows a power of two apart would share cache lines
        "b": (width // 2 + 1) * has_matrix,
    }
    return layout.add(
        state.Gaussian,
        member.name,
        axes,
        memory=memories[member.memory],
        memory_index=list(memories).index(member.memory),
        shape=shape,
        regularization=AUTOMATIC if member.regularization is None else member.regularization,
        shrinkage=shrinkage,
        tails=member.tails or math.inf,
        voter=recipe.members.index(member),
    )


def room_for(sizes: Sizes, room: Sizes) -> Sizes:
    """Growing by one would copy everything each time. Spare room is cheap while it is small."""
    classes, features, categorical, values, columns = (
        had if size <= had else max(size, had + had // 8)
        for had, size in zip(room, sizes, strict=True)
    )
    if classes > room.classes and classes * features**2 < 2**14:
        classes = max(classes, 8, 4 * room.classes)
    if values > room.values:
        values += 64 + min(values // 2, 2**20 // max(classes, 1))
    if room.columns < columns < 256 and columns > sizes.features:  # more levels are likely to come
        columns += columns // 2
    return Sizes(classes, padded(features), categorical, values, padded(columns))
