"""Small symmetric linear algebra. A `width` is a whole number of lanes, padded with zeros.

Of a symmetric matrix, row j is read and written up to the end of the lanes that hold column j.
"""

from __future__ import annotations

import math

from streamgda.kernels.elementary import exp, multiply_in_logs
from streamgda.kernels.runtime.language import (
    LANES,
    Floats,
    Lanes,
    below,
    choose,
    kernel,
    load,
    spread,
    store,
    summing,
    total,
)

Tile = tuple[Lanes, Lanes, Lanes, Lanes]  # of four rows


@kernel
def padded(size: int) -> int:
    return (size + LANES - 1) & -LANES


@kernel
def at_least(values: Lanes, least: Lanes | float) -> Lanes:
    return choose(below(least, values), values, least)


@kernel
def cell(matrix: Floats, i: int, j: int) -> float:
    value: float = matrix[i, j] if j < i else matrix[j, i]
    return value


@kernel
def dot(left: Floats, right: Floats, width: int) -> float:
    sums = spread(0.0)
    for i in range(0, width, LANES):
        sums += load(left, i) * load(right, i)
    return total(sums)


@kernel
def add_multiple(vector: Floats, factor: float, other: Floats, width: int) -> None:
    for i in range(0, width, LANES):
        store(vector, i, load(vector, i) + factor * load(other, i))


@kernel
def multiply(matrix: Floats, vector: Floats, width: int, out: Floats) -> None:
    """out = matrix @ vector"""
    for i in range(0, width, LANES):
        store(out, i, spread(0.0))
    for j in range(0, width, 4):
        a, b, c, d = vector[j], vector[j + 1], vector[j + 2], vector[j + 3]
        first, second, third, fourth = matrix[j], matrix[j + 1], matrix[j + 2], matrix[j + 3]
        edge = j & -LANES
        p = q = r = s = spread(0.0)
        for i in range(0, edge + LANES, LANES):
            w, x, y, z = load(first, i), load(second, i), load(third, i), load(fourth, i)
            store(out, i, (load(out, i) + a * w + b * x) + (c * y + d * z))
            if i < edge:
                part = load(vector, i)
                p, q, r, s = p + w * part, q + x * part, r + y * part, s + z * part
        if edge:
            out[j] += total(p)
            out[j + 1] += total(q)
            out[j + 2] += total(r)
            out[j + 3] += total(s)


@kernel
def quadratic_form(matrix: Floats, vector: Floats, size: int) -> float:
    """vector @ matrix @ vector, for a vector that is zero from `size` on."""
    below = diagonal = spread(0.0)
    for j in range(0, size, 4):
        a, b, c, d = vector[j], vector[j + 1], vector[j + 2], vector[j + 3]
        first, second, third, fourth = matrix[j], matrix[j + 1], matrix[j + 2], matrix[j + 3]
        edge = j & -LANES
        for i in range(0, edge + LANES, LANES):
            pair = a * load(first, i) + b * load(second, i)
            column = pair + (c * load(third, i) + d * load(fourth, i))
            if i < edge:
                below += column * load(vector, i)
            else:
                diagonal += column * load(vector, i)
    return total(2.0 * below + diagonal)


@kernel
def add_outer(matrix: Floats, vector: Floats, size: int) -> None:
    """matrix += outer(vector, vector), for a vector that is zero from `size` on."""
    for j in range(size):
        add_multiple(matrix[j], vector[j], vector, j + 1)


@kernel
def add_products(matrix: Floats, left: Floats, right: Floats, count: int, size: int) -> None:
    """matrix += left[:count].T @ right[:count], in one pass through the matrix."""
    for j in range(0, size, 4):
        i = 0
        while i + LANES <= j:  # two tiles at once, so that no sum waits for its last addition
            near, far = _tile(matrix, j, i), _tile(matrix, j, i + LANES)
            for a in range(count):
                near = _add_to_tile(near, left[a], j, load(right[a], i))
                far = _add_to_tile(far, left[a], j, load(right[a], i + LANES))
            _store_tile(matrix, j, i, near)
            _store_tile(matrix, j, i + LANES, far)
            i += 2 * LANES
        if i <= j:
            near = _tile(matrix, j, i)
            for a in range(count):
                near = _add_to_tile(near, left[a], j, load(right[a], i))
            _store_tile(matrix, j, i, near)


@kernel
def _tile(matrix: Floats, j: int, i: int) -> Tile:
    return (
        load(matrix[j], i),
        load(matrix[j + 1], i),
        load(matrix[j + 2], i),
        load(matrix[j + 3], i),
    )


@kernel
def _add_to_tile(tile: Tile, factors: Floats, j: int, part: Lanes) -> Tile:
    w, x, y, z = tile
    a, b, c, d = factors[j], factors[j + 1], factors[j + 2], factors[j + 3]
    return w + a * part, x + b * part, y + c * part, z + d * part


@kernel
def _store_tile(matrix: Floats, j: int, i: int, tile: Tile) -> None:
    store(matrix[j], i, tile[0])
    store(matrix[j + 1], i, tile[1])
    store(matrix[j + 2], i, tile[2])
    store(matrix[j + 3], i, tile[3])


@kernel
def factorise(block: Floats, size: int) -> float:
    """Cholesky's factor in place, with its diagonal inverted. Returns the log determinant."""
    log, product = 0.0, 1.0
    for a in range(size):
        row, diagonal = block[a], block[a, a]
        pivot = diagonal - solve_lower(block, a, row)
        pivot = pivot if pivot > 2.0**-52 * diagonal else 2.0**-52 * diagonal
        log, product = multiply_in_logs(log, product, pivot)
        row[a] = 1 / math.sqrt(pivot)
    return log + math.log(product)


@summing
def solve_lower(factor: Floats, size: int, vector: Floats) -> float:
    """Divide the vector by the factor, in place, and return its squared length."""
    squares = 0.0
    for a in range(size):
        known = 0.0
        for b in range(a):
            known += factor[a, b] * vector[b]
        vector[a] = value = (vector[a] - known) * factor[a, a]
        squares += value * value
    return squares


@kernel
def solve_upper(factor: Floats, size: int, vector: Floats) -> None:
    """Divide the vector by the factor's transpose, in place."""
    for a in range(size - 1, -1, -1):
        vector[a] = value = vector[a] * factor[a, a]
        for b in range(a):
            vector[b] -= value * factor[a, b]


@kernel
def largest(values: Floats, size: int) -> int:
    best, top = 0, values[0]
    for k in range(1, size):
        if values[k] > top:
            best, top = k, values[k]
    return best


@summing
def sum_of(values: Floats, size: int) -> float:
    whole = 0.0
    for k in range(size):
        whole += values[k]
    return whole


@kernel
def softmax(scores: Floats, size: int, out: Floats) -> None:
    top = scores[largest(scores, size)]
    for k in range(size):
        out[k] = scores[k] - top
    for k in range(size):
        out[k] = exp(out[k])
    whole = sum_of(out, size)
    for k in range(size):
        out[k] /= whole
