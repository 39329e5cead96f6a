"""Living with what is around a run: locales, signals, other processes, a host program and its threads."""

import json
import os
import socket
import subprocess
import sys
import threading
from importlib.metadata import version

import meshio
import psutil
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

import neuralpde
from neuralpde.cli.cache import MOST_BYTES
from neuralpde.elements.linalg.threads import one_thread, threads_for
from tests.runs.support import DECAY, NETWORK, ask, call, dask_cluster, finish, read_rows, spawn, wait_for, write

ASCII = {"LC_ALL": "C", "PYTHONCOERCECLOCALE": "0", "PYTHONUTF8": "0"}
ENDLESS = NETWORK + "optimizer: {kind: adam, steps: 100000000, learning_rate: 1e-9}\n" + DECAY
needs_signals = pytest.mark.skipif(os.name == "nt", reason="Windows ends a process without telling it")


def test_greek_and_accents_in_an_ascii_locale(tmp_path):
    text = DECAY.replace("u'", "θ'").replace("*u", "*θ").replace("u(", "θ(").replace("{u", "{θ") + "  unknowns: [θ]\n"
    where = {"cwd": tmp_path, "env": os.environ | ASCII}
    finish(spawn("train", write(tmp_path, text, "wärme").name, **where))
    (run,) = (tmp_path / "results").iterdir()
    assert neuralpde.open_run(run).metrics["name"] == "wärme"
    finish(spawn("export", run, "--out", "out.vtu", **where))
    finish(spawn("export", run, "--out", "out.vtk", **where))
    assert [list(meshio.read(tmp_path / f"out.{kind}").point_data) for kind in ("vtu", "vtk")] == [["θ"]] * 2


def test_jax_running_out_of_memory_is_a_message(tmp_path, monkeypatch):
    import jax

    monkeypatch.setattr("neuralpde.runs.drive.solve", lambda *_, **__: jax.numpy.zeros(10**17))
    assert "not enough memory" in ask("train", write(tmp_path, DECAY), "--results", tmp_path, status=1)["error"]


@needs_signals
@pytest.mark.parametrize("signalled", [0, 1])
def test_sigterm_to_one_of_two_processes_stops_both_and_saves(tmp_path, signalled):
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = f"127.0.0.1:{free.getsockname()[1]}"
    train = ["train", write(tmp_path, ENDLESS), "--results", tmp_path, "--checkpoint-seconds", 0, "--device", "cpu"]
    processes = [spawn(*train, "--coordinator", address, "--processes", 2, "--process", n) for n in (0, 1)]
    run = tmp_path / "case-001"
    try:
        wait_for(lambda: run.exists() and len(read_rows(run / "history.csv")) > 2)
        processes[signalled].terminate()
        for process in processes:
            finish(process, status=130)
    finally:
        for process in processes:
            process.kill()
    assert neuralpde.open_run(run).metrics["interrupted"] and (run / "checkpoint.safetensors").exists()


def test_a_run_stops_when_its_event_is_set(tmp_path):
    stop = threading.Event()
    options = neuralpde.Options(watch=lambda progress: stop.set(), stop=stop)
    with pytest.raises(neuralpde.Interrupted) as raised:
        neuralpde.train(neuralpde.load(write(tmp_path, DECAY)), tmp_path, options=options)
    assert neuralpde.resume(raised.value.run.path, options=neuralpde.Options(plots=False)).verdict == "solved"


@needs_signals
def test_an_interrupted_dask_sweep_ends_its_members(tmp_path, monkeypatch):
    # As Dask's nanny sets it.
    monkeypatch.setenv("MALLOC_TRIM_THRESHOLD_", "65536")
    with dask_cluster(tmp_path, 1) as (address, (worker,)):
        sweep = spawn("sweep", write(tmp_path, ENDLESS), "--results", tmp_path / "results", "--scheduler", address)
        wait_for(lambda: list((tmp_path / "worker-0").glob("neuralpde-*/.lock")))
        (member,) = (each for each in psutil.Process(worker.pid).children() if "resume" in each.cmdline())
        try:
            assert "MALLOC_TRIM_THRESHOLD_" not in member.environ()
            sweep.terminate()
            finish(sweep, status=130)
            wait_for(lambda: not member.is_running())
        finally:
            sweep.kill()
            if member.is_running():
                member.kill()


def test_only_the_command_keeps_a_compile_cache_and_it_is_limited(tmp_path):
    script = """
import json, sys, neuralpde, neuralpde.cli
try:
    neuralpde.cli.main() if sys.argv[1:] else neuralpde.train(neuralpde.load("case.yaml"), None)
finally:
    import jax
    print(json.dumps([jax.config.values[f"jax_compilation_cache_{key}"] for key in ("dir", "max_size")]))
"""
    write(tmp_path, NETWORK + "optimizer: {kind: adam, steps: 2}\n" + DECAY)
    own = {"XDG_CACHE_HOME": str(tmp_path), "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0"}

    def cache_of(*arguments):
        process = spawn("-c", script, *arguments, command=[sys.executable], cwd=tmp_path, env=os.environ | own)
        out, err = finish(process)
        assert "cache" not in err
        return json.loads(out.splitlines()[-1])

    assert cache_of()[0] is None and not (tmp_path / "neuralpde").exists()
    assert cache_of("train", "case.yaml", "--no-plots") == [str(tmp_path / "neuralpde" / "compiled"), MOST_BYTES]
    assert list((tmp_path / "neuralpde" / "compiled").glob("*-cache"))


def test_overlapping_solves_give_blas_its_threads_back():
    def threads():
        return {each["num_threads"] for each in threadpool_info() if each["user_api"] == "blas"}

    with threadpool_limits(2, "blas"):
        outside, first, second = threads(), one_thread(), one_thread()
        first.__enter__()
        second.__enter__()
        first.__exit__(None, None, None)
        assert threads() <= {1}
        with threads_for(1e12):
            assert threads() == outside
        second.__exit__(None, None, None)
        assert threads() == outside


def test_mittag_leffler_can_be_exported_to_stablehlo(tmp_path):
    run, file = tmp_path / "case-001", tmp_path / "u.stablehlo"
    ask("train", write(tmp_path, DECAY), "--results", tmp_path, "--no-plots")
    advice = call("export", run, "--out", file, "--expr", "mittag_leffler(0.5, 1, -9*u)").stderr
    assert f"'jax>={version('jax')}' flatbuffers" in advice
    script = """
import jax, numpy as np, scipy.special
jax.config.update("jax_enable_x64", True)
u, found = jax.export.deserialize(bytearray(open("u.stablehlo", "rb").read())).call(np.linspace([0], [2], 9)).T
np.testing.assert_allclose(found, scipy.special.erfcx(9 * np.array(u)), rtol=1e-12)
"""
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)
