"""Which terms a sparse polynomial gets next, from the sizes that a fit has given to those it has."""

from collections.abc import Iterator

import numpy as np
from jaxtyping import Bool, Float, Int

from neuralpde.arrays import Array
from neuralpde.networks.dimensions.formulas import HIGHEST_DEGREE

Monomial = tuple[tuple[int, int], ...]
"""The columns of a term in order, each with its degree."""

# A new term is expected to be this share of the smallest of its parents.
_CHILD_SHARE = 0.25
# A degree may rise by two, since a symmetric function has only every other one.
_RISES = (1, 2)
# Most of a fit's terms hold only noise from what it leaves out, so sizes below this multiple of the median are shrunk.
_NOISE = 3.0
# Children are added for this many generations, each from the best of the one before.
_GENERATIONS = 3


def monomials(degrees: Int[Array, "terms columns"]) -> list[Monomial]:
    return [tuple((column, int(row[column])) for column in np.flatnonzero(row).tolist()) for row in degrees]


def degrees_of(terms: list[Monomial], columns: int) -> Int[Array, "terms columns"]:
    degrees = np.zeros((len(terms), columns), int)
    for row, term in zip(degrees, terms, strict=True):
        row[[column for column, _ in term]] = [degree for _, degree in term]
    return degrees


def seeds(coupled: Bool[Array, "columns columns"]) -> list[Monomial]:
    """Return the lowest terms of each pair of columns that may be coupled. A fit with them shows which pairs are."""
    pairs = zip(*np.nonzero(np.triu(coupled, 1)), strict=True)
    return [((int(one), a), (int(other), b)) for one, other in pairs for a in _RISES for b in _RISES]


def next_terms(terms: list[Monomial], sizes: Float[Array, " terms"], columns: int, most: int) -> list[Monomial]:
    """Return the `most` that are largest, or are expected to be, among the terms and their children.

    A child is expected to be large only if it has a large parent along every one of its columns. This is
    dimension-adaptive refinement (Gerstner and Griebel, 2003).
    """
    shrunk = sizes * np.nan_to_num(sizes**2 / (sizes**2 + (_NOISE * np.median(sizes)) ** 2))
    reach = dict(zip(terms, shrunk.tolist(), strict=True))
    # A term counts as being as large as any of its descendants, which it leads to.
    for term in sorted(terms, key=lambda each: -sum(degree for _, degree in each)):
        for parent in (_raised(term, column, -1) for column, _ in term):
            if parent in reach:
                reach[parent] = max(reach[parent], reach[term])
    best = terms
    for _ in range(_GENERATIONS):
        reach |= dict(_expected(best, reach, columns))
        best = sorted(reach, key=lambda each: -reach[each])[:most]
    return best


def _expected(terms: list[Monomial], reach: dict[Monomial, float], columns: int) -> Iterator[tuple[Monomial, float]]:
    """Yield the new children of these terms with their sizes. The `seeds` that were left out stay out."""
    partners = {(term[0][0], term[1][0]) for term in terms if len(term) == 2}
    for child in dict.fromkeys(child for term in terms for child in _children(term, columns, partners)):
        if child not in reach and not (len(child) == 2 and max(degree for _, degree in child) <= _RISES[-1]):
            parents = (max(reach.get(_raised(child, n, -rise), 0.0) for rise in _RISES) for n, _ in child)
            if size := _CHILD_SHARE * min(parents):
                yield child, size


def _children(term: Monomial, columns: int, partners: set[tuple[int, int]]) -> Iterator[Monomial]:
    """Yield the terms of a higher degree in one column. A column joins only if it is paired with all the others."""
    own = dict(term)
    for column in range(columns):
        if column in own or all((min(column, each), max(column, each)) in partners for each in own):
            yield from (_raised(term, column, rise) for rise in _RISES if own.get(column, 0) + rise <= HIGHEST_DEGREE)


def _raised(term: Monomial, column: int, rise: int) -> Monomial:
    degrees = dict(term)
    degrees[column] = degrees.get(column, 0) + rise
    return tuple(sorted((each, degree) for each, degree in degrees.items() if degree > 0))
