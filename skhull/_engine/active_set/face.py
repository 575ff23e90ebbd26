"""The active set: a face of the hull, kept factored while rows enter and leave it.

One row of the support is the *anchor*. The edges from it to the others are the columns of E,
and the *target* t is the edge from it to the query. With weights a on those rows and the rest
on the anchor, the objective is

    (1 - λ) |t - E a|² + λ Σ αᵢ |eᵢ - t|².

Factor E = QR, and let y = Qᵀt. Over the face's affine hull the objective is least at

    R a = (y - λ c) / (1 - λ),    where Rᵀc = |eᵢ|² / 2,

and Q c is the centre of the sphere through the face. A row enters by appending a column to R,
and leaves by Givens rotations (P. Gill, G. Golub, W. Murray and M. Saunders, "Methods for
modifying matrix factorizations", Mathematics of Computation 28, 1974).

R is found in one of two ways. *Cholesky* takes it from the Gram matrix EᵀE, which is several
times cheaper in high dimension but squares the condition number. *QR* stores Q, from repeated
Gram-Schmidt, and is accurate however thin the face is. A query switches to QR for good when
Cholesky shows strain. See "The factor" in ``docs/numerics.rst``.
"""

from typing import NamedTuple

import numpy as np

from ..data.rows import Rows, read_edge, read_row, write_edge
from ..runtime.interrupts import interrupt_flag, stop_if_interrupted
from ..runtime.jit import inlined, routine
from ..runtime.vectors import (
    Array,
    Record,
    add,
    copy,
    dot,
    multiply,
    norm,
    prefetch_row,
    rotate,
    take_parts,
)
from ..tolerances import CHOLESKY_PIVOT, DEPENDENT_PIVOT, SHORTEST_LENGTH, STAND_IN_PIVOT
from ..tuning import GRAM_ROWS
from .points import Point, put_heaviest_last

_HEAD = np.dtype(
    [
        ("anchor", np.intp),
        ("rank", np.intp),  # The number of columns of R.
        ("n_loaded", np.intp),  # The number of slots in use.
        ("has_anchor", np.bool_),  # If it has left, the face must be factored afresh.
        ("uses_qr", np.bool_),
    ],
    align=True,
)


class Face(NamedTuple):
    """The factor of one query at a time."""

    head: Record
    origin: Array  # The anchor's values.
    target: Array  # t
    # Slots hold the edges of the support, and of rows that may enter it.
    slot_rows: Array
    edges: Array
    squares: Array  # |e|²
    target_products: Array  # e · t; for Cholesky only,
    gram: Array  # as is this.
    # The factor.
    column_slots: Array
    weights: Array  # a
    factor: Array  # Rᵀ
    coordinates: Array  # y
    basis: Array  # Qᵀ; for QR only,
    off_face: Array  # as is t - Q y.
    # Scratch space.
    step: Array  # (rank,) A vector in the coordinates of the face.
    centre: Array  # (rank,) c
    rotations: Array  # (2, rank) Cosines and sines.
    is_taken: Array  # (slots,)
    gram_rows: Array  # Flat.
    interrupt: Array


def new_face(max_rank: int, n_gram_slots: int, n_slots: int, d: int) -> Face:
    """Make room for ``n_slots`` edges, or with Cholesky for ``n_gram_slots``."""
    origin, target, off_face = np.empty((3, d))
    weights, coordinates, step, centre = np.empty((4, max_rank))
    squares, target_products = np.empty((2, n_slots))
    return Face(
        head=np.zeros(1, _HEAD)[0],
        origin=origin,
        target=target,
        slot_rows=np.empty(n_slots, np.intp),
        edges=np.empty((n_slots, d)),
        squares=squares,
        target_products=target_products,
        gram=np.empty((n_gram_slots, n_gram_slots)),
        column_slots=np.empty(max_rank, np.intp),
        weights=weights,
        factor=np.empty((max_rank, max_rank)),
        coordinates=coordinates,
        basis=np.empty((max_rank, d)),
        off_face=off_face,
        step=step,
        centre=centre,
        rotations=np.empty((2, max_rank)),
        is_taken=np.empty(n_slots, np.bool_),
        gram_rows=np.empty(min(GRAM_ROWS, n_gram_slots) * n_gram_slots),
        interrupt=interrupt_flag(),
    )


@routine
def factorise(face: Face, rows: Rows, point: Point, locality: float) -> None:
    """Factor the support of a point, and move to the best point of that face."""
    head = face.head
    head.uses_qr = point.state.uses_qr
    while True:
        # The heaviest row is the least likely to leave, and is never a gross outlier.
        put_heaviest_last(point)
        last = point.state.size - 1
        head.anchor, head.has_anchor, head.rank, head.n_loaded = point.support[last], True, 0, 0
        read_row(rows, head.anchor, face.origin)
        write_edge(rows, face.origin, point.query, face.target)
        load(face, rows, point.support[:last])

        # Orthogonalise the residual r = t - E a, not t. Fresh rounding errors would turn a
        # short residual every time, and it would never settle on a separating direction.
        copy(face.off_face, point.residual)
        while head.rank < last and append(face, head.rank):
            face.weights[head.rank - 1] = point.weights[head.rank - 1]
        if head.rank < last and point.state.is_rough:
            # Only their rounding has made these rows independent. Begin again from one.
            point.state.size, point.support[0], point.weights[0] = 1, head.anchor, 1.0
            continue
        point.state.is_rough = False
        if head.rank < last:  # Cholesky refused a pivot.
            head.uses_qr = True
            continue
        if head.uses_qr:  # y = Qᵀr + R a
            for i in range(last):
                add(face.coordinates[: i + 1], face.weights[i], face.factor[i])
        run_minor_cycles(face, locality)
        if head.has_anchor:
            return
        store(face, point)


@routine
def store(face: Face, point: Point) -> None:
    """Write the present weights and residual to a point."""
    head, rank = face.head, face.head.rank
    if head.uses_qr:  # r = (t - Q y) + Q (y - R a)
        gaps = face.step[:rank]
        copy(gaps, face.coordinates)
        for i in range(rank):
            add(gaps[: i + 1], -face.weights[i], face.factor[i])
        copy(point.residual, face.off_face)
        for i in range(rank):
            add(point.residual, gaps[i], face.basis[i])
    else:
        copy(point.residual, face.target)
        for i in range(rank):
            add(point.residual, -face.weights[i], face.edges[face.column_slots[i]])

    rest = 1.0
    for i in range(rank):
        point.support[i], point.weights[i] = (
            face.slot_rows[face.column_slots[i]],
            face.weights[i],
        )
        rest -= face.weights[i]
    point.support[rank], point.weights[rank] = head.anchor, rest
    point.state.size, point.state.uses_qr = rank + head.has_anchor, head.uses_qr


@routine
def load(face: Face, rows: Rows, new_rows: Array) -> None:
    """Put the edges to some rows in the next free slots."""
    start = face.head.n_loaded
    stop = face.head.n_loaded = start + len(new_rows)
    for slot in range(start, stop):
        if slot + 1 < stop:
            prefetch_row(rows.data[new_rows[slot + 1 - start]])
        edge = face.edges[slot]
        face.slot_rows[slot] = new_rows[slot - start]
        read_edge(rows, face.slot_rows[slot], face.origin, edge)
        face.squares[slot] = dot(edge, edge)
        if not face.head.uses_qr:
            face.target_products[slot] = dot(edge, face.target)
    if face.head.uses_qr:
        return
    for first in range(start, stop, GRAM_ROWS):
        stop_if_interrupted(face.interrupt)
        last = min(first + GRAM_ROWS, stop)
        multiply(face.edges[first:last], face.edges[:last], face.gram_rows)
        for slot in range(first, last):
            for other in range(last):
                product = face.gram_rows[(slot - first) * last + other]
                face.gram[slot, other] = face.gram[other, slot] = product


@routine
def unload(face: Face) -> None:
    """Empty the slots of all rows but the support, and move that to the front."""
    rank, n_loaded, is_taken = face.head.rank, face.head.n_loaded, face.is_taken
    is_taken[:n_loaded] = False
    for i in range(rank):
        is_taken[face.column_slots[i]] = True
    free = 0
    for i in range(rank):
        slot = face.column_slots[i]
        if slot < rank:
            continue
        while is_taken[free]:
            free += 1
        is_taken[free], face.column_slots[i] = True, free
        face.slot_rows[free], face.squares[free] = face.slot_rows[slot], face.squares[slot]
        copy(face.edges[free], face.edges[slot])
        if not face.head.uses_qr:
            face.target_products[free] = face.target_products[slot]
            copy(face.gram[free, :n_loaded], face.gram[slot])
            for other in range(n_loaded):
                face.gram[other, free] = face.gram[other, slot]
    face.head.n_loaded = rank


@routine
def append(face: Face, slot: int) -> bool:
    """Make a slot the last column, at weight 0. Give False if that is refused."""
    stop_if_interrupted(face.interrupt)
    if face.head.rank + 1 >= len(face.weights):  # Only if a dependent edge has failed to leave.
        return False
    rank, length = face.head.rank, np.sqrt(face.squares[slot])
    column, is_full = face.factor[rank, :rank], rank >= len(face.origin)
    if face.head.uses_qr:
        unit = face.basis[rank]
        copy(unit, face.edges[slot])
        column[:] = 0.0
        pivot = orthogonalise(unit, face.basis[:rank], column)
        gain = 1 / pivot
        if is_full or pivot <= max(DEPENDENT_PIVOT * length, SHORTEST_LENGTH):
            # The edge is dependent. A tiny pivot makes the back-solve return a huge multiple
            # of the null vector, so the minor cycle becomes a simplex ratio test.
            pivot, gain = STAND_IN_PIVOT * max(length, SHORTEST_LENGTH), 0.0
        for k in range(len(unit)):
            unit[k] *= gain
        face.coordinates[rank] = dot(unit, face.off_face)
        add(face.off_face, -face.coordinates[rank], unit)
    else:
        for i in range(rank):
            column[i] = face.gram[slot, face.column_slots[i]]
        solve_forward(face.factor, column)
        pivot = np.sqrt(face.squares[slot] - dot(column, column))  # Perhaps NaN.
        if is_full or not pivot > max(CHOLESKY_PIVOT * length, SHORTEST_LENGTH):
            return False
        along = face.target_products[slot] - dot(column, face.coordinates)
        face.coordinates[rank] = along / pivot
    face.factor[rank, rank] = pivot
    face.column_slots[rank], face.weights[rank] = slot, 0.0
    face.head.rank += 1
    return True


@routine
def run_minor_cycles(face: Face, locality: float) -> None:
    """Head for the best point of the affine hull, dropping each row whose weight reaches 0.

    This ends at that point, or else when the anchor is dropped.
    """
    while True:
        stop_if_interrupted(face.interrupt)
        rank = face.head.rank
        best = face.step[:rank]
        copy(best, face.coordinates)
        if locality:
            _write_circumcentre(face)
            for i in range(rank):
                best[i] = (best[i] - locality * face.centre[i]) / (1 - locality)
        solve_backward(face.factor, best)
        if move_weights(face, best) > 1 or not face.head.has_anchor:
            return


@inlined
def move_weights(face: Face, goals: Array) -> float:
    """Move the weights towards their goals, and drop the first row whose weight reaches 0.

    Give the share of the way at which it did, which is above 1 if they have arrived instead.
    """
    rank = face.head.rank
    share, leaving = _ratio_test(face.weights[:rank], goals)
    if share > 1:
        copy(face.weights[:rank], goals)
        return share
    for i in range(rank):
        face.weights[i] = max(face.weights[i] + share * (goals[i] - face.weights[i]), 0.0)
    if leaving == rank:
        face.head.has_anchor = False
    else:
        remove(face, leaving)
    return share


@routine
def _ratio_test(weights: Array, goals: Array) -> tuple[float, int]:
    """Give the share of the way to the goals at which a weight first reaches 0, and which.

    The anchor comes last. The share is infinite if all goals are positive.
    """
    least, leaving = np.inf, 0
    anchor_weight = anchor_goal = 1.0
    for i in range(len(weights) + 1):
        weight = weights[i] if i < len(weights) else max(anchor_weight, 0.0)
        goal = goals[i] if i < len(weights) else anchor_goal
        anchor_weight, anchor_goal = anchor_weight - weight, anchor_goal - goal
        if goal <= 0:
            share = weight / (weight - goal) if weight else 0.0
            if share < least:
                least, leaving = share, i
    return least, leaving


@routine
def has_kept(face: Face, slot: int) -> bool:
    """Tell whether the slot that entered last is still there, as in exact arithmetic it is."""
    return face.head.rank > 0 and face.column_slots[face.head.rank - 1] == slot


@routine
def write_direction(face: Face, locality: float, direction: Array) -> None:
    """Write v = (1 - λ) r + λ t at the best point of a QR face, which is t - Q (y - λ c).

    Taken from Q, it gives the face's own rows no violation, however short it is.
    """
    rank = face.head.rank
    orthogonalise(face.off_face, face.basis[:rank], face.coordinates)
    copy(direction, face.off_face)
    if locality:
        _write_circumcentre(face)
        for i in range(rank):
            add(direction, locality * face.centre[i], face.basis[i])


@routine
def extent(face: Face) -> float:
    """Give |t| + Σ aᵢ |eᵢ|, to which the rounding of the residual is proportional."""
    total = norm(face.target)
    for i in range(face.head.rank):
        total += face.weights[i] * np.sqrt(face.squares[face.column_slots[i]])
    return total


@routine
def remove(face: Face, position: int) -> None:
    """Drop a column of R, and make it triangular again by Givens rotations."""
    factor, coordinates = face.factor, face.coordinates
    rank = face.head.rank = face.head.rank - 1
    cosines, sines = face.rotations[0], face.rotations[1]
    for i in range(position, rank):
        # Shift the next column left, and apply the rotations so far.
        face.column_slots[i], face.weights[i] = face.column_slots[i + 1], face.weights[i + 1]
        column = factor[i]
        copy(column[: i + 2], factor[i + 1])
        a = column[position]
        for j in range(position, i):
            b = column[j + 1]
            column[j], a = cosines[j] * a + sines[j] * b, cosines[j] * b - sines[j] * a
        # One more clears its entry below the diagonal. It applies to y and Q as well.
        b = column[i + 1]
        column[i] = np.sqrt(a * a + b * b)
        cosine, sine = cosines[i], sines[i] = a / column[i], b / column[i]
        a, b = coordinates[i], coordinates[i + 1]
        coordinates[i], coordinates[i + 1] = cosine * a + sine * b, cosine * b - sine * a
        if face.head.uses_qr:
            rotate(face.basis[i], face.basis[i + 1], cosine, sine)
    if face.head.uses_qr:  # The last basis vector has left the face.
        add(face.off_face, coordinates[rank], face.basis[rank])


@routine
def _write_circumcentre(face: Face) -> None:
    """Write c, the coordinates of the point that is equally far from all rows of the face."""
    centre = face.centre[: face.head.rank]
    for i in range(len(centre)):
        centre[i] = face.squares[face.column_slots[i]] / 2
    solve_forward(face.factor, centre)


@routine
def orthogonalise(vector: Array, basis: Array, parts: Array) -> float:
    """Move a vector's components in a basis into ``parts``, and give its new length."""
    length = norm(vector)
    for _ in range(3):
        take_parts(vector, basis, parts)
        before, length = length, norm(vector)
        # If little is left, much of that may be rounding error. A full basis leaves no more.
        if length >= before / 2 or len(basis) >= len(vector):
            break
    return length


@routine
def solve_forward(factor: Array, x: Array) -> None:
    """Replace x by R⁻ᵀx."""
    for i in range(len(x)):
        # Unlike a division, the reciprocal need not wait for the entries before.
        x[i] = (x[i] - dot(x[:i], factor[i])) * (1 / factor[i, i])


@routine
def solve_backward(factor: Array, x: Array) -> None:
    """Replace x by R⁻¹x."""
    for i in range(len(x) - 1, -1, -1):
        x[i] *= 1 / factor[i, i]
        add(x[:i], -x[i], factor[i])
