"""Several members' scores as one, with weights that minimise the mix's recent log loss.

Each member votes for each class, and the mix's score is the weighted sum of the votes: a logistic
regression on them. Its recent loss is kept as a quadratic in the weights, `curvature` and `pull`,
which is an online Newton method. Quadratics add up and fade, so the mix merges like the rest.
"""

from __future__ import annotations

import math

from streamgda.kernels.linalg import largest, softmax
from streamgda.kernels.runtime.language import Floats, kernel, summing
from streamgda.kernels.state import Mix, Statistics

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
def vote(statistics: Statistics, classes: int) -> None:
    """Set the mix's votes and the model's score from the members' scores."""
    mix, score, sample = statistics.mix, statistics.score, statistics.sample
    votes, fixed = mix.votes, statistics.memories[0].fixed_priors
    for k in range(classes):
        votes[mix.latest_voter, k] = 0.0 if fixed else LATEST_VOTE * mix.latest[k]
        score[k] = statistics.log_prior[k]
    for index in range(len(statistics.gaussians)):
        member = statistics.gaussians[index]
        top = member.score[largest(member.score, classes)]
        for k in range(classes):
            votes[member.voter, k] = VETO * VETO / (VETO + (top - member.score[k]))
    for m in range(len(votes)):
        for k in range(classes):
            score[k] += mix.weights[m] * votes[m, k]
    for j in range(sample.width):
        mix.asked_values[j] = sample.values[j]
    for f in range(statistics.categories.features):
        mix.asked_codes[f] = statistics.categories.codes[f]
    mix.asked = not (statistics.categories.word_count or statistics.ranges.screened)


@kernel
def just_asked(statistics: Statistics) -> bool:
    """Whether the mix's votes are what a prediction of the sample would give now."""
    mix, sample, categories = statistics.mix, statistics.sample, statistics.categories
    changes = categories.word_count
    for j in range(sample.width):
        now, then = sample.values[j], mix.asked_values[j]
        changes += (now != then) & ((now == now) | (then == then))
    for f in range(categories.features):
        changes += categories.codes[f] != mix.asked_codes[f]
    return mix.asked != 0 and changes == 0


@kernel
def age_mix(mix: Mix, samples: float) -> None:
    factor, halving = 2.0 ** (-samples / LOSS_HALF_LIFE), 0.5**samples
    for m in range(len(mix.weights)):
        mix.pull[m] *= factor
        for other in range(len(mix.weights)):
            mix.curvature[m, other] *= factor
    mix.judged_weight *= factor
    mix.judged_count *= factor
    for k in range(len(mix.latest)):
        mix.latest[k] = halving * mix.latest[k] if mix.latest[k] > 1e-9 else 0.0
    mix.asked = False


@kernel
def judge(statistics: Statistics, votes: Floats, label: int, weight: float) -> None:
    """Learn from the votes, (voters, classes), for a sample. A class not known then has none."""
    mix, memory, chances = statistics.mix, statistics.memories[0], statistics.score
    age_mix(mix, 1.0)
    mix.latest[label] += 0.5
    if label >= votes.shape[1] or votes[0, label] == 0:
        return
    weights, expected, classes = mix.weights, mix.expected, min(votes.shape[1], len(chances))
    while votes[0, classes - 1] == 0:
        classes -= 1
    for k in range(classes):
        chances[k] = 0.0 if votes[0, k] > 0 else -math.inf
        if memory.fixed_priors:  # the votes hold no priors, and the labels follow their own
            chances[k] += math.log(memory.recent.weight[k] + 1e-9)
    for m in range(len(weights)):
        for k in range(classes):
            chances[k] += weights[m] * votes[m, k]
    softmax(chances, classes, chances)
    for m in range(len(weights)):
        mean = 0.0
        for k in range(classes):
            mean += chances[k] * votes[m, k]
        expected[m] = mean
    for m in range(len(weights)):
        slope = expected[m] - votes[m, label]
        mix.pull[m] -= weight * slope
        for other in range(m + 1):
            spread = _covariance(chances, votes, m, other, expected, classes)
            # The loss's own curvature vanishes at a confident mistake, which would allow a huge
            # step. The squared slope does not, and on average the two are equal.
            curve = weight * 0.5 * (spread + slope * (expected[other] - votes[other, label]))
            mix.curvature[m, other] += curve
            mix.pull[m] += curve * weights[other]
            if other < m:
                mix.curvature[other, m] += curve
                mix.pull[other] += curve * weights[m]
    mix.judged_weight += weight
    mix.judged_count += 1
    solve_mix(mix, 2)


@summing
def _covariance(
    chances: Floats, votes: Floats, m: int, other: int, expected: Floats, classes: int
) -> float:
    total = 0.0
    for k in range(classes):
        total += chances[k] * (votes[m, k] - expected[m]) * (votes[other, k] - expected[other])
    return total


@kernel
def solve_mix(mix: Mix, sweeps: int) -> None:
    """Move the weights toward the minimum by coordinate descent, keeping each above zero."""
    weights, curvature = mix.weights, mix.curvature
    # Scaled by the mean sample weight, so that the unit of the weights does not matter.
    judged = mix.judged_weight > 1e-200
    caution = CAUTION * (mix.judged_weight / mix.judged_count if judged else 1.0)
    for _ in range(sweeps):
        for m in range(len(weights)):
            start, least = (
                (0.0, 0.0) if m == mix.latest_voter else (1 / (len(weights) - 1), LEAST_SHARE)
            )
            force = mix.pull[m] + caution * (start - weights[m])
            for other in range(len(weights)):
                force -= curvature[m, other] * weights[other]
            weights[m] = max(weights[m] + force / (curvature[m, m] + caution), least)
