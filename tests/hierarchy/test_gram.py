"""Sums of outer products by group, against the plain matrices."""

import numpy as np
import pytest

from lossprior.models.hierarchy.gram import Gram


@pytest.mark.parametrize("split", [5, 150], ids=["full", "pairs"])
@pytest.mark.parametrize("is_square", [True, False])
def test_it_equals_the_plain_products(split, is_square):
    rng, codes = np.random.default_rng(0), np.arange(200) % 50
    places, entries = rng.integers(split, size=(2, 200)), rng.normal(size=(2, 200))
    design = np.hstack([np.zeros((200, split)), dense := rng.normal(size=(200, 3))])
    np.add.at(design, (np.arange(200), places), entries)
    left = rng.normal(size=(200, 4, 2))
    right = -left if is_square else left * [2.0, 3.0]
    found = np.zeros((4, split + 3, split + 3))
    Gram(codes, places, entries, split, dense).add(found, left, None if is_square else right)
    first, second = (
        np.einsum("ng,ndk,nc->dkgc", np.eye(50)[codes], each, design) for each in (left, right)
    )
    assert np.tril(found) == pytest.approx(np.tril(np.einsum("dkga,dkgb->dab", first, second)))
