"""Stan programs: their text, and what CmdStan makes of it."""

import json
import os
import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from export_cases import FRAME, NAMES, SPREAD, assert_same_quantiles, built, gradient, points

import lossprior as lp
from lossprior.export.program.arrays import Arrays
from lossprior.export.program.build import program_of
from lossprior.export.stan import identifiers

_BLOCKS = ("functions", "data", "transformed data", "parameters", "transformed parameters", "model")
_ODD = ["real", "a b", "a_b", "lp_free_1", "x\n}//", "größe", "2nd", "mean"]


def _oddly_named():
    frame = FRAME[["y"]].assign(g=np.tile(["a", 'b"*/\n#include <x>'], 20))
    columns = np.random.default_rng(0).normal(size=(4, 40))
    frame[["real", "a b", "a_b", "exp"]] = columns.T
    return lp.loss_matching(lp.Regression("y ~ g + real + `a b` + a_b + exp", "normal")).update(
        frame
    )


def test_names_become_distinct_identifiers():
    found = identifiers(_ODD)
    assert len(set(found.values())) == len(_ODD)
    assert all(re.fullmatch(r"(?!lp_)[A-Za-z]\w*(?<!__)", each, re.A) for each in found.values())
    assert (found["a_b"], found["mean"], found["real"]) == ("a_b", "mean", "real_")


def test_users_text_stays_in_comments():
    lines = _oddly_named().to_stan().splitlines()
    assert all(line.startswith("// ") for line in lines if "#include" in line)
    assert all(line.isascii() for line in lines)


def test_many_numbers_go_in_the_data():
    assert built("life").to_stan().data == {}
    rng = np.random.default_rng(0)
    prior = lp.loss_matching("logistic").update(rng.logistic(size=30_000))
    program = prior.to_stan()
    assert len(program) < 5000
    assert max(map(len, program.data.values())) == 30_000


@pytest.fixture(scope="module")
def cmdstan():
    stanc = shutil.which("stanc")
    home = os.environ.get("CMDSTAN") or (stanc and Path(stanc).resolve().parents[1])
    if not home or not (Path(home) / "makefile").exists():
        pytest.skip("CmdStan is not installed: see .ci/cmdstan.")
    return Path(home)


def _run(*command, **options):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert done.returncode == 0, (done.stdout + done.stderr)[-3000:]


def _compiled(cmdstan, folder, text):
    (folder / "model.stan").write_text(text)
    # The build from conda-forge links only with the compiler that lies beside it.
    compiler = [f"CXX={each}" for each in cmdstan.parent.glob("*-conda-*-c++")]
    _run("make", "O=0", *compiler, folder / "model", cwd=cmdstan)
    return folder / "model"


def _output(model, data, *arguments):
    (model.parent / "data.json").write_text(json.dumps(data))
    files = ("data", "file=data.json", "output", "file=out.csv", "sig_figs=17")
    _run(model, *arguments, *files, "random", "seed=1", cwd=model.parent)
    return pd.read_csv(model.parent / "out.csv", comment="#")


@pytest.mark.peers
def test_every_program_parses(cmdstan, tmp_path):
    finite = lp.min_kl("normal", [{"mean": 0, "sd": 1}, {"mean": 1, "sd": 2}])
    alone = [built("normal"), built("negative_binomial"), _oddly_named(), finite]
    together = _side_by_side([built(name).to_stan(inline=False) for name in NAMES])[0]
    for text in [*(each.to_stan() for each in alone), together]:
        (tmp_path / "model.stan").write_text(text)
        _run(cmdstan / "bin" / "stanc", "--info", tmp_path / "model.stan")


def _side_by_side(programs):
    """Return one program for several priors, and its data, since each compilation is slow."""
    blocks, data = dict.fromkeys(_BLOCKS, ""), {}
    for number, program in enumerate(programs):
        text = program.replace("lp_", f"p{number}_lp_")
        for name in program.names.values():
            text = re.sub(
                rf"(?m)(^  real |^  vector\[\d+\] |^    ){name}(;| = p)",
                rf"\1p{number}_{name}\2",
                text,
            )
        for head, body in re.findall(r"^([a-z ]+) \{\n(.*?)^\}", text, re.M | re.S):
            blocks[head] += body
        data |= {f"p{number}_{name}": values for name, values in program.data.items()}
    return "".join(f"{head} {{\n{body}}}\n" for head, body in blocks.items()), data


@pytest.mark.peers
def test_densities_and_gradients(cmdstan, tmp_path):
    priors = list(map(built, SPREAD))
    text, data = _side_by_side([each.to_stan(inline=n % 2 == 0) for n, each in enumerate(priors)])
    frees, expected, slopes = [], np.zeros(3), []
    with np.errstate(all="ignore"):
        for prior in priors:
            program, (rows, truth) = program_of(prior.internals), points(prior, 3)
            frees.append([program.backward(Arrays(), row) for row in rows])
            expected += truth + [
                program.forward(Arrays(), z, program.log_jacobian) for z in frees[-1]
            ]
            slopes.append([gradient(program, z) for z in frees[-1]])
    (tmp_path / "at.json").write_text(json.dumps({"params_r": np.hstack(frees).tolist()}))
    model = _compiled(cmdstan, tmp_path, text)
    found = _output(model, data, "log_prob", "unconstrained_params=at.json").to_numpy()
    np.testing.assert_allclose(found[:, 0], expected, rtol=0, atol=1e-8)
    np.testing.assert_allclose(found[:, 1:], np.hstack(slopes), rtol=1e-5, atol=1e-6)


@pytest.mark.peers
def test_a_likelihood_in_stan_gives_our_posterior(cmdstan, tmp_path):
    prior, hours = built("life"), [31, 58, 77, 90, 104, 142, 66, 49]
    likelihood = f"{hours} ~ weibull(shape, scale);"
    text = prior.to_stan().replace("// Add your likelihood here.", likelihood)
    draws = _output(_compiled(cmdstan, tmp_path, text), {}, "sample", "num_samples=3000")
    assert_same_quantiles(prior.update(hours), draws)
    assert draws["divergent__"].mean() < 0.002  # A long step now and then meets the Weibull's wall.
