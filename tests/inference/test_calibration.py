"""A quick, seeded run of the calibration; `python tests/calibration.py 10000` is the long one."""

import pytest
from calibration import p_values, ranks
from catalogue_cases import FIRST_CASES


@pytest.mark.parametrize(("family", "values", "truth"), FIRST_CASES)
def test_ranks_are_uniform(family, values, truth):
    replications = {"gev": 15, "student_t": 25, "negative_binomial": 25}.get(family.name, 60)
    found = ranks(family, truth, replications, n=8)
    assert len(found) >= 0.95 * replications
    assert min(p_values(found)) > 1e-4  # A false alarm in one run of the suite in 250.
