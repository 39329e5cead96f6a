"""Put a problem, a checkpoint and an outcome into a run folder, and get them back."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from neuralpde.accuracy.outcome import Outcome
from neuralpde.arrays import Record
from neuralpde.forms.solution import Solution
from neuralpde.problem.load import config_from
from neuralpde.problem.model import Config
from neuralpde.problem.plugins import Plugins
from neuralpde.runs import folder
from neuralpde.runs.files import as_json, checksum, damaged, reading, write_file
from neuralpde.runs.folder import Run
from neuralpde.runs.history import start_history
from neuralpde.runs.migrations import upgraded_record
from neuralpde.runs.records import load_record, save_record

_SOLUTIONS = ("solution", "improved", "network")
_FIGURES = ("estimates", "network_estimates", "variation_estimates", "standard_errors", "outputs", "output_errors")


@dataclass(frozen=True)
class Checkpoint:
    """Where an unfinished run stands. With no `state` it has not begun.

    `start` is a saved solution to begin from, and `further` says that it is the run's own.
    `history_bytes`, `steps` and `seconds` say how far the history had got.
    """

    state: Record | None = None
    start: Record | None = None
    further: bool = False
    history_bytes: int = 0
    steps: int = 0
    seconds: float = 0.0

    def save(self, path: Path) -> None:
        save_record(path / folder.CHECKPOINT, vars(self))

    @classmethod
    def load(cls, path: Path) -> "Checkpoint":
        with reading(path / folder.CHECKPOINT):
            return cls(**upgraded_record(load_record(path / folder.CHECKPOINT)))


def new_run(config: Config, results: Path, start: Solution | None = None, **origin: Any) -> Run:
    """Make a folder that holds the problem, ready to be trained. `origin` says where it came from."""

    def fill(path: Path) -> None:
        write_file(path / folder.CONFIG, config.text)
        data = {}
        for number, (written, source) in enumerate(config.files.items(), 1):
            # In ASCII, so that the run opens in any locale.
            suffix = ".stl" if source.suffix.lower() == ".stl" else ".csv"
            copy = path / folder.DATA / f"{number}-{folder.safe_stem(source.stem, 'ascii')}{suffix}"
            copy.parent.mkdir(exist_ok=True)
            write_file(copy, source.read_bytes())
            data[written] = {"file": copy.name, "sha256": checksum(copy)}
        save_settings(path, config, data, origin)
        length = start_history(path, config.problem.term_names)
        Checkpoint(start=start.save() if start else None, history_bytes=length).save(path)

    return folder.create_run(results, config.settings.name, fill)


def save_settings(path: Path, config: Config, data: dict[str, Any], origin: dict[str, Any]) -> None:
    resolved = config.settings.model_dump(mode="json")
    origin = origin | {"plugins": dict(config.plugins.recorded) | config.plugins.providers(config.settings)}
    write_file(
        path / folder.SETTINGS,
        as_json({"document": _with_scales(config), "resolved": resolved, "data": data, "origin": origin}),
    )


def _with_scales(config: Config) -> dict[str, Any]:
    """Return the document with the map of each infinite variable written out, as the weights depend on it."""
    pde = config.document["pde"]
    lengths = {axis.variable: axis.stretch.length for axis in config.problem.domain.axes if axis.stretch}
    domain = dict(pde["domain"])
    for name, length in lengths.items():
        domain[name] = (domain[name] if isinstance(domain[name], dict) else {"range": domain[name]}) | {"scale": length}
    return {**config.document, "pde": {**pde, "domain": domain}}


def open_config(run: Run, overrides: Sequence[str] = (), plugins: Mapping[str, Any] | None = None) -> Config:
    """Return a run's problem, read from its own folder alone."""
    settings = run.settings()
    with reading(run.path / folder.SETTINGS):
        document, files = dict(settings["document"]), {}
        for written, copy in settings["data"].items():
            path = files[written] = run.path / folder.DATA / Path(copy["file"]).name
            if not path.is_file() or checksum(path) != copy["sha256"]:
                raise damaged(path, "it is not the file that the run was trained with")
        recorded = dict(settings["origin"].get("plugins", {}))
    config = config_from(document, run.path, overrides=overrides, files=files)
    return replace(config, plugins=Plugins(plugins or {}, recorded))


def save_outcome(run: Run, outcome: Outcome) -> None:
    record: Record = {key: each.save() if (each := getattr(outcome, key)) else None for key in _SOLUTIONS}
    record |= {"verdict": outcome.verdict, "messages": outcome.messages}
    record |= {key: dict(getattr(outcome, key)) for key in _FIGURES}
    # The method and timings go to metrics.json only, so that equal weights make equal files.
    save_record(run.path / folder.WEIGHTS, record)


def open_outcome(run: Run, config: Config) -> Outcome:
    run.require_weights()
    with reading(run.path / folder.WEIGHTS), config.plugins.in_use():
        record = upgraded_record(load_record(run.path / folder.WEIGHTS))
        record |= {key: Solution.load(config.problem, record[key]) for key in _SOLUTIONS if record[key]}
        record["messages"] = tuple(record["messages"])
        return Outcome(**record)
