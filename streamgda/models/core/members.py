"""A model's recipe: its members, and the structs in which they keep their statistics.

A new kind of member is a recipe here, a struct in `kernels.state`, and its kernels.
"""

from __future__ import annotations

import functools
import math
from typing import NamedTuple

import msgspec

from streamgda.data.limits import MAX_FEATURES, MAX_WORDS_A_SAMPLE
from streamgda.kernels import state
from streamgda.kernels.linalg import padded
from streamgda.kernels.mixture.state import BINS, GROUPS, Bins, Components, DistanceMetric, Mixture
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
    largest_cost: float = math.inf  # with more cells in its covariances, it abstains

    @property
    def memory(self) -> str:
        """Members with one half-life and the same columns share their moments."""
        half_life = "" if self.half_life is None else f"-{float(self.half_life)!r}"
        return f"memory{half_life}{'-factors' * self.factors}"


class LatestLabels(msgspec.Struct, frozen=True, tag="latest labels"):
    """A voter for the last few labels."""

    name: str = "latest labels"


class MixtureRecipe(msgspec.Struct, frozen=True, tag="mixture"):
    components: int
    half_life: float | None = None


class BinsRecipe(msgspec.Struct, frozen=True, tag="bins"):
    """It needs a mixture, whose scale it shares."""

    largest_cost: int  # with more features times classes, it abstains
    name: str = "bins"


class Dropped(msgspec.Struct, frozen=True, tag="dropped"):
    """The place of a member that the model has outgrown."""

    name: str


Member = GaussianRecipe | LatestLabels | MixtureRecipe | BinsRecipe | Dropped
_RECENT_LOSS, _LASTING_LOSS = 350, 4000  # half-lives
_WAITING_ROWS, _WAITING_CELLS = 4096, 2**18


class Voter(NamedTuple):
    name: str
    member: Member
    weight: float  # its first; negative if its memory is short, so that it has no lasting say


@functools.lru_cache(64)
def voters_of(members: tuple[Member, ...]) -> list[Voter]:
    """Until a mix that follows drift has lasting evidence, it relies on the exact statistics."""
    voters: list[Voter] = []
    drifts = LatestLabels() in members
    whole, local = (0.3, 0.36) if drifts else (0.4, 0.5)
    for member in members if len(members) > 1 else ():
        if isinstance(member, MixtureRecipe):
            voters += Voter("mda", member, local), Voter("mda-broad", member, local / 3)
            voters += [Voter("mda-recent", member, -1)] * drifts
        elif isinstance(member, GaussianRecipe) and not (drifts and member.half_life):
            voters.append(Voter(member.name, member, whole))
        else:
            voters.append(Voter(member.name, member, 0 if member.name == "bins" else -1))
    return voters


def abstains(member: Member, classes: int, features: int) -> bool:
    """Whether the member costs too much to vote. The kernels go by the same rule."""
    if isinstance(member, GaussianRecipe):
        return (classes if member.shape == PER_CLASS else 1) * features**2 > member.largest_cost
    if isinstance(member, BinsRecipe):
        return classes * features > member.largest_cost
    return isinstance(member, Dropped)


def _afford(member: Member, features: int) -> Member:
    if isinstance(member, MixtureRecipe) or not abstains(member, 2, features):
        return member
    if isinstance(member, GaussianRecipe) and member.half_life is None:  # the model reads its means
        return msgspec.structs.replace(member, shape=DIAGONAL, largest_cost=math.inf)
    return Dropped(member.name)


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
        return len(voters_of(self.members))

    def within(self, features: int) -> Recipe:
        """Members that would abstain even among few classes give up their tables for good."""
        return self._replace(members=tuple(_afford(one, features) for one in self.members))

    def shared_with(self, other: Recipe) -> Recipe:
        """Without the tables that either has given up."""
        pairs = zip(self.members, other.members, strict=True)
        kept = (theirs if theirs == _afford(ours, MAX_FEATURES) else ours for ours, theirs in pairs)
        return self._replace(members=tuple(kept))

    def voter(self, member: Member) -> int:
        """Where the member's votes start, or -1."""
        members = [voter.member for voter in voters_of(self.members)]
        return members.index(member) if member in members else -1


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
    lanes = {"K": padded(room.classes), "M": padded(recipe.voters)}
    layout = Layout(room.axes | lanes | {"m": recipe.voters, "w": words, "x": recipe.costs})
    sample = layout.add(state.Sample, "sample")
    columns = layout.add(state.Sample, "columns", {"d": "c"})
    memories: dict[str, int] = {}
    gaussians = []
    for member in recipe.gaussians:
        if member.memory not in memories:
            row = columns if member.factors else sample
            memories[member.memory] = _add_memory(layout, recipe, member, row)
        gaussians.append(_add_gaussian(layout, recipe, member, room, memories))
    deciding = recipe.costs or recipe.has_thresholds
    mixtures, bins = [], []
    for one in recipe.members:
        if isinstance(one, MixtureRecipe):
            mixtures.append(_add_mixture(layout, recipe, one))
        elif isinstance(one, BinsRecipe):
            voter, cost = recipe.voter(one), one.largest_cost
            bins.append(layout.add(Bins, "bins", {"b": BINS + 2}, voter=voter, largest_cost=cost))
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
        mixtures=mixtures,
        bins=bins,
        mix=_add_mix(layout, recipe, room),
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
        "r": 32 * (shape == POOLED and width >= 64 and not recipe.voters),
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
        voter=recipe.voter(member),
        largest_cost=member.largest_cost,
    )


def _add_mixture(layout: Layout, recipe: Recipe, member: MixtureRecipe) -> int:
    # Rows of positions that lay a power of two apart would share cache lines.
    axes = {"n": member.components, "p": (member.components + 15) // 32 * 32 + 16, "g": GROUPS}
    return layout.add(
        Mixture,
        "mixture",
        axes,
        components=layout.add(Components, "mixture.components", axes),
        numbers=layout.add(DistanceMetric, "mixture.numbers", axes),
        categories=layout.add(DistanceMetric, "mixture.categories", {**axes, "d": "f"}),
        voter=recipe.voter(member),
        votes=sum(voter.member == member for voter in voters_of(recipe.members)),
        half_life=member.half_life or math.inf,
        absent=0.0 if recipe.sparse else math.nan,
    )


def _add_mix(layout: Layout, recipe: Recipe, room: Sizes) -> int:
    latest, cells = recipe.voter(LatestLabels()), recipe.voters * room.classes
    waiting = _WAITING_CELLS // cells if latest >= 0 and cells else 0
    return layout.add(
        state.Mix,
        "mix",
        {"k": "k" if recipe.voters else 0, "r": min(waiting, _WAITING_ROWS)},
        latest_voter=latest,
        recent=layout.add(state.Blend, "mix.recent", retention=0.5 ** (1 / _RECENT_LOSS)),
        lasting=layout.add(state.Blend, "mix.lasting", retention=0.5 ** (1 / _LASTING_LOSS)),
    )


def room_for(recipe: Recipe, sizes: Sizes, room: Sizes) -> Sizes:
    """Growing by one would copy everything each time. Spare room is cheap while it is small."""
    classes, features, categorical, values, columns = (
        had if size <= had else max(size, had + had // 8)
        for had, size in zip(room, sizes, strict=True)
    )
    has_matrices = any(member.shape == PER_CLASS for member in recipe.gaussians)
    if classes > room.classes and classes * features * (features if has_matrices else 2) < 2**14:
        classes = max(classes, 8, 4 * room.classes)
    if values > room.values:
        values += 64 + min(values // 2, 2**20 // max(classes, 1))
    if room.columns < columns < 256 and columns > sizes.features:  # more levels are likely to come
        columns += columns // 2
    features = padded(features)
    # The cells of a column would otherwise share cache lines.
    features += LANES * (features > 0 and features % 256 == 0)
    return Sizes(classes, features, categorical, values, padded(columns))
