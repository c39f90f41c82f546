"""Whether each group's posterior is proper and which moments it has, sharing what can be shared."""

from dataclasses import replace
from functools import lru_cache

import numpy as np

from lossprior.analysis.groups.samples import Samples
from lossprior.beliefs.records import Records
from lossprior.catalogue.family import Family
from lossprior.inference.existence.composite import existence_of
from lossprior.inference.existence.sample import Existence, existence, on_typical_sample
from lossprior.priors.information_factor import InformationFactor
from lossprior.priors.one_sample import SamplePrior

_SIZES = (3, 4, 5, 6, 8, 12)
_MANY, _HEAVY = 24, 12.0


def verdicts(prior: SamplePrior, samples: Samples) -> list[Existence]:
    """Return each group's verdicts: from its own tails, unless a smaller sample settles them."""
    is_one_count = prior.model.discrete and len(prior.names) == 1
    shared = (_bounded if is_one_count else _settled)(prior, samples)
    return [each or _own(prior, samples[group]) for group, each in enumerate(shared)]


def _own(prior: SamplePrior, rows: Records) -> Existence:
    posterior = replace(prior, records=Records.joined([prior.records, rows]))
    return existence(posterior, existence_of(posterior))


def _orders(found: Existence) -> list[int] | None:
    """Return how many moments each parameter has, or None if improper or in any doubt."""
    if found.escape:
        return None
    moments = [found.moments(j) for j in range(len(found.prior.names))]
    is_certain = all(escape is None or escape.certain for _, escape in moments)
    return [order for order, _ in moments] if is_certain else None


def _bounded(prior: SamplePrior, samples: Samples) -> list[Existence | None]:
    """For counts, a row's likelihood is at most 1: if one row gives every moment, so do all."""
    records = samples.records
    if records.truncation is not None:
        return [None] * samples.count

    @lru_cache
    def after(low: float, high: float, weight: float) -> Existence | None:
        found = _own(prior, Records(np.array([low]), np.array([high]), np.array([weight])))
        return found if _orders(found) == [2] else None

    first = records[samples.starts]
    weights = np.minimum(first.weights, 1).tolist()
    return list(map(after, first.low.tolist(), first.high.tolist(), weights))


def _settled(prior: SamplePrior, samples: Samples) -> list[Existence | None]:
    """Share verdicts among the groups that have enough distinct values, none of them too heavy."""
    family, atoms, records = prior.model, prior.atoms, samples.records
    is_usual = family.is_built_in
    found = None
    if is_usual and atoms.truncation is None and records.truncation is None:
        found = _least_settled(family, prior.factor)
    if found is None:
        return [None] * samples.count
    size = len(found.prior.records)
    weights = records.weights * records.is_exact * prior.learning_rate
    earlier = atoms[atoms.is_exact]
    ties = np.bincount(np.unique(earlier.low, return_inverse=True)[1], earlier.weights)
    heaviest = np.maximum.reduceat(weights, samples.starts) + ties.max(initial=0)
    is_ample = samples.total(weights >= 1) >= size
    is_ample &= heaviest * size <= samples.total(weights) + earlier.total
    if family.discrete:  # Ties do no harm, and only the counts above 0 shorten a tail.
        is_ample = samples.total((weights >= 1) & (records.low > 0)) >= size
    return [found if each else None for each in is_ample.tolist()]


@lru_cache(maxsize=256)
def _least_settled(family: Family, factor: InformationFactor) -> Existence | None:
    """Return the verdicts on the fewest distinct values to which more rows make no difference.

    A built-in family's limiting slopes do not depend on the values, and are linear in the total
    weight and in that of the heaviest tie. So verdicts that agree on a few light rows, a few heavy
    rows and many heavy rows hold for everything between them.
    """
    final = _orders(on_typical_sample(family, factor, _MANY, _HEAVY))
    for size in _SIZES if final else ():
        light, heavy = (on_typical_sample(family, factor, size, each) for each in (1.0, 1e3))
        if _orders(light) == final == _orders(heavy):
            return light
    return None
