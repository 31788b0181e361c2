"""Predicting and learning the loaded sample: the order in which statistics and caches change."""

from __future__ import annotations

import math

from streamgda.kernels import bins, mixing
from streamgda.kernels.counts import advance_tally, code_at, count_sample, weigh_evidence
from streamgda.kernels.decision import decide
from streamgda.kernels.factors import count_level, expand, mask_columns
from streamgda.kernels.gaussian import learning
from streamgda.kernels.gaussian.density import score
from streamgda.kernels.mixture import learning as mixture_learning
from streamgda.kernels.mixture import search
from streamgda.kernels.mixture.state import Bins
from streamgda.kernels.moments import advance, observe
from streamgda.kernels.outliers import fade_wild, restore_query, screen_query, screen_sample
from streamgda.kernels.recall import fingerprint, recall, set_aside
from streamgda.kernels.runtime.language import kernel
from streamgda.kernels.scale import rescale_drifted
from streamgda.kernels.state import DIAGONAL, PER_CLASS, Gaussian, Statistics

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
    if len(statistics.mix.votes):
        _collect_votes(statistics, classes)
        mixing.count_votes(statistics, classes)
        if statistics.mix.latest_voter < 0 and _is_blank(statistics):
            for k in range(classes):
                statistics.score[k] = statistics.log_prior[k] + gaussians[0].score[k]
    else:
        score(gaussians[0], False)
        for k in range(classes):
            statistics.score[k] = gaussians[0].score[k]
    restore_query(statistics)
    return decide(statistics.decision, statistics.score, classes)


@kernel
def predict_and_remember(statistics: Statistics) -> int:
    """For a row whose label may come later."""
    best = predict(statistics)
    if len(statistics.mix.keys):
        statistics.mix.pending = fingerprint(statistics)
    return best


@kernel
def _collect_votes(statistics: Statistics, classes: int) -> None:
    votes, memory = statistics.mix.votes, statistics.memories[0]
    set_aside(statistics.mix)
    for m in range(len(votes)):
        for k in range(classes):
            votes[m, k] = 1.0  # the same for every class, which is to abstain
    for index in range(len(statistics.gaussians)):
        member = statistics.gaussians[index]
        if gaussian_votes(statistics, member):
            score(member, False)
            mixing.cast_votes(member.score, classes, votes[member.voter])
        else:
            learning.invalidate(member)  # so that learning keeps up no inverse
    if _is_blank(statistics):
        return
    for index in range(len(statistics.mixtures)):
        search.search(statistics.mixtures[index], statistics)
        search.vote(statistics.mixtures[index], statistics, classes)
    for index in range(len(statistics.bins)):
        table, row = statistics.bins[index], votes[statistics.bins[index].voter]
        if not bins_vote(statistics, table):
            continue
        bins.score(table, statistics.mixtures[0].numbers, statistics.categories, classes)
        for k in range(classes):
            row[k] = table.score[k] - (
                math.log(memory.recent.weight[k]) if memory.fixed_priors else 0.0
            )
        mixing.cast_votes(row, classes, row)


@kernel
def _is_blank(statistics: Statistics) -> bool:
    """Such a sample has no neighbours, and gets the priors."""
    if statistics.sample.gaps < statistics.sample.features:
        return False
    categories = statistics.categories
    for at in range(categories.features + categories.word_count):
        code = code_at(categories, at)
        if code >= 0 and categories.seen[code]:
            return False
    return True


@kernel
def gaussian_votes(statistics: Statistics, member: Gaussian) -> bool:
    matrices = member.memory.classes if member.shape == PER_CLASS else 1
    return matrices * statistics.sample.features**2 <= member.largest_cost


@kernel
def bins_vote(statistics: Statistics, table: Bins) -> bool:
    return statistics.memories[0].classes * statistics.sample.features <= table.largest_cost


@kernel
def novelty(statistics: Statistics) -> float:
    """The distance of the sample's numbers, wild or not, from the first member's nearest class."""
    member, nearest = statistics.gaussians[0], math.inf
    for f in range(statistics.categories.features):
        statistics.categories.codes[f] = -1
    if len(statistics.mixtures) and statistics.mix.latest_voter < 0:
        mixture = statistics.mixtures[0]
        search.search(mixture, statistics)
        return search.deviation(mixture, statistics.sample.values) / max(
            mixture.usual_deviation, 1e-3
        )
    if statistics.factors.kept:
        expand(statistics)
    score(member, True)
    for k in range(member.memory.classes):
        nearest = min(nearest, member.distance[k])
    return math.sqrt(nearest / max(member.counted, 1))


@kernel
def judge_row(statistics: Statistics, k: int, weight: float) -> None:
    """Weigh a mix's members by what they said of the sample, or else by what they say now."""
    mix = statistics.mix
    if len(mix.votes):
        if not (len(mix.keys) and recall(mix, fingerprint(statistics))):
            predict(statistics)
        mixing.judge(statistics, mix.votes, k, weight)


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
    if len(statistics.mixtures):
        _learn_locally(statistics, k, weight)
    statistics.samples += 1


@kernel
def _learn_locally(statistics: Statistics, k: int, weight: float) -> None:
    mixture = statistics.mixtures[0]
    categories = statistics.categories
    classes = statistics.memories[0].classes
    moved = search.search(mixture, statistics)
    if len(statistics.bins) and bins_vote(statistics, statistics.bins[0]):
        table = statistics.bins[0]
        if moved or categories.word_count or table.scored != classes:
            bins.score(table, mixture.numbers, categories, classes)
        bins.learn(table, mixture.numbers.features, categories, classes, k, weight)
    mixture_learning.learn(mixture, statistics, k, weight)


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
    for index in range(len(statistics.mixtures)):
        statistics.mixtures[index].clock += samples
    for index in range(len(statistics.memories)):
        memory = statistics.memories[index]
        if memory.half_life < math.inf:
            advance(memory, samples)
            advance_tally(memory, samples)
            if memory.faded < 1:
                rescale_drifted(memory)
                if index == 0:
                    fade_wild(statistics)
    for index in range(len(statistics.gaussians)):
        member = statistics.gaussians[index]
        if member.memory.half_life < math.inf and member.memory.faded < 1:
            learning.fade(member, member.memory.faded)
