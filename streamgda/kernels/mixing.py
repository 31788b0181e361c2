"""Several members' scores as one, with weights that minimise the mix's log loss.

Each member votes for each class, and the mix's score is the weighted sum of the votes: a logistic
regression on them. Its loss is kept as a quadratic in the weights, `curvature` and `pull`, which
is an online Newton method. Quadratics add up and fade, so the mix merges like the rest.
"""

from __future__ import annotations

import math

from streamgda.kernels.linalg import add_multiple, dot, largest
from streamgda.kernels.runtime.language import LANES, Floats, kernel, load, spread, store, summing
from streamgda.kernels.state import Blend, Mix, Statistics

# A vote follows the log odds against the member's best class, and levels off near this many nats,
# so that no overconfident member can veto a class.
VETO = 15.0
# The latest labels vote too: this much for a long run, halving with each label.
LATEST_VOTE = 4.0
# The curvature that ties the weights to their start, while there is little loss to go by.
CAUTION = 10.0
CLEAR_LEAD = 5.0  # nats by which the recent weights must have beaten the lasting ones to decide
_BETWEEN_FITS = 3  # samples
_SURPRISE = 2.0  # after a greater loss, the recent weights are fitted at once
_UNLIKELY = 6.0  # a class that is more nats behind adds nothing to the loss


@kernel
def cast_votes(scores: Floats, classes: int, votes: Floats) -> None:
    top = scores[largest(scores, classes)]
    for k in range(classes):
        votes[k] = VETO * VETO / (VETO + (top - scores[k]))


@kernel
def follows_drift(mix: Mix) -> bool:
    return mix.lead > CLEAR_LEAD and not mix.settled


@kernel
def count_votes(statistics: Statistics, classes: int) -> None:
    """Set the model's score, once its members have voted."""
    mix, score = statistics.mix, statistics.score
    votes, weights = mix.votes, (mix.recent if follows_drift(mix) else mix.lasting).weights
    for k in range(classes):
        score[k] = statistics.log_prior[k]
    if mix.latest_voter >= 0:
        for k in range(classes):
            latest = 0.0 if statistics.memories[0].fixed_priors else mix.latest[k]
            votes[mix.latest_voter, k] = LATEST_VOTE * latest
    for m in range(len(votes)):
        for k in range(classes):
            score[k] += weights[m] * votes[m, k]


@kernel
def age_mix(mix: Mix, samples: float) -> None:
    _age_labels(mix, 0.5**samples)
    for blend in (mix.recent, mix.lasting):
        _fade(blend, blend.retention**samples)


@kernel
def _age_labels(mix: Mix, factor: float) -> None:
    for k in range(len(mix.latest)):
        mix.latest[k] = factor * mix.latest[k] if mix.latest[k] > 1e-9 else 0.0


@kernel
def _fade(blend: Blend, factor: float) -> None:
    blend.judged_weight *= factor
    blend.judged_count *= factor
    for i in range(0, len(blend.pull), LANES):
        store(blend.pull, i, factor * load(blend.pull, i))
        for m in range(len(blend.curvature)):
            store(blend.curvature[m], i, factor * load(blend.curvature[m], i))


@summing
def _note_label(statistics: Statistics, label: int) -> None:
    """Count how often the label changes, and how often it would if the order were random."""
    mix, memory, whole = statistics.mix, statistics.memories[0], 0.0
    for k in range(memory.classes):
        whole += memory.recent.weight[k]
    chance = 1 - memory.recent.weight[label] / whole if whole else 1.0
    mix.changes = mix.lasting.retention * mix.changes + (mix.latest[label] < 0.5)
    mix.chance_changes = mix.lasting.retention * mix.chance_changes + chance
    _age_labels(mix, 0.5)
    mix.latest[label] += 0.5


@kernel
def judge(statistics: Statistics, votes: Floats, label: int, weight: float) -> None:
    """Learn from the votes, (voters, classes), for a sample. A class not known then has none."""
    mix, memory = statistics.mix, statistics.memories[0]
    _note_label(statistics, label)
    mix.settled = False
    if label >= votes.shape[1] or votes[0, label] == 0:
        return
    classes = min(votes.shape[1], len(mix.by_class))
    while votes[0, classes - 1] == 0:
        classes -= 1
    for m in range(len(votes)):
        for k in range(classes):
            mix.by_class[k, m] = votes[m, k]
    for k in range(classes):
        # With fixed priors the votes hold none, and the labels follow their own.
        frequency = math.log(memory.recent.weight[k] + 1e-9) if memory.fixed_priors else 0.0
        mix.offsets[k] = frequency if votes[0, k] > 0 else -math.inf
    loss, drifts = _foresee(mix, mix.lasting, classes, label), mix.latest_voter >= 0
    # Where labels come in runs, whatever leans on the last rows wins, and would mislead later.
    shuffled = mix.changes / (0.75 * mix.chance_changes) if mix.chance_changes > 0 else 1.0
    trust = min(shuffled, 1.0) ** (12 if drifts else 1)
    _add_loss(mix, mix.lasting, classes if trust > 1e-4 else 0, label, weight, trust)
    if drifts:
        lead = loss - _foresee(mix, mix.recent, classes, label)
        mix.lead = max(mix.recent.retention * mix.lead + lead, 0.0)
        _add_loss(mix, mix.recent, classes, label, weight, 1.0)
        solve(mix.recent, 2 * (loss > _SURPRISE))
    for blend in (mix.recent, mix.lasting):
        if statistics.samples % _BETWEEN_FITS == 0:
            _fade(blend, blend.retention**_BETWEEN_FITS)
            solve(blend, 1)


@kernel
def _foresee(mix: Mix, blend: Blend, classes: int, label: int) -> float:
    """Set the chances that these weights give, and return the log loss."""
    chances, whole = mix.chances, 0.0
    for k in range(classes):
        chances[k] = mix.offsets[k] + dot(mix.by_class[k], blend.weights, len(blend.weights))
    top = chances[largest(chances, classes)]
    behind: float = top - chances[label]
    for k in range(classes):
        chances[k] = math.exp(chances[k] - top) if top - chances[k] < _UNLIKELY else 0.0
        whole += chances[k]
    for k in range(classes):
        chances[k] *= 1 / whole
    return behind + math.log(whole)


@kernel
def _add_loss(
    mix: Mix, blend: Blend, classes: int, label: int, weight: float, trust: float
) -> None:
    """After `_foresee`."""
    votes, chances, expected, excess = mix.by_class, mix.chances, mix.expected, mix.excess
    weights, width = blend.weights, len(blend.weights)
    for i in range(0, width, LANES):
        store(expected, i, spread(0.0))
    for k in range(classes):
        add_multiple(expected, chances[k], votes[k], width)
    for k in range(classes):
        if chances[k] or k == label:
            for i in range(0, width, LANES):
                store(excess, i, load(votes[k], i) - load(expected, i))
            # The loss's own curvature vanishes at a confident mistake, which would allow a huge
            # step. The squared slope does not, and on average the two are equal.
            share = 0.5 * (chances[k] + (k == label))
            pull = (k == label) + share * dot(excess, weights, width)
            add_multiple(blend.pull, trust * weight * pull, excess, width)
            for m in range(len(blend.curvature)):
                add_multiple(blend.curvature[m], trust * weight * share * excess[m], excess, width)
    blend.judged_weight += weight
    blend.judged_count += 1


@kernel
def solve(blend: Blend, sweeps: int) -> None:
    """Move the weights toward the minimum by coordinate descent, keeping none below zero."""
    weights, curvature, start = blend.weights, blend.curvature, blend.initial
    # Scaled by the mean sample weight, so that the unit of the weights does not matter.
    judged = blend.judged_weight > 1e-200
    caution = CAUTION * (blend.judged_weight / blend.judged_count if judged else 1.0)
    for _ in range(sweeps):
        for m in range(len(start)):
            if start[m] >= 0:
                force = blend.pull[m] + caution * (start[m] - weights[m])
                force -= dot(curvature[m], weights, len(weights))
                weights[m] = max(weights[m] + force / (curvature[m, m] + caution), 0.0)
