"""The packaged example problems, and a commented starter made from one."""

from pathlib import Path

from neuralpde.errors import InputError, did_you_mean

SCHEMA_FILE = "neuralpde.schema.json"

_HEADER = """\
# yaml-language-server: $schema={schema}
#
# 'neuralpde check FILE' shows how this file is understood, and 'neuralpde train FILE' solves it.
# Only the 'pde' block is required. Its main keys:
#   domain      the variables and their ranges, in order; t is time
#   unknowns    their names, [u] unless given
#   define      named constants, expressions and functions
#   equations   what holds inside: u_t = k*u_xx. The dash that starts a line is YAML's, not a minus
#   conditions  what holds at the edges: u(0, x) = sin(x), or u = 0 on boundary
#   exact       a known solution, if there is one. It only scores the run
#
"""
_FOOTER = """
# What is left out is chosen for you. To choose yourself, remove the '# '.
# seed: 0
# accept: 1e-3                        # the largest relative error that counts as solved
# stop: {error: 1e-8, seconds: 600}   # whichever comes first
# With any of these three a network is trained; with none, spectral elements solve up to four variables.
# network: {kind: dgm, layers: 1, width: 16}
# sampler: {kind: sobol, interior: 1000, boundary: 200}
# optimizer: {kind: gauss_newton, steps: 100}
"""


def examples() -> dict[str, Path]:
    """Return the example files by name."""
    package = Path(__file__).parent.parent
    # A wheel carries the checkout's configs/ inside the package.
    root = package / "examples" if (package / "examples").is_dir() else package.parent / "configs"
    return {path.stem: path for path in sorted(root.rglob("*.yaml"), key=lambda path: path.stem)}


def description(example: Path) -> str:
    """Return the first line of an example's opening comment."""
    first = example.read_text(encoding="utf-8").partition("\n")[0]
    return first.removeprefix("#").strip() if first.startswith("#") else ""


def write_starter(name: str, path: Path) -> list[Path]:
    """Write an example to `path`, with its data and the schema beside it. No file of the user's is replaced."""
    from neuralpde.problem.load import load_config
    from neuralpde.problem.schema import json_schema
    from neuralpde.runs.files import as_json, write_file
    from neuralpde.runs.folder import make_folder

    known = examples()
    if name not in known:
        hint = did_you_mean(name, known)
        raise InputError(f"there is no example '{name}'", f"{hint}'neuralpde init --list' names them all.")
    config = load_config(known[name])
    contents = {path: (_HEADER.format(schema=SCHEMA_FILE) + config.text + _FOOTER).encode()}
    contents |= {path.parent / written: source.read_bytes() for written, source in config.files.items()}
    for target, content in contents.items():
        if target.exists() and (target == path or target.read_bytes() != content):
            raise InputError(f"'{target}' exists already", "Move it away, or give the new file another name or folder.")
    contents[path.parent / SCHEMA_FILE] = as_json(json_schema()).encode()
    for target, content in contents.items():
        make_folder(target.parent)
        write_file(target, content)
    return list(contents)
