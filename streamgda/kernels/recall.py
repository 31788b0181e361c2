"""Remembering the votes on each predicted row, so that a late label judges what was said then.

The last row's votes wait in `mix.votes`. They move to a hash table only when another prediction
needs the place, so a stream that learns each row at once never touches the table.
"""

from __future__ import annotations

from streamgda.kernels.counts import code_at
from streamgda.kernels.runtime.language import float_bits, kernel
from streamgda.kernels.state import Mix, Statistics

_PATIENCE = 1000  # rows after a late label, during which labels are taken to be late


@kernel
def _scramble(place: int, bits: int) -> int:
    bits = (bits ^ bits >> 32 ^ place * 0x2545F4914F6CDD1D) * 0x5851F42D4C957F2D
    return bits ^ bits >> 29


@kernel
def fingerprint(statistics: Statistics) -> int:
    """A positive hash of the sample, which features that are added later leave as it is."""
    values, categories, hashed = statistics.sample.values, statistics.categories, 0
    for j in range(statistics.sample.features):
        absent = (values[j] != values[j]) | ((values[j] == 0) & (statistics.sparse != 0))
        hashed += 0 if absent else _scramble(j + 1, float_bits(values[j]))
    for at in range(categories.features + categories.word_count):
        code = code_at(categories, at)
        hashed += _scramble(-1, code) if code >= 0 else 0
    return (hashed >> 1 & 2**62 - 1) + 1


@kernel
def set_aside(mix: Mix) -> None:
    """Before `mix.votes` is overwritten."""
    if mix.pending:
        slot = mix.pending % len(mix.keys)
        mix.keys[slot], mix.pending = mix.pending, 0
        for m in range(len(mix.votes)):
            for k in range(mix.votes.shape[1]):
                mix.waiting[slot, m, k] = mix.votes[m, k]


@kernel
def recall(mix: Mix, key: int) -> bool:
    """Put the votes on this sample in `mix.votes`. False if it is to be predicted afresh."""
    if mix.pending == key:
        mix.pending = 0
        return True
    slot, others_wait = key % len(mix.keys), mix.pending != 0
    set_aside(mix)
    found = mix.keys[slot] == key
    mix.late = max(mix.late - 1, _PATIENCE if found else 0)
    if not (found or (mix.late and others_wait)):
        return False
    # Where the table has lost a late row, no votes are better than fresh ones.
    for m in range(len(mix.votes)):
        for k in range(mix.votes.shape[1]):
            mix.votes[m, k] = mix.waiting[slot, m, k] if found else 0.0
    mix.keys[slot] *= not found
    return True
