"""STL files, binary or text."""

import re
from pathlib import Path

import numpy as np
from jaxtyping import Float

from neuralpde.arrays import Array
from neuralpde.errors import InputError, Source
from neuralpde.problem.files.text import opened

MAX_TRIANGLES = 100_000

_HEADER_BYTES = 84
_RECORD = np.dtype([("normal", "<f4", 3), ("corners", "<f4", (3, 3)), ("attributes", "<u2")])
# Text takes about 250 bytes for a triangle.
_MAX_BYTES = 1000 * MAX_TRIANGLES
_VERTEX = re.compile(r"^[ \t]*vertex\b(.*)|\bvertex((?:[ \t]+[-+.\d]\S*){3})", re.IGNORECASE)
_EXPORT = "Export the part again, as STL."


def read_stl(path: Path, source: Source) -> Float[Array, "triangles 3 3"]:
    """Return the corners of each triangle. The file's normals are not read."""
    try:
        with path.open("rb") as file:
            content = file.read(_MAX_BYTES + 1)
    except (OSError, UnicodeEncodeError) as error:
        raise InputError(
            f"cannot read {path}: {getattr(error, 'strerror', error)}", "Check the path.", source
        ) from None
    count = int.from_bytes(content[_HEADER_BYTES - 4 : _HEADER_BYTES], "little")
    # A binary file may start with 'solid' too, so only its length tells. Text would claim many millions of triangles.
    is_whole = 0 < count <= (len(content) - _HEADER_BYTES) // _RECORD.itemsize
    if len(content) > _MAX_BYTES or (is_whole and count > MAX_TRIANGLES):
        raise _too_large(path)
    if not is_whole and 0 < count <= MAX_TRIANGLES and not content.startswith((b"\xff\xfe", b"\xfe\xff")):
        raise InputError(f"this file ends before its {count} triangles do", _EXPORT, Source(str(path)))
    corners = _binary(content, count) if is_whole else _text(path, source)
    if not np.isfinite(corners).all():
        raise InputError("a corner of a triangle is not a finite number", _EXPORT, Source(str(path)))
    return corners


def _binary(content: bytes, count: int) -> Array:
    single = np.frombuffer(content, _RECORD, count, _HEADER_BYTES)["corners"]
    # By way of the shortest decimals, so that a face at 0.1 is not at 0.10000000149.
    distinct, which = np.unique(single.ravel(), return_inverse=True)
    return distinct.astype(str).astype(float)[which].reshape(-1, 3, 3)


def _text(path: Path, source: Source) -> Array:
    corners = []
    try:
        with opened(path, source) as file:
            lines = file.read().splitlines()
    except InputError:
        lines = []
    for number, line in enumerate(lines, 1):
        for match in _VERTEX.finditer(line):
            try:
                # Some programs write the decimal comma of their locale.
                x, y, z = map(float, (match[1] or match[2] or "").replace(",", ".").split())
            except ValueError:
                at = Source(str(path), number, line.strip()[:80])
                raise InputError("a vertex needs three numbers", _EXPORT, at) from None
            corners.append((x, y, z))
    if len(corners) > 3 * MAX_TRIANGLES:
        raise _too_large(path)
    if not corners or len(corners) % 3:
        cause = "a triangle in this file lacks a vertex" if corners else "this is not an STL file with triangles"
        raise InputError(cause, _EXPORT, Source(str(path)))
    return np.reshape(corners, (-1, 3, 3))


def _too_large(path: Path) -> InputError:
    fix = "Export it with a coarser tolerance, or decimate it."
    return InputError(f"a mesh may have {MAX_TRIANGLES:,} triangles at most", fix, Source(str(path)))
