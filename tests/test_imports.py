"""What a process loads, since imports are most of a plain fit's time, and in no cycle."""

import ast
import subprocess
import sys
from graphlib import TopologicalSorter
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


def imported_by(path, modules):
    """Yield the package's modules that a file names, in functions and for typing too."""
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (each.name for each in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert not node.level, f"{path} has a relative import"
            for each in node.names:
                inner = f"{node.module}.{each.name}"
                yield inner if inner in modules else node.module


def test_no_files_import_each_other_in_a_cycle():
    root = Path(__file__).parents[1] / "src"
    paths = {".".join(e.relative_to(root).with_suffix("").parts): e for e in root.rglob("*.py")}
    graph = {name: set(imported_by(path, paths)) & set(paths) for name, path in paths.items()}
    assert "lossprior.errors" in graph["lossprior.cli.main"]
    TopologicalSorter(graph).prepare()  # It raises an error that lists a cycle.
