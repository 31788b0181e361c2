"""From members' scores to one answer, and the recent loss by which members are weighed."""

from __future__ import annotations

import math

from streamgda.kernels.compile import kernel
from streamgda.kernels.counts import weigh_evidence
from streamgda.kernels.density import score
from streamgda.kernels.state import Core, Floats


@kernel
def class_count(core: Core) -> int:
    return int(core.memories[0].status[0].classes)


@kernel
def largest(values: Floats, size: int) -> int:
    best = 0
    for k in range(1, size):
        if values[k] > values[best]:
            best = k
    return best


@kernel
def softmax(scores: Floats, size: int, out: Floats) -> None:
    top, total = scores[largest(scores, size)], 0.0
    for k in range(size):
        out[k] = math.exp(scores[k] - top)
        total += out[k]
    for k in range(size):
        out[k] /= total


@kernel
def predict(core: Core, with_probabilities: bool) -> int:
    """The sample's best class, or -1 before any is learnt. May set `core.probabilities`."""
    classes, members = class_count(core), core.members
    if classes == 0:
        return -1
    for memory in core.memories:
        weigh_evidence(memory)
    for member in members:
        score(member)
    if len(members) == 1:
        if with_probabilities:
            softmax(members[0].score, classes, core.probabilities)
        return largest(members[0].score, classes)
    forecast, probabilities, mix = core.forecast, core.probabilities, core.mix
    weigh_members(core)
    for k in range(classes):
        probabilities[k] = 0.0
    for m in range(len(members)):
        softmax(members[m].score, classes, forecast[m])
        for k in range(classes):
            probabilities[k] = min(probabilities[k] + mix[m] * forecast[m, k], 1.0)
    _remember_sample(core)
    return largest(probabilities, classes)


@kernel
def weigh_members(core: Core) -> None:
    # Dividing by the mean sample weight makes the mix independent of the weights' unit.
    mean_weight = core.loss_weight[0] / core.loss_count[0] if core.loss_weight[0] > 0 else 1.0
    for m in range(len(core.members)):
        core.mix[m] = -core.learning_rate * core.loss[m] / mean_weight
    softmax(core.mix, len(core.members), core.mix)


@kernel
def _remember_sample(core: Core) -> None:
    sample, values, codes = core.sample, core.asked_values, core.asked_codes
    for j in range(sample.features):
        values[j] = sample.values[j]
    for f in range(sample.texts):
        codes[f] = sample.codes[f]
    core.asked[0] = True


@kernel
def just_asked(core: Core) -> bool:
    """Whether `core.forecast` is what a prediction of the sample would give now."""
    sample, values, codes, same = core.sample, core.asked_values, core.asked_codes, core.asked[0]
    for j in range(sample.features):
        now, then = sample.values[j], values[j]
        same &= (now == then) | ((now != now) & (then != then))
    for f in range(sample.texts):
        same &= sample.codes[f] == codes[f]
    return bool(same)


@kernel
def discount_losses(core: Core, factor: float) -> None:
    for m in range(len(core.members)):
        core.loss[m] *= factor
    core.loss_weight[0] *= factor
    core.loss_count[0] *= factor
    core.asked[0] = False


@kernel
def judge(core: Core, forecast: Floats, label: int, weight: float) -> None:
    """Add the Brier loss of each member's forecast, (members, classes)."""
    discount_losses(core, core.discount)
    for m in range(len(core.members)):
        brier = 1 - 2 * forecast[m, label]
        for k in range(forecast.shape[1]):
            brier += forecast[m, k] * forecast[m, k]
        core.loss[m] += weight * brier
    core.loss_weight[0] += weight
    core.loss_count[0] += 1
