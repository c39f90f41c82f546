"""The whole speed table, ours beside each peer: python benchmarks/run.py [PART ...]

Each part runs in its own process, so that one peer's threads and memory cannot slow the next.
"""

import compileall
import importlib
import importlib.util
import os
import subprocess
import sys
from pathlib import Path

from peers import print_rows

PARTS = [
    "one_sample",
    "regression",
    "hierarchy",
    "real_models",
    "analysis",
    "objective",
    "planning",
    "scale",
]

if __name__ == "__main__":
    if sys.argv[1:2] == ["--rows"]:
        print_rows(importlib.import_module(sys.argv[2]).rows(), with_header=sys.argv[3] == "0")
    else:
        compileall.compile_dir(Path(importlib.util.find_spec("lossprior").origin).parent, quiet=1)
        for place, part in enumerate(sys.argv[1:] or PARTS):
            command = [sys.executable, __file__, "--rows", part, str(place)]
            subprocess.run(command, check=True, env=os.environ | {"PYTHONWARNINGS": "ignore"})
