"""One sample at a time.

The built-in functions read a dict or a vector where it lies, which is most of a small model's
step. They decline whatever needs the value rule or a new slot, and Python then loads the sample.
"""

from __future__ import annotations

import math

import numpy as np

from streamgda.data.limits import LARGEST, LARGEST_WEIGHT
from streamgda.kernels.linalg import softmax
from streamgda.kernels.mixing import judge
from streamgda.kernels.runtime import cpython as c
from streamgda.kernels.runtime.language import (
    Floats,
    Integers,
    address_of,
    from_bits,
    kernel,
    pointer_to,
    word_at,
)
from streamgda.kernels.runtime.library import Builtin, Entry
from streamgda.kernels.runtime.structs import Struct, array, constant, link
from streamgda.kernels.sample import judge_row, learn, predict_and_remember
from streamgda.kernels.state import Statistics
from streamgda.kernels.steps import clear_sample, count_gaps
from streamgda.kernels.upkeep import grow

# A field's entry holds its position among the names, and its two slots, each plus one.
FIELD_BITS = 20
_MASK = (1 << FIELD_BITS) - 1
_FLOAT64_FORMAT = ord("d")
_LONGEST_GAP = 3  # absent keys in a row that leave the usual order known
_SCATTER = 0x2545F4914F6CDD1D


class Binding(Struct):
    """A model's statistics, with the addresses of the Python objects that name their slots."""

    statistics: Statistics = link(Statistics)
    classes: int = constant(int)  # a list
    names: int = constant(int)  # a dict of each field's entry
    spellings: int = constant(int)  # dicts of codes: a field's booleans or words, then the rest
    vector_size: int = constant(int)  # negative unless the features are a vector's positions
    missing: Floats = array("m", keep="constant")  # numbers that mean missing
    # Rows mostly have the same key objects in the same order. By field: which came after it.
    successors: Integers = array("n2", np.int64)  # that key, and its entry
    # A row is mostly predicted and then learnt. By a hash: a value object, its entry and its code.
    recent_values: Integers = array("h3", np.int64)
    held: int = constant(int)  # a list that keeps those keys and then those values from being freed
    scratch: Integers = array("s", np.int64)
    declined: int = constant(int)
    none: int = constant(int)
    types: Integers = array("t", np.int64, "constant")


class Words(list[str]):
    """A field's text, split up. Unlike a plain list, it is never the caller's own value."""


TYPES = (dict, np.ndarray, float, int, str, bool, np.float64, np.float32, np.int64, Words)
_DICT, _ARRAY, _FLOAT, _INT, _STR, _BOOL, _FLOAT64, _FLOAT32, _INT64, _WORDS = range(len(TYPES))
_binding_at = pointer_to(Binding)


@kernel
def _binding(owner: int) -> Binding:
    return _binding_at(c.PyLong_AsSsize_t(c.PyTuple_GetItem(owner, 0)))


@kernel
def _number(binding: Binding, value: int) -> float:
    """Infinite if the value is no plain number."""
    kind, types = c.type_of(value), binding.types
    if kind == types[_FLOAT] or kind == types[_FLOAT64]:
        return c.float_in(value)
    if kind == types[_INT] or kind == types[_INT64]:
        whole = c.PyLong_AsLongLongAndOverflow(value, address_of(binding.scratch) + 24)
        return float(whole) if binding.scratch[3] & 0xFFFFFFFF == 0 else math.inf
    if kind == types[_FLOAT32]:
        return c.PyFloat_AsDouble(value)
    return math.nan if value == binding.none else math.inf


@kernel
def _read_dict(binding: Binding, x: int, learning: bool) -> bool:
    statistics, scratch, successors = binding.statistics, binding.scratch, binding.successors
    values, at, previous = statistics.sample.values, address_of(scratch), 0
    scratch[0], float_type = 0, binding.types[_FLOAT]
    while c.PyDict_Next(x, at, at + 8, at + 16):
        key, value = scratch[1], scratch[2]
        if key != successors[previous, 0]:
            previous = _find(binding, previous, key)
            if previous < 0:
                return False
        entry = successors[previous, 1]
        previous, slot = entry & len(successors) - 1, (entry >> FIELD_BITS & _MASK) - 1
        number = c.float_in(value) if c.type_of(value) == float_type else _number(binding, value)
        if abs(number) > LARGEST:
            if c.type_of(value) == binding.types[_WORDS]:
                if not (entry and (_read_words(binding, entry, value) or not learning)):
                    return False
            elif not _read_category(binding, entry, value):
                return False
            f = (entry >> 2 * FIELD_BITS) - 1  # text leaves a sparse feature's number at zero
            absent = statistics.sparse and f >= 0 and statistics.categories.codes[f] >= 0
            number = 0.0 if absent else math.nan
        if slot >= 0:
            values[slot] = number
        elif not entry:
            if learning and (number == number or statistics.sparse):
                return False
        elif number == number and not _read_category(binding, entry, value):
            return False
    return True


@kernel
def _find(binding: Binding, previous: int, key: int) -> int:
    """The field whose successor this key is, or now becomes. Negative for an unusual key."""
    successors, absent = binding.successors, previous
    for _ in range(_LONGEST_GAP):
        absent = successors[absent, 1] & len(successors) - 1
        if key == successors[absent, 0]:
            return int(absent)
    if c.type_of(key) != binding.types[_STR] and c.type_of(key) != binding.types[_INT]:
        return -1  # its hash may be Python code
    found = c.look_up(binding.names, key)
    successors[previous, 0] = key if found else 0
    successors[previous, 1] = c.PyLong_AsSsize_t(found) if found else 0
    c.PyList_SetItem(binding.held, previous, c.new_reference(key))
    return previous


@kernel
def _read_category(binding: Binding, entry: int, value: int) -> bool:
    place = ((value + entry) * _SCATTER >> 40) & len(binding.recent_values) - 1
    recent, slot = binding.recent_values[place], (entry >> 2 * FIELD_BITS) - 1
    if recent[0] != value or recent[1] != entry:
        kind, types = c.type_of(value), binding.types
        plain = kind == types[_STR] or kind == types[_INT] or kind == types[_FLOAT]
        if not (entry and (plain or kind == types[_BOOL])):
            return False
        found = c.look_up(c.PyList_GetItem(binding.spellings, 2 * (entry & _MASK) + plain), value)
        if not found:
            return False
        recent[0], recent[1], recent[2] = value, entry, c.PyLong_AsSsize_t(found)
        c.PyList_SetItem(binding.held, len(binding.successors) + place, c.new_reference(value))
    if slot >= 0:
        binding.statistics.categories.codes[slot] = recent[2]
    return True


@kernel
def _read_words(binding: Binding, entry: int, words: int) -> bool:
    """Returns whether all are known."""
    categories, known = binding.statistics.categories, True
    codes = c.PyList_GetItem(binding.spellings, 2 * (entry & _MASK))
    for position in range(c.PyList_Size(words)):
        found = c.look_up(codes, c.PyList_GetItem(words, position))
        known &= found != 0
        if found and categories.word_count < len(categories.word_codes):
            categories.word_codes[categories.word_count] = c.PyLong_AsSsize_t(found)
            categories.word_count += 1
    return known


@kernel
def _read_vector(binding: Binding, x: int) -> bool:
    view, values, odd = binding.scratch, binding.statistics.sample.values, 0
    if c.PyObject_GetBuffer(x, address_of(view), c.STRIDES_AND_FORMAT):
        c.PyErr_Clear()
        return False
    fits = view[c.FLAGS_AND_AXES] >> 32 == 1 and word_at(view[c.SHAPE]) == binding.vector_size
    fits = fits and word_at(view[c.FORMAT]) & 0xFFFF == _FLOAT64_FORMAT
    if fits:
        start, stride = view[c.DATA], word_at(view[c.STRIDES])
        for j in range(binding.vector_size):
            values[j] = from_bits(word_at(start + j * stride))
            odd += abs(values[j]) > LARGEST
    c.PyBuffer_Release(address_of(view))
    return fits and odd == 0


@kernel
def _read(binding: Binding, x: int, learning: bool) -> bool:
    statistics, kind = binding.statistics, c.type_of(x)
    if statistics.held or not statistics.classes:
        return False
    clear_sample(statistics)
    if kind == binding.types[_DICT]:
        if not _read_dict(binding, x, learning):
            return False
    elif not (kind == binding.types[_ARRAY] and _read_vector(binding, x)):
        return False
    values = statistics.sample.values
    for m in range(len(binding.missing)):
        for j in range(statistics.sample.features):
            values[j] = math.nan if values[j] == binding.missing[m] else values[j]
    count_gaps(statistics)
    return True


@Builtin
def predict_row(owner: int, arguments: int, count: int) -> int:
    """(x) gives the label."""
    binding = _binding(owner)
    if count != 1 or not _read(binding, word_at(arguments), False):
        return c.new_reference(binding.declined)
    return c.new_reference(
        c.PyList_GetItem(binding.classes, predict_and_remember(binding.statistics))
    )


@Builtin
def weigh_row(owner: int, arguments: int, count: int) -> int:
    """(x) gives a list of the classes' probabilities."""
    binding = _binding(owner)
    statistics, classes = binding.statistics, binding.statistics.classes
    chances = c.PyList_New(classes)  # first, since a garbage collection may let other threads run
    if not chances:
        return 0
    if count != 1 or classes != statistics.classes or not _read(binding, word_at(arguments), False):
        c.Py_DecRef(chances)
        return c.new_reference(binding.declined)
    predict_and_remember(statistics)
    softmax(statistics.score, classes, statistics.score)
    for k in range(classes):
        chance = c.PyFloat_FromDouble(statistics.score[k])
        if not chance:
            c.Py_DecRef(chances)
            return 0
        c.PyList_SetItem(chances, k, chance)
    return chances


@Builtin
def learn_row(owner: int, arguments: int, count: int) -> int:
    """(x, the class's slot, weight) gives None once it is learnt."""
    binding = _binding(owner)
    statistics = binding.statistics
    if count == 3:
        k = _number(binding, word_at(arguments + 8))
        weight = _number(binding, word_at(arguments + 16))
        usable = 0 <= k < statistics.classes and 0 < weight <= LARGEST_WEIGHT
        if usable and _read(binding, word_at(arguments), True):
            judge_row(statistics, int(k), weight)
            learn(statistics, int(k), weight)
            return c.new_reference(
                binding.classes if statistics.ranges.unreported else binding.none
            )
    return c.new_reference(binding.declined)


@Entry
def predict_loaded(statistics: Statistics) -> int:
    """For the sample that Python has written. Leaves the probabilities in `score`."""
    count_gaps(statistics)
    best = predict_and_remember(statistics)
    if best >= 0:
        softmax(statistics.score, statistics.classes, statistics.score)
    return best


@Entry
def learn_loaded(statistics: Statistics, k: int, weight_bits: int, has_votes: int) -> None:
    """With `has_votes`, Python has put earlier votes in the mix."""
    grow(statistics)
    count_gaps(statistics)
    weight = from_bits(weight_bits)
    if has_votes:
        judge(statistics, statistics.mix.votes, k, weight)
    else:
        judge_row(statistics, k, weight)
    learn(statistics, k, weight)
