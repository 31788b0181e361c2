"""What a mixture holds. Its axis n has the components, and p those plus padding."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from streamgda.kernels.runtime.language import Floats, Integers
from streamgda.kernels.runtime.structs import Struct, array, constant, link, number

Singles = NDArray[np.float32]
NEIGHBOURS = 16  # the components that vote on a sample
GROUPS = 64  # component i is in group i % GROUPS, and only the nearest of a group can vote
BINS = 32


class Components(Struct):
    filled: int = number(int, "stored")
    labels: Integers = array("n", np.int64, "stored")
    counts: Floats = array("n", keep="stored")
    weights: Floats = array("n", keep="stored")  # the mean weight of its samples
    used: Floats = array("n", keep="stored")  # the mixture's clock when it last took a sample
    means: Floats = array("nd", keep="stored", blank=np.nan)
    codes: Integers = array("nf", np.int64, "stored", blank=-1)


class DistanceMetric(Struct):
    """The numbers' or the categories' part of a distance: weighted differences of at most 1."""

    features: int = number(int)
    weights: Floats = array("d", keep="stored", blank=1)
    squared_slopes: Floats = array("d", keep="stored")
    positions: Singles = array("dp", np.float32)  # by feature, so that one pass serves them all
    query: Singles = array("d", np.float32)  # the sample's position; NaN where it has a gap
    slopes: Floats = array("d", keep="scratch")


class Mixture(Struct):
    components: Components = link(Components)
    numbers: DistanceMetric = link(DistanceMetric)
    categories: DistanceMetric = link(DistanceMetric)
    voter: int = constant(int)  # the first of its votes
    votes: int = constant(int)
    half_life: float = constant(float)
    absent: float = constant(float)  # what a gap in a mean stands for
    clock: float = number(float, "stored")
    until_rescale: int = number(int, "stored")
    rescale_interval: int = number(int, "stored")
    hand: int = number(int, "stored")  # where the search for a component to give up goes on
    usual_deviation: float = number(float, "stored")  # of a new sample from its neighbours
    centre: Floats = array("d", keep="stored")
    spread: Floats = array("d", keep="stored")
    held: Integers = array("k", np.int64)  # each class's components
    # The nearest components to the query, nearest first. None are known while `found` is zero.
    found: int = number(int)
    nearest: Integers = array("g", np.int64)
    lengths: Floats = array("g")  # their distances, softened so that none is zero
    shares: Floats = array("g", keep="scratch")
    distances: Singles = array("p", np.float32, "scratch")
    keys: NDArray[np.int32] = array("g", np.int32, "scratch")
    ranks: NDArray[np.int32] = array("g", np.int32, "scratch")
    sums: Floats = array("4d", keep="scratch")


class Bins(Struct):
    """Along b are the gap and then the bins. Each coefficient's step has a sum of squares."""

    voter: int = constant(int)
    largest_cost: int = constant(int)  # with more features times classes, it abstains
    usual_weight: float = number(float, "stored")
    scored: int = number(int)  # the classes that `score` has
    bias: Floats = array("k", keep="stored")
    bias_squares: Floats = array("1", keep="stored")
    heights: Floats = array("kdb", keep="stored")
    height_squares: Floats = array("db", keep="stored")
    slopes: Floats = array("kd", keep="stored")
    slope_squares: Floats = array("d", keep="stored")
    effects: Floats = array("vk", keep="stored")
    effect_squares: Floats = array("v", keep="stored")
    cells: Integers = array("d", np.int64, "scratch")
    inputs: Floats = array("d", keep="scratch")
    steps: Floats = array("2d", keep="scratch")
    score: Floats = array("k", keep="scratch")
    errors: Floats = array("k", keep="scratch")
