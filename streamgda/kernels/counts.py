"""Class priors and categorical features: counts with Laplace's correction."""

from __future__ import annotations

import math

from streamgda.kernels.compile import kernel
from streamgda.kernels.linalg import multiply_in_logs
from streamgda.kernels.moments import faded
from streamgda.kernels.state import Memory

# Stands for log 0 when alpha is 0, so that a sample that no class can explain still gets an answer.
IMPOSSIBLE = -1e6
# The table can be large and is never inverted, so it is faded only as often as range demands.
HALF_LIVES_BETWEEN_FADES = 32


@kernel
def tally_unit(memory: Memory) -> float:
    elapsed: float = memory.status[0].tally_elapsed
    return math.pow(2.0, elapsed / memory.half_life) if elapsed else 1.0


@kernel
def count_sample(memory: Memory, k: int, weight: float) -> None:
    status, sample = memory.status[0], memory.sample
    if status.priors_fresh and not memory.fixed_priors:
        memory.log_prior[k] = math.log(memory.recent.weight[k] + memory.alpha)
    if sample.texts:
        tally, total = memory.tally, memory.tally_total
        weight *= tally_unit(memory)
        for f in range(sample.texts):
            code = sample.codes[f]
            if code >= 0:
                if tally[code, k] == 0:
                    elsewhere = 0.0
                    for other in range(status.classes):
                        elsewhere += tally[code, other]
                    memory.values_seen[f] += 1.0 if elsewhere == 0 else 0.0
                tally[code, k] += weight
                total[f, k] += weight


@kernel
def advance_tally(memory: Memory, samples: float) -> None:
    status = memory.status[0]
    status.tally_elapsed += samples
    if status.tally_elapsed >= HALF_LIVES_BETWEEN_FADES * memory.half_life:
        factor = 1 / tally_unit(memory)
        for table in (memory.tally, memory.tally_total):
            for row in range(len(table)):
                for k in range(status.classes):
                    table[row, k] = faded(table[row, k], factor)
        status.tally_elapsed = 0.0


@kernel
def weigh_evidence(memory: Memory) -> None:
    """Set `memory.evidence`, up to a constant that all classes share."""
    status, log_prior, evidence = memory.status[0], memory.log_prior, memory.evidence
    if not (status.priors_fresh or memory.fixed_priors):
        for k in range(status.classes):
            log_prior[k] = math.log(memory.recent.weight[k] + memory.alpha * status.unit)
        status.priors_fresh = True
    for k in range(status.classes):
        evidence[k] = log_prior[k]
    if memory.sample.texts:
        _weigh_categories(memory)


@kernel
def _weigh_categories(memory: Memory) -> None:
    classes, codes, evidence = memory.status[0].classes, memory.sample.codes, memory.evidence
    tally, total, product = memory.tally, memory.tally_total, memory.likelihood
    alpha = memory.alpha * tally_unit(memory)
    for k in range(classes):
        product[k] = 1.0
    for f in range(memory.sample.texts):
        code = codes[f]
        if code < 0:
            continue
        pooled_tally = pooled_total = 0.0
        for k in range(classes):
            pooled_tally += tally[code, k]
            pooled_total += total[f, k]
        if pooled_tally == 0:  # a value that is yet to be learnt
            continue
        spread = alpha * memory.values_seen[f]
        for k in range(classes):
            if total[f, k] > 0:
                chance = (tally[code, k] + alpha) / (total[f, k] + spread)
            else:
                chance = (pooled_tally + alpha) / (pooled_total + spread)
            if chance > 0:
                evidence[k], product[k] = multiply_in_logs(evidence[k], product[k], chance)
            else:
                evidence[k] += IMPOSSIBLE
    for k in range(classes):
        evidence[k] += math.log(product[k])
