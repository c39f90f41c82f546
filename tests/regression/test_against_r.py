"""Model matrices against R's model.matrix, less the columns that lm gives as NA."""

import numpy as np
import pandas as pd
import pytest
from r_script import run_r

import lossprior as lp

pytestmark = pytest.mark.peers

# The same text in both, or ours and then R's.
SAME_COLUMNS = [
    *("x", "0 + x", "x + z - 1", "g", "0 + g", "g + h", "0 + g + h", "g * h", "g * x", "x:z"),
    *("g / x", "g / h", "g + h %in% g", "g:x", "0 + g:h", "g * h * x", "(g + h + x)^2"),
    *(
        "g * h - g:h",
        "(x + z):g",
        "g / (x + z)",
        "x + z:g",
        "flag",
        "flag * g",
        "I(flag + (x > 3))",
    ),
    *("log(x) + sqrt(z)", "log(x, 2)", "log(x, base=10) * h", "I(x * z) + I(x / z)", "I(x**2)"),
    *("poly(x, 3)", "poly(x, 2, raw=TRUE) * h", "scale(x)", "scale(x, scale=FALSE)"),
    *("bs(x, df=5)", "bs(x, knots=c(2, 4), degree=2)", "factor(k)", "as.factor(k) * x"),
    *("factor(g, levels=c('c', 'a', 'b'))", "I(g == 'a') + I((x > 2) & flag)", "factor(x > 3)"),
    *("log(Sepal.Length) + `body mass`", "class + C", "x + offset(log(z))", "listed", "listed * h"),
    *("farm / field", "farm + field", "field + farm", "farm * field", "g * gap", "g * gap + x"),
    *("g / gap", "0 + g:gap", "g:gap:x", "g * gap * x", "g * h * gap"),
    ("C(g, Sum) * h", "C(g, sum) * h"),
    ("C(g, contr.helmert)", "C(g, helmert)"),
    ("C(k, Poly)", "ordered(k)"),
    ("C(g, Treatment('b'))", "relevel(factor(g), 'b')"),
    ("C(g, contr.SAS)", "C(g, SAS)"),
    ("where(x > 3, z, 0) + minimum(x, z)", "ifelse(x > 3, z, 0) + pmin(x, z)"),
]
# R codes these with more columns than they can fill, so another basis of the same space is fair.
SAME_SPACE = ["g:h", "g:gap", "h + g:gap", "farm:field", "x + g:h:x"]
CASES = [each if isinstance(each, tuple) else (each, each) for each in SAME_COLUMNS + SAME_SPACE]


@pytest.fixture(scope="module")
def rows():
    rng, n = np.random.default_rng(2), 240
    frame = pd.DataFrame(
        {name: rng.uniform(1, 6, n) for name in ("y", "x", "z", "Sepal.Length", "body mass", "C")}
    )
    labels = {"g": "abc", "h": "pq", "gap": "uvw", "class": "mn", "listed": "st"}
    frame = frame.assign(**{name: rng.choice(list(each), n) for name, each in labels.items()})
    frame.loc[(frame["g"] == "b") & (frame["gap"] == "u"), "gap"] = "w"
    field = rng.integers(7, size=n)
    return frame.assign(
        flag=rng.random(n) < 0.4,
        k=rng.choice([2, 5, 10], n),
        field=[f"f{j}" for j in field],
        farm=[f"F{j // 3}" for j in field],
        listed=pd.Categorical(frame["listed"], list("rtsu")),
    )


@pytest.fixture(scope="module")
def matrices(rows, tmp_path_factory):
    rows.to_csv((folder := tmp_path_factory.mktemp("r")) / "d.csv")
    script = f"""
    library(splines)
    d <- read.csv("d.csv", check.names = FALSE, stringsAsFactors = TRUE)[-1]
    d$flag <- d$flag == "True"
    d$listed <- factor(d$listed, c("r", "t", "s", "u"))
    result <- lapply(list({", ".join(f"y ~ {theirs}" for _, theirs in CASES)}), function(formula) {{
      fit <- lm(formula, d)
      unname(model.matrix(fit)[, !is.na(coef(fit)), drop = FALSE])
    }})
    """
    return dict(zip(CASES, run_r(script, folder), strict=True))


@pytest.mark.parametrize("case", CASES, ids=[ours for ours, _ in CASES])
def test_the_matrix_is_rs(case, rows, matrices):
    posterior = lp.loss_matching(lp.Regression(f"y ~ {case[0]}", "normal")).update(rows)
    ours = posterior.internals.construction.encoded[0].predictors.matrix
    theirs = np.array(matrices[case])
    assert ours.shape == theirs.shape
    if case[0] in SAME_SPACE:
        ours = ours @ np.linalg.lstsq(ours, theirs)[0]
    np.testing.assert_allclose(ours, theirs, atol=1e-9)
