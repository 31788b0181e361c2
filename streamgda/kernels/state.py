"""Everything that the kernels read and write.

Array axes are k for classes, d for numeric features, f for categorical features, v for their
values, c for LDA's columns (numbers and factors' levels) and m for voters. Each has spare room,
and a capital letter has it up to whole lanes.
What is "stored" is the model; the rest is derived from it.
"""

from __future__ import annotations

import math

import numpy as np

from streamgda.kernels.mixture.state import Bins, Mixture
from streamgda.kernels.runtime.language import LANES, Floats, Integers
from streamgda.kernels.runtime.structs import Struct, array, constant, link, number

# The shapes of covariance: naive Bayes's, LDA's and QDA's.
DIAGONAL, POOLED, PER_CLASS = range(3)

# Faded weights stop here, so that what was once seen stays seen.
LEAST_WEIGHT = 1e-100

AUTOMATIC = -1.0  # the regularisation that follows the numbers of samples and features
NO_PRIOR = -1e300  # a finite log 0, so that classes tie if all that are known have no prior
IDLE = -1.0  # the ridge of a feature that has never varied, and so is left out
LEVELS = 8


class Sample(Struct):
    """The row being predicted or learnt."""

    features: int = number(int)
    width: int = number(int)  # `features`, rounded up to whole lanes
    gaps: int = number(int)
    values: Floats = array("d", keep="scratch")  # NaN where missing, and zero past `features`


class Categories(Struct):
    """The row's categories and words, as positions along v."""

    features: int = number(int)
    values: int = number(int)
    word_count: int = number(int)
    codes: Integers = array("f", np.int64, "scratch")  # negative where missing
    word_codes: Integers = array("w", np.int64, "scratch")
    feature_of: Integers = array("v", np.int64)
    seen: Integers = array("v", np.int64)  # a batch's values get their slots before they are learnt
    values_seen: Floats = array("f")


class Factors(Struct):
    """Categories with few values, as columns of zeros and ones beside the numbers."""

    sample: Sample = link(Sample)  # the row in those columns
    kept: int = constant(int)  # some member has such columns
    used: int = constant(int)  # else they are learnt, but predictions go by counts
    closed: int = number(int, "stored")  # some value found no column, so all go by counts
    levels: int = number(int)  # how many columns are not numbers
    source: Integers = array("c", np.int64)  # a numeric feature, or -1 - a value
    feature_column: Integers = array("d", np.int64)
    value_column: Integers = array("v", np.int64, blank=-1)
    last_column: Integers = array("f", np.int64, blank=-1)
    previous_column: Integers = array("c", np.int64)  # of the same factor, or -1
    crowded: Integers = array("f", np.int64)  # has too many values to be a factor


class Ranges(Struct):
    """The values that each numeric feature has taken, by which a wild one is told."""

    guarding: int = constant(int)
    # Its distinct values in order, padded with the last. Of more, the four lowest and highest.
    levels: Floats = array(f"{LEVELS}d", keep="stored")
    distinct: Floats = array("d", keep="stored")
    changes: Floats = array("d", keep="stored")  # how often it differed from `last`, while young
    last: Floats = array("d", keep="stored")
    last_wild: Floats = array("d", keep="stored")
    streak: Floats = array("d", keep="stored")  # of differing wild values, with no other between
    wild: Floats = array("kd", keep="stored")  # the weight of each class's wild values
    wild_count: Floats = array("d", keep="stored")
    shifts: Floats = array("d", keep="stored")  # lasting changes of level
    # The low and high before the last such change, and the values in a row that lay between them.
    former_levels: Floats = array("2d", keep="stored")
    returns: Floats = array("d", keep="stored")
    estimated: int = number(int, "stored")  # from the moments of a file that held no levels
    unreported: int = number(int)
    samples: int = number(int)  # that had been learnt when the last one was screened
    alert: Floats = array("d")  # a streak is under way, or a class lies outside the range
    # A value within these changes nothing above; one within the next is predicted as it is.
    quiet_low: Floats = array("d")
    quiet_high: Floats = array("d")
    safe_low: Floats = array("d", blank=-math.inf)
    safe_high: Floats = array("d", blank=math.inf)
    screened: int = number(int)  # a prediction has set values aside in `given`
    given: Floats = array("d", keep="scratch")
    evidence: Floats = array("k", keep="scratch")


class Moments(Struct):
    """Welford's statistics of each feature in each class, over the samples that had it."""

    weight: Floats = array("k", keep="stored")
    count: Floats = array("kd", keep="stored")
    mean: Floats = array("kd", keep="stored")  # the overall mean where the count is zero
    squares: Floats = array("kd", keep="stored")


class Memory(Struct):
    """What is known of the stream under one half-life. Members with that half-life share it."""

    sample: Sample = link(Sample)
    recent: Moments = link(Moments)
    lasting: Moments = link(Moments)  # sets the scales; `recent` itself where nothing is forgotten
    has_factors: int = constant(int)  # then its axis d is c
    half_life: float = constant(float)  # infinite where nothing is forgotten
    lasting_half_life: float = constant(float)
    alpha: float = constant(float)
    ddof: float = constant(float)
    fixed_priors: int = constant(int)
    elapsed: float = number(float, "stored")  # samples since the moments were last faded
    tally_elapsed: float = number(float, "stored")
    uneven: int = number(int, "stored")  # some feature was missing from some sample
    classes: int = number(int)  # learnt so far; they fill the first slots
    active: int = number(int)  # features with a scale
    unit: float = number(float, blank=1)  # new samples grow heavier, so old ones need not shrink
    faded: float = number(float)  # the factor by which this step faded the moments
    share: float = number(float)  # the latest sample's share of its class's weight
    lacking: int = number(int)  # some class has never had a feature that another has had
    rescaled: int = number(int)  # this step changed a scale or a floor
    priors_fresh: int = number(int)
    lost: Floats = array("k", keep="stored")  # the weight that estimating the class's mean used up
    tally: Floats = array("vK", keep="stored")
    tally_total: Floats = array("fK", keep="stored")
    log_prior: Floats = array("k")
    evidence: Floats = array("k", keep="scratch")  # the log prior, plus the sample's categories
    likelihood: Floats = array("K", keep="scratch")
    residual: Floats = array("d", keep="scratch")  # the sample adds its outer product to a scatter
    scratch: Floats = array("d", keep="scratch")
    # The regulariser's scale, and the bounds within which drifting variances leave it alone.
    scale: Floats = array("d")
    drift: Floats = array("d", blank=1)
    drift_low: Floats = array("d")
    drift_high: Floats = array("d", blank=2)
    masked: Integers = array("d", np.int64)  # the column of a category that goes by counts
    lending: int = number(int)  # features with something to borrow
    rests: Floats = array("3d")  # where a nearly constant feature may stay: either end, or zero
    span: Floats = array("d")
    stepped: Integers = array("d", np.int64)  # its values lie in even steps, as flags and counts do
    grain: Floats = array("d")  # how far apart its outermost values lie, at the denser end
    floor: Floats = array("d")  # added to the variance of a feature with few values
    borrowed: Floats = array("d")  # added to that of a class in which a spiky one hardly varies
    # Sums over the classes, kept only once the data is uneven.
    pooled_squares: Floats = array("d")
    pooled_freedom: Floats = array("d")
    lackers: Floats = array("d")
    overall_mean: Floats = array("d")
    overall_shift: Floats = array("d")


class Gaussian(Struct):
    """One Gaussian classifier. An array that its shape has no use for is empty.

    Of a matrix, only the lower triangle and the blocks of eight on the diagonal are kept up.
    Its axis g has a group for each covariance, and q holds queued updates.
    """

    memory: Memory = link(Memory)
    memory_index: int = constant(int)
    shape: int = constant(int)
    regularization: float = constant(float)
    shrinkage: float = constant(float)  # 1 for a pooled shape
    tails: float = constant(float)  # Student's degrees of freedom; infinite for a Gaussian
    voter: int = constant(int)
    largest_cost: float = constant(float)  # with more cells in its covariances, it abstains
    counted: int = number(int)  # the features that went into `distance`
    own: Floats = array("odd", keep="stored")  # each class's scatter matrix
    pooled: Floats = array("sdd", keep="stored")  # their sum, where shrinkage needs it
    fill: Floats = array("pd", keep="stored")  # the variance that gaps kept out of the scatter
    precision: Floats = array("pde")  # the inverse of scatter plus ridge; zero for idle features
    ridge: Floats = array("pd", blank=IDLE)  # prior, floor and fill, as `precision` has them
    singular: Integers = array("p", np.int64)
    prior: Floats = array("p")  # the pseudo-samples in `ridge`
    floor_weight: Floats = array("p")  # the divisor, rounded so that `ridge` rarely changes
    inverse_variance: Floats = array("nd")
    centre: Floats = array("d")
    projected: Floats = array("ld")  # precision @ (mean - centre)
    # `precision` is still owed outer(signed, queue) for the first `queued` rows.
    queued: int = number(int)
    queue: Floats = array("qe")
    signed: Floats = array("qe")
    deferred: int = number(int)  # a wide `pooled` is likewise owed these rows' outer products
    residuals: Floats = array("re", keep="scratch")
    budget: Integers = array("g", np.int64)  # updates left before a rebuild; zero when stale
    log_det: Floats = array("g")
    divisor: Floats = array("g")  # covariance = (scatter + ridge) / divisor
    rounding: Floats = array("g")  # what the rounding of a sample adds to its distance, on average
    log_divisor: Floats = array("g")
    distance: Floats = array("k", keep="scratch")  # squared Mahalanobis, from each class
    score: Floats = array("k", keep="scratch")
    # The sample's missing features and those it has, and the block over whichever are fewer.
    missing: Integers = array("d", np.int64, "scratch")
    present: Integers = array("d", np.int64, "scratch")
    block: Floats = array("bb", keep="scratch")
    solved: Floats = array("b", keep="scratch")
    by_class: Floats = array(f"b{LANES}", keep="scratch")  # the same, for a lane of classes
    delta: Floats = array("d", keep="scratch")
    product: Floats = array("d", keep="scratch")
    scratch: Floats = array("d", keep="scratch")


class Blend(Struct):
    """Weights for the voters, and the loss that sets them. The axis M is m in whole lanes."""

    retention: float = constant(float)  # what a sample leaves of the loss before it
    judged_weight: float = number(float, "stored")
    judged_count: float = number(float, "stored")
    initial: Floats = array("m")  # negative for a voter that has no say
    weights: Floats = array("M", keep="stored")
    curvature: Floats = array("mM", keep="stored")
    pull: Floats = array("M", keep="stored")


class Mix(Struct):
    """How several members' votes make one score. Its axis r has the rows that await a label."""

    latest_voter: int = constant(int)  # negative if the mix does not follow drift
    recent: Blend = link(Blend)
    lasting: Blend = link(Blend)  # of the voters with long memories
    settled: int = number(int, "stored")  # learning has paused, so `lasting` decides
    lead: float = number(float, "stored")  # the loss that `recent` has saved of late
    changes: float = number(float, "stored")
    chance_changes: float = number(float, "stored")
    latest: Floats = array("k", keep="stored")  # each class's share of the last few labels
    votes: Floats = array("mk")
    by_class: Floats = array("kM", keep="scratch")
    offsets: Floats = array("k", keep="scratch")
    chances: Floats = array("k", keep="scratch")
    expected: Floats = array("M", keep="scratch")
    excess: Floats = array("M", keep="scratch")
    pending: int = number(int)  # the fingerprint of the row that `votes` is about, or zero
    late: int = number(int)  # for how many more rows labels are taken to be late
    keys: Integers = array("r", np.int64)
    waiting: Floats = array("rmk")


class Decision(Struct):
    """What picks a label other than the most probable. A class not yet learnt is negative."""

    pairs: Integers = array("x2", np.int64)  # the true class and the predicted one
    extra_cost: Floats = array("x")  # beyond 1 for a mistake, and 0 otherwise
    threshold: Floats = array("t", blank=-1)  # by class
    chances: Floats = array("k", keep="scratch")
    gain: Floats = array("k", keep="scratch")


class Statistics(Struct):
    """A whole model: one member, or several that are weighed by their recent loss."""

    held: int = number(int)  # Python is at work on the model, or was interrupted there
    sample: Sample = link(Sample)
    categories: Categories = link(Categories)
    factors: Factors = link(Factors)
    ranges: Ranges = link(Ranges)
    memories: list[Memory] = link(Memory, many=True)
    gaussians: list[Gaussian] = link(Gaussian, many=True)
    mixtures: list[Mixture] = link(Mixture, many=True)  # one at most
    bins: list[Bins] = link(Bins, many=True)  # one at most, beside a mixture
    mix: Mix = link(Mix)
    decision: Decision = link(Decision)
    sparse: int = constant(int)
    samples: int = number(int, "stored")
    classes: int = number(int)  # that have a slot
    vector_width: int = number(int)  # of the plain vectors learnt
    # The sizes along k, d, f, v and c, and the vector width, that the next learning takes on.
    wanted: Integers = array("6", np.int64)
    log_prior: Floats = array("k")  # fixed priors count once here, and not in each member
    score: Floats = array("k", keep="scratch")
