"""Solve small problems in this process."""

from pathlib import Path

from neuralpde.accuracy.scores import score
from neuralpde.forms.progress import finish
from neuralpde.problem.load import config_from, load_config
from neuralpde.solve.driver import solve

CONFIGS = Path(__file__).parents[2] / "configs"
TX = {"t": [0, 1], "x": [0, 1]}
XY = {"x": [0, 1], "y": [0, 1]}


def described(domain, equations, conditions, exact=None, settings=None, **more):
    pde = {"domain": domain, "equations": equations, "conditions": conditions, **more}
    return config_from({"pde": pde | ({"exact": {"u": exact}} if exact else {}), **(settings or {})})


def solved(*arguments, **more):
    return finish(solve(described(*arguments, **more)))


def example(name, *overrides):
    return load_config(next(CONFIGS.rglob(f"{name}.yaml")), overrides)


def error(outcome):
    return max(each.relative_l2 for each in score(outcome.solution).values())
