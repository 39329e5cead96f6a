"""Whatever the text, the result is an expression that can be evaluated, or an error that says where."""

import os

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from neuralpde.errors import InputError
from neuralpde.language import nodes
from neuralpde.language.evaluate import at_points
from neuralpde.language.naming import CALLABLE
from tests.problem.support import HEAT, build

FUZZ = settings(
    max_examples=int(os.environ.get("FUZZ_EXAMPLES", 250)),
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
SHORT = HEAT | {"unknowns": {"u": {"complex": True}}, "define": {"M": [[1, 2], [3, 4]]}, "exact": {"u": "x*exp(i*t)"}}
LONG = {
    "domain": {"t": [0, 1], "x": {"range": [0, 1], "dim": 5}},
    "equations": ["u_t = laplace(u)"],
    "define": {"M": "eye(5) + 1"},
    "exact": {"u": "t*sum(x^3)"},
}
ATOMS = [
    "x",
    "t",
    "u",
    "u_t",
    "0",
    "1",
    "2",
    "0.5",
    "1e308",
    "9",
    "i",
    "M",
    "normal",
    "s",
    "x[1]",
    "u(0, x)",
    "grad(u)",
]
BINARY = ["+", "-", "*", "/", "^", "@", "<", " and ", " on "]
SOUP = [*ATOMS, *BINARY, *"()[],:'=_.\\ ", " where ", "sin", "diff", "boundary", "π", "²", "\n", "\0"]


def grow(inner):
    arguments = st.lists(inner, min_size=1, max_size=4).map(", ".join)
    return st.one_of(
        st.tuples(inner, st.sampled_from(BINARY[:7]), inner).map(lambda parts: "({}{}{})".format(*parts)),
        st.tuples(st.sampled_from(sorted(CALLABLE)), inner).map(lambda parts: "{}({})".format(*parts)),
        st.tuples(st.sampled_from([*sorted(CALLABLE), "u"]), arguments).map(lambda parts: "{}({})".format(*parts)),
        st.tuples(inner, inner, inner).map(lambda parts: "where({} < 1, {}, {})".format(*parts)),
        st.tuples(st.sampled_from(["diff({}, t)", "laplace({})", "exact({})", "integral({}, t, 0, t)"]), inner).map(
            lambda parts: parts[0].format(parts[1])
        ),
        arguments.map("[{}]".format),
    )


FORMULAS = st.recursive(st.sampled_from(ATOMS), grow, max_leaves=6)
TEXTS = st.one_of(st.text(max_size=20), st.lists(st.sampled_from(SOUP), max_size=10).map("".join), FORMULAS, FORMULAS)
PROBLEMS = [build(SHORT), build(LONG)]


@pytest.mark.parametrize("problem", PROBLEMS)
@FUZZ
@given(text=TEXTS)
def test_expressions_compile_or_are_refused(problem, text):
    try:
        parts = problem.parse(text)
    except InputError as error:
        assert error.source is not None
        return
    for part in parts.values():
        if all(isinstance(node, nodes.GIVEN) for node in nodes.leaves(part, object)):
            assert at_points(part, np.full((3, len(problem.domain.axes)), 0.4)).dtype == float


@pytest.mark.parametrize("key", ["equations", "conditions"])
@FUZZ
@given(left=FORMULAS, right=FORMULAS, place=st.sampled_from(["", " on boundary", " on t = 0", " where t < 0.5"]))
def test_statements_load_or_are_refused(key, left, right, place):
    try:
        problem = build(SHORT, **{key: [f"{left} = {right}{place}"]})
    except InputError as error:
        assert error.source is not None
    else:
        assert all(term.residual.free_symbols for term in problem.terms)
