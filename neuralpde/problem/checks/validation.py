"""Hold a file to its schema, and word what pydantic finds for the user."""

from typing import Any, get_args

from pydantic import BaseModel, ValidationError

from neuralpde.errors import InputError, did_you_mean
from neuralpde.problem.files.document import Document
from neuralpde.problem.schema import Pde
from neuralpde.problem.settings import Settings


def validate(document: Document, default_name: str) -> tuple[Settings, Pde]:
    """Return the two halves of a file. An entry with no value counts as left out."""
    data = {"name": default_name} | _given(document.data)
    pde = data.pop("pde", None)
    if pde is None:
        raise InputError(
            "there is no 'pde' block", "Put the domain and equations under 'pde:'.", document.source("pde")
        )
    settings, block = _validated(Settings, data, document), _validated(Pde, _given(pde), document, "pde")
    if not block.equations and block.minimize is None:
        raise InputError("'pde' has no 'equations'", "Add them.", document.source("pde"))
    return settings, block


def _given(block: Any) -> Any:
    return {key: value for key, value in block.items() if value is not None} if isinstance(block, dict) else block


def _validated(model: type[BaseModel], data: Any, document: Document, *prefix: str) -> Any:
    try:
        return model.model_validate(data)
    except ValidationError as failure:
        # A misspelt key also makes the right one missing; report the cause.
        error = min(failure.errors(), key=lambda each: each["type"] != "extra_forbidden")
    key = _written_key(document.data, (*prefix, *error["loc"]))
    dotted, source, name = ".".join(map(str, key)), document.source(*key), str(error["loc"][-1:] and error["loc"][-1])
    if error["type"] == "extra_forbidden":
        raise InputError(f"'{dotted}' is not a known key", _known_keys(model, error["loc"]), source)
    if error["type"] == "missing":
        raise InputError(f"'{dotted}' has no '{name}'", "Add it.", source)
    wanted = error["msg"].removeprefix("Value error, ").replace("Input should", "it should")
    wanted = "it should be a block of keys and values" if error["type"] in ("model_type", "dict_type") else wanted
    has_colon = error["type"] == "string_type" and isinstance(error["input"], dict)
    fix = "YAML takes ': ' for the end of a key. Remove the colon." if has_colon else "Correct it."
    raise InputError(f"'{dotted}' cannot be {str(error['input'])[:60]}: {wanted}", fix, source)


def _written_key(data: Any, location: tuple[Any, ...]) -> tuple[Any, ...]:
    """Return the steps of a location that are in the file, which may use a short form."""
    key = []
    for step in location:
        if (isinstance(data, dict) and step in data) or (isinstance(data, list) and step in range(len(data))):
            key.append(step)
            data = data[step]
    return tuple(key)


def _known_keys(model: type[BaseModel], location: tuple[Any, ...]) -> str:
    for step in location[:-1]:
        if step in model.model_fields:
            model = _block_in(model.model_fields[step].annotation) or model
    name, keys = location[-1], [*model.model_fields, *["pde"] * (model is Settings)]
    if model is Settings and name in Pde.model_fields:
        return "Indent it under 'pde:'."
    if model is Pde and name in Settings.model_fields:
        return "It belongs outside 'pde:', with no indent."
    return did_you_mean(str(name), keys) + f"The keys here are: {', '.join(keys)}."


def _block_in(annotation: Any) -> type[BaseModel] | None:
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        return annotation
    return next(filter(None, map(_block_in, get_args(annotation))), None)
