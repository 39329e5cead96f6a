"""What a file may leave out when its network is the triangle network."""

from neuralpde.problem.model import Problem
from neuralpde.problem.settings import Settings

# By the number of columns; the last also serves for more.
_WIDTHS = {"fixed": (41, 421, 1159), "trained": (20, 60, 150)}


def defaults(problem: Problem, settings: Settings) -> Settings:
    """Fill in the network. As in the paper, the frequencies are fixed for one variable and trained for several.

    They are also fixed where the only optimizer is `quadratic`, which could not train them.
    """
    assert settings.network
    columns, kinds = len(problem.domain.axes), {stage.kind for stage in settings.optimizer or ()}
    fixed = kinds == {"quadratic"} or (columns == 1 and "layerwise" not in kinds)
    frequencies = settings.network.frequencies or ("fixed" if fixed else "trained")
    width = settings.network.width or _WIDTHS[frequencies][min(columns, 3) - 1]
    network = settings.network.model_copy(update={"frequencies": frequencies, "width": width})
    return settings.model_copy(update={"network": network})
