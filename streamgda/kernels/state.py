"""Everything that the kernels read and write.

Array axes are k for classes, d for numeric features, f for categorical features, v for their
values, m for voters, q for queued updates and g for groups: one for each covariance that a member
keeps. Arrays have spare room along k, d, f and v, filled with zeros. Those marked `stored` are the
model; the rest are caches and scratch space, rebuilt from them.
"""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamgda.kernels.structs import array, pointer_to, struct

Floats = NDArray[np.float64]
Integers = NDArray[np.int64]

# The shapes of covariance: naive Bayes's, LDA's and QDA's.
DIAGONAL, POOLED, PER_CLASS = range(3)

# Faded weights stop here, so that what was once seen stays seen.
LEAST_WEIGHT = 1e-100

NO_PRIOR = -1e300  # a finite log 0, so that classes tie if all that are known have no prior
IDLE = -1.0  # the ridge of a feature that has never varied, and so is left out

STATUS = np.dtype(
    [
        ("classes", "i8"),  # learnt so far; they fill the first slots
        ("active", "i8"),  # features with a scale
        ("elapsed", "f8"),  # samples since the moments were last faded
        ("tally_elapsed", "f8"),
        ("unit", "f8"),  # what a new sample weighs: new ones grow so that old ones need not shrink
        ("faded", "f8"),  # the factor by which this step faded the moments
        ("share", "f8"),  # the latest sample's share of its class's weight
        ("uneven", "?"),  # some feature was missing from some sample
        ("lacking", "?"),  # some class has never had a feature that another has had
        ("rescaled", "?"),  # this step changed a scale
        ("priors_fresh", "?"),
    ],
    align=True,
)


@struct
class Sample:
    """The row being predicted or learnt."""

    features: int = 0
    width: int = 0  # `features` rounded up to the four rows that matrix loops take at once
    texts: int = 0
    gaps: Integers = array("1", np.int64)
    values: Floats = array("d")  # NaN where missing
    codes: Integers = array("f", np.int64)  # along v, or negative where missing


@struct
class Moments:
    """Welford's statistics of each feature in each class, over the samples that had it."""

    weight: Floats = array("k", stored=True)
    count: Floats = array("kd", stored=True)
    mean: Floats = array("kd", stored=True)  # the overall mean where the count is zero
    squares: Floats = array("kd", stored=True)


@struct
class Memory:
    """What is known of the stream under one half-life. Members with that half-life share it."""

    sample: Sample
    recent: Moments
    lasting: Moments  # sets the scales; `recent` itself where nothing is forgotten
    half_life: float  # infinite where nothing is forgotten
    lasting_half_life: float
    alpha: float
    ddof: float
    fixed_priors: int
    status: NDArray[Any] = array("1", STATUS)
    lost: Floats = array("k", stored=True)  # the weight that estimating the class's mean used up
    tally: Floats = array("vk", stored=True)
    tally_total: Floats = array("fk", stored=True)
    values_seen: Floats = array("f", stored=True)
    log_prior: Floats = array("k")
    evidence: Floats = array("k")  # the log prior, plus the sample's categories
    likelihood: Floats = array("k")
    residual: Floats = array("d")  # what the sample adds to a scatter matrix is its outer product
    scratch: Floats = array("d")
    # The regulariser's scale, and the bounds within which drifting variances leave it alone.
    scale: Floats = array("d")
    drift: Floats = array("d")
    drift_low: Floats = array("d")
    drift_high: Floats = array("d")
    # Sums over the classes, kept only once the data is uneven.
    pooled_squares: Floats = array("d")
    pooled_freedom: Floats = array("d")
    lackers: Floats = array("d")
    overall_mean: Floats = array("d")
    overall_shift: Floats = array("d")


@struct
class Member:
    """One Gaussian classifier. An array that its shape has no use for is empty: see `engine`."""

    memory: Memory
    shape: int
    regularization: float
    shrinkage: float  # 1 for a pooled shape
    tails: float  # Student's degrees of freedom; infinite for a Gaussian
    counted: Integers = array("1", np.int64)  # the numeric features that went into `distance`
    own: Floats = array("odd", stored=True)  # each class's scatter matrix
    pooled: Floats = array("sdd", stored=True)  # their sum, where shrinkage needs it
    fill: Floats = array("pd", stored=True)  # the variance that gaps kept out of the scatter
    precision: Floats = array("pdd")  # the inverse of scatter plus ridge; zero for idle features
    ridge: Floats = array("pd", blank=IDLE)  # prior plus fill, as `precision` has it
    singular: NDArray[np.bool_] = array("p", np.bool_)
    inverse_variance: Floats = array("nd")
    centre: Floats = array("d")
    projected: Floats = array("ld")  # precision @ (mean - centre)
    # Within a step, `precision` is still owed outer(signed, queue) for the first `queued` rows.
    queued: Integers = array("1", np.int64)
    queue: Floats = array("qd")
    signed: Floats = array("qd")
    along: Floats = array("ql")  # signed @ (mean - centre)
    budget: Integers = array("g", np.int64)  # updates left before a rebuild; zero when stale
    log_det: Floats = array("g")
    divisor: Floats = array("g")  # covariance = (scatter + ridge) / divisor
    log_divisor: Floats = array("g")
    distance: Floats = array("k")  # the sample's squared Mahalanobis distance from each class
    score: Floats = array("k")
    order: Integers = array("d", np.int64)  # the sample's missing features, then those it has
    delta: Floats = array("d")
    product: Floats = array("d")
    scratch: Floats = array("d")


@struct
class Core:
    """A whole model: one member, or several that are weighed by their recent loss."""

    sample: Sample
    memories: list[Memory]
    members: list[Member]
    samples: Integers = array("1", np.int64, stored=True)
    latest: Floats = array("k", stored=True)  # each class's share of the last few labels
    mix: Floats = array("m", stored=True)  # each voter's weight
    curvature: Floats = array("mm", stored=True)
    pull: Floats = array("m", stored=True)
    judged_weight: Floats = array("1", stored=True)
    judged_count: Floats = array("1", stored=True)
    log_prior: Floats = array("k")  # fixed priors count once here, and not in each member
    votes: Floats = array("mk")
    score: Floats = array("k")
    expected: Floats = array("m")
    # The sample that `votes` is about, if nothing has been learnt since.
    asked: NDArray[np.bool_] = array("1", np.bool_)
    asked_values: Floats = array("d")
    asked_codes: Integers = array("f", np.int64)


core_at = pointer_to(Core)
