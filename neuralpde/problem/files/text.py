"""Open a text file that the user named, in whichever encoding their editor or spreadsheet saved it."""

import io
import math
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TextIO

import charset_normalizer

from neuralpde.errors import InputError, Source

# In order of preference. A file of numbers has too few letters to tell more encodings apart.
_ENCODINGS = ["utf_8", "utf_16", "cp1252"]
_SAMPLE_BYTES = 2**20
_WORKBOOKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")


@contextmanager
def opened(path: Path, source: Source | None = None) -> Iterator[TextIO]:
    try:
        with path.open("rb", buffering=_SAMPLE_BYTES) as raw:
            encoding = _encoding(raw.peek(), Source(str(path)))  # type: ignore[attr-defined]
            yield io.TextIOWrapper(raw, encoding, errors="replace", newline="")
    except UnicodeEncodeError:
        fix = "Set PYTHONUTF8=1, or rename the file."
        raise InputError(f"the name {path} has letters that this locale lacks", fix, source) from None
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}", "Check the path.", source) from None


def _encoding(sample: bytes, source: Source) -> str:
    if sample.startswith(_WORKBOOKS):
        fix = "In the spreadsheet, choose 'Save As' and 'CSV'. Save a problem file as plain text."
        raise InputError("this is a workbook or a document, such as .xlsx, and not a text file", fix, source)
    if len(sample) == _SAMPLE_BYTES:
        # Cut it between two characters.
        sample = sample[: next((end for end in range(len(sample) - 2, 0, -2) if sample[end] < 0x80), 0)]
    readings = charset_normalizer.from_bytes(sample, cp_isolation=_ENCODINGS, threshold=math.inf)
    # The library's own ranking is made for prose: it takes some formulas in UTF-8 for Windows-1252.
    first = min(readings, key=lambda reading: _ENCODINGS.index(reading.encoding), default=None)
    if first is None or "\0" in str(first):
        raise InputError("this is not text in UTF-8, UTF-16 or Windows-1252", "Save it as UTF-8.", source)
    return "utf_8_sig" if first.encoding == "utf_8" else first.encoding
