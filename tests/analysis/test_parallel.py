"""Long jobs give the serial result on threads, processes and a Dask cluster, and can be stopped."""

import os
import select
import signal
import subprocess
import sys
import time
from contextlib import suppress

import joblib
import numpy as np
import pandas as pd
import pytest

import lossprior as lp
from lossprior.analysis.parallel import tracked
from lossprior.errors import collected, warn

RNG = np.random.default_rng(0)
HOURS = 70 * RNG.weibull(2, 40)
PARTS = pd.DataFrame({"part": np.repeat(np.arange(2100), 8), "hours": RNG.weibull(2, 16800)})
PARTS.loc[PARTS.part < 3, "hours"] = 1.0


def belief():
    return lp.loss_matching("weibull", {0.05: 20, 0.5: 70, 0.95: 160}, c=5)


def many_fits(**keywords):
    with pytest.warns(lp.LosspriorWarning, match="3 of 2,100 groups"):
        return lp.loss_matching("weibull").update_by(PARTS, "part", **keywords)


JOBS = {
    "update_by": many_fits,
    "bootstrap": lambda **k: pd.DataFrame(belief().update(HOURS).bootstrap(6000, rng=1, **k)),
    "coverage": lambda **k: lp.coverage(
        belief(), {"shape": 2, "scale": 80}, 10, replications=60, rng=1, **k
    ),
    "sensitivity": lambda **k: lp.sensitivity(belief(), HOURS, c=[1, 2, 5, 10, 20, 50], **k),
    "compare": lambda **k: lp.compare(["weibull", "gamma", "lognormal", "loglogistic"], HOURS, **k),
}


def assert_same(found, expected):
    pd.testing.assert_frame_equal(found, expected, check_exact=True)
    assert found.attrs == expected.attrs


def test_processes_do_not_change_many_fits():
    assert_same(many_fits(n_jobs=2), many_fits())


def test_threads_keep_their_own_warnings():
    def job(label):
        with collected() as said:
            for _ in range(20):
                warn(label)
                time.sleep(0.001)
        warn("shared")
        return set(said)

    with joblib.parallel_config("threading"), collected() as said:
        assert tracked("", job, "abcd", 4) == [{"a"}, {"b"}, {"c"}, {"d"}]
    assert said == ["shared"]


@pytest.fixture(scope="module")
def client():
    import dask
    from distributed import Client, LocalCluster

    settings = {"host": "127.0.0.1", "dashboard_address": None, "silence_logs": 50}
    # Otherwise the cluster may retire a worker for good while it is being restarted.
    patient = dask.config.set({"distributed.deploy.lost-worker-timeout": "1h"})
    with patient, LocalCluster(n_workers=2, threads_per_worker=2, **settings) as cluster:
        client = Client(cluster)
        yield client
        client.close()


def kill_first_worker(marker):
    """Return a plugin that kills the first worker process to finish a task, and its result."""
    from distributed import WorkerPlugin

    class Killer(WorkerPlugin):
        def transition(self, key, start, finish, **_):
            if (start, finish) == ("executing", "memory"):
                with suppress(FileExistsError):
                    marker.touch(exist_ok=False)
                    os.kill(os.getpid(), signal.SIGKILL)

    return Killer()


@pytest.mark.peers
@pytest.mark.parametrize("name", JOBS)
def test_a_cluster_gives_the_serial_result_also_when_a_worker_dies(name, client, tmp_path):
    from distributed import get_task_stream

    expected = JOBS[name](n_jobs=1)
    client.wait_for_workers(2, timeout=60)
    with joblib.parallel_config("dask"), get_task_stream(client) as stream:
        assert_same(JOBS[name](), expected)
    assert stream.data

    before = set(client.run(os.getpid).values())
    client.register_plugin(kill_first_worker(tmp_path / "killed"), name="killer")
    with joblib.parallel_config("dask"):
        assert_same(JOBS[name](n_jobs=-1), expected)
    client.wait_for_workers(2, timeout=60)
    client.unregister_worker_plugin("killer")
    assert len(before - set(client.run(os.getpid).values())) == 1


def read_until(terminal, wanted, patience=90):
    shown, deadline = b"", time.monotonic() + patience
    with suppress(OSError):  # The terminal closes with the last process that holds it.
        while not (wanted and wanted in shown):
            assert select.select([terminal], [], [], max(deadline - time.monotonic(), 0))[0], shown
            if not (more := os.read(terminal, 4096)):
                break
            shown += more
    return shown


@pytest.mark.skipif(sys.platform == "win32", reason="needs a pseudo-terminal")
@pytest.mark.parametrize("jobs", ["1", "2"])
def test_a_terminal_shows_progress_and_ctrl_c_stops_every_process(jobs, tmp_path):
    PARTS.to_csv(tmp_path / "d.csv", index=False)
    options = f"fit d.csv --family weibull --by part --quantile 0.1 --jobs {jobs}"
    terminal, other_end = os.openpty()
    with subprocess.Popen(
        [sys.executable, "-m", "lossprior", *options.split()],
        cwd=tmp_path,
        env=os.environ | {"TERM": "xterm"},
        stdout=subprocess.PIPE,
        stderr=other_end,
        start_new_session=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        os.close(other_end)
        try:
            assert b"Single fits" in read_until(terminal, b"Single fits")
            os.killpg(process.pid, signal.SIGINT)  # As a terminal does.
            rest = read_until(terminal, None)
            assert process.wait(10) == 130 and not process.stdout.read()
        finally:
            os.close(terminal)
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
    assert b"Traceback" not in rest and b"Warning" not in rest, rest.decode()
    assert b"\x1b[?25h" in rest  # The cursor is shown again.


@pytest.mark.parametrize("backend", ["multiprocessing", "threading"])
def test_joblibs_other_back_ends_give_the_same_table(backend):
    import joblib

    rows = {"g": np.arange(12) // 3, "y": np.arange(1.0, 13)}
    prior, derived = lp.jeffreys("exponential"), {"half": lambda f: f.ppf(0.5)}
    with joblib.parallel_config(backend=backend, n_jobs=2):
        found = prior.update_by(rows, "g", derived=derived)
    assert found.equals(prior.update_by(rows, "g", derived=derived))
    assert found["mean"][0] == pytest.approx(3 / 6)
