"""Where the time of `train` goes: through the command and through Python, at the usual size and at ten times it.

Each run is saved as it ends, and the table covers all that are saved.
"""

import argparse
import json
import re
import sys
import tempfile
from collections.abc import Iterator, Sequence
from itertools import product
from pathlib import Path
from typing import Any

from benchmarks.paths import EXAMPLES, RESULTS, ROOT, config
from benchmarks.process import Overdue, run
from benchmarks.sizes import SIZES, sizes
from benchmarks.tables import publish
from benchmarks.training import train

SOLVER = ["scales", "network", "elements", "correction", "estimate"]
PHASES = ["import", "import_jax", "load", "check", *SOLVER, "scoring", "plots"]
WORK = ["tracing", "compiling", "points", "residual", "jacobian", "gram", "factoring", "solving"]

Record = dict[str, Any]


def manual_examples(folder: Path) -> Iterator[Path]:
    """Write out each example of docs/examples.md with its tables, named for its heading."""
    for section in (ROOT / "docs" / "examples.md").read_text(encoding="utf-8").split("\n## ")[1:]:
        name = re.sub(r"\W+", "_", section.partition("\n")[0].lower())
        (folder / name).mkdir()
        (problem,) = re.findall(r"```yaml\n(.*?)```", section, re.DOTALL)
        tables = re.findall(r"`(\w+\.csv)`:\s+```csv\n(.*?)```", section, re.DOTALL)
        for file, text in [(f"{name}.yaml", problem), *tables]:
            (folder / name / file).write_text(text, encoding="utf-8")
        yield folder / name / f"{name}.yaml"


def through_command(path: Path, overrides: Sequence[str], limit: float) -> list[Record]:
    finished, metrics = train(path, overrides, limit=limit)
    return [metrics | {"through": "command", "seconds": finished.seconds, "peak": finished.peak_bytes}]


def through_python(path: Path, overrides: Sequence[str], limit: float) -> list[Record]:
    finished = run([sys.executable, "-m", "benchmarks.in_python", path, *overrides], limit=limit)
    if finished.status:
        raise RuntimeError(finished.stderr)
    solves = zip(("Python", "Python, again"), finished.stdout.splitlines(), strict=False)
    return [json.loads(line) | {"through": way, "peak": finished.peak_bytes} for way, line in solves]


WAYS = {"command": through_command, "python": through_python}


def measure(path: Path, options: argparse.Namespace) -> None:
    for (size, overrides), way in product(sizes(path).items(), options.through):
        saved = RESULTS / options.name / "runs" / f"{path.stem}-{SIZES.index(size)}-{way}.json"
        if size not in options.sizes or (options.resume and saved.exists()):
            continue
        try:
            records = WAYS[way](path, overrides, options.limit)
        except Overdue:
            records = [{"through": way, "verdict": f"over {options.limit:g} s"}]
        saved.parent.mkdir(parents=True, exist_ok=True)
        saved.write_text(json.dumps([each | {"example": path.stem, "size": size} for each in records]))
        print(f"{path.stem}, {size}, {way}: {records[0]['verdict']}", file=sys.stderr)


def report(folder: Path) -> None:
    rows = []
    for record in (each for path in sorted(folder.glob("runs/*.json")) for each in json.loads(path.read_text())):
        spent = record.get("timings", {}) | record.get("work", {})
        figures = [record.get(key) for key in ("example", "size", "through", "verdict", "relative_l2", "seconds")]
        rows.append([*figures, record.get("peak", 0) // 10**6 or None, *map(spent.get, PHASES + WORK)])
    header = ["example", "size", "through", "verdict", "error", "total", "peak MB", *PHASES, *WORK]
    title = f"Seconds in each phase, and from '{WORK[0]}' on in each kind of work within them"
    publish(folder / "phases", title, header, rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--problems", nargs="*", default=["configs", "manual"], help="names, 'configs' or 'manual'")
    parser.add_argument("--sizes", nargs="+", choices=SIZES, default=SIZES)
    parser.add_argument("--through", nargs="+", choices=WAYS, default=list(WAYS))
    parser.add_argument("--limit", type=float, default=600, help="the seconds after which a run is ended")
    parser.add_argument("--resume", action="store_true", help="skip the runs that are already saved")
    parser.add_argument("--name", default="phases", help="of the folder, under results/")
    options, failed = parser.parse_args(), False
    with tempfile.TemporaryDirectory() as scratch:
        groups = {"configs": [config(name) for name in EXAMPLES], "manual": list(manual_examples(Path(scratch)))}
        groups |= {path.stem: [path] for paths in groups.values() for path in paths}
        if unknown := set(options.problems) - set(groups):
            parser.error(f"no example is named {', '.join(sorted(unknown))}")
        for path in (path for name in options.problems for path in groups[name]):
            try:
                measure(path, options)
            except RuntimeError as error:
                print(error, file=sys.stderr)
                failed = True
    report(RESULTS / options.name)
    sys.exit(int(failed))


if __name__ == "__main__":
    main()
