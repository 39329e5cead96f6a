"""Run folders: their names and files, and how to make, find and list them. Nothing here imports NumPy."""

import os
import re
import shutil
import sys
import unicodedata
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cached_property
from pathlib import Path
from typing import Any

import locket

from neuralpde.errors import InputError, Source
from neuralpde.runs.files import DRAFT_PREFIX, as_json, damaged, draft_beside, read_json, reading, write_file
from neuralpde.runs.migrations import upgraded_metrics, upgraded_settings
from neuralpde.runs.summary import HEADLINE, headline

FORMAT = 2

MANIFEST = "run.json"
CONFIG = "config.yaml"
SETTINGS = "settings.json"
DATA = "data"
CHECKPOINT = "checkpoint.safetensors"
WEIGHTS = "weights.safetensors"
HISTORY = "history.csv"
METRICS = "metrics.json"
PLOTS = "plots"
ASKED_PLOT = "plot-"
REPORT = "report.html"
EARLIER = "earlier"
EXPORT = "export"
LOCK = ".lock"

_LONGEST_STEM = 50
_RUN_ID = re.compile(r"(?P<stem>\w[\w.-]*)-(?P<number>\d{3,9})")


@dataclass(frozen=True)
class Run:
    """A run folder. It holds a checkpoint for as long as it is unfinished."""

    path: Path

    @cached_property
    def manifest(self) -> dict[str, Any]:
        manifest = read_json(self.path / MANIFEST, "format", "run_id", "name", "created")
        if manifest["format"] not in range(1, FORMAT + 1):
            raise InputError(
                f"this run has format {manifest['format']}, and this neuralpde reads up to format {FORMAT}",
                "Install the version of neuralpde that its metrics.json names.",
                Source(str(self.path / MANIFEST)),
            )
        return manifest

    @property
    def id(self) -> str:
        return str(self.manifest["run_id"])

    @property
    def name(self) -> str:
        return str(self.manifest["name"])

    @property
    def finished(self) -> bool:
        return not (self.path / CHECKPOINT).exists()

    def settings(self) -> dict[str, Any]:
        format_number = self.manifest["format"]
        with reading(self.path / SETTINGS):
            settings = read_json(self.path / SETTINGS, "document", "resolved", "data", "origin")
            return upgraded_settings(settings, format_number)

    def upgrade(self) -> None:
        """Bring a locked run to today's format, before today's weights are written to it."""
        if self.manifest["format"] < FORMAT:
            write_file(self.path / SETTINGS, as_json(self.settings()))
            self.manifest["format"] = FORMAT
            write_file(self.path / MANIFEST, as_json(self.manifest))

    def metrics(self) -> dict[str, Any]:
        self.require_weights()
        with reading(self.path / METRICS):
            required = ("verdict", "relative_l2", "estimated_relative_l2", "seconds", "timings", "method")
            return upgraded_metrics(read_json(self.path / METRICS, *required))

    def require_weights(self) -> None:
        if not self.finished and not (self.path / METRICS).exists():
            raise InputError(f"run {self.id} has no result yet", f"Finish it with: neuralpde resume {self.path}")

    def export_file(self, suffix: str) -> Path:
        """Return where an export goes unless the user names a file."""
        path = self.path / EXPORT / f"solution.{suffix}"
        _refuse_links(path.parent, path)
        return path

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Keep other processes from writing to the run. The system frees the lock if its holder is killed."""
        # Other files are replaced, not written through, so a link there harms nothing outside the folder.
        _refuse_links(*(self.path / name for name in (LOCK, HISTORY, PLOTS, EARLIER)))
        lock = locket.lock_file(str(self.path.resolve() / LOCK), timeout=0)
        try:
            lock.acquire()
        except locket.LockError:
            raise InputError(f"run {self.id} is in use by another process", "Wait until that has ended.") from None
        try:
            for left_by_a_crash in self.path.rglob(f"{DRAFT_PREFIX}*"):
                left_by_a_crash.unlink()
            yield
        finally:
            lock.release()


def _refuse_links(*paths: Path) -> None:
    """A folder that came from someone else must not lead us to write outside it."""
    for path in filter(Path.is_symlink, paths):
        raise damaged(path, "it is a link")


def safe_stem(name: str, encoding: str = sys.getfilesystemencoding()) -> str:
    """Return a name as a harmless start for a file's name: `../x` gives `x`, and in ASCII `wärme` gives `warme`."""
    spellings = (each if each.encode(encoding, "ignore") else unicodedata.normalize("NFKD", each) for each in name)
    text = "".join(spellings).encode(encoding, "ignore").decode(encoding)
    return re.sub(r"[^\w.-]+", "_", text).strip("._-")[:_LONGEST_STEM] or "run"


def create_run(results: Path, name: str, fill: Callable[[Path], None]) -> Run:
    """Make the next run of a name. The folder appears only once `fill` has written all that `resume` needs."""
    make_folder(results)
    stem = safe_stem(name)
    draft = draft_beside(results / "run")
    draft.mkdir()
    try:
        fill(draft)
        created = datetime.now(UTC).isoformat(timespec="seconds")
        number = max(_numbered(results, stem), default=0)
        while True:
            number += 1
            path = results / f"{stem}-{number:03d}"
            manifest = {"format": FORMAT, "run_id": path.name, "name": name, "created": created}
            write_file(draft / MANIFEST, as_json(manifest))
            try:
                # This fails on a folder that holds anything, so two processes never share a number.
                return Run(draft.rename(path))
            except OSError:
                if not path.exists():
                    raise
    finally:
        shutil.rmtree(draft, ignore_errors=True)


def make_folder(path: Path) -> None:
    try:
        path.mkdir(parents=True, exist_ok=True)
    except (FileExistsError, NotADirectoryError):
        raise InputError(f"'{path}' is not a folder", "Name a folder, or a path that does not exist yet.") from None


def output_file(path: Path) -> Path:
    """Return where to write a file that the user has named, in a folder that exists."""
    if path.exists() and not path.is_file():
        raise InputError(f"'{path}' is not an ordinary file", "Give the name of a file to write.")
    make_folder(path.parent)
    return path.resolve() if path.is_symlink() else path


def find_run(wanted: str | Path, results: Path) -> Run:
    """Return the run with this id, else the one in this folder, else the latest of this name."""
    text = str(wanted)
    folders = [results / text] if _RUN_ID.fullmatch(text) and isinstance(wanted, str) else []
    for folder in [*folders, Path(text)]:
        if any(os.path.isfile(folder / file) for file in (MANIFEST, SETTINGS)):
            return Run(folder)
    for _, folder in sorted(_numbered(results, safe_stem(text)).items(), reverse=True):
        if (folder / MANIFEST).is_file() and text in (Run(folder).name, folder.name.rpartition("-")[0]):
            return Run(folder)
    raise InputError(
        f"there is no run '{text}' in '{results}'",
        "Give a run id, a name or a run's folder. 'neuralpde list' shows the runs, and --results says where they are.",
    )


def all_runs(results: Path) -> list[Run]:
    """Return the runs in a folder, by name and number."""
    folders = [path for path in _entries(results) if not path.name.startswith(".") and (path / MANIFEST).is_file()]
    return [Run(path) for path in sorted(folders, key=lambda path: _in_order(path.name))]


def summarise(run: Run) -> dict[str, Any]:
    """Return a run's line in a listing. A damaged run is listed as such."""
    row = dict.fromkeys(("run_id", "name", "status", *HEADLINE, "seconds"))
    try:
        if run.finished:
            metrics = run.metrics()
            row |= headline(metrics) | {"seconds": metrics["seconds"]}
        row |= {"name": run.name, "status": "finished" if run.finished else "unfinished"}
        row["created"] = run.manifest["created"]
    except (InputError, OSError):
        row |= {"status": "damaged", "created": None}
    return row | {"run_id": run.path.name}


def _entries(results: Path) -> list[Path]:
    return list(results.iterdir()) if results.is_dir() else []


def _in_order(name: str) -> tuple[str, int]:
    match = _RUN_ID.fullmatch(name)
    return (match["stem"], int(match["number"])) if match else (name, 0)


def _numbered(results: Path, stem: str) -> dict[int, Path]:
    named = ((_in_order(path.name), path) for path in _entries(results))
    return {number: path for (its_stem, number), path in named if its_stem == stem and number}
