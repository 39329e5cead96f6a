"""Find the highest points of a function on a place, rim included, by a pattern search from many starts.

Each start tries a small grid around itself, which grows after a success and shrinks after a failure (Torczon, SIAM J.
Optim. 7, 1997). Two more kinds of trial let it follow what no grid can: the points at which the grid leaves the place,
for a curved rim, and damped Newton steps on a quadratic through the grid, for a narrow ridge.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations_with_replacement, product
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float

from neuralpde.arrays import Array
from neuralpde.geometry.algebra import EVERYTHING
from neuralpde.geometry.domain import Domain
from neuralpde.geometry.metric import true_normals
from neuralpde.geometry.patch import Patch
from neuralpde.geometry.patchwork import Patchwork
from neuralpde.geometry.place import scatter
from neuralpde.geometry.region import Region

Coordinates = Float[Array, "points columns"]
Height = Callable[[Coordinates, Coordinates], Float[Array, " points"]]
"""Gives the function at points with their normals."""

ROUNDING = 4 * np.finfo(float).eps
"""Two heights that differ by this share are the same."""

# Samples for each variable that is searched, and the fewest in a box or on a patch.
_SAMPLES, _FEWEST = {1: 2048, 2: 8192, 3: 24_576, 4: 32_768}, 24
# Of the highest samples of a patch, those that no higher one lies beside are the starts.
_HIGHEST, _MOST_STARTS = 768, {0: 1, 1: 384, 2: 96, 3: 48, 4: 24}
_GROWTH, _SHRINKAGE, _MOST_STEPS = 2.0, 4.0, 150
# A grid this small a share of the domain is at a corner, or on a jump.
_FINEST = 1e-14
# A start is dropped once it lies this many times the variation on its grid below the best.
_HOPELESS = 8.0
# The damping of Newton's steps, as shares of the largest curvature.
_DAMPINGS = 10.0 ** np.arange(-8, 1, 2)
# The rim is found to this share of the square of a grid's width, below which its curvature would not show.
_RIM_PRECISION, _FINEST_RIM = 1e-3, 1e-9
# Each round of that narrows a link this many times.
_SECTIONS = 8
# Steps of Newton's method that bring a point onto a surface. The last must move it by less than this share.
_PROJECTIONS, _LANDED = 8, 1e-12
# The distances from a summit, as shares of the domain, at which its flanks are inspected.
_FLANKS = 2.0 ** -np.arange(1, 40, 0.5)
# A pole is told by three rises between the nearest flanks, this many apart. Each is above the second figure's share of
# the heights, and the last keeps the third's share of the first.
_POLE_STRIDE, _POLE_RISE, _POLE_KEEPS = 6, 1e-9, 0.7
# So many points lie beside a summit, down to this share of their reach from it.
_NEIGHBOURS, _CLOSEST = 128, 1e-9


class Summits(NamedTuple):
    """Points that are as high as any near them. `slack` is how much higher the function may go beside each."""

    points: Coordinates
    normals: Coordinates
    heights: Float[Array, " points"]
    slack: Float[Array, " points"]


@dataclass(frozen=True)
class Face:
    """A patch, as the search moves on it along the `free` columns."""

    domain: Domain
    patch: Patch
    free: list[int]

    @cached_property
    def widths(self) -> Array:
        return self.domain.upper - self.domain.lower

    def landed(self, points: Array) -> tuple[Array, Bool[Array, "*points"]]:
        """Move points onto the patch's plane or surface, and say which of them are then on the patch itself."""
        lower, upper, patch = self.domain.lower, self.domain.upper, self.patch
        flat = np.clip(points.reshape(-1, len(lower)), lower, upper)
        flat[:, list(patch.pinned)] = list(patch.pinned.values())
        held = np.isfinite(flat).all(axis=1)
        for _ in range(_PROJECTIONS if patch.surface else 0):
            assert patch.surface is not None
            before, flat = flat, np.clip(projected := patch.surface.project(flat), lower, upper)
            held = (np.abs(projected - before) <= _LANDED * self.widths).all(axis=1)
            flat = np.where(np.isfinite(flat), flat, before)
            if held.all():
                break
        # A cut-out may end exactly on a face of the domain, which is then no part of the region.
        inset = ROUNDING * np.maximum(np.abs(lower), np.abs(upper))
        held &= patch.shape.holds(np.clip(flat, lower + inset, upper - inset))
        held &= patch.test.holds(flat) if patch.test else True
        return flat.reshape(points.shape), held.reshape(points.shape[:-1])

    def normals(self, points: Coordinates) -> Coordinates:
        return true_normals(self.domain, points, self.patch.normals(points))[0]

    def heights(self, height: Height, points: Array, held: Array) -> Array:
        """Return the function where points are held, and -inf where they are not or it has no value."""
        found = np.full(held.shape, -np.inf)
        if held.any():
            found[held] = height(points[held], self.normals(points[held]))
        return np.where(np.isnan(found), -np.inf, found)

    @cached_property
    def grid(self) -> Float[Array, "trials columns"]:
        grid = np.zeros((3 ** len(self.free), len(self.widths)))
        grid[:, self.free] = list(product((0, -1, 1), repeat=len(self.free)))
        return grid

    @cached_property
    def links(self) -> tuple[Array, Array]:
        """The ordered pairs of neighbours on the grid."""
        return np.nonzero(np.abs(self.grid[:, None] - self.grid).sum(axis=2) == 1)  # type: ignore[return-value]


class Search:
    """A search of a place along the columns `over`. The function is smooth in each of the `boxes`."""

    def __init__(self, place: Patchwork, over: tuple[int, ...], boxes: tuple[Array, Array]) -> None:
        self.domain, patches = place.domain, list(place.patches)
        # In three dimensions a summit may lie on a curved edge, which only the faces that meet there have as a rim.
        if not place.codimension and len(self.domain.space) > 2 and place.solid is not EVERYTHING:
            patches += Region(self.domain, place.solid).boundary(place.where).patches  # type: ignore[attr-defined]
        self.faces = [Face(self.domain, each, [at for at in over if at not in each.pinned]) for each in patches]
        self.held = [column for column in range(len(self.domain.axes)) if column not in over]
        self.samples, self.spacings = _samples(place, len(over), boxes)

    def summits(self, height: Height, parameters: Float[Array, " columns"]) -> Summits:
        """Return the summits that may be the highest, that one first. There are none if the function has no value."""
        samples = self.samples.copy()
        samples[:, self.held] = parameters[self.held]
        starts = [self._starts(face, height, samples) for face in self.faces]
        tops = [heights.max(initial=-np.inf) for _, _, heights in starts]
        best, found = max(tops), []
        if any(np.isnan(tops)) or best == -np.inf:
            return Summits(samples[:0], samples[:0], np.zeros(0), np.zeros(0))
        for number in (each for each in np.argsort(tops)[::-1] if tops[each] > -np.inf):
            points, radii, heights = starts[number]
            found.append((self.faces[number], _climbed(self.faces[number], height, points, radii, heights, best)))
            best = max(best, found[-1][1].heights.max())
        face, own = max(found, key=lambda each: each[1].heights.max())
        top = own.heights.argmax()
        flanks, is_pole = _on_flanks(face, height, own.points[top])
        if is_pole:
            own.slack[top] = np.inf
        every = [*(summits for _, summits in found), flanks]
        joined = [np.concatenate(each) for each in zip(*every, strict=True)]
        order = np.argsort(-joined[2], kind="stable")
        return Summits(*(each[order] for each in joined))

    def beside(self, points: Coordinates, reach: float) -> tuple[Array, Coordinates, Coordinates]:
        """Return points of the place at all distances within a share of the domain of some others, and their normals.

        The first array says which of the others each one is beside.
        """
        widths = self.domain.upper - self.domain.lower
        widths[self.held], generator = 0, np.random.default_rng(0)
        shape = (len(points), _NEIGHBOURS, len(widths))
        # A scale for each column, since a layer may be thin along one only.
        offsets = generator.choice([-1, 1], shape) * reach * widths * _CLOSEST ** generator.random(shape) ** 2
        found = []
        for face in self.faces:
            near, held = face.landed(points[:, None] + offsets)
            held &= (np.abs(near - points[:, None]) <= 2 * reach * widths).all(axis=2)
            if held.any():
                found.append((np.nonzero(held)[0], near[held], face.normals(near[held])))
        owners, near, normals = map(
            np.concatenate, zip((np.zeros(0, int), points[:0], points[:0]), *found, strict=True)
        )
        return owners, near, normals

    def _starts(self, face: Face, height: Height, samples: Coordinates) -> tuple[Coordinates, Coordinates, Array]:
        """Return starts with the half widths of their first grids, and their heights: NaN if a sample has none."""
        # A face has fewer dimensions than the region, and shares the samples with the others.
        is_whole = not (face.patch.surface or face.patch.across is not None)
        step = 1 if is_whole else min(len(self.faces), len(samples) // _SAMPLES[1])
        points, held = face.landed(samples[::step])
        points, spacings = points[held], self.spacings[::step][held] * step ** (1 / max(len(face.free), 1))
        heights = height(points, face.normals(points)) if len(points) else np.zeros(0)
        if np.isnan(heights).any():
            return points, spacings, heights
        top = np.argsort(-heights, kind="stable")[: min(_HIGHEST, np.sum(heights > -np.inf))]
        is_beside = np.ones((len(top), len(top)), bool)
        for column in face.free:
            is_beside &= np.abs(points[top, column, None] - points[top, column]) <= spacings[top, column, None]
        kept = top[~np.tril(is_beside, -1).any(axis=1)][: _MOST_STARTS[len(face.free)]]
        return points[kept], spacings[kept], heights[kept]


def _samples(place: Patchwork, dimension: int, boxes: tuple[Array, Array]) -> tuple[Coordinates, Coordinates]:
    """Return points in every box and all over the place, each with the distance within which it has neighbours."""
    (lower, upper), total, generator = boxes, _SAMPLES[dimension], np.random.default_rng(0)
    count = max(total // len(lower), _FEWEST)
    # A Latin hypercube in each box.
    strata = generator.permuted(np.broadcast_to(np.arange(count), (*lower.shape, count)), axis=2)
    shares = ((strata + generator.random(strata.shape)) / count).transpose(0, 2, 1)
    in_boxes = (lower[:, None] + shares * (upper - lower)[:, None]).reshape(-1, lower.shape[1])
    # The place may be too small a part of the boxes for their points to find it.
    on_place = scatter(place, total // 4).coordinates
    widths = np.vstack([np.repeat(upper - lower, count, axis=0), np.tile(np.ptp(on_place, axis=0), (len(on_place), 1))])
    counts = np.repeat([count, len(on_place)], [len(in_boxes), len(on_place)])[:, None]
    order = generator.permutation(len(widths))
    return np.vstack([in_boxes, on_place])[order], (2 * widths / counts ** (1 / dimension))[order]


def _climbed(face: Face, height: Height, points: Array, radii: Array, heights: Array, best: float) -> Summits:
    """Move all starts uphill together. `best` is a height that is known elsewhere."""
    slack, active = np.zeros(len(points)), np.arange(len(points) if face.free else 0)
    for _ in range(_MOST_STEPS):
        if not len(active):
            break
        centres, widths, rows = points[active], radii[active], np.arange(len(active))
        grid, held = face.landed(centres[:, None] + widths[:, None] * face.grid)
        grid, held = _with_rim(face, grid, held, widths)
        values = face.heights(height, grid, held)
        leaps, on_patch = face.landed(_newton_steps(face, centres, widths, grid, values - heights[active, None]))
        trials, tried = np.hstack([grid, leaps]), np.hstack([values, face.heights(height, leaps, on_patch)])
        winners, noise = tried.argmax(axis=1), ROUNDING * np.abs(heights[active])
        gains = tried[rows, winners] > heights[active] + noise / 4
        moves = np.abs(trials[rows, winners] - centres)[:, face.free] / widths[:, face.free]
        points[active[gains]], heights[active[gains]] = trials[rows, winners][gains], tried[rows, winners][gains]
        slack[active] = heights[active] - np.where(np.isfinite(values), values, heights[active, None]).min(axis=1)
        is_far = gains & (moves.max(axis=1) > 1 / _GROWTH)
        radii[active] = np.minimum(widths * np.where(is_far, _GROWTH, 1 / _SHRINKAGE)[:, None], face.widths)
        is_alone = np.isfinite(values[:, 1:]).sum(axis=1) < len(face.free)
        is_done = (slack[active] <= noise) | (heights[active] + _HOPELESS * slack[active] < max(best, heights.max()))
        is_finest = (radii[active] < _FINEST * face.widths)[:, face.free].all(axis=1)
        active = active[~((is_done & ~is_alone) | is_finest | np.isinf(heights[active]))]
    # A search that ended has only a jump left beside it, and stands on its higher side.
    return Summits(points, face.normals(points), heights, slack * np.isin(np.arange(len(points)), active))


def _with_rim(face: Face, grid: Array, held: Array, widths: Array) -> tuple[Array, Array]:
    """Add, for each link of the grids that leaves the patch, its last point on it."""
    inner, outer = face.links
    leaves = held[:, inner] & ~held[:, outer]
    if not leaves.any():
        return grid, held
    near, far = grid[:, inner][leaves], grid[:, outer][leaves]
    narrowest = (widths / face.widths)[leaves.any(axis=1)][:, face.free].max(axis=1).min()
    rows, shares = np.arange(len(near)), np.linspace(0, 1, _SECTIONS + 1)[:, None]
    for _ in range(int(-np.log(max(_RIM_PRECISION * narrowest, _FINEST_RIM)) / np.log(_SECTIONS)) + 1):
        between, is_on = face.landed(near[:, None] + shares * (far - near)[:, None])
        between[:, 0], is_on[:, 0], is_on[:, -1] = near, True, False
        beyond = is_on.argmin(axis=1)
        near, far = between[rows, beyond - 1], between[rows, beyond]
    rim = grid[:, inner]
    rim[leaves] = near
    used = leaves.any(axis=0)
    return np.hstack([grid, rim[:, used]]), np.hstack([held, leaves[:, used]])


def _newton_steps(face: Face, centres: Array, widths: Array, grid: Array, rises: Array) -> Array:
    """Return, for each centre and damping, the top of the quadratic that best fits the rises on its grid."""
    size, is_known = len(face.free), np.isfinite(rises)
    offsets = ((grid - centres[:, None])[..., face.free] / widths[:, None, face.free]) * is_known[..., None]
    first, second = np.array(list(combinations_with_replacement(range(size), 2))).T
    design = np.concatenate([offsets, offsets[..., first] * offsets[..., second]], axis=2)
    fitted = (np.linalg.pinv(design, 1e-8) @ np.where(is_known, rises, 0)[..., None])[..., 0]
    halves = np.zeros((len(centres), size, size))
    halves[:, first, second] = fitted[:, size:]
    curvatures, directions = np.linalg.eigh(halves + halves.transpose(0, 2, 1))
    damped = np.abs(curvatures)[:, None] + _DAMPINGS[:, None] * np.abs(curvatures).max(axis=1)[:, None, None]
    steps = np.nan_to_num((fitted[:, None, :size] @ directions) / damped, posinf=0, neginf=0)
    leaps = np.repeat(centres[:, None], len(_DAMPINGS), axis=1)
    leaps[..., face.free] += (steps @ directions.transpose(0, 2, 1)) * widths[:, None, face.free]
    return leaps


def _on_flanks(face: Face, height: Height, summit: Float[Array, " columns"]) -> tuple[Summits, bool]:
    """Return the lesser summits on rays from a summit: a flat top, or a higher ground just across a jump.

    Also say whether the function rises without bound towards the summit, as at a point source.
    """
    rays = face.grid[np.abs(face.grid).sum(axis=1) == 1] * face.widths
    points, held = face.landed(summit + rays[:, None] * _FLANKS[:, None])
    values = face.heights(height, points, held)
    top = face.heights(height, summit[None], np.ones(1, bool))[0]
    nearer = np.pad(values[:, 1:], ((0, 0), (0, 1)), constant_values=top)
    kept = np.isfinite(values) & ((values > nearer) | (values >= top - ROUNDING * abs(top)))
    lesser = Summits(points[kept], face.normals(points[kept]), values[kept], np.zeros(kept.sum()))
    # On the way to a pole, even that of a logarithm, the rises do not die away.
    rises = np.diff(values[:, ::-_POLE_STRIDE][:, 3::-1], axis=1)
    least = _POLE_RISE * np.abs(values[np.isfinite(values)]).max(initial=0)
    is_rising = (
        (rises > least).all(axis=1) & (rises[:, -1] > _POLE_KEEPS * rises[:, 0]) & np.isfinite(rises).all(axis=1)
    )
    return lesser, bool(is_rising.any())
