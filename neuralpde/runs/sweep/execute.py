"""Train the members of a sweep, here or on a Dask cluster.

Either way a member is a `neuralpde resume` of its folder, in a process of its own. So both ways give the same bits,
and a member that crashes takes nothing with it.
"""

import os
import signal
import subprocess
import sys
import tempfile
from collections.abc import Callable, Generator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from dataclasses import dataclass
from pathlib import Path
from threading import Event

from neuralpde.errors import InputError
from neuralpde.runs import folder
from neuralpde.runs.files import write_file
from neuralpde.runs.folder import Run

Ending = tuple[Run, str | None]
"""A run, and why it failed if it did."""

# How soon a member notices that it is cancelled, and how long a scheduler may take to answer.
_POLL_SECONDS, _CONNECT_SECONDS = 0.2, 10
# A member that was stopped from outside is started again this many times.
_RETRIES = 2
# The end of what a failed member wrote holds its error.
_COMPLAINT_LETTERS = 2000
_THREAD_VARIABLES = (
    "OPENBLAS_NUM_THREADS",
    "MKL_NUM_THREADS",
    "OMP_NUM_THREADS",
    "VECLIB_MAXIMUM_THREADS",
    "PJRT_NPROC",
)


@dataclass(frozen=True)
class Launch:
    """How each member is started."""

    threads: int = 1
    device: str | None = None
    plots: bool = False

    def train(
        self, path: Path, is_cancelled: Callable[[], bool], inherited: Mapping[str, str] = os.environ
    ) -> tuple[int, str | None]:
        """Train the run in a folder until it ends or is cancelled. Return its exit status, and any failure."""
        command = [sys.executable, "-P", "-m", "neuralpde", "resume", str(path.resolve()), "--quiet"]
        command += ["--plots" if self.plots else "--no-plots", *(["--device", self.device] if self.device else [])]
        variables = {**inherited, **dict.fromkeys(_THREAD_VARIABLES, str(self.threads))}
        with subprocess.Popen(
            command, env=variables, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True, errors="replace"
        ) as process:
            while True:
                try:
                    complaint = process.communicate(timeout=_POLL_SECONDS)[1]
                    break
                except subprocess.TimeoutExpired:
                    if is_cancelled():
                        process.terminate()
        failure = complaint.strip()[-_COMPLAINT_LETTERS:] or f"its process ended with status {process.returncode}"
        return process.returncode, None if Run(path).finished else failure


def on_this_machine(runs: Sequence[Run], launch: Launch, jobs: int) -> Generator[Ending, None, None]:
    stop, pool = Event(), ThreadPoolExecutor(jobs)
    try:
        pending = {pool.submit(launch.train, run.path, stop.is_set): run for run in runs}
        for done in as_completed(pending):
            yield pending[done], done.result()[1]
    finally:
        stop.set()
        pool.shutdown(cancel_futures=True)


def on_cluster(runs: Sequence[Run], launch: Launch, address: str) -> Generator[Ending, None, None]:
    """Send each folder to a worker as bytes, and write back what returns. Dask reruns the work of a lost worker."""
    try:
        import distributed
    except ImportError:
        fix = "Install the extra from neuralpde's folder: pip install '.[dask]'"
        raise InputError("--scheduler needs Dask, which is not installed", fix) from None
    try:
        client = distributed.Client(address, set_as_default=False, timeout=_CONNECT_SECONDS)
    except (OSError, ValueError) as error:
        raise OSError(f"no Dask scheduler answers at {address} ({error}). Start one with: dask scheduler") from error
    with client:
        pending = {
            client.submit(_train_packed, _pack(run.path), launch, pure=False, retries=_RETRIES): run for run in runs
        }
        for done in distributed.as_completed(pending, loop=client.loop):
            run = pending.pop(done)
            try:
                failure, files = done.result()
            except Exception as error:  # whatever went wrong on a worker is this member's failure alone
                failure = f"{type(error).__name__}: {error}"
            if failure is None:
                with run.locked():
                    _unpack(files, run.path)
                    (run.path / folder.CHECKPOINT).unlink(missing_ok=True)
            done.release()
            yield run, failure


def _train_packed(files: dict[str, bytes], launch: Launch) -> tuple[str | None, dict[str, bytes]]:
    import distributed

    worker = distributed.get_worker()
    task = worker.state.tasks[worker.get_current_task()]
    # Dask's nanny sets this for its worker. It makes glibc hand memory back after every step, which slows training.
    inherited = {name: value for name, value in os.environ.items() if name != "MALLOC_TRIM_THRESHOLD_"}
    with tempfile.TemporaryDirectory(prefix="neuralpde-") as scratch:
        _unpack(files, Path(scratch))
        # Dask cannot end a task that runs. It only marks it, once the sweep has gone, however that ended.
        status, failure = launch.train(Path(scratch), lambda: task.state == "cancelled", inherited)
        if failure and (status < 0 or status == 128 + signal.SIGINT):
            # A batch system that ends a worker's job signals this process too. Raising has Dask try again.
            raise InterruptedError(f"its process was stopped from outside, with status {status}")
        return failure, {name: content for name, content in _pack(Path(scratch)).items() if files.get(name) != content}


def _pack(path: Path) -> dict[str, bytes]:
    files = (file for file in path.rglob("[!.]*") if file.is_file())
    return {file.relative_to(path).as_posix(): file.read_bytes() for file in files}


def _unpack(files: dict[str, bytes], path: Path) -> None:
    for name, content in files.items():
        (path / name).parent.mkdir(exist_ok=True)
        write_file(path / name, content)
