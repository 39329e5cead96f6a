"""Which Galerkin method suits a problem."""

from math import prod

from neuralpde.elements.galerkin.divergence_form import divergence_form
from neuralpde.elements.galerkin.incomplete import incomplete_form
from neuralpde.elements.galerkin.interior_penalty import InteriorPenalty
from neuralpde.elements.galerkin.scheme import Scheme
from neuralpde.elements.galerkin.semilinear import semilinear
from neuralpde.elements.galerkin.series import Series, fewest_points
from neuralpde.elements.galerkin.sight import Sight, with_sizes_of_narrow_sources
from neuralpde.elements.galerkin.statement import NoWeakForm, read_statement
from neuralpde.elements.galerkin.weak_form import weak_form
from neuralpde.elements.galerkin.well_posed import require_well_posed
from neuralpde.forms.scales import Scales
from neuralpde.forms.structure import find_structure
from neuralpde.problem.model import Problem

# A series has the same points everywhere, so sources that need more than this many are left to a mesh.
_MOST_FIRST_POINTS = 600_000


def choose_scheme(problem: Problem, scales: Scales) -> tuple[Scheme, Sight]:
    """Raise `NoWeakForm` if none does."""
    try:
        return _for_complete(problem, scales)
    except NoWeakForm:
        if len(problem.domain.space) == 1 or (form := incomplete_form(problem, scales)) is None:
            raise
    return InteriorPenalty(weak_form(form)), Sight.of(form.statement, find_structure(problem))


def _for_complete(problem: Problem, scales: Scales) -> tuple[Scheme, Sight]:
    statement = read_statement(problem, scales)
    sight = Sight.of(statement, find_structure(problem))
    statement = with_sizes_of_narrow_sources(statement, sight)
    equations = semilinear(statement)
    if equations and prod(fewest_points(equations, sight)) <= _MOST_FIRST_POINTS:
        return Series(equations), sight
    if len(statement.space) == 1:
        raise NoWeakForm("it has one dimension of space, and no series suits it")
    form = divergence_form(statement)
    require_well_posed(form)
    return InteriorPenalty(weak_form(form)), sight
