"""The shape of a problem file. Formulas stay text here."""

from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, WithJsonSchema
from pydantic.functional_validators import PlainValidator

from neuralpde.geometry.domain import Coordinates
from neuralpde.problem.settings import Block, Settings

_FORMULA = {"type": ["string", "number"]}


def _formula(value: Any) -> Any:
    if isinstance(value, bool) or not isinstance(value, (str, int, float)):
        raise ValueError("a number or an expression is needed")
    return value


def _formulas(value: Any) -> Any:
    if value == []:
        raise ValueError("the list is empty")
    return [_formulas(entry) for entry in value] if isinstance(value, list) else _formula(value)


def _short_for(key: str, short: Any) -> BeforeValidator:
    """Let a block be written as the value of its main key alone."""
    return BeforeValidator(lambda value: value if isinstance(value, dict) else {key: value}, short)


def _list_of(entry: Any) -> Any:
    """Return the type of a list, whose brackets may be left out if it has one entry."""
    listed = BeforeValidator(lambda value: value if isinstance(value, list) else [value], list[entry] | entry)
    return Annotated[list[entry], listed]


def _by_name(value: Any) -> Any:
    if isinstance(value, dict):
        return {name: options or {} for name, options in value.items()}
    merged: dict[str, Any] = {}
    for entry in value if isinstance(value, list) else [value]:
        named = _by_name(entry) if isinstance(entry, dict) else {str(entry): {}}
        if named.keys() & merged.keys():
            raise ValueError(f"'{min(named.keys() & merged.keys())}' is listed twice")
        merged |= named
    return merged


Formula = Annotated[Any, PlainValidator(_formula), WithJsonSchema(_FORMULA)]
Formulas = Annotated[Any, PlainValidator(_formulas), WithJsonSchema({"type": ["string", "number", "array"]})]
Range = Annotated[list[Formula], Field(min_length=2, max_length=2)]
Texts: Any = _list_of(str)


class Normal(Block):
    mean: Formulas = 0
    std: Formulas = 1


class Lognormal(Block):
    median: Formulas = 1
    sigma: Formulas = Field(1, description="The standard deviation of the logarithm.")


class Variable(Block):
    range: Range | None = None
    scale: Formula | None = Field(None, description="On an infinite range, the length within which most happens.")
    normal: Normal | None = None
    lognormal: Lognormal | None = None
    dim: Formula | None = Field(None, description="The number of components of a vector.")


class Parameter(Block):
    range: Range
    dim: Formula | None = Field(None, description="The number of components of a vector.")


class Unknown(Block):
    complex: bool = False
    dim: Formula | None = Field(None, description="The number of components of a vector.")
    of: Texts | None = Field(None, description="The only variables on which it depends.")
    guess: Formulas | None = Field(None, description="Where the solver starts.")


class Fit(Block):
    guess: Formula
    range: Annotated[list[Formula | None], Field(min_length=2, max_length=2)] = Field([None, None])
    modes: Formula | None = Field(None, description="For an eigenvalue: how many to find, nearest the guess.")


class Ball(Block):
    center: Formulas
    radius: Formula
    of: Texts | None = Field(None, description="Its variables, if not all those of space.")


class Polygon(Block):
    vertices: Formulas
    of: Texts | None = Field(None, description="Its two variables, if not those of space.")


class Ellipse(Block):
    center: Formulas
    radii: Formulas
    of: Texts | None = Field(None, description="Its two or three variables, if not all those of space.")


class Mesh(Block):
    file: str
    scale: Formula = Field(
        1, description="What the file's lengths are multiplied by: 0.001 from millimetres to metres."
    )
    of: Texts | None = Field(None, description="The variables for the file's x, y and z, if not those of space.")


class Shape(Block):
    box: dict[str, Range] | None = None
    ball: Ball | None = None
    polygon: Annotated[Polygon, _short_for("vertices", Polygon | list[Any])] | None = None
    ellipse: Ellipse | None = None
    implicit: str | None = Field(None, description="A test that the shape's points pass, like x^4 + y^4 < 1.")
    mesh: Annotated[Mesh, _short_for("file", Mesh | str)] | None = Field(None, description="A closed STL file.")


class Data(Block):
    file: str
    columns: dict[str, str] | None = Field(None, description="The variable or expression under each heading.")
    sigma: Any = Field(None, description="The noise: a number, a column's heading, or one of these for each heading.")


Join = Literal["monotone", "linear", "step", "spline"]


Side = Annotated[
    dict[str, Range | None],
    Field(min_length=1, max_length=1),
    BeforeValidator(lambda value: {value: None} if isinstance(value, str) else value, dict[str, Range] | str),
]


class Table(Block):
    file: str
    of: Texts | None = Field(None, description="The headings of its arguments, in the order of a call.")
    rows: Side | None = Field(None, description="What a matrix's rows stand for; with a range, if the file has none.")
    columns: Side | None = Field(None, description="What a matrix's columns stand for, likewise.")
    join: Join = Field("monotone", description="How rows are joined. Only a spline can overshoot them.")


class Plot(Block):
    show: Formulas | None = Field(None, description="What to draw; by default the unknowns, or a vector's length.")
    at: dict[str, Formula] = Field({}, description="Values at which to hold variables or parameters.")
    line: Formulas | None = Field(None, description="Two points, between which to draw a profile.")
    arrows: Formulas | None = Field(None, description="A vector to draw as arrows.")
    streamlines: Formulas | None = Field(None, description="A velocity to draw as streamlines.")
    deformed: Formulas | None = Field(None, description="A displacement by which to move the shape.")
    scale: Formula | None = Field(None, description="How much to magnify that displacement.")


def _named_plots(value: Any) -> Any:
    """Let plots be listed without names: an expression is its own, and a block has its number."""
    if isinstance(value, dict):
        return value
    listed = value if isinstance(value, list) else [value]
    return {each if isinstance(each, str) else str(number): each for number, each in enumerate(listed, 1)}


_PlotEntry: Any = Annotated[Plot, _short_for("show", Plot | str | list[str])]
Plots: Any = Annotated[
    dict[str, _PlotEntry], BeforeValidator(_named_plots, dict[str, _PlotEntry] | list[_PlotEntry] | str)
]
DataFiles: Any = _list_of(Annotated[Data, _short_for("file", Data | str)])


class Pde(Block):
    domain: dict[str, Annotated[Variable, _short_for("range", Variable | Range)]] = Field(
        min_length=1, description="The variables, in order."
    )
    time: str | None = Field(None, description="Which variable is time; by default t.")
    coordinates: Coordinates | None = None
    unknowns: Annotated[dict[str, Unknown], BeforeValidator(_by_name, dict[str, Unknown | None] | list[Any] | str)] = (
        Field({"u": {}}, min_length=1, validate_default=True)
    )
    define: dict[str, Formulas] = Field({}, description="Named constants, expressions, matrices and functions.")
    tables: dict[str, Annotated[Table, _short_for("file", Table | str)]] = Field(
        {}, description="Functions given as CSV files."
    )
    parameters: dict[str, Annotated[Parameter, _short_for("range", Parameter | Range)]] = Field(
        {}, description="Ranges over which one run solves the whole family."
    )
    fit: dict[str, Annotated[Fit, _short_for("guess", Fit | float | str)]] = Field({}, description="Unknown constants.")
    periodic: Texts = Field([], description="Variables in which the solution repeats.")
    shapes: dict[str, Shape] = Field({}, description="Named shapes, for the region and for places.")
    region: str = Field("domain", description="Shapes combined with +, - and &.")
    equations: Texts = Field([])
    minimize: Formula | None = Field(None, description="What the solution makes least, among all that are allowed.")
    conditions: Texts = Field([], description="Like u(0, x) = 0, or u = 0 on boundary.")
    data: DataFiles = Field([], description="CSV files of measurements to fit.")
    outputs: dict[str, Formula] = Field({}, description="Named numbers to report.")
    plots: Plots = Field({}, description="Expressions to draw beside the unknowns, and how.")
    exact: dict[str, Formulas] = Field({}, description="A closed form for each unknown. It only scores.")
    reference: DataFiles = Field([], description="CSV files of the true solution. They only score.")


class ProblemFile(Settings):
    """A problem for neuralpde."""

    pde: Pde


def json_schema() -> dict[str, Any]:
    """Return the JSON Schema of a problem file, for editors."""
    schema = ProblemFile.model_json_schema()
    stages = schema["properties"]["optimizer"]
    stages["anyOf"].append({"$ref": "#/$defs/Optimizer"})
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **schema, "required": ["pde"]}
