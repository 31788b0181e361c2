"""From scores to a label: the most probable, the cheapest, or one that passes its threshold."""

from __future__ import annotations

import math

from streamgda.kernels.linalg import largest, softmax
from streamgda.kernels.runtime.language import Floats, kernel
from streamgda.kernels.state import Decision


@kernel
def decide(decision: Decision, scores: Floats, classes: int) -> int:
    pairs = decision.pairs
    threshold = decision.threshold
    chances = decision.chances
    gain = decision.gain
    if not (len(pairs) or len(threshold)):
        return largest(scores, classes)
    softmax(scores, classes, chances)
    for k in range(classes):
        gain[k] = chances[k]  # 1 less the expected cost, if every mistake costs 1
    for pair in range(len(pairs)):
        true, predicted = pairs[pair, 0], pairs[pair, 1]
        if 0 <= true < classes and 0 <= predicted < classes:
            gain[predicted] -= chances[true] * decision.extra_cost[pair]
    passed, lead = -1, 0.0
    if len(threshold):
        for k in range(classes):
            if threshold[k] >= 0:
                gain[k], ratio = -math.inf, (chances[k] + 1e-300) / (threshold[k] + 1e-300)
                if chances[k] >= threshold[k] and ratio > lead:
                    passed, lead = k, ratio
    if passed >= 0:
        return passed
    best = largest(gain, classes)
    return best if gain[best] > -math.inf else largest(scores, classes)
