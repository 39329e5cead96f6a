"""A problem file, or the same content as plain data, to a `Config`."""

import json
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from neuralpde.errors import InputError, Source
from neuralpde.problem.checks.validation import validate
from neuralpde.problem.files.document import MAX_BYTES, Document, plain_copy, read_document
from neuralpde.problem.files.overrides import override
from neuralpde.problem.files.text import opened
from neuralpde.problem.model import Config


def load_config(path: Path, overrides: Sequence[str] = (), files: Mapping[str, Path] | None = None) -> Config:
    """Read a problem file. `overrides` are KEY=VALUE, and `files` redirects paths that are written in it."""
    path = Path(path)
    with opened(path) as file:
        text = file.read(MAX_BYTES + 1)
    if len(text) > MAX_BYTES:
        cause = f"this file has more than {MAX_BYTES} characters"
        raise InputError(cause, "Put long lists of numbers in a CSV file.", Source(str(path)))
    # In an ASCII locale, the accents of a file's name arrive as bytes that were not decoded.
    name = path.stem.encode(errors="surrogateescape").decode(errors="replace")
    return _config(read_document(text, str(path)), text, name, path.parent, overrides, files or {})


def config_from(
    document: Mapping[str, Any],
    base: Path = Path(),
    overrides: Sequence[str] = (),
    files: Mapping[str, Path] | None = None,
    name: str = "problem",
) -> Config:
    """Read the content of a problem file. Paths in it are relative to `base`, and `name` is its default name."""
    data = plain_copy(document, name)
    if not isinstance(data, dict):
        raise InputError("this is not a problem", "Give a mapping with a 'pde' block.", Source(name))
    text = json.dumps(data, indent=2, ensure_ascii=False) + "\n"
    return _config(Document(data, name), text, name, Path(base), overrides, files or {})


def _config(
    document: Document, text: str, name: str, base: Path, overrides: Sequence[str], files: Mapping[str, Path]
) -> Config:
    for setting in overrides:
        override(document, setting)
    settings, pde = validate(document, name)
    read: dict[str, Path] = {}

    def locate(written: str) -> Path:
        return read.setdefault(written, files.get(written) or base / written.replace("\\", "/"))

    # SymPy is slow to import, and a fault in the YAML does not need it.
    from neuralpde.problem.build import build_problem
    from neuralpde.problem.checks.consistency import require_consistent

    problem = build_problem(pde, partial(document.source, "pde"), locate)
    config = Config(settings, problem, text, {**document.data, "name": settings.name}, read, document.source)
    require_consistent(config, pde)
    return config
