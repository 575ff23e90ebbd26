"""A face of the hull, kept factored while rows enter and leave it.

One row of the support is the *anchor*. The edges E from it to the others are factored as
E = QR, and the target t is the edge from it to the query. With ``coordinates`` = Qᵀt, the
nearest point of the face's affine hull has the weights R⁻¹ ``coordinates``.

A face works in one of two ways. A *careful* face stores Q, and is accurate however thin
it is. A quick face finds R from the Gram matrix, which is several times cheaper in high
dimension but squares the condition number; the solver turns careful when that shows.
"""

from typing import NamedTuple

import numpy as np

from .jit import routine
from .rows import Rows, read_edge, read_row
from .vectors import EPS, Array, Record, add, copy, dot, largest, multiply, norm, rotate

_HEAD = np.dtype(
    [
        ("anchor", np.intp),
        ("rank", np.intp),  # The number of edges in the factor.
        ("loaded", np.intp),  # The number of slots in use.
        ("size", np.intp),  # The length of `support`.
        ("careful", np.bool_),
    ],
    align=True,
)


class Face(NamedTuple):
    """Scratch space for one query at a time."""

    head: Record
    # A closed face is just a point of the hull.
    support: Array  # Its rows,
    mixture: Array  # their weights,
    residual: Array  # and the edge from it to the query.
    # An open face has slots, for the edges of its support and for candidates.
    origin: Array  # The anchor's values.
    target: Array
    slot_rows: Array
    edges: Array
    squares: Array  # The squared length of each edge.
    pulls: Array  # Each edge times the target.
    gram: Array
    # Its factor.
    members: Array  # The slot of each column of R.
    weights: Array  # The weight of each. The anchor has the rest.
    factor: Array  # Rᵀ
    basis: Array  # Qᵀ
    coordinates: Array
    off_face: Array  # The part of the target that is orthogonal to Q.
    direction: Array  # Set by `aim`.
    centre: Array  # Of the sphere in `delaunay`.
    work: Array


def new_face(capacity: int, n_candidates: int, n_slots: int, d: int) -> Face:
    """Make room for a support of ``capacity`` rows.

    A quick face takes ``n_candidates`` more rows, and a careful one ``n_slots`` in all.
    """
    width = capacity + n_candidates
    support, members = np.empty((2, width), np.intp)
    mixture, weights, coordinates = np.empty((3, width))
    residual, origin, target, off_face, direction, centre = np.empty((6, d))
    squares, pulls = np.empty((2, n_slots))
    gram, factor = np.empty((2, width, width))
    return Face(
        head=np.zeros(1, _HEAD)[0],
        support=support,
        mixture=mixture,
        residual=residual,
        origin=origin,
        target=target,
        slot_rows=np.empty(n_slots, np.intp),
        edges=np.empty((n_slots, d)),
        squares=squares,
        pulls=pulls,
        gram=gram,
        members=members,
        weights=weights,
        factor=factor,
        basis=np.empty((width, d)),
        coordinates=coordinates,
        off_face=off_face,
        direction=direction,
        centre=centre,
        work=np.empty(max(width * width, n_slots)),
    )


@routine
def start_at(face: Face, rows: Rows, query: Array, j: int) -> None:
    """Make row j the closed face."""
    face.head.size, face.support[0], face.mixture[0] = 1, j, 1.0
    measure(face, rows, query)


@routine
def measure(face: Face, rows: Rows, query: Array) -> None:
    """Compute the residual of a closed face from its weights alone.

    The heaviest row goes last, and ``work`` is left with how far each other moves the point.
    """
    last, origin = face.head.size - 1, face.direction
    _put_heaviest_last(face.support, face.mixture[: last + 1])
    read_row(rows, face.support[last], origin)
    for k in range(len(query)):
        face.residual[k] = (query[k] - origin[k]) * rows.scale[k]
    for i in range(last):
        read_edge(rows, face.support[i], origin, face.off_face)
        add(face.residual, -face.mixture[i], face.off_face)
        face.work[i] = face.mixture[i] * norm(face.off_face)


@routine
def _put_heaviest_last(support: Array, mixture: Array) -> None:
    last, heaviest = len(mixture) - 1, largest(mixture)
    support[last], support[heaviest] = support[heaviest], support[last]
    mixture[last], mixture[heaviest] = mixture[heaviest], mixture[last]


@routine
def open_face(face: Face, rows: Rows, query: Array, locality: float) -> None:
    """Factor the closed face and move to its best point."""
    head = face.head
    while True:
        # The heaviest row is the least likely to leave, and is never a gross outlier.
        last, support, mixture = head.size - 1, face.support, face.mixture
        _put_heaviest_last(support, mixture[: head.size])
        head.anchor, head.rank, head.loaded = support[last], 0, 0
        read_row(rows, head.anchor, face.origin)
        for k in range(len(query)):
            face.target[k] = (query[k] - face.origin[k]) * rows.scale[k]
        load(face, rows, support[:last])

        # The residual is carried over, not recomputed. Fresh rounding errors would turn a
        # short one every time, and it would never settle on a separating direction.
        copy(face.off_face, face.residual)
        while head.rank < last and append(face, head.rank):
            face.weights[head.rank - 1] = mixture[head.rank - 1]
        if head.rank < last:
            head.careful = True
            continue
        if head.careful:
            for i in range(last):
                add(face.coordinates[: i + 1], face.weights[i], face.factor[i])
        if settle(face, locality):
            return
        close_face(face)


@routine
def close_face(face: Face) -> None:
    """Write down the current point. The face stays open, unless the anchor has left it."""
    head, rank = face.head, face.head.rank
    if head.careful:
        gaps = face.work[:rank]
        copy(gaps, face.coordinates)
        for i in range(rank):
            add(gaps[: i + 1], -face.weights[i], face.factor[i])
        copy(face.residual, face.off_face)
        for i in range(rank):
            add(face.residual, gaps[i], face.basis[i])
    else:
        copy(face.residual, face.target)
        for i in range(rank):
            add(face.residual, -face.weights[i], face.edges[face.members[i]])

    rest = 1.0
    for i in range(rank):
        face.support[i], face.mixture[i] = face.slot_rows[face.members[i]], face.weights[i]
        rest -= face.weights[i]
    face.support[rank], face.mixture[rank] = head.anchor, rest
    head.size = rank + (head.anchor >= 0)


@routine
def load(face: Face, rows: Rows, new_rows: Array) -> None:
    """Put the edges to some rows in the next free slots."""
    start, count = face.head.loaded, len(new_rows)
    stop = face.head.loaded = start + count
    for slot in range(start, stop):
        edge = face.edges[slot]
        face.slot_rows[slot] = new_rows[slot - start]
        read_edge(rows, face.slot_rows[slot], face.origin, edge)
        face.squares[slot] = dot(edge, edge)
        face.pulls[slot] = 0.0 if face.head.careful else dot(edge, face.target)
    if count and not face.head.careful:
        multiply(face.edges[start:stop], face.edges[:stop], face.work)
        for i in range(count):
            for slot in range(stop):
                product = face.work[i * stop + slot]
                face.gram[start + i, slot] = face.gram[slot, start + i] = product


@routine
def unload(face: Face) -> None:
    """Empty the slots of all rows but the support, and move that to the front."""
    rank = face.head.rank
    taken = face.work[: face.head.loaded]
    taken[:] = 0.0
    for i in range(rank):
        taken[face.members[i]] = 1.0
    free = 0
    for i in range(rank):
        slot = face.members[i]
        if slot < rank:
            continue
        while taken[free]:
            free += 1
        taken[free], face.members[i] = 1.0, free
        face.slot_rows[free] = face.slot_rows[slot]
        face.squares[free], face.pulls[free] = face.squares[slot], face.pulls[slot]
        copy(face.edges[free], face.edges[slot])
        if not face.head.careful:
            copy(face.gram[free, : len(taken)], face.gram[slot])
            for other in range(len(taken)):
                face.gram[other, free] = face.gram[other, slot]
    face.head.loaded = rank


@routine
def append(face: Face, slot: int) -> bool:
    """Add a slot to the factor at weight 0. A quick face refuses to become thin."""
    rank, square = face.head.rank, face.squares[slot]
    column = face.factor[rank, :rank]
    if face.head.careful:
        unit = face.basis[rank]
        copy(unit, face.edges[slot])
        column[:] = 0.0
        height = _orthogonalise(unit, face.basis[:rank], column)
        gain = 1 / height
        if height <= 2 * EPS * np.sqrt(square):
            # The row is affinely dependent. Lifting it by next to nothing, into a
            # dimension of its own, makes `settle` perform the ratio-test exchange.
            height, gain = 2.0**-100 * (np.sqrt(square) or 1.0), 0.0
        for k in range(len(unit)):
            unit[k] *= gain
        face.coordinates[rank] = dot(unit, face.off_face)
        add(face.off_face, -face.coordinates[rank], unit)
    else:
        for i in range(rank):
            column[i] = face.gram[slot, face.members[i]]
        _solve_forward(face.factor, column)
        height = np.sqrt(square - dot(column, column))
        if not height > 2.0**-12 * np.sqrt(square):
            return False
        face.coordinates[rank] = (face.pulls[slot] - dot(column, face.coordinates)) / height
    face.factor[rank, rank] = height
    face.members[rank], face.weights[rank] = slot, 0.0
    face.head.rank += 1
    return True


@routine
def settle(face: Face, locality: float) -> bool:
    """Move to the best point of the affine hull, dropping each row whose weight hits 0.

    These are Wolfe's minor cycles. Return False if the anchor is dropped, after which the
    face must be closed and opened again.
    """
    while True:
        rank = face.head.rank
        goal = face.work[:rank]
        copy(goal, face.coordinates)
        if locality:
            centre = _circumcentre(face, face.work[rank : 2 * rank])
            for i in range(rank):
                goal[i] = (goal[i] - locality * centre[i]) / (1 - locality)
        _solve_backward(face.factor, goal)

        step, leaving = np.inf, -1
        anchor_weight = anchor_goal = 1.0
        for i in range(rank + 1):
            weight = face.weights[i] if i < rank else max(anchor_weight, 0.0)
            wanted = goal[i] if i < rank else anchor_goal
            anchor_weight, anchor_goal = anchor_weight - weight, anchor_goal - wanted
            if wanted <= 0:
                reach = weight / (weight - wanted) if weight else 0.0
                if reach < step:
                    step, leaving = reach, i
        if leaving < 0:
            copy(face.weights[:rank], goal)
            return True
        for i in range(rank):
            face.weights[i] = max(face.weights[i] + step * (goal[i] - face.weights[i]), 0.0)
        if leaving == rank:
            face.head.anchor = -1
            return False
        _remove(face, leaving)


@routine
def aim(face: Face, locality: float) -> None:
    """Set the direction in which a settled face looks for better rows.

    Without ``locality`` that is the residual. In general, an edge e improves the face if
    ``direction @ e > locality * |e|² / 2``.
    """
    rank = face.head.rank
    if face.head.careful:
        _orthogonalise(face.off_face, face.basis[:rank], face.coordinates)
        copy(face.direction, face.off_face)
        if locality:
            centre = _circumcentre(face, face.work[:rank])
            for i in range(rank):
                add(face.direction, locality * centre[i], face.basis[i])
    else:
        close_face(face)
        for k in range(len(face.direction)):
            face.direction[k] = (1 - locality) * face.residual[k] + locality * face.target[k]


@routine
def extent(face: Face) -> float:
    """Give the length to which the rounding errors of the residual are proportional."""
    total = norm(face.target)
    for i in range(face.head.rank):
        total += face.weights[i] * np.sqrt(face.squares[face.members[i]])
    return total


@routine
def _remove(face: Face, position: int) -> None:
    """Drop a column of R, and make it triangular again by Givens rotations."""
    factor, coordinates = face.factor, face.coordinates
    rank = face.head.rank = face.head.rank - 1
    cosines, sines = face.work[:rank], face.work[rank : 2 * rank]
    for i in range(position, rank):
        face.members[i], face.weights[i] = face.members[i + 1], face.weights[i + 1]
        column = factor[i]
        copy(column[: i + 2], factor[i + 1])
        a = column[position]
        for j in range(position, i):
            b = column[j + 1]
            column[j], a = cosines[j] * a + sines[j] * b, cosines[j] * b - sines[j] * a
        b = column[i + 1]
        column[i] = np.sqrt(a * a + b * b)
        cosine, sine = cosines[i], sines[i] = a / column[i], b / column[i]
        a, b = coordinates[i], coordinates[i + 1]
        coordinates[i], coordinates[i + 1] = cosine * a + sine * b, cosine * b - sine * a
        if face.head.careful:
            rotate(face.basis[i], face.basis[i + 1], cosine, sine)
    if face.head.careful:
        add(face.off_face, coordinates[rank], face.basis[rank])


@routine
def _circumcentre(face: Face, out: Array) -> Array:
    """Give the coordinates of the point that is equally far from all rows of the face."""
    for i in range(len(out)):
        out[i] = face.squares[face.members[i]] / 2
    _solve_forward(face.factor, out)
    return out


@routine
def _orthogonalise(vector: Array, basis: Array, parts: Array) -> float:
    """Move a vector's components in a basis into ``parts``, and give its new length."""
    length = norm(vector)
    for _ in range(3):
        for i in range(len(basis)):
            part = dot(vector, basis[i])
            add(vector, -part, basis[i])
            parts[i] += part
        before, length = length, norm(vector)
        if length >= before / 2:  # Otherwise much of what is left may be rounding error.
            break
    return length


@routine
def _solve_forward(lower: Array, x: Array) -> None:
    for i in range(len(x)):
        x[i] = (x[i] - dot(x[:i], lower[i])) / lower[i, i]


@routine
def _solve_backward(lower: Array, x: Array) -> None:
    for i in range(len(x) - 1, -1, -1):
        x[i] /= lower[i, i]
        add(x[:i], -x[i], lower[i])
