"""The order in which the blocks of a sparse symmetric matrix are eliminated."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple


class Front(NamedTuple):
    """Blocks that are eliminated together, and the later ones that they then couple to, in order of elimination."""

    own: list[int]
    later: list[int]


def plan_fronts(sizes: Sequence[int], neighbours: Sequence[set[int]]) -> list[Front]:
    """Return the fronts depth first, so that few of their updates wait in memory at once."""
    groups = list(_minimum_degree(sizes, neighbours))
    place = {block: (index, block) for index, (own, _) in enumerate(groups) for block in own}
    children = defaultdict(list)
    for own, later in groups:
        front = Front(own, sorted(later, key=place.__getitem__))
        children[front.later[0] if later else None].append(front)
    waiting, fronts = children[None], []
    while waiting:
        fronts.append(waiting.pop())
        waiting += [child for block in fronts[-1].own for child in children[block]]
    return fronts[::-1]


def _minimum_degree(sizes: Sequence[int], neighbours: Sequence[set[int]]) -> Iterator[tuple[list[int], set[int]]]:
    """Take next the block whose neighbours have the fewest columns, with any of them that have no other neighbours."""
    graph = {block: set(each) for block, each in enumerate(neighbours)}

    def degree(block: int) -> int:
        return sum(map(sizes.__getitem__, graph[block]))

    degrees = {block: degree(block) for block in graph}
    while graph:
        first = min(degrees, key=degrees.__getitem__)
        clique = graph[first] | {first}
        own = sorted(block for block in clique if graph[block] <= clique)
        for block in own:
            del graph[block], degrees[block]
        later = clique.difference(own)
        for block in later:
            graph[block] = (graph[block] | later).difference([block], own)
            degrees[block] = degree(block)
        yield own, later
