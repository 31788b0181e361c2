"""Class priors, categories and words: counts with Laplace's correction."""

from __future__ import annotations

import math

from streamgda.kernels.elementary import LEAST_PRODUCT, add_logs, multiply_in_logs
from streamgda.kernels.factors import is_factor
from streamgda.kernels.linalg import sum_of
from streamgda.kernels.moments import faded
from streamgda.kernels.runtime.language import (
    LANES,
    below,
    kernel,
    load,
    spread,
    store,
)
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
    if statistics.ranges.screened:
        for k in range(memory.classes):
            evidence[k] += statistics.ranges.evidence[k]
    if statistics.categories.features:
        _weigh_categories(statistics, memory)


@kernel
def _weigh_categories(statistics: Statistics, memory: Memory) -> None:
    categories, classes, product = statistics.categories, memory.classes, memory.likelihood
    alpha, weighed = memory.alpha * tally_unit(memory), False
    for start in range(0, classes, LANES):
        store(product, start, spread(1.0))
    for position in range(categories.features + categories.word_count):
        code = code_at(categories, position)
        if code < 0 or not categories.seen[code]:
            continue
        f = categories.feature_of[code]
        if memory.has_factors and is_factor(statistics.factors, f):
            continue
        tally, whole = memory.tally[code], memory.tally_total[f]
        smoothing, weighed, pooled = alpha * categories.values_seen[f], True, -1.0
        for start in range(0, classes, LANES):
            totals, count = load(whole, start), min(classes - start, LANES)
            both = load(product, start) * ((load(tally, start) + alpha) / (totals + smoothing))
            # Unless a class has never had the feature, or its product vanishes, they go at once.
            if ~(below(0.0, totals) & below(LEAST_PRODUCT, both)) & (1 << count) - 1:
                if pooled < 0:
                    pooled = (sum_of(tally, classes) + alpha) / (sum_of(whole, classes) + smoothing)
                for k in range(start, start + count):
                    own = (tally[k] + alpha) / (whole[k] + smoothing)
                    _weigh_class(memory, k, own if whole[k] > 0 else pooled)
            else:
                store(product, start, both)
    if weighed:
        add_logs(memory.evidence, product, classes)


@kernel
def _weigh_class(memory: Memory, k: int, chance: float) -> None:
    evidence, product = memory.evidence, memory.likelihood
    if chance > 0:
        evidence[k], product[k] = multiply_in_logs(evidence[k], product[k], chance)
    else:
        evidence[k] += IMPOSSIBLE
