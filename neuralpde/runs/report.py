"""report.html: one page that needs no other file and no network."""

import base64
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from neuralpde.forms.solution import Solution
from neuralpde.problem.model import Config
from neuralpde.runs.animation import animate
from neuralpde.runs.files import as_json, plain, write_file
from neuralpde.runs.summary import MEANINGS, constants_and_outputs
from neuralpde.runs.tables import printable, shown
from neuralpde.runs.typeset import typeset_problem


def write_report(
    path: Path, config: Config, solution: Solution, metrics: Mapping[str, Any], pictures: Mapping[str, bytes]
) -> None:
    pages = Environment(loader=PackageLoader("neuralpde.runs"), autoescape=True, undefined=StrictUndefined)
    pages.filters["shown"] = shown
    page = pages.get_template("report.html").render(
        metrics=metrics,
        meaning=MEANINGS[metrics["verdict"]],
        numbers=constants_and_outputs(metrics),
        axes=config.problem.domain.axes,
        pde=config.document["pde"],
        formulas=typeset_problem(config),
        pictures={name: base64.b64encode(png).decode() for name, png in pictures.items()},
        film=plain(animate(solution)),
        text=config.text,
        resolved=as_json({"settings": config.settings.model_dump(mode="json"), "method": metrics["method"]}),
    )
    write_file(path, printable(page.replace("\r\n", "\n")))
