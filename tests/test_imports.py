"""What a process loads, since imports are most of a plain fit's time."""

import subprocess
import sys
from pathlib import Path

import pytest

BEARINGS = str(Path(__file__).parents[1] / "examples" / "ballbearings.csv")
FIT = ["fit", BEARINGS, "--family", "weibull", "--belief", "5%=20,50%=70,95%=160", "--c", "5"]
UNUSED = (
    *("pandas", "pyarrow", "matplotlib", "formulaic", "joblib"),
    *("scipy.stats", "scipy.optimize", "scipy.interpolate", "scipy.linalg"),
    *("lossprior.models.regression", "lossprior.models.hierarchy", "lossprior.inference.mixture"),
)


@pytest.mark.parametrize(
    ("arguments", "unused"), [(FIT, UNUSED), ([], (*UNUSED, "sympy", "scipy"))], ids=["fit", "help"]
)
def test_a_command_loads_only_what_it_uses(arguments, unused):
    code = (
        f"import sys; from lossprior.cli.main import main; assert main({arguments!r}) == 0;"
        f"print([name for name in {unused!r} if name in sys.modules])"
    )
    run = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True)
    assert run.stdout.splitlines()[-1] == "[]"
