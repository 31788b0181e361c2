"""The arrays behind a model: their allocation, growth, and link to the kernels."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamgda.errors import LimitError
from streamgda.kernels import entry
from streamgda.kernels.compile import link, without_dispatch
from streamgda.kernels.linalg import padded
from streamgda.kernels.state import (
    DIAGONAL,
    PER_CLASS,
    POOLED,
    Core,
    Member,
    Memory,
    Moments,
    Sample,
)
from streamgda.limits import MAX_BYTES

Arrays = dict[str, NDArray[Any]]
_CLOCK = ("elapsed", "tally_elapsed", "uneven")
_CACHE_LINE = 64


class Gaussian(NamedTuple):
    """The recipe for one member."""

    shape: int
    regularization: float
    half_life: float | None = None
    shrinkage: float = 0.0
    tails: float | None = None


class Recipe(NamedTuple):
    members: Sequence[Gaussian]
    alpha: float
    ddof: float
    fixed_priors: bool
    learning_rate: float = 0.0
    discount: float = 1.0


class Sizes(NamedTuple):
    classes: int = 0
    features: int = 0
    texts: int = 0
    values: int = 0


class Engine:
    def __init__(self, recipe: Recipe) -> None:
        self.recipe = recipe
        self.core = _assemble(recipe)
        self.sizes = self._room = Sizes()
        self.handle: Any = None
        self._allocate(self._room)
        self.predict_row = self._on_first_call("predict_row", b"")
        self.forecast_row = self._on_first_call("forecast_row", b"", np.empty(0))
        self.learn_row = self._on_first_call("learn_row", b"", 0, 1.0)
        self.learn_late_row = self._on_first_call("learn_late_row", b"", 0, 1.0, np.empty((0, 0)))

    def _on_first_call(self, name: str, *example: Any) -> Callable[..., int]:
        """Compile a row kernel only if it is used: batches and streams never call them."""

        def first_call(*arguments: Any) -> int:
            compiled: Callable[..., int] = getattr(entry, name)
            compiled = without_dispatch(compiled, self.handle, *example)
            setattr(self, name, compiled)
            return compiled(*arguments)

        return first_call

    def check_memory(self, sizes: Sizes) -> None:
        if any(size > room for size, room in zip(sizes, self._room, strict=True)):
            needed = self.bytes_for(sizes)
            if needed > MAX_BYTES:
                raise LimitError(
                    f"{sizes.features:,} numeric features, {sizes.values:,} category values and "
                    f"{sizes.classes:,} classes would take {needed / 2**30:.1f} GiB, past the "
                    f"limit of {MAX_BYTES / 2**30:.0f} GiB; use fewer, or a smaller model "
                    "(LDA keeps one covariance matrix, and NaiveBayes none)"
                )

    def bytes_for(self, sizes: Sizes) -> int:
        return sum(8 * math.prod(shape) for *_, shape in self._layout(sizes))

    def grow(self, sizes: Sizes, sparse: bool) -> None:
        """Make room for new classes, features and values. The learnt state stays as it is."""
        self.check_memory(sizes)
        had, self.sizes = self.sizes, sizes
        room = Sizes(*map(_spare, self._room, sizes))
        room = room._replace(features=padded(room.features))
        if room == self._room and (had.features, had.texts) == (sizes.features, sizes.texts):
            return
        self._allocate(room)
        sample, new = self.core.sample, slice(had.features, sizes.features)
        sample.features, sample.width, sample.texts = (
            sizes.features,
            padded(sizes.features),
            sizes.texts,
        )
        self.core.asked[0] = False
        for memory in self.core.memories:
            if sparse:
                for moments in (memory.recent, memory.lasting):
                    moments.count[:, new] = moments.weight[:, None]
            elif had.classes and sizes.features > had.features:
                memory.status["uneven"] = True
        self.handle = link(self.core, {})

    def fix_priors(self, priors: Sequence[float]) -> None:
        # A finite stand-in for log 0 lets classes tie when all that are known have no prior.
        logs = [math.log(prior) if prior else -1e300 for prior in priors]
        for memory in self.core.memories:
            memory.log_prior[: len(logs)] = logs
        self.core.asked[0] = False

    def refresh(self, keep_fill: bool = False) -> None:
        """Rebuild the caches after the statistics were changed from Python."""
        for memory in self.core.memories:
            memory.status["classes"] = self.sizes.classes
            memory.status["unit"] = 2.0 ** (memory.status["elapsed"] / memory.half_life)
        if self.handle is not None:
            entry.refresh(self.handle, keep_fill)

    def statistics(self) -> Arrays:
        """Views of all that was learnt, without the spare room."""
        views = {
            f"{path}.{field.name}": getattr(part, field.name)[tuple(map(slice, shape))]
            for path, part, field, shape in self._layout(self.sizes)
            if field.metadata["stored"]
        }
        for index, memory in enumerate(self.core.memories):
            views |= {f"memory{index}.{name}": memory.status[name] for name in _CLOCK}
        return views

    def _parts(self) -> Iterator[tuple[str, Any]]:
        yield "core", self.core
        yield "sample", self.core.sample
        for index, memory in enumerate(self.core.memories):
            yield f"memory{index}", memory
            yield f"memory{index}.recent", memory.recent
            if memory.lasting is not memory.recent:
                yield f"memory{index}.lasting", memory.lasting
        for index, member in enumerate(self.core.members):
            yield f"member{index}", member

    def _layout(self, sizes: Sizes) -> Iterator[tuple[str, Any, Any, tuple[int, ...]]]:
        """Each array's place, and its shape at those sizes."""
        axes = dict(zip("kdfv", sizes, strict=True), m=len(self.core.members)) | {"1": 1}
        for path, part in self._parts():
            if isinstance(part, Member):
                axes |= _member_axes(part, sizes.classes)
            for field in dataclasses.fields(part):
                if field.metadata:
                    yield path, part, field, tuple([axes[axis] for axis in field.metadata["axes"]])

    def _allocate(self, room: Sizes) -> None:
        replacements = []
        for _, part, field, shape in self._layout(room):
            old = getattr(part, field.name)
            if old.shape != shape:
                new = _aligned_zeros(shape, old.dtype)
                if field.metadata["blank"]:
                    new[...] = field.metadata["blank"]
                new[tuple(map(slice, old.shape))] = old
                replacements.append((part, field.name, new))
        for part, name, new in replacements:  # only now, in case memory ran out on the way
            setattr(part, name, new)
        self._room = room


def _assemble(recipe: Recipe) -> Core:
    sample = Sample()
    memories: dict[float | None, Memory] = {}
    for half_life in dict.fromkeys(member.half_life for member in recipe.members):
        recent = Moments()
        memory = memories[half_life] = Memory(
            sample,
            recent,
            lasting=recent if half_life is None else Moments(),
            half_life=float(half_life or math.inf),
            lasting_half_life=max(8.0 * (half_life or math.inf), 1000.0),
            alpha=float(recipe.alpha),
            ddof=float(recipe.ddof),
            fixed_priors=recipe.fixed_priors,
        )
        memory.status["unit"] = 1.0
    members = tuple(
        Member(
            memories[member.half_life],
            member.shape,
            float(member.regularization),
            shrinkage=1.0 if member.shape == POOLED else float(member.shrinkage),
            tails=float(member.tails or math.inf),
        )
        for member in recipe.members
    )
    return Core(sample, tuple(memories.values()), members, recipe.learning_rate, recipe.discount)


def _member_axes(member: Member, classes: int) -> dict[str, int]:
    groups = 1 if member.shape == POOLED else classes
    return {
        "g": groups,
        "p": 0 if member.shape == DIAGONAL else groups,
        "o": classes if member.shape == PER_CLASS else 0,
        "s": int(member.shrinkage > 0),
        "n": classes if member.shape == DIAGONAL else 0,
        "l": classes if member.shape == POOLED else 0,
    }


def _spare(room: int, needed: int) -> int:
    """Grow by an eighth at least: one at a time would copy everything each time."""
    return room if needed <= room else max(needed, room + room // 8)


def _aligned_zeros(shape: tuple[int, ...], dtype: np.dtype[Any]) -> NDArray[Any]:
    """Vector loads that straddle cache lines take up to twice as long."""
    size = math.prod(shape) * dtype.itemsize
    raw = np.zeros(size + _CACHE_LINE, np.uint8)
    start = -raw.ctypes.data % _CACHE_LINE
    return raw[start : start + size].view(dtype).reshape(shape)
