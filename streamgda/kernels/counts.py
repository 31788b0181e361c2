"""Class priors, categories and words: counts with Laplace's correction."""

from __future__ import annotations

import math

from streamgda.kernels.factors import is_factor
from streamgda.kernels.linalg import multiply_in_logs
from streamgda.kernels.moments import faded
from streamgda.kernels.runtime.language import kernel
from streamgda.kernels.state import Categories, Memory, Statistics

# Stands for log 0 when alpha is 0, so that a sample that no class can explain still gets an answer.
IMPOSSIBLE = -1e6
# The table can be large and is never inverted, so it is faded only as often as range demands.
HALF_LIVES_BETWEEN_FADES = 32


@kernel
def tally_unit(memory: Memory) -> float:
    elapsed = memory.tally_elapsed
    return math.pow(2.0, elapsed / memory.half_life) if elapsed else 1.0


@kernel
def code_at(categories: Categories, position: int) -> int:
    """The sample's categories, followed by its words."""
    past = position - categories.features
    return int(categories.codes[position] if past < 0 else categories.word_codes[past])


@kernel
def count_sample(memory: Memory, categories: Categories, k: int, weight: float) -> None:
    if memory.priors_fresh and not memory.fixed_priors:
        memory.log_prior[k] = math.log(memory.recent.weight[k] + memory.alpha)
    if categories.features:
        weight *= tally_unit(memory)
        for position in range(categories.features + categories.word_count):
            code = code_at(categories, position)
            if code >= 0:
                memory.tally[code, k] += weight
                memory.tally_total[categories.feature_of[code], k] += weight


@kernel
def advance_tally(memory: Memory, samples: float) -> None:
    memory.tally_elapsed += samples
    if memory.tally_elapsed >= HALF_LIVES_BETWEEN_FADES * memory.half_life:
        factor = 1 / tally_unit(memory)
        for table in (memory.tally, memory.tally_total):
            for row in range(len(table)):
                for k in range(memory.classes):
                    table[row, k] = faded(table[row, k], factor)
        memory.tally_elapsed = 0.0


@kernel
def weigh_evidence(statistics: Statistics, memory: Memory) -> None:
    """Set `memory.evidence`, up to a constant that all classes share."""
    log_prior, evidence = memory.log_prior, memory.evidence
    if not (memory.priors_fresh or memory.fixed_priors):
        for k in range(memory.classes):
            log_prior[k] = math.log(memory.recent.weight[k] + memory.alpha * memory.unit)
        memory.priors_fresh = True
    for k in range(memory.classes):
        evidence[k] = log_prior[k]
    for k in range(memory.classes if statistics.ranges.screened else 0):
        evidence[k] += statistics.ranges.evidence[k]
    if statistics.categories.features:
        _weigh_categories(statistics, memory)


@kernel
def _weigh_categories(statistics: Statistics, memory: Memory) -> None:
    categories, classes, evidence = statistics.categories, memory.classes, memory.evidence
    product, alpha, weighed = memory.likelihood, memory.alpha * tally_unit(memory), False
    for k in range(classes):
        product[k] = 1.0
    for position in range(categories.features + categories.word_count):
        code = code_at(categories, position)
        if code < 0 or not categories.seen[code]:
            continue
        f = categories.feature_of[code]
        if memory.has_factors and is_factor(statistics.factors, f):
            continue
        tally, whole = memory.tally[code], memory.tally_total[f]
        pooled_tally, pooled_whole, weighed = alpha, alpha * categories.values_seen[f], True
        smoothing = pooled_whole
        for k in range(classes):
            pooled_tally += tally[k]
            pooled_whole += whole[k]
        for k in range(classes):
            had = whole[k] > 0
            top, bottom = (
                (tally[k] + alpha, whole[k] + smoothing) if had else (pooled_tally, pooled_whole)
            )
            if top > 0:
                evidence[k], product[k] = multiply_in_logs(evidence[k], product[k], top / bottom)
            else:
                evidence[k] += IMPOSSIBLE
    for k in range(classes if weighed else 0):
        evidence[k] += math.log(product[k])
