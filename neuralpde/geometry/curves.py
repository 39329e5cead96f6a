"""Where a line along one column must be broken, so that what lies across it changes smoothly between the breaks.

Integrals over a cut box are nested: one column after another, with the `later` ones still to come. The inner integral
is rough where a curve is tangent to the later columns, leaves the box, has a corner or meets another curve.
"""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from itertools import combinations, product
from typing import NamedTuple

import numpy as np

from neuralpde.arrays import Array
from neuralpde.geometry.algebra import Corner
from neuralpde.geometry.implicit import Implicit
from neuralpde.geometry.segments import cross, crossings, meetings
from neuralpde.geometry.shapes import Ball
from neuralpde.geometry.zeros import Function, of_system


class Outline(NamedTuple):
    """Segments in the plane of two columns."""

    columns: tuple[int, ...]
    segments: Array


Curve = Ball | Outline | Implicit
Pins = Mapping[int, float | None]
"""For each later column, the side of the box at which it is held, or None if it is free."""

# The step of a central difference, as a share of the box. A turning point moves only by the square of its error.
_DIFFERENCE = 1e-3


def roots(curve: Curve, points: Array, column: int) -> Array:
    """Return (points, roots) values at which the line through each point along a column meets the curve, or NaN."""
    if isinstance(curve, Implicit):
        return curve.roots(points, column, *curve.span)
    if isinstance(curve, Ball):
        return _around(_center(curve, [column])[0], _room(curve, points, column, {}))
    along = curve.columns.index(column)
    return crossings(curve.segments, along, points[:, curve.columns[1 - along]])


def breaks(
    curves: Sequence[Curve], points: Array, column: int, later: Sequence[int], lower: Corner, upper: Corner
) -> Iterator[Array]:
    """Yield (points, breaks) arrays for the line through each point. They may hold NaN and values outside the box."""
    curves = [curve for curve in curves if column in curve.columns]

    def pinnings(*involved: Curve) -> Iterator[Pins]:
        own = [other for other in later if any(other in curve.columns for curve in involved)]
        for values in product(*((lower[other], upper[other], None) for other in own)):
            yield dict(zip(own, values, strict=True))

    for curve in curves:
        for pins in pinnings(curve):
            yield _turns(curve, points, column, pins, lower, upper)
    for first, second in combinations(sorted(curves, key=lambda curve: isinstance(curve, Ball)), 2):
        shared = [other for other in later if other in first.columns and other in second.columns]
        if not shared or _apart(first, second):
            continue
        if isinstance(first, Implicit) and isinstance(second, Implicit) and first.family == second.family:
            continue
        if isinstance(first, Implicit) or isinstance(second, Implicit):
            for pins in pinnings(first, second):
                if any(pins[other] is None for other in shared):
                    yield from _any_meetings(first, second, points, column, pins, lower, upper)
            continue
        if isinstance(second, Outline):
            assert isinstance(first, Outline)
            met = meetings(first.segments, second.segments)[:, first.columns.index(column)]
            yield np.tile(met, (len(points), 1))
            continue
        for pins in pinnings(first, second):
            free = [other for other in shared if pins[other] is None]
            if free and isinstance(first, Ball):
                yield _ball_meets_ball(first, second, points, [column, *free], pins)
            elif free and isinstance(first, Outline):
                yield _outline_meets_ball(first, second, points, column, pins)


def _turns(curve: Curve, points: Array, column: int, pins: Pins, lower: Corner, upper: Corner) -> Array:
    free = [other for other, value in pins.items() if value is None]
    if isinstance(curve, Implicit):
        return _implicit_turns(curve, points, column, pins, lower, upper)
    if isinstance(curve, Ball):
        if all(
            lower[other] <= middle <= upper[other] for other, middle in zip(free, _center(curve, free), strict=True)
        ):
            return _around(_center(curve, [column])[0], _room(curve, points, column, pins))
        return np.empty((len(points), 0))
    if not pins:
        return roots(curve, points, column)
    along, ((other, value),) = curve.columns.index(column), pins.items()
    if value is None:
        ends = curve.segments.reshape(-1, 2)
        found = ends[(lower[other] <= ends[:, 1 - along]) & (ends[:, 1 - along] <= upper[other]), along]
    else:
        found = crossings(curve.segments, along, np.array([value]))[0]
    return np.tile(found[~np.isnan(found)], (len(points), 1))


def _pinned(points: Array, pins: Pins) -> tuple[Array, list[int]]:
    """Return the points moved to the sides at which columns are held, and the columns that are free."""
    points = points.copy()
    for column, value in pins.items():
        if value is not None:
            points[:, column] = value
    return points, [column for column, value in pins.items() if value is None]


def _implicit_turns(curve: Implicit, points: Array, column: int, pins: Pins, lower: Corner, upper: Corner) -> Array:
    points, free = _pinned(points, pins)
    if not free:
        return curve.roots(points, column, lower, upper)
    if any(curve.survey(lower, upper).steepness[other] > 0 for other in free):
        return np.empty((len(points), 0))

    def tangency(at: Array) -> list[Array]:
        return [curve.value(at), *(curve.slope(other, at) for other in free)]

    return of_system(tangency, points, [column, *free], lower, upper)


def _any_meetings(
    first: Curve, second: Curve, points: Array, column: int, pins: Pins, lower: Corner, upper: Corner
) -> Iterator[Array]:
    """Yield where two curves meet, or with two free columns, where the line in which they meet turns back."""
    points, free = _pinned(points, pins)

    def meeting(levels: tuple[Function, Function], at: Array) -> list[Array]:
        if len(free) == 1:
            return [level(at) for level in levels]
        steps = _DIFFERENCE * np.diag(np.subtract(upper, lower))[free]
        slopes = (
            np.column_stack([level(at + each[None]) - level(at - each[None]) for each in steps]) for level in levels
        )
        return [*(level(at) for level in levels), cross(*slopes)]

    for levels in product(_levels(first), _levels(second)) if len(free) <= 2 else ():
        yield of_system(partial(meeting, levels), points, [column, *free], lower, upper)


def _levels(curve: Curve) -> list[Function]:
    """Return smooth functions whose zeros hold the curve."""
    if isinstance(curve, Implicit):
        return [curve.value]
    if isinstance(curve, Ball):
        return [lambda points: np.square(curve.offsets(points)).sum(axis=1) - curve.radius**2]

    def height(start: Array, end: Array, points: Array) -> Array:
        return cross((end - start)[None], points[:, curve.columns] - start[None])

    return [partial(height, *ends) for ends in curve.segments]


def _center(ball: Ball, columns: Sequence[int]) -> Array:
    return np.array([ball.center[ball.columns.index(column)] for column in columns])


def _room(ball: Ball, points: Array, column: int, pins: Pins) -> Array:
    """Return the squared radius that is left for `column` and the free columns."""
    room = np.full(len(points), ball.radius**2)
    for other, middle in zip(ball.columns, ball.center, strict=True):
        value = pins.get(other, points[:, other])
        if other != column and value is not None:
            room -= (value - middle) ** 2
    return room


def _around(middle: Array, square: Array) -> Array:
    half = np.sqrt(np.where(square >= 0, square, np.nan))
    return np.column_stack([middle - half, middle + half])


def _apart(first: Curve, second: Curve) -> bool:
    if isinstance(first, Ball) and isinstance(second, Ball) and first.columns == second.columns:
        distance = np.linalg.norm(np.subtract(first.center, second.center))
        return not abs(first.radius - second.radius) <= distance <= first.radius + second.radius
    return False


def _ball_meets_ball(first: Ball, second: Ball, points: Array, columns: Sequence[int], pins: Pins) -> Array:
    """Return the extremes, along the first of `columns`, of the sphere in which two spheres meet."""
    start = _center(first, columns)
    step = _center(second, columns) - start
    squared = step @ step
    if squared == 0:
        return np.empty((len(points), 0))
    room, other_room = (_room(ball, points, columns[0], pins) for ball in (first, second))
    share = (room - other_room + squared) / (2 * squared)
    return _around(start[0] + share * step[0], (room - share**2 * squared) * (1 - step[0] ** 2 / squared))


def _outline_meets_ball(outline: Outline, ball: Ball, points: Array, column: int, pins: Pins) -> Array:
    along = outline.columns.index(column)
    room = _room(ball, points, column, pins)
    found = [np.empty((len(points), 0))]
    for start, end in outline.segments:
        step, offset = end - start, start - _center(ball, outline.columns)
        nearest = -(offset @ step) / (step @ step)
        shares = _around(nearest, (room - np.square(offset + nearest * step).sum()) / (step @ step))
        found.append(np.where((shares >= 0) & (shares <= 1), start[along] + shares * step[along], np.nan))
    return np.hstack(found)
