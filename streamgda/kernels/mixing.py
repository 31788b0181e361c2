"""Several members' scores as one, with weights that minimise the mix's recent log loss.

Each member votes for each class, and the mix's score is the weighted sum of the votes: a logistic
regression on them. Its recent loss is kept as a quadratic in the weights, `curvature` and `pull`,
which is an online Newton method. Quadratics add up and fade, so the mix merges like the rest.
"""

from __future__ import annotations

import math

from streamgda.kernels.compile import kernel, summing
from streamgda.kernels.linalg import largest, softmax
from streamgda.kernels.state import Core, Floats

# A vote follows the log odds against the member's best class, and levels off near this many nats,
# so that no overconfident member can veto a class.
VETO = 15.0
# After the members, the latest labels vote too: this much for a long run, halving with each label.
LATEST_VOTE = 4.0
LOSS_HALF_LIFE = 350.0
# The curvature that ties the weights to their start, while there is little loss to go by.
CAUTION = 10.0
LEAST_SHARE = 0.01


@kernel
def vote(core: Core, classes: int) -> None:
    """Set `core.votes` and `core.score` from the members' scores."""
    votes, total, mix, members = core.votes, core.score, core.mix, len(core.members)
    fixed = core.memories[0].fixed_priors
    for k in range(classes):
        votes[members, k] = 0.0 if fixed else LATEST_VOTE * core.latest[k]
        total[k] = mix[members] * votes[members, k] + core.log_prior[k]
    for m in range(members):
        scores = core.members[m].score
        top = scores[largest(scores, classes)]
        for k in range(classes):
            votes[m, k] = VETO * VETO / (VETO + (top - scores[k]))
            total[k] += mix[m] * votes[m, k]
    sample = core.sample
    for j in range(sample.features):
        core.asked_values[j] = sample.values[j]
    for f in range(sample.texts):
        core.asked_codes[f] = sample.codes[f]
    core.asked[0] = True


@kernel
def just_asked(core: Core) -> bool:
    """Whether `core.votes` is what a prediction of the sample would give now."""
    sample, values, codes, same = core.sample, core.asked_values, core.asked_codes, core.asked[0]
    for j in range(sample.features):
        now, then = sample.values[j], values[j]
        same &= (now == then) | ((now != now) & (then != then))
    for f in range(sample.texts):
        same &= sample.codes[f] == codes[f]
    return bool(same)


@kernel
def age_mix(core: Core, samples: float) -> None:
    factor, halving = 2.0 ** (-samples / LOSS_HALF_LIFE), 0.5**samples
    for m in range(len(core.mix)):
        core.pull[m] *= factor
        for other in range(len(core.mix)):
            core.curvature[m, other] *= factor
    core.judged_weight[0] *= factor
    core.judged_count[0] *= factor
    for k in range(len(core.latest)):
        core.latest[k] = halving * core.latest[k] if core.latest[k] > 1e-9 else 0.0
    core.asked[0] = False


@kernel
def judge(core: Core, votes: Floats, label: int, weight: float) -> None:
    """Learn from the votes, (voters, classes), for a sample. A class not known then has none."""
    age_mix(core, 1.0)
    core.latest[label] += 0.5
    if votes[0, label] == 0:
        return
    voters, mix, chances, expected = len(core.mix), core.mix, core.score, core.expected
    classes = min(votes.shape[1], len(chances))
    while votes[0, classes - 1] == 0:
        classes -= 1
    for k in range(classes):
        chances[k] = 0.0 if votes[0, k] > 0 else -math.inf
    if core.memories[0].fixed_priors:  # the votes hold no priors, and the labels follow their own
        for k in range(classes):
            chances[k] += math.log(core.memories[0].recent.weight[k] + 1e-9)
    for m in range(voters):
        for k in range(classes):
            chances[k] += mix[m] * votes[m, k]
    softmax(chances, classes, chances)
    for m in range(voters):
        total = 0.0
        for k in range(classes):
            total += chances[k] * votes[m, k]
        expected[m] = total
    for m in range(voters):
        slope = expected[m] - votes[m, label]
        core.pull[m] -= weight * slope
        for other in range(m + 1):
            spread = _covariance(chances, votes, m, other, expected, classes)
            # The loss's own curvature vanishes at a confident mistake, which would allow a huge
            # step. The squared slope does not, and on average the two are equal.
            curve = weight * 0.5 * (spread + slope * (expected[other] - votes[other, label]))
            core.curvature[m, other] += curve
            core.pull[m] += curve * mix[other]
            if other < m:
                core.curvature[other, m] += curve
                core.pull[other] += curve * mix[m]
    core.judged_weight[0] += weight
    core.judged_count[0] += 1
    solve_mix(core, 2)


@summing
def _covariance(
    chances: Floats, votes: Floats, m: int, other: int, expected: Floats, classes: int
) -> float:
    total = 0.0
    for k in range(classes):
        total += chances[k] * (votes[m, k] - expected[m]) * (votes[other, k] - expected[other])
    return total


@kernel
def solve_mix(core: Core, sweeps: int) -> None:
    """Move the weights toward the minimum by coordinate descent, keeping each above zero."""
    mix, curvature, members = core.mix, core.curvature, len(core.members)
    # Scaled by the mean sample weight, so that the unit of the weights does not matter.
    judged = core.judged_weight[0] > 1e-200
    caution = CAUTION * (core.judged_weight[0] / core.judged_count[0] if judged else 1.0)
    for _ in range(sweeps):
        for m in range(len(mix)):
            start, least = (1 / members, LEAST_SHARE) if m < members else (0.0, 0.0)
            force = core.pull[m] + caution * (start - mix[m])
            for other in range(len(mix)):
                force -= curvature[m, other] * mix[other]
            mix[m] = max(mix[m] + force / (curvature[m, m] + caution), least)
