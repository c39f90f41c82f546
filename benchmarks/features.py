"""Every public feature at its usual size and ten times it, with peak memory.

    python benchmarks/features.py [AREA [TEXT]]

An area is a file in jobs/, and TEXT picks its jobs by name. Each job has a process to itself.
"""

import compileall
import importlib
import importlib.util
import os
import resource
import subprocess
import sys
import tempfile
import time
import warnings
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
from peers import duration

AREAS = sorted(path.stem for path in (Path(__file__).parent / "jobs").glob("[!_]*.py"))
KILOBYTE = 1 if sys.platform == "darwin" else 1024  # The unit of ru_maxrss.


def seconds(job, size, seed):
    work = job.prepare(size, np.random.default_rng(seed))
    start = time.perf_counter()
    if callable(work):
        work()
    else:
        command = [sys.executable, "-m", "lossprior", *map(str, work)]
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE)
    return time.perf_counter() - start


def measured(area, place, seed):
    """Return the cells of one job's row. Each of its three runs has new data."""
    warnings.simplefilter("ignore")
    job = importlib.import_module(f"jobs.{area}").JOBS[place]
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        sizes = (job.size, job.size, 10 * job.size)
        times = [seconds(job, size, [seed, run]) for run, size in enumerate(sizes)]
    whose = (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN)
    peak = max(resource.getrusage(who).ru_maxrss for who in whose) * KILOBYTE
    return [*map(duration, times), f"{peak / 1e6:,.0f} MB"]


if __name__ == "__main__":
    compileall.compile_dir(Path(importlib.util.find_spec("lossprior").origin).parent, quiet=1)
    seed = int(os.environ.get("SEED", "0"))
    print("| feature | usual size | first call | later | ten times the size | peak memory |")
    print("|---|---|---|---|---|---|")
    for area in sys.argv[1:2] or AREAS:
        for place, job in enumerate(importlib.import_module(f"jobs.{area}").JOBS):
            if "".join(sys.argv[2:3]) in job.name:
                with ProcessPoolExecutor(1) as process:
                    cells = process.submit(measured, area, place, seed).result()
                print("| " + " | ".join([job.name, f"{job.size:,} {job.unit}", *cells]) + " |")
                sys.stdout.flush()
