import pytest

import lossprior as lp


@pytest.fixture
def again(tmp_path):
    """Saves a prior, and loads it."""

    def loaded(prior):
        prior.save(tmp_path / "prior.json")
        return lp.load(tmp_path / "prior.json")

    return loaded
