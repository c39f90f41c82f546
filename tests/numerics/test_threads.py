"""A fit borrows BLAS's thread count, and gives it back."""

import pytest
from threadpoolctl import threadpool_info, threadpool_limits

import lossprior as lp
from lossprior.numerics.threads import one_thread


def counts():
    return {each["num_threads"] for each in threadpool_info() if each["user_api"] == "blas"}


def test_overlapping_callers_leave_the_threads_as_they_were():
    first, second = one_thread(), one_thread()
    with one_thread():
        if not counts():
            pytest.skip("This BLAS has no threads to set.")
    with threadpool_limits(2):
        before = counts()
        first.__enter__(), second.__enter__(), first.__exit__(None, None, None)
        assert counts() == {1}
        second.__exit__(None, None, None)
        assert counts() == before
        rows = {"y": [1, 0, 3, 5, 9], "x": range(5)}
        lp.loss_matching(lp.Regression("y ~ x", "poisson")).update(rows).summary()
        assert counts() == before
