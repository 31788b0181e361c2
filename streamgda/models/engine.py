"""The arrays behind a model: their allocation, growth, and link to the kernels."""

from __future__ import annotations

import dataclasses
import functools
import math
import operator
import weakref
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamgda.data.limits import MAX_BYTES
from streamgda.errors import LimitError
from streamgda.kernels import entry
from streamgda.kernels.compile import without_dispatch
from streamgda.kernels.linalg import padded
from streamgda.kernels.state import (
    DIAGONAL,
    NO_PRIOR,
    PER_CLASS,
    POOLED,
    Core,
    Member,
    Memory,
    Moments,
    Sample,
)
from streamgda.kernels.structs import AddressTable

Arrays = dict[str, NDArray[Any]]
RowKernel = Callable[..., int]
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
        self._allocate(self._room)
        for memory in self.core.memories:
            memory.status["unit"] = 1.0
        self.core.mix[:-1] = 1 / len(recipe.members)
        self._table = AddressTable(self.core)
        self.handle = self._table.address
        learn = entry.judge_row if len(recipe.members) > 1 else entry.learn_row
        self.predict_row = self._on_first_call("predict_row", entry.predict_row, b"")
        self.report_row = self._on_first_call("report_row", entry.report_row, b"", np.empty(0))
        self.learn_row = self._on_first_call("learn_row", learn, b"", 0, 1.0)

    def _on_first_call(self, name: str, kernel: RowKernel, *example: Any) -> RowKernel:
        """Compile a row kernel only if it is used: batches and streams never call them."""
        engine = weakref.proxy(self)  # a cycle would hold the arrays until a garbage collection

        def first_call(*arguments: Any) -> int:
            compiled = without_dispatch(kernel, engine.handle, *example)
            setattr(engine, name, compiled)
            return compiled(*arguments)

        return first_call

    def check_memory(self, sizes: Sizes) -> None:
        if not self._fits(sizes):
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
        if not self._fits(sizes):
            self._allocate(self._room_for(sizes))
        elif (had.features, had.texts) == (sizes.features, sizes.texts):
            return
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
        self._table.update()

    def fix_priors(self, priors: Sequence[float]) -> None:
        logs = [math.log(prior) if prior else NO_PRIOR for prior in priors]
        holder = self.core if len(self.core.members) > 1 else self.core.memories[0]
        holder.log_prior[: len(logs)] = logs
        self.core.asked[0] = False

    def refresh(self, restored: bool = False) -> None:
        """Rebuild the caches after the statistics were changed from Python."""
        for memory in self.core.memories:
            memory.status["classes"] = self.sizes.classes
            memory.status["unit"] = 2.0 ** (memory.status["elapsed"] / memory.half_life)
        entry.refresh(self.handle, restored)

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

    def _fits(self, sizes: Sizes) -> bool:
        return all(map(operator.le, sizes, self._room))

    def _room_for(self, sizes: Sizes) -> Sizes:
        """Growing by one would copy everything each time. Spare room is cheap while it is small."""
        classes, features, texts, values = (
            room if size <= room else max(size, room + room // 8)
            for room, size in zip(self._room, sizes, strict=True)
        )
        if classes > self._room.classes and classes * features**2 < 2**14:
            classes = max(classes, 8, 3 * self._room.classes)
        if values > self._room.values:
            values += 64
        return Sizes(classes, padded(features), texts, values)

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
        axes = dict(zip("kdfv", sizes, strict=True), m=len(self.core.members) + 1) | {"1": 1}
        for path, part in self._parts():
            if isinstance(part, Member):
                axes |= _member_axes(part, sizes)
            for field in _array_fields(part.__class__):
                yield path, part, field, tuple(map(axes.__getitem__, field.metadata["axes"]))

    def _allocate(self, room: Sizes) -> None:
        replacements = []
        for _, part, field, shape in self._layout(room):
            old = getattr(part, field.name)
            if old.shape != shape:
                new = _aligned_zeros(shape, old.dtype)
                if field.metadata["blank"]:
                    new[...] = field.metadata["blank"]
                if old.size:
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
        memories[half_life] = Memory(
            sample,
            recent,
            lasting=recent if half_life is None else Moments(),
            half_life=float(half_life or math.inf),
            lasting_half_life=max(8.0 * (half_life or math.inf), 1000.0),
            alpha=float(recipe.alpha),
            ddof=float(recipe.ddof),
            fixed_priors=recipe.fixed_priors,
        )
    members = [
        Member(
            memories[member.half_life],
            member.shape,
            float(member.regularization),
            shrinkage=1.0 if member.shape == POOLED else float(member.shrinkage),
            tails=float(member.tails or math.inf),
        )
        for member in recipe.members
    ]
    return Core(sample, list(memories.values()), members)


@functools.cache
def _array_fields(struct: type) -> list[dataclasses.Field[Any]]:
    return [field for field in dataclasses.fields(struct) if field.metadata]


def _member_axes(member: Member, sizes: Sizes) -> dict[str, int]:
    classes = sizes.classes
    groups = 1 if member.shape == POOLED else classes
    return {
        "g": groups,
        "p": 0 if member.shape == DIAGONAL else groups,
        "o": classes if member.shape == PER_CLASS else 0,
        "s": int(member.shrinkage > 0),
        "n": classes if member.shape == DIAGONAL else 0,
        "q": 0 if member.shape == DIAGONAL else min(max(padded(sizes.features // 16), 4), 32),
        "l": classes if member.shape == POOLED else 0,
    }


def _aligned_zeros(shape: tuple[int, ...], dtype: np.dtype[Any]) -> NDArray[Any]:
    """Vector loads that straddle cache lines take up to twice as long."""
    size = math.prod(shape) * dtype.itemsize
    raw = np.zeros(size + _CACHE_LINE, np.uint8)
    start = -raw.ctypes.data % _CACHE_LINE
    return raw[start : start + size].view(dtype).reshape(shape)
