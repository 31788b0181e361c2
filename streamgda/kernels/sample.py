"""Predicting and learning the loaded sample: the order in which statistics and caches change."""

from __future__ import annotations

import math

from streamgda.kernels.counts import advance_tally, code_at, count_sample, weigh_evidence
from streamgda.kernels.decision import decide
from streamgda.kernels.factors import count_level, expand, mask_columns
from streamgda.kernels.gaussian import learning
from streamgda.kernels.gaussian.density import score
from streamgda.kernels.mixing import judge, just_asked, vote
from streamgda.kernels.moments import advance, observe
from streamgda.kernels.outliers import restore_query, screen_query, screen_sample
from streamgda.kernels.runtime.language import kernel
from streamgda.kernels.scale import rescale_drifted
from streamgda.kernels.state import DIAGONAL, Statistics

NO_ANSWER = -1


@kernel
def predict(statistics: Statistics) -> int:
    """Set `statistics.score`, and return the class to predict."""
    classes, gaussians = statistics.memories[0].classes, statistics.gaussians
    if classes == 0:
        return NO_ANSWER
    screen_query(statistics)
    if statistics.factors.kept:
        expand(statistics)
    for index in range(len(statistics.memories)):
        weigh_evidence(statistics, statistics.memories[index])
    for index in range(len(gaussians)):
        score(gaussians[index], False)
    if len(statistics.mix.weights):
        vote(statistics, classes)
    else:
        for k in range(classes):
            statistics.score[k] = gaussians[0].score[k]
    restore_query(statistics)
    return decide(statistics.decision, statistics.score, classes)


@kernel
def novelty(statistics: Statistics) -> float:
    """The distance of the sample's numbers, wild or not, from the first member's nearest class."""
    member, nearest = statistics.gaussians[0], math.inf
    for f in range(statistics.categories.features):
        statistics.categories.codes[f] = -1
    if statistics.factors.kept:
        expand(statistics)
    score(member, True)
    for k in range(member.memory.classes):
        nearest = min(nearest, member.distance[k])
    return math.sqrt(nearest / max(member.counted, 1))


@kernel
def judge_afresh(statistics: Statistics, k: int, weight: float) -> None:
    """Weigh a mix's members by what they say of the sample now."""
    if len(statistics.mix.weights):
        if not just_asked(statistics):
            predict(statistics)
        judge(statistics, statistics.mix.votes, k, weight)


@kernel
def learn(statistics: Statistics, k: int, weight: float) -> None:
    memories, gaussians = statistics.memories, statistics.gaussians
    age(statistics, 1.0)
    screen_sample(statistics, k, weight)
    _see_values(statistics)
    if statistics.factors.kept:
        expand(statistics)
    for index in range(len(gaussians)):
        learning.prepare(gaussians[index], k)
    for index in range(len(memories)):
        observe(memories[index], k, weight)
        count_sample(memories[index], statistics.categories, k, weight)
    for index in range(len(gaussians)):
        if gaussians[index].shape != DIAGONAL:
            learning.absorb(gaussians[index], k)
    for index in range(len(memories)):
        rescale_drifted(memories[index])
    for index in range(len(gaussians)):
        learning.settle(gaussians[index], k)
    for index in range(len(memories)):
        memories[index].rescaled = False
    statistics.samples += 1


@kernel
def _see_values(statistics: Statistics) -> None:
    categories = statistics.categories
    for position in range(categories.features + categories.word_count):
        code = code_at(categories, position)
        if code >= 0 and not categories.seen[code] and see_value(statistics, code):
            for index in range(len(statistics.memories)):
                mask_columns(statistics, statistics.memories[index])
            for index in range(len(statistics.gaussians)):
                learning.invalidate(statistics.gaussians[index])


@kernel
def see_value(statistics: Statistics, code: int) -> bool:
    categories = statistics.categories
    categories.seen[code] = True
    categories.values_seen[categories.feature_of[code]] += 1
    return count_level(statistics, code)


@kernel
def age(statistics: Statistics, samples: float) -> None:
    """Let samples go by, for every memory that forgets."""
    for index in range(len(statistics.memories)):
        memory = statistics.memories[index]
        if memory.half_life < math.inf:
            advance(memory, samples)
            advance_tally(memory, samples)
            if memory.faded < 1:
                rescale_drifted(memory)
    for index in range(len(statistics.gaussians)):
        member = statistics.gaussians[index]
        if member.memory.half_life < math.inf and member.memory.faded < 1:
            learning.fade(member, member.memory.faded)
